//! A table of results, as programs, data frames and spreadsheets save it.

use std::collections::HashMap;
use std::sync::LazyLock;

use backends::{Fault, Outcome};
use csv::StringRecord;
use regex::Regex;
use spaces::Value;

use super::landscape::{Table, fault_named, timed};

/// The names of the column that follows the knobs, each with its unit in seconds.
const TIME_COLUMNS: [(&str, f64); 2] = [("time_ms", 1e-3), ("seconds", 1.0)];
const DELIMITERS: [u8; 4] = *b",;\t|";
/// How many lines may come before the header.
const MOST_TITLES: usize = 20;
/// What stands for a missing time, in lower case.
const MISSING: [&str; 8] = ["", "-", "na", "n/a", "#n/a", "<na>", "null", "none"];

/// A column for each knob, then the time, and optionally `status` and metrics.
struct Columns {
    names: Vec<String>,
    knobs: Vec<usize>,
    time: usize,
    /// Of the time, in seconds.
    unit: f64,
    status: Option<usize>,
    /// `None` if no figure tells.
    decimal_mark: Option<char>,
    /// Semicolons go with decimal commas, and a point may then part thousands.
    has_semicolons: bool,
}

fn records(text: &str, delimiter: u8) -> impl Iterator<Item = csv::Result<StringRecord>> {
    let mut reader = csv::ReaderBuilder::new();
    reader
        .delimiter(delimiter)
        .has_headers(false)
        .trim(csv::Trim::All)
        .flexible(true);
    reader.from_reader(text.as_bytes()).into_records()
}

fn find(header: &StringRecord, wanted: &str) -> Option<usize> {
    header.iter().position(|name| {
        name.to_lowercase()
            .replace([' ', '-'], "_")
            .replace(['(', ')', '[', ']'], "")
            == wanted
    })
}

fn time_column(header: &StringRecord) -> Option<(usize, f64)> {
    TIME_COLUMNS
        .iter()
        .find_map(|(name, unit)| Some((find(header, name)?, *unit)))
}

/// The header is the first line that has a column of times, and that also tells the delimiter.
pub fn read(text: &str) -> Result<Table, String> {
    let header = |delimiter: u8| {
        let mut lines = records(text, delimiter)
            .take(MOST_TITLES)
            .map_while(Result::ok)
            .enumerate();
        lines.find_map(|(place, line)| Some((delimiter, place, time_column(&line)?, line)))
    };
    let headers = DELIMITERS.into_iter().filter_map(header);
    let (delimiter, place, time, header) = headers
        .min_by_key(|found| (found.3.len() == 1, found.1))
        .ok_or("a line near its top must name the knobs and then `time_ms` or `seconds`")?;
    let body = records(text, delimiter)
        .skip(place + 1)
        .collect::<Result<Vec<_>, _>>();
    let mut body = body.map_err(|cause| cause.to_string())?;
    body.retain(|record| record.iter().any(|cell| !cell.is_empty()) && *record != header);
    let mut columns = Columns::new(&header, time, delimiter)?;
    let figures = body
        .iter()
        .flat_map(|record| record.iter().skip(columns.time));
    columns.decimal_mark = figures.filter_map(decimal_mark).next();

    if let Some(name) = columns.misplaced_knob(&body) {
        return Err(format!(
            "`{name}` holds text, so it is no metric; put the knobs first, then the time, then `status`"
        ));
    }

    let (mut rows, mut seen) = (Vec::new(), HashMap::new());
    for record in body {
        let line = record.position().map_or(0, csv::Position::line);
        let row = columns
            .row(&record)
            .map_err(|cause| format!("line {line}: {cause}"))?;
        let (first_line, first) = *seen.entry(row.0.clone()).or_insert((line, rows.len()));
        rows.push(row);
        if rows[first] != rows[rows.len() - 1] {
            return Err(format!(
                "lines {first_line} and {line} give one configuration two results; knobs are the columns before the time"
            ));
        }
    }
    Ok((
        columns
            .knobs
            .iter()
            .map(|column| columns.names[*column].clone())
            .collect(),
        rows,
    ))
}

/// Whether a figure reads as thousands in groups, parted by `mark`, and then perhaps a fraction.
fn has_groups(cell: &str, mark: char) -> bool {
    static PATTERNS: LazyLock<[Regex; 2]> = LazyLock::new(|| {
        [
            r"^-?[1-9]\d{0,2}(,\d{3})+(\.\d+)?$",
            r"^-?[1-9]\d{0,2}(\.\d{3})+(,\d+)?$",
        ]
        .map(|pattern| Regex::new(pattern).expect("it is valid"))
    });
    PATTERNS[usize::from(mark == '.')].is_match(cell)
}

/// A figure with a point for its decimal `mark`, and without groups.
fn plain(cell: &str, mark: char) -> Option<String> {
    let other = if mark == '.' { ',' } else { '.' };
    let cell = &cell.replace(['\u{a0}', '\u{202f}'], "");
    let is_right = !cell.contains(other) || has_groups(cell, other);
    Some(cell.replace(other, "").replace(mark, "."))
        .filter(|plain| is_right && plain.parse::<f64>().is_ok())
}

