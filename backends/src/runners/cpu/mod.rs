//! The `cpu` backend: C with OpenMP, for gcc and clang.

mod backend;
mod ceilings;
mod export;
mod ranks;
mod session;

pub use backend::Cpu;
pub use ceilings::Ceilings;
