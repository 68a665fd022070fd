//! The few functions of NumPy's from which the library builds all the others.

use super::builtins::{Primitive, only, positional};
use super::call::Arguments;
use super::reshaping::{broadcast_to, reshape, transpose, view};
use super::value::Value;
use super::{Interpreter, einsum, module, sequence};
use crate::error::Result;
use crate::lowering::build::{self, int};
use crate::program::{BinaryOp, Expr, Type};
use crate::python::arrays::elementwise::{
    self, agreed, assign, assign_result, broadcast, copy, map, stored_as,
};
use crate::python::arrays::reduce::Reduction;
use crate::python::arrays::ufunc::Ufunc;
use crate::python::arrays::view::{Layout, holes};
use crate::python::arrays::{Array, Code, DType, Kind, Operand, Scalar, Typing, gather};
use crate::{Error, limits};

pub fn named(path: &str) -> Option<Primitive> {
    Some(match path {
        "numpy.dtype" => |_, all| only(all)?.dtype().map(Value::DType),
        "numpy.result_type" => result_type,
        "numpy.einsum" => einsum::einsum,
        "numpy.broadcast_to" => broadcast_to,
        "numpy.broadcast_shapes" => |cx, all| {
            let shapes: Vec<_> = positional(all)?
                .iter()
                .map(|it| shape_of(&mut cx.code, it))
                .collect::<Result<_>>()?;
            Ok(Value::ints(&broadcast(
                &mut cx.code,
                &Vec::from_iter(shapes.iter().map(Vec::as_slice)),
            )?))
        },
        "numpy.nonzero" => nonzero,
        "primitives.array" => |cx, all| {
            let [object, dtype, copies] = all.bind(["object", "dtype", "copies"], 3)?;
            let dtype = dtype.given().map(|it| it.dtype()).transpose()?;
            array(cx, &object, dtype, copies.constant("`copy`")? == 1).map(Value::Array)
        },
        "primitives.empty" => |cx, all| {
            let [shape, dtype] = all.bind(["shape", "dtype"], 2)?;
            let shape = shape_of(&mut cx.code, &shape)?;
            Array::empty(&mut cx.code, dtype.dtype()?, &shape).map(Value::Array)
        },
        "primitives.tabulate" => |cx, all| {
            let [shape, rule] = all.bind(["shape", "rule"], 2)?;
            let shape = shape_of(&mut cx.code, &shape)?;
            Ok(Value::Array(
                cx.tabulate(&shape, |cx, at| {
                    cx.call(&rule, vec![Value::ints(at)].into())
                })?
                .0,
            ))
        },
        "primitives.peek" => |cx, all| {
            let [array, at] = all.bind(["array", "at"], 2)?;
            let at = sequence::items(cx, &at)?
                .into_iter()
                .map(|it| Ok(build::typed(it.integer()?, Type::I32)));
            let (at, array) = (at.collect::<Result<Vec<_>>>()?, cx.array(&array)?);
            if at.len() != array.rank() {
                return Err(Error::raising(
                    "ValueError",
                    "an array has the wrong number of dimensions for this function",
                ));
            }
            Ok(Value::Scalar(
                array.cell(&mut cx.code, &at)?.steady(&mut cx.code),
            ))
        },
        "primitives.laid_out" => |cx, all| {
            let [array, order, model] = all.bind(["a", "order", "model"], 2)?;
            let is_fortran = order.is_same(&Value::Text("F".into()));
            let follows = matches!(&model, Value::Array(model) if model.passed_layout(&cx.code) != Layout::C)
                && !order.is_same(&Value::Text("C".into()));
            let buffer = cx.array(&array)?.buffer;
            cx.code.buffers[buffer].layout = if is_fortran || follows {
                Layout::Permuted
            } else {
                Layout::C
            };
            Ok(array)
        },
        "primitives.view" => view,
        "primitives.most" => |cx, all| {
            Ok(Value::int(int(
                cx.code.ranges().of(&only(all)?.integer()?).high as i64,
            )))
        },
        "primitives.transpose" => transpose,
        "primitives.reshape" => reshape,
        "primitives.where" => select,
        "primitives.complex" => |cx, all| {
            let operands = operands(cx, &positional(all)?)?;
            let pair = |code: &mut Code, cells: &[Scalar]| {
                let typing = promoted(cells).promoted(DType::C64.strong());
                let parts = cells
                    .iter()
                    .map(|it| it.cast(code, typing).value())
                    .collect();
                Ok(Scalar { typing, parts })
            };
            Ok(map(&mut cx.code, &operands, &pair)?.into())
        },
        "primitives.reduce" => reduce,
        "primitives.at" => |cx, all| {
            let [ufunc, array, key, value] = all.bind(["ufunc", "a", "indices", "b"], 4)?;
            let (array, items, value) = (
                cx.array(&array)?,
                sequence::subscripts(cx, &key)?,
                cx.operand(&value)?,
            );
            gather::scatter(
                &mut cx.code,
                &array,
                &items,
                &value,
                Some(binary_ufunc(&ufunc)?),
            )
            .map(|()| Value::None)
        },
        _ => return None,
    })
}

