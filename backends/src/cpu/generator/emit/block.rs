//! Register blocks: the expressions for several neighbouring cells at once.

use spaces::program::{BinaryOp, Source, UnaryOp};

use crate::ir::{Dag, Id, Node, Region, Var};

/// One value and the cell that it goes to.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Store {
    pub target: Source,
    pub at: Vec<Id>,
    pub value: Id,
}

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
    let mut block = with_values(stores, evened);
    for axis in (0..copies.len()).rev() {
        let index = dag.var(Var::Index(axis));
        let copy = |copy: i64| {
            let moved = dag.offset(index, copy * stride(axis));
            replace(dag, &block, &[(index, moved)])
        };
        block = (0..copies[axis]).flat_map(copy).collect();
    }
    block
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
        let common_start = extreme(dag, region, start, true, &corners);
        let common_end = extreme(dag, region, end, false, &corners);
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

/// An expression that `id` never exceeds (or, if not `upper`, never falls below) in the box whose
/// first and last cell along each axis are `corners`.
pub fn extreme(
    dag: &mut Dag,
    region: &mut Region,
    id: Id,
    upper: bool,
    corners: &[(Id, Id)],
) -> Id {
    if !dag.vars(id).iter().any(|var| matches!(var, Var::Index(_))) {
        return id;
    }
    let directions: Vec<bool> = match dag.node(id) {
        Node::Var(Var::Index(axis)) => {
            return if upper {
                corners[*axis].1
            } else {
                corners[*axis].0
            };
        }
        Node::Linear { terms, .. } => terms.iter().map(|term| upper == (term.1 > 0)).collect(),
        Node::Binary(BinaryOp::Min | BinaryOp::Max | BinaryOp::And | BinaryOp::Or, ..) => {
            vec![upper; 2]
        }
        Node::Binary(op @ (BinaryOp::Ge | BinaryOp::Le), a, _) if !dag.ty(*a).is_float() => vec![
            upper == (*op == BinaryOp::Ge),
            upper == (*op == BinaryOp::Le),
        ],
        Node::Unary(UnaryOp::Not, _) => vec![!upper],
        Node::Binary(BinaryOp::FloorDiv, _, divisor)
            if dag.as_int(*divisor).is_some_and(|d| d > 0) =>
        {
            vec![upper; 2]
        }
        _ => {
            let span = region.range(dag, id);
            return dag.int(if upper { span.hi } else { span.lo });
        }
    };
    let operands = dag.node(id).operands().into_iter().zip(directions);
    let operands: Vec<Id> = operands
        .map(|(x, upper)| extreme(dag, region, x, upper, corners))
        .collect();
    dag.with_operands(id, &operands)
}
