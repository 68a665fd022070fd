//! A kernel of overlapping tiles.

use spaces::program::{BinaryOp, Source, Type};

use super::frame::Frame;
use super::section::{Assignment, Batch};
use crate::expr::{Id, Span, Var};
use crate::integers::round_down;
use crate::ir::{Block, Loop, LoopKind, Stmt};
use crate::targets::gpu::subscripts::positions;
use crate::targets::gpu::tiles::TileKernel;
use crate::targets::gpu::unrolled::{Input, Store};

struct Writer<'a, 'f> {
    frame: &'a mut Frame<'f>,
    kernel: &'a TileKernel,
    cells: Vec<Vec<i64>>,
    /// For each stage.
    registers: Vec<Source>,
    shared: Vec<Source>,
    /// Along each axis with several tiles: this one's first stored cell, and one past its last.
    owned: Vec<Option<(Id, Id)>>,
}

pub fn lower(frame: &mut Frame, kernel: &TileKernel) -> Block {
    frame.place_the_thread(kernel.timing.streamed);
    let (stages, cells) = (&kernel.unrolled.stages, positions(&kernel.geometry.cells()));
    let name_shared = |array: usize| {
        let user = kernel.shared_buffers.iter().position(|shared_buffer| {
            shared_buffer
                .as_ref()
                .is_some_and(|shared_buffer| shared_buffer.array == array)
        });
        format!(
            "{}_shared",
            stages[user.expect("an array is made for a stage")].name
        )
    };
    let shared = kernel
        .shared
        .iter()
        .enumerate()
        .map(|(array, (element, cells))| frame.shared(&name_shared(array), *element, &[*cells]));
    let mut writer = Writer {
        shared: shared.collect(),
        frame,
        kernel,
        cells,
        registers: Vec::new(),
        owned: Vec::new(),
    };
    for (number, stage) in stages.iter().enumerate() {
        let lengths = [writer.ring(number), writer.cells.len() as i64];
        writer
            .registers
            .push(writer.frame.registers(&stage.name, stage.element, &lengths));
    }
    writer.owned = (0..kernel.geometry.axes.len())
        .map(|axis| writer.owned_cells(axis))
        .collect();
    let is_inside = writer.declare_inside();
    match kernel.timing.streamed {
        0 => writer.iterations(kernel.iterations(), is_inside),
        _ => writer.stream(is_inside),
    }
}

impl Writer<'_, '_> {
    fn stream(&mut self, is_inside: Id) -> Block {
        let (lead, period) = (self.kernel.lead(), self.kernel.timing.period);
        self.frame.firsts[0] = self.kernel.unrolled.bounds[0].plus(lead);
        let (from, to) = self.owned[0].expect("a stream has its ends");
        let limits =
            [(from, lead.lo), (to, lead.hi)].map(|(limit, by)| self.frame.dag.offset(limit, by));
        let slice = if self.kernel.geometry.axes.len() == 2 {
            "row"
        } else {
            "plane"
        };
        vec![
            Stmt::Comment(format!(
                "Each iteration moves the front on by one {slice}. After {period}, every register is back in its first role."
            )),
            Loop::new(&self.frame.indices[0], limits)
                .by(period)
                .of_kind(LoopKind::Unrolled(Some(1)))
                .around(self.iterations(period, is_inside)),
        ]
    }

    fn iterations(&mut self, count: i64, is_inside: Id) -> Block {
        let (mut code, streamed, firsts) = (
            Block::new(),
            self.kernel.timing.streamed,
            self.frame.firsts.clone(),
        );
        for iteration in 0..count {
            let batches = self.iteration(iteration);
            if let Some(mut inner) = self.inner_firsts() {
                inner[..streamed]
                    .iter_mut()
                    .for_each(|front| *front = front.plus(Span::point(-iteration)));
                let front = self.frame.dag.indices(streamed);
                let along = self.frame.dag.within_given(&front, &firsts, &inner);
                let (is_inner, fast) = (
                    self.frame.dag.all(&[is_inside, along]),
                    self.frame.section(&inner, batches.clone()),
                );
                match self.frame.dag.as_int(is_inner) {
                    Some(1) => code.extend(fast),
                    _ => code.push(Stmt::If(
                        is_inner,
                        fast,
                        self.frame.section(&firsts, batches),
                    )),
                }
            } else {
                code.extend(self.frame.section(&firsts, batches));
            }
            code.extend(
                ((streamed == 1 || iteration + 1 < count) && !self.shared.is_empty())
                    .then_some(Stmt::Barrier),
            );
        }
        code
    }

    /// The first cells of threads that meet no edge.
    fn inner_firsts(&self) -> Option<Vec<Span>> {
        let spans = self
            .kernel
            .interior
            .as_ref()?
            .iter()
            .zip(&self.kernel.geometry.axes);
        Some(
            spans
                .map(|(span, axis)| Span::new(span.lo, span.hi - (axis.cells - 1)))
                .collect(),
        )
    }

