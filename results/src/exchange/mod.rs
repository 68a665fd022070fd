//! Results in other tuners' formats.

mod csv;
mod figures;
mod kernel_tuner;
mod ktt;
mod t4;

use std::collections::BTreeMap;
use std::path::Path;

use indexmap::IndexMap;
use regex::{Captures, Regex};
use serde::Deserialize;
use serde_json::{Value, json};

pub use self::csv::{Layout, Sheet};
use self::figures::{Goal, number};
pub use self::kernel_tuner::write as write_kernel_tuner;
pub use self::t4::write as write_t4;
use crate::{Attempt, Evidence, Facts, Object, ResultKey, Trial};

const FORMATS: &str = "a Kernel Tuner cache, a T4 file or KTT's JSON";
/// The fact that keeps the knobs in the order of the file, as a JSON list.
const KNOB_ORDER: &str = "knob order";

/// What the user says of files that do not say it themselves.
#[derive(Debug, Default)]
pub struct Hints {
    /// The unit of times that have none.
    pub time_unit: Option<String>,
    /// The figure to rank by, where less is better.
    pub minimize: Option<String>,
    /// The same, where more is.
    pub maximize: Option<String>,
}

/// What a file of results holds.
#[derive(Debug)]
pub struct Imported {
    /// As far as the file tells. Its name and device fall back on the file's name.
    pub setting: ResultKey,
    /// In the file's order. Of a repeated configuration, only the best.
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
    objective: Option<String>,
    attempts: Vec<Attempt>,
}

/// The keys of all the formats.
#[derive(Deserialize)]
#[serde(expecting = "an object")]
struct Document {
    cache: Option<IndexMap<String, Object>>,
    tune_params_keys: Option<Vec<String>>,
    kernel_name: Option<String>,
    device_name: Option<String>,
    #[serde(default)]
    problem_size: Value,
    results: Option<Vec<t4::Entry>>,
    #[serde(default)]
    objective: Value,
    #[serde(rename = "Results")]
    ktt_results: Option<Vec<ktt::Entry>>,
    #[serde(default, alias = "Metadata")]
    metadata: Value,
}

/// Reads a file of any of the formats, gzipped or not. An error names the file and the place.
pub fn read(path: &Path, hints: &Hints) -> Result<Imported, String> {
    let file_name = path.file_name().unwrap_or_default().to_string_lossy();
    let stem = file_name.trim_end_matches(".gz").trim_end_matches(".json");
    let text = spaces::read_text(path, u64::MAX)
        .map_err(|cause| format!("cannot read {}: {cause}", path.display()))?;
    parse(&text, stem, hints).map_err(|cause| format!("{}: {cause}", path.display()))
}

fn parse(text: &str, stem: &str, hints: &Hints) -> Result<Imported, String> {
    let text = without_python_numbers(text.trim_end());
    let (document, interrupted) = match serde_json::from_str::<Document>(&text) {
        Ok(document) => (document, false),
        Err(cause) if cause.is_eof() => {
            let reopened =
                kernel_tuner::close(&text).ok_or_else(|| format!("it is cut short: {cause}"))?;
            (reopened, true)
        }
        Err(cause) => {
            return Err(format!("it is not {FORMATS}: {cause}"));
        }
    };
    let contents = match &document {
        Document {
            cache: Some(cache), ..
        } => kernel_tuner::read(&document, cache)?,
        Document {
            results: Some(results),
            ..
        } => t4::read(&document.metadata, results, hints)?,
        Document {
            ktt_results: Some(results),
            ..
        } => ktt::read(&document.metadata, results, hints)?,
        _ => {
            return Err(format!(
                "it is not {FORMATS}: its top level has no `cache`, `results` or `Results`"
            ));
        }
    };
    let goal = Goal::of(contents.objective.as_deref(), &contents.attempts, hints)?;
    let first = contents.attempts.first().ok_or("it holds no trials")?;
    // Equal for a longer copy of one run's file, and different for another run on the same device.
    let origin = blake3::hash(
        match first.seconds {
            Some(_) => json!([first.config, first.seconds, first.samples]),
            None if first.metrics.is_empty() => json!([first.config, null, []]),
            None => json!([first.config, first.metrics]),
        }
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
    facts.extend(goal.fact().map(|goal| ("objective".into(), goal)));
    let given = |text: Option<String>| text.filter(|text| !text.trim().is_empty());
    let setting = ResultKey {
        file: None,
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
        attempts: distinct(
            contents
                .attempts
                .into_iter()
                .map(|attempt| goal.judge(attempt)),
        ),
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

fn distinct(attempts: impl Iterator<Item = Attempt>) -> Vec<Attempt> {
    let score = |attempt: &Attempt| attempt.score.unwrap_or(f64::INFINITY);
    let mut kept = IndexMap::<String, Attempt>::new();
    for attempt in attempts {
        let config = json!(attempt.config).to_string();
        if kept
            .get(&config)
            .is_none_or(|earlier| score(&attempt) < score(earlier))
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

/// The one setting of some trials, for a format that can hold no more, and only measurements.
fn only_setting(trials: &[Trial]) -> Result<&ResultKey, String> {
    let mut settings: Vec<&ResultKey> = Vec::new();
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
            let line = |setting: &&ResultKey| {
                format!(
                    "\n  {} {} on {} ({}), from {}",
                    setting.name,
                    json!(setting.sizes),
                    setting.backend,
                    setting.device,
                    setting.file.as_deref().unwrap_or("an import")
                )
            };
            Err(format!(
                "this format holds one problem on one device; choose with a name, --space, --set, --backend or --device:{}",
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

/// The name of the one figure that a trial is ranked by, if that is not its time.
fn objective_of(trial: Option<&Trial>) -> &str {
    let name =
        trial.and_then(|trial| Some(trial.setting.facts.get("objective")?.split_once(' ')?.1));
    name.filter(|name| !name.contains([' ', ',']))
        .unwrap_or("time")
}
