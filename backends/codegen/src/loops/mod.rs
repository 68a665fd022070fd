//! Loop programs: from the user's own function to loops that run in another order.
//!
//! A target makes one [`LoopAnalysis`]. For a configuration, it answers [`lower::Planner`] for each loop, usually with
//! [`LoopAnalysis::schedule`] and [`scan::scan`], and [`lower::Lowering`] turns the program into the IR. With
//! [`lower::Plain`] for a planner, every loop stays as it is.

mod dependences;
pub mod describe;
pub mod formulas;
pub mod lower;
pub mod nest;
mod normalise;
pub mod scan;
pub mod schedule;
pub mod syntax;
#[cfg(test)]
mod tests;

use std::collections::BTreeMap;
use std::sync::{Arc, OnceLock};

use spaces::affine::{Context, Symbol, System};
use spaces::program::Program;
use spaces::program::loops::Stmt;

use crate::memo::Memo;
use nest::Nest;
pub use normalise::Private;
use schedule::{Policy, Schedule};

const SCHEDULES_KEPT: usize = 2000;

/// A loop program, normalised, with what has been found out about its loops.
pub struct LoopAnalysis {
    /// Its arrays are the caller's, but may have other shapes.
    pub program: Program,
    pub private: Private,
    /// By index.
    loops: BTreeMap<Symbol, Site>,
    schedules: Memo<(Symbol, Policy), Option<Schedule>>,
}

struct Site {
    statement: Stmt,
    /// What is known of the indices around it.
    outer: System,
    /// The outermost counted loop around it, or itself.
    root: Symbol,
    nest: OnceLock<Option<Nest>>,
}

impl LoopAnalysis {
    pub fn new(given: &Program) -> Self {
        let mut program = normalise::simplified(given);
        let private = normalise::loosen(&mut program);
        Self::of(program, private)
    }

    fn of(program: Program, private: Private) -> Self {
        let mut loops = BTreeMap::new();
        find_loops(
            &program,
            &program.function().body,
            &Context::default(),
            None,
            &mut loops,
        );
        Self {
            program,
            private,
            loops,
            schedules: Memo::new(SCHEDULES_KEPT),
        }
    }

    /// The indices of the loops that no other counted loop holds, in the order of the text.
    pub fn roots(&self) -> Vec<Symbol> {
        let mut roots = Vec::new();
        self.program.function().walk(|statement| {
            if let Stmt::For { index, .. } = statement
                && self.root(*index) == *index
            {
                roots.push(*index);
            }
        });
        roots
    }

    pub fn root(&self, index: Symbol) -> Symbol {
        self.loops[&index].root
    }

    pub fn statement(&self, index: Symbol) -> &Stmt {
        &self.loops[&index].statement
    }

    /// The loop of an index with all inside it, unless that is too large to analyse.
    pub fn nest(&self, index: Symbol) -> Option<&Nest> {
        let Site {
            statement,
            outer,
            nest,
            ..
        } = &self.loops[&index];
        nest.get_or_init(|| Nest::new(&self.program, &self.private, statement, outer))
            .as_ref()
    }

    /// `None` where the loop has to stay outermost. The loops inside it may then have schedules of their own.
    pub fn schedule(&self, index: Symbol, policy: &Policy) -> Arc<Option<Schedule>> {
        let make = || {
            Ok(self
                .nest(index)
                .and_then(|nest| schedule::schedule(&self.program, nest, policy)))
        };
        self.schedules
            .get((index, policy.clone()), make)
            .unwrap_or_default()
    }
}

fn find_loops(
    program: &Program,
    block: &[Stmt],
    context: &Context,
    root: Option<Symbol>,
    found: &mut BTreeMap<Symbol, Site>,
) {
    for statement in block {
        let mut root = root;
        if let Stmt::For { index, .. } = statement {
            let (outer, root) = (context.parts[0].clone(), *root.get_or_insert(*index));
            found.insert(
                *index,
                Site {
                    statement: statement.clone(),
                    outer,
                    root,
                    nest: OnceLock::new(),
                },
            );
        }
        let contexts = normalise::outer_contexts(program, statement, context);
        for (body, context) in statement.blocks().into_iter().zip(contexts) {
            find_loops(program, body, &context, root, found);
        }
    }
}
