//! A tile's traffic through shared memory: what threads publish, and the rings that copies fill.

use spaces::program::{BinaryOp, Source, Type};

use super::{Scope, Writer};
use crate::expr::{Id, Span};
use crate::integers::round_up;
use crate::ir::{Block, Stmt};
use crate::targets::gpu::lower::frame::Frame;
use crate::targets::gpu::lower::section::{Assignment, Batch};
use crate::targets::gpu::memory::covering;
use crate::targets::gpu::sharing::Route;
use crate::targets::gpu::tiles::TileKernel;

/// The array of each stage that has one.
pub fn declare(frame: &mut Frame, kernel: &TileKernel) -> Vec<Option<Source>> {
    let (shared, mut arrays) = (&kernel.shared, vec![None; kernel.shared.arrays.len()]);
    let declare = |number: usize| {
        let stage = &kernel.unrolled.stages[number];
        let mut add = |kind: &str, cells: i64| {
            frame.shared_words(
                &format!("{}_{kind}", stage.name),
                stage.element,
                cells,
                kernel.word_width(number),
            )
        };
        match (&shared.rings[number], &shared.buffers[number]) {
            (Some(ring), _) => Some(add("ring", ring.slots * ring.cells())),
            (_, Some(buffer)) => Some(*arrays[buffer.array].get_or_insert_with(|| {
                add(
                    "shared",
                    round_up(shared.arrays[buffer.array].1, kernel.word_width(number)),
                )
            })),
            _ => None,
        }
    };
    (0..kernel.unrolled.stages.len()).map(declare).collect()
}

impl Writer<'_, '_> {
    /// The slot of a stage's queue that has the plane of an iteration.
    fn slot(&mut self, stage: usize, iteration: i64) -> Id {
        let timing = &self.kernel.timing;
        let slots = timing.queues[stage].map_or(1, |queue| queue.slots);
        if timing.period % slots == 0 || timing.streamed == 0 {
            return self.frame.dag.int(iteration.rem_euclid(slots));
        }
        // A symbol, since it must not move with the cell as an index does.
        let (name, fronts) = (self.frame.indices[0].clone(), self.frame.firsts[0]);
        let front = self
            .frame
            .known(&name, Span::new(fronts.lo, fronts.hi + timing.period), 1);
        let turn = self
            .frame
            .dag
            .offset(front, iteration.rem_euclid(slots) - fronts.lo);
        self.frame.dag.binary_with(BinaryOp::Mod, turn, slots)
    }

    fn shared_cell(&mut self, stage: usize, terms: &[(Id, i64)], offset: i64) -> Id {
        let place = self.frame.dag.linear(Type::I32, terms, offset);
        self.frame
            .cell(self.shared[stage].expect("it is shared"), vec![place])
    }

    /// What a stage published for a cell at an iteration, in the thread whose number is greater by `thread`.
    pub(super) fn in_buffer(
        &mut self,
        stage: usize,
        iteration: i64,
        route: Route,
        cell: usize,
        thread: i64,
    ) -> Id {
        let buffer = self.kernel.shared.buffers[stage]
            .as_ref()
            .expect("it is published");
        let (threads, width) = (
            self.kernel.geometry.threads(),
            self.kernel.word_width(stage),
        );
        let (rows, width, start) = match route {
            Route::Word => (&buffer.words, width, 0),
            _ => (
                &buffer.cells,
                1,
                width * buffer.entries(&buffer.words, threads),
            ),
        };
        let row = rows
            .binary_search(&(cell / width as usize))
            .expect("what is read has a row") as i64;
        let terms = [
            (self.slot(stage, iteration), buffer.pitch),
            (self.frame.thread(), width),
        ];
        self.shared_cell(
            stage,
            &terms,
            start + width * (buffer.margin + row * threads + thread) + cell as i64 % width,
        )
    }

