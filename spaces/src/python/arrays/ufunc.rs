//! NumPy's ufuncs, on one number of each operand. Where all are Python's own, so are the rules and the result.

use super::complex::Complex;
use super::{Code, DType, Kind, Scalar, Typing};
use crate::Error;
use crate::error::Result;
use crate::lowering::build::{self, and, binary, float, int, not, or, select, unary, wide};
use crate::lowering::floats::{self, composed};
use crate::lowering::numbers::shift_in_zeros;
use crate::program::BinaryOp::{self, *};
use crate::program::{Element, Expr, Type, UnaryOp};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Ufunc {
    /// `And` and `Or` are the logical ones.
    Binary(BinaryOp),
    /// `Not` is the logical one.
    Unary(UnaryOp),
    Invert,
    Conjugate,
    /// Takes two floats, and has this name in `math.h`.
    Composed(&'static str),
    /// Tests a float, likewise.
    Test(&'static str),
}

const BINARY: [(&str, BinaryOp); 23] = [
    ("add", Add),
    ("subtract", Sub),
    ("multiply", Mul),
    ("divide true_divide", Div),
    ("floor_divide", FloorDiv),
    ("remainder mod", Mod),
    ("power pow", Pow),
    ("arctan2 atan2", Atan2),
    ("minimum", Min),
    ("maximum", Max),
    ("bitwise_and", BitAnd),
    ("bitwise_or", BitOr),
    ("bitwise_xor", BitXor),
    ("left_shift bitwise_left_shift", Shl),
    ("right_shift bitwise_right_shift", Shr),
    ("less", Lt),
    ("less_equal", Le),
    ("greater", Gt),
    ("greater_equal", Ge),
    ("equal", Eq),
    ("not_equal", Ne),
    ("logical_and", And),
    ("logical_or", Or),
];

const OTHERS: [(&str, Ufunc); 19] = [
    ("negative", Ufunc::Unary(UnaryOp::Neg)),
    ("logical_not", Ufunc::Unary(UnaryOp::Not)),
    ("absolute abs", Ufunc::Unary(UnaryOp::Abs)),
    ("sqrt", Ufunc::Unary(UnaryOp::Sqrt)),
    ("floor", Ufunc::Unary(UnaryOp::Floor)),
    ("ceil", Ufunc::Unary(UnaryOp::Ceil)),
    ("trunc", Ufunc::Unary(UnaryOp::Trunc)),
    ("rint", Ufunc::Unary(UnaryOp::Round)),
    ("invert bitwise_not bitwise_invert", Ufunc::Invert),
    ("conjugate conj", Ufunc::Conjugate),
    ("hypot", Ufunc::Composed("hypot")),
    ("copysign", Ufunc::Composed("copysign")),
    ("fmod", Ufunc::Composed("fmod")),
    ("fmin", Ufunc::Composed("fmin")),
    ("fmax", Ufunc::Composed("fmax")),
    ("isnan", Ufunc::Test("isnan")),
    ("isinf", Ufunc::Test("isinf")),
    ("isfinite", Ufunc::Test("isfinite")),
    ("signbit", Ufunc::Test("signbit")),
];

/// NumPy multiplies a complex number out up to this power.
const MOST_MULTIPLIED: f64 = 99.0;
/// A sum with a term below this takes too many rounds to leave 64 bits.
const SMALL_TERM: i128 = 1 << 32;

impl Ufunc {
    pub fn named(name: &str) -> Option<Self> {
        let binary = BINARY.iter().map(|it| (it.0, Self::Binary(it.1)));
        let found = binary
            .chain(OTHERS)
            .find(|it| it.0.split(' ').any(|it| it == name));
        let in_c = name
            .strip_prefix("arc")
            .map_or(name.into(), |rest| format!("a{rest}"));
        let mut approximated = UnaryOp::APPROXIMATED.into_iter();
        found.map(|it| it.1).or(approximated
            .find(|it| it.0 == in_c)
            .map(|it| Self::Unary(it.1)))
    }

    pub fn arity(self) -> usize {
        1 + usize::from(matches!(self, Self::Binary(_) | Self::Composed(_)))
    }

    /// It may repeat its operands, and store what it computes on the way.
    pub fn apply(self, code: &mut Code, operands: &[Scalar]) -> Result<Scalar> {
        let (a, b) = (&operands[0], &operands[operands.len() - 1]);
        let common = a.typing.promoted(b.typing);
        let truth = |value| Ok(Scalar::new(common.with(DType::Bool), value));
        match self {
            Self::Binary(And) => return truth(and(a.truth(code), b.truth(code))),
            Self::Binary(Or) => return truth(or(a.truth(code), b.truth(code))),
            Self::Unary(UnaryOp::Not) => return truth(not(a.truth(code))),
            Self::Binary(op) if op.compares() && a.kind().max(b.kind()) <= Kind::Int => {
                return truth(compare_integers(code, op, a, b));
            }
            Self::Test(name) if a.kind() <= Kind::Int => {
                let is_negative = compare_integers(code, Lt, a, &Scalar::int(int(0)));
                return truth(if name == "signbit" {
                    is_negative
                } else {
                    int((name == "isfinite").into())
                });
            }
            _ => {}
        }
        let typing = self.typing(code, a, b)?;
        let (a, b) = (a.converted(code, typing)?, b.converted(code, typing)?);
        let value = match typing.kind() {
            Kind::Bool => self.on_truths(a.value(), b.value())?,
            Kind::Int => self.on_integers(code, typing, a.value(), b.value())?,
            Kind::Float => self.on_floats(typing, a.value(), b.value())?,
            Kind::Complex => return self.on_complex(code, &a, &b),
        };
        match self {
            Self::Binary(op) if op.compares() => truth(value),
            Self::Test(_) => truth(value),
            _ => Ok(Scalar::new(typing, value)),
        }
    }

    /// The type that the operands are converted to.
    fn typing(self, code: &Code, a: &Scalar, b: &Scalar) -> Result<Typing> {
        use UnaryOp::{Abs, Ceil, Floor, Neg, Trunc};
        let common = a.typing.promoted(b.typing);
        let dtype = match self {
            _ if common.kind() >= Kind::Float => common.dtype,
            Self::Binary(Div) => DType::F64,
            Self::Binary(Pow) if common.is_python && code.ranges().of(&b.parts[0]).high < 0 => {
                DType::F64
            }
            Self::Binary(BitAnd | BitOr | BitXor | Min | Max) | Self::Composed("fmin" | "fmax") => {
                common.dtype
            }
            Self::Unary(Neg | Abs | Floor | Ceil | Trunc) | Self::Invert | Self::Conjugate
                if common.is_python =>
            {
                DType::I64
            }
            Self::Binary(op) if common.is_python && op != Atan2 => DType::I64,
            Self::Binary(FloorDiv | Mod | Pow | Shl | Shr)
            | Self::Conjugate
            | Self::Composed("fmod") => common.dtype.promoted(match common.dtype {
                DType::Bool => DType::I8,
                own => own,
            }),
            Self::Binary(Add | Sub | Mul)
            | Self::Unary(Neg | Abs | Floor | Ceil | Trunc)
            | Self::Invert => common.dtype,
            _ if common.dtype.bytes() == 1 => {
                return Err(Error::new(format!(
                    "of {}, NumPy computes this in float16, which cannot be translated",
                    common.dtype.name()
                ))
                .with_help("convert with `.astype(np.float32)` first"));
            }
            _ => common.dtype.promoted(DType::F32),
        };
        Ok(common.with(dtype))
    }

    fn on_truths(self, a: Expr, b: Expr) -> Result<Expr> {
        Ok(match self {
            Self::Binary(Add | BitOr | Max) | Self::Composed("fmax") => or(a, b),
            Self::Binary(Mul | BitAnd | Min) | Self::Composed(_) => and(a, b),
            Self::Binary(BitXor) => binary(Ne, a, b),
            Self::Invert => not(a),
            Self::Binary(_) | Self::Unary(UnaryOp::Neg) => {
                return Err(Error::raising(
                    "TypeError",
                    "NumPy has no `-` for booleans: use `^` or `~`",
                ));
            }
            _ => a,
        })
    }

    fn on_integers(self, code: &mut Code, typing: Typing, a: Expr, b: Expr) -> Result<Expr> {
        let element = typing.dtype.element();
        if let Self::Binary(op) = self {
            check_integers(code, op, typing.is_python, &a, &b)?;
        }
        let ranges = code.ranges();
        let is_huge = element == Element::U64 && ranges.of(&a).low.min(ranges.of(&b).low) < 0;
        let value = match self {
            Self::Binary(op @ (Add | Sub | Mul)) => ranges.exact(op, a, b),
            Self::Binary(op @ (FloorDiv | Mod)) if is_huge => select(
                ranges.compare(Eq, b.clone(), int(0)),
                int(0),
                ranges.truncated(op, a, b, element),
            ),
            Self::Binary(op @ (FloorDiv | Mod)) if ranges.of(&b).low >= 0 => {
                ranges.floored(op, a, b)
            }
            Self::Binary(op @ (Min | Max)) if is_huge => select(
                ranges.compare_unsigned(if op == Min { Lt } else { Gt }, a.clone(), b.clone()),
                a,
                b,
            ),
            Self::Binary(op @ (Min | Max)) => ranges.extreme(op, a, b),
            Self::Binary(Pow) if b.as_int() == Some(2) => ranges.exact(Mul, a.clone(), a),
            Self::Binary(Shr) if is_huge => select(
                ranges.compare_unsigned(Lt, b.clone(), int(64)),
                shift_in_zeros(a, b),
                int(0),
            ),
            Self::Binary(Shl) if let Some(count @ 0..31) = b.as_int() => {
                ranges.exact(Mul, a, int(1 << count))
            }
            Self::Binary(op @ (Shr | BitAnd | BitOr | BitXor)) => binary(op, a, b),
            Self::Binary(op) => wide(op, a, b),
            Self::Composed("fmod") => select(
                ranges.compare(Eq, b.clone(), int(0)),
                int(0),
                ranges.truncated(Mod, a, b, if is_huge { element } else { Element::I64 }),
            ),
            Self::Composed(name) => {
                return Self::Binary(if name == "fmin" { Min } else { Max })
                    .on_integers(code, typing, a, b);
            }
            Self::Invert => binary(BitXor, a, int(-1)),
            Self::Unary(UnaryOp::Neg) => ranges.exact(Sub, int(0), a),
            Self::Unary(UnaryOp::Abs) if !is_huge => {
                ranges.extreme(Max, a.clone(), ranges.exact(Sub, int(0), a))
            }
            _ => a,
        };
        Ok(ranges.wrapped(value, element))
    }

    fn on_floats(self, typing: Typing, a: Expr, b: Expr) -> Result<Expr> {
        let (ty, constant) = (a.ty, build::as_float(&b));
        Ok(match self {
            Self::Binary(Div | FloorDiv | Mod) if typing.is_python && constant == Some(0.0) => {
                return Err(Error::raising("ZeroDivisionError", "division by zero"));
            }
            // NumPy has these short cuts too.
            Self::Binary(Pow) if constant == Some(2.0) => binary(Mul, a.clone(), a),
            Self::Binary(Pow) if constant == Some(1.0) => a,
            Self::Binary(Pow) if constant == Some(0.5) => unary(UnaryOp::Sqrt, a),
            Self::Binary(Pow) if constant == Some(-1.0) => binary(Div, float(1.0, ty), a),
            // Forces fall off so, and a root costs far less than a power.
            Self::Binary(Pow) if let Some(power @ (-0.5 | -1.5 | 1.5 | -2.5 | 2.5)) = constant => {
                let size = (0..power.abs() as usize)
                    .fold(unary(UnaryOp::Sqrt, a.clone()), |size, _| {
                        binary(Mul, size, a.clone())
                    });
                if power < 0.0 {
                    binary(Div, float(1.0, ty), size)
                } else {
                    size
                }
            }
            Self::Binary(BitAnd | BitOr | BitXor | Shl | Shr) | Self::Invert => {
                return Err(no_loop(typing));
            }
            Self::Binary(op) => binary(op, a, b),
            Self::Unary(op) => unary(op, a),
            Self::Conjugate => a,
            Self::Composed(name) => composed(name, ty.element(), &[a, b]),
            Self::Test(name) => floats::test(name, a),
        })
    }

    fn on_complex(self, code: &mut Code, a: &Scalar, b: &Scalar) -> Result<Scalar> {
        let (typing, x, y) = (a.typing, Complex::of(&a.parts), Complex::of(&b.parts));
        let truth = |value| Ok(Scalar::new(typing.with(DType::Bool), value));
        let is_whole = |n: &f64| {
            n.fract() == 0.0 && n.abs() <= MOST_MULTIPLIED && build::as_float(&y.1) == Some(0.0)
        };
        let unknown = || Error::new("this function cannot be translated for complex numbers");
        let Complex(re, im) = match self {
            Self::Binary(op @ (Add | Sub)) => Complex(binary(op, x.0, y.0), binary(op, x.1, y.1)),
            Self::Binary(Mul) => x.times(&y),
            Self::Binary(Div) => x.over(code, &y),
            Self::Binary(Pow) => match build::as_float(&y.0).filter(is_whole) {
                Some(exponent) => x.to_whole_power(code, exponent as i32),
                None => x.to_power(code, &y),
            },
            Self::Binary(Eq) => return truth(and(binary(Eq, x.0, y.0), binary(Eq, x.1, y.1))),
            Self::Binary(Ne) => return truth(or(binary(Ne, x.0, y.0), binary(Ne, x.1, y.1))),
            Self::Binary(op) if op.compares() => return truth(x.is_ordered(op, &y)),
            Self::Binary(op @ (Min | Max)) => {
                let is_nan = or(
                    floats::test("isnan", x.0.clone()),
                    floats::test("isnan", x.1.clone()),
                );
                let wins = or(x.is_ordered(if op == Min { Le } else { Ge }, &y), is_nan);
                return Ok(Scalar::choose(code, &wins, a.clone(), b.clone()));
            }
            Self::Test("isfinite") => {
                return truth(and(
                    floats::test("isfinite", x.0),
                    floats::test("isfinite", x.1),
                ));
            }
            Self::Test(name @ ("isnan" | "isinf")) => {
                return truth(or(floats::test(name, x.0), floats::test(name, x.1)));
            }
            Self::Unary(UnaryOp::Abs) => {
                return Ok(Scalar::new(typing.with(typing.dtype.real()), x.abs()));
            }
            Self::Unary(op @ (UnaryOp::Neg | UnaryOp::Round)) => {
                Complex(unary(op, x.0), unary(op, x.1))
            }
            Self::Conjugate => Complex(x.0, unary(UnaryOp::Neg, x.1)),
            Self::Unary(UnaryOp::Sqrt) => x.function(code, "sqrt").ok_or_else(unknown)?,
            Self::Unary(op) => op
                .approximated()
                .and_then(|name| x.function(code, name))
                .ok_or_else(unknown)?,
            _ => return Err(unknown()),
        };
        Ok(Scalar {
            typing,
            parts: vec![re, im],
        })
    }
}

fn no_loop(typing: Typing) -> Error {
    Error::raising(
        "TypeError",
        format!(
            "operations on bits take integers, not {}",
            typing.dtype.name()
        ),
    )
}

/// By their values, whatever their types.
fn compare_integers(code: &Code, op: BinaryOp, a: &Scalar, b: &Scalar) -> Expr {
    let is_huge = |it: &Scalar| match it.typing.dtype {
        DType::U64 => code.compare(Lt, &it.parts[0], &int(0)),
        _ => int(0),
    };
    let (x, y) = (is_huge(a), is_huge(b));
    select(
        code.compare(Eq, &x, &y),
        code.compare(op, &a.parts[0], &b.parts[0]),
        code.compare(op, &x, &y),
    )
}

/// Tests for what raises, and for a result that one of Python's integers would hold and 64 bits do not.
fn check_integers(
    code: &mut Code,
    op: BinaryOp,
    is_python: bool,
    a: &Expr,
    b: &Expr,
) -> Result<()> {
    let is_natural = code.compare(Ge, b, &int(0));
    match op {
        Pow if is_python => code.require(
            is_natural,
            "ValueError",
            "whether this power of integers is a float depends on the data",
        )?,
        Pow => code.require(
            is_natural,
            "ValueError",
            "Integers to negative integer powers are not allowed",
        )?,
        Shl | Shr if is_python => code.require(is_natural, "ValueError", "negative shift count")?,
        FloorDiv | Mod if is_python => code.require(
            code.compare(Ne, b, &int(0)),
            "ZeroDivisionError",
            "integer division or modulo by zero",
        )?,
        _ => {}
    }
    let (x, y) = (code.ranges().of(a), code.ranges().of(b));
    let is_constant = a.as_int().and(b.as_int()).is_some();
    let fits = x
        .binary(op, y)
        .is_some_and(|range| range.fits(Element::I64));
    let is_slow =
        matches!(op, Add | Sub) && x.magnitude().min(y.magnitude()) < SMALL_TERM && !is_constant;
    if !is_python || !matches!(op, Add | Sub | Mul | Pow | Shl) || fits || is_slow {
        return Ok(());
    }
    let message = "this integer needs more than 64 bits";
    if is_constant {
        return Err(Error::new(message)
            .with_help("make it a float, or one of NumPy's integers, which wrap"));
    }
    let [a, b] = [a, b].map(|it| build::cast(Element::F64, it.clone()));
    let estimate = match op {
        Shl => binary(
            Mul,
            a,
            unary(UnaryOp::Exp2, binary(Min, b, float(64.0, Type::F64))),
        ),
        _ => binary(op, a, b),
    };
    // Short of 2^63 by more than the estimate can be off.
    let fits = binary(Lt, unary(UnaryOp::Abs, estimate), float(9.22e18, Type::F64));
    code.require(fits, "OverflowError", message)
}
