//! One loop nest: what a tile does, and how the threads share the tiles.

use std::collections::BTreeMap;

use spaces::program::{BinaryOp, Source};

use super::body::Extras;
use super::{Builder, call_on, padding, stage, trimming};
use crate::expr::{Area, Dag, Id, Span, Symbol, hull};
use crate::graph::{Nest, Stage};
use crate::ir::{
    Argument, Block, Call, Cells, Cover, Function, Grid, Hint, Loop, Parameter, Sharing, Stmt,
    TileAxis, Tiling,
};
use crate::targets::cpu::tiles::Tiles;

const TILE: Cells = Cells::Area(Area::Tile);

/// Runs a nest for the steps between two limits, carrying `depth` in each tile.
pub fn launch(cx: &mut Builder, nest: &Nest, depth: i64, steps: [Id; 2]) -> Stmt {
    let tiles = Tiles::of(cx.schedule, nest, depth);
    let function = tile_function(cx, nest, &tiles);
    let (lengths, dag, mut axes) = (lengths(&mut cx.dag, nest), &mut cx.dag, Vec::new());
    for (number, axis) in tiles.axes.iter().enumerate() {
        let (mut start, mut count) = (dag.int(nest.bounds[number].lo), dag.int(axis.count));
        if let Some(symbolic) = nest
            .symbolic
            .as_ref()
            .filter(|symbolic| !symbolic.is_fixed(dag, number))
        {
            // The last tile is clipped. Dividing the negative rounds up.
            let before_last = dag.sum(&[(lengths[number], -1)], axis.last_size - axis.overrun);
            let before_last = dag.binary_with(BinaryOp::Min, before_last, 0);
            let others = dag.binary_with(BinaryOp::FloorDiv, before_last, axis.size);
            (start, count) = (symbolic.domain[number].0, dag.sum(&[(others, -1)], 1));
        }
        axes.push(TileAxis {
            start,
            count,
            size: axis.size,
            last_size: axis.last_size,
            carries: axis.skew.carries,
            lead: axis.lead,
        });
    }
    let sharing = match cx.pipeline.program.steps.is_some() || cx.schedule.is_plain {
        _ if tiles.is_pipelined() => Sharing::Pipeline,
        true => Sharing::Static,
        false => Sharing::Dynamic,
    };
    Stmt::Launch(
        Call::new(&function, steps.map(Argument::Integer)),
        Grid::Tiles(Tiling {
            depth,
            axes,
            order: tiles.order,
            sharing,
        }),
    )
}

fn lengths(dag: &mut Dag, nest: &Nest) -> Vec<Id> {
    match &nest.symbolic {
        Some(symbolic) => symbolic
            .domain
            .iter()
            .map(|(first, last)| dag.sum(&[(*last, 1), (*first, -1)], 1))
            .collect(),
        None => dag.counts(nest.bounds.iter().map(|span| span.len())),
    }
}

