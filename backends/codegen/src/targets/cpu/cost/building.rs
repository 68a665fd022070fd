//! What compiling a body's loops takes.

use super::loops::Loops;
use super::prices::{Events, Price};
use crate::targets::cpu::shape::Vectors;

pub(super) fn building(own: &Loops) -> Events {
    let (profile, shape) = (own.profile, &own.shape);
    let has_edges = profile.edges.iter().flatten().any(|end| *end > 0);
    let text = profile.operations as f64;
    // The main loop, the ends of its rows, the rows left over, and single cells.
    let main = if shape.is_compact {
        0.0
    } else {
        text * own.copies() * (1.0 + f64::from(shape.shuffle))
    };
    let loops = [
        main,
        if shape.lanes() > 1 {
            text * own.rows()
        } else {
            0.0
        },
        if has_edges || own.rows() > 1.0 {
            text
        } else {
            0.0
        },
        text * if has_edges { 4.0 } else { 1.0 },
    ];
    let functions = 2.0
        + f64::from(loops[2] > 0.0)
        + 2.0 * f64::from(has_edges)
        + own.chunk().map_or(0.0, |_| 3.0);
    let price = if shape.vectors == Vectors::Compiler {
        Price::BuildCompilerOperation
    } else {
        Price::BuildOperation
    };
    vec![
        (Price::BuildFunction, functions),
        (price, loops.iter().sum()),
        (
            Price::BuildSquare,
            loops.iter().map(|text| text * text).sum(),
        ),
    ]
}
