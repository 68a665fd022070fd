//! Register blocks: the expressions for several neighbouring cells at once.

use spaces::program::BinaryOp;

use crate::expr::{Dag, Id, Node, Region, Sweep, Var};
use crate::ir::Store;

pub fn values(stores: &[Store]) -> Vec<Id> {
    stores.iter().map(|store| store.value).collect()
}

pub fn with_values(stores: &[Store], values: Vec<Id>) -> Vec<Store> {
    stores
        .iter()
        .zip(values)
        .map(|(store, value)| Store {
            value,
            ..store.clone()
        })
        .collect()
}

/// Replaces each pair's first node by its second, in subscripts and values alike.
pub fn replace(dag: &mut Dag, stores: &[Store], pairs: &[(Id, Id)]) -> Vec<Store> {
    let renewed = dag.replace_all(&values(stores), pairs);
    let mut stores = with_values(stores, renewed);
    for store in &mut stores {
        store.at = dag.replace_all(&store.at, pairs);
    }
    stores
}

/// The stores of a block with `copies` along each axis, those along the last being `lanes` apart.
pub fn unrolled(
    dag: &mut Dag,
    region: &mut Region,
    stores: &[Store],
    copies: &[i64],
    lanes: i64,
) -> Vec<Store> {
    let stride = |axis: usize| if axis + 1 == copies.len() { lanes } else { 1 };
    let lengths: Vec<i64> = (0..copies.len())
        .map(|axis| copies[axis] * stride(axis))
        .collect();
    let evened = even_out_reductions(dag, region, &values(stores), &lengths);
    let axes = (0..copies.len()).rev();
    axes.fold(with_values(stores, evened), |block, axis| {
        copied(dag, &block, axis, copies[axis], stride(axis))
    })
}

/// The stores for so many cells along an axis, `stride` apart.
pub fn copied(
    dag: &mut Dag,
    stores: &[Store],
    axis: usize,
    copies: i64,
    stride: i64,
) -> Vec<Store> {
    let index = dag.var(Var::Index(axis));
    let copy = |copy: i64| {
        let moved = dag.offset(index, copy * stride);
        replace(dag, stores, &[(index, moved)])
    };
    (0..copies).flat_map(copy).collect()
}

/// Splits each reduction whose limits differ within a block into the terms that all its cells have,
/// which can then share a loop, and the few before and after.
fn even_out_reductions(
    dag: &mut Dag,
    region: &mut Region,
    roots: &[Id],
    lengths: &[i64],
) -> Vec<Id> {
    let mut corners = Vec::new();
    for (axis, length) in lengths.iter().enumerate() {
        let first = dag.var(if *length > 1 {
            Var::Corner(axis)
        } else {
            Var::Index(axis)
        });
        corners.push((first, dag.offset(first, length - 1)));
    }
    dag.rewrite(roots, |dag, _, id| {
        let Node::Reduce {
            reducer, counter, ..
        } = *dag.node(id)
        else {
            return id;
        };
        let differs = |var: &Var| matches!(var, Var::Index(axis) if lengths[*axis] > 1);
        let outer_counters = dag
            .vars(counter)
            .iter()
            .filter(|var| matches!(var, Var::Counter(_)))
            .count()
            - 1;
        if outer_counters > 0 || !dag.vars(counter).iter().any(differs) {
            return id;
        }
        let (_, start, end) = dag.counter_parts(counter);
        let common_start = region.extreme(dag, start, true, Sweep::of_cells(&corners));
        let common_end = region.extreme(dag, end, false, Sweep::of_cells(&corners));
        let mut total = dag.reduce_between(id, common_start, common_end);
        if common_start != start {
            let stop = dag.binary(BinaryOp::Min, common_start, end);
            let before = dag.reduce_between(id, start, stop);
            total = dag.combine(reducer, before, total);
        }
        if common_end != end {
            let resume = dag.binary(BinaryOp::Max, common_end, common_start);
            let after = dag.reduce_between(id, resume, end);
            total = dag.combine(reducer, total, after);
        }
        total
    })
}
