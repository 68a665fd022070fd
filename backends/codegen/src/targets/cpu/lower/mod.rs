//! From a schedule to a module: functions of boxes, and a driver that launches their tiles.

mod body;
mod contraction;
mod folding;
mod in_place;
mod layout;
mod loops;
pub mod memory;
mod nest;
mod packing;
mod padding;
mod sizes;
mod stage;
mod trimming;

use spaces::program::{BinaryOp, Role};

use super::schedule::{Pack, Schedule};
use super::single_step::SingleStep;
use crate::abi::Abi;
use crate::expr::{Area, Corners, Dag, Span, Symbol};
use crate::graph::{Body, Graph, Pipeline};
use crate::integers::round_up;
use crate::ir::{Argument, Block, Call, Cells, Function, Functions, Loop, Module, Parameter, Stmt};
use crate::lower;
use crate::print::Names;
use crate::transform::decompose::Trim;
use layout::Layout;

/// The identifiers that the generated text itself uses, or that a compiler may have taken.
const RESERVED: &str = "self box tile first level levels lane progress thread threads mode ends strip_end row term \
    first_term last_term memset linux unix i386 asm typeof alloca NULL";

/// What a kernel offers its caller.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Form {
    /// `NAME_run` and the rest of `NAME.h`.
    Library,
    /// `NAME_stepper`, for the window of an MPI rank.
    Stepper,
}

/// A module, and what its source needs besides.
pub struct Kernel {
    pub module: Module,
    /// The pipeline's, with the sizes as the code names them.
    pub dag: Dag,
    pub names: Names,
    pub whole: Layout,
    /// Of each thread.
    pub scratch_bytes: i64,
    pub origins: usize,
}

/// What all the functions of a kernel share while they are made.
struct Builder<'a> {
    pipeline: &'a Pipeline,
    graph: &'a Graph,
    schedule: &'a Schedule<'a>,
    trims: &'a [Trim],
    dag: Dag,
    names: Names,
    whole: Layout,
    functions: Functions,
    /// Those for the stages of the latest nest.
    stage_functions: Vec<String>,
    scratch_bytes: i64,
    origins: usize,
}

/// Only a stepper has `trims`.
pub fn kernel(schedule: &Schedule, form: Form, trims: &[Trim]) -> Kernel {
    let pipeline = schedule.pipeline();
    let (graph, mut names) = (
        schedule.graph(),
        Abi::names(&schedule.given().program, RESERVED.split_whitespace()),
    );
    let mut dag = graph.dag.clone();
    let padded = if form == Form::Library {
        schedule.padded_fields()
    } else {
        Vec::new()
    };
    let whole = Layout::of_whole_buffers(schedule, &padded, &mut dag, &mut names);
    let mut builder = Builder {
        functions: Functions::default(),
        stage_functions: Vec::new(),
        scratch_bytes: 0,
        origins: 1,
        pipeline,
        graph,
        schedule,
        trims,
        dag,
        names,
        whole,
    };
    sizes::take_in_sizes(&mut builder);
    let run = builder.run(form);
    let Builder {
        dag,
        names,
        whole,
        functions,
        scratch_bytes,
        origins,
        ..
    } = builder;
    let bodies = graph
        .all_nests()
        .flat_map(|nest| &nest.stages)
        .flat_map(|stage| stage.bodies());
    // Packing in panels drops an axis and adds two.
    // Rows of a plane are fetched with the axis that picks it.
    let planes = whole
        .memories
        .values()
        .filter(|memory| memory.plane.is_some() && memory.has_dense_rows());
    let rank = bodies
        .map(|body| body.rank() + usize::from(schedule.tiling(body).pack != Pack::None))
        .chain(planes.map(|memory| memory.axes.len() + 1))
        .fold(1, usize::max);
    let driver = lower::driver(&dag, Default::default(), run);
    Kernel {
        module: lower::module(
            pipeline,
            &graph.counters,
            whole.rings.clone(),
            rank,
            functions.0,
            driver,
        ),
        scratch_bytes: round_up(scratch_bytes.min(1 << 60), 128),
        dag,
        names,
        whole,
        origins,
    }
}

