//! A JSON value that knows its path, for errors.

use std::fmt::Display;

use serde_json::Value as Json;

use crate::error::Result;
use crate::{Error, Value};

#[derive(Clone)]
pub struct Entry<'a> {
    value: &'a Json,
    /// Such as `KernelSpecification.Arguments[2]`.
    path: String,
}

impl<'a> Entry<'a> {
    pub fn root(value: &'a Json) -> Self {
        Self {
            value,
            path: String::new(),
        }
    }

    pub fn error(&self, message: impl Display) -> Error {
        Error::new(self.remark(message))
    }

    pub fn remark(&self, message: impl Display) -> String {
        match self.path.strip_prefix('.') {
            Some(path) => format!("{path}: {message}"),
            None => message.to_string(),
        }
    }

    /// An error in the expression that it holds.
    pub fn quoting(&self, error: Error) -> Error {
        error.reworded(|cause| self.remark(format_args!("{cause}, in `{}`", self.expression())))
    }

    /// Published files differ in the case of their keys, and write null for what is absent.
    pub fn get(&self, key: &str) -> Option<Self> {
        let (key, value) = self
            .value
            .as_object()?
            .iter()
            .find(|entry| entry.0.eq_ignore_ascii_case(key))?;
        (!value.is_null()).then(|| Self {
            value,
            path: format!("{}.{key}", self.path),
        })
    }

    pub fn need(&self, key: &str) -> Result<Self> {
        self.get(key)
            .ok_or_else(|| self.error(format_args!("`{key}` is missing")))
    }

    /// A list's entries. Anything else is a list of one.
    pub fn entries(&self) -> Vec<Self> {
        let entry = |(place, value)| Self {
            value,
            path: format!("{}[{place}]", self.path),
        };
        match self.value.as_array() {
            Some(values) => values.iter().enumerate().map(entry).collect(),
            None => vec![self.clone()],
        }
    }

    /// The entries of an object that are numbers.
    pub fn numbers(&self) -> Vec<(String, Value)> {
        let entries = self.value.as_object().into_iter().flatten();
        entries
            .filter(|entry| entry.1.is_number())
            .map(|(name, number)| (name.clone(), Value::from_word(&number.to_string())))
            .collect()
    }

    pub fn text(&self) -> Result<String> {
        self.value
            .as_str()
            .map(String::from)
            .ok_or_else(|| self.error("expected text"))
    }

    /// The text of a key in lower case, or nothing.
    pub fn word(&self, key: &str) -> String {
        self.get(key)
            .map(|entry| entry.expression().to_lowercase())
            .unwrap_or_default()
    }

    pub fn number(&self) -> Option<f64> {
        self.expression()
            .parse()
            .ok()
            .filter(|x: &f64| x.is_finite())
    }

    /// Text is an expression, and JSON's numbers and lists are spelt like ours.
    pub fn expression(&self) -> String {
        self.value
            .as_str()
            .map_or_else(|| self.value.to_string(), |text| text.trim().into())
    }
}
