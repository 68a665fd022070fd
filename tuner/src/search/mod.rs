//! The search loop. Strategies propose; this owns budgets, deadlines, storage and resuming.

mod finals;
mod ledger;
mod limits;
mod objective;
mod progress;
#[cfg(test)]
mod tests;

use std::time::{Duration, Instant};

use backends::{Candidate, Capabilities, Failure, Fault, Job, Outcome, Plan, Preparation};
use results::{Attempt, Final, Placing, Run, RunId, SettingId, Status, Store, Trial};
use serde::Serialize;
use spaces::{Config, SearchSpace};

use self::finals::{CONFIDENCE, Race};
use self::ledger::{Entry, attempt_of};
pub use self::ledger::{Ledger, config_of};
pub use self::limits::Limits;
pub use self::objective::Objective;
pub use self::progress::{Observer, Progress};
use crate::error::{Error, Result};
use crate::output::counted;
use crate::strategy::{Estimate, Kind, Prior, Searcher, Setup};
use crate::{interrupt, stats};

/// A trial this much slower than the best was not merely unlucky.
const FINALIST_RATIO: f64 = 1.25;
/// A search with nothing that works stops after this many like failures in a row.
const FAILURE_STREAK: usize = 12;
/// However many builds could run at once, a strategy gets at least this many turns to learn in.
const FEWEST_BATCHES: usize = 8;

/// Where candidates are built and evaluated. A candidate's failure is an answer, not an error.
pub trait Executor {
    fn capabilities(&self) -> Capabilities;
    /// Makes calls fail with [`Error::OutOfTime`] from this moment.
    fn stop_at(&mut self, moment: Option<Instant>);
    /// Makes the inputs and the reference, unless they are there.
    fn prepare(&mut self) -> Result<Preparation>;
    /// Builds a batch in place of the last one.
    fn build(&mut self, candidates: Vec<Candidate>) -> Result<Vec<Result<(), Failure>>>;
    /// Evaluates built candidates, named by their places in the batch.
    fn evaluate(&mut self, jobs: &[(usize, Job)]) -> Result<Vec<Outcome>>;
}

/// Why a search stopped trying configurations.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Ending {
    Budget,
    Time,
    Exhausted,
    Failures,
    Interrupted,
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
    pub evaluated: usize,
    pub reused: usize,
    /// The number of trials of each status, new and stored.
    pub statuses: std::collections::BTreeMap<Status, usize>,
    pub last_failure: Option<Trial>,
    pub ending: Ending,
}

/// One search, before it starts.
pub struct Search<'a> {
    pub plan: &'a dyn Plan,
    pub space: &'a SearchSpace,
    pub executor: &'a mut dyn Executor,
    pub observer: &'a mut dyn Observer,
    pub store: &'a Store,
    pub setting: SettingId,
    /// Whether evaluating a candidate again can give other figures.
    pub noisy: bool,
    pub objective: &'a Objective,
    /// Results from elsewhere, besides those in the store.
    pub priors: Vec<Prior>,
    pub strategy: Kind,
    pub run: Run,
    pub limits: Limits,
}

impl Search<'_> {
    /// Resumes from the store, searches, and holds a final. With nothing to do, it starts no build.
    pub fn run(self) -> Result<Report> {
        let ledger = Ledger::load(self.store, self.setting, self.space)?;
        let reused = ledger.entries.len();
        self.executor.stop_at(self.limits.end());
        let mut state = State {
            search: self,
            ledger,
            run: None,
            rough_baseline: None,
            streak: (None, 0),
        };
        let mut ending = state.explore().or_else(stopped)?;
        if ending != Ending::Interrupted
            && let Err(error) = state.settle()
        {
            ending = stopped(error)?;
        }
        state.report(ending, reused)
    }
}

fn stopped(error: Error) -> Result<Ending> {
    match error {
        Error::Interrupted => Ok(Ending::Interrupted),
        Error::OutOfTime => Ok(Ending::Time),
        error => Err(error),
    }
}

/// A search under way.
struct State<'a> {
    search: Search<'a>,
    ledger: Ledger<'a>,
    /// Begun once there is something to do.
    run: Option<RunId>,
    rough_baseline: Option<f64>,
    /// The status of the latest trials, and how many had it.
    streak: (Option<Status>, usize),
}

