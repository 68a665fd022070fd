//! Splitting a body at its long reductions: into totals that take terms a chunk at a time, and a finish that reads them.

use spaces::program::UnaryOp;

use crate::analysis::main_reductions;
use crate::expr::{Dag, Id, Node, Region, Var};

/// Some values, and the reductions in them that get totals of their own.
pub struct Totals {
    values: Vec<Id>,
    /// They have the same limits, and so can share a loop.
    pub reductions: Vec<Id>,
}

impl Totals {
    /// At the long reductions that do the most work.
    pub fn of(dag: &mut Dag, region: &mut Region, values: &[Id]) -> Self {
        Self::at(values, main_reductions(dag, region, values))
    }

    pub fn at(values: &[Id], reductions: Vec<Id>) -> Self {
        Self {
            values: values.to_vec(),
            reductions,
        }
    }

    /// That of the first, if there is any.
    pub fn counter(&self, dag: &Dag) -> Option<Id> {
        Some(dag.node(*self.reductions.first()?).operands()[0])
    }

    /// The values, with what stands for each finished total in the place of its reduction.
    pub fn finish(&self, dag: &mut Dag, totals: impl IntoIterator<Item = Id>) -> Vec<Id> {
        dag.replace_all(
            &self.values,
            &Vec::from_iter(self.reductions.iter().copied().zip(totals)),
        )
    }

    /// A test of the indices that holds wherever the totals are used, as in the lower triangle of a product.
    pub fn wanted(&self, dag: &mut Dag) -> Option<Id> {
        let uses = |id: Id| {
            dag.reductions(&[id])
                .iter()
                .any(|inner| self.reductions.contains(inner))
        };
        let [value] = self.values[..] else {
            return None;
        };
        match *dag.node(value) {
            Node::Select { condition, .. } if dag.depends(condition, Var::Data) => None,
            Node::Select {
                condition,
                otherwise,
                ..
            } if !uses(otherwise) => Some(condition),
            Node::Select {
                condition, then, ..
            } if !uses(then) => Some(dag.unary(UnaryOp::Not, condition)),
            _ => None,
        }
    }
}
