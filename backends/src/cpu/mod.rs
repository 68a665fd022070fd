//! The `cpu` backend: C with OpenMP, for gcc and clang.

mod backend;
mod export;
pub mod generator;
mod host;
mod library;
mod session;
mod toolchain;

pub(crate) use backend::Cpu;
