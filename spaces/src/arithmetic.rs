//! What each operation does to numbers.

use std::cmp::Ordering;

use crate::program::{BinaryOp, Boundary, Element, Type, UnaryOp};

/// A value of any type. Floats are carried in `f64`.
#[derive(Clone, Copy, Debug)]
pub enum Number {
    Int(i64),
    Float(f64),
}

pub fn float_unary(op: UnaryOp, x: f64) -> f64 {
    match op {
        UnaryOp::Neg => -x,
        UnaryOp::Not => f64::from(x == 0.0),
        UnaryOp::Abs => x.abs(),
        UnaryOp::Sqrt => x.sqrt(),
        UnaryOp::Exp => x.exp(),
        UnaryOp::Log => x.ln(),
        UnaryOp::Sin => x.sin(),
        UnaryOp::Cos => x.cos(),
        UnaryOp::Tan => x.tan(),
        UnaryOp::Tanh => x.tanh(),
        UnaryOp::Asin => x.asin(),
        UnaryOp::Acos => x.acos(),
        UnaryOp::Atan => x.atan(),
        UnaryOp::Floor => x.floor(),
        UnaryOp::Ceil => x.ceil(),
        UnaryOp::Trunc => x.trunc(),
        UnaryOp::Round => x.round_ties_even(),
        UnaryOp::Log2 => x.log2(),
        UnaryOp::Log10 => x.log10(),
        UnaryOp::Log1p => x.ln_1p(),
        UnaryOp::Exp2 => x.exp2(),
        UnaryOp::Expm1 => x.exp_m1(),
        UnaryOp::Sinh => x.sinh(),
        UnaryOp::Cosh => x.cosh(),
        UnaryOp::Asinh => libm::asinh(x),
        UnaryOp::Acosh => libm::acosh(x),
        UnaryOp::Atanh => libm::atanh(x),
        UnaryOp::Cbrt => x.cbrt(),
        UnaryOp::Erf => libm::erf(x),
        UnaryOp::Erfc => libm::erfc(x),
    }
}

/// `None` for an operation that does not give a float.
pub fn float_binary(op: BinaryOp, a: f64, b: f64) -> Option<f64> {
    Some(match op {
        BinaryOp::Add => a + b,
        BinaryOp::Sub => a - b,
        BinaryOp::Mul => a * b,
        BinaryOp::Div => a / b,
        BinaryOp::FloorDiv if b == 0.0 => a / b,
        // Not `floor(a / b)`, whose division may round up to a whole number.
        BinaryOp::FloorDiv => ((a - float_modulo(a, b)) / b).round(),
        BinaryOp::Mod => float_modulo(a, b),
        BinaryOp::Pow => a.powf(b),
        BinaryOp::Atan2 => a.atan2(b),
        BinaryOp::Min | BinaryOp::Max if a.is_nan() || b.is_nan() => f64::NAN,
        BinaryOp::Min => a.min(b),
        BinaryOp::Max => a.max(b),
        _ => return None,
    })
}

fn float_modulo(a: f64, b: f64) -> f64 {
    let rest = a % b;
    if rest != 0.0 && (rest < 0.0) != (b < 0.0) {
        rest + b
    } else {
        rest
    }
}

/// The exact result. `None` if it overflows, is undefined or is not an integer.
#[inline]
pub fn integer_binary(op: BinaryOp, a: i64, b: i64) -> Option<i64> {
    let rounds_up = |rest: i64| rest != 0 && (rest < 0) != (b < 0);
    match op {
        BinaryOp::Add => a.checked_add(b),
        BinaryOp::Sub => a.checked_sub(b),
        BinaryOp::Mul => a.checked_mul(b),
        BinaryOp::Div | BinaryOp::Atan2 => None,
        BinaryOp::FloorDiv => Some(a.checked_div(b)? - i64::from(rounds_up(a % b))),
        BinaryOp::Mod => a
            .checked_rem(b)
            .map(|rest| if rounds_up(rest) { rest + b } else { rest }),
        BinaryOp::Pow => a.checked_pow(b.try_into().ok()?),
        BinaryOp::Min => Some(a.min(b)),
        BinaryOp::Max => Some(a.max(b)),
        BinaryOp::BitAnd | BinaryOp::And => Some(a & b),
        BinaryOp::BitOr | BinaryOp::Or => Some(a | b),
        BinaryOp::BitXor => Some(a ^ b),
        BinaryOp::Shl => a
            .checked_shl(b.try_into().ok()?)
            .filter(|shifted| shifted >> b == a),
        BinaryOp::Shr => (b >= 0).then(|| a >> b.min(63)),
        _ => Some(holds(op, Some(a.cmp(&b))).into()),
    }
}

