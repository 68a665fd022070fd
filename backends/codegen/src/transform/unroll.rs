//! Writes reductions out, for targets whose registers cannot be subscripted at run time.

use spaces::program::Reducer;

use crate::expr::{Dag, Id, Node};

/// How the terms are joined.
#[derive(Clone, Copy)]
pub enum Joining {
    /// One after another, which keeps few values alive.
    Chain,
    /// In a balanced tree, which is as shallow as a pipeline can be.
    Tree,
}

/// The roots without those reductions of constant limits that `fit`, given their number of terms and one term.
pub fn unroll_reductions(
    dag: &mut Dag,
    roots: &[Id],
    joining: Joining,
    fit: impl Fn(&Dag, i64, Id) -> bool,
) -> Vec<Id> {
    dag.rewrite(roots, |dag, _, id| {
        let Node::Reduce {
            reducer,
            counter,
            term,
        } = *dag.node(id)
        else {
            return id;
        };
        let (_, start, end) = dag.counter_parts(counter);
        let limits = dag.as_int(start).zip(dag.as_int(end));
        let Some((start, end)) = limits.filter(|(start, end)| fit(dag, end - start, term)) else {
            return id;
        };
        let at = |dag: &mut Dag, place| {
            let place = dag.int(place);
            dag.replace(term, counter, place)
        };
        match joining {
            Joining::Tree if start < end => {
                let terms = Vec::from_iter((start..end).map(|place| at(dag, place)));
                tree(dag, reducer, &terms)
            }
            _ => (start..end).fold(dag.identity(reducer, dag.ty(id)), |total, place| {
                let term = at(dag, place);
                dag.combine(reducer, total, term)
            }),
        }
    })
}

/// Terms joined in a balanced tree.
pub fn tree(dag: &mut Dag, reducer: Reducer, terms: &[Id]) -> Id {
    if let [only] = terms {
        return *only;
    }
    let (left, right) = terms.split_at(terms.len() / 2);
    let (left, right) = (tree(dag, reducer, left), tree(dag, reducer, right));
    dag.combine(reducer, left, right)
}
