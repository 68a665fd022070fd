//! NumPy's functions that give the same cells another shape or order.

use super::call::Arguments;
use super::numpy::{axes_of, extent, integers, shape_of};
use super::value::Value;
use super::{Interpreter, sequence};
use crate::error::Result;
use crate::lowering::build::{self, int};
use crate::program::walk::rewritten;
use crate::program::{BinaryOp, Expr};
use crate::python::arrays::elementwise::{copy, fitted};
use crate::python::arrays::view::{Layout, hole, holes, is_one, spelt};
use crate::python::arrays::{Array, Code, Operand};
use crate::{Error, limits};

pub fn broadcast_to<'a>(cx: &mut Interpreter<'a>, arguments: Arguments<'a>) -> Result<Value<'a>> {
    let [array, shape] = arguments.bind(["array", "shape"], 2)?;
    let (array, shape) = (cx.array(&array)?, shape_of(&mut cx.code, &shape)?);
    if array.rank() > shape.len() || shape.len() > limits::RANK {
        return Err(Error::raising(
            "ValueError",
            format!(
                "cannot broadcast shape {} to {}",
                spelt(&array.shape),
                spelt(&shape)
            ),
        ));
    }
    let (_, shape) = fitted(&mut cx.code, &Operand::Array(array.clone()), &shape)?;
    let at = array.broadcast_at(&holes(shape.len()));
    Ok(Value::Array(Array {
        is_read_only: true,
        ..array.through(shape, &at)
    }))
}

pub fn view<'a>(cx: &mut Interpreter<'a>, arguments: Arguments<'a>) -> Result<Value<'a>> {
    let [shape, array, place] = arguments.bind(["shape", "array", "place"], 3)?;
    let (shape, array) = (shape_of(&mut cx.code, &shape)?, cx.array(&array)?);
    // The rule is run on indices, which have ranges, of loops that are never written.
    let indices = Vec::from_iter(
        shape
            .iter()
            .map(|extent| build::index(cx.code.index("i", &int(0), extent))),
    );
    let place = cx.call(&place, vec![Value::ints(&indices)].into())?;
    let subscript = |it: Value| {
        Ok(rewritten(&it.integer()?, &mut |part| {
            indices.iter().position(|it| *it == part).map_or(part, hole)
        }))
    };
    let at: Vec<_> = sequence::items(cx, &place)?
        .into_iter()
        .map(subscript)
        .collect::<Result<_>>()?;
    Ok(Value::Array(Array {
        is_read_only: true,
        ..array.through(shape, &at)
    }))
}

pub fn transpose<'a>(cx: &mut Interpreter<'a>, arguments: Arguments<'a>) -> Result<Value<'a>> {
    let [array, axes] = arguments.bind(["a", "axes"], 2)?;
    let array = cx.array(&array)?;
    match axes_of(cx, &axes, array.rank())? {
        axes if axes.len() == array.rank() => Ok(Value::Array(array.transposed(&axes))),
        _ => Err(Error::raising("ValueError", "axes don't match array")),
    }
}

pub fn reshape<'a>(cx: &mut Interpreter<'a>, arguments: Arguments<'a>) -> Result<Value<'a>> {
    let [array, extents, viewed] = arguments.bind(["a", "shape", "viewed"], 3)?;
    let (array, extents) = (cx.array(&array)?, integers(cx, &extents)?);
    let (code, mut shape) = (&mut cx.code, Vec::new());
    let free = extents
        .iter()
        .position(|it| it.constant("").is_ok_and(|it| it < 0));
    for (axis, given) in extents.iter().enumerate() {
        shape.push(if Some(axis) == free {
            int(1)
        } else {
            extent(code, &given.integer()?)?
        });
    }
    let cells = |code: &Code, shape: &[Expr]| {
        Array {
            shape: shape.into(),
            ..array.clone()
        }
        .size(code)
    };
    let size = array.size(code);
    let is_huge = |shape: &[Expr]| {
        shape
            .iter()
            .map(|it| code.ranges().of(it).high as f64)
            .product::<f64>()
            > limits::CELLS as f64
    };
    if shape.len() > limits::RANK || is_huge(&shape) || is_huge(&array.shape) {
        return Err(Error::new(format!(
            "an array has at most {} axes and 2^48 cells",
            limits::RANK
        )));
    }
    if let Some(axis) = free {
        let rest = code
            .ranges()
            .floored(BinaryOp::FloorDiv, size.clone(), cells(code, &shape));
        shape[axis] = extent(code, &rest)?;
    }
    if code
        .compare(BinaryOp::Eq, &size, &cells(code, &shape))
        .as_int()
        == Some(0)
    {
        return Err(Error::raising(
            "ValueError",
            format!(
                "cannot reshape array of shape {} into shape {}",
                spelt(&array.shape),
                spelt(&shape)
            ),
        ));
    }
    let (view, may_be_view) = array.reshaped(code, &shape)?;
    let is_view = match &viewed {
        Value::Text(when) if &**when == "always" => Some(true),
        Value::Text(when) if &**when == "if contiguous" => array.is_contiguous(code),
        _ => may_be_view,
    };
    let result = match is_view {
        Some(true) => view,
        _ => {
            // In its old shape, the copy needs no division.
            let copy = copy(code, &array, array.dtype)?;
            code.buffers[copy.buffer].layout = Layout::C;
            if is_view.is_none() {
                code.aliases.copied(&[vec![(copy.buffer, array.buffer)]]);
            }
            copy.reshaped(code, &shape)?.0
        }
    };
    let long_axes = array.shape.iter().filter(|it| !is_one(it)).count();
    if !viewed.is_same(&Value::Text("always".into()))
        && (long_axes > 1 || code.aliases.is_argument(array.buffer))
    {
        code.aliases.reshaped.extend([array.buffer, result.buffer]);
    }
    Ok(Value::Array(result))
}