fn tile_function(cx: &mut Builder, nest: &Nest, tiles: &Tiles) -> String {
    let lengths: Vec<i64> = tiles.axes.iter().map(|axis| axis.last_size).collect();
    let prefetch = cx.schedule.prefetch > 0 && tiles.is_pipelined();
    let mut body = if prefetch {
        queue_next_tile(cx, nest, tiles)
    } else {
        Block::new()
    };
    let [first, level, levels] = ["first", "level", "levels"].map(|name| cx.dag.named(name));
    let mut step = vec![Stmt::Assign(
        Symbol::Step,
        cx.dag.binary(BinaryOp::Add, first, level),
    )];
    let mut streams = false;
    cx.stage_functions.clear();
    for (place, stage) in nest.stages.iter().enumerate() {
        let strip = cx
            .schedule
            .strip(stage, &lengths)
            .filter(|_| cx.schedule.prefetch > 0 && !prefetch);
        let before_strip =
            strip.map_or(Block::new(), |rows| queue_next_strip(cx, nest, place, rows));
        let stream_stores =
            cx.schedule.stream_stores && tiles.depth == 1 && is_only_written(cx, nest, stage);
        streams |= stream_stores;
        let extras = Extras {
            prefetch: prefetch || strip.is_some(),
            stream_stores,
            lanes: None,
            has_whole_rows: tiles.axes.len() > 1
                && tiles
                    .axes
                    .last()
                    .is_some_and(|axis| axis.count == 1 && axis.trail == 0),
        };
        let function = stage::function(cx, stage, &lengths, extras, before_strip);
        let needed = match tiles.depth {
            1 => function.clone(),
            _ => trimming::trimmed(cx, nest, stage, &function),
        };
        let call = call_on_share(cx, nest, shifts(tiles, place, level), &needed);
        cx.stage_functions.push(function);
        if stage.last_step_only {
            let [now, steps] = [Symbol::Step, Symbol::Steps].map(|symbol| cx.dag.symbol(symbol));
            let next = cx.dag.offset(now, 1);
            step.push(Stmt::Comment(
                "Nothing reads this, so only the last step's result matters.".into(),
            ));
            step.push(Stmt::If(
                cx.dag.binary(BinaryOp::Eq, next, steps),
                vec![call],
                Block::new(),
            ));
        } else {
            step.push(call);
        }
    }
    let [inward, outward] = padding::copies(cx, nest, tiles);
    body.extend(inward);
    body.push(Loop::new("level", [cx.dag.int(0), levels]).around(step));
    body.extend(outward);
    body.extend(streams.then_some(Stmt::Hint(None, Hint::DrainStores)));
    let name = &nest.stages.last().expect("a nest has a stage").body.name;
    cx.define(
        &format!("{name}_tile"),
        Function {
            parameters: tile_parameters(),
            body,
            ..Function::default()
        },
        None,
        &[],
    )
}

/// Of a function that is launched for tiles.
pub fn tile_parameters() -> Vec<Parameter> {
    let steps = ["first", "levels"].map(|name| Parameter::Integer(name.into()));
    [Parameter::Cells(Area::Tile)]
        .into_iter()
        .chain(steps)
        .collect()
}

/// How far a stage trails its tile along each axis, at a level of the pass: a term with its factor, and a constant.
pub fn shifts(tiles: &Tiles, stage: usize, level: Id) -> Vec<((Id, i64), i64)> {
    tiles
        .axes
        .iter()
        .map(|axis| {
            (
                (level, axis.skew.per_step),
                axis.skew.lags[stage] + tiles.head_start * axis.skew.per_step,
            )
        })
        .collect()
}

/// The tile, moved back so that what its cells read is ready.
fn trailing(dag: &mut Dag, shifts: &[((Id, i64), i64)]) -> Vec<[Id; 2]> {
    let moved = |(axis, ((level, per_step), lag)): (usize, &((Id, i64), i64))| {
        Area::Tile
            .limits(dag, axis)
            .map(|limit| dag.sum(&[(limit, 1), (*level, -per_step)], -lag))
    };
    shifts.iter().enumerate().map(moved).collect()
}

pub fn call_on_share(
    cx: &mut Builder,
    nest: &Nest,
    shifts: Vec<((Id, i64), i64)>,
    function: &str,
) -> Stmt {
    let (dag, wraps) = (&mut cx.dag, |axis: usize| {
        cx.pipeline.wraps(shifts.len(), axis)
    });
    if shifts
        .iter()
        .all(|((_, per_step), lag)| *per_step == 0 && *lag == 0)
    {
        return call_on(function, TILE).whole();
    }
    if !(0..shifts.len()).any(wraps) {
        return call_on(function, Cells::Between(trailing(dag, &shifts))).whole();
    }
    let periods = lengths(dag, nest)
        .into_iter()
        .enumerate()
        .map(|(axis, length)| if wraps(axis) { length } else { dag.int(0) })
        .collect();
    let shifts = shifts
        .iter()
        .map(|(term, lag)| dag.sum(&[*term], *lag))
        .collect();
    Stmt::Call(call_on(function, TILE), Cover::Around { shifts, periods })
}

