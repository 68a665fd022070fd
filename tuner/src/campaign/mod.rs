//! Several problems in one invocation. They take turns, and one that fails leaves the rest alone.

mod problems;
mod recorded;
mod search;
mod shares;

use std::time::{Duration, Instant};

pub use self::problems::{alternatives, expand, label};
pub use self::recorded::Recorded;
pub use self::search::{Prepared, environment, limits, objective};
use self::shares::Weight;
use crate::cli::{Common, SearchFlags};
use crate::error::{Error, Result};
use crate::output::diagnose;
use crate::search::{Ending, Limits, Part, Report, WorkerPool};
use crate::worker::Pool;

/// One problem, and how it has fared.
pub struct Standing {
    pub flags: Common,
    /// That of its latest turn, with the trials of all its turns counted as new.
    pub report: Option<Report>,
    /// What ended it early.
    pub error: Option<Error>,
    pub spent: Duration,
    /// Until it has nothing more to do.
    search: Option<Prepared>,
    weight: Weight,
}

pub struct Campaign<'a> {
    pub standings: Vec<Standing>,
    pool: &'a mut Pool,
}

impl<'a> Campaign<'a> {
    pub fn new(problems: Vec<Common>, pool: &'a mut Pool) -> Self {
        let standing = |flags| Standing {
            flags,
            report: None,
            error: None,
            spent: Duration::ZERO,
            search: None,
            weight: Weight::FULL,
        };
        Self {
            standings: problems.into_iter().map(standing).collect(),
            pool,
        }
    }

    /// Fails only for what ends every problem: a signal, or the database.
    pub fn run(&mut self, own: &SearchFlags, started: Instant) -> Result<()> {
        let end = own.time.and_then(|time| started.checked_add(time));
        // Bad input is shown at once, while the user is still there to see it.
        for standing in &mut self.standings {
            self.pool.stop_at(end);
            match Prepared::new(&standing.flags, own, started, self.pool) {
                Ok(search) => standing.search = Some(search),
                Err(error) => standing.fail(error)?,
            }
        }
        let Some(end) = end else {
            return self
                .open()
                .into_iter()
                .try_for_each(|problem| self.turn(problem, None, Part::Whole));
        };
        self.explore(end)?;
        let open = self.open();
        for (done, &problem) in open.iter().enumerate() {
            self.turn(
                problem,
                Some(until(end) / (open.len() - done) as u32),
                Part::Final,
            )?;
        }
        // What the finals leave goes to the problems in the order of their recent gains.
        let mut open = open;
        open.sort_by_key(|&problem| self.standings[problem].weight != Weight::FULL);
        open.into_iter()
            .try_for_each(|problem| self.spend_rest(problem, end))
    }

    /// The problems that have more to do.
    fn open(&self) -> Vec<usize> {
        (0..self.standings.len())
            .filter(|&problem| self.standings[problem].search.is_some())
            .collect()
    }

    /// Holds rounds until the time that is kept for the finals.
    fn explore(&mut self, end: Instant) -> Result<()> {
        let each_final = shares::for_final(until(end) / self.open().len().max(1) as u32);
        loop {
            let open = self.open();
            let finals = end - each_final * open.len() as u32;
            if open.is_empty() || until(finals).is_zero() {
                return Ok(());
            }
            let (length, is_last) = shares::round(until(finals), open.len() as u32);
            let round_end = Instant::now() + length;
            for (done, &problem) in open.iter().enumerate() {
                let later = open[done + 1..]
                    .iter()
                    .map(|&other| self.standings[other].weight);
                let turn = self.standings[problem]
                    .weight
                    .share(until(round_end), later);
                // A trial under way may overrun the turn, but not into what the others are due.
                let even = until(finals) / (open.len() - done) as u32;
                let most = turn.max(even.saturating_sub(self.standings[problem].spent_in_vain()));
                self.turn(problem, Some(most), Part::Turn(Instant::now() + turn))?;
            }
            if is_last && self.open().len() == open.len() {
                return Ok(());
            }
        }
    }

    /// Gives a problem the final that it lacks, or else more trials if there is room for another.
    fn spend_rest(&mut self, problem: usize, end: Instant) -> Result<()> {
        let standing = &self.standings[problem];
        match standing
            .report
            .as_ref()
            .filter(|_| standing.search.is_some())
        {
            Some(Report {
                best: Some(_),
                retimed: false,
                ..
            }) => self.turn(problem, Some(until(end)), Part::Final),
            Some(&Report {
                took,
                best: Some(_),
                ..
            }) if until(end) > (took * 2).max(Duration::from_secs(1)) => {
                self.turn(problem, Some(until(end)), Part::Rest(took.mul_f64(1.5)))
            }
            _ => Ok(()),
        }
    }

    /// Searches one problem for some time, or else within its own limits.
    fn turn(&mut self, problem: usize, time: Option<Duration>, part: Part) -> Result<()> {
        let standing = &mut self.standings[problem];
        let Some(search) = &mut standing.search else {
            return Ok(());
        };
        let started = Instant::now();
        let outcome = search.run(
            self.pool,
            Limits {
                started,
                time: time.or(search.limits.time),
                part,
                ..search.limits
            },
        );
        standing.spent += started.elapsed();
        match outcome {
            Ok(report) => standing.take_in(report, part),
            // It did not get as far as a trial, and may yet in a later turn.
            Err(Error::OutOfTime) => Ok(()),
            Err(error) => standing.fail(error),
        }
    }
}

impl Standing {
    /// All its time, until a trial has worked.
    fn spent_in_vain(&self) -> Duration {
        match self.report {
            Some(Report { best: Some(_), .. }) => Duration::ZERO,
            _ => self.spent,
        }
    }

    fn take_in(&mut self, mut report: Report, part: Part) -> Result<()> {
        let score = |report: &Report| report.best.as_ref()?.attempt.score;
        if matches!(part, Part::Turn(_)) {
            self.weight = self
                .weight
                .after(self.report.as_ref().and_then(score), score(&report));
        }
        let earlier = self
            .report
            .as_ref()
            .map_or(0, |report| report.evaluated)
            .min(report.reused);
        (report.evaluated, report.reused) = (report.evaluated + earlier, report.reused - earlier);
        let ending = self.report.insert(report).ending;
        self.search.take_if(|_| ending != Ending::Time);
        if ending == Ending::Interrupted {
            Err(Error::Interrupted)
        } else {
            Ok(())
        }
    }

    fn fail(&mut self, error: Error) -> Result<()> {
        if matches!(error, Error::Interrupted | Error::Store(_)) {
            return Err(error);
        }
        diagnose(format_args!("giving up {}", label(&self.flags)));
        error.show();
        (self.search, self.error) = (None, Some(error));
        Ok(())
    }
}

fn until(moment: Instant) -> Duration {
    moment.saturating_duration_since(Instant::now())
}
