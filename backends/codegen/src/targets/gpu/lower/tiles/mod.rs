//! A kernel of overlapping tiles.

mod shared;

use spaces::program::{BinaryOp, Source};

use super::frame::Frame;
use super::section::{Assignment, Batch};
use crate::expr::{Id, Span, Symbol, Var};
use crate::integers::{round_down, round_up};
use crate::ir::{Block, Loop, LoopKind, Queue, Stmt};
use crate::targets::gpu::geometry::Axis;
use crate::targets::gpu::memory::power_dividing;
use crate::targets::gpu::sharing::Route;
use crate::targets::gpu::subscripts::positions;
use crate::targets::gpu::tiles::TileKernel;
use crate::targets::gpu::unrolled::{Input, Store};

struct Writer<'a, 'f> {
    frame: &'a mut Frame<'f>,
    kernel: &'a TileKernel,
    cells: Vec<Vec<i64>>,
    /// For each stage, if it is kept there.
    registers: Vec<Option<Source>>,
    shared: Vec<Option<Source>>,
    /// Along each axis with several tiles: this one's first stored cell, and one past its last.
    owned: Vec<Option<(Id, Id)>>,
}

/// The part of the domain that some code is for.
#[derive(Clone)]
struct Scope {
    /// The threads' first cells.
    firsts: Vec<Span>,
    /// The tile's first cell, with what is known of its range.
    origins: Vec<Id>,
    /// Whether every plane that it stores is known to be the block's own.
    is_mid_stream: bool,
}

pub fn lower(frame: &mut Frame, kernel: &TileKernel) -> Block {
    frame.place_the_thread(kernel.timing.streamed);
    let mut writer = Writer {
        shared: shared::declare(frame, kernel),
        frame,
        kernel,
        cells: positions(&kernel.geometry.cells()),
        registers: Vec::new(),
        owned: Vec::new(),
    };
    for (number, stage) in kernel.unrolled.stages.iter().enumerate() {
        let lengths = [writer.roles(number), writer.cells.len() as i64];
        let is_held = !kernel.timing.is_ring(number) || kernel.timing.held[number] > 0;
        writer
            .registers
            .push(is_held.then(|| writer.frame.registers(&stage.name, stage.element, &lengths)));
    }
    writer.owned = (0..kernel.geometry.axes.len())
        .map(|axis| writer.owned_cells(axis))
        .collect();
    match kernel.timing.streamed {
        0 => writer.whole_tile(),
        _ => writer.stream(),
    }
}

impl Writer<'_, '_> {
    fn whole_tile(&mut self) -> Block {
        let (scope, count) = (self.anywhere(), self.kernel.iterations());
        vec![self.inside_or_not(scope, |writer, scope| writer.iterations(scope, count))]
    }