impl Builder<'_> {
    fn run(&mut self, form: Form) -> Block {
        let Graph {
            prologue,
            nests,
            epilogue,
            ..
        } = self.graph;
        let (once, steps) = (
            Span::point(0).limits(&mut self.dag),
            self.dag.named("steps"),
        );
        let mut run = Block::from_iter(
            prologue
                .iter()
                .map(|nest| nest::launch(self, nest, 1, once)),
        );
        if form == Form::Stepper {
            run = vec![Stmt::If(self.dag.named(lower::IS_FIRST), run, Block::new())];
        }
        let single_step = SingleStep::of(self.schedule).filter(|_| form == Form::Library);
        let window = single_step
            .as_ref()
            .map(|plan| in_place::open_window(self, plan, &mut run));
        let before_steps = run.len();
        match (
            self.pipeline.program.steps,
            &nests[..],
            self.schedule.time_depth,
        ) {
            (None, ..) => run.extend(nests.iter().map(|nest| nest::launch(self, nest, 1, once))),
            (Some(_), [nest], depth @ 2..) => {
                run.push(nest::launch(self, nest, depth, [once[0], steps]))
            }
            (Some(_), ..) => {
                let step = self.dag.named("step");
                let one_step = [step, self.dag.offset(step, 1)];
                let launches = nests
                    .iter()
                    .map(|nest| nest::launch(self, nest, 1, one_step))
                    .collect();
                run.push(Loop::new("step", [once[0], steps]).around(launches));
            }
        }
        if !epilogue.is_empty() {
            let last_step = [self.dag.offset(steps, -1), steps];
            let launches = epilogue
                .iter()
                .map(|nest| nest::launch(self, nest, 1, last_step))
                .collect();
            let has_steps = self.dag.binary_with(BinaryOp::Gt, steps, 0);
            run.push(Stmt::If(has_steps, launches, Block::new()));
        }
        for (ring, array) in self.schedule.given().program.arrays.iter().enumerate() {
            let (slots, first) = (
                self.whole.rings[ring].slots,
                self.schedule
                    .variant
                    .homes
                    .partition_point(|home| home.array < ring),
            );
            if matches!(array.role, Role::Field { .. })
                && slots > 1
                && !self.whole.padded.contains_key(&first)
            {
                run.push(Stmt::Rotate {
                    ring,
                    slots,
                    by: steps,
                });
            }
        }
        if let Some((plan, window)) = single_step.zip(window) {
            let (is_single, usual) = (
                self.dag.binary_with(BinaryOp::Eq, steps, 1),
                run.split_off(before_steps),
            );
            run.push(Stmt::If(
                is_single,
                in_place::step(self, &plan, window),
                usual,
            ));
        }
        run
    }

    /// Defines a function that sees the buffers of `layout`, and `t`. Its indices have these names.
    fn define(
        &mut self,
        wish: &str,
        mut function: Function,
        layout: Option<&Layout>,
        indices: &[String],
    ) -> String {
        let dag = &mut self.dag;
        let memories = layout.unwrap_or(&self.whole).memories.iter();
        function
            .buffers
            .extend(memories.map(|(source, memory)| (*source, memory.buffer(dag))));
        let terms = [Symbol::Time, Symbol::Step].map(|symbol| (dag.symbol(symbol), 1));
        function
            .body
            .insert(0, Stmt::Let("t".into(), dag.sum(&terms, 0)));
        self.functions
            .define(function.closed(dag, indices), || self.names.claim(wish))
    }

    /// Defines one that takes a box, and has no loop over its cells.
    fn box_function(&mut self, wish: &str, body: Block) -> String {
        self.define(wish, of_a_box(body), None, &[])
    }

    fn cells(&mut self, bounds: &[Span]) -> Cells {
        Cells::of(&mut self.dag, bounds)
    }

    fn between(&mut self, corners: &Corners) -> Cells {
        Cells::Between(
            corners
                .iter()
                .map(|(first, last)| [*first, self.dag.offset(*last, 1)])
                .collect(),
        )
    }

    /// Cuts the box down to the cells that a body computes.
    fn clip_to(&mut self, body: &Body) -> Stmt {
        Stmt::Clip(match &body.symbolic {
            Some(symbolic) => self.between(&symbolic.computed),
            None => self.cells(&body.computed),
        })
    }
}

fn of_a_box(body: Block) -> Function {
    Function {
        parameters: vec![Parameter::Cells(Area::Box)],
        body,
        ..Function::default()
    }
}

const BOX: Cells = Cells::Area(Area::Box);

fn call_on(function: &str, cells: Cells) -> Call {
    Call::new(function, [Argument::Cells(cells)])
}
