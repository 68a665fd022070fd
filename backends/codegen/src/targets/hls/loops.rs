//! A loop program as one kernel, whose loops stand as they are and work straight on device memory.

use std::collections::BTreeMap;

use itertools::Itertools;
use minijinja::context;
use spaces::program::{Program, Role, Source};
use spaces::{Config, Value};

use super::design::{Timeline, check_buffer};
use super::lower::RESERVED;
use super::model::{Datapath, MEMORY_LATENCY, Memory, port};
use super::source::{self, Sources, Top};
use super::{Resources, Target};
use crate::abi::Abi;
use crate::catalogue::Catalogue;
use crate::expr::Dag;
use crate::ir::{
    Block, Function, Hint, Kind, LoopKind, Lowered, Module, Parameter, Ring, Space, Stmt,
};
use crate::loops::lower::{Midway, plain};
use crate::loops::{LoopAnalysis, describe};
use crate::print::Names;
use crate::{Estimate, Generator, Refusal};

const PIPELINE: &str = "pipeline";
/// Further arrays share the AXI masters.
const MOST_BUNDLES: usize = 8;

/// The designs of one loop program on one part.
pub struct HlsLoopGenerator {
    program: Program,
    target: Target,
    module: Module,
    names: Names,
    catalogue: Catalogue,
    guesses: Vec<Config>,
}

/// What the model expects of some statements.
#[derive(Clone, Copy, Default)]
struct Cost {
    cycles: f64,
    offchip_bytes: f64,
    area: Resources,
}

impl HlsLoopGenerator {
    /// The error says why it does not fit the part.
    pub fn new(program: &Program, target: &Target) -> Result<Self, Refusal> {
        let names = Abi::names(program, RESERVED.split_whitespace());
        let (module, names) = plain::module(&LoopAnalysis::new(program), names);
        let mut catalogue = Catalogue::default();
        catalogue.choice(PIPELINE.into(), &[false, true], &[false, true]);
        let guess = |value: bool| Config([(PIPELINE.to_owned(), value.into())].into());
        let generator = Self {
            program: program.clone(),
            target: target.clone(),
            guesses: [true, false].map(guess).into(),
            module,
            names,
            catalogue,
        };
        let top = &generator.module.functions[0];
        for port in ports(top).iter().map(|port| &top.buffers[port]) {
            let mut rings = generator.module.rings.iter();
            let bytes = rings
                .find(|ring| ring.name == port.name)
                .map_or(0, |ring| ring.bytes);
            let cells = bytes / port.element.bytes();
            check_buffer(&port.name, bytes as f64, cells as f64)?;
        }
        let bytes = generator.bytes();
        if bytes > target.banks.bytes * generator.banks() as f64 {
            return Err(refusal!(
                "its arrays need {}, more than the card's memory",
                crate::human_bytes(bytes as u64)
            ));
        }
        let area = generator
            .cost(&generator.design(&generator.guesses[0])?)
            .area;
        match area.excess(target.capacity()) {
            Some(excess) => Err(refusal!("the model gives it {excess}")),
            None => Ok(generator),
        }
    }

    /// Of all that it keeps in the card's memory.
    fn bytes(&self) -> f64 {
        self.module.rings.iter().map(|ring| ring.bytes as f64).sum()
    }

    /// How many banks every port reaches. A port has only one of DDR.
    fn banks(&self) -> usize {
        let banks = self.target.banks;
        ((self.bytes() / banks.bytes) as usize + 1).min(if banks.is_hbm { banks.count } else { 1 })
    }

    fn design(&self, config: &Config) -> Result<Module, Refusal> {
        self.catalogue.check_all(config)?;
        let mut module = self.module.clone();
        if config.get(PIPELINE) == Some(&Value::Bool(true)) {
            pipeline_innermost(&mut module.functions[0].body);
        }
        Ok(module)
    }

    fn cost(&self, module: &Module) -> Cost {
        let function = &module.functions[0];
        let mut model = Model {
            function,
            target: &self.target,
            dag: function.dag.clone(),
            midway: Midway::default(),
        };
        let mut cost = model.block(&mut function.body.clone());
        let masters = bundles(function).into_iter().unique().count();
        cost.area = cost.area + port(64.0) * masters as f64;
        cost
    }

    fn metrics(&self, module: &Module) -> BTreeMap<String, f64> {
        let cost = self.cost(module);
        let own = [
            ("cycles", cost.cycles),
            ("offchip_bytes", cost.offchip_bytes),
            ("dies", 1.0),
        ];
        let all = cost.area.named().chain(own);
        all.map(|(name, value)| (name.to_owned(), value.ceil()))
            .collect()
    }
}

impl Generator for HlsLoopGenerator {
    type Code = Sources;

    fn catalogue(&self) -> &Catalogue {
        &self.catalogue
    }

    fn check(&self, config: &Config) -> Result<(), Refusal> {
        self.catalogue.check_all(config)
    }

