//! How a configuration becomes a result: code generators, toolchains and devices.
//!
//! Internal to `tune`, with no promise of stability. Knows no strategy or database.

mod backend;
mod candidate;
mod catalogue;
mod check;
mod command;
pub mod cpu;
mod export;
pub mod family;
mod gpu;
mod graph;
pub mod hls;
mod ir;
mod job;
mod kernel;
pub mod memory;
mod mpi;
mod outcome;
pub mod process;
pub mod reads;
pub mod rules;
mod sources;
mod sunway;
pub mod turns;

pub use backend::{
    Backend, Builder, Capabilities, Device, Evidence, Files, Finding, Options, Plan, Preparation,
    Problem, Session, Watch, all, fingerprint, named,
};
pub use candidate::{Candidate, Placed};
pub use check::Coverage;
pub use export::make_words;
pub use ir::c_type;
pub use outcome::{Error, Failure, Fault, Job, Measurement, Outcome, ShortRun};
pub use sources::hash_file;
