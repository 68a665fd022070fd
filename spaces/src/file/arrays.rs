//! `[arrays]` and `[inputs]`.

use std::path::Path;

use super::constants::{check_new, check_unused};
use super::document::{Data, Item, whole};
use crate::data::{Argument, Input, compile_cell};
use crate::error::Result;
use crate::formula::{Constants, Scope};
use crate::program::{Array, Element, Role};
use crate::syntax::{Node, Syntax, Word, parse_expression};
use crate::{Error, limits, suggest};

/// The declared arrays, each as an input.
pub fn declare(document: &Item, constants: &Constants) -> Result<Vec<Array>> {
    declare_all(document, constants, false)
}

/// The same with their keys, which are the names of a C function's parameters. `bool` is `u8`.
pub fn declare_for_function(document: &Item, constants: &Constants) -> Result<Vec<(Word, Array)>> {
    let keys = document.section("arrays")?.iter().map(|it| it.0.clone());
    Ok(keys.zip(declare_all(document, constants, true)?).collect())
}

fn declare_all(document: &Item, constants: &Constants, is_c: bool) -> Result<Vec<Array>> {
    let mut arrays = Vec::new();
    let mut cells = 0_u64;
    for (key, item) in document.section("arrays")? {
        match is_c {
            true => check_unused(key, constants)?,
            false => check_new(key, constants)?,
        }
        let (element, shape) = declaration(item, constants, is_c)?;
        cells = cells.saturating_add(
            shape
                .iter()
                .fold(1_u64, |cells, extent| cells.saturating_mul(*extent as u64)),
        );
        if cells > limits::CELLS {
            return Err(item
                .error("the arrays have more than 2^48 cells in all, which no memory holds")
                .with_help("choose smaller sizes"));
        }
        if arrays.len() == limits::ARRAYS {
            return Err(Error::at(
                &key.span,
                format!("a space file has at most {} arrays", limits::ARRAYS),
            ));
        }
        arrays.push(Array::input(key.text.clone(), element, shape));
    }
    Ok(arrays)
}

fn declaration(item: &Item, constants: &Constants, is_c: bool) -> Result<(Element, Vec<usize>)> {
    let malformed = || {
        item.error("expected a type and a shape")
            .with_help("write \"f32[N, M]\", or \"f32[]\" for a scalar")
    };
    let node = parse_expression(item.snippet().map_err(|_| malformed())?)?;
    let Syntax::Subscript(element, extents) = &node.syntax else {
        return Err(malformed());
    };
    let word = element.as_word().ok_or_else(malformed)?;
    let element = element_named(&word.text)
        .or((is_c && word.text == "bool").then_some(Element::U8))
        .ok_or_else(|| {
            Error::at(&word.span, format!("unknown type `{}`", word.text)).with_help(
                match word.text.to_lowercase().as_str() {
                    "int" | "long" | "uint" => "give its width, as in `i32` or `i64`".into(),
                    _ => format!(
                        "the types are {}",
                        Element::ALL.map(Element::name).join(", ")
                    ),
                },
            )
        })?;
    if extents.len() > limits::RANK {
        return Err(item.error(format!("an array has at most {} axes", limits::RANK)));
    }
    Ok((
        element,
        extents
            .iter()
            .map(|node| extent(node, constants).map_err(|error| error.or_at(&node.span)))
            .collect::<Result<_>>()?,
    ))
}

/// Also takes the spellings of C and NumPy that leave no doubt about the width.
fn element_named(name: &str) -> Option<Element> {
    match name.to_lowercase().as_str() {
        "float" => Some(Element::F32),
        "double" => Some(Element::F64),
        other => Element::named(
            &other
                .trim_end_matches("_t")
                .replace("float", "f")
                .replace("uint", "u")
                .replace("int", "i"),
        ),
    }
}

fn extent(node: &Node, constants: &Constants) -> Result<usize> {
    match whole(&Scope::of(constants).evaluate(node)?)? {
        extent @ 1..=limits::EXTENT => Ok(extent as usize),
        extent => Err(Error::new(format!(
            "an extent is at least 1 and below 2^31, and this is {extent}"
        ))
        .with_help("check [sizes] and `--set`")),
    }
}

