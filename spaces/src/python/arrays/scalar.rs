//! Numbers, and conversions between their types.

use super::{Code, DType, Kind, Typing};
use crate::error::Result;
use crate::interval::Interval;
use crate::lowering::build::{self, as_float, float, int};
use crate::lowering::numbers::Number;
use crate::program::{BinaryOp, Expr, Type};

#[derive(Clone, Debug, PartialEq)]
pub struct Scalar {
    pub typing: Typing,
    /// Its value, or its real and its imaginary part. A `bool` is a condition.
    pub parts: Vec<Expr>,
}

impl Scalar {
    pub fn new(typing: Typing, value: Expr) -> Self {
        Self {
            typing,
            parts: vec![value],
        }
    }

    pub fn int(value: Expr) -> Self {
        Self::new(Kind::Int.weak(), value)
    }

    pub fn bool(value: Expr) -> Self {
        Self::new(Kind::Bool.weak(), value)
    }

    pub fn float(value: f64) -> Self {
        Self::new(Kind::Float.weak(), float(value, Type::F64))
    }

    pub fn complex(parts: [f64; 2]) -> Self {
        Self {
            typing: Kind::Complex.weak(),
            parts: parts.map(|it| float(it, Type::F64)).into(),
        }
    }

    pub fn kind(&self) -> Kind {
        self.typing.kind()
    }

    /// Its value, or its real part.
    pub fn value(&self) -> Expr {
        self.parts[0].clone()
    }

    pub fn is_constant(&self) -> bool {
        self.parts
            .iter()
            .all(|it| it.as_int().is_some() || as_float(it).is_some())
    }

    /// The value of a constant that is not complex.
    pub fn as_real(&self) -> Option<f64> {
        let [value] = &self.parts[..] else {
            return None;
        };
        as_float(value).or(value
            .as_int()
            .filter(|n| *n >= 0 || self.typing.dtype != DType::U64)
            .map(|n| n as f64))
    }

    pub fn is_same(&self, other: &Self) -> bool {
        self.typing == other.typing
            && self
                .parts
                .iter()
                .zip(&other.parts)
                .all(|(a, b)| build::same(a, b))
    }

    pub fn steady(self, code: &mut Code) -> Self {
        let parts = self.parts.into_iter().map(|it| code.steady(it)).collect();
        Self { parts, ..self }
    }

    /// As NumPy's own type.
    pub fn strong(self) -> Self {
        Self {
            typing: self.typing.dtype.strong(),
            ..self
        }
    }

    /// The values that an integer or a `bool` may have.
    pub fn range(&self, code: &Code) -> Option<Interval> {
        (self.kind() <= Kind::Int).then(|| code.ranges().of(&self.parts[0]))
    }

    pub fn truth(&self, code: &Code) -> Expr {
        if self.kind() == Kind::Bool {
            return self.value();
        }
        let element = self.typing.dtype.element();
        let parts = self
            .parts
            .iter()
            .map(|it| code.ranges().truth(Number::new(element, it.clone())));
        parts.fold(int(0), build::or)
    }

    /// As `astype` converts.
    pub fn cast(&self, code: &Code, typing: Typing) -> Self {
        let (from, to) = (self.typing.dtype.element(), typing.dtype.element());
        let convert = |part: &Expr| {
            code.ranges()
                .convert(Number::new(from, part.clone()), to)
                .expr
        };
        let parts = match typing.kind() {
            Kind::Bool => vec![self.truth(code)],
            Kind::Complex => vec![
                convert(&self.parts[0]),
                self.parts.get(1).map_or(build::zero(to), convert),
            ],
            _ => vec![convert(&self.parts[0])],
        };
        Self { typing, parts }
    }

    /// The same, but one of Python's integers has to fit.
    pub fn converted(&self, code: &mut Code, typing: Typing) -> Result<Self> {
        if self.typing == Kind::Int.weak().with(DType::U64)
            && (typing.is_python || typing.kind() == Kind::Int && typing.dtype != DType::U64)
        {
            return Err(crate::Error::new(
                "an integer of 2^63 or more is translated only as an operand of NumPy's `uint64`",
            ));
        }
        if self.typing == Kind::Int.weak() && typing.kind() == Kind::Int {
            let range = typing.dtype.element().integer_range();
            let fits = build::and(
                code.compare(BinaryOp::Ge, &self.parts[0], &int(*range.start())),
                code.compare(BinaryOp::Le, &self.parts[0], &int(*range.end())),
            );
            let message = format!("Python integer out of bounds for {}", typing.dtype.name());
            code.require(fits, "OverflowError", &message)?;
        }
        Ok(self.cast(code, typing))
    }

    /// Of two numbers of one type.
    pub fn choose(code: &Code, condition: &Expr, then: Self, otherwise: Self) -> Self {
        let pairs = then.parts.into_iter().zip(otherwise.parts);
        let parts = pairs.map(|(a, b)| code.ranges().choose(condition.clone(), a, b));
        Self {
            typing: then.typing,
            parts: parts.collect(),
        }
    }
}

/// A type for a variable that holds either of two numbers, with the values of those that are integers.
pub fn common_typing([a, b]: [(Typing, Option<Interval>); 2]) -> Typing {
    let typing = a.0.promoted(b.0);
    let is_lost = |(own, range): (Typing, Option<Interval>)| {
        let room = typing.dtype.element().integer_range();
        let room = Interval::new(*room.start(), *room.end());
        own.is_python && range.is_some_and(|range| range.hull(room) != room)
    };
    match typing.kind() == Kind::Int && typing.dtype != DType::U64 && (is_lost(a) || is_lost(b)) {
        true => typing.with(DType::I64),
        false => typing,
    }
}