    /// Whether the whole tile is away from the edges.
    fn declare_inside(&mut self) -> Id {
        let across = self.kernel.timing.streamed..;
        let (interior, axes) = (
            self.kernel
                .interior
                .iter()
                .flat_map(|interior| &interior[across.clone()]),
            &self.kernel.geometry.axes[across.clone()],
        );
        let known: Vec<Span> = axes.iter().map(|axis| axis.origins()).collect();
        let wanted = Vec::from_iter(
            interior
                .zip(axes)
                .map(|(span, axis)| Span::new(span.lo, span.hi + 1 - axis.tile())),
        );
        let test = self
            .frame
            .dag
            .within_given(&self.frame.origins[across], &known, &wanted);
        self.frame.integer("inside", test);
        if self.frame.dag.as_int(test).is_some() {
            test
        } else {
            self.frame.dag.named("inside")
        }
    }

    fn owned_cells(&mut self, number: usize) -> Option<(Id, Id)> {
        let (axis, bounds) = (
            self.kernel.geometry.axes[number],
            self.kernel.unrolled.bounds[number],
        );
        let (tile, origins, dag) = (
            self.frame.origins[number],
            axis.origins(),
            &mut self.frame.dag,
        );
        // Each is `usual` past the tile's first cell, but in the tile at one end.
        let mut limit = |end: i64, there: i64, usual: i64| {
            let (is_at_end, there, usual) = (
                dag.binary_with(BinaryOp::Eq, tile, end),
                dag.int(there),
                dag.offset(tile, usual),
            );
            dag.select(is_at_end, there, usual)
        };
        let limits = match number < self.kernel.timing.streamed {
            true => [tile, limit(origins.hi, bounds.hi + 1, axis.step)],
            false if axis.tiles == 1 || axis.halo == (0, 0) => return None,
            false => [
                limit(origins.lo, origins.lo, axis.halo.0),
                limit(
                    origins.hi,
                    origins.hi + axis.tile(),
                    axis.tile() - axis.halo.1,
                ),
            ],
        };
        let span = Span::new(origins.lo, origins.hi + axis.tile().max(axis.step));
        let [from, to] = [("from", limits[0]), ("to", limits[1])].map(|(end, value)| {
            let (id, name) =
                self.frame
                    .variable(&format!("{}_{end}", self.frame.indices[number]), span, 1);
            self.frame.integer(&name, value);
            id
        });
        Some((from, to))
    }

    /// Shared memory is written last, so that no read of it has to wait for a write.
    fn iteration(&mut self, iteration: i64) -> Vec<Batch> {
        let kernel = self.kernel;
        let is_due = |number: &usize| {
            kernel.timing.streamed == 1 || kernel.timing.lags[*number] == iteration
        };
        let (mut batches, mut sharing, mut storing, mut loading) =
            (Vec::new(), Vec::new(), Vec::new(), Vec::new());
        for number in (0..kernel.unrolled.stages.len()).filter(is_due) {
            let stage = &kernel.unrolled.stages[number];
            let (mut values, mut fallbacks) = (Vec::new(), Vec::new());
            for cell in 0..self.cells.len() {
                let (target, at) = (
                    self.register(number, iteration, cell),
                    self.position(number, iteration, cell),
                );
                let value = self.value(number, iteration, cell);
                values.push(Assignment::new(target, self.frame.dag.at(value, &at)));
                if let Some(((valid, kept), domain)) = stage.fallback.zip(stage.extent.as_ref()) {
                    let dag = &mut self.frame.dag;
                    let moved = (dag.at(valid, &at), dag.at(kept, &at));
                    fallbacks.push(vec![Assignment::fallback(dag, target, moved, &at, domain)]);
                }
                storing.extend(
                    stage
                        .store
                        .as_ref()
                        .map(|store| self.store(store, target, &at, cell)),
                );
            }
            match stage.is_load && kernel.timing.lead > 0 {
                true => loading.append(&mut values),
                false => batches.push(values),
            }
            batches.append(&mut fallbacks);
            if let Some((queue, shared_buffer)) =
                kernel.timing.queues[number].zip(kernel.shared_buffers[number].as_ref())
            {
                for cell in &shared_buffer.cells {
                    let planes_iteration = iteration - queue.delay;
                    let target = self.in_shared_buffer(number, planes_iteration, *cell, 0);
                    sharing.push(Assignment::new(
                        target,
                        self.register(number, planes_iteration, *cell),
                    ));
                }
            }
        }
        batches.extend([sharing, storing, loading]);
        batches
    }

