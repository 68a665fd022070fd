//! What `[kernel]` and `[command]` share: knobs that the file itself declares, and placeholders.

use std::path::{Path, PathBuf};

use itertools::Itertools;

use super::constants::check_unused;
use super::document::{Data, Item, finite};
use crate::error::Result;
use crate::formula::{Constants, Number, Scope};
use crate::syntax::{Syntax, Word, named_number, parse_expression};
use crate::template::FOLDER;
use crate::{Error, Expression, Knob, Template, Value, Wide, limits};

/// The orders of more are not listed.
const MOST_PERMUTED: usize = 8;

/// What the entries of the table may name.
pub struct Context<'a> {
    pub constants: &'a Constants,
    pub knobs: Vec<&'a Word>,
    /// Paths count from here.
    pub folder: &'a Path,
}

impl<'a> Context<'a> {
    pub fn new(
        document: &'a Item,
        backend: &str,
        constants: &'a Constants,
        folder: &'a Path,
    ) -> Result<Self> {
        let knobs: Vec<_> = entries(document, backend)?
            .iter()
            .map(|entry| &entry.0)
            .collect();
        for knob in &knobs {
            check_unused(knob, constants)?;
            if knob.text == FOLDER {
                return Err(Error::at(&knob.span, "`{dir}` is the space file's folder")
                    .with_help("give the knob another name"));
            }
        }
        Ok(Self {
            constants,
            knobs,
            folder,
        })
    }

    pub fn template(&self, item: &Item) -> Result<Template> {
        if let Data::Scalar(value) = &item.data {
            return Ok(Template::literal(value.spelt()));
        }
        let names = self
            .knobs
            .iter()
            .map(|knob| &knob.text)
            .chain(self.constants.keys());
        let known: Vec<_> = names.map(String::as_str).chain([FOLDER]).collect();
        Template::parse(item.snippet()?, &known)
    }

    /// A number, or an expression of knobs, sizes and constants.
    pub fn expression(&self, item: &Item) -> Result<Expression> {
        if let Data::Scalar(value) = &item.data {
            return value.to_string().parse();
        }
        let slots: Vec<_> = self
            .knobs
            .iter()
            .map(|knob| knob.text.as_str())
            .zip(0..)
            .collect();
        let scope = Scope {
            constants: self.constants,
            slots: &slots,
        };
        scope.compile(&parse_expression(item.snippet()?)?)?;
        Expression::parse(item.snippet()?)
    }

    pub fn path(&self, item: &Item) -> Result<PathBuf> {
        let text = item.text()?;
        Ok(self
            .folder
            .join(text.strip_prefix("{dir}/").unwrap_or(text)))
    }
}

/// The entries of `[params]`, with those of the backend's own table in place of the shared ones.
pub fn entries<'a>(document: &'a Item, backend: &str) -> Result<Vec<&'a (Word, Item)>> {
    let (shared, own) = super::params::layers(document, backend)?;
    let replaced = |key: &Word| own.iter().any(|entry| entry.0.text == key.text);
    let kept = shared.into_iter().filter(|entry| !replaced(&entry.0));
    Ok(kept.chain(own.iter().copied()).collect())
}

/// The knobs that the file declares, in its order.
pub fn knobs(document: &Item, backend: &str, constants: &Constants) -> Result<Vec<Knob>> {
    let knob = |(key, item): &(Word, Item)| {
        let here = |error: Error| error.or_at(&item.span);
        if let Some(wide) = wide(item, constants).transpose().map_err(here)? {
            return Ok(Knob::wide(&key.text, wide));
        }
        match values(item, constants).map_err(here)? {
            none if none.is_empty() => Err(item.error(format!("`{}` has no values", key.text))),
            values => Ok(Knob::new(&key.text, values)),
        }
    };
    entries(document, backend)?.into_iter().map(knob).collect()
}

