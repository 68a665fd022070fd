//! C's arithmetic, in the operations of a loop program.

use crate::c::types::{Scalar, common, promoted};
use crate::lowering::build::{self, binary, float, int, typed, unary};
use crate::lowering::numbers::{Number, shift_in_zeros};
use crate::lowering::ranges::Ranges;
use crate::program::BinaryOp::{
    self, Add, BitAnd, BitOr, BitXor, Div, Eq, FloorDiv, Ge, Gt, Le, Lt, Mod, Mul, Ne, Shl, Shr,
    Sub,
};
use crate::program::Element::{F32, F64, I32, I64, U32, U64};
use crate::program::{Expr, ExprKind, Type, UnaryOp};

impl Number {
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
}
