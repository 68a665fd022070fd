//! From a module to the source of its kernels, and of the host's functions that launch them.

mod host;
mod kernels;

pub use host::{host, kernel_file};
pub use kernels::{DEVICE_HEADER, reserved_names, source};
