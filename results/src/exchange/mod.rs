//! Results in other tuners' formats.

mod csv;
mod kernel_tuner;
mod t4;

use std::collections::BTreeMap;
use std::io::Read;
use std::path::Path;

use flate2::read::MultiGzDecoder;
use indexmap::IndexMap;
use regex::{Captures, Regex};
use serde::Deserialize;
use serde_json::{Value, json};

pub use self::csv::{write as write_csv, write_rows as write_csv_rows};
pub use self::kernel_tuner::write as write_kernel_tuner;
pub use self::t4::write as write_t4;
use crate::{Attempt, Evidence, Facts, Object, Setting, Status, Trial};

const GZIP_MAGIC: [u8; 2] = [0x1f, 0x8b];
/// Old versions of Kernel Tuner gave a failed trial this time.
const FAILED_TIME: f64 = 1e20;
/// The fact that keeps the knobs in the order of the file, as a JSON list.
const KNOB_ORDER: &str = "knob order";

/// What a file of results holds.
#[derive(Debug)]
pub struct Imported {
    /// As far as the file tells. Its name and device fall back on the file's name.
    pub setting: Setting,
    /// In the file's order. Of a repeated configuration, only the fastest.
    pub attempts: Vec<Attempt>,
    /// Whether its writer was stopped before it closed the file.
    pub interrupted: bool,
}

/// What a reader of one format found.
#[derive(Default)]
struct Contents {
    format: &'static str,
    name: Option<String>,
    backend: Option<String>,
    device: Option<String>,
    sizes: BTreeMap<String, i64>,
    knobs: Vec<String>,
    attempts: Vec<Attempt>,
}

/// The keys of both formats.
#[derive(Deserialize)]
#[serde(expecting = "a Kernel Tuner cache or a T4 file")]
struct Document {
    cache: Option<IndexMap<String, Object>>,
    tune_params_keys: Option<Vec<String>>,
    kernel_name: Option<String>,
    device_name: Option<String>,
    #[serde(default)]
    problem_size: Value,
    results: Option<Vec<t4::Entry>>,
    #[serde(default)]
    metadata: Value,
}

/// Reads a Kernel Tuner cache or a T4 file, gzipped or not. An error names the file and the place.
pub fn read(path: &Path) -> Result<Imported, String> {
    let file_name = path.file_name().unwrap_or_default().to_string_lossy();
    let stem = file_name.trim_end_matches(".gz").trim_end_matches(".json");
    let text = text_of(path).map_err(|cause| format!("cannot read {}: {cause}", path.display()))?;
    parse(&text, stem).map_err(|cause| format!("{}: {cause}", path.display()))
}

fn text_of(path: &Path) -> std::io::Result<String> {
    let bytes = std::fs::read(path)?;
    let reader: Box<dyn Read> = match bytes.starts_with(&GZIP_MAGIC) {
        true => Box::new(MultiGzDecoder::new(&bytes[..])),
        false => Box::new(&bytes[..]),
    };
    std::io::read_to_string(reader)
}

fn parse(text: &str, stem: &str) -> Result<Imported, String> {
    let text = without_python_numbers(text.trim_start_matches('\u{feff}').trim_end());
    let (document, interrupted) = match serde_json::from_str::<Document>(&text) {
        Ok(document) => (document, false),
        Err(cause) if cause.is_eof() => {
            let reopened =
                kernel_tuner::close(&text).ok_or_else(|| format!("it is cut short: {cause}"))?;
            (reopened, true)
        }
        Err(cause) => {
            return Err(format!(
                "it is not a Kernel Tuner cache or a T4 file: {cause}"
            ));
        }
    };
    let contents = match &document {
        Document { cache: Some(cache), .. } => kernel_tuner::read(&document, cache)?,
        Document { results: Some(results), .. } => t4::read(&document.metadata, results)?,
        _ => return Err("it is not a Kernel Tuner cache or a T4 file: its top level has neither `cache` nor `results`".into()),
    };
    let first = contents.attempts.first().ok_or("it holds no trials")?;
    // Equal for a longer copy of one run's file, and different for another run on the same device.
    let origin = blake3::hash(
        json!([first.config, first.seconds, first.samples])
            .to_string()
            .as_bytes(),
    );
    let mut facts = Facts::from([(
        "imported from".into(),
        format!("{} {}", contents.format, &origin.to_hex()[..12]),
    )]);
    facts.extend(
        (!contents.knobs.is_empty())
            .then(|| (KNOB_ORDER.into(), json!(contents.knobs).to_string())),
    );
    let given = |text: Option<String>| text.filter(|text| !text.trim().is_empty());
    let setting = Setting {
        name: given(contents.name).unwrap_or_else(|| stem.into()),
        backend: given(contents.backend)
            .unwrap_or_else(|| "imported".into())
            .to_lowercase(),
        device: given(contents.device).unwrap_or_else(|| format!("unknown ({stem})")),
        sizes: contents.sizes,
        evidence: Evidence::Measured,
        facts,
    };
    Ok(Imported {
        setting,
        attempts: distinct(contents.attempts),
        interrupted,
    })
}