    fn guesses(&self) -> &[Config] {
        &self.guesses
    }

    fn estimate(&self, config: &Config) -> Option<Estimate> {
        let cost = self.cost(&self.design(config).ok()?);
        Some(Estimate::new(
            self.target.seconds(cost.cycles.ceil()),
            cost.area.amounts().into(),
        ))
    }

    fn explain(&self, config: &Config) -> Result<String, Refusal> {
        let metrics = self.metrics(&self.design(config)?);
        let figures = metrics
            .iter()
            .map(|(name, value)| format!("{name} {value}"))
            .join(", ");
        let how = match config.get(PIPELINE) {
            Some(Value::Bool(true)) => "The innermost loops are pipelined",
            _ => "No loop is marked as a pipeline",
        };
        Ok(format!(
            "{}\nOne kernel runs them as they stand, on device memory. {how}.\nEstimated by the model: {figures}\n",
            describe::loops(&self.program)
        ))
    }

    fn lower(&self, config: &Config) -> Result<Box<dyn Lowered>, Refusal> {
        Ok(Box::new(self.design(config)?))
    }

    fn generate(&self, config: &Config) -> Result<Sources, Refusal> {
        let mut module = self.design(config)?;
        let metrics = self.metrics(&module);
        let ports = make_top(&mut module.functions[0]);
        let (top, rings, arrays) = (&module.functions[0], &module.rings, &self.program.arrays);
        let ring_of = |name: &String| rings.iter().position(|ring| ring.name == *name);
        let store = |ring: &Ring| {
            context! { name => ring.name.as_str(), bytes => ring.bytes, slots => 1, first_bank => -1 }
        };
        // The host finds a buffer's bank by its port, so only what the kernel is passed is on the device.
        let passed = Vec::from_iter(ports.iter().filter_map(ring_of));
        let moves = |verb: &str, is_moved: fn(Role) -> bool| {
            let given = passed
                .iter()
                .enumerate()
                .filter(|(_, ring)| arrays.get(**ring).is_some_and(|it| is_moved(it.role)));
            given
                .map(|(store, ring)| format!("    device.{verb}({store}, arrays[{ring}]);\n"))
                .join("")
        };
        let (sends, fetches) = (
            moves("send", |_| true),
            moves("fetch", |role| role != Role::Input),
        );
        let arguments = (0..ports.len())
            .map(|port| format!("*ports[{port}], "))
            .join("");
        let wired = ports
            .iter()
            .enumerate()
            .map(|(store, name)| context! { store, slot => 0, name => name.as_str() });
        let host = context! {
            copiers => "",
            words => [(); 0],
            signatures => [source::heading(top)],
            simulation => format!("    {}({arguments}pass, t0, steps);\n", top.name),
            stores => Vec::from_iter(passed.iter().map(|ring| store(&rings[*ring]))),
            kernels => [context! { name => top.name.as_str(), ports => Vec::from_iter(wired) }],
            driver => format!("{sends}    device.launch(0, t, steps);\n{fetches}"),
        };
        let names = rings[..arrays.len()].iter().map(|ring| ring.name.clone());
        let abi = source::abi(&self.program, |options| {
            Abi::of_loops(
                &self.program,
                names.collect(),
                crate::abi::Residence::Host,
                options,
            )
        });
        let (name, tag) = (&top.name, self.target.banks.tag());
        let banks = [0, self.banks() - 1].iter().dedup().join(":");
        let links = ports
            .iter()
            .map(|port| format!("sp={name}_1.{port}:{tag}[{banks}]\n"))
            .join("");
        Ok(Sources {
            connectivity: format!("[connectivity]\nnk={name}:1:{name}_1\n{links}"),
            kernels: vec![Top {
                name: name.clone(),
                passes: vec![(0, name.clone())],
            }],
            launches: vec![1.0],
            timelines: vec![Timeline::lone(1.0)],
            library: source::library(
                abi,
                host,
                &module,
                &self.names,
                &module.functions,
                passed.iter().map(|ring| rings[*ring].bytes as u64).sum(),
            ),
            metrics,
        })
    }

    fn plain(&self) -> Result<Sources, Refusal> {
        Err(refusal!("the original is no baseline for an FPGA"))
    }
}

fn ports(function: &Function) -> Vec<Source> {
    let buffer = |parameter: &Parameter| match parameter {
        Parameter::Buffer(source) => Some(*source),
        _ => None,
    };
    function.parameters.iter().filter_map(buffer).collect()
}

/// The AXI master of each port. Ports share one only with others of their width.
fn bundles(function: &Function) -> Vec<usize> {
    let width = |port: &Source| function.buffers[port].element.bytes();
    let widths = Vec::from_iter(ports(function).iter().map(width));
    let mut masters = Vec::new();
    let bundle = |(number, width): (usize, &usize)| {
        let alike = Vec::from_iter(masters.iter().positions(|own| own == width));
        if masters.len() < MOST_BUNDLES || alike.is_empty() {
            masters.push(*width);
            return masters.len() - 1;
        }
        alike[number % alike.len()]
    };
    widths.iter().enumerate().map(bundle).collect()
}

