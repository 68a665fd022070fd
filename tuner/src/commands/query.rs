//! `tune best`, `tune list` and `tune trials`, which need only the database.

use results::{Filter, Overview, Store, Trial};
use serde::Serialize;

use crate::cli::Common;
use crate::error::{Error, Result};
use crate::output::{assignments, print, print_json, seconds, table};
use crate::search::config_of;
use crate::task;

pub fn best(flags: &Common, name: Option<&str>) -> Result<()> {
    let heading = [
        "name", "sizes", "backend", "device", "time", "evidence", "config",
    ];
    query(flags, name, Store::best, heading, |trial: &Trial| {
        let setting = trial.setting.clone();
        let evidence = format!(
            "{}{}",
            setting.evidence,
            if trial.attempt.checked {
                ""
            } else {
                ", unchecked"
            }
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

pub fn list(flags: &Common, name: Option<&str>) -> Result<()> {
    let heading = [
        "name", "sizes", "backend", "device", "trials", "ok", "best", "evidence",
    ];
    query(flags, name, Store::overview, heading, |row: &Overview| {
        let setting = row.setting.clone();
        let evidence = format!(
            "{}{}",
            setting.evidence,
            if row.stale { ", stale" } else { "" }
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

pub fn trials(flags: &Common, name: Option<&str>) -> Result<()> {
    let heading = [
        "id", "name", "sizes", "backend", "status", "time", "evidence", "config", "remark",
    ];
    query(flags, name, Store::trials, heading, |trial: &Trial| {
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

fn time(time: Option<f64>) -> String {
    time.map_or("-".into(), seconds)
}

fn remark(trial: &Trial) -> String {
    let attempt = &trial.attempt;
    match (attempt.same_as, &attempt.log) {
        (Some(original), _) => format!("same code as {original}"),
        (_, Some(log)) => log.lines().next().unwrap_or_default().to_owned(),
        _ if trial.final_samples.is_some() => "timed again".into(),
        _ if attempt.cut_short => "cut short".into(),
        _ => String::new(),
    }
}

fn query<T: Serialize, const N: usize>(
    flags: &Common,
    name: Option<&str>,
    fetch: impl Fn(&Store, &Filter) -> Result<Vec<T>, results::Error>,
    heading: [&str; N],
    row: impl Fn(&T) -> [String; N],
) -> Result<()> {
    let filter = filter(flags, name)?;
    let store = Store::open_to_read(&flags.db)?;
    let rows = fetch(&store, &filter)?;
    if flags.json {
        print_json(&rows)?;
    } else if !rows.is_empty() {
        print(table(
            std::iter::once(heading.map(String::from)).chain(rows.iter().map(row)),
        ))?;
    }
    if !rows.is_empty() {
        return Ok(());
    }
    let mut names: Vec<_> = store
        .overview(&Filter::default())?
        .into_iter()
        .map(|row| row.setting.name)
        .collect();
    names.dedup();
    Err(Error::Failed(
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

fn filter(flags: &Common, name: Option<&str>) -> Result<Filter> {
    let backend = flags.backend.as_ref().map(|backend| backend.to_lowercase());
    let name = name.map(String::from);
    if flags.space.is_some() {
        let file = task::load(flags)?;
        return Ok(Filter {
            name: name.or(Some(file.name)),
            backend,
            sizes: file.sizes,
        });
    }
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
    Ok(Filter {
        name,
        backend,
        sizes: flags.set.iter().map(size).collect::<Result<_>>()?,
    })
}
