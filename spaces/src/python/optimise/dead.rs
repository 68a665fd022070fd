//! Removes what no result depends on.

use std::collections::{BTreeMap, BTreeSet};

use crate::lowering::tidy::swept;
use crate::program::Source;
use crate::program::loops::{Block, Stmt};
use crate::program::walk::sources_of;

pub fn pruned(block: &[Stmt]) -> Block {
    let (block, mut needs) = (swept(block).0, BTreeMap::new());
    note_needs(&block, &BTreeSet::new(), &mut needs);
    let mut pending = Vec::from_iter(
        needs
            .keys()
            .copied()
            .filter(|it| matches!(it, Source::Array { .. })),
    );
    let mut live = BTreeSet::new();
    while let Some(source) = pending.pop() {
        live.insert(source);
        pending.extend(needs.remove(&source).unwrap_or_default());
    }
    kept(block, &live)
}

/// `around` is what the limits and conditions around the block read.
fn note_needs(
    block: &[Stmt],
    around: &BTreeSet<Source>,
    needs: &mut BTreeMap<Source, BTreeSet<Source>>,
) {
    for statement in block {
        let mut read = around.clone();
        read.extend(statement.expressions().into_iter().flat_map(sources_of));
        match statement {
            Stmt::Store(store) => needs.entry(store.target).or_default().extend(read),
            _ => statement
                .blocks()
                .into_iter()
                .for_each(|inner| note_needs(inner, &read, needs)),
        }
    }
}

fn kept(mut block: Block, live: &BTreeSet<Source>) -> Block {
    block.retain_mut(|statement| {
        for inner in statement.blocks_mut() {
            *inner = kept(std::mem::take(inner), live);
        }
        match statement {
            Stmt::Store(store) => live.contains(&store.target),
            _ => statement.blocks().iter().any(|inner| !inner.is_empty()),
        }
    });
    block
}
