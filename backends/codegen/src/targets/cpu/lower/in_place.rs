//! A run of one step, in place. See [`SingleStep`].
//!
//! The stages' own functions write each strip to a ring of rows in the spare level, which stays in cache.
//! A strip is copied back once no later one reads its old cells. Strips on a band's rim are read by
//! the neighbouring bands too, so they wait at their own rows of the spare level until all are done.

use spaces::program::{BinaryOp, Source};

use super::memory::AxisMap;
use super::nest::tile_parameters;
use super::{Builder, call_on};
use crate::expr::{Area, Dag, Id, Span, Symbol};
use crate::integers::round_up;
use crate::ir::{
    Argument, Block, Call, Cells, Function, Grid, Hint, Loop, Mode, Sharing, Stmt, TileAxis,
    Tiling, Transfer, View,
};
use crate::lower;
use crate::targets::cpu::single_step::SingleStep;
use crate::targets::cpu::tiles::Tiles;

/// The strips of the band at hand.
struct Band<'a> {
    plan: &'a SingleStep,
    start: Id,
    end: Id,
    /// How many rows after a strip it is copied back, and so the depth of the first rim.
    delay: i64,
    /// The origin that moves the rows of the spare levels.
    window: Symbol,
}

/// Lets an origin move the rows that stages write, and gives its place. `run` starts with it at 0.
pub fn open_window(cx: &mut Builder, plan: &SingleStep, run: &mut Block) -> usize {
    let window = cx.whole.origin();
    for array in &plan.fields {
        let new = cx.whole.memories.get_mut(&Source::Array {
            array: *array,
            age: 0,
        });
        new.expect("every array has its memory").axes[0].0 = AxisMap::FromOrigin(window);
    }
    run.push(Stmt::Assign(Symbol::Origin(window), cx.dag.int(0)));
    window
}

/// The stages' functions must be the latest that were defined.
pub fn step(cx: &mut Builder, plan: &SingleStep, window: usize) -> Block {
    let (nest, end_name) = (&cx.graph.nests[0], cx.names.claim("band_end"));
    let [start, tile_end] = Area::Tile.limits(&mut cx.dag, 0);
    let band = Band {
        plan,
        start,
        end: cx.dag.named(&end_name),
        delay: round_up(plan.reach, plan.strip),
        window: Symbol::Origin(window),
    };
    let (row, zero) = (cx.dag.named("row"), cx.dag.int(0));
    let (earlier, last) = (
        cx.dag.offset(row, -band.delay),
        cx.dag.offset(band.end, band.delay),
    );
    let opening = [
        Stmt::Assign(Symbol::Step, zero),
        Stmt::Let(
            end_name,
            cx.dag
                .binary_with(BinaryOp::Min, tile_end, nest.bounds[0].len()),
        ),
    ];

    let (is_inside, is_due) = (
        cx.dag.binary(BinaryOp::Lt, row, band.end),
        band.is_inner(&mut cx.dag, earlier),
    );
    let round = vec![
        Stmt::If(is_inside, strip(cx, &band, row), Block::new()),
        Stmt::If(is_due, copy_back(cx, &band, earlier), Block::new()),
    ];
    let sweep = vec![
        Loop::new("row", [start, last]).by(plan.strip).around(round),
        Stmt::Hint(None, Hint::DrainStores),
    ];

    let is_inner = band.is_inner(&mut cx.dag, row);
    let is_rim = cx.dag.binary_with(BinaryOp::Eq, is_inner, 0);
    let round = vec![Stmt::If(is_rim, copy_back(cx, &band, row), Block::new())];
    let rims = vec![
        Loop::new("row", [start, band.end])
            .by(plan.strip)
            .around(round),
    ];

    let launch = |(name, code): (&str, Block)| {
        let body = [&opening[..], &code].concat();
        let function = Function {
            parameters: tile_parameters(),
            body,
            ..Function::default()
        };
        let function = cx.define(
            &format!("{}_{name}", nest.stages[0].body.name),
            function,
            None,
            &[],
        );
        let axis = |(axis, span): (usize, &Span)| {
            let size = if axis == 0 { plan.band } else { span.len() };
            let (start, count) = (
                cx.dag.int(span.lo),
                cx.dag.int((span.len() + size - 1) / size),
            );
            TileAxis {
                start,
                count,
                size,
                last_size: size,
                carries: false,
                lead: 0,
            }
        };
        let axes = Vec::from_iter(nest.bounds.iter().enumerate().map(axis));
        let tiling = Tiling {
            depth: 1,
            order: (0..axes.len()).collect(),
            axes,
            sharing: Sharing::Static,
        };
        Stmt::Launch(
            Call::new(&function, [zero, cx.dag.int(1)].map(Argument::Integer)),
            Grid::Tiles(tiling),
        )
    };
    [("band", sweep), ("rims", rims)].map(launch).into()
}

