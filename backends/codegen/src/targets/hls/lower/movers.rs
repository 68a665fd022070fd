//! The tasks that load and store.

use super::{Buffers, Builder, linear, pipelined};
use crate::expr::Id;
use crate::ir::{Block, Call, Function, Init, Stmt, Word};
use crate::targets::hls::design::{Address, Mover, Unit};
use crate::targets::hls::window::ACTIVE;

/// It takes its port, then its FIFO.
pub fn task(cx: &mut Builder, unit: &Unit, mover: &Mover) -> Call {
    let (port, mut buffers) = (&cx.design.ports[mover.port], Buffers::default());
    let (loops, variables) = cx.loops(&mover.walk);
    let passed = [
        cx.port("memory", mover.port),
        cx.stream(if port.writes { "in" } else { "out" }, port.home, port.word),
    ]
    .map(|buffer| buffers.add(buffer));
    let (memory, stream) = (
        Word(passed[0], address(cx, mover, &variables)),
        Word(passed[1], Vec::new()),
    );
    let body = match port.writes {
        false => vec![Stmt::Move {
            to: stream,
            from: memory,
        }],
        // An idle step of a chain has no row of its own.
        true if cx.design.time_depth > 1 && cx.context.is_recording(port.home) => {
            let word = buffers.add(cx.word("word_in", port.home, port.word));
            let store = Stmt::Move {
                to: memory,
                from: Word(word, Vec::new()),
            };
            vec![
                Stmt::Alloc(word, Init::Word(stream)),
                Stmt::If(cx.dag().named(ACTIVE), vec![store], Block::new()),
            ]
        }
        true => vec![Stmt::Move {
            to: memory,
            from: stream,
        }],
    };
    let (name, verb) = (
        cx.context.name(port.home).to_owned(),
        if port.writes { "Store" } else { "Load" },
    );
    let task = Function {
        about: format!("{verb}s {} words of {name}.", mover.walk.words()),
        ..buffers.function(passed, pipelined(loops, Some(1), body))
    };
    cx.define_task(&format!("{}_{name}", verb.to_lowercase()), unit, task, &[])
}

/// Of a word, from the start of the padded buffer.
fn address(cx: &mut Builder, mover: &Mover, variables: &[Id]) -> Vec<Id> {
    let (design, port) = (cx.design, &cx.design.ports[mover.port]);
    let (cells, exists, dag) = (
        &design.stores[design.store(port)].cells,
        cx.context.cells(port.home),
        cx.dag(),
    );
    let subscript = |(axis, address): (usize, &Address)| match address {
        Address::Fixed(subscript) => dag.offset(*subscript, -cells[axis].lo),
        Address::Linear {
            terms,
            constant,
            rule: Some(rule),
        } if !exists[axis].covers(mover.walk.span(terms, *constant)) => {
            let from_start = linear(dag, terms, constant - exists[axis].lo, variables);
            let inside = dag.edge(*rule, from_start, exists[axis].len());
            dag.offset(inside, exists[axis].lo - cells[axis].lo)
        }
        Address::Linear {
            terms, constant, ..
        } => {
            let word = if axis + 1 == cells.len() {
                port.word
            } else {
                1
            };
            let terms = Vec::from_iter(terms.iter().map(|&(place, stride)| (place, stride / word)));
            linear(dag, &terms, (constant - cells[axis].lo) / word, variables)
        }
    };
    mover
        .walk
        .addresses
        .iter()
        .enumerate()
        .map(subscript)
        .collect()
}