/// Makes it a kernel that the host can launch, and gives the names of its ports.
fn make_top(function: &mut Function) -> Vec<String> {
    let ports = ports(function);
    let hints = ports.iter().zip(bundles(function));
    let hints = hints.map(|(port, bundle)| Stmt::Hint(Some(*port), Hint::Bundle(bundle)));
    function.body.splice(..0, hints);
    function
        .parameters
        .extend(["pass", "t0", "steps"].map(|name| Parameter::Integer(name.into())));
    function.kind = Kind::Kernel {
        threads: [1; 3],
        resident: 1,
    };
    ports
        .iter()
        .map(|port| function.buffers[port].name.clone())
        .collect()
}

fn pipeline_innermost(block: &mut Block) {
    let is_loop = |it: &Stmt| matches!(it, Stmt::For(..) | Stmt::While(..));
    for statement in block {
        match statement {
            Stmt::For(header, body) if !body.iter().any(|inner| inner.any(is_loop)) => {
                header.kind = LoopKind::Pipelined {
                    interval: None,
                    flushes: false,
                }
            }
            _ => statement
                .parts()
                .blocks
                .into_iter()
                .for_each(pipeline_innermost),
        }
    }
}

struct Model<'a> {
    function: &'a Function,
    target: &'a Target,
    dag: Dag,
    midway: Midway,
}

impl Model<'_> {
    /// Each statement waits for the one before, and for device memory if it reads that.
    fn block(&mut self, block: &mut Block) -> Cost {
        let mut total = Cost::default();
        for statement in block {
            let rounds = self.midway.rounds(&mut self.dag, statement);
            let interval = self.interval(statement);
            if let Stmt::Alloc(local, _) = statement {
                let buffer = &self.function.buffers[local];
                let depth = buffer.lengths(&self.dag).iter().product::<i64>() as f64;
                let bits = 8.0 * buffer.element.bytes() as f64;
                total.area = total.area
                    + Memory {
                        depth,
                        bits,
                        banks: 1.0,
                    }
                    .cost(self.target);
                continue;
            }
            let parts = statement.parts();
            let ids = Vec::from_iter(parts.ids.into_iter().map(|id| *id));
            let datapath =
                Datapath::of(&self.dag, &ids, self.target.megahertz).replicated(1.0, 1.0, 1);
            let reads = self.dag.reads(&ids).into_iter().map(|read| read.0);
            let [read, written] =
                [Vec::from_iter(reads), parts.buffers].map(|all| self.port_bytes(&all));
            total.cycles += datapath.depth
                + if read > 0.0 { MEMORY_LATENCY } else { 0.0 }
                + f64::from(!ids.is_empty());
            total.offchip_bytes += read + written;
            total.area = total.area
                + datapath
                    .operations
                    .iter()
                    .map(|(operator, count)| operator.cost() * *count)
                    .sum();
            for inner in parts.blocks {
                let inner = self.block(inner);
                total.cycles += inner.cycles
                    + (rounds - 1.0) * interval.unwrap_or(inner.cycles).min(inner.cycles);
                total.offchip_bytes += rounds * inner.offchip_bytes;
                total.area = total.area + inner.area;
            }
        }
        total
    }

    fn port_bytes(&self, sources: &[Source]) -> f64 {
        let buffers = sources.iter().map(|source| &self.function.buffers[source]);
        let ports = buffers.filter(|buffer| matches!(buffer.space, Space::Port { .. }));
        ports.map(|buffer| buffer.element.bytes() as f64).sum()
    }

    /// Of a pipelined loop. There is none if it reads device memory that it writes, since each round may then have to wait.
    fn interval(&self, statement: &Stmt) -> Option<f64> {
        let Stmt::For(header, _) = statement else {
            return None;
        };
        let mut stores = Vec::new();
        statement.walk(&mut |inner| {
            if let Stmt::Store(own) = inner {
                stores.extend(own);
            }
        });
        let values = Vec::from_iter(stores.iter().map(|store| store.value));
        let reads = Vec::from_iter(self.dag.reads(&values).into_iter().map(|read| read.0));
        let carried = Vec::from_iter(
            stores
                .iter()
                .map(|store| store.target)
                .filter(|it| reads.contains(it)),
        );
        let busiest = reads.iter().counts().into_values().max().unwrap_or(1) as f64;
        let chain = match carried.is_empty() {
            true => 1.0,
            false => Datapath::of(&self.dag, &values, self.target.megahertz).depth,
        };
        let is_pipelined = matches!(header.kind, LoopKind::Pipelined { .. });
        (is_pipelined && self.port_bytes(&carried) == 0.0).then_some(busiest.max(chain))
    }
}
