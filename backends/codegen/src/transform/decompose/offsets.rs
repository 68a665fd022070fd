//! How far a subscript of the program's text lies from an index.

use std::collections::HashMap;

use spaces::program::{BinaryOp, Expr, ExprKind, Program, Source, TableValues, UnaryOp, Var};

use crate::expr::Span;
use crate::expr::range::binary;

/// No array is this long, so sums of offsets stay far from overflow.
pub const FARTHEST: i64 = 1 << 31;

/// What bounds the integers at one place in a statement.
pub struct Limits<'a> {
    program: &'a Program,
    /// The values of the reduction variables that are open.
    pub counters: HashMap<usize, Option<Span>>,
}

impl<'a> Limits<'a> {
    pub fn new(program: &'a Program) -> Self {
        Self {
            program,
            counters: HashMap::new(),
        }
    }

    /// A subscript as one index plus a bounded amount.
    pub fn offset(&self, expr: &Expr) -> Option<(usize, Span)> {
        let moved = |moving, by, sign| {
            let (index, offsets) = self.offset(moving)?;
            Some((index, offsets.plus(self.bounds(by)?.times(sign))))
        };
        match &expr.kind {
            ExprKind::Var(Var::Index(index)) => Some((*index, Span::point(0))),
            ExprKind::Binary(BinaryOp::Add, a, b) => moved(a, b, 1).or_else(|| moved(b, a, 1)),
            ExprKind::Binary(BinaryOp::Sub, a, b) => moved(a, b, -1),
            _ => None,
        }
    }

    /// The values of an integer that uses indices only to read, if they are not too many.
    pub fn bounds(&self, expr: &Expr) -> Option<Span> {
        let values = self.values(expr);
        (!uses_index(expr) && values.magnitude() < FARTHEST).then_some(values)
    }

    fn values(&self, expr: &Expr) -> Span {
        let known = match &expr.kind {
            ExprKind::Int(value) => Some(Span::point(*value)),
            ExprKind::Var(Var::Reduction(variable)) => {
                self.counters.get(variable).copied().flatten()
            }
            ExprKind::Read(Source::Table(table), _) => match &self.program.tables[*table].values {
                TableValues::Int(values) => {
                    values.iter().copied().map(Span::point).reduce(Span::hull)
                }
                TableValues::Float(_) => None,
            },
            ExprKind::Unary(UnaryOp::Neg, x) => Some(self.values(x).times(-1)),
            ExprKind::Unary(UnaryOp::Abs, x) => Some(Span::new(0, self.values(x).magnitude())),
            ExprKind::Cast(element, x) if *element == expr.ty.element() && !x.ty.is_float() => {
                Some(self.values(x))
            }
            ExprKind::Binary(op, a, b) if !a.ty.is_float() => {
                let (a, b) = (self.values(a), self.values(b));
                match op {
                    BinaryOp::Add => Some(a.plus(b)),
                    BinaryOp::Sub => Some(a.plus(b.times(-1))),
                    _ => binary(*op, a, b),
                }
            }
            _ => None,
        };
        // Only a limit that `min` or `max` has left open says anything beyond the range of a subscript.
        let is_clipped = matches!(
            expr.kind,
            ExprKind::Binary(BinaryOp::Min | BinaryOp::Max, ..)
        );
        known
            .filter(|values| is_clipped || values.magnitude() < FARTHEST)
            .unwrap_or(Span::ALL)
    }
}

/// Whether it has an index outside any subscript.
fn uses_index(expr: &Expr) -> bool {
    match expr.kind {
        ExprKind::Var(variable) => matches!(variable, Var::Index(_)),
        ExprKind::Read(..) => false,
        _ => expr.operands().any(uses_index),
    }
}
