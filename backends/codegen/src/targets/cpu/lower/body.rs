//! The functions for one loop body: fast loops for its interior, and guarded ones for its edges.

use spaces::program::{BinaryOp, Role, Source};

use super::layout::Layout;
use super::loops::Loops;
use super::{BOX, Builder, call_on, folding};
use crate::expr::{Corners, Region, Span};
use crate::graph::{Body, Piece, PieceKind, pieces};
use crate::integers::round_up;
use crate::ir::{Block, Cells, Cover, Stmt, Store};
use crate::lower::{self, blocks};
use crate::targets::cpu::schedule::Tiling;
use crate::targets::cpu::shape::{Shape, Traits, Vectors, WIDEST_ROW_END};

/// What a body's main loop does besides computing.
#[derive(Clone, Copy, Debug, Default)]
pub struct Extras {
    pub prefetch: bool,
    pub stream_stores: bool,
    /// The lanes that packed operands were laid out for.
    pub lanes: Option<i64>,
    /// Whether every box has whole rows.
    pub has_whole_rows: bool,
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
    let is_narrow = |piece: &Piece| {
        let row = piece.bounds.last().map_or(1, |row| row.len());
        piece.kind != PieceKind::Kept
            && (!body_plan.extras.has_whole_rows || row < fastest.shape.lanes())
    };
    let needs_cells = fastest.shape.lanes() > 1 && pieces.iter().any(is_narrow)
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
    let blocked = fastest
        .shape
        .block
        .iter()
        .rev()
        .skip(1)
        .any(|copies| *copies > 1);
    let needs_rows =
        |kind| kind == PieceKind::Rows || blocked && matches!(kind, PieceKind::Interior(_));
    let rows =
        Piece::around(pieces, needs_rows).map(|bounds| function(cx, "rows", &one_row, &bounds));
    let mut code = Block::new();
    let has_vector_ends = fastest.is_elementwise && !fastest.shape.is_compact && body.rank() > 1;
    let mut rest = pieces.to_vec();
    let ends = take_row_ends(
        &mut rest,
        if has_vector_ends {
            fastest.shape.lanes()
        } else {
            1
        },
    );
    let others = [rows.clone(), cells.clone()];
    for piece in &rest {
        let limits = cx.cells(&piece.bounds);
        match piece.kind {
            PieceKind::Kept => {}
            PieceKind::Cells => code.push(on_cells(Cover::Within(limits))),
            PieceKind::Rows => code.push(in_blocks(
                rows.as_ref().expect("this piece needs them"),
                &one_row,
                limits,
                others.clone(),
            )),
            PieceKind::Interior(_) => {
                let typical = Piece::largest(pieces, piece.kind).unwrap_or(piece);
                let own = function(cx, "blocks", &fastest, &typical.bounds);
                code.extend(in_whole_blocks(cx, &own, &fastest, &piece.bounds, &others));
            }
        }
    }
    // The interior goes first, since only its long rows are fetched ahead.
    for bounds in ends {
        let loops = fastest.at_row_end(bounds[body.rank() - 1]);
        let own = function(cx, "end", &loops, &bounds);
        code.extend(in_whole_blocks(
            cx,
            &own,
            &loops,
            &bounds,
            &[cells.clone(), cells.clone()],
        ));
    }
    code
}