    /// Between the stream's ends, only tiles at an edge test anything, and what they test does not change.
    fn stream(&mut self) -> Block {
        let (lead, period) = (self.kernel.lead(), self.kernel.timing.period);
        self.frame.firsts[0] = self.kernel.unrolled.bounds[0].plus(lead);
        let (first, end) = self.owned[0].expect("a stream has its ends");
        let [from, to] =
            [(first, lead.lo), (end, lead.hi)].map(|(limit, by)| self.frame.dag.offset(limit, by));
        let slice = if self.kernel.geometry.axes.len() == 2 {
            "row"
        } else {
            "plane"
        };
        let mut code = vec![Stmt::Comment(format!(
            "Each iteration moves the front on by one {slice}. After {period}, every register is back in its first role."
        ))];
        let (name, mut scope) = (self.frame.indices[0].clone(), self.anywhere());
        let rounds = |header: Loop, body: Block| {
            header
                .by(period)
                .of_kind(LoopKind::Unrolled(Some(1)))
                .around(body)
        };
        let mut anywhere = self.iterations(&scope, period);
        if let Some(fronts) = self.kernel.clear_fronts() {
            (scope.firsts[0], scope.is_mid_stream) = (fronts, true);
            let stages = self
                .kernel
                .unrolled
                .stages
                .iter()
                .zip(&self.kernel.timing.lags);
            let stores = stages
                .filter(|(stage, _)| stage.store.is_some())
                .map(|(_, lag)| Span::point(*lag));
            let (lags, dag) = (
                stores.reduce(Span::hull).unwrap_or(Span::point(0)),
                &mut self.frame.dag,
            );
            let [start, stop] = [
                (first, lags.hi, BinaryOp::Max, fronts.lo),
                (end, lags.lo + 1 - period, BinaryOp::Min, fronts.hi + 1),
            ]
            .map(|(limit, by, op, bound)| {
                let own = dag.offset(limit, by);
                dag.binary_with(op, own, bound)
            });
            let clear = self.inside_or_not(scope, |writer, scope| {
                vec![rounds(
                    Loop::resuming(&name, stop),
                    writer.iterations(scope, period),
                )]
            });
            let dag = &mut self.frame.dag;
            let front = dag.named(&name);
            anywhere.push(Stmt::Assign(
                Symbol::named(&name),
                dag.offset(front, period),
            ));
            let tests = [
                dag.binary(BinaryOp::Ge, front, start),
                dag.binary(BinaryOp::Lt, front, stop),
            ];
            let each = Stmt::If(dag.all(&tests), vec![clear], anywhere);
            code.extend([
                Stmt::Let(name, from),
                Stmt::While(dag.binary(BinaryOp::Lt, front, to), vec![each]),
            ]);
        } else {
            code.push(rounds(Loop::new(&name, [from, to]), anywhere));
        }
        code.extend(self.has_rings().then_some(Stmt::Await(Queue::Loads)));
        code
    }

    fn anywhere(&self) -> Scope {
        Scope {
            firsts: self.frame.firsts.clone(),
            origins: self.frame.origins.clone(),
            is_mid_stream: false,
        }
    }

    fn has_rings(&self) -> bool {
        self.kernel.shared.rings.iter().any(Option::is_some)
    }

    /// Code for any tile, beside code for those that are away from the edges.
    fn inside_or_not(&mut self, scope: Scope, code: impl Fn(&mut Self, &Scope) -> Block) -> Stmt {
        if !self.kernel.has_inner_tiles() {
            return Stmt::Scope(code(self, &scope));
        }
        let (mut inner, mut tests) = (scope.clone(), Vec::new());
        for (number, axis) in self
            .kernel
            .geometry
            .axes
            .iter()
            .enumerate()
            .skip(self.kernel.timing.streamed)
        {
            let cells = self.kernel.interior[number].expect("every axis has one");
            let origins = Span::new(cells.lo, cells.hi + 1 - axis.tile());
            tests.push(self.frame.dag.within_given(
                &[scope.origins[number]],
                &[axis.origins()],
                &[origins],
            ));
            inner.firsts[number] = Span::new(cells.lo, cells.hi + 1 - axis.cells);
            inner.origins[number] = self.frame.origin_within(number, origins);
        }
        let is_inside = self.frame.dag.all(&tests);
        match self.frame.dag.as_int(is_inside) {
            Some(1) => Stmt::Scope(code(self, &inner)),
            _ => Stmt::If(is_inside, code(self, &inner), code(self, &scope)),
        }
    }

