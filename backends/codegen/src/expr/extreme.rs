//! Bounds that are themselves expressions.

use spaces::program::{BinaryOp, UnaryOp};

use super::{Dag, Id, Node, Region, Var};

/// A box whose place is known only at run time: its first and last cell along each axis.
pub type Corners = Vec<(Id, Id)>;

/// What an expression is bounded over.
#[derive(Clone, Copy)]
pub struct Sweep<'a> {
    /// Where the indices lie.
    pub corners: &'a [(Id, Id)],
    /// The variables that the bound must not depend on.
    pub moves: fn(Var) -> bool,
}

impl<'a> Sweep<'a> {
    /// Over the cells of a box, at one step.
    pub fn of_cells(corners: &'a [(Id, Id)]) -> Self {
        Self {
            corners,
            moves: |var| matches!(var, Var::Index(_)),
        }
    }

    /// Over everything that changes during a run.
    pub fn of_run(corners: &'a [(Id, Id)]) -> Self {
        Self {
            corners,
            moves: |var| !matches!(var, Var::Symbol(_)),
        }
    }
}

impl Region {
    /// An expression that `id` never exceeds (or, if not `upper`, never falls below) in the sweep.
    pub fn extreme(&mut self, dag: &mut Dag, id: Id, upper: bool, sweep: Sweep) -> Id {
        if !dag.vars(id).iter().copied().any(sweep.moves) {
            return id;
        }
        let side = |(first, last): (Id, Id)| if upper { last } else { first };
        let directions: Vec<bool> = match dag.node(id) {
            Node::Var(Var::Index(axis)) => return side(sweep.corners[*axis]),
            Node::Linear { terms, .. } => terms.iter().map(|term| upper == (term.1 > 0)).collect(),
            Node::Binary(BinaryOp::Min | BinaryOp::Max | BinaryOp::And | BinaryOp::Or, ..) => {
                vec![upper; 2]
            }
            Node::Binary(op @ (BinaryOp::Ge | BinaryOp::Le), a, _) if !dag.ty(*a).is_float() => {
                vec![
                    upper == (*op == BinaryOp::Ge),
                    upper == (*op == BinaryOp::Le),
                ]
            }
            Node::Unary(UnaryOp::Not, _) => vec![!upper],
            Node::Binary(BinaryOp::FloorDiv, _, divisor)
                if dag.as_int(*divisor).is_some_and(|d| d > 0) =>
            {
                vec![upper; 2]
            }
            _ => {
                if let Some(limits) = self.own_limits(dag, id) {
                    return self.extreme(dag, side(limits), upper, sweep);
                }
                let span = self.range(dag, id);
                return dag.int(if upper { span.hi } else { span.lo });
            }
        };
        let operands = dag.node(id).operands().into_iter().zip(directions);
        let operands: Vec<Id> = operands
            .map(|(x, upper)| self.extreme(dag, x, upper, sweep))
            .collect();
        dag.with_operands(id, &operands)
    }

    /// The lesser of two integers or, if `upper`, the greater: one of the two wherever that is certain.
    pub fn outermost(&mut self, dag: &mut Dag, a: Id, b: Id, upper: bool) -> Id {
        let difference = dag.binary(BinaryOp::Sub, a, b);
        let span = self.range(dag, difference);
        match (span.lo >= 0, span.hi <= 0, upper) {
            (true, _, true) | (_, true, false) => a,
            (true, _, false) | (_, true, true) => b,
            (.., true) => dag.binary(BinaryOp::Max, a, b),
            (.., false) => dag.binary(BinaryOp::Min, a, b),
        }
    }
}
