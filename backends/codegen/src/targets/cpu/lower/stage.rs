//! The function for one stage: its per-tile temporaries, then its own cells.

use spaces::program::{BinaryOp, Element, Source};

use super::body::{BodyPlan, Extras, keep_cells};
use super::contraction::compute_in_chunks;
use super::layout::Layout;
use super::memory::{AxisMap, cells_per_line, padded_row};
use super::{BOX, Builder, call_on};
use crate::analysis::Footprint;
use crate::expr::{Area, Dag, Id, Symbol};
use crate::graph::{Local, Stage};
use crate::integers::round_up;
use crate::ir::{Block, Cells, Cover, Loop, Stmt};
use crate::lower::given_box;

/// One past the last row of the strip at hand.
pub const STRIP_END: &str = "strip_end";

/// A local, and the function that computes a box of it.
struct Producer<'a> {
    local: &'a Local,
    function: String,
    /// The cells that the box needs.
    limits: Vec<[Id; 2]>,
}

/// Does the stage's share of a box no longer than `lengths`. If its temporaries slide, it runs
/// `before_strip` as each strip begins.
pub fn function(
    cx: &mut Builder,
    stage: &Stage,
    lengths: &[i64],
    extras: Extras,
    before_strip: Block,
) -> String {
    let mut layout = cx.whole.clone();
    let tiling = cx.schedule.tiling(&stage.body);
    let strip = cx.schedule.strip(stage, lengths);
    let mut code = keep_cells(
        cx,
        &BodyPlan {
            body: &stage.body,
            tiling: &tiling,
            layout: &layout,
            extras,
        },
    );
    code.push(cx.clip_to(&stage.body));

    let mut lengths = lengths.to_vec();
    if let Some(rows) = strip {
        lengths[0] = rows;
    }
    let producers = Vec::from_iter(stage.locals.iter().map(|local| {
        let has_whole_rows = extras.has_whole_rows && wants_whole_rows(stage, local);
        producer(
            cx,
            local,
            &mut layout,
            &lengths,
            strip,
            Extras {
                has_whole_rows,
                ..extras
            },
            &mut code,
        )
    }));
    let own = compute_in_chunks(cx, &stage.body, &tiling, &mut layout, &lengths, extras);
    match strip {
        Some(rows) => {
            let own = cx.box_function(&format!("{}_strip", stage.body.name), own);
            code.push(slide(
                &mut cx.dag,
                producers,
                &own,
                &lengths,
                rows,
                before_strip,
            ));
        }
        None => {
            code.extend(producers.into_iter().map(|producer| {
                call_on(&producer.function, Cells::Between(producer.limits)).whole()
            }));
            code.extend(own);
        }
    }
    cx.scratch_bytes = cx.scratch_bytes.max(layout.scratch_bytes);
    cx.origins = cx.origins.max(layout.origins);
    cx.box_function(&format!("{}_stage", stage.body.name), code)
}

/// Whether a whole row of the stage needs a whole row of the local, which other stages may read further.
fn wants_whole_rows(stage: &Stage, local: &Local) -> bool {
    let ([.., row], [.., own], [.., reach]) = (
        &stage.body.computed[..],
        &local.body.computed[..],
        &local.reach[..],
    ) else {
        return false;
    };
    reach
        .offsets(stage.body.rank() - 1)
        .is_some_and(|offsets| row.plus(offsets).covers(*own))
}

