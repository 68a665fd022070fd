//! The `cuda` and `opencl` backends. Their libraries are loaded at run time.

mod architecture;
mod backend;
mod builder;
mod comparer;
mod compiler;
mod context;
pub mod cuda;
mod device;
mod doctor;
mod emulator;
mod energy;
mod export;
pub mod nvcc;
mod nvrtc;
mod offline;
pub mod opencl;
mod opencl_signature;
mod pairing;
mod parameter;
mod remote_check;
mod session;
mod target;

pub(crate) use architecture::Architecture;
pub use backend::{CUDA, OPENCL};
pub use codegen::targets::gpu::{Launch, Limits};
pub(crate) use compiler::Usage;
pub use device::{
    Argument, Description, Function, Gpu, MARGIN, Memory, check_margins, empty_caches,
};
pub use parameter::{Declared, Parameter};
pub(crate) use target::{Seat, nvcc_target};
