//! A summary of the trials of one setting that lie in today's space, kept in step with the store.

use std::collections::BTreeMap;

use backends::{Failure, Fault, Measurement, Outcome, fingerprint};
use results::{Attempt, Final, Object, RunId, SettingId, Status, Store, TrialId};
use serde_json::json;
use spaces::{Config, SearchSpace};

use super::limits::FINALISTS;
use crate::coverage::record_of;
use crate::error::{Error, Result};
use crate::stats::median;
use crate::strategy::{self, Prior};

/// How many other settings a strategy may learn from.
const MOST_PRIORS: usize = 8;

/// What the search needs to remember of a trial.
#[derive(Clone, Debug)]
pub struct Entry {
    pub id: TrialId,
    pub config: Config,
    pub status: Status,
    /// As first measured, less the machine's drift. Strategies are told it.
    pub score: Option<f64>,
    /// As first measured.
    pub first_seconds: Option<f64>,
    pub effort: Option<f64>,
    /// From its latest final, if it reached one.
    pub seconds: Option<f64>,
    pub metrics: BTreeMap<String, f64>,
    pub checked: bool,
    code: Option<String>,
}

impl Entry {
    /// None for a trial outside the space.
    fn within(space: &SearchSpace, id: TrialId, attempt: Attempt) -> Option<Self> {
        let config = config_of(&attempt.config).filter(|config| space.contains(config))?;
        let Attempt {
            status,
            score,
            seconds,
            metrics,
            checked,
            code,
            samples,
            effort,
            ..
        } = attempt;
        Some(Self {
            first_seconds: (!samples.is_empty()).then(|| median(&samples)),
            effort,
            id,
            config,
            status,
            score,
            seconds,
            metrics,
            checked,
            code,
        })
    }

    pub fn has_source_of(&self, other: &Self) -> bool {
        self.id == other.id || self.code.is_some() && self.code == other.code
    }

    /// Whether it ranks before another by some figure. Being checked counts first.
    fn leads(&self, other: &Self, figure: fn(&Self) -> Option<f64>) -> bool {
        let standing = |entry: &Self| (!entry.checked, figure(entry).unwrap_or(f64::INFINITY));
        standing(self) < standing(other)
    }
}

/// It holds no more for a million trials than for ten. Those of other processes count as stored.
pub struct TrialHistory<'a> {
    store: &'a Store,
    setting: SettingId,
    space: &'a SearchSpace,
    /// The last stored trial that the rest takes in.
    seen: TrialId,
    /// This search's run, once it has stored a trial.
    run: Option<RunId>,
    /// How many trials that run has.
    pub evaluated: usize,
    pub statuses: BTreeMap<Status, usize>,
    pub last_failure: Option<TrialId>,
    /// The least time of any trial.
    pub fastest: Option<f64>,
    /// The first trial that worked.
    pub first: Option<Entry>,
    /// The fastest few, one for each source.
    pub ranking: Vec<Entry>,
    /// The trial with the best score.
    pub leader: Option<Entry>,
    /// The sum of a hash of each configuration that worked.
    field: u128,
}

impl<'a> TrialHistory<'a> {
    pub fn load(store: &'a Store, setting: SettingId, space: &'a SearchSpace) -> Result<Self> {
        Self::load_for(None, store, setting, space)
    }

    fn load_for(
        run: Option<RunId>,
        store: &'a Store,
        setting: SettingId,
        space: &'a SearchSpace,
    ) -> Result<Self> {
        let mut history = Self {
            store,
            setting,
            space,
            seen: 0,
            run,
            evaluated: 0,
            statuses: BTreeMap::new(),
            last_failure: None,
            fastest: None,
            first: None,
            ranking: Vec::new(),
            leader: None,
            field: 0,
        };
        history.catch_up()?;
        Ok(history)
    }

    pub fn tried(&self) -> usize {
        self.statuses.values().sum()
    }

    /// Goes through the trials stored after one, and gives the last.
    pub fn scan(&self, after: TrialId, mut visit: impl FnMut(Entry)) -> Result<TrialId> {
        let visit = |id, _, attempt| {
            Entry::within(self.space, id, attempt)
                .into_iter()
                .for_each(&mut visit)
        };
        Ok(self.store.scan(self.setting, after, visit)?)
    }

    /// What the same problem showed at other sizes, on other devices or with other toolchains.
    pub fn priors(&self) -> Result<Vec<Prior>> {
        let lesson = |(_, attempt): (TrialId, Attempt)| {
            // Their scores may be of another objective.
            let outcome = attempt
                .seconds
                .map_or(strategy::Outcome::Failed, strategy::Outcome::Cost);
            Some((config_of(&attempt.config)?, outcome))
        };
        let prior = |setting| {
            let trials = self
                .store
                .attempts(setting)?
                .into_iter()
                .filter_map(lesson)
                .collect();
            Ok(Prior { trials })
        };
        self.store
            .neighbours(self.setting)?
            .into_iter()
            .take(MOST_PRIORS)
            .map(prior)
            .collect()
    }

