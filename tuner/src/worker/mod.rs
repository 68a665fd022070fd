//! The processes in which candidates are built and run, and the tuner's handles on them.
//!
//! A worker is this same binary, told everything through its stdin. A search has a pool of them,
//! each on a slot. On another machine, a supervisor stands between a slot and its worker.

mod ahead;
mod builds;
mod client;
mod launch;
mod link;
mod pool;
mod protocol;
mod server;
mod slot;
mod supervisor;

pub use client::Worker;
pub use link::Stop;
pub use pool::Pool;
pub use protocol::{Assignment, Execution};
pub use server::serve;
pub use supervisor::keep;
