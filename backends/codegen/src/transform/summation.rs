//! What a pipeline does about its long sums.

use std::collections::HashMap;

use spaces::program::{Element, Reducer, Type};

use crate::analysis::trips;
use crate::expr::{Dag, Id, Node, longest_run};
use crate::graph::Pipeline;

/// Notes the most terms of each reduction, by which the printer knows the sums to take in blocks.
pub fn count_terms(pipeline: &mut Pipeline) {
    for formula in &pipeline.formulas {
        let Some(mut region) = formula
            .computed
            .as_ref()
            .map(|cells| pipeline.region(cells))
        else {
            continue;
        };
        for reduction in pipeline.dag.reductions(&[formula.value]) {
            let counter = pipeline.dag.node(reduction).operands()[0];
            let terms = trips(&mut pipeline.dag, &mut region, counter) as i64;
            pipeline
                .dag
                .set_most_terms(counter, terms.max(pipeline.dag.most_terms(counter)));
        }
    }
}

/// For a target that keeps each total in one place: long sums of `f32` get a total of `f64`, and no blocks.
pub fn widen_totals(mut pipeline: Pipeline) -> Pipeline {
    for formula in &mut pipeline.formulas {
        let dag = &mut pipeline.dag;
        // For each sum, its terms together with those of the sums directly inside it.
        let mut terms: HashMap<Id, f64> = HashMap::new();
        formula.value = dag.rewrite(&[formula.value], |dag, old, new| {
            let (Some((counter, term)), Type::F32) = (as_sum(dag, old), dag.ty(old)) else {
                return new;
            };
            let all = dag.most_terms(counter) as f64 * terms.get(&term).unwrap_or(&1.0);
            terms.insert(old, all);
            if all <= longest_run(Type::F32) as f64 {
                return new;
            }
            let wide = widened(dag, new);
            dag.cast(Element::F32, Type::F32, wide)
        })[0];
    }
    pipeline.dag.forget_most_terms();
    pipeline
}

/// The counter and the term of a sum.
pub(crate) fn as_sum(dag: &Dag, id: Id) -> Option<(Id, Id)> {
    match *dag.node(id) {
        Node::Reduce {
            reducer: Reducer::Sum,
            counter,
            term,
        } => Some((counter, term)),
        _ => None,
    }
}

fn widened(dag: &mut Dag, id: Id) -> Id {
    match (as_sum(dag, id), dag.node(id)) {
        (Some((counter, term)), _) => {
            let term = widened(dag, term);
            dag.reduce(Reducer::Sum, counter, term)
        }
        (_, &Node::Cast(Element::F32, wide)) if dag.ty(wide) == Type::F64 => wide,
        _ => dag.cast(Element::F64, Type::F64, id),
    }
}
