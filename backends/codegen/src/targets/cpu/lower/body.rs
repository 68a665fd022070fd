//! The functions for one loop body: fast loops for its interior, and guarded ones for its edges.

use spaces::program::{BinaryOp, Role, Source};

use super::layout::Layout;
use super::loops::{Loops, Vectors, is_contiguous};
use super::{BOX, Builder, call_on};
use crate::expr::{Corners, Region, Span};
use crate::graph::{Body, Piece, PieceKind, pieces};
use crate::ir::{Block, Cells, Cover, Stmt, Store};
use crate::lower::{self, blocks};
use crate::targets::cpu::schedule::{FEWEST_LANES, Tiling, lanes_within};

/// What a body's main loop does besides computing.
#[derive(Clone, Copy, Debug, Default)]
pub struct Extras {
    pub prefetch: bool,
    pub stream_stores: bool,
    /// The lanes that packed operands were laid out for.
    pub lanes: Option<i64>,
}

/// A body to write, and how.
pub struct BodyPlan<'a> {
    pub body: &'a Body,
    pub tiling: &'a Tiling,
    pub layout: &'a Layout,
    pub extras: Extras,
}

/// Code that copies the cells of `box` that are never computed into a field's other slots.
pub fn keep_cells(cx: &mut Builder, body_plan: &BodyPlan) -> Block {
    let slots = |target: Source| match (target, cx.pipeline.role(target)) {
        (Source::Array { array, .. }, Some(Role::Field { .. })) => cx.graph.storage.slots[array],
        _ => 1,
    };
    let moving = body_plan
        .body
        .outputs
        .iter()
        .filter(|output| slots(output.target) > 1);
    let stores: Vec<Store> = moving
        .map(|output| Store::new(output.target, output.at.clone(), output.kept))
        .collect();
    let most_slots = stores.iter().map(|store| slots(store.target)).max();
    let keeps_some = body_plan.body.symbolic.as_ref().map_or(
        body_plan.body.computed != body_plan.body.domain,
        |symbolic| symbolic.computed != symbolic.domain,
    );
    let Some(most_slots) = most_slots.filter(|_| keeps_some) else {
        return Block::new();
    };
    let body = body_plan.body;
    let function = simple_loops(cx, body, stores).define(
        cx,
        &format!("{}_kept", body.name),
        &body.domain,
        body_plan.layout,
    );
    let covers: Vec<Cover> = match &body.symbolic {
        Some(symbolic) => vec![Cover::Between(
            cx.between(&symbolic.domain),
            cx.between(&symbolic.computed),
        )],
        None => Piece::kept(body)
            .into_iter()
            .map(|piece| Cover::Within(cx.cells(&piece.bounds)))
            .collect(),
    };
    let step = cx.dag.symbol(crate::expr::Symbol::Step);
    let is_early = cx
        .dag
        .binary_with(BinaryOp::Lt, step, most_slots as i64 - 1);
    vec![
        Stmt::Comment(
            "Cells that are never computed keep their values, which each slot needs only once."
                .into(),
        ),
        Stmt::If(
            is_early,
            covers
                .into_iter()
                .map(|cover| Stmt::Call(call_on(&function, BOX), cover))
                .collect(),
            Block::new(),
        ),
    ]
}

/// Code that computes the cells of `box`, piece by piece.
pub fn compute_cells(cx: &mut Builder, body_plan: &BodyPlan) -> Block {
    let stores = lower::stores(&mut cx.dag, body_plan.body);
    if let Some(symbolic) = &body_plan.body.symbolic {
        return cover_symbolically(cx, body_plan, &symbolic.computed, &stores);
    }
    let pieces = pieces(&mut cx.dag, body_plan.body, cx.pipeline.steps);
    cover(cx, body_plan, &pieces, &stores, None)
}

