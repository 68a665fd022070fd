//! A pass of sliding windows. Every stream carries the same grid, row by row, a word of lanes a cycle.

use std::collections::{BTreeMap, BTreeSet};

use spaces::program::{Boundary, Role, Source};

use super::{Address, Builder, Task, Unit, Walk, bits, power_above, round_down, round_up};

use crate::hls::Resources;
use crate::hls::generator::arrangement::{Arrangement, Group};
use crate::hls::generator::stage::{Form, Stage};
use crate::hls::generator::window::{Follow, Input, Window};
use crate::hls::model::{Activity, Memory};
use crate::ir::{Span, Var, cells, hull};

const WIDEST_WORD_BITS: i64 = 512;
/// Taps up to this many words apart are joined by registers. A memory so short would be read
/// before its last write had landed.
const LONGEST_IN_REGISTERS: i64 = 5;
/// The share of a die that one lane may take, before it has to reuse its operators over several cycles.
const LARGEST_LANE: f64 = 0.7;
/// Words that a FIFO holds beyond what the schedule needs.
const FIFO_MARGIN: i64 = 4;

/// The cells that every stream of a pass carries. Rows are whole words.
#[derive(Clone, Debug)]
pub struct Grid {
    pub cells: Vec<Span>,
    pub lanes: i64,
}

/// The part of a stream that a task holds.
#[derive(Clone, Debug, Default)]
pub struct Line {
    /// The words that it can see, relative to the result's and in rising order. Memories bridge the gaps.
    pub words: Vec<i64>,
    /// For each tap, the cell among those words that the first lane reads.
    pub taps: Vec<i64>,
    /// The iteration in which the stream's first word is read.
    pub start: i64,
}

#[derive(Clone, Debug)]
pub struct WindowTask {
    pub grid: Grid,
    /// For each input. One that is held whole has no words.
    pub lines: Vec<Line>,
    /// The iteration that gives the first result.
    pub lead: i64,
    pub interval: i64,
    /// For each input, the FIFO that passes it on to its next reader.
    pub forwards: Vec<Option<usize>>,
    /// For each outlet, the FIFO to its first reader, and that to its store.
    pub streams: Vec<Option<usize>>,
    pub stores: Vec<Option<usize>>,
}

impl Grid {
    pub fn words(&self) -> i64 {
        self.cells.iter().map(|axis| axis.len()).product::<i64>() / self.lanes
    }

    fn line(&self, input: &Input) -> Line {
        let flat = |tap: &Vec<i64>| {
            tap.iter()
                .zip(&self.cells)
                .fold(0, |flat, (by, axis)| flat * axis.len() + by)
        };
        let ends = input
            .taps
            .iter()
            .map(flat)
            .flat_map(|cell| [cell, cell + self.lanes - 1]);
        let mut seen: BTreeSet<i64> = ends.map(|cell| cell.div_euclid(self.lanes)).collect();
        if seen.last().is_some_and(|newest| *newest < 0) {
            seen.insert(0);
        }
        let mut words = Vec::<i64>::new();
        for word in seen {
            let near = words
                .last()
                .copied()
                .filter(|last| word - last <= LONGEST_IN_REGISTERS);
            words.extend(near.map_or(word, |last| last + 1)..=word);
        }
        let place = |cell: i64| {
            let word = words.partition_point(|word| *word < cell.div_euclid(self.lanes));
            word as i64 * self.lanes + cell.rem_euclid(self.lanes)
        };
        Line {
            taps: input.taps.iter().map(flat).map(place).collect(),
            words,
            start: 0,
        }
    }