/// Gives a local its scratch, adds to `code` the statements that place it, and defines its function.
fn producer<'a>(
    cx: &mut Builder,
    local: &'a Local,
    layout: &mut Layout,
    lengths: &[i64],
    strip: Option<i64>,
    extras: Extras,
    code: &mut Block,
) -> Producer<'a> {
    let elements = Vec::from_iter(
        local
            .temporaries()
            .map(|number| cx.schedule.cells_of(number)),
    );
    let narrowest = elements
        .iter()
        .map(|cells| cells.0)
        .min_by_key(|element| element.bytes())
        .unwrap_or(Element::F32);
    let limits = Vec::from_iter(local.reach.iter().map(|reach| needed(&mut cx.dag, *reach)));
    let mut own_lengths: Vec<i64> = local
        .reach
        .iter()
        .map(|reach| reach.length(lengths))
        .collect();
    let mut axes = Vec::new();
    for (axis, length) in own_lengths.iter_mut().enumerate() {
        if let (0, Some(rows), Some(history)) = (axis, strip, local.history) {
            axes.push((
                AxisMap::Ring,
                ((rows + history) as u64).next_power_of_two() as i64,
            ));
            *length = rows;
            continue;
        }
        let (origin, line, mut first, mut room) = (
            layout.origin(),
            cells_per_line(narrowest),
            limits[axis][0],
            *length,
        );
        if axis + 1 == limits.len() && *length >= line {
            // Starting at a multiple of the line aligns the same subscripts here as in the arrays.
            (first, room) = (
                cx.dag.binary_with(BinaryOp::BitAnd, first, -line),
                padded_row(room + line - 1, narrowest),
            );
        }
        code.push(Stmt::Assign(Symbol::Origin(origin), first));
        axes.push((AxisMap::FromOrigin(origin), room));
    }
    for (number, element) in local.temporaries().zip(elements) {
        let name = layout.temporary_names[&number].clone();
        layout.add_scratch(
            &mut cx.dag,
            Source::Temporary(number),
            name,
            element,
            axes.clone(),
        );
    }

    let (tiling, mut body) = (
        cx.schedule.tiling(&local.body),
        vec![cx.clip_to(&local.body)],
    );
    body.extend(compute_in_chunks(
        cx,
        &local.body,
        &tiling,
        layout,
        &own_lengths,
        Extras {
            stream_stores: false,
            ..extras
        },
    ));
    Producer {
        local,
        function: cx.box_function(&format!("{}_part", local.body.name), body),
        limits,
    }
}

/// Goes down the box a strip at a time. Each temporary keeps just ahead of its readers, in a ring of rows.
fn slide(
    dag: &mut Dag,
    producers: Vec<Producer>,
    own: &str,
    lengths: &[i64],
    rows: i64,
    before_strip: Block,
) -> Stmt {
    let (mut strip, row, strip_end) = (
        given_box(dag, lengths.len()),
        dag.named("row"),
        dag.named(STRIP_END),
    );
    let [start, end] = std::mem::replace(&mut strip[0], [row, strip_end]);
    let whole_strip = dag.offset(row, rows);
    let mut round = vec![Stmt::Let(
        STRIP_END.into(),
        dag.binary(BinaryOp::Min, whole_strip, end),
    )];
    round.extend(before_strip);
    let mut run_up = 0;
    for Producer {
        local,
        function,
        mut limits,
    } in producers
    {
        let slack = local.reach[0].slack;
        run_up = run_up.max(slack.len() - 1);
        let [from, to] = strip[0].map(|limit| dag.offset(limit, slack.hi));
        limits[0] = [dag.binary(BinaryOp::Max, from, limits[0][0]), to];
        round.push(call_on(&function, Cells::Between(limits)).whole());
    }
    round.push(Stmt::Call(
        call_on(own, Cells::Between(strip)),
        Cover::Within(BOX),
    ));
    Loop::new("row", [dag.offset(start, -round_up(run_up, rows)), end])
        .by(rows)
        .around(round)
}

/// The first cell that the box needs, and one past the last.
fn needed(
    dag: &mut Dag,
    Footprint {
        axis,
        factor,
        divisor,
        slack,
    }: Footprint,
) -> [Id; 2] {
    let Some(axis) = axis else {
        return slack.limits(dag);
    };
    let [start, end] = Area::Box.limits(dag, axis);
    [
        (start, slack.lo + divisor - 1),
        (end, slack.hi - factor + divisor),
    ]
    .map(|(limit, offset)| {
        let scaled = dag.sum(&[(limit, factor)], offset);
        dag.binary_with(BinaryOp::FloorDiv, scaled, divisor)
    })
}
