//! Which configuration `tune run` and `tune export` take, and which they refuse.

use std::collections::BTreeMap;

use results::key::{CHECK_RULES, OWN_TOLERANCE, PROGRAM, SUPERSEDED, TOLERANCE};
use results::{Filter, ResultKey, SettingId, Store, Trial};
use spaces::Config;

use crate::cli::Common;
use crate::error::{Error, Result};
use crate::output::{diagnose, one_line};
use crate::search::{TrialHistory, changes, completed, config_of};
use crate::task::Task;

/// The stored results of one program, at one size and on one device.
pub struct History<'a> {
    task: &'a Task,
    current: ResultKey,
    /// `None` if there is no database.
    store: Option<Store>,
    /// The most recently used first.
    settings: Vec<(SettingId, ResultKey)>,
}

/// Whether a setting's verdicts were given by an earlier version of the check.
pub fn has_old_verdicts(setting: &ResultKey) -> bool {
    let version = setting
        .facts
        .get(CHECK_RULES)
        .and_then(|text| text.parse::<u32>().ok());
    version.is_some_and(|version| version < backends::rules::CHECK)
}

/// Why results under a tolerance that was not asked for are not handed out.
pub fn only_tolerated(setting: &ResultKey) -> Error {
    let tolerance = &setting.facts[TOLERANCE];
    Error::Failed(format!(
        "{} has a winner only under --tolerance {tolerance}; give that flag to take it, or search without it",
        crate::stored::title(setting)
    ))
}

/// A stored trial's configuration, with the knobs that there are today.
pub fn adopt(task: &Task, trial: &Trial) -> Option<Config> {
    let stored = config_of(&trial.attempt.config)?;
    completed(
        &*task.plan,
        &task.space,
        &stored,
        trial.attempt.code.as_deref(),
    )
}

/// Sizes count by their ratio, so 300 is nearer to 512 than to 128.
pub fn distance(trial: &Trial, wanted: &BTreeMap<String, i64>) -> f64 {
    let scale = |size: i64| (size as f64).asinh();
    wanted
        .iter()
        .map(|(name, size)| (scale(trial.setting.sizes[name]) - scale(*size)).abs())
        .sum()
}

impl<'a> History<'a> {
    /// `current` is the task's own setting, as far as that is known.
    pub fn of(task: &'a Task, current: ResultKey, flags: &Common) -> Result<Self> {
        let store = match Store::open_to_read(&flags.db) {
            Err(results::Error::Missing(_)) => None,
            opened => Some(opened?),
        };
        let mut settings = store
            .as_ref()
            .map_or(Ok(Vec::new()), |store| store.relatives(&current))?;
        settings.retain(|(_, other)| other.facts.get(PROGRAM) == current.facts.get(PROGRAM));
        Ok(Self {
            task,
            current,
            store,
            settings,
        })
    }

    /// The configuration that `--config` asks for, or else the best stored, or else the first guess.
    pub fn choose(&self, asked: Option<&Config>, flags: &Common) -> Result<Config> {
        if let Some(partial) = asked {
            return self.task.complete(partial);
        }
        if let Some(best) = self.winner()? {
            return Ok(best);
        }
        diagnose(format_args!(
            "note: {} has no result for {}, so this is the first guess, neither tuned nor checked",
            flags.db.display(),
            self.task.title()
        ));
        self.task.complete(&Config::default())
    }

    /// The best stored configuration for these very sizes.
    pub fn winner(&self) -> Result<Option<Config>> {
        self.store
            .as_ref()
            .map_or(Ok(None), |store| self.best(store))
    }

    /// The winner of the closest other sizes, among those that are valid here and not known to be wrong.
    pub fn nearest(&self) -> Result<Option<Config>> {
        let (Some(store), current) = (&self.store, &self.current) else {
            return Ok(None);
        };
        let mut winners = store.best(&Filter {
            name: Some(current.name.clone()),
            backend: Some(current.backend.clone()),
            program: current.facts.get(PROGRAM).cloned(),
            ..Filter::default()
        })?;
        winners.retain(
            |Trial {
                 setting, attempt, ..
             }| {
                (&setting.device, setting.evidence) == (&current.device, current.evidence)
                    && setting.sizes.keys().eq(current.sizes.keys())
                    && !setting.facts.contains_key(TOLERANCE)
                    && !attempt.imported
            },
        );
        winners.sort_by(|a, b| distance(a, &current.sizes).total_cmp(&distance(b, &current.sizes)));
        Ok(winners.iter().find_map(|winner| {
            let mut partial = config_of(&winner.attempt.config)?;
            let knobs = self.task.space.knobs();
            partial
                .0
                .retain(|name, _| knobs.iter().any(|knob| knob.name == *name));
            let config = self.task.complete(&partial).ok()?;
            self.refuse_if_wrong(&config).is_ok().then_some(config)
        }))
    }

