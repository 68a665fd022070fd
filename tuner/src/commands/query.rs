//! `tune best`, `tune list` and `tune trials`, which need only the database.

use std::io;
use std::path::Path;

use results::exchange::{Layout, Sheet};
use results::{Filter, Overview, ResultKey, Store, Trial, exchange};
use serde::Serialize;
use serde_json::{Value, json};
use spaces::SpaceFile;

use crate::cli::{Common, Format, QueryFlags};
use crate::error::{Error, Result};
use crate::output::{
    assignments, counted, diagnose, markdown, one_line, print, print_json, printed, seconds, table,
};
use crate::stored::{self, config_text, objective, standing};

/// The heading of [`Query::problem_cells`].
pub const PROBLEM: [&str; 4] = ["name", "sizes", "backend", "device"];

/// A question to the database, and the form that its answer takes.
pub struct Query<'a> {
    pub store: Store,
    pub filter: Filter,
    flags: &'a Common,
    format: Format,
    /// The names that only a file tells apart.
    shared_names: Vec<String>,
}

impl<'a> Query<'a> {
    pub fn new(flags: &'a Common, own: &QueryFlags) -> Result<Self> {
        let format = match (own.format, flags.json) {
            (Some(Format::Table | Format::Csv | Format::Markdown), true) => {
                return Err(Error::Input(
                    "--json and this --format exclude each other".into(),
                ));
            }
            (Some(format), _) => format,
            (None, true) => Format::Json,
            (None, false) => Format::Table,
        };
        let mut filter = stored::filter(flags, &own.name, &own.device)?;
        filter.statuses.clone_from(&own.status);
        for (knob, value) in own.knob.iter().flat_map(|config| &config.0) {
            if filter.knobs.insert(knob.clone(), json!(value)).is_some() {
                return Err(Error::Input(format!("--knob names `{knob}` twice")));
            }
        }
        let store = Store::open_to_read(&flags.db)?;
        Ok(Self {
            shared_names: store.shared_names()?,
            store,
            filter,
            flags,
            format,
        })
    }

    pub fn problem_cells(&self, setting: &ResultKey) -> Vec<String> {
        let name = match self.shared_names.contains(&setting.name) {
            true => format!("{} ({})", setting.name, stored::file_name(setting)),
            false => setting.name.clone(),
        };
        vec![
            name,
            assignments(&setting.sizes),
            setting.backend.clone(),
            setting.device.clone(),
        ]
    }

    /// Prints the rows. People get their `cells`, and programs their exact figures.
    pub fn answer<T: Serialize>(
        &self,
        rows: &[T],
        heading: &[&str],
        cells: impl Fn(&T) -> Vec<String>,
        csv: impl FnOnce() -> Vec<Vec<Value>>,
    ) -> Result<()> {
        let lines = || {
            let body = rows
                .iter()
                .map(|row| cells(row).iter().map(|cell| one_line(cell)).collect());
            Vec::from_iter(
                [heading.iter().map(|&title| title.to_owned()).collect()]
                    .into_iter()
                    .chain(body),
            )
        };
        match self.format {
            Format::Json => print_json(&rows)?,
            _ if rows.is_empty() => {}
            Format::Table => print(table(lines()))?,
            Format::Markdown => print(markdown(&lines()))?,
            Format::Csv => {
                let mut sheet = Sheet::new(io::stdout().lock());
                printed(
                    csv()
                        .iter()
                        .try_for_each(|row| sheet.write(row))
                        .and_then(|()| sheet.finish()),
                )?
            }
            Format::T4 | Format::KernelTuner => {
                return Err(Error::Input(
                    "only `tune trials` writes the formats of other tuners".into(),
                ));
            }
        }
        match rows.is_empty() {
            true => Err(stored::no_match(self.flags, &self.store, &self.filter)),
            false => Ok(()),
        }
    }
}

