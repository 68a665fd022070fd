//! Sizes that are left to run time: the layouts that follow from them.

use spaces::program::{BinaryOp, Source, Type};

use super::Builder;
use super::memory::{AxisMap, cells_per_line};
use crate::expr::{Corners, Id, Region};

/// Names the sizes, and gives the whole buffers their lengths.
pub fn take_in_sizes(cx: &mut Builder) {
    for (place, size) in cx
        .pipeline
        .program
        .dynamic
        .iter()
        .flat_map(|dynamic| &dynamic.sizes)
        .enumerate()
    {
        cx.dag.rename_size(place, cx.names.claim(&size.name));
    }
    let sources: Vec<Source> = cx.whole.memories.keys().copied().collect();
    for source in sources {
        let Some(cells) = symbolic_cells(cx, source) else {
            continue;
        };
        let mut memory = cx.whole.memories[&source].clone();
        for (axis, (mut first, last)) in cells.iter().copied().enumerate() {
            let mut length = cx.dag.linear(Type::I32, &[(last, 1), (first, -1)], 1);
            if let Source::Temporary(number) = source {
                let line = cells_per_line(memory.element);
                let tuned = cx.graph.buffers.temporary(number).symbolic.as_ref();
                if axis + 1 == cells.len()
                    && tuned.is_some_and(|symbolic| symbolic.tuned[axis] >= 8 * line)
                {
                    (first, length) = padded(cx, first, last, line);
                }
                let one = cx.dag.int(1);
                length = Region::of_sizes().outermost(&mut cx.dag, length, one, true);
            }
            memory.axes[axis].0 = AxisMap::FromSize(first);
            memory.axes[axis].1 = cx.dag.as_int(length).unwrap_or(memory.axes[axis].1);
            memory.dynamic.push(length);
        }
        cx.whole.memories.insert(source, memory);
    }
}

/// The first cell and the length of a row, laid out as `padded_row` does.
fn padded(cx: &mut Builder, first: Id, last: Id, line: i64) -> (Id, Id) {
    let dag = &mut cx.dag;
    let [first, last] = [first, last].map(|cell| dag.binary_with(BinaryOp::FloorDiv, cell, line));
    let lines = dag.linear(Type::I32, &[(last, 1), (first, -1)], 1);
    let pairs = dag.binary_with(BinaryOp::FloorDiv, lines, 2);
    (
        dag.linear(Type::I32, &[(first, line)], 0),
        dag.linear(Type::I32, &[(pairs, 2 * line)], line),
    )
}

/// The cells of an array or a stored temporary. `None` at fixed sizes.
pub fn symbolic_cells(cx: &mut Builder, source: Source) -> Option<Corners> {
    match source {
        Source::Array { array, .. } => {
            let extents = cx.pipeline.measures.as_ref()?.shapes[array].iter();
            Some(extents.map(|extent| cx.dag.axis(*extent)).collect())
        }
        Source::Temporary(number) if cx.whole.memories.contains_key(&source) => {
            Some(cx.graph.buffers.temporary(number).symbolic.clone()?.domain)
        }
        _ => None,
    }
}

/// Whether a whole buffer has the cell `at` wherever `region` is.
pub fn holds_exactly(cx: &mut Builder, cells: &Corners, at: &[Id], region: &mut Region) -> bool {
    at.iter().zip(cells).all(|(subscript, (first, last))| {
        let rooms = [(*subscript, *first), (*last, *subscript)];
        cx.dag.ty(*subscript) == Type::I32
            && rooms.into_iter().all(|(a, b)| {
                let room = cx.dag.binary(BinaryOp::Sub, a, b);
                region.range(&mut cx.dag, room).lo >= 0
            })
    })
}
