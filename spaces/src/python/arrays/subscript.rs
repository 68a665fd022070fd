//! Subscripts that make views: integers, slices, `None` and `...`.

use super::elementwise::has_hole;
use super::view::hole;
use super::{Array, Code, DType, Kind, Operand, Scalar};
use crate::Error;
use crate::error::Result;
use crate::lowering::build::{self, and, binary, int, select};
use crate::program::BinaryOp::{Add, FloorDiv, Ge, Gt, Lt, Max, Mul, Ne};
use crate::program::{Expr, Type};

/// One entry between the brackets.
#[derive(Clone)]
pub enum Item {
    /// An integer, or an array of integers or of booleans.
    Picks(Operand),
    /// Its start, its stop and its step.
    Slice([Option<Expr>; 3]),
    NewAxis,
    Ellipsis,
}

/// The integers of a `range`. Each part is a steady `I32`.
#[derive(Clone, Debug, PartialEq)]
pub struct Progression {
    pub start: Expr,
    pub step: Expr,
    /// Negative where the stop lies before the start.
    pub length: Expr,
}

impl Item {
    pub const ALL: Self = Self::Slice([None, None, None]);

    /// How many of the array's axes it takes.
    pub fn axes(&self) -> usize {
        match self {
            Self::Picks(mask) if mask.typing().kind() == Kind::Bool => mask.shape().len(),
            Self::Picks(_) | Self::Slice(_) => 1,
            Self::NewAxis | Self::Ellipsis => 0,
        }
    }
}

impl Progression {
    /// `start` and `stop` are steady `I32`.
    pub fn new(code: &mut Code, start: Expr, stop: &Expr, step: Expr) -> Self {
        let span = code.subtract(stop, &start);
        let rounds = |span: &Expr, step: &Expr| {
            let step = code.ranges().extreme(Max, step.clone(), int(1));
            let padded = code.subtract(&code.add(span, &step), &int(1));
            code.ranges().floored(FloorDiv, padded, step)
        };
        let backwards = rounds(
            &code.subtract(&int(0), &span),
            &code.subtract(&int(0), &step),
        );
        let length = select(
            code.compare(Gt, &step, &int(0)),
            rounds(&span, &step),
            backwards,
        );
        let length =
            code.parameter(code.clamp(&length, &int(-i64::from(i32::MAX)), &int(i32::MAX.into())));
        Self {
            start,
            step,
            length,
        }
    }

    /// Of a slice along an axis.
    pub fn of_slice(
        code: &mut Code,
        [start, stop, step]: &[Option<Expr>; 3],
        extent: &Expr,
    ) -> Result<Self> {
        let step = step_of(code, step.as_ref())?;
        let is_forward = code.compare(Gt, &step, &int(0));
        let last = code.subtract(extent, &int(1));
        let least = select(is_forward.clone(), int(0), int(-1));
        let most = select(is_forward.clone(), extent.clone(), last);
        let mut limit = |given: &Option<Expr>, [forward, backward]: [&Expr; 2]| {
            let limit = match given {
                Some(given) => code.clamp(&from_the_end(code, given, extent), &least, &most),
                None => select(is_forward.clone(), forward.clone(), backward.clone()),
            };
            code.parameter(limit)
        };
        let (start, stop) = (limit(start, [&least, &most]), limit(stop, [&most, &least]));
        Ok(Self::new(code, start, &stop, step))
    }

    /// How many it has.
    pub fn count(&self, code: &mut Code) -> Expr {
        code.steady(code.ranges().extreme(Max, self.length.clone(), int(0)))
    }

    pub fn item(&self, code: &Code, place: &Expr) -> Expr {
        build::typed(
            code.add(&self.start, &code.multiply(&self.step, place)),
            Type::I32,
        )
    }
}

/// Of a slice or a range.
pub fn step_of(code: &mut Code, given: Option<&Expr>) -> Result<Expr> {
    let step = given.map_or(Ok(int(1)), |step| code.count(step))?;
    let is_some = code.compare(Ne, &step, &int(0));
    code.require(is_some.clone(), "ValueError", "a step cannot be zero")?;
    Ok(code.parameter(select(is_some, step, int(1))))
}

/// A negative subscript counts from the end.
fn from_the_end(code: &Code, subscript: &Expr, extent: &Expr) -> Expr {
    select(
        code.compare(Lt, subscript, &int(0)),
        code.add(subscript, extent),
        subscript.clone(),
    )
}

/// Whether a subscript is inside its axis.
pub fn is_inside(code: &Code, subscript: &Scalar, extent: &Expr) -> Expr {
    let least = match subscript.typing.dtype {
        DType::U64 => int(0),
        _ => code.subtract(&int(0), extent),
    };
    and(
        code.compare(Ge, &subscript.parts[0], &least),
        code.compare(Lt, &subscript.parts[0], extent),
    )
}

