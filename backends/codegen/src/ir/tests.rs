//! Lowering as text, and the faults that the verifier and the interpreter have to find.

use insta::assert_snapshot;
use spaces::HostArray;
use spaces::program::{BinaryOp, Element, Source, Type};

use super::*;
use crate::expr::{Span, Symbol};
use crate::graph::Fusion;
use crate::lower;
use crate::testing::pipeline;

const OUT: Source = Source::Temporary(0);
const SHARED: Source = Source::Temporary(1);

/// Launches one block of four threads on an array of four cells, with as many of scratch.
fn module(body: impl FnOnce(&mut Dag) -> Block) -> Module {
    let dag = &mut Dag::default();
    let zero = dag.int(0);
    let [out, shared] = [
        ("out", Space::slot(0, zero)),
        ("shared", Space::Scratch(zero)),
    ]
    .map(|(name, space)| Buffer::new(dag, name.into(), Element::I32, [4], space));
    let kernel = Function {
        name: "kernel".into(),
        buffers: [(OUT, out), (SHARED, shared)].into(),
        body: body(dag),
        ..Function::default()
    };
    let launch = Stmt::Launch(
        Call::new("kernel", []),
        Grid::Blocks {
            count: 1,
            threads: [4, 1, 1],
        },
    );
    Module {
        rings: vec![Ring {
            name: "out".into(),
            bytes: 16,
            slots: 1,
            given: 1,
        }],
        functions: vec![kernel.closed(dag, &[])],
        driver: lower::driver(dag, Default::default(), vec![launch]),
        rank: 1,
        ..Module::default()
    }
}

fn run(module: &Module) -> Result<Vec<i64>, String> {
    let mut arrays = [HostArray::zeros(Element::I32, [4])];
    module.verify()?;
    module.interpret(&mut arrays, 0, 1, 0)?;
    Ok((0..4).map(|cell| arrays[0].integer(cell)).collect())
}

fn store(target: Source, at: Id, value: Id) -> Stmt {
    Stmt::Store(vec![Store::new(target, vec![at], value)])
}

/// Each thread offers its number, and takes that of the thread at `last` less its own.
fn reversal(last: i64, between: impl FnOnce(&mut Dag) -> Block) -> Module {
    module(|dag| {
        let own = dag.symbol(Symbol::Thread(0));
        let other = dag.sum(&[(own, -1)], last);
        [
            vec![store(SHARED, own, own)],
            between(dag),
            vec![store(OUT, own, dag.read(Type::I32, SHARED, vec![other]))],
        ]
        .concat()
    })
}

