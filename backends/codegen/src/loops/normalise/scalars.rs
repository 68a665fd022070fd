//! Privatisation of scalars, by their liveness.

use std::collections::BTreeSet;

use spaces::program::loops::{self, Stmt};
use spaces::program::{Program, Source};

use super::{Private, function};
use crate::loops::syntax;

type Scalars = BTreeSet<Source>;

/// Gives a loop its own copy of each scalar that every round assigns before reading, and that nothing reads afterwards.
/// `live` are those that may be read after the block.
pub fn privatise(
    program: &mut Program,
    block: &mut [Stmt],
    mut live: Scalars,
    private: &mut Private,
) {
    for statement in block.iter_mut().rev() {
        let flow = Flow::of(std::slice::from_ref(statement));
        let is_loop = matches!(statement, Stmt::For { .. } | Stmt::While { .. });
        let mut live_inside = live.clone();
        live_inside.extend(flow.exposed.iter().filter(|_| is_loop));
        for inner in statement.blocks_mut() {
            privatise(program, inner, live_inside.clone(), private);
        }
        if let Stmt::For { index, body, .. } = statement {
            for old in loops::written(body).difference(&live_inside) {
                if let Source::Temporary(local) = *old
                    && program.declaration(*old).2.is_empty()
                    && !private.contains_key(old)
                {
                    let locals = &mut function(program).locals;
                    let new = Source::Temporary(locals.len());
                    locals.push(locals[local].clone());
                    syntax::rename(body, *old, new);
                    private.insert(new, *index);
                }
            }
        }
        live = &(&live - &flow.assigned) | &flow.exposed;
    }
}

#[derive(Default)]
struct Flow {
    /// Those that may be read before they are assigned.
    exposed: Scalars,
    /// Those that are surely assigned.
    assigned: Scalars,
}

impl Flow {
    fn of(block: &[Stmt]) -> Self {
        let mut flow = Self::default();
        for statement in block {
            let inner = Vec::from_iter(statement.blocks().into_iter().map(|block| Self::of(block)));
            let reads = statement
                .expressions()
                .into_iter()
                .flat_map(syntax::sources_of);
            let reads = reads.chain(inner.iter().flat_map(|inner| inner.exposed.iter().copied()));
            flow.exposed
                .extend(reads.filter(|read| !flow.assigned.contains(read)));
            match (statement, &inner[..]) {
                (Stmt::Store(store), _) if store.at.is_empty() => {
                    _ = flow.assigned.insert(store.target)
                }
                (Stmt::If { .. }, [then, otherwise]) => {
                    flow.assigned.extend(&then.assigned & &otherwise.assigned)
                }
                _ => {}
            }
        }
        flow
    }
}
