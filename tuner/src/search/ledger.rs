//! The trials of one setting that lie in today's space, kept in step with the store.

use std::collections::{BTreeMap, HashMap, HashSet};

use backends::{Failure, Fault, Outcome, fingerprint};
use results::{Attempt, Final, Object, RunId, SettingId, Status, Store, TrialId};
use serde_json::json;
use spaces::{Config, SearchSpace};

use crate::error::Result;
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
    /// As first measured, which is what strategies are told.
    pub score: Option<f64>,
    /// From its latest final, if it reached one.
    pub seconds: Option<f64>,
    pub metrics: BTreeMap<String, f64>,
    checked: bool,
    code: Option<String>,
}

impl Entry {
    fn new(id: TrialId, config: Config, attempt: &Attempt) -> Self {
        let Attempt {
            status,
            score,
            seconds,
            checked,
            ..
        } = *attempt;
        Self {
            id,
            config,
            status,
            score,
            seconds,
            checked,
            metrics: attempt.metrics.clone(),
            code: attempt.code.clone(),
        }
    }
}

pub struct Ledger<'a> {
    store: &'a Store,
    setting: SettingId,
    /// In the order stored.
    pub entries: Vec<Entry>,
    /// The trial that measured each source, even if it lies outside today's space.
    originals: HashMap<String, TrialId>,
    /// The least time among the entries.
    pub fastest: Option<f64>,
}

impl<'a> Ledger<'a> {
    pub fn load(store: &'a Store, setting: SettingId, space: &SearchSpace) -> Result<Self> {
        let mut ledger = Self {
            store,
            setting,
            entries: Vec::new(),
            originals: HashMap::new(),
            fastest: None,
        };
        for (id, attempt) in store.attempts(setting)? {
            ledger.note_source(id, &attempt);
            if let Some(config) = config_of(&attempt.config).filter(|config| space.contains(config))
            {
                ledger.push(Entry::new(id, config, &attempt));
            }
        }
        Ok(ledger)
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

    pub fn knows(&self, code: &str) -> bool {
        self.originals.contains_key(code)
    }

    /// The attempt of a configuration whose source is known, sharing that one's measurement.
    pub fn repeat(&self, config: &Config, code: &str) -> Result<Attempt> {
        let original = self.store.trial(self.originals[code])?;
        Ok(Attempt {
            config: object_of(config),
            same_as: Some(original.id),
            ..original.attempt
        })
    }

    /// Commits a trial.
    pub fn record(&mut self, run: RunId, config: &Config, attempt: &Attempt) -> Result<()> {
        let id = self.store.record(run, attempt)?;
        self.note_source(id, attempt);
        self.push(Entry::new(id, config.clone(), attempt));
        Ok(())
    }

    /// Withdraws a leader, and its equals, that failed when run again.
    pub fn disqualify(&mut self, leader: &Entry, failure: &Failure) -> Result<()> {
        let status = status_of(failure.fault);
        self.store.disqualify(
            leader.id,
            status,
            &format!("it passed once, and failed when run again: {failure}"),
        )?;
        for entry in self
            .entries
            .iter_mut()
            .filter(|entry| entry.code == leader.code)
        {
            (entry.status, entry.score, entry.seconds) = (status, None, None);
        }
        self.fastest = self
            .entries
            .iter()
            .filter_map(|entry| entry.seconds)
            .reduce(f64::min);
        Ok(())
    }

    /// The trials that worked, one for each source: checked ones first, then by time.
    pub fn ranking(&self) -> Vec<&Entry> {
        let mut codes = HashSet::new();
        let distinct = |entry: &&Entry| {
            entry
                .code
                .as_ref()
                .is_none_or(|code| codes.insert(code.clone()))
        };
        let mut ranking: Vec<_> = self
            .entries
            .iter()
            .filter(|entry| entry.status == Status::Ok)
            .filter(distinct)
            .collect();
        let seconds = |entry: &Entry| entry.seconds.unwrap_or(f64::INFINITY);
        ranking.sort_by(|a, b| {
            b.checked
                .cmp(&a.checked)
                .then(seconds(a).total_cmp(&seconds(b)))
        });
        ranking
    }

    /// Identifies the ranked trials, so that a final among them is held only once.
    pub fn field(&self) -> String {
        let mut ids: Vec<_> = self.ranking().iter().map(|entry| entry.id).collect();
        ids.sort_unstable();
        fingerprint(&ids)
    }

    /// The final among exactly these trials, if there has been one.
    pub fn settled(&self) -> Result<Option<Final>> {
        Ok(self.store.final_of(self.setting, &self.field())?)
    }

    /// The setting's winner, if that is in today's space.
    pub fn holder(&self) -> Result<Option<&Entry>> {
        Ok(self
            .store
            .winner(self.setting)?
            .and_then(|winner| self.entry(winner.id)))
    }

    /// The winner of the final, or the best so far.
    pub fn best(&self) -> Result<Option<&Entry>> {
        let champion = self
            .settled()?
            .and_then(|last| self.entry(last.placings.first()?.trial));
        let standing = |entry: &&Entry| (!entry.checked, entry.score.unwrap_or(f64::INFINITY));
        let leader = || {
            self.ranking()
                .into_iter()
                .reduce(|a, b| if standing(&b) < standing(&a) { b } else { a })
        };
        Ok(champion.or(self.holder()?).or_else(leader))
    }

    fn entry(&self, id: TrialId) -> Option<&Entry> {
        self.entries.iter().find(|entry| entry.id == id)
    }

    fn push(&mut self, entry: Entry) {
        self.fastest = self
            .fastest
            .into_iter()
            .chain(entry.seconds)
            .reduce(f64::min);
        self.entries.push(entry);
    }

    fn note_source(&mut self, id: TrialId, attempt: &Attempt) {
        if let Some(code) = &attempt.code {
            self.originals.entry(code.clone()).or_insert(id);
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
    let blank = |status| Attempt {
        code,
        ..Attempt::new(object_of(config), status)
    };
    match vet(outcome) {
        Ok(measurement) => {
            let seconds = Some(median(&measurement.samples));
            let backends::Measurement {
                samples,
                metrics,
                checked,
                cut_short,
            } = measurement;
            Attempt {
                seconds,
                score: seconds,
                samples,
                metrics,
                checked,
                cut_short,
                ..blank(Status::Ok)
            }
        }
        Err(Failure { fault, log }) => Attempt {
            log: Some(log),
            checked: fault == Fault::Wrong,
            ..blank(status_of(fault))
        },
    }
}

pub fn config_of(object: &Object) -> Option<Config> {
    serde_json::from_value(json!(object)).ok()
}

fn object_of(config: &Config) -> Object {
    config
        .0
        .iter()
        .map(|(knob, value)| (knob.clone(), json!(value)))
        .collect()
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
