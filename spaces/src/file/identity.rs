//! The texts that name a file's work in a database.

use super::document::{Data, Item};
use super::{SpaceFile, boundary};
use crate::error::Result;
use crate::syntax::{Speller, Syntax, literal, parse_assignments, parse_expression};

/// Starts each text. Another version needs a migration of the database.
const VERSION: &str = "tune 1";
/// The keys of `[kernel]` and `[command]` that say how it is checked, and not what it does.
const CHECK_KEYS: [&str; 4] = ["check", "reference", "tolerance", "absolute_tolerance"];

/// Canonical texts, which owe nothing to a file's place, layout, sizes or values to try.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Identity {
    /// What is computed.
    pub program: String,
    /// How a `[kernel]` or `[command]` is checked, if its table says.
    pub reference: Option<String>,
}

impl Identity {
    pub(super) fn of(file: &SpaceFile) -> Result<Self> {
        let (mut speller, mut lines) = (Speller::default(), vec![VERSION.to_owned()]);
        for (place, (key, item)) in file.document.section("arrays")?.iter().enumerate() {
            if let Syntax::Subscript(_, extents) = parse_expression(item.snippet()?)?.syntax {
                // A function's own text gives the types.
                let element = match file.arguments.get(place) {
                    _ if file.function.is_some() => "",
                    Some(argument) => argument.element.name(),
                    None => break,
                };
                let name = &key.text;
                lines.push(format!(
                    "array {name}: {element}[{}]",
                    speller.list(&extents)
                ));
            }
        }
        let mut checks = Vec::new();
        if let Some(function) = &file.function {
            lines.push(function.canonical.clone());
            let table = file.document.required("program", "the file", "[program]")?;
            for (key, item) in table
                .section("defines")?
                .iter()
                .filter(|it| function.mentions(&it.0.text))
            {
                lines.push(format!(
                    "define {} = {}",
                    key.text,
                    definition(&mut speller, item)?
                ));
            }
            let constants = file
                .document
                .section("constants")?
                .iter()
                .map(|it| it.0.text.clone());
            speller
                .names
                .extend(constants.filter(|name| function.mentions(name)));
        } else if let Some((program, table)) = file.program().zip(file.document.get("program")) {
            lines.push(format!(
                "boundary {}",
                boundary::spell(table.get("boundary"), &program.arrays)
            ));
            if let Some(steps) = table.get("steps") {
                lines.push(format!("steps {}", definition(&mut speller, steps)?));
            }
            let code = table.required("code", "[program]", "code = \"...\"")?;
            let assignments = parse_assignments(code.snippet()?)?;
            lines.extend(assignments.iter().map(|line| speller.assignment(line)));
        }
        for table in ["kernel", "command"] {
            let mut entries = Vec::from_iter(file.document.section(table)?);
            entries.sort_by_key(|(key, _)| &key.text);
            for (key, item) in entries {
                let is_check = CHECK_KEYS.contains(&key.text.as_str());
                let list = if is_check { &mut checks } else { &mut lines };
                list.push(format!("{table}.{} {}", key.text, content(item)));
            }
        }
        // A constant names only earlier ones. Any may be a macro, or a command's placeholder.
        let mut constants = Vec::new();
        for (key, item) in file.document.section("constants")?.iter().rev() {
            if file.program().is_none() || speller.names.contains(&key.text) {
                constants.push(format!(
                    "constant {} = {}",
                    key.text,
                    definition(&mut speller, item)?
                ));
            }
        }
        constants.sort();
        Ok(Self {
            program: [lines, constants].concat().join("\n"),
            reference: (!checks.is_empty()).then(|| format!("{VERSION}\n{}", checks.join("\n"))),
        })
    }
}

/// Of an item whose texts are expressions.
fn definition(speller: &mut Speller, item: &Item) -> Result<String> {
    Ok(match &item.data {
        Data::Text(snippet) => speller.node(&parse_expression(snippet)?),
        Data::List(items) => {
            let items = items.iter().map(|item| definition(speller, item));
            format!("[{}]", items.collect::<Result<Vec<_>>>()?.join(", "))
        }
        _ => content(item),
    })
}

/// Of an item whose texts are only text.
fn content(item: &Item) -> String {
    match &item.data {
        Data::Scalar(value) => literal(value),
        Data::Text(snippet) => literal(&snippet.text.as_str().into()),
        Data::List(items) => format!("[{}]", Vec::from_iter(items.iter().map(content)).join(", ")),
        Data::Table(entries) => {
            let entry = |(key, item): &(crate::syntax::Word, Item)| {
                format!("{} = {}", literal(&key.text.as_str().into()), content(item))
            };
            let mut entries = Vec::from_iter(entries.iter().map(entry));
            entries.sort();
            format!("{{{}}}", entries.join(", "))
        }
    }
}
