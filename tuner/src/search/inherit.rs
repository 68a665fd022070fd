//! Which stored trials still hold, after a change to `tune` itself or to a file that a build read.

use std::path::Path;

use backends::host::sources::hash_file;
use backends::{Plan, fingerprint};
use results::key::{CHECK_RULES, PROGRAM, SUPERSEDED, TIMING_RULES};
use results::{
    Attempt, Bequest, Evidence, Facts, ResultKey, Run, SettingId, Status, Store, TrialId,
};
use spaces::{Config, SearchSpace};

use super::history::{config_of, object_of};
use crate::error::Result;
use crate::output::counted;

/// The facts that tell of `tune`, and not of the problem or the machine. The last two are in keys of format 1.
const VERSIONS: [&str; 5] = [
    CHECK_RULES,
    TIMING_RULES,
    SUPERSEDED,
    "generator",
    "halo code",
];
/// Of the trials that no longer hold, those within this factor of the best are tried again first.
const WORTH_ANOTHER_TRY: f64 = 2.0;

/// A problem as it is today, before its search starts.
pub struct Heir<'a> {
    pub store: &'a Store,
    pub setting: &'a ResultKey,
    pub plan: &'a dyn Plan,
    pub space: &'a SearchSpace,
    pub run: &'a Run,
    /// Tells this build of `tune` from others, and so spares generating each trial's code on every resume.
    pub build: &'a str,
}

/// Where a search starts.
pub struct Entered {
    pub setting: SettingId,
    /// Configurations whose trials no longer hold, to be tried before any other.
    pub again: Vec<Config>,
    pub note: Option<String>,
}

/// Changes with the running program.
pub fn this_build() -> String {
    let about = std::fs::metadata("/proc/self/exe").ok();
    fingerprint(&about.map(|about| (about.len(), about.modified().ok())))
}

/// The names of the facts that differ.
pub fn changes<'a>(old: &'a Facts, new: &'a Facts) -> Vec<&'a str> {
    let names = std::collections::BTreeSet::from_iter(old.keys().chain(new.keys()));
    let changed = names
        .into_iter()
        .filter(|name| old.get(*name) != new.get(*name));
    changed.map(String::as_str).collect()
}

/// A stored configuration with today's knobs. One that it lacks gets the value that gives the same
/// `code` if there is one, and else that of the first guess.
pub fn completed(
    plan: &dyn Plan,
    space: &SearchSpace,
    stored: &Config,
    code: Option<&str>,
) -> Option<Config> {
    let (had, lacked): (Vec<_>, Vec<_>) = space
        .knobs()
        .iter()
        .partition(|knob| stored.get(&knob.name).is_some());
    let mut config = stored.clone();
    config
        .0
        .retain(|name, _| had.iter().any(|knob| knob.name == *name));
    if lacked.is_empty() {
        return Some(config);
    }
    let guess = plan.guesses().into_iter().next().unwrap_or_default();
    let usual = space.complete(&config, &guess).ok()?;
    config.0.extend(
        lacked
            .iter()
            .map(|knob| (knob.name.clone(), knob.values[0].clone())),
    );
    let others = lacked.iter().flat_map(|knob| {
        knob.values.iter().map(|value| {
            let mut other = usual.clone();
            other.0.insert(knob.name.clone(), value.clone());
            other
        })
    });
    let is_same = |config: &Config| {
        plan.generate(config)
            .is_ok_and(|new| Some(&*new.hash()) == code)
    };
    [usual.clone(), config]
        .into_iter()
        .chain(others)
        .find(is_same)
        .or(Some(usual))
}

