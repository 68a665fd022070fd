//! One configuration as hardware: passes of tasks joined by FIFOs, their ports, and their dies.
//!
//! Working one out takes only arithmetic, so that thousands can be rated in a second.

mod layout;
mod placement;
mod tiled_pass;
mod tiling;
mod timeline;
mod walk;
mod window_pass;

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Arc;

use spaces::program::{Element, Role, Source};

pub use self::layout::{DeviceArray, Layout, check_buffer};
pub use self::tiled_pass::TiledTask;
pub use self::tiling::{Buffer, Factors, Tiling};
pub use self::timeline::Timeline;
pub use self::walk::{Address, Walk};
pub use self::window_pass::{Grid, Line, WindowTask};
use super::fusion_plan::{FusionPlan, Group};
use super::stage::{Context, Form};
use crate::Refusal;
use crate::targets::hls::model::{Activity, MEMORY_LATENCY, Memory};
use crate::targets::hls::{Resources, Target};

/// What one shift register in LUTs holds, so a shallower FIFO costs no less.
const LEAST_FIFO_DEPTH: i64 = 32;
/// Room for a few bursts.
const PORT_FIFO_DEPTH: i64 = 64;
/// Of an AXI master.
pub const WIDEST_PORT: i64 = 512;
/// A channel of HBM has this width, so narrower stripes would only waste channels.
pub const NARROWEST_STRIPE: i64 = 256;
/// Vitis takes no wider element in a stream.
pub const WIDEST_WORD: i64 = 4096;

/// A configuration's numbers.
#[derive(Clone, Debug)]
pub struct Schedule {
    pub time_depth: i64,
    pub lanes: i64,
    pub burst_bits: i64,
    /// No word has more bits. One that is wider than a port is striped over several.
    pub widest: i64,
    /// Whether a tiled task's port may have a buffer of its own, in the order of its tiles.
    pub is_tile_order: bool,
    pub buffers: i64,
    /// For each tiled stage.
    pub factors: Vec<Option<Factors>>,
}

impl Schedule {
    /// The most bits in a tiled task's word, where its knob asks for `width`.
    fn word_bits(&self, width: i64) -> i64 {
        match self.burst_bits < NARROWEST_STRIPE {
            true => width.min(self.burst_bits),
            false => width.min(self.widest),
        }
    }
}

#[derive(Clone, Debug)]
pub struct Design {
    pub fusion_plan: Arc<FusionPlan>,
    pub time_depth: i64,
    pub passes: Vec<Pass>,
    pub ports: Vec<Port>,
    pub stores: Vec<DeviceArray>,
    /// What it takes of each die that it uses.
    pub dies: Vec<Resources>,
}

/// One launch, in which every task runs at once.
#[derive(Clone, Debug, Default)]
pub struct Pass {
    pub is_once: bool,
    /// Producers before their readers.
    pub units: Vec<Unit>,
    pub fifos: Vec<Fifo>,
    pub cycles: f64,
}

/// A computing task with the tasks that load and store for it. They share a die.
#[derive(Clone, Debug)]
pub struct Unit {
    pub stage: usize,
    /// Its place in a chain of steps.
    pub step: i64,
    pub loads: Vec<Mover>,
    pub task: Task,
    pub stores: Vec<Mover>,
    /// The FIFO of each input or operand.
    pub inputs: Vec<usize>,
    /// Without its FIFOs and ports.
    pub area: Resources,
    pub die: usize,
}

#[derive(Clone, Debug)]
pub enum Task {
    Window(WindowTask),
    Tiled(Box<TiledTask>),
    /// With the port of each thing that it reads, then of each that it writes.
    Plain(Vec<usize>),
}

/// A task that moves words between device memory and a FIFO.
#[derive(Clone, Debug)]
pub struct Mover {
    /// One for each stripe of a word.
    pub ports: Range<usize>,
    pub fifo: usize,
    pub walk: Walk,
}

#[derive(Clone, Debug)]
pub struct Fifo {
    /// Whose cells it carries.
    pub source: Source,
    /// How many in a word.
    pub word: i64,
    pub depth: i64,
    /// The units at its two ends.
    pub from: usize,
    pub to: usize,
}

