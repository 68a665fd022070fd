//! How the model corrects itself from reports.

use std::collections::BTreeMap;

use spaces::Config;

/// How many reports' worth of trust the uncorrected model keeps.
const PRIOR_WEIGHT: f64 = 0.25;

/// The ratios of reported to predicted figures so far.
#[derive(Debug, Default)]
pub struct Correction {
    /// By metric, then by trial, as logarithms. A trial that is shown twice counts once.
    errors: BTreeMap<String, BTreeMap<Config, f64>>,
}

impl Correction {
    pub fn observe(
        &mut self,
        config: &Config,
        predicted: &BTreeMap<String, f64>,
        reported: &BTreeMap<String, f64>,
    ) {
        for (metric, predicted) in predicted {
            let error = reported
                .get(metric)
                .map(|reported| (reported / predicted).ln());
            if let Some(error) = error.filter(|error| error.is_finite() && error.abs() > 1e-9) {
                self.errors
                    .entry(metric.clone())
                    .or_default()
                    .insert(config.clone(), error);
            }
        }
    }

    /// What to multiply a prediction by. Reports of designs that differ in fewer knobs weigh more.
    pub fn factor(&self, metric: &str, config: &Config) -> f64 {
        let (mut total, mut weights) = (0.0, 0.0);
        for (other, error) in self.errors.get(metric).into_iter().flatten() {
            let differences = config
                .0
                .values()
                .zip(other.0.values())
                .filter(|(a, b)| a != b)
                .count();
            let weight = 1.0 + config.0.len() as f64 / (1 + differences * differences) as f64;
            total += weight * error;
            weights += weight;
        }
        (total / (weights + PRIOR_WEIGHT)).exp()
    }
}
