//! Where the printer puts values, and when it lets go of them.

use insta::assert_snapshot;
use spaces::program::{BinaryOp, Element, Source, Type};

use super::{Dialect, Names, Printer, body};
use crate::expr::{Dag, Id, Symbol};
use crate::ir::{Block, Buffer, Function, Loop, Module, Space, Stmt, Store};

const A: Source = Source::Temporary(0);
const B: Source = Source::Temporary(1);

struct Hoisting;

impl Dialect for Hoisting {
    const HOISTS: bool = true;

    fn spell(&mut self, _: &mut Printer, _: &Stmt) -> Option<String> {
        None
    }
}

/// `statements` gets the square of `a[k]`, where `k` starts as 0.
fn printed(statements: impl FnOnce(&mut Dag, Id) -> Block) -> String {
    let dag = &mut Dag::default();
    let (k, zero) = (dag.named("k"), dag.int(0));
    let cell = dag.read(Type::F32, A, vec![k]);
    let square = dag.binary(BinaryOp::Mul, cell, cell);
    let buffers = [(A, "a"), (B, "b")].map(|(source, name)| {
        (
            source,
            Buffer::new(dag, name.into(), Element::F32, [8], Space::Private),
        )
    });
    let all = [vec![Stmt::Let("k".into(), zero)], statements(dag, square)].concat();
    let function = Function {
        buffers: buffers.into(),
        body: all,
        ..Function::default()
    }
    .closed(dag, &[]);
    body(
        &mut Hoisting,
        &Module::default(),
        &Names::new([]),
        &function,
    )
}

fn filling(dag: &mut Dag, target: Source, value: Id, then: Block) -> Block {
    let store = Stmt::Store(vec![Store::new(target, vec![dag.named("i")], value)]);
    vec![Loop::counted(dag, "i", 8).around([vec![store], then].concat())]
}

#[test]
fn a_value_leaves_only_loops_that_change_nothing_under_it() {
    assert_snapshot!(printed(|dag, square| filling(dag, B, square, Vec::new())), @"
    const long k = 0;
    const float v0 = a[k];
    const float v1 = v0 * v0;
    for (long i = 0; i < 8; i++) {
        b[i] = v1;
    }
    ");
    assert_snapshot!(printed(|dag, square| filling(dag, A, square, Vec::new())), @"
    const long k = 0;
    for (long i = 0; i < 8; i++) {
        const float v0 = a[k];
        a[i] = v0 * v0;
    }
    ");
    let moving = |dag: &mut Dag, square| {
        let next = Stmt::Assign(Symbol::named("k"), dag.named("i"));
        filling(dag, B, square, vec![next])
    };
    assert_snapshot!(printed(moving), @"
    long k = 0;
    for (long i = 0; i < 8; i++) {
        const float v0 = a[k];
        b[i] = v0 * v0;
        k = i;
    }
    ");
}

#[test]
fn stores_that_happen_together_see_the_old_cells() {
    let swap = |dag: &mut Dag, square| {
        let at = dag.counts([0, 1]);
        let [first, second] = [0, 1].map(|place| dag.read(Type::F32, A, vec![at[place]]));
        let stores =
            [(at[0], second), (at[1], first)].map(|(at, value)| Store::new(A, vec![at], value));
        let keep = Stmt::Store(vec![Store::new(B, vec![at[0]], square)]);
        vec![keep.clone(), Stmt::Store(stores.into()), keep]
    };
    assert_snapshot!(printed(swap), @"
    const long k = 0;
    const float v0 = a[k];
    b[0] = v0 * v0;
    const float v1 = a[0];
    a[0] = a[1];
    a[1] = v1;
    const float v2 = a[k];
    b[0] = v2 * v2;
    ");
}
