//! Memory for a variable whose value depends on the path that the data takes.

use std::rc::Rc;

use super::scope::{load, save};
use super::value::Value;
use crate::Error;
use crate::error::Result;
use crate::interval::Interval;
use crate::program::{Element, Expr};
use crate::python::arrays::code::UNNAMED;
use crate::python::arrays::elementwise::tabulate;
use crate::python::arrays::scalar::common_typing;
use crate::python::arrays::view::Layout;
use crate::python::arrays::{Array, Code, DType, Kind, Scalar, Typing};

/// What some values have in common.
#[derive(Clone)]
pub enum Form<'a> {
    /// They are all this one.
    Same(Value<'a>),
    /// With the values of an integer.
    Scalar(Typing, Option<Interval>),
    /// Each axis with its extent if they share it, and the least and the greatest that it has.
    Array(DType, Vec<(Option<Expr>, Interval)>),
    Tuple(Vec<Form<'a>>),
}

pub enum Carrier<'a> {
    Same(Value<'a>),
    /// Reads of its locals.
    Scalar(Scalar),
    /// With the local that holds each extent that varies.
    Array(Array, Vec<Option<Scalar>>),
    Tuple(Vec<Carrier<'a>>),
}

impl<'a> Form<'a> {
    /// The most general that a form can become without other types or ranks.
    pub fn opened(self, code: &Code) -> Self {
        let Self::Same(value) = &self else {
            return self;
        };
        match value {
            Value::Scalar(scalar) => Self::Scalar(scalar.typing, scalar.range(code)),
            Value::Array(array) => {
                let extents = array
                    .shape
                    .iter()
                    .map(|it| (Some(it.clone()), code.ranges().of(it)));
                Self::Array(array.dtype, extents.collect())
            }
            Value::Tuple(items) => Self::Tuple(items.iter().cloned().map(Self::Same).collect()),
            _ => self,
        }
    }

    /// For a value that some path does not have, where memory holds zeros.
    fn or_nothing(self, code: &Code) -> Self {
        let or_zero = |range: Interval| range.hull(Interval::point(0));
        match self.opened(code) {
            Self::Scalar(typing, range) => Self::Scalar(typing, range.map(or_zero)),
            Self::Array(dtype, extents) => {
                let loosen = |(extent, range): (Option<Expr>, _)| match extent
                    .filter(|it| it.as_int().is_some())
                {
                    None => (None, or_zero(range)),
                    constant => (constant, range),
                };
                Self::Array(dtype, extents.into_iter().map(loosen).collect())
            }
            Self::Tuple(items) => {
                Self::Tuple(items.into_iter().map(|it| it.or_nothing(code)).collect())
            }
            Self::Same(value) => Self::Same(
                value
                    .rewritten(&Expr::clone)
                    .unwrap_or_else(|| broken(&value.describe(), "nothing")),
            ),
        }
    }

    pub fn join(self, other: Self, code: &Code) -> Self {
        let (a, b) = match (self, other) {
            (Self::Same(a), Self::Same(b)) if a.is_same(&b) => return Self::Same(a),
            (Self::Same(Value::Unbound), own) | (own, Self::Same(Value::Unbound)) => {
                return own.or_nothing(code);
            }
            (own @ Self::Same(Value::Broken(_)), _) | (_, own @ Self::Same(Value::Broken(_))) => {
                return own;
            }
            (a, b) => (a.opened(code), b.opened(code)),
        };
        match (a, b) {
            (Self::Scalar(a, x), Self::Scalar(b, y)) => Self::Scalar(
                common_typing([(a, x), (b, y)]),
                x.zip(y).map(|(x, y)| x.hull(y)),
            ),
            (Self::Array(a, x), Self::Array(b, y)) if a == b && x.len() == y.len() => {
                let extents = x
                    .into_iter()
                    .zip(y)
                    .map(|(x, y)| (x.0.filter(|it| Some(it) == y.0.as_ref()), x.1.hull(y.1)));
                Self::Array(a, extents.collect())
            }
            (Self::Tuple(a), Self::Tuple(b)) if a.len() == b.len() => {
                Self::Tuple(a.into_iter().zip(b).map(|(a, b)| a.join(b, code)).collect())
            }
            (a, b) => Self::Same(broken(&a.describe(), &b.describe())),
        }
    }

    /// For a loop, in whose rounds a number may take any value, and an extent that varies may shrink to nothing.
    pub fn widened(self) -> Self {
        match self {
            Self::Scalar(typing, _) => Self::Scalar(typing, None),
            Self::Array(dtype, extents) => {
                let widen = |(extent, range): (Option<Expr>, Interval)| match extent {
                    None => (None, range.hull(Interval::point(0))),
                    shared => (shared, range),
                };
                Self::Array(dtype, extents.into_iter().map(widen).collect())
            }
            Self::Tuple(items) => Self::Tuple(items.into_iter().map(Self::widened).collect()),
            same => same,
        }
    }

    pub fn is_same(&self, other: &Self) -> bool {
        match (self, other) {
            (Self::Same(a), Self::Same(b)) => a.is_same(b),
            (Self::Scalar(a, x), Self::Scalar(b, y)) => a == b && x == y,
            (Self::Array(a, x), Self::Array(b, y)) => a == b && x == y,
            (Self::Tuple(a), Self::Tuple(b)) => {
                a.len() == b.len() && a.iter().zip(b).all(|(a, b)| a.is_same(b))
            }
            _ => false,
        }
    }

    fn describe(&self) -> String {
        match self {
            Self::Same(value) => value.describe(),
            Self::Scalar(..) => "a number".into(),
            Self::Array(dtype, extents) => {
                format!("a {}-d array of {}", extents.len(), dtype.name())
            }
            Self::Tuple(items) => format!("a tuple of {}", items.len()),
        }
    }
}

fn broken<'a>(a: &str, b: &str) -> Value<'a> {
    let error = Error::new(format!(
        "this is {a} or {b}, as a branch or a loop decides at run time"
    ));
    Value::Broken(error.with_help("give it one type on every path"))
}

/// Locals for a number. `is_steady` if they are assigned once, before any read.
fn cell(
    code: &mut Code,
    name: &str,
    typing: Typing,
    range: Option<Interval>,
    is_steady: bool,
) -> Scalar {
    let range = match typing.kind() {
        Kind::Bool => Some(Interval::new(0, 1)),
        kind => range.filter(|_| kind == Kind::Int),
    };
    let element = match range.is_some_and(|it| it.fits(Element::I32)) {
        true => Element::I32,
        false => typing.dtype.element(),
    };
    let part = |_| {
        let local = code.local(name, element, Vec::new());
        let range = range.unwrap_or(Interval::of_element(if element.is_float() {
            Element::I64
        } else {
            element
        }));
        match is_steady {
            true => code.bounds.steady.insert(local, range),
            false => code.bounds.cells.insert(local, range),
        };
        code.read(local, Vec::new())
    };
    Scalar {
        typing,
        parts: (0..=usize::from(typing.kind() == Kind::Complex))
            .map(part)
            .collect(),
    }
}

impl<'a> Carrier<'a> {
    /// `is_steady` unless a loop fills it again.
    pub fn new(code: &mut Code, name: &str, form: &Form<'a>, is_steady: bool) -> Result<Self> {
        Ok(match form {
            Form::Same(value) => Self::Same(value.clone()),
            Form::Scalar(typing, range) => {
                Self::Scalar(cell(code, name, *typing, *range, is_steady))
            }
            Form::Array(dtype, extents) => {
                let mut hold =
                    |range| cell(code, UNNAMED, Kind::Int.weak(), Some(range), is_steady);
                let cells =
                    Vec::from_iter(extents.iter().map(|it| it.0.is_none().then(|| hold(it.1))));
                let shape = extents
                    .iter()
                    .zip(&cells)
                    .map(|(extent, cell)| extent.0.clone().or(cell.as_ref().map(Scalar::value)));
                let array = Array::empty(code, *dtype, &Vec::from_iter(shape.flatten()))?;
                for part in code.buffers[array.buffer].parts.clone() {
                    code.name(part, name);
                }
                Self::Array(array, cells)
            }
            Form::Tuple(items) => Self::Tuple(
                items
                    .iter()
                    .map(|it| Self::new(code, name, it, is_steady))
                    .collect::<Result<_>>()?,
            ),
        })
    }

    pub fn load(&self, code: &mut Code) -> Value<'a> {
        match self {
            Self::Same(value) => value.clone(),
            Self::Scalar(cell) => Value::Scalar(load(code, cell)),
            Self::Array(array, _) => {
                let shape = array
                    .shape
                    .iter()
                    .map(|it| code.steady(it.clone()))
                    .collect();
                Value::Array(Array {
                    shape,
                    ..array.clone()
                })
            }
            Self::Tuple(items) => Value::Tuple(Rc::from_iter(items.iter().map(|it| it.load(code)))),
        }
    }

    /// Whether one of its arrays is in this buffer.
    pub fn holds(&self, buffer: usize) -> bool {
        match self {
            Self::Array(array, _) => array.buffer == buffer,
            Self::Tuple(items) => items.iter().any(|it| it.holds(buffer)),
            _ => false,
        }
    }

    fn leaves<'c>(&'c self, value: &Value<'a>, found: &mut Vec<(&'c Self, Value<'a>)>) {
        match (self, value) {
            (Self::Tuple(own), Value::Tuple(items)) => own
                .iter()
                .zip(items.iter())
                .for_each(|it| it.0.leaves(it.1, found)),
            _ => found.push((self, value.clone())),
        }
    }
}

