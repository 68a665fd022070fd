//! Making new expressions from old ones.

use std::collections::HashMap;

use spaces::program::Source;

use super::{Dag, Id, Node, Var};

impl Dag {
    /// The same operation on other operands, simplified afresh.
    pub fn with_operands(&mut self, id: Id, new: &[Id]) -> Id {
        let ty = self.ty(id);
        match self.node(id).clone() {
            Node::Int(_) | Node::Float(_) | Node::Var(_) => id,
            Node::Counter { number, .. } => self.counter(number, new[0], new[1]),
            Node::Linear { terms, constant } => {
                let terms: Vec<_> = new
                    .iter()
                    .zip(terms)
                    .map(|(x, term)| (*x, term.1))
                    .collect();
                self.linear(ty, &terms, constant)
            }
            Node::Edge {
                rule,
                actual: Some(_),
                ..
            } => self.edge_within(rule, new[0], new[1]),
            Node::Edge { rule, extent, .. } => self.edge(rule, new[0], extent),
            Node::Read { source, .. } => self.read(ty, source, new.to_vec()),
            Node::Unary(op, _) => self.unary(op, new[0]),
            Node::Binary(op, ..) => self.binary(op, new[0], new[1]),
            Node::Cast(element, _) => self.cast(element, ty, new[0]),
            Node::Select { .. } => self.select(new[0], new[1], new[2]),
            Node::Reduce { reducer, .. } => self.reduce(reducer, new[0], new[1]),
            Node::Shifted { by, .. } => self.shifted(new[0], by),
        }
    }

    /// Rebuilds the roots from the leaves up. `visit` gets each old node and its rebuilt self,
    /// and gives what takes its place.
    pub fn rewrite(
        &mut self,
        roots: &[Id],
        mut visit: impl FnMut(&mut Self, Id, Id) -> Id,
    ) -> Vec<Id> {
        let mut new: HashMap<Id, Id> = HashMap::new();
        for old in self.reachable(roots) {
            let operands = self.node(old).operands();
            let renewed: Vec<Id> = operands.iter().map(|x| new[x]).collect();
            let rebuilt = if renewed == operands {
                old
            } else {
                self.with_operands(old, &renewed)
            };
            let replacement = visit(self, old, rebuilt);
            new.insert(old, replacement);
        }
        roots.iter().map(|root| new[root]).collect()
    }

    /// Replaces each pair's first node by its second, all at once.
    pub fn replace_all(&mut self, roots: &[Id], pairs: &[(Id, Id)]) -> Vec<Id> {
        self.rewrite(roots, |_, old, rebuilt| {
            let pair = pairs.iter().find(|pair| pair.0 == old);
            pair.map_or(rebuilt, |pair| pair.1)
        })
    }

    pub fn replace(&mut self, root: Id, from: Id, to: Id) -> Id {
        self.replace_all(&[root], &[(from, to)])[0]
    }

    /// A formula's value at the cell `at`.
    pub fn at(&mut self, formula: Id, at: &[Id]) -> Id {
        let pairs: Vec<_> = self
            .indices(at.len())
            .into_iter()
            .zip(at.iter().copied())
            .collect();
        self.replace_all(&[formula], &pairs)[0]
    }

    /// The roots' values where `var` is greater by `by`.
    pub fn moved(&mut self, roots: &[Id], var: Var, by: i64) -> Vec<Id> {
        let from = self.var(var);
        let to = self.offset(from, by);
        self.replace_all(roots, &[(from, to)])
    }

    /// Replaces the reads for which `visit` has something else.
    pub fn replace_reads(
        &mut self,
        roots: &[Id],
        mut visit: impl FnMut(&mut Self, Id, Source, &[Id]) -> Option<Id>,
    ) -> Vec<Id> {
        self.rewrite(roots, |dag, old, rebuilt| {
            match (dag.node(old), dag.node(rebuilt).clone()) {
                (Node::Read { .. }, Node::Read { source, at }) => {
                    visit(dag, rebuilt, source, &at).unwrap_or(rebuilt)
                }
                _ => rebuilt,
            }
        })
    }

    /// A reduction's terms from `start` up to `end` alone.
    pub fn reduce_between(&mut self, reduction: Id, start: Id, end: Id) -> Id {
        let Node::Reduce {
            reducer,
            counter,
            term,
        } = *self.node(reduction)
        else {
            unreachable!("only a reduction has terms");
        };
        let narrower = self.counter(self.counter_parts(counter).0, start, end);
        let term = self.replace(term, counter, narrower);
        self.reduce(reducer, narrower, term)
    }
}
