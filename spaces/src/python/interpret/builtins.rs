//! Python's own functions, as far as the library cannot write them.

use super::call::Arguments;
use super::value::Value;
use super::{Interpreter, sequence};
use crate::Error;
use crate::error::Result;
use crate::lowering::build::{self, int};
use crate::program::{BinaryOp, Type, UnaryOp};
use crate::python::arrays::subscript::{Progression, step_of};
use crate::python::arrays::ufunc::Ufunc;
use crate::python::arrays::{DType, Kind, Scalar};

pub type Primitive = for<'a> fn(&mut Interpreter<'a>, Arguments<'a>) -> Result<Value<'a>>;

pub fn named(path: &str) -> Option<Primitive> {
    Some(match path {
        "builtins.len" => |cx, all| Ok(Value::int(sequence::count_of(&mut cx.code, &only(all)?)?)),
        "builtins.range" => range,
        "builtins.zip" => |_, mut all| {
            all.take("strict");
            Value::Zip(positional(all)?.into()).bounded()
        },
        "itertools.product" => product,
        "builtins.slice" => slice,
        "builtins.tuple" => |cx, all| Ok(Value::Tuple(items_or_none(cx, all)?.into())),
        "builtins.list" => |cx, all| items_or_none(cx, all).and_then(|items| cx.list(items)),
        "builtins.abs" => |cx, all| cx.apply(Ufunc::Unary(UnaryOp::Abs), &[only(all)?]),
        "builtins.bool" => |cx, all| Ok(Value::Scalar(Scalar::bool(cx.truth(&only(all)?)?))),
        "builtins.int" => |cx, all| convert(cx, &only(all)?, Kind::Int),
        "builtins.float" => |cx, all| convert(cx, &only(all)?, Kind::Float),
        "builtins.complex" => complex,
        "builtins.isinstance" => |_, all| {
            let [value, class] = all.bind(["object", "classinfo"], 2)?;
            is_instance(&value, &class).map(Value::bool)
        },
        "list.append" => |cx, all| extend(cx, all, |_, item| Ok(vec![item.clone()])),
        "list.extend" => |cx, all| extend(cx, all, sequence::items),
        "primitives.is_known" => |_, all| {
            Ok(Value::bool(
                matches!(only(all)?, Value::Scalar(it) if it.is_constant()),
            ))
        },
        "primitives.is_long" => |_, all| {
            Ok(Value::bool(matches!(
                only(all)?,
                Value::Array(_) | Value::Rows { .. } | Value::Range(_)
            )))
        },
        "primitives.is_python" => |_, all| {
            let is_python = |it| {
                matches!(
                    it,
                    Value::Rows {
                        is_python: true,
                        ..
                    } | Value::Range(_)
                        | Value::Scalar(Scalar {
                            typing: crate::python::arrays::Typing {
                                is_python: true,
                                ..
                            },
                            ..
                        })
                )
            };
            Ok(Value::bool(is_python(only(all)?)))
        },
        "primitives.is_same" => |_, all| {
            all.bind(["a", "b"], 2)
                .map(|[a, b]| Value::bool(a.is_same(&b)))
        },
        "primitives.refuse" => |_, all| match only(all)? {
            Value::Text(what) => Err(Error::new(format!("{what} cannot be translated"))),
            other => Err(other.expected("a string")),
        },
        _ => return None,
    })
}

pub fn only(arguments: Arguments) -> Result<Value> {
    arguments.bind(["x"], 1).map(|[value]| value)
}

pub fn positional(mut arguments: Arguments) -> Result<Vec<Value>> {
    let values = std::mem::take(&mut arguments.positional);
    arguments.bind([], 0).map(|[]| values)
}

fn items_or_none<'a>(cx: &mut Interpreter<'a>, arguments: Arguments<'a>) -> Result<Vec<Value<'a>>> {
    let [iterable] = arguments.bind(["iterable"], 0)?;
    iterable
        .given()
        .map_or(Ok(Vec::new()), |it| sequence::items(cx, &it))
}

/// The start, the stop and the step of a range or a slice.
fn limits(mut arguments: Arguments) -> Result<[Value; 3]> {
    if arguments.positional.len() == 1 {
        arguments.positional.insert(0, Value::None);
    }
    arguments.bind(["start", "stop", "step"], 2)
}

fn range<'a>(cx: &mut Interpreter<'a>, arguments: Arguments<'a>) -> Result<Value<'a>> {
    let ([start, stop, step], code) = (Value::limits(&limits(arguments)?)?, &mut cx.code);
    let (start, stop) = (
        code.count(&start.unwrap_or(int(0)))?,
        code.count(&stop.unwrap_or(int(0)))?,
    );
    let step = step_of(code, step.as_ref())?;
    Ok(Value::Range(
        Progression::new(code, start, &stop, step).into(),
    ))
}

fn slice<'a>(_: &mut Interpreter<'a>, arguments: Arguments<'a>) -> Result<Value<'a>> {
    Value::Slice(limits(arguments)?.into()).bounded()
}

