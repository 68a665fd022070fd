//! Kernel Tuner's cache files. Times are in milliseconds.

use std::collections::BTreeMap;

use indexmap::{IndexMap, IndexSet};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::figures::{Unit, failed, plainest, timed};
use super::{Contents, Document, KNOB_ORDER, milliseconds, objective_of, only_setting, whole};
use crate::{Attempt, Object, Status, Trial};

/// What its own overheads are called. Its simulation mode needs them, and we write zeros.
const OVERHEADS: [&str; 5] = [
    "compile_time",
    "verification_time",
    "benchmark_time",
    "strategy_time",
    "framework_time",
];
const ERROR: &str = "__error__";
/// Keeps the statuses that it has no word for.
const STATUS: &str = "tune_status";
const FAILURES: [(&str, Status); 4] = [
    ("RuntimeFailedConfig", Status::RunFailed),
    ("CompilationFailedConfig", Status::BuildFailed),
    ("InvalidConfig", Status::Infeasible),
    ("ErrorConfig", Status::RunFailed),
];

/// A run that is stopped leaves braces open after its last whole entry, and mostly a comma.
pub(super) fn close(text: &str) -> Option<Document> {
    let open = text.trim_end_matches(',').trim_end();
    let closed = |braces: &str| serde_json::from_str::<Document>(&format!("{open}{braces}")).ok();
    let document = ["}}", "}"].into_iter().find_map(closed)?;
    (open.ends_with(['{', '}']) && document.cache.is_some()).then_some(document)
}

pub(super) fn read(
    document: &Document,
    cache: &IndexMap<String, Object>,
) -> Result<Contents, String> {
    let knobs = document
        .tune_params_keys
        .clone()
        .ok_or("it has a `cache`, but no `tune_params_keys`")?;
    let attempts = cache.iter().map(|(key, entry)| {
        attempt(key, entry, &knobs).map_err(|why| format!("cache[{key:?}]: {why}"))
    });
    let sizes = match &document.problem_size {
        Value::Array(sizes) => sizes.as_slice(),
        one => std::slice::from_ref(one),
    };
    let size = |(axis, size): (usize, &Value)| Some((format!("problem_size_{axis}"), whole(size)?));
    Ok(Contents {
        format: "a Kernel Tuner cache",
        name: document.kernel_name.clone(),
        backend: None,
        device: document.device_name.clone(),
        sizes: sizes.iter().enumerate().filter_map(size).collect(),
        attempts: attempts.collect::<Result<_, _>>()?,
        knobs,
        objective: document
            .objective
            .as_str()
            .or(document.objective[0].as_str())
            .map(String::from),
    })
}

fn attempt(key: &str, entry: &Object, knobs: &[String]) -> Result<Attempt, String> {
    let setting = |knob: &String| {
        let value = entry.get(knob).ok_or(format!("`{knob}` has no value"))?;
        // The key spells each value as Python had it.
        let is_meant = |plain: &Value| key.split(',').any(|word| word == python(plain, false));
        let is_as_written = !value.is_string() && is_meant(value);
        let plain = Some(plainest(value)).filter(|plain| !is_as_written && is_meant(plain));
        Ok((knob.clone(), plain.unwrap_or(value.clone())))
    };
    let config = knobs.iter().map(setting).collect::<Result<_, String>>()?;
    let figures = || entry.iter().filter(|(key, _)| !knobs.contains(key));
    let known = figures().find_map(|(_, value)| FAILURES.iter().find(|failure| value == failure.0));
    let other = entry
        .get(ERROR)
        .and_then(Value::as_str)
        .map(|word| (word, Status::RunFailed));
    if let Some((word, status)) = known.copied().or(other) {
        let ours = entry
            .get(STATUS)
            .and_then(|status| Status::deserialize(status).ok());
        return Ok(failed(
            config,
            ours.filter(|ours| *ours != Status::Ok).unwrap_or(status),
            word.into(),
        ));
    }
    let stated = |key: &str| Some((entry.get(key)?, Some(Unit::MILLISECONDS)));
    let metrics = figures().filter(|(key, _)| *key != "time" && !OVERHEADS.contains(&key.as_str()));
    Ok(Attempt {
        metrics: metrics
            .filter_map(|(key, value)| Some((key.clone(), value.as_f64()?)))
            .collect(),
        ..timed(config, stated("time"), stated("times"))?
    })
}

#[derive(Serialize)]
struct Cache<'a> {
    device_name: &'a str,
    kernel_name: &'a str,
    problem_size: Value,
    tune_params_keys: Vec<&'a str>,
    tune_params: IndexMap<&'a str, IndexSet<&'a Value>>,
    objective: &'a str,
    /// Last, since Kernel Tuner appends to it.
    cache: IndexMap<String, BTreeMap<&'a str, Value>>,
}