pub fn require_inside(
    code: &mut Code,
    subscript: &Scalar,
    axis: usize,
    extent: &Expr,
) -> Result<()> {
    let spelt = |expr: &Expr, before: &str| {
        expr.as_int()
            .map_or(String::new(), |n| format!("{before}{n}"))
    };
    let message = format!(
        "index{} is out of bounds for axis {axis}{}",
        spelt(&subscript.parts[0], " "),
        spelt(extent, " with size ")
    );
    code.require(is_inside(code, subscript, extent), "IndexError", &message)
}

/// The cell that a subscript names, or one near it if that is outside.
pub fn cell_of(code: &Code, subscript: &Scalar, extent: &Expr) -> Expr {
    let cell = from_the_end(code, &subscript.parts[0], extent);
    match is_inside(code, subscript, extent).as_int() {
        Some(1) => build::typed(cell, Type::I32),
        _ => code.clamp(&cell, &int(0), &code.subtract(extent, &int(1))),
    }
}

/// The same view, kept inside its buffer even if an axis has no cell for a subscript that raised.
pub fn confined(code: &mut Code, array: &Array, axis: usize) -> Array {
    let mut array = array.clone();
    if code.ranges().of(&array.shape[axis]).low == 0 {
        let buffer = code.buffers[array.buffer].clone();
        for part in &buffer.parts {
            code.fresh.remove(part);
        }
        for (at, room) in array
            .at
            .iter_mut()
            .zip(buffer.shape)
            .filter(|it| has_hole(it.0, axis))
        {
            *at = code.clamp(at, &int(0), &int(room as i64 - 1));
        }
    }
    array
}

/// With one entry for each axis, and no `...`.
pub fn spelt_out(array: &Array, items: &[Item]) -> Result<Vec<Item>> {
    let raise = |message: String| Err(Error::raising("IndexError", message));
    let taken: usize = items.iter().map(Item::axes).sum();
    let Some(rest) = array.rank().checked_sub(taken) else {
        return raise(format!(
            "too many indices for array: array is {}-dimensional, but {taken} were indexed",
            array.rank()
        ));
    };
    for item in items {
        match item {
            Item::Picks(picks) if picks.typing().kind() > Kind::Int => {
                return raise("only integers, slices, `...`, `None` and integer or boolean arrays are valid indices".into());
            }
            Item::Picks(picks)
                if picks.typing().kind() == Kind::Bool && picks.shape().is_empty() =>
            {
                return Err(
                    Error::new("a single `bool` as a subscript cannot be translated")
                        .with_help("write `int(flag)`, or use `if`"),
                );
            }
            _ => {}
        }
    }
    let parts = Vec::from_iter(items.split(|it| matches!(it, Item::Ellipsis)));
    match parts[..] {
        [before] => Ok([before, &vec![Item::ALL; rest]].concat()),
        [before, after] => Ok([before, &vec![Item::ALL; rest], after].concat()),
        _ => raise("an index can only have a single ellipsis".into()),
    }
}

/// `items` are spelt out, and have no arrays.
pub fn view(code: &mut Code, array: &Array, items: &[Item]) -> Result<Array> {
    let (mut array, mut shape, mut at) = (array.clone(), Vec::new(), Vec::new());
    for item in items {
        let (axis, own) = (at.len(), hole(shape.len()));
        match item {
            Item::NewAxis | Item::Ellipsis => shape.push(int(1)),
            Item::Slice([None, None, None]) => {
                shape.push(array.shape[axis].clone());
                at.push(own);
            }
            Item::Slice(limits) => {
                let cells = Progression::of_slice(code, limits, &array.shape[axis])?;
                shape.push(cells.count(code));
                at.push(binary(Add, cells.start, binary(Mul, own, cells.step)));
            }
            Item::Picks(picks) => {
                let (subscript, extent) = (picks.cell(code, &[])?, array.shape[axis].clone());
                require_inside(code, &subscript, axis, &extent)?;
                if is_inside(code, &subscript, &extent).as_int() != Some(1) {
                    array = confined(code, &array, axis);
                }
                let cell = cell_of(code, &subscript, &extent);
                at.push(if cell.reads_data() {
                    code.parameter(cell)
                } else {
                    code.steady(cell)
                });
            }
        }
    }
    if shape.len() > crate::limits::RANK {
        return Err(Error::new(format!(
            "an array has at most {} axes",
            crate::limits::RANK
        )));
    }
    Ok(array.through(shape, &at))
}