pub fn ufunc_named(path: &str) -> Option<Ufunc> {
    let name = path
        .strip_prefix("numpy.")
        .filter(|it| !it.starts_with("erf"));
    Ufunc::named(
        name.or(path
            .strip_prefix("scipy.special.")
            .filter(|it| it.starts_with("erf")))?,
    )
}

fn binary_ufunc(value: &Value) -> Result<Ufunc> {
    match value {
        Value::Named(path) if let Some(ufunc) = ufunc_named(path).filter(|it| it.arity() == 2) => {
            Ok(ufunc)
        }
        _ => Err(value.expected("a ufunc of two operands")),
    }
}

fn operands<'a>(cx: &mut Interpreter<'a>, values: &[Value<'a>]) -> Result<Vec<Operand>> {
    values.iter().map(|it| cx.operand(it)).collect()
}

fn promoted(cells: &[Scalar]) -> Typing {
    let typing = cells.iter().map(|it| it.typing).reduce(Typing::promoted);
    typing.map_or(DType::F64, |it| it.dtype).strong()
}

pub fn ufunc<'a>(
    cx: &mut Interpreter<'a>,
    path: &str,
    mut arguments: Arguments<'a>,
    mut out: Option<Value<'a>>,
) -> Result<Value<'a>> {
    let ufunc = ufunc_named(path).ok_or_else(|| module::unknown(path))?;
    let dtype = arguments
        .take("dtype")
        .and_then(Value::given)
        .map(|it| it.dtype())
        .transpose()?;
    let mask = arguments.take("where");
    let mut values = positional(arguments)?;
    if values.len() == ufunc.arity() + 1 {
        out = values.pop().and_then(Value::given);
    }
    if values.len() != ufunc.arity() {
        return Err(Error::raising(
            "TypeError",
            format!("`{path}` takes {} operands", ufunc.arity()),
        ));
    }
    let operands = operands(cx, &values)?;
    let are_python = operands.iter().all(|it| it.typing().is_python);
    let apply = |code: &mut Code, cells: &[Scalar]| {
        let own = |it: &Scalar| match dtype {
            Some(dtype) => it.cast(code, dtype.strong()),
            None if are_python => it.clone().strong(),
            None => it.clone(),
        };
        let cells = Vec::from_iter(cells.iter().map(own));
        ufunc.apply(code, &cells)
    };
    let mut result = map(&mut cx.code, &operands, &apply)?.into();
    if let Some(mask) = mask {
        let kept = out.clone().ok_or_else(|| {
            Error::new("`where` without `out` leaves cells that nothing has assigned")
        })?;
        result = select(cx, vec![mask, result, kept].into())?;
    }
    deliver(cx, result, out)
}

/// Puts a result where `out` says.
pub fn deliver<'a>(
    cx: &mut Interpreter<'a>,
    result: Value<'a>,
    out: Option<Value<'a>>,
) -> Result<Value<'a>> {
    match out {
        None => Ok(result),
        Some(Value::Array(out)) => {
            let result = cx.operand(&result)?;
            assign_result(&mut cx.code, &out, &result).map(|()| Value::Array(out))
        }
        Some(other) => Err(other.expected("an array for `out`")),
    }
}

