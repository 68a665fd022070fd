//! The process in which candidates are built and run, and the tuner's handle on it.
//!
//! A worker is this same binary. It is told everything through its stdin and keeps its own
//! scratch folder, so it can as well be started on another machine.

mod client;
mod link;
mod protocol;
mod server;

pub use client::Worker;
pub use protocol::{Assignment, Execution};
pub use server::serve;