/// Python writes NaN and the infinities as bare words, which JSON does not have.
fn without_python_numbers(text: &str) -> std::borrow::Cow<'_, str> {
    if !text.contains("NaN") && !text.contains("Infinity") {
        return text.into();
    }
    let token = Regex::new(r#""(?:[^"\\]|\\.)*"|NaN|-?Infinity"#).expect("it is valid");
    token.replace_all(text, |found: &Captures| match &found[0] {
        string if string.starts_with('"') => string.to_owned(),
        word => format!("\"{word}\""),
    })
}

fn distinct(attempts: Vec<Attempt>) -> Vec<Attempt> {
    let time = |attempt: &Attempt| attempt.seconds.unwrap_or(f64::INFINITY);
    let mut kept = IndexMap::<String, Attempt>::new();
    for attempt in attempts {
        let config = json!(attempt.config).to_string();
        if kept
            .get(&config)
            .is_none_or(|earlier| time(&attempt) < time(earlier))
        {
            kept.insert(config, attempt);
        }
    }
    kept.into_values().collect()
}

/// A problem's size, which may be written as `640.0` or in quotes.
fn whole(size: &Value) -> Option<i64> {
    size.as_i64()
        .or_else(|| number(size).filter(|x| x.fract() == 0.0).map(|x| x as i64))
}

fn number(value: &Value) -> Option<f64> {
    value
        .as_f64()
        .or_else(|| value.as_str()?.trim().parse().ok())
}

fn failed(config: Object, status: Status, log: String) -> Attempt {
    Attempt {
        imported: true,
        log: Some(log),
        ..Attempt::new(config, status)
    }
}

/// A trial that its file calls good, if its time can be true. Without a `time`, the mean of the
/// `samples` serves. `per_second` of the file's unit make a second.
fn timed(
    config: Object,
    time: Option<&Value>,
    samples: Option<&Value>,
    per_second: f64,
) -> Attempt {
    let samples = samples
        .and_then(|samples| Vec::<f64>::deserialize(samples).ok())
        .unwrap_or_default();
    let mean =
        (!samples.is_empty()).then(|| json!(samples.iter().sum::<f64>() / samples.len() as f64));
    let Some(time) = time.or(mean.as_ref()) else {
        return failed(config, Status::RunFailed, "its time is missing".into());
    };
    let Some(number) = number(time).filter(|number| *number > 0.0 && *number < FAILED_TIME) else {
        return failed(config, Status::RunFailed, format!("its time is {time}"));
    };
    let seconds = Some(number / per_second);
    Attempt {
        seconds,
        score: seconds,
        samples: samples.iter().map(|sample| sample / per_second).collect(),
        imported: true,
        ..Attempt::new(config, Status::Ok)
    }
}

/// The one setting of some trials, for a format that can hold no more, and only measurements.
fn only_setting(trials: &[Trial]) -> Result<&Setting, String> {
    let mut settings: Vec<&Setting> = Vec::new();
    for trial in trials {
        if !settings.contains(&&trial.setting) {
            settings.push(&trial.setting);
        }
    }
    match settings[..] {
        [only] if only.evidence == Evidence::Measured => Ok(only),
        [only] => Err(format!(
            "these figures are {}, and this format would pass them off as measured",
            only.evidence
        )),
        _ => {
            let line = |setting: &&Setting| {
                format!(
                    "\n  {} {} on {} ({})",
                    setting.name,
                    json!(setting.sizes),
                    setting.backend,
                    setting.device
                )
            };
            Err(format!(
                "this format holds one problem on one device; choose with a name, --set, --backend or --device:{}",
                settings.iter().map(line).collect::<String>()
            ))
        }
    }
}

/// The milliseconds that stand behind a trial's time.
fn milliseconds(trial: &Trial) -> Vec<f64> {
    let samples = trial
        .final_samples
        .as_ref()
        .unwrap_or(&trial.attempt.samples);
    samples.iter().map(|seconds| seconds * 1e3).collect()
}
