//! How a kernel's cells are dealt to blocks and threads.

use super::memory::{WIDEST, covering, power_dividing};
use crate::expr::Span;

/// What a configuration asks of one axis.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Wish {
    /// The cells of a block.
    pub tile: i64,
    /// The cells of a thread.
    pub cells: i64,
}

/// One axis of a launch.
#[derive(Clone, Copy, Debug)]
pub struct Axis {
    pub threads: i64,
    pub cells: i64,
    /// A thread's cells come in runs of this many, and the threads' runs take turns.
    pub run: i64,
    /// The first tile's first cell.
    pub start: i64,
    /// From each tile to the next.
    pub step: i64,
    pub tiles: i64,
    /// The cells at each end of a tile that only serve the others, unless it is the first or last.
    pub halo: (i64, i64),
}

impl Axis {
    /// Tiles of `step` cells that do not overlap, each of which one thread walks through.
    pub fn of_one_thread(bounds: Span, step: i64) -> Self {
        Self {
            threads: 1,
            cells: 1,
            run: 1,
            start: bounds.lo,
            step,
            tiles: covering(bounds.len(), step),
            halo: (0, 0),
        }
    }

    pub fn tile(&self) -> i64 {
        self.threads * self.cells
    }

    /// How far a thread's cell is from its first.
    pub fn offset(&self, cell: i64) -> i64 {
        cell / self.run * self.run * self.threads + cell % self.run
    }

    /// What every thread's first cell is a multiple of.
    pub fn alignment(&self) -> i64 {
        power_dividing(&[WIDEST, self.run, self.start, self.step])
    }

    /// The first cells of the tiles.
    pub fn origins(&self) -> Span {
        Span::new(self.start, self.start + (self.tiles - 1) * self.step)
    }

    /// The first cells of the threads.
    pub fn firsts(&self) -> Span {
        self.origins()
            .plus(Span::new(0, (self.threads - 1) * self.run))
    }

    /// The cells of `bounds` that some tiles store.
    pub fn stored(&self, tiles: std::ops::Range<i64>, bounds: Span) -> Span {
        let border = |tile: i64| match tile {
            0 => bounds.lo,
            _ if tile == self.tiles => bounds.hi + 1,
            _ => (self.start + tile * self.step + self.halo.0).clamp(bounds.lo, bounds.hi + 1),
        };
        Span::new(border(tiles.start), border(tiles.end) - 1)
    }
}

/// The shape of a launch.
#[derive(Clone, Debug)]
pub struct Geometry {
    pub axes: Vec<Axis>,
    /// How many threads share the terms of each cell.
    pub lanes: i64,
    /// Whether neighbouring threads take neighbouring terms, and not neighbouring cells.
    pub lanes_first: bool,
    /// Whether a block has one real thread, in which the threads of the axes are loops.
    pub is_serial: bool,
}

impl Geometry {
    /// The threads along each axis, the fastest first. `None` stands for the terms.
    pub fn thread_axes(&self) -> Vec<(Option<usize>, i64)> {
        let mut axes: Vec<_> = self
            .axes
            .iter()
            .enumerate()
            .rev()
            .map(|(number, axis)| (Some(number), axis.threads))
            .collect();
        axes.insert(
            if self.lanes_first { 0 } else { axes.len() },
            (None, self.lanes),
        );
        axes
    }

    /// How far apart the numbers of two threads are that neighbour along an axis.
    pub fn stride(&self, axis: Option<usize>) -> i64 {
        self.thread_axes()
            .into_iter()
            .take_while(|other| other.0 != axis)
            .map(|other| other.1)
            .product()
    }

    /// All the slower axes share the third.
    pub fn block(&self) -> [usize; 3] {
        let mut block = [1_usize; 3];
        let counts = self.thread_axes().into_iter().map(|axis| axis.1 as usize);
        for (place, count) in counts
            .filter(|count| *count > 1 && !self.is_serial)
            .enumerate()
        {
            block[place.min(2)] = block[place.min(2)].saturating_mul(count);
        }
        block
    }

    pub fn threads(&self) -> i64 {
        product(self.thread_axes().into_iter().map(|axis| axis.1))
    }

    /// They are numbered with the first axis slowest.
    pub fn blocks(&self) -> i64 {
        product(self.axes.iter().map(|axis| axis.tiles))
    }

    /// Of one thread, along each axis.
    pub fn cells(&self) -> Vec<i64> {
        self.axes.iter().map(|axis| axis.cells).collect()
    }

    pub fn cells_per_thread(&self) -> i64 {
        product(self.cells())
    }
}

/// It saturates, since a user may ask for any sizes.
pub fn product(factors: impl IntoIterator<Item = i64>) -> i64 {
    factors.into_iter().fold(1, i64::saturating_mul)
}
