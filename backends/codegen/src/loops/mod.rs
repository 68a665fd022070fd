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

use std::collections::BTreeMap;
use std::sync::{Arc, OnceLock};

use spaces::affine::{Context, Reader, Symbol, System};
use spaces::program::Program;
use spaces::program::loops::Stmt;

use crate::memo::Memo;
use nest::Nest;
pub use normalise::Private;
use schedule::{Policy, Schedule};

/// The first symbol for the quotients in the limits and conditions around a nest.
const OUTER_QUOTIENTS: Symbol = 1 << 30;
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
    /// The same exactly, as a union.
    reached: Vec<System>,
    /// The outermost counted loop around it, or itself.
    root: Symbol,
    nest: OnceLock<Option<Nest>>,
}

impl LoopAnalysis {
    pub fn new(given: &Program) -> Self {
        let mut program = normalise::simplified(given);
        normalise::split(&mut program);
        let private = normalise::privatise(&mut program);
        Self::of(program, private)
    }

    fn of(program: Program, private: Private) -> Self {
        let mut loops = BTreeMap::new();
        let mut reader = Reader::new(&program, &|_| false);
        reader.next_symbol = OUTER_QUOTIENTS;
        find_loops(
            &mut reader,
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
            reached,
            nest,
            ..
        } = &self.loops[&index];
        let analyse = || {
            let mut nest = Nest::new(&self.program, &self.private, statement, outer)?;
            nest.dependences.retain(|one| {
                reached
                    .iter()
                    .any(|part| one.narrowed(part.constraints.clone()).is_some())
            });
            Some(nest)
        };
        nest.get_or_init(analyse).as_ref()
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

/// `reader` gives quotients symbols that no nest has.
fn find_loops(
    reader: &mut Reader,
    block: &[Stmt],
    context: &Context,
    root: Option<Symbol>,
    found: &mut BTreeMap<Symbol, Site>,
) {
    for statement in block {
        let mut root = root;
        if let Stmt::For { index, .. } = statement {
            let (reached, root) = (context.parts.clone(), *root.get_or_insert(*index));
            let shadows = Vec::from_iter(
                reached
                    .iter()
                    .map(|part| part.projected(|symbol| reader.is_index(symbol))),
            );
            let shared = shadows
                .iter()
                .take(1)
                .flat_map(|first| &first.constraints)
                .filter(|one| shadows.iter().all(|shadow| shadow.implies(one)));
            let outer = System::default().and(shared.cloned());
            found.insert(
                *index,
                Site {
                    statement: statement.clone(),
                    outer,
                    reached,
                    root,
                    nest: OnceLock::new(),
                },
            );
        }
        for (body, context) in statement
            .blocks()
            .into_iter()
            .zip(normalise::contexts(reader, statement, context))
        {
            find_loops(reader, body, &context, root, found);
        }
    }
}