/// `np.float32(x)` and its like.
pub fn construct<'a>(
    cx: &mut Interpreter<'a>,
    dtype: DType,
    arguments: Arguments<'a>,
) -> Result<Value<'a>> {
    match arguments.bind(["x"], 0)? {
        [Value::None] => Ok(Value::Scalar(
            Scalar::int(int(0)).cast(&cx.code, dtype.strong()),
        )),
        [text @ Value::Text(_)] => cx
            .call_library("builtins.float", vec![text])
            .and_then(|it| construct(cx, dtype, vec![it].into())),
        [Value::Scalar(scalar)] => Ok(Value::Scalar(
            stored_as(&mut cx.code, &scalar, dtype)?.steady(&mut cx.code),
        )),
        [other] => Ok(array(cx, &other, Some(dtype), false)?
            .into_result(&mut cx.code)?
            .into()),
    }
}

fn result_type<'a>(cx: &mut Interpreter<'a>, arguments: Arguments<'a>) -> Result<Value<'a>> {
    let mut typing = Kind::Bool.weak();
    for value in positional(arguments)? {
        typing = typing.promoted(
            value
                .dtype()
                .map(DType::strong)
                .or_else(|_| cx.operand(&value).map(|it| it.typing()))?,
        );
    }
    Ok(Value::DType(typing.dtype))
}

/// An integer, or a sequence of them.
pub fn integers<'a>(cx: &mut Interpreter<'a>, value: &Value<'a>) -> Result<Vec<Value<'a>>> {
    match value {
        Value::Scalar(_) => Ok(vec![value.clone()]),
        _ => sequence::items(cx, value),
    }
}

pub fn shape_of(code: &mut Code, value: &Value) -> Result<Vec<Expr>> {
    let extents = value.items().unwrap_or([value.clone()].into());
    extents
        .iter()
        .map(|it| extent(code, &it.integer()?))
        .collect()
}

pub fn extent(code: &mut Code, given: &Expr) -> Result<Expr> {
    let given = code.count(given)?;
    code.require(
        code.compare(BinaryOp::Ge, &given, &int(0)),
        "ValueError",
        "negative dimensions are not allowed",
    )?;
    Ok(code.steady(code.ranges().extreme(BinaryOp::Max, given, int(0))))
}

/// Distinct, and counted from the start.
pub fn axes_of<'a>(cx: &mut Interpreter<'a>, value: &Value<'a>, rank: usize) -> Result<Vec<usize>> {
    let mut axes = Vec::new();
    for axis in integers(cx, value)? {
        let message = format!(
            "axis {} is repeated, or out of bounds for array of dimension {rank}",
            axis.constant("an axis")?
        );
        let place = sequence::place(&axis, rank)
            .ok()
            .filter(|it| !axes.contains(it));
        axes.push(place.ok_or_else(|| Error::raising("numpy.exceptions.AxisError", message))?);
    }
    Ok(axes)
}

impl<'a> Interpreter<'a> {
    /// Anything that NumPy takes for an array.
    pub(super) fn operand(&mut self, value: &Value<'a>) -> Result<Operand> {
        match value {
            Value::Scalar(scalar) => Ok(Operand::Scalar(scalar.clone())),
            _ => self.array(value).map(Operand::Array),
        }
    }

    pub(super) fn array(&mut self, value: &Value<'a>) -> Result<Array> {
        array(self, value, None, false)
    }
}

fn array<'a>(
    cx: &mut Interpreter<'a>,
    value: &Value<'a>,
    dtype: Option<DType>,
    copies: bool,
) -> Result<Array> {
    let own = match value {
        Value::Array(array) => array.clone(),
        Value::Rows { rows, .. } => return copy(&mut cx.code, rows, dtype.unwrap_or(rows.dtype)),
        Value::Range(range) => {
            let (count, typing) = (
                range.count(&mut cx.code),
                dtype.unwrap_or(DType::I64).strong(),
            );
            return elementwise::tabulate(&mut cx.code, &[count], &mut |code, at| {
                Ok(Scalar::int(range.item(code, &at[0])).cast(code, typing))
            });
        }
        _ => return nested(cx, value, dtype),
    };
    match dtype.unwrap_or(own.dtype) {
        dtype if copies || dtype != own.dtype => copy(&mut cx.code, &own, dtype),
        _ => Ok(own),
    }
}

