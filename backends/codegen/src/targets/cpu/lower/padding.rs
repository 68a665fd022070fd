//! Fields that live in padded memory of our own during a run. The first pass brings each tile's
//! cells in just ahead of its first step, and the last takes them out behind its last.

use spaces::program::{BinaryOp, Source};

use super::Builder;
use super::nest::{shifts, trailing};
use crate::expr::{Area, Dag, Id, Symbol};
use crate::graph::Nest;
use crate::ir::{Block, Buffer, Cells, Function, Mode, Space, Stmt, Transfer, View};
use crate::targets::cpu::schedule::Tiles;

/// The statements before a tile's first step and after its last. The caller's levels become buffers of `function`.
pub fn copies(cx: &mut Builder, nest: &Nest, tiles: &Tiles, function: &mut Function) -> [Block; 2] {
    let (dag, mut inward, mut outward) = (&mut cx.dag, Block::new(), Block::new());
    let (zero, [first, levels]) = (dag.int(0), ["first", "levels"].map(|name| dag.named(name)));
    for (place, stage) in nest.stages.iter().enumerate() {
        for &array in cx
            .whole
            .padded
            .keys()
            .filter(|array| stage.body.writes(**array))
        {
            let (declared, given) = (
                &cx.pipeline.program.arrays[array],
                cx.whole.rings[array].given,
            );
            let view = |source: Source| View::from(source, vec![zero; declared.shape.len()]);
            for age in 1..=given {
                let (callers, level) = (
                    Source::Array {
                        array,
                        age: given + age,
                    },
                    dag.int((given - age) as i64),
                );
                let (name, lengths) = (
                    format!("{}_given{age}", declared.name),
                    declared.shape.iter().map(|extent| *extent as i64),
                );
                function.buffers.insert(
                    callers,
                    Buffer::new(
                        dag,
                        name,
                        declared.element,
                        lengths,
                        Space::slot(array, level),
                    ),
                );

                // Level `age` comes in where a step that far before the first would have made it.
                let before = dag.int(-(age as i64));
                let mut cells = trailing(dag, &shifts(tiles, place, before));
                for (axis, [start, _]) in cells.iter_mut().enumerate() {
                    // The first tile also takes what lies before it.
                    let own = dag.symbol(Symbol::Start(Area::Tile, axis));
                    let is_first = dag.binary_with(BinaryOp::Le, own, 0);
                    *start = dag.select(is_first, zero, *start);
                }
                let (cells, to) = (
                    clipped(dag, cells, &declared.shape),
                    view(Source::Array { array, age }),
                );
                inward.push(Stmt::Copy(Transfer {
                    cells,
                    to,
                    from: view(callers),
                    mode: Mode::AtOnce,
                }));

                let last = dag.offset(levels, -1);
                let cells = trailing(dag, &shifts(tiles, place, last));
                let (cells, from) = (
                    clipped(dag, cells, &declared.shape),
                    view(Source::Array {
                        array,
                        age: age - 1,
                    }),
                );
                let mode = if cx.schedule.stream_stores {
                    Mode::Streaming
                } else {
                    Mode::AtOnce
                };
                outward.push(Stmt::Copy(Transfer {
                    cells,
                    to: view(callers),
                    from,
                    mode,
                }));
            }
        }
    }
    if inward.is_empty() {
        return [inward, outward];
    }
    let (end, steps) = (
        dag.binary(BinaryOp::Add, first, levels),
        dag.symbol(Symbol::Steps),
    );
    let [is_first, is_last] =
        [(first, zero), (end, steps)].map(|(a, b)| dag.binary(BinaryOp::Eq, a, b));
    [
        vec![
            Stmt::Assign(Symbol::Step, first),
            Stmt::when(dag, is_first, inward),
        ],
        vec![Stmt::when(dag, is_last, outward)],
    ]
}

fn clipped(dag: &mut Dag, cells: Vec<[Id; 2]>, shape: &[usize]) -> Cells {
    let clip = |([start, end], extent): ([Id; 2], &usize)| {
        [
            dag.binary_with(BinaryOp::Max, start, 0),
            dag.binary_with(BinaryOp::Min, end, *extent as i64),
        ]
    };
    Cells::Between(
        cells
            .into_iter()
            .zip(shape.iter().chain(std::iter::repeat(&1)))
            .map(clip)
            .collect(),
    )
}
