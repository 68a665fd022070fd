//! Long reductions, taken a chunk of terms at a time so that their operands stay in cache.
//!
//! For each chunk, operands that many cells share are packed side by side, and every cell of the box adds
//! the chunk's terms to a running total in scratch, of `f64` if the chunks are many. The body's own formula then
//! reads the totals.

use spaces::program::{BinaryOp, Type};

use super::Builder;
use super::body::{BodyPlan, Extras, compute_cells, cover};
use super::layout::Layout;
use super::memory::{AxisMap, padded_row};
use super::packing::pack_operands;
use crate::expr::{Area, Id, Node, Region, Span, Sweep, Symbol, carries};
use crate::graph::{Body, Output, Piece, PieceKind};
use crate::ir::{Block, Loop, Stmt, Store};
use crate::lower::{blocks, given_box};
use crate::targets::cpu::dynamic::LARGEST_SCRATCH;
use crate::targets::cpu::schedule::{Pack, Tiling};
use crate::targets::cpu::shape::{Shape, Traits, Vectors};
use crate::transform::Totals;

/// One body's chunked reductions, while they are being written.
pub(super) struct Contraction<'a> {
    pub body: &'a Body,
    pub tiling: &'a Tiling,
    pub layout: &'a mut Layout,
    /// The longest box along each axis, and the origins that hold its first cell.
    pub lengths: &'a [i64],
    pub origins: Vec<usize>,
    /// The origin that holds the chunk's first term. The next two hold its end, and whether it is the first.
    pub chunk: usize,
    /// A counter over the terms of every cell.
    pub all_terms: Id,
    pub terms: Span,
    /// Calls that fill the packed operands.
    pub packing: Block,
}

/// Code that computes the cells of a `box` no longer than `lengths`, chunk by chunk if the tiling asks.
pub fn compute_in_chunks(
    cx: &mut Builder,
    body: &Body,
    tiling: &Tiling,
    layout: &mut Layout,
    lengths: &[i64],
    extras: Extras,
) -> Block {
    let mut region = cx.pipeline.region(&body.computed);
    let values: Vec<Id> = body.outputs.iter().map(|output| output.value).collect();
    let split = Totals::of(&mut cx.dag, &mut region, &values);
    let (reductions, counter) = (&split.reductions, split.counter(&cx.dag));
    let terms = counter.map(|counter| region.range(&mut cx.dag, counter));
    let longest_box: f64 = lengths.iter().map(|length| *length as f64).product();
    let has_room = body.symbolic.is_none() || longest_box <= LARGEST_SCRATCH;
    let chunked =
        |terms: &Span| has_room && (tiling.chunk < terms.len() || tiling.pack != Pack::None);
    let (Some(counter), Some(terms)) = (counter, terms.filter(chunked)) else {
        let body = with_one_counter(cx, body, reductions);
        return compute_cells(
            cx,
            &BodyPlan {
                body: &body,
                tiling,
                layout,
                extras,
            },
        );
    };
    let (number, start, end) = cx.dag.counter_parts(counter);
    let (mut first, mut last) = (cx.dag.int(terms.lo), cx.dag.int(terms.hi + 1));
    if let Some(symbolic) = &body.symbolic {
        let [least, most] = [(start, false), (end, true)].map(|(id, upper)| {
            region.extreme(&mut cx.dag, id, upper, Sweep::of_run(&symbolic.computed))
        });
        first = region.outermost(&mut cx.dag, least, first, true);
        last = region.outermost(&mut cx.dag, most, last, false);
    }
    let mut contraction = Contraction {
        origins: lengths.iter().map(|_| layout.origin()).collect(),
        chunk: [layout.origin(), layout.origin(), layout.origin()][0],
        all_terms: cx.dag.counter(number, first, last),
        packing: Block::new(),
        body,
        tiling,
        layout,
        lengths,
        terms,
    };
    let (totals, accumulation) = accumulate(cx, &mut contraction, reductions);
    let mut code = Block::new();
    for (axis, origin) in contraction.origins.iter().enumerate() {
        code.push(Stmt::Assign(
            Symbol::Origin(*origin),
            cx.dag.symbol(Symbol::Start(Area::Box, axis)),
        ));
    }
    let wanted = split.wanted(&mut cx.dag).unwrap_or(cx.dag.int(1));
    code.extend(chunk_loop(
        cx,
        &mut contraction,
        &mut region,
        [start, end, wanted],
        accumulation,
    ));
    let mut finish = body.clone();
    finish
        .outputs
        .iter_mut()
        .zip(split.finish(&mut cx.dag, totals))
        .for_each(|(output, value)| output.value = value);
    let tiling = Tiling {
        block: vec![1; body.rank()],
        ..tiling.clone()
    };
    code.extend(compute_cells(
        cx,
        &BodyPlan {
            body: &finish,
            tiling: &tiling,
            layout,
            extras,
        },
    ));
    code
}

