//! From a schedule to C with OpenMP.

mod block;
mod body;
mod contraction;
mod interface;
mod layout;
mod loops;
mod nest;
mod packing;
mod padding;
mod shuffles;
mod sizes;
mod stage;
mod stepper;

use std::collections::{BTreeSet, HashMap};

use spaces::program::{Element, Source};

use super::schedule::{Pack, Schedule};
use crate::abi::Abi;
use crate::expr::{Dag, Id, Span, Var};
use crate::graph::{Graph, Pipeline};
use crate::integers::round_up;
use crate::print::tables;
use crate::print::{Block, Lanes, Loop, Names, Printer, Symbols, VectorCall, c_type, vector_type};
use crate::{Library, add_missing};
use layout::{Allocations, Layout};
use loops::{Loops, Surroundings};

/// The headers that every kernel includes.
pub const RUNTIME: [(&str, &str); 4] = [
    ("tune-threads.h", include_str!("../runtime/tune-threads.h")),
    ("tune-math.h", include_str!("../../../runtime/tune-math.h")),
    ("tune-tiles.h", include_str!("../runtime/tune-tiles.h")),
    (
        "tune-memory.h",
        include_str!("../../../runtime/tune-memory.h"),
    ),
];

/// The identifiers that the generated text itself uses, or that a compiler may have taken.
const RESERVED: &str = "self box tile first level levels lane t steps step plan options arrays progress thread threads \
    mode stored ends strip row term first_term last_term memset free calloc linux unix i386 asm typeof alloca NULL";

/// Writes one kernel.
struct Emitter<'a> {
    pipeline: &'a Pipeline,
    graph: &'a Graph,
    schedule: &'a Schedule<'a>,
    dag: Dag,
    names: Names,
    whole: Layout,
    allocations: Allocations,
    /// The most axes that any box has.
    rank: usize,
    definitions: Block,
    /// The name of each definition, by its text, so that none is written twice.
    defined: HashMap<String, String>,
    vector_types: BTreeSet<(Element, i64)>,
    vector_calls: BTreeSet<VectorCall>,
    tables: BTreeSet<usize>,
    /// The fields that live in padded memory.
    padded: Vec<usize>,
    scratch_bytes: i64,
    origins: usize,
    form: Form,
}

/// What a kernel offers its caller.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Form {
    /// `NAME_run` and the rest of `NAME.h`.
    Library,
    /// `NAME_stepper`, for the window of an MPI rank.
    Stepper,
}

pub fn library(pipeline: &Pipeline, schedule: &Schedule) -> Library {
    kernel(pipeline, schedule, Form::Library)
}

/// Its files define `NAME_stepper`, in place of the functions of its [`Abi`].
pub fn stepper(pipeline: &Pipeline, schedule: &Schedule) -> Library {
    kernel(pipeline, schedule, Form::Stepper)
}

fn kernel(pipeline: &Pipeline, schedule: &Schedule, form: Form) -> Library {
    let (graph, name) = (schedule.graph(), &pipeline.program.name);
    let mut names = Abi::names(&pipeline.program, RESERVED.split_whitespace());
    let (whole, allocations) = Layout::of_whole_buffers(pipeline, graph, &mut names);
    let bodies = graph
        .all_nests()
        .flat_map(|nest| &nest.stages)
        .flat_map(|stage| stage.bodies());
    // Packing in panels drops an axis and adds two.
    let rank = bodies
        .map(|body| body.rank() + usize::from(schedule.tiling(body).pack != Pack::None))
        .max();
    let mut emitter = Emitter {
        dag: graph.dag.clone(),
        rank: rank.unwrap_or(0).max(1),
        definitions: Block::default(),
        defined: HashMap::new(),
        vector_types: BTreeSet::new(),
        vector_calls: BTreeSet::new(),
        tables: BTreeSet::new(),
        padded: if form == Form::Library {
            schedule.padded_fields()
        } else {
            Vec::new()
        },
        scratch_bytes: 0,
        origins: 1,
        form,
        pipeline,
        graph,
        schedule,
        names,
        whole,
        allocations,
    };
    emitter.take_in_sizes();
    emitter.pad_fields();
    let work = emitter.work();
    let scratch = emitter
        .scratch_per_thread()
        .saturating_mul(schedule.threads);
    let extra_bytes = emitter
        .block_sizes()
        .into_iter()
        .fold(scratch, i64::saturating_add) as u64;
    let abi = emitter.abi();
    let mut files = vec![(format!("{name}.c"), emitter.source(&abi, work))];
    files.extend((form == Form::Library).then(|| abi.header()));
    add_missing(
        &mut files,
        RUNTIME.into_iter().chain(emitter.optional_headers()),
    );
    Library {
        files,
        abi,
        extra_bytes,
    }
}

