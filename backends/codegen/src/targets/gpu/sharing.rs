//! What a kernel of overlapping tiles keeps in shared memory, and where each read finds its cell.

use std::collections::{BTreeMap, BTreeSet};

use spaces::program::Element;

use super::geometry::product;
use super::memory::{power_dividing, widest};
use super::subscripts::positions;
use super::tiles::TileKernel;
use super::unrolled::Input;
use crate::expr::Span;
use crate::integers::{round_down, round_up};

#[derive(Default)]
pub struct SharedMemory {
    /// For each stage that threads publish to each other.
    pub buffers: Vec<Option<SharedBuffer>>,
    /// The type and the cells of each array that holds those.
    pub arrays: Vec<(Element, i64)>,
    /// For each stage.
    pub rings: Vec<Option<Ring>>,
    /// The words that a stage reads most of, by that stage.
    words: BTreeSet<(usize, WordRead)>,
}

/// Where a stage's cells are: in each slot, a row for each word and then for each single cell, with an
/// entry for each thread. Neighbouring threads then use neighbouring banks, however many cells each has.
#[derive(Clone, Debug, Default)]
pub struct SharedBuffer {
    pub array: usize,
    /// Which of a thread's words and cells have a row. Those that no other thread reads have none.
    pub words: Vec<usize>,
    pub cells: Vec<usize>,
    /// Entries before and after the rows of each kind, which threads at the rim read to no effect.
    pub margin: i64,
    pub pitch: i64,
}

/// Planes of device memory as they lie there: the tile, and the cells around it that its threads read.
#[derive(Clone, Debug)]
pub struct Ring {
    /// Beyond the tile, along each axis.
    pub reach: Vec<Span>,
    pub lengths: Vec<i64>,
    pub slots: i64,
    /// How many cells one copy brings.
    pub copy_width: i64,
}

/// Whose cell a read wants.
pub struct Owner {
    /// How far that thread's number is from the reader's.
    pub thread: i64,
    pub is_another: bool,
    pub cell: usize,
}

/// Where a read finds its cell.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Route {
    Register,
    /// In a [`SharedBuffer`].
    Cell,
    Word,
    Ring,
}

/// A word of some thread's cells, in one plane of a stage.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct WordRead {
    pub stage: usize,
    age: i64,
    thread: i64,
    word: usize,
}

impl Ring {
    pub fn of(kernel: &TileKernel, stage: usize) -> Option<Self> {
        let slots = kernel.timing.queues[stage]
            .filter(|queue| queue.is_ring)?
            .slots;
        let (axes, stages, width) = (
            &kernel.geometry.axes,
            &kernel.unrolled.stages,
            kernel.word_width(stage),
        );
        let inputs = stages
            .iter()
            .flat_map(|reader| &reader.inputs)
            .filter(|input| input.stage == stage);
        let reach = |axis: usize| {
            let offsets = inputs
                .clone()
                .filter(|_| axis >= kernel.timing.streamed)
                .map(|input| Span::point(input.offsets[axis]));
            let (Span { lo, hi }, unit) = (
                offsets.fold(Span::point(0), Span::hull),
                if axis + 1 == axes.len() { width } else { 1 },
            );
            Span::new(round_down(lo, unit), round_up(hi, unit))
        };
        let reach = Vec::from_iter((0..axes.len()).map(reach));
        let row = stages[stage].interior.last()?;
        Some(Self {
            lengths: axes
                .iter()
                .zip(&reach)
                .map(|(axis, reach)| axis.tile() + reach.len() - 1)
                .collect(),
            copy_width: power_dividing(&[width, axes.last()?.alignment(), row.lo, row.len()]),
            reach,
            slots,
        })
    }

    /// Of one slot.
    pub fn cells(&self) -> i64 {
        product(self.lengths.iter().copied())
    }
}

impl TileKernel {
    pub fn shared_bytes(&self) -> i64 {
        let rings = self.shared.rings.iter().zip(&self.unrolled.stages);
        let rings = rings.filter_map(|(ring, stage)| {
            ring.as_ref()
                .map(|ring| (stage.element, product([ring.slots, ring.cells()])))
        });
        super::shared_bytes(self.shared.arrays.iter().copied().chain(rings))
    }

    /// How many of a thread's cells of a stage make a word.
    pub fn word_width(&self, stage: usize) -> i64 {
        let row = self.geometry.axes.last().map_or(1, |axis| axis.cells);
        power_dividing(&[widest(self.unrolled.stages[stage].element), row])
    }

    pub fn owner(&self, cell: &[i64], input: &Input) -> Owner {
        let mut owner = Owner {
            thread: 0,
            is_another: false,
            cell: 0,
        };
        for (number, axis) in self
            .geometry
            .axes
            .iter()
            .enumerate()
            .skip(self.timing.streamed)
        {
            let place = cell[number] + input.offsets[number];
            owner.thread = owner.thread * axis.threads + place.div_euclid(axis.cells);
            owner.is_another |= place.div_euclid(axis.cells) != 0;
            owner.cell = owner.cell * axis.cells as usize + place.rem_euclid(axis.cells) as usize;
        }
        owner
    }