/// Gives reductions with the same limits the same counter, and so the same loop.
fn with_one_counter(cx: &mut Builder, body: &Body, reductions: &[Id]) -> Body {
    let mut body = body.clone();
    let Some(shared) = reductions
        .first()
        .map(|first| cx.dag.node(*first).operands()[0])
    else {
        return body;
    };
    let pairs: Vec<(Id, Id)> = reductions
        .iter()
        .map(|reduction| (*reduction, over(cx, *reduction, shared)))
        .collect();
    for output in &mut body.outputs {
        output.value = cx.dag.replace_all(&[output.value], &pairs)[0];
    }
    body
}

/// The same reduction over another counter, unless one of its own inner loops has that counter's number.
fn over(cx: &mut Builder, reduction: Id, counter: Id) -> Id {
    let [own, term] = cx.dag.node(reduction).operands()[..] else {
        return reduction;
    };
    let number = |counter: Id| cx.dag.counter_parts(counter).0;
    let mut inner = cx
        .dag
        .reductions(&[term])
        .into_iter()
        .map(|inner| number(cx.dag.node(inner).operands()[0]));
    if inner.any(|inner| inner == number(counter)) {
        return reduction;
    }
    let term = cx.dag.replace(term, own, counter);
    cx.dag.with_operands(reduction, &[counter, term])
}

/// The reads of the finished totals, and the code that adds one chunk to them.
fn accumulate(
    cx: &mut Builder,
    contraction: &mut Contraction,
    reductions: &[Id],
) -> (Vec<Id>, Block) {
    let Contraction { body, tiling, .. } = *contraction;
    let at = cx.dag.indices(body.rank());
    let [from, to, is_first] =
        [0, 1, 2].map(|place| cx.dag.symbol(Symbol::Origin(contraction.chunk + place)));
    let chunks = contraction.terms.len() / tiling.chunk;
    let mut totals = Vec::new();
    for reduction in reductions {
        let source = contraction.layout.new_source();
        let ty = match carries(&cx.dag, *reduction, chunks) {
            0 => cx.dag.ty(*reduction),
            _ => Type::F64,
        };
        let mut axes: Vec<_> = contraction
            .origins
            .iter()
            .zip(contraction.lengths)
            .map(|(origin, length)| (AxisMap::FromOrigin(*origin), *length))
            .collect();
        if let Some(row) = axes.last_mut() {
            row.1 = padded_row(row.1, ty.element());
        }
        contraction.layout.add_scratch(
            &mut cx.dag,
            source,
            cx.names.claim(&format!("{}_total", body.name)),
            (ty.element(), None),
            axes,
        );
        totals.push(Store::new(
            source,
            at.clone(),
            cx.dag.read(ty, source, at.clone()),
        ));
    }
    let plain = blocks::with_values(&totals, reductions.to_vec());
    let lanes = match Shape::of(cx.schedule, tiling, Traits::of(&mut cx.dag, body, &plain)).vectors
    {
        Vectors::AlongRows(lanes) => Some(lanes),
        _ => None,
    };
    let panel = lanes.map(|lanes| lanes * tiling.block[body.rank() - 1]);

    let (mut main, mut ends, mut packed) = (Vec::new(), Vec::new(), Vec::new());
    for (reduction, total) in reductions.iter().zip(&totals) {
        let Node::Reduce {
            reducer, counter, ..
        } = *cx.dag.node(*reduction)
        else {
            continue;
        };
        let (_, start, end) = cx.dag.counter_parts(counter);
        let constant = cx.dag.as_int(start).and(cx.dag.as_int(end)).is_some();
        let (start, end) = (
            cx.dag.binary(BinaryOp::Max, start, from),
            cx.dag.binary(BinaryOp::Min, end, to),
        );
        let general = over(cx, *reduction, contraction.all_terms);
        let [counter, term] = cx.dag.node(general).operands()[..] else {
            continue;
        };
        if counter == contraction.all_terms {
            pack_operands(cx, contraction, term, panel, &mut packed);
        }
        let ty = cx.dag.ty(total.value);
        let identity = cx.dag.identity(reducer, ty);
        let so_far = cx.dag.select(is_first, identity, total.value);
        for (stores, with_panels) in [(&mut main, true), (&mut ends, false)] {
            let pairs: Vec<(Id, Id)> = packed
                .iter()
                .filter(|packed| with_panels || !packed.in_panels)
                .map(|packed| (packed.operand, packed.read))
                .collect();
            let term = cx.dag.replace_all(&[term], &pairs)[0];
            let chunk = if tiling.chunk == 1 && constant {
                cx.dag.replace(term, counter, from)
            } else {
                let whole = cx.dag.with_operands(general, &[counter, term]);
                cx.dag.reduce_between(whole, start, end)
            };
            let chunk = cx.dag.cast(ty.element(), ty, chunk);
            stores.push(Store {
                value: cx.dag.combine(reducer, so_far, chunk),
                ..total.clone()
            });
        }
    }
    let always = cx.dag.int(1);
    let output = |store: &Store| Output {
        target: store.target,
        at: store.at.clone(),
        value: store.value,
        valid: always,
        kept: store.value,
    };
    let adding = Body {
        name: format!("{}_add", body.name),
        domain: body.computed.clone(),
        outputs: ends.iter().map(output).collect(),
        ..body.clone()
    };
    let body_plan = BodyPlan {
        body: &adding,
        tiling,
        layout: contraction.layout,
        extras: Extras {
            lanes,
            ..Extras::default()
        },
    };
    let most_terms = cx.dag.most_terms(contraction.all_terms);
    cx.dag
        .set_most_terms(contraction.all_terms, most_terms.min(tiling.chunk));
    let code = if main == ends {
        compute_cells(cx, &body_plan)
    } else {
        cover(cx, &body_plan, &whole(&adding), &main, Some(&ends))
    };
    cx.dag.set_most_terms(contraction.all_terms, most_terms);
    let as_wanted = |(total, reduction): (&Store, &Id)| {
        let ty = cx.dag.ty(*reduction);
        cx.dag.cast(ty.element(), ty, total.value)
    };
    (totals.iter().zip(reductions).map(as_wanted).collect(), code)
}

