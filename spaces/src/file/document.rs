//! A TOML document whose keys and values remember their places.

use toml::Spanned;
use toml::de::{DeTable, DeValue};

use crate::error::{Result, Span};
use crate::formula::{Constants, Number, Scope};
use crate::syntax::{Snippet, Word, parse_expression};
use crate::{Error, Value, limits, suggest};

/// A TOML value.
#[derive(Clone, Debug)]
pub struct Item {
    pub span: Span,
    pub data: Data,
}

#[derive(Clone, Debug)]
pub enum Data {
    /// A number or a boolean.
    Scalar(Value),
    Text(Snippet),
    List(Vec<Item>),
    /// In the order of the file.
    Table(Vec<(Word, Item)>),
}

impl Item {
    pub fn parse(text: &str) -> Result<Self> {
        let table = DeTable::parse(text).map_err(|cause| {
            let error =
                Error::new(format!("invalid TOML: {}", cause.message())).placed(cause.span());
            match cause.span().and_then(|span| text.get(..span.start)) {
                Some(before)
                    if before
                        .rsplit('\n')
                        .next()
                        .is_some_and(|line| line.contains('=')) =>
                {
                    error.with_help("types and expressions go in quotes, as in `u = \"f32[N]\"`")
                }
                _ => error,
            }
        })?;
        Self::convert(
            &Spanned::new(table.span(), DeValue::Table(table.into_inner())),
            text,
        )
    }

    fn convert(value: &Spanned<DeValue>, text: &str) -> Result<Self> {
        let span = value.span();
        let refuse = |message: &str| Error::at(&span, message);
        let data = match value.get_ref() {
            DeValue::Boolean(on) => Data::Scalar(Value::Bool(*on)),
            DeValue::Integer(n) => Data::Scalar(Value::Int(
                i64::from_str_radix(n.as_str(), n.radix())
                    .map_err(|_| refuse("this integer does not fit in 64 bits"))?,
            )),
            DeValue::Float(x) => Data::Scalar(Value::Float(
                x.as_str()
                    .parse()
                    .ok()
                    .filter(|value: &f64| value.is_finite() || x.as_str().ends_with(['f', 'n']))
                    .ok_or_else(|| refuse("this number is too large"))?,
            )),
            DeValue::String(string) => {
                Data::Text(Snippet::quoted(string, &text[span.clone()], span.start))
            }
            DeValue::Datetime(_) => {
                return Err(refuse("a space file has no dates or times of day")
                    .with_help("write a duration in quotes, as in \"8h\""));
            }
            DeValue::Array(items) if items.len() > limits::LIST => {
                return Err(refuse(&format!(
                    "a list has at most {} entries",
                    limits::LIST
                )));
            }
            DeValue::Array(items) => Data::List(
                items
                    .iter()
                    .map(|item| Self::convert(item, text))
                    .collect::<Result<_>>()?,
            ),
            DeValue::Table(table) => {
                let entries = table.iter().map(|(key, item)| {
                    Ok((
                        Word {
                            span: key.span(),
                            text: key.get_ref().to_string(),
                        },
                        Self::convert(item, text)?,
                    ))
                });
                let mut entries: Vec<_> = entries.collect::<Result<_>>()?;
                entries.sort_by_key(|(key, _)| key.span.start);
                Data::Table(entries)
            }
        };
        Ok(Self { span, data })
    }

    pub fn error(&self, message: impl Into<String>) -> Error {
        Error::at(&self.span, message)
    }

    pub fn expected(&self, wanted: &str) -> Error {
        let found = match &self.data {
            Data::Scalar(value) => format!("`{value}`"),
            Data::Text(_) => "text".into(),
            Data::List(_) => "a list".into(),
            Data::Table(_) => "a table".into(),
        };
        self.error(format!("expected {wanted}, found {found}"))
    }

    /// The entry of a table.
    pub fn get(&self, key: &str) -> Option<&Self> {
        self.entries()
            .ok()?
            .iter()
            .find(|entry| entry.0.text == key)
            .map(|entry| &entry.1)
    }

    pub fn entries(&self) -> Result<&[(Word, Self)]> {
        match &self.data {
            Data::Table(entries) => Ok(entries),
            _ => Err(self.expected("a table")),
        }
    }

