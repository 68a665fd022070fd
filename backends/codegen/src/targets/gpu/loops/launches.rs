//! Cutting a loop program's statements into kernels, and the plan of their launches.
//!
//! The host only counts rounds. Each kernel works out again the integers and the tests that stand around it.

use std::collections::BTreeSet;

use spaces::program::{BinaryOp, Element, Source, Type};

use super::threads::{Geometry, Threads, has_threads, most_rounds};
use super::{Choices, cost};
use crate::Refusal;
use crate::expr::{Dag, Id, Span, Symbol};
use crate::ir::{Block, Function, Kind, Loop, LoopKind, Module, Parameter, Space, Stmt, Store};
use crate::loops::lower::{Capacities, Lowering, Planner};
use crate::loops::{LoopAnalysis, syntax};
use crate::print::Names;
use crate::targets::gpu::launch_plan::{self, Action, LaunchPlan, Slot};
use crate::targets::gpu::source::reserved_names;
use crate::targets::gpu::{Profile, lower};

/// A loop stays inside a kernel if the host would have to repeat a launch more often than this.
const MOST_ROUNDS: i64 = 1 << 17;

/// What runs an ordered loop that has parallel loops inside it. The host cannot run a `while`, so a block does.
#[derive(Clone, Copy, PartialEq)]
pub enum Ordered {
    Launches,
    Block,
    Thread,
}

/// A program's kernels, and what their source and their runner need besides.
pub struct Launches {
    pub module: Module,
    pub plan: LaunchPlan,
    pub names: Names,
    pub kernels: Vec<Kernel>,
}

pub struct Kernel {
    pub places: Vec<Slot>,
    /// The loops that are its threads.
    pub axes: Vec<String>,
    /// In one run.
    pub launches: f64,
    /// In one launch.
    pub threads: f64,
    /// About how many each thread makes.
    pub accesses: f64,
}

/// What stands around a kernel.
enum Layer {
    Let(String, Id),
    Test(Id),
    /// A loop of the host's, which has no more rounds than this.
    Round(Loop, i64),
}

struct Splitter<'a> {
    lowering: Lowering<'a>,
    choices: Choices,
    layers: Vec<Layer>,
    /// Statements for one thread, which wait for more of their kind.
    pending: Block,
    actions: Vec<Action>,
    functions: Vec<Function>,
    shapes: Vec<launch_plan::Kernel>,
    kernels: Vec<Kernel>,
}

impl Launches {
    pub fn of(
        analysis: &LoopAnalysis,
        planner: &dyn Planner,
        choices: Choices,
        profile: &Profile,
    ) -> Result<Self, Refusal> {
        // Where a local lives is decided here, once it is known which threads see it.
        let capacities = Capacities {
            private_bytes: i64::MAX,
            vector_bytes: 0,
            threads: choices.parts,
            outlines: false,
        };
        let mut lowering = Lowering::new(analysis, planner, capacities, reserved_names());
        let body = lowering.body();
        let mut splitter = Splitter {
            lowering,
            choices,
            layers: Vec::new(),
            pending: Block::new(),
            actions: Vec::new(),
            functions: Vec::new(),
            shapes: Vec::new(),
            kernels: Vec::new(),
        };
        splitter.block(body);
        splitter.flush();
        if splitter.kernels.is_empty() {
            return Err(refusal!("at these sizes the function assigns nothing"));
        }
        let lowering = splitter.lowering;
        let plan = LaunchPlan {
            flags: profile.flags(syntax::jumps(&analysis.program)),
            kernels: splitter.shapes,
            rings: lowering.rings.iter().map(|ring| ring.1.clone()).collect(),
            devices: 1,
            before: splitter.actions,
            ..LaunchPlan::default()
        };
        Ok(Self {
            module: lowering.module_of(splitter.functions, lower::driver(&plan)),
            names: lowering.names,
            kernels: splitter.kernels,
            plan,
        })
    }
}

