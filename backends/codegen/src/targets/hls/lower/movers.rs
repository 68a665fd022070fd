//! The tasks that load and store, and those that take a stream from another die.

use spaces::program::Source;

use super::{Buffers, Builder, linear, pipelined, unrolled};
use crate::expr::{Id, Span};
use crate::ir::{Block, Call, Function, Init, Loop, Stmt, Store, Word};
use crate::targets::hls::design::{Address, Fifo, Layout, Mover, Pass, Task, Unit};
use crate::targets::hls::window::ACTIVE;

/// It takes its ports, then its FIFO.
pub fn task(cx: &mut Builder, unit: &Unit, mover: &Mover) -> Call {
    let (port, mut buffers) = (&cx.design.ports[mover.ports.start], Buffers::default());
    let (home, stripes) = (port.home, mover.ports.len() as i64);
    let ((loops, variables), cells) = (cx.loops(&mover.walk), port.word * stripes);
    let at = address(cx, mover, &variables);
    let memory = |(stripe, number)| {
        let name = match stripes {
            1 => "memory".into(),
            _ => cx.name("stripe", format!("memory{stripe}")),
        };
        Word(buffers.add(cx.port(&name, number)), at.clone())
    };
    let memories = Vec::from_iter(mover.ports.clone().enumerate().map(memory));
    let name = if port.writes { "in" } else { "out" };
    let stream = Word(buffers.add(cx.stream(name, home, cells)), Vec::new());
    let passed = Vec::from_iter(memories.iter().chain([&stream]).map(|word| word.0));
    // An idle step of a chain has no row of its own.
    let may_idle = port.writes && cx.design.time_depth > 1 && cx.context.is_recording(home);
    let body = match (&memories[..], port.writes) {
        ([memory], false) => vec![moved(stream, memory.clone())],
        ([memory], true) if !may_idle => vec![moved(memory.clone(), stream)],
        (_, false) => {
            let word = buffers.add(cx.word("word_out", home, cells));
            let parts = stripes_of(cx, &mut buffers, word, mover, memories);
            let out = moved(stream, Word(word, Vec::new()));
            [vec![Stmt::Alloc(word, Init::Anything)], parts, vec![out]].concat()
        }
        (_, true) => {
            let word = buffers.add(cx.word("word_in", home, cells));
            let mut stores = stripes_of(cx, &mut buffers, word, mover, memories);
            if may_idle {
                stores = vec![Stmt::If(cx.dag().named(ACTIVE), stores, Block::new())];
            }
            [vec![Stmt::Alloc(word, Init::Word(stream))], stores].concat()
        }
    };
    let (name, verb) = (
        cx.context.name(home).to_owned(),
        if port.writes { "Store" } else { "Load" },
    );
    let task = Function {
        about: format!("{verb}s {} words of {name}.", mover.walk.words()),
        ..buffers.function(passed, pipelined(loops, Some(1), body))
    };
    cx.define_task(&format!("{}_{name}", verb.to_lowercase()), unit, task, &[])
}

/// Passes a stream on, so that a FIFO too deep for the linker lies inside the kernel that reads it.
pub fn relay(cx: &mut Builder, pass: &Pass, fifo: &Fifo) -> Call {
    let words = match &pass.units[fifo.from].task {
        Task::Window(task) => task.grid.words(),
        Task::Tiled(task) => task.results.words() as i64,
        Task::Plain(_) => unreachable!("plain loops have no streams"),
    };
    let mut buffers = Buffers::default();
    let passed = ["in", "out"].map(|name| buffers.add(cx.stream(name, fifo.source, fifo.word)));
    let [from, to] = passed.map(|stream| Word(stream, Vec::new()));
    let (variable, name) = (
        cx.local("word", ""),
        cx.context.name(fifo.source).to_owned(),
    );
    let each = Loop::counted(cx.dag(), &variable, words);
    let task = Function {
        about: format!("Takes {words} words of {name} from another die."),
        ..buffers.function(
            passed,
            pipelined(vec![each], Some(1), vec![moved(to, from)]),
        )
    };
    cx.define(&format!("relay_{name}"), task, &[])
}

fn moved(to: Word, from: Word) -> Stmt {
    Stmt::Move { to, from }
}

/// Moves each stripe of a word to or from its place in device memory.
fn stripes_of(
    cx: &mut Builder,
    buffers: &mut Buffers,
    word: Source,
    mover: &Mover,
    memories: Vec<Word>,
) -> Block {
    if let [memory] = &memories[..] {
        return vec![moved(memory.clone(), Word(word, Vec::new()))];
    }
    let port = &cx.design.ports[mover.ports.start];
    let (ty, mut code) = (cx.context.element(port.home).promoted(), Block::new());
    for (stripe, memory) in memories.into_iter().enumerate() {
        let name = cx.name("stripe", format!("stripe{stripe}"));
        let (part, dag) = (buffers.add(cx.word(&name, port.home, port.word)), cx.dag());
        let lane = dag.named("lane");
        let ends = [
            (part, lane),
            (word, dag.offset(lane, stripe as i64 * port.word)),
        ];
        let (to, from) = if port.writes {
            (ends[0], ends[1])
        } else {
            (ends[1], ends[0])
        };
        let store = Store::new(to.0, vec![to.1], dag.read(ty, from.0, vec![from.1]));
        let lanes = Loop::counted(dag, "lane", port.word);
        let copy = unrolled([lanes], vec![Stmt::Store(vec![store])]);
        code.extend(match port.writes {
            true => {
                let out = moved(memory, Word(part, Vec::new()));
                [vec![Stmt::Alloc(part, Init::Anything)], copy, vec![out]].concat()
            }
            false => [vec![Stmt::Alloc(part, Init::Word(memory))], copy].concat(),
        });
    }
    code
}

/// Of a word, from the start of its buffer.
fn address(cx: &mut Builder, mover: &Mover, variables: &[Id]) -> Vec<Id> {
    let (design, walk) = (cx.design, &mover.walk);
    match &design.stores[design.ports[mover.ports.start].store].layout {
        Layout::Rows(cells) => address_in_rows(cx, mover, cells, variables),
        Layout::Tiles => {
            let (mut terms, mut stride) = (Vec::new(), 1);
            for place in (0..walk.loops.len())
                .rev()
                .filter(|place| walk.moves(*place))
            {
                terms.insert(0, (place, stride));
                stride *= walk.loops[place].1;
            }
            vec![linear(cx.dag(), &terms, 0, variables)]
        }
    }
}

fn address_in_rows(cx: &mut Builder, mover: &Mover, cells: &[Span], variables: &[Id]) -> Vec<Id> {
    let port = &cx.design.ports[mover.ports.start];
    let (exists, dag) = (cx.context.cells(port.home), cx.dag());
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
                port.word * mover.ports.len() as i64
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
