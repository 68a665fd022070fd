//! Rugged landscapes drawn at random: switches that pay only together, tiles that share a cache, and noise.

use std::path::Path;

use anyhow::Result;
use rand::rngs::StdRng;
use rand::seq::IndexedRandom;
use rand::{RngExt, SeedableRng};
use spaces::{Config, Knob, Offer, SearchSpace};

const LANDSCAPES: u64 = 12;
const LADDERS: [&[i64]; 4] = [
    &[1, 2, 4, 8],
    &[1, 2, 4, 8, 16, 32, 64],
    &[1, 2, 3, 4, 5, 6],
    &[4, 8, 12, 16, 24, 40, 64, 96, 128, 200],
];

/// A part of the logarithm of the time.
type Term = Box<dyn Fn(&Config) -> f64>;

pub fn write_all(folder: &Path) -> Result<()> {
    for seed in 0..LANDSCAPES {
        let random = &mut StdRng::seed_from_u64(seed);
        let choice = |n| {
            Knob::new(
                format!("s{n}"),
                ["a", "b", "c"][..if n == 3 { 3 } else { 2 }]
                    .iter()
                    .copied(),
            )
        };
        let choices = Vec::from_iter((0..3 + seed % 2).map(choice));
        let size = |n| {
            Knob::new(
                format!("n{n}"),
                LADDERS[random.random_range(0..LADDERS.len())]
                    .iter()
                    .copied(),
            )
        };
        let sizes = Vec::from_iter((0..4 - seed % 2).map(size));
        let terms = terms(&choices, &sizes, random);
        let noise = [0.02, 0.05, 0.12][seed as usize % 3];
        let offer = Offer {
            knobs: [choices, sizes].concat(),
            ..Offer::default()
        };
        super::write(
            folder,
            &format!("invented{seed}"),
            &SearchSpace::new(offer, &[])?,
            |config| {
                let log: f64 = terms.iter().map(|term| term(config)).sum();
                Some((log - noise * random.random::<f64>().ln()).exp())
            },
        )?;
    }
    Ok(())
}

fn terms(choices: &[Knob], sizes: &[Knob], random: &mut StdRng) -> Vec<Term> {
    let mut terms = Vec::<Term>::new();
    for size in &sizes[..3] {
        let (together, gain) = (random.random_range(2..=3), random.random_range(0.1..0.9));
        let (holds, size) = (setting(choices, together, random), size.clone());
        // As with packing, there may be no gain, and even a loss, until some size is large enough.
        let doubt = random.random_range(-0.5..1.5_f64).max(0.0);
        terms.push(Box::new(move |config| {
            let larger = size
                .values
                .iter()
                .filter(|value| Some(*value) > config.get(&size.name))
                .count();
            gain * f64::from(holds(config))
                * (doubt * larger as f64 / (size.values.len() - 1) as f64 - 1.0)
        }));
    }
    for knob in choices.iter().chain(sizes).flat_map(|knob| [knob; 2]) {
        let (holds, loss) = (
            setting(std::slice::from_ref(knob), 1, random),
            random.random_range(0.0..0.15),
        );
        terms.push(Box::new(move |config| loss * f64::from(holds(config))));
    }
    for count in [1, 1, 1, 2, 2] {
        let factors = Vec::from_iter(sizes.sample(random, count).cloned());
        let product = move |config: &Config| -> f64 {
            factors
                .iter()
                .map(|knob| (config.int(&knob.name).unwrap_or(1) as f64).ln())
                .sum()
        };
        // The best product depends on a switch, and too much costs more than too little.
        let (ideals, holds) = (
            [0, 1].map(|_| product(&drawn(sizes, random))),
            setting(choices, 1, random),
        );
        let slope = random.random_range(0.03..0.3);
        terms.push(Box::new(move |config| {
            let excess = product(config) - ideals[usize::from(holds(config))];
            slope * (2.0 * excess).max(-excess)
        }));
    }
    terms
}

fn drawn(knobs: &[Knob], random: &mut StdRng) -> Config {
    let value = |knob: &Knob| Some((knob.name.clone(), knob.values.choose(random)?.clone()));
    knobs.iter().filter_map(value).collect()
}

/// Whether a configuration has one random setting of so many of the knobs.
fn setting(knobs: &[Knob], count: usize, random: &mut StdRng) -> impl Fn(&Config) -> bool + use<> {
    let wanted = drawn(
        &Vec::from_iter(knobs.sample(random, count).cloned()),
        random,
    );
    move |config| {
        wanted
            .0
            .iter()
            .all(|(knob, value)| config.get(knob) == Some(value))
    }
}