impl Splitter<'_> {
    fn dag(&mut self) -> &mut Dag {
        &mut self.lowering.dag
    }

    fn block(&mut self, block: Block) {
        if !has_threads(&block) {
            return self.pending.push(Stmt::Scope(block));
        } else if block.iter().any(|it| matches!(it, Stmt::While(..))) {
            // Its condition is declared beside it.
            return self.without_host(block);
        }
        let (outer, mut rest) = (self.layers.len(), block.into_iter());
        while let Some(statement) = rest.next() {
            match statement {
                Stmt::Alloc(local, _) => self.lowering.make_ring(local),
                Stmt::Let(name, value) => {
                    let value = self.lasting(value, rest.as_slice());
                    self.enter(Layer::Let(name, value));
                }
                _ if !has_threads(std::slice::from_ref(&statement)) => self.pending.push(statement),
                Stmt::Scope(inner) => self.block(inner),
                Stmt::If(test, then, otherwise) => {
                    let test = self.lasting(test, &[&then[..], &otherwise].concat());
                    let fails = self.dag().binary_with(BinaryOp::Eq, test, 0);
                    for (test, branch) in [(test, then), (fails, otherwise)] {
                        let outer = self.layers.len();
                        self.enter(Layer::Test(test));
                        self.block(branch);
                        self.leave(outer);
                    }
                }
                Stmt::For(
                    Loop {
                        kind: LoopKind::Parallel { .. },
                        ..
                    },
                    _,
                ) => {
                    self.flush();
                    let (body, geometry) =
                        Threads::grid(&mut self.lowering, self.choices.block, statement);
                    self.kernel(body, geometry);
                }
                Stmt::For(header, body) => self.repeat(header, body),
                other => unreachable!("{other:?} holds no loop"),
            }
        }
        self.leave(outer);
    }

    fn repeat(&mut self, header: Loop, body: Block) {
        let count = most_rounds(self.dag(), &header);
        if self.choices.ordered != Ordered::Launches
            || count.saturating_mul(self.rounds()) > MOST_ROUNDS
        {
            return self.without_host(vec![header.around(body)]);
        }
        let outer = self.layers.len();
        self.enter(Layer::Round(header, count));
        let before = std::mem::take(&mut self.actions);
        self.block(body);
        self.leave(outer);
        let (count, actions) = (count as u64, std::mem::replace(&mut self.actions, before));
        self.actions.push(Action::Repeat { count, actions });
    }

    /// Ordered statements with parallel loops inside them, in a single launch.
    fn without_host(&mut self, block: Block) {
        if self.choices.ordered == Ordered::Thread {
            return self.pending.push(Stmt::Scope(block));
        }
        self.flush();
        let (body, geometry) = Threads::one_block(&mut self.lowering, self.choices.block, block);
        self.kernel(body, geometry);
    }

    /// A value that each of the `later` statements' kernels can work out. If they change what it reads, it is kept in memory.
    fn lasting(&mut self, value: Id, later: &[Stmt]) -> Id {
        let changed = written(later);
        if self
            .dag()
            .reads(&[value])
            .iter()
            .all(|read| !changed.contains(&read.0))
        {
            return value;
        }
        let cell = self.lowering.buffer("kept", Element::I32, Vec::new());
        self.lowering.make_ring(cell);
        self.pending
            .push(Stmt::Store(vec![Store::new(cell, Vec::new(), value)]));
        self.dag().read(Type::I32, cell, Vec::new())
    }

    fn enter(&mut self, layer: Layer) {
        self.flush();
        self.layers.push(layer);
    }

    fn leave(&mut self, outer: usize) {
        if self.layers.len() > outer {
            self.flush();
            self.layers.truncate(outer);
        }
    }

    fn flush(&mut self) {
        let pending = std::mem::take(&mut self.pending);
        if !written(&pending).is_empty() {
            let (body, geometry) = Threads::one_thread(&mut self.lowering, pending);
            self.kernel(body, geometry);
        }
    }

    /// How often the host repeats what stands here.
    fn rounds(&self) -> i64 {
        let count = |layer: &Layer| {
            if let Layer::Round(_, count) = layer {
                *count
            } else {
                1
            }
        };
        self.layers.iter().map(count).product()
    }

    fn kernel(&mut self, mut body: Block, geometry: Geometry) {
        let (launches, accesses) = (
            self.rounds(),
            cost::accesses(self.dag(), &mut body, &mut Default::default()),
        );
        let mut body = self.in_layers(body);
        let mut used = BTreeSet::new();
        gather(&self.lowering.dag, &mut body, &mut used);
        let changed = written(&body);
        let rings = self.lowering.rings.iter().map(|ring| ring.0).enumerate();
        let passed = Vec::from_iter(rings.filter(|(_, source)| used.contains(source)));
        let mut buffers = self.lowering.buffers.clone();
        for (_, source) in &passed {
            let is_written = changed.contains(source);
            // A compiler may keep what only it can see in a register, across a barrier.
            let is_alone = !(is_written && geometry.has_barriers);
            buffers.entry(*source).and_modify(|it| {
                it.space = Space::Port {
                    is_written,
                    is_alone,
                }
            });
        }
        let stem = format!(
            "{:.60}_kernel{}",
            self.lowering.program().name,
            self.kernels.len() + 1
        );
        let integers = ["t", "first_block"].map(|name| Parameter::Integer(name.into()));
        let function = Function {
            name: self.lowering.unique(&stem),
            about: self.about(&geometry),
            kind: Kind::Kernel {
                threads: geometry.block,
                resident: 1,
            },
            parameters: passed
                .iter()
                .map(|it| Parameter::Buffer(it.1))
                .chain(integers)
                .collect(),
            buffers,
            body,
            ..Function::default()
        };
        let places = Vec::from_iter(passed.iter().map(|&(ring, _)| Slot { ring, level: 0 }));
        self.actions.push(Action::Launch {
            device: 0,
            kernel: self.kernels.len(),
            blocks: 0..geometry.blocks,
            places: places.clone(),
        });
        self.shapes.push(launch_plan::Kernel {
            name: function.name.clone(),
            block: geometry.block,
            shared_bytes: 0,
        });
        self.functions
            .push(function.closed(&self.lowering.dag, &[]));
        self.kernels.push(Kernel {
            launches: launches as f64,
            threads: geometry.threads() as f64,
            axes: geometry.axes,
            places,
            accesses,
        });
    }

    fn in_layers(&mut self, mut body: Block) -> Block {
        let (all, mut inner) = (self.rounds(), 1);
        let dag = &mut self.lowering.dag;
        let t = dag.bounded(Symbol::named("t"), Span::new(0, all - 1));
        for layer in self.layers.iter().rev() {
            body = match layer {
                Layer::Let(name, value) => [vec![Stmt::Let(name.clone(), *value)], body].concat(),
                Layer::Test(test) => vec![Stmt::when(dag, *test, body)],
                Layer::Round(header, count) => {
                    let round = dag.binary_with(BinaryOp::FloorDiv, t, inner);
                    let round = dag.binary_with(BinaryOp::Mod, round, *count);
                    inner *= count;
                    vec![super::threads::one_round(dag, header, round, body)]
                }
            };
        }
        body
    }

    fn about(&self, geometry: &Geometry) -> String {
        let loops = self.layers.iter().filter_map(|layer| match layer {
            Layer::Round(header, _) => Some(header.variable.as_str()),
            _ => None,
        });
        let when = match Vec::from_iter(loops).join(", ") {
            none if none.is_empty() => "once".to_owned(),
            loops => format!("{} times, along {loops}", self.rounds()),
        };
        let ([x, y, _], axes) = (geometry.block, geometry.axes.join(", "));
        let who = match geometry.blocks {
            _ if geometry.axes.is_empty() => "One thread".to_owned(),
            _ if geometry.has_barriers => {
                format!("One block of {x} x {y} threads, which meet after each loop along {axes}")
            }
            blocks => format!("Threads along {axes}, in {blocks} x ({x} x {y})"),
        };
        format!("{who}; launched {when}.")
    }
}

fn written(block: &[Stmt]) -> BTreeSet<Source> {
    let mut targets = BTreeSet::new();
    for statement in block {
        statement.walk(&mut |inner| {
            if let Stmt::Store(stores) = inner {
                targets.extend(stores.iter().map(|store| store.target));
            }
        });
    }
    targets
}

fn gather(dag: &Dag, block: &mut Block, used: &mut BTreeSet<Source>) {
    for statement in block {
        let parts = statement.parts();
        let ids = Vec::from_iter(parts.ids.into_iter().map(|id| *id));
        used.extend(
            dag.reads(&ids)
                .into_iter()
                .map(|read| read.0)
                .chain(parts.buffers),
        );
        for inner in parts.blocks {
            gather(dag, inner, used);
        }
    }
}