    pub(super) fn publish(&mut self, stage: usize, iteration: i64) -> Batch {
        let kernel = self.kernel;
        let Some((queue, buffer)) =
            kernel.timing.queues[stage].zip(kernel.shared.buffers[stage].as_ref())
        else {
            return Batch::new();
        };
        let (made_at, width) = (iteration - queue.delay, kernel.word_width(stage) as usize);
        let in_words = buffer
            .words
            .iter()
            .flat_map(|word| word * width..(word + 1) * width)
            .map(|cell| (Route::Word, cell));
        let all = in_words.chain(buffer.cells.iter().map(|cell| (Route::Cell, *cell)));
        all.map(|(route, cell)| {
            Assignment::new(
                self.in_buffer(stage, made_at, route, cell, 0),
                self.register(stage, made_at, cell),
            )
        })
        .collect()
    }

    /// The cell at some offsets from one of the thread's, in the plane that was asked for at an iteration.
    pub(super) fn in_ring(
        &mut self,
        stage: usize,
        iteration: i64,
        cell: usize,
        offsets: &[i64],
    ) -> Id {
        let ring = self.kernel.shared.rings[stage]
            .as_ref()
            .expect("it has a ring");
        let (mut terms, mut offset, mut stride) =
            (vec![(self.slot(stage, iteration), ring.cells())], 0, 1);
        for (number, axis) in self
            .kernel
            .geometry
            .axes
            .iter()
            .enumerate()
            .skip(self.kernel.timing.streamed)
            .rev()
        {
            terms.push((self.frame.thread_along(Some(number)), stride * axis.cells));
            offset += stride * (self.cells[cell][number] + offsets[number] - ring.reach[number].lo);
            stride *= ring.lengths[number];
        }
        self.shared_cell(stage, &terms, offset)
    }

    /// Brings the thread's cells of the plane that has just arrived into registers, if it holds any.
    pub(super) fn take_from_ring(&mut self, stage: usize, iteration: i64) -> Batch {
        let Some(queue) =
            self.kernel.timing.queues[stage].filter(|_| self.registers[stage].is_some())
        else {
            return Batch::new();
        };
        let (asked_at, here) = (
            iteration - queue.delay,
            vec![0; self.kernel.geometry.axes.len()],
        );
        (0..self.cells.len())
            .map(|cell| {
                Assignment::new(
                    self.register(stage, asked_at, cell),
                    self.in_ring(stage, asked_at, cell, &here),
                )
            })
            .collect()
    }

    /// Starts to copy a plane. The threads take its words in turn, whatever their own cells.
    pub(super) fn fill_ring(&mut self, scope: &Scope, stage: usize, iteration: i64) -> Block {
        let kernel = self.kernel;
        let (ring, array) = kernel.shared.rings[stage]
            .as_ref()
            .zip(self.shared[stage])
            .expect("it has a ring");
        let (width, last, mut counts) = (
            ring.copy_width,
            ring.lengths.len() - 1,
            ring.lengths.clone(),
        );
        counts[last] /= width;
        let (words, threads) = (ring.cells() / width, kernel.geometry.threads());
        let (thread, slot, mut at) = (
            self.frame.thread(),
            self.slot(stage, iteration),
            self.position(stage, iteration, 0),
        );
        let copy = |round: i64| {
            let dag = &mut self.frame.dag;
            let number = dag.offset(thread, round * threads);
            for (axis, place) in dag
                .unflatten(number, &counts)
                .into_iter()
                .enumerate()
                .skip(kernel.timing.streamed)
            {
                let terms = [
                    (scope.origins[axis], 1),
                    (place, if axis == last { width } else { 1 }),
                ];
                at[axis] = dag.linear(Type::I32, &terms, ring.reach[axis].lo);
            }
            let read = |lane: i64| {
                let at = [&at[..last], &[dag.offset(at[last], lane)]].concat();
                dag.at(kernel.unrolled.stages[stage].value, &at)
            };
            let reads = Vec::from_iter((0..width).map(read));
            let first = dag.linear(Type::I32, &[(slot, ring.cells()), (number, width)], 0);
            let copies = self
                .frame
                .queue_copies(&scope.firsts, (array, first), &reads);
            match (round + 1) * threads <= words {
                true => Stmt::Scope(copies),
                false => Stmt::If(
                    self.frame.dag.binary_with(BinaryOp::Lt, number, words),
                    copies,
                    Block::new(),
                ),
            }
        };
        (0..covering(words, threads)).map(copy).collect()
    }
}
