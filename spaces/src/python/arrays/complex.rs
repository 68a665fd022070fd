//! Arithmetic on complex numbers, as pairs of floats.

use crate::lowering::build::{and, as_float, binary, float, select, unary};
use crate::lowering::floats::composed;
use crate::program::BinaryOp::{self, Add, Atan2, Div, Eq, Ge, Mul, Sub};
use crate::program::Expr;
use crate::program::UnaryOp::{Abs, Cos, Cosh, Exp, Log, Neg, Sin, Sinh, Sqrt};

use super::Code;

#[derive(Clone)]
pub struct Complex(pub Expr, pub Expr);

fn is_zero(x: &Expr) -> bool {
    as_float(x) == Some(0.0)
}

/// `None` for a product with a constant zero, such as the imaginary part of what was real.
fn product(a: &Expr, b: &Expr) -> Option<Expr> {
    (!is_zero(a) && !is_zero(b)).then(|| binary(Mul, a.clone(), b.clone()))
}

impl Complex {
    pub fn of(parts: &[Expr]) -> Self {
        Self(parts[0].clone(), parts[1].clone())
    }

    fn number(&self, x: f64) -> Expr {
        float(x, self.0.ty)
    }

    pub fn one(&self) -> Self {
        Self(self.number(1.0), self.number(0.0))
    }

    /// Stored, so that it can be used often.
    fn steady(self, code: &mut Code) -> Self {
        Self(code.steady(self.0), code.steady(self.1))
    }

    pub fn times(&self, other: &Self) -> Self {
        let sum = |op, a, b| match (a, b) {
            (Some(a), Some(b)) => binary(op, a, b),
            (None, Some(b)) if op == Sub => unary(Neg, b),
            (a, b) => a.or(b).unwrap_or(self.number(0.0)),
        };
        Self(
            sum(Sub, product(&self.0, &other.0), product(&self.1, &other.1)),
            sum(Add, product(&self.0, &other.1), product(&self.1, &other.0)),
        )
    }

    /// By Smith's method, which does not square the divisor.
    pub fn over(&self, code: &mut Code, Self(c, d): &Self) -> Self {
        if is_zero(d) {
            return Self(
                binary(Div, self.0.clone(), c.clone()),
                binary(Div, self.1.clone(), c.clone()),
            );
        }
        let is_flat = binary(Ge, unary(Abs, c.clone()), unary(Abs, d.clone()));
        let either = |a: &Expr, b: &Expr| select(is_flat.clone(), a.clone(), b.clone());
        let ratio = code.steady(binary(Div, either(d, c), either(c, d)));
        let scale = code.steady(binary(
            Add,
            either(c, d),
            binary(Mul, either(d, c), ratio.clone()),
        ));
        let one = self.number(1.0);
        let Self(re, im) = self.times(&Self(
            either(&one, &ratio),
            unary(Neg, either(&ratio, &one)),
        ));
        Self(binary(Div, re, scale.clone()), binary(Div, im, scale))
    }

    /// By the real parts, and then the imaginary ones.
    pub fn is_ordered(&self, op: BinaryOp, other: &Self) -> Expr {
        let [real, imaginary] = [(&self.0, &other.0), (&self.1, &other.1)]
            .map(|(a, b)| binary(op, a.clone(), b.clone()));
        select(binary(Eq, self.0.clone(), other.0.clone()), imaginary, real)
    }

    pub fn abs(&self) -> Expr {
        composed(
            "hypot",
            self.0.ty.element(),
            &[self.0.clone(), self.1.clone()],
        )
    }

    /// By repeated squaring.
    pub fn to_whole_power(&self, code: &mut Code, exponent: i32) -> Self {
        match exponent {
            ..0 => {
                let power = self.to_whole_power(code, -exponent).steady(code);
                self.one().over(code, &power)
            }
            0 => self.one(),
            1 => self.clone(),
            2 => self.times(self),
            _ if exponent % 2 == 1 => self
                .to_whole_power(code, exponent - 1)
                .steady(code)
                .times(self),
            _ => self
                .times(self)
                .steady(code)
                .to_whole_power(code, exponent / 2),
        }
    }

    pub fn to_power(&self, code: &mut Code, exponent: &Self) -> Self {
        let both = |it: &Self| {
            and(
                binary(Eq, it.0.clone(), it.number(0.0)),
                binary(Eq, it.1.clone(), it.number(0.0)),
            )
        };
        let power = self
            .log()
            .steady(code)
            .times(exponent)
            .steady(code)
            .exp(code);
        let at_zero = select(both(exponent), self.number(1.0), self.number(0.0));
        Self(
            select(both(self), at_zero, power.0),
            select(both(self), self.number(0.0), power.1),
        )
    }

    fn log(&self) -> Self {
        Self(
            unary(Log, self.abs()),
            binary(Atan2, self.1.clone(), self.0.clone()),
        )
    }

    fn exp(&self, code: &mut Code) -> Self {
        let size = code.steady(unary(Exp, self.0.clone()));
        let part = |op| binary(Mul, size.clone(), unary(op, self.1.clone()));
        Self(part(Cos), part(Sin))
    }

    fn sqrt(&self, code: &mut Code) -> Self {
        let Self(a, b) = self.clone();
        let half = |x| binary(Mul, x, self.number(0.5));
        let large = code.steady(unary(
            Sqrt,
            binary(Add, half(self.abs()), half(unary(Abs, a.clone()))),
        ));
        let is_origin = binary(Eq, large.clone(), self.number(0.0));
        let small = code.steady(select(
            is_origin,
            self.number(0.0),
            binary(Div, half(unary(Abs, b.clone())), large.clone()),
        ));
        let is_right = binary(Ge, a, self.number(0.0));
        let size = select(is_right.clone(), small.clone(), large.clone());
        Self(
            select(is_right, large, small),
            composed("copysign", b.ty.element(), &[size, b]),
        )
    }

    /// `None` for a function that is not known for complex numbers.
    pub fn function(&self, code: &mut Code, name: &str) -> Option<Self> {
        let pair = |of_real, of_imaginary| {
            binary(
                Mul,
                unary(of_real, self.0.clone()),
                unary(of_imaginary, self.1.clone()),
            )
        };
        Some(match name {
            "exp" => self.exp(code),
            "log" => self.log(),
            "sqrt" => self.sqrt(code),
            "sin" => Self(pair(Sin, Cosh), pair(Cos, Sinh)),
            "cos" => Self(pair(Cos, Cosh), unary(Neg, pair(Sin, Sinh))),
            "sinh" => Self(pair(Sinh, Cos), pair(Cosh, Sin)),
            "cosh" => Self(pair(Cosh, Cos), pair(Sinh, Sin)),
            _ => return None,
        })
    }
}
