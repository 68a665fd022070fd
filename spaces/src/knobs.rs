//! Knobs, their values, and one setting of them all.

use std::cmp::Ordering;
use std::collections::BTreeMap;
use std::fmt;
use std::hash::{Hash, Hasher};
use std::str::FromStr;

use serde::{Deserialize, Serialize};

use crate::{Error, Wide};

/// One value that a knob can take.
///
/// Values of different variants are never equal, so `Int(1)` is not `Float(1.0)`.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(
    untagged,
    expecting = "a knob's value is a boolean, a number, text or a list of these"
)]
pub enum Value {
    /// A switch.
    Bool(bool),
    /// A size, count or depth.
    Int(i64),
    /// A finite real number.
    Float(f64),
    /// A named alternative, or any text.
    Text(String),
    /// An ordering, such as of loops.
    List(Vec<Value>),
}

/// Something that may vary, and the values to try.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Knob {
    /// How space files and `--config` spell it.
    pub name: String,
    /// Distinct, and never empty. Of a wide knob, only the first.
    pub values: Vec<Value>,
    /// All its values, if they are too many to list.
    pub wide: Option<Wide>,
}

/// A value for each knob, by name.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(transparent)]
pub struct Config(pub BTreeMap<String, Value>);

impl Value {
    /// The integer, if it is one.
    pub fn as_int(&self) -> Option<i64> {
        match self {
            Self::Int(n) => Some(*n),
            _ => None,
        }
    }

    /// The value as a number, with a switch as 0 or 1.
    pub fn as_number(&self) -> Option<f64> {
        match self {
            Self::Bool(on) => Some(f64::from(*on)),
            Self::Int(n) => Some(*n as f64),
            Self::Float(x) => Some(*x),
            Self::Text(_) | Self::List(_) => None,
        }
    }

    /// The text, if it is text.
    pub fn as_text(&self) -> Option<&str> {
        match self {
            Self::Text(text) => Some(text),
            _ => None,
        }
    }

    /// Reads a value as it is typed on a command line or in a table's cell. Anything unrecognised is text.
    pub fn from_word(word: &str) -> Self {
        let word = word.trim();
        if let Ok(value) = serde_json::from_str(word) {
            return value;
        }
        let inside = |open, close| word.strip_prefix(open)?.strip_suffix(close);
        match (word, inside('[', ']'), inside('\'', '\'')) {
            ("True", ..) => Self::Bool(true),
            ("False", ..) => Self::Bool(false),
            // Only one level, so that brackets cannot nest without limit.
            (_, Some(items), _) if !items.contains('[') => {
                Self::List(split_commas(items).map(Self::from_word).collect())
            }
            (_, _, Some(text)) => Self::Text(text.into()),
            _ => Self::Text(word.into()),
        }
    }

    /// What kind of value it is, for messages.
    pub(crate) fn kind(&self) -> &'static str {
        match self {
            Self::Bool(_) => "true or false",
            Self::Int(_) => "an integer",
            Self::Float(_) => "a real number",
            Self::Text(_) => "text",
            Self::List(_) => "a list",
        }
    }

    /// How many entries a list holds at every depth, or how many bytes a text. A number has none.
    pub(crate) fn weight(&self) -> usize {
        match self {
            Self::List(items) => items.iter().map(|item| item.weight().max(1)).sum(),
            Self::Text(text) => text.len(),
            _ => 0,
        }
    }

    /// The length at each depth of a list, going by first entries.
    pub(crate) fn shape(&self) -> Vec<usize> {
        match self {
            Self::List(items) => [
                vec![items.len()],
                items.first().map(Self::shape).unwrap_or_default(),
            ]
            .concat(),
            _ => Vec::new(),
        }
    }

    /// The values in it that are not lists, in order.
    pub(crate) fn leaves(&self) -> Vec<&Self> {
        match self {
            Self::List(items) => items.iter().flat_map(Self::leaves).collect(),
            _ => vec![self],
        }
    }

    fn variant(&self) -> u8 {
        match self {
            Self::Bool(_) => 0,
            Self::Int(_) => 1,
            Self::Float(_) => 2,
            Self::Text(_) => 3,
            Self::List(_) => 4,
        }
    }
}

impl Ord for Value {
    fn cmp(&self, other: &Self) -> Ordering {
        match (self, other) {
            (Self::Bool(a), Self::Bool(b)) => a.cmp(b),
            (Self::Int(a), Self::Int(b)) => a.cmp(b),
            (Self::Float(a), Self::Float(b)) => a.total_cmp(b),
            (Self::Text(a), Self::Text(b)) => a.cmp(b),
            (Self::List(a), Self::List(b)) => a.cmp(b),
            _ => self.variant().cmp(&other.variant()),
        }
    }
}

impl PartialOrd for Value {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl PartialEq for Value {
    fn eq(&self, other: &Self) -> bool {
        self.cmp(other).is_eq()
    }
}

impl Eq for Value {}

impl Hash for Value {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.variant().hash(state);
        match self {
            Self::Bool(on) => on.hash(state),
            Self::Int(n) => n.hash(state),
            Self::Float(x) => x.to_bits().hash(state),
            Self::Text(text) => text.hash(state),
            Self::List(items) => items.hash(state),
        }
    }
}

