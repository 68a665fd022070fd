//! `NAME_lookup.h`: the best configurations as a table that C and C++ can search.

use std::collections::BTreeSet;

use results::Trial;
use serde_json::Value;
use spaces::identifier;

use super::{Names, fill};

/// For the winners of one problem.
pub fn lookup_header(winners: &[Trial]) -> (String, String) {
    let name = identifier(&winners[0].setting.name);
    let mut winners: Vec<&Trial> = winners.iter().collect();
    // The first match is returned, so a measurement goes before an estimate.
    winners.sort_by_key(|winner| winner.setting.evidence);
    let sizes: BTreeSet<&String> = winners
        .iter()
        .flat_map(|winner| winner.setting.sizes.keys())
        .collect();
    let knobs: BTreeSet<&String> = winners
        .iter()
        .flat_map(|winner| winner.attempt.config.keys())
        .collect();
    let types: Vec<Type> = knobs
        .iter()
        .map(|knob| {
            Type::of(
                winners
                    .iter()
                    .filter_map(|winner| winner.attempt.config.get(*knob)),
            )
        })
        .collect();

    let mut names = Names::new("device backend evidence seconds", false);
    let size_names: Vec<String> = sizes
        .iter()
        .map(|size| names.claim(&identifier(size)))
        .collect();
    let mut members = String::from_iter(
        size_names
            .iter()
            .map(|size| format!("    long long {size};\n")),
    );
    members += "    /* The knobs. One that a winner lacks is zero. */\n";
    for (knob, ty) in knobs.iter().zip(&types) {
        members += &format!("    {}{};\n", ty.spelling(), names.claim(&identifier(knob)));
    }
    let row = |Trial {
                   setting, attempt, ..
               }: &&Trial| {
        let mut cells = vec![
            quoted(&setting.device),
            quoted(&setting.backend),
            quoted(&setting.evidence.to_string()),
            format!("{:e}", attempt.seconds.unwrap_or(0.0)),
        ];
        cells.extend(
            sizes
                .iter()
                .map(|size| setting.sizes.get(*size).unwrap_or(&0).to_string()),
        );
        cells.extend(knobs.iter().zip(&types).map(|(knob, ty)| {
            attempt
                .config
                .get(*knob)
                .map_or("0".into(), |value| ty.literal(value))
        }));
        format!("    {{{}}},\n", cells.join(", "))
    };
    let each_size =
        |text: &dyn Fn(&String) -> String| String::from_iter(size_names.iter().map(text));
    let values = [
        ("NAME", name.as_str()),
        ("MEMBERS", &members),
        ("ROWS", &String::from_iter(winners.iter().map(row))),
        (
            "PARAMETERS",
            &each_size(&|size| format!(", long long {size}")),
        ),
        ("ARGUMENTS", &each_size(&|size| format!(", {size}"))),
        (
            "RATIOS",
            &each_size(&|size| format!(" * {name}_ratio_(entry_->{size}, {size})")),
        ),
        (
            "EQUAL",
            &each_size(&|size| format!(" && entry_->{size} == {size}")),
        ),
    ];
    (
        format!("{name}_lookup.h"),
        fill(include_str!("templates/lookup.h"), &values),
    )
}

/// The narrowest that holds all of a knob's values.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Type {
    Integer,
    Real,
    Text,
}

impl Type {
    fn of<'a>(values: impl Iterator<Item = &'a Value>) -> Self {
        let of = |value: &Value| match value {
            _ if value.is_boolean() || value.is_i64() => Self::Integer,
            Value::Number(_) => Self::Real,
            _ => Self::Text,
        };
        values.map(of).max().unwrap_or(Self::Integer)
    }

    fn spelling(self) -> &'static str {
        match self {
            Self::Integer => "long long ",
            Self::Real => "double ",
            Self::Text => "const char *",
        }
    }

    fn literal(self, value: &Value) -> String {
        match (self, value) {
            (_, Value::String(text)) => quoted(text),
            (Self::Text, other) => quoted(&other.to_string()),
            (_, Value::Bool(on)) => u8::from(*on).to_string(),
            (Self::Real, number) => format!("{:e}", number.as_f64().unwrap_or_default()),
            (_, number) => number.to_string(),
        }
    }
}

/// A C string. A question mark could start a trigraph.
fn quoted(text: &str) -> String {
    let escaped = |byte: u8| match byte {
        b'"' | b'\\' | b'?' => format!("\\{}", char::from(byte)),
        b' '..=b'~' => char::from(byte).to_string(),
        _ => format!("\\{byte:03o}"),
    };
    format!("\"{}\"", String::from_iter(text.bytes().map(escaped)))
}
