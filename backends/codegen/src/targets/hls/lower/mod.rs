//! From a design to a module: tasks joined by streams, a kernel for each die, and the host's driver.

mod driver;
mod kernels;
mod movers;
mod plain;
mod tiled;
mod window;

use std::collections::{BTreeMap, HashMap, HashSet};

use spaces::program::Source;

use super::Target;
use super::design::{Design, Layout, Task, Unit, Walk};
use super::model::{Memory, Storage};
use super::stage::Context;
use super::window::ACTIVE;
use crate::abi::Abi;
use crate::expr::{Dag, Id, Symbol};
use crate::graph::Pipeline;
use crate::ir::{
    Argument, Block, Buffer, Call, Function, Functions, Hint, Loop, LoopKind, Module, Parameter,
    Space, Stmt,
};
use crate::lower;
use crate::print::Names;
pub use kernels::Wiring;

/// The identifiers that the generated text itself uses, or that a compiler may have taken.
pub const RESERVED: &str = "t0 pass active lane held n way first in out memory word_in word_out ports design device arrays hls std tune xrt \
    linux unix i386 asm typeof alloca NULL STEP main";

/// The buffers that a function adds to those that its stage reads are numbered from here.
const FIRST_ADDED: usize = 1 << 28;

/// A module, and what its source needs besides.
pub struct Lowering {
    pub module: Module,
    pub names: Names,
    pub array_names: Vec<String>,
    pub wiring: Wiring,
    /// How many of the module's first functions are the host's, and copy arrays to and from its buffers.
    pub copiers: usize,
}

pub fn design(pipeline: &Pipeline, design: &Design, target: &Target) -> Lowering {
    let mut builder = Builder {
        design,
        target,
        context: design.context().clone(),
        names: Abi::names(&pipeline.program, RESERVED.split_whitespace()),
        claimed: HashMap::new(),
        functions: Functions::default(),
    };
    let (rings, driver) = driver::driver(&mut builder);
    let copiers = builder.functions.0.len();
    let wiring = kernels::kernels(&mut builder);
    let array_names = pipeline
        .program
        .arrays
        .iter()
        .map(|array| builder.local(&array.name, ""))
        .collect();
    let ranks = design
        .stores
        .iter()
        .map(|store| store.pieces.addresses.len());
    let rank = ranks.fold(1, usize::max);
    let module = lower::module(
        pipeline,
        &builder.context.graph.counters,
        rings,
        rank,
        builder.functions.0,
        driver,
    );
    Lowering {
        module,
        names: builder.names,
        array_names,
        wiring,
        copiers,
    }
}

/// What all the functions of a design share while they are made.
struct Builder<'a> {
    design: &'a Design,
    target: &'a Target,
    /// A copy, since lowering adds to its graph.
    context: Context,
    names: Names,
    claimed: HashMap<(&'static str, String), String>,
    functions: Functions,
}

/// The buffers of one task.
#[derive(Clone, Default)]
struct Buffers(BTreeMap<Source, Buffer>);

impl Buffers {
    fn add(&mut self, buffer: Buffer) -> Source {
        self.put(FIRST_ADDED + self.0.len(), buffer)
    }

    /// As the temporary of this number.
    fn put(&mut self, number: usize, buffer: Buffer) -> Source {
        self.0.insert(Source::Temporary(number), buffer);
        Source::Temporary(number)
    }

    /// A function that sees them all, and is passed some.
    fn function(&self, passed: impl IntoIterator<Item = Source>, body: Block) -> Function {
        Function {
            parameters: passed.into_iter().map(Parameter::Buffer).collect(),
            buffers: self.0.clone(),
            body,
            ..Function::default()
        }
    }
}