    /// The attempt of a configuration, if a trial with the same source has a measurement to share.
    pub fn repeat(&self, config: &Config, code: &str) -> Result<Option<Attempt>> {
        let Some(original) = self.store.original(self.setting, code)? else {
            return Ok(None);
        };
        Ok(Some(Attempt {
            config: object_of(config),
            same_as: Some(original),
            ..self.store.trial(original)?.attempt
        }))
    }

    /// Commits a trial.
    pub fn record(&mut self, run: RunId, attempt: &Attempt) -> Result<TrialId> {
        self.run = Some(run);
        let id = self.store.record(run, attempt)?;
        self.catch_up()?;
        Ok(id)
    }

    /// Withdraws a leader, and its equals, that failed when run again.
    pub fn disqualify(&mut self, leader: &Entry, failure: &Failure) -> Result<()> {
        if failure.is_blameless {
            return Err(mishap(failure));
        }
        let log = format!("it passed once, and failed when run again: {failure}");
        self.store
            .disqualify(leader.id, status_of(failure.fault), &log)?;
        self.reload()
    }

    /// The trials with the best scores, checked or not, one for each source.
    pub fn front_runners(&self, count: usize) -> Result<Vec<Entry>> {
        let mut front = Vec::<Entry>::new();
        self.scan(0, |entry| {
            if entry.status == Status::Ok && !front.iter().any(|other| other.has_source_of(&entry))
            {
                front.insert(
                    front.partition_point(|other| other.score <= entry.score),
                    entry,
                );
                front.truncate(count);
            }
        })?;
        Ok(front)
    }

    /// Notes that a trial, and its equals, gave the right answer.
    pub fn confirm(&mut self, entry: &Entry, check: &Measurement) -> Result<()> {
        let coverage = check.coverage.as_ref().map(record_of);
        self.store
            .confirm(entry.id, coverage.as_ref(), &check.metrics)?;
        self.reload()
    }

    /// Withdraws a trial, and its equals, whose first check has failed.
    pub fn refute(&mut self, entry: &Entry, failure: &Failure) -> Result<()> {
        self.store
            .disqualify(entry.id, status_of(failure.fault), &failure.log)?;
        self.reload()
    }

    /// Has failed trials count as never tried.
    pub fn forget(&mut self, failures: &[TrialId]) -> Result<()> {
        self.store.forget_failures(failures)?;
        self.reload()
    }

    /// Has pruned trials count as never tried if what beat them is gone, as from a narrowed space.
    pub fn reopen_pruned(&mut self) -> Result<()> {
        if !self.statuses.contains_key(&Status::Pruned) {
            return Ok(());
        }
        let scores = self.leader.iter().filter_map(|leader| leader.score);
        let to_beat = scores.chain(self.fastest).fold(f64::INFINITY, f64::min);
        let mut hopeful = Vec::new();
        self.scan(0, |entry| {
            if entry.status == Status::Pruned && entry.score < Some(to_beat) {
                hopeful.push(entry.id);
            }
        })?;
        if hopeful.is_empty() {
            Ok(())
        } else {
            self.forget(&hopeful)
        }
    }

    /// The trial that worked with the source of this hash.
    pub fn with_source(&self, code: &str) -> Result<Option<Entry>> {
        let Some(id) = self.store.original(self.setting, code)? else {
            return Ok(None);
        };
        let entry = Entry::within(self.space, id, self.store.trial(id)?.attempt);
        Ok(entry.filter(|entry| entry.status == Status::Ok))
    }

    /// Splits the trials that worked into periods with as many in each, and gives their fastest.
    pub fn best_of_periods(&self, periods: usize) -> Result<Vec<Entry>> {
        let length = self
            .statuses
            .get(&Status::Ok)
            .map_or(1, |count| count.div_ceil(periods));
        let (mut bests, mut count) = (Vec::<Entry>::new(), 0);
        self.scan(0, |entry| {
            if entry.status == Status::Ok {
                match bests.get_mut(count / length) {
                    Some(best) if entry.leads(best, |entry| entry.seconds) => *best = entry,
                    Some(_) => {}
                    None => bests.push(entry),
                }
                count += 1;
            }
        })?;
        Ok(bests)
    }

    /// Identifies the trials that worked, so that a final among them is held only once.
    pub fn field(&self) -> String {
        format!("{:032x}", self.field)
    }

    /// The final among exactly these trials, if there has been one.
    pub fn settled(&self) -> Result<Option<Final>> {
        Ok(self.store.final_of(self.setting, &self.field())?)
    }

    /// The setting's winner, if that is in today's space.
    pub fn holder(&self) -> Result<Option<Entry>> {
        let winner = self.store.winner(self.setting)?;
        Ok(winner.and_then(|winner| Entry::within(self.space, winner.id, winner.attempt)))
    }

