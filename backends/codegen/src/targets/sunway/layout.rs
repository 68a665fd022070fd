//! A nest's tiles, and the place and life of each of its buffers in local memory.

use super::nest::{Buffer, Nest};
use super::{CORES, LOCAL_BYTES};
use crate::Refusal;
use crate::human_bytes;

/// What `tune-core.h` keeps at the start of local memory, before the pointers to main memory.
const CORE_BYTES: i64 = 384;
/// Cores number their tiles as subscripts are numbered.
const MOST_TILES: i64 = 1 << 30;
/// The size of its `tune_cache`.
pub const CACHE_BYTES: i64 = 64 * (8 + 128);

/// What a configuration asks of one nest.
#[derive(Clone)]
pub struct Wishes {
    /// For each axis: a tile's size, and whether that may be cut down to make it fit.
    pub sizes: Vec<(i64, bool)>,
    /// The axes of cells, outermost tile loop first.
    pub order: Vec<usize>,
    /// Whether what one tile has loaded or computed stays for the next along the innermost loop.
    pub reuses: bool,
    pub is_double: bool,
}

pub struct Layout {
    pub sizes: Vec<i64>,
    pub counts: Vec<i64>,
    /// All the axes, outermost tile loop first. The tiles along the last make a *column*.
    pub order: Vec<usize>,
    pub is_double: bool,
    /// How many tiles before its first a column starts, to fill the rings.
    pub warm_up: i64,
    /// For each buffer.
    pub places: Vec<Allocation>,
    /// Where the cache is, if the nest uses it.
    pub cache: i64,
    pub bytes: i64,
}

#[derive(Clone)]
pub struct Allocation {
    pub life: Life,
    pub lengths: Vec<i64>,
    pub offset: i64,
    /// How far on its second copy is, or 0.
    pub twin: i64,
}

/// How long a buffer's contents last.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Life {
    Tile,
    /// It is the same for all the tiles of a column.
    Column,
    /// Each tile adds rows along this axis of the buffer, in the place of the oldest.
    Ring(usize),
}

impl Layout {
    /// `pointers` is how many the host hands over.
    pub fn new(nest: &Nest, name: &str, wishes: &Wishes, pointers: usize) -> Result<Self, Refusal> {
        let sizes = wishes.sizes.iter().zip(&nest.bounds);
        let mut sizes: Vec<i64> = sizes.map(|(wish, span)| wish.0.min(span.len())).collect();
        share_out(nest, &mut sizes);
        loop {
            let layout = Self::with_sizes(nest, wishes, sizes, pointers);
            let shared_out = layout.columns().saturating_mul(if nest.is_chunked {
                1
            } else {
                layout.counts[layout.stream()]
            });
            if shared_out > MOST_TILES {
                return Err(refusal!("`{name}` would have over {MOST_TILES} tiles"));
            }
            if layout.bytes <= LOCAL_BYTES {
                return Ok(layout);
            }
            sizes = layout.sizes;
            let free = (0..sizes.len()).filter(|axis| wishes.sizes[*axis].1 && sizes[*axis] > 1);
            let Some(axis) = free.max_by_key(|axis| sizes[*axis]) else {
                let [needed, room] =
                    [layout.bytes, LOCAL_BYTES].map(|bytes| human_bytes(bytes as u64));
                return Err(refusal!(
                    "a tile of `{name}` needs {needed} of local memory, and a core has {room} beside its stack"
                ));
            };
            sizes[axis] = (sizes[axis] + 1) / 2;
        }
    }

    /// The axis along which a column runs.
    pub fn stream(&self) -> usize {
        self.order[self.order.len() - 1]
    }

    pub fn columns(&self) -> i64 {
        let outer = &self.order[..self.order.len() - 1];
        outer.iter().fold(1, |columns: i64, axis| {
            columns.saturating_mul(self.counts[*axis])
        })
    }

