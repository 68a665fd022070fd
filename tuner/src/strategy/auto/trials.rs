//! Chooses the trials that a model learns from, and turns their costs into scores.

use spaces::Point;

/// A failure scores like the trial at this quantile of cost.
const FAILURE_QUANTILE: f64 = 0.75;
/// How much of a cost's excess over the median counts. How bad the bad half is says little about the best.
const TAIL_SHARE: f64 = 0.5;
/// A smaller step than this ratio does not show that a search is getting anywhere.
const GAIN: f64 = 1.05;
/// A few hopeless results elsewhere must not dominate the advice.
const LEAST_ADVICE: f64 = -3.0;

pub struct Trial {
    pub point: Point,
    /// None for a failure.
    pub cost: Option<f64>,
}

/// The logarithm of the speed, relative to the best.
pub fn advice(cost: f64, least: f64) -> f64 {
    (least / cost).ln().clamp(LEAST_ADVICE, -LEAST_ADVICE)
}

/// Each trial's result as advice for another search.
pub fn as_advice(trials: &[&Trial]) -> Vec<f64> {
    let costs = || trials.iter().filter_map(|trial| trial.cost);
    let (least, most) = (
        costs().fold(f64::MAX, f64::min),
        costs().fold(f64::MIN_POSITIVE, f64::max),
    );
    trials
        .iter()
        .map(|trial| advice(trial.cost.unwrap_or(most), least))
        .collect()
}

/// What the model is fitted to: like [`advice`], with the worse half flattened.
pub fn scores(trials: &[&Trial]) -> Vec<f64> {
    let mut logs: Vec<f64> = trials
        .iter()
        .filter_map(|trial| Some(trial.cost?.ln()))
        .collect();
    logs.sort_by(f64::total_cmp);
    let quantile = |share: f64| {
        logs.get((logs.len().saturating_sub(1) as f64 * share).ceil() as usize)
            .copied()
            .unwrap_or(0.0)
    };
    let (least, median, failure) = (quantile(0.0), quantile(0.5), quantile(FAILURE_QUANTILE));
    let score = |log: f64| least - log.min(median) - TAIL_SHARE * (log - median).max(0.0);
    trials
        .iter()
        .map(|trial| score(trial.cost.map_or(failure, f64::ln)))
        .collect()
}

/// The number of the latest trial that beat all before it by a margin.
pub fn last_gain(trials: &[Trial]) -> usize {
    let mut record = (0, f64::MAX);
    for (number, cost) in trials
        .iter()
        .enumerate()
        .filter_map(|(number, trial)| Some((number, trial.cost?)))
    {
        record = (
            if GAIN * cost < record.1 {
                number
            } else {
                record.0
            },
            record.1.min(cost),
        );
    }
    record.0
}

/// How far the best is ahead of the median of the `first` trials, as a logarithm.
pub fn lead(trials: &[Trial], first: usize) -> f64 {
    let opening = ranked(&trials[..first.min(trials.len())]);
    let usual = opening.get(opening.len() / 2).and_then(|trial| trial.cost);
    let best = trials
        .iter()
        .filter_map(|trial| trial.cost)
        .reduce(f64::min);
    usual
        .zip(best)
        .map_or(1.0, |(usual, best)| (usual / best).ln())
}

/// From best to worst, failures last.
pub fn ranked(trials: &[Trial]) -> Vec<&Trial> {
    let mut ranked: Vec<&Trial> = trials.iter().collect();
    ranked.sort_by(|a, b| {
        a.cost
            .unwrap_or(f64::INFINITY)
            .total_cmp(&b.cost.unwrap_or(f64::INFINITY))
    });
    ranked
}

/// At most `most` trials, which bounds the model's cost: the latest, the best, and an even spread of the others.
pub fn training_set(trials: &[Trial], most: usize) -> Vec<&Trial> {
    if trials.len() <= most {
        return trials.iter().collect();
    }
    let (earlier, latest) = trials.split_at(trials.len() - most / 4);
    let earlier = ranked(earlier);
    let (best, others) = earlier.split_at(most * 3 / 8);
    let spread = most - best.len() - latest.len();
    best.iter()
        .copied()
        .chain((0..spread).map(|n| others[n * others.len() / spread]))
        .chain(latest)
        .collect()
}
