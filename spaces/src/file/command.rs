//! `[command]`: the user's own build and run commands.

use std::path::PathBuf;

use regex::{Regex, RegexBuilder};

use super::document::{Data, Item};
use super::own::Context;
use crate::error::Result;
use crate::{Error, Template, suggest};

const KEYS: [&str; 9] = [
    "build",
    "run",
    "check",
    "env",
    "metric",
    "metrics",
    "sources",
    "exclusive",
    "repeats",
];
/// Each with how many of it make a second.
const UNITS: [(&str, f64); 4] = [("s", 1.0), ("ms", 1e3), ("us", 1e6), ("ns", 1e9)];

/// A checked `[command]`. No list of arguments is empty.
#[derive(Clone, Debug)]
pub struct Commands {
    /// Run in order, once for each candidate.
    pub build: Vec<Vec<Template>>,
    /// What is timed.
    pub run: Vec<Template>,
    /// Exits with 0 if a run's answer is right.
    pub check: Option<Vec<Template>>,
    /// Variables for all of these.
    pub env: Vec<(String, Template)>,
    /// The time that a run reports, in place of its wall time.
    pub metric: Option<Metric>,
    /// Other figures that a run reports.
    pub metrics: Vec<Metric>,
    /// Files and folders that results depend on.
    pub sources: Vec<PathBuf>,
    /// Whether runs take turns.
    pub exclusive: bool,
    /// The number of runs in each timing, if it is fixed.
    pub repeats: Option<usize>,
}

/// A figure that a run reports.
#[derive(Clone, Debug)]
pub struct Metric {
    /// As expressions and messages call it.
    pub name: String,
    /// How to find it.
    pub reader: Reader,
    /// A file in the working folder to read, in place of the output.
    pub file: Option<PathBuf>,
    /// What the figure is divided by.
    pub divisor: f64,
    /// Whether zero and negative values make sense.
    pub any_sign: bool,
}

/// How to find a figure in text.
#[derive(Clone, Debug)]
pub enum Reader {
    /// The first group of the last match.
    Pattern(Regex),
    /// Keys and list positions, joined by dots.
    Json(String),
}

pub fn read(table: &Item, context: &Context) -> Result<Commands> {
    table.allow_only(&KEYS, "[command]")?;
    let run = table.required("run", "[command]", "run = [\"./kernel\", \"{tile}\"]")?;
    let steps = |item: &Item| match &item.data {
        Data::List(steps) if steps.iter().all(|step| matches!(step.data, Data::List(_))) => {
            steps.iter().map(|step| command(step, context)).collect()
        }
        _ => Ok(vec![command(item, context)?]),
    };
    let variable = |(key, item): &(crate::syntax::Word, Item)| {
        if key.text.is_empty() || key.text.contains(['=', '\0']) {
            return Err(Error::at(&key.span, "this cannot name a variable"));
        }
        Ok((key.text.clone(), context.template(item)?))
    };
    let named = |(key, item): &(crate::syntax::Word, Item)| {
        if key.text == "seconds" {
            return Err(Error::at(&key.span, "`seconds` is the time of a run")
                .with_help("read it with `metric` in [command]"));
        }
        metric(&key.text, item, "any_sign")
    };
    let repeats = |item: &Item| {
        usize::try_from(item.integer(context.constants)?)
            .ok()
            .filter(|repeats| *repeats > 0)
            .ok_or_else(|| item.error("`repeats` is at least 1"))
    };
    Ok(Commands {
        build: table.optional("build", steps)?.unwrap_or_default(),
        run: command(run, context)?,
        check: table.optional("check", |item| command(item, context))?,
        env: table
            .section("env")?
            .iter()
            .map(variable)
            .collect::<Result<_>>()?,
        metric: table.optional("metric", |item| metric("seconds", item, "unit"))?,
        metrics: table
            .section("metrics")?
            .iter()
            .map(named)
            .collect::<Result<_>>()?,
        sources: table.each("sources", |item| context.path(item))?,
        exclusive: table.optional("exclusive", Item::switch)?.unwrap_or(true),
        repeats: table.optional("repeats", repeats)?,
    })
}

fn command(item: &Item, context: &Context) -> Result<Vec<Template>> {
    match &item.data {
        Data::List(words) if words.is_empty() => Err(item.error("this command is empty")),
        Data::List(words) => words.iter().map(|word| context.template(word)).collect(),
        _ => Err(item.expected("a list of arguments").with_help(
            "no shell reads a command, so write each argument apart: [\"make\", \"TILE={tile}\"]",
        )),
    }
}

/// `extra` is the key that only this kind of metric takes.
fn metric(name: &str, item: &Item, extra: &str) -> Result<Metric> {
    if item.text().is_err() {
        item.allow_only(&["pattern", "json", "file", extra], "a metric")?;
    }
    let reader = match (item.get("pattern"), item.get("json")) {
        (None, None) if item.text().is_ok() => pattern(item)?,
        (Some(text), None) => pattern(text)?,
        (None, Some(path)) => Reader::Json(path.text()?.into()),
        _ => return Err(item.error("a metric has either a `pattern` or a `json` key")),
    };
    let unit = |item: &Item| {
        let given = item.text()?;
        let known = UNITS.iter().find(|unit| unit.0 == given);
        known.map(|unit| unit.1).ok_or_else(|| {
            item.error(format!("unknown unit `{given}`"))
                .with_help(suggest(given, UNITS.map(|unit| unit.0)))
        })
    };
    Ok(Metric {
        name: name.into(),
        reader,
        file: item.optional("file", Item::text)?.map(PathBuf::from),
        divisor: item.optional("unit", unit)?.unwrap_or(1.0),
        any_sign: item.optional("any_sign", Item::switch)?.unwrap_or(false),
    })
}

fn pattern(item: &Item) -> Result<Reader> {
    RegexBuilder::new(item.text()?)
        .multi_line(true)
        .crlf(true)
        .build()
        .map(Reader::Pattern)
        .map_err(|cause| {
            item.error("the pattern is not valid")
                .with_help(cause.to_string())
        })
}
