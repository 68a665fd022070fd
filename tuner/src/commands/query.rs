//! `tune best`, `tune list` and `tune trials`, which need only the database.

use std::collections::BTreeMap;
use std::path::Path;

use results::{Filter, Overview, Setting, Store, Trial, exchange};
use serde::Serialize;
use spaces::SpaceFile;

use crate::cli::{Common, Format, QueryFlags};
use crate::error::{Error, Result};
use crate::output::{assignments, counted, diagnose, print, print_json, seconds, table};
use crate::search::config_of;
use crate::task;

pub fn best(flags: &Common, own: &QueryFlags) -> Result<()> {
    let heading = [
        "name", "sizes", "backend", "device", "time", "evidence", "config",
    ];
    query(flags, own, Store::best, heading, |trial: &Trial| {
        let setting = trial.setting.clone();
        let evidence = format!(
            "{}{}{}",
            setting.evidence,
            match (trial.attempt.imported, trial.attempt.checked) {
                (true, _) => ", imported",
                (_, true) => "",
                _ => ", unchecked",
            },
            objective(&setting)
        );
        [
            setting.name,
            assignments(&setting.sizes),
            setting.backend,
            setting.device,
            time(trial.attempt.seconds),
            evidence,
            config_text(trial),
        ]
    })
}

pub fn list(flags: &Common, own: &QueryFlags) -> Result<()> {
    let heading = [
        "name", "sizes", "backend", "device", "trials", "ok", "best", "evidence",
    ];
    query(flags, own, Store::overview, heading, |row: &Overview| {
        let setting = row.setting.clone();
        let evidence = format!(
            "{}{}{}",
            setting.evidence,
            if row.stale { ", stale" } else { "" },
            objective(&setting)
        );
        let sizes = assignments(&setting.sizes);
        [
            setting.name,
            sizes,
            setting.backend,
            setting.device,
            row.trials.to_string(),
            row.ok.to_string(),
            time(row.seconds),
            evidence,
        ]
    })
}

pub fn trials(flags: &Common, own: &QueryFlags, format: Option<Format>) -> Result<()> {
    let Some(format) = format.filter(|format| *format != Format::Table) else {
        return show_trials(flags, own);
    };
    if flags.json && format == Format::Csv {
        return Err(Error::Input(
            "--json and --format csv exclude each other".into(),
        ));
    }
    let (filter, store) = (filter(flags, own)?, Store::open_to_read(&flags.db)?);
    let mut trials = store.trials(&filter)?;
    if trials.is_empty() {
        return Err(no_match(flags, &store, filter)?);
    }
    if matches!(format, Format::T4 | Format::KernelTuner) {
        leave_out_stale(&mut trials, &store.overview(&filter)?);
    }
    let text = match format {
        Format::Table | Format::Json => return print_json(&trials),
        Format::Csv => exchange::write_csv(&trials),
        Format::T4 => exchange::write_t4(&trials),
        Format::KernelTuner => exchange::write_kernel_tuner(&trials, &knob_order(&store, &trials)?),
    };
    print(text.map_err(Error::Input)?)
}

/// Other tuners' formats cannot tell one toolchain's trials from another's.
fn leave_out_stale(trials: &mut Vec<Trial>, overview: &[Overview]) {
    let before = trials.len();
    trials.retain(|trial| {
        overview
            .iter()
            .all(|row| !row.stale || row.setting != trial.setting)
    });
    if trials.len() < before {
        diagnose(format_args!(
            "note: leaving out {}",
            counted(before - trials.len(), "stale trial")
        ));
    }
}

/// As the space file of the latest trial declared them.
fn knob_order(store: &Store, trials: &[Trial]) -> Result<Vec<String>> {
    let text = trials
        .last()
        .map(|trial| store.space_text(trial.id))
        .transpose()?;
    let file = SpaceFile::parse(Path::new("stored"), &text.unwrap_or_default(), &[]);
    Ok(file.map(|file| file.own_knob_names()).unwrap_or_default())
}

