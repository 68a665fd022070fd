//! What the library's calls take and give.

use std::collections::BTreeMap;
use std::fmt;

use crate::search::config_of;

/// One value of a knob.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub enum Value {
    /// A switch.
    Bool(bool),
    /// A size, count or depth.
    Int(i64),
    /// A finite real number.
    Float(f64),
    /// A named alternative.
    Text(String),
    /// An ordering, such as of loops.
    List(Vec<Value>),
}

macro_rules! values_from {
    ($($ty:ty => $variant:ident),*) => {$(
        impl From<$ty> for Value {
            fn from(value: $ty) -> Self {
                Self::$variant(value.into())
            }
        }
    )*};
}

values_from!(bool => Bool, i32 => Int, u32 => Int, i64 => Int, f64 => Float, &str => Text, String => Text);

impl Value {
    fn of(value: &spaces::Value) -> Self {
        match value {
            spaces::Value::Bool(on) => Self::Bool(*on),
            spaces::Value::Int(number) => Self::Int(*number),
            spaces::Value::Float(number) => Self::Float(*number),
            spaces::Value::Text(text) => Self::Text(text.clone()),
            spaces::Value::List(items) => Self::List(items.iter().map(Self::of).collect()),
        }
    }

    /// None if it holds a number that is not finite.
    pub(super) fn internal(&self) -> Option<spaces::Value> {
        Some(match self {
            Self::Bool(on) => spaces::Value::Bool(*on),
            Self::Int(number) => spaces::Value::Int(*number),
            Self::Float(number) => spaces::Value::Float(number.is_finite().then_some(*number)?),
            Self::Text(text) => spaces::Value::Text(text.clone()),
            Self::List(items) => {
                spaces::Value::List(items.iter().map(Self::internal).collect::<Option<_>>()?)
            }
        })
    }
}

/// A value for each knob. It displays as `tune --config` takes it.
///
/// Each getter gives `None` if there is no such knob, or its value is of another kind.
#[derive(Clone, Debug, PartialEq)]
pub struct Config(pub(super) spaces::Config);

impl Config {
    /// The value of an integer knob.
    pub fn int(&self, knob: &str) -> Option<i64> {
        self.0.int(knob)
    }

    /// The value of a knob that takes numbers of any kind.
    pub fn float(&self, knob: &str) -> Option<f64> {
        self.0.get(knob)?.as_number()
    }

    /// The value of a switch.
    pub fn bool(&self, knob: &str) -> Option<bool> {
        match self.0.get(knob)? {
            spaces::Value::Bool(on) => Some(*on),
            _ => None,
        }
    }

    /// The value of a knob that takes text.
    pub fn text(&self, knob: &str) -> Option<&str> {
        self.0.text(knob)
    }

    /// Every knob and its value, by name.
    pub fn iter(&self) -> impl Iterator<Item = (&str, Value)> {
        self.0
            .0
            .iter()
            .map(|(knob, value)| (knob.as_str(), Value::of(value)))
    }
}

impl fmt::Display for Config {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

/// Where a time comes from. Times of different kinds should not be compared.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Evidence {
    /// Timed on the target.
    Measured,
    /// From a vendor tool's report.
    Synthesized,
    /// From a model.
    Estimated,
}

/// A configuration that worked, and how it did.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Trial {
    /// The problem's name.
    pub name: String,
    /// The problem's sizes.
    pub sizes: BTreeMap<String, i64>,
    /// The backend's name.
    pub backend: String,
    /// The device, in words.
    pub device: String,
    /// What was tried.
    pub config: Config,
    /// The time of one run. An imported trial may have none.
    pub seconds: Option<f64>,
    /// The 95% confidence interval of `seconds`, if it was timed again as a leader.
    pub interval: Option<(f64, f64)>,
    /// Where `seconds` comes from.
    pub evidence: Evidence,
    /// Whether the tuner compared its answer with a reference.
    pub checked: bool,
    /// Whether that took in every step and result, and all but a few cells.
    pub fully_checked: bool,
    /// The most that a cell could be off in it, as a share of its array's largest value.
    pub allowance: Option<f64>,
}

impl Trial {
    pub(super) fn of(
        results::Trial {
            setting, attempt, ..
        }: results::Trial,
    ) -> Self {
        Self {
            name: setting.name,
            sizes: setting.sizes,
            backend: setting.backend,
            device: setting.device,
            config: Config(config_of(&attempt.config).unwrap_or_default()),
            seconds: attempt.seconds,
            interval: attempt.interval,
            evidence: match setting.evidence {
                results::Evidence::Measured => Evidence::Measured,
                results::Evidence::Synthesized => Evidence::Synthesized,
                results::Evidence::Estimated => Evidence::Estimated,
            },
            checked: attempt.checked,
            fully_checked: attempt
                .coverage
                .as_ref()
                .is_some_and(|coverage| coverage.full),
            allowance: attempt.coverage.map(|coverage| coverage.allowance),
        }
    }
}

/// Why a call failed. It displays as a message for the user.
pub struct Error(pub(super) crate::error::Error);

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(&self.0, f)
    }
}

/// The same message, since `main` and `unwrap` show this.
impl fmt::Debug for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

impl std::error::Error for Error {}
