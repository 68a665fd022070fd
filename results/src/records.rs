//! What the store holds. These types are the stored format, apart from those used to tune.

use std::collections::BTreeMap;
use std::fmt;

use rusqlite::ToSql;
use rusqlite::types::{Assign, FromSql, FromSqlError, FromSqlResult, ValueRef};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

/// A JSON object with sorted keys, so that equal objects have equal text.
pub type Object = BTreeMap<String, serde_json::Value>;
/// Named pieces of text, such as `compiler` and its version.
pub type Facts = BTreeMap<String, String>;
/// The row of a [`ResultKey`].
pub type SettingId = i64;
/// The row of a [`Run`].
pub type RunId = i64;
/// The row of a [`Trial`].
pub type TrialId = i64;

/// An enum that is one word in SQL, in JSON and on the screen.
macro_rules! words {
    ($(#[$doc:meta])* $name:ident { $($(#[$about:meta])* $variant:ident = $word:literal,)* }) => {
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
        pub enum $name {
            $($(#[$about])* #[serde(rename = $word)] $variant,)*
        }

        impl fmt::Display for $name {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.pad(match self { $(Self::$variant => $word,)* })
            }
        }

        impl std::str::FromStr for $name {
            type Err = String;

            fn from_str(word: &str) -> Result<Self, String> {
                match word.to_lowercase().as_str() {
                    $($word => Ok(Self::$variant),)*
                    _ => Err(format!("expected one of {}", [$($word),*].join(", "))),
                }
            }
        }

        impl ToSql for $name {
            fn to_sql(&self, slot: Assign) -> rusqlite::Result<()> {
                self.to_string().to_sql(slot)
            }
        }

        impl FromSql for $name {
            fn column_result(value: ValueRef<'_>) -> FromSqlResult<Self> {
                match value.as_str()? {
                    $($word => Ok(Self::$variant),)*
                    _ => Err(FromSqlError::InvalidType),
                }
            }
        }
    };
}

words! {
    /// How a trial ended.
    Status {
        /// It ran, and passed whatever check there was.
        Ok = "ok",
        /// A run of a few steps showed a clear loser, so it has no time and no check.
        Pruned = "pruned",
        /// Its answer differs from the reference.
        Wrong = "wrong",
        /// It did not compile.
        BuildFailed = "build_failed",
        /// It crashed or reported an error.
        RunFailed = "run_failed",
        /// A build or run passed its deadline.
        Timeout = "timeout",
        /// The device cannot hold it.
        Infeasible = "infeasible",
    }
}

words! {
    /// Where a figure comes from. Different kinds are never ranked together.
    Evidence {
        /// Timed on the target.
        Measured = "measured",
        /// From a vendor tool's report.
        Synthesized = "synthesized",
        /// From our model.
        Estimated = "estimated",
    }
}

/// The key of a result, but for its configuration.
#[derive(Clone, Debug, Serialize)]
pub struct ResultKey {
    /// The problem's name.
    pub name: String,
    /// The backend's name.
    pub backend: String,
    /// The device, in words.
    pub device: String,
    /// The problem's sizes.
    pub sizes: BTreeMap<String, i64>,
    /// Where its figures come from.
    pub evidence: Evidence,
    /// All else that results depend on: program, input data, rules, compiler, flags.
    pub facts: Facts,
    /// Where its space file lay in the latest search. No part of the key.
    pub file: Option<String>,
}

impl PartialEq for ResultKey {
    fn eq(&self, other: &Self) -> bool {
        (&self.name, &self.backend, &self.device, self.evidence)
            == (&other.name, &other.backend, &other.device, other.evidence)
            && (&self.sizes, &self.facts) == (&other.sizes, &other.facts)
    }
}

/// One invocation of the search.
#[derive(Clone, Debug, Default)]
pub struct Run {
    /// The strategy's name.
    pub strategy: String,
    /// The strategy's seed.
    pub seed: u64,
    /// The space file, as it was then.
    pub space_text: String,
    /// Circumstances that are no part of the key, such as the host's name.
    pub environment: Facts,
    /// What else it takes to lay the space out again, without the device.
    pub context: Option<serde_json::Value>,
}

/// What came of trying one configuration.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Attempt {
    /// A value for each knob.
    pub config: Object,
    /// How it ended.
    pub status: Status,
    /// The time of one run, taken from the latest final if it reached one.
    pub seconds: Option<f64>,
    /// The 95% confidence interval of `seconds`.
    pub interval: Option<(f64, f64)>,
    /// What the strategy was told, where lower is better. A final does not change it.
    pub score: Option<f64>,
    /// The times taken during the search.
    pub samples: Vec<f64>,
    /// Other figures, by name.
    pub metrics: BTreeMap<String, f64>,
    /// Whether its answer was compared with a reference.
    pub checked: bool,
    /// How much that showed, if `tune` itself made the comparison.
    pub coverage: Option<Coverage>,
    /// Whether it was given up as a clear loser.
    pub cut_short: bool,
    /// Whether another tuner measured it.
    pub imported: bool,
    /// A hash of its source.
    pub code: Option<String>,
    /// The trial with the same source whose measurement it shares.
    pub same_as: Option<TrialId>,
    /// Why it failed.
    pub log: Option<String>,
    /// The seconds that it took to build, check and time it.
    pub effort: Option<f64>,
}

impl Attempt {
    /// An attempt with no figures.
    pub fn new(config: Object, status: Status) -> Self {
        Self {
            config,
            status,
            seconds: None,
            interval: None,
            score: None,
            samples: Vec::new(),
            metrics: BTreeMap::new(),
            checked: false,
            coverage: None,
            cut_short: false,
            imported: false,
            code: None,
            same_as: None,
            log: None,
            effort: None,
        }
    }
}

/// What an answer was compared in, and how closely.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Coverage {
    /// Whether it took in every step, every result and all but a few cells.
    pub full: bool,
    /// The most that a cell could be off, as a share of its array's largest value.
    pub allowance: f64,
    /// How many steps a timed run takes, for a program with steps.
    pub steps: Option<u64>,
    /// How many the longest checked run took.
    pub checked_steps: Option<u64>,
    /// How many cells that run had.
    pub cells: u64,
    /// How many of them rounding alone can change beyond recognition. `allowance` is of the others.
    pub open_cells: u64,
    /// The results that had no reference.
    pub unchecked: Vec<String>,
    /// Whether it also ran on data that hides no term of a long sum.
    pub exact_sums: bool,
}

