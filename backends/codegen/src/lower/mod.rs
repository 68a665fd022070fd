//! The lowering that all targets share: plain loops, register blocks, and the driver's loop over steps.
//!
//! A target's own lowering adds its fast paths. Whatever those decline becomes [`plain`] loops.

pub mod blocks;

use std::collections::BTreeMap;

use spaces::program::{BinaryOp, Source};

use crate::expr::{Area, Dag, Id, Symbol};
use crate::graph::{Body, Pipeline};
use crate::ir::{Block, Buffer, Function, Loop, Lowered, Module, Parameter, Ring, Stmt, Store};

/// What a body does at one cell, whether that is computed or keeps its value.
pub fn stores(dag: &mut Dag, body: &Body) -> Vec<Store> {
    let outputs = body.outputs.iter().zip(body.results(dag));
    outputs
        .map(|(output, value)| Store::new(output.target, output.at.clone(), value))
        .collect()
}

/// Loops in order over a box, which can do anything. `limits` has each axis's first cell and one past its last.
pub fn plain(indices: &[String], limits: &[[Id; 2]], stores: Vec<Store>) -> Block {
    let loops = indices
        .iter()
        .zip(limits)
        .map(|(index, limits)| Loop::new(index, *limits));
    nest(loops, vec![Stmt::Store(stores)])
}

/// A perfect nest, the first loop outermost.
pub fn nest(
    loops: impl IntoIterator<Item = Loop, IntoIter: DoubleEndedIterator>,
    body: Block,
) -> Block {
    loops
        .into_iter()
        .rev()
        .fold(body, |body, header| vec![header.around(body)])
}

/// The limits of the box that a function is given.
pub fn given_box(dag: &mut Dag, rank: usize) -> Vec<[Id; 2]> {
    (0..rank).map(|axis| Area::Box.limits(dag, axis)).collect()
}

/// The limits of what whole steps leave over.
pub fn left_over(dag: &mut Dag, [start, end]: [Id; 2], step: i64) -> [Id; 2] {
    let length = dag.binary(BinaryOp::Sub, end, start);
    let rest = dag.binary_with(BinaryOp::Mod, length, step);
    [dag.binary(BinaryOp::Sub, end, rest), end]
}

/// The driver's loop over steps. Each pass has its depth, and repeats while that fits in the steps
/// that are left, so the last is of one step. A pass starts from [`Symbol::Time`].
pub fn steps(dag: &mut Dag, passes: impl IntoIterator<Item = (i64, Block)>) -> Block {
    let [t, step, steps] = ["t", "step", "steps"].map(|name| dag.named(name));
    let now = Stmt::Assign(Symbol::Time, dag.binary(BinaryOp::Add, t, step));
    let repeat = |(depth, pass): (i64, Block)| {
        Loop::resuming("step", steps)
            .whole_steps(depth)
            .around([vec![now.clone()], pass].concat())
    };
    let first = Stmt::Let("step".into(), dag.int(0));
    [first]
        .into_iter()
        .chain(passes.into_iter().map(repeat))
        .collect()
}

/// What the host does to take `steps` steps from `t`. Unless `tune_is_first`, no input has changed since its last call.
pub fn driver(dag: &Dag, buffers: BTreeMap<Source, Buffer>, body: Block) -> Function {
    let parameters = ["t", "steps", IS_FIRST]
        .map(|name| Parameter::Integer(name.into()))
        .into();
    Function {
        name: "run".into(),
        parameters,
        buffers,
        body,
        ..Function::default()
    }
    .closed(dag, &[])
}

pub const IS_FIRST: &str = "tune_is_first";

/// `rank` is that of its boxes.
pub fn module(
    pipeline: &Pipeline,
    counters: &[String],
    rings: Vec<Ring>,
    rank: usize,
    functions: Vec<Function>,
    driver: Function,
) -> Module {
    let tables = pipeline.program.tables.iter().enumerate();
    let module = Module {
        tables: tables
            .map(|(number, table)| {
                (
                    table.clone(),
                    pipeline.buffers[Source::Table(number)].element,
                )
            })
            .collect(),
        counters: counters.to_vec(),
        rings,
        rank,
        functions,
        driver,
    };
    debug_assert_eq!(module.verify(), Ok(()), "{module}");
    module
}
