//! The operators behind some expressions.

use std::collections::{BTreeMap, HashMap};

use spaces::program::{BinaryOp, Reducer, Type, UnaryOp};

use super::{Operator, Pipeline};
use crate::expr::{Dag, Id, Node, Var};

/// The hardware for one evaluation, before unrolling.
#[derive(Clone, Debug, Default)]
pub struct Datapath {
    /// Each kind of operation, the indices that it depends on as bits, and how many there are.
    operations: Vec<(Operator, u64, f64)>,
    /// Cycles through the longest chain.
    pub depth: f64,
    /// Cycles in reductions that stay loops, which keep any loop around them from being pipelined.
    pub looping: f64,
}

impl Datapath {
    /// Every reduction below the roots has constant limits.
    pub fn of(dag: &Dag, roots: &[Id], megahertz: f64) -> Self {
        let mut counts = BTreeMap::<(Operator, u64), f64>::new();
        let (mut ready, mut loops) = (HashMap::<Id, f64>::new(), HashMap::<Id, f64>::new());
        for id in dag.reachable(roots) {
            let mut done = dag
                .node(id)
                .operands()
                .iter()
                .map(|x| ready[x])
                .fold(0.0, f64::max);
            if let Some((operator, count)) = operation(dag, id) {
                *counts.entry((operator, indices(dag, id))).or_default() += count;
                done += operator.tree(count + 1.0, megahertz);
                if let Node::Reduce { counter, term, .. } = *dag.node(id) {
                    let (_, start, end) = dag.counter_parts(counter);
                    let trips = dag.as_int(end).unwrap_or(0) - dag.as_int(start).unwrap_or(0);
                    let inner = dag
                        .outermost_reductions(&[term])
                        .into_iter()
                        .map(|inner| loops[&inner]);
                    let each = inner.sum::<f64>() + operator.recurrence(megahertz);
                    loops.insert(id, trips as f64 * each + done);
                }
            }
            ready.insert(id, done);
        }
        Self {
            operations: counts
                .into_iter()
                .map(|((operator, on), count)| (operator, on, count))
                .collect(),
            depth: roots
                .iter()
                .map(|root| ready[root])
                .fold(0.0, f64::max)
                .ceil(),
            looping: dag
                .outermost_reductions(roots)
                .iter()
                .map(|id| loops[id])
                .sum::<f64>()
                .ceil(),
        }
    }

    /// The operator that joins the terms of a reduction.
    pub fn combiner(reducer: Reducer, ty: Type) -> Operator {
        match (reducer, ty) {
            (Reducer::Sum, Type::F32) => Operator::AddF32,
            (Reducer::Sum, Type::F64) => Operator::AddF64,
            (_, Type::F32 | Type::F64) => Operator::Compare,
            _ => Operator::Logic,
        }
    }

    /// A loop in which each index is unrolled by its factor. Lanes share what does not depend on them.
    pub fn unrolled(&self, trips: f64, interval: f64, unroll: &[i64]) -> Pipeline {
        let lanes = |on: u64| {
            let factors = unroll
                .iter()
                .enumerate()
                .filter(|(axis, _)| on >> axis & 1 == 1);
            factors.map(|(_, factor)| *factor as f64).product::<f64>()
        };
        self.scaled(trips, interval, lanes)
    }

    /// A loop with this many copies of everything.
    pub fn replicated(&self, trips: f64, interval: f64, lanes: i64) -> Pipeline {
        self.scaled(trips, interval, |_| lanes as f64)
    }

    fn scaled(&self, trips: f64, interval: f64, lanes: impl Fn(u64) -> f64) -> Pipeline {
        let mut operations = Vec::<(Operator, f64)>::new();
        // Lanes that hold loops of their own run one after another.
        let stalled = if self.looping > 0.0 {
            lanes(u64::MAX) * self.looping + self.depth
        } else {
            1.0
        };
        for &(operator, on, count) in &self.operations {
            match operations.last_mut().filter(|last| last.0 == operator) {
                Some(last) => last.1 += count * lanes(on),
                None => operations.push((operator, count * lanes(on))),
            }
        }
        Pipeline {
            trips,
            interval: interval.max(stalled),
            depth: self.depth + stalled - 1.0,
            operations,
        }
    }
}

fn indices(dag: &Dag, id: Id) -> u64 {
    let bit = |var: &Var| match var {
        Var::Index(axis) => 1u64.checked_shl(*axis as u32).unwrap_or(0),
        _ => 0,
    };
    dag.vars(id).iter().map(bit).sum()
}

/// The operator of a node, and how many it takes. Subscripts become wiring and counters.
fn operation(dag: &Dag, id: Id) -> Option<(Operator, f64)> {
    use Operator::*;
    let node = dag.node(id);
    let from = node.operands().last().map_or(dag.ty(id), |x| dag.ty(*x));
    let by_width = |narrow, wide| {
        if matches!(from, Type::F32 | Type::I32) {
            narrow
        } else {
            wide
        }
    };
    let operator = match *node {
        Node::Linear { ref terms, .. } if dag.depends(id, Var::Data) => {
            return Some((Logic, terms.len() as f64));
        }
        Node::Reduce { reducer, .. } => Datapath::combiner(reducer, from),
        Node::Select { .. } | Node::Edge { .. } => Logic,
        Node::Cast(..) if from.is_float() || dag.ty(id).is_float() => Convert,
        Node::Unary(op, _) if from.is_float() => match op {
            UnaryOp::Neg | UnaryOp::Abs => return None,
            UnaryOp::Sqrt => by_width(RootF32, RootF64),
            UnaryOp::Not | UnaryOp::Floor | UnaryOp::Ceil | UnaryOp::Trunc | UnaryOp::Round => {
                Convert
            }
            _ => by_width(FunctionF32, FunctionF64),
        },
        Node::Binary(op, ..) if from.is_float() => match op {
            BinaryOp::Add | BinaryOp::Sub => by_width(AddF32, AddF64),
            BinaryOp::Mul => by_width(MultiplyF32, MultiplyF64),
            BinaryOp::Div => by_width(DivideF32, DivideF64),
            BinaryOp::FloorDiv | BinaryOp::Mod | BinaryOp::Pow | BinaryOp::Atan2 => {
                by_width(FunctionF32, FunctionF64)
            }
            _ => Compare,
        },
        Node::Binary(BinaryOp::FloorDiv | BinaryOp::Mod, _, divisor) => match dag.as_int(divisor) {
            Some(divisor) if divisor.count_ones() == 1 => Logic,
            Some(_) => by_width(MultiplyI32, MultiplyI64),
            None => DivideInteger,
        },
        Node::Binary(BinaryOp::Mul, ..) => by_width(MultiplyI32, MultiplyI64),
        Node::Binary(BinaryOp::Pow, ..) => return Some((by_width(MultiplyI32, MultiplyI64), 12.0)),
        Node::Unary(..) | Node::Binary(..) => Logic,
        _ => return None,
    };
    Some((operator, 1.0))
}
