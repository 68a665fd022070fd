//! Kernels of overlapping tiles, which carry an unrolled graph of stages and steps through registers and shared memory.

use std::sync::Arc;

use spaces::program::Element;

use super::geometry::{Axis, Geometry, Wish};
use super::memory::{WIDEST, covering, power_dividing};
use super::subscripts::{overlap, positions};
use super::unrolled::{Input, Timing, UnrolledGraph};
use crate::Refusal;
use crate::expr::Span;
use crate::integers::{round_down, round_up};

/// Overlap may repeat the work this many times over.
const MOST_REPEATED: f64 = 16.0;

pub struct TileKernel {
    pub unrolled: Arc<UnrolledGraph>,
    pub timing: Timing,
    /// A streamed axis has one thread with one cell, and tiles that do not overlap.
    pub geometry: Geometry,
    /// For each stage that other threads read.
    pub shared_buffers: Vec<Option<SharedBuffer>>,
    /// The type and the cells of each array in shared memory.
    pub shared: Vec<(Element, i64)>,
    /// The places of the front and of a tile's cells at which no stage meets an edge, if that gets code of its own.
    pub interior: Option<Vec<Span>>,
}

/// Where a stage's cells are in shared memory: in each slot, a row for each cell with an entry for
/// each thread. Neighbouring threads then use neighbouring banks, however many cells each has.
#[derive(Clone, Debug)]
pub struct SharedBuffer {
    pub array: usize,
    /// Which of a thread's cells have a row. Those that no other thread reads have none.
    pub cells: Vec<usize>,
    /// Entries before and after each slot, which threads at the rim read to no effect.
    pub margin: i64,
    pub pitch: i64,
}

/// Whose cell a read wants.
pub struct Owner {
    /// How far that thread's number is from the reader's.
    pub thread: i64,
    pub is_another: bool,
    pub cell: usize,
}

impl TileKernel {
    /// `admit` sees the shape of the launch before anything is worked out for each of its cells.
    pub fn new(
        unrolled: Arc<UnrolledGraph>,
        timing: Timing,
        wishes: &[Wish],
        splits_edges: bool,
        longest_text: f64,
        admit: impl Fn(&Geometry) -> Result<(), Refusal>,
    ) -> Result<Self, Refusal> {
        let axes = wishes
            .iter()
            .enumerate()
            .map(|(axis, wish)| match axis < timing.streamed {
                true => Ok(streamed_axis(unrolled.bounds[axis], *wish)),
                false => overlapped_axis(&unrolled, axis, *wish),
            });
        let geometry = Geometry {
            axes: axes.collect::<Result<_, _>>()?,
            lanes: 1,
            lanes_first: false,
            is_serial: false,
        };
        admit(&geometry)?;
        let mut kernel = Self {
            unrolled,
            timing,
            geometry,
            shared_buffers: Vec::new(),
            shared: Vec::new(),
            interior: None,
        };
        check_overlap(kernel.overlap())?;
        kernel.interior = kernel.find_interior().filter(|_| splits_edges);
        let operations: f64 = kernel
            .unrolled
            .stages
            .iter()
            .map(|stage| 1.0 + stage.work.total())
            .sum();
        let copies = kernel.timing.period
            * kernel.geometry.cells_per_thread()
            * (1 + i64::from(kernel.interior.is_some()));
        if operations * copies as f64 > longest_text && copies > kernel.timing.period.min(2) {
            return Err(refusal!(
                "the unrolled code would be too long; take fewer cells for a thread, or fewer steps"
            ));
        }
        kernel.lay_out_shared_memory();
        Ok(kernel)
    }

    /// How many cells are computed for each one stored, away from the edges.
    pub fn overlap(&self) -> f64 {
        let across = self.geometry.axes[self.timing.streamed..]
            .iter()
            .filter(|axis| axis.tiles > 1);
        let along = match self.timing.streamed {
            0 => 1.0,
            _ => 1.0 + (self.unrolled.halo(0).len() - 1) as f64 / self.geometry.axes[0].step as f64,
        };
        across
            .map(|axis| axis.tile() as f64 / axis.step as f64)
            .product::<f64>()
            * along
    }

    /// The first and last place of the front, from a tile's first and last plane.
    pub fn lead(&self) -> Span {
        let stages = self.unrolled.stages.iter().zip(&self.timing.lags);
        let fronts = stages.map(|(stage, lag)| stage.needed[0].plus(Span::point(*lag)));
        fronts.reduce(Span::hull).unwrap_or(Span::point(0))
    }

    /// The iterations of one block.
    pub fn iterations(&self) -> i64 {
        match self.timing.streamed {
            0 => self.timing.lags.iter().max().map_or(1, |last| last + 1),
            _ => round_up(
                self.geometry.axes[0].step + self.lead().len() - 1,
                self.timing.period,
            ),
        }
    }