impl State<'_> {
    fn explore(&mut self) -> Result<Ending> {
        let (plan, space) = (self.search.plan, self.search.space);
        if let Some(ending) = self.ending(Duration::ZERO) {
            return Ok(ending);
        }
        let model = |config: &Config| {
            let (seconds, features) = plan.estimate(config)?;
            Some(Estimate { seconds, features })
        };
        let mut priors = std::mem::take(&mut self.search.priors);
        priors.extend(self.ledger.priors()?);
        let setup = Setup {
            guesses: plan.guesses(),
            cost_model: Some(&model),
            priors,
            ..Setup::new(space, self.search.run.seed)
        };
        let mut searcher = Searcher::new(self.search.strategy, setup);
        let mut told = 0;
        loop {
            interrupt::check()?;
            for entry in &self.ledger.entries[told..] {
                searcher.tell(&entry.config, self.search.objective.outcome(entry));
            }
            told = self.ledger.entries.len();
            let batch: Vec<_> = std::iter::from_fn(|| searcher.ask())
                .take(self.batch_size())
                .collect();
            if batch.is_empty() {
                return Ok(Ending::Exhausted);
            }
            self.begin()?;
            let started = Instant::now();
            self.try_batch(batch)?;
            if let Some(ending) = self.ending(started.elapsed()) {
                return Ok(ending);
            }
        }
    }

    fn trials_left(&self) -> usize {
        let budget = self.search.limits.budget.unwrap_or(usize::MAX);
        budget.saturating_sub(self.ledger.entries.len())
    }

    /// Why not to try another batch, given how long the last one took.
    fn ending(&self, last_batch: Duration) -> Option<Ending> {
        if self.trials_left() == 0 {
            Some(Ending::Budget)
        } else if self.ledger.fastest.is_none() {
            // Candidates that work but miss a requirement are no sign that the rest will.
            (self.streak.1 >= FAILURE_STREAK && self.streak.0 != Some(Status::Ok))
                .then_some(Ending::Failures)
        } else {
            self.search
                .limits
                .is_time_for_final(last_batch)
                .then_some(Ending::Time)
        }
    }

    fn batch_size(&self) -> usize {
        let Capabilities {
            parallel_builds,
            batch,
        } = self.search.executor.capabilities();
        let for_learning = self
            .search
            .limits
            .budget
            .map_or(usize::MAX, |budget| (budget / FEWEST_BATCHES).max(2));
        parallel_builds
            .min(for_learning)
            .max(batch)
            .min(self.trials_left())
    }

    fn begin(&mut self) -> Result<RunId> {
        if let Some(run) = self.run {
            return Ok(run);
        }
        let search = &mut self.search;
        let preparation = search.executor.prepare()?;
        preparation
            .notes
            .iter()
            .for_each(|note| search.observer.note(note));
        self.rough_baseline = preparation.baseline_seconds;
        Ok(*self
            .run
            .insert(search.store.begin_run(search.setting, &search.run)?))
    }

    /// Builds all at once, and only then times, so that no compiler competes with a timing.
    fn try_batch(&mut self, batch: Vec<Config>) -> Result<()> {
        let (mut new, mut candidates, mut repeats) =
            (Vec::<(Config, String)>::new(), Vec::new(), Vec::new());
        for config in batch {
            match self
                .search
                .plan
                .generate(&config)
                .map(|candidate| (candidate.hash(), candidate))
            {
                Err(why) => self.record(
                    &config,
                    attempt_of(&config, None, Err(Fault::Infeasible.because(why))),
                )?,
                Ok((code, _))
                    if self.ledger.knows(&code) || new.iter().any(|(_, other)| *other == code) =>
                {
                    repeats.push((config, code));
                }
                Ok((code, candidate)) => {
                    new.push((config, code));
                    candidates.push(candidate);
                }
            }
        }
        let mut ready = Vec::new();
        for (slot, built) in self
            .search
            .executor
            .build(candidates)?
            .into_iter()
            .enumerate()
        {
            let (config, code) = &new[slot];
            match built {
                Ok(()) => ready.push(slot),
                Err(failure) => {
                    self.record(config, attempt_of(config, Some(code.clone()), Err(failure)))?
                }
            }
        }
        for slots in ready.chunks(self.search.executor.capabilities().batch) {
            self.evaluate(slots, &new)?;
        }
        repeats
            .iter()
            .try_for_each(|(config, code)| self.record(config, self.ledger.repeat(config, code)?))
    }

    fn evaluate(&mut self, slots: &[usize], batch: &[(Config, String)]) -> Result<()> {
        let limits = self.search.limits;
        // Under another objective, a slow candidate is no clear loser.
        let to_beat = self
            .ledger
            .fastest
            .filter(|_| self.search.objective.is_time());
        let job = limits.search_job(to_beat, self.rough_baseline);
        let jobs: Vec<_> = slots.iter().map(|&slot| (slot, job)).collect();
        for (&slot, outcome) in slots.iter().zip(self.search.executor.evaluate(&jobs)?) {
            let (config, code) = &batch[slot];
            let mut attempt = attempt_of(config, Some(code.clone()), outcome);
            attempt.cut_short |=
                attempt.status == Status::Timeout && job.deadline != limits.timeout;
            self.record(config, attempt)?;
        }
        Ok(())
    }

    /// Commits a trial, and only then reports it.
    fn record(&mut self, config: &Config, mut attempt: Attempt) -> Result<()> {
        let run = self.begin()?;
        let earlier = if self.streak.0 == Some(attempt.status) {
            self.streak.1
        } else {
            0
        };
        self.streak = (
            Some(attempt.status),
            earlier + usize::from(attempt.same_as.is_none()),
        );
        self.search
            .objective
            .judge(config, &mut attempt, self.ledger.fastest.is_none())?;
        self.ledger.record(run, config, &attempt)?;
        self.search.observer.trial(
            self.ledger.entries.len(),
            config,
            &attempt,
            self.ledger.fastest,
        );
        Ok(())
    }

    /// Holds finals until one has a winner, or no trial is left. A final compares times only.
    fn settle(&mut self) -> Result<()> {
        if !self.search.objective.is_time() {
            let Some(best) = self.ledger.best()? else {
                return Ok(());
            };
            let source = self
                .search
                .plan
                .generate(&best.config)
                .map_err(Error::Failed)?;
            return Ok(self.search.store.keep_source(best.id, &source.files)?);
        }
        while self.search.noisy && self.ledger.settled()?.is_none() {
            let leaders = self.leaders()?;
            if leaders.is_empty() {
                break;
            }
            self.hold_final(&leaders)?;
        }
        Ok(())
    }

    fn leaders(&self) -> Result<Vec<Entry>> {
        let close = |entry: &&Entry| {
            entry.seconds <= self.ledger.fastest.map(|fastest| fastest * FINALIST_RATIO)
        };
        let ranking = self.ledger.ranking();
        let mut leaders: Vec<&Entry> = ranking
            .iter()
            .copied()
            .take_while(close)
            .take(self.search.limits.finalists(self.ledger.fastest))
            .collect();
        // The last winner defends its place, even if a slow hour made its figure look poor.
        for must in ranking
            .first()
            .copied()
            .into_iter()
            .chain(self.ledger.holder()?)
        {
            if leaders.iter().all(|leader| leader.id != must.id) {
                leaders.push(must);
            }
        }
        Ok(leaders.into_iter().cloned().collect())
    }

    fn hold_final(&mut self, leaders: &[Entry]) -> Result<()> {
        let run = self.begin()?;
        let Search {
            plan,
            limits,
            store,
            ..
        } = self.search;
        self.search.observer.stage(&format!(
            "timing {} again",
            counted(leaders.len(), "leader")
        ));
        let generate = |leader: &Entry| plan.generate(&leader.config).map_err(Error::Failed);
        let candidates = leaders.iter().map(generate).collect::<Result<Vec<_>>>()?;
        let job = limits.final_job(self.ledger.fastest, self.rough_baseline);
        let race = Race::run(
            self.search.executor,
            candidates.clone(),
            plan.baseline(),
            job,
            limits.final_allowance(),
        )?;
        for (leader, entrant) in leaders.iter().zip(&race.leaders) {
            if let Some(failure) = &entrant.failure {
                self.search.observer.note(&format!(
                    "{} failed when run again: {failure}",
                    leader.config
                ));
                self.ledger.disqualify(leader, failure)?;
            }
        }
        let standings = race.standings();
        let Some(&(winner, _)) = standings.first() else {
            return Ok(());
        };
        let placing = |&(place, tied): &(usize, bool)| {
            let samples = race.leaders[place].rounds.clone();
            let (seconds, interval) = (
                stats::geometric_mean(&samples),
                stats::interval(&samples, CONFIDENCE),
            );
            Placing {
                trial: leaders[place].id,
                seconds,
                interval,
                samples,
                tied,
            }
        };
        let baseline_seconds = race
            .baseline
            .as_ref()
            .and_then(finals::Entrant::seconds)
            .or(self.rough_baseline);
        store.keep_source(leaders[winner].id, &candidates[winner].files)?;
        let placings = standings.iter().map(placing).collect();
        Ok(store.record_final(
            run,
            &Final {
                field: self.ledger.field(),
                baseline_seconds,
                placings,
            },
        )?)
    }

    fn report(self, ending: Ending, reused: usize) -> Result<Report> {
        let (store, entries) = (self.search.store, &self.ledger.entries);
        if let Some(run) = self.run {
            store.end_run(run, &format!("{ending:?}").to_lowercase())?;
        }
        let fetch = |entry: Option<&Entry>| entry.map(|entry| store.trial(entry.id)).transpose();
        let front = self.search.objective.front(entries);
        let (best, last) = (
            fetch(front.first().copied().or(self.ledger.best()?))?,
            self.ledger.settled()?,
        );
        let ties = last
            .iter()
            .flat_map(|last| &last.placings)
            .filter(|placing| placing.tied);
        let baseline_seconds = last
            .as_ref()
            .map_or(self.rough_baseline, |last| last.baseline_seconds);
        let mut statuses = std::collections::BTreeMap::new();
        entries
            .iter()
            .for_each(|entry| *statuses.entry(entry.status).or_default() += 1);
        Ok(Report {
            ties: ties
                .map(|placing| store.trial(placing.trial))
                .collect::<Result<_, _>>()?,
            speedup: best
                .as_ref()
                .and_then(|best| Some(baseline_seconds? / best.attempt.seconds?)),
            best,
            pareto: front
                .iter()
                .map(|entry| store.trial(entry.id))
                .collect::<Result<_, _>>()?,
            baseline_seconds,
            retimed: last.is_some(),
            evaluated: entries.len() - reused,
            reused,
            statuses,
            last_failure: fetch(entries.iter().rfind(|entry| entry.status != Status::Ok))?,
            ending,
        })
    }
}
