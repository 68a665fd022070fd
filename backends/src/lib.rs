//! How a configuration becomes a result: toolchains, devices, checking and timing.
//!
//! Internal to `tune`, with no promise of stability. Knows no strategy or database. Each module
//! here uses only those before it in this list: `outcome`, `problem`, `candidate`, `host`, `check`,
//! `export`, `backend`, `program_plan`, `measure`, `runners`, `registry`.

mod backend;
mod candidate;
mod check;
mod coverage;
mod export;
pub mod host;
mod measure;
mod outcome;
mod problem;
mod program_plan;
mod registry;
pub mod rules;
mod runners;

pub use backend::{
    Backend, Builder, Capabilities, Device, Evidence, Features, Finding, Plan, Session, Watch,
};
pub use candidate::{BuildDir, Candidate, fingerprint};
pub use codegen::{Estimate, Files, Refusal};
pub use coverage::Coverage;
pub use export::{Build, Export, Linkage, make_words, reference_endings, rules_for};
pub use host::toolchain::flag_for_users_file;
pub use outcome::{Error, Failure, Fault, Job, Measurement, Outcome, Preparation, Reads, ShortRun};
pub use problem::{Options, Problem};
pub use registry::{all, check_tables, named};
pub use runners::cpu::Ceilings;
pub use runners::hls::vitis;