/// A pointer to device memory that a kernel takes.
#[derive(Clone, Debug)]
pub struct Port {
    /// The array, at age 0, or the temporary.
    pub home: Source,
    /// The one of [`Design::stores`] that it reaches.
    pub store: usize,
    /// Which of its buffers: the levels that a launch finds, oldest first, then those that it leaves.
    pub slot: usize,
    pub word: i64,
    pub writes: bool,
    /// In one launch.
    pub bytes: f64,
    /// How many words it moves before its address jumps, if it ever does.
    pub burst: Option<f64>,
    pub pass: usize,
    pub unit: usize,
    /// The AXI master that it shares with ports of other passes.
    pub bundle: usize,
}

impl Design {
    /// The model's figures, by the names that reports have.
    pub fn metrics(&self) -> BTreeMap<String, f64> {
        let own = [
            ("cycles", self.cycles()),
            ("offchip_bytes", self.offchip_bytes()),
            ("dies", self.dies.len() as f64),
        ];
        let burst = self.shortest_burst().map(|words| ("burst_words", words));
        let all = self.area().named().chain(own).chain(burst);
        all.map(|(name, value)| (name.to_owned(), value.ceil()))
            .collect()
    }

    /// The error says why it does not fit.
    pub fn new(
        fusion_plan: Arc<FusionPlan>,
        schedule: &Schedule,
        target: &Target,
    ) -> Result<Self, Refusal> {
        let mut builder = Builder {
            fusion_plan: &fusion_plan,
            schedule,
            target,
            passes: Vec::new(),
            pass: Pass::default(),
            ports: Vec::new(),
        };
        for group in &fusion_plan.passes {
            builder.pass.is_once = group.is_once;
            builder.pass.cycles = 2.0 * MEMORY_LATENCY
                + match fusion_plan.stages[group.stages.start].form {
                    Form::Window(_) => builder.window_pass(group)?,
                    Form::Tiled(_) => builder.tiled_pass(group).map(|()| 0.0)?,
                    Form::Plain(_) => builder.plain_pass(group),
                };
            builder.passes.push(std::mem::take(&mut builder.pass));
        }
        let Builder { passes, ports, .. } = builder;
        let mut design = Self {
            fusion_plan,
            time_depth: schedule.time_depth,
            passes,
            ports,
            stores: Vec::new(),
            dies: Vec::new(),
        };
        if design.lay_out(schedule, target) {
            return Ok(design);
        }
        let unstriped = Schedule {
            widest: WIDEST_PORT,
            ..schedule.clone()
        };
        Self::new(design.fusion_plan, &unstriped, target)
    }

    pub fn context(&self) -> &Context {
        &self.fusion_plan.context
    }

    /// How often a run of the program's steps launches a pass.
    pub fn launches(&self, pass: &Pass) -> f64 {
        let steps = self.context().program.steps.filter(|_| !pass.is_once);
        steps.map_or(1, |steps| steps.div_ceil(self.time_depth as u64)) as f64
    }

    pub fn cycles(&self) -> f64 {
        self.passes
            .iter()
            .map(|pass| (self.launches(pass) * pass.cycles).ceil())
            .sum()
    }

    pub fn offchip_bytes(&self) -> f64 {
        self.ports.iter().map(|port| self.traffic(port)).sum()
    }

    /// The bytes that it moves in a run.
    fn traffic(&self, port: &Port) -> f64 {
        self.launches(&self.passes[port.pass]) * port.bytes
    }

    fn movers(&self) -> impl Iterator<Item = &Mover> {
        let units = self.passes.iter().flat_map(|pass| &pass.units);
        units.flat_map(|unit| unit.loads.iter().chain(&unit.stores))
    }

    /// What the ports alone allow, at a word a cycle, and the tasks at an iteration a cycle.
    pub fn least_cycles(&self) -> f64 {
        let iterations = |unit: &Unit| match &unit.task {
            Task::Window(task) => task.grid.words() as f64,
            Task::Tiled(task) => task.tiling.iterations(),
            Task::Plain(_) => crate::expr::cells(&self.fusion_plan.stages[unit.stage].domain),
        };
        let busiest = |unit: &Unit| {
            unit.loads
                .iter()
                .chain(&unit.stores)
                .map(|mover| mover.walk.words())
                .fold(iterations(unit), f64::max)
        };
        self.passes
            .iter()
            .map(|pass| self.launches(pass) * pass.units.iter().map(busiest).fold(0.0, f64::max))
            .sum()
    }

    pub fn device_bytes(&self) -> f64 {
        self.stores
            .iter()
            .map(|store| store.bytes(self.context()) * (store.old + store.new) as f64)
            .sum()
    }

