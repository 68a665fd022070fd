//! T4, the results format that KTT, Kernel Tuner and BAT share.

use serde::Deserialize;
use serde_json::{Value, json};

use super::figures::{Unit, failed, plainest, timed};
use super::{Contents, Hints, milliseconds, objective_of, only_setting, whole};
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

const TIME_NAMES: [&str; 6] = [
    "time",
    "TotalDuration",
    "Duration",
    "runtime",
    "kernel_time",
    "execution_time",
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
    objectives: Option<Vec<String>>,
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

impl Entry {
    fn objective(&self) -> Option<&str> {
        self.objectives.as_ref()?.first().map(String::as_str)
    }

    /// The measurement that is the kernel's time, by its name or as an objective in a unit of time.
    fn time(&self) -> Option<&Measurement> {
        let named = |name: &str| {
            self.measurements
                .iter()
                .flatten()
                .find(|one| one.name.eq_ignore_ascii_case(name))
        };
        let is_time = |one: &&Measurement| one.unit.as_deref().and_then(Unit::named).is_some();
        let by_name = TIME_NAMES.into_iter().find_map(named);
        by_name.or_else(|| {
            self.objectives
                .iter()
                .flatten()
                .filter_map(|name| named(name))
                .find(is_time)
        })
    }
}

pub(super) fn read(metadata: &Value, results: &[Entry], hints: &Hints) -> Result<Contents, String> {
    let text = |keys: &[&str]| {
        keys.iter()
            .find_map(|key| metadata[*key].as_str())
            .map(String::from)
    };
    let unit =
        Unit::first_of([text(&["timeunit", "time_unit", "TimeUnit", "timeUnit"]).as_deref()]);
    let unit = unit.map_err(|why| format!("metadata.timeunit: {why}"))?;
    let hinted = Unit::first_of([hints.time_unit.as_deref()])?;
    let is_ours = metadata["autotuner"] == "tune";
    let attempts = results.iter().enumerate().map(|(place, entry)| {
        attempt(entry, (unit, hinted), is_ours).map_err(|why| format!("results[{place}]: {why}"))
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
        objective: results.iter().find_map(Entry::objective).map(String::from),
        attempts: attempts.collect::<Result<_, _>>()?,
    })
}

/// The units are the one that the file states for all its times, and the user's.
fn attempt(
    entry: &Entry,
    (usual, hinted): (Option<Unit>, Option<Unit>),
    is_ours: bool,
) -> Result<Attempt, String> {
    let mut config = entry.configuration.clone();
    for value in config.values_mut().filter(|_| !is_ours) {
        *value = plainest(value);
    }
    let known = INVALIDITIES
        .iter()
        .find(|known| known.0.eq_ignore_ascii_case(entry.invalidity.trim()));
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
    let time = entry.time();
    let own = Unit::first_of([time.and_then(|time| time.unit.as_deref())])?;
    let of_runs = Unit::first_of(["unit", "timeunit"].map(|key| entry.times[key].as_str()))?;
    let others = entry
        .measurements
        .iter()
        .flatten()
        .filter(|other| time.is_none_or(|time| time.name != other.name));
    Ok(Attempt {
        metrics: others
            .filter_map(|other| Some((other.name.clone(), other.value.as_f64()?)))
            .collect(),
        ..timed(
            config,
            time.map(|time| (&time.value, own.or(usual).or(of_runs).or(hinted))),
            entry
                .times
                .get("runtimes")
                .map(|runs| (runs, of_runs.or(usual).or(own).or(hinted))),
        )?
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
        "objectives": [objective_of(Some(trial))],
    })
}
