//! The host's part: it lays the caller's arrays out in device memory, and launches the passes step after step.

use spaces::program::{BinaryOp, Role, Source};

use super::{Buffers, Builder, linear};
use crate::expr::{Dag, Id, Span};
use crate::ir::{
    Argument, Block, Buffer, Call, Function, Grid, Hint, Loop, Ring, Space, Stmt, Store,
};
use crate::lower;
use crate::targets::hls::design::{Address, DeviceArray, Layout};

/// The function that runs all the kernels of one pass, as the linker would join them.
pub const LAUNCH: &str = "tune_simulate";

/// The rings are the caller's arrays, and then the design's stores.
pub fn driver(cx: &mut Builder) -> (Vec<Ring>, Function) {
    let design = cx.design;
    let (context, dag, mut buffers) = (design.context(), &mut Dag::default(), Buffers::default());
    let callers = context.program.arrays.iter().map(|array| {
        let given = if let Role::Field { levels } = array.role {
            levels
        } else {
            1
        };
        Ring {
            name: array.name.clone(),
            bytes: array.shape.iter().product::<usize>() * array.element.bytes(),
            slots: given,
            given,
        }
    });
    let (mut rings, mut body, mut turns, mut results) = (
        Vec::from_iter(callers),
        Block::new(),
        Block::new(),
        Block::new(),
    );
    for (number, store) in design.stores.iter().enumerate() {
        let (ring, slots, name) = (rings.len(), store.old + store.new, context.name(store.home));
        rings.push(Ring {
            name: format!("{name}_on_device"),
            bytes: store.bytes(context) as usize,
            slots,
            given: 0,
        });
        turns.extend((store.new > 0).then(|| Stmt::Rotate {
            ring,
            slots,
            by: dag.int(store.new as i64),
        }));
        let Source::Array { array, .. } = store.home else {
            continue;
        };
        let mut ports = design.ports.iter();
        let is_written = ports.any(|port| port.store == number && port.writes);
        // One launch overwrites all of it, but a run may take no steps.
        let is_overwritten =
            is_written && matches!(store.layout, Layout::Tiles) && context.program.steps.is_none();
        let [pack, unpack] = [(!is_overwritten, true), (is_written, false)]
            .map(|(is_needed, inward)| is_needed.then(|| copier(cx, store, inward)));
        for level in 0..store.old {
            let own = Vec::from_iter(context.cells(store.home).iter().map(|span| span.len()));
            let ends = [(array, own), (ring, vec![store.cells() as i64])].map(|(ring, lengths)| {
                let name = format!("{}.{level}", rings[ring].name);
                let (element, slot) = (context.element(store.home), dag.int(level as i64));
                buffers.add(Buffer::new(
                    dag,
                    name,
                    element,
                    lengths,
                    Space::slot(ring, slot),
                ))
            });
            let copy = |function: &String| Call::new(function, ends.map(Argument::Buffer)).whole();
            if let Some(pack) = &pack {
                body.extend([copy(pack), Stmt::Hint(Some(ends[1]), Hint::ToDevice)]);
            }
            if let Some(unpack) = &unpack {
                results.extend([Stmt::Hint(Some(ends[1]), Hint::ToHost), copy(unpack)]);
            }
        }
    }
    let ([t, step, steps, now], [zero, depth]) = (
        ["t", "step", "steps", "now"].map(|name| dag.named(name)),
        [0, design.time_depth].map(|n| dag.int(n)),
    );
    let (later, left) = (
        dag.binary(BinaryOp::Add, t, step),
        dag.binary(BinaryOp::Sub, steps, step),
    );
    let is_short = dag.binary(BinaryOp::Lt, left, depth);
    let mut each = vec![Stmt::Let("now".into(), dag.select(is_short, left, depth))];
    for (number, pass) in design.passes.iter().enumerate() {
        let (place, t, steps) = if pass.is_once {
            (&mut body, t, zero)
        } else {
            (&mut each, later, now)
        };
        let call = Call::new(
            LAUNCH,
            [dag.int(number as i64), t, steps].map(Argument::Integer),
        );
        place.push(Stmt::Launch(
            call,
            Grid::Blocks {
                count: 1,
                threads: [1; 3],
            },
        ));
    }
    body.push(
        Loop::new("step", [zero, steps])
            .by(design.time_depth)
            .around([each, turns].concat()),
    );
    (
        rings,
        lower::driver(dag, buffers.0, [body, results].concat()),
    )
}

