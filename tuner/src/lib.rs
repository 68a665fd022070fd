//! An autotuner for stencils, image pipelines, dense loop nests and your own code.
//!
//! This is the library behind the `tune` command, and it shares that command's database. A [`Tuner`] can
//! [tune a closure](Tuner::tune), [tune a space file](Tuner::tune_file) and [look up what has won](Tuner::best).
//!
//! ```
//! use std::time::Duration;
//! use tuner::Tuner;
//!
//! # let folder = tempfile::tempdir()?;
//! # let database = folder.path().join("tune.db");
//! let tuner = Tuner::new().database(database).size("N", 96);
//! let best = tuner
//!     .clone()
//!     .knob("tile", [8, 16, 32, 64])
//!     .constraint("N % tile == 0")
//!     .tune("blocked", |config| {
//!         let tile = config.int("tile").ok_or("no tile")?;
//!         // Time your code here, with `Instant`. This stands in for it.
//!         Ok(Duration::from_micros(1000 / tile as u64))
//!     })?;
//! assert_eq!(best.config.int("tile"), Some(32));
//!
//! // Later, or in another program:
//! assert_eq!(tuner.best("blocked")?[0].config, best.config);
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

mod campaign;
mod choice;
mod cli;
mod commands;
mod coverage;
mod error;
mod help;
mod interrupt;
mod library;
mod output;
mod replay;
mod report;
mod search;
mod ship;
mod stats;
mod stored;
mod stored_problem;
mod strategy;
mod task;
mod worker;

use std::process::ExitCode;

pub use library::{Config, Error, Evidence, Trial, Tuner, Value, init};

/// What this repository's benchmarks use. It is no part of the library's interface.
#[doc(hidden)]
pub mod internal {
    pub use crate::replay::{Landscape, Replay};
    pub use crate::report::Work;
    pub use crate::strategy::Kind;
}

/// The whole of the `tune` command, for its binary.
#[doc(hidden)]
pub fn main() -> ExitCode {
    commands::dispatch(cli::Cli::read()).map_or_else(error::Error::report, |()| ExitCode::SUCCESS)
}
