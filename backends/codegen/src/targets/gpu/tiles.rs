//! Kernels of overlapping tiles, which carry an unrolled graph of stages and steps through registers and shared memory.

use std::sync::Arc;

use super::geometry::{Axis, Geometry, Wish, product};
use super::memory::{WIDEST, covering, power_dividing};
use super::sharing::{Ring, SharedMemory};
use super::subscripts::overlap;
use super::unrolled::{Timing, UnrolledGraph};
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
    pub shared: SharedMemory,
    /// Along each axis, the places of the front or of a tile's cells at which no stage meets an edge, if they get code of their own.
    pub interior: Vec<Option<Span>>,
}

/// What a configuration and a device ask of one, besides its sizes.
#[derive(Clone, Copy)]
pub struct Options {
    pub splits_edges: bool,
    pub shares_words: bool,
    /// The most operations in its text.
    pub longest_text: f64,
    /// The multiprocessors, which should all get as many blocks.
    pub units: i64,
}

impl TileKernel {
    /// `admit` sees the shape of the launch before anything is worked out for each of its cells.
    pub fn new(
        unrolled: Arc<UnrolledGraph>,
        timing: Timing,
        wishes: &[Wish],
        options: Options,
        admit: impl Fn(&Geometry) -> Result<(), Refusal>,
    ) -> Result<Self, Refusal> {
        let across = (timing.streamed..wishes.len())
            .map(|axis| overlapped_axis(&unrolled, &timing, axis, wishes[axis]));
        let mut axes = across.collect::<Result<Vec<_>, _>>()?;
        if timing.streamed == 1 {
            let columns = product(axes.iter().map(|axis| axis.tiles));
            axes.insert(
                0,
                streamed_axis(unrolled.bounds[0], wishes[0], columns, options.units),
            );
        }
        let geometry = Geometry {
            axes,
            lanes: 1,
            lanes_first: false,
            is_serial: false,
        };
        admit(&geometry)?;
        let mut kernel = Self {
            unrolled,
            timing,
            geometry,
            shared: SharedMemory::default(),
            interior: Vec::new(),
        };
        check_overlap(kernel.overlap())?;
        kernel.shared.rings =
            Vec::from_iter((0..kernel.unrolled.stages.len()).map(|stage| Ring::of(&kernel, stage)));
        let interior = |axis: usize| kernel.find_interior(axis).filter(|_| options.splits_edges);
        kernel.interior = Vec::from_iter((0..wishes.len()).map(interior));
        let operations: f64 = kernel
            .unrolled
            .stages
            .iter()
            .map(|stage| 1.0 + stage.work.total())
            .sum();
        let bodies =
            1 + i64::from(kernel.clear_fronts().is_some()) + i64::from(kernel.has_inner_tiles());
        let copies = kernel.timing.period * kernel.geometry.cells_per_thread() * bodies;
        if operations * copies as f64 > options.longest_text && copies > kernel.timing.period.min(2)
        {
            return Err(refusal!(
                "the unrolled code would be too long; take fewer cells for a thread, or fewer steps"
            ));
        }
        kernel.lay_out_shared_memory(options.shares_words);
        Ok(kernel)
    }

    /// The places at which a whole round of the stream's loop can start and meet neither end, if they get loops of their own.
    pub fn clear_fronts(&self) -> Option<Span> {
        let fronts = self.interior[0].filter(|_| self.timing.streamed == 1)?;
        Some(Span::new(fronts.lo, fronts.hi + 1 - self.timing.period))
            .filter(|fronts| fronts.len() > 0)
    }

    /// Whether tiles away from the edges get code of their own.
    pub fn has_inner_tiles(&self) -> bool {
        self.interior.iter().all(Option::is_some)
            && (self.timing.streamed == 0 || self.clear_fronts().is_some())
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

    fn find_interior(&self, number: usize) -> Option<Span> {
        let (axis, is_streamed) = (self.geometry.axes[number], number < self.timing.streamed);
        let stages = self
            .unrolled
            .stages
            .iter()
            .map(|stage| stage.interior[number])
            .enumerate();
        // A small one, such as a recorded slice, keeps its tests.
        let large =
            stages.filter(|(_, cells)| 2 * cells.len() >= self.unrolled.bounds[number].len());
        let spans = large.map(|(stage, cells)| match &self.shared.rings[stage] {
            _ if is_streamed => cells.plus(Span::point(self.timing.lags[stage])),
            Some(Ring { reach, .. }) => {
                Span::new(cells.lo - reach[number].lo, cells.hi - reach[number].hi)
            }
            None => cells,
        });
        let span = spans.reduce(overlap)?;
        let first = axis.start + round_up((span.lo - axis.start).max(0), axis.step);
        let holds_a_tile = first <= axis.origins().hi && first + axis.tile() - 1 <= span.hi;
        (is_streamed || holds_a_tile).then_some(span)
    }
}

/// The streams are a little shorter than asked if that gives work to multiprocessors that would idle.
fn streamed_axis(bounds: Span, wish: Wish, columns: i64, units: i64) -> Axis {
    let asked = covering(bounds.len(), wish.tile);
    let filling = round_up(product([asked, columns]).min(1 << 40), units) / columns;
    let tiles = if (asked..=asked * 3 / 2).contains(&filling) {
        filling
    } else {
        asked
    };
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
    timing: &Timing,
    axis: usize,
    Wish { tile, cells }: Wish,
) -> Result<Axis, Refusal> {
    // A ring has a halo of its own, which takes no threads.
    let (mut halo, mut extent) = (Span::point(0), unrolled.bounds[axis]);
    for (_, stage) in unrolled
        .stages
        .iter()
        .enumerate()
        .filter(|(number, _)| !timing.is_ring(*number))
    {
        (halo, extent) = (
            halo.hull(stage.needed[axis]),
            extent.hull(unrolled.extent(stage, axis)),
        );
    }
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
