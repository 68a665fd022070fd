//! `[arrays]` and `[inputs]`.

use std::path::Path;

use super::constants::{check_new, check_unused};
use super::document::{Data, Item, whole};
use crate::data::{Argument, Input, Meaning, compile_cell};
use crate::error::Result;
use crate::formula::{Constants, Scope};
use crate::program::{Array, Element, Role};
use crate::python::{DType, Declared};
use crate::syntax::{Node, Syntax, Word, parse_expression};
use crate::{Error, limits, suggest};

/// What a file's arrays are declared for.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Purpose {
    Formula,
    Kernel,
    C,
    Python,
}

/// The declared arrays, each as an input.
pub fn declare(document: &Item, constants: &Constants) -> Result<Vec<Array>> {
    let all = declare_all(document, constants, Purpose::Formula)?;
    Ok(all.into_iter().map(|it| it.into_array().1).collect())
}

/// The same, where floats may have two bytes.
pub fn declare_for_kernel(document: &Item, constants: &Constants) -> Result<Vec<Array>> {
    let all = declare_all(document, constants, Purpose::Kernel)?;
    Ok(all.into_iter().map(|it| it.into_array().1).collect())
}

/// The same with their keys, which are the names of a C function's parameters. `bool` is `u8`.
pub fn declare_for_function(document: &Item, constants: &Constants) -> Result<Vec<(Word, Array)>> {
    let all = declare_all(document, constants, Purpose::C)?;
    Ok(all.into_iter().map(Declared::into_array).collect())
}

/// With NumPy's types, and perhaps with no cells.
pub fn declare_for_python(document: &Item, constants: &Constants) -> Result<Vec<Declared>> {
    declare_all(document, constants, Purpose::Python)
}

impl Declared {
    fn into_array(self) -> (Word, Array) {
        let array = Array::input(
            self.key.text.clone(),
            self.half.unwrap_or(self.dtype.element()),
            self.shape,
        );
        (self.key, array)
    }
}

fn declare_all(document: &Item, constants: &Constants, purpose: Purpose) -> Result<Vec<Declared>> {
    let mut arrays = Vec::new();
    let mut cells = 0_u64;
    for (key, item) in document.section("arrays")? {
        match purpose {
            Purpose::Formula | Purpose::Kernel => check_new(key, constants)?,
            _ => check_unused(key, constants)?,
        }
        let (dtype, half, shape) = declaration(item, constants, purpose)?;
        cells = cells.saturating_add(shape.iter().fold(1_u64, |cells, extent| {
            cells.saturating_mul((*extent).max(1) as u64)
        }));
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
        arrays.push(Declared {
            key: key.clone(),
            dtype,
            half,
            shape,
        });
    }
    Ok(arrays)
}

fn declaration(
    item: &Item,
    constants: &Constants,
    purpose: Purpose,
) -> Result<(DType, Option<Element>, Vec<usize>)> {
    let malformed = || {
        item.error("expected a type and a shape")
            .with_help("write \"f32[N, M]\", or \"f32[]\" for a scalar")
    };
    let node = parse_expression(item.snippet().map_err(|_| malformed())?)?;
    let Syntax::Subscript(element, extents) = &node.syntax else {
        return Err(malformed());
    };
    let word = element.as_word().ok_or_else(malformed)?;
    let half = match word.text.to_lowercase().as_str() {
        "f16" | "float16" | "half" => Some(Element::F16),
        "bf16" | "bfloat16" => Some(Element::Bf16),
        _ => None,
    };
    let dtype = match (word.text.as_str(), purpose) {
        (_, Purpose::Kernel) if half.is_some() => Some(DType::F32),
        ("bool", Purpose::C | Purpose::Python) => Some(DType::Bool),
        ("c64" | "complex64", Purpose::Python) => Some(DType::C64),
        ("c128" | "complex128", Purpose::Python) => Some(DType::C128),
        // It is 32 bits to C, and 64 to NumPy.
        ("float", Purpose::Python) => None,
        (name, _) => element_named(name).map(DType::of_element),
    };
    let dtype = dtype.ok_or_else(|| {
        let further = match purpose {
            Purpose::Python => ", bool, c64, c128",
            Purpose::Kernel => ", f16, bf16",
            _ => "",
        };
        Error::at(&word.span, format!("unknown type `{}`", word.text)).with_help(
            match word.text.to_lowercase().as_str() {
                _ if half.is_some() => "only a [kernel] takes floats of two bytes".into(),
                "int" | "long" | "uint" => "give its width, as in `i32` or `i64`".into(),
                _ => format!(
                    "the types are {}{further}",
                    Element::ALL.map(Element::name).join(", ")
                ),
            },
        )
    })?;
    if extents.len() > limits::RANK {
        return Err(item.error(format!("an array has at most {} axes", limits::RANK)));
    }
    let least = i64::from(purpose != Purpose::Python);
    let extents = extents
        .iter()
        .map(|node| extent(node, least, constants).map_err(|error| error.or_at(&node.span)));
    Ok((dtype, half, extents.collect::<Result<_>>()?))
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

fn extent(node: &Node, least: i64, constants: &Constants) -> Result<usize> {
    match whole(&Scope::of(constants).evaluate(node)?)? {
        extent if (least..=limits::EXTENT).contains(&extent) => Ok(extent as usize),
        extent => Err(Error::new(format!(
            "an extent is at least {least} and below 2^31, and this is {extent}"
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
            meaning: Meaning::Numbers,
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
        let mut cell = crate::HostArray::zeros(element, []);
        cell.set(0, x);
        if x.is_finite() && cell.get(0).is_infinite() {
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
