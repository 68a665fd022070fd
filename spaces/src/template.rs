//! Arguments with `{name}` placeholders. A value always stays within its one argument.

use crate::error::Result;
use crate::syntax::Snippet;
use crate::{Config, Error, Value, suggest};

/// The placeholder for the space file's folder.
pub const FOLDER: &str = "dir";

/// One argument of a command or compiler, before a configuration is known.
#[derive(Clone, Debug, PartialEq)]
pub struct Template(Form);

#[derive(Clone, Debug, PartialEq)]
enum Form {
    Joined(Vec<Piece>),
    /// `{*name}`: one argument for each entry of a list.
    Spread(String),
}

#[derive(Clone, Debug, PartialEq)]
enum Piece {
    Text(String),
    Name(String),
}

impl Template {
    pub(crate) fn literal(text: String) -> Self {
        Self(Form::Joined(vec![Piece::Text(text)]))
    }

    /// Refuses a placeholder that is not among the `known` names.
    pub(crate) fn parse(snippet: &Snippet, known: &[&str]) -> Result<Self> {
        let text = snippet.text.as_str();
        let (mut pieces, mut at) = (Vec::new(), 0);
        while let Some(plain) = text[at..].find(['{', '}']) {
            let (start, rest) = (at + plain, &text[at + plain..]);
            pieces.push(Piece::Text(text[at..start].into()));
            if rest.starts_with("{{") || rest.starts_with("}}") {
                pieces.push(Piece::Text(rest[..1].into()));
                at = start + 2;
                continue;
            }
            let escaping = "a literal brace is written `{{` or `}}`";
            let Some((inside, _)) = rest.strip_prefix('{').and_then(|rest| rest.split_once('}'))
            else {
                let place = snippet.span(start..start + 1);
                return Err(Error::at(&place, "this brace has no partner").with_help(escaping));
            };
            at = start + inside.len() + 2;
            let (place, name) = (snippet.span(start..at), inside.trim_start_matches('*'));
            if !known.contains(&name) {
                let hint = suggest(name, known.iter().copied());
                return Err(
                    Error::at(&place, format!("`{name}` is not a knob or a size"))
                        .with_help(format!("{hint} ({escaping})")),
                );
            }
            match (name == inside, start == 0 && at == text.len()) {
                (true, _) => pieces.push(Piece::Name(name.into())),
                (false, true) => return Ok(Self(Form::Spread(name.into()))),
                (false, false) => {
                    return Err(Error::at(&place, "`{*list}` has to be a whole argument"));
                }
            }
        }
        pieces.push(Piece::Text(text[at..].into()));
        Ok(Self(Form::Joined(pieces)))
    }

    /// The arguments that it stands for. Values are never scanned for placeholders.
    pub fn expand(&self, names: &Config) -> Vec<String> {
        let spelt = |name: &str| names.get(name).map(Value::spelt).unwrap_or_default();
        match &self.0 {
            Form::Spread(name) => match names.get(name) {
                Some(Value::List(entries)) => entries.iter().map(Value::spelt).collect(),
                _ => vec![spelt(name)],
            },
            Form::Joined(pieces) => {
                let each = |piece: &Piece| match piece {
                    Piece::Text(text) => text.clone(),
                    Piece::Name(name) => spelt(name),
                };
                vec![pieces.iter().map(each).collect()]
            }
        }
    }

    /// The arguments that several stand for.
    pub fn expand_all(templates: &[Self], names: &Config) -> Vec<String> {
        templates.iter().flat_map(|one| one.expand(names)).collect()
    }

    /// Its text, if it has no placeholder.
    pub fn as_literal(&self) -> Option<&str> {
        match &self.0 {
            Form::Joined(pieces) if let [Piece::Text(only)] = &pieces[..] => Some(only),
            _ => None,
        }
    }
}

impl Value {
    /// As a macro or a command gets it: text as it is, a switch as 1 or 0, a list with commas.
    pub fn spelt(&self) -> String {
        match self {
            Self::Bool(on) => u8::from(*on).to_string(),
            Self::Text(text) => text.clone(),
            Self::List(entries) => Vec::from_iter(entries.iter().map(Self::spelt)).join(","),
            Self::Float(x) if !x.is_finite() => x.to_string().to_lowercase(),
            number => number.to_string(),
        }
    }
}