/// A stored attempt, in the shape that `--json` prints.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Trial {
    /// Grows in the order that trials were stored.
    pub id: TrialId,
    /// Where it was tried.
    #[serde(flatten)]
    pub setting: ResultKey,
    /// What came of it.
    #[serde(flatten)]
    pub attempt: Attempt,
    /// The times taken in its latest final.
    pub final_samples: Option<Vec<f64>>,
    /// When it ended, in UTC.
    pub finished: String,
}

/// A fresh, interleaved comparison of the leaders.
#[derive(Clone, Debug, PartialEq)]
pub struct Final {
    /// Identifies the trials that the leaders were picked from.
    pub field: String,
    /// The plain loop's time in the same comparison.
    pub baseline_seconds: Option<f64>,
    /// The winner first.
    pub placings: Vec<Placing>,
}

/// How one leader did in a final.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Placing {
    /// Which one.
    pub trial: TrialId,
    /// The time of one run.
    pub seconds: f64,
    /// The 95% confidence interval of `seconds`.
    pub interval: Option<(f64, f64)>,
    /// One for each round.
    pub samples: Vec<f64>,
    /// Whether it could not be told from the winner.
    pub tied: bool,
}

/// A column of JSON text.
pub(crate) struct Json<T>(pub T);

impl<T: Serialize> ToSql for Json<T> {
    fn to_sql(&self, slot: Assign) -> rusqlite::Result<()> {
        serde_json::to_string(&self.0)
            .map_err(|error| rusqlite::Error::ToSqlConversionFailure(error.into()))?
            .to_sql(slot)
    }
}

impl<T: DeserializeOwned> FromSql for Json<T> {
    fn column_result(value: ValueRef<'_>) -> FromSqlResult<Self> {
        serde_json::from_str(value.as_str()?)
            .map(Self)
            .map_err(|error| FromSqlError::Other(error.into()))
    }
}
