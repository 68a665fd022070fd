//! Operations on every cell: broadcasting, new arrays and assignment.

use super::view::{self, Layout, filled, hole, holes, is_one, spelt};
use super::{Array, Code, DType, Kind, Scalar, Typing};
use crate::Error;
use crate::error::Result;
use crate::lowering::build::{self, int};
use crate::program::walk::rewritten;
use crate::program::{BinaryOp, Expr, ExprKind, TableValues, Var};

/// The most operations in a formula by which two masks are recognised as one.
const LARGEST_FORMULA: usize = 64;

#[derive(Clone, Debug, PartialEq)]
pub enum Operand {
    /// Steady.
    Scalar(Scalar),
    Array(Array),
}

/// Makes a cell's value from its subscripts.
pub type Rule<'a> = &'a mut dyn FnMut(&mut Code, &[Expr]) -> Result<Scalar>;
/// Makes a cell's value from those of some operands.
pub type Operation<'a> = &'a dyn Fn(&mut Code, &[Scalar]) -> Result<Scalar>;

impl Operand {
    pub fn shape(&self) -> &[Expr] {
        match self {
            Self::Scalar(_) => &[],
            Self::Array(array) => &array.shape,
        }
    }

    pub fn typing(&self) -> Typing {
        match self {
            Self::Scalar(scalar) => scalar.typing,
            Self::Array(array) => array.dtype.strong(),
        }
    }

    /// `at` is in a shape that it is broadcast to.
    pub fn cell(&self, code: &mut Code, at: &[Expr]) -> Result<Scalar> {
        match self {
            Self::Scalar(scalar) => Ok(scalar.clone()),
            Self::Array(array) => array.cell(code, &array.broadcast_at(at)),
        }
    }

    pub fn into_array(self, code: &mut Code) -> Result<Array> {
        match self {
            Self::Scalar(scalar) => tabulate(code, &[], &mut |_, _| Ok(scalar.clone())),
            Self::Array(array) => Ok(array),
        }
    }

    /// With its values as they are now, whatever is stored to `target` later.
    pub fn apart_from(&self, code: &mut Code, target: &Array) -> Result<Self> {
        match self {
            Self::Array(array) if array.buffer == target.buffer => {
                copy(code, array, array.dtype).map(Self::Array)
            }
            _ => Ok(self.clone()),
        }
    }
}

impl Array {
    /// A number if it has no axes, as NumPy's operations give.
    pub fn into_result(self, code: &mut Code) -> Result<Operand> {
        Ok(match self.rank() {
            0 => Operand::Scalar(self.cell(code, &[])?.steady(code)),
            _ => Operand::Array(self),
        })
    }
}

/// An extent that two have to share. If they differ at run time, it is the lesser.
pub fn agreed(code: &mut Code, a: &Expr, b: &Expr, mismatch: &str) -> Result<Expr> {
    let is_equal = code.compare(BinaryOp::Eq, a, b);
    let message = match (is_equal.as_int(), a.as_int().and(b.as_int())) {
        (Some(1), _) => return Ok(if b.as_int().is_some() { b } else { a }.clone()),
        (_, Some(_)) => mismatch.into(),
        _ => format!("{mismatch}; an extent that varies at run time is never broadcast"),
    };
    code.require(is_equal, "ValueError", &message)?;
    let lesser = code.ranges().extreme(BinaryOp::Min, a.clone(), b.clone());
    Ok(code.parameter(lesser))
}

pub fn broadcast(code: &mut Code, shapes: &[&[Expr]]) -> Result<Vec<Expr>> {
    let rank = shapes.iter().map(|it| it.len()).max().unwrap_or(0);
    let all = Vec::from_iter(shapes.iter().map(|it| spelt(it))).join(" ");
    let mismatch = format!("operands could not be broadcast together with shapes {all}");
    let mut common = vec![int(1); rank];
    for shape in shapes {
        for (common, extent) in common[rank - shape.len()..].iter_mut().zip(*shape) {
            if is_one(common) {
                *common = extent.clone();
            } else if !is_one(extent) {
                *common = agreed(code, common, extent, &mismatch)?;
            }
        }
    }
    Ok(common)
}

