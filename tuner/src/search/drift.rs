//! Timing the same code through the night, to notice a machine that changes or breaks.

use std::time::{Duration, Instant};

use backends::Candidate;

use crate::stats::median;

/// The least time between two readings.
const PAUSE: Duration = Duration::from_secs(15);
/// Readings are this many times as far apart as they take.
const PAUSE_OVER_COST: u32 = 30;
/// A smaller change than this ratio is left to the final to sort out.
const NOTABLE: f64 = 1.15;

/// The readings of a control: the baseline, or else the first candidate that worked.
pub struct DriftMonitor {
    pub control: Candidate,
    /// The samples of each, oldest first.
    readings: Vec<Vec<f64>>,
    latest: Instant,
    cost: Duration,
    /// The level that the user last heard of.
    told: f64,
}

impl DriftMonitor {
    pub fn new(control: Candidate, readings: Vec<Vec<f64>>) -> Self {
        Self {
            control,
            readings,
            latest: Instant::now(),
            cost: Duration::ZERO,
            told: 1.0,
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
        self.latest.elapsed() >= PAUSE.max(PAUSE_OVER_COST * cost)
    }

    /// Starts the next pause.
    pub fn rest(&mut self, cost: Duration) {
        (self.latest, self.cost) = (Instant::now(), cost);
    }

    /// Adds a reading, and gives a warning if it is news.
    pub fn read(&mut self, samples: Vec<f64>) -> Option<String> {
        self.readings.push(samples);
        let level = self.levels().last()?;
        if (level / self.told).max(self.told / level) < NOTABLE {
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