/// Code that does `stores` over the pieces. With `end_stores`, main loops must start at the box's edge.
pub fn cover(
    cx: &mut Builder,
    body_plan: &BodyPlan,
    pieces: &[Piece],
    stores: &[Store],
    end_stores: Option<&[Store]>,
) -> Block {
    let body = body_plan.body;
    let fastest = fastest_loops(cx, body_plan, stores, end_stores);
    let function = |cx: &mut Builder, suffix: &str, loops: &Loops, bounds: &[Span]| {
        specialised_function(cx, body_plan, suffix, loops, cx.pipeline.region(bounds))
    };
    let needs_cells = fastest.lanes() > 1
        || body.rank() == 0
        || pieces.iter().any(|piece| piece.kind == PieceKind::Cells);
    let bounds = Piece::around(pieces, |kind| kind != PieceKind::Kept).filter(|_| needs_cells);
    let cell_loops = cell_loops(cx, body, &fastest);
    let cells = bounds.map(|bounds| function(cx, "cells", &cell_loops, &bounds));
    let on_cells = |cover| {
        Stmt::Call(
            call_on(cells.as_ref().expect("some piece needs them"), BOX),
            cover,
        )
    };
    if body.rank() == 0 {
        return vec![on_cells(Cover::Whole)];
    }

    let one_row = fastest.one_row();
    let blocked = one_row.block != fastest.block;
    let needs_rows =
        |kind| kind == PieceKind::Rows || blocked && matches!(kind, PieceKind::Interior(_));
    let rows =
        Piece::around(pieces, needs_rows).map(|bounds| function(cx, "rows", &one_row, &bounds));
    let mut code = Block::new();
    for piece in pieces {
        let (limits, others) = (cx.cells(&piece.bounds), [rows.clone(), cells.clone()]);
        code.push(match piece.kind {
            PieceKind::Kept => continue,
            PieceKind::Cells => on_cells(Cover::Within(limits)),
            PieceKind::Rows => in_blocks(
                rows.as_ref().expect("cx piece needs them"),
                &one_row,
                limits,
                others,
            ),
            PieceKind::Interior(_) => {
                let typical = Piece::largest(pieces, piece.kind).unwrap_or(piece);
                in_blocks(
                    &function(cx, "blocks", &fastest, &typical.bounds),
                    &fastest,
                    limits,
                    others,
                )
            }
        });
    }
    code
}

/// The same where sizes are left to run time, over a `box` of computed cells: guarded cells at the ends
/// of the rows, guarded rows around the interior, and the fastest loops inside it.
fn cover_symbolically(
    cx: &mut Builder,
    body_plan: &BodyPlan,
    computed: &Corners,
    stores: &[Store],
) -> Block {
    let (body, steps) = (body_plan.body, cx.pipeline.steps);
    let fastest = fastest_loops(cx, body_plan, stores, None);
    let function = |cx: &mut Builder, suffix: &str, loops, corners: &Corners| {
        let region = Region::new(&body.computed, steps).within(Some(corners));
        specialised_function(cx, body_plan, suffix, loops, region)
    };
    let cell_loops = cell_loops(cx, body, &fastest);
    let cells = function(cx, "cells", &cell_loops, computed);
    let Some(last) = body.rank().checked_sub(1) else {
        return vec![call_on(&cells, BOX).whole()];
    };
    let interior = body.interior(&mut cx.dag, computed, steps);
    let mut whole_rows = computed.clone();
    whole_rows[last] = interior[last];
    let one_row = fastest.one_row();
    let rows = function(cx, "rows", &one_row, &whole_rows);
    let blocks = function(cx, "blocks", &fastest, &interior);

    let [rows_box, interior_box] = [&whole_rows, &interior].map(|corners| cx.between(corners));
    let (mut code, others) = (Block::new(), [Some(rows.clone()), Some(cells.clone())]);
    if whole_rows != *computed {
        code.push(Stmt::Call(
            call_on(&cells, BOX),
            Cover::Between(BOX, rows_box.clone()),
        ));
    }
    if interior != whole_rows {
        let edge = cx.box_function(
            &format!("{}_edge", body.name),
            vec![in_blocks(&rows, &one_row, BOX, others.clone())],
        );
        code.push(Stmt::Call(
            call_on(&edge, BOX),
            Cover::Between(rows_box, interior_box.clone()),
        ));
    }
    code.push(in_blocks(&blocks, &fastest, interior_box, others));
    code
}

/// Defines the function for `loops`, without the tests that are settled in `region`.
fn specialised_function(
    cx: &mut Builder,
    body_plan: &BodyPlan,
    suffix: &str,
    loops: &Loops,
    mut region: Region,
) -> String {
    let [stores, end_stores] = [&loops.stores, &loops.end_stores].map(|stores| {
        let specialised = region.specialise(&mut cx.dag, &blocks::values(stores));
        blocks::with_values(stores, specialised)
    });
    let BodyPlan { body, layout, .. } = body_plan;
    Loops {
        stores,
        end_stores,
        ..loops.clone()
    }
    .define(
        cx,
        &format!("{}_{suffix}", body.name),
        &body.computed,
        layout,
    )
}

