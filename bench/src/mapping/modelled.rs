//! Slices through the spaces of the examples, with a cost model's figures for times.

use std::path::Path;
use std::sync::Arc;

use anyhow::{Context, Result};
use backends::{Options, Problem};
use rand::rngs::StdRng;
use rand::seq::SliceRandom;
use rand::{RngExt, SeedableRng};
use spaces::{Config, Knob, Offer, SearchSpace};

const PROBLEMS: [(&str, &str); 3] = [
    (
        "cpu",
        "harris stencil3d,N=256 softmax gemm lattice optical_flow",
    ),
    ("cuda", "gemm stencil3d harris conv_layer wave3d syrk"),
    ("hls", "gemm,M=200,N=220,K=240 bicg syrk 2mm"),
];
const MOST_POINTS: usize = 20_000;
const MOST_VALUES: usize = 6;
/// Each time is off by up to this share, since no real landscape is as smooth as a model.
const ROUGHNESS: f64 = 0.03;

pub fn write_all(folder: &Path) -> Result<()> {
    for (backend, problems) in PROBLEMS {
        for problem in problems.split_whitespace() {
            write(folder, backend, problem).with_context(|| format!("cannot map {problem}"))?;
        }
    }
    Ok(())
}

fn write(folder: &Path, target: &str, name: &str) -> Result<()> {
    let problem = Problem {
        file: crate::recording::load(name)?,
        options: Options {
            emulate: target == "hls",
            arch: (target == "cuda").then(|| "sm_80".into()),
            ..Options::default()
        },
    };
    let backend = backends::named(target)?;
    let plan = backend.plan(&problem, &backend.probe(&problem)?)?;
    let (random, judge) = (&mut StdRng::seed_from_u64(0), plan.clone());
    let offer = Offer {
        knobs: narrowed(plan.knobs(), &plan.guesses()[0], random),
        test: Some(Arc::new(move |config| {
            judge.check(config).map_err(|refusal| refusal.0)
        })),
        ..Offer::default()
    };
    let name = format!("{}_{target}", problem.file.name);
    super::write(folder, &name, &SearchSpace::new(offer, &[])?, |config| {
        Some(plan.estimate(config)?.seconds * (1.0 + random.random_range(-ROUGHNESS..ROUGHNESS)))
    })
}

/// As many knobs as fit keep some of their values, and the others have the guess's.
fn narrowed(mut knobs: Vec<Knob>, guess: &Config, random: &mut StdRng) -> Vec<Knob> {
    let mut points = 1;
    knobs.shuffle(random);
    for knob in &mut knobs {
        let count = knob.values.len().min(MOST_VALUES).min(MOST_POINTS / points);
        knob.values.shuffle(random);
        knob.values
            .sort_by_key(|value| guess.get(&knob.name) != Some(value));
        knob.values.truncate(count);
        points *= count;
    }
    knobs
}
