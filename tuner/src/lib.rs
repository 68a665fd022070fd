//! An autotuner for stencils, image pipelines and dense loop nests.

mod campaign;
mod cli;
mod commands;
mod error;
mod interrupt;
mod output;
mod replay;
mod search;
mod stats;
mod strategy;
mod task;
mod worker;

use std::process::ExitCode;

/// What this repository's benchmarks use. It is no part of the library's interface.
#[doc(hidden)]
pub mod internal {
    pub use crate::replay::{Landscape, Replay};
    pub use crate::strategy::Kind;
}

/// The whole of the `tune` command, for its binary.
#[doc(hidden)]
pub fn main() -> ExitCode {
    commands::dispatch(cli::Cli::read()).map_or_else(error::Error::report, |()| ExitCode::SUCCESS)
}