/// The loops that take any box.
fn cell_loops(cx: &Builder, body: &Body, fastest: &Loops) -> Loops {
    let mut loops = simple_loops(cx, body, fastest.end_stores.clone());
    if let Vectors::AlongReductions(_) = fastest.vectors {
        loops.vectors = fastest.vectors;
    }
    loops
}

fn simple_loops(cx: &Builder, body: &Body, stores: Vec<Store>) -> Loops {
    Loops {
        indices: body.indices.clone(),
        end_stores: stores.clone(),
        stores,
        block: vec![1; body.rank()],
        vectors: Vectors::None,
        reassociate: cx.schedule.reassociate,
        narrow_integers: !cx.schedule.is_plain,
        align: false,
        shuffle: false,
        stream_stores: false,
        prefetch: 0,
    }
}

fn fastest_loops(
    cx: &mut Builder,
    body_plan: &BodyPlan,
    stores: &[Store],
    end_stores: Option<&[Store]>,
) -> Loops {
    let vectors = body_plan.extras.lanes.map_or_else(
        || vectors(cx, body_plan.body, body_plan.tiling, stores),
        Vectors::AlongRows,
    );
    let reduces = !cx.dag.reductions(&blocks::values(stores)).is_empty();
    let mut loops = Loops {
        end_stores: end_stores.unwrap_or(stores).to_vec(),
        block: body_plan.tiling.block.clone(),
        vectors,
        ..simple_loops(cx, body_plan.body, stores.to_vec())
    };
    let Some(last) = body_plan.body.rank().checked_sub(1) else {
        return loops;
    };
    match vectors {
        Vectors::AlongRows(lanes) => {
            loops.align = !reduces
                && end_stores.is_none()
                && body_plan.body.computed[last].len() >= 4 * lanes;
            loops.shuffle = cx.schedule.shuffle && !reduces && end_stores.is_none();
            loops.prefetch = if body_plan.extras.prefetch {
                cx.schedule.prefetch
            } else {
                0
            };
            let memory = &body_plan.layout.memories[&stores[0].target];
            let bytes = lanes * memory.element.bytes() as i64;
            let streamable = stores.len() == 1 && bytes == cx.schedule.vector_bytes;
            loops.stream_stores = body_plan.extras.stream_stores
                && loops.align
                && streamable
                && memory.rows_are_aligned(&cx.dag, bytes);
            if loops.shuffle {
                loops.block[last] = 1;
            } else if !reduces && end_stores.is_none() {
                let vectors = body_plan.body.computed[last].len() / lanes;
                loops.block[last] = loops.block[last].min(vectors.max(1));
            }
        }
        Vectors::Compiler => loops.block[last] = 1,
        Vectors::None | Vectors::AlongReductions(_) => {}
    }
    loops
}

pub fn vectors(cx: &mut Builder, body: &Body, tiling: &Tiling, stores: &[Store]) -> Vectors {
    let nodes = cx.dag.reachable(&blocks::values(stores));
    let widest = nodes
        .iter()
        .map(|id| cx.dag.ty(*id).element().bytes())
        .max()
        .unwrap_or(4);
    let lanes = cx.schedule.vector_bytes / widest as i64;
    let reduces = !cx.dag.reductions(&blocks::values(stores)).is_empty();
    let contiguous = stores
        .iter()
        .all(|store| is_contiguous(&mut cx.dag, &store.at, body.rank()));
    let row = body.computed.last().map_or(0, |span| span.len());
    if tiling.scalar || lanes < 2 {
        if contiguous && !reduces {
            Vectors::Compiler
        } else {
            Vectors::None
        }
    } else if reduces && (tiling.along_reduction || !contiguous || row < lanes) {
        Vectors::AlongReductions(lanes)
    } else if contiguous && row >= lanes.min(FEWEST_LANES) {
        Vectors::AlongRows(lanes_within(row, lanes))
    } else {
        Vectors::None
    }
}

/// Gives `function`, which runs `loops`, the whole register blocks within `limits`.
fn in_blocks(
    function: &str,
    loops: &Loops,
    limits: Cells,
    [rows, cells]: [Option<String>; 2],
) -> Stmt {
    Stmt::Call(
        call_on(function, BOX),
        Cover::Blocks {
            limits,
            block: loops.block.clone(),
            lanes: loops.lanes(),
            rows,
            cells,
        },
    )
}
