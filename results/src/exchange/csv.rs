//! Trials as a table, for spreadsheets and data frames.

use std::collections::BTreeSet;
use std::io::{self, Write};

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
/// The keys of other objects that end each row.
const LAST: [(&str, &str); 4] = [
    ("coverage", "full"),
    ("coverage", "allowance"),
    ("facts", "program"),
    ("facts", "tolerance"),
];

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

/// The columns for some trials, which have to be seen before the first is written.
#[derive(Default)]
pub struct Layout {
    /// For each of [`SPREAD`].
    keys: [BTreeSet<String>; 3],
}

impl Layout {
    /// Makes room for a trial.
    pub fn see(
        &mut self,
        Trial {
            setting, attempt, ..
        }: &Trial,
    ) {
        let objects: [&mut dyn Iterator<Item = &String>; 3] = [
            &mut setting.sizes.keys(),
            &mut attempt.config.keys(),
            &mut attempt.metrics.keys(),
        ];
        for (known, keys) in self.keys.iter_mut().zip(objects) {
            for key in keys {
                if !known.contains(key) {
                    known.insert(key.clone());
                }
            }
        }
    }

    fn spread(&self) -> impl Iterator<Item = (&str, &str)> {
        let objects = SPREAD.into_iter().zip(&self.keys);
        objects.flat_map(|(object, keys)| keys.iter().map(move |key| (object, key.as_str())))
    }

    /// A size, knob or metric whose name is taken is headed like `config.name`.
    pub fn headings(&self) -> Vec<Value> {
        let mut headings = Vec::from(COLUMNS.map(String::from));
        for (object, key) in self.spread() {
            let is_taken = headings.iter().any(|heading| heading == key);
            headings.push(if is_taken {
                format!("{object}.{key}")
            } else {
                key.to_owned()
            });
        }
        headings.extend(LAST.map(|(object, key)| format!("{object}.{key}")));
        headings.into_iter().map(Value::from).collect()
    }

    /// One trial's cells.
    pub fn row(&self, trial: &Trial) -> Vec<Value> {
        let row = json!(trial);
        let inner = self
            .spread()
            .chain(LAST)
            .map(|(object, key)| &row[object][key]);
        COLUMNS
            .iter()
            .map(|column| &row[column])
            .chain(inner)
            .cloned()
            .collect()
    }
}

/// Writes any table, a row at a time.
pub struct Sheet<W: Write>(::csv::Writer<W>);

impl<W: Write> Sheet<W> {
    /// Begins a table.
    pub fn new(out: W) -> Self {
        Self(::csv::Writer::from_writer(out))
    }

    /// Adds the headings, or a row.
    pub fn write(&mut self, row: &[Value]) -> io::Result<()> {
        self.0
            .write_record(row.iter().map(cell))
            .map_err(|error| match error.into_kind() {
                ::csv::ErrorKind::Io(cause) => cause,
                _ => io::Error::other("the rows differ in length"),
            })
    }

    /// Ends it.
    pub fn finish(mut self) -> io::Result<()> {
        self.0.flush()
    }
}