/// Of a number, or of tuples and lists of numbers and arrays.
fn nested<'a>(cx: &mut Interpreter<'a>, value: &Value<'a>, dtype: Option<DType>) -> Result<Array> {
    let ragged = "setting an array element with a sequence: the items have different shapes";
    let (mut level, mut shape) = (vec![value.clone()], Vec::new());
    while let Some(lists) = level
        .iter()
        .map(Value::items)
        .collect::<Option<Vec<_>>>()
        .filter(|it| !it.is_empty())
    {
        if lists.iter().any(|it| it.len() != lists[0].len()) || shape.len() > limits::RANK {
            return Err(Error::raising("ValueError", ragged));
        }
        shape.push(int(lists[0].len() as i64));
        level = lists.concat();
    }
    if let Some(stray) = level.iter().find(|it| {
        !matches!(
            it,
            Value::Scalar(_) | Value::Array(_) | Value::Rows { .. } | Value::Range(_)
        ) && it.items().is_none()
    }) {
        return Err(stray.expected("a number or an array"));
    }
    cx.spend(level.len() / 8)?;
    let mut leaves = operands(cx, &level)?;
    let own = leaves
        .iter()
        .map(|it| it.typing().dtype)
        .reduce(DType::promoted);
    let (dtype, code) = (dtype.or(own).unwrap_or(DType::F64), &mut cx.code);
    let (mut constants, mut inner) = (
        Vec::new(),
        leaves.first().map_or(Vec::new(), |it| it.shape().into()),
    );
    for leaf in &mut leaves {
        if leaf.shape().len() != inner.len() {
            return Err(Error::raising("ValueError", ragged));
        }
        inner = inner
            .iter()
            .zip(leaf.shape())
            .map(|(a, b)| agreed(code, a, b, ragged))
            .collect::<Result<_>>()?;
        if let Operand::Scalar(scalar) = leaf {
            *scalar = stored_as(code, scalar, dtype)?;
            constants.extend(scalar.is_constant().then(|| scalar.clone()));
        }
    }
    if constants.len() == leaves.len() && leaves.len() > 1 {
        return elementwise::constant(code, dtype, &shape, &constants);
    }
    let array = Array::empty(code, dtype, &[&shape[..], &inner].concat())?;
    for (mut place, leaf) in leaves.iter().enumerate() {
        let mut at = holes(inner.len());
        for extent in shape.iter().rev().filter_map(Expr::as_int) {
            at.insert(0, int(place as i64 % extent));
            place /= extent as usize;
        }
        assign(code, &array.through(inner.clone(), &at), leaf)?;
    }
    Ok(array)
}

fn select<'a>(cx: &mut Interpreter<'a>, arguments: Arguments<'a>) -> Result<Value<'a>> {
    let operands = operands(cx, &arguments.bind(["condition", "x", "y"], 3)?)?;
    let choose = |code: &mut Code, cells: &[Scalar]| {
        let [a, b] = [1, 2].map(|it| cells[it].cast(code, promoted(&cells[1..])));
        Ok(Scalar::choose(code, &cells[0].truth(code), a, b))
    };
    Ok(map(&mut cx.code, &operands, &choose)?.into())
}

fn nonzero<'a>(cx: &mut Interpreter<'a>, arguments: Arguments<'a>) -> Result<Value<'a>> {
    let mask = array(cx, &only(arguments)?, Some(DType::Bool), false)?;
    if mask.rank() == 0 {
        return Err(Error::raising(
            "ValueError",
            "Calling nonzero on 0d arrays is not allowed",
        ));
    }
    let key = gather::select(&mut cx.code, &mask)?;
    let positions = cx.code.known.selections[&key].positions.clone();
    positions
        .iter()
        .map(|it| copy(&mut cx.code, it, DType::I64).map(Value::Array))
        .collect::<Result<_>>()
        .map(Value::Tuple)
}

fn reduce<'a>(cx: &mut Interpreter<'a>, arguments: Arguments<'a>) -> Result<Value<'a>> {
    let [ufunc, array, axes, dtype, keeps_axes] =
        arguments.bind(["ufunc", "a", "axis", "dtype", "keepdims"], 5)?;
    let array = cx.array(&array)?;
    let chosen = axes
        .given()
        .map(|it| axes_of(cx, &it, array.rank().max(1)))
        .transpose()?;
    let reduction = Reduction {
        ufunc: binary_ufunc(&ufunc)?,
        axes: &Vec::from_iter(
            (0..array.rank()).map(|axis| chosen.as_ref().is_none_or(|it| it.contains(&axis))),
        ),
        dtype: dtype.given().map(|it| it.dtype()).transpose()?,
        keeps_axes: keeps_axes.constant("`keepdims`")? != 0,
    };
    reduction.of(&mut cx.code, &array).map(Value::from)
}