/// Queues the rows that the next tile of the column will be the first to touch.
fn queue_next_tile(cx: &mut Builder, nest: &Nest, tiles: &Tiles) -> Block {
    let inner = *tiles.order.last().expect("a pipelined nest has an axis");
    let written = nest.stages.iter().flat_map(|stage| &stage.body.outputs);
    let cell = vec![Span::point(0); nest.bounds.len()];
    let mut touched = footprints(nest, |_| true);
    for output in written.filter(|output| output.at.len() == cell.len()) {
        touched.entry(output.target).or_insert_with(|| cell.clone());
    }
    let now = Stmt::Assign(Symbol::Step, cx.dag.named("first"));
    let queueing = queue_rows(cx, touched, |dag, axis, offsets| {
        let [start, end] = Area::Tile.limits(dag, axis);
        match axis == inner {
            true => [
                dag.offset(end, offsets.hi),
                dag.offset(end, tiles.axes[axis].size + offsets.hi),
            ],
            false => [
                dag.offset(start, offsets.lo - tiles.axes[axis].trail),
                dag.offset(end, offsets.hi),
            ],
        }
    });
    [vec![now], queueing].concat()
}

/// Queues the rows that a sliding stage's next strip of so many will be the first to read.
fn queue_next_strip(cx: &mut Builder, nest: &Nest, stage: usize, rows: i64) -> Block {
    queue_rows(
        cx,
        footprints(nest, |place| place == stage),
        |dag, axis, offsets| {
            let ([start, end], strip_end) =
                (Area::Box.limits(dag, axis), dag.named(stage::STRIP_END));
            match axis {
                0 => [
                    dag.offset(strip_end, offsets.hi),
                    dag.offset(strip_end, rows + offsets.hi),
                ],
                _ => [dag.offset(start, offsets.lo), dag.offset(end, offsets.hi)],
            }
        },
    )
}

fn queue_rows(
    cx: &mut Builder,
    touched: BTreeMap<Source, Vec<Span>>,
    limits: impl Fn(&mut Dag, usize, Span) -> [Id; 2],
) -> Block {
    // Two ages of a field may be in one slot.
    let mut slots: Vec<(Source, Vec<Span>)> = Vec::new();
    for (source, offsets) in touched
        .into_iter()
        .filter(|(source, _)| matches!(source, Source::Array { .. }))
        .filter(|(source, _)| cx.whole.memories[source].has_dense_rows())
    {
        match slots
            .iter_mut()
            .find(|known| cx.whole.memories[&known.0].is_same(&cx.whole.memories[&source]))
        {
            Some(known) => known.1 = hull(&known.1, &offsets),
            None => slots.push((source, offsets)),
        }
    }
    let queue = |(source, offsets): (Source, Vec<Span>)| {
        let limits = offsets
            .into_iter()
            .enumerate()
            .map(|(axis, span)| limits(&mut cx.dag, axis, span));
        let mut limits = Vec::from_iter(limits);
        if let Some(plane) = cx.whole.memories[&source].plane {
            limits.insert(plane.axis, Span::point(plane.index).limits(&mut cx.dag));
        }
        Stmt::Prefetch(source, Cells::Between(limits))
    };
    [Stmt::Hint(None, Hint::ForgetPrefetches)]
        .into_iter()
        .chain(slots.into_iter().map(queue))
        .collect()
}

/// The offsets at which the chosen stages read each buffer that has the nest's axes.
fn footprints(nest: &Nest, chosen: impl Fn(usize) -> bool) -> BTreeMap<Source, Vec<Span>> {
    let mut found: BTreeMap<Source, Vec<Span>> = BTreeMap::new();
    for access in nest
        .accesses
        .iter()
        .filter(|access| chosen(access.stage) && !access.offsets.is_empty())
    {
        if let Some(offsets) = access
            .offsets
            .iter()
            .copied()
            .collect::<Option<Vec<Span>>>()
        {
            let known = found
                .entry(access.source)
                .or_insert_with(|| offsets.clone());
            *known = hull(known, &offsets);
        }
    }
    found
}

/// Whether nothing in the nest reads the memory that a stage writes, so that caching it would be wasted.
fn is_only_written(cx: &Builder, nest: &Nest, stage: &Stage) -> bool {
    let name = |source: &Source| &cx.whole.memories[source].name;
    let written = |source: &Source| {
        stage
            .body
            .outputs
            .iter()
            .any(|output| name(&output.target) == name(source))
    };
    !nest.accesses.iter().any(|access| written(&access.source))
}
