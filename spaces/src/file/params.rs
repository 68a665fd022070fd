//! `[params]`: the values that replace a backend's defaults.

use super::document::{Data, Item};
use crate::error::Result;
use crate::formula::Constants;
use crate::space::{Offer, conform, targets};
use crate::syntax::Word;
use crate::{Knob, Value};

type Entries<'a> = Vec<&'a (Word, Item)>;

/// The entries of `[params]`, and those of `[params.BACKEND]`.
pub fn layers<'a>(document: &'a Item, backend: &str) -> Result<(Entries<'a>, Entries<'a>)> {
    let (tables, shared): (Vec<_>, Vec<_>) = document
        .section("params")?
        .iter()
        .partition(|(_, item)| item.entries().is_ok());
    let own = tables
        .iter()
        .filter(|(key, _)| key.text.eq_ignore_ascii_case(backend))
        .flat_map(|(_, table)| table.entries().unwrap_or_default());
    Ok((shared, own.collect()))
}

/// The offered knobs, with the file's values. A backend's own table wins, and within a table a full name wins.
pub fn knobs(document: &Item, offer: &Offer, constants: &Constants) -> Result<Vec<Knob>> {
    let (shared, own) = layers(document, &offer.backend)?;
    let mut knobs = offer.knobs.clone();
    for mut entries in [shared, own] {
        entries.sort_by_key(|(key, _)| offer.knobs.iter().any(|knob| knob.name == key.text));
        for (key, item) in entries {
            for target in targets(offer, &key.text).map_err(|error| error.or_at(&key.span))? {
                let values = values(item, &offer.knobs[target], constants)
                    .map_err(|error| error.or_at(&item.span))?;
                if values.is_empty() {
                    return Err(item
                        .error(format!("`{}` has no values", key.text))
                        .with_help("give at least one, or remove the line to keep the defaults"));
                }
                knobs[target] = Knob::new(&offer.knobs[target].name, values);
            }
        }
    }
    Ok(knobs)
}

fn values(item: &Item, offered: &Knob, constants: &Constants) -> Result<Vec<Value>> {
    let values = match &item.data {
        Data::List(items) => items
            .iter()
            .map(|item| value(item, offered, constants))
            .collect::<Result<_>>()?,
        _ => match value(item, offered, constants)? {
            Value::List(values) => values,
            only => vec![only],
        },
    };
    // For a knob whose values are lists, a flat list is one value.
    let is_list = |value: &Value| matches!(value, Value::List(_));
    let flat =
        offered.values.iter().all(is_list) && !values.is_empty() && !values.iter().any(is_list);
    let values = if flat {
        vec![Value::List(values)]
    } else {
        values
    };
    values
        .into_iter()
        .map(|value| conform(value, offered))
        .collect()
}

/// Text is a value if the knob takes text and it is not plainly an expression.
fn value(item: &Item, offered: &Knob, constants: &Constants) -> Result<Value> {
    let offered_words = || {
        offered
            .values
            .iter()
            .flat_map(Value::leaves)
            .filter_map(Value::as_text)
    };
    let is_word = |text: &str| {
        offered_words().any(|word| word == text)
            || !(text.contains(['[', '(', '\'', '"']) || constants.contains_key(text))
    };
    match &item.data {
        Data::Text(snippet) if offered_words().next().is_some() && is_word(&snippet.text) => {
            Ok(Value::Text(snippet.text.clone()))
        }
        Data::List(items) => items
            .iter()
            .map(|item| value(item, offered, constants))
            .collect::<Result<_>>()
            .map(Value::List),
        _ => item.evaluate(constants),
    }
}
