//! A `[program]` whose `source` is the user's Python.

use std::path::Path;

use super::arrays;
use super::document::Item;
use super::function::{Function, entry};
use crate::c::Preprocessed;
use crate::data::{Argument, Input, Meaning};
use crate::error::Result;
use crate::formula::Constants;
use crate::program::{Program, Role};
use crate::python::{self, Kind, Request, Translation};
use crate::{Error, Value, limits, suggest};

pub const KEYS: [&str; 3] = ["source", "entry", "jit"];

pub fn is_meant(table: &Item) -> bool {
    table
        .get("source")
        .is_some_and(|it| it.text().is_ok_and(|it| it.ends_with(".py")))
}

/// `earlier` is used in place of the source.
pub fn read(
    document: &Item,
    table: &Item,
    constants: &Constants,
    folder: &Path,
    earlier: Option<&Preprocessed>,
) -> Result<(Program, Vec<Argument>, Function)> {
    table.allow_only(&KEYS, "a [program] in Python")?;
    let preprocessed = match earlier {
        Some(earlier) => earlier.clone(),
        None => source(
            table.required("source", "[program]", "source = \"model.py\"")?,
            folder,
        )?,
    };
    let request = Request {
        entry: entry(table)?,
        constants,
        declared: arrays::declare_for_python(document, constants)?,
        is_jit: table.optional("jit", Item::switch)?.unwrap_or(false),
    };
    let (name, text) = preprocessed.only_file();
    let translation = python::translate(name, text, &request)?;
    let arguments = arguments(document, &translation, &request, folder)?;
    let Translation {
        program,
        calling,
        canonical,
        ..
    } = translation;
    // Nothing in the text gives the types.
    let mut types = Vec::from_iter(
        request
            .declared
            .iter()
            .map(|it| format!("{}:{}", it.key.text, it.dtype.name())),
    );
    types.extend(request.is_jit.then(|| "jit".into()));
    let canonical = format!("python {}\n{canonical}", types.join(" "));
    Ok((
        program,
        arguments,
        Function {
            preprocessed,
            canonical,
            calling: Some(calling),
        },
    ))
}

fn source(item: &Item, folder: &Path) -> Result<Preprocessed> {
    let given = item.text()?;
    let path = folder.join(given.strip_prefix("{dir}/").unwrap_or(given));
    let text = crate::read_text(&path, limits::FILE_BYTES as u64 + 1);
    let text =
        text.map_err(|cause| item.error(format!("cannot read {}: {cause}", path.display())))?;
    if text.len() > limits::FILE_BYTES {
        return Err(item.error(format!(
            "{} is larger than {} MiB",
            path.display(),
            limits::FILE_BYTES >> 20
        )));
    }
    let text = text
        .trim_start_matches('\u{feff}')
        .replace("\r\n", "\n")
        .replace('\r', "\n");
    Ok(Preprocessed::of_one_file(path.display().to_string(), text))
}

fn arguments(
    document: &Item,
    translation: &Translation,
    request: &Request,
    folder: &Path,
) -> Result<Vec<Argument>> {
    let Translation {
        program,
        calling,
        dtypes,
        ..
    } = translation;
    let usual = |(place, array): (usize, &crate::program::Array)| {
        let (meaning, input) = match dtypes.get(&place).map(|it| it.kind()) {
            Some(Kind::Bool) => (Meaning::Truths, Input::Integers { min: 0, max: 1 }),
            Some(Kind::Complex) => (Meaning::Complex, Input::usual(array.element)),
            _ => (Meaning::Numbers, Input::usual(array.element)),
        };
        Argument {
            name: array.name.clone(),
            element: array.element,
            shape: array.shape.clone(),
            written: array.role != Role::Input,
            input,
            meaning,
        }
    };
    let mut arguments = Vec::from_iter(program.arrays.iter().enumerate().map(usual));
    for count in &calling.counts {
        if let Some(Value::Int(tuned)) = request.constants.get(&count.name) {
            arguments[count.array].input = Input::Integers {
                min: *tuned,
                max: *tuned,
            };
        }
    }
    for (key, item) in document.section("inputs")? {
        let place = request
            .declared
            .iter()
            .position(|it| it.key.text == key.text)
            .ok_or_else(|| {
                Error::at(&key.span, format!("`{}` is not in [arrays]", key.text)).with_help(
                    suggest(
                        &key.text,
                        request.declared.iter().map(|it| it.key.text.as_str()),
                    ),
                )
            })?;
        let input = arrays::input(item, arguments[place].element, request.constants, folder)?;
        if arguments[place].meaning == Meaning::Truths
            && matches!(input, Input::Integers { max: 2.., .. })
        {
            return Err(item
                .error("a `bool` is 0 or 1")
                .with_help("give `max = 1` too"));
        }
        if !request.declared[place].shape.contains(&0) {
            arguments[place].input = input;
        }
    }
    Ok(arguments)
}