    /// The winner of the final, or the best so far.
    pub fn best(&self) -> Result<Option<Entry>> {
        let champion = match self
            .settled()?
            .as_ref()
            .and_then(|last| last.placings.first())
        {
            Some(first) => Entry::within(
                self.space,
                first.trial,
                self.store.trial(first.trial)?.attempt,
            ),
            None => None,
        };
        let champion = champion.filter(|champion| champion.status == Status::Ok);
        Ok(champion.or(self.holder()?).or_else(|| self.leader.clone()))
    }

    fn reload(&mut self) -> Result<()> {
        *self = Self::load_for(self.run, self.store, self.setting, self.space)?;
        Ok(())
    }

    fn catch_up(&mut self) -> Result<()> {
        self.seen = self
            .store
            .scan(self.setting, self.seen, |id, run, attempt| {
                if let Some(entry) = Entry::within(self.space, id, attempt) {
                    self.evaluated += usize::from(self.run == Some(run));
                    self.take_in(entry);
                }
            })?;
        Ok(())
    }

    fn take_in(&mut self, entry: Entry) {
        *self.statuses.entry(entry.status).or_default() += 1;
        if entry.status != Status::Ok {
            if entry.status != Status::Pruned {
                self.last_failure = Some(entry.id);
            }
            return;
        }
        let hash =
            u128::from_str_radix(&fingerprint(&entry.config), 16).expect("it is 32 hex digits");
        self.field = self.field.wrapping_add(hash);
        self.fastest = self
            .fastest
            .into_iter()
            .chain(entry.seconds)
            .reduce(f64::min);
        self.first.get_or_insert_with(|| entry.clone());
        if self
            .leader
            .as_ref()
            .is_none_or(|leader| entry.leads(leader, |entry| entry.score))
        {
            self.leader = Some(entry.clone());
        }
        if !self.ranking.iter().any(|other| other.has_source_of(&entry)) {
            let place = self
                .ranking
                .partition_point(|other| !entry.leads(other, |entry| entry.seconds));
            self.ranking.insert(place, entry);
            self.ranking.truncate(FINALISTS.1);
        }
    }
}

/// Refuses times that cannot be true, which would otherwise win.
pub fn vet(outcome: Outcome) -> Outcome {
    let measurement = outcome?;
    match measurement
        .samples
        .iter()
        .find(|seconds| !(seconds.is_finite() && **seconds > 0.0))
    {
        Some(seconds) => Err(Fault::Run.because(format!("it was timed at {seconds} seconds"))),
        None if measurement.samples.is_empty() => Err(Fault::Run.because("it gave no time")),
        None => Ok(measurement),
    }
}

/// An outcome in the form that is stored.
pub fn attempt_of(config: &Config, code: Option<String>, outcome: Outcome) -> Attempt {
    let effort = outcome
        .as_ref()
        .map_or_else(|failure| failure.effort, |passed| passed.effort);
    let blank = |status| Attempt {
        code,
        effort,
        ..Attempt::new(object_of(config), status)
    };
    let is_pruned =
        |measurement: &Measurement| measurement.cut_short && measurement.samples.is_empty();
    if let Ok(measurement) = &outcome
        && is_pruned(measurement)
    {
        return Attempt {
            metrics: measurement.metrics.clone(),
            cut_short: true,
            ..blank(Status::Pruned)
        };
    }
    match vet(outcome) {
        Ok(measurement) => {
            let seconds = Some(median(&measurement.samples));
            let Measurement {
                samples,
                metrics,
                checked,
                coverage,
                cut_short,
                ..
            } = measurement;
            Attempt {
                seconds,
                score: seconds,
                samples,
                metrics,
                checked,
                coverage: coverage.as_ref().map(record_of),
                cut_short,
                ..blank(Status::Ok)
            }
        }
        Err(Failure {
            fault,
            log,
            metrics,
            ..
        }) => Attempt {
            metrics,
            log: Some(log),
            checked: fault == Fault::Wrong,
            ..blank(status_of(fault))
        },
    }
}

pub fn config_of(object: &Object) -> Option<Config> {
    serde_json::from_value(json!(object)).ok()
}

pub fn object_of(config: &Config) -> Object {
    config
        .0
        .iter()
        .map(|(knob, value)| (knob.clone(), json!(value)))
        .collect()
}

/// What ends a search after a failure that is no candidate's fault.
pub(super) fn mishap(failure: &Failure) -> Error {
    Error::Failed(format!(
        "{failure}\nNo candidate is blamed for that, and the same command continues"
    ))
}

fn status_of(fault: Fault) -> Status {
    match fault {
        Fault::Wrong => Status::Wrong,
        Fault::Build => Status::BuildFailed,
        Fault::Run => Status::RunFailed,
        Fault::Timeout => Status::Timeout,
        Fault::Infeasible => Status::Infeasible,
    }
}