/// Whether a comparison is true of operands in this order. NaN has no order.
#[inline]
pub fn holds(comparison: BinaryOp, order: Option<Ordering>) -> bool {
    match comparison {
        BinaryOp::Lt => order.is_some_and(Ordering::is_lt),
        BinaryOp::Le => order.is_some_and(Ordering::is_le),
        BinaryOp::Gt => order.is_some_and(Ordering::is_gt),
        BinaryOp::Ge => order.is_some_and(Ordering::is_ge),
        BinaryOp::Eq => order.is_some_and(Ordering::is_eq),
        _ => !order.is_some_and(Ordering::is_eq),
    }
}

/// `ty` is the result's.
pub fn unary(op: UnaryOp, a: Number, ty: Type) -> Number {
    match (op, a) {
        (_, Number::Float(x)) => Number::Float(float_unary(op, x)),
        (UnaryOp::Neg, Number::Int(n)) => Number::Int(ty.element().wrap(n.wrapping_neg())),
        (UnaryOp::Abs, Number::Int(n)) => Number::Int(ty.element().wrap(n.wrapping_abs())),
        (UnaryOp::Not, Number::Int(n)) => Number::Int((n == 0).into()),
        _ => unreachable!("{op:?} takes a float"),
    }
}

/// `ty` is the result's.
pub fn binary(op: BinaryOp, a: Number, b: Number, ty: Type) -> Number {
    match (a, b) {
        (Number::Float(a), Number::Float(b)) => float_binary(op, a, b).map_or_else(
            || Number::Int(holds(op, a.partial_cmp(&b)).into()),
            Number::Float,
        ),
        (Number::Int(a), Number::Int(b)) => {
            Number::Int(ty.element().wrap(wrapping_binary(op, a, b)))
        }
        _ => unreachable!("the operands of {op:?} share a type"),
    }
}

/// Defined for all operands, as [`BinaryOp`] describes.
fn wrapping_binary(op: BinaryOp, a: i64, b: i64) -> i64 {
    match op {
        BinaryOp::Add => a.wrapping_add(b),
        BinaryOp::Sub => a.wrapping_sub(b),
        BinaryOp::Mul => a.wrapping_mul(b),
        BinaryOp::FloorDiv if b == -1 => a.wrapping_neg(),
        BinaryOp::Pow if b >= 0 => a.wrapping_pow(b.min(u32::MAX.into()) as u32),
        BinaryOp::Shl => a.unbounded_shl(b.try_into().unwrap_or(u32::MAX)),
        BinaryOp::Shr => a.unbounded_shr(b.try_into().unwrap_or(u32::MAX)),
        _ => integer_binary(op, a, b).unwrap_or(0),
    }
}

/// Constants and conversions are the same in every kernel, so a test such as `x == 0.1` can be too.
pub fn rounded(x: f64, ty: Type) -> f64 {
    if ty == Type::F32 {
        (x as f32).into()
    } else {
        x
    }
}

/// As a cell of `element` would hold it.
pub fn cast(element: Element, a: Number) -> Number {
    let (real, integer) = match a {
        Number::Int(n) => (n as f64, n),
        Number::Float(x) => (x, x as i64),
    };
    match element {
        _ if element.is_float() => Number::Float(rounded(real, element.promoted())),
        _ => Number::Int(element.wrap(integer)),
    }
}

/// The cell that a subscript finds along an axis, or `None` if it is outside and the rule leads nowhere.
pub fn cell_of(at: i64, extent: usize, rule: Boundary) -> Option<usize> {
    let last = extent as i64 - 1;
    let at = match rule {
        _ if (0..=last).contains(&at) => at,
        Boundary::Fixed | Boundary::Zero => return None,
        Boundary::Periodic => at.rem_euclid(last + 1),
        Boundary::Clamp => at.clamp(0, last),
        Boundary::Mirror => last - (at.rem_euclid((2 * last).max(1)) - last).abs(),
    };
    Some(at as usize)
}
