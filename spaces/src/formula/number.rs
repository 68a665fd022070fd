//! Python's arithmetic on numbers, in 64 bits.

use std::cmp::Ordering;

use crate::Value;
use crate::arithmetic::{float_binary, float_unary, integer_binary};
use crate::program::{BinaryOp, Element, UnaryOp};

/// Why an operation has no result.
pub type Fault = &'static str;

const OVERFLOW: Fault = "the result does not fit in 64 bits";

/// A value that is a number. Booleans count as 0 and 1.
#[derive(Clone, Copy, Debug)]
pub enum Number {
    Int(i64),
    Float(f64),
}

impl From<Number> for Value {
    fn from(number: Number) -> Self {
        match number {
            Number::Int(n) => Self::Int(n),
            Number::Float(x) => Self::Float(x),
        }
    }
}

impl Number {
    #[inline]
    pub fn of(value: &Value) -> Option<Self> {
        match value {
            Value::Int(n) => Some(Self::Int(*n)),
            Value::Bool(on) => Some(Self::Int((*on).into())),
            Value::Float(x) => Some(Self::Float(*x)),
            Value::Text(_) | Value::List(_) => None,
        }
    }

    pub fn real(self) -> f64 {
        match self {
            Self::Int(n) => n as f64,
            Self::Float(x) => x,
        }
    }

    /// The integer that it equals, so that `1e6` can be a size.
    pub fn whole(self) -> Option<i64> {
        match self {
            Self::Int(n) => Some(n),
            Self::Float(x) => (x.fract() == 0.0 && x.abs() < i64::MAX as f64).then_some(x as i64),
        }
    }

    pub fn is_true(self) -> bool {
        self.real() != 0.0
    }

    #[inline]
    pub fn order(self, other: Self) -> Option<Ordering> {
        match (self, other) {
            (Self::Int(a), Self::Int(b)) => Some(a.cmp(&b)),
            _ => self.real().partial_cmp(&other.real()),
        }
    }

    pub fn unary(self, op: UnaryOp) -> Result<Self, Fault> {
        match (op, self) {
            (UnaryOp::Not, _) => Ok(Self::Int((!self.is_true()).into())),
            (UnaryOp::Neg, Self::Int(n)) => n.checked_neg().map(Self::Int).ok_or(OVERFLOW),
            (UnaryOp::Abs, Self::Int(n)) => n.checked_abs().map(Self::Int).ok_or(OVERFLOW),
            (_, Self::Int(_)) if op.rounds() => Ok(self),
            (_, Self::Float(x)) if op.rounds() => Self::Float(float_unary(op, x))
                .whole()
                .map(Self::Int)
                .ok_or(OVERFLOW),
            _ => finite(float_unary(op, self.real()), &[self]),
        }
    }

    pub fn cast(self, element: Element) -> Result<Self, Fault> {
        match (element, self) {
            (Element::F32, _) => finite((self.real() as f32).into(), &[self]),
            (Element::F64, _) => Ok(Self::Float(self.real())),
            (_, Self::Int(n)) => Ok(Self::Int(element.wrap(n))),
            (_, Self::Float(_)) => self.unary(UnaryOp::Trunc)?.cast(element),
        }
    }

    /// Any operation but a comparison, `and` or `or`.
    #[inline]
    pub fn binary(self, op: BinaryOp, other: Self) -> Result<Self, Fault> {
        match (self, other) {
            (Self::Int(a), Self::Int(b)) if let Some(exact) = integer_binary(op, a, b) => {
                Ok(Self::Int(exact))
            }
            _ => self.inexact(op, other),
        }
    }

    fn inexact(self, op: BinaryOp, other: Self) -> Result<Self, Fault> {
        let integers = matches!((self, other), (Self::Int(_), Self::Int(_)));
        let (a, b) = (self.real(), other.real());
        match op {
            BinaryOp::Div | BinaryOp::FloorDiv | BinaryOp::Mod if b == 0.0 => {
                Err("division by zero")
            }
            BinaryOp::Shl | BinaryOp::Shr if integers && b < 0.0 => {
                Err("a shift by a negative count")
            }
            BinaryOp::Min => Ok(if b < a || b.is_nan() { other } else { self }),
            BinaryOp::Max => Ok(if b > a || b.is_nan() { other } else { self }),
            BinaryOp::Pow if b < 0.0 => finite(a.powf(b), &[self, other]),
            _ if integers && !matches!(op, BinaryOp::Div | BinaryOp::Atan2) => Err(OVERFLOW),
            _ => finite(
                float_binary(op, a, b)
                    .ok_or("bit operations take integers; a power is written `**`")?,
                &[self, other],
            ),
        }
    }
}

/// Only `inf` or `nan` among the operands may give another result.
fn finite(x: f64, operands: &[Number]) -> Result<Number, Fault> {
    if x.is_finite() || operands.iter().any(|operand| !operand.real().is_finite()) {
        Ok(Number::Float(x))
    } else {
        Err("the result is not a finite number")
    }
}
