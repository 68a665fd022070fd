//! The search loop. Strategies propose; this owns budgets, deadlines, storage and resuming.

mod drift;
mod explore;
mod finals;
mod history;
mod inherit;
mod limits;
mod objective;
mod progress;
mod pruning;
mod relatives;
mod screen;
mod settle;
#[cfg(test)]
mod tests;
mod workers;

use std::time::Duration;

use backends::{Candidate, Failure, Fault, Outcome, Plan, Reads};
use results::{Attempt, Run, RunId, SettingId, Status, Store, Trial, TrialId};
use serde::Serialize;
use spaces::{Config, SearchSpace};

use self::drift::DriftMonitor;
use self::explore::Exploration;
use self::history::Entry;
pub use self::history::{TrialHistory, config_of};
pub use self::inherit::{Entered, Heir, changes, completed, this_build};
use self::limits::FinalCost;
pub use self::limits::{FINAL_SHARE, FINAL_TIME, Limits, Part};
pub use self::objective::Objective;
pub use self::progress::{Observer, Progress};
use self::screen::Screen;
pub use self::workers::{Answer, Event, Executor, Slot, Solo, Step, WorkerPool, on_one};
use crate::error::{Error, Result};
use crate::strategy::{Kind, Prior, Searcher, Setup};

/// After this many like failures in a row, a search goes on only if something is seen to work.
const FAILURE_STREAK: usize = 12;
/// A search with this many new trials is worth a reading of the machine when it resumes, and one at its end.
const TRIALS_WORTH_READING: usize = 8;
/// A baseline that takes less than this many times the best may yet win a final.
const PLAIN_RIVALS: f64 = 1.5;

/// Why a search stopped trying configurations.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Ending {
    Budget,
    Time,
    Exhausted,
    Failures,
    /// What had worked stopped working.
    Broken,
    Interrupted,
}

/// Where a search's figures come from.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Figures {
    /// A clock, so evaluating a candidate again gives others.
    Timed,
    /// A model or a vendor tool, which say the same every time and nothing of the answer.
    Predicted,
    /// A file of earlier results.
    Recorded,
}

/// What a search found, in the shape that `--json` prints.
#[derive(Debug, Serialize)]
pub struct Report {
    pub best: Option<Trial>,
    /// Leaders that the final could not tell from the best.
    pub ties: Vec<Trial>,
    /// With two objectives, the trials that no other beats in both.
    pub pareto: Vec<Trial>,
    pub baseline_seconds: Option<f64>,
    pub speedup: Option<f64>,
    /// Whether the figures come from a final.
    pub retimed: bool,
    /// If the machine's speed changed, its slowest reading over its fastest.
    pub drift: Option<f64>,
    pub evaluated: usize,
    pub reused: usize,
    /// The number of trials of each status, new and stored.
    pub statuses: std::collections::BTreeMap<Status, usize>,
    pub last_failure: Option<Trial>,
    pub ending: Ending,
    /// How code failed that had worked before, if that ended the search.
    pub breakdown: Option<String>,
    /// Whether candidates were built that nothing here could run or rate.
    #[serde(skip)]
    pub only_built: bool,
    #[serde(skip)]
    pub took: Duration,
}

/// One search, before it starts.
pub struct Search<'a> {
    pub plan: &'a dyn Plan,
    pub space: &'a SearchSpace,
    pub workers: &'a mut dyn WorkerPool,
    pub observer: &'a mut dyn Observer,
    pub store: &'a Store,
    pub setting: SettingId,
    pub figures: Figures,
    pub objective: &'a Objective,
    /// Results from elsewhere, besides those in the store.
    pub priors: Vec<Prior>,
    /// To be tried before anything else, unless they have been.
    pub again: Vec<Config>,
    pub strategy: Kind,
    pub run: Run,
    pub limits: Limits,
}

