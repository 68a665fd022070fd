//! The text of a kernel of overlapping tiles.

use spaces::program::{BinaryOp, Source, Type};

use super::frame::Frame;
use super::integers::{plus, test};
use super::section::{Assignment, Batch};
use crate::expr::{Id, Span, Var};
use crate::integers::round_down;
use crate::print::{Block, Loop};
use crate::targets::gpu::chain::{Input, Store};
use crate::targets::gpu::subscripts::{positions, within};
use crate::targets::gpu::tiles::TileKernel;

struct Writer<'a, 'f> {
    frame: &'a mut Frame<'f>,
    kernel: &'a TileKernel,
    cells: Vec<Vec<i64>>,
    /// For each link.
    registers: Vec<Source>,
    shared: Vec<Source>,
    /// Along each axis with several tiles: this one's first stored cell, and one past its last.
    owned: Vec<Option<(Id, Id)>>,
}

pub fn write(frame: &mut Frame, kernel: &TileKernel) -> Block {
    frame.place_the_thread(kernel.timing.streamed);
    let (links, cells) = (&kernel.chain.links, positions(&kernel.geometry.cells()));
    let name_shared = |array: usize| {
        let user = kernel.shared_buffers.iter().position(|shared_buffer| {
            shared_buffer
                .as_ref()
                .is_some_and(|shared_buffer| shared_buffer.array == array)
        });
        format!(
            "{}_shared",
            links[user.expect("an array is made for a link")].name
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
    for (number, link) in links.iter().enumerate() {
        let lengths = [writer.ring(number), writer.cells.len() as i64];
        writer
            .registers
            .push(writer.frame.registers(&link.name, link.element, &lengths));
    }
    writer.owned = (0..kernel.geometry.axes.len())
        .map(|axis| writer.owned_cells(axis))
        .collect();
    let is_inside = writer.declare_inside();
    match kernel.timing.streamed {
        0 => writer.beats(kernel.beats(), is_inside),
        _ => writer.stream(is_inside),
    }
}

impl Writer<'_, '_> {
    fn stream(&mut self, is_inside: Option<String>) -> Block {
        let (lead, period) = (self.kernel.lead(), self.kernel.timing.period);
        self.frame.firsts[0] = self.kernel.chain.bounds[0].plus(lead);
        let (from, to) = self.owned[0].expect("a stream has its ends");
        let [start, end] = [(from, lead.lo), (to, lead.hi)]
            .map(|(limit, by)| plus(&self.frame.name_of(limit), by));
        let mut code = Block::default();
        code.comment(&format!(
            "Each beat moves the front on by one {}. After {period}, every register is back in its first role.",
            if self.kernel.geometry.axes.len() == 2 { "row" } else { "plane" }
        ));
        code.line("#pragma unroll 1");
        let header = Loop::new(&self.frame.indices[0], start, end)
            .of_type("int")
            .by(period);
        code.repeat(header, self.beats(period, is_inside));
        code
    }

    fn beats(&mut self, count: i64, is_inside: Option<String>) -> Block {
        let (mut code, streams) = (Block::default(), self.kernel.timing.streamed == 1);
        for beat in 0..count {
            let batches = self.beat(beat);
            let firsts = self.frame.firsts.clone();
            let Some(mut inner) = self.inner_firsts() else {
                code.braced("", self.frame.section(&firsts, batches));
                self.end_beat(&mut code, streams || beat + 1 < count);
                continue;
            };
            if streams {
                inner[0] = inner[0].plus(Span::point(-beat));
            }
            let streamed = self.kernel.timing.streamed;
            let along = test(&self.frame.indices[..streamed], &firsts, &inner);
            let fast = self.frame.section(&inner, batches.clone());
            match is_inside
                .iter()
                .cloned()
                .chain(along)
                .reduce(|a, b| format!("{a} && {b}"))
            {
                Some(condition) => {
                    code.when(&condition, fast);
                    code.braced("else", self.frame.section(&firsts, batches));
                }
                None => code.braced("", fast),
            }
            self.end_beat(&mut code, streams || beat + 1 < count);
        }
        code
    }

    fn end_beat(&self, code: &mut Block, goes_on: bool) {
        if goes_on && !self.shared.is_empty() {
            code.line(self.frame.language.spelling().barrier);
        }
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

    /// Gives the name of the test that the whole tile is away from the edges, unless all tiles are.
    fn declare_inside(&mut self) -> Option<String> {
        let across = self.kernel.timing.streamed..;
        let (interior, axes) = (
            &self.kernel.interior.as_ref()?[across.clone()],
            &self.kernel.geometry.axes[across.clone()],
        );
        let names: Vec<String> = self.frame.origins[across]
            .iter()
            .map(|origin| self.frame.name_of(*origin))
            .collect();
        let known: Vec<Span> = axes.iter().map(|axis| axis.origins()).collect();
        let wanted: Vec<Span> = interior
            .iter()
            .zip(axes)
            .map(|(span, axis)| Span::new(span.lo, span.hi + 1 - axis.tile()))
            .collect();
        self.frame.integer("inside", test(&names, &known, &wanted)?);
        Some("inside".to_owned())
    }

    fn owned_cells(&mut self, number: usize) -> Option<(Id, Id)> {
        let (axis, bounds) = (
            self.kernel.geometry.axes[number],
            self.kernel.chain.bounds[number],
        );
        let (
            tile,
            Span {
                lo: first,
                hi: last,
            },
        ) = (
            self.frame.name_of(self.frame.origins[number]),
            axis.origins(),
        );
        let limits = match number < self.kernel.timing.streamed {
            true => [
                tile.clone(),
                format!(
                    "{tile} == {last} ? {} : {}",
                    bounds.hi + 1,
                    plus(&tile, axis.step)
                ),
            ],
            false if axis.tiles == 1 || axis.halo == (0, 0) => return None,
            false => [
                format!("{tile} == {first} ? {tile} : {}", plus(&tile, axis.halo.0)),
                format!(
                    "{tile} + ({tile} == {last} ? {} : {})",
                    axis.tile(),
                    axis.tile() - axis.halo.1
                ),
            ],
        };
        let span = Span::new(first, last + axis.tile().max(axis.step));
        let [from, to] = [("from", &limits[0]), ("to", &limits[1])].map(|(end, value)| {
            let (id, name) =
                self.frame
                    .variable(&format!("{}_{end}", self.frame.indices[number]), span, 1);
            self.frame.integer(&name, value.clone());
            id
        });
        Some((from, to))
    }

    /// Shared memory is written last, so that no read of it has to wait for a write.
    fn beat(&mut self, beat: i64) -> Vec<Batch> {
        let kernel = self.kernel;
        let is_due =
            |number: &usize| kernel.timing.streamed == 1 || kernel.timing.lags[*number] == beat;
        let (mut batches, mut sharing, mut storing, mut loading) =
            (Vec::new(), Vec::new(), Vec::new(), Vec::new());
        for number in (0..kernel.chain.links.len()).filter(is_due) {
            let link = &kernel.chain.links[number];
            let (mut values, mut fallbacks) = (Vec::new(), Vec::new());
            for cell in 0..self.cells.len() {
                let (target, at) = (
                    self.register(number, beat, cell),
                    self.position(number, beat, cell),
                );
                let value = self.value(number, beat, cell);
                values.push(Assignment::new(target, self.frame.dag.at(value, &at)));
                if let Some(((valid, kept), domain)) = link.fallback.zip(link.extent.as_ref()) {
                    let dag = &mut self.frame.dag;
                    let (valid, kept) = (dag.at(valid, &at), dag.at(kept, &at));
                    let tests = [
                        dag.binary_with(BinaryOp::Eq, valid, 0),
                        within(dag, &at, domain),
                    ];
                    fallbacks.push(vec![Assignment {
                        target,
                        value: kept,
                        when: Some(dag.all(&tests)),
                    }]);
                }
                storing.extend(
                    link.store
                        .as_ref()
                        .map(|store| self.store(store, target, &at, cell)),
                );
            }
            match link.is_load && kernel.timing.lead > 0 {
                true => loading.append(&mut values),
                false => batches.push(values),
            }
            batches.append(&mut fallbacks);
            if let Some((queue, shared_buffer)) =
                kernel.timing.queues[number].zip(kernel.shared_buffers[number].as_ref())
            {
                for cell in &shared_buffer.cells {
                    let planes_beat = beat - queue.delay;
                    let target = self.in_shared_buffer(number, planes_beat, *cell, 0);
                    sharing.push(Assignment::new(
                        target,
                        self.register(number, planes_beat, *cell),
                    ));
                }
            }
        }
        batches.extend([sharing, storing, loading]);
        batches
    }

    fn ring(&self, link: usize) -> i64 {
        if self.kernel.timing.held[link] > 1 {
            self.kernel.timing.period
        } else {
            1
        }
    }

    /// What a link computed for a cell at a beat.
    fn register(&mut self, link: usize, beat: i64, cell: usize) -> Id {
        self.frame.register(
            self.registers[link],
            &[beat.rem_euclid(self.ring(link)), cell as i64],
        )
    }

    /// The same in shared memory, for the thread whose number is greater by `thread`.
    fn in_shared_buffer(&mut self, link: usize, beat: i64, cell: usize, thread: i64) -> Id {
        let (timing, threads) = (&self.kernel.timing, self.kernel.geometry.threads());
        let (queue, shared_buffer) = timing.queues[link]
            .zip(self.kernel.shared_buffers[link].as_ref())
            .expect("it is shared");
        let row = shared_buffer
            .cells
            .binary_search(&cell)
            .expect("every cell that is read has a row") as i64;
        let own = self.frame.thread();
        let dag = &mut self.frame.dag;
        // A parameter, since it must not move with the cell as an index does.
        let turn = match timing.period % queue.slots == 0 || timing.streamed == 0 {
            true => dag.int(beat),
            false => {
                let front = dag.parameter(&self.frame.indices[0]);
                dag.offset(front, beat)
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

    /// The subscripts of a thread's cell of a link.
    fn position(&mut self, link: usize, beat: i64, cell: usize) -> Vec<Id> {
        let offset = |axis: usize| match axis < self.kernel.timing.streamed {
            true => beat - self.kernel.timing.lags[link],
            false => self.cells[cell][axis],
        };
        let dag = &mut self.frame.dag;
        let subscript = |axis: usize| {
            let first = dag.var(Var::Index(axis));
            dag.offset(first, offset(axis))
        };
        (0..self.cells[cell].len()).map(subscript).collect()
    }

    /// A link's formula, reading other links where they are kept.
    fn value(&mut self, reader: usize, beat: i64, cell: usize) -> Id {
        let (kernel, link) = (self.kernel, &self.kernel.chain.links[reader]);
        let mut places = Vec::new();
        for input in &link.inputs {
            let (owner, made_at) = (
                kernel.owner(&self.cells[cell], input),
                beat - kernel.timing.age(reader, input),
            );
            places.push(match kernel.is_shared(reader, input, &owner) {
                true => self.in_shared_buffer(input.link, made_at, owner.cell, owner.thread),
                false => self.register(input.link, made_at, owner.cell),
            });
        }
        self.frame
            .dag
            .replace_reads(&[link.value], |dag, read, source, at| {
                let input = Input::of(dag, source, at)?;
                let place = places[link.inputs.iter().position(|known| *known == input)?];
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
        let mut tests = vec![dag.at(store.valid, at), within(dag, &tested, &domain)];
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