/// The cells of `target` that a value fills, which are all unless that raises. Leading axes of one cell are dropped from the value.
pub fn fitted(code: &mut Code, value: &Operand, target: &[Expr]) -> Result<(Operand, Vec<Expr>)> {
    let mismatch = format!(
        "could not broadcast input array from shape {} into shape {}",
        spelt(value.shape()),
        spelt(target)
    );
    let (mut shape, extra) = (
        target.to_vec(),
        value.shape().len().saturating_sub(target.len()),
    );
    let Operand::Array(array) = value else {
        return Ok((value.clone(), shape));
    };
    let mut array = array.clone();
    for axis in 0..extra {
        let is_one = code.compare(BinaryOp::Eq, &array.shape[axis], &int(1));
        code.require(is_one, "ValueError", &mismatch)?;
        array = super::subscript::confined(code, &array, axis);
    }
    let own = &array.shape[extra..];
    for (extent, own) in shape
        .iter_mut()
        .rev()
        .zip(own.iter().rev())
        .filter(|it| !is_one(it.1))
    {
        *extent = agreed(code, extent, own, &mismatch)?;
    }
    let at = [vec![int(0); extra], holes(own.len())].concat();
    Ok((Operand::Array(array.through(own.into(), &at)), shape))
}

/// A new array.
pub fn tabulate(code: &mut Code, shape: &[Expr], rule: Rule) -> Result<Array> {
    let (array, formula) = code.nest(shape, |code, at| {
        let value = rule(code, at)?;
        let is_direct = code.block.is_empty();
        filled_cell(code, shape, at, value, is_direct)
    })?;
    code.known
        .formulas
        .extend(formula.map(|it| (array.buffer, it)));
    Ok(array)
}

/// Makes the array of [`tabulate`], and stores to it inside its loops. `is_direct` if those have no other statement.
pub fn filled_cell(
    code: &mut Code,
    shape: &[Expr],
    at: &[Expr],
    value: Scalar,
    is_direct: bool,
) -> Result<(Array, Option<Expr>)> {
    let array = Array::empty(code, value.typing.dtype, shape)?;
    code.fresh.extend(&code.buffers[array.buffer].parts);
    let indices = Vec::from_iter(at.iter().filter_map(Expr::as_var));
    let formula = (is_direct && value.parts.len() == 1).then(|| {
        let own = |part: Expr| {
            indices
                .iter()
                .position(|it| Some(*it) == part.as_var())
                .map_or(part, hole)
        };
        formula(code, &rewritten(&value.parts[0], &mut { own }))
    });
    array.put(code, at, value);
    Ok((
        array,
        formula.filter(|it| build::size(it) <= LARGEST_FORMULA),
    ))
}

/// An expression in terms of what its arrays were computed from.
pub fn formula(code: &Code, expr: &Expr) -> Expr {
    rewritten(expr, &mut |part| {
        let ExprKind::Read(source, at) = &part.kind else {
            return part;
        };
        let mut known = code.known.formulas.iter().rev();
        known
            .find(|it| code.buffers[*it.0].parts[0] == *source)
            .map_or(part.clone(), |it| filled(it.1, at))
    })
}

/// A new array of constants, in C's order.
pub fn constant(code: &mut Code, dtype: DType, shape: &[Expr], cells: &[Scalar]) -> Result<Array> {
    let array = Array::empty(code, dtype, shape)?;
    let (room, parts) = (
        code.buffers[array.buffer].shape.clone(),
        code.buffers[array.buffer].parts.clone(),
    );
    let mut tables = Vec::new();
    for (place, target) in parts.into_iter().enumerate() {
        let values = cells.iter().map(|it| &it.parts[place]);
        let values = match dtype.kind() >= Kind::Float {
            true => TableValues::Float(values.filter_map(build::as_float).collect()),
            false => TableValues::Int(values.filter_map(Expr::as_int).collect()),
        };
        let table = code.table(room.clone(), values);
        code.nest(
            &Vec::from_iter(room.iter().map(|it| int(*it as i64))),
            |code, at| {
                let entry = build::cast(dtype.element(), code.read(table, at.into()));
                code.store(target, at.into(), super::simplify::simplified(code, &entry));
                Ok(())
            },
        )?;
        code.fresh.insert(target);
        tables.push(table);
    }
    if let [table] = tables[..] {
        code.known.constants.insert(array.buffer, table);
    }
    Ok(array)
}

pub fn copy(code: &mut Code, array: &Array, dtype: DType) -> Result<Array> {
    let cast = |code: &mut Code, cells: &[Scalar]| Ok(cells[0].cast(code, dtype.strong()));
    mapped(code, &[Operand::Array(array.clone())], &cast)
}

