//! Attributes and methods.

use ruff_python_ast as ast;

use super::value::Value;
use super::{Interpreter, builtins, module, numpy};
use crate::Error;
use crate::error::Result;
use crate::lowering::build::{self, int};
use crate::python::arrays::{Array, Kind, Scalar};

/// The methods of an array that are NumPy's functions of the same names.
const FUNCTIONS: &str = "all any argmax argmin argsort astype clip conj conjugate cumprod cumsum diagonal dot max mean min nonzero prod \
    ravel repeat round searchsorted squeeze std sum swapaxes take trace var";

fn method<'a>(path: &str, of: Value<'a>) -> Value<'a> {
    Value::Method((Value::named(path), of).into())
}

pub fn get<'a>(cx: &mut Interpreter<'a>, value: Value<'a>, name: &str) -> Result<Value<'a>> {
    let number = |n: usize| Value::int(int(n as i64));
    let missing = || {
        Error::new(format!(
            "the attribute `{name}` of {} cannot be translated",
            value.describe()
        ))
    };
    Ok(match (&value, name) {
        (Value::Named(path), _) if numpy::ufunc_named(path).is_some() => {
            method(&format!("ufunc.{name}"), value.clone())
        }
        (Value::Named(path), _) => module::member(&format!("{path}.{name}")),
        (Value::Array(_) | Value::Scalar(_), _) => {
            return of_array(cx, &value, name)?.ok_or_else(missing);
        }
        (Value::DType(dtype), "type") => Value::DType(*dtype),
        (Value::DType(dtype), "itemsize") => number(dtype.bytes()),
        (Value::DType(dtype), "kind") => Value::Text(dtype.name()[..1].into()),
        (Value::DType(dtype), "name") => Value::Text(dtype.name().into()),
        (Value::Slice(limits), _) => {
            let place = ["start", "stop", "step"]
                .iter()
                .position(|it| *it == name)
                .ok_or_else(missing)?;
            limits[place].clone()
        }
        (Value::List(_), _) if builtins::named(&format!("list.{name}")).is_some() => {
            method(&format!("list.{name}"), value.clone())
        }
        (Value::Dict(_), "get" | "items" | "keys" | "values") => {
            method(&format!("ndarray.dict_{name}"), value.clone())
        }
        // What `finfo` and `iinfo` give.
        (Value::Dict(entries), _) => {
            let key = Value::Text(format!(".{name}").into());
            entries
                .iter()
                .find(|it| it.0.is_same(&key))
                .ok_or_else(missing)?
                .1
                .clone()
        }
        _ => return Err(missing()),
    })
}

fn of_array<'a>(
    cx: &mut Interpreter<'a>,
    value: &Value<'a>,
    name: &str,
) -> Result<Option<Value<'a>>> {
    let operand = cx.operand(value)?;
    let (shape, typing) = (operand.shape(), operand.typing());
    let size = shape
        .iter()
        .fold(int(1), |size, extent| cx.code.multiply(&size, extent));
    let part = usize::from(name == "imag");
    Ok(Some(match (name, value) {
        ("shape", _) => Value::ints(shape),
        ("ndim", _) => Value::int(int(shape.len() as i64)),
        ("size", _) => Value::int(size),
        ("dtype", _) => Value::DType(typing.dtype),
        ("itemsize", _) => Value::int(int(typing.dtype.bytes() as i64)),
        ("nbytes", _) => Value::int(cx.code.multiply(&size, &int(typing.dtype.bytes() as i64))),
        ("real", _) if typing.kind() != Kind::Complex => value.clone(),
        ("real" | "imag", Value::Scalar(scalar)) => {
            let value = scalar
                .parts
                .get(part)
                .cloned()
                .unwrap_or(build::zero(typing.dtype.element()));
            Value::Scalar(Scalar::new(typing.with(typing.dtype.real()), value))
        }
        ("real" | "imag", Value::Array(array)) if typing.kind() == Kind::Complex => {
            Value::Array(Array {
                dtype: array.dtype.real(),
                part,
                ..array.clone()
            })
        }
        ("conjugate", Value::Scalar(_)) if typing.is_python => {
            method("ndarray.python_conjugate", value.clone())
        }
        ("imag", _) => cx.call_library("numpy.zeros_like", vec![value.clone()])?,
        ("T", _) => cx.call_library("numpy.transpose", vec![value.clone()])?,
        ("mT", _) => cx.call_library("numpy.matrix_transpose", vec![value.clone()])?,
        ("flat", _) => cx.call_library("ndarray.flat", vec![value.clone()])?,
        _ if FUNCTIONS.split_whitespace().any(|it| it == name) => {
            method(&format!("numpy.{name}"), value.clone())
        }
        _ => {
            let path = format!("ndarray.{name}");
            return Ok(module::function(cx, &path)?.map(|_| method(&path, value.clone())));
        }
    }))
}

/// Only `name.shape = …`, which changes the object. So no other name may hold that.
pub fn assign<'a>(
    cx: &mut Interpreter<'a>,
    target: &'a ast::ExprAttribute,
    value: &Value<'a>,
) -> Result<()> {
    let old = cx.evaluate(&target.value)?;
    if let (Value::Array(array), "real" | "imag") = (&old, target.attr.as_str()) {
        let (Value::Array(part), value) = (
            get(cx, Value::Array(array.clone()), target.attr.as_str())?,
            cx.operand(value)?,
        ) else {
            return Err(old.expected("an array with axes"));
        };
        return crate::python::arrays::elementwise::assign(&mut cx.code, &part, &value);
    }
    let holders = cx.variables().values().filter(|it| {
        it.value
            .as_ref()
            .is_some_and(|it| !it.all(&mut |it| !it.is_same(&old)))
    });
    let is_own = |name: &str, cx: &Interpreter| {
        cx.frame
            .names
            .as_ref()
            .is_some_and(|it| it.bound.contains(name))
    };
    match (holders.count(), &*target.value, &old, target.attr.as_str()) {
        (1, ast::Expr::Name(name), Value::Array(array), "shape")
            if is_own(name.id.as_str(), cx) && !cx.code.aliases.is_argument(array.buffer) =>
        {
            let new = cx.call_library("numpy.reshape", vec![old.clone(), value.clone()])?;
            cx.set(name.id.as_str(), new);
            Ok(())
        }
        _ => Err(
            Error::new("an assignment to this attribute cannot be translated")
                .with_help("for a new shape, use `reshape`"),
        ),
    }
}
