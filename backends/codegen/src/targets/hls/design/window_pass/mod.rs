//! A pass of sliding windows. Every stream carries the same grid, row by row, a word of lanes a cycle.

mod grid;

use std::collections::BTreeMap;

use spaces::program::{Boundary, Source};

pub use self::grid::{Grid, Line};
use super::{Builder, Task, Unit, Walk, bits};
use crate::Refusal;
use crate::expr::{Var, cells};
use crate::targets::hls::Resources;
use crate::targets::hls::fusion_plan::{FusionPlan, Group};
use crate::targets::hls::model::{Activity, Memory};
use crate::targets::hls::stage::{Form, Stage};
use crate::targets::hls::window::{Input, Subscript, Window};
use crate::transform::Version;

/// The share of a die that one lane may take, before it has to reuse its operators over several cycles.
const LARGEST_LANE: f64 = 0.7;
/// Words that a FIFO holds beyond what the schedule needs.
const FIFO_MARGIN: i64 = 4;

#[derive(Clone, Debug)]
pub struct WindowTask {
    pub grid: Grid,
    /// For each input. One that is held whole has no words.
    pub lines: Vec<Line>,
    /// The cycle of its first iteration.
    pub start: i64,
    /// The iteration that gives the first result.
    pub lead: i64,
    pub interval: i64,
    /// For each input, the FIFO that passes it on to its next reader.
    pub forwards: Vec<Option<usize>>,
    /// For each outlet, the FIFO to its first reader, and that to its store.
    pub streams: Vec<Option<usize>>,
    pub stores: Vec<Option<usize>>,
}

/// One stage at one step of the chain.
struct Instance<'a> {
    number: usize,
    step: i64,
    stage: &'a Stage,
    window: &'a Window,
    /// For each input, the instance and outlet that give it, unless memory does.
    producers: Vec<Option<(usize, usize)>>,
}

/// What tells one stream from another.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
enum Stream<'a> {
    /// By an instance, from an outlet.
    Computed(usize, usize),
    /// With the step, if that chooses the cells.
    Loaded(Source, Option<&'a [Subscript]>, i64),
}

/// Where a stream's next reader gets it. Readers form a chain, so that their FIFOs add up to one delay.
#[derive(Clone, Copy)]
struct Tail {
    unit: usize,
    /// The input by which that unit passes it on, or else its outlet.
    input: Option<usize>,
    outlet: usize,
    /// When the iteration that gives its first word starts, and how long that takes.
    issued: i64,
    latency: i64,
}

impl<'a> Builder<'a> {
    /// Gives its cycles.
    pub(super) fn window_pass(&mut self, group: &Group) -> Result<f64, Refusal> {
        let depth = if group.is_once {
            1
        } else {
            self.schedule.time_depth
        };
        let instances = instances(self.fusion_plan, group, depth);
        let grid = grid::grid(self, &instances)?;
        let mut tails = BTreeMap::new();
        let (mut end, mut interval) = (0, 1);
        for instance in &instances {
            let (mut unit, mut task, latency) = self.window_unit(instance, &grid);
            let start = self.connect(instance, &mut unit, &task, &mut tails);
            task.start = start;
            let own = self.pass.units.len();
            for (outlet, own_outlet) in instance.window.outlets.iter().enumerate() {
                let tail = Tail {
                    unit: own,
                    input: None,
                    outlet,
                    issued: start + task.lead,
                    latency,
                };
                tails.insert(Stream::Computed(own, outlet), tail);
                let is_final = instance.step + 1 == depth || instance.stage.is_invariant;
                let target = own_outlet.target;
                if self.fusion_plan.context.is_recording(target)
                    || is_final && self.fusion_plan.outlives(group, target)
                {
                    let walk = grid.walk(
                        &instance.stage.domain,
                        &instance.stage.indices,
                        &own_outlet.at,
                        None,
                    );
                    let store = self.mover(target, grid.lanes, walk, true);
                    task.stores[outlet] = Some(store.fifo);
                    unit.stores.push(store);
                }
            }
            (end, interval) = (
                end.max(start + task.lead + latency),
                interval.max(task.interval),
            );
            self.pass.units.push(Unit {
                task: Task::Window(task),
                ..unit
            });
        }
        let loads = self.pass.units.iter().flat_map(|unit| &unit.loads);
        let held = loads
            .filter(|load| load.walk.words() < grid.words() as f64)
            .map(|load| load.walk.words());
        Ok(held.sum::<f64>()
            + Activity::transfer(((end + grid.words()) * interval) as f64).cycles())
    }

