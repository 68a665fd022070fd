//! The time that the default strategy adds to each trial.

use std::path::PathBuf;
use std::time::Instant;

use anyhow::Result;
use tuner::internal::{Kind, Landscape, Replay};

#[derive(clap::Args)]
pub struct Flags {
    /// A landscape with more rows than the largest budget
    file: PathBuf,
    #[arg(long, value_delimiter = ',', default_value = "200,10000")]
    budgets: Vec<usize>,
}

/// Times whole replays, so the figures include the search loop and a database in memory.
pub fn run(flags: &Flags) -> Result<()> {
    let landscape = Landscape::open(&flags.file)?;
    for budget in &flags.budgets {
        let replay = Replay {
            landscape: &landscape,
            priors: Vec::new(),
            strategy: Kind::Auto,
            seed: 0,
            budget: Some(*budget),
            batch: 1,
            stop_at_optimum: false,
        };
        let started = Instant::now();
        let trials = replay.tried()?.len();
        println!(
            "{trials} trials: {:.1} ms each",
            1e3 * started.elapsed().as_secs_f64() / trials as f64
        );
    }
    Ok(())
}