impl Search<'_> {
    /// Resumes from the store, searches, and holds a final. With nothing to do, it starts no build.
    pub fn run(self) -> Result<Report> {
        let mut state = State {
            history: TrialHistory::load(self.store, self.setting, self.space)?,
            search: self,
            run: None,
            rough_baseline: None,
            is_baseline_final: false,
            monitor: None,
            last_batch: Duration::ZERO,
            last_final: None,
            breakdown: None,
            is_wary: false,
            reads: Reads::new(),
        };
        let ending = state
            .heed_outage()
            .and_then(|()| state.history.reopen_pruned())
            .and_then(|()| state.search_and_settle())
            .or_else(stopped)?;
        state.report(ending)
    }
}

fn stopped(error: Error) -> Result<Ending> {
    match error {
        Error::Interrupted => Ok(Ending::Interrupted),
        Error::OutOfTime => Ok(Ending::Time),
        Error::Store(results::Error::Locked(_)) if crate::interrupt::check().is_err() => {
            Ok(Ending::Interrupted)
        }
        error => Err(error),
    }
}

/// A search under way.
struct State<'a> {
    search: Search<'a>,
    history: TrialHistory<'a>,
    /// Begun once there is something to do.
    run: Option<RunId>,
    rough_baseline: Option<f64>,
    /// Whether a final takes that time as it is.
    is_baseline_final: bool,
    monitor: Option<DriftMonitor>,
    /// How long the latest batch took.
    last_batch: Duration,
    last_final: Option<FinalCost>,
    breakdown: Option<Failure>,
    /// Whether the machine went down during the last search, so that each trial is noted before it runs.
    is_wary: bool,
    /// As last stored.
    reads: Reads,
}

