//! Builds typed expressions: inserts conversions and folds constants.

use crate::arithmetic::{float_binary, float_unary, holds, integer_binary};
use crate::error::Result;
use crate::program::{BinaryOp, Element, Expr, ExprKind, Type, UnaryOp};
use crate::{Error, limits};

/// Longer runs of one operator are regrouped, to keep trees shallow.
const LONGEST_FLAT_RUN: usize = 64;

/// The typing rules of one statement. Errors have no place yet.
#[derive(Clone, Copy)]
pub struct Typing {
    /// The precision of all its floats.
    pub float: Type,
}

/// An integer constant of the narrowest type that holds it, and at least of type `least`.
pub fn integer(n: i64, least: Type) -> Expr {
    Expr {
        ty: if i32::try_from(n).is_ok() {
            least
        } else {
            Type::I64
        },
        kind: ExprKind::Int(n),
    }
}

/// Converts to another arithmetic type.
pub fn convert(expr: Expr, ty: Type) -> Expr {
    let kind = match expr.kind {
        _ if expr.ty == ty => return expr,
        ExprKind::Int(n) if ty.is_float() => ExprKind::Float(n as f64),
        ExprKind::Int(n) => ExprKind::Int(ty.element().wrap(n)),
        ExprKind::Float(x) if ty.is_float() => ExprKind::Float(x),
        _ => ExprKind::Cast(ty.element(), expr.into()),
    };
    Expr { ty, kind }
}

/// Converts a statement's value to what its array stores.
pub fn store(expr: Expr, element: Element) -> Expr {
    let ty = element.promoted();
    if ty.element() == element {
        convert(expr, ty)
    } else {
        Expr {
            ty,
            kind: ExprKind::Cast(element, expr.into()),
        }
    }
}

/// An `I32` that is 1 where the expression is not zero.
pub fn truth(expr: Expr) -> Expr {
    let kind = match &expr.kind {
        ExprKind::Int(n) => ExprKind::Int((*n != 0).into()),
        ExprKind::Float(x) => ExprKind::Int((*x != 0.0).into()),
        ExprKind::Unary(UnaryOp::Not, _) | ExprKind::Binary(BinaryOp::And | BinaryOp::Or, ..) => {
            return expr;
        }
        ExprKind::Binary(op, ..) if op.compares() => return expr,
        _ => {
            let zero = convert(integer(0, Type::I32), expr.ty);
            ExprKind::Binary(BinaryOp::Ne, expr.into(), zero.into())
        }
    };
    Expr {
        ty: Type::I32,
        kind,
    }
}

/// `then if condition else otherwise`, where the condition is a truth.
pub fn select(condition: Expr, then: Expr, otherwise: Expr) -> Expr {
    let ty = then.ty.max(otherwise.ty);
    let (then, otherwise) = (convert(then, ty), convert(otherwise, ty));
    // Reads stay even in a dead branch, since they count towards levels and precision.
    match condition.as_int() {
        Some(0) if !then.reads_data() => otherwise,
        Some(1) if !otherwise.reads_data() => then,
        _ => Expr {
            ty,
            kind: ExprKind::Select {
                condition: condition.into(),
                then: then.into(),
                otherwise: otherwise.into(),
            },
        },
    }
}

/// Whether it is a product or power of dynamic sizes, which soon leaves 32 bits.
fn grows_fast(op: BinaryOp, a: &Expr, b: &Expr) -> bool {
    match op {
        BinaryOp::Mul => a.follows_sizes() && b.follows_sizes(),
        BinaryOp::Pow => a.follows_sizes() && b.is_fixed_in_a_run(),
        _ => false,
    }
}

pub fn too_high() -> Error {
    Error::new(format!(
        "the expression chains more than {} operations",
        limits::HEIGHT
    ))
    .with_help("give parts of it names of their own")
}

/// Arithmetic on sizes is as wide when they are left to run time as it is when they are folded.
const WIDE: Typing = Typing { float: Type::F64 };

/// An operand of such arithmetic, as it was before it took the statement's precision.
fn widened(expr: Expr) -> Expr {
    match expr.kind {
        ExprKind::Cast(Element::F32, exact) => convert(*exact, Type::F64),
        ExprKind::Float(x) => WIDE.real(x),
        _ => expr,
    }
}

impl Typing {
    fn must_widen(self, operands: &[&Expr]) -> bool {
        self.float == Type::F32
            && operands.iter().all(|operand| operand.is_fixed_in_a_run())
            && operands.iter().any(|operand| operand.follows_sizes())
    }

    pub fn real(self, x: f64) -> Expr {
        Expr {
            ty: self.float,
            kind: ExprKind::Float(x),
        }
    }

    /// A value just read, with floats brought to the statement's precision.
    pub fn adopt(self, expr: Expr) -> Expr {
        if expr.ty.is_float() {
            convert(expr, self.float)
        } else {
            expr
        }
    }

    pub fn cast(self, element: Element, operand: Expr) -> Expr {
        if !element.is_float() && self.must_widen(&[&operand]) {
            return WIDE.cast(element, widened(operand));
        }
        match (element, &operand.kind) {
            // Within an f64 statement, `f32(x)` rounds and widens again.
            (Element::F32, _) if self.float == Type::F64 => Expr {
                ty: Type::F64,
                kind: ExprKind::Cast(element, operand.into()),
            },
            (Element::F32 | Element::F64, _) => convert(operand, self.float),
            (_, ExprKind::Int(n)) => integer(element.wrap(*n), element.promoted()),
            (_, ExprKind::Float(x)) => integer(element.wrap(*x as i64), element.promoted()),
            _ => store(operand, element),
        }
    }

