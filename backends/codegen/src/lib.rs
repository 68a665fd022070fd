//! From a checked program and a configuration to source code, for every target.
//!
//! Internal to `tune`, with no promise of stability. Nothing here starts a process, opens a file or
//! asks a device: what a generator needs to know of its machine, it is given.
#![allow(
    missing_docs,
    reason = "only what has more to say than its name is documented"
)]

/// A [`Refusal`], from the arguments of `format!`.
macro_rules! refusal {
    ($($words:tt)*) => { $crate::Refusal(format!($($words)*)) };
}

pub mod abi;
mod analysis;
pub mod catalogue;
mod expr;
mod generator;
mod graph;
mod integers;
pub mod ir;
mod loops;
mod lower;
mod memo;
mod print;
pub mod targets;
#[cfg(test)]
mod testing;
mod transform;

pub use expr::longest_run;
pub use generator::{Estimate, Files, Generator, Library, Refusal, add_missing};
pub use loops::lower::plain::portable;
pub use print::{c_type, list};

/// Such as "1.5 MiB".
pub fn human_bytes(bytes: u64) -> String {
    bytesize::ByteSize(bytes).to_string()
}
