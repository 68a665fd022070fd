//! C's arithmetic, in the operations of a loop program.
//!
//! An integer's expression has its exact value, in 32 bits where that is known to be enough, whatever its
//! C type. Only an `unsigned long` of 2^63 or more differs: it reads as negative.

use super::build::{self, and, as_float, binary, cast, float, int, select, typed, unary, wide};
use super::ranges::{Linear, Ranges};
use crate::c::types::{Scalar, common, promoted};
use crate::interval::Interval;
use crate::program::BinaryOp::{
    self, Add, BitAnd, BitOr, BitXor, Div, Eq, FloorDiv, Ge, Gt, Le, Lt, Max, Min, Mod, Mul, Ne,
    Shl, Shr, Sub,
};
use crate::program::Element::{self, F32, F64, I32, I64, U32, U64};
use crate::program::{Expr, ExprKind, Type, UnaryOp};

const TWO_TO_63: f64 = (1_u64 << 63) as f64;

/// A number with its C type.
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

    /// What a literal means. One of `long double` is taken only as the operand of a cast.
    pub fn of_literal(text: &str, is_cast: bool) -> Option<Self> {
        if let Some(character) = text.strip_prefix('\'').and_then(|it| it.strip_suffix('\'')) {
            let char = Scalar::of_words(&["char".into()])?.element;
            return Some(Self::int(char.wrap(character_code(character)?.into())));
        }
        let text = text.to_ascii_lowercase();
        let hex = text.strip_prefix("0x");
        if text.contains(if hex.is_some() {
            ['p', '.']
        } else {
            ['e', '.']
        }) {
            let digits = hex.unwrap_or(&text);
            let single = digits.strip_suffix('f');
            let digits = single
                .or(digits.strip_suffix('l').filter(|_| is_cast))
                .unwrap_or(digits);
            let value = match (hex, single) {
                (Some(_), _) => hex_float(digits)?,
                (None, Some(_)) => digits.parse::<f32>().ok()?.into(),
                (None, None) => digits.parse().ok()?,
            };
            let element = if single.is_some() { F32 } else { F64 };
            return Some(Self::new(element, float(value, element.promoted())));
        }
        let digits = text.trim_end_matches(['u', 'l']);
        let (radix, bare) = match digits.as_bytes() {
            [b'0', b'x', ..] => (16, &digits[2..]),
            [b'0', b'b', ..] => (2, &digits[2..]),
            [b'0', ..] => (8, digits),
            _ => (10, digits),
        };
        let (value, suffix) = (
            u64::from_str_radix(bare, radix).ok()?,
            &text[digits.len()..],
        );
        let (is_unsigned, is_long) = (suffix.contains('u'), suffix.contains('l'));
        let candidates = [
            (I32, i32::MAX as u64, !is_unsigned && !is_long),
            (
                U32,
                u32::MAX.into(),
                !is_long && (is_unsigned || radix != 10),
            ),
            (I64, i64::MAX as u64, !is_unsigned),
            (U64, u64::MAX, is_unsigned || radix != 10),
        ];
        let (element, ..) = candidates.into_iter().find(|it| it.2 && value <= it.1)?;
        Some(Self::new(element, int(value.cast_signed())))
    }
}

fn character_code(text: &str) -> Option<u8> {
    match text.as_bytes() {
        [code] => Some(*code),
        [b'\\', b'x', ..] => u8::from_str_radix(&text[2..], 16).ok(),
        [b'\\', b'0'..=b'7', ..] => u8::from_str_radix(&text[1..], 8).ok(),
        [b'\\', code @ (b'\\' | b'\'' | b'"' | b'?')] => Some(*code),
        [b'\\', letter] => b"abtnvfr"
            .iter()
            .position(|it| it == letter)
            .map(|place| 7 + place as u8),
        _ => None,
    }
}

fn hex_float(text: &str) -> Option<f64> {
    let (digits, exponent) = text.split_once('p')?;
    let (whole, fraction) = digits.split_once('.').unwrap_or((digits, ""));
    let mantissa = u128::from_str_radix(&[whole, fraction].concat(), 16).ok()?;
    let exponent =
        i32::from(exponent.parse::<i16>().ok()?) - 4 * i32::try_from(fraction.len()).ok()?;
    // In two steps, since the power alone may not be a `double`.
    Some(mantissa as f64 * 2_f64.powi(exponent / 2) * 2_f64.powi(exponent - exponent / 2))
}