    /// Fails if the latest check of this very code, at today's tolerance or a looser one, found it wrong.
    pub fn refuse_if_wrong(&self, config: &Config) -> Result<()> {
        let (Some(store), Ok(candidate)) = (&self.store, self.task.plan.generate(config)) else {
            return Ok(());
        };
        let tolerance = |setting: &ResultKey| setting.facts.get(TOLERANCE)?.parse::<f64>().ok();
        let verdict = |is_judge: &dyn Fn(&ResultKey) -> bool| {
            let judges = self.settings.iter().filter(|(_, other)| {
                is_judge(other) && other.facts.get("source") == self.current.facts.get("source")
            });
            store.condemnation(
                &Vec::from_iter(judges.map(|judge| judge.0)),
                &candidate.hash(),
            )
        };
        // A pass under a tolerance acquits nothing that the default check has failed.
        let own = verdict(&|other| tolerance(other) == tolerance(&self.current))?;
        match own.or(verdict(&|other| {
            tolerance(other) >= tolerance(&self.current)
        })?) {
            Some(log) => Err(Error::Failed(format!(
                "{config} is known to be wrong: {}",
                one_line(&log)
            ))),
            None => Ok(()),
        }
    }

    /// A winner from another toolchain is still a good choice, but one under another tolerance is not.
    fn best(&self, store: &Store) -> Result<Option<Config>> {
        let (mut alike, others): (Vec<_>, Vec<_>) = self.settings.iter().partition(|(_, other)| {
            other.facts.get(TOLERANCE) == self.current.facts.get(TOLERANCE)
        });
        let own = self.current.facts.get(OWN_TOLERANCE);
        alike.retain(|(_, other)| {
            other
                .facts
                .get(OWN_TOLERANCE)
                .is_none_or(|its| Some(its) == own)
        });
        alike.sort_by_key(|(_, other)| !self.changes_since(other).is_empty());
        for (id, setting) in alike {
            if let Some(config) = self.best_of(store, *id)? {
                let mut changes = self.changes_since(setting);
                changes
                    .iter_mut()
                    .filter(|name| **name == SUPERSEDED)
                    .for_each(|name| *name = "code");
                if !changes.is_empty() {
                    diagnose(format_args!(
                        "note: this configuration was tuned before a change of {}",
                        changes.join(", ")
                    ));
                }
                return Ok(Some(config));
            }
        }
        for (id, setting) in others {
            if setting.facts.contains_key(TOLERANCE) && store.winner(*id)?.is_some() {
                return Err(only_tolerated(setting));
            }
        }
        Ok(None)
    }

    /// A fact that today's probe did not ask for is no change.
    fn changes_since<'b>(&'b self, old: &'b ResultKey) -> Vec<&'b str> {
        let mut changes = changes(&old.facts, &self.current.facts);
        changes.retain(|name| {
            self.current.facts.contains_key(*name) || [SUPERSEDED, "objective"].contains(name)
        });
        changes
    }

    fn best_of(&self, store: &Store, setting: SettingId) -> Result<Option<Config>> {
        let task = self.task;
        let contenders = store.contenders(setting, self.current.facts.contains_key(TOLERANCE))?;
        let leader = TrialHistory::load(store, setting, &task.space)?.best()?;
        if let Some(leader) = leader.filter(|leader| contenders.contains(&leader.id)) {
            return Ok(Some(leader.config));
        }
        for trial in contenders {
            let config = adopt(task, &store.trial(trial)?);
            if let Some(config) = config.filter(|config| task.space.contains(config)) {
                return Ok(Some(config));
            }
        }
        Ok(None)
    }
}
