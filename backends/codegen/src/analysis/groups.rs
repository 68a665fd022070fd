//! Which statements share their knobs, and what those knobs are called.
//!
//! Statements without long reductions share one set of tile knobs for each rank, so a long pipeline
//! has few. Each statement with a long reduction has a set of its own.

use spaces::program::{Role, Source};

use crate::analysis::trips;
use crate::expr::{Id, Node, Span, Var, hull};
use crate::graph::Pipeline;

/// Statements whose loops are tiled alike.
#[derive(Clone, Debug)]
pub struct TilingGroup {
    /// Goes between a knob's kind and its index. Empty when the program has one tiling group.
    pub label: String,
    pub indices: Vec<String>,
    pub bounds: Vec<Span>,
    /// The widest value that it computes.
    pub value_bytes: i64,
    /// Whether any reduction stays a loop, and so gives a register block more to share.
    pub has_inner_loops: bool,
    pub reduction: Option<Reduction>,
}

/// A tiling group's long reduction.
#[derive(Clone, Debug)]
pub struct Reduction {
    pub variable: String,
    pub terms: i64,
    pub has_constant_limits: bool,
    /// Whether more of its reads run along the reduction than along the last axis.
    pub runs_along_terms: bool,
    /// Whether cells along some axis read the same operand.
    pub shares_operands: bool,
}

/// The tiling groups, and which one each statement is in. Recordings and plain scalars have none.
pub fn groups(pipeline: &mut Pipeline) -> (Vec<TilingGroup>, Vec<Option<usize>>) {
    let (mut found, mut membership) = (Vec::<TilingGroup>::new(), Vec::new());
    let mut named_after_array = Vec::new();
    for number in 0..pipeline.formulas.len() {
        let Some(group) = own_group(pipeline, number) else {
            membership.push(None);
            continue;
        };
        let is_array = matches!(pipeline.formulas[number].target, Source::Array { .. });
        let alike = |other: &TilingGroup| {
            group.reduction.is_none()
                && other.reduction.is_none()
                && other.indices.len() == group.indices.len()
        };
        let Some(place) = found.iter().position(alike) else {
            membership.push(Some(found.len()));
            named_after_array.push(is_array);
            found.push(group);
            continue;
        };
        let known = &mut found[place];
        known.value_bytes = known.value_bytes.max(group.value_bytes);
        known.has_inner_loops |= group.has_inner_loops;
        if is_array && named_after_array[place] {
            known.bounds = hull(&known.bounds, &group.bounds);
        } else if is_array {
            (known.label, known.indices, known.bounds) = (group.label, group.indices, group.bounds);
            named_after_array[place] = true;
        }
        membership.push(Some(place));
    }
    if let [only] = &mut found[..] {
        only.label.clear();
    }
    (found, membership)
}

fn own_group(pipeline: &mut Pipeline, number: usize) -> Option<TilingGroup> {
    let formula = pipeline.formulas[number].clone();
    let computed = formula.computed.as_ref()?;
    let reduction = pipeline
        .reductions_of(number)
        .first()
        .map(|main| describe(pipeline, *main, computed, &formula.indices));
    let is_recording = matches!(pipeline.role(formula.target), Some(Role::Recording { .. }));
    if reduction.is_none() && (is_recording || formula.indices.is_empty()) {
        return None;
    }
    let dag = &pipeline.dag;
    Some(TilingGroup {
        label: formula.name,
        indices: formula.indices,
        bounds: formula.domain,
        value_bytes: dag.value_bytes(&[formula.value]),
        has_inner_loops: !dag.reductions(&[formula.value]).is_empty(),
        reduction,
    })
}

fn describe(
    pipeline: &mut Pipeline,
    reduction: Id,
    computed: &[Span],
    indices: &[String],
) -> Reduction {
    let mut region = pipeline.region(computed);
    let has_constant_limits = super::constant_limits(&pipeline.dag, reduction).is_some();
    let dag = &mut pipeline.dag;
    let counter = dag.node(reduction).operands()[0];
    let number = dag.counter_parts(counter).0;
    let innermost = dag.node(dag.reductions(&[reduction])[0]).operands()[0];
    let last = indices
        .len()
        .checked_sub(1)
        .map(|axis| dag.var(Var::Index(axis)));
    // A counter depends on whatever its limits do, so look at what the subscripts themselves add up.
    let uses = |subscript: Id, variable: Id| {
        let mut pending = vec![subscript];
        while let Some(id) = pending.pop() {
            match dag.node(id) {
                _ if id == variable => return true,
                Node::Counter { .. } => {}
                node => pending.extend(node.operands()),
            }
        }
        false
    };
    let reads = dag.reads(&[reduction]);
    let strided = |variable: Id| {
        reads
            .iter()
            .filter(|read| read.1.iter().rev().skip(1).any(|x| uses(*x, variable)))
            .count()
    };
    let along_terms = last.is_none_or(|last| strided(innermost) < strided(last));
    let axes_read = |at: &[Id]| {
        (0..indices.len())
            .filter(|axis| {
                let index = dag
                    .reachable(at)
                    .into_iter()
                    .find(|id| *dag.node(*id) == Node::Var(Var::Index(*axis)));
                index.is_some_and(|index| at.iter().any(|x| uses(*x, index)))
            })
            .count()
    };
    let shares_operands = reads
        .iter()
        .any(|read| (1..indices.len()).contains(&axes_read(&read.1)));
    let mut variable = pipeline.counters[number].clone();
    while indices.contains(&variable) {
        variable.push('_');
    }
    Reduction {
        variable,
        terms: trips(dag, &mut region, counter) as i64,
        has_constant_limits,
        runs_along_terms: along_terms,
        shares_operands,
    }
}
