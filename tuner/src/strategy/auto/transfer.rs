//! What the trials of other programs say of this one.
//!
//! A configuration is described by traits that mean the same in any program: the cost model's time and features, and
//! what each family of knobs holds. Ridge regression learns how each trait moves the time within a program, with
//! programs like this one counting most. With nothing to learn from, it gives the cost model's own figure.

use std::collections::{BTreeMap, BTreeSet};

use spaces::{Config, Value};

use super::cholesky::Cholesky;
use crate::strategy::{Estimate, Example, Relative};

/// A trait's effect is pulled to nothing as strongly as by this many trials that differ by 1 in it.
const RIDGE: f64 = 8.0;
/// No program counts for more trials than this.
const MOST_WEIGHT: f64 = 60.0;
/// A trial this much slower than its program's best, as a logarithm, counts half. Near the best is what matters.
const HALF_WEIGHT: f64 = 0.5;
const MODEL: &str = "model";

type Traits = BTreeMap<String, f64>;

pub struct Transfer {
    /// On the logarithm of the time, beyond the cost model's figure.
    effects: Traits,
}

impl Transfer {
    /// `guess` stands for this program. None if no relative has two trials.
    pub fn new(
        relatives: &[Relative],
        guess: &Config,
        estimate: Option<&Estimate>,
    ) -> Option<Self> {
        let own = traits(guess, estimate);
        let rows = Vec::from_iter(
            relatives
                .iter()
                .filter(|it| it.examples.len() > 1)
                .flat_map(|it| rows(&it.examples, &own)),
        );
        let names = Vec::from_iter(BTreeSet::from_iter(
            rows.iter().flat_map(|row| row.traits.keys()),
        ));
        let (mut normal, mut moments) = (
            vec![vec![0.0; names.len()]; names.len()],
            vec![0.0; names.len()],
        );
        for row in &rows {
            let place = |name| names.binary_search(&name).expect("all are named");
            let values = Vec::from_iter(row.traits.iter().map(|(name, x)| (place(name), *x)));
            for (i, x) in &values {
                moments[*i] += row.weight * x * row.excess;
                values
                    .iter()
                    .for_each(|(j, y)| normal[*i][*j] += row.weight * x * y);
            }
        }
        let mut factor = Cholesky::default();
        for (i, row) in normal.iter().enumerate() {
            factor.push(row[..i].to_vec(), row[i] + RIDGE, RIDGE);
        }
        let effects = names.into_iter().cloned().zip(factor.solve(moments));
        (!rows.is_empty()).then(|| Self {
            effects: effects.collect(),
        })
    }

    /// The time, but for a factor that is the same throughout a program.
    pub fn cost(&self, config: &Config, estimate: Option<&Estimate>) -> f64 {
        let traits = traits(config, estimate);
        let effect = |(name, x): (&String, &f64)| Some(x * self.effects.get(name)?);
        (modelled(&traits) + traits.iter().filter_map(effect).sum::<f64>()).exp()
    }
}

/// A trial, less the mean of its program's.
struct Row {
    traits: Traits,
    /// The logarithm of its time over the cost model's.
    excess: f64,
    weight: f64,
}

fn rows(examples: &[Example], own: &Traits) -> Vec<Row> {
    let least = examples.iter().map(|it| it.cost).fold(f64::MAX, f64::min);
    // A trial that the model refuses today cannot be compared with those that it rates.
    let has_model = examples.iter().any(|it| it.estimate.is_some());
    let row = |example: &Example| {
        let traits = traits(&example.config, example.estimate.as_ref());
        Row {
            excess: example.cost.ln() - modelled(&traits),
            weight: 1.0 / (1.0 + ((example.cost / least).ln() / HALF_WEIGHT).powi(2)),
            traits,
        }
    };
    let rated = examples
        .iter()
        .filter(|it| it.estimate.is_some() == has_model);
    let mut rows = Vec::from_iter(rated.map(row).filter(|row| row.excess.is_finite()));
    let total: f64 = rows.iter().map(|row| row.weight).sum();
    let (mut means, mut level) = (Traits::new(), 0.0);
    for row in &rows {
        level += row.weight / total * row.excess;
        for (name, x) in &row.traits {
            *means.entry(name.clone()).or_default() += row.weight / total * x;
        }
    }
    let scale = likeness(own, &means) * (MOST_WEIGHT / total).min(1.0);
    for row in &mut rows {
        (row.excess, row.weight) = (row.excess - level, scale * row.weight);
        for (name, mean) in &means {
            *row.traits.entry(name.clone()).or_default() -= mean;
        }
    }
    rows
}

fn modelled(traits: &Traits) -> f64 {
    traits.get(MODEL).copied().unwrap_or(0.0)
}

/// From 0 to 1: the square of the share of families that two programs have in common.
fn likeness(a: &Traits, b: &Traits) -> f64 {
    let [a, b] = [a, b]
        .map(|traits| BTreeSet::from_iter(traits.keys().filter_map(|name| name.split('=').next())));
    (a.intersection(&b).count() as f64 / a.union(&b).count().max(1) as f64).powi(2)
}

/// A generator starts a knob's name with its family, as in `unroll_out_i`, and ends it with the program's own names.
fn traits(config: &Config, estimate: Option<&Estimate>) -> Traits {
    let mut families = BTreeMap::<&str, Vec<&Value>>::new();
    for (knob, value) in config
        .0
        .iter()
        .filter(|(_, value)| !matches!(value, Value::List(_)))
    {
        families
            .entry(knob.split('_').next().unwrap_or(knob))
            .or_default()
            .push(value);
    }
    let mut traits = Traits::new();
    for (family, values) in families {
        for value in &values {
            let mut add =
                |name: String, x: f64| *traits.entry(name).or_default() += x / values.len() as f64;
            match value.as_number() {
                Some(x) => {
                    // Its size, and its octave, since the best of most knobs lies in the middle.
                    add(family.into(), x.asinh() / 2.0);
                    add(format!("{family}={}", (1.0 + x.abs()).log2().round()), 1.0);
                }
                None => add(format!("{family}={value}"), 1.0),
            }
        }
    }
    if let Some(Estimate {
        seconds, features, ..
    }) = estimate
    {
        traits.insert(MODEL.into(), seconds.ln());
        let named = features
            .iter()
            .enumerate()
            .map(|(n, x)| (format!("feature {n} of {}", features.len()), x.asinh()));
        traits.extend(named.filter(|(_, x)| x.is_finite()));
    }
    traits
}
