//! `tune best --nearest`: a configuration for sizes that have not been tuned.

use std::collections::BTreeMap;

use results::{Filter, Store, Trial};
use serde::Serialize;

use super::query::{PROBLEM, Query, csv_of, time};
use crate::choice::{adopt, distance};
use crate::cli::{Common, QueryFlags};
use crate::error::{Error, Result};
use crate::output::{assignments, diagnose, one_line};
use crate::search::config_of;
use crate::stored::{config_text, standing, title};
use crate::stored_problem::Context;
use crate::task::Task;

type Sizes = BTreeMap<String, i64>;

#[derive(Serialize)]
struct Match {
    #[serde(flatten)]
    trial: Trial,
    /// Whether it was tuned at the sizes asked for.
    exact: bool,
    /// False where no space file is stored to test its configuration against.
    validated: bool,
}

pub fn nearest(flags: &Common, own: &QueryFlags) -> Result<()> {
    if flags.set.is_empty() && flags.space.is_none() {
        return Err(Error::Input(
            "--nearest needs the sizes to be near, as in --set N=300".into(),
        ));
    }
    let query = Query::new(flags, own)?;
    let wanted = &query.filter.sizes;
    let mut tuned = query.store.best(&Filter {
        sizes: Sizes::new(),
        ..query.filter.clone()
    })?;
    let is_known = !tuned.is_empty();
    tuned.retain(|trial| {
        wanted
            .keys()
            .all(|size| trial.setting.sizes.contains_key(size))
    });
    tuned.sort_by(|a, b| distance(a, wanted).total_cmp(&distance(b, wanted)));
    let mut matches = BTreeMap::new();
    for trial in &tuned {
        let setting = &trial.setting;
        let group = (
            &setting.name,
            &setting.backend,
            &setting.device,
            setting.evidence,
            setting.facts.get(results::key::PROGRAM),
        );
        if !matches.contains_key(&group)
            && let Some(found) = judge(&query.store, trial, wanted)?
        {
            matches.insert(group, found);
        }
    }
    let matches: Vec<Match> = matches.into_values().collect();
    let heading = [&PROBLEM[..], &["match", "time", "evidence", "config"]].concat();
    let cells = |Match { trial, exact, .. }: &Match| {
        let kind = if *exact { "exact" } else { "nearest" };
        let rest = vec![
            kind.into(),
            time(trial.attempt.seconds),
            standing(trial),
            config_text(trial),
        ];
        [query.problem_cells(&trial.setting), rest].concat()
    };
    let keys = [
        &PROBLEM[..],
        &["exact", "validated", "seconds", "evidence", "config"],
    ]
    .concat();
    let answered = query.answer(&matches, &heading, cells, || csv_of(&matches, &keys));
    match (is_known && matches.is_empty(), tuned.is_empty()) {
        (false, _) => answered,
        (true, true) => Err(Error::Failed(format!(
            "no such problem has the sizes in {}; `tune list` shows theirs",
            assignments(wanted)
        ))),
        (true, false) => Err(Error::Failed(format!(
            "no tuned configuration is valid for {}",
            assignments(wanted)
        ))),
    }
}

/// None if the trial's configuration is not valid at the wanted sizes. Says what the user should know.
fn judge(store: &Store, trial: &Trial, wanted: &Sizes) -> Result<Option<Match>> {
    let exact = wanted
        .iter()
        .all(|(name, size)| trial.setting.sizes[name] == *size);
    let found = |validated| {
        Some(Match {
            trial: trial.clone(),
            exact,
            validated,
        })
    };
    if exact {
        return Ok(found(true));
    }
    let (title, sizes) = (title(&trial.setting), assignments(wanted));
    let Some((context, config)) =
        Context::of_trial(store, trial)?.zip(config_of(&trial.attempt.config))
    else {
        diagnose(format_args!(
            "note: not an exact match for {sizes}: {title} is the nearest, and the time is its own. No space file is stored, so its configuration may not be valid"
        ));
        return Ok(found(false));
    };
    let validate = |task: Task| {
        let config = adopt(&task, trial).unwrap_or(config);
        Ok(task.space.complete(&config, &config)?)
    };
    match context.resized(wanted)?.task().and_then(validate) {
        Ok(_) => {
            diagnose(format_args!(
                "note: not an exact match for {sizes}: {title} is the nearest whose configuration is valid, and the time is its own"
            ));
            Ok(found(true))
        }
        Err(why) => {
            diagnose(format_args!(
                "note: passing over {title}, since for {sizes} {}",
                one_line(&why.to_string())
            ));
            Ok(None)
        }
    }
}
