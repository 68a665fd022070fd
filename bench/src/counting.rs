//! Counting a published space beside Kernel Tuner, and sampling one that cannot be listed.

use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::time::Instant;

use anyhow::{Context, Result, bail, ensure};
use serde_json::json;
use spaces::{Config, Expression, Knob, Offer, SearchSpace, Value};

use crate::median;

const ROUNDS: usize = 7;
const PEER: &str = include_str!("../peers/kernel_tuner_space.py");

#[derive(clap::Args)]
pub struct Flags {
    /// A problem in the T1 format, such as the benchmark hub's hotspot_milo.json
    problem: PathBuf,
    /// A Python that has kernel_tuner
    #[arg(long, default_value = "python3")]
    python: PathBuf,
}

pub fn run(flags: &Flags) -> Result<()> {
    // First, so that the peak memory is its own.
    sample_huge_space()?;
    let (knobs, constraints) = read(&flags.problem)?;
    let texts: Vec<&str> = constraints.iter().map(String::as_str).collect();
    let problem = json!({"knobs": knobs.iter().map(|knob| (&knob.name, &knob.values)).collect::<Vec<_>>(), "constraints": texts});
    let (mut ours, mut theirs) = (Vec::new(), Vec::new());
    for round in 0..ROUNDS {
        let started = Instant::now();
        let space = SearchSpace::new(
            Offer {
                knobs: knobs.clone(),
                ..Offer::default()
            },
            &texts,
        )?;
        let valid = space
            .valid()
            .and_then(|valid| valid.exact())
            .context("the space has too many points to count")?;
        ours.push(started.elapsed().as_secs_f64());
        let (their_count, seconds) = peer(&flags.python, &problem.to_string())?;
        ensure!(
            valid == their_count,
            "we count {valid} valid points, and Kernel Tuner {their_count}"
        );
        theirs.push(seconds);
        if round == 0 {
            println!("{valid} of {} points are valid", space.total());
        }
    }
    let (ours, theirs) = (median(ours), median(theirs));
    println!(
        "tune {:.1} ms, Kernel Tuner {:.0} ms: {:.1}× (medians of {ROUNDS} alternating rounds)",
        1e3 * ours,
        1e3 * theirs,
        theirs / ours
    );
    Ok(())
}

/// The knobs and the constraints.
fn read(path: &Path) -> Result<(Vec<Knob>, Vec<String>)> {
    let text =
        std::fs::read_to_string(path).with_context(|| format!("cannot read {}", path.display()))?;
    let space = &serde_json::from_str::<serde_json::Value>(&text)?["ConfigurationSpace"];
    let texts = |list: &str, key: &str| {
        let texts = space[list].as_array().and_then(|items| {
            items
                .iter()
                .map(|item| item[key].as_str().map(String::from))
                .collect::<Option<Vec<_>>>()
        });
        texts.with_context(|| format!("each of the {list} needs its {key} as text"))
    };
    let knob = |(name, values): (String, String)| match values
        .parse::<Expression>()?
        .evaluate(&Config::default())?
    {
        Value::List(values) => Ok(Knob::new(name, values)),
        _ => bail!("the values of {name} are not a list"),
    };
    let knobs = texts("TuningParameters", "Name")?
        .into_iter()
        .zip(texts("TuningParameters", "Values")?)
        .map(knob);
    Ok((
        knobs.collect::<Result<_>>()?,
        texts("Conditions", "Expression")?,
    ))
}

/// Kernel Tuner's count, and the seconds that it took to build the space.
fn peer(python: &Path, problem: &str) -> Result<(u128, f64)> {
    let output = Command::new(python)
        .args(["-c", PEER, problem])
        .stderr(Stdio::inherit())
        .output()
        .with_context(|| format!("cannot start {}", python.display()))?;
    ensure!(
        output.status.success(),
        "Kernel Tuner failed; `pip install kernel_tuner` provides it"
    );
    Ok(serde_json::from_slice(&output.stdout)?)
}

/// Eighteen knobs of ten values, all tied together, of whose combinations few are valid.
fn sample_huge_space() -> Result<()> {
    let names: Vec<String> = (0..18).map(|n| format!("k{n}")).collect();
    let mut constraints: Vec<String> = names
        .windows(2)
        .map(|pair| format!("{0} % {1} == 0 or {1} % {0} == 0", pair[0], pair[1]))
        .collect();
    constraints.push(format!("{} <= 60", names.join(" + ")));
    let started = Instant::now();
    let offer = Offer {
        knobs: names.iter().map(|name| Knob::new(name, 1..=10)).collect(),
        ..Offer::default()
    };
    let space = SearchSpace::new(
        offer,
        &constraints.iter().map(String::as_str).collect::<Vec<_>>(),
    )?;
    let samples = space.sample(100, 0).len();
    let (milliseconds, status) = (
        1e3 * started.elapsed().as_secs_f64(),
        std::fs::read_to_string("/proc/self/status")?,
    );
    let peak = status
        .lines()
        .find_map(|line| line.strip_prefix("VmHWM:"))
        .context("the system reports no peak memory")?;
    let valid = space.valid().context("the space was not counted")?;
    println!(
        "{samples} samples of {valid} valid points among {}: {milliseconds:.1} ms, with a peak of {} in the process",
        space.total(),
        peak.trim()
    );
    Ok(())
}
