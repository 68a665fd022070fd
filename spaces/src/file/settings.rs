//! `[search]` and `[backend.NAME]`.

use std::collections::BTreeMap;
use std::time::Duration;

use super::document::{Data, Item};
use super::fpga::{self, FpgaSettings};
use super::job::JobSettings;
use crate::error::{Result, Span};
use crate::formula::Constants;
use crate::syntax::Snippet;
use crate::{Error, Expression, limits, suggest};

/// The defaults that `[search]` gives to flags.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct SearchDefaults {
    /// In lower case.
    pub backend: Option<String>,
    /// In lower case, and not yet checked.
    pub strategy: Option<String>,
    /// How many configurations to have tried in all.
    pub budget: Option<u64>,
    /// Seeds the strategy.
    pub seed: Option<u64>,
    /// The wall clock of one invocation.
    pub time: Option<Duration>,
    /// The deadline of one build or run.
    pub timeout: Option<Duration>,
    /// Objectives where lower is better.
    pub minimize: Vec<Expression>,
    /// Objectives where higher is better.
    pub maximize: Vec<Expression>,
    /// What a trial's metrics must meet.
    pub require: Vec<Expression>,
}

/// A `[backend.NAME]` table.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct BackendSettings {
    /// The compiler's name or path.
    pub compiler: Option<String>,
    /// Further arguments for it.
    pub flags: Vec<String>,
    /// Which device: a number, or part of its name. Several are joined by commas.
    pub device: Option<String>,
    /// The CUDA architecture to build for.
    pub arch: Option<String>,
    /// How its jobs are started.
    pub job: JobSettings,
    /// The part, its clock and how Vitis is run.
    pub fpga: FpgaSettings,
}

/// `known` has each backend's name, and the keys of its table.
pub fn check_backends(document: &Item, known: &[(&str, &[&str])]) -> Result<()> {
    let find = |name: &str, span: &Span| {
        let found = known
            .iter()
            .find(|known| known.0.eq_ignore_ascii_case(name));
        found.ok_or_else(|| {
            Error::at(span, format!("unknown backend `{name}`"))
                .with_help(suggest(name, known.iter().map(|known| known.0)))
        })
    };
    if let Some(item) = document
        .get("search")
        .and_then(|search| search.get("backend"))
    {
        find(item.text()?, &item.span)?;
    }
    for (key, _) in document
        .section("params")?
        .iter()
        .filter(|(_, item)| item.entries().is_ok())
    {
        find(&key.text, &key.span)?;
    }
    for (key, table) in document.section("backend")? {
        let (name, keys) = find(&key.text, &key.span)?;
        table.allow_only(keys, &format!("[backend.{name}]"))?;
    }
    Ok(())
}

pub fn search(document: &Item, constants: &Constants) -> Result<SearchDefaults> {
    let Some(search) = document.get("search") else {
        return Ok(SearchDefaults::default());
    };
    search.allow_only(
        &[
            "constraints",
            "backend",
            "strategy",
            "budget",
            "time",
            "timeout",
            "seed",
            "minimize",
            "maximize",
            "require",
        ],
        "[search]",
    )?;
    let parsed = |key| {
        expressions(document, key)?
            .into_iter()
            .map(Expression::parse)
            .collect::<Result<Vec<_>>>()
    };
    // Their names are resolved once a backend has offered its knobs, but bad syntax can be refused now.
    parsed("constraints")?;
    let at_least = |key: &str, least: u64| {
        let read = |item: &Item| {
            u64::try_from(item.integer(constants)?)
                .ok()
                .filter(|n| *n >= least)
                .ok_or_else(|| item.error(format!("`{key}` is at least {least}")))
        };
        search.get(key).map(read).transpose()
    };
    Ok(SearchDefaults {
        backend: search
            .get("backend")
            .map(|item| item.text().map(str::to_lowercase))
            .transpose()?,
        strategy: search
            .get("strategy")
            .map(Item::text)
            .transpose()?
            .map(str::to_lowercase),
        budget: at_least("budget", 1)?,
        minimize: parsed("minimize")?,
        maximize: parsed("maximize")?,
        require: parsed("require")?,
        seed: at_least("seed", 0)?,
        time: search.get("time").map(duration).transpose()?,
        timeout: search.get("timeout").map(duration).transpose()?,
    })
}

/// A key of `[search]` that holds one expression or a list of them.
pub fn expressions<'a>(document: &'a Item, key: &str) -> Result<Vec<&'a Snippet>> {
    let Some(item) = document.get("search").and_then(|search| search.get(key)) else {
        return Ok(Vec::new());
    };
    match &item.data {
        Data::Text(only) => Ok(vec![only]),
        Data::List(items) if items.len() > limits::CONSTRAINTS => Err(item.error(format!(
            "`{key}` has at most {} entries",
            limits::CONSTRAINTS
        ))),
        Data::List(items) => items.iter().map(Item::snippet).collect(),
        _ => Err(item.expected("a list of expressions")),
    }
}

/// Text such as `8h`, or a number of seconds.
pub(super) fn duration(item: &Item) -> Result<Duration> {
    let seconds = |seconds: f64| Duration::try_from_secs_f64(seconds).ok();
    let duration = match &item.data {
        Data::Scalar(value) => value.as_number().and_then(seconds),
        Data::Text(snippet) => snippet
            .text
            .trim()
            .parse()
            .map_or_else(|_| humantime::parse_duration(&snippet.text).ok(), seconds),
        _ => None,
    };
    duration
        .filter(|duration| !duration.is_zero())
        .ok_or_else(|| {
            item.error("expected a duration above zero")
                .with_help("write one such as \"30s\", \"10m\" or \"8h\"")
        })
}

pub fn backends(document: &Item) -> Result<BTreeMap<String, BackendSettings>> {
    if let Some(item) = document.get("backend").filter(|item| item.text().is_ok()) {
        return Err(item
            .expected("tables such as [backend.cpu]")
            .with_help("the default backend is `backend` in [search]"));
    }
    let mut backends = BTreeMap::new();
    for (key, table) in document.section("backend")? {
        let name = key.text.to_lowercase();
        table.entries()?;
        let compiler = table
            .get("compiler")
            .map(Item::text)
            .transpose()?
            .map(String::from);
        let flags = table.get("flags").map_or(Ok(Vec::new()), flags)?;
        let device = table.optional("device", device)?;
        let arch = table.optional("arch", |item| item.text().map(String::from))?;
        if backends
            .insert(
                name,
                BackendSettings {
                    job: JobSettings::read(table)?,
                    fpga: fpga::read(table)?,
                    compiler,
                    flags,
                    device,
                    arch,
                },
            )
            .is_some()
        {
            return Err(Error::at(&key.span, "this backend already has a table"));
        }
    }
    Ok(backends)
}

fn device(item: &Item) -> Result<String> {
    match &item.data {
        Data::Scalar(number) => Ok(number.to_string()),
        Data::List(items) if !items.is_empty() => Ok(items
            .iter()
            .map(device)
            .collect::<Result<Vec<_>>>()?
            .join(",")),
        _ => item.text().map(String::from),
    }
}

pub(super) fn flags(item: &Item) -> Result<Vec<String>> {
    match &item.data {
        Data::List(items) => items
            .iter()
            .map(|flag| flag.text().map(String::from))
            .collect(),
        Data::Text(snippet) if !snippet.text.contains(['"', '\'', '\\']) => {
            Ok(snippet.text.split_whitespace().map(String::from).collect())
        }
        _ => Err(item
            .expected("a list of arguments")
            .with_help("write `flags = [\"-O3\", \"-g\"]`")),
    }
}
