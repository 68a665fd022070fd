//! Arithmetic on numbers of any width, in the operations of a loop program.
//!
//! An integer's expression has its exact value, in 32 bits where that is known to be enough, whatever its
//! type. Only a `u64` of 2^63 or more differs: it reads as negative.

use super::build::{and, as_float, binary, cast, float, int, select, typed, wide};
use super::ranges::{Linear, Ranges};
use crate::interval::Interval;
use crate::program::BinaryOp::{
    self, Add, BitAnd, BitOr, BitXor, Eq, FloorDiv, Ge, Lt, Max, Min, Mod, Mul, Ne, Shl, Shr, Sub,
};
use crate::program::Element::{self, F32, I32, I64, U64};
use crate::program::{Expr, ExprKind, Type, UnaryOp};

const TWO_TO_63: f64 = (1_u64 << 63) as f64;

/// A number with the type that it would be stored as.
#[derive(Clone, Debug, PartialEq)]
pub struct Number {
    pub element: Element,
    pub expr: Expr,
}

impl Number {
    pub fn new(element: Element, expr: Expr) -> Self {
        Self { element, expr }
    }

    pub fn int(n: i64) -> Self {
        let expr = int(n);
        Self::new(expr.ty.element(), expr)
    }

    pub fn is_constant(&self) -> bool {
        matches!(self.expr.kind, ExprKind::Int(_) | ExprKind::Float(_))
    }
}