    fn with_sizes(nest: &Nest, wishes: &Wishes, sizes: Vec<i64>, pointers: usize) -> Self {
        let counts = counts(nest, &sizes);
        let mut order = wishes.order.clone();
        order.sort_by_key(|axis| counts[*axis] > 1);
        order.extend(nest.is_chunked.then_some(nest.rank()));
        let cache = CORE_BYTES + (8 * pointers as i64 + 127) / 128 * 128;
        let mut layout = Self {
            is_double: wishes.is_double,
            warm_up: 0,
            places: Vec::new(),
            bytes: cache + if nest.uses_cache() { CACHE_BYTES } else { 0 },
            sizes,
            counts,
            order,
            cache,
        };
        let lives = layout.lives(nest, wishes.reuses);
        for (place, buffer) in nest.buffers.iter().enumerate() {
            let mut own = layout.place(nest, buffer, &lives, lives[place]);
            if nest.is_idle(place) {
                (own.lengths, own.twin) = (vec![0], 0);
            }
            layout.bytes = layout
                .bytes
                .saturating_add(buffer.bytes(&own.lengths))
                .saturating_add(own.twin);
            layout.places.push(own);
        }
        layout
    }

    /// Rings pay only if they save something, and work only if every stage that moves has one.
    fn lives(&mut self, nest: &Nest, reuses: bool) -> Vec<Life> {
        let stream = self.stream();
        let life = |buffer: &Buffer| {
            let mut moving = buffer
                .maps
                .iter()
                .enumerate()
                .filter(|(_, map)| map.factors[stream] != 0);
            match (moving.next(), moving.next()) {
                (None, _) if reuses || nest.is_chunked => Life::Column,
                (Some((axis, map)), None)
                    if map.is_along(stream) && axis + 1 < buffer.maps.len() =>
                {
                    Life::Ring(axis)
                }
                _ => Life::Tile,
            }
        };
        let mut lives: Vec<Life> = nest.buffers.iter().map(life).collect();
        let spread = |(buffer, life): (&Buffer, &Life)| match life {
            Life::Ring(axis) => buffer.maps[*axis].slack.len() - 1,
            _ => 0,
        };
        let widest = nest
            .buffers
            .iter()
            .zip(&lives)
            .map(spread)
            .max()
            .unwrap_or(0);
        let all_can = nest
            .stages
            .iter()
            .all(|stage| lives[stage.buffer] != Life::Tile);
        if reuses && all_can && !nest.is_chunked && widest > 0 && self.counts[stream] > 1 {
            self.warm_up = (widest + self.sizes[stream] - 1) / self.sizes[stream];
        } else {
            lives
                .iter_mut()
                .filter(|life| matches!(life, Life::Ring(_)))
                .for_each(|life| *life = Life::Tile);
        }
        lives
    }

    fn place(&self, nest: &Nest, buffer: &Buffer, lives: &[Life], life: Life) -> Allocation {
        let mut lengths = buffer.lengths(&self.sizes);
        let is_double =
            self.is_double && (buffer.loaded_from.is_some() || buffer.stored_to.is_some());
        if let Life::Ring(axis) = life {
            // A reader computes only its newest rows, so it no longer needs the oldest that it ever did.
            let oldest_read =
                |(reader, maps): &(usize, Vec<crate::analysis::access::AffineMap>)| match lives
                    [*reader]
                {
                    Life::Ring(own) => {
                        maps[axis].slack.lo + nest.buffers[*reader].maps[own].slack.len() - 1
                    }
                    _ => maps[axis].slack.lo,
                };
            let newest = buffer.maps[axis].slack.hi;
            let oldest = buffer
                .readers
                .iter()
                .map(oldest_read)
                .chain(buffer.stored_to.map(|_| 0));
            lengths[axis] = newest - oldest.fold(newest, i64::min)
                + self.sizes[self.stream()] * (1 + i64::from(is_double));
        }
        Allocation {
            twin: if is_double && life == Life::Tile {
                buffer.bytes(&lengths)
            } else {
                0
            },
            offset: self.bytes,
            life,
            lengths,
        }
    }
}

fn counts(nest: &Nest, sizes: &[i64]) -> Vec<i64> {
    nest.bounds
        .iter()
        .zip(sizes)
        .map(|(span, size)| (span.len() + size - 1) / size)
        .collect()
}

/// Halves tiles until there is one for every core. Rows are cut last, since DMA likes them long.
fn share_out(nest: &Nest, sizes: &mut [i64]) {
    let row = nest.rank() - 1;
    while counts(nest, sizes)[..=row]
        .iter()
        .fold(1, |tiles: i64, count| tiles.saturating_mul(*count))
        < CORES
    {
        let thickest = (0..row)
            .filter(|axis| sizes[*axis] > 1)
            .max_by_key(|axis| sizes[*axis]);
        let Some(axis) = thickest.or((sizes[row] > 1).then_some(row)) else {
            return;
        };
        sizes[axis] = (sizes[axis] + 1) / 2;
    }
}
