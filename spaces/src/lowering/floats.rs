//! Functions of floats that a loop program has to spell out.

use super::build::{and, as_float, binary, float, or, select, unary};
use crate::program::BinaryOp::{
    Add, Atan2, Div, Eq, Ge, Gt, Le, Lt, Max, Min, Mod, Mul, Ne, Pow, Sub,
};
use crate::program::UnaryOp::{self, Abs, Neg};
use crate::program::{Element, Expr};

/// Whether its sign is set, as that of -0 is. A NaN counts as positive.
fn is_negative(x: &Expr) -> Expr {
    let zero = float(0.0, x.ty);
    let is_minus_zero = and(
        binary(Eq, x.clone(), zero.clone()),
        binary(Lt, binary(Div, float(1.0, x.ty), x.clone()), zero.clone()),
    );
    or(binary(Lt, x.clone(), zero), is_minus_zero)
}

/// `isnan` and its like, by their names in `math.h`.
pub fn test(name: &str, x: Expr) -> Expr {
    let (infinity, size) = (float(f64::INFINITY, x.ty), unary(Abs, x.clone()));
    match name {
        "isnan" => binary(Ne, x.clone(), x),
        "isinf" => binary(Eq, size, infinity),
        "isinf_sign" => binary(
            Sub,
            binary(Eq, x.clone(), infinity.clone()),
            binary(Eq, x, unary(Neg, infinity)),
        ),
        "isfinite" => binary(Lt, size, infinity),
        _ => is_negative(&x),
    }
}

/// A function of `math.h` that takes several operations. It may repeat its operands.
pub fn composed(name: &str, element: Element, operands: &[Expr]) -> Expr {
    let number = |x: f64| float(x, element.promoted());
    let [a, b, c] = [0, 1, 2].map(|place| move || operands[place].clone());
    let with_sign = |size: Expr, sign: Expr| {
        binary(
            Mul,
            size,
            select(is_negative(&sign), number(-1.0), number(1.0)),
        )
    };
    match name {
        "inf" | "huge_val" => number(f64::INFINITY),
        "lrint" | "llrint" => unary(UnaryOp::Round, a()),
        "round" | "lround" | "llround" => {
            let whole = || unary(UnaryOp::Trunc, a());
            let rest = || binary(Sub, a(), whole());
            let down = select(
                binary(Le, rest(), number(-0.5)),
                binary(Sub, whole(), number(1.0)),
                whole(),
            );
            select(
                binary(Ge, rest(), number(0.5)),
                binary(Add, whole(), number(1.0)),
                down,
            )
        }
        "pow" => binary(Pow, a(), b()),
        "atan2" => binary(Atan2, a(), b()),
        // These give the other operand where one is NaN, which `Min` and `Max` do not.
        "fmin" | "fmax" => {
            let (a, b) = if as_float(&a()).is_some() {
                (b(), a())
            } else {
                (a(), b())
            };
            let wins = binary(if name == "fmin" { Lt } else { Gt }, a.clone(), b.clone());
            select(or(wins, binary(Ne, b.clone(), b.clone())), a, b)
        }
        "fmod" => with_sign(binary(Mod, unary(Abs, a()), unary(Abs, b())), a()),
        "fdim" => select(binary(Le, a(), b()), number(0.0), binary(Sub, a(), b())),
        "copysign" => with_sign(unary(Abs, a()), b()),
        "hypot" => {
            // Scaled, since the squares may overflow where the result does not.
            let [larger, smaller] =
                [Max, Min].map(|op| binary(op, unary(Abs, a()), unary(Abs, b())));
            let square = binary(Pow, binary(Div, smaller, larger.clone()), number(2.0));
            let length = binary(
                Mul,
                larger.clone(),
                unary(UnaryOp::Sqrt, binary(Add, number(1.0), square)),
            );
            let length = select(binary(Eq, larger, number(0.0)), number(0.0), length);
            select(
                or(test("isinf", a()), test("isinf", b())),
                number(f64::INFINITY),
                length,
            )
        }
        _ => binary(Add, binary(Mul, a(), b()), c()),
    }
}
