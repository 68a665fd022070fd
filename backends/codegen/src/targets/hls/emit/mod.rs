//! From a design to C++ for Vitis HLS, and to the host code that launches it.

mod host;
mod kernels;
mod movers;
mod plain;
mod tiled;
mod window;

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};

use serde::{Deserialize, Serialize};
use spaces::program::{Element, Source};

use super::design::{Address, Design, Unit, Walk};
use super::stage::Context;
use crate::Library;
use crate::abi::Abi;
use crate::expr::{Id, Var};
use crate::graph::Pipeline;
use crate::print::tables;
use crate::print::{Block, Buffer, Names, Printer, Subscripts, Symbols, c_type, vector_type};
use crate::targets::hls::Target;
use crate::targets::hls::model::{Memory, Storage};

/// The identifiers that the generated text itself uses, or that a compiler may have taken.
const RESERVED: &str = "t t0 steps pass active lane n way step first in out memory word_in word_out plan options arrays \
    ports design hls std tune xrt linux unix i386 asm typeof alloca NULL STEP main";

/// The headers that every design includes. Only the first is synthesised.
pub const RUNTIME: [(&str, &str); 3] = [
    ("tune-hls.h", include_str!("../runtime/tune-hls.h")),
    (
        "tune-simulation.h",
        include_str!("../runtime/tune-simulation.h"),
    ),
    ("tune-host.h", include_str!("../runtime/tune-host.h")),
];

/// A design as source.
#[derive(Clone, Debug)]
pub struct Sources {
    /// The host's source, the header, and what Vitis synthesises.
    pub library: Library,
    pub connectivity: String,
    /// One for each die.
    pub kernels: Vec<Top>,
    /// How often a run launches each pass.
    pub launches: Vec<f64>,
    /// The model's figures.
    pub metrics: BTreeMap<String, f64>,
}

/// A function that Vitis synthesises.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Top {
    pub name: String,
    /// The passes that it has a part in, each with the function that has a report of its own.
    pub passes: Vec<(usize, String)>,
}

pub fn sources(pipeline: &Pipeline, design: &Design, target: &Target) -> Sources {
    let mut emitter = Emitter {
        pipeline,
        design,
        target,
        context: design.context().clone(),
        names: Abi::names(&pipeline.program, RESERVED.split_whitespace()),
        claimed: HashMap::new(),
        functions: Block::default(),
        defined: HashMap::new(),
        words: BTreeSet::new(),
        tables: BTreeSet::new(),
    };
    let kernels = emitter.kernels();
    let (abi, host) = emitter.host(&kernels);
    let (name, connectivity) = (&pipeline.program.name, emitter.connectivity(&kernels));
    let files = vec![
        (format!("{name}.cpp"), host),
        abi.header(),
        (format!("{name}_kernel.cpp"), emitter.kernel_file()),
    ];
    Sources {
        library: Library {
            files,
            abi,
            extra_bytes: design.device_bytes() as u64,
        },
        connectivity,
        launches: design
            .passes
            .iter()
            .map(|pass| design.launches(pass))
            .collect(),
        metrics: design.metrics(),
        kernels: kernels.tops.into_iter().map(|kernel| kernel.top).collect(),
    }
}

struct Emitter<'a> {
    pipeline: &'a Pipeline,
    design: &'a Design,
    target: &'a Target,
    /// A copy, since printing adds to its graph.
    context: Context,
    names: Names,
    claimed: HashMap<(&'static str, String), String>,
    functions: Block,
    /// The name of each function, by its text, so that the steps of a chain share theirs.
    defined: HashMap<String, String>,
    words: BTreeSet<(Element, i64)>,
    tables: BTreeSet<usize>,
}

/// A function's parameter.
#[derive(Clone)]
struct Parameter {
    declaration: String,
    name: String,
}

impl Parameter {
    fn new(c_type: &str, name: &str) -> Self {
        Self {
            declaration: format!("{c_type} {name}"),
            name: name.into(),
        }
    }

    fn stream(word: &str, name: &str) -> Self {
        Self {
            declaration: format!("hls::stream<{word}> &{name}"),
            name: name.into(),
        }
    }

    fn array(element: Element, name: &str, lengths: impl IntoIterator<Item = i64>) -> Self {
        let shape: String = lengths
            .into_iter()
            .map(|length| format!("[{length}]"))
            .collect();
        Self {
            declaration: format!("{} {name}{shape}", c_type(element)),
            name: name.into(),
        }
    }
}

