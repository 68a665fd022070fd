//! Another tuner's figures: their units, and which of them decides the winner.

use regex::Regex;
use serde_json::Value;

use super::Hints;
use crate::{Attempt, Object, Status};

/// Old versions of Kernel Tuner gave a failed trial this time.
const FAILED_TIME: f64 = 1e20;
/// The names of objectives that leave no doubt which way is better.
const LESS_IS_BETTER: &str = r"(?i)^(\w+[_ ])?(time|duration|latency|energy|joules|cost|loss)$";
const MORE_IS_BETTER: &str =
    r"(?i)^(fitness|throughput|bandwidth|[kmgt]?flops?(/[swj])?|[kmgt]i?b/s)$";

/// A unit of time, by how many of it make a second.
#[derive(Clone, Copy)]
pub(super) struct Unit(f64);

impl Unit {
    pub const MILLISECONDS: Self = Self(1e3);

    /// Published files also write `miliseconds`.
    pub fn named(name: &str) -> Option<Self> {
        Some(Self(
            match name.trim().to_lowercase().trim_end_matches('s') {
                "" if !name.trim().is_empty() => 1.0,
                "sec" | "second" => 1.0,
                "m" | "msec" | "millisecond" | "milisecond" => 1e3,
                "u" | "µ" | "μ" | "usec" | "microsecond" => 1e6,
                "n" | "nsec" | "nanosecond" => 1e9,
                _ => return None,
            },
        ))
        .filter(|_| name.trim().len() > 1 || name.trim().eq_ignore_ascii_case("s"))
    }

    /// The first that is stated.
    pub fn first_of<'a>(
        names: impl IntoIterator<Item = Option<&'a str>>,
    ) -> Result<Option<Self>, String> {
        let stated = names
            .into_iter()
            .flatten()
            .find(|name| !name.trim().is_empty());
        stated
            .map(|name| Self::named(name).ok_or_else(|| format!("unknown unit of time `{name}`")))
            .transpose()
    }
}

/// A figure, with its unit if that is known.
pub(super) type Stated<'a> = Option<(&'a Value, Option<Unit>)>;

pub(super) fn number(value: &Value) -> Option<f64> {
    value
        .as_f64()
        .or_else(|| value.as_str()?.trim().parse().ok())
}

/// A knob's value, where the file's writer may have put a number in quotes, or a point after a whole one.
pub(super) fn plainest(value: &Value) -> Value {
    let unquoted = value
        .as_str()
        .and_then(|text| serde_json::from_str(text).ok());
    let value = unquoted
        .filter(|value: &Value| value.is_number() || value.is_boolean())
        .unwrap_or(value.clone());
    match value.as_f64() {
        Some(x) if x == f64::from(x as i32) => Value::from(x as i32),
        _ => value,
    }
}

pub(super) fn failed(config: Object, status: Status, log: String) -> Attempt {
    Attempt {
        imported: true,
        log: Some(log),
        ..Attempt::new(config, status)
    }
}

/// A trial that its file calls good, if its time can be true. Without a `time`, the mean of the `samples` serves.
pub(super) fn timed(config: Object, time: Stated, samples: Stated) -> Result<Attempt, String> {
    let seconds = |figure: f64, unit: Option<Unit>| {
        let unit =
            unit.ok_or("the file does not state its unit of time; give it with --time-unit")?;
        Ok::<_, String>(figure / unit.0)
    };
    let each = samples.iter().flat_map(|(list, unit)| {
        let figures = list.as_array().into_iter().flatten().filter_map(number);
        figures.map(|figure| seconds(figure, *unit))
    });
    let samples = each.collect::<Result<Vec<_>, _>>()?;
    let (figure, unit) = match time {
        Some((time, unit)) => (number(time), unit),
        None if samples.is_empty() => {
            return Ok(Attempt {
                imported: true,
                ..Attempt::new(config, Status::Ok)
            });
        }
        None => (
            Some(samples.iter().sum::<f64>() / samples.len() as f64),
            Some(Unit(1.0)),
        ),
    };
    let Some(figure) = figure.filter(|figure| *figure > 0.0 && *figure < FAILED_TIME) else {
        let time = time.map_or(Value::from(samples), |time| time.0.clone());
        return Ok(failed(
            config,
            Status::RunFailed,
            format!("its time is {time}"),
        ));
    };
    let seconds = Some(seconds(figure, unit)?);
    Ok(Attempt {
        seconds,
        samples,
        imported: true,
        ..Attempt::new(config, Status::Ok)
    })
}

/// What a file's trials are ranked by.
pub(super) enum Goal {
    Time,
    Least(String),
    Most(String),
}

impl Goal {
    /// The user's, else the file's `objective`. One that does not say which way is better gives way to the time.
    pub fn of(
        objective: Option<&str>,
        attempts: &[Attempt],
        hints: &Hints,
    ) -> Result<Self, String> {
        let good = || {
            attempts
                .iter()
                .filter(|attempt| attempt.status == Status::Ok)
        };
        let has = |name: &str| good().any(|attempt| attempt.metrics.contains_key(name));
        let has_times = good().any(|attempt| attempt.seconds.is_some());
        match (&hints.minimize, &hints.maximize) {
            (Some(name), _) if ["time", "seconds"].contains(&name.as_str()) => {
                return Ok(Self::Time);
            }
            (Some(name), _) | (_, Some(name)) if !has(name) => {
                return Err(format!("no trial has the figure `{name}`"));
            }
            (Some(name), _) => return Ok(Self::Least(name.clone())),
            (_, Some(name)) => return Ok(Self::Most(name.clone())),
            _ => {}
        }
        let Some(name) = objective.filter(|name| has(name)) else {
            return Ok(Self::Time);
        };
        let says = |pattern| {
            Regex::new(pattern).expect("it is valid").is_match(name) && !name.contains("per_")
        };
        match (says(LESS_IS_BETTER), says(MORE_IS_BETTER)) {
            (true, false) => Ok(Self::Least(name.into())),
            (false, true) => Ok(Self::Most(name.into())),
            _ if has_times => Ok(Self::Time),
            _ => Err(format!(
                "it does not say whether more `{name}` is better; give --minimize or --maximize with that name"
            )),
        }
    }

    /// As a search's objective would read.
    pub fn fact(&self) -> Option<String> {
        match self {
            Self::Time => None,
            Self::Least(name) => Some(format!("minimize {name}")),
            Self::Most(name) => Some(format!("maximize {name}")),
        }
    }

    /// Scores a good trial, or fails it for want of the figure.
    pub fn judge(&self, attempt: Attempt) -> Attempt {
        let metric = |name: &String| {
            attempt
                .metrics
                .get(name)
                .copied()
                .filter(|x| x.abs() < FAILED_TIME)
        };
        let (name, score) = match self {
            _ if attempt.status != Status::Ok => return attempt,
            Self::Time => ("time", attempt.seconds),
            Self::Least(name) => (name.as_str(), metric(name)),
            Self::Most(name) => (name.as_str(), metric(name).map(|x| -x)),
        };
        match score {
            Some(_) => Attempt { score, ..attempt },
            None => failed(
                attempt.config,
                Status::RunFailed,
                format!("its {name} is missing"),
            ),
        }
    }
}
