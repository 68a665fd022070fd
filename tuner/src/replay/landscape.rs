//! A recorded landscape: the result of every valid configuration of one problem on one device.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::fs::File;
use std::io::{BufRead, BufReader, Read};
use std::path::Path;

use backends::{Fault, Measurement, Outcome};
use results::{Evidence, Filter, Status, Store, Trial};
use spaces::{Config, Knob, Point, SearchSpace, Value};

use crate::error::{Error, Result};
use crate::output::assignments;
use crate::search::config_of;
use crate::strategy::{self, Prior};

/// The names of the column that follows the knobs, each with its unit in seconds.
const TIME_COLUMNS: [(&str, f64); 2] = [("time_ms", 1e-3), ("seconds", 1.0)];
const GZIP_MAGIC: &[u8] = b"\x1f\x8b";
const SQLITE_MAGIC: &[u8] = b"SQLite format 3\0";

/// Recorded results. A configuration without a row is not valid.
pub struct Landscape {
    pub(super) space: SearchSpace,
    /// In the order of the file.
    pub(super) rows: Vec<(Point, Outcome)>,
    /// The first row of each point.
    pub(super) row_of: HashMap<Point, usize>,
    pub(super) evidence: Evidence,
    /// Of the knobs and the rows.
    pub(super) fingerprint: String,
}

/// The knobs' names, then each row's values and result.
type Table = (Vec<String>, Vec<(Vec<Value>, Outcome)>);

impl Landscape {
    /// Reads CSV, which may be gzipped, or a database that holds one problem.
    pub fn open(path: &Path) -> Result<Self> {
        Self::load(path, &Filter::default(), None)
    }

    /// In a database, the problem is the one that `filter` picks, on a device whose name has `device` in it.
    pub(crate) fn load(path: &Path, filter: &Filter, device: Option<&str>) -> Result<Self> {
        let refuse =
            |cause: String| Error::Input(format!("cannot replay {}: {cause}", path.display()));
        let mut file = BufReader::new(File::open(path).map_err(|cause| refuse(cause.to_string()))?);
        let start = file.fill_buf().map_err(|cause| refuse(cause.to_string()))?;
        let (table, evidence) = if start.starts_with(SQLITE_MAGIC) {
            let mut trials = Store::open_to_read(path)?.trials(filter)?;
            trials.retain(|trial| trial.setting.device.contains(device.unwrap_or_default()));
            (
                stored_table(&trials),
                trials.last().map(|trial| trial.setting.evidence),
            )
        } else if start.starts_with(GZIP_MAGIC) {
            (csv_table(flate2::bufread::MultiGzDecoder::new(file)), None)
        } else {
            (csv_table(file), None)
        };
        match table.map_err(refuse)? {
            (_, rows) if rows.is_empty() => Err(refuse("it has no rows".into())),
            table => Self::new(table, evidence.unwrap_or(Evidence::Measured)),
        }
    }

    fn new((names, rows): Table, evidence: Evidence) -> Result<Self> {
        let fingerprint = backends::fingerprint(&(&names, &rows));
        let knob = |(column, name): (usize, String)| {
            Knob::new(
                name,
                rows.iter()
                    .map(|row| &row.0[column])
                    .collect::<BTreeSet<_>>()
                    .into_iter()
                    .cloned(),
            )
        };
        let knobs: Vec<Knob> = names.into_iter().enumerate().map(knob).collect();
        let point = |values: &[Value]| {
            knobs
                .iter()
                .zip(values)
                .map(|(knob, value)| knob.values.partition_point(|other| other < value) as u32)
                .collect()
        };
        let rows: Vec<(Point, Outcome)> = rows
            .into_iter()
            .map(|(values, outcome)| (point(&values), outcome))
            .collect();
        let row_of: HashMap<_, _> = rows
            .iter()
            .enumerate()
            .rev()
            .map(|(row, (point, _))| (point.clone(), row))
            .collect();
        Ok(Self {
            space: SearchSpace::of_points(knobs, row_of.keys().cloned().collect())?,
            rows,
            row_of,
            evidence,
            fingerprint,
        })
    }

    /// The time of a row that worked.
    pub fn seconds(&self, row: usize) -> Option<f64> {
        self.rows[row]
            .1
            .as_ref()
            .ok()
            .map(|measurement| measurement.samples[0])
    }

    /// The least time of any configuration.
    pub fn optimum(&self) -> Option<f64> {
        self.row_of
            .values()
            .filter_map(|row| self.seconds(*row))
            .reduce(f64::min)
    }

    pub(super) fn row(&self, config: &Config) -> Option<usize> {
        self.row_of.get(&self.space.point(config)?).copied()
    }

    /// Whether it can inform a search of another.
    pub fn shares_knobs_with(&self, other: &Self) -> bool {
        self.space.knobs().iter().any(|knob| {
            other
                .space
                .knobs()
                .iter()
                .any(|other| other.name == knob.name)
        })
    }

    pub(super) fn as_prior(&self) -> Prior {
        let trial = |row: usize| {
            (
                self.space.config(&self.rows[row].0),
                self.seconds(row)
                    .map_or(strategy::Outcome::Failed, strategy::Outcome::Cost),
            )
        };
        Prior {
            trials: (0..self.rows.len()).map(trial).collect(),
        }
    }
}

