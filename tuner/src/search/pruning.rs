//! Giving up clear losers after a run of a few steps, for as long as such runs predict full ones.
//!
//! A short run's time, scaled to all the steps, overstates what a run does only once. So each
//! candidate that gets both runs shows the ratio of the truth to that figure, and pruning goes by
//! nearly the lowest ratio seen of late.

use std::collections::{BTreeMap, VecDeque};

use backends::{Plan, ShortRun};
use results::{Attempt, Status};
use spaces::Config;

use super::history::{Entry, TrialHistory};
use super::limits::LONG_RUN_SECONDS;
use crate::output::seconds;
use crate::stats::median;

/// The least and the most by which a candidate may be slower than the best, and still run in full.
const MARGIN: (f64, f64) = (1.05, 1.2);
/// The fewest ratios that are trusted, and the most that are kept.
const RATIOS: (usize, usize) = (3, 12);
/// The ratio that is assumed until then, and in an audit.
const WARY_RATIO: f64 = 0.6;
/// One trial in this many is an audit, so that ratios also come from candidates that look poor.
const AUDIT_PERIOD: usize = 10;
/// If the ratios are further apart than this, only audits get a short run.
const MOST_SPREAD: f64 = 1.6;

#[derive(Default)]
pub struct Pruning {
    /// Oldest first.
    ratios: VecDeque<f64>,
}

impl Pruning {
    /// Learns from a stored trial.
    pub fn learn(&mut self, plan: &dyn Plan, entry: &Entry) {
        let full = entry
            .first_seconds
            .or(entry.score)
            .filter(|_| entry.status == Status::Ok);
        if let Some((full, scaled)) = full.zip(scaled(plan, &entry.config, &entry.metrics)) {
            self.ratios.push_back(full / scaled);
            if self.ratios.len() > RATIOS.1 {
                self.ratios.pop_front();
            }
        }
    }

    /// For the trial with this number, given the seconds of the [`bar`] and of the baseline.
    pub fn short_run(
        &self,
        plan: &dyn Plan,
        config: &Config,
        number: usize,
        (bar, baseline): (Option<f64>, Option<f64>),
    ) -> Option<ShortRun> {
        bar.or(baseline)
            .filter(|seconds| *seconds > LONG_RUN_SECONDS)?;
        let (steps, full) = plan.short_run(config)?;
        let ratio = match self.range() {
            None => WARY_RATIO,
            Some((low, _)) if number.is_multiple_of(AUDIT_PERIOD) => low.min(WARY_RATIO),
            Some((low, high)) if high > MOST_SPREAD * low => return None,
            Some((low, _)) => low.min(1.0),
        };
        let cutoff = bar.map(|bar| bar / ratio * steps as f64 / full as f64);
        Some(ShortRun { steps, cutoff })
    }

    /// Says why a trial was pruned, and gives it a score for the strategy alone.
    pub fn judge(&self, plan: &dyn Plan, config: &Config, attempt: &mut Attempt) {
        let (Status::Pruned, Some((steps, full))) = (attempt.status, plan.short_run(config)) else {
            return;
        };
        let usual = self
            .range()
            .map_or(1.0, |_| median(&Vec::from(self.ratios.clone())));
        attempt.score = scaled(plan, config, &attempt.metrics).map(|scaled| scaled * usual);
        attempt.log = attempt.metrics.get(ShortRun::SECONDS).map(|took| {
            format!(
                "{steps} of the {full} steps took {}, so it was not run in full",
                seconds(*took)
            )
        });
    }

    /// The lowest and highest ratio, but for one at each end that may be noise once there are enough.
    fn range(&self) -> Option<(f64, f64)> {
        let mut sorted = Vec::from(self.ratios.clone());
        sorted.sort_by(f64::total_cmp);
        let spare = usize::from(sorted.len() >= 2 * RATIOS.0);
        (sorted.len() >= RATIOS.0).then(|| (sorted[spare], sorted[sorted.len() - 1 - spare]))
    }
}

/// The seconds that a candidate must have a chance to beat: about the runner-up's, since the best may have been lucky.
pub fn bar(history: &TrialHistory) -> Option<f64> {
    let best = history.fastest?;
    let runner_up = history.ranking.get(1).and_then(|entry| entry.seconds);
    Some(
        runner_up
            .unwrap_or(f64::INFINITY)
            .clamp(MARGIN.0 * best, MARGIN.1 * best),
    )
}

/// The time of a trial's short run, scaled to all the steps.
fn scaled(plan: &dyn Plan, config: &Config, metrics: &BTreeMap<String, f64>) -> Option<f64> {
    let (seconds, steps) = (
        metrics.get(ShortRun::SECONDS)?,
        metrics.get(ShortRun::STEPS)?,
    );
    Some(seconds * plan.short_run(config)?.1 as f64 / steps)
}
