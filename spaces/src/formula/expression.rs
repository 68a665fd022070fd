//! Expressions whose names get their values only later, such as those over a trial's metrics.

use std::fmt;
use std::str::FromStr;

use super::Scope;
use crate::error::Result;
use crate::syntax::{Node, Snippet, parse_expression};
use crate::{Config, Error, Value};

/// A parsed expression, with its text.
#[derive(Clone, Debug)]
pub struct Expression {
    text: String,
    node: Node,
}

impl Expression {
    pub(crate) fn parse(snippet: &Snippet) -> Result<Self> {
        Ok(Self {
            text: snippet.text.trim().into(),
            node: parse_expression(snippet)?,
        })
    }

    /// Refuses a name that has no value in `names`, or an unknown function.
    pub fn check(&self, names: &Config) -> Result<()> {
        Scope::of(&names.0)
            .compile(&self.node)
            .map(drop)
            .map_err(|error| self.quoted_in(error))
    }

    /// Its value.
    pub fn evaluate(&self, names: &Config) -> Result<Value> {
        Scope::of(&names.0)
            .evaluate(&self.node)
            .map_err(|error| self.quoted_in(error))
    }

    fn quoted_in(&self, error: Error) -> Error {
        error
            .placed(None)
            .reworded(|cause| format!("in `{self}`: {cause}"))
    }
}

impl FromStr for Expression {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        Self::parse(&Snippet::loose(text))
    }
}

impl fmt::Display for Expression {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&self.text)
    }
}

impl PartialEq for Expression {
    fn eq(&self, other: &Self) -> bool {
        self.text == other.text
    }
}
