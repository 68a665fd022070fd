//! The user's module, and the names of other modules.

use ruff_python_ast::Stmt;
use ruff_text_size::Ranged;

use super::flow::Frame;
use super::value::Value;
use super::{Interpreter, builtins, numpy};
use crate::Error;
use crate::error::Result;
use crate::python::arrays::{DType, Scalar};
use crate::python::source::{Names, bound_by, library};

/// What the library is built on, which no user can import.
pub const PRIMITIVES: &str = "primitives";

/// Each with the path that has the same meaning.
const SYNONYMS: [(&str, &str); 12] = [
    ("numba.prange", "builtins.range"),
    ("numpy.ndarray", "numpy.empty"),
    ("numpy.amax", "numpy.max"),
    ("numpy.amin", "numpy.min"),
    ("numpy.around", "numpy.round"),
    ("numpy.concat", "numpy.concatenate"),
    ("numpy.permute_dims", "numpy.transpose"),
    ("numpy.asanyarray", "numpy.asarray"),
    ("numpy.deg2rad", "numpy.radians"),
    ("numpy.rad2deg", "numpy.degrees"),
    (
        "numpy.lib.stride_tricks.sliding_window_view",
        "numpy.sliding_window_view",
    ),
    ("numpy.linalg.matmul", "numpy.matmul"),
];

/// Runs the statements of the user's module that a name depends on. Each that fails spoils only what it assigns.
pub fn run<'a>(cx: &mut Interpreter<'a>, statements: &[&'a Stmt]) {
    for statement in statements {
        let (tests, start) = (cx.code.tests, cx.start());
        let result = cx.attempt(|cx| {
            cx.at(statement.range(), |cx| match cx.statement(statement)? {
                Some(_) if cx.code.tests == tests && !cx.has_jumped(start) => Ok(()),
                _ => Err(Error::new(
                    "a statement of the module that may raise cannot be translated",
                )),
            })
        });
        if let Err(error) = result {
            let names = Names::of(std::slice::from_ref(*statement));
            let is_data = |cx: &mut Interpreter, name: &str| {
                let value = cx.variables().get(name).and_then(|it| it.value.clone());
                matches!(
                    value,
                    Some(Value::Array(_) | Value::List(_) | Value::Dict(_) | Value::Tuple(_))
                )
            };
            let changed = Vec::from_iter(names.changed.into_iter().filter(|it| is_data(cx, it)));
            for name in names.bound.into_iter().chain(changed) {
                cx.set(name, Value::Broken(error.clone().unraised()));
            }
            cx.code.tests = tests;
        }
    }
    // What the function stored there would be lost, and it could not see what an earlier call had.
    cx.code.frozen = cx.code.buffers.len();
    cx.region = cx.next_number();
}

pub fn import<'a>(cx: &mut Interpreter<'a>, statement: &'a Stmt) -> Result<()> {
    let (from, aliases) = match statement {
        Stmt::ImportFrom(import) => (
            Some(".".repeat(import.level as usize) + import.module.as_deref().unwrap_or_default()),
            &import.names,
        ),
        Stmt::Import(import) => (None, &import.names),
        _ => return Ok(()),
    };
    for alias in aliases {
        let path = match &from {
            Some(module) => format!("{module}.{}", alias.name),
            None if alias.asname.is_some() => alias.name.to_string(),
            None => bound_by(alias).into(),
        };
        let is_hidden = cx.is_in_user()
            && [PRIMITIVES, "ndarray", "ufunc", "list"]
                .contains(&path.split('.').next().unwrap_or_default());
        let value = if is_hidden {
            Value::Broken(unknown(&path))
        } else {
            member(&path)
        };
        cx.set(bound_by(alias), value);
    }
    Ok(())
}

