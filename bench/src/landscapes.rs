//! The optimum's time divided by the best found, on recorded landscapes.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use rayon::prelude::*;
use tuner::internal::{Kind, Landscape, Replay};

const BUDGETS: [usize; 4] = [20, 50, 100, 200];

#[derive(clap::Args)]
pub struct Flags {
    /// Holds files named KERNEL-DEVICE.csv or KERNEL-DEVICE.csv.gz
    folder: PathBuf,
    #[arg(long, default_value = "auto")]
    strategy: Kind,
    /// How many searches of each landscape
    #[arg(long, default_value_t = 50)]
    seeds: u64,
    /// Give each search the same kernel's other devices as priors, and stop at 50 trials
    #[arg(long)]
    priors: bool,
    /// How many configurations to propose at once
    #[arg(long, default_value_t = 1)]
    batch: usize,
}

pub fn run(flags: &Flags) -> Result<()> {
    let landscapes = load(&flags.folder)?;
    let budgets = &BUDGETS[..if flags.priors { 2 } else { BUDGETS.len() }];
    let row = |label: &str, cells: Vec<String>| {
        println!(
            "{label:50}{}",
            cells
                .iter()
                .map(|cell| format!("{cell:>7}"))
                .collect::<String>()
        )
    };
    let figures = |scores: &[f64]| {
        scores
            .iter()
            .map(|score| format!("{score:.3}"))
            .collect::<Vec<_>>()
    };
    row("trials", budgets.iter().map(usize::to_string).collect());
    let mut all = Vec::new();
    for (name, landscape) in &landscapes {
        let kernel = |name: &str| name.split('-').next().map(String::from);
        let others = landscapes
            .iter()
            .filter(|(other, _)| flags.priors && other != name && kernel(other) == kernel(name));
        let replay = Replay {
            landscape,
            priors: others.map(|(_, other)| other).collect(),
            strategy: flags.strategy,
            seed: 0,
            budget: budgets.last().copied(),
            batch: flags.batch,
            stop_at_optimum: true,
        };
        let searches = (0..flags.seeds).into_par_iter().map(|seed| {
            scores(
                &Replay {
                    seed,
                    ..replay.clone()
                },
                budgets,
            )
        });
        all.push(means(&searches.collect::<Result<Vec<_>>>()?));
        row(name, figures(&all[all.len() - 1]));
    }
    row(
        &format!("mean of {}, {} seeds", flags.strategy, flags.seeds),
        figures(&means(&all)),
    );
    Ok(())
}

fn load(folder: &Path) -> Result<Vec<(String, Landscape)>> {
    let mut landscapes = Vec::new();
    for entry in
        std::fs::read_dir(folder).with_context(|| format!("cannot read {}", folder.display()))?
    {
        let path = entry?.path();
        let file = path.file_name().unwrap_or_default().to_string_lossy();
        if let Some(name) = file.trim_end_matches(".gz").strip_suffix(".csv") {
            landscapes.push((name.to_owned(), Landscape::open(&path)?));
        }
    }
    ensure!(
        !landscapes.is_empty(),
        "{} holds no landscape",
        folder.display()
    );
    landscapes.sort_by(|a, b| a.0.cmp(&b.0));
    Ok(landscapes)
}

/// The score at each budget. No strategy knows its budget, so a short search is the start of a long one.
fn scores(replay: &Replay, budgets: &[usize]) -> Result<Vec<f64>> {
    let (tried, landscape) = (replay.tried()?, replay.landscape);
    let optimum = landscape
        .optimum()
        .context("every row of the landscape failed")?;
    let best = |budget: usize| {
        tried
            .iter()
            .take(budget)
            .filter_map(|row| landscape.seconds(*row))
            .fold(f64::INFINITY, f64::min)
    };
    Ok(budgets
        .iter()
        .map(|budget| optimum / best(*budget))
        .collect())
}

/// Of each column.
fn means(rows: &[Vec<f64>]) -> Vec<f64> {
    let columns = rows.first().map_or(0, Vec::len);
    (0..columns)
        .map(|column| rows.iter().map(|row| row[column]).sum::<f64>() / rows.len() as f64)
        .collect()
}
