//! Fields that live in padded memory of our own during a run. The first pass brings each tile's
//! cells in just ahead of its first step, and the last takes them out behind its last.

use itertools::Itertools;
use spaces::program::{BinaryOp, Source};

use super::body::{BodyPlan, Extras, cover};
use super::contraction::whole;
use super::layout::Layout;
use super::nest::{call_on_share, shifts};
use super::{BOX, Builder, of_a_box};
use crate::expr::Symbol;
use crate::graph::{Body, Nest};
use crate::ir::{Block, Hint, Mode, Stmt, Store, Transfer, View};
use crate::targets::cpu::tiles::Tiles;

/// The statements before a tile's first step and after its last.
pub fn copies(cx: &mut Builder, nest: &Nest, tiles: &Tiles) -> [Block; 2] {
    let (mut inward, mut outward) = (Block::new(), Block::new());
    let [first, levels] = ["first", "levels"].map(|name| cx.dag.named(name));
    let homes = &cx.schedule.variant.homes;
    for (place, stage) in nest.stages.iter().enumerate() {
        let own = cx
            .whole
            .padded
            .keys()
            .copied()
            .filter(|array| stage.body.writes(*array));
        for planes in own
            .collect_vec()
            .chunk_by(|a, b| homes[*a].array == homes[*b].array)
        {
            let given = cx.whole.rings[homes[planes[0]].array].given;
            for age in 1..=given {
                let mut layout = cx.whole.clone();
                let at_age = |array: &usize, age| Source::Array { array: *array, age };
                let callers = planes.iter().map(|array| {
                    layout.add_callers_level(&mut cx.dag, cx.schedule, *array, given - age)
                });
                let callers = callers.collect_vec();

                // Level `age` comes in where a step that far before the first would have made it.
                let pairs = planes
                    .iter()
                    .map(|array| at_age(array, age))
                    .zip(callers.iter().copied());
                let function = copy(cx, &stage.body, &layout, &pairs.collect_vec(), Mode::AtOnce);
                let before = cx.dag.int(-(age as i64));
                inward.push(call_on_share(
                    cx,
                    nest,
                    shifts(tiles, place, before),
                    &function,
                ));

                let pairs = callers
                    .into_iter()
                    .zip(planes.iter().map(|array| at_age(array, age - 1)));
                let mode = if cx.schedule.stream_stores {
                    Mode::Streaming
                } else {
                    Mode::AtOnce
                };
                let function = copy(cx, &stage.body, &layout, &pairs.collect_vec(), mode);
                let last = cx.dag.offset(levels, -1);
                outward.push(call_on_share(
                    cx,
                    nest,
                    shifts(tiles, place, last),
                    &function,
                ));
            }
        }
    }
    if inward.is_empty() {
        return [inward, outward];
    }
    let dag = &mut cx.dag;
    let (zero, end, steps) = (
        dag.int(0),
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

/// Defines a function that copies a box, for each pair to its first from its second. `writer` computes those cells.
fn copy(
    cx: &mut Builder,
    writer: &Body,
    layout: &Layout,
    pairs: &[(Source, Source)],
    mode: Mode,
) -> String {
    let name = format!("{}_copy", layout.memories[&pairs[0].0].name);
    let mut code = vec![Stmt::Clip(cx.cells(&writer.domain))];
    if let [(to, from)] = *pairs
        && !cx.schedule.is_folded
    {
        let origins = vec![cx.dag.int(0); writer.rank()];
        let [to, from] = [to, from].map(|source| View::from(source, origins.clone()));
        code.push(Stmt::Copy(Transfer {
            cells: BOX,
            to,
            from,
            mode,
        }));
    } else {
        // One loop takes all the planes, since they share the caller's cache lines.
        let at = cx.dag.indices(writer.rank());
        let store = |(to, from): &(Source, Source)| {
            let ty = layout.memories[from].element.promoted();
            Store::new(*to, at.clone(), cx.dag.read(ty, *from, at.clone()))
        };
        let stores = pairs.iter().map(store).collect_vec();
        let body = Body {
            name: name.clone(),
            computed: writer.domain.clone(),
            ..writer.clone()
        };
        let mut tiling = cx.schedule.tiling(writer);
        tiling.is_folded &= layout.memories[&pairs[0].0].is_folded();
        tiling.block.fill(1);
        tiling.block[0] += i64::from(tiling.is_folded);
        let body_plan = BodyPlan {
            body: &body,
            tiling: &tiling,
            layout,
            extras: Extras {
                stream_stores: mode == Mode::Streaming,
                ..Extras::default()
            },
        };
        code.extend(cover(cx, &body_plan, &whole(&body), &stores, None));
        code.extend((mode == Mode::Streaming).then_some(Stmt::Hint(None, Hint::DrainStores)));
    }
    cx.define(&name, of_a_box(code), Some(layout), &[])
}
