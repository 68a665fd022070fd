//! When a search ends, and how much time each candidate is worth.

use std::time::{Duration, Instant};

use backends::Job;

/// The share of a search's time that goes to its final.
pub const FINAL_SHARE: f64 = 0.15;
/// The least and most time for a final's rounds, where no `--time` is tighter.
pub const FINAL_TIME: (Duration, Duration) = (Duration::from_secs(12), Duration::from_secs(600));
/// The fewest and most leaders in a final.
pub const FINALISTS: (usize, usize) = (2, 5);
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
/// With no baseline either, it gets this share of the time.
const FIRST_PATIENCE_SHARE: f64 = 0.125;
/// Runs longer than this vary little and cost much. One sample places them, and a short run may spare it.
pub const LONG_RUN_SECONDS: f64 = 0.2;
/// About how many such runs it takes to place one leader, with the restoring and comparing.
const LONG_RUNS_PER_FINALIST: f64 = 6.0;

/// About how many of its runs it takes to check and time the baseline once.
pub const BASELINE_RUNS: f64 = 2.0;

/// Less than this share of the time is not worth a second final.
const SLACK: f64 = 0.03;

/// How much of a search to do.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Part {
    Whole,
    /// The rest of a whole search, keeping this long for its final.
    Rest(Duration),
    /// Trials until this moment, and a final only if there is nothing left to try.
    Turn(Instant),
    /// The final alone.
    Final,
}

/// What a final took.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct FinalCost {
    pub leaders: usize,
    /// Until it was conclusive.
    pub least: Duration,
    pub whole: Duration,
}

#[derive(Clone, Copy, Debug)]
pub struct Limits {
    /// The number of trials to have in all.
    pub budget: Option<usize>,
    pub started: Instant,
    /// The wall clock allowed since `started`, the final included.
    pub time: Option<Duration>,
    /// The longest that the user allows one run.
    pub timeout: Option<Duration>,
    pub part: Part,
    /// Whether a streak of failures ends a search in which nothing has worked.
    pub gives_up: bool,
}

impl Limits {
    /// A budget and nothing else.
    pub fn of_budget(budget: Option<usize>) -> Self {
        Self {
            budget,
            started: Instant::now(),
            time: None,
            timeout: None,
            part: Part::Whole,
            gives_up: true,
        }
    }

    pub fn end(&self) -> Option<Instant> {
        self.started.checked_add(self.time?)
    }

    pub fn time_left(&self) -> Option<Duration> {
        Some(self.time?.saturating_sub(self.started.elapsed()))
    }

    /// What the rounds of the smallest final take where runs are long, given the seconds of the best and of the baseline.
    pub fn least_final(best: Option<f64>, baseline: Option<f64>) -> Option<Duration> {
        let rounds = FINALISTS.0 as f64 * LONG_RUNS_PER_FINALIST * best.filter(is_long)?;
        Duration::try_from_secs_f64(rounds + BASELINE_RUNS * baseline.unwrap_or(0.0)).ok()
    }

    /// The time to keep for a final, which takes the `least` time given.
    fn reserve(&self, least: Duration) -> Duration {
        match (self.part, self.time) {
            (Part::Whole, Some(time)) => time
                .mul_f64(FINAL_SHARE)
                .min(FINAL_TIME.1)
                .max(least)
                .min(time / 2),
            (Part::Rest(reserve), _) => reserve,
            _ => Duration::ZERO,
        }
    }

    /// Whether to start no further batch like the last. A final takes a few such, or one for its builds and then its `rounds`.
    pub fn leaves_no_time(
        &self,
        last_batch: Duration,
        rounds: Option<Duration>,
        final_follows: bool,
    ) -> bool {
        let needed = if final_follows {
            self.reserve(last_batch + rounds.unwrap_or(2 * last_batch)) + last_batch
        } else {
            Duration::ZERO
        };
        match self.part {
            Part::Final => true,
            Part::Turn(until) if Instant::now() + last_batch / 2 >= until => true,
            _ => self.time_left().is_some_and(|left| left <= needed),
        }
    }