fn product<'a>(_: &mut Interpreter<'a>, mut arguments: Arguments<'a>) -> Result<Value<'a>> {
    let times = arguments
        .take("repeat")
        .map_or(Ok(1), |it| it.constant("`repeat`"))?
        .max(0) as usize;
    let parts = positional(arguments)?;
    let all = parts.iter().cycle().take(
        parts
            .len()
            .saturating_mul(times)
            .min(crate::limits::LIST + 1),
    );
    Value::Product(all.cloned().collect()).bounded()
}

/// `int` and `float`.
fn convert<'a>(cx: &mut Interpreter<'a>, value: &Value<'a>, kind: Kind) -> Result<Value<'a>> {
    let scalar = match value {
        Value::Text(text)
            if kind == Kind::Float
                && let Ok(x) = text.trim().parse() =>
        {
            Scalar::float(x)
        }
        Value::Scalar(scalar) if scalar.kind() != Kind::Complex => scalar.clone(),
        Value::Array(array) if array.rank() == 0 => array.cell(&mut cx.code, &[])?,
        _ => return Err(value.expected("a real number")),
    };
    if kind == Kind::Int && scalar.typing.dtype == DType::U64 {
        let fits = cx.code.compare(BinaryOp::Ge, &scalar.parts[0], &int(0));
        cx.code.require(
            fits,
            "OverflowError",
            "this integer needs more than 64 bits",
        )?;
    }
    if kind == Kind::Int
        && scalar
            .as_real()
            .is_some_and(|it| it.is_nan() || it.abs() > i64::MAX as f64)
    {
        return Err(Error::new("this float is no integer of 64 bits"));
    }
    Ok(Value::Scalar(
        scalar.cast(&cx.code, kind.weak()).steady(&mut cx.code),
    ))
}

fn complex<'a>(cx: &mut Interpreter<'a>, arguments: Arguments<'a>) -> Result<Value<'a>> {
    let typing = Kind::Complex.weak();
    let parts = arguments.bind(["real", "imag"], 0)?.map(|it| match it {
        Value::None => Ok(Scalar::complex([0.0; 2])),
        Value::Scalar(scalar) => Ok(scalar.cast(&cx.code, typing)),
        other => Err(other.expected("a number")),
    });
    let [a, b] = parts;
    let (a, b) = (a?.parts, b?.parts);
    let combined = |op, x: &crate::program::Expr, y: &crate::program::Expr| match (
        *y == build::float(0.0, Type::F64),
        *x == build::float(0.0, Type::F64),
    ) {
        (true, _) => x.clone(),
        (_, true) if op == BinaryOp::Add => y.clone(),
        _ => build::binary(op, x.clone(), y.clone()),
    };
    let parts = vec![
        combined(BinaryOp::Sub, &a[0], &b[1]),
        combined(BinaryOp::Add, &a[1], &b[0]),
    ];
    Ok(Value::Scalar(Scalar { typing, parts }.steady(&mut cx.code)))
}

fn is_instance(value: &Value, class: &Value) -> Result<bool> {
    let typing = match value {
        Value::Scalar(scalar) => Some(scalar.typing),
        _ => None,
    };
    let python = typing.filter(|it| it.is_python).map(|it| it.kind());
    let numpy = typing.filter(|it| !it.is_python).map(|it| it.dtype);
    Ok(match class {
        Value::Tuple(classes) => classes
            .iter()
            .map(|it| is_instance(value, it))
            .collect::<Result<Vec<_>>>()?
            .contains(&true),
        Value::DType(dtype) => numpy == Some(*dtype),
        Value::Named(path) => match &**path {
            "builtins.bool" => python == Some(Kind::Bool),
            "builtins.int" => python.is_some_and(|it| it <= Kind::Int),
            "builtins.float" => python == Some(Kind::Float) || numpy == Some(DType::F64),
            "builtins.complex" => python == Some(Kind::Complex) || numpy == Some(DType::C128),
            "builtins.tuple" => matches!(value, Value::Tuple(_)),
            "builtins.list" => matches!(value, Value::List(_) | Value::Rows { .. }),
            "builtins.str" => matches!(value, Value::Text(_)),
            "builtins.slice" => matches!(value, Value::Slice(_)),
            "builtins.range" => matches!(value, Value::Range(_)),
            "numpy.empty" => matches!(value, Value::Array(_)),
            "numpy.integer" => numpy.is_some_and(|it| it.kind() == Kind::Int),
            "numpy.complexfloating" => numpy.is_some_and(|it| it.kind() == Kind::Complex),
            "numpy.number" => numpy.is_some_and(|it| it.kind() != Kind::Bool),
            "numpy.floating" => numpy.is_some_and(|it| it.kind() == Kind::Float),
            _ => return Err(class.expected("a class that can be translated")),
        },
        _ => return Err(class.expected("a class")),
    })
}

fn extend<'a>(
    cx: &mut Interpreter<'a>,
    arguments: Arguments<'a>,
    items: fn(&mut Interpreter<'a>, &Value<'a>) -> Result<Vec<Value<'a>>>,
) -> Result<Value<'a>> {
    let [list, more] = arguments.bind(["self", "x"], 2)?;
    let (Value::List(list), more) = (&list, items(cx, &more)?) else {
        return Err(list.expected("a list"));
    };
    cx.change_list(list, |items| items.extend(more))
        .map(|()| Value::None)
}