/// An operation on each cell of some operands, broadcast together.
pub fn map(code: &mut Code, operands: &[Operand], operation: Operation) -> Result<Operand> {
    if operands.iter().any(|it| !it.shape().is_empty()) {
        return mapped(code, operands, operation).map(Operand::Array);
    }
    let cells: Vec<_> = operands
        .iter()
        .map(|it| it.cell(code, &[]))
        .collect::<Result<_>>()?;
    Ok(Operand::Scalar(operation(code, &cells)?.steady(code)))
}

fn mapped(code: &mut Code, operands: &[Operand], operation: Operation) -> Result<Array> {
    let apply = |code: &mut Code, operands: &[Operand]| {
        let shape = broadcast(code, &Vec::from_iter(operands.iter().map(Operand::shape)))?;
        tabulate(code, &shape, &mut |code, at| {
            let cells: Vec<_> = operands
                .iter()
                .map(|it| it.cell(code, at))
                .collect::<Result<_>>()?;
            operation(code, &cells)
        })
    };
    let tests = code.tests;
    let result = apply(code, operands)?;
    let layout = |operand: &Operand| match operand {
        Operand::Array(array) => array.passed_layout(code),
        Operand::Scalar(_) => Layout::C,
    };
    code.buffers[result.buffer].layout = operands.iter().map(layout).fold(Layout::C, Layout::max);
    // A cell that the mask leaves out must not raise.
    if let Some((mask, whole)) = scattered(code, operands).filter(|_| code.tests == tests) {
        let whole = apply(code, &whole)?;
        code.known.scattered.insert(result.buffer, (mask, whole));
    }
    Ok(result)
}

/// If all the arrays are what one mask selects: that mask's key, and the operands with their cells where they stood.
pub fn scattered(code: &Code, operands: &[Operand]) -> Option<(usize, Vec<Operand>)> {
    let mut key = None;
    let whole = operands.iter().map(|operand| match operand {
        Operand::Scalar(_) => Some(operand.clone()),
        Operand::Array(array) => {
            let (mask, whole) = code.known.scattered.get(&array.buffer)?;
            let length = &code.known.selections.get(mask)?.positions[0].shape;
            let is_all =
                array.shape == *length && array.at == [view::hole(0)] && array.dtype == whole.dtype;
            (is_all && *key.get_or_insert(*mask) == *mask).then(|| Operand::Array(whole.clone()))
        }
    });
    let whole = whole.collect::<Option<_>>()?;
    Some((key?, whole))
}

/// `target[...] = value`.
pub fn assign(code: &mut Code, target: &Array, value: &Operand) -> Result<()> {
    if matches!(value, Operand::Array(array) if array == target) {
        return Ok(());
    }
    let (value, shape) = fitted(code, value, &target.shape)?;
    let value = match value.apart_from(code, target)? {
        Operand::Scalar(scalar) => Operand::Scalar(stored_as(code, &scalar, target.dtype)?),
        array => array,
    };
    target.change(code)?;
    code.nest(&shape, |code, at| {
        let cell = value.cell(code, at)?.cast(code, target.dtype.strong());
        target.put(code, at, cell);
        Ok(())
    })
}

/// A number as a cell of some type takes it.
pub fn stored_as(code: &mut Code, scalar: &Scalar, dtype: DType) -> Result<Scalar> {
    if scalar.typing == Kind::Complex.weak() && matches!(dtype.kind(), Kind::Int | Kind::Float) {
        return Err(Error::raising(
            "TypeError",
            format!("a complex number cannot be stored as {}", dtype.name()),
        ));
    }
    scalar.converted(code, dtype.strong())
}

/// Stores a result as `out=` and `+=` do.
pub fn assign_result(code: &mut Code, target: &Array, result: &Operand) -> Result<()> {
    let dtype = result.typing().dtype;
    if !dtype.is_taken_by(target.dtype) {
        let message = format!(
            "Cannot cast ufunc output from {} to {} with casting rule 'same_kind'",
            dtype.name(),
            target.dtype.name()
        );
        return Err(Error::raising("TypeError", message));
    }
    if result.shape().len() > target.rank() {
        let message = format!(
            "non-broadcastable output operand with shape {} doesn't match the broadcast shape {}",
            spelt(&target.shape),
            spelt(result.shape())
        );
        return Err(Error::raising("ValueError", message));
    }
    assign(code, target, result)
}

/// Whether an expression has a subscript of a view in it.
pub fn has_hole(expr: &Expr, axis: usize) -> bool {
    expr.variables().contains(&Var::Reduction(axis))
}