    /// An instance with nothing connected, and the cycles through its pipeline.
    fn window_unit(&self, instance: &Instance, grid: &Grid) -> (Unit, WindowTask, i64) {
        let (
            Window {
                inputs,
                outlets,
                datapath,
                ..
            },
            context,
        ) = (instance.window, &self.fusion_plan.context);
        let mut lines: Vec<Line> = inputs.iter().map(|input| grid.line(input)).collect();
        let lead = lines
            .iter()
            .filter_map(|line| line.words.last().copied())
            .max()
            .unwrap_or(0);
        let mut memories = Resources::default();
        for (line, input) in lines.iter_mut().zip(inputs) {
            line.start = lead - line.words.last().unwrap_or(&lead);
            let element = context.element(input.source);
            let word = bits(element, grid.lanes);
            let gaps = (0..line.words.len()).filter_map(|place| line.gap(place, word));
            let seen = match input.view {
                Some(_) => Memory {
                    banks: line.words.len() as f64,
                    depth: 1.0,
                    bits: word,
                },
                None => Memory {
                    banks: 1.0,
                    depth: cells(&context.cells(input.source)),
                    bits: bits(element, 1),
                },
            };
            memories = gaps
                .chain([seen])
                .fold(memories, |sum, memory| sum + memory.cost(self.target));
        }
        let lane = Activity::Pipeline(datapath.replicated(1.0, 1.0, 1)).logic();
        let interval = (lane.share_of(self.target.die) / LARGEST_LANE)
            .ceil()
            .clamp(1.0, 1024.0);
        let pipeline = datapath.replicated(grid.words() as f64, interval, grid.lanes);
        let latency = pipeline.latency() as i64;
        let unit = Unit {
            stage: instance.number,
            step: instance.step,
            loads: Vec::new(),
            task: Task::Plain(Vec::new()),
            stores: Vec::new(),
            inputs: Vec::new(),
            area: Activity::Pipeline(pipeline).logic() + memories,
            die: 0,
        };
        let task = WindowTask {
            grid: grid.clone(),
            lines,
            start: 0,
            lead,
            interval: interval as i64,
            forwards: vec![None; inputs.len()],
            streams: vec![None; outlets.len()],
            stores: vec![None; outlets.len()],
        };
        (unit, task, latency)
    }