/// Some keys of each row's JSON, under their headings.
pub fn csv_of<T: Serialize>(rows: &[T], keys: &[&str]) -> Vec<Vec<Value>> {
    let record = |row: &T| {
        let mut object = json!(row);
        keys.iter()
            .map(|key| object.get_mut(key).map(Value::take).unwrap_or_default())
            .collect()
    };
    let headings = keys.iter().map(|&key| Value::from(key)).collect();
    [headings]
        .into_iter()
        .chain(rows.iter().map(record))
        .collect()
}

pub fn time(time: Option<f64>) -> String {
    time.map_or("-".into(), seconds)
}

pub fn best(flags: &Common, own: &QueryFlags) -> Result<()> {
    let query = Query::new(flags, own)?;
    let winners = query.store.best(&query.filter)?;
    let heading = [&PROBLEM[..], &["time", "evidence", "config"]].concat();
    let cells = |trial: &Trial| {
        let rest = vec![
            time(trial.attempt.seconds),
            standing(trial),
            config_text(trial),
        ];
        [query.problem_cells(&trial.setting), rest].concat()
    };
    query.answer(&winners, &heading, cells, || {
        let mut layout = Layout::default();
        winners.iter().for_each(|winner| layout.see(winner));
        [layout.headings()]
            .into_iter()
            .chain(winners.iter().map(|winner| layout.row(winner)))
            .collect()
    })
}

pub fn list(flags: &Common, own: &QueryFlags) -> Result<()> {
    let query = Query::new(flags, own)?;
    let rows = query.store.overview(&query.filter)?;
    let heading = [&PROBLEM[..], &["trials", "ok", "best", "evidence"]].concat();
    let cells = |row: &Overview| {
        let stale = if row.stale { ", stale" } else { "" };
        let evidence = format!("{}{stale}{}", row.setting.evidence, objective(&row.setting));
        let rest = vec![
            row.trials.to_string(),
            row.ok.to_string(),
            time(row.seconds),
            evidence,
        ];
        [query.problem_cells(&row.setting), rest].concat()
    };
    let keys = [
        &PROBLEM[..],
        &["trials", "ok", "seconds", "evidence", "stale"],
    ]
    .concat();
    query.answer(&rows, &heading, cells, || csv_of(&rows, &keys))
}

pub fn trials(flags: &Common, own: &QueryFlags) -> Result<()> {
    let query = Query::new(flags, own)?;
    if query.format == Format::Csv {
        return stream_csv(&query);
    }
    let mut trials = query.store.trials(&query.filter)?;
    if matches!(query.format, Format::T4 | Format::KernelTuner) && !trials.is_empty() {
        leave_out_stale(&mut trials, &query.store.overview(&query.filter)?);
        let text = match query.format {
            Format::T4 => exchange::write_t4(&trials),
            _ => exchange::write_kernel_tuner(&trials, &knob_order(&query.store, &trials)?),
        };
        return print(text.map_err(Error::Input)?);
    }
    let heading = [
        &["id"],
        &PROBLEM[..],
        &["status", "time", "evidence", "config", "remark"],
    ]
    .concat();
    let cells = |trial: &Trial| {
        let rest = vec![
            trial.attempt.status.to_string(),
            time(trial.attempt.seconds),
            trial.setting.evidence.to_string(),
            config_text(trial),
            remark(trial),
        ];
        [
            vec![trial.id.to_string()],
            query.problem_cells(&trial.setting),
            rest,
        ]
        .concat()
    };
    query.answer(&trials, &heading, cells, Vec::new)
}

/// Holds one trial at a time, since there may be millions.
fn stream_csv(query: &Query) -> Result<()> {
    let (mut layout, mut is_empty) = (Layout::default(), true);
    query.store.each_trial(&query.filter, |trial| {
        layout.see(&trial);
        is_empty = false;
        true
    })?;
    if is_empty {
        return Err(stored::no_match(query.flags, &query.store, &query.filter));
    }
    let mut sheet = Sheet::new(io::stdout().lock());
    let mut written = sheet.write(&layout.headings());
    query.store.each_trial(&query.filter, |trial| {
        written =
            std::mem::replace(&mut written, Ok(())).and_then(|()| sheet.write(&layout.row(&trial)));
        written.is_ok()
    })?;
    printed(written.and_then(|()| sheet.finish()))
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
