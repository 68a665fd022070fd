//! Reductions along axes.

use super::elementwise::{copy, scattered, tabulate};
use super::ufunc::Ufunc;
use super::{Array, Code, DType, Kind, Operand, Scalar};
use crate::Error;
use crate::error::Result;
use crate::lowering::build::{self, int};
use crate::program::BinaryOp::{self, *};
use crate::program::Expr;

/// NumPy adds along the last axis in pairs, and so loses little. Single precision is added in double from this many terms on.
const LONG_SUM: i128 = 4096;

pub struct Reduction<'a> {
    pub ufunc: Ufunc,
    /// For each axis, whether it is reduced.
    pub axes: &'a [bool],
    /// By default NumPy's choice.
    pub dtype: Option<DType>,
    pub keeps_axes: bool,
}

impl Reduction<'_> {
    pub fn of(&self, code: &mut Code, array: &Array) -> Result<Operand> {
        let dtype = self.dtype.unwrap_or(match (self.ufunc, array.dtype) {
            (Ufunc::Binary(And | Or), _) => DType::Bool,
            (Ufunc::Binary(Add | Mul), own) if own.is_unsigned() => DType::U64,
            (Ufunc::Binary(Add | Mul), own) if own.kind() <= Kind::Int => DType::I64,
            (_, own) => own,
        });
        let reduced = array.shape.iter().zip(self.axes).filter(|it| *it.1);
        let terms = reduced.fold(int(1), |terms, it| code.multiply(&terms, it.0));
        if matches!(self.ufunc, Ufunc::Binary(Min | Max) | Ufunc::Composed(_)) {
            let message = "zero-size array to a reduction that has no identity";
            code.require(code.compare(Gt, &terms, &int(0)), "ValueError", message)?;
        }
        let is_long = self.dtype.is_none()
            && self.axes.last() == Some(&true)
            && code.ranges().of(&terms).high >= LONG_SUM;
        let running = match dtype {
            DType::F32 | DType::C64 if is_long && self.ufunc == Ufunc::Binary(Add) => {
                dtype.promoted(DType::F64)
            }
            _ => dtype,
        };
        let identity = self.identity(code, running)?;
        let shape = self.select(&array.shape, int(1));
        let totals = tabulate(code, &shape, &mut |_, _| Ok(identity.clone()))?;
        totals.change(code)?;
        code.buffers[totals.buffer].layout = array.passed_layout(code);
        let selected =
            scattered(code, &[Operand::Array(array.clone())]).filter(|_| self.axes == [true]);
        let (mask, whole) = match selected {
            Some((key, mut whole)) => (
                Some(code.known.selections[&key].mask.clone()),
                whole.remove(0),
            ),
            None => (None, Operand::Array(array.clone())),
        };
        code.nest(whole.shape(), |code, at| {
            let mut term = whole.cell(code, at)?.cast(code, running.strong());
            let mut place = vec![int(0); shape.len()];
            match &mask {
                Some(mask) => {
                    term =
                        Scalar::choose(code, &mask.peek(code, at).value(), term, identity.clone())
                }
                None => place = self.select(at, int(0)),
            }
            let total = totals.cell(code, &place)?;
            let combined = match (running, self.ufunc) {
                // As bits, the dependence test sees that the order is free.
                (DType::Bool, Ufunc::Binary(op @ (And | Or | Add | Mul | Min | Max))) => {
                    let op = if matches!(op, And | Mul | Min) {
                        BitAnd
                    } else {
                        BitOr
                    };
                    let old = Array {
                        dtype: DType::U8,
                        ..totals.clone()
                    }
                    .peek(code, &place);
                    Scalar::new(total.typing, build::binary(op, old.value(), term.value()))
                }
                _ => self.ufunc.apply(code, &[total, term])?,
            };
            totals.put(code, &place, combined);
            Ok(())
        })?;
        match running == dtype {
            true => totals.into_result(code),
            false => copy(code, &totals, dtype)?.into_result(code),
        }
    }

    /// Without the reduced axes, or with `unit` for each.
    fn select(&self, all: &[Expr], unit: Expr) -> Vec<Expr> {
        let own = all
            .iter()
            .zip(self.axes)
            .filter(|it| self.keeps_axes || !it.1);
        own.map(|(own, is_reduced)| if *is_reduced { &unit } else { own }.clone())
            .collect()
    }

    fn identity(&self, code: &Code, dtype: DType) -> Result<Scalar> {
        let whole = |n: i64| Scalar::int(int(n));
        let extreme = |op: BinaryOp| match (dtype, dtype.kind()) {
            (_, Kind::Complex) => Scalar::complex(
                [if op == Min {
                    f64::INFINITY
                } else {
                    f64::NEG_INFINITY
                }; 2],
            ),
            (_, Kind::Float) => Scalar::float(if op == Min {
                f64::INFINITY
            } else {
                f64::NEG_INFINITY
            }),
            _ if dtype.is_unsigned() || dtype == DType::Bool => whole(-i64::from(op == Min)),
            _ if op == Min => whole(*dtype.element().integer_range().end()),
            _ => whole(*dtype.element().integer_range().start()),
        };
        let identity = match self.ufunc {
            Ufunc::Binary(Add | Or | BitOr | BitXor) => whole(0),
            Ufunc::Binary(Mul | And) => whole(1),
            Ufunc::Binary(BitAnd) => whole(-1),
            Ufunc::Binary(op @ (Min | Max)) => extreme(op),
            Ufunc::Composed("fmin" | "fmax") if dtype.kind() == Kind::Float => {
                Scalar::float(f64::NAN)
            }
            Ufunc::Composed(name @ ("fmin" | "fmax")) => {
                extreme(if name == "fmin" { Min } else { Max })
            }
            _ => {
                return Err(Error::new(
                    "only sums, products, extremes, and logical and bitwise ufuncs can be reduced",
                ));
            }
        };
        Ok(identity.cast(code, dtype.strong()))
    }
}
