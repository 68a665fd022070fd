//! Trials as a table, for spreadsheets and data frames.

use std::collections::BTreeSet;

use serde_json::{Value, json};

use crate::Trial;

const COLUMNS: [&str; 12] = [
    "id",
    "name",
    "backend",
    "device",
    "status",
    "evidence",
    "seconds",
    "checked",
    "cut_short",
    "imported",
    "finished",
    "log",
];
/// The objects of a trial that get a column for each key.
const SPREAD: [&str; 3] = ["sizes", "config", "metrics"];

/// Text that a spreadsheet would run as a formula gets a leading apostrophe.
fn cell(value: &Value) -> String {
    match value {
        Value::Null => String::new(),
        Value::String(text)
            if text.trim_start().starts_with(['=', '+', '-', '@'])
                || text.starts_with(['\t', '\r']) =>
        {
            format!("'{text}")
        }
        Value::String(text) => text.clone(),
        other => other.to_string(),
    }
}

/// One row for each trial. A size, knob or metric whose name is taken is headed like `config.name`.
pub fn write(trials: &[Trial]) -> Result<String, String> {
    let rows: Vec<Value> = trials.iter().map(|trial| json!(trial)).collect();
    let mut headings = Vec::from(COLUMNS.map(String::from));
    let mut spread = Vec::new();
    for object in SPREAD {
        let keys: BTreeSet<_> = rows
            .iter()
            .filter_map(|row| row[object].as_object())
            .flat_map(|object| object.keys())
            .collect();
        for key in keys {
            headings.push(if headings.contains(key) {
                format!("{object}.{key}")
            } else {
                key.clone()
            });
            spread.push((object, key));
        }
    }
    let coverage = ["full", "allowance"].map(String::from);
    for key in &coverage {
        headings.push(format!("coverage.{key}"));
        spread.push(("coverage", key));
    }
    let record = |row: &Value| {
        let values = COLUMNS
            .iter()
            .map(|column| &row[column])
            .chain(spread.iter().map(|(object, key)| &row[object][key]));
        values.cloned().collect()
    };
    write_rows(&headings, rows.iter().map(record))
}

/// Any table.
pub fn write_rows(
    headings: &[String],
    rows: impl Iterator<Item = Vec<Value>>,
) -> Result<String, String> {
    let write = || -> Result<_, Box<dyn std::error::Error>> {
        let mut table = ::csv::Writer::from_writer(Vec::new());
        table.write_record(headings.iter().map(|heading| cell(&json!(heading))))?;
        for row in rows {
            table.write_record(row.iter().map(cell))?;
        }
        Ok(String::from_utf8(table.into_inner()?)?
            .trim_end_matches('\n')
            .to_owned())
    };
    write().map_err(|cause| cause.to_string())
}