/// A task, before its streams and ports are given.
struct Callee {
    name: String,
    /// What it takes after those.
    time: &'static [&'static str],
}

/// What a task needs to know of time.
#[derive(Clone, Copy)]
struct Timing {
    needs_t: bool,
    needs_active: bool,
}

impl Emitter<'_> {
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

    fn word(&mut self, source: Source, cells: i64) -> String {
        let element = self.context.element(source);
        self.words.insert((element, cells));
        vector_type(element, cells)
    }

    fn define(
        &mut self,
        wish: &str,
        prefix: &str,
        parameters: &[Parameter],
        body: Block,
    ) -> String {
        let text = format!("{wish}{}{body}", heading("", parameters));
        if let Some(name) = self.defined.get(&text) {
            return name.clone();
        }
        let name = self.distinct(wish);
        self.functions.blank();
        if !prefix.is_empty() {
            self.functions.line(prefix);
        }
        self.functions
            .braced(heading(&format!("static void {name}"), parameters), body);
        self.defined.insert(text, name.clone());
        name
    }

    /// Defines a task. In a chain, the last launch may have fewer steps than there are tasks.
    fn define_task(
        &mut self,
        wish: &str,
        about: &str,
        unit: &Unit,
        timing: Timing,
        mut parameters: Vec<Parameter>,
        body: Block,
    ) -> Callee {
        let mut prefix = format!("/* {about} */");
        if self.design.time_depth == 1 || !(timing.needs_t || timing.needs_active) {
            parameters.extend(timing.needs_t.then(|| Parameter::new("int", "t")));
            let time: &[&str] = if timing.needs_t { &["t0"] } else { &[] };
            return Callee {
                name: self.define(wish, &prefix, &parameters, body),
                time,
            };
        }
        let mut code = Block::of("const int active = STEP < steps;");
        if timing.needs_t {
            code.line("const int t = active ? t0 + STEP : t0;");
        }
        code.append(body);
        parameters.extend(["t0", "steps"].map(|name| Parameter::new("int", name)));
        prefix += "\ntemplate <int STEP>";
        Callee {
            name: format!(
                "{}<{}>",
                self.define(wish, &prefix, &parameters, code),
                unit.step
            ),
            time: &["t0", "steps"],
        }
    }

    fn depends(&self, roots: &[Id], var: Var) -> bool {
        roots
            .iter()
            .any(|root| self.context.graph.dag.depends(*root, var))
    }

    /// The statements that some values need, and the values. `buffers` are read as temporaries, by number.
    fn print(
        &mut self,
        buffers: &[(usize, String, Element)],
        indices: &[String],
        roots: &[Id],
    ) -> (Block, Vec<String>) {
        let buffer = |name: String, element| Buffer {
            name,
            element,
            lengths: Vec::new(),
            block_offset: None,
        };
        let mut known: HashMap<Source, Buffer> = buffers
            .iter()
            .map(|(number, name, element)| {
                (Source::Temporary(*number), buffer(name.clone(), *element))
            })
            .collect();
        for (source, _) in self.context.graph.dag.reads(roots) {
            if let Source::Table(table) = source {
                self.tables.insert(table);
                known.insert(
                    source,
                    buffer(
                        self.table_name(table),
                        self.pipeline.buffers[Source::Table(table)].element,
                    ),
                );
            }
        }
        let symbols = Symbols {
            names: self.names.clone(),
            indices: indices.into(),
            counters: self.context.graph.counters.clone(),
            buffers: known,
        };
        let mut printer =
            Printer::of_scalars(&mut self.context.graph.dag, symbols, Subscripts::PerAxis);
        for (axis, name) in indices.iter().enumerate() {
            printer.fix(Var::Index(axis), name);
        }
        let values = printer.values(roots, false);
        (printer.close(), values)
    }

    fn table_name(&mut self, table: usize) -> String {
        self.local(&self.pipeline.program.tables[table].name, "_table")
    }

    /// A walk's loops by their names in the code.
    fn loops(&mut self, walk: &Walk) -> Vec<(String, i64)> {
        let mut loops = Vec::<(String, i64)>::new();
        for (wish, trips) in &walk.loops {
            let mut name = self.local(wish, "");
            while loops.iter().any(|other| other.0 == name) {
                name = self.local(&name, "_inner");
            }
            loops.push((name, *trips));
        }
        loops
    }

    /// Sends a memory to UltraRAM where the model counts on that. Vitis chooses among the rest by itself.
    fn bind(&self, code: &mut Block, name: &str, memory: Memory) {
        if memory.storage(self.target) == Storage::Uram {
            code.line(format!(
                "#pragma HLS bind_storage variable={name} type=ram_2p impl=uram"
            ));
        }
    }

    fn bind_fifo(&self, code: &mut Block, name: &str, memory: Memory) {
        if memory.storage(self.target) == Storage::Uram {
            code.line(format!(
                "#pragma HLS bind_storage variable={name} type=fifo impl=uram"
            ));
        }
    }

    fn typedefs(&self) -> Block {
        let mut code = Block::default();
        for &(element, cells) in &self.words {
            code.line(format!(
                "typedef hls::vector<{}, {cells}> {};",
                c_type(element),
                vector_type(element, cells)
            ));
        }
        code
    }

    fn kernel_file(&mut self) -> String {
        let mut code = Block::of("#include \"tune-hls.h\"\n");
        code.append(self.typedefs());
        for table in self.tables.clone() {
            code.blank();
            let name = self.table_name(table);
            code.append(tables::definition(
                self.pipeline,
                table,
                "static const",
                &name,
            ));
        }
        code.append(std::mem::take(&mut self.functions));
        code.to_string()
    }
}

