//! Counts of the operations in a loop body.

use spaces::program::{BinaryOp, UnaryOp};

use crate::ir::{Dag, Id, Node, Region, Var};

/// Operations for one cell, with reductions multiplied out.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Work {
    pub reads: f64,
    /// Additions, products, tests and the like.
    pub simple: f64,
    /// Divisions and square roots.
    pub divisions: f64,
    /// Calls to the maths library.
    pub calls: f64,
}

impl Work {
    pub fn of(dag: &mut Dag, region: &mut Region, roots: &[Id]) -> Self {
        let nodes = dag.reachable(roots);
        let mut repeats: Vec<(Var, f64)> = Vec::new();
        for id in &nodes {
            if let Node::Counter { number, .. } = *dag.node(*id) {
                repeats.push((Var::Counter(number), trips(dag, region, *id)));
            }
        }
        // Copies of one counter, at different cells, are one loop level.
        repeats.sort_by(|a, b| a.0.cmp(&b.0).then(b.1.total_cmp(&a.1)));
        repeats.dedup_by_key(|repeat| repeat.0);
        let mut work = Self::default();
        for id in nodes
            .into_iter()
            .filter(|id| dag.depends(*id, Var::Data) || dag.ty(*id).is_float())
        {
            let inside = if let Node::Reduce { term, .. } = dag.node(id) {
                *term
            } else {
                id
            };
            let times: f64 = repeats
                .iter()
                .filter(|repeat| dag.depends(inside, repeat.0))
                .map(|repeat| repeat.1)
                .product();
            match dag.node(id) {
                Node::Int(_) | Node::Float(_) => {}
                Node::Read { .. } => work.reads += times,
                Node::Linear { terms, .. } => work.simple += times * terms.len() as f64,
                Node::Unary(UnaryOp::Sqrt, _)
                | Node::Binary(BinaryOp::Div | BinaryOp::FloorDiv | BinaryOp::Mod, ..) => {
                    work.divisions += times;
                }
                node if is_call(node) => work.calls += times,
                _ => work.simple += times,
            }
        }
        work
    }

    pub fn minus(self, other: Self) -> Self {
        Self {
            reads: self.reads - other.reads,
            simple: self.simple - other.simple,
            divisions: self.divisions - other.divisions,
            calls: self.calls - other.calls,
        }
    }

    /// In units of one addition.
    pub fn total(self) -> f64 {
        self.reads + self.simple + 8.0 * self.divisions + 60.0 * self.calls
    }
}

/// The most terms that a reduction over `counter` has in `region`.
pub fn trips(dag: &mut Dag, region: &mut Region, counter: Id) -> f64 {
    let (_, start, end) = dag.counter_parts(counter);
    let length = dag.binary(BinaryOp::Sub, end, start);
    region.range(dag, length).hi.max(0) as f64
}

fn is_call(node: &Node) -> bool {
    use UnaryOp::*;
    matches!(
        node,
        Node::Unary(Exp | Log | Sin | Cos | Tan | Tanh | Asin | Acos | Atan, _)
            | Node::Binary(BinaryOp::Pow | BinaryOp::Atan2, ..)
    )
}
