//! The knobs that a generator offers, and the spellings that every target shares.

mod guess;

use std::collections::BTreeMap;

use spaces::program::Statement;
use spaces::{Config, Knob, Value};

use crate::graph::{Family, Fusion, Outline};
pub use guess::Rated;

/// The values of `fuse_<name>` for a temporary, and for an array.
const TEMPORARY_FUSIONS: [(&str, Fusion); 3] = [
    ("inline", Fusion::Cell),
    ("tile", Fusion::Tile),
    ("store", Fusion::Apart),
];
const ARRAY_FUSIONS: [(&str, Fusion); 3] = [
    ("cell", Fusion::Cell),
    ("tile", Fusion::Tile),
    ("separate", Fusion::Apart),
];

/// What a knob may be set to, beyond its default values.
#[derive(Clone, Debug)]
pub enum Allowed {
    Between(i64, i64),
    OneOf(Vec<Value>),
    /// The family's indices in any order.
    Order(Vec<String>),
}

/// The knobs, in the order that they are shown.
#[derive(Clone, Debug, Default)]
pub struct Catalogue {
    pub knobs: Vec<Knob>,
    pub allowed: BTreeMap<String, Allowed>,
    /// A short form, and the knobs that it sets.
    pub aliases: BTreeMap<String, Vec<String>>,
}

impl Catalogue {
    pub fn check(&self, knob: &str, value: &Value) -> Result<(), String> {
        let wanted = match (self.allowed.get(knob), value) {
            (None, _) => return Err(format!("`{knob}` is not a knob of this program")),
            (Some(Allowed::Between(least, most)), _) => match value.as_int() {
                Some(number) if (*least..=*most).contains(&number) => return Ok(()),
                _ => format!("a whole number from {least} to {most}"),
            },
            (Some(Allowed::OneOf(values)), _) if values.contains(value) => return Ok(()),
            (Some(Allowed::OneOf(values)), _) => format!(
                "one of {}",
                values
                    .iter()
                    .map(Value::to_string)
                    .collect::<Vec<_>>()
                    .join(", ")
            ),
            (Some(Allowed::Order(indices)), Value::List(order))
                if order.len() == indices.len()
                    && indices
                        .iter()
                        .all(|index| order.contains(&index.as_str().into())) =>
            {
                return Ok(());
            }
            (Some(Allowed::Order(indices)), _) => {
                format!("a list of {} in any order", indices.join(", "))
            }
        };
        Err(format!("`{knob}` cannot be {value}: it takes {wanted}"))
    }

    pub fn add(&mut self, name: String, values: Vec<Value>, allowed: Allowed) {
        // Labels and indices may hold underscores, so two knobs can come out alike. They then move together.
        if self.allowed.insert(name.clone(), allowed).is_none() {
            self.knobs.push(Knob::new(name, values));
        }
    }

    pub fn numbers(&mut self, name: String, mut values: Vec<i64>, least: i64, most: i64) {
        values.sort();
        values.dedup();
        self.add(
            name,
            values.into_iter().map(Value::from).collect(),
            Allowed::Between(least, most),
        );
    }

    pub fn choice<V: Into<Value> + Clone>(&mut self, name: String, offered: &[V], allowed: &[V]) {
        let values = |list: &[V]| list.iter().cloned().map(Into::into).collect();
        self.add(name, values(offered), Allowed::OneOf(values(allowed)));
    }

    /// The name of a family's knob, noting its short form.
    pub fn name(&mut self, family: &Family, kind: &str, index: &str) -> String {
        let name = family.knob(kind, index);
        if !family.label.is_empty() {
            let short = Family {
                label: String::new(),
                ..family.clone()
            }
            .knob(kind, index);
            self.aliases.entry(short).or_default().push(name.clone());
        }
        name
    }

    /// A `fuse_` knob for each statement that has a choice among [`Outline::legal_fusions`].
    pub fn add_fusions(&mut self, outline: &Outline, legal: &[Vec<Fusion>]) {
        for (statement, legal) in outline.pipeline.program.statements.iter().zip(legal) {
            let spellings = spellings(statement);
            let offered = spellings
                .iter()
                .filter(|spelling| legal.contains(&spelling.1));
            let offered: Vec<&str> = offered.map(|spelling| spelling.0).collect();
            if !offered.is_empty() {
                let allowed = spellings.map(|spelling| spelling.0);
                self.choice(fuse_knob(statement), &offered, &allowed);
            }
        }
    }

    /// Drops the short forms that a knob has taken as its name.
    pub fn finished(mut self) -> Self {
        self.aliases
            .retain(|short, _| !self.allowed.contains_key(short));
        self
    }

    /// Whether a configuration gives every knob a value that it can take, and sets nothing else.
    pub fn check_all(&self, config: &Config) -> Result<(), String> {
        config
            .0
            .iter()
            .try_for_each(|(knob, value)| self.check(knob, value))?;
        match self
            .knobs
            .iter()
            .find(|knob| config.get(&knob.name).is_none())
        {
            Some(missing) => Err(format!("`{}` has no value", missing.name)),
            None => Ok(()),
        }
    }
}

pub fn fuse_knob(statement: &Statement) -> String {
    format!("fuse_{}", statement.name)
}

fn spellings(statement: &Statement) -> [(&'static str, Fusion); 3] {
    match statement.array {
        Some(_) => ARRAY_FUSIONS,
        None => TEMPORARY_FUSIONS,
    }
}

/// The value of a statement's `fuse_` knob that means `fusion`.
pub fn spell_fusion(statement: &Statement, fusion: Fusion) -> &'static str {
    let found = spellings(statement)
        .into_iter()
        .find(|spelling| spelling.1 == fusion);
    found.map_or("", |spelling| spelling.0)
}

/// Where a configuration places a statement, if it says.
pub fn read_fusion(config: &Config, statement: &Statement) -> Option<Fusion> {
    let word = config.get(&fuse_knob(statement))?.as_text()?;
    let found = spellings(statement)
        .into_iter()
        .find(|spelling| spelling.0 == word);
    found.map(|spelling| spelling.1)
}

/// The powers of two from `least` to `most`, and with `between` the numbers half way up too.
pub fn ladder(least: i64, most: i64, between: bool) -> Vec<i64> {
    let powers = (0..31).map(|exponent| 1 << exponent);
    let rungs = powers.flat_map(|power: i64| {
        [
            Some(power),
            (between && power > 1).then_some(power + power / 2),
        ]
    });
    rungs
        .flatten()
        .filter(|rung| (least..=most.max(1)).contains(rung))
        .collect()
}