impl Heir<'_> {
    pub fn enter(&self) -> Result<Entered> {
        let relatives = self.store.relatives(self.setting)?;
        let own = relatives.iter().find(|(_, other)| other == self.setting);
        let (setting, note) = match own {
            Some((id, _)) if self.edited_file(*id)?.is_none() && self.all_hold(*id)? => {
                (self.store.enter(self.setting)?, None)
            }
            _ => self.start_afresh(own.map(|own| own.0), &relatives)?,
        };
        if !self.store.is_vouched_for(setting, self.build)? {
            self.note_named_files(setting)?;
            self.store.vouch(setting, self.build)?;
        }
        let forebear = relatives
            .iter()
            .find(|(id, other)| *id != setting && self.differs_only_in(other, &[]));
        Ok(Entered {
            setting,
            again: forebear.map_or(Ok(Vec::new()), |(id, _)| self.worth_another_try(*id))?,
            note,
        })
    }

    /// Trials that came without a list of what they read are taken to have read what their winner names.
    fn note_named_files(&self, setting: SettingId) -> Result<()> {
        let winner = self
            .store
            .winner(setting)?
            .and_then(|winner| config_of(&winner.attempt.config));
        if let Some(config) = winner.filter(|_| {
            self.store
                .reads(setting)
                .is_ok_and(|reads| reads.is_empty())
        }) {
            self.store
                .note_reads(setting, &self.plan.named_files(&config))?;
        }
        Ok(())
    }

    fn differs_only_in(&self, other: &ResultKey, more: &[&str]) -> bool {
        let changes = changes(&other.facts, &self.setting.facts);
        changes
            .iter()
            .all(|name| VERSIONS.contains(name) || more.contains(name))
    }

    /// One that a setting's trials have read, and that is no longer as it was.
    fn edited_file(&self, setting: SettingId) -> Result<Option<String>> {
        let file = Path::new(self.setting.file.as_deref().unwrap_or_default());
        let is_edited = |(path, hash): &(String, String)| {
            hash_file(&file.with_file_name(path)).ok().as_ref() != Some(hash)
        };
        Ok(self
            .store
            .reads(setting)?
            .into_iter()
            .find(is_edited)
            .map(|read| read.0))
    }

    fn all_hold(&self, own: SettingId) -> Result<bool> {
        let mut holds = true;
        if !self.store.is_vouched_for(own, self.build)? {
            self.store.scan(own, 0, |_, _, attempt| {
                holds = holds
                    && self
                        .carried(&attempt, self.setting)
                        .is_some_and(|copy| copy == attempt);
            })?;
        }
        Ok(holds)
    }

    /// Enters the setting with whatever the nearest relative can give it, and says what that cannot.
    fn start_afresh(
        &self,
        own: Option<SettingId>,
        relatives: &[(SettingId, ResultKey)],
    ) -> Result<(SettingId, Option<String>)> {
        let Some((latest, _)) = relatives.first() else {
            return Ok((self.store.enter(self.setting)?, None));
        };
        let (mut from, mut trials) = (own.unwrap_or(*latest), Vec::new());
        for (id, other) in relatives {
            if self.may_give(*id, other)? {
                self.store.scan(*id, 0, |trial, _, attempt| {
                    trials.extend(self.carried(&attempt, other).map(|copy| (trial, copy)));
                })?;
                from = *id;
                break;
            }
        }
        let note = self.explain(from, relatives, &trials)?;
        let bequest = Bequest {
            supersedes: own,
            from,
            trials,
            run: self.run,
        };
        Ok((self.store.inherit(self.setting, &bequest)?, note))
    }

    /// Another text may be the same program, as its generated code shows.
    fn may_give(&self, id: SettingId, other: &ResultKey) -> Result<bool> {
        let is_generated = !self.plan.knobs().is_empty();
        let is_alike = self.differs_only_in(other, &[])
            || is_generated
                && self.differs_only_in(other, &[PROGRAM])
                && self
                    .store
                    .winner(id)?
                    .is_some_and(|winner| self.carried(&winner.attempt, other).is_some());
        Ok(is_alike && self.edited_file(id)?.is_none())
    }

    /// A trial of another setting as it counts in this one, if it does.
    fn carried(&self, attempt: &Attempt, from: &ResultKey) -> Option<Attempt> {
        let (changes, mut copy) = (changes(&from.facts, &self.setting.facts), attempt.clone());
        if changes.contains(&TIMING_RULES) && from.evidence == Evidence::Measured {
            return None;
        }
        if changes.contains(&CHECK_RULES) {
            // A verdict is cheap beside a synthesis. Beside a timing, it is most of the work.
            let is_verdict = matches!(attempt.status, Status::Wrong | Status::RunFailed);
            if is_verdict || from.evidence == Evidence::Measured {
                return None;
            }
            (copy.checked, copy.coverage) = (false, None);
        }
        let (mut config, is_generated) =
            (config_of(&attempt.config)?, !self.plan.knobs().is_empty());
        if is_generated {
            config = completed(self.plan, self.space, &config, attempt.code.as_deref())?;
            copy.config = object_of(&config);
        }
        let holds = match (self.plan.generate(&config), &attempt.code) {
            (Ok(candidate), Some(code)) => candidate.hash() == *code,
            (Ok(_), None) => attempt.status != Status::Infeasible,
            // The user's own knobs may come back.
            (Err(_), code) => code.is_none() || !is_generated,
        };
        holds.then_some(copy)
    }

    fn explain(
        &self,
        from: SettingId,
        relatives: &[(SettingId, ResultKey)],
        kept: &[(TrialId, Attempt)],
    ) -> Result<Option<String>> {
        let mut stored = 0;
        self.store.scan(from, 0, |_, _, _| stored += 1)?;
        let old = &relatives
            .iter()
            .find(|relative| relative.0 == from)
            .expect("it is one")
            .1;
        let mut causes = changes(&old.facts, &self.setting.facts);
        causes.retain(|name| !VERSIONS[2..].contains(name));
        let edited = self.edited_file(from)?;
        causes.extend(edited.as_deref());
        if causes.is_empty() {
            causes.push("the generated code");
        }
        let is_namesake = causes.contains(&PROGRAM) && old.file != self.setting.file;
        Ok((stored > kept.len() && !is_namesake).then(|| {
            let stale = counted(stored - kept.len(), "stored trial");
            format!(
                "not reusing {stale}, stale since this changed: {}",
                causes.join(", ")
            )
        }))
    }

    /// The winner, then those near it, then those that were called wrong.
    fn worth_another_try(&self, forebear: SettingId) -> Result<Vec<Config>> {
        let winner = self.store.winner(forebear)?.map(|winner| winner.attempt);
        let limit = winner
            .as_ref()
            .and_then(|winner| Some(winner.seconds? * WORTH_ANOTHER_TRY));
        let mut trials = Vec::new();
        self.store.scan(forebear, 0, |_, _, attempt| {
            if attempt.status == Status::Wrong
                || attempt.status == Status::Ok && attempt.seconds <= limit
            {
                trials.push(attempt);
            }
        })?;
        let time = |attempt: &Attempt| attempt.seconds.unwrap_or(f64::INFINITY);
        trials.sort_by(|a, b| time(a).total_cmp(&time(b)));
        let config = |attempt: Attempt| {
            completed(
                self.plan,
                self.space,
                &config_of(&attempt.config)?,
                attempt.code.as_deref(),
            )
        };
        Ok(winner
            .into_iter()
            .chain(trials)
            .filter_map(config)
            .collect())
    }
}