    pub fn route(&self, reader: usize, input: &Input, owner: &Owner) -> Route {
        let is_shared =
            |own_from: i64| owner.is_another || self.timing.age(reader, input) >= own_from;
        match self.timing.queues[input.stage].filter(|queue| is_shared(queue.own_from)) {
            None => Route::Register,
            Some(queue) if queue.is_ring => Route::Ring,
            Some(_)
                if self
                    .shared
                    .words
                    .contains(&(reader, self.word_read(reader, input, owner))) =>
            {
                Route::Word
            }
            Some(_) => Route::Cell,
        }
    }

    fn word_read(&self, reader: usize, input: &Input, owner: &Owner) -> WordRead {
        WordRead {
            stage: input.stage,
            age: self.timing.age(reader, input),
            thread: owner.thread,
            word: owner.cell / self.word_width(input.stage) as usize,
        }
    }

    /// The cells that a thread takes from shared memory for a stage, word by word.
    pub fn shared_reads(&self, reader: usize) -> BTreeMap<(WordRead, Route), BTreeSet<usize>> {
        let (mut reads, cells) = (
            BTreeMap::<_, BTreeSet<_>>::new(),
            positions(&self.geometry.cells()),
        );
        for input in self.unrolled.stages[reader]
            .inputs
            .iter()
            .filter(|input| self.timing.queues[input.stage].is_some())
        {
            for owner in cells.iter().map(|cell| self.owner(cell, input)) {
                let route = self.route(reader, input, &owner);
                if route != Route::Register {
                    reads
                        .entry((self.word_read(reader, input, &owner), route))
                        .or_default()
                        .insert(owner.cell);
                }
            }
        }
        reads
    }

    /// Whether so many cells of a word are worth loading all of it.
    pub fn takes_word(&self, stage: usize, cells: usize) -> bool {
        cells > 1 && 2 * cells as i64 > self.word_width(stage)
    }

    pub(super) fn lay_out_shared_memory(&mut self, shares_words: bool) {
        let count = self.unrolled.stages.len();
        // For each stage that is published: its rows, and the last iteration that reads them.
        let mut wanted = BTreeMap::<usize, (SharedBuffer, i64)>::new();
        for reader in 0..count {
            for ((read, _), cells) in self
                .shared_reads(reader)
                .into_iter()
                .filter(|read| read.0.1 != Route::Ring)
            {
                let (buffer, last) = wanted.entry(read.stage).or_default();
                if shares_words && self.takes_word(read.stage, cells.len()) {
                    self.shared.words.insert((reader, read));
                    buffer.words.push(read.word);
                } else {
                    buffer.cells.extend(cells);
                }
                buffer.margin = read.thread.abs().max(buffer.margin);
                *last = self.timing.lags[reader].max(*last);
            }
        }
        let mut wanted = Vec::from_iter(wanted);
        wanted.sort_by_key(|(stage, _)| self.timing.lags[*stage]);
        let mut busy_until: Vec<i64> = Vec::new();
        self.shared.buffers = vec![None; count];
        for (stage, (mut buffer, last)) in wanted {
            for rows in [&mut buffer.words, &mut buffer.cells] {
                rows.sort_unstable();
                rows.dedup();
            }
            let (threads, width) = (self.geometry.threads(), self.word_width(stage));
            let cells = width * buffer.entries(&buffer.words, threads)
                + buffer.entries(&buffer.cells, threads);
            buffer.pitch = round_up(cells, if buffer.words.is_empty() { 1 } else { width });
            let (arrays, element) = (&mut self.shared.arrays, self.unrolled.stages[stage].element);
            // Without streaming, a stage is done with once its last reader has passed a barrier.
            let is_free = |array: &usize| {
                self.timing.streamed == 0
                    && busy_until[*array] < self.timing.lags[stage]
                    && arrays[*array].0 == element
            };
            buffer.array = (0..arrays.len()).find(is_free).unwrap_or(arrays.len());
            if buffer.array == arrays.len() {
                arrays.push((element, 0));
                busy_until.push(0);
            }
            let slots = self.timing.queues[stage].map_or(1, |queue| queue.slots);
            arrays[buffer.array].1 = arrays[buffer.array].1.max(slots * buffer.pitch);
            busy_until[buffer.array] = last;
            self.shared.buffers[stage] = Some(buffer);
        }
    }
}

impl SharedBuffer {
    /// Of some rows, with their margins.
    pub fn entries(&self, rows: &[usize], threads: i64) -> i64 {
        if rows.is_empty() {
            0
        } else {
            rows.len() as i64 * threads + 2 * self.margin
        }
    }
}