    pub fn area(&self) -> Resources {
        self.dies.iter().copied().sum()
    }

    pub fn die_of(&self, port: &Port) -> usize {
        self.passes[port.pass].units[port.unit].die
    }
}

impl Fifo {
    pub fn memory(&self, context: &Context) -> Memory {
        Memory {
            banks: 1.0,
            depth: self.depth as f64,
            bits: bits(context.element(self.source), self.word),
        }
    }
}

/// A design as its passes are added.
struct Builder<'a> {
    fusion_plan: &'a FusionPlan,
    schedule: &'a Schedule,
    target: &'a Target,
    passes: Vec<Pass>,
    /// The one being built, whose next unit any new port or FIFO belongs to.
    pass: Pass,
    ports: Vec<Port>,
}

impl Builder<'_> {
    fn fifo(&mut self, source: Source, word: i64, depth: i64, from: usize) -> usize {
        let (depth, to) = (depth.max(LEAST_FIFO_DEPTH), self.pass.units.len());
        self.pass.fifos.push(Fifo {
            source,
            word,
            depth,
            from,
            to,
        });
        self.pass.fifos.len() - 1
    }

    fn port(&mut self, source: Source, word: i64, words: f64, writes: bool) -> usize {
        let context = &self.fusion_plan.context;
        let (home, age) = match source {
            Source::Array { array, age } => (Source::Array { array, age: 0 }, age),
            _ => (source, 0),
        };
        let (old, new) = slots(context, home, self.schedule.time_depth);
        self.ports.push(Port {
            home,
            store: 0,
            burst: None,
            slot: match (new, writes) {
                (0, _) => 0,
                (_, true) => old + new - 1 - age,
                (_, false) => old - age,
            },
            word,
            writes,
            bytes: words * bits(context.element(source), word) / 8.0,
            pass: self.passes.len(),
            unit: self.pass.units.len(),
            bundle: 0,
        });
        self.ports.len() - 1
    }

    fn mover(&mut self, source: Source, word: i64, walk: Walk, writes: bool) -> Mover {
        let port = self.port(source, word, walk.words(), writes);
        Mover {
            ports: port..port + 1,
            fifo: self.fifo(source, word, PORT_FIFO_DEPTH, self.pass.units.len()),
            walk,
        }
    }

    /// Gives its cycles. A port answers one read a cycle at best, and a loop's first has to wait.
    fn plain_pass(&mut self, group: &Group) -> f64 {
        let stage = &self.fusion_plan.stages[group.stages.start];
        let Form::Plain(plain) = &stage.form else {
            unreachable!("the caller matched the form");
        };
        let cells = crate::expr::cells(&stage.domain);
        let each = cells * plain.reads / stage.sources.len().max(1) as f64;
        let mut ports: Vec<usize> = stage
            .sources
            .iter()
            .map(|source| self.port(*source, 1, each, false))
            .collect();
        ports.extend(
            stage
                .outputs
                .iter()
                .map(|output| self.port(output.target, 1, cells, true)),
        );
        let mut pipeline = plain.datapath.replicated(cells, plain.reads.max(1.0), 1);
        if plain.datapath.looping > 0.0 {
            pipeline.interval += MEMORY_LATENCY;
        }
        let activity = Activity::Pipeline(pipeline);
        self.pass.units.push(Unit {
            stage: group.stages.start,
            step: 0,
            loads: Vec::new(),
            task: Task::Plain(ports),
            stores: Vec::new(),
            inputs: Vec::new(),
            area: activity.logic(),
            die: 0,
        });
        activity.cycles()
    }
}

/// How many buffers hold what a launch finds, and how many more take what it leaves.
/// Tasks run at once, so none may overwrite what another has still to read.
fn slots(context: &Context, home: Source, time_depth: i64) -> (usize, usize) {
    match context.role(home) {
        Some(Role::Output) => (1, 1),
        Some(Role::Field { levels }) => (levels, if time_depth > 1 { levels } else { 1 }),
        _ => (1, 0),
    }
}

fn bits(element: Element, cells: i64) -> f64 {
    (8 * element.bytes() as i64 * cells) as f64
}

impl Port {
    pub fn bits(&self, context: &Context) -> f64 {
        bits(context.element(self.home), self.word)
    }
}

/// The least power of two that is not below a number.
pub fn power_above(number: i64) -> i64 {
    (number.max(1) as u64).next_power_of_two() as i64
}