    /// Visits the words of some rows, for an array whose subscripts follow the cell as `view` says.
    fn walk(
        &self,
        rows: &[Span],
        names: &[String],
        view: &[Follow],
        first_rule: Option<Boundary>,
    ) -> Walk {
        let (mut walk, last) = (Walk::default(), self.cells.len() - 1);
        let along = |axis: usize| {
            let (span, stride) = if axis == last {
                (self.cells[axis], self.lanes)
            } else {
                (rows[axis], 1)
            };
            let name = || {
                if axis == last {
                    "word".to_owned()
                } else {
                    names[axis].clone()
                }
            };
            Address::Linear {
                terms: walk
                    .nest(name, span.len() / stride)
                    .map(|place| (place, stride))
                    .into_iter()
                    .collect(),
                constant: span.lo,
                rule: first_rule.filter(|_| axis == 0 && last > 0),
            }
        };
        let axes: Vec<Address> = (0..=last).map(along).collect();
        let address = |follow: &Follow| match follow {
            Follow::Axis(axis) => axes[*axis].clone(),
            Follow::Fixed(subscript) => Address::Fixed(*subscript),
        };
        Walk {
            addresses: view.iter().map(address).collect(),
            ..walk
        }
    }
}

impl Line {
    /// The memory between a word and the next, if they are not neighbours.
    pub fn gap(&self, word: usize, bits: f64) -> Option<Memory> {
        let between = self.words.get(word + 1)? - self.words[word] - 1;
        (between > 0).then_some(Memory {
            banks: 1.0,
            depth: between as f64,
            bits,
        })
    }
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
    Loaded(Source, Option<&'a [Follow]>, i64),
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
    pub(super) fn window_pass(&mut self, group: &Group) -> Result<f64, String> {
        let depth = if group.is_once {
            1
        } else {
            self.schedule.time_depth
        };
        let instances = instances(self.arrangement, group, depth);
        let grid = self.grid(&instances)?;
        let mut tails = BTreeMap::new();
        let (mut end, mut interval) = (0, 1);
        for instance in &instances {
            let (mut unit, mut task, latency) = self.window_unit(instance, &grid);
            let start = self.connect(instance, &mut unit, &task, &mut tails);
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
                if self.arrangement.context.is_recording(target)
                    || is_final && self.arrangement.outlives(group, target)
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
            },
            context,
        ) = (instance.window, &self.arrangement.context);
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
        let dag = &self.arrangement.context.graph.dag;
        let inputs = &instance.window.inputs;
        let stream = |(input, producer): (&'a Input, &Option<(usize, usize)>)| {
            let mut view = input.view.iter().flatten();
            let is_timed = view
                .any(|follow| matches!(follow, Follow::Fixed(at) if dag.depends(*at, Var::Step)));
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
        let context = &self.arrangement.context;
        let Some(view) = &input.view else {
            let whole = Grid {
                cells: context.cells(input.source),
                lanes: 1,
            };
            let names: Vec<String> = (0..whole.cells.len())
                .map(|axis| format!("axis{axis}"))
                .collect();
            let view: Vec<Follow> = (0..names.len()).map(Follow::Axis).collect();
            return whole.walk(&whole.cells, &names, &view, None);
        };
        let wraps = context
            .redirection(input.source)
            .filter(|rule| *rule == Boundary::Periodic);
        grid.walk(&grid.cells, &instance.stage.indices, view, wraps)
    }

    /// Around every cell that is computed or read.
    fn grid(&self, instances: &[Instance]) -> Result<Grid, String> {
        let context = &self.arrangement.context;
        let mut around = instances[0].stage.domain.clone();
        let mut widest = 1;
        for Instance { stage, window, .. } in instances.iter().filter(|instance| instance.step == 0)
        {
            around = hull(&around, &stage.domain);
            for input in window.inputs.iter().filter(|input| input.view.is_some()) {
                for (follow, exists) in input.view.iter().flatten().zip(context.cells(input.source))
                {
                    if let Follow::Axis(axis) = *follow {
                        let read = stage.domain[axis].plus(input.offsets(axis));
                        let ends = [read.lo, read.hi].map(|end| end.clamp(exists.lo, exists.hi));
                        around[axis] = around[axis].hull(Span::new(ends[0], ends[1]));
                    }
                }
                widest = widest.max(context.element(input.source).bytes());
            }
            widest = window.outlets.iter().fold(widest, |widest, outlet| {
                widest.max(context.element(outlet.target).bytes())
            });
        }
        if context.program.boundary == Boundary::Periodic && around.len() > 1 {
            around[0] = around[0].hull(self.periodic_rows(instances)?);
        }
        let row = around.last_mut().expect("a stage has an axis");
        let lanes = self
            .schedule
            .lanes
            .min(WIDEST_WORD_BITS / (8 * widest as i64))
            .min(power_above(row.len()));
        *row = Span::new(round_down(row.lo, lanes), round_up(row.hi + 1, lanes) - 1);
        Ok(Grid {
            cells: around,
            lanes,
        })
    }

    /// On a torus, the first row needs the last, which a stream has not brought yet. So the grid
    /// runs on past both ends, and the rows there are computed a second time.
    fn periodic_rows(&self, instances: &[Instance]) -> Result<Span, String> {
        let context = &self.arrangement.context;
        let mut needed: Vec<Span> = instances
            .iter()
            .map(|instance| instance.stage.domain[0])
            .collect();
        let (mut rows, mut repeats, mut period) = (needed[0], vec![false; instances.len()], None);
        for (
            number,
            Instance {
                stage,
                window,
                producers,
                ..
            },
        ) in instances.iter().enumerate().rev()
        {
            let repeated = repeats[number] || !stage.domain[0].covers(needed[number]);
            let mut has_period = |source: Source, axis: usize| {
                let extent = context.cells(source)[axis].len();
                context.role(source).is_some() && *period.get_or_insert(extent) == extent
            };
            let mut can_repeat = !repeated
                || window.outlets.iter().all(|outlet| {
                    !context.graph.dag.depends(outlet.value, Var::Index(0))
                        && (context.role(outlet.target).is_none() || has_period(outlet.target, 0))
                });
            for (input, producer) in window.inputs.iter().zip(producers) {
                let Some(axis) = input
                    .view
                    .iter()
                    .flatten()
                    .position(|follow| *follow == Follow::Axis(0))
                else {
                    continue;
                };
                let read = needed[number].plus(input.offsets(0));
                rows = rows.hull(read).hull(needed[number]);
                let is_temporary = context.role(input.source).is_none();
                if let Some((producer, _)) = *producer {
                    needed[producer] = needed[producer].hull(read);
                    repeats[producer] |= repeated && is_temporary;
                }
                can_repeat &= !repeated
                    || is_temporary && producer.is_some()
                    || has_period(input.source, axis);
            }
            if !can_repeat {
                return Err(format!(
                    "`{}` cannot stream to its readers under periodic boundaries, since its rows past the edge are not \
                     those of the other end: store it, with `time_depth` 1",
                    stage.name
                ));
            }
        }
        Ok(rows)
    }
}

/// What no step changes is computed once, for the whole chain.
fn instances<'a>(arrangement: &'a Arrangement, group: &Group, depth: i64) -> Vec<Instance<'a>> {
    let mut instances = Vec::<Instance>::new();
    for (step, number) in
        (0..depth).flat_map(|step| group.stages.clone().map(move |number| (step, number)))
    {
        let stage = &arrangement.stages[number];
        let Form::Window(window) = &stage.form else {
            unreachable!("a pass has stages of one form");
        };
        let producer = |input: &Input| {
            let (wanted, when) = match (input.source, arrangement.context.role(input.source)) {
                (
                    Source::Array {
                        array,
                        age: age @ 1..,
                    },
                    Some(Role::Field { .. }),
                ) => (
                    Source::Array {
                        array,
                        age: age - 1,
                    },
                    step - 1,
                ),
                (source, _) => (source, step),
            };
            let timely = |instance: &Instance| instance.step == when || instance.stage.is_invariant;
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