/// Stores values in their carriers, all at once. Gives the buffer of each array's carrier, with the one that it was filled from.
pub fn fill<'a>(
    code: &mut Code,
    pairs: &[(&Carrier<'a>, Value<'a>)],
) -> Result<Vec<(usize, usize)>> {
    let (mut leaves, mut copies, mut buffers) = (Vec::new(), Vec::new(), Vec::new());
    pairs
        .iter()
        .for_each(|(carrier, value)| carrier.leaves(value, &mut leaves));
    for (carrier, value) in leaves {
        match (carrier, value) {
            (Carrier::Scalar(cell), Value::Scalar(scalar)) => save(code, cell, &scalar),
            (Carrier::Array(target, extents), Value::Array(source)) => {
                for (cell, extent) in extents.iter().zip(&source.shape) {
                    cell.iter()
                        .for_each(|cell| save(code, cell, &Scalar::int(extent.clone())));
                }
                buffers.push((target.buffer, source.buffer));
                let target = Array {
                    shape: source.shape.clone(),
                    ..target.clone()
                };
                if source.is_contiguous(code) != Some(true) {
                    code.buffers[target.buffer].layout = Layout::Unknown;
                }
                if target != source {
                    copies.push((
                        target,
                        tabulate(code, &source.shape, &mut |code, at| {
                            Ok(source.peek(code, at))
                        })?,
                    ));
                }
            }
            _ => {}
        }
    }
    for (target, source) in copies {
        code.nest(&source.shape, |code, at| {
            target.put(code, at, source.peek(code, at));
            Ok(())
        })?;
    }
    Ok(buffers)
}