pub fn comparison(operator: &str) -> Option<BinaryOp> {
    let known = [
        ("<", Lt),
        ("<=", Le),
        (">", Gt),
        (">=", Ge),
        ("==", Eq),
        ("!=", Ne),
    ];
    known.into_iter().find(|it| it.0 == operator).map(|it| it.1)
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

    /// The `int` that an integer or a `double` is known to equal.
    pub fn as_int(self, number: &Number) -> Option<Expr> {
        let whole = match &number.expr.kind {
            ExprKind::Cast(F64, inner) if !inner.ty.is_float() => (**inner).clone(),
            ExprKind::Float(x) if number.element == F64 && x.fract() == 0.0 => int(*x as i64),
            _ if number.element.is_float() => return None,
            _ => number.expr.clone(),
        };
        let range = self.of(&whole);
        (range.fits(I32) && (number.element != U64 || range.low >= 0))
            .then(|| typed(whole, Type::I32))
    }

    pub fn convert_to(self, number: Number, to: Scalar) -> Number {
        match to.is_bool() {
            true => Number::new(to.element, self.truth(number)),
            false => self.convert(number, to.element),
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

    fn wrapped(self, expr: Expr, to: Element) -> Expr {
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

    fn compare_unsigned(self, op: BinaryOp, a: Expr, b: Expr) -> Expr {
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

    fn ring(self, op: BinaryOp, a: Expr, b: Expr, element: Element) -> Expr {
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
    fn truncated(self, op: BinaryOp, a: Expr, b: Expr, element: Element) -> Expr {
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

    fn shift(self, op: BinaryOp, a: Number, count: Expr) -> Number {
        let (element, a) = (promoted(a.element), a.expr);
        let count = typed(count, Type::I32);
        let power = count
            .as_int()
            .filter(|n| (0..31).contains(n) && self.is_steady(&a))
            .map(|n| int(1 << n));
        let stays = self
            .of(&a)
            .apply(op, self.of(&count))
            .is_some_and(|range| range.fits(element));
        let expr = match (op, power) {
            (Shl, Some(power)) if stays => self.ring(Mul, a, power, element),
            (Shl, _) => self.wrapped(binary(Shl, typed(a, element.promoted()), count), element),
            _ if element == U64 && self.of(&a).low < 0 => shift_in_zeros(a, count),
            (_, Some(power)) => self.floored(FloorDiv, a, power),
            (_, None) => binary(Shr, a, count),
        };
        Number::new(element, expr)
    }

    /// Any operator but `&&`, `||` and the comma. `None` if it takes no floats and is given one.
    pub fn operate(self, operator: &str, a: Number, b: Number) -> Option<Number> {
        let element = common(a.element, b.element);
        if let "<<" | ">>" = operator {
            let op = if operator == "<<" { Shl } else { Shr };
            return (!element.is_float()).then(|| self.shift(op, a, b.expr));
        }
        let (a, b) = (self.convert(a, element).expr, self.convert(b, element).expr);
        if let Some(op) = comparison(operator) {
            return Some(Number::new(
                I32,
                match element {
                    F32 | F64 => binary(op, a, b),
                    U64 => self.compare_unsigned(op, a, b),
                    _ => self.compare(op, a, b),
                },
            ));
        }
        let known = [
            ("+", Add),
            ("-", Sub),
            ("*", Mul),
            ("/", Div),
            ("%", Mod),
            ("&", BitAnd),
            ("|", BitOr),
            ("^", BitXor),
        ];
        let expr = match known.into_iter().find(|it| it.0 == operator)?.1 {
            op @ (Add | Sub | Mul | Div) if element.is_float() => binary(op, a, b),
            _ if element.is_float() => return None,
            op @ (Add | Sub | Mul) => self.ring(op, a, b, element),
            Div => self.truncated(FloorDiv, a, b, element),
            Mod => self.truncated(Mod, a, b, element),
            BitAnd if matches!(b.as_int(), Some(1 | 3)) && self.is_steady(&a) => {
                self.floored(Mod, a, binary(Add, b, int(1)))
            }
            op => binary(op, a, b),
        };
        Some(Number::new(element, expr))
    }

    /// `-`, `+`, `!` or `~`. `None` for `~` of a float.
    pub fn operate_on(self, operator: &str, a: Number) -> Option<Number> {
        let a = Number::new(promoted(a.element), a.expr);
        match operator {
            "!" => Some(Number::new(I32, build::not(self.truth(a)))),
            "~" => self.operate("^", a, Number::int(-1)),
            "-" if a.element.is_float() => {
                Some(Number::new(a.element, unary(UnaryOp::Neg, a.expr)))
            }
            "-" => self.operate("-", Number::int(0), a),
            _ => Some(a),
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

/// `>>` of an `unsigned long`.
fn shift_in_zeros(a: Expr, count: Expr) -> Expr {
    let copies_of_sign = wide(Shl, wide(Shr, int(i64::MIN), count.clone()), int(1));
    wide(
        BitAnd,
        wide(Shr, a, count),
        wide(BitXor, copies_of_sign, int(-1)),
    )
}