/// A signature, with a line for each parameter if it is long.
fn heading(start: &str, parameters: &[Parameter]) -> String {
    let parameters: Vec<&str> = parameters
        .iter()
        .map(|parameter| parameter.declaration.as_str())
        .collect();
    match format!("{start}({})", parameters.join(", ")) {
        short if short.len() <= 110 => short,
        _ => format!("{start}(\n        {})", parameters.join(",\n        ")),
    }
}

fn call(function: &str, parameters: &[Parameter]) -> String {
    let names: Vec<&str> = parameters
        .iter()
        .map(|parameter| parameter.name.as_str())
        .collect();
    format!("{function}({});", names.join(", "))
}

fn counted(name: &str, trips: i64, body: Block) -> Block {
    let mut code = Block::default();
    let c_type = if i32::try_from(trips).is_ok() {
        "int"
    } else {
        "long"
    };
    code.braced(
        format!("for ({c_type} {name} = 0; {name} < {trips}; {name}++)"),
        body,
    );
    code
}

/// A perfect nest, which Vitis flattens into one pipeline.
fn nest(loops: &[(String, i64)], body: Block) -> Block {
    loops
        .iter()
        .rev()
        .fold(body, |body, (name, trips)| counted(name, *trips, body))
}

fn with_pragma(pragma: &str, body: Block) -> Block {
    let mut code = Block::of(format!("#pragma HLS {pragma}"));
    code.append(body);
    code
}

fn unrolled(loops: &[(String, i64)], body: Block) -> Block {
    loops.iter().rev().fold(body, |body, (name, trips)| {
        counted(name, *trips, with_pragma("unroll", body))
    })
}

/// Terms with their factors, and a constant.
fn sum(terms: impl IntoIterator<Item = (String, i64)>, constant: i64) -> String {
    let mut text = String::new();
    let constant = (constant != 0).then(|| (String::new(), constant));
    for (term, factor) in terms.into_iter().filter(|term| term.1 != 0).chain(constant) {
        text += match (text.is_empty(), factor < 0) {
            (true, false) => "",
            (true, true) => "-",
            (false, false) => " + ",
            (false, true) => " - ",
        };
        text += &match (factor.abs(), term.is_empty()) {
            (number, true) => number.to_string(),
            (1, false) => term,
            // Addresses may pass 32 bits.
            (number @ 1024.., false) => format!("{number}L * {term}"),
            (number, false) => format!("{number} * {term}"),
        };
    }
    if text.is_empty() { "0".into() } else { text }
}

/// A linear address in the loops' names.
fn subscript(address: &Address, loops: &[(String, i64)], lane: Option<&str>) -> String {
    let Address::Linear {
        terms, constant, ..
    } = address
    else {
        unreachable!("only device memory has other addresses");
    };
    let terms = terms
        .iter()
        .map(|&(place, stride)| (loops[place].0.clone(), stride));
    sum(terms.chain(lane.map(|lane| (lane.into(), 1))), *constant)
}
