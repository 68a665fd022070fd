//! A loop program's expressions as nodes of the graph.

use spaces::affine::Operator;
use spaces::program::{BinaryOp, Boundary, Element, Expr, ExprKind, Reducer, Source, Type, Var};

use super::Lowering;
use crate::expr::{Id, Span};

impl Lowering<'_> {
    pub fn value(&mut self, expr: &Expr) -> Id {
        self.reached(expr, false)
    }

    /// The graph makes every read, so one that the program may not reach is kept inside its array.
    fn reached(&mut self, expr: &Expr, is_guarded: bool) -> Id {
        let is_lazy = matches!(
            expr.kind,
            ExprKind::Select { .. } | ExprKind::Binary(BinaryOp::And | BinaryOp::Or, ..)
        );
        if let ExprKind::Read(source, at) = &expr.kind {
            let (buffer, at) = self.cell(*source, at, is_guarded);
            return self.dag.read(expr.ty, buffer, at);
        }
        let operands = expr.operands().enumerate();
        let x = Vec::from_iter(
            operands
                .map(|(place, operand)| self.reached(operand, is_guarded || is_lazy && place > 0)),
        );
        match &expr.kind {
            ExprKind::Int(value) => self.dag.typed_int(expr.ty, *value),
            ExprKind::Float(value) if expr.ty == Type::F32 => {
                self.dag.float(expr.ty, f64::from(*value as f32))
            }
            ExprKind::Float(value) => self.dag.float(expr.ty, *value),
            ExprKind::Var(Var::Index(index)) => self.indices[index],
            ExprKind::Unary(op, _) => self.dag.unary(*op, x[0]),
            ExprKind::Binary(op, ..) => self.dag.binary(*op, x[0], x[1]),
            ExprKind::Cast(element, _) => self.dag.cast(*element, expr.ty, x[0]),
            ExprKind::Select { .. } => self.dag.select(x[0], x[1], x[2]),
            other => unreachable!("a loop program has no {other:?}"),
        }
    }

    /// The buffer and the subscripts there.
    pub fn cell(&mut self, source: Source, at: &[Expr], is_guarded: bool) -> (Source, Vec<Id>) {
        let mut own = Vec::new();
        for (subscript, extent) in at.iter().zip(self.program().declaration(source).2) {
            let subscript = self.reached(subscript, is_guarded);
            own.push(
                match is_guarded && !Span::axis(*extent).covers(self.range(subscript)) {
                    true => self.dag.edge(Boundary::Clamp, subscript, *extent as i64),
                    false => subscript,
                },
            );
        }
        self.locate(source, own)
    }

    pub(super) fn read(&mut self, buffer: Source, at: Vec<Id>) -> Id {
        self.dag
            .read(self.buffers[&buffer].element.promoted(), buffer, at)
    }

    /// What a cell starts from if its terms are combined into another afterwards.
    pub(super) fn identity(&mut self, operator: Operator, element: Element) -> Id {
        use BinaryOp::*;
        let ty = element.promoted();
        let (Operator::Binary(op) | Operator::Takes(op)) = operator else {
            return self.dag.float(ty, f64::NAN);
        };
        match op {
            Mul => self.dag.typed_int(ty, 1),
            BitAnd => self.dag.typed_int(ty, element.wrap(-1)),
            Min | Lt => self.dag.identity(Reducer::Min, ty),
            Max | Gt => self.dag.identity(Reducer::Max, ty),
            _ => self.dag.typed_int(ty, 0),
        }
    }

    /// A cell's value after a term has gone into it.
    pub(super) fn combined(
        &mut self,
        operator: Operator,
        element: Element,
        cell: Id,
        term: Id,
    ) -> Id {
        let value = match operator {
            Operator::Binary(op) => self.dag.binary(op, cell, term),
            Operator::TakesNumber(op) => {
                let (is_better, is_nan) = (
                    self.dag.binary(op, term, cell),
                    self.dag.binary(BinaryOp::Ne, cell, cell),
                );
                let takes = self.dag.binary(BinaryOp::Or, is_better, is_nan);
                self.dag.select(takes, term, cell)
            }
            Operator::Takes(op) => {
                let is_better = self.dag.binary(op, term, cell);
                self.dag.select(is_better, term, cell)
            }
        };
        self.dag.cast(element, element.promoted(), value)
    }
}