#[test]
fn threads_meet_at_a_barrier() {
    let module = reversal(3, |_| vec![Stmt::Barrier]);
    assert_snapshot!(module, @"
    ring out: 1 x 16 bytes, 1 from the caller

    function kernel():
      out: i32[4] in slot 0 of out
      shared: i32[4] in scratch from byte 0
      shared[@thread[0]] = @thread[0]
      barrier
      out[@thread[0]] = shared[-@thread[0]+3]

    function run(t, steps, tune_is_first):
      launch kernel() on 1 workers of [4, 1, 1] threads
    ");
    assert_eq!(run(&module), Ok(vec![3, 2, 1, 0]));
}

#[test]
fn the_interpreter_finds_races_and_strays() {
    let fault = |module| run(&module).unwrap_err();
    assert!(fault(reversal(3, |_| Vec::new())).starts_with("threads race"));
    assert!(fault(reversal(4, |_| vec![Stmt::Barrier])).contains("outside `shared`[4]"));
    let divergent = |dag: &mut Dag| {
        vec![Stmt::If(
            dag.symbol(Symbol::Thread(0)),
            vec![Stmt::Barrier],
            Vec::new(),
        )]
    };
    assert!(fault(reversal(3, divergent)).starts_with("only some threads"));
    let misjudged = module(|dag| {
        let own = dag.bounded(Symbol::Thread(0), Span::new(0, 2));
        vec![store(OUT, own, own)]
    });
    assert!(fault(misjudged).contains("is 3, and was taken to be from 0 to 2"));
}

#[test]
fn a_queued_copy_is_there_only_once_it_is_awaited() {
    let copied = |awaits_first: bool| {
        let mut module = module(|dag| {
            let zero = dag.int(0);
            let [to, from] = [SHARED, OUT].map(|buffer| View::from(buffer, [zero]));
            let copy = Stmt::Copy(Transfer {
                cells: Cells::of(dag, &[Span::axis(4)]),
                to,
                from,
                mode: Mode::Queued(Queue::Loads),
            });
            let (read, one) = (dag.read(Type::I32, SHARED, vec![zero]), dag.int(1));
            let mut body = vec![
                copy,
                Stmt::Await(Queue::Loads),
                store(OUT, one, dag.binary(BinaryOp::Add, read, one)),
            ];
            body[1..].rotate_left(usize::from(!awaits_first));
            body
        });
        module.driver.body = vec![Stmt::Launch(
            Call::new("kernel", []),
            Grid::Blocks {
                count: 1,
                threads: [1; 3],
            },
        )];
        run(&module).unwrap()[1]
    };
    assert_eq!(copied(true), 1);
    assert_ne!(copied(false), 1);
}

#[test]
fn the_verifier_names_what_is_wrong_and_where() {
    let fault = |body: fn(&mut Dag, Id) -> Block| {
        let with_zero = |dag: &mut Dag| {
            let zero = dag.int(0);
            body(dag, zero)
        };
        module(with_zero).verify().unwrap_err()
    };
    assert_snapshot!(fault(|dag, zero| vec![store(OUT, dag.named("i"), zero)]), @"in `kernel`: `i` is not declared");
    assert_snapshot!(fault(|_, zero| vec![Stmt::Store(vec![Store::new(OUT, vec![zero, zero], zero)])]), @"in `kernel`: `out` has 1 axes, not 2");
    assert_snapshot!(fault(|dag, zero| vec![store(OUT, zero, dag.float(Type::F32, 0.5))]), @"in `kernel`: `out` is given a value of another type");
    assert_snapshot!(fault(|_, _| vec![Call::new("kernel", []).whole()]), @"in `kernel`: `kernel` is not defined before its call");
    assert_snapshot!(fault(|dag, zero| vec![Loop::counted(dag, "i", 4).around(vec![Stmt::Assign(Symbol::named("i"), zero)])]), @"in `kernel`: the loop over `i` is not counted");
}

#[test]
fn plain_loops_cover_the_computed_cells() {
    let pipeline = pipeline(
        "a: f32[4, 6]; b: f32[4, 6]",
        "",
        "b[y, x] = a[y, x-1] + a[y+1, x]",
    );
    let choices = crate::graph::Choices {
        fusion: vec![Fusion::Apart],
        parts: vec![1],
        hoist: false,
        time_blocked: false,
        allows_epilogue: false,
    };
    let mut graph = pipeline.arrange(&choices).unwrap();
    let (body, dag) = (&graph.nests[0].stages[0].body, &mut graph.dag);
    let (limits, stores) = (
        Vec::from_iter(body.computed.iter().map(|span| span.limits(dag))),
        lower::stores(dag, body),
    );
    let zero = dag.int(0);
    let buffers = [("a", 0), ("b", 1)].map(|(name, array)| {
        (
            Source::Array { array, age: 0 },
            Buffer::new(
                dag,
                name.into(),
                Element::F32,
                [4, 6],
                Space::slot(array, zero),
            ),
        )
    });
    let function = Function {
        name: "run".into(),
        buffers: buffers.into(),
        body: lower::plain(&body.indices, &limits, stores),
        ..Function::default()
    };
    let rings = ["a", "b"]
        .map(|name| Ring {
            name: name.into(),
            bytes: 96,
            slots: 1,
            given: 1,
        })
        .into();
    assert_snapshot!(Module { rings, driver: function.closed(dag, &body.indices), ..Module::default() }, @"
    ring a: 1 x 96 bytes, 1 from the caller
    ring b: 1 x 96 bytes, 1 from the caller

    function run():
      a: f32[4, 6] in slot 0 of a
      b: f32[4, 6] in slot 0 of b
      for y in 0..3:
        for x in 1..6:
          b[y, x] = (a[y, x-1] + a[y+1, x])
    ");
}

#[test]
fn passes_of_several_depths_take_the_steps_between_them() {
    let dag = &mut Dag::default();
    let pass = |words: &str| vec![Stmt::Comment(words.into())];
    let steps = lower::steps(dag, [(4, pass("deep")), (1, pass("single"))]);
    assert_snapshot!(Module { driver: lower::driver(dag, Default::default(), steps), ..Module::default() }, @"

    function run(t, steps, tune_is_first):
      let step = 0
      for step in ..steps by whole 4:
        @time = t+step
        # deep
      for step in ..steps:
        @time = t+step
        # single
    ");
}
