//! Ranges of integers, and the range of an operation's result.

use crate::program::{BinaryOp, Element, Type};

/// The integers from `low` to `high`, both included. Wide enough that products of `i64` are exact.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Interval {
    pub low: i128,
    pub high: i128,
}

pub fn floor_div(a: i128, b: i128) -> i128 {
    if b < 0 {
        a.saturating_neg().div_euclid(b.saturating_neg())
    } else {
        a.div_euclid(b)
    }
}

impl Interval {
    /// Further than any value of a program reaches.
    pub const FAR: i128 = 1 << 100;
    const TRUTH: Self = Self { low: 0, high: 1 };

    pub fn new(low: impl Into<i128>, high: impl Into<i128>) -> Self {
        Self {
            low: low.into(),
            high: high.into(),
        }
    }

    pub fn point(n: impl Into<i128>) -> Self {
        let n = n.into();
        Self::new(n, n)
    }

    /// The subscripts of an axis.
    pub fn below(extent: usize) -> Self {
        Self::new(0, extent as i128 - 1)
    }

    /// What a cell of this type can hold once it is read.
    pub fn of_element(element: Element) -> Self {
        let range = if element == Element::U64 {
            Element::I64
        } else {
            element
        }
        .integer_range();
        Self::new(*range.start(), *range.end())
    }

    pub fn of_type(ty: Type) -> Self {
        Self::of_element(ty.element())
    }

    pub fn as_point(self) -> Option<i128> {
        (self.low == self.high).then_some(self.low)
    }

    pub fn hull(self, other: Self) -> Self {
        Self::new(self.low.min(other.low), self.high.max(other.high))
    }

    pub fn meet(self, other: Self) -> Option<Self> {
        Some(Self::new(
            self.low.max(other.low),
            self.high.min(other.high),
        ))
        .filter(|met| met.low <= met.high)
    }

    /// The values after wrapping into `bounds`.
    pub fn wrapped_into(self, bounds: Self) -> Self {
        if self.hull(bounds) == bounds {
            self
        } else {
            bounds
        }
    }

    pub fn negated(self) -> Self {
        Self::new(self.high.saturating_neg(), self.low.saturating_neg())
    }

    pub fn absolute(self) -> Self {
        Self::new(self.low.max(-self.high).max(0), self.high.max(-self.low))
    }

    pub fn plus(self, other: Self) -> Self {
        self.corners(other, i128::saturating_add)
    }

    pub fn times(self, other: Self) -> Self {
        self.corners(other, i128::saturating_mul)
    }

    /// The range of a function that is monotonic in each argument.
    pub fn corners(self, other: Self, function: impl Fn(i128, i128) -> i128) -> Self {
        let at = |a| Self::point(function(a, other.low)).hull(Self::point(function(a, other.high)));
        at(self.low).hull(at(self.high))
    }

    /// A range that holds every result. `None` where nothing is known.
    pub fn binary(self, op: BinaryOp, other: Self) -> Option<Self> {
        let exact = || {
            crate::arithmetic::integer_binary(
                op,
                self.as_point()?.try_into().ok()?,
                other.as_point()?.try_into().ok()?,
            )
        };
        if let Some(exact) = exact() {
            return Some(Self::point(exact));
        }
        let natural = self.low >= 0 && other.low >= 0;
        let short_shift = other.low >= 0 && other.high < 63;
        Some(match op {
            BinaryOp::Add => self.plus(other),
            BinaryOp::Sub => self.plus(other.negated()),
            BinaryOp::Mul => self.times(other),
            BinaryOp::FloorDiv if other.low > 0 || other.high < 0 => self.corners(other, floor_div),
            BinaryOp::FloorDiv => self.hull(self.negated()),
            BinaryOp::Mod => self.modulo(other),
            BinaryOp::Pow => {
                let most = self.absolute().high.max(1);
                let most = most.checked_pow(other.high.clamp(0, 128) as u32)?;
                Self::new(if self.low >= 0 { 0 } else { -most }, most)
            }
            BinaryOp::Min | BinaryOp::And => self.corners(other, i128::min),
            BinaryOp::Max | BinaryOp::Or => self.corners(other, i128::max),
            BinaryOp::BitAnd if self.low >= 0 || other.low >= 0 => {
                let masks = [self, other].into_iter().filter(|mask| mask.low >= 0);
                Self::new(0, masks.map(|mask| mask.high).min()?)
            }
            BinaryOp::BitAnd | BinaryOp::BitOr | BinaryOp::BitXor => {
                let both = self.hull(other);
                let beyond = 2_i128 << both.high.max(!both.low).max(1).ilog2();
                Self::new(if natural { 0 } else { -beyond }, beyond - 1)
            }
            BinaryOp::Shl if short_shift => self.corners(other, |a, b| a << b),
            BinaryOp::Shr if short_shift => self.corners(other, |a, b| a >> b),
            BinaryOp::Shr => self.hull(Self::point(0)),
            BinaryOp::Eq | BinaryOp::Ne if self.meet(other).is_none() => {
                Self::point(op == BinaryOp::Ne)
            }
            BinaryOp::Eq | BinaryOp::Ne => Self::TRUTH,
            _ if op.compares() => self.corners(other, |a, b| {
                crate::arithmetic::holds(op, Some(a.cmp(&b))).into()
            }),
            _ => return None,
        })
    }

    fn modulo(self, divisor: Self) -> Self {
        match divisor.as_point() {
            Some(m @ 1..) if floor_div(self.low, m) == floor_div(self.high, m) => {
                Self::new(self.low.rem_euclid(m), self.high.rem_euclid(m))
            }
            _ => Self::new((divisor.low + 1).min(0), (divisor.high - 1).max(0)),
        }
    }
}