impl State<'_> {
    /// A candidate that takes the machine down would otherwise do so on every resume.
    fn heed_outage(&mut self) -> Result<()> {
        let Search { store, setting, .. } = self.search;
        let outage = store
            .outage(setting, &self.search.run)?
            .filter(|_| self.search.workers.size() == 1);
        self.is_wary = outage.is_some();
        if let Some(config) = outage.flatten().as_ref().and_then(config_of) {
            let failure = Fault::Run.because(
                "the machine went down in two searches in a row, the second time while this ran",
            );
            self.record(&config, history::attempt_of(&config, None, Err(failure)))?;
        }
        Ok(())
    }

    fn search_and_settle(&mut self) -> Result<Ending> {
        let limits = self.search.limits;
        loop {
            let ending = self.explore().or_else(stopped)?;
            let resumes_later = ending == Ending::Time && matches!(limits.part, Part::Turn(_));
            if resumes_later || matches!(ending, Ending::Interrupted | Ending::Broken) {
                return Ok(ending);
            }
            self.search.workers.stop_at(limits.end());
            let before = self.last_final;
            self.settle()?;
            // A quick final leaves time for more trials, and for another final after those.
            let held = self.last_final.filter(|_| {
                self.last_final != before && ending == Ending::Time && self.breakdown.is_none()
            });
            match held.and_then(|cost| limits.second_wind(cost, self.last_batch)) {
                Some(limits) => self.search.limits = limits,
                None => return Ok(ending),
            }
        }
    }

    fn explore(&mut self) -> Result<Ending> {
        if self.trials_left() == 0 {
            return Ok(Ending::Budget);
        } else if self.is_out_of_time() {
            return Ok(Ending::Time);
        }
        let Search {
            plan,
            space,
            strategy,
            ..
        } = self.search;
        let model = |config: &Config| plan.estimate(config);
        let mut priors = self.search.priors.clone();
        let mut relatives = Vec::new();
        if strategy == Kind::Auto {
            priors.extend(self.history.priors()?);
            if !plan.guesses().is_empty() && self.search.objective.is_time() {
                relatives = relatives::recall(self.search.store, self.search.setting)?;
            }
        }
        let setup = Setup {
            relatives,
            counts_seconds: self.search.limits.time.is_some(),
            guesses: plan.guesses(),
            cost_model: Some(&model),
            priors,
            ..Setup::new(space, self.search.run.seed)
        };
        let screens = self.search.figures == Figures::Predicted
            && strategy == Kind::Auto
            && self.search.objective.is_time();
        let screen = screens
            .then(|| Screen::new(plan, space, self.search.run.seed))
            .flatten();
        Exploration::new(self, Searcher::new(strategy, setup), screen).run()
    }

    fn trials_left(&self) -> usize {
        let budget = self.search.limits.budget.unwrap_or(usize::MAX);
        budget.saturating_sub(self.history.tried())
    }

    fn is_out_of_time(&self) -> bool {
        let Search {
            limits,
            figures,
            objective,
            ..
        } = self.search;
        limits.leaves_no_time(
            self.last_batch,
            Limits::least_final(
                self.history.fastest,
                self.rough_baseline.filter(|_| !self.is_baseline_final),
            ),
            self.history.fastest.is_some()
                && match figures {
                    Figures::Timed => objective.is_time(),
                    Figures::Predicted => true,
                    Figures::Recorded => false,
                },
        )
    }

    fn begin(&mut self) -> Result<RunId> {
        if let Some(run) = self.run {
            return Ok(run);
        }
        let search = &mut self.search;
        let preparation = on_one(search.workers, search.observer, |executor| {
            executor.prepare()
        })?;
        preparation
            .notes
            .iter()
            .for_each(|note| search.observer.note(note));
        self.rough_baseline = preparation.baseline_seconds;
        self.is_baseline_final = preparation.is_baseline_final;
        Ok(*self
            .run
            .insert(search.store.begin_run(search.setting, &search.run)?))
    }

    /// Stores the files that an outcome depends on. They come before its trial.
    fn note_reads(&mut self, outcome: &Outcome) -> Result<()> {
        let reads = outcome
            .as_ref()
            .map_or_else(|failure| &failure.reads, |passed| &passed.reads);
        if !reads.is_empty() && *reads != self.reads {
            self.search.store.note_reads(self.search.setting, reads)?;
            self.reads.clone_from(reads);
        }
        Ok(())
    }

    /// Commits a trial, and only then reports it.
    fn record(&mut self, config: &Config, mut attempt: Attempt) -> Result<TrialId> {
        let run = self.begin()?;
        self.search
            .objective
            .judge(config, &mut attempt, self.history.fastest.is_none())?;
        let trial = self.history.record(run, &attempt)?;
        self.search
            .observer
            .trial(self.history.tried(), config, &attempt, self.history.fastest);
        Ok(trial)
    }

    /// The trial whose source is the baseline's. With it in a final, the winner is no slower than that.
    fn plain_trial(&self) -> Result<Option<Entry>> {
        let is_close = |baseline: &f64| {
            self.history
                .fastest
                .is_some_and(|fastest| *baseline < PLAIN_RIVALS * fastest)
        };
        let plain = self
            .rough_baseline
            .filter(is_close)
            .and_then(|_| self.search.plan.baseline());
        plain.map_or(Ok(None), |plain| self.history.with_source(&plain.hash()))
    }

    /// The trial whose source is that of the backend's first guess, which is what the user has without a search.
    fn guessed_trial(&self) -> Result<Option<Entry>> {
        let Search { plan, space, .. } = self.search;
        let guess = plan
            .guesses()
            .first()
            .and_then(|guess| plan.generate(&space.nearest(guess)?).ok());
        guess.map_or(Ok(None), |guess| self.history.with_source(&guess.hash()))
    }

    /// About what a run of the control takes.
    fn control_seconds(&self) -> Option<f64> {
        let first = self
            .history
            .first
            .as_ref()
            .and_then(|first| first.first_seconds);
        first
            .into_iter()
            .chain(self.rough_baseline)
            .reduce(f64::min)
    }

    /// How many times as long the machine takes now as at first.
    fn level(&self) -> f64 {
        self.monitor
            .as_ref()
            .filter(|_| self.search.objective.is_time())
            .map_or(1.0, DriftMonitor::level)
    }

    /// How many times the fastest trial's time the best would take now. A slow hour makes no candidate a clear loser.
    fn handicap(&self) -> f64 {
        let best = self
            .history
            .leader
            .as_ref()
            .and_then(|leader| leader.score)
            .filter(|_| self.level() != 1.0);
        best.zip(self.history.fastest)
            .map_or(1.0, |(best, fastest)| {
                (self.level() * best / fastest).max(1.0)
            })
    }

    /// There is none until a trial has worked, nor where figures do not vary.
    fn monitor(&mut self) -> Result<Option<&mut DriftMonitor>> {
        let Search {
            plan,
            store,
            setting,
            figures,
            ..
        } = self.search;
        if figures == Figures::Timed
            && self.monitor.is_none()
            && let Some(first) = &self.history.first
        {
            // Scores count from the control's first reading, so a resumed search keeps the one that it had.
            let is_faster =
                self.rough_baseline.is_some() && self.control_seconds() == self.rough_baseline;
            let was_read = |code: &Candidate| {
                store
                    .readings(setting, &code.hash())
                    .map(|readings| !readings.is_empty())
            };
            let own = plan
                .generate(&first.config)
                .map_err(|refusal| Error::Failed(refusal.0))?;
            let (control, mut readings) = match plan.baseline() {
                Some(baseline) if !was_read(&own)? && (is_faster || was_read(&baseline)?) => {
                    (baseline, Vec::new())
                }
                _ => (own, vec![store.trial(first.id)?.attempt.samples]),
            };
            readings.retain(|samples| !samples.is_empty());
            readings.extend(store.readings(setting, &control.hash())?);
            let mut monitor = DriftMonitor::new(control, readings);
            monitor.is_stale = self.history.tried() > self.history.evaluated
                && self.trials_left() >= TRIALS_WORTH_READING;
            self.monitor = Some(monitor);
        }
        Ok(self.monitor.as_mut())
    }

    fn note_reading(&mut self, code: &str, samples: Vec<f64>) -> Result<()> {
        let run = self.begin()?;
        self.search.store.record_reading(run, code, &samples)?;
        if let Some(warning) = self
            .monitor
            .as_mut()
            .and_then(|monitor| monitor.read(samples))
        {
            self.search.observer.note(&warning);
        }
        Ok(())
    }

    /// What once worked fails now, so these failures say nothing about their candidates.
    fn give_up(&mut self, failures: &[TrialId], proof: Failure) -> Result<()> {
        self.breakdown = Some(proof);
        self.history.forget(failures)
    }

    fn report(mut self, ending: Ending) -> Result<Report> {
        let ending = if self.breakdown.is_some() {
            Ending::Broken
        } else {
            ending
        };
        let drift = self.monitor()?.and_then(|monitor| monitor.drift());
        let (store, history) = (self.search.store, &self.history);
        if let Some(run) = self.run {
            match store.end_run(run, &format!("{ending:?}").to_lowercase()) {
                // The best so far can still be read and shown.
                Ok(()) | Err(results::Error::Locked(_)) => {}
                Err(error) => return Err(error.into()),
            }
        }
        let fetch = |id: Option<TrialId>| id.map(|id| store.trial(id)).transpose();
        let (front, last) = (self.search.objective.front(history)?, history.settled()?);
        let best = fetch(
            front
                .first()
                .copied()
                .or(history.best()?.map(|best| best.id)),
        )?;
        let ties = last
            .iter()
            .flat_map(|last| &last.placings)
            .filter(|placing| placing.tied);
        let baseline_seconds = last
            .as_ref()
            .map_or(self.rough_baseline, |last| last.baseline_seconds);
        Ok(Report {
            ties: ties
                .map(|placing| store.trial(placing.trial))
                .collect::<Result<_, _>>()?,
            speedup: best
                .as_ref()
                .and_then(|best| Some(baseline_seconds? / best.attempt.seconds?)),
            only_built: best.is_none()
                && self.search.figures == Figures::Predicted
                && history.statuses.contains_key(&Status::Pruned),
            best,
            pareto: front
                .iter()
                .map(|&id| store.trial(id))
                .collect::<Result<_, _>>()?,
            baseline_seconds,
            retimed: last.is_some(),
            drift,
            evaluated: history.evaluated,
            reused: history.tried() - history.evaluated,
            statuses: history.statuses.clone(),
            last_failure: fetch(history.last_failure)?,
            ending,
            took: self.search.limits.started.elapsed(),
            breakdown: self.breakdown.map(|failure| failure.log),
        })
    }
}