    /// When trials under way are given up, so that one that hangs cannot cost the final.
    pub fn end_of_trials(&self, final_follows: bool) -> Option<Instant> {
        let spared = if final_follows {
            self.reserve(Duration::ZERO) / 2
        } else {
            Duration::ZERO
        };
        self.end()?.checked_sub(spared)
    }

    /// The limits for going on after a final.
    pub fn second_wind(
        &self,
        FinalCost { least, whole, .. }: FinalCost,
        batch: Duration,
    ) -> Option<Self> {
        let left = self.time_left().filter(|_| self.part == Part::Whole)?;
        let room = left
            .checked_sub(2 * batch)
            .filter(|room| *room > 2 * least)?;
        let part = Part::Rest(whole.mul_f64(1.2).max(2 * least).min(room));
        (left > self.time?.mul_f64(SLACK).max(Duration::from_secs(1)))
            .then_some(Self { part, ..*self })
    }

    /// How many leaders a final can place in the time left, going by an earlier one.
    pub fn room_for_leaders(&self, earlier: Option<FinalCost>) -> usize {
        earlier
            .zip(self.time_left())
            .map_or(usize::MAX, |(cost, left)| {
                (cost.leaders as f64 * left.div_duration_f64(cost.least)).max(FINALISTS.0 as f64)
                    as usize
            })
    }

    pub fn final_allowance(&self) -> Duration {
        match (self.part, self.time) {
            (Part::Final, Some(time)) => time.min(FINAL_TIME.1),
            _ => self
                .started
                .elapsed()
                .mul_f64(FINAL_SHARE)
                .clamp(FINAL_TIME.0, FINAL_TIME.1),
        }
    }

    /// How many leaders the final has time for, given the seconds of the best.
    pub fn finalists(&self, best: Option<f64>) -> usize {
        let allowance = self
            .final_allowance()
            .min(self.time_left().unwrap_or(Duration::MAX));
        let runs = if best.iter().any(is_long) {
            LONG_RUNS_PER_FINALIST
        } else {
            RUNS_PER_FINALIST
        };
        let affordable = allowance.as_secs_f64() / (runs * best.unwrap_or(0.0));
        (affordable as usize).clamp(FINALISTS.0, FINALISTS.1)
    }

    /// For a new candidate, given the seconds of the best so far and of the baseline.
    pub fn search_job(&self, best: Option<f64>, baseline: Option<f64>) -> Job {
        Job {
            min_samples: if best.or(baseline).iter().any(is_long) {
                1
            } else {
                3
            },
            max_samples: 9,
            enough: Duration::from_millis(50),
            cutoff: best.map(|best| best * LOSER_RATIO),
            record: best.or(baseline),
            deadline: self
                .deadline(best, baseline)
                .into_iter()
                .chain(self.timeout)
                .min(),
            timeout: None,
            screening: false,
            is_rerun: false,
            short_run: None,
        }
    }

    /// How long to wait for a run while nothing is known to work, so that a hang cannot take all the
    /// time. It doubles with each timeout, in case every candidate is slow.
    pub fn timeout(&self, timeouts: usize) -> Option<Duration> {
        let first = self
            .time
            .filter(|_| self.timeout.is_none())?
            .mul_f64(FIRST_PATIENCE_SHARE);
        Some(
            first
                .max(Duration::from_secs_f64(LEAST_DEADLINE_SECONDS))
                .saturating_mul(1 << timeouts.min(16)),
        )
    }

    /// For a reading of the machine, given the control's seconds.
    pub fn reading_job(&self, control: Option<f64>) -> Job {
        let deadline = self.deadline(None, control).or(self.timeout);
        Job {
            min_samples: if control.iter().any(is_long) { 2 } else { 3 },
            max_samples: 5,
            deadline,
            ..self.search_job(None, None)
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
            record: None,
            deadline,
            timeout: None,
            screening: false,
            is_rerun: false,
            short_run: None,
        }
    }

    /// For checking a finalist whose figures are predicted. An emulator's pace has nothing to do with them.
    pub fn check_job(&self) -> Job {
        Job {
            max_samples: 1,
            deadline: self.timeout,
            ..self.final_job(None, None)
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

fn is_long(seconds: &f64) -> bool {
    *seconds > LONG_RUN_SECONDS
}