    /// Feeds each input, and gives the time of the task's first iteration: as soon as every word
    /// will be there when it is wanted. A FIFO holds what comes sooner than that.
    fn connect(
        &mut self,
        instance: &Instance<'a>,
        unit: &mut Unit,
        task: &WindowTask,
        tails: &mut BTreeMap<Stream<'a>, Tail>,
    ) -> i64 {
        let dag = &self.fusion_plan.context.graph.dag;
        let inputs = &instance.window.inputs;
        let stream = |(input, producer): (&'a Input, &Option<(usize, usize)>)| {
            let mut view = input.view.iter().flatten();
            let is_timed = view.any(
                |follow| matches!(follow, Subscript::Fixed(at) if dag.depends(*at, Var::Step)),
            );
            let loaded = Stream::Loaded(
                input.source,
                input.view.as_deref(),
                instance.step * i64::from(is_timed),
            );
            producer.map_or(loaded, |(unit, outlet)| Stream::Computed(unit, outlet))
        };
        let streams: Vec<Stream> = inputs.iter().zip(&instance.producers).map(stream).collect();
        let ready = |(stream, line): (&Stream, &Line)| {
            let tail = tails.get(stream).filter(|_| !line.words.is_empty())?;
            Some(tail.issued + tail.latency - line.start)
        };
        let start = streams
            .iter()
            .zip(&task.lines)
            .filter_map(ready)
            .fold(0, i64::max);
        for (number, (stream, input)) in streams.into_iter().zip(inputs).enumerate() {
            let (wanted, own) = (start + task.lines[number].start, self.pass.units.len());
            let word = if input.view.is_some() {
                task.grid.lanes
            } else {
                1
            };
            let passed_on = Tail {
                unit: own,
                input: Some(number),
                outlet: 0,
                issued: wanted,
                latency: 1,
            };
            let Some(tail) = tails.insert(stream, passed_on) else {
                let load = self.mover(
                    input.source,
                    word,
                    self.load_walk(instance, input, &task.grid),
                    false,
                );
                unit.inputs.push(load.fifo);
                unit.loads.push(load);
                continue;
            };
            let early = if input.view.is_some() {
                (wanted - tail.issued).min(task.grid.words())
            } else {
                0
            };
            let fifo = self.fifo(input.source, word, early + FIFO_MARGIN, tail.unit);
            if let Task::Window(giver) = &mut self.pass.units[tail.unit].task {
                match tail.input {
                    Some(input) => giver.forwards[input] = Some(fifo),
                    None => giver.streams[tail.outlet] = Some(fifo),
                }
            }
            unit.inputs.push(fifo);
        }
        start
    }

    fn load_walk(&self, instance: &Instance, input: &Input, grid: &Grid) -> Walk {
        let context = &self.fusion_plan.context;
        let Some(view) = &input.view else {
            let whole = Grid {
                cells: context.cells(input.source),
                lanes: 1,
                wraps: false,
            };
            let names: Vec<String> = (0..whole.cells.len())
                .map(|axis| format!("axis{axis}"))
                .collect();
            let view: Vec<Subscript> = (0..names.len()).map(Subscript::Axis).collect();
            return whole.walk(&whole.cells, &names, &view, None);
        };
        let wraps = (grid.wraps && context.has_edges(input.source)).then_some(Boundary::Periodic);
        grid.walk(&grid.cells, &instance.stage.indices, view, wraps)
    }
}

/// What no step changes is computed once, for the whole chain.
fn instances<'a>(fusion_plan: &'a FusionPlan, group: &Group, depth: i64) -> Vec<Instance<'a>> {
    let mut instances = Vec::<Instance>::new();
    for (step, number) in
        (0..depth).flat_map(|step| group.stages.clone().map(move |number| (step, number)))
    {
        let stage = &fusion_plan.stages[number];
        let Form::Window(window) = &stage.form else {
            unreachable!("a pass has stages of one form");
        };
        let producer = |input: &Input| {
            let made_by = Version::handed_on(
                input.source,
                fusion_plan.context.role(input.source),
                step as usize,
            );
            let (wanted, when) = made_by?;
            let timely =
                |instance: &Instance| instance.step == when as i64 || instance.stage.is_invariant;
            instances
                .iter()
                .enumerate()
                .rev()
                .filter(|(_, instance)| timely(instance))
                .find_map(|(unit, instance)| {
                    Some((
                        unit,
                        instance
                            .window
                            .outlets
                            .iter()
                            .position(|outlet| outlet.target == wanted)?,
                    ))
                })
        };
        if step == 0 || !stage.is_invariant {
            let producers = window.inputs.iter().map(producer).collect();
            instances.push(Instance {
                number,
                step,
                stage,
                window,
                producers,
            });
        }
    }
    instances
}
