//! The host's part: it pads the caller's arrays into device memory, and launches the passes step after step.

use spaces::program::{BinaryOp, Role, Source};

use super::Buffers;
use crate::expr::Dag;
use crate::ir::{
    Argument, Block, Buffer, Call, Cells, Function, Grid, Loop, Mode, Ring, Space, Stmt, Transfer,
    View,
};
use crate::lower;
use crate::targets::hls::design::Design;

/// The function that runs all the kernels of one pass, as the linker would join them.
pub const LAUNCH: &str = "tune_simulate";

/// The rings are the caller's arrays, and then the design's stores.
pub fn driver(design: &Design) -> (Vec<Ring>, Function) {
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
    for store in &design.stores {
        let (ring, slots, name) = (rings.len(), store.old + store.new, context.name(store.home));
        rings.push(Ring {
            name: format!("{name}_padded"),
            bytes: store.bytes(context) as usize,
            slots,
            given: 0,
        });
        turns.extend((store.new > 0).then(|| Stmt::Rotate {
            ring,
            slots,
            by: dag.int(store.new as i64),
        }));
        let (Source::Array { array, .. }, own) = (store.home, context.cells(store.home)) else {
            continue;
        };
        for level in 0..store.old {
            let [to, from] = [(ring, &store.cells), (array, &own)].map(|(ring, cells)| {
                let (name, space) = (
                    format!("{}.{level}", rings[ring].name),
                    Space::slot(ring, dag.int(level as i64)),
                );
                let buffer = Buffer::new(
                    dag,
                    name,
                    context.element(store.home),
                    cells.iter().map(|span| span.len()),
                    space,
                );
                View::from(
                    buffers.add(buffer),
                    dag.counts(cells.iter().map(|span| span.lo)),
                )
            });
            let inward = Transfer {
                cells: Cells::of(dag, &own),
                to: to.clone(),
                from: from.clone(),
                mode: Mode::AtOnce,
            };
            results.extend((context.role(store.home) != Some(Role::Input)).then(|| {
                Stmt::Copy(Transfer {
                    to: from,
                    from: to,
                    ..inward.clone()
                })
            }));
            body.push(Stmt::Copy(inward));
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
