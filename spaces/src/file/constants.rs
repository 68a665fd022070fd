//! `[sizes]`, `[constants]` and `--set`.

use std::collections::BTreeMap;
use std::str::FromStr;

use super::document::{Item, whole};
use crate::error::Result;
use crate::formula::{Constants, Scope};
use crate::syntax::{Snippet, Word, parse_expression};
use crate::{Error, Value, limits, names, suggest};

/// A size given on the command line, as in `N=512`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Override {
    /// The size's name.
    pub name: String,
    /// What replaces the file's value.
    pub value: i64,
}

impl Override {
    /// Sets the size `name` to `value`.
    pub fn new(name: impl Into<String>, value: i64) -> Self {
        Self {
            name: name.into(),
            value,
        }
    }
}

impl FromStr for Override {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let (name, value) = text
            .split_once('=')
            .ok_or_else(|| Error::new("expected a size and its value, as in `N=512`"))?;
        let value = parse_expression(&Snippet::loose(value))
            .and_then(|node| whole(&Scope::of(&Constants::new()).evaluate(&node)?));
        let value = value.map_err(|error| {
            error
                .placed(None)
                .reworded(|cause| format!("`{}` needs an integer: {cause}", name.trim()))
        })?;
        Ok(Self::new(name.trim(), value))
    }
}

/// The sizes, and then sizes and constants together.
pub fn read(document: &Item, overrides: &[Override]) -> Result<(BTreeMap<String, i64>, Constants)> {
    let declared = document.section("sizes")?;
    let names = || declared.iter().map(|(key, _)| key.text.as_str());
    if let Some(unknown) = overrides
        .iter()
        .find(|set| names().all(|name| name != set.name))
    {
        return Err(Error::new(format!(
            "`--set` names `{}`, which is not in [sizes]",
            unknown.name
        ))
        .with_help(suggest(&unknown.name, names())));
    }
    let (mut sizes, mut constants) = (BTreeMap::new(), Constants::new());
    for (key, item) in declared {
        check_new(key, &constants)?;
        let size = match overrides.iter().rfind(|set| set.name == key.text) {
            Some(set) => set.value,
            None => item.integer(&constants)?,
        };
        sizes.insert(key.text.clone(), size);
        constants.insert(key.text.clone(), Value::Int(size));
    }
    let mut entries = 0;
    for (key, item) in document.section("constants")? {
        check_new(key, &constants)?;
        let value =
            numeric(&item.evaluate_any(&constants)?).map_err(|error| error.or_at(&item.span))?;
        entries += value.weight();
        if entries > limits::LIST_WORK {
            return Err(item.error(format!(
                "the constant lists have more than {} entries in all",
                limits::LIST_WORK
            )));
        }
        constants.insert(key.text.clone(), value);
    }
    Ok((sizes, constants))
}

/// Refuses a name that is unsafe, or that a size or constant has.
pub fn check_new(key: &Word, constants: &Constants) -> Result<()> {
    names::check(&key.text, &key.span)?;
    check_unused(key, constants)
}

/// Refuses a name that a size or constant has.
pub fn check_unused(key: &Word, constants: &Constants) -> Result<()> {
    match constants.contains_key(&key.text) {
        true => Err(Error::at(
            &key.span,
            format!("`{}` is already a size or a constant", key.text),
        )
        .with_help("rename one of them")),
        false => Ok(()),
    }
}

/// A number, or a rectangular list whose entries are all floats if any one is.
fn numeric(value: &Value) -> Result<Value> {
    fn uniform(value: &Value, shape: &[usize], floats: bool) -> Result<Value> {
        match (value, shape) {
            (Value::List(items), _) if items.is_empty() => {
                Err(Error::new("a constant list cannot be empty"))
            }
            (Value::List(items), [length, inner @ ..]) if items.len() == *length => items
                .iter()
                .map(|item| uniform(item, inner, floats))
                .collect::<Result<_>>()
                .map(Value::List),
            (Value::Text(_), _) => Err(Error::new(
                "a constant is a number or a list of numbers, and this holds text",
            )),
            (Value::Int(n), []) if !floats => Ok(Value::Int(*n)),
            (Value::Bool(on), []) if !floats => Ok(Value::Int((*on).into())),
            (_, []) if let Some(x) = value.as_number() => Ok(Value::Float(x)),
            _ => Err(
                Error::new("the rows of this list differ in length or depth")
                    .with_help("pad the short rows with zeros"),
            ),
        }
    }
    let shape = value.shape();
    if shape.len() > limits::RANK {
        return Err(Error::new(format!(
            "a constant list is nested at most {} deep",
            limits::RANK
        )));
    }
    uniform(
        value,
        &shape,
        value
            .leaves()
            .iter()
            .any(|leaf| matches!(leaf, Value::Float(_))),
    )
}