/// Writes what [`Value::from_word`] reads back: text is quoted unless it is a plain word.
impl fmt::Display for Value {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let plain = |c: char| c.is_alphanumeric() || "_-+./:".contains(c);
        match self {
            Self::Text(text)
                if !text.is_empty()
                    && text.chars().all(plain)
                    && Self::from_word(text) == *self =>
            {
                f.pad(text)
            }
            _ => f.pad(&serde_json::to_string(self).map_err(|_| fmt::Error)?),
        }
    }
}

impl From<bool> for Value {
    fn from(on: bool) -> Self {
        Self::Bool(on)
    }
}

impl From<i64> for Value {
    fn from(n: i64) -> Self {
        Self::Int(n)
    }
}

impl From<&str> for Value {
    fn from(text: &str) -> Self {
        Self::Text(text.into())
    }
}

impl From<String> for Value {
    fn from(text: String) -> Self {
        Self::Text(text)
    }
}

impl Knob {
    /// A knob with these values, less any repeats.
    pub fn new(name: impl Into<String>, values: impl IntoIterator<Item: Into<Value>>) -> Self {
        let mut seen = std::collections::HashSet::new();
        let values = values
            .into_iter()
            .map(Into::into)
            .filter(|value: &Value| seen.insert(value.clone()));
        Self {
            name: name.into(),
            values: values.collect(),
            wide: None,
        }
    }

    /// A knob with too many values to list.
    pub fn wide(name: impl Into<String>, wide: Wide) -> Self {
        Self {
            name: name.into(),
            values: vec![wide.value(&wide.first())],
            wide: Some(wide),
        }
    }

    /// Whether it has more than one value.
    pub fn varies(&self) -> bool {
        self.values.len() > 1 || self.wide.is_some()
    }
}

impl Config {
    /// The same, with one knob set.
    pub fn with(&self, knob: &str, value: Value) -> Self {
        let mut changed = self.clone();
        changed.0.insert(knob.to_owned(), value);
        changed
    }

    /// A knob's value.
    pub fn get(&self, knob: &str) -> Option<&Value> {
        self.0.get(knob)
    }

    /// A knob's value, if it is an integer.
    pub fn int(&self, knob: &str) -> Option<i64> {
        self.get(knob)?.as_int()
    }

    /// A knob's value, if it is text.
    pub fn text(&self, knob: &str) -> Option<&str> {
        self.get(knob)?.as_text()
    }
}

impl FromIterator<(String, Value)> for Config {
    fn from_iter<I: IntoIterator<Item = (String, Value)>>(settings: I) -> Self {
        Self(settings.into_iter().collect())
    }
}

impl fmt::Display for Config {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let settings: Vec<String> = self
            .0
            .iter()
            .map(|(knob, value)| format!("{knob}={value}"))
            .collect();
        f.pad(&settings.join(","))
    }
}

/// Reads `a=1,b=2` or a JSON object.
impl FromStr for Config {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self, Error> {
        if text.trim_start().starts_with('{') {
            return serde_json::from_str(text).map_err(|cause| {
                Error::new(format!("the configuration is not valid JSON: {cause}"))
            });
        }
        let mut config = Self::default();
        for setting in split_commas(text) {
            let parts = setting
                .split_once('=')
                .filter(|(knob, value)| !knob.trim().is_empty() && !value.trim().is_empty());
            let Some((knob, value)) = parts else {
                return Err(Error::new(format!(
                    "`{}` is not of the form `knob=value`",
                    setting.trim()
                ))
                .with_help("write a configuration as `a=1,b=2` or as a JSON object"));
            };
            if config
                .0
                .insert(knob.trim().into(), Value::from_word(value))
                .is_some()
            {
                return Err(Error::new(format!(
                    "the configuration sets `{}` twice",
                    knob.trim()
                )));
            }
        }
        Ok(config)
    }
}

/// The parts between commas that are outside brackets and quotes, without blank ones.
fn split_commas(text: &str) -> impl Iterator<Item = &str> {
    let (mut depth, mut quote, mut escaped) = (0, None, false);
    let separates = move |c: char| {
        match (quote, c) {
            _ if std::mem::take(&mut escaped) => {}
            (Some('"'), '\\') => escaped = true,
            (Some(open), _) if c == open => quote = None,
            (None, '"' | '\'') => quote = Some(c),
            (None, '[') => depth += 1,
            (None, ']') => depth -= 1,
            (None, ',') => return depth == 0,
            _ => {}
        }
        false
    };
    text.split(separates).filter(|part| !part.trim().is_empty())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn both_spellings_of_a_configuration_agree() {
        let short: Config = "a=1, b=inline,c=[i,j],d=True,e=0.5,f='x, y'"
            .parse()
            .unwrap();
        let json = r#"{"a":1,"b":"inline","c":["i","j"],"d":true,"e":0.5,"f":"x, y"}"#;
        assert_eq!(short, json.parse().unwrap());
        assert_eq!(serde_json::to_string(&short).unwrap(), json);
    }

    #[test]
    fn a_printed_configuration_reads_back() {
        let texts = ["1", "true", "", "a,b=c", "say \"hi\\\", ok", "-O3", "it's"];
        let config: Config = texts
            .iter()
            .enumerate()
            .map(|(n, text)| (format!("k{n}"), Value::from(*text)))
            .collect();
        assert_eq!(config.to_string().parse::<Config>().unwrap(), config);
    }

    #[test]
    fn malformed_configurations_are_refused() {
        for text in ["a", "a=", "=1", "a=1,a=2", "{\"a\":", "{\"a\":null}"] {
            assert!(text.parse::<Config>().is_err(), "{text}");
        }
    }
}
