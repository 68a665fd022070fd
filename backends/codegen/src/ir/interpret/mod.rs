//! Runs a module, with every access checked. It is for tests, and says nothing of speed.
//!
//! It takes every liberty that the statements allow: workers and tiles go in a random order, new memory
//! is full of NaN, a queued copy is made only when it is awaited, and independent loops run backwards.

mod boxes;
mod copies;
mod memory;
mod value;

use std::collections::{BTreeMap, HashMap};

use spaces::HostArray;
use spaces::arithmetic::Number;
use spaces::program::Source;

use super::*;
use crate::expr::{Area, Span, Symbol, Var};
use boxes::Limits;
use copies::Queued;
use memory::{Memory, Pointer};
use value::Values;

/// Why a run stops.
enum Stop {
    /// The function at hand has nothing left to do.
    Return,
    Fault(String),
}

type Outcome<T = ()> = Result<T, Stop>;

fn fault<T>(why: String) -> Outcome<T> {
    Err(Stop::Fault(why))
}

/// One thread's call of a function.
#[derive(Clone)]
struct Frame<'a> {
    function: &'a Function,
    integers: Vec<(&'a str, i64)>,
    areas: [Limits; 2],
    /// Of those that it was passed, or has allocated.
    buffers: BTreeMap<Source, Pointer>,
    thread: [i64; 3],
}

enum Passed {
    Integer(i64),
    Cells(Limits),
    Buffer(Pointer),
}

struct Machine<'a> {
    module: &'a Module,
    memory: Memory,
    /// The symbols that outlive calls.
    state: HashMap<Symbol, i64>,
    values: Values,
    /// Each thread's copies that wait.
    queued: HashMap<[i64; 3], Vec<Queued>>,
    random: fastrand::Rng,
}

pub fn run(
    module: &Module,
    arrays: &mut [HostArray],
    t: i64,
    steps: i64,
    seed: u64,
) -> Result<(), String> {
    let mut machine = Machine {
        module,
        memory: Memory::new(module, arrays),
        state: HashMap::from([(Symbol::Time, t), (Symbol::Step, 0), (Symbol::Steps, steps)]),
        values: Values::default(),
        queued: HashMap::new(),
        random: fastrand::Rng::with_seed(seed),
    };
    let passed = [t, steps, 1].map(Passed::Integer);
    match machine
        .enter(&module.driver, &passed, [1; 3])
        .and_then(|()| machine.memory.finish(module, arrays))
    {
        Err(Stop::Fault(why)) => Err(why),
        _ => Ok(()),
    }
}

impl<'a> Frame<'a> {
    fn set(&mut self, name: &'a str, value: i64) {
        match self.integers.iter_mut().find(|known| known.0 == name) {
            Some(known) => known.1 = value,
            None => self.integers.push((name, value)),
        }
    }

    fn get(&self, name: &str) -> Option<i64> {
        self.integers
            .iter()
            .find(|known| known.0 == name)
            .map(|known| known.1)
    }
}

impl<'a> Machine<'a> {
    fn call(&mut self, name: &str, passed: &[Passed], threads: [usize; 3]) -> Outcome {
        match self.module.function(name) {
            Some(function) => self.enter(function, passed, threads),
            None => fault(format!("there is no `{name}`")),
        }
    }

    fn enter(&mut self, function: &'a Function, passed: &[Passed], threads: [usize; 3]) -> Outcome {
        let mut frame = Frame {
            function,
            integers: Vec::new(),
            areas: Default::default(),
            buffers: BTreeMap::new(),
            thread: [0; 3],
        };
        for pair in function.parameters.iter().zip(passed) {
            match pair {
                (Parameter::Integer(name) | Parameter::Constant(name), Passed::Integer(value)) => {
                    frame.set(name, *value)
                }
                (Parameter::Cells(area), Passed::Cells(limits)) => {
                    frame.areas[*area as usize].clone_from(limits)
                }
                (Parameter::Buffer(buffer), Passed::Buffer(pointer)) => {
                    _ = frame.buffers.insert(*buffer, *pointer)
                }
                _ => return fault(format!("`{}` takes other arguments", function.name)),
            }
        }
        let places = boxes::cells(
            &threads
                .iter()
                .rev()
                .map(|count| [0, *count as i64])
                .collect(),
        );
        let mut frames = Vec::from_iter(places.into_iter().map(|at| Frame {
            thread: [at[2], at[1], at[0]],
            ..frame.clone()
        }));
        self.random.shuffle(&mut frames);
        let blocks = self.memory.blocks();
        let outcome = check_ports(&frame).and_then(|()| self.block(&mut frames, &function.body));
        match outcome.and_then(|()| self.memory.release(blocks)) {
            Err(Stop::Fault(why)) => fault(format!("{why}\n  in `{}`", function.name)),
            _ => Ok(()),
        }
    }

