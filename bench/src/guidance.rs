//! How close 30 trials of the default strategy come to the best of 300, on our own CPU spaces.
//!
//! The long search draws uniformly, after the backend's guesses. Each search has its own database,
//! so that neither learns from the other. Their winners then run side by side.

use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, ensure};
use serde_json::Value;

use crate::median;

const PROBLEMS: [&str; 3] = [
    "stencil3d.toml --set N=128 --set T=16",
    "harris.toml --set H=1536 --set W=1536",
    "gemm.toml --set M=768 --set N=768 --set K=768",
];
const ROUNDS: usize = 9;

#[derive(clap::Args)]
pub struct Flags {
    /// The tune binary
    #[arg(long, default_value = "target/release/tune")]
    tune: PathBuf,
    /// Keeps the databases, so that an interrupted run resumes
    #[arg(long, default_value = "target/guidance")]
    folder: PathBuf,
    /// Only the problems whose names start so
    #[arg(long, default_value = "")]
    only: String,
    /// The trials of the long search
    #[arg(long, default_value_t = 300)]
    long: usize,
    /// The trials of each short search
    #[arg(long, default_value_t = 30)]
    short: usize,
    /// How many short searches of each problem
    #[arg(long, default_value_t = 1)]
    seeds: u64,
}

pub fn run(flags: &Flags) -> Result<()> {
    std::fs::create_dir_all(&flags.folder)?;
    let tune = flags
        .tune
        .canonicalize()
        .with_context(|| format!("cannot find {}", flags.tune.display()))?;
    for (number, problem) in PROBLEMS
        .iter()
        .enumerate()
        .filter(|(_, problem)| problem.starts_with(&flags.only))
    {
        let ask =
            |words: String| json_of(&tune, &flags.folder, &format!("{words} --space {problem}"));
        let winner = |words: String| ask(words).map(|report| report["best"]["config"].clone());
        let long = winner(format!(
            "--db long-{number}.db --strategy random --budget {}",
            flags.long
        ))?;
        for seed in 0..flags.seeds {
            let short = winner(format!(
                "--db short-{number}-{seed}.db --seed {seed} --budget {}",
                flags.short
            ))?;
            let seconds = |config: &Value| {
                ask(format!("run --config {config}"))?["seconds"]
                    .as_f64()
                    .context("the run gave no time")
            };
            let ratios = (0..ROUNDS)
                .map(|_| Ok(seconds(&short)? / seconds(&long)?))
                .collect::<Result<_>>()?;
            println!(
                "{problem}, seed {seed}: {} trials take {:.3}× the time of the best of {}",
                flags.short,
                median(ratios),
                flags.long
            );
        }
    }
    Ok(())
}

fn json_of(tune: &Path, folder: &Path, words: &str) -> Result<Value> {
    let output = Command::new(tune)
        .args(words.split(' '))
        .arg("--json")
        .current_dir(folder)
        .output()?;
    ensure!(
        output.status.success(),
        "`tune {words}` failed: {}",
        String::from_utf8_lossy(&output.stderr)
    );
    Ok(serde_json::from_slice(&output.stdout)?)
}
