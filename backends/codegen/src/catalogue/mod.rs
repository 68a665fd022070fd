//! The knobs that a generator offers, and the spellings that every target shares.

mod guess;
mod kind;

use std::collections::BTreeMap;

use spaces::program::Statement;
use spaces::{Config, Knob, Value};

use crate::Refusal;
use crate::analysis::ProgramAnalysis;
use crate::graph::Fusion;
pub(crate) use guess::Rated;
pub use kind::{Kind, TIME_DEPTH, time_depth};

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
    /// The tiling group's indices in any order.
    Order(Vec<String>),
}

/// The knobs, in the order that they are shown.
#[derive(Clone, Debug, Default)]
pub struct Catalogue {
    pub knobs: Vec<Knob>,
    pub allowed: BTreeMap<String, Allowed>,
    /// A short form, and the knobs that it sets.
    pub aliases: BTreeMap<String, Vec<String>>,
    kinds: BTreeMap<String, Kind>,
}

impl Catalogue {
    pub fn check(&self, knob: &str, value: &Value) -> Result<(), Refusal> {
        let wanted = match (self.allowed.get(knob), value) {
            (None, _) => return Err(refusal!("`{knob}` is not a knob of this program")),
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
        Err(refusal!("`{knob}` cannot be {value}: it takes {wanted}"))
    }

    pub(crate) fn add(&mut self, name: String, values: Vec<Value>, allowed: Allowed) {
        // Labels and indices may hold underscores, so two knobs can come out alike. They then move together.
        if !self.allowed.contains_key(&name) {
            self.allowed.insert(name.clone(), allowed);
            self.knobs.push(Knob::new(name, values));
        }
    }

    /// A knob that is there already gains these values.
    pub(crate) fn numbers(&mut self, name: String, mut values: Vec<i64>, least: i64, most: i64) {
        let known = self.knobs.iter_mut().find(|knob| knob.name == name);
        values.extend(
            known
                .iter()
                .flat_map(|knob| &knob.values)
                .filter_map(Value::as_int),
        );
        values.sort();
        values.dedup();
        let values = values.into_iter().map(Value::from).collect();
        match known {
            Some(knob) if knob.values[0].as_int().is_some() => knob.values = values,
            _ => self.add(name, values, Allowed::Between(least, most)),
        }
    }

    pub(crate) fn choice<V: Into<Value> + Clone>(
        &mut self,
        name: String,
        offered: &[V],
        allowed: &[V],
    ) {
        let values = |list: &[V]| list.iter().cloned().map(Into::into).collect();
        self.add(name, values(offered), Allowed::OneOf(values(allowed)));
    }

    pub fn kind(&self, knob: &str) -> Kind {
        self.kinds.get(knob).copied().unwrap_or(Kind::Other)
    }

    /// The name of a knob that is about to be added, noting its kind and its short form.
    pub(crate) fn name(&mut self, kind: Kind, label: &str, index: &str) -> String {
        let name = kind.knob(label, index);
        if !label.is_empty() && !self.kinds.contains_key(&name) {
            self.aliases
                .entry(kind.knob("", index))
                .or_default()
                .push(name.clone());
        }
        self.kinds.insert(name.clone(), kind);
        name
    }

    /// Offers these numbers of steps for a tile to carry, and allows up to `most`.
    pub(crate) fn add_time_depths(&mut self, depths: Vec<i64>, most: i64) {
        let name = self.name(Kind::TimeDepth, "", "");
        self.numbers(name, depths, 1, most);
    }

    /// A `fuse_` knob for each statement that has a choice among [`ProgramAnalysis::legal_fusions`].
    pub(crate) fn add_fusions(&mut self, analysis: &ProgramAnalysis, legal: &[Vec<Fusion>]) {
        for (statement, legal) in analysis.pipeline.program.statements.iter().zip(legal) {
            let spellings = spellings(statement);
            let offered = spellings
                .iter()
                .filter(|spelling| legal.contains(&spelling.1));
            let offered: Vec<&str> = offered.map(|spelling| spelling.0).collect();
            if !offered.is_empty() {
                let allowed = spellings.map(|spelling| spelling.0);
                let name = self.name(Kind::Fusion, "", &statement.name);
                self.choice(name, &offered, &allowed);
            }
        }
    }

    /// Adds all of another's knobs after its own.
    pub(crate) fn append(&mut self, other: Self) {
        self.knobs.extend(other.knobs);
        self.kinds.extend(other.kinds);
        self.allowed.extend(other.allowed);
        self.aliases.extend(other.aliases);
    }

    /// Adds another's knobs under other names, but for those that it has already.
    pub(crate) fn adopt(&mut self, other: &Self, rename: impl Fn(&str) -> String) {
        for knob in &other.knobs {
            self.add(
                rename(&knob.name),
                knob.values.clone(),
                other.allowed[&knob.name].clone(),
            );
            self.kinds
                .insert(rename(&knob.name), other.kind(&knob.name));
        }
        for (short, knobs) in &other.aliases {
            self.aliases
                .entry(rename(short))
                .or_default()
                .extend(knobs.iter().map(|knob| rename(knob)));
        }
    }

    /// Drops the short forms that a knob has taken as its name.
    pub(crate) fn finished(mut self) -> Self {
        self.aliases
            .retain(|short, _| !self.allowed.contains_key(short));
        self
    }

    /// Whether a configuration gives every knob a value that it can take, and sets nothing else.
    pub fn check_all(&self, config: &Config) -> Result<(), Refusal> {
        config
            .0
            .iter()
            .try_for_each(|(knob, value)| self.check(knob, value))?;
        match self
            .knobs
            .iter()
            .find(|knob| config.get(&knob.name).is_none())
        {
            Some(missing) => Err(refusal!("`{}` has no value", missing.name)),
            None => Ok(()),
        }
    }
}

pub(crate) fn fuse_knob(statement: &Statement) -> String {
    Kind::Fusion.knob("", &statement.name)
}

fn spellings(statement: &Statement) -> [(&'static str, Fusion); 3] {
    match statement.array {
        Some(_) => ARRAY_FUSIONS,
        None => TEMPORARY_FUSIONS,
    }
}

/// The value of a statement's `fuse_` knob that means `fusion`.
pub(crate) fn spell_fusion(statement: &Statement, fusion: Fusion) -> &'static str {
    let found = spellings(statement)
        .into_iter()
        .find(|spelling| spelling.1 == fusion);
    found.map_or("", |spelling| spelling.0)
}

/// Where a configuration places a statement, if it says.
pub(crate) fn read_fusion(config: &Config, statement: &Statement) -> Option<Fusion> {
    let word = config.get(&fuse_knob(statement))?.as_text()?;
    let found = spellings(statement)
        .into_iter()
        .find(|spelling| spelling.0 == word);
    found.map(|spelling| spelling.1)
}

/// The powers of two from `least` to `most`, and with `between` the numbers half way up too.
pub(crate) fn ladder(least: i64, most: i64, between: bool) -> Vec<i64> {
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
