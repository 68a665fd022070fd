//! A loop program's expressions as nodes of the graph.

use spaces::affine::Operator;
use spaces::program::loops::Store as GivenStore;
use spaces::program::{BinaryOp, Boundary, Element, Expr, ExprKind, Reducer, Source, Type, Var};

use super::Lowering;
use crate::expr::{Id, Span};
use crate::ir::Store;

type Cell<'a> = (Source, &'a [Expr]);

/// Those that an expression reads whichever way its tests go.
fn certain_cells(expr: &Expr) -> Vec<Cell<'_>> {
    let (own, always) = match &expr.kind {
        ExprKind::Read(source, at) => (Some((*source, &at[..])), usize::MAX),
        ExprKind::Select { .. } | ExprKind::Binary(BinaryOp::And | BinaryOp::Or, ..) => (None, 1),
        _ => (None, usize::MAX),
    };
    expr.operands()
        .take(always)
        .flat_map(certain_cells)
        .chain(own)
        .collect()
}

impl Lowering<'_> {
    pub fn value(&mut self, expr: &Expr) -> Id {
        self.reached(expr, &certain_cells(expr))
    }

    /// Its own cell is one node wherever its value reads that, by which an update is known.
    pub(super) fn store(&mut self, store: &GivenStore) -> Store {
        let mut certain = certain_cells(&store.value);
        certain.push((store.target, &store.at));
        let (target, at) = self.cell(store.target, &store.at);
        Store::new(target, at, self.reached(&store.value, &certain))
    }

    /// The buffer and the subscripts there of a cell that the program does reach.
    pub(super) fn cell(&mut self, source: Source, at: &[Expr]) -> (Source, Vec<Id>) {
        let own = at.iter().map(|subscript| self.value(subscript)).collect();
        self.locate(source, own)
    }

    /// The graph makes every read, so one that is not `certain` to be reached is kept inside its array.
    fn reached(&mut self, expr: &Expr, certain: &[Cell]) -> Id {
        if let ExprKind::Read(source, at) = &expr.kind
            && certain.contains(&(*source, at))
        {
            let (buffer, at) = self.cell(*source, at);
            return self.dag.read(expr.ty, buffer, at);
        }
        let x = Vec::from_iter(
            expr.operands()
                .map(|operand| self.reached(operand, certain)),
        );
        match &expr.kind {
            ExprKind::Int(value) => self.dag.typed_int(expr.ty, *value),
            ExprKind::Float(value) if expr.ty == Type::F32 => {
                self.dag.float(expr.ty, f64::from(*value as f32))
            }
            ExprKind::Float(value) => self.dag.float(expr.ty, *value),
            ExprKind::Var(Var::Index(index)) => self.indices[index],
            ExprKind::Read(source, _) => {
                let axes = x.into_iter().zip(self.program().declaration(*source).2);
                let inside = axes.map(|(subscript, extent)| {
                    match Span::axis(*extent).covers(self.range(subscript)) {
                        true => subscript,
                        false => self.dag.edge(Boundary::Clamp, subscript, *extent as i64),
                    }
                });
                let inside = inside.collect();
                let (buffer, at) = self.locate(*source, inside);
                self.dag.read(expr.ty, buffer, at)
            }
            ExprKind::Unary(op, _) => self.dag.unary(*op, x[0]),
            ExprKind::Binary(op, ..) => self.dag.binary(*op, x[0], x[1]),
            ExprKind::Cast(element, _) => self.dag.cast(*element, expr.ty, x[0]),
            ExprKind::Select { .. } => self.dag.select(x[0], x[1], x[2]),
            other => unreachable!("a loop program has no {other:?}"),
        }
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
