//! Stores that combine a cell with a term, and may do so in any order.

use crate::program::loops::Store;
use crate::program::{BinaryOp, Expr, ExprKind, Program, Type, UnaryOp};

/// An associative and commutative operation, up to rounding.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Operator {
    /// `Add`, `Mul`, `Min`, `Max`, or one on bits.
    Binary(BinaryOp),
    /// Takes the term if that compares so with the cell, by `Lt` or `Gt`. So it passes over a NaN.
    Takes(BinaryOp),
    /// The same, and also takes the term if the cell is NaN: `fmin` or `fmax`.
    TakesNumber(BinaryOp),
}

/// What a store does to its cell.
#[derive(Clone, Debug, PartialEq)]
pub struct Update {
    /// How it combines.
    pub operator: Operator,
    /// Of the store's type.
    pub term: Expr,
}

impl Update {
    /// What a store is, if it is one.
    pub fn of(program: &Program, store: &Store) -> Option<Self> {
        let (ty, stored) = (store.value.ty, program.declaration(store.target).1);
        let is_cell = |expr: &Expr| {
            let read = match &expr.kind {
                ExprKind::Cast(element, inner)
                    if *element == expr.ty.element() && widens(inner.ty, expr.ty) =>
                {
                    inner
                }
                _ => expr,
            };
            matches!(&read.kind, ExprKind::Read(source, at) if *source == store.target && *at == store.at)
        };
        // Wrapping commutes with sums, products and operations on bits, but not with an order.
        let (value, is_narrowed) = match &store.value.kind {
            ExprKind::Cast(element, wide) if widens(ty, wide.ty) && *element == stored => {
                (&**wide, true)
            }
            _ => (&store.value, stored != ty.element()),
        };
        let (operator, term) = match &value.kind {
            ExprKind::Binary(BinaryOp::Add | BinaryOp::Sub, ..) => {
                (Operator::Binary(BinaryOp::Add), addend(value, &is_cell)??)
            }
            ExprKind::Binary(op, a, b)
                if commutes(*op, is_narrowed) && (is_cell(a) || is_cell(b)) =>
            {
                let term = if is_cell(a) { b } else { a };
                (Operator::Binary(*op), (**term).clone())
            }
            _ if let Some((op, a, b)) = value.as_number_extremum()
                && !is_narrowed
                && (is_cell(a) || is_cell(b)) =>
            {
                (
                    Operator::TakesNumber(op),
                    if is_cell(a) { b } else { a }.clone(),
                )
            }
            ExprKind::Select { .. } if !is_narrowed => extremum(value, &is_cell)?,
            _ => return None,
        };
        let term = match term.ty == ty {
            true => term,
            false => Expr {
                ty,
                kind: ExprKind::Cast(ty.element(), term.into()),
            },
        };
        Some(Self { operator, term })
    }
}

impl Expr {
    /// The comparison and the operands of `a if a > b or b != b else b`, which is C's `fmax`, or of `fmin`.
    pub fn as_number_extremum(&self) -> Option<(BinaryOp, &Self, &Self)> {
        let ExprKind::Select {
            condition,
            then,
            otherwise,
        } = &self.kind
        else {
            return None;
        };
        let ExprKind::Binary(BinaryOp::Or, wins, is_nan) = &condition.kind else {
            return None;
        };
        let is_test = |test: &Self, op, a: &Self| matches!(&test.kind, ExprKind::Binary(own, x, y) if *own == op && **x == *a && y == otherwise);
        let op = [BinaryOp::Lt, BinaryOp::Gt]
            .into_iter()
            .find(|op| is_test(wins, *op, then))?;
        is_test(is_nan, BinaryOp::Ne, otherwise).then_some((op, then, otherwise))
    }
}

fn widens(from: Type, to: Type) -> bool {
    from.is_float() == to.is_float() && from <= to
}

fn commutes(op: BinaryOp, is_narrowed: bool) -> bool {
    use BinaryOp::*;
    matches!(op, Mul | BitAnd | BitOr | BitXor) || matches!(op, Min | Max) && !is_narrowed
}

/// What a sum adds to the cell, if the cell is one of its positive terms. `Some(None)` is the cell alone.
fn addend(sum: &Expr, is_cell: &dyn Fn(&Expr) -> bool) -> Option<Option<Expr>> {
    let typed = |kind| Some(Some(Expr { ty: sum.ty, kind }));
    match &sum.kind {
        _ if is_cell(sum) => Some(None),
        ExprKind::Binary(op @ (BinaryOp::Add | BinaryOp::Sub), a, b) => match addend(a, is_cell) {
            Some(Some(rest)) => typed(ExprKind::Binary(*op, rest.into(), b.clone())),
            Some(None) if *op == BinaryOp::Add => Some(Some((**b).clone())),
            Some(None) => typed(ExprKind::Unary(UnaryOp::Neg, b.clone())),
            None if *op == BinaryOp::Sub => None,
            None => match addend(b, is_cell)? {
                Some(rest) => typed(ExprKind::Binary(*op, a.clone(), rest.into())),
                None => Some(Some((**a).clone())),
            },
        },
        _ => None,
    }
}

/// `a > b ? a : b` and its like. Of floats, only where a failed test keeps the cell: otherwise a NaN's place matters.
fn extremum(choice: &Expr, is_cell: &dyn Fn(&Expr) -> bool) -> Option<(Operator, Expr)> {
    use BinaryOp::*;
    let ExprKind::Select {
        condition,
        then,
        otherwise,
    } = &choice.kind
    else {
        return None;
    };
    let ExprKind::Binary(op @ (Lt | Le | Gt | Ge), a, b) = &condition.kind else {
        return None;
    };
    let is_greatest = match (a, b) {
        _ if (a, b) == (then, otherwise) => matches!(op, Gt | Ge),
        _ if (b, a) == (then, otherwise) => matches!(op, Lt | Le),
        _ => return None,
    };
    let extreme = Operator::Binary(if is_greatest { Max } else { Min });
    match (choice.ty.is_float(), is_cell(then), is_cell(otherwise)) {
        (true, _, true) => Some((
            Operator::Takes(if is_greatest { Gt } else { Lt }),
            (**then).clone(),
        )),
        (false, _, true) => Some((extreme, (**then).clone())),
        (false, true, _) => Some((extreme, (**otherwise).clone())),
        _ => None,
    }
}
