//! Builds expressions with Python's two kinds of number, and folds constants.
//!
//! Every integer here is an [`INTEGER`] and every float a [`REAL`]. `widths` narrows them afterwards.
//! Errors have no place yet.

use crate::arithmetic::{float_binary, float_unary, holds, integer_binary};
use crate::error::Result;
use crate::program::{BinaryOp, Element, Expr, ExprKind, Type, UnaryOp, Var};
use crate::{Error, limits};

pub const INTEGER: Type = Type::I64;
pub const REAL: Type = Type::F64;

/// Longer runs of one operator are regrouped, to keep trees shallow.
const LONGEST_FLAT_RUN: usize = 64;

/// The kind of number that a cell of this type is.
pub fn kind_of(element: Element) -> Type {
    if element.is_float() { REAL } else { INTEGER }
}

pub fn integer(n: i64) -> Expr {
    Expr {
        ty: INTEGER,
        kind: ExprKind::Int(n),
    }
}

pub fn real(x: f64) -> Expr {
    Expr {
        ty: REAL,
        kind: ExprKind::Float(x),
    }
}

pub fn variable(variable: Var) -> Expr {
    Expr {
        ty: INTEGER,
        kind: ExprKind::Var(variable),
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

/// 1 where the expression is not zero, and else 0.
pub fn truth(expr: Expr) -> Expr {
    let kind = match &expr.kind {
        ExprKind::Int(n) => ExprKind::Int((*n != 0).into()),
        ExprKind::Float(x) => ExprKind::Int((*x != 0.0).into()),
        _ if is_truth(&expr) => return expr,
        _ => {
            let zero = convert(integer(0), expr.ty);
            ExprKind::Binary(BinaryOp::Ne, expr.into(), zero.into())
        }
    };
    Expr { ty: INTEGER, kind }
}

fn is_truth(expr: &Expr) -> bool {
    match &expr.kind {
        ExprKind::Int(n) => (0..=1).contains(n),
        ExprKind::Unary(op, _) => *op == UnaryOp::Not,
        ExprKind::Binary(op, ..) => op.is_test(),
        ExprKind::Select {
            then, otherwise, ..
        } => is_truth(then) && is_truth(otherwise),
        _ => false,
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

pub fn too_high() -> Error {
    Error::new(format!(
        "the expression chains more than {} operations",
        limits::HEIGHT
    ))
    .with_help("give parts of it names of their own")
}

pub fn cast(element: Element, operand: Expr) -> Expr {
    let ty = kind_of(element);
    match (element, &operand.kind) {
        (Element::F32, ExprKind::Int(n)) => real((*n as f32).into()),
        (Element::F32, ExprKind::Float(x)) => real((*x as f32).into()),
        (Element::F64, _) => convert(operand, ty),
        (_, ExprKind::Int(n)) => integer(element.wrap(*n)),
        (_, ExprKind::Float(x)) => integer(element.wrap(*x as i64)),
        (Element::I64 | Element::U64, _) if operand.ty == ty => operand,
        _ => Expr {
            ty,
            kind: ExprKind::Cast(element, operand.into()),
        },
    }
}

pub fn unary(op: UnaryOp, operand: Expr) -> Expr {
    let operand = match op {
        UnaryOp::Not => truth(operand),
        UnaryOp::Neg | UnaryOp::Abs => operand,
        _ if op.rounds() && !operand.ty.is_float() => return operand,
        _ => convert(operand, REAL),
    };
    match (op, &operand.kind) {
        (UnaryOp::Not, ExprKind::Int(n)) => integer(1 - n),
        (UnaryOp::Neg, ExprKind::Int(n)) => integer(n.wrapping_neg()),
        (UnaryOp::Abs, ExprKind::Int(n)) => integer(n.wrapping_abs()),
        (_, ExprKind::Float(x)) => real(float_unary(op, *x)),
        _ => Expr {
            ty: operand.ty,
            kind: ExprKind::Unary(op, operand.into()),
        },
    }
}

/// A power of two integers must have an exponent that is never negative.
pub fn binary(op: BinaryOp, a: Expr, b: Expr) -> Result<Expr> {
    use BinaryOp::{And, Atan2, BitAnd, BitOr, BitXor, Div, FloorDiv, Mod, Or, Shl, Shr};
    let (a, b) = match op {
        And | Or => (truth(a), truth(b)),
        _ => (a, b),
    };
    let shared = match op {
        Div | Atan2 => REAL,
        _ => a.ty.max(b.ty),
    };
    let (a, b) = (convert(a, shared), convert(b, shared));
    match (op, &a.kind, &b.kind) {
        (BitAnd | BitOr | BitXor | Shl | Shr, ..) if shared.is_float() => Err(Error::new(
            "bit operations take integers, and this one has a float",
        )
        .with_help("a power is written `x ** 2`, and is a float unless its exponent is never negative; to convert, write `i32(x)`")),
        (FloorDiv | Mod, _, ExprKind::Int(0)) => Err(Error::new("division by zero")),
        (Shl | Shr, _, ExprKind::Int(..0)) => Err(Error::new("a shift by a negative count")),
        (_, ExprKind::Int(a), ExprKind::Int(b)) => integer_binary(op, *a, *b)
            .map(integer)
            .ok_or_else(|| Error::new("the result does not fit in 64 bits")),
        (_, ExprKind::Float(a), ExprKind::Float(b)) => Ok(float_binary(op, *a, *b)
            .map_or_else(|| integer(holds(op, a.partial_cmp(b)).into()), real)),
        _ => Ok(Expr {
            ty: if op.compares() { INTEGER } else { shared },
            kind: ExprKind::Binary(op, a.into(), b.into()),
        }),
    }
}

/// Joins one or more operands with one operator.
pub fn join(op: BinaryOp, operands: Vec<Expr>) -> Result<Expr> {
    chain(operands.into_iter().map(|operand| (op, operand)).collect())
}

/// Applies operators from the left. The first operand's operator is ignored.
pub fn chain(mut links: Vec<(BinaryOp, Expr)>) -> Result<Expr> {
    use BinaryOp::{Add, And, BitAnd, BitOr, BitXor, Max, Min, Mul, Or, Sub};
    let regroups = |(op, _): &(BinaryOp, Expr)| {
        matches!(
            op,
            Add | Sub | Mul | BitAnd | BitOr | BitXor | And | Or | Min | Max
        )
    };
    if links.len() > LONGEST_FLAT_RUN && links[1..].iter().all(regroups) {
        // Each operand takes the type that it would have met, so that regrouping adds no overflow.
        let mut running = INTEGER;
        let widen = |(op, operand): (BinaryOp, Expr)| {
            running = running.max(operand.ty);
            match op {
                And | Or => (op, operand),
                _ => (op, convert(operand, running)),
            }
        };
        links = links.into_iter().map(widen).collect();
        let mut right = links.split_off(links.len() / 2);
        let op = right[0].0;
        for link in right.iter_mut().filter(|_| op == Sub) {
            link.0 = if link.0 == Sub { Add } else { Sub };
        }
        return binary(op, chain(links)?, chain(right)?);
    }
    if links.len() > limits::HEIGHT {
        return Err(too_high());
    }
    let first = links.remove(0).1;
    links
        .into_iter()
        .try_fold(first, |left, (op, right)| binary(op, left, right))
}
