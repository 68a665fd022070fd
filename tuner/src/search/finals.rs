//! Timing the leaders afresh, in turns. The least of many noisy times is biased low, so no figure
//! from the search itself is good enough to name a winner or to report.

use std::time::{Duration, Instant};

use backends::{Candidate, Failure, Fault, Job};

use super::Executor;
use super::history::vet;
use crate::error::{Error, Result};
use crate::stats::{geometric_mean, is_slower, is_within, median, ratio};

pub const CONFIDENCE: f64 = 0.95;
/// A leader is dropped early only on stronger evidence, since the test is repeated every round.
const CONFIDENCE_TO_DROP: f64 = 0.995;
/// The fewest rounds that give an interval worth the name.
const FEWEST_ROUNDS: usize = 3;
/// Even a lone leader is timed this often, time allowing.
const USUAL_ROUNDS: usize = 6;
/// The final ends once an entrant has given this many, or in a thorough one this many.
const MOST_SAMPLES: [usize; 2] = [80, 240];
/// Once rounds that check the answers have taken this share of the allowance, they keep to this share of the time so far.
const CHECKING_SHARES: (f64, f64) = (0.1, 0.25);
/// A leader that is this many times slower in two rounds needs no test.
const OUTCLASSED: f64 = 1.5;
/// The first guess gives way only to a leader that is, with this confidence, at most this many times slower.
const DEFENCE: (f64, f64) = (0.8, 1.03);
/// Leaders that are surely within this ratio of each other need no more rounds.
const NEGLIGIBLE: f64 = 1.005;

/// How a final is run.
#[derive(Clone, Copy)]
pub struct Terms {
    pub job: Job,
    /// How many candidates may run at once.
    pub abreast: usize,
    pub allowance: Duration,
    /// Whether the user has set time aside, so that close leaders are worth more rounds.
    pub is_thorough: bool,
}

/// One candidate in the final.
#[derive(Clone, Default)]
pub struct Entrant {
    /// Its time in each round that it took part in.
    pub rounds: Vec<f64>,
    pub failure: Option<Failure>,
    samples: usize,
    dropped: bool,
}

impl Entrant {
    pub fn seconds(&self) -> Option<f64> {
        (self.failure.is_none() && !self.rounds.is_empty()).then(|| geometric_mean(&self.rounds))
    }

    fn is_racing(&self) -> bool {
        self.failure.is_none() && !self.dropped
    }
}

/// The leaders in the order given, and the baseline.
pub struct Race {
    pub leaders: Vec<Entrant>,
    pub baseline: Option<Entrant>,
    /// When it had had the fewest rounds that will do.
    pub conclusive: Instant,
}

impl Race {
    /// Runs rounds until one leader is left or the allowance is spent. Each round makes a new
    /// plan, so the interval covers the luck of memory placement too.
    pub fn run(
        executor: &mut dyn Executor,
        leaders: Vec<Candidate>,
        baseline: Option<Candidate>,
        terms: Terms,
    ) -> Result<Self> {
        let Terms {
            abreast, allowance, ..
        } = terms;
        let count = leaders.len();
        let plain_leader = leaders
            .iter()
            .position(|leader| Some(leader) == baseline.as_ref());
        let baseline = baseline.filter(|_| plain_leader.is_none());
        let built = executor.build(leaders.into_iter().chain(baseline).collect())?;
        let mut entrants: Vec<_> = built
            .into_iter()
            .map(|built| Entrant {
                failure: built.err(),
                ..Entrant::default()
            })
            .collect();
        let started = Instant::now();
        let (mut conclusive, mut checking) = (started, Duration::ZERO);
        for round in 1.. {
            let before = started.elapsed();
            let is_rerun = checking
                > allowance
                    .mul_f64(CHECKING_SHARES.0)
                    .max(before.mul_f64(CHECKING_SHARES.1));
            let job = Job {
                is_rerun,
                ..terms.job
            };
            match run_round(executor, &mut entrants, round, job, abreast) {
                Err(Error::OutOfTime) if round > 1 => break,
                Err(Error::Lost(_)) if round > USUAL_ROUNDS => break,
                other => other?,
            }
            if !is_rerun {
                checking += started.elapsed() - before;
            }
            if round <= FEWEST_ROUNDS {
                conclusive = Instant::now();
            }
            let (leaders, baseline) = entrants.split_at_mut(count);
            drop_losers(leaders);
            // A slow baseline would use up the time that the leaders need.
            let share = if round < FEWEST_ROUNDS { 0.1 } else { 0.05 };
            for baseline in baseline {
                baseline.dropped |=
                    baseline.rounds.iter().sum::<f64>() > share * allowance.as_secs_f64();
            }
            let racing: Vec<_> = leaders.iter().filter(|leader| leader.is_racing()).collect();
            let alike = racing
                .iter()
                .all(|leader| is_within(&leader.rounds, &racing[0].rounds, NEGLIGIBLE, CONFIDENCE));
            let sampled = racing
                .iter()
                .any(|leader| leader.samples >= MOST_SAMPLES[usize::from(terms.is_thorough)]);
            let decided = racing.is_empty() || round >= USUAL_ROUNDS && (alike || sampled);
            if decided || round >= FEWEST_ROUNDS && started.elapsed() >= allowance {
                break;
            }
        }
        let baseline = entrants.split_off(count).pop();
        // A leader with the baseline's source has been timed for both.
        let baseline = baseline.or_else(|| {
            Some(entrants[plain_leader?].clone()).filter(|plain| plain.failure.is_none())
        });
        Ok(Self {
            leaders: entrants,
            baseline,
            conclusive,
        })
    }