    /// Threads go through a statement together only if it has a barrier. Otherwise they take turns.
    fn block(&mut self, frames: &mut [Frame<'a>], block: &'a Block) -> Outcome {
        for statement in block {
            if frames.len() == 1 || statement.any(|inner| *inner == Stmt::Barrier) {
                self.together(frames, statement)?;
            } else {
                frames
                    .chunks_mut(1)
                    .try_for_each(|alone| self.together(alone, statement))?;
            }
        }
        Ok(())
    }

    fn together(&mut self, frames: &mut [Frame<'a>], statement: &'a Stmt) -> Outcome {
        match statement {
            Stmt::For(header, body) => self.counted(frames, header, body),
            Stmt::While(condition, body) => {
                while self.uniform(frames, *condition)? != 0 {
                    self.block(frames, body)?;
                }
                Ok(())
            }
            Stmt::If(condition, then, otherwise) => {
                let taken = if self.uniform(frames, *condition)? != 0 {
                    then
                } else {
                    otherwise
                };
                self.block(frames, taken)
            }
            Stmt::Scope(body) => self.block(frames, body),
            Stmt::Barrier => {
                self.memory.synchronise();
                Ok(())
            }
            _ => self.simple(&mut frames[0], statement),
        }
    }

    fn uniform(&mut self, frames: &[Frame], id: Id) -> Outcome<i64> {
        let first = self.integer(&frames[0], id)?;
        for frame in &frames[1..] {
            if self.integer(frame, id)? != first {
                return fault("only some threads reach a barrier".into());
            }
        }
        Ok(first)
    }

    fn counted(&mut self, frames: &mut [Frame<'a>], header: &'a Loop, body: &'a Block) -> Outcome {
        let start = match header.start {
            Some(start) => self.uniform(frames, start)?,
            None => frames[0].get(&header.variable).unwrap_or_default(),
        };
        let end = self.uniform(frames, header.end)?;
        if let LoopKind::Vector(lanes, peeling) = &header.kind {
            return self.vectors(
                &frames[0],
                header,
                [start, end],
                (*lanes, peeling.as_ref()),
                body,
            );
        }
        let trips = (end - start - header.needs())
            .div_euclid(header.step)
            .max(-1)
            + 1;
        for trip in 0..trips {
            let trip = if matches!(
                header.kind,
                LoopKind::Independent | LoopKind::Parallel { .. }
            ) {
                trips - 1 - trip
            } else {
                trip
            };
            frames
                .iter_mut()
                .for_each(|frame| frame.set(&header.variable, start + trip * header.step));
            self.block(frames, body)?;
        }
        frames
            .iter_mut()
            .for_each(|frame| frame.set(&header.variable, start + trips * header.step));
        Ok(())
    }

    fn vectors(
        &mut self,
        frame: &Frame,
        header: &Loop,
        [start, end]: [i64; 2],
        (lanes, peeling): (i64, Option<&Peeling>),
        body: &Block,
    ) -> Outcome {
        let aligned = match peeling {
            Some(_) if end - start < lanes => {
                return fault("a row is shorter than a vector".into());
            }
            Some(Peeling { aligns: true, .. }) => start + self.random.i64(0..lanes),
            _ => start,
        };
        let mut next = aligned;
        while next + header.step <= end && !body.is_empty() {
            for statement in body {
                if let Stmt::Store(stores) = statement {
                    self.store(frame, stores, next, Span::new(0, lanes - 1))?;
                }
            }
            next += header.step;
        }
        let Some(Peeling { ends, .. }) = peeling else {
            return Ok(());
        };
        for (from, to) in [(start, aligned), (next, end)] {
            for from in (from..to).step_by(lanes as usize) {
                let first = from.min(end - lanes);
                self.store(
                    frame,
                    ends,
                    first,
                    Span::new(from - first, (to - first).min(lanes) - 1),
                )?;
            }
        }
        Ok(())
    }

    /// Outside a vector loop there is one lane, and nothing depends on it.
    fn store(&mut self, frame: &Frame, stores: &[Store], first_lane: i64, lanes: Span) -> Outcome {
        let mut writes = Vec::new();
        self.values.forget();
        self.values.set(Var::FirstLane, first_lane);
        for lane in lanes.lo..=lanes.hi {
            self.values.set(Var::Lanes, first_lane + lane);
            for store in stores {
                let values: Vec<Number> = store
                    .values()
                    .map(|id| self.value(frame, id))
                    .collect::<Outcome<_>>()?;
                if store
                    .when
                    .map_or(Ok(1), |when| self.whole_number(frame, when))?
                    != 0
                {
                    let (cell, element) = (
                        self.place(frame, store.target, &store.at, values.len())?,
                        frame.function.buffers[&store.target].element,
                    );
                    writes.extend(
                        (0..).zip(values).map(|(lane, value)| {
                            (cell.plus(lane * element.bytes()), element, value)
                        }),
                    );
                }
            }
        }
        writes.into_iter().try_for_each(|(cell, element, value)| {
            self.memory.store(cell, element, value, frame.thread)
        })
    }

    fn simple(&mut self, frame: &mut Frame<'a>, statement: &'a Stmt) -> Outcome {
        let function = frame.function;
        match statement {
            Stmt::Let(name, value) | Stmt::Assign(Symbol::Named(name), value) => {
                frame.set(name, self.integer(frame, *value)?)
            }
            Stmt::Assign(symbol, value) => {
                let value = self.integer(frame, *value)?;
                self.state.insert(symbol.clone(), value);
            }
            Stmt::LetArea(area, cells) => {
                frame.areas[*area as usize] = self.limits(frame, cells)?
            }
            Stmt::Clip(cells) => {
                let left = boxes::common(
                    &frame.areas[Area::Box as usize],
                    &self.limits(frame, cells)?,
                );
                frame.areas[Area::Box as usize] = left.ok_or(Stop::Return)?;
            }
            Stmt::Alloc(source, init) => {
                let buffer = &function.buffers[source];
                let bytes = buffer.lengths(&function.dag).iter().product::<i64>() as usize
                    * buffer.element.bytes();
                let is_stream = matches!(buffer.space, Space::Stream { .. });
                let pointer = self.memory.allocate(
                    frame.buffers.get(source).copied(),
                    (!is_stream).then_some(bytes),
                    *init == Init::Zeros,
                );
                frame.buffers.insert(*source, pointer);
                if let Init::Word(from) = init {
                    self.move_word(frame, &Word(*source, Vec::new()), from)?;
                }
            }
            Stmt::Store(stores) => self.store(frame, stores, 0, Span::point(0))?,
            Stmt::Move { to, from } => self.move_word(frame, to, from)?,
            Stmt::Copy(transfer) => self.copy(frame, transfer)?,
            Stmt::Await(queue) => self.land(frame, *queue)?,
            Stmt::Call(call, cover) => self.cover(frame, call, cover)?,
            Stmt::Tasks(calls) => calls
                .iter()
                .try_for_each(|call| self.cover(frame, call, &Cover::Whole))?,
            Stmt::Launch(call, grid) => self.launch(frame, call, grid)?,
            Stmt::Rotate { ring, slots, by } => {
                let by = self.integer(frame, *by)?;
                self.memory.rotate(*ring, *slots, by as usize);
            }
            _ => {}
        }
        Ok(())
    }

    fn arguments(&mut self, frame: &Frame, call: &Call) -> Outcome<Vec<Passed>> {
        self.values.forget();
        let pass = |argument: &Argument| {
            Ok(match argument {
                Argument::Integer(id) => Passed::Integer(self.integer(frame, *id)?),
                Argument::Cells(cells) => Passed::Cells(self.limits(frame, cells)?),
                Argument::Buffer(buffer) => Passed::Buffer(self.pointer(frame, *buffer)?),
            })
        };
        call.arguments.iter().map(pass).collect()
    }

    fn cover(&mut self, frame: &Frame, call: &Call, cover: &Cover) -> Outcome {
        let mut passed = self.arguments(frame, call)?;
        let Some(Passed::Cells(whole)) = passed.pop_if(|_| *cover != Cover::Whole) else {
            return self.call(&call.function, &passed, [1; 3]);
        };
        let own = |boxes: Vec<Limits>| {
            Vec::from_iter(boxes.into_iter().map(|part| (Some(&call.function), part)))
        };
        let parts = match cover {
            Cover::Whole => Vec::new(),
            Cover::Within(limits) => own(Vec::from_iter(boxes::common(
                &whole,
                &self.limits(frame, limits)?,
            ))),
            Cover::Between(outer, inner) => own(boxes::between(
                &whole,
                &self.limits(frame, outer)?,
                &self.limits(frame, inner)?,
            )),
            Cover::Around { shifts, periods } => own(boxes::around(
                &whole,
                &self.integers(frame, shifts)?,
                &self.integers(frame, periods)?,
            )),
            Cover::Blocks {
                limits,
                block,
                lanes,
                rows,
                cells,
            } => match boxes::common(&whole, &self.limits(frame, limits)?) {
                None => Vec::new(),
                Some(all) if boxes::length(all[block.len() - 1]) < *lanes => {
                    vec![(cells.as_ref(), all)]
                }
                Some(all) => {
                    let blocks = boxes::whole_blocks(&all, &block[..block.len() - 1]);
                    let rest = boxes::between(&all, &all, &blocks)
                        .into_iter()
                        .map(|part| (rows.as_ref(), part));
                    rest.chain(own(Vec::from_iter(boxes::common(&blocks, &all))))
                        .collect()
                }
            },
        };
        for (function, part) in parts {
            passed.push(Passed::Cells(part));
            self.call(
                function.map_or("function for the cells left over", String::as_str),
                &passed,
                [1; 3],
            )?;
            passed.pop();
        }
        Ok(())
    }

    fn launch(&mut self, frame: &Frame, call: &Call, grid: &Grid) -> Outcome {
        let passed = self.arguments(frame, call)?;
        match (grid, &passed[..]) {
            (Grid::Blocks { count, threads }, _) => {
                let mut workers = Vec::from_iter(0..*count as i64);
                self.random.shuffle(&mut workers);
                for worker in workers {
                    self.state.insert(Symbol::Worker, worker);
                    self.work(&call.function, &passed, *threads)?;
                }
            }
            (Grid::Tiles(tiling), [Passed::Integer(first), Passed::Integer(end)]) => {
                let starts = self.integers(frame, tiling.axes.iter().map(|axis| &axis.start))?;
                let counts = self.integers(frame, tiling.axes.iter().map(|axis| &axis.count))?;
                let passes = (end - first + tiling.depth - 1) / tiling.depth;
                for (pass, place) in
                    boxes::tiles_in_some_order(tiling, &counts, passes, &mut self.random)
                {
                    let mut tile = boxes::tile(tiling, &starts, &counts, &place);
                    tile.resize(self.module.rank, [0, 1]);
                    let step = first + pass * tiling.depth;
                    let passed = [
                        Passed::Cells(tile),
                        Passed::Integer(step),
                        Passed::Integer(tiling.depth.min(end - step)),
                    ];
                    self.work(&call.function, &passed, [1; 3])?;
                }
            }
            _ => return fault("tiles are launched for a run of steps".into()),
        }
        Ok(())
    }

    /// A worker finds nothing in its scratch, and has to await all its copies.
    fn work(&mut self, function: &str, passed: &[Passed], threads: [usize; 3]) -> Outcome {
        self.memory.clear_scratch();
        self.call(function, passed, threads)?;
        match self.queued.values().all(Vec::is_empty) {
            true => Ok(()),
            false => fault(format!("`{function}` leaves a copy under way")),
        }
    }
}

/// Holds a call to what its function tells compilers.
fn check_ports(frame: &Frame) -> Outcome {
    let buffers = &frame.function.buffers;
    for (source, pointer) in &frame.buffers {
        let Space::Port {
            is_written,
            is_alone: true,
        } = buffers[source].space
        else {
            continue;
        };
        let clashes = |(other, place): (&Source, &Pointer)| {
            other != source
                && place == pointer
                && (is_written
                    || matches!(
                        buffers[other].space,
                        Space::Port {
                            is_written: true,
                            ..
                        }
                    ))
        };
        if frame.buffers.iter().any(clashes) {
            return fault(format!(
                "`{}` is not alone in its memory",
                buffers[source].name
            ));
        }
    }
    Ok(())
}