    fn ring(&self, stage: usize) -> i64 {
        if self.kernel.timing.held[stage] > 1 {
            self.kernel.timing.period
        } else {
            1
        }
    }

    /// What a stage computed for a cell at an iteration.
    fn register(&mut self, stage: usize, iteration: i64, cell: usize) -> Id {
        self.frame.register(
            self.registers[stage],
            &[iteration.rem_euclid(self.ring(stage)), cell as i64],
        )
    }

    /// The same in shared memory, for the thread whose number is greater by `thread`.
    fn in_shared_buffer(&mut self, stage: usize, iteration: i64, cell: usize, thread: i64) -> Id {
        let (timing, threads) = (&self.kernel.timing, self.kernel.geometry.threads());
        let (queue, shared_buffer) = timing.queues[stage]
            .zip(self.kernel.shared_buffers[stage].as_ref())
            .expect("it is shared");
        let row = shared_buffer
            .cells
            .binary_search(&cell)
            .expect("every cell that is read has a row") as i64;
        let own = self.frame.thread();
        let dag = &mut self.frame.dag;
        // A symbol, since it must not move with the cell as an index does.
        let turn = match timing.period % queue.slots == 0 || timing.streamed == 0 {
            true => dag.int(iteration),
            false => {
                let front = dag.named(&self.frame.indices[0]);
                dag.offset(front, iteration)
            }
        };
        let slot = dag.binary_with(BinaryOp::Mod, turn, queue.slots);
        let place = dag.linear(
            Type::I32,
            &[(slot, shared_buffer.pitch), (own, 1)],
            shared_buffer.margin + row * threads + thread,
        );
        self.frame
            .cell(self.shared[shared_buffer.array], vec![place])
    }

    /// The subscripts of a thread's cell of a stage.
    fn position(&mut self, stage: usize, iteration: i64, cell: usize) -> Vec<Id> {
        let offset = |axis: usize| match axis < self.kernel.timing.streamed {
            true => iteration - self.kernel.timing.lags[stage],
            false => self.cells[cell][axis],
        };
        let dag = &mut self.frame.dag;
        let subscript = |axis: usize| {
            let first = dag.var(Var::Index(axis));
            dag.offset(first, offset(axis))
        };
        (0..self.cells[cell].len()).map(subscript).collect()
    }

    /// A stage's formula, reading other stages where they are kept.
    fn value(&mut self, reader: usize, iteration: i64, cell: usize) -> Id {
        let (kernel, stage) = (self.kernel, &self.kernel.unrolled.stages[reader]);
        let mut places = Vec::new();
        for input in &stage.inputs {
            let (owner, made_at) = (
                kernel.owner(&self.cells[cell], input),
                iteration - kernel.timing.age(reader, input),
            );
            places.push(match kernel.is_shared(reader, input, &owner) {
                true => self.in_shared_buffer(input.stage, made_at, owner.cell, owner.thread),
                false => self.register(input.stage, made_at, owner.cell),
            });
        }
        self.frame
            .dag
            .replace_reads(&[stage.value], |dag, read, source, at| {
                let input = Input::of(dag, source, at)?;
                let place = places[stage.inputs.iter().position(|known| *known == input)?];
                let (source, at) = dag.reads(&[place]).pop()?;
                Some(dag.read(dag.ty(read), source, at))
            })[0]
    }

    fn store(&mut self, store: &Store, value: Id, at: &[Id], cell: usize) -> Assignment {
        let target = self.frame.output(&store.global);
        let (last, axis) = (at.len() - 1, self.kernel.geometry.axes[at.len() - 1]);
        let dag = &mut self.frame.dag;
        let (mut tested, mut domain) = (at.to_vec(), store.domain.clone());
        // The cells of a vector stand or fall together, so they are all tested by the first.
        let width = super::super::memory::power_dividing(&[
            store.global.width(),
            axis.alignment(),
            axis.halo.0,
            axis.halo.1,
        ]);
        if store.at.last() == Some(&dag.var(Var::Index(last))) {
            let place = self.cells[cell][last];
            tested[last] = dag.offset(at[last], round_down(place, width) - place);
            domain[last] = store.global.cells[store.at.len() - 1];
        }
        let mut tests = vec![dag.at(store.valid, at), dag.within(&tested, &domain)];
        for (subscript, (from, to)) in tested
            .iter()
            .zip(&self.owned)
            .filter_map(|(x, owned)| Some((*x, (*owned)?)))
        {
            tests.extend([
                dag.binary(BinaryOp::Ge, subscript, from),
                dag.binary(BinaryOp::Lt, subscript, to),
            ]);
        }
        let (when, at) = (
            dag.all(&tests),
            store.at.iter().map(|x| dag.at(*x, at)).collect(),
        );
        Assignment {
            target: self.frame.cell(target, at),
            value,
            when: Some(when),
        }
    }
}
