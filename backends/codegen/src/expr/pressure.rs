//! The order in which a register block's operations run, chosen to keep few vectors alive.
//!
//! Compilers for x86 keep the order that they are given, and spill whatever does not fit.

use std::collections::{HashMap, HashSet};

use super::{Dag, Id, Node, Traversal, Var};

/// Operations in the order to run them, and the most values alive at once.
pub(crate) struct Order {
    pub operations: Vec<Id>,
    pub pressure: usize,
}

/// Finishes one result before it starts the next. This reads best, but keeps every shared load waiting.
pub(crate) fn result_by_result(dag: &Dag, roots: &[Id]) -> Order {
    fn visit(dag: &Dag, id: Id, seen: &mut HashSet<Id>, operations: &mut Vec<Id>) {
        if dag.depends(id, Var::Lanes) && seen.insert(id) {
            inputs(dag, id)
                .into_iter()
                .for_each(|input| visit(dag, input, seen, operations));
            operations.push(id);
        }
    }
    let (mut seen, mut operations) = (HashSet::new(), Vec::new());
    roots
        .iter()
        .for_each(|root| visit(dag, *root, &mut seen, &mut operations));
    Order::of(dag, operations, roots)
}

/// Goes through memory once, and does whatever each load makes possible. Only the running sums wait.
pub(crate) fn load_by_load(dag: &Dag, roots: &[Id], first: &Order, traversal: &Traversal) -> Order {
    let mut ready_at: HashMap<Id, Vec<i64>> = HashMap::new();
    for id in &first.operations {
        let place = match dag.node(*id) {
            Node::Read { at, .. } => traversal.key(&Vec::from_iter(
                at.iter().map(|subscript| dag.linear_parts(*subscript).1),
            )),
            _ => inputs(dag, *id)
                .iter()
                .map(|input| ready_at[input].clone())
                .max()
                .unwrap_or_default(),
        };
        ready_at.insert(*id, place);
    }
    let mut operations = first.operations.clone();
    operations.sort_by_key(|id| &ready_at[id]);
    Order::of(dag, operations, roots)
}

impl Order {
    fn of(dag: &Dag, operations: Vec<Id>, roots: &[Id]) -> Self {
        let mut last_use: HashMap<Id, usize> = HashMap::new();
        for (time, id) in operations.iter().enumerate() {
            last_use.extend(inputs(dag, *id).into_iter().map(|input| (input, time)));
        }
        last_use.extend(roots.iter().map(|root| (*root, operations.len())));
        let mut endings = vec![0; operations.len() + 1];
        let (mut alive, mut pressure) = (0, 0);
        for (time, id) in operations.iter().enumerate() {
            endings[last_use[id]] += 1;
            alive = alive + 1 - endings[time];
            pressure = pressure.max(alive);
        }
        Self {
            operations,
            pressure,
        }
    }
}

/// The vectors that an operation takes.
fn inputs(dag: &Dag, id: Id) -> Vec<Id> {
    match dag.node(id) {
        Node::Read { .. } | Node::Shifted { .. } | Node::Reduce { .. } | Node::Edge { .. } => {
            Vec::new()
        }
        node => node
            .operands()
            .into_iter()
            .filter(|x| dag.depends(*x, Var::Lanes))
            .collect(),
    }
}