    pub fn shared_bytes(&self) -> i64 {
        super::shared_bytes(self.shared.iter().copied())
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

    /// Whether a read goes through shared memory.
    pub fn is_shared(&self, reader: usize, input: &Input, owner: &Owner) -> bool {
        let queue = self.timing.queues[input.stage];
        owner.is_another
            || queue.is_some_and(|queue| self.timing.age(reader, input) >= queue.own_from)
    }

    fn lay_out_shared_memory(&mut self) {
        let (stages, cells) = (&self.unrolled.stages, positions(&self.geometry.cells()));
        // For each stage: which cells are read, the furthest thread, and the last iteration.
        let mut wanted = vec![(vec![false; cells.len()], 0, 0); stages.len()];
        for (reader, stage) in stages.iter().enumerate() {
            for input in stage
                .inputs
                .iter()
                .filter(|input| self.timing.queues[input.stage].is_some())
            {
                let (is_read, margin, last) = &mut wanted[input.stage];
                for owner in cells.iter().map(|cell| self.owner(cell, input)) {
                    if self.is_shared(reader, input, &owner) {
                        is_read[owner.cell] = true;
                        *margin = owner.thread.abs().max(*margin);
                        *last = self.timing.lags[reader].max(*last);
                    }
                }
            }
        }
        let mut busy_until: Vec<i64> = Vec::new();
        self.shared_buffers = vec![None; stages.len()];
        let mut order: Vec<usize> = (0..stages.len()).collect();
        order.sort_by_key(|number| self.timing.lags[*number]);
        for number in order {
            let (Some(queue), (is_read, margin, last)) =
                (self.timing.queues[number], &wanted[number])
            else {
                continue;
            };
            let cells: Vec<usize> = (0..cells.len()).filter(|cell| is_read[*cell]).collect();
            let pitch = cells.len() as i64 * self.geometry.threads() + 2 * margin;
            // Without streaming, a stage is done with once its last reader has passed a barrier.
            let is_free = |array: &usize| {
                self.timing.streamed == 0
                    && busy_until[*array] < self.timing.lags[number]
                    && self.shared[*array].0 == stages[number].element
            };
            let array = (0..self.shared.len())
                .find(is_free)
                .unwrap_or(self.shared.len());
            if array == self.shared.len() {
                self.shared.push((stages[number].element, 0));
                busy_until.push(0);
            }
            self.shared[array].1 = self.shared[array].1.max(queue.slots * pitch);
            busy_until[array] = *last;
            self.shared_buffers[number] = Some(SharedBuffer {
                array,
                cells,
                margin: *margin,
                pitch,
            });
        }
    }

    fn find_interior(&self) -> Option<Vec<Span>> {
        let interior = |(number, axis): (usize, &Axis)| {
            let is_streamed = number < self.timing.streamed;
            let stages = self.unrolled.stages.iter().zip(&self.timing.lags);
            // A small one, such as a recorded slice, keeps its tests.
            let large = stages.filter(|(stage, _)| {
                2 * stage.interior[number].len() >= self.unrolled.bounds[number].len()
            });
            let spans = large.map(|(stage, lag)| {
                stage.interior[number].plus(Span::point(if is_streamed { *lag } else { 0 }))
            });
            let span = spans.reduce(overlap)?;
            let first = axis.start + round_up((span.lo - axis.start).max(0), axis.step);
            let holds_a_tile = first <= axis.origins().hi && first + axis.tile() - 1 <= span.hi;
            (if is_streamed {
                span.len() > 0
            } else {
                holds_a_tile
            })
            .then_some(span)
        };
        self.geometry
            .axes
            .iter()
            .enumerate()
            .map(interior)
            .collect()
    }
}

fn streamed_axis(bounds: Span, wish: Wish) -> Axis {
    let tiles = covering(bounds.len(), wish.tile);
    Axis::of_one_thread(bounds, covering(bounds.len(), tiles))
}

pub fn check_overlap(repeats: f64) -> Result<(), Refusal> {
    match repeats > MOST_REPEATED {
        true => Err(refusal!(
            "the tiles' overlap would repeat the work {repeats:.0} times over"
        )),
        false => Ok(()),
    }
}

fn overlapped_axis(
    unrolled: &UnrolledGraph,
    axis: usize,
    Wish { tile, cells }: Wish,
) -> Result<Axis, Refusal> {
    let (halo, extent) = (unrolled.halo(axis), unrolled.extent(axis));
    // Rows start and overlap by whole vectors, where their length lets vectors be used at all.
    let vector = match axis + 1 == unrolled.bounds.len() {
        true => {
            let stores = unrolled
                .stages
                .iter()
                .filter_map(|stage| stage.store.as_ref());
            power_dividing(&[
                WIDEST,
                cells,
                stores.map(|store| store.global.width()).max().unwrap_or(1),
            ])
        }
        false => 1,
    };
    let (start, halo) = (
        round_down(extent.lo, vector),
        (round_up(-halo.lo, vector), round_up(halo.hi, vector)),
    );
    let length = extent.hi + 1 - start;
    let threads = covering(tile.min(length), cells);
    let (tile, mut step) = (threads * cells, threads * cells - halo.0 - halo.1);
    if tile >= length {
        step = tile;
    } else if step < 1 {
        return Err(refusal!(
            "a tile of {tile} cells is all overlap, which takes {} of them",
            halo.0 + halo.1
        ));
    }
    let tiles = 1 + covering((length - tile).max(0), step);
    Ok(Axis {
        threads,
        cells,
        run: cells,
        start,
        step,
        tiles,
        halo,
    })
}
