//! For the models: how often lowered loops run, with every index half way.

use std::collections::BTreeMap;

use crate::expr::{Dag, Id, Node, Symbol, Var};
use crate::ir::Stmt;
use crate::loops::nest::UNKNOWN_ROUNDS;

/// An integer that may be further from zero comes from data.
const FARTHEST_KNOWN: i64 = 1 << 30;

/// The values of the integers that have been declared so far.
#[derive(Default)]
pub struct Midway(BTreeMap<Symbol, Option<i64>>);

impl Midway {
    /// About how often a statement's blocks run. Statements have to come in the order of the text.
    pub fn rounds(&mut self, dag: &mut Dag, statement: &Stmt) -> f64 {
        match statement {
            Stmt::For(header, _) => {
                let start = header.start.and_then(|start| self.value(dag, start));
                let limits = start.zip(self.value(dag, header.end));
                let middle = limits.map(|(start, end)| start.midpoint(end - 1));
                self.0.insert(Symbol::named(&header.variable), middle);
                let length = limits.map_or(UNKNOWN_ROUNDS, |(start, end)| (end - start) as f64);
                (length / header.step as f64).ceil().max(1.0)
            }
            Stmt::While(..) => UNKNOWN_ROUNDS,
            Stmt::Let(name, value) => {
                let value = self.value(dag, *value);
                self.0.insert(Symbol::named(name), value);
                1.0
            }
            _ => 1.0,
        }
    }

    fn value(&self, dag: &mut Dag, id: Id) -> Option<i64> {
        let folded = dag.rewrite(&[id], |dag, _, node| {
            let Node::Var(Var::Symbol(place)) = *dag.node(node) else {
                return node;
            };
            let (symbol, range) = &dag.symbols()[place];
            let is_known = range.lo > -FARTHEST_KNOWN && range.hi < FARTHEST_KNOWN;
            let declared = self.0.get(symbol).copied().flatten();
            let value = declared.map(|value| value.clamp(range.lo, range.hi.max(range.lo)));
            let value = value.or(is_known.then(|| range.lo.midpoint(range.hi)));
            value.map_or(node, |value| dag.int(value))
        });
        dag.as_int(folded[0])
    }
}