    pub fn unary(self, op: UnaryOp, operand: Expr) -> Expr {
        if self.must_widen(&[&operand]) {
            return self.adopt(WIDE.unary(op, widened(operand)));
        }
        let operand = match op {
            UnaryOp::Not => truth(operand),
            UnaryOp::Neg | UnaryOp::Abs => operand,
            _ if op.rounds() && !operand.ty.is_float() => return operand,
            _ => convert(operand, self.float),
        };
        match (op, &operand.kind) {
            (UnaryOp::Not, ExprKind::Int(n)) => integer(1 - n, Type::I32),
            (UnaryOp::Neg, ExprKind::Int(n)) => integer(n.wrapping_neg(), operand.ty),
            (UnaryOp::Abs, ExprKind::Int(n)) => integer(n.wrapping_abs(), operand.ty),
            (_, ExprKind::Float(x)) if float_unary(op, *x).is_finite() => {
                self.real(float_unary(op, *x))
            }
            _ => Expr {
                ty: operand.ty,
                kind: ExprKind::Unary(op, operand.into()),
            },
        }
    }

    pub fn binary(self, op: BinaryOp, a: Expr, b: Expr) -> Result<Expr> {
        if self.must_widen(&[&a, &b]) {
            return Ok(self.adopt(WIDE.binary(op, widened(a), widened(b))?));
        }
        let (a, b) = if matches!(op, BinaryOp::And | BinaryOp::Or) {
            (truth(a), truth(b))
        } else {
            (a, b)
        };
        let shared = if matches!(op, BinaryOp::Div | BinaryOp::Atan2) {
            self.float
        } else if grows_fast(op, &a, &b) {
            a.ty.max(b.ty).max(Type::I64)
        } else {
            a.ty.max(b.ty)
        };
        let (a, b) = (convert(a, shared), convert(b, shared));
        let ty = if op.compares() { Type::I32 } else { shared };
        match (op, &a.kind, &b.kind) {
            (
                BinaryOp::BitAnd
                | BinaryOp::BitOr
                | BinaryOp::BitXor
                | BinaryOp::Shl
                | BinaryOp::Shr,
                ..,
            ) if shared.is_float() => Err(Error::new(
                "bit operations take integers, and this one has a float",
            )
            .with_help("a power is written `x ** 2`; to convert, write `i32(x)`")),
            (BinaryOp::FloorDiv | BinaryOp::Mod, _, ExprKind::Int(0)) => {
                Err(Error::new("division by zero"))
            }
            (BinaryOp::Pow, _, ExprKind::Int(..0)) => Err(Error::new(
                "an integer to a negative power is not an integer",
            )
            .with_help("make the base a float, as in `2.0 ** -1`")),
            (BinaryOp::Shl | BinaryOp::Shr, _, ExprKind::Int(..0)) => {
                Err(Error::new("a shift by a negative count"))
            }
            (_, ExprKind::Int(a), ExprKind::Int(b)) => {
                let exact = integer_binary(op, *a, *b)
                    .ok_or_else(|| Error::new("the result does not fit in 64 bits"))?;
                Ok(integer(exact, ty))
            }
            (_, ExprKind::Float(a), ExprKind::Float(b)) if op.compares() => {
                Ok(integer(holds(op, a.partial_cmp(b)).into(), ty))
            }
            (_, ExprKind::Float(a), ExprKind::Float(b))
                if let Some(x) = float_binary(op, *a, *b).filter(|x| x.is_finite()) =>
            {
                Ok(self.real(x))
            }
            _ => Ok(Expr {
                ty,
                kind: ExprKind::Binary(op, a.into(), b.into()),
            }),
        }
    }

    /// Joins one or more operands with one operator.
    pub fn join(self, op: BinaryOp, operands: Vec<Expr>) -> Result<Expr> {
        self.chain(operands.into_iter().map(|operand| (op, operand)).collect())
    }

    /// Applies operators from the left. The first operand's operator is ignored.
    pub fn chain(self, mut links: Vec<(BinaryOp, Expr)>) -> Result<Expr> {
        use BinaryOp::{Add, And, BitAnd, BitOr, BitXor, Max, Min, Mul, Or, Sub};
        let regroups = |(op, _): &(BinaryOp, Expr)| {
            matches!(
                op,
                Add | Sub | Mul | BitAnd | BitOr | BitXor | And | Or | Min | Max
            )
        };
        if links.len() > LONGEST_FLAT_RUN && links[1..].iter().all(regroups) {
            // Each operand takes the type that it would have met, so that regrouping adds no overflow.
            let mut running = Type::I32;
            let widen = |(op, operand): (BinaryOp, Expr)| {
                running = running.max(operand.ty);
                (
                    op,
                    if matches!(op, And | Or) {
                        operand
                    } else {
                        convert(operand, running)
                    },
                )
            };
            links = links.into_iter().map(widen).collect();
            let mut right = links.split_off(links.len() / 2);
            let op = right[0].0;
            for link in right.iter_mut().filter(|_| op == Sub) {
                link.0 = if link.0 == Sub { Add } else { Sub };
            }
            return self.binary(op, self.chain(links)?, self.chain(right)?);
        }
        if links.len() > limits::HEIGHT {
            return Err(too_high());
        }
        let first = links.remove(0).1;
        links
            .into_iter()
            .try_fold(first, |left, (op, right)| self.binary(op, left, right))
    }
}