/// The mark that a figure has to have. `1,234` could have either.
fn decimal_mark(cell: &str) -> Option<char> {
    match (plain(cell, '.'), plain(cell, ',')) {
        (Some(_), None) => Some('.'),
        (None, Some(_)) => Some(','),
        _ => None,
    }
}

impl Columns {
    fn new(
        header: &StringRecord,
        (time, unit): (usize, f64),
        delimiter: u8,
    ) -> Result<Self, String> {
        if header
            .iter()
            .take(4)
            .eq(["id", "name", "backend", "device"])
        {
            return Err("it is a table from `tune trials`, which does not tell knobs from other columns; replay the database".into());
        }
        let (names, status) = (
            Vec::from_iter(header.iter().map(String::from)),
            find(header, "status"),
        );
        // A data frame numbers its rows in a column without a name, and calls that "Unnamed" when it reads it back.
        let is_knob = |column: &usize| {
            Some(*column) != status
                && !names[*column].is_empty()
                && !names[*column].starts_with("Unnamed: ")
        };
        let knobs = Vec::from_iter((0..time).filter(is_knob));
        if let Some(repeat) = knobs
            .iter()
            .find(|column| names[..**column].contains(&names[**column]))
        {
            return Err(format!("two columns are called `{}`", names[*repeat]));
        }
        Ok(Self {
            names,
            knobs,
            time,
            unit,
            status,
            decimal_mark: None,
            has_semicolons: delimiter == b';',
        })
    }

    /// A column of words after the time, in a table whose order is already unusual.
    fn misplaced_knob(&self, body: &[StringRecord]) -> Option<&String> {
        let is_word = |cell: &str| {
            !MISSING.contains(&cell.to_lowercase().as_str()) && self.number(cell).is_err()
        };
        let has_words = |column: &usize| {
            body.iter()
                .filter_map(|record| record.get(*column))
                .any(is_word)
        };
        self.status.filter(|status| *status < self.time)?;
        (self.time + 1..self.names.len())
            .find(has_words)
            .map(|column| &self.names[column])
    }

    fn number(&self, cell: &str) -> Result<f64, String> {
        let (usual, other) = if self.has_semicolons {
            (',', '.')
        } else {
            ('.', ',')
        };
        if self.decimal_mark.is_none() && has_groups(cell, other) {
            return Err(format!(
                "`{cell}` may have decimals, or thousands; save the table with commas between cells, and decimal points"
            ));
        }
        let number =
            plain(cell, self.decimal_mark.unwrap_or(usual)).and_then(|plain| plain.parse().ok());
        number.ok_or_else(|| format!("the time `{cell}` is not a number like the others"))
    }

    /// Spreadsheets and data frames write 12 as `12.0`, and true as `TRUE`.
    fn knob_value(&self, cell: &str) -> Value {
        let has_commas = self
            .decimal_mark
            .map_or(self.has_semicolons, |mark| mark == ',');
        let number = plain(cell, ',').filter(|_| has_commas && !cell.contains('.'));
        match (cell, Value::from_word(number.as_deref().unwrap_or(cell))) {
            ("TRUE" | "FALSE", _) => Value::Bool(cell == "TRUE"),
            (_, Value::Float(x)) if x == f64::from(x as i32) => Value::Int(x as i64),
            (_, value) => value,
        }
    }

    fn row(&self, record: &StringRecord) -> Result<(Vec<Value>, Outcome), String> {
        let is_spilt = record
            .iter()
            .skip(self.names.len())
            .any(|cell| !cell.is_empty());
        if is_spilt
            || self
                .names
                .iter()
                .skip(record.len())
                .any(|name| !name.is_empty())
        {
            return Err(format!(
                "it has {} cells, not {}",
                record.len(),
                self.names.len()
            ));
        }
        let cell = |column: usize| record.get(column).unwrap_or_default();
        let metric = |(name, cell): (&String, &str)| {
            Some((
                name.clone(),
                self.number(cell)
                    .ok()
                    .filter(|x| x.is_finite() && !name.is_empty())?,
            ))
        };
        let metrics = self
            .names
            .iter()
            .zip(record)
            .skip(self.time + 1)
            .filter_map(metric);
        let status = self
            .status
            .map(|column| cell(column).to_lowercase())
            .unwrap_or_default();
        let is_missing = MISSING.contains(&cell(self.time).to_lowercase().as_str());
        let outcome = match status.as_str() {
            "ok" | "" if is_missing => Err(Fault::Run.because("it has no recorded time")),
            "ok" | "" => timed(self.unit * self.number(cell(self.time))?, metrics.collect()),
            word => {
                let unknown = || {
                    format!(
                        "unknown status `{word}`; use ok, compile_failed, runtime_failed or invalid"
                    )
                };
                Err(fault_named(word)
                    .ok_or_else(unknown)?
                    .because(format!("recorded as {word}")))
            }
        };
        Ok((
            self.knobs
                .iter()
                .map(|column| self.knob_value(cell(*column)))
                .collect(),
            outcome,
        ))
    }
}
