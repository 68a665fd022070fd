//! Reading a figure from what a run printed or wrote.

use std::path::Path;

use regex::Regex;
use serde_json::Value;
use spaces::{Metric, Reader};

use crate::host::process::Finished;

/// The figure, or why it cannot count.
pub fn read(metric: &Metric, run: &Finished, folder: &Path) -> Result<f64, String> {
    let name = &metric.name;
    let find = |text: &str| match &metric.reader {
        Reader::Pattern(pattern) => last_match(pattern, text),
        Reader::Json(path) => last_entry(path, text),
    };
    let (found, place) = match &metric.file {
        None => (
            find(&run.stdout).or_else(|| find(&run.stderr)),
            "the output".into(),
        ),
        Some(file) => {
            let bytes = std::fs::read(folder.join(file)).map_err(|cause| {
                format!(
                    "the metric `{name}` is missing: cannot read {}: {cause}",
                    file.display()
                )
            })?;
            (
                find(&String::from_utf8_lossy(&bytes)),
                file.display().to_string(),
            )
        }
    };
    let text = found.ok_or_else(|| match &metric.reader {
        Reader::Pattern(pattern) => {
            format!("the metric `{name}` is missing: nothing in {place} matches `{pattern}`")
        }
        Reader::Json(path) => {
            format!("the metric `{name}` is missing: {place} has no valid JSON with `{path}`")
        }
    })?;
    let trouble = match text.trim().parse::<f64>() {
        Err(_) => "not a number",
        Ok(value) if value.is_nan() => "NaN",
        Ok(value) if value.is_infinite() => "infinite",
        Ok(value) if value > 0.0 || metric.any_sign => return Ok(value / metric.divisor),
        Ok(0.0) => "zero",
        Ok(_) => "negative",
    };
    Err(format!("the metric `{name}` is {trouble}: `{text:.80}`"))
}

fn last_match(pattern: &Regex, text: &str) -> Option<String> {
    let groups = pattern.captures_iter(text).last()?;
    let found = groups.iter().skip(1).flatten().next().or(groups.get(0))?;
    Some(found.as_str().into())
}

/// A document starts a line, and may stand among other output. One that lacks the entry is passed over.
fn last_entry(path: &str, text: &str) -> Option<String> {
    let pointer = format!(
        "/{}",
        path.replace('~', "~0").replace('/', "~1").replace('.', "/")
    );
    let (mut rest, mut found) = (text.trim_start_matches('\u{feff}').trim_start(), None);
    while !rest.is_empty() {
        let mut documents = serde_json::Deserializer::from_str(rest).into_iter::<Value>();
        let length = match rest
            .starts_with(['{', '['])
            .then(|| documents.next())
            .flatten()
        {
            Some(Ok(document)) => {
                found = document
                    .get(path)
                    .or(document.pointer(&pointer))
                    .cloned()
                    .or(found);
                documents.byte_offset()
            }
            _ => rest.find('\n').unwrap_or(rest.len()),
        };
        rest = rest[length..].trim_start();
    }
    found.map(|value| {
        value
            .as_str()
            .map_or_else(|| value.to_string(), String::from)
    })
}