/// Runs the stages over the strip from `row`, in boxes no larger than their tiles.
fn strip(cx: &mut Builder, band: &Band, row: Id) -> Block {
    let nest = &cx.graph.nests[0];
    let (tiles, mut limits, mut loops) = (
        Tiles::of(cx.schedule, nest, cx.schedule.time_depth),
        vec![band.rows(&mut cx.dag, row)],
        Vec::new(),
    );
    for (span, axis) in nest.bounds.iter().zip(&tiles.axes).skip(1) {
        let name = cx.names.claim("from");
        let first = cx.dag.named(&name);
        limits.push([first, cx.dag.offset(first, axis.size)]);
        loops.push(Loop::new(&name, span.limits(&mut cx.dag)).by(axis.size));
    }
    let calls = cx
        .stage_functions
        .iter()
        .map(|stage| call_on(stage, Cells::Between(limits.clone())).whole());
    let calls = lower::nest(loops, calls.collect());
    [vec![band.move_window(&mut cx.dag, row)], calls].concat()
}

fn copy_back(cx: &mut Builder, band: &Band, row: Id) -> Block {
    let moving = band.move_window(&mut cx.dag, row);
    let copy = |array: &usize| {
        let (dag, [new, old]) = (
            &mut cx.dag,
            [0, 1].map(|age| Source::Array { array: *array, age }),
        );
        let mut limits = Vec::from_iter(
            cx.graph.buffers[new]
                .cells
                .iter()
                .map(|span| span.limits(dag)),
        );
        let mut origins = vec![dag.int(0); limits.len()];
        let to = View::from(old, origins.clone());
        (limits[0], origins[0]) = (band.rows(dag, row), dag.symbol(band.window.clone()));
        Stmt::Copy(Transfer {
            cells: Cells::Between(limits),
            to,
            from: View::from(new, origins),
            mode: Mode::AtOnce,
        })
    };
    [moving]
        .into_iter()
        .chain(band.plan.fields.iter().map(copy))
        .collect()
}

impl Band<'_> {
    fn rows(&self, dag: &mut Dag, row: Id) -> [Id; 2] {
        let whole = dag.offset(row, self.plan.strip);
        [row, dag.binary(BinaryOp::Min, whole, self.end)]
    }

    /// Whether no other band reads the strip from `row`.
    fn is_inner(&self, dag: &mut Dag, row: Id) -> Id {
        let (first, beyond) = (
            dag.offset(self.start, self.delay),
            dag.offset(row, self.plan.strip + self.plan.reach),
        );
        let tests = [
            dag.binary(BinaryOp::Ge, row, first),
            dag.binary(BinaryOp::Le, beyond, self.end),
        ];
        dag.all(&tests)
    }

    /// Says how many rows before its own that strip lies in the spare level.
    fn move_window(&self, dag: &mut Dag, row: Id) -> Stmt {
        let (ring, passed) = (
            self.delay + self.plan.strip,
            dag.sum(&[(row, 1), (self.start, -1)], -self.delay),
        );
        let place = dag.binary_with(BinaryOp::Mod, passed, ring);
        let (shift, zero, is_inner) = (
            dag.binary(BinaryOp::Sub, passed, place),
            dag.int(0),
            self.is_inner(dag, row),
        );
        Stmt::Assign(self.window.clone(), dag.select(is_inner, shift, zero))
    }
}
