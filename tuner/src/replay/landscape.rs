//! A recorded landscape: the result of every valid configuration of one problem on one device.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::fs::File;
use std::io::{BufRead, BufReader};
use std::path::Path;

use backends::{Fault, Measurement, Outcome};
use results::{Evidence, Filter, Status, Store, Trial};
use spaces::{Config, Knob, Point, SearchSpace, Value};

use crate::error::{Error, Result};
use crate::output::assignments;
use crate::search::config_of;
use crate::strategy::{self, Prior};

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
pub(super) type Table = (Vec<String>, Vec<(Vec<Value>, Outcome)>);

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
        } else {
            let text =
                spaces::read_text(path, u64::MAX).map_err(|cause| refuse(cause.to_string()))?;
            (super::table::read(&text), None)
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

pub(super) fn timed(seconds: f64, metrics: BTreeMap<String, f64>) -> Outcome {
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
pub(super) fn fault_named(status: &str) -> Option<Fault> {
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
            "{} ({}) on {}, from {}",
            trial.setting.name,
            assignments(&trial.setting.sizes),
            trial.setting.device,
            crate::stored::file_name(&trial.setting)
        )
    };
    let titles: BTreeSet<String> = trials.iter().map(title).collect();
    if titles.len() > 1 {
        return Err(format!(
            "it holds several problems; pick one with --name, --space, --set or --device: {}",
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