/// Defines the function that copies one level of the caller's array to or from a buffer, and gives its name.
fn copier(cx: &mut Builder, store: &DeviceArray, inward: bool) -> String {
    let (home, mut buffers) = (store.home, Buffers::default());
    let (exists, ty) = (cx.context.cells(home), cx.context.element(home).promoted());
    let own = Vec::from_iter(exists.iter().map(|span| span.len()));
    let ends = [
        (if inward { "in" } else { "out" }, own, !inward),
        ("memory", vec![store.cells() as i64], inward),
    ];
    let passed = ends.map(|(name, lengths, is_written)| {
        let space = Space::Port {
            is_written,
            is_alone: true,
        };
        buffers.add(cx.buffer(name, home, lengths, space))
    });
    let ((loops, variables), dag) = (cx.loops(&store.pieces), cx.dag());
    let axis = |(address, exists): (&Address, &Span)| {
        let Address::Linear {
            terms, constant, ..
        } = address
        else {
            unreachable!("a layout has no other addresses");
        };
        let constant = constant - exists.lo;
        let first = linear(dag, terms, constant, &variables);
        (first, store.pieces.span(terms, constant))
    };
    let (mut at, mut known): (Vec<Id>, Vec<Span>) =
        store.pieces.addresses.iter().zip(&exists).map(axis).unzip();
    let mut bounds = Vec::from_iter(exists.iter().map(|span| Span::new(0, span.len() - 1)));
    let (Some(first), Some(firsts), Some(row)) = (at.pop(), known.pop(), bounds.pop()) else {
        unreachable!("a store has an axis");
    };
    let (is_inside, lane) = (dag.within_given(&at, &known, &bounds), dag.named("lane"));
    at.push(dag.sum(&[(first, 1), (lane, 1)], 0));
    let (mut terms, mut stride) = (vec![(lane, 1)], store.piece);
    for (variable, (_, trips)) in variables.iter().zip(&store.pieces.loops).rev() {
        terms.insert(0, (*variable, stride));
        stride *= trips;
    }
    let (dense, laid_out) = ((passed[0], at), (passed[1], vec![dag.sum(&terms, 0)]));
    let (to, from) = if inward {
        (laid_out, dense)
    } else {
        (dense, laid_out)
    };
    let store_cell = Store::new(to.0, to.1, dag.read(ty, from.0, from.1));
    let lanes = Loop::new(
        "lane",
        lanes_in_row(dag, first, firsts, store.piece, row.len()),
    );
    let piece = vec![lanes.around(vec![Stmt::Store(vec![store_cell])])];
    let body = match dag.as_int(is_inside) {
        Some(1) => piece,
        _ => vec![Stmt::when(dag, is_inside, piece)],
    };
    let verb = if inward { "pack" } else { "unpack" };
    let name = format!("{verb}_{}", cx.context.name(home));
    let function = buffers.function(passed, lower::nest(loops, body));
    cx.define(&name, function, &[]).function
}

/// The first lane of a piece that lies within a row, and one past the last. `firsts` bounds `first`.
fn lanes_in_row(dag: &mut Dag, first: Id, firsts: Span, piece: i64, row: i64) -> [Id; 2] {
    let ([zero, whole], before) = ([0, piece].map(|n| dag.int(n)), dag.sum(&[(first, -1)], 0));
    let left = dag.offset(before, row);
    let starts_outside = dag.binary(BinaryOp::Lt, first, zero);
    let ends_outside = dag.binary(BinaryOp::Lt, left, whole);
    [
        match firsts.lo < 0 {
            true => dag.select(starts_outside, before, zero),
            false => zero,
        },
        match firsts.hi + piece > row {
            true => dag.select(ends_outside, left, whole),
            false => whole,
        },
    ]
}
