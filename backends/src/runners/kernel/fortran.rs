//! Calling a Fortran procedure from C. gfortran tells its name and how it takes each argument.

use std::sync::LazyLock;

use regex::Regex;
use spaces::program::Element;

use super::host::c_type;
use super::plan::Passed;
use super::signature;
use crate::runners::gpu::{Declared, Parameter};

/// Make gfortran print a C prototype for each procedure that C can call, and what it knows of their variables.
pub const PROTOTYPE_FLAGS: [&str; 4] = [
    "-fsyntax-only",
    "-fc-prototypes",
    "-fc-prototypes-external",
    "-fdump-fortran-original",
];

const TYPES: [(&str, Element); 14] = [
    ("float", Element::F32),
    ("double", Element::F64),
    ("__GFORTRAN_FLOAT_COMPLEX", Element::F32),
    ("__GFORTRAN_DOUBLE_COMPLEX", Element::F64),
    ("signed char", Element::I8),
    ("short", Element::I16),
    ("int", Element::I32),
    ("int32_t", Element::I32),
    ("int_least32_t", Element::I32),
    ("long", Element::I64),
    ("long long", Element::I64),
    ("int64_t", Element::I64),
    ("size_t", Element::U64),
    ("_Bool", Element::U8),
];

/// C source whose `tune_call` calls the procedure. `arrays` describes `[arrays]`.
pub fn adapter(
    prototypes: &str,
    entry: &str,
    given: &[Passed],
    arrays: &[spaces::Argument],
) -> Result<String, String> {
    static PROTOTYPE: LazyLock<Regex> =
        LazyLock::new(|| Regex::new(r"(?m)^[\w ]+ (\w+) \((.*)\);$").expect("it is valid"));
    let is_meant = |symbol: &str| {
        [symbol, symbol.strip_suffix('_').unwrap_or(symbol)]
            .iter()
            .any(|name| name.eq_ignore_ascii_case(entry))
    };
    let found = PROTOTYPE
        .captures_iter(prototypes)
        .find(|found| is_meant(&found[1]));
    let found = found.ok_or_else(|| {
        format!("there is no procedure `{entry}` that C can call; one in a module needs `bind(c)`")
    })?;
    if let Some(name) = takes_descriptor(prototypes, entry) {
        return Err(format!(
            "`{name}` takes its shape from the caller, which only Fortran can give; declare it as `{name}(N)`, with sizes as macros"
        ));
    }
    let parameters = Vec::from_iter(
        found[2]
            .split(',')
            .map(str::trim)
            .filter(|text| !text.is_empty())
            .map(parameter),
    );
    if parameters.len() != given.len() {
        return Err(format!(
            "`{entry}` takes {} arguments, and is given {}",
            parameters.len(),
            given.len()
        ));
    }
    let (mut types, mut values) = (Vec::new(), Vec::new());
    for (slot, (given, parameter)) in given.iter().zip(&parameters).enumerate() {
        let number = |from| format!("*({} *)slots[{slot}]", c_type(from));
        let (ty, value) = match (given, parameter.declared) {
            (&Passed::Pointer(place), Declared::Pointer(Some(to)))
                if signature::may_point_to(Some(to), arrays[place].element) =>
            {
                ("void *".into(), format!("slots[{slot}]"))
            }
            (&Passed::Cell(from, _) | &Passed::Number(from, _), Declared::Number(to))
                if to.is_float() || !from.is_float() =>
            {
                (c_type(to), number(from))
            }
            // By reference, to a copy of the type that is declared.
            (&Passed::Cell(from, _) | &Passed::Number(from, _), Declared::Pointer(Some(to)))
                if to.is_float() || !from.is_float() =>
            {
                (
                    "void *".into(),
                    format!("({}[2]){{{}}}", c_type(to), number(from)),
                )
            }
            _ => {
                return Err(format!(
                    "argument {} is declared as {}, which does not suit what it is given",
                    slot + 1,
                    parameter.text
                ));
            }
        };
        types.push(ty);
        values.push(value);
    }
    let symbol = &found[1];
    Ok(format!(
        "void tune_entry({}) __asm__(\"{symbol}\");\nint tune_call(void *const *slots) {{ return tune_entry({}), 1; }}\n",
        types.join(", "),
        values.join(", ")
    ))
}

/// An argument of assumed or deferred shape, whose prototype shows it as a plain pointer.
fn takes_descriptor<'a>(dump: &'a str, entry: &str) -> Option<&'a str> {
    let mut procedures = dump.split("procedure name = ").skip(1);
    let own = procedures.find(|text| {
        text.lines()
            .next()
            .is_some_and(|name| name.eq_ignore_ascii_case(entry))
    })?;
    let has_descriptor = |symbol: &&str| {
        let shapes = ["AS_ASSUMED_SHAPE", "AS_ASSUMED_RANK", "AS_DEFERRED"];
        symbol.contains("DUMMY") && shapes.iter().any(|shape| symbol.contains(shape))
    };
    own.split("symtree: '")
        .skip(1)
        .find(has_descriptor)?
        .split('\'')
        .next()
}

/// From a declaration such as `const float *x`.
fn parameter(text: &str) -> Parameter {
    // A comment warns of a kind that is not named as C's.
    let text = text.split("/*").next().unwrap_or(text).trim_end();
    let (ty, _name) = text.rsplit_once([' ', '*']).unwrap_or_default();
    let ty = ty.trim_start_matches("const ").trim_end_matches([' ', '*']);
    let element = TYPES
        .iter()
        .find(|known| known.0 == ty)
        .map(|known| known.1);
    let declared = match (text.contains('*'), element) {
        (true, _) => Declared::Pointer(element),
        (false, Some(element)) if !ty.contains("COMPLEX") => Declared::Number(element),
        (false, _) => Declared::Other(None),
    };
    Parameter {
        declared,
        text: format!("`{text}`"),
    }
}
