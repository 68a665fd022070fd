//! Making and inspecting the expressions and statements of a loop program.

use crate::program::loops::{Place, Stmt, Store};
use crate::program::{BinaryOp, Element, Expr, ExprKind, Source, Type, UnaryOp, Var};

/// In the narrower type that holds it.
pub fn int(n: i64) -> Expr {
    let ty = if i32::try_from(n).is_ok() {
        Type::I32
    } else {
        Type::I64
    };
    Expr {
        ty,
        kind: ExprKind::Int(n),
    }
}

pub fn float(x: f64, ty: Type) -> Expr {
    Expr {
        ty,
        kind: ExprKind::Float(crate::arithmetic::rounded(x, ty)),
    }
}

pub fn as_float(expr: &Expr) -> Option<f64> {
    match expr.kind {
        ExprKind::Float(x) => Some(x),
        _ => None,
    }
}

pub fn index(number: usize) -> Expr {
    Expr {
        ty: Type::I32,
        kind: ExprKind::Var(Var::Index(number)),
    }
}

pub fn read(source: Source, at: Vec<Expr>, element: Element) -> Expr {
    Expr {
        ty: element.promoted(),
        kind: ExprKind::Read(source, at),
    }
}

pub fn scalar(local: usize, element: Element) -> Expr {
    read(Source::Temporary(local), Vec::new(), element)
}

pub fn cast(element: Element, expr: Expr) -> Expr {
    Expr {
        ty: element.promoted(),
        kind: ExprKind::Cast(element, expr.into()),
    }
}

/// An integer in the other integer type, which holds it.
pub fn typed(expr: Expr, ty: Type) -> Expr {
    match expr.kind {
        _ if expr.ty == ty => expr,
        ExprKind::Int(n) => Expr {
            ty,
            kind: ExprKind::Int(ty.element().wrap(n)),
        },
        ExprKind::Cast(Element::I64, inner) if inner.ty == ty => *inner,
        _ => cast(ty.element(), expr),
    }
}

pub fn unary(op: UnaryOp, expr: Expr) -> Expr {
    match as_float(&expr) {
        Some(x) => float(crate::arithmetic::float_unary(op, x), expr.ty),
        None => Expr {
            ty: expr.ty,
            kind: ExprKind::Unary(op, expr.into()),
        },
    }
}

/// In the wider type of the two. Constants are folded.
pub fn binary(op: BinaryOp, a: Expr, b: Expr) -> Expr {
    use crate::arithmetic::{Number, binary};
    let wider = a.ty.max(b.ty);
    let ty = if op.is_test() { Type::I32 } else { wider };
    let number = |expr: &Expr| {
        expr.as_int()
            .map(Number::Int)
            .or(as_float(expr).map(Number::Float))
    };
    match number(&a)
        .zip(number(&b))
        .map(|(a, b)| binary(op, a, b, ty))
    {
        Some(Number::Int(n)) => int(n),
        Some(Number::Float(x)) => float(x, ty),
        None => Expr {
            ty,
            kind: ExprKind::Binary(op, typed(a, wider).into(), typed(b, wider).into()),
        },
    }
}

/// The same in 64 bits.
pub fn wide(op: BinaryOp, a: Expr, b: Expr) -> Expr {
    binary(op, typed(a, Type::I64), b)
}

pub fn and(a: Expr, b: Expr) -> Expr {
    match (a.as_int(), b.as_int()) {
        (Some(0), _) | (_, Some(1)) => a,
        (Some(_), _) | (_, Some(_)) => b,
        _ => binary(BinaryOp::And, a, b),
    }
}

pub fn or(a: Expr, b: Expr) -> Expr {
    match (a.as_int(), b.as_int()) {
        (Some(1), _) | (_, Some(0)) => a,
        (Some(_), _) | (_, Some(_)) => b,
        _ => binary(BinaryOp::Or, a, b),
    }
}

pub fn not(condition: Expr) -> Expr {
    use BinaryOp::{Eq, Ge, Gt, Le, Lt, Ne};
    let opposites = [(Eq, Ne), (Ne, Eq), (Lt, Ge), (Ge, Lt), (Gt, Le), (Le, Gt)];
    match condition.kind {
        ExprKind::Int(n) => int((n == 0).into()),
        ExprKind::Unary(UnaryOp::Not, inner) => *inner,
        // With a NaN, `a < b` and `a >= b` are both false.
        ExprKind::Binary(op, a, b)
            if op.compares() && (!a.ty.is_float() || matches!(op, Eq | Ne)) =>
        {
            let opposite = opposites
                .iter()
                .find(|pair| pair.0 == op)
                .map_or(op, |pair| pair.1);
            binary(opposite, *a, *b)
        }
        _ => unary(UnaryOp::Not, condition),
    }
}

/// A choice of the lesser or the greater of two integers becomes `Min` or `Max`.
pub fn select(condition: Expr, then: Expr, otherwise: Expr) -> Expr {
    use BinaryOp::{Ge, Gt, Le, Lt, Max, Min};
    if let Some(holds) = condition.as_int() {
        return if holds != 0 { then } else { otherwise };
    }
    let ty = then.ty.max(otherwise.ty);
    let (then, otherwise) = (typed(then, ty), typed(otherwise, ty));
    if let ExprKind::Binary(op @ (Lt | Le | Gt | Ge), a, b) = &condition.kind
        && !ty.is_float()
        && (then == **a && otherwise == **b || then == **b && otherwise == **a)
    {
        let op = if matches!(op, Lt | Le) == (then == **a) {
            Min
        } else {
            Max
        };
        return binary(op, then, otherwise);
    }
    Expr {
        ty,
        kind: ExprKind::Select {
            condition: condition.into(),
            then: then.into(),
            otherwise: otherwise.into(),
        },
    }
}

/// `value` is one that `element` holds.
pub fn store(target: Source, at: Vec<Expr>, element: Element, value: Expr, place: Place) -> Stmt {
    let is_narrower = element.bytes() < element.promoted().element().bytes();
    let value = match value.kind {
        ExprKind::Cast(to, _) if to == element => value,
        _ if is_narrower => cast(element, value),
        _ => typed(value, element.promoted()),
    };
    Stmt::Store(Store {
        target,
        at,
        value,
        place,
    })
}

pub fn branch(condition: Expr, then: Vec<Stmt>, otherwise: Vec<Stmt>, place: Place) -> Stmt {
    match then.is_empty() && !otherwise.is_empty() {
        true => branch(not(condition), otherwise, then, place),
        false => Stmt::If {
            condition,
            then,
            otherwise,
            place,
        },
    }
}

/// How many operations it has.
pub fn size(expr: &Expr) -> usize {
    1 + expr.operands().map(size).sum::<usize>()
}

pub fn height(expr: &Expr) -> usize {
    1 + expr.operands().map(height).max().unwrap_or(0)
}

/// Whether it reads anything that passes the test.
pub fn reads(expr: &Expr, test: &impl Fn(Source) -> bool) -> bool {
    matches!(expr.kind, ExprKind::Read(source, _) if test(source))
        || expr.operands().any(|it| reads(it, test))
}

pub fn zero(element: Element) -> Expr {
    if element.is_float() {
        float(0.0, element.promoted())
    } else {
        int(0)
    }
}

/// Unlike `==`, tells 0 from -0 and finds a NaN equal to itself.
pub fn same(a: &Expr, b: &Expr) -> bool {
    match (as_float(a), as_float(b)) {
        (Some(a), Some(b)) => a.to_bits() == b.to_bits(),
        _ => a == b,
    }
}