/// A `range` or `permutations` with too many values to list.
fn wide(item: &Item, constants: &Constants) -> Option<Result<Wide>> {
    let mut node = &parse_expression(item.snippet().ok()?).ok()?;
    let (name, arguments) = loop {
        match &node.syntax {
            Syntax::Call(name, inner) if name.text == "list" && inner.len() == 1 => {
                node = &inner[0]
            }
            Syntax::Call(name, arguments) => break (name, arguments),
            _ => return None,
        }
    };
    let arguments = arguments.iter().map(|node| {
        let value = Scope::of(constants).evaluate(node).ok()?;
        Some(
            Number::of(&value)
                .and_then(Number::whole)
                .map_or(value, Value::Int),
        )
    });
    let (start, end, step) = match (&*name.text, &arguments.collect::<Option<Vec<_>>>()?[..]) {
        ("permutations", [Value::List(items)]) if items.len() > MOST_PERMUTED => {
            let fits = items.len() <= limits::PERMUTED && items.iter().all_unique();
            let refusal = || {
                Error::new(format!(
                    "`permutations` takes at most {} entries, and over {MOST_PERMUTED} have to differ",
                    limits::PERMUTED
                ))
            };
            return Some(
                fits.then(|| Wide::Permutations(items.clone()))
                    .ok_or_else(refusal),
            );
        }
        ("range", &[Value::Int(end)]) => (0, end, 1),
        ("range", &[Value::Int(start), Value::Int(end)]) => (start, end, 1),
        ("range", &[Value::Int(start), Value::Int(end), Value::Int(step)]) => (start, end, step),
        _ => return None,
    };
    let reach = i128::from(end) - i128::from(start) + i128::from(step) - i128::from(step.signum());
    let count = reach
        .checked_div(step.into())
        .filter(|count| *count > limits::LIST as i128)?;
    let count = u32::try_from(count).map_err(|_| {
        Error::new(format!(
            "this range has {count} values, and a knob has under 2^32"
        ))
        .with_help("give it a step")
    });
    Some(count.map(|count| Wide::Range { start, step, count }))
}

fn values(item: &Item, constants: &Constants) -> Result<Vec<Value>> {
    let text = match &item.data {
        Data::List(items) => return listed(items, constants),
        Data::Text(snippet) => &snippet.text,
        _ => return Ok(vec![item.evaluate(constants)?]),
    };
    let is_call =
        |(name, _): (&str, _)| !name.is_empty() && name.chars().all(char::is_alphanumeric);
    let is_expression =
        text.trim_start().starts_with('[') || text.trim().split_once('(').is_some_and(is_call);
    match evaluate(item, constants).and_then(finite) {
        Ok(_) if is_word(text, constants) => Ok(vec![Value::Text(text.clone())]),
        Ok(Value::List(values)) => Ok(values),
        Ok(only) => Ok(vec![only]),
        Err(error) if is_expression => Err(error),
        Err(_) => Ok(vec![Value::Text(text.clone())]),
    }
}

/// A name that the file does not define is a word, even `pi`.
fn is_word(text: &str, constants: &Constants) -> bool {
    named_number(text.trim()).is_some() && !constants.contains_key(text.trim())
}

/// Text in a list is a value, unless it stands among numbers and is an expression for one.
fn listed(items: &[Item], constants: &Constants) -> Result<Vec<Value>> {
    let has_numbers = items
        .iter()
        .any(|item| matches!(item.data, Data::Scalar(_)));
    let value = |item: &Item| match &item.data {
        Data::List(inner) => listed(inner, constants).map(Value::List),
        Data::Text(snippet) => {
            let may_be_number = has_numbers && !is_word(&snippet.text, constants);
            let number = may_be_number
                .then(|| item.evaluate(constants).ok())
                .flatten();
            Ok(number
                .filter(|value| value.as_number().is_some())
                .unwrap_or_else(|| Value::Text(snippet.text.clone())))
        }
        _ => item.evaluate(constants),
    };
    items.iter().map(value).collect()
}

/// An expression, which as a whole may be `permutations(list)`.
fn evaluate(item: &Item, constants: &Constants) -> Result<Value> {
    let node = parse_expression(item.snippet()?)?;
    let arguments = match &node.syntax {
        Syntax::Call(name, arguments) if name.text == "permutations" => arguments,
        _ => return Scope::of(constants).evaluate(&node),
    };
    let arguments = arguments
        .iter()
        .map(|node| Scope::of(constants).evaluate(node));
    match &arguments.collect::<Result<Vec<_>>>()?[..] {
        [Value::List(entries)] if entries.len() <= MOST_PERMUTED => {
            let orders = entries.iter().cloned().permutations(entries.len());
            Ok(Value::List(orders.map(Value::List).collect()))
        }
        _ => Err(Error::new("`permutations` takes one list")),
    }
}
