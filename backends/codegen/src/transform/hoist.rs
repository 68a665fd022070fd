//! Loop-invariant code motion out of the loop of steps.

use std::collections::HashSet;

use spaces::program::BinaryOp;

use crate::analysis::Work;
use crate::expr::{Id, Node, Var, cells};
use crate::graph::{Formula, Pipeline};

/// Reading a stored value costs about this many additions in memory traffic.
const WORTH_STORING: f64 = 8.0;

/// Stores the largest costly expressions that are the same at every step.
pub fn hoist_invariants(pipeline: &mut Pipeline) {
    let mut place = 0;
    while place < pipeline.formulas.len() {
        for invariant in invariants(pipeline, place) {
            let names = pipeline.formulas[place].indices.clone();
            let (value, divisor_of) = match *pipeline.dag.node(invariant) {
                Node::Binary(BinaryOp::Div, dividend, divisor)
                    if pipeline.varies(dividend, &pipeline.varying()) =>
                {
                    let one = pipeline.dag.float(pipeline.dag.ty(divisor), 1.0);
                    (
                        pipeline.dag.binary(BinaryOp::Div, one, divisor),
                        Some(divisor),
                    )
                }
                _ => (invariant, None),
            };
            let source = pipeline.insert(place, "constant", names.clone(), value);
            place += 1;
            let at = pipeline.dag.indices(names.len());
            let stored = pipeline.dag.read(pipeline.dag.ty(value), source, at);
            pipeline.formulas[place].value =
                pipeline
                    .dag
                    .rewrite(&[pipeline.formulas[place].value], |dag, old, new| {
                        match (dag.node(new).clone(), divisor_of) {
                            (_, None) if old == invariant => stored,
                            (Node::Binary(BinaryOp::Div, dividend, divisor), Some(own))
                                if divisor == own =>
                            {
                                dag.binary(BinaryOp::Mul, dividend, stored)
                            }
                            _ => new,
                        }
                    })[0];
        }
        place += 1;
    }
}

/// What hoisting would take out of a formula: expressions, and divisions by them.
fn invariants(pipeline: &mut Pipeline, place: usize) -> Vec<Id> {
    let Formula {
        value, computed, ..
    } = pipeline.formulas[place].clone();
    let varying = pipeline.varying();
    let Some(computed) = computed.filter(|box_| {
        pipeline.program.steps.is_some() && pipeline.varies(value, &varying) && cells(box_) > 1.0
    }) else {
        return Vec::new();
    };
    let mut region = pipeline.region(&computed);
    let (mut found, mut divisors) = (Vec::new(), HashSet::new());
    let (mut pending, mut seen) = (vec![value], HashSet::new());
    while let Some(id) = pending.pop() {
        let vars = pipeline.dag.vars(id);
        let is_field_like = |vars: &[Var]| {
            let along_rows = vars.contains(&Var::Index(computed.len() - 1));
            along_rows && !vars.iter().any(|var| matches!(var, Var::Counter(_)))
        };
        if !seen.insert(id) || !vars.contains(&Var::Index(computed.len() - 1)) {
            continue;
        }
        match *pipeline.dag.node(id) {
            _ if is_field_like(vars) && !pipeline.varies(id, &varying) => {
                let work = Work::of(&mut pipeline.dag, &mut region, &[id]);
                if pipeline.dag.ty(id).is_float() && work.total() - work.reads >= WORTH_STORING {
                    found.push(id);
                }
            }
            Node::Binary(BinaryOp::Div, dividend, divisor)
                if !pipeline.is_strict
                    && is_field_like(pipeline.dag.vars(divisor))
                    && !pipeline.varies(divisor, &varying) =>
            {
                found.extend(divisors.insert(divisor).then_some(id));
                pending.push(dividend);
            }
            ref node => pending.extend(node.operands()),
        }
    }
    found
}
