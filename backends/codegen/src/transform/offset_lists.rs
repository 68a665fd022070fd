//! Turns short lists of offsets into arithmetic, for a target to which any read in a subscript is data.

use spaces::program::{BinaryOp, Source, TableValues};

use crate::expr::{Dag, Id, Node, Var};
use crate::graph::Pipeline;

/// Enough for the 27 directions of a lattice in three dimensions.
const MOST_ENTRIES: usize = 81;

/// Replaces each read of a short list within a subscript by a choice among its entries.
pub fn inline_offset_lists(mut pipeline: Pipeline) -> Pipeline {
    let dag = &mut pipeline.dag;
    for formula in &mut pipeline.formulas {
        let roots = [formula.value, formula.valid];
        let subscripts = dag
            .reachable(&roots)
            .into_iter()
            .flat_map(|id| match dag.node(id) {
                Node::Read {
                    source: Source::Array { .. } | Source::Temporary(_),
                    at,
                } => at.clone(),
                _ => Vec::new(),
            });
        let subscripts = Vec::from_iter(subscripts);
        let within = dag.reachable(&subscripts).into_iter();
        let pairs = Vec::from_iter(within.filter_map(|id| Some((id, as_choice(dag, id)?))));
        let replaced = dag.replace_all(&roots, &pairs);
        (formula.value, formula.valid) = (replaced[0], replaced[1]);
    }
    pipeline
}

fn as_choice(dag: &mut Dag, read: Id) -> Option<Id> {
    let Node::Read {
        source: Source::Table(table),
        at,
    } = dag.node(read).clone()
    else {
        return None;
    };
    let (table, ty) = (dag.table(table), dag.ty(read));
    let (shape, entries) = match &table.values {
        TableValues::Int(entries) if entries.len() <= MOST_ENTRIES && !ty.is_float() => {
            (table.shape.clone(), entries.clone())
        }
        _ => return None,
    };
    if at.iter().any(|id| dag.depends(*id, Var::Data)) {
        return None;
    }
    // The last axis first: each pass chooses along one axis, within every row of what is left.
    let mut choices = Vec::from_iter(entries.iter().map(|entry| dag.typed_int(ty, *entry)));
    for (subscript, extent) in at.iter().zip(shape).rev() {
        let choose = |row: &[Id]| {
            let others = row
                .iter()
                .enumerate()
                .filter(|(_, entry)| **entry != row[0]);
            others.fold(row[0], |otherwise, (place, entry)| {
                let is_it = dag.binary_with(BinaryOp::Eq, *subscript, place as i64);
                dag.select(is_it, *entry, otherwise)
            })
        };
        choices = Vec::from_iter(choices.chunks(extent).map(choose));
    }
    choices.pop()
}
