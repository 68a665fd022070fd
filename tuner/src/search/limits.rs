//! When a search ends, and how much time each candidate is worth.

use std::time::{Duration, Instant};

use backends::Job;

/// The share of a search's time that goes to its final.
const FINAL_SHARE: f64 = 0.15;
/// The least and most time for a final's rounds, where no `--time` is tighter.
const FINAL_TIME: (Duration, Duration) = (Duration::from_secs(12), Duration::from_secs(600));
/// The fewest and most leaders in a final.
const FINALISTS: (usize, usize) = (2, 5);
/// About how many runs it takes to place one leader.
const RUNS_PER_FINALIST: f64 = 10.0;
/// A candidate this much slower than the best is a clear loser.
const LOSER_RATIO: f64 = 1.3;
/// Stopping a run costs a new worker, so it has to be this much slower than the best,
const DEADLINE_OVER_BEST: f64 = 10.0;
/// and than the baseline, which the new worker runs several times,
const DEADLINE_OVER_BASELINE: f64 = 4.0;
/// and take this long.
const LEAST_DEADLINE_SECONDS: f64 = 3.0;
/// Until something has worked, even a very slow candidate is worth waiting for.
const FIRST_DEADLINE_OVER_BASELINE: f64 = 100.0;
/// Runs longer than this vary little, and get fewer samples.
const LONG_RUN_SECONDS: f64 = 0.25;

#[derive(Clone, Copy, Debug)]
pub struct Limits {
    /// The number of trials to have in all.
    pub budget: Option<usize>,
    pub started: Instant,
    /// The wall clock allowed since `started`, the final included.
    pub time: Option<Duration>,
    /// The longest that the user allows one run.
    pub timeout: Option<Duration>,
}

impl Limits {
    pub fn end(&self) -> Option<Instant> {
        self.started.checked_add(self.time?)
    }

    pub fn time_left(&self) -> Option<Duration> {
        Some(self.time?.saturating_sub(self.started.elapsed()))
    }

    /// Whether a batch like the last would leave too little for a final, which takes a few such.
    pub fn is_time_for_final(&self, last_batch: Duration) -> bool {
        self.time.zip(self.time_left()).is_some_and(|(time, left)| {
            let reserve = time
                .mul_f64(FINAL_SHARE)
                .min(FINAL_TIME.1)
                .max(3 * last_batch)
                .min(time / 2);
            left < reserve + last_batch
        })
    }

    pub fn final_allowance(&self) -> Duration {
        self.started
            .elapsed()
            .mul_f64(FINAL_SHARE)
            .clamp(FINAL_TIME.0, FINAL_TIME.1)
    }

    /// How many leaders the final has time for, given the seconds of the best.
    pub fn finalists(&self, best: Option<f64>) -> usize {
        let allowance = self
            .final_allowance()
            .min(self.time_left().unwrap_or(Duration::MAX));
        let affordable = allowance.as_secs_f64() / (RUNS_PER_FINALIST * best.unwrap_or(0.0));
        (affordable as usize).clamp(FINALISTS.0, FINALISTS.1)
    }

    /// For a new candidate, given the seconds of the best so far and of the baseline.
    pub fn search_job(&self, best: Option<f64>, baseline: Option<f64>) -> Job {
        Job {
            min_samples: if best.is_some_and(|best| best > LONG_RUN_SECONDS) {
                2
            } else {
                3
            },
            max_samples: 9,
            enough: Duration::from_millis(50),
            cutoff: best.map(|best| best * LOSER_RATIO),
            deadline: self
                .deadline(best, baseline)
                .into_iter()
                .chain(self.timeout)
                .min(),
        }
    }

    /// For one round of a final. Having worked before, its entrants get all the patience there is.
    pub fn final_job(&self, best: Option<f64>, baseline: Option<f64>) -> Job {
        let slowest = best.into_iter().chain(baseline).reduce(f64::max);
        let deadline = self.deadline(None, slowest).or(self.timeout);
        Job {
            min_samples: 1,
            max_samples: 4,
            enough: Duration::from_millis(50),
            cutoff: None,
            deadline,
        }
    }

    fn deadline(&self, best: Option<f64>, baseline: Option<f64>) -> Option<Duration> {
        let seconds = match best {
            Some(best) => {
                (DEADLINE_OVER_BEST * best).max(DEADLINE_OVER_BASELINE * baseline.unwrap_or(0.0))
            }
            None => FIRST_DEADLINE_OVER_BASELINE * baseline?,
        };
        Duration::try_from_secs_f64(seconds.max(LEAST_DEADLINE_SECONDS)).ok()
    }
}
