//! What one launch of the cores does for a tile: the buffers that it loads, computes and stores.
//!
//! Tiles overlap. Each computes all the halo that its later stages and steps need, so no core waits
//! for another, and a field's new levels go to spare slots while other tiles still read the old.

mod build;

use spaces::program::{Element, Source};

use super::memory::{Home, Memories};
use super::tasks::Tasks;
use crate::analysis::access::AffineMap;
use crate::expr::Span;
use crate::graph::Pipeline;

/// The smallest tiles that are always offered: one cell thick, with a row and a chunk this long.
pub const SHORTEST_ROW: i64 = 8;
pub const SHORTEST_CHUNK: i64 = 4;
/// What DMA moves at least, and is aligned to.
pub const WORD_BYTES: i64 = 4;

/// Stages that share their tiles.
pub struct Nest {
    /// The task whose knobs it follows.
    pub main: usize,
    /// How many steps a tile carries.
    pub depth: usize,
    /// The cells that the tiles cover. A last axis may number the terms of a reduction.
    pub bounds: Vec<Span>,
    pub is_chunked: bool,
    pub buffers: Vec<Buffer>,
    /// Producers first.
    pub stages: Vec<Stage>,
}

/// A box of some array or temporary in local memory.
pub struct Buffer {
    pub name: String,
    pub element: Element,
    /// For each of its axes.
    pub maps: Vec<AffineMap>,
    /// It holds nothing outside these, but along the axes on which it wraps.
    pub cells: Vec<Span>,
    pub wraps: Vec<bool>,
    pub loaded_from: Option<Home>,
    pub stored_to: Option<Home>,
    /// The buffer of each stage that reads it, and the cells that this reads.
    pub readers: Vec<(usize, Vec<AffineMap>)>,
}

/// One task at one step.
pub struct Stage {
    pub task: usize,
    pub level: usize,
    pub buffer: usize,
    /// For each of the task's reads.
    pub links: Vec<Link>,
}

/// Where reads find their cells.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Link {
    Local(usize),
    /// In main memory, through the cache.
    Cached(Home),
    /// They are not made.
    Unused,
}

/// What the nests of one configuration have in common.
pub struct NestContext<'a> {
    pub pipeline: &'a Pipeline,
    pub tasks: &'a Tasks,
    pub memories: &'a Memories,
    /// For each task, whether it is a temporary that lives only in local memory.
    pub is_local: &'a [bool],
}

impl Nest {
    pub fn uses_cache(&self) -> bool {
        let mut links = self.stages.iter().flat_map(|stage| &stage.links);
        links.any(|link| matches!(link, Link::Cached(_)))
    }

    /// How many of its axes are those of cells.
    pub fn rank(&self) -> usize {
        self.bounds.len() - usize::from(self.is_chunked)
    }

    /// Whether a buffer is neither computed nor, having given way to the cache, loaded.
    pub fn is_idle(&self, buffer: usize) -> bool {
        self.buffers[buffer].loaded_from.is_none()
            && self.stages.iter().all(|stage| stage.buffer != buffer)
    }
}

impl NestContext<'_> {
    pub fn is_array(&self, task: usize) -> bool {
        matches!(
            self.tasks.list[task].body.outputs[0].target,
            Source::Array { .. }
        )
    }
}

impl Buffer {
    pub fn wraps_anywhere(&self) -> bool {
        self.wraps.contains(&true)
    }

    /// Along each axis, for tiles of these sizes. Rows are whole words.
    pub fn lengths(&self, sizes: &[i64]) -> Vec<i64> {
        let mut lengths: Vec<i64> = self.maps.iter().map(|map| map.length(sizes)).collect();
        if let Some(row) = lengths.last_mut() {
            *row = row.saturating_add(self.word() - 1) / self.word() * self.word();
        }
        lengths
    }

    /// With room to start the next buffer on a vector.
    pub fn bytes(&self, lengths: &[i64]) -> i64 {
        let bytes = lengths
            .iter()
            .fold(self.element.bytes() as i64, |bytes, length| {
                bytes.saturating_mul(*length)
            });
        bytes.saturating_add(31) / 32 * 32
    }

    /// The cells in a word.
    fn word(&self) -> i64 {
        (WORD_BYTES / self.element.bytes() as i64).max(1)
    }

    /// Makes the halo along a row whole words, so that rows of narrow cells can go by DMA as they are.
    fn align(&mut self) {
        let word = self.word();
        if let Some(AffineMap {
            divisor: 1, slack, ..
        }) = self.maps.last_mut().filter(|row| !row.is_fixed())
        {
            *slack = Span::new(
                slack.lo.div_euclid(word) * word,
                (slack.hi + word - 1).div_euclid(word) * word,
            );
        }
    }
}