    /// A failure of the machine: several entrants, all of which had worked, could not even run.
    pub fn common_failure(&self) -> Option<&Failure> {
        let entrants = self.leaders.iter().chain(&self.baseline);
        let failures: Option<Vec<_>> = entrants
            .map(|entrant| {
                entrant
                    .failure
                    .as_ref()
                    .filter(|failure| failure.fault != Fault::Wrong)
            })
            .collect();
        failures?.get(1).copied()
    }

    /// Whether there was one entrant, and it failed other than by a wrong answer.
    pub fn lone_entrant_could_not_run(&self) -> bool {
        match (&self.leaders[..], &self.baseline) {
            ([only], None) => only
                .failure
                .as_ref()
                .is_some_and(|failure| failure.fault != Fault::Wrong),
            _ => false,
        }
    }

    /// The leaders that have a time, winner first, each with whether it ties with the winner.
    /// One of them may be the first `guess`.
    pub fn standings(&self, guess: Option<usize>) -> Vec<(usize, bool)> {
        let timed = self
            .leaders
            .iter()
            .enumerate()
            .filter_map(|(place, leader)| Some((place, leader.seconds()?)));
        let mut order: Vec<_> = timed.collect();
        // One that was dropped may have seen only the machine's better moments.
        order.sort_by(|a, b| {
            self.leaders[a.0]
                .dropped
                .cmp(&self.leaders[b.0].dropped)
                .then(a.1.total_cmp(&b.1))
        });
        // Few noisy rounds can favour a slower leader, and a search must not leave the user worse off.
        let may_be_better = |&(place, _): &(usize, f64)| {
            let (own, front) = (&self.leaders[place], &self.leaders[order[0].0]);
            Some(place) == guess
                && !own.dropped
                && ratio(&front.rounds, &own.rounds, DEFENCE.0)
                    .is_some_and(|(_, high)| high > DEFENCE.1)
        };
        if let Some(place) = order.iter().position(may_be_better) {
            order[..=place].rotate_right(1);
        }
        let ties = |place: usize| {
            let (leader, winner) = (&self.leaders[place], &self.leaders[order[0].0]);
            place != order[0].0
                && !leader.dropped
                && !is_slower(&leader.rounds, &winner.rounds, CONFIDENCE)
        };
        order
            .iter()
            .map(|&(place, _)| (place, ties(place)))
            .collect()
    }
}

fn run_round(
    executor: &mut dyn Executor,
    entrants: &mut [Entrant],
    round: usize,
    job: Job,
    abreast: usize,
) -> Result<()> {
    let racing = (0..entrants.len()).filter(|&slot| entrants[slot].is_racing());
    let mut jobs: Vec<_> = racing.map(|slot| (slot, job)).collect();
    // Nobody always goes first.
    let turn = round % jobs.len().max(1);
    jobs.rotate_left(turn);
    let mut outcomes = Vec::new();
    for jobs in jobs.chunks(abreast) {
        outcomes.extend(executor.evaluate(jobs)?);
    }
    for ((slot, _), outcome) in jobs.into_iter().zip(outcomes) {
        match vet(outcome) {
            Ok(measurement) => {
                entrants[slot].samples += measurement.samples.len();
                entrants[slot].rounds.push(median(&measurement.samples));
            }
            Err(failure) => entrants[slot].failure = Some(failure),
        }
    }
    Ok(())
}

fn drop_losers(leaders: &mut [Entrant]) {
    let racing = leaders.iter().filter(|leader| leader.is_racing());
    let front = racing
        .map(|leader| &leader.rounds)
        .min_by(|a, b| geometric_mean(a).total_cmp(&geometric_mean(b)));
    let front = front.cloned().unwrap_or_default();
    for leader in leaders {
        let mut pairs = leader.rounds.iter().zip(&front);
        let is_outclassed = pairs.len() >= 2 && pairs.all(|(own, best)| *own > OUTCLASSED * best);
        leader.dropped |= is_outclassed
            || front.len() >= FEWEST_ROUNDS
                && is_slower(&leader.rounds, &front, CONFIDENCE_TO_DROP);
    }
}
