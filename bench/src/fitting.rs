//! Fits the prices of the processor's cost model to recorded trials, and tests the fit on programs left out.

use std::collections::BTreeSet;
use std::path::PathBuf;

use anyhow::{Context, Result};
use codegen::Generator;
use codegen::targets::cpu::{CpuGenerator, Price, Prices, Tally};
use rayon::prelude::*;

use crate::recording::{Batch, Trial, load};

const FOLDS: usize = 5;
/// What it costs to move a price by a factor of e, where a batch whose times are all off by that factor costs 1.
/// It keeps one machine's oddities out of the prices.
const PULL_TO_NOMINAL: f64 = 0.04;
/// The same for being off by that factor on a whole batch, which changes no choice.
const WEIGHT_OF_SCALE: f64 = 0.03;
/// The same for choosing a trial that is slower by that factor.
const WEIGHT_OF_CHOICE: f64 = 0.5;
/// A trial that is rated 4% slower is half as likely to be chosen.
const SHARPNESS: i32 = 18;
/// The steps by which a price is moved, as logarithms.
const STEPS: [f64; 12] = [
    0.5, 0.5, 0.5, 0.25, 0.25, 0.25, 0.25, 0.1, 0.1, 0.1, 0.1, 0.04,
];

#[derive(clap::Args)]
pub struct Flags {
    /// From `tune-bench recording`
    file: PathBuf,
    /// Lists the batches in which the choice has less than this share of the best speed
    #[arg(long, default_value_t = 0.8)]
    below: f64,
}

/// A batch, as the model counts it.
struct Counted {
    batch: Batch,
    tallies: Vec<Tally>,
    best: f64,
}

pub fn run(flags: &Flags) -> Result<()> {
    let text = std::fs::read_to_string(&flags.file)
        .with_context(|| format!("cannot read {}", flags.file.display()))?;
    let all: Vec<Counted> = text
        .par_lines()
        .map(|line| count(serde_json::from_str(line)?))
        .collect::<Result<_>>()?;
    let programs = Vec::from_iter(BTreeSet::from_iter(all.iter().map(Counted::program)));
    let fold_of = |counted: &Counted| {
        programs.partition_point(|program| *program < counted.program()) % FOLDS
    };
    // The last fit leaves nothing out.
    let without = |fold| {
        fit(&Vec::from_iter(
            all.iter().filter(|counted| fold_of(counted) != fold),
        ))
    };
    let fits: Vec<Prices> = (0..FOLDS + 1)
        .into_par_iter()
        .with_max_len(1)
        .map(without)
        .collect();

    let trials: usize = all.iter().map(|counted| counted.tallies.len()).sum();
    println!(
        "{trials} trials of {} programs. The speed of the model's choice in each batch, over that of the best:",
        programs.len()
    );
    let report = |label: &str, prices: &dyn Fn(&Counted) -> Prices| {
        let mut shares = Vec::from_iter(
            all.iter()
                .map(|counted| (counted.share(&prices(counted)), &counted.batch.problem)),
        );
        shares.sort_by(|a, b| a.0.total_cmp(&b.0));
        let mean = shares.iter().map(|share| share.0).sum::<f64>() / shares.len() as f64;
        let worst = Vec::from_iter(
            shares
                .iter()
                .take(3)
                .map(|(share, problem)| format!("{share:.2} for {problem}")),
        );
        println!("  {label}: {mean:.3} on average; {}", worst.join(", "));
    };
    report("nominal prices", &|_| Prices::NOMINAL);
    report("the generator's prices", &|_| Prices::FITTED);
    report("fitted to the other programs", &|counted| {
        fits[fold_of(counted)]
    });
    report("fitted to all", &|_| fits[FOLDS]);
    for counted in all
        .iter()
        .filter(|counted| counted.share(&fits[FOLDS]) < flags.below)
    {
        println!("{}", counted.describe_miss(&fits[FOLDS]));
    }
    println!("The prices, nominal and fitted to all:");
    for price in Prices::ALL {
        println!(
            "    {price:?} = {:?}, {:.2e};",
            Prices::NOMINAL[price],
            fits[FOLDS][price]
        );
    }
    Ok(())
}

