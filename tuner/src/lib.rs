//! An autotuner for stencils, image pipelines and dense loop nests.

mod cli;
mod commands;
mod error;
mod interrupt;
mod output;
mod search;
mod stats;
#[allow(dead_code)]
mod strategy;
mod task;
mod worker;

use std::process::ExitCode;

use clap::Parser;

/// The whole of the `tune` command, for its binary.
#[doc(hidden)]
pub fn main() -> ExitCode {
    commands::dispatch(cli::Cli::parse()).map_or_else(error::Error::report, |()| ExitCode::SUCCESS)
}