    fn iterations(&mut self, scope: &Scope, count: i64) -> Block {
        let (mut code, timing) = (Block::new(), &self.kernel.timing);
        for iteration in 0..count {
            let due = Vec::from_iter(
                (0..timing.lags.len())
                    .filter(|stage| timing.streamed == 1 || timing.lags[*stage] == iteration),
            );
            let rings = Vec::from_iter(due.iter().filter(|stage| timing.is_ring(**stage)));
            for stage in &rings {
                code.extend(self.fill_ring(scope, **stage, iteration));
            }
            let batches = self.iteration(scope, &due, iteration);
            code.extend(self.frame.section(&scope.firsts, batches));
            code.extend((!rings.is_empty()).then_some(Stmt::Await(Queue::OlderLoads(timing.lead))));
            let goes_on = timing.streamed == 1 || iteration + 1 < count;
            code.extend(
                (goes_on && self.shared.iter().any(Option::is_some)).then_some(Stmt::Barrier),
            );
        }
        code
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
    fn iteration(&mut self, scope: &Scope, due: &[usize], iteration: i64) -> Vec<Batch> {
        let kernel = self.kernel;
        let (mut batches, mut sharing, mut storing, mut loading) =
            (Vec::new(), Vec::new(), Vec::new(), Vec::new());
        for &number in due {
            if kernel.timing.is_ring(number) {
                batches.push(self.take_from_ring(number, iteration));
                continue;
            }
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
                        .map(|store| self.store(scope, store, target, &at, cell)),
                );
            }
            match stage.is_load && kernel.timing.lead > 0 {
                true => loading.append(&mut values),
                false => batches.push(values),
            }
            batches.append(&mut fallbacks);
            sharing.extend(self.publish(number, iteration));
        }
        batches.extend([sharing, storing, loading]);
        batches
    }

    /// How many planes of a stage have registers.
    fn roles(&self, stage: usize) -> i64 {
        if self.kernel.timing.held[stage] > 1 {
            self.kernel.timing.period
        } else {
            1
        }
    }

    /// What a stage computed for a cell at an iteration.
    fn register(&mut self, stage: usize, iteration: i64, cell: usize) -> Id {
        self.frame.register(
            self.registers[stage].expect("it is held"),
            &[iteration.rem_euclid(self.roles(stage)), cell as i64],
        )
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
            places.push(match kernel.route(reader, input, &owner) {
                Route::Register => self.register(input.stage, made_at, owner.cell),
                Route::Ring => self.in_ring(input.stage, made_at, cell, &input.offsets),
                route => self.in_buffer(input.stage, made_at, route, owner.cell, owner.thread),
            });
        }
        let value = self
            .frame
            .dag
            .replace_reads(&[stage.value], |dag, read, source, at| {
                let input = Input::of(dag, source, at)?;
                let place = places[stage.inputs.iter().position(|known| *known == input)?];
                let (source, at) = dag.reads(&[place]).pop()?;
                Some(dag.read(dag.ty(read), source, at))
            })[0];
        let mut region = self
            .frame
            .pipeline
            .region(&self.where_it_matters(reader, cell));
        region.specialise(&mut self.frame.dag, &[value])[0]
    }

    /// The places of a thread's cell at which a stage's value counts. Only some of its cells can ever lie on an edge.
    fn where_it_matters(&self, stage: usize, cell: usize) -> Vec<Span> {
        let (unrolled, axes) = (&self.kernel.unrolled, &self.kernel.geometry.axes);
        let places = |(number, axis): (usize, &Axis)| {
            let cells = unrolled.extent(&unrolled.stages[stage], number);
            let (first, unit) = (
                axis.start + self.cells[cell][number],
                power_dividing(&[axis.cells, axis.step]),
            );
            let own = Span::new(
                first + round_up(cells.lo - first, unit),
                first + round_down(cells.hi - first, unit),
            );
            if own.len() > 0 { own } else { cells }
        };
        axes.iter().enumerate().map(places).collect()
    }

    fn store(
        &mut self,
        scope: &Scope,
        store: &Store,
        value: Id,
        at: &[Id],
        cell: usize,
    ) -> Assignment {
        let target = self.frame.output(&store.global);
        let (last, axis) = (at.len() - 1, self.kernel.geometry.axes[at.len() - 1]);
        let dag = &mut self.frame.dag;
        let (mut tested, mut domain) = (at.to_vec(), store.domain.clone());
        // The cells of a vector stand or fall together, so they are all tested by the first.
        let width = power_dividing(&[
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
            .skip(scope.is_mid_stream.into())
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