impl Builder<'_> {
    fn dag(&mut self) -> &mut Dag {
        &mut self.context.graph.dag
    }

    /// The same identifier for the same wish in the same role, and otherwise one that nothing else has.
    fn name(&mut self, role: &'static str, wish: String) -> String {
        let names = &mut self.names;
        self.claimed
            .entry((role, wish))
            .or_insert_with_key(|key| names.claim(&key.1))
            .clone()
    }

    /// A new identifier, numbered if the wish has been granted before.
    fn distinct(&mut self, wish: &str) -> String {
        match self.claimed.contains_key(&("distinct", wish.to_owned())) {
            true => self.names.numbered(&format!("{wish}_"), &mut 2),
            false => self.name("distinct", wish.to_owned()),
        }
    }

    fn local(&mut self, stem: &str, suffix: &'static str) -> String {
        self.name(suffix, format!("{stem}{suffix}"))
    }

    /// A stem for each of some sources, numbered where they repeat.
    fn stems(&self, sources: impl Iterator<Item = Source>) -> Vec<String> {
        let mut seen = HashSet::new();
        let stem = |source: Source| {
            let stem = match source {
                Source::Array { age: age @ 2.., .. } => {
                    format!("{}_back{age}", self.context.name(source))
                }
                _ => self.context.name(source).to_owned(),
            };
            let mut variants = [stem.clone()]
                .into_iter()
                .chain((2..).map(|number| format!("{stem}_{number}")));
            variants
                .find(|variant| seen.insert(variant.clone()))
                .expect("they never end")
        };
        sources.map(stem).collect()
    }

    /// One that holds cells of `source`.
    fn buffer(
        &mut self,
        name: &str,
        source: Source,
        lengths: impl IntoIterator<Item = i64>,
        space: Space,
    ) -> Buffer {
        let element = self.context.element(source);
        Buffer::new(self.dag(), name.to_owned(), element, lengths, space)
    }

    fn word(&mut self, name: &str, source: Source, cells: i64) -> Buffer {
        self.buffer(name, source, [cells], Space::Private)
            .in_words()
    }

    /// As a task that is passed it sees it, whatever its depth.
    fn stream(&mut self, name: &str, source: Source, cells: i64) -> Buffer {
        Buffer {
            space: Space::Stream { depth: 0 },
            ..self.word(name, source, cells)
        }
    }

    /// Plain loops take single cells, and movers words.
    fn port(&mut self, name: &str, number: usize) -> Buffer {
        let (design, port) = (self.design, &self.design.ports[number]);
        let store = &design.stores[port.store];
        let has_words = !matches!(
            design.passes[port.pass].units[port.unit].task,
            Task::Plain(_)
        );
        let mut lengths = match &store.layout {
            Layout::Rows(cells) => Vec::from_iter(cells.iter().map(|span| span.len())),
            Layout::Tiles => vec![store.cells() as i64 * store.stripes],
        };
        if let Some(row) = lengths.pop_if(|_| has_words) {
            lengths.extend([row / store.stripes / port.word, port.word]);
        }
        Buffer {
            has_words,
            ..self.buffer(
                name,
                port.home,
                lengths,
                Space::Port {
                    is_written: port.writes,
                    is_alone: false,
                },
            )
        }
    }

    /// Gives a call that passes whatever has its parameters' names. Its indices have these names.
    fn define(&mut self, wish: &str, mut function: Function, indices: &[String]) -> Call {
        for table in 0..self.context.program.tables.len() {
            let source = Source::Table(table);
            let (name, cells) = (
                self.local(self.design.context().name(source), "_table"),
                self.context.cells(source),
            );
            function.buffers.insert(
                source,
                self.buffer(
                    &name,
                    source,
                    cells.iter().map(|span| span.len()),
                    Space::Constant(table),
                ),
            );
        }
        let arguments = function
            .parameters
            .iter()
            .filter_map(|parameter| match parameter {
                Parameter::Buffer(buffer) => Some(Argument::Buffer(*buffer)),
                Parameter::Integer(name) => Some(Argument::Integer(self.dag().named(name))),
                _ => None,
            });
        let (arguments, mut functions) = (arguments.collect(), std::mem::take(&mut self.functions));
        let function =
            functions.define(function.closed(self.dag(), indices), || self.distinct(wish));
        self.functions = functions;
        Call {
            function,
            arguments,
        }
    }

    /// The same for a task, which is also told what it needs of time. In a chain, the last launch may
    /// have fewer steps than there are tasks.
    fn define_task(
        &mut self,
        wish: &str,
        unit: &Unit,
        mut task: Function,
        indices: &[String],
    ) -> Call {
        let used = task.clone().closed(self.dag(), indices).dag;
        let needs_time = used
            .symbols()
            .iter()
            .any(|(symbol, _)| ["t", ACTIVE].map(Symbol::named).contains(symbol));
        let (is_chained, dag) = (self.design.time_depth > 1, self.dag());
        let [t0, steps, step, active] = ["t0", "steps", "STEP", ACTIVE].map(|name| dag.named(name));
        let (mut t, own_step) = (t0, Argument::Integer(dag.int(unit.step)));
        task.parameters
            .extend(needs_time.then(|| Parameter::Integer("t0".into())));
        if needs_time && is_chained {
            task.parameters.extend([
                Parameter::Integer("steps".into()),
                Parameter::Constant("STEP".into()),
            ]);
            let own = dag.binary(spaces::program::BinaryOp::Add, t0, step);
            t = dag.select(active, own, t0);
        }
        let is_active = dag.binary(spaces::program::BinaryOp::Lt, step, steps);
        task.body.splice(
            ..0,
            [
                Stmt::Let(ACTIVE.into(), is_active),
                Stmt::Let("t".into(), t),
            ],
        );
        let mut call = self.define(wish, task, indices);
        call.arguments
            .extend((needs_time && is_chained).then_some(own_step));
        call
    }

    /// A walk's loops, and their variables.
    fn loops(&mut self, walk: &Walk) -> (Vec<Loop>, Vec<Id>) {
        let mut loops = Vec::<Loop>::new();
        for (wish, trips) in &walk.loops {
            let mut name = self.local(wish, "");
            while loops.iter().any(|other| other.variable == name) {
                name = self.local(&name, "_inner");
            }
            loops.push(Loop::counted(self.dag(), &name, *trips));
        }
        let variables = loops
            .iter()
            .map(|header| self.dag().named(&header.variable))
            .collect();
        (loops, variables)
    }

    /// Sends a memory to UltraRAM where the model counts on that. Vitis chooses among the rest by itself.
    fn bind(&self, buffer: Source, memory: Memory) -> Option<Stmt> {
        (memory.storage(self.target) == Storage::Uram)
            .then_some(Stmt::Hint(Some(buffer), Hint::UltraRam))
    }
}

/// A perfect nest, which Vitis flattens into one pipeline. Without a loop, the function is pipelined.
fn pipelined(mut loops: Vec<Loop>, interval: Option<i64>, mut body: Block) -> Block {
    match loops.last_mut() {
        Some(innermost) => {
            innermost.kind = LoopKind::Pipelined {
                interval,
                flushes: false,
            }
        }
        None => body.insert(0, Stmt::Hint(None, Hint::Pipeline(interval))),
    }
    lower::nest(loops, body)
}

fn unrolled(
    loops: impl IntoIterator<Item = Loop, IntoIter: DoubleEndedIterator>,
    body: Block,
) -> Block {
    lower::nest(
        loops
            .into_iter()
            .map(|header| header.of_kind(LoopKind::Unrolled(None))),
        body,
    )
}

/// `terms` has loops by their places among `variables`.
fn linear(dag: &mut Dag, terms: &[(usize, i64)], constant: i64, variables: &[Id]) -> Id {
    dag.sum(
        &Vec::from_iter(
            terms
                .iter()
                .map(|&(place, stride)| (variables[place], stride)),
        ),
        constant,
    )
}
