//! Values and addresses, their arithmetic and their conversions.

use super::Translator;
use super::state::Base;
use crate::c::types::{Record, Type};
use crate::error::Result;
use crate::lowering::build::int;
use crate::lowering::numbers::Number;
use crate::program::BinaryOp::{self, Add, Mul};
use crate::program::{Element, Expr, Source};
use std::collections::BTreeSet;
use std::rc::Rc;

#[derive(Clone, Debug)]
pub enum Value {
    Void,
    Number(Number),
    Pointer(Pointer),
    /// With a value for each cell.
    Struct(Rc<Record>, Vec<Value>),
}

#[derive(Clone, Debug)]
pub struct Pointer {
    pub to: Type,
    pub bases: BTreeSet<Base>,
    /// The number of the base, and the variable that it was read from, if there are several.
    pub choice: Option<(Expr, usize)>,
    /// In cells.
    pub offset: Expr,
    /// Further offsets, from the outermost.
    pub rows: Vec<Row>,
}

/// A subscript that C requires to stay inside its array or struct.
#[derive(Clone, Debug)]
pub struct Row {
    /// The cells of one entry, and of them all.
    pub stride: usize,
    pub span: usize,
    pub at: Expr,
}

impl Value {
    pub fn expressions(&mut self) -> Vec<&mut Expr> {
        match self {
            Self::Void => Vec::new(),
            Self::Number(number) => vec![&mut number.expr],
            Self::Pointer(Pointer {
                choice,
                offset,
                rows,
                ..
            }) => {
                let rows = rows.iter_mut().map(|row| &mut row.at);
                rows.chain([offset])
                    .chain(choice.iter_mut().map(|it| &mut it.0))
                    .collect()
            }
            Self::Struct(_, cells) => cells.iter_mut().flat_map(Self::expressions).collect(),
        }
    }

    pub fn ty(&self) -> Type {
        match self {
            Self::Void => Type::Void,
            Self::Number(number) => Type::of(number.element),
            Self::Pointer(pointer) => Type::Pointer(pointer.to.clone().into()),
            Self::Struct(record, _) => Type::Struct(record.clone()),
        }
    }
}

impl Pointer {
    pub fn new(to: Type, base: Base) -> Self {
        Self {
            to,
            bases: [base].into(),
            choice: None,
            offset: int(0),
            rows: Vec::new(),
        }
    }

    /// The variables that it points to the start of.
    pub fn variables(&self) -> std::ops::Range<usize> {
        match self.bases.first() {
            Some(&Base::Variables { first, count }) => first..first + count,
            _ => 0..0,
        }
    }
}

impl Translator<'_> {
    /// In cells, from the start of its base.
    pub(super) fn flat(&self, pointer: &Pointer) -> Expr {
        let ranges = self.ranges();
        pointer
            .rows
            .iter()
            .fold(pointer.offset.clone(), |sum, Row { stride, at, .. }| {
                ranges.exact(Add, sum, ranges.exact(Mul, at.clone(), int(*stride as i64)))
            })
    }

    /// With nothing known of its rows, as after a cast.
    pub(super) fn flattened(&self, pointer: Pointer, to: Type) -> Pointer {
        Pointer {
            offset: self.flat(&pointer),
            rows: Vec::new(),
            to,
            ..pointer
        }
    }

    /// `pointer + count` or `pointer - count`.
    pub(super) fn advance(
        &mut self,
        mut pointer: Pointer,
        op: BinaryOp,
        count: Expr,
    ) -> Result<Pointer> {
        let (stride, ranges) = (pointer.to.cells(), self.ranges());
        match pointer.rows.last_mut() {
            _ if stride == 0 => {
                return Err(
                    self.untranslatable("arithmetic on a pointer to a type of unknown size")
                );
            }
            Some(Row {
                stride: own, at, ..
            }) if *own == stride => *at = ranges.exact(op, at.clone(), count),
            _ => {
                pointer.offset = ranges.exact(
                    op,
                    pointer.offset,
                    ranges.exact(Mul, count, int(stride as i64)),
                )
            }
        }
        Ok(pointer)
    }

    /// The part of an array or a struct that starts so many cells in.
    pub(super) fn part(&self, whole: &Pointer, cells: usize, to: Type) -> Pointer {
        let mut part = Pointer {
            to,
            ..whole.clone()
        };
        match part.rows.last_mut() {
            Some(Row { stride: 1, at, .. }) => {
                *at = self.ranges().exact(Add, at.clone(), int(cells as i64))
            }
            _ => part.rows.push(Row {
                stride: 1,
                span: whole.to.cells(),
                at: int(cells as i64),
            }),
        }
        part
    }

    /// As an assignment or a cast does.
    pub(super) fn convert(&mut self, value: Value, to: &Type) -> Result<Value> {
        Ok(match (value, to) {
            (_, Type::Void) => Value::Void,
            (Value::Number(mut number), Type::Number(scalar)) => {
                if number.element.is_float() != scalar.element.is_float()
                    && [number.element, scalar.element].contains(&Element::U64)
                {
                    number.expr = self.repeatable(number.expr);
                }
                Value::Number(self.ranges().convert_to(number, *scalar))
            }
            (value @ Value::Pointer(_), Type::Number(scalar)) if scalar.is_bool() => {
                Value::Number(Number::new(scalar.element, self.truth(value)?))
            }
            (Value::Number(number), Type::Pointer(to)) if number.expr.as_int() == Some(0) => {
                Value::Pointer(Pointer::new((**to).clone(), Base::Null))
            }
            (Value::Pointer(pointer), Type::Pointer(to)) => {
                Value::Pointer(self.retyped(pointer, to)?)
            }
            (Value::Struct(own, cells), Type::Struct(record)) if own == *record => {
                Value::Struct(own, cells)
            }
            (Value::Pointer(_), Type::Number(_)) | (Value::Number(_), Type::Pointer(_)) => {
                return Err(self.untranslatable("a conversion between a pointer and a number"));
            }
            _ => {
                return Err(
                    self.error("this value cannot be converted to the type that is needed here")
                );
            }
        })
    }

    /// Offsets count in cells, so every type that a pointer takes must have its base's.
    fn retyped(&mut self, pointer: Pointer, to: &Type) -> Result<Pointer> {
        let element = to.uniform().map(|it| it.element);
        for base in pointer.bases.iter().filter(|_| *to != Type::Void) {
            match (*base, element) {
                (Base::Cells(Source::Temporary(local)), _)
                    if self.flow.untyped.contains_key(&local) =>
                {
                    self.give_type(local, to)?
                }
                (Base::Cells(source), Some(element)) => self.check_cells(source, element)?,
                (Base::Cells(_), None) => return Err(self.punning()),
                (Base::Variables { first, count }, Some(element))
                    if !self.variables[first..first + count]
                        .iter()
                        .any(|it| it.ty.uniform().is_some() && it.element() == element) =>
                {
                    return Err(self.punning());
                }
                _ => {}
            }
        }
        Ok(self.flattened(pointer, to.clone()))
    }
}
