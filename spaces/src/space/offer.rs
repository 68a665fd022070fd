//! What a backend brings to a search space.

use std::sync::Arc;

use crate::error::Result;
use crate::formula::Number;
use crate::{Config, Error, Knob, Value, suggest};

/// A backend's own test of a configuration. An error says why it is not valid.
pub type Test = Arc<dyn Fn(&Config) -> Result<(), String> + Send + Sync>;

/// A backend's knobs for one problem on one device.
#[derive(Clone, Default)]
pub struct Offer {
    /// Picks `[params.BACKEND]`.
    pub backend: String,
    /// With their default values.
    pub knobs: Vec<Knob>,
    /// Short forms, each with the knobs that it sets.
    pub aliases: Vec<(String, Vec<String>)>,
    /// Facts about the device that expressions may name.
    pub limits: Vec<(String, i64)>,
    /// It sees any value of the same kind as a default one.
    pub test: Option<Test>,
    /// Whether that takes nearer a millisecond than a few microseconds.
    pub test_is_slow: bool,
    /// Configurations that should pass the test. They keep a space usable where few others do.
    pub starts: Vec<Config>,
}

/// The places of the knobs that a name sets.
pub fn targets(offer: &Offer, name: &str) -> Result<Vec<usize>> {
    let place = |name: &str| offer.knobs.iter().position(|knob| knob.name == name);
    match (
        place(name),
        offer.aliases.iter().find(|alias| alias.0 == name),
    ) {
        (Some(place), _) => Ok(vec![place]),
        (None, Some((_, full))) => Ok(full.iter().filter_map(|name| place(name)).collect()),
        (None, None) => {
            let known = offer
                .knobs
                .iter()
                .map(|knob| &knob.name)
                .chain(offer.aliases.iter().map(|alias| &alias.0));
            Err(Error::new(format!("unknown knob `{name}`"))
                .with_help(suggest(name, known.map(String::as_str))))
        }
    }
}

/// Brings a value to a kind that the knob takes, where nothing is lost: `1` for `true`, `2.0` for `2`.
pub fn conform(value: Value, offered: &Knob) -> Result<Value> {
    let whole = Number::of(&value).and_then(Number::whole);
    let switch = whole
        .filter(|n| (0..=1).contains(n))
        .map(|n| Value::Bool(n == 1));
    let spellings = [
        Some(value.clone()),
        whole.map(Value::Int),
        value.as_number().map(Value::Float),
        switch,
    ];
    let taken = |spelling: &Value| {
        offered
            .values
            .iter()
            .any(|default| default.kind() == spelling.kind())
    };
    spellings.into_iter().flatten().find(taken).ok_or_else(|| {
        let defaults: Vec<String> = offered.values.iter().map(Value::to_string).collect();
        Error::new(format!(
            "`{}` takes {}, not `{value}`",
            offered.name,
            offered.values[0].kind()
        ))
        .with_help(match &offered.wide {
            Some(wide) => format!("its values are {wide}"),
            None => format!("its usual values are {}", defaults.join(", ")),
        })
    })
}
