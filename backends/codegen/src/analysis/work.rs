//! Counts of the operations in a loop body.

use spaces::program::{BinaryOp, UnaryOp};

use crate::Refusal;
use crate::expr::{Dag, Id, Node, Region, Var};

/// Reductions of more terms than this are worth tiling, and may be cut into parts.
const LONG_REDUCTION: f64 = 16.0;
/// Fusion may repeat work this many times over.
const MOST_REPEATED: f64 = 24.0;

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
        let mut work = Self::default();
        for (id, times) in operations(dag, region, roots) {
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

    /// In units of one addition.
    pub fn total(self) -> f64 {
        self.reads + self.simple + 8.0 * self.divisions + 60.0 * self.calls
    }
}

/// Each node that computes on data or floats, and how often one cell runs it.
pub fn operations(dag: &mut Dag, region: &mut Region, roots: &[Id]) -> Vec<(Id, f64)> {
    let mut nodes = dag.reachable(roots);
    let mut repeats: Vec<(Var, f64)> = Vec::new();
    for id in &nodes {
        if let Node::Counter { number, .. } = *dag.node(*id) {
            repeats.push((Var::Counter(number), trips(dag, region, *id)));
        }
    }
    // Copies of one counter, at different cells, are one loop level.
    repeats.sort_by(|a, b| a.0.cmp(&b.0).then(b.1.total_cmp(&a.1)));
    repeats.dedup_by_key(|repeat| repeat.0);
    nodes.retain(|id| dag.depends(*id, Var::Data) || dag.ty(*id).is_float());
    let with_times = |id: Id| {
        let inside = if let Node::Reduce { term, .. } = dag.node(id) {
            *term
        } else {
            id
        };
        let around = repeats
            .iter()
            .filter(|repeat| dag.depends(inside, repeat.0));
        (id, around.map(|repeat| repeat.1).product())
    };
    nodes.into_iter().map(with_times).collect()
}

/// The most terms that a reduction over `counter` has in `region`.
pub fn trips(dag: &mut Dag, region: &mut Region, counter: Id) -> f64 {
    let (_, start, end) = dag.counter_parts(counter);
    let length = dag.binary(BinaryOp::Sub, end, start);
    region.range(dag, length).hi.max(0) as f64
}

pub fn is_call(node: &Node) -> bool {
    matches!(node, Node::Unary(op, _) if op.approximated().is_some())
        || matches!(node, Node::Binary(BinaryOp::Pow | BinaryOp::Atan2, ..))
}

/// The outermost reductions below `roots` that do most of the work, and share their limits.
pub fn main_reductions(dag: &mut Dag, region: &mut Region, roots: &[Id]) -> Vec<Id> {
    let mut weighed = Vec::new();
    for id in dag.outermost_reductions(roots) {
        let counter = dag.node(id).operands()[0];
        if trips(dag, region, counter) > LONG_REDUCTION {
            let (_, start, end) = dag.counter_parts(counter);
            weighed.push((id, (start, end), Work::of(dag, region, &[id]).total()));
        }
    }
    let heaviest = weighed
        .iter()
        .max_by(|a, b| a.2.total_cmp(&b.2))
        .map(|entry| entry.1);
    weighed
        .into_iter()
        .filter(|entry| Some(entry.1) == heaviest)
        .map(|entry| entry.0)
        .collect()
}

/// The limits of a reduction, if they are constant.
pub fn constant_limits(dag: &Dag, reduction: Id) -> Option<(i64, i64)> {
    let (_, start, end) = dag.counter_parts(dag.node(reduction).operands()[0]);
    dag.as_int(start).zip(dag.as_int(end))
}

/// Refuses a fusion whose `work` is many times the `least`, unless it is `negligible` anyway.
pub fn limit_repeated_work(work: f64, least: f64, negligible: f64) -> Result<(), Refusal> {
    let repeated = work / least;
    match repeated > MOST_REPEATED && work > negligible {
        true => Err(refusal!(
            "inlining would repeat the work {repeated:.0} times over"
        )),
        false => Ok(()),
    }
}