fn chunk_loop(
    cx: &mut Builder,
    contraction: &mut Contraction,
    region: &mut Region,
    [start, end, wanted]: [Id; 3],
    accumulation: Block,
) -> Block {
    let limits = given_box(&mut cx.dag, contraction.body.rank());
    let corners = Vec::from_iter(
        limits
            .into_iter()
            .map(|[first, end]| (first, cx.dag.offset(end, -1))),
    );
    let [first, last, anywhere] = [(start, false), (end, true), (wanted, true)]
        .map(|(id, upper)| region.extreme(&mut cx.dag, id, upper, Sweep::of_cells(&corners)));
    let limits = [first, cx.dag.select(anywhere, last, first)];
    let (dag, terms) = (&mut cx.dag, contraction.terms);
    let limits = contraction.layout.apply(dag, &limits);
    let limits = [
        dag.binary_with(BinaryOp::Max, limits[0], terms.lo),
        dag.binary_with(BinaryOp::Min, limits[1], terms.hi + 1),
    ];
    let ([first, last, term], chunk) = (
        ["first_term", "last_term", "term"].map(|name| dag.named(name)),
        contraction.tiling.chunk.min(terms.len()),
    );
    let (whole_chunk, second) = (dag.offset(term, chunk), dag.offset(first, 1));
    let state = [
        term,
        dag.binary(BinaryOp::Min, whole_chunk, last),
        dag.binary(BinaryOp::Eq, term, first),
    ];
    let placing = (contraction.chunk..)
        .zip(state)
        .map(|(origin, value)| Stmt::Assign(Symbol::Origin(origin), value));
    let round = placing
        .chain(std::mem::take(&mut contraction.packing))
        .chain(accumulation);
    // A box without terms still needs one round, which clears its totals.
    let chunks = Loop::new("term", [first, dag.binary(BinaryOp::Max, last, second)]).by(chunk);
    vec![
        Stmt::Let("first_term".into(), limits[0]),
        Stmt::Let("last_term".into(), limits[1]),
        chunks.around(round.collect()),
    ]
}

/// A body as one piece, whatever tests it holds.
pub(super) fn whole(body: &Body) -> [Piece; 1] {
    [Piece {
        bounds: body.computed.clone(),
        kind: PieceKind::Interior(0),
    }]
}
