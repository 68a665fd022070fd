//! Vector folding: a vector holds half as many cells of each of two neighbouring planes.
//!
//! A folded field keeps planes `2 * I` and `2 * I + 1` interleaved cell by cell, in rows of twice the length. A stencil of
//! high order then goes along half as many planes at once. Folded loops count `I`, and the places in such a row. All
//! other code sees the cells of a row two apart.

use spaces::program::{BinaryOp, Source};

use super::layout::Layout;
use crate::expr::{Area, Dag, Id, Span, Symbol, Var};
use crate::ir::{Cells, Store};
use crate::lower::blocks;

/// The stores of a folded loop over `rank` axes, as they address memory.
pub fn in_memory(dag: &mut Dag, layout: &Layout, stores: &[Store], rank: usize) -> Vec<Store> {
    let [pair, place] = [0, rank - 1].map(|axis| dag.var(Var::Index(axis)));
    let [cell, which] = [BinaryOp::FloorDiv, BinaryOp::Mod].map(|op| dag.binary_with(op, place, 2));
    let unfolded = [(pair, dag.sum(&[(pair, 2), (which, 1)], 0)), (place, cell)];
    // Where a whole folded vector is read, its subscripts say so.
    let subscripts = |dag: &mut Dag, source: Source, at: &[Id]| {
        let mut own = layout.subscripts(dag, source, at);
        if let [first, middle @ .., last] = at
            && layout.memories[&source].is_folded()
            && let ((terms, planes), (others, cells)) =
                (dag.linear_parts(*first), dag.linear_parts(*last))
            && terms.len() == 2
            && terms.contains(&(pair, 2))
            && terms.contains(&(which, 1))
            && others == [(cell, 1)]
            && planes % 2 == 0
        {
            (own[0], own[middle.len() + 1]) =
                (dag.offset(pair, planes / 2), dag.offset(place, 2 * cells));
        }
        own
    };
    let stores = blocks::replace(dag, stores, &unfolded);
    let values = dag.replace_reads(&blocks::values(&stores), |dag, read, source, at| {
        let at = subscripts(dag, source, at);
        Some(dag.with_operands(read, &at))
    });
    let mut stores = blocks::with_values(&stores, values);
    for store in &mut stores {
        store.at = subscripts(dag, store.target, &store.at);
    }
    stores
}

/// The limits of a folded loop over a box that starts at an even plane, and has an even number.
pub fn limits(dag: &mut Dag, mut limits: Vec<[Id; 2]>) -> Vec<[Id; 2]> {
    let last = limits.len() - 1;
    limits[0] = limits[0].map(|limit| dag.binary_with(BinaryOp::FloorDiv, limit, 2));
    limits[last] = limits[last].map(|limit| dag.sum(&[(limit, 2)], 0));
    limits
}

/// Cuts `bounds` where the part of the box within them reaches an even plane. At most one plane lies before.
pub fn cut_at_even_plane(dag: &mut Dag, bounds: &[Span]) -> [Cells; 2] {
    let whole = Vec::from_iter(bounds.iter().map(|span| span.limits(dag)));
    let ([start, end], own) = (whole[0], dag.symbol(Symbol::Start(Area::Box, 0)));
    let first = dag.binary(BinaryOp::Max, start, own);
    let parity = dag.binary_with(BinaryOp::Mod, first, 2);
    let even = dag.binary(BinaryOp::Add, first, parity);
    let even = dag.binary(BinaryOp::Min, even, end);
    [[start, even], [even, end]].map(|planes| Cells::Between([&[planes], &whole[1..]].concat()))
}
