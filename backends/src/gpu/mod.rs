//! The `cuda` and `opencl` backends. Their libraries are loaded at run time.

mod absent;
mod backend;
mod compiler;
pub mod cuda;
mod device;
mod emulator;
mod energy;
mod export;
mod generator;
mod host;
pub mod nvcc;
mod nvrtc;
pub mod opencl;
mod opencl_signature;
mod parameter;
mod plan;
mod rig;
mod script;
mod session;
mod target;
mod workshop;

pub use backend::{CUDA, OPENCL};
pub use device::{
    Argument, Description, Function, Gpu, Launch, Limits, MARGIN, Memory, check_margins,
    empty_caches,
};
pub use parameter::{Declared, Parameter};
