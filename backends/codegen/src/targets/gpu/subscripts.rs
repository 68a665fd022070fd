//! Questions about subscripts and reductions that several kinds of kernel ask.

use crate::analysis::access::guarded_index;
use crate::expr::{Dag, Id, Node, Span};
use crate::graph::{Body, Piece, PieceKind, pieces};

/// A subscript without the clamps that only keep a read safe. Every read is clamped afresh as it is printed.
pub fn unguarded(dag: &mut Dag, subscript: Id) -> Id {
    match *dag.node(subscript) {
        _ if let Some(index) = guarded_index(dag, subscript) => index,
        Node::Linear { .. } => {
            let terms: Vec<Id> = dag
                .node(subscript)
                .operands()
                .into_iter()
                .map(|term| unguarded(dag, term))
                .collect();
            dag.with_operands(subscript, &terms)
        }
        _ => subscript,
    }
}

/// The largest box of a body's cells in which no test of indices is left to settle.
pub fn interior(dag: &mut Dag, body: &Body, steps: Span) -> Vec<Span> {
    let pieces = pieces(dag, body, steps);
    let largest = Piece::largest(&pieces, PieceKind::Interior(0));
    largest.map_or_else(|| body.computed.clone(), |piece| piece.bounds.clone())
}

pub fn overlap(a: Span, b: Span) -> Span {
    Span::new(a.lo.max(b.lo), a.hi.min(b.hi))
}

/// Every cell of a box with these lengths, the last axis fastest.
pub fn positions(lengths: &[i64]) -> Vec<Vec<i64>> {
    lengths.iter().fold(vec![Vec::new()], |outer, length| {
        let extend = |start: &Vec<i64>| {
            (0..*length)
                .map(|last| [start, &[last][..]].concat())
                .collect::<Vec<_>>()
        };
        outer.iter().flat_map(extend).collect()
    })
}
