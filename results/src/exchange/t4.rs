//! T4, the results format that KTT, Kernel Tuner and BAT share.

use serde::Deserialize;
use serde_json::{Value, json};

use super::{Contents, failed, milliseconds, only_setting, timed, whole};
use crate::{Attempt, Object, Status, Trial};

const INVALIDITIES: [(&str, Status); 7] = [
    ("correct", Status::Ok),
    ("correctness", Status::Wrong),
    ("compile", Status::BuildFailed),
    ("runtime", Status::RunFailed),
    ("timeout", Status::Timeout),
    ("constraints", Status::Infeasible),
    // T4 has no word of its own for a candidate that was stopped for being slow.
    ("timeout", Status::Pruned),
];

#[derive(Deserialize)]
#[serde(expecting = "a T4 result")]
pub(super) struct Entry {
    configuration: Object,
    invalidity: String,
    #[serde(default)]
    correctness: Value,
    #[serde(default)]
    times: Value,
    measurements: Option<Vec<Measurement>>,
}

#[derive(Deserialize)]
#[serde(expecting = "a T4 measurement")]
struct Measurement {
    #[serde(default)]
    name: String,
    #[serde(default)]
    value: Value,
    unit: Option<String>,
}

/// How many of a unit make a second. Published files also write `miliseconds`.
fn per_second(unit: &str) -> Result<f64, String> {
    match unit.trim().to_lowercase().as_str() {
        "s" | "seconds" => Ok(1.0),
        "ms" | "milliseconds" | "miliseconds" => Ok(1e3),
        "us" | "µs" | "microseconds" => Ok(1e6),
        "ns" | "nanoseconds" => Ok(1e9),
        _ => Err(format!("unknown unit of time `{unit}`")),
    }
}

pub(super) fn read(metadata: &Value, results: &[Entry]) -> Result<Contents, String> {
    let text = |keys: &[&str]| {
        keys.iter()
            .find_map(|key| metadata[*key].as_str())
            .map(String::from)
    };
    let unit = text(&["timeunit", "time_unit"]).map_or(Ok(1e3), |unit| per_second(&unit));
    let unit = unit.map_err(|why| format!("metadata.timeunit: {why}"))?;
    let quotes_numbers = metadata["autotuner"] == "KTT";
    let attempts = results.iter().enumerate().map(|(place, entry)| {
        attempt(entry, unit, quotes_numbers).map_err(|why| format!("results[{place}]: {why}"))
    });
    let sizes = metadata["sizes"].as_object().into_iter().flatten();
    Ok(Contents {
        format: "a T4 file",
        name: text(&["name", "kernel_name"]),
        backend: text(&["backend", "compute_api"]),
        device: text(&["device", "device_name"]),
        sizes: sizes
            .filter_map(|(name, size)| Some((name.clone(), whole(size)?)))
            .collect(),
        knobs: Vec::new(),
        attempts: attempts.collect::<Result<_, _>>()?,
    })
}

fn attempt(entry: &Entry, unit: f64, quotes_numbers: bool) -> Result<Attempt, String> {
    let mut config = entry.configuration.clone();
    for value in config.values_mut().filter(|_| quotes_numbers) {
        if let Some(Ok(number @ (Value::Number(_) | Value::Bool(_)))) =
            value.as_str().map(serde_json::from_str)
        {
            *value = number;
        }
    }
    let known = INVALIDITIES
        .iter()
        .find(|known| known.0.eq_ignore_ascii_case(&entry.invalidity));
    let (word, status) =
        *known.ok_or_else(|| format!("unknown invalidity `{}`", entry.invalidity))?;
    if status != Status::Ok {
        return Ok(failed(
            config,
            status,
            format!("its invalidity is `{word}`"),
        ));
    }
    if entry.correctness.as_f64() == Some(0.0) || entry.correctness == false {
        return Ok(failed(config, Status::Wrong, "its correctness is 0".into()));
    }
    let (times, others): (Vec<_>, Vec<_>) = entry
        .measurements
        .iter()
        .flatten()
        .partition(|measurement| measurement.name.eq_ignore_ascii_case("time"));
    let own_unit = times
        .first()
        .and_then(|time| time.unit.as_deref())
        .filter(|unit| !unit.is_empty());
    let time = times.first().map(|time| &time.value);
    Ok(Attempt {
        metrics: others
            .iter()
            .filter_map(|other| Some((other.name.clone(), other.value.as_f64()?)))
            .collect(),
        ..timed(
            config,
            time,
            entry.times.get("runtimes"),
            own_unit.map_or(Ok(unit), per_second)?,
        )
    })
}

/// The trials of one setting.
pub fn write(trials: &[Trial]) -> Result<String, String> {
    let setting = only_setting(trials)?;
    let document = json!({
        "schema_version": "1.0.0",
        "metadata": {
            "autotuner": "tune",
            "timeunit": "milliseconds",
            "name": setting.name,
            "backend": setting.backend,
            "device": setting.device,
            "sizes": setting.sizes,
        },
        "results": Vec::from_iter(trials.iter().map(result)),
    });
    Ok(format!("{document:#}"))
}

fn result(trial: &Trial) -> Value {
    let attempt = &trial.attempt;
    let time = attempt
        .seconds
        .map(|seconds| json!({"name": "time", "value": seconds * 1e3, "unit": "ms"}));
    let metrics = attempt
        .metrics
        .iter()
        .filter(|(name, _)| !name.eq_ignore_ascii_case("time"));
    let metrics = metrics.map(|(name, value)| json!({"name": name, "value": value, "unit": ""}));
    json!({
        "timestamp": trial.finished,
        "configuration": attempt.config,
        "times": {"runtimes": milliseconds(trial)},
        "invalidity": INVALIDITIES.iter().find(|known| known.1 == attempt.status).map(|known| known.0),
        "correctness": u8::from(attempt.status == Status::Ok),
        "checked": attempt.checked,
        "measurements": Vec::from_iter(time.into_iter().chain(metrics)),
        "objectives": ["time"],
    })
}
