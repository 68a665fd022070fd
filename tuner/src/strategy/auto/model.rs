//! What a candidate is worth, given the trials so far.

use std::collections::HashMap;
use std::rc::Rc;

use spaces::Point;
use statrs::distribution::{Continuous, ContinuousCDF, Normal};

use super::process::{Kernel, Process, Site};
use super::trials::{Trial, scores};

/// Real landscapes have narrow peaks, which a smooth model rates too unlikely. Its deviations are widened so.
const DOUBT: f64 = 2.2;
/// No candidate is written off as certain to fail.
const LEAST_SUCCESS: f64 = 0.02;
/// The most candidates whose exact deviation is worked out for one choice.
const MOST_EXACT: usize = 150;
/// A candidate's worth is divided by this power of its time. At 1, cheap trials of little promise would crowd out the rest.
const THRIFT: f64 = 0.7;

pub struct Model {
    process: Process,
    /// Predicts the chance of failure.
    failures: Vec<f64>,
    /// Predicts the logarithm of the time that a trial takes, beyond what its site expects. None if time does not count.
    efforts: Option<Vec<f64>>,
    /// The score to beat.
    best: f64,
}

/// A candidate, and its expected improvement times its chance of success, for the time that it takes.
pub struct Choice {
    pub point: Point,
    pub worth: f64,
}

impl Model {
    /// `sites` are those of `trials`.
    pub fn new(
        kernel: Kernel,
        trials: &[&Trial],
        sites: &[Rc<Site>],
        efforts: &HashMap<Point, f64>,
    ) -> Self {
        let process = Process::new(kernel, sites, &scores(trials));
        let failures = process.pulls_for(
            trials
                .iter()
                .map(|trial| f64::from(trial.cost.is_none()))
                .collect(),
        );
        let excess = |(trial, site): (&&Trial, &Rc<Site>)| {
            Some(efforts.get(&trial.point)?.ln() - site.effort)
        };
        let excesses = Vec::from_iter(trials.iter().zip(sites).map(excess));
        let known = excesses.iter().flatten();
        let usual = known.clone().sum::<f64>() / known.count() as f64;
        let surprises = excesses
            .iter()
            .map(|excess| excess.map_or(0.0, |excess| excess - usual));
        Self {
            efforts: usual
                .is_finite()
                .then(|| process.pulls_for(surprises.collect())),
            process,
            failures,
            best: 0.0,
        }
    }

    /// Assumes that a pending trial turns out as predicted, which steers the rest of a batch away from it.
    pub fn expect(&mut self, site: &Site) {
        self.best = self.best.max(self.process.forecast(site).mean);
        self.process.add(site);
    }

    /// The worthiest candidate. Those whose upper bound cannot win are passed over.
    pub fn choose(&self, candidates: Vec<(Point, Rc<Site>)>) -> Option<Choice> {
        let hope = |(point, site): (Point, Rc<Site>)| {
            let forecast = self.process.forecast(&site);
            let success = (1.0 - forecast.regress(&self.failures)).clamp(LEAST_SUCCESS, 1.0);
            let effort = self
                .efforts
                .as_ref()
                .map_or(0.0, |efforts| site.effort + forecast.regress(efforts));
            let rate = success * (-THRIFT * effort).exp();
            (
                rate * self.improvement(forecast.mean, self.process.deviation_bound(&forecast)),
                rate,
                forecast,
                point,
            )
        };
        let mut hopes: Vec<_> = candidates.into_iter().map(hope).collect();
        hopes.sort_by(|a, b| b.0.total_cmp(&a.0));
        let mut choice: Option<Choice> = None;
        for (bound, rate, forecast, point) in hopes.into_iter().take(MOST_EXACT) {
            let beats = |worth: f64| choice.as_ref().is_none_or(|choice| worth > choice.worth);
            if !beats(bound) {
                break;
            }
            let worth = rate * self.improvement(forecast.mean, self.process.deviation(forecast));
            if beats(worth) {
                choice = Some(Choice { point, worth });
            }
        }
        choice
    }

    fn improvement(&self, mean: f64, deviation: f64) -> f64 {
        let (deviation, normal) = (DOUBT * deviation, Normal::standard());
        let z = (mean - self.best) / deviation;
        deviation * (z * normal.cdf(z) + normal.pdf(z))
    }
}