impl Ranges<'_> {
    /// Whether it is not zero, as 0 or 1.
    pub fn truth(self, number: Number) -> Expr {
        match number.expr.kind {
            ExprKind::Binary(op, ..) if op.is_test() => number.expr,
            ExprKind::Unary(UnaryOp::Not, _) => number.expr,
            _ if number.element.is_float() => binary(Ne, float(0.0, number.expr.ty), number.expr),
            _ => self.compare(Ne, number.expr, int(0)),
        }
    }

    pub fn convert(self, number: Number, to: Element) -> Number {
        let Number {
            element: from,
            expr,
        } = number;
        let ty = to.promoted();
        let expr = match (from.is_float(), to.is_float()) {
            _ if from == to => expr,
            (true, true) => {
                as_float(&expr).map_or_else(|| cast(to, expr.clone()), |x| float(x, ty))
            }
            (true, false) => match as_float(&expr) {
                Some(x) if to == U64 && x >= TWO_TO_63 => int((x as u64).cast_signed()),
                Some(x) => int(to.wrap(x as i64)),
                None if to == U64 => {
                    let half = float(TWO_TO_63, expr.ty);
                    let upper = binary(
                        BitXor,
                        cast(I64, binary(Sub, expr.clone(), half.clone())),
                        int(i64::MIN),
                    );
                    select(binary(Ge, expr.clone(), half), upper, cast(I64, expr))
                }
                None => cast(to, expr),
            },
            (false, true) => match expr.as_int().map(|n| {
                if from == U64 {
                    n.cast_unsigned().into()
                } else {
                    i128::from(n)
                }
            }) {
                Some(n) if to == F32 => float((n as f32).into(), ty),
                Some(n) => float(n as f64, ty),
                None if from == U64 && self.of(&expr).low < 0 => {
                    // The lowest bit is kept, so that the half rounds as the whole would.
                    let half = binary(
                        BitOr,
                        shift_in_zeros(expr.clone(), int(1)),
                        binary(BitAnd, expr.clone(), int(1)),
                    );
                    select(
                        binary(Lt, expr.clone(), int(0)),
                        binary(Mul, cast(to, half), float(2.0, ty)),
                        cast(to, expr),
                    )
                }
                None => cast(to, expr),
            },
            (false, false) => self.wrapped(expr, to),
        };
        Number::new(to, expr)
    }

    pub fn wrapped(self, expr: Expr, to: Element) -> Expr {
        match expr.as_int() {
            Some(n) => int(to.wrap(n)),
            None if !self.of(&expr).fits(to) => cast(to, expr),
            None if to.promoted() == Type::I32 => typed(expr, Type::I32),
            None => expr,
        }
    }

    /// Of signed integers. It is a constant where the ranges decide it.
    pub fn compare(self, op: BinaryOp, a: Expr, b: Expr) -> Expr {
        let gap = self.gap(&a, &b).0;
        let possible = [
            (gap.low < 0, -1),
            (gap.low <= 0 && gap.high >= 0, 0),
            (gap.high > 0, 1),
        ];
        let mut answers = possible
            .iter()
            .filter(|it| it.0)
            .map(|it| crate::arithmetic::holds(op, Some(it.1.cmp(&0))));
        match answers.next() {
            Some(first) if answers.all(|other| other == first) => int(first.into()),
            _ => binary(op, a, b),
        }
    }

    pub fn compare_unsigned(self, op: BinaryOp, a: Expr, b: Expr) -> Expr {
        if matches!(op, Eq | Ne) || self.of(&a).low >= 0 && self.of(&b).low >= 0 {
            return self.compare(op, a, b);
        }
        let flipped = |expr| wide(BitXor, expr, int(i64::MIN));
        binary(op, flipped(a), flipped(b))
    }

    /// `Add`, `Sub` or `Mul` of exact integers, in 64 bits where 32 might not do.
    pub fn exact(self, op: BinaryOp, a: Expr, b: Expr) -> Expr {
        self.ring(op, a, b, I64)
    }

    /// The same in a type. An `I32` is taken not to overflow.
    pub fn ring(self, op: BinaryOp, a: Expr, b: Expr, element: Element) -> Expr {
        match (op, a.as_int(), b.as_int()) {
            (_, Some(_), Some(_)) => return self.wrapped(wide(op, a, b), element),
            (Add | Sub, _, Some(0)) | (Mul, _, Some(1)) => return a,
            (Add, Some(0), _) | (Mul, Some(1), _) => return b,
            _ => {}
        }
        if self.is_steady(&a) && self.is_steady(&b) {
            let sum = self.spell(&Linear::of(&wide(op, a.clone(), b.clone())));
            let is_product = op == Mul && a.as_int().or(b.as_int()).is_none();
            if !is_product && (sum.ty == Type::I32 || element != I32) {
                return self.wrapped(sum, element);
            }
        }
        let is_small = self
            .of(&a)
            .apply(op, self.of(&b))
            .is_some_and(|range| range.fits(I32));
        match element == I32 || is_small {
            true if element == I32 => binary(op, a, b),
            true => self.wrapped(binary(op, a, b), element),
            false => self.wrapped(wide(op, a, b), element),
        }
    }

    /// `Min` or `Max` of exact integers.
    pub fn extreme(self, op: BinaryOp, a: Expr, b: Expr) -> Expr {
        match self.gap(&a, &b).0 {
            Interval { low: 0.., .. } => {
                if op == Max {
                    a
                } else {
                    b
                }
            }
            Interval { high: ..=0, .. } => {
                if op == Max {
                    b
                } else {
                    a
                }
            }
            _ => binary(op, a, b),
        }
    }

    /// `FloorDiv` or `Mod`. Multiples of the divisor are taken out, which makes `(2 * t + 1) % 2` a constant.
    pub fn floored(self, op: BinaryOp, a: Expr, b: Expr) -> Expr {
        if let (Some(divisor @ 1..), (_, Some(sum))) = (b.as_int(), self.gap(&a, &int(0)))
            && let Some(quotient) = sum.divided(divisor)
        {
            return match op {
                Mod => int(sum.constant.rem_euclid(divisor)),
                _ => typed(self.spell(&quotient), a.ty),
            };
        }
        match op == Mod && self.of(&a).low >= 0 && self.gap(&a, &b).0.high < 0 {
            true => a,
            false => binary(op, a, b),
        }
    }

    /// `/` or `%`, which round towards zero.
    pub fn truncated(self, op: BinaryOp, a: Expr, b: Expr, element: Element) -> Expr {
        let (dividend, divisor) = (self.of(&a), self.of(&b));
        if dividend.low >= 0 && divisor.low >= 0 {
            return self.floored(op, a, b);
        }
        let (a, b) = (typed(a, element.promoted()), typed(b, element.promoted()));
        if element == U64 {
            let estimate = wide(
                Mul,
                binary(FloorDiv, shift_in_zeros(a.clone(), int(1)), b.clone()),
                int(2),
            );
            let estimate = select(self.compare(Lt, b.clone(), int(0)), int(0), estimate);
            let rest = binary(Sub, a, wide(Mul, estimate.clone(), b.clone()));
            let is_short = self.compare_unsigned(Ge, rest.clone(), b.clone());
            return match op {
                Mod => binary(Sub, rest, select(is_short, b, int(0))),
                _ => wide(Add, estimate, is_short),
            };
        }
        let rest = self.floored(Mod, a.clone(), b.clone());
        let signs_differ = match divisor.low >= 0 {
            true => binary(Lt, a.clone(), int(0)),
            false => binary(Lt, binary(BitXor, a.clone(), b.clone()), int(0)),
        };
        let is_low = and(signs_differ, binary(Ne, rest.clone(), int(0)));
        match op {
            Mod => binary(Sub, rest, select(is_low, b, int(0))),
            _ => binary(Add, binary(FloorDiv, a, b), is_low),
        }
    }

    /// The same choice, with `Min` and `Max` decided where the ranges can.
    pub fn choose(self, condition: Expr, then: Expr, otherwise: Expr) -> Expr {
        match select(condition, then, otherwise) {
            Expr {
                kind: ExprKind::Binary(op @ (Min | Max), a, b),
                ty,
            } if !ty.is_float() => self.extreme(op, *a, *b),
            other => other,
        }
    }
}

/// `>>` of a `u64`.
pub fn shift_in_zeros(a: Expr, count: Expr) -> Expr {
    let copies_of_sign = wide(Shl, wide(Shr, int(i64::MIN), count.clone()), int(1));
    wide(
        BitAnd,
        wide(Shr, a, count),
        wide(BitXor, copies_of_sign, int(-1)),
    )
}