/// What a dotted path stands for.
pub fn member<'a>(path: &str) -> Value<'a> {
    let path = SYNONYMS
        .iter()
        .find(|it| it.0 == path)
        .map_or(path, |it| it.1);
    let constant = match path.split_once('.') {
        Some(("numpy" | "math" | "cmath", "pi")) => std::f64::consts::PI,
        Some(("numpy" | "math" | "cmath", "e")) => std::f64::consts::E,
        Some(("math" | "cmath", "tau")) => std::f64::consts::TAU,
        Some(("numpy" | "math", "inf")) => f64::INFINITY,
        Some(("numpy" | "math", "nan")) => f64::NAN,
        Some(("numpy", "newaxis")) => return Value::None,
        Some(("builtins", "Ellipsis")) => return Value::Ellipsis,
        Some(("numpy", name @ ("True_" | "False_"))) => {
            return Value::Scalar(Scalar::new(
                DType::Bool.strong(),
                crate::lowering::build::int((name == "True_").into()),
            ));
        }
        Some(("numpy", name))
            if let Some(dtype) = DType::named(name).filter(|_| name.len() > 3) =>
        {
            return Value::DType(dtype);
        }
        _ => return Value::named(path),
    };
    Value::Scalar(Scalar::float(constant))
}

/// A name that no scope has.
pub fn builtin<'a>(cx: &mut Interpreter<'a>, name: &str) -> Result<Value<'a>> {
    if let Some(Value::Named(all)) = cx.scopes.get(&mut cx.code, cx.frame.scope, "*") {
        let path = all.replace('*', name);
        let value = member(&path);
        // NumPy 2 leaves Python's own `min` and its like alone.
        let is_kept = all.starts_with("numpy")
            && ["min", "max", "round", "abs", "bool", "pow"].contains(&name);
        if !is_kept && (!matches!(value, Value::Named(_)) || check_known(cx, &path).is_ok()) {
            return Ok(value);
        }
    }
    let path = format!("builtins.{name}");
    let is_known = ["Error", "Exception", "Ellipsis", "print", "str"]
        .iter()
        .any(|it| name.ends_with(it));
    match is_known || check_known(cx, &path).is_ok() {
        true => Ok(member(&path)),
        false => Err(Error::new(format!(
            "`{name}` is not defined, or is one of Python's own that cannot be translated"
        ))),
    }
}

pub fn unknown(path: &str) -> Error {
    let error = Error::new(format!(
        "`{}` cannot be translated",
        path.trim_start_matches("builtins.")
    ));
    match path {
        "builtins.print" => {
            error.with_help("a kernel has no input or output: print what it returns")
        }
        _ if path.contains("random") => {
            error.with_help("draw the numbers first, and pass them as an array")
        }
        _ if path.starts_with("numpy.") => error.with_help(
            "check its spelling; else call it before or after the function, or write it as loops",
        ),
        _ => error.with_help("define the function in this file, or call it before or after"),
    }
}

/// Refuses a path that names no function that can be translated.
pub fn check_known(cx: &mut Interpreter, path: &str) -> Result<()> {
    let is_primitive = builtins::named(path).or(numpy::named(path)).is_some()
        || numpy::ufunc_named(path).is_some();
    match is_primitive || function(cx, path)?.is_some() {
        true => Ok(()),
        false => Err(unknown(path)),
    }
}

/// One that the library defines.
pub fn function<'a>(cx: &mut Interpreter<'a>, path: &str) -> Result<Option<Value<'a>>> {
    let (module, name) = path.rsplit_once('.').unwrap_or_default();
    let mut files = library()
        .iter()
        .filter(|it| it.0 == module && !name.starts_with('_'));
    let Some((_, file)) = files.find(|it| it.1.defined.contains(name)) else {
        return Ok(None);
    };
    if !cx.library.contains_key(path) {
        let frame = Frame::new(&mut cx.code, cx.scopes.open(None, false, []), None);
        let caller = std::mem::replace(&mut cx.frame, frame);
        let result = file
            .body
            .iter()
            .try_for_each(|it| cx.statement(it).map(drop));
        let defined = cx.variables().clone();
        cx.frame = caller;
        result?;
        let functions = defined
            .into_iter()
            .filter_map(|(name, it)| Some((format!("{module}.{name}"), it.value?)));
        cx.library
            .extend(functions.filter(|it| matches!(it.1, Value::Function(_))));
    }
    Ok(cx.library.get(path).cloned())
}