/// The layout of a CSV file: a column for each knob, then the time, and optionally `status` and metrics.
struct Columns {
    names: Vec<String>,
    knobs: Vec<usize>,
    time: usize,
    /// Of the time, in seconds.
    unit: f64,
    status: Option<usize>,
}

impl Columns {
    fn new(header: &csv::StringRecord) -> Result<Self, String> {
        let names: Vec<String> = header.iter().map(String::from).collect();
        if header
            .iter()
            .take(4)
            .eq(["id", "name", "backend", "device"])
        {
            return Err("it is a table from `tune trials`, which does not tell knobs from other columns; replay the database".into());
        }
        let find = |wanted: &str| {
            names
                .iter()
                .position(|name| name.eq_ignore_ascii_case(wanted))
        };
        let time = TIME_COLUMNS
            .iter()
            .find_map(|(name, unit)| Some((find(name)?, *unit)));
        let (time, unit) = time.ok_or("its first line must name the knobs and then `time_ms` or `seconds`, with commas between")?;
        if let Some(repeat) = (0..time).find(|column| names[..*column].contains(&names[*column])) {
            return Err(format!("two columns are called `{}`", names[repeat]));
        }
        let status = find("status");
        Ok(Self {
            knobs: (0..time).filter(|column| Some(*column) != status).collect(),
            names,
            time,
            unit,
            status,
        })
    }

    fn row(&self, record: &csv::StringRecord) -> Result<(Vec<Value>, Outcome), String> {
        if record.len() != self.names.len() {
            return Err(format!(
                "it has {} cells, not {}",
                record.len(),
                self.names.len()
            ));
        }
        let metric = |(name, cell): (&String, &str)| {
            Some((
                name.clone(),
                cell.parse().ok().filter(|x: &f64| x.is_finite())?,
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
            .map(|column| record[column].to_lowercase())
            .unwrap_or_default();
        let outcome = match (status.as_str(), &record[self.time]) {
            ("ok" | "", "") => Err(Fault::Run.because("it has no recorded time")),
            ("ok" | "", cell) => {
                let time: f64 = cell
                    .parse()
                    .map_err(|_| format!("the time `{cell}` is not a number"))?;
                timed(self.unit * time, metrics.collect())
            }
            (word, _) => {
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
                .map(|column| knob_value(&record[*column]))
                .collect(),
            outcome,
        ))
    }
}

fn csv_table(source: impl Read) -> Result<Table, String> {
    let mut reader = csv::ReaderBuilder::new()
        .trim(csv::Trim::All)
        .flexible(true)
        .from_reader(source);
    let columns = Columns::new(reader.headers().map_err(|cause| cause.to_string())?)?;
    let (mut rows, mut seen) = (Vec::new(), HashMap::new());
    for record in reader.records() {
        let record = record.map_err(|cause| cause.to_string())?;
        if record.iter().all(str::is_empty) {
            continue;
        }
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

/// Spreadsheets and data frames write 12 as `12.0`.
fn knob_value(cell: &str) -> Value {
    match Value::from_word(cell) {
        Value::Float(x) if x == f64::from(x as i32) => Value::Int(x as i64),
        value => value,
    }
}

fn timed(seconds: f64, metrics: BTreeMap<String, f64>) -> Outcome {
    match seconds > 0.0 && seconds.is_finite() {
        true => Ok(Measurement {
            samples: vec![seconds],
            metrics,
            ..Measurement::default()
        }),
        false => Err(Fault::Run.because(format!("it was timed at {seconds} seconds"))),
    }
}

/// Knows the words of published landscapes, and our own.
fn fault_named(status: &str) -> Option<Fault> {
    Some(match status {
        "compile_failed" | "build_failed" => Fault::Build,
        "runtime_failed" | "run_failed" => Fault::Run,
        "invalid" | "infeasible" => Fault::Infeasible,
        "wrong" => Fault::Wrong,
        "timeout" => Fault::Timeout,
        _ => return None,
    })
}

/// The trials of one problem on one device, from the toolchain that was used last.
fn stored_table(trials: &[Trial]) -> Result<Table, String> {
    let title = |trial: &Trial| {
        format!(
            "{} ({}) on {}",
            trial.setting.name,
            assignments(&trial.setting.sizes),
            trial.setting.device
        )
    };
    let titles: BTreeSet<String> = trials.iter().map(title).collect();
    if titles.len() > 1 {
        return Err(format!(
            "it holds several problems; pick one with --name, --set or --device: {}",
            Vec::from_iter(titles).join("; ")
        ));
    }
    let last = trials.last().ok_or("it holds no such trials")?;
    let names: Vec<String> = last.attempt.config.keys().cloned().collect();
    let row = |trial: &Trial| {
        let (attempt, config) = (&trial.attempt, config_of(&trial.attempt.config)?);
        let outcome = match attempt.seconds.filter(|_| attempt.status == Status::Ok) {
            Some(seconds) => timed(seconds, attempt.metrics.clone()),
            None => Err(fault_named(&attempt.status.to_string())?
                .because(attempt.log.clone().unwrap_or_default())),
        };
        config
            .0
            .keys()
            .eq(&names)
            .then(|| (config.0.into_values().collect(), outcome))
    };
    let rows = trials
        .iter()
        .filter(|trial| trial.setting == last.setting)
        .filter_map(row)
        .collect();
    Ok((names, rows))
}