    /// The entry of a table, which `place` names, or an error with an example of it.
    pub fn required(&self, key: &str, place: &str, example: &str) -> Result<&Self> {
        self.get(key).ok_or_else(|| {
            self.error(format!("{place} has no `{key}`"))
                .with_help(format!("add `{example}`"))
        })
    }

    /// Reads an entry, if it is there.
    pub fn optional<'a, T>(
        &'a self,
        key: &str,
        read: impl FnOnce(&'a Self) -> Result<T>,
    ) -> Result<Option<T>> {
        self.get(key).map(read).transpose()
    }

    /// Reads an entry that is a list, one value or absent.
    pub fn each<'a, T>(
        &'a self,
        key: &str,
        read: impl FnMut(&'a Self) -> Result<T>,
    ) -> Result<Vec<T>> {
        match self.get(key) {
            Some(Self {
                data: Data::List(items),
                ..
            }) => items.iter().map(read).collect(),
            one => one.into_iter().map(read).collect(),
        }
    }

    pub fn switch(&self) -> Result<bool> {
        match self.data {
            Data::Scalar(Value::Bool(on)) => Ok(on),
            _ => Err(self.expected("`true` or `false`")),
        }
    }

    /// The entries of an inner table, which may be absent.
    pub fn section(&self, key: &str) -> Result<&[(Word, Self)]> {
        self.get(key).map_or(Ok(&[]), Self::entries)
    }

    /// Refuses a table with any other key. `place` names the table.
    pub fn allow_only(&self, keys: &[&str], place: &str) -> Result<()> {
        match self
            .entries()?
            .iter()
            .find(|(key, _)| !keys.contains(&key.text.as_str()))
        {
            None => Ok(()),
            Some((key, _)) => Err(Error::at(
                &key.span,
                format!("unknown key `{}` in {place}", key.text.escape_debug()),
            )
            .with_help(suggest(&key.text, keys.iter().copied()))),
        }
    }

    pub fn snippet(&self) -> Result<&Snippet> {
        match &self.data {
            Data::Text(snippet) => Ok(snippet),
            _ => Err(self.expected("text in quotes")),
        }
    }

    pub fn text(&self) -> Result<&str> {
        Ok(&self.snippet()?.text)
    }

    /// Its value, with all text in it read as expressions.
    pub fn evaluate(&self, constants: &Constants) -> Result<Value> {
        finite(self.evaluate_any(constants)?).map_err(|error| error.or_at(&self.span))
    }

    /// The same, where `inf` and `nan` have a meaning.
    pub fn evaluate_any(&self, constants: &Constants) -> Result<Value> {
        match &self.data {
            Data::Scalar(value) => Ok(value.clone()),
            Data::Text(snippet) => Scope::of(constants).evaluate(&parse_expression(snippet)?),
            Data::List(items) => {
                let (mut values, mut entries) = (Vec::new(), 0);
                for item in items {
                    let value = item.evaluate_any(constants)?;
                    entries += value.weight().max(1);
                    if entries > limits::LIST {
                        return Err(
                            self.error(format!("a list has at most {} entries", limits::LIST))
                        );
                    }
                    values.push(value);
                }
                Ok(Value::List(values))
            }
            Data::Table(_) => Err(self.expected("a number, an expression or a list")),
        }
    }

    /// A whole number, or an expression that gives one.
    pub fn integer(&self, constants: &Constants) -> Result<i64> {
        whole(&self.evaluate(constants)?).map_err(|error| error.or_at(&self.span))
    }
}

pub fn whole(value: &Value) -> Result<i64> {
    match value {
        Value::Int(n) => Ok(*n),
        Value::Float(x) => Number::Float(*x).whole().ok_or_else(|| {
            Error::new(format!("expected an integer of up to 64 bits, found {x:?}"))
                .with_help("`//` divides and rounds down")
        }),
        _ => Err(Error::new(format!(
            "expected an integer, found {}",
            value.kind()
        ))),
    }
}

/// Refuses a value that has an infinity or a NaN in it.
pub fn finite(value: Value) -> Result<Value> {
    let mut numbers = value.leaves().into_iter().filter_map(Value::as_number);
    match numbers.all(f64::is_finite) {
        true => Ok(value),
        false => Err(Error::new("this number is not finite")),
    }
}
