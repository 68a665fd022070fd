//! The JSON in which KTT saves its own results.

use serde::Deserialize;
use serde_json::Value;

use super::figures::{Unit, failed, timed};
use super::{Contents, Hints};
use crate::{Attempt, Status};

const STATUSES: [(&str, Status); 5] = [
    ("Ok", Status::Ok),
    ("ValidationFailed", Status::Wrong),
    ("CompilationFailed", Status::BuildFailed),
    ("ComputationFailed", Status::RunFailed),
    ("DeviceLimitsExceeded", Status::Infeasible),
];

#[derive(Deserialize)]
#[serde(expecting = "a KTT result", rename_all = "PascalCase")]
pub(super) struct Entry {
    kernel_name: Option<String>,
    status: String,
    total_duration: Option<Value>,
    configuration: Vec<Pair>,
    #[serde(default)]
    computation_results: Vec<Value>,
}

#[derive(Deserialize)]
#[serde(expecting = "a KTT parameter", rename_all = "PascalCase")]
struct Pair {
    name: String,
    value: Value,
}

pub(super) fn read(metadata: &Value, results: &[Entry], hints: &Hints) -> Result<Contents, String> {
    let text = |key: &str| metadata[key].as_str().map(String::from);
    let unit = Unit::first_of([text("TimeUnit").as_deref(), hints.time_unit.as_deref()]);
    let unit = unit.map_err(|why| format!("Metadata.TimeUnit: {why}"))?;
    let name = results.first().and_then(|first| first.kernel_name.clone());
    let attempt = |(place, entry): (usize, &Entry)| {
        let attempt = match &entry.kernel_name {
            Some(other) if entry.kernel_name != name => Err(format!(
                "`{other}` is a second kernel; give each a file of its own"
            )),
            _ => attempt(entry, unit),
        };
        attempt.map_err(|why| format!("Results[{place}]: {why}"))
    };
    Ok(Contents {
        format: "a KTT file",
        backend: text("ComputeApi"),
        device: text("Device"),
        attempts: results
            .iter()
            .enumerate()
            .map(attempt)
            .collect::<Result<_, _>>()?,
        name,
        ..Contents::default()
    })
}

fn attempt(entry: &Entry, unit: Option<Unit>) -> Result<Attempt, String> {
    let pairs = entry.configuration.iter();
    let config = pairs
        .map(|pair| (pair.name.clone(), pair.value.clone()))
        .collect();
    let known = STATUSES
        .iter()
        .find(|known| known.0.eq_ignore_ascii_case(&entry.status));
    let (word, status) = *known.ok_or_else(|| format!("unknown status `{}`", entry.status))?;
    if status != Status::Ok {
        return Ok(failed(config, status, format!("its status is `{word}`")));
    }
    let mut attempt = timed(
        config,
        entry.total_duration.as_ref().map(|time| (time, unit)),
        None,
    )?;
    if let [only] = &entry.computation_results[..] {
        let figures = [only, &only["CompilationData"]]
            .into_iter()
            .filter_map(Value::as_object)
            .flatten();
        // Its other times are parts of the total, or the tuner's own.
        let figures =
            figures.filter(|(name, _)| !name.contains("Duration") && !name.contains("Overhead"));
        attempt
            .metrics
            .extend(figures.filter_map(|(name, value)| Some((name.clone(), value.as_f64()?))));
    }
    Ok(attempt)
}
