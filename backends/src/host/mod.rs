//! The machine that a worker runs on: its processor, memory, compilers, processes and files.

pub mod device_lock;
pub mod inputs;
pub(crate) mod isolated;
pub(crate) mod library;
pub mod memory;
pub(crate) mod mpi;
pub(crate) mod plain;
pub mod process;
pub mod process_tree;
pub mod processor;
pub mod reads;
pub mod sources;
pub mod standalone;
pub(crate) mod toolchain;
