//! `tune compare`: the winners of one problem on several devices, toolchains or runs.

use std::collections::BTreeMap;

use results::key::PROGRAM;
use results::{Evidence, Overview, RunSummary, Trial};
use serde::Serialize;

use super::query::{PROBLEM, Query, csv_of, time};
use crate::cli::{Common, QueryFlags, Side};
use crate::error::Result;
use crate::output::seconds;
use crate::stored::{config_text, standing};

#[derive(Serialize)]
struct Row {
    /// The side's best.
    #[serde(flatten)]
    trial: Trial,
    /// What sets it apart from the rows beside it.
    side: String,
    /// How many trials the side has.
    trials: i64,
    /// Its time over the least of its group.
    relative: Option<f64>,
    /// Rows that may be ranked together have the same.
    group: usize,
    #[serde(skip_serializing_if = "Option::is_none")]
    run: Option<RunSummary>,
}

/// Times compare only for the same work and the same kind of evidence.
type Group = (
    String,
    BTreeMap<String, i64>,
    Evidence,
    Option<String>,
    Option<(String, String)>,
);

pub fn compare(flags: &Common, own: &QueryFlags, by: Side) -> Result<()> {
    let query = Query::new(flags, own)?;
    let mut groups = BTreeMap::<Group, Vec<Row>>::new();
    for row in sides(&query, by)? {
        let setting = row.trial.setting.clone();
        let place = (by != Side::Device).then_some((setting.backend, setting.device));
        let program = setting.facts.get(PROGRAM).cloned();
        groups
            .entry((
                setting.name,
                setting.sizes,
                setting.evidence,
                program,
                place,
            ))
            .or_default()
            .push(row);
    }
    let mut rows = Vec::new();
    for (group, mut members) in groups.into_values().enumerate() {
        let time = |row: &Row| row.trial.attempt.seconds.unwrap_or(f64::INFINITY);
        members.sort_by(|a, b| time(a).total_cmp(&time(b)));
        let least = time(&members[0]);
        let labels: Vec<String> = members.iter().map(|row| label(row, &members, by)).collect();
        rows.extend(members.into_iter().zip(labels).map(|(row, side)| Row {
            relative: row.trial.attempt.seconds.map(|seconds| seconds / least),
            side,
            group: group + 1,
            ..row
        }));
    }
    show(&query, &rows, by)
}

fn sides(query: &Query, by: Side) -> Result<Vec<Row>> {
    let (store, filter) = (&query.store, &query.filter);
    let row = |best, trials, run| {
        Ok(Row {
            trial: store.trial(best)?,
            side: String::new(),
            trials,
            relative: None,
            group: 0,
            run,
        })
    };
    if by == Side::Run {
        let runs = store.runs(filter)?.into_iter();
        return runs
            .filter_map(|run| Some(row(run.best?, run.trials, Some(run))))
            .collect();
    }
    let current: Vec<_> = store
        .best(filter)?
        .iter()
        .map(|trial| Some(trial.id))
        .collect();
    let takes_part =
        |setting: &&Overview| by == Side::Toolchain || current.contains(&setting.winner);
    let settings = store.overview(filter)?;
    settings
        .iter()
        .filter(takes_part)
        .filter_map(|setting| Some(row(setting.winner?, setting.trials, None)))
        .collect()
}

fn label(row: &Row, group: &[Row], by: Side) -> String {
    let setting = &row.trial.setting;
    if let Some(run) = &row.run {
        return format!(
            "{} at {:.19}, {} with seed {}",
            run.id, run.started, run.strategy, run.seed
        );
    } else if by == Side::Device {
        return format!("{} ({})", setting.backend, setting.device);
    }
    let differs = |(name, text): &(&String, &String)| {
        group
            .iter()
            .any(|other| other.trial.setting.facts.get(*name) != Some(text))
    };
    let mut facts: Vec<_> = setting.facts.iter().filter(differs).collect();
    // A hash says nothing where words already tell the sides apart.
    let is_hash = |text: &str| text.len() >= 16 && text.chars().all(|c| c.is_ascii_hexdigit());
    if facts.iter().any(|(_, text)| !is_hash(text)) {
        facts.retain(|(_, text)| !is_hash(text));
    }
    match facts.is_empty() {
        true => setting
            .facts
            .get("compiler")
            .map_or("-".into(), |compiler| format!("compiler: {compiler}")),
        false => {
            Vec::from_iter(facts.iter().map(|(name, text)| format!("{name}: {text}"))).join("; ")
        }
    }
}

fn show(query: &Query, rows: &[Row], by: Side) -> Result<()> {
    let side: &[&str] = match by {
        Side::Device => &[],
        Side::Toolchain => &["toolchain"],
        Side::Run => &["run"],
    };
    let figures = [
        "trials",
        "time",
        "95% interval",
        "relative",
        "evidence",
        "config",
    ];
    let cells = |row: &Row| {
        let attempt = &row.trial.attempt;
        let mut cells = [
            vec![row.group.to_string()],
            query.problem_cells(&row.trial.setting),
        ]
        .concat();
        cells.extend(side.iter().map(|_| row.side.clone()));
        cells.extend([
            row.trials.to_string(),
            time(attempt.seconds),
            attempt.interval.map_or("-".into(), |(low, high)| {
                format!("{} to {}", seconds(low), seconds(high))
            }),
            row.relative
                .map_or("-".into(), |ratio| format!("{ratio:.2}×")),
            standing(&row.trial),
            config_text(&row.trial),
        ]);
        cells
    };
    let keys = [
        "side", "trials", "seconds", "interval", "relative", "evidence", "config",
    ];
    let heading = [&["group"], &PROBLEM[..], side, &figures].concat();
    query.answer(rows, &heading, cells, || {
        csv_of(rows, &[&["group"], &PROBLEM[..], &keys].concat())
    })
}