impl Emitter<'_> {
    /// What every thread does in a run.
    fn work(&mut self) -> Block {
        let Graph {
            prologue, nests, ..
        } = self.graph;
        let mut work = Block::default();
        for nest in prologue {
            let only_once = if self.form == Form::Stepper {
                "if (tune_is_first) "
            } else {
                ""
            };
            work.line(format!("{only_once}{}", self.nest(nest, 1, ("0", "1"))));
        }
        match (self.pipeline.program.steps, &nests[..]) {
            (None, _) => nests
                .iter()
                .for_each(|nest| work.line(self.nest(nest, 1, ("0", "1")))),
            (Some(_), [nest]) if self.schedule.time_depth > 1 => {
                work.line(self.nest(nest, self.schedule.time_depth, ("0", "steps")))
            }
            (Some(_), _) => {
                let mut step = Block::default();
                nests
                    .iter()
                    .for_each(|nest| step.line(self.nest(nest, 1, ("step", "step + 1"))));
                work.repeat(Loop::new("step", "0", "steps"), step);
            }
        }
        work
    }

    fn source(&self, abi: &Abi, work: Block) -> String {
        let mut code = Block::default();
        if self.pipeline.is_strict {
            code.comment(
                "The program tests or truncates computed floats, so every loop must round alike.",
            );
            code.line("#ifdef __clang__\n#pragma clang fp contract(off)\n#else\n#pragma GCC optimize(\"fp-contract=off\")\n#endif");
        } else {
            code.line("#ifdef __clang__\n#pragma clang fp contract(fast)\n#endif");
        }
        code.line("#ifndef _DEFAULT_SOURCE\n#define _DEFAULT_SOURCE\n#endif");
        code.line(format!(
            "#define TUNE_RANK {}\n#define TUNE_ORIGINS {}\n",
            self.rank, self.origins
        ));
        code.line(format!(
            "#include \"{}.h\"\n#include \"tune-memory.h\"\n#include \"tune-tiles.h\"",
            match self.form {
                Form::Library => &self.pipeline.program.name,
                Form::Stepper => "tune-stepper",
            }
        ));
        for (header, _) in self.optional_headers() {
            code.line(format!("#include \"{header}\""));
        }
        code.blank();
        code.append(self.sizes_macro());
        for (element, lanes) in &self.vector_types {
            let (vector, scalar) = (vector_type(*element, *lanes), c_type(*element));
            let numbers: Vec<String> = (0..*lanes).map(|lane| lane.to_string()).collect();
            code.line(format!(
                "TUNE_VECTOR({vector}, {scalar}, int{}_t, {lanes}, {})",
                8 * element.bytes(),
                numbers.join(", ")
            ));
            if matches!(element, Element::I32 | Element::I64) {
                code.line(format!("TUNE_VECTOR_DIVISION({vector}, {scalar})"));
            }
        }
        self.vector_calls
            .iter()
            .for_each(|call| code.line(call.definition()));
        for table in &self.tables {
            code.append(tables::definition(
                self.pipeline,
                *table,
                "static const",
                &self.allocations.table_names[*table],
            ));
        }
        code.blank();
        code.append(self.arrays_struct());
        code.append(self.definitions.clone());
        code.blank();
        code.append(match self.form {
            Form::Library => self.host(abi, work).functions(abi),
            Form::Stepper => self.stepper_functions(work),
        });
        code.to_string()
    }

    fn optional_headers(&self) -> impl Iterator<Item = (&'static str, &'static str)> {
        let sizes = self.pipeline.measures.is_some().then_some(sizes::HEADER);
        sizes
            .into_iter()
            .chain(self.padded.first().map(|_| padding::HEADER))
    }

    fn scratch_per_thread(&self) -> i64 {
        round_up(self.scratch_bytes.min(1 << 60), 128)
    }

    /// Defines the function that runs `loops` over boxes within `bounds`.
    fn loops_function(
        &mut self,
        wish: &str,
        loops: &Loops,
        bounds: &[Span],
        layout: &Layout,
    ) -> String {
        let surroundings = Surroundings {
            layout,
            names: &self.names,
            counters: &self.graph.counters,
            registers: self.schedule.machine().vector_registers,
        };
        let printed = loops.print(
            &mut self.dag,
            &mut self.pipeline.region(bounds),
            &surroundings,
        );
        self.vector_types.extend(printed.vector_types);
        self.vector_calls.extend(printed.vector_calls);
        self.note_tables(printed.sources);
        self.function(
            wish,
            "TUNE_LOOPS void",
            "tune_thread *self, tune_box box",
            printed.code,
        )
    }

    fn box_function(&mut self, wish: &str, code: Block) -> String {
        self.function(wish, "static void", "tune_thread *self, tune_box box", code)
    }

    fn function(&mut self, wish: &str, kind: &str, parameters: &str, code: Block) -> String {
        let code = self.seeing_sizes("self->arrays->tune_sizes", code);
        self.define(wish, format!("{parameters}{code}"), |definitions, name| {
            definitions.braced(format!("{kind} {name}({parameters})"), code);
        })
    }

    fn constant(&mut self, wish: &str, c_type: &str, fields: &str) -> String {
        self.define(wish, fields.to_owned(), |definitions, name| {
            definitions.line(format!("static const {c_type} {name} = {{{fields}}};"));
        })
    }

    fn define(&mut self, wish: &str, text: String, write: impl FnOnce(&mut Block, &str)) -> String {
        let new = || {
            let name = self.names.claim(wish);
            self.definitions.blank();
            write(&mut self.definitions, &name);
            name
        };
        self.defined.entry(text).or_insert_with(new).clone()
    }

    /// Integers that depend on no cell: the code that prepares them, and their values.
    fn scalars(&mut self, roots: &[Id], layout: &Layout) -> (Block, Vec<String>) {
        let sources: Vec<Source> = self
            .dag
            .reads(roots)
            .into_iter()
            .map(|read| read.0)
            .collect();
        let buffer = |source: &Source| (*source, layout.memories[source].buffer());
        let buffers = sources.iter().map(buffer).collect();
        self.note_tables(sources);
        let symbols = Symbols {
            names: self.names.clone(),
            indices: Vec::new(),
            counters: self.graph.counters.clone(),
            buffers,
        };
        let mut printer = Printer::new(
            &mut self.dag,
            symbols,
            Lanes {
                count: 1,
                along_reductions: false,
                registers: 0,
            },
        );
        if roots.iter().any(|id| printer.dag.depends(*id, Var::Step)) {
            printer.code().line(loops::DECLARE_T);
        }
        let values = printer.values(roots, false);
        (printer.finish().0, values)
    }

    fn note_tables(&mut self, sources: impl IntoIterator<Item = Source>) {
        self.tables
            .extend(sources.into_iter().filter_map(|source| match source {
                Source::Table(table) => Some(table),
                _ => None,
            }));
    }

    /// A C initialiser with a value for every axis.
    fn per_axis<T: ToString>(&self, values: &[T], padding: T) -> String {
        let values: Vec<String> = (0..self.rank)
            .map(|axis| values.get(axis).unwrap_or(&padding).to_string())
            .collect();
        format!("{{{}}}", values.join(", "))
    }

    fn box_of(&self, bounds: &[Span]) -> String {
        let limits: Vec<_> = bounds
            .iter()
            .map(|span| (span.lo.to_string(), (span.hi + 1).to_string()))
            .collect();
        self.box_between(&limits)
    }

    /// A `tune_box` from each axis's first cell and one past its last.
    fn box_between(&self, limits: &[(String, String)]) -> String {
        let axis = |axis: usize| {
            limits
                .get(axis)
                .map_or(("0", "1"), |(lo, hi)| (lo.as_str(), hi.as_str()))
        };
        let (lo, hi): (Vec<&str>, Vec<&str>) = (0..self.rank).map(axis).unzip();
        format!("(tune_box){{{{{}}}, {{{}}}}}", lo.join(", "), hi.join(", "))
    }
}