/// What the caller passes for each array. Files are looked for in `folder`.
pub fn arguments(
    document: &Item,
    arrays: &[Array],
    constants: &Constants,
    folder: &Path,
) -> Result<Vec<Argument>> {
    let names = || arrays.iter().map(|array| array.name.as_str());
    if let Some((key, _)) = document
        .section("inputs")?
        .iter()
        .find(|(key, _)| names().all(|name| name != key.text))
    {
        return Err(
            Error::at(&key.span, format!("`{}` is not in [arrays]", key.text))
                .with_help(suggest(&key.text, names())),
        );
    }
    let argument = |array: &Array| {
        let given = document
            .get("inputs")
            .and_then(|inputs| inputs.get(&array.name));
        Ok(Argument {
            name: array.name.clone(),
            element: array.element,
            shape: array.passed_shape(),
            written: array.role != Role::Input,
            input: given.map_or(Ok(Input::usual(array.element)), |item| {
                input(item, array.element, constants, folder)
            })?,
        })
    };
    arrays.iter().map(argument).collect()
}

pub fn input(item: &Item, element: Element, constants: &Constants, folder: &Path) -> Result<Input> {
    let (min, max) = match &item.data {
        Data::Scalar(_) => (Some(item), Some(item)),
        Data::Text(_) if item.evaluate_any(constants).is_ok() => (Some(item), Some(item)),
        Data::Table(_) => {
            item.allow_only(&["min", "max", "file", "raw", "cell"], "an input")?;
            (item.get("min"), item.get("max"))
        }
        _ => {
            return Err(item
                .expected("a table")
                .with_help("write `{ min = 0, max = 1 }` or `{ file = \"u.npy\" }`"));
        }
    };
    let mut others = ["file", "raw", "cell"]
        .into_iter()
        .filter_map(|key| Some((key, item.get(key)?)));
    if let Some((key, source)) = others.next() {
        return match (min.or(max).or(others.next().map(|other| other.1)), key) {
            (Some(second), _) => {
                Err(second.error("an input is a file, a formula or a range, not both"))
            }
            (None, "file") => Ok(Input::File(folder.join(source.text()?))),
            (None, "raw") => Ok(Input::Raw(folder.join(source.text()?))),
            (None, _) => compile_cell(source.snippet()?, constants)
                .and(source.text())
                .map(|text| Input::Cell(text.into(), constants.clone())),
        };
    }
    let outside = |bound: &Item| bound.error(format!("this is outside the range of {element}"));
    let real = |bound: &Item| {
        let x = bound
            .evaluate_any(constants)?
            .as_number()
            .ok_or_else(|| bound.expected("a number"))?;
        if element == Element::F32 && x.is_finite() && (x as f32).is_infinite() {
            Err(outside(bound))
        } else {
            Ok(x)
        }
    };
    let integer = |bound: &Item| {
        Some(bound.integer(constants)?)
            .filter(|n| element.integer_range().contains(n))
            .ok_or_else(|| outside(bound))
    };
    let reversed = |min: &dyn std::fmt::Display, max: &dyn std::fmt::Display| {
        Err(item
            .error(format!("`min` ({min}) is above `max` ({max})"))
            .with_help("give both"))
    };
    match Input::usual(element) {
        Input::Floats {
            min: low,
            max: high,
        } => match (min.map_or(Ok(low), real)?, max.map_or(Ok(high), real)?) {
            (min, max) if min > max => reversed(&min, &max),
            (min, max) if min.is_finite() && max.is_finite() => Ok(Input::Floats { min, max }),
            (min, max) if min.to_bits() == max.to_bits() => Ok(Input::Cell(
                min.to_string().to_lowercase(),
                Constants::new(),
            )),
            _ => Err(item
                .error("a range has finite ends")
                .with_help("to fill the array with `inf` or `nan`, give that alone")),
        },
        Input::Integers {
            min: low,
            max: high,
        } => match (
            min.map_or(Ok(low), integer)?,
            max.map_or(Ok(high), integer)?,
        ) {
            (min, max) if min > max => reversed(&min, &max),
            (min, max) => Ok(Input::Integers { min, max }),
        },
        file => Ok(file),
    }
}
