//! Choosing stored trials by flags, and describing them.

use std::collections::BTreeMap;
use std::path::Path;

use results::{Attempt, Filter, ResultKey, Store, Trial, key};

use crate::choice::has_old_verdicts;
use crate::cli::Common;
use crate::coverage::briefly;
use crate::error::{Error, Result};
use crate::output::{assignments, one_line};
use crate::search::config_of;
use crate::task;
use crate::worker::Assignment;

/// The problems that a name, `--space`, `--set`, `--backend` and a device ask for.
pub fn filter(flags: &Common, name: &Option<String>, device: &Option<String>) -> Result<Filter> {
    if flags.cold && device.is_some() {
        return Err(Error::Input(format!(
            "--cold chooses among stored devices, as --device does; give the one whose name ends in \"{}\"",
            task::COLD
        )));
    }
    let file = flags
        .space
        .as_ref()
        .map(|_| task::load(flags))
        .transpose()?;
    Ok(Filter {
        name: name.clone().or(file.as_ref().map(|file| file.name.clone())),
        program: file
            .as_ref()
            .and_then(|file| key::facts_of(file).remove(key::PROGRAM)),
        tolerance: flags.tolerance,
        backend: flags.backend.as_ref().map(|backend| backend.to_lowercase()),
        sizes: file.map_or_else(|| sizes(flags), |file| Ok(file.sizes))?,
        device: device.clone().or(flags.cold.then(|| task::COLD.into())),
        ..Filter::default()
    })
}

/// The `--set` flags, where there is no space file to check them against.
pub fn sizes(flags: &Common) -> Result<BTreeMap<String, i64>> {
    let sizes = Assignment::overrides(&flags.set)?;
    Ok(sizes
        .into_iter()
        .map(|size| (size.name, size.value))
        .collect())
}

/// Says why a filter let nothing through.
pub fn no_match(flags: &Common, store: &Store, filter: &Filter) -> Error {
    let (db, names) = (flags.db.display(), store.names().unwrap_or_default());
    Error::Failed(match &filter.name {
        Some(name) if !names.contains(name) => {
            let hint = spaces::suggest(name, names.iter().map(String::as_str));
            format!("{db} has no problem called `{name}`; {hint}")
        }
        _ if store
            .overview(filter)
            .is_ok_and(|rows| rows.iter().any(|row| row.ok > 0 && row.winner.is_none())) =>
        {
            format!(
                "{db} has no such result that a later or stricter check has not failed; see `tune trials --status wrong`"
            )
        }
        _ if filter.sizes.is_empty() => format!("{db} has no such result"),
        _ => format!(
            "{db} has no such result; `tune list` shows the tuned sizes, and `tune best --nearest` finds the closest"
        ),
    })
}

/// A trial's configuration, as `--config` takes it.
pub fn config_text(trial: &Trial) -> String {
    let object = &trial.attempt.config;
    config_of(object).map_or_else(
        || serde_json::json!(object).to_string(),
        |config| config.to_string(),
    )
}

/// Such as "stencil3d (N=256 T=32) on cpu (AMD EPYC, 2 threads)".
pub fn title(setting: &ResultKey) -> String {
    let sizes = match setting.sizes.is_empty() {
        true => String::new(),
        false => format!(" ({})", assignments(&setting.sizes)),
    };
    one_line(&format!(
        "{}{sizes} on {} ({})",
        setting.name, setting.backend, setting.device
    ))
}

/// Its space file, from the current folder if it lies there.
pub fn file_name(setting: &ResultKey) -> String {
    let (file, here) = (
        Path::new(setting.file.as_deref().unwrap_or("imported")),
        std::env::current_dir().unwrap_or_default(),
    );
    file.strip_prefix(here)
        .unwrap_or(file)
        .display()
        .to_string()
}

/// Under an objective or a tolerance the winner is not the usual one, so whatever shows it has to say so.
pub fn objective(setting: &ResultKey) -> String {
    let tolerance = setting
        .facts
        .get(key::TOLERANCE)
        .map(|text| format!("under --tolerance {text}"));
    let terms = setting
        .facts
        .get("objective")
        .cloned()
        .into_iter()
        .chain(tolerance);
    terms.map(|text| format!(" ({text})")).collect()
}

/// How far a trial's time can be trusted, such as "measured, unchecked".
pub fn standing(trial: &Trial) -> String {
    let Attempt {
        imported,
        checked,
        coverage,
        ..
    } = &trial.attempt;
    let doubt = match coverage {
        _ if *imported => ", imported".into(),
        _ if *checked && has_old_verdicts(&trial.setting) => ", checked by older rules".into(),
        Some(coverage) => format!(", {}", briefly(coverage)),
        None if *checked => String::new(),
        None => ", unchecked".into(),
    };
    format!(
        "{}{doubt}{}",
        trial.setting.evidence,
        objective(&trial.setting)
    )
}

/// What a speed-up is over. Spread over ranks, the plain loop pays for its messages too.
pub fn baseline_name(setting: &ResultKey) -> &'static str {
    let is_original = setting.facts.contains_key(results::key::BASELINE);
    let is_native = backends::named(&setting.backend).is_ok_and(|it| it.features().is_native);
    match setting.device.contains(" MPI ranks") {
        _ if is_original && is_native => "the original",
        _ if is_original => "the original on the host",
        true => "the plain loop on the same ranks",
        false => "the plain parallel loop",
    }
}
