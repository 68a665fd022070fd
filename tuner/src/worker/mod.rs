//! The processes in which candidates are built and run, and the tuner's handles on them.
//!
//! A worker is this same binary, told everything through its stdin. A search has a pool of them,
//! each on a lane. On another machine, a keeper stands between a lane and its worker.

mod ahead;
mod client;
mod keeper;
mod lane;
mod launch;
mod link;
mod pool;
mod protocol;
mod server;

pub use client::Worker;
pub use keeper::keep;
pub use link::Stop;
pub use pool::Pool;
pub use protocol::{Assignment, Execution};
pub use server::serve;