fn count(mut batch: Batch) -> Result<Counted> {
    let file = load(&batch.problem)?;
    let generator = CpuGenerator::new(
        file.program().context("the file has no [program]")?,
        &batch.machine,
    )?;
    let mut tallies = Vec::new();
    // The generator may have changed since.
    batch.trials.retain_mut(|trial| {
        trial.add_knobs(&generator.catalogue().knobs);
        generator
            .tally(&trial.config)
            .map(|tally| tallies.push(tally))
            .is_ok()
    });
    anyhow::ensure!(
        !tallies.is_empty(),
        "no trial of {} is valid any more",
        batch.problem
    );
    let best = batch.best().seconds;
    Ok(Counted {
        batch,
        tallies,
        best,
    })
}

/// Moves one price at a time, in ever smaller steps.
fn fit(batches: &[&Counted]) -> Prices {
    let loss = |prices: &Prices| {
        let moved = |price: Price| (prices[price] / Prices::NOMINAL[price]).ln().powi(2);
        PULL_TO_NOMINAL * Prices::ALL.map(moved).iter().sum::<f64>()
            + batches.iter().map(|batch| batch.loss(prices)).sum::<f64>()
    };
    let mut best = (loss(&Prices::NOMINAL), Prices::NOMINAL);
    for step in STEPS {
        for price in Prices::ALL {
            for direction in [step, -step] {
                let mut prices = best.1;
                prices.0[price as usize] *= direction.exp();
                let own = loss(&prices);
                if own < best.0 {
                    best = (own, prices);
                    break;
                }
            }
        }
    }
    best.1
}

impl Counted {
    /// Whatever its sizes.
    fn program(&self) -> &str {
        self.batch.problem.split(',').next().unwrap_or_default()
    }

    /// The model's errors in times, in its choice and in build times. Trials that are fast, or that the model thinks so, count most.
    fn loss(&self, prices: &Prices) -> f64 {
        let trials = || self.batch.trials.iter().zip(&self.tallies);
        let modelled = Vec::from_iter(self.tallies.iter().map(|tally| tally.seconds(prices)));
        let least = modelled.iter().copied().fold(f64::MAX, f64::min);
        let errors = Vec::from_iter(trials().zip(&modelled).map(|((trial, _), modelled)| {
            (
                (self.best / trial.seconds).max(least / modelled).powi(2),
                (modelled / trial.seconds).ln(),
            )
        }));
        let mean = |of: &dyn Fn(f64) -> f64| {
            errors
                .iter()
                .map(|(weight, error)| weight * of(*error))
                .sum::<f64>()
                / errors.iter().map(|error| error.0).sum::<f64>()
        };
        let scale = mean(&|error| error);
        // What it would cost to choose a trial at random among those that the model rates about best.
        let chances = Vec::from_iter(modelled.iter().map(|own| (least / own).powi(SHARPNESS)));
        let losses = trials()
            .zip(&chances)
            .map(|((trial, _), chance)| chance * (trial.seconds / self.best).ln());
        let regret = losses.sum::<f64>() / chances.iter().sum::<f64>();
        let building = trials().map(|(trial, tally)| {
            (tally.build_seconds(prices) / trial.build_seconds)
                .ln()
                .powi(2)
        });
        mean(&|error| (error - scale).powi(2))
            + WEIGHT_OF_CHOICE * regret
            + WEIGHT_OF_SCALE * scale * scale
            + building.sum::<f64>() / errors.len() as f64
    }

    /// The trial that the model rates best, and that rating.
    fn choice(&self, prices: &Prices) -> (&Trial, f64) {
        let rated = self
            .batch
            .trials
            .iter()
            .zip(self.tallies.iter().map(|tally| tally.seconds(prices)));
        rated
            .min_by(|a, b| a.1.total_cmp(&b.1))
            .expect("a batch has a trial")
    }

    fn share(&self, prices: &Prices) -> f64 {
        self.best / self.choice(prices).0.seconds
    }

    fn describe_miss(&self, prices: &Prices) -> String {
        let (chosen, rating) = self.choice(prices);
        let mut trials = self.batch.trials.iter().zip(&self.tallies);
        let (best, tally) = trials
            .find(|(trial, _)| trial.seconds == self.best)
            .expect("some trial is the best");
        let differences = chosen.config.0.iter().filter_map(|(knob, own)| {
            let other = best.config.get(knob).filter(|other| *other != own)?;
            Some(format!("{knob} {own} for {other}"))
        });
        format!(
            "{}: chose {:.2} ms, rated {:.2}, over {:.2} ms, rated {:.2}, with {}",
            self.batch.problem,
            1e3 * chosen.seconds,
            1e3 * rating,
            1e3 * best.seconds,
            1e3 * tally.seconds(prices),
            Vec::from_iter(differences).join(", ")
        )
    }
}
