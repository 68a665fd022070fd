//! The `cpu` backend: C with OpenMP, for gcc and clang.

mod backend;
mod bench;
mod ceilings;
mod export;
pub mod generator;
pub(crate) mod host;
pub(crate) mod library;
pub(crate) mod plain;
mod ranks;
mod session;
pub(crate) mod toolchain;

pub use backend::compiler_of;
pub use ceilings::Ceilings;
pub use host::name;

pub(crate) use backend::{Cpu, program_of, unpin};
pub(crate) use session::reference;
