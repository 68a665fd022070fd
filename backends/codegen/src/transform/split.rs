//! Parallel reductions: a long one becomes a stored temporary of partial results, and a short one over those.

use spaces::program::{BinaryOp, Type};

use crate::analysis::constant_limits;
use crate::expr::{Id, Node, Var};
use crate::graph::Pipeline;

/// Cuts each statement's main reductions into parts that can run side by side, then combines them.
pub fn split_reductions(pipeline: &mut Pipeline, parts: &[i64]) {
    for place in (0..pipeline.formulas.len()).rev() {
        let wanted = parts[pipeline.formulas[place].statement];
        let reductions = if wanted > 1 {
            pipeline.reductions_of(place)
        } else {
            Vec::new()
        };
        for (added, reduction) in reductions.into_iter().enumerate() {
            split(pipeline, place + added, reduction, wanted);
        }
    }
}

/// How many parts a reduction makes, and the limits of the one that the first index numbers.
/// `None` if its own limits change during a run.
fn parts_of(pipeline: &mut Pipeline, reduction: Id, wanted: i64) -> Option<(i64, Id, Id)> {
    let part = pipeline.dag.var(Var::Index(0));
    if let Some((start, end)) = constant_limits(&pipeline.dag, reduction) {
        let length = ((end - start) as u64).div_ceil(wanted as u64) as i64;
        let from = pipeline.dag.linear(Type::I32, &[(part, length)], start);
        let next = pipeline.dag.offset(from, length);
        let parts = ((end - start) as u64).div_ceil(length as u64) as i64;
        return Some((
            parts,
            from,
            pipeline.dag.binary_with(BinaryOp::Min, next, end),
        ));
    }
    let dag = &mut pipeline.dag;
    let (_, start, end) = dag.counter_parts(dag.node(reduction).operands()[0]);
    if [dag.vars(start), dag.vars(end)]
        .concat()
        .iter()
        .any(|var| dag.size(*var).is_none())
    {
        return None;
    }
    let rounded_up = dag.linear(Type::I32, &[(end, 1), (start, -1)], wanted - 1);
    let length = dag.binary_with(BinaryOp::FloorDiv, rounded_up, wanted);
    let before = dag.binary(BinaryOp::Mul, part, length);
    let from = dag.binary(BinaryOp::Add, start, before);
    let next = dag.binary(BinaryOp::Add, from, length);
    Some((
        wanted,
        dag.binary(BinaryOp::Max, from, start),
        dag.binary(BinaryOp::Min, next, end),
    ))
}

fn split(pipeline: &mut Pipeline, place: usize, reduction: Id, wanted: i64) {
    let Node::Reduce { reducer, .. } = *pipeline.dag.node(reduction) else {
        return;
    };
    let Some((parts, from, to)) = parts_of(pipeline, reduction, wanted) else {
        return;
    };
    let rank = pipeline.formulas[place].indices.len();
    let indices = pipeline.dag.indices(rank + 1);
    let moved = pipeline.dag.at(reduction, &indices[1..]);
    let value = pipeline.dag.reduce_between(moved, from, to);

    let names = ["part".to_owned()]
        .into_iter()
        .chain(pipeline.formulas[place].indices.clone())
        .collect();
    let source = pipeline.insert(place, "parts", names, value);
    pipeline.formulas[place].is_partial = true;
    let (first, last) = (pipeline.dag.int(0), pipeline.dag.int(parts));
    let part = pipeline.dag.counter(pipeline.counters.len(), first, last);
    pipeline.counters.push("part".to_owned());
    pipeline.dag.set_most_terms(part, parts);
    let partial = pipeline.dag.read(
        pipeline.dag.ty(value),
        source,
        [&[part], &indices[..rank]].concat(),
    );
    let combined = pipeline.dag.reduce(reducer, part, partial);
    pipeline.formulas[place + 1].value =
        pipeline
            .dag
            .replace(pipeline.formulas[place + 1].value, reduction, combined);
}