/// Takes out the guarded cells at the ends of the interior's rows, with enough of the interior to make whole vectors.
fn take_row_ends(pieces: &mut Vec<Piece>, lanes: i64) -> Vec<Vec<Span>> {
    let mut ends = Vec::new();
    for place in (0..pieces.len()).rev().filter(|_| lanes > 1) {
        let Piece { mut bounds, kind } = pieces[place].clone();
        let last = bounds.len() - 1;
        let (own, width) = (bounds[last], round_up(bounds[last].len(), lanes));
        let is_beside = |other: &&mut Piece| {
            let row = other.bounds[last];
            matches!(other.kind, PieceKind::Interior(_))
                && other.bounds[..last] == bounds[..last]
                && (row.lo == own.hi + 1 || row.hi == own.lo - 1)
                && row.len() + own.len() >= width + lanes
        };
        let is_end = kind == PieceKind::Cells && width <= WIDEST_ROW_END * lanes;
        let Some(interior) = pieces.iter_mut().find(is_beside).filter(|_| is_end) else {
            continue;
        };
        let row = &mut interior.bounds[last];
        if row.lo > own.lo {
            (bounds[last].hi, row.lo) = (own.lo + width - 1, own.lo + width);
        } else {
            (bounds[last].lo, row.hi) = (own.hi + 1 - width, own.hi - width);
        }
        pieces.remove(place);
        ends.push(bounds);
    }
    ends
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
    if let Vectors::AlongReductions(_) = fastest.shape.vectors {
        loops.shape.vectors = fastest.shape.vectors;
    }
    loops
}

fn simple_loops(cx: &Builder, body: &Body, stores: Vec<Store>) -> Loops {
    Loops {
        indices: body.indices.clone(),
        end_stores: stores.clone(),
        stores,
        shape: Shape::simple(body.rank()),
        is_elementwise: false,
        reassociate: cx.schedule.reassociate,
        narrow_integers: !cx.schedule.is_plain,
        align: false,
        stream_stores: false,
        prefetch: 0,
        fetch_ahead: 0,
        row_end: None,
    }
}

fn fastest_loops(
    cx: &mut Builder,
    body_plan: &BodyPlan,
    stores: &[Store],
    end_stores: Option<&[Store]>,
) -> Loops {
    let BodyPlan {
        body,
        tiling,
        layout,
        extras,
    } = *body_plan;
    let traits = Traits::of(&mut cx.dag, body, stores);
    let mut loops = Loops {
        end_stores: end_stores.unwrap_or(stores).to_vec(),
        shape: Shape::of(cx.schedule, tiling, traits),
        is_elementwise: !traits.reduces && end_stores.is_none(),
        ..simple_loops(cx, body, stores.to_vec())
    };
    // Packed operands were laid out for the lanes and the block of the whole reduction.
    let vectors = extras.lanes.map_or(loops.shape.vectors, Vectors::AlongRows);
    let Vectors::AlongRows(lanes) = vectors else {
        return loops;
    };
    if end_stores.is_some() || extras.lanes.is_some() {
        loops.shape = Shape {
            vectors,
            block: tiling.block.clone(),
            ..Shape::simple(0)
        };
    }
    let memory = &layout.memories[&stores[0].target];
    let (row, bytes) = (
        body.computed[body.rank() - 1].len(),
        lanes * memory.element.bytes() as i64,
    );
    loops.align = loops.is_elementwise
        && (memory.has_dense_rows() || loops.shape.is_folded)
        && row >= 4 * lanes;
    loops.prefetch = if extras.prefetch {
        cx.schedule.prefetch
    } else {
        0
    };
    loops.fetch_ahead = if loops.is_elementwise {
        cx.schedule.fetch_ahead
    } else {
        0
    };
    loops.stream_stores = extras.stream_stores
        && loops.shape.can_stream(bytes)
        && loops.align
        && memory.has_dense_rows()
        && stores.len() == 1
        && bytes == cx.schedule.vector_bytes
        && memory.rows_are_aligned(&cx.dag, bytes);
    loops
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
            block: loops.shape.block.clone(),
            lanes: loops.row_end.map_or(loops.shape.lanes(), Span::len),
            rows,
            cells,
        },
    )
}

/// The same within constant bounds, where folded loops have to start at an even plane.
fn in_whole_blocks(
    cx: &mut Builder,
    function: &str,
    loops: &Loops,
    bounds: &[Span],
    others: &[Option<String>; 2],
) -> Block {
    let parts = match loops.shape.is_folded {
        true => folding::cut_at_even_plane(&mut cx.dag, bounds).into(),
        false => vec![cx.cells(bounds)],
    };
    parts
        .into_iter()
        .map(|limits| in_blocks(function, loops, limits, others.clone()))
        .collect()
}
