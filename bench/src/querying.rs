//! How long the queries and the report take on a large database, beside merely reading its file.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::Instant;

use anyhow::{Context, Result, ensure};
use rand::rngs::Xoshiro256PlusPlus;
use rand::{RngExt, SeedableRng};
use results::{Attempt, Evidence, ResultKey, Run, Status, Store};
use serde_json::json;

use crate::median;

const KNOBS: u32 = 12;
const VALUES: u64 = 6;
const ROUNDS: usize = 5;

#[derive(clap::Args)]
pub struct Flags {
    /// The tune binary
    #[arg(long, default_value = "target/release/tune")]
    tune: PathBuf,
    /// The trials in all
    #[arg(long, default_value_t = 1_000_000)]
    trials: u64,
    /// How many problems share them
    #[arg(long, default_value_t = 1, value_parser = clap::value_parser!(u64).range(1..))]
    problems: u64,
    /// Keep the database here, and use it again if it exists
    #[arg(long)]
    db: Option<PathBuf>,
}

pub fn run(flags: &Flags) -> Result<()> {
    let folder = tempfile::tempdir()?;
    let db = flags.db.clone().unwrap_or(folder.path().join("tune.db"));
    if !db.exists() {
        fill(&db, flags)?;
    }
    let page = folder.path().join("report.html");
    let tune = |words: &[&str]| {
        let mut command = Command::new(&flags.tune);
        command
            .args(words)
            .arg("--db")
            .arg(&db)
            .args((words[0] == "report").then(|| format!("--out={}", page.display())));
        let output = command
            .output()
            .context("cannot start tune; build it, or give --tune")?;
        ensure!(
            output.status.success(),
            "{}",
            String::from_utf8_lossy(&output.stderr)
        );
        Ok(())
    };
    let reading = timed(|| {
        Ok(std::io::copy(&mut std::fs::File::open(&db)?, &mut std::io::sink()).map(drop)?)
    })?;
    println!(
        "{} trials, {} MB; reading the file takes {:.0} ms",
        flags.trials,
        db.metadata()?.len() / 1_000_000,
        1e3 * reading
    );
    for words in [&["best"][..], &["list"], &["report"]] {
        let seconds = timed(|| tune(words))?;
        println!(
            "tune {:<7} {:>7.1} ms  {:>6.2}× the reading",
            words[0],
            1e3 * seconds,
            seconds / reading
        );
    }
    println!("the page has {:.2} MB", page.metadata()?.len() as f64 / 1e6);
    Ok(())
}

fn timed(work: impl Fn() -> Result<()>) -> Result<f64> {
    let once = |_| {
        let start = Instant::now();
        work().map(|()| start.elapsed().as_secs_f64())
    };
    Ok(median((0..ROUNDS).map(once).collect::<Result<_>>()?))
}

/// Invented trials, of which one in twenty fails.
fn fill(db: &Path, flags: &Flags) -> Result<()> {
    let (store, mut random) = (Store::open(db)?, Xoshiro256PlusPlus::seed_from_u64(0));
    for problem in 0..flags.problems {
        let setting = ResultKey {
            file: None,
            name: "invented".into(),
            backend: "cpu".into(),
            device: "none".into(),
            sizes: [("N".into(), problem as i64 + 1)].into(),
            evidence: Evidence::Estimated,
            facts: Default::default(),
        };
        let attempt = |number: u64| {
            // A multiplier that shares no factor with the number of configurations visits each once.
            let point = number * 1_000_000_007 % VALUES.pow(KNOBS);
            let digits = (0..KNOBS).map(|knob| (knob, point / VALUES.pow(knob) % VALUES));
            let config = digits
                .clone()
                .map(|(knob, digit)| (format!("knob_{knob}"), json!(1 << digit)))
                .collect();
            if random.random_ratio(1, 20) {
                return Attempt {
                    log: Some(format!("kernel.c:{number}: error: too large")),
                    ..Attempt::new(config, Status::BuildFailed)
                };
            }
            let penalty: f64 = digits
                .map(|(knob, digit)| (digit as f64 - 2.0).abs() / f64::from(knob + 2))
                .sum();
            let seconds = 1e-3 * penalty.exp() * random.random_range(1.0..1.1);
            Attempt {
                seconds: Some(seconds),
                score: Some(seconds),
                samples: vec![seconds; 3],
                ..Attempt::new(config, Status::Ok)
            }
        };
        let attempts: Vec<_> = (0..flags.trials / flags.problems).map(attempt).collect();
        store.import(&setting, &Run::default(), &attempts)?;
    }
    Ok(())
}
