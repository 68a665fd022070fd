//! Timing the same code through the night, to notice a machine that changes or breaks.

use std::time::{Duration, Instant};

use backends::Candidate;

use crate::stats::median;

/// The least time between two readings.
const PAUSE: Duration = Duration::from_secs(4);
/// Readings are this many times as far apart as they take.
const PAUSE_OVER_COST: u32 = 20;
/// A smaller change than this ratio is left to the final to sort out.
const NOTABLE: f64 = 1.15;

/// The readings of a control: the first candidate that worked, or the baseline if that is faster.
pub struct DriftMonitor {
    pub control: Candidate,
    /// The samples of each, oldest first.
    readings: Vec<Vec<f64>>,
    latest: Instant,
    cost: Duration,
    /// The level that the user last heard of.
    told: f64,
    /// Whether the latest reading is from an earlier search, so that it says little of the machine now.
    pub is_stale: bool,
    /// Whether the latest was taken to confirm a surprise.
    was_follow_up: bool,
}

impl DriftMonitor {
    pub fn new(control: Candidate, readings: Vec<Vec<f64>>) -> Self {
        Self {
            control,
            readings,
            latest: Instant::now(),
            cost: Duration::ZERO,
            told: 1.0,
            is_stale: false,
            was_follow_up: false,
        }
    }

    /// Whether a new reading would have something to be compared with.
    pub fn has_begun(&self) -> bool {
        !self.readings.is_empty()
    }

    /// Until a reading has shown its cost, the likely one is taken for it.
    pub fn is_due(&self, likely_cost: Duration) -> bool {
        let cost = if self.cost.is_zero() {
            likely_cost
        } else {
            self.cost
        };
        self.is_stale
            || self.is_surprised()
            || self.latest.elapsed() >= PAUSE.max(PAUSE_OVER_COST * cost)
    }

    /// Whether the latest reading is far from the level, and no second one has said which is right.
    pub fn is_surprised(&self) -> bool {
        !self.was_follow_up
            && self
                .levels()
                .last()
                .is_some_and(|latest| is_notable(latest, self.level()))
    }

    /// How many times as long the machine takes now as at first. One reading alone may have met a passing disturbance.
    pub fn level(&self) -> f64 {
        let levels = Vec::from_iter([1.0; 3].into_iter().chain(self.levels()));
        median(&levels[levels.len() - 3..])
    }

    /// Starts the next pause.
    pub fn rest(&mut self, cost: Duration) {
        (self.was_follow_up, self.is_stale) = (self.is_surprised(), false);
        (self.latest, self.cost) = (Instant::now(), cost);
    }

    /// Adds a reading, and gives a warning if it is news.
    pub fn read(&mut self, samples: Vec<f64>) -> Option<String> {
        self.readings.push(samples);
        let level = self.levels().last()?;
        if !is_notable(level, self.told) {
            return None;
        }
        self.told = level;
        Some(format!(
            "drift: the same code now takes {level:.2} times as long as at first, \
             so the leaders of every period will be compared afresh"
        ))
    }

    /// The slowest reading over the fastest, if the machine has drifted.
    pub fn drift(&self) -> Option<f64> {
        let spread = self.levels().reduce(f64::max)? / self.levels().reduce(f64::min)?;
        (spread >= NOTABLE).then_some(spread)
    }

    /// Each reading over the first. One whose samples overlap those of the first counts as equal.
    fn levels(&self) -> impl Iterator<Item = f64> {
        let below =
            |these: &[f64], those: &[f64]| these.iter().all(|a| those.iter().all(|b| a < b));
        self.readings.iter().map(move |reading| {
            let first = &self.readings[0];
            match below(first, reading) || below(reading, first) {
                true => median(reading) / median(first),
                false => 1.0,
            }
        })
    }
}

fn is_notable(level: f64, other: f64) -> bool {
    (level / other).max(other / level) >= NOTABLE
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_level_follows_a_lasting_change_and_not_one_reading() {
        let mut monitor = DriftMonitor::new(Candidate::default(), vec![vec![2.0]]);
        let levels = [3.0, 2.0, 2.0, 4.0, 4.0, 1.0, 1.0].map(|seconds| {
            monitor.read(vec![seconds]);
            monitor.level()
        });
        assert_eq!(levels, [1.0, 1.0, 1.0, 1.0, 2.0, 2.0, 0.5]);
    }

    #[test]
    fn a_surprise_is_followed_up_at_once_and_only_once() {
        let mut monitor = DriftMonitor::new(Candidate::default(), vec![vec![2.0]]);
        let due = [2.0, 3.0, 9.0].map(|seconds| {
            monitor.rest(Duration::from_secs(60));
            monitor.read(vec![seconds]);
            monitor.is_due(Duration::ZERO)
        });
        assert_eq!(due, [false, true, false]);
    }
}
