//! The `cuda` and `opencl` backends. Their libraries are loaded at run time.

mod backend;
mod builder;
mod compiler;
mod context;
pub mod cuda;
mod device;
mod emulator;
mod energy;
mod export;
pub mod nvcc;
mod nvrtc;
mod offline;
pub mod opencl;
mod opencl_signature;
mod parameter;
mod session;
mod target;

pub use backend::{CUDA, OPENCL};
pub use codegen::targets::gpu::{Launch, Limits};
pub use device::{
    Argument, Description, Function, Gpu, MARGIN, Memory, check_margins, empty_caches,
};
pub use parameter::{Declared, Parameter};