/// The trials of one setting. Knobs follow `order`, else the order of the file that they came from.
pub fn write(trials: &[Trial], order: &[String]) -> Result<String, String> {
    let setting = only_setting(trials)?;
    let remembered: Vec<String> = setting
        .facts
        .get(KNOB_ORDER)
        .and_then(|list| serde_json::from_str(list).ok())
        .unwrap_or_default();
    // A knob may have been added or dropped since the first trials, which then have no key.
    let latest = &trials[trials.len() - 1].attempt.config;
    let mut knobs: Vec<&str> = latest.keys().map(String::as_str).collect();
    knobs.sort_by_key(|knob| {
        order
            .iter()
            .chain(&remembered)
            .position(|known| known == knob)
            .unwrap_or(usize::MAX)
    });
    let is_reserved = |knob: &&&str| {
        ["time", "times", "timestamp", ERROR, STATUS].contains(knob) || OVERHEADS.contains(knob)
    };
    if let Some(knob) = knobs.iter().find(is_reserved) {
        return Err(format!(
            "Kernel Tuner keeps the name `{knob}` for itself, so no knob can have it"
        ));
    }
    let trials = || {
        trials
            .iter()
            .filter(|trial| trial.attempt.config.keys().eq(latest.keys()))
    };
    let key = |trial: &Trial| {
        Vec::from_iter(
            knobs
                .iter()
                .map(|knob| python(&trial.attempt.config[*knob], false)),
        )
        .join(",")
    };
    let cache = Cache {
        device_name: &setting.device,
        kernel_name: setting.facts.get("entry point").unwrap_or(&setting.name),
        problem_size: match Vec::from_iter(setting.sizes.values())[..] {
            [] => json!(1),
            [only] => json!(only),
            ref sizes => json!(sizes),
        },
        tune_params: knobs
            .iter()
            .map(|&knob| {
                (
                    knob,
                    trials().map(|trial| &trial.attempt.config[knob]).collect(),
                )
            })
            .collect(),
        objective: objective_of(trials().next()),
        cache: trials().map(|trial| (key(trial), entry(trial))).collect(),
        tune_params_keys: knobs.clone(),
    };
    serde_json::to_string_pretty(&cache).map_err(|cause| cause.to_string())
}

fn entry(trial: &Trial) -> BTreeMap<&str, Value> {
    let attempt = &trial.attempt;
    let mut entry: BTreeMap<_, _> = attempt
        .metrics
        .iter()
        .map(|(name, value)| (name.as_str(), json!(value)))
        .collect();
    entry.extend(OVERHEADS.map(|name| (name, json!(0))));
    entry.extend(
        attempt
            .config
            .iter()
            .map(|(knob, value)| (knob.as_str(), value.clone())),
    );
    entry.insert("timestamp", json!(trial.finished));
    match attempt.seconds.filter(|_| attempt.status == Status::Ok) {
        Some(seconds) => entry.extend([
            ("time", json!(seconds * 1e3)),
            ("times", json!(milliseconds(trial))),
        ]),
        None if attempt.status == Status::Ok => {}
        None => {
            let word = FAILURES
                .iter()
                .find(|failure| failure.1 == attempt.status)
                .unwrap_or(&FAILURES[0])
                .0;
            entry.extend([
                ("time", json!(word)),
                (ERROR, json!(word)),
                (STATUS, json!(attempt.status)),
            ]);
        }
    }
    entry
}

/// As Python's `str` gives it, which is how entries are looked up.
fn python(value: &Value, in_list: bool) -> String {
    match value {
        Value::Bool(true) => "True".into(),
        Value::Bool(false) => "False".into(),
        Value::Null => "None".into(),
        Value::String(text) if !in_list => text.clone(),
        Value::String(text) if text.contains('\'') && !text.contains('"') => value.to_string(),
        Value::String(text) => format!("'{}'", text.replace('\\', "\\\\").replace('\'', "\\'")),
        Value::Array(entries) => format!(
            "[{}]",
            Vec::from_iter(entries.iter().map(|entry| python(entry, true))).join(", ")
        ),
        Value::Number(number) if number.is_f64() => {
            // Rust turns to an exponent where Python does, but writes it without sign or padding.
            let text = format!("{:?}", number.as_f64().unwrap_or_default());
            match text
                .split_once('e')
                .and_then(|(digits, power)| Some((digits, power.parse::<i32>().ok()?)))
            {
                Some((digits, power)) => format!("{digits}e{power:+03}"),
                None => text,
            }
        }
        other => other.to_string(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn keys_are_spelt_as_python_spells_them() {
        let value = json!([1, 2.0, 0.0001, 1e-5, 1.5e16, true, "a b", "it's"]);
        assert_eq!(
            python(&value, false),
            r#"[1, 2.0, 0.0001, 1e-05, 1.5e+16, True, 'a b', "it's"]"#
        );
    }
}