fn show_trials(flags: &Common, own: &QueryFlags) -> Result<()> {
    let heading = [
        "id", "name", "sizes", "backend", "status", "time", "evidence", "config", "remark",
    ];
    query(flags, own, Store::trials, heading, |trial: &Trial| {
        let (setting, attempt) = (trial.setting.clone(), &trial.attempt);
        let (id, sizes, evidence) = (
            trial.id.to_string(),
            assignments(&setting.sizes),
            setting.evidence.to_string(),
        );
        let (status, time) = (attempt.status.to_string(), time(attempt.seconds));
        [
            id,
            setting.name,
            sizes,
            setting.backend,
            status,
            time,
            evidence,
            config_text(trial),
            remark(trial),
        ]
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

/// Under an objective the winner need not be the fastest, so a table has to say so.
fn objective(setting: &Setting) -> String {
    let objective = setting.facts.get("objective");
    objective.map_or_else(String::new, |text| format!(" ({text})"))
}

fn time(time: Option<f64>) -> String {
    time.map_or("-".into(), seconds)
}

fn remark(trial: &Trial) -> String {
    let attempt = &trial.attempt;
    match (attempt.same_as, &attempt.log) {
        (Some(original), _) => format!("same code as {original}"),
        (_, Some(log)) => log.lines().next().unwrap_or_default().to_owned(),
        _ if trial.final_samples.is_some() => "timed again".into(),
        _ if attempt.imported => "imported".into(),
        _ if attempt.cut_short => "cut short".into(),
        _ => String::new(),
    }
}

fn query<T: Serialize, const N: usize>(
    flags: &Common,
    own: &QueryFlags,
    fetch: impl Fn(&Store, &Filter) -> Result<Vec<T>, results::Error>,
    heading: [&str; N],
    row: impl Fn(&T) -> [String; N],
) -> Result<()> {
    let filter = filter(flags, own)?;
    let store = Store::open_to_read(&flags.db)?;
    let rows = fetch(&store, &filter)?;
    if flags.json {
        print_json(&rows)?;
    } else if !rows.is_empty() {
        print(table(
            std::iter::once(heading.map(String::from)).chain(rows.iter().map(row)),
        ))?;
    }
    match rows.is_empty() {
        true => Err(no_match(flags, &store, filter)?),
        false => Ok(()),
    }
}

fn no_match(flags: &Common, store: &Store, filter: Filter) -> Result<Error> {
    let mut names: Vec<_> = store
        .overview(&Filter::default())?
        .into_iter()
        .map(|row| row.setting.name)
        .collect();
    names.dedup();
    Ok(Error::Failed(
        match filter.name.filter(|name| !names.contains(name)) {
            Some(name) => {
                let hint = spaces::suggest(&name, names.iter().map(String::as_str));
                format!(
                    "{} has no problem called `{name}`; {hint}",
                    flags.db.display()
                )
            }
            None => format!("{} has no such result", flags.db.display()),
        },
    ))
}

fn filter(flags: &Common, own: &QueryFlags) -> Result<Filter> {
    let backend = flags.backend.as_ref().map(|backend| backend.to_lowercase());
    let (name, sizes) = match flags.space {
        Some(_) => task::load(flags).map(|file| (Some(file.name), file.sizes))?,
        None => (None, sizes(flags)?),
    };
    Ok(Filter {
        name: own.name.clone().or(name),
        backend,
        sizes,
        device: own.device.clone(),
    })
}

/// The `--set` flags, where there is no space file to check them against.
pub fn sizes(flags: &Common) -> Result<BTreeMap<String, i64>> {
    let size = |text: &String| {
        let pair = text
            .split_once('=')
            .and_then(|(size, value)| Some((size.trim().to_owned(), value.trim().parse().ok()?)));
        pair.ok_or_else(|| {
            Error::Input(format!(
                "--set {text}: expected a size and an integer, such as N=512"
            ))
        })
    };
    flags.set.iter().map(size).collect()
}
