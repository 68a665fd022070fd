//! The bytes that a nest moves, for caches of any size.
//!
//! Data is used again by the next row, the next plane, the next body, the next step, the next tile and the next
//! pass. Each such reuse is a rung of a ladder: a cache that holds its working set is spared its bytes.

use std::collections::BTreeMap;

use spaces::program::Source;

use super::loops::Loops;
use super::mix::Count;
use super::prices::{Price, Prices};
use crate::expr::cells;
use crate::graph::{Nest, newest};
use crate::targets::cpu::schedule::Schedule;
use crate::targets::cpu::tiles::Tiles;

/// Planes a multiple of this apart crowd into a few sets of the second-level cache.
pub const L2_WAY_BYTES: i64 = 32768;
/// A written byte is first read, and later evicted.
const WRITTEN: f64 = 2.0;

#[derive(Clone, Copy)]
struct Rung {
    /// Of one thread.
    working_set: f64,
    bytes: f64,
}

#[derive(Default)]
pub(super) struct Traffic {
    rungs: Vec<Rung>,
    /// What no cache spares but one that holds all the arrays.
    pub compulsory: f64,
    /// What goes to memory even if a cache could have kept it.
    pub streamed: f64,
    pub streamed_rows: f64,
    /// What the tile before, on another thread, has just written.
    pub from_neighbour: f64,
    /// What one thread touches again and again.
    pub working_set: f64,
    /// How many times more of the second-level cache than their size some planes take.
    crowding: f64,
    /// The rows that a tile is the first to touch.
    pub new_rows: f64,
}

/// A buffer that outlives a tile, as some stages use it.
#[derive(Default)]
struct Use {
    /// The bytes that a step touches.
    bytes: f64,
    /// For each axis, how many cells it is read beyond a box.
    halos: Vec<i64>,
    /// The latest stage to read it other than near its own cell.
    sweeper: Option<usize>,
    is_read: bool,
    is_written: bool,
}

impl Traffic {
    /// The bytes that pass into or out of a cache, of which each thread has `capacity`.
    pub fn beyond(&self, capacity: f64, prices: &Prices, has_large_ways: bool) -> f64 {
        let crowding = if has_large_ways {
            self.crowding.max(1.0).powf(prices[Price::Crowding])
        } else {
            1.0
        };
        let missed =
            |rung: &Rung| rung.bytes / (1.0 + (capacity / (crowding * rung.working_set)).powi(3));
        self.rungs.iter().map(missed).sum()
    }

    /// Adds the last rung, once every compulsory byte is counted. Each thread has this share of the arrays.
    pub fn close(&mut self, footprint: f64) {
        self.spare(footprint, self.compulsory, 0.0);
    }

    /// Adds the rung that brings `bytes` down to `left`, and gives what is then left.
    fn spare(&mut self, working_set: f64, bytes: f64, left: f64) -> f64 {
        if left < bytes {
            self.rungs.push(Rung {
                working_set: working_set.max(1.0),
                bytes: bytes - left,
            });
        }
        left.min(bytes)
    }

    /// Adds the reuse within a body's boxes, and gives the bytes that are left.
    pub fn within_boxes(&mut self, loops: &Loops) -> f64 {
        let Loops {
            profile,
            mix,
            lengths,
            cells,
            ..
        } = loops;
        let written = WRITTEN * profile.written_bytes;
        if let Some(chunk) = loops.chunk() {
            // Each block of rows goes through a chunk of the operand that lies along the row.
            let bytes = profile.traits.bytes as f64 * cells * profile.all_terms / loops.rows();
            let chunk_bytes = profile.traits.bytes as f64 * chunk * profile.all_terms
                / profile.terms
                * loops.row();
            let sharers = if loops.shares_operands() {
                lengths.iter().rev().skip(1).product()
            } else {
                1
            };
            let once = bytes * loops.rows() / sharers as f64;
            return self.spare(1.5 * chunk_bytes, bytes.max(once), once) + cells * written;
        }
        let halos = |from: usize| {
            let sides = profile.halo_bytes.iter().zip(lengths).skip(from);
            sides
                .map(|(bytes, length)| bytes / *length as f64)
                .sum::<f64>()
        };
        let of_box = profile.read_bytes + halos(0) + written;
        let of_planes =
            of_box.max(mix[Count::PlaneBytes] + halos(lengths.len().saturating_sub(2)) + written);
        let of_rows = of_planes.max(mix[Count::RowBytes] + written);
        let plane = lengths.iter().rev().take(2).product::<i64>()
            * loops.shape.block.iter().rev().skip(2).product::<i64>();
        let left = self.spare(
            of_rows * loops.rows() * loops.row(),
            cells * of_rows,
            cells * of_planes,
        );
        self.spare(of_planes * plane as f64, left, cells * of_box)
    }
}

/// One nest, for the steps that it runs.
pub(super) struct Sweep<'a> {
    pub schedule: &'a Schedule<'a>,
    pub nest: &'a Nest,
    pub tiles: &'a Tiles,
    pub steps: f64,
}

impl Sweep<'_> {
    /// Adds the reuse of scratch within a stage, whose boxes move `bytes` and work in `working_set`.
    pub fn within_stage(
        &self,
        traffic: &mut Traffic,
        stage: usize,
        bytes: f64,
        working_set: f64,
    ) -> f64 {
        let steps = if self.nest.stages[stage].last_step_only {
            1.0
        } else {
            self.steps
        };
        let left = steps
            * self
                .uses(|place| place == stage)
                .values()
                .map(|own| self.of_boxes(own))
                .sum::<f64>();
        traffic.spare(working_set, bytes, left).max(left)
    }

    /// Adds the reuse between stages, steps, tiles and passes, given what the stages move and their largest scratch.
    pub fn between_tiles(
        &self,
        traffic: &mut Traffic,
        bytes: f64,
        scratch: f64,
        is_in_place: bool,
    ) {
        let (schedule, tiles, steps) = (self.schedule, self.tiles, self.steps);
        let (passes, inner) = (
            (steps / tiles.depth as f64).ceil(),
            tiles.order.last().copied(),
        );
        let cut = || {
            tiles
                .axes
                .iter()
                .enumerate()
                .filter(|(_, tile)| tile.count > 1)
        };
        let exposed: f64 = cut()
            .map(|(_, tile)| tile.skew.per_step as f64 / tile.size as f64)
            .sum();
        let (mut of_tile, mut of_column, mut between_steps) = (scratch, scratch, 0.0);
        let shape = Loops::new(schedule, &self.nest.stages[0].body, Vec::new(), 0.0);
        let can_stream = schedule.stream_stores
            && tiles.depth == 1
            && shape.shape.lanes() > 1
            && shape.shape.can_stream(schedule.vector_bytes)
            && shape.body.outputs.len() == 1;
        for (source, own) in self.uses(|_| true) {
            let is_streamed = own.is_written
                && !own.is_read
                && can_stream
                && self.row_bytes(source, true) % schedule.vector_bytes as f64 == 0.0
                && self.schedule.graph().buffers[source].element.bytes() as i64
                    == shape.profile.traits.bytes;
            let (mut reloaded, mut resident, mut window) = (1.0, own.bytes, own.bytes);
            for (axis, tile) in cut() {
                let (halo, size) = (*own.halos.get(axis).unwrap_or(&0) as f64, tile.size as f64);
                let (extent, trail) = (self.nest.bounds[axis].len() as f64, tile.trail as f64);
                resident *= ((size + halo) / extent).min(1.0);
                window *= ((size + halo + trail) / extent).min(1.0);
                if Some(axis) != inner && !own.halos.is_empty() {
                    reloaded *= 1.0 + (trail + halo) / size;
                    traffic.from_neighbour +=
                        steps * own.bytes * 2.0 * tile.skew.per_step as f64 / size;
                }
            }
            let moved = own.bytes * if own.is_written { WRITTEN } else { 1.0 };
            (of_tile, of_column) = (of_tile + resident, of_column + window);
            between_steps +=
                passes * self.of_boxes(&own) + (steps - passes) * moved * exposed.min(1.0);
            traffic.new_rows += resident / self.row_bytes(source, false);
            traffic.streamed_rows +=
                f64::from(is_streamed) * passes * own.bytes / self.row_bytes(source, false);
            match is_streamed {
                true => {
                    traffic.streamed += passes * own.bytes * if is_in_place { 2.0 } else { 1.0 }
                }
                false if is_in_place && own.is_written && !own.is_read => {
                    traffic.compulsory += own.bytes
                }
                false => traffic.compulsory += passes * moved * reloaded,
            }
            if !schedule.is_padded
                && own.halos.len() > 1
                && self.plane_bytes(source) % L2_WAY_BYTES == 0
            {
                let part = resident / (tiles.axes[0].size + own.halos[0]) as f64;
                traffic.crowding = traffic
                    .crowding
                    .max((2.0 * L2_WAY_BYTES as f64 / part).clamp(2.0, 8.0));
            }
        }
        let left = traffic.spare(of_tile, bytes, between_steps);
        traffic.spare(of_column, left, traffic.compulsory + traffic.streamed);
        traffic.working_set = of_column;
    }

    /// What a step moves of a buffer if each box fetches its own halo.
    fn of_boxes(&self, own: &Use) -> f64 {
        let sides = own
            .halos
            .iter()
            .zip(&self.tiles.axes)
            .filter(|(_, tile)| tile.count > 1);
        let halos: f64 = sides
            .map(|(halo, tile)| *halo as f64 / tile.size as f64)
            .sum();
        own.bytes * (halos + if own.is_written { WRITTEN } else { 1.0 })
    }

    /// The buffers that the chosen stages use, by their memory.
    fn uses(&self, is_chosen: impl Fn(usize) -> bool) -> BTreeMap<Source, Use> {
        let (graph, mut uses) = (self.schedule.graph(), BTreeMap::<Source, Use>::new());
        let mut note = |stage: usize, source: Source, follows: bool, change: &dyn Fn(&mut Use)| {
            let memory = match source {
                Source::Array { array, age } => Source::Array {
                    array,
                    age: age % graph.storage.slots[array],
                },
                other => other,
            };
            let (own, buffer) = (
                uses.entry(memory).or_default(),
                &graph.buffers[newest(source)],
            );
            let touched = cells(if follows {
                &self.nest.stages[stage].body.computed
            } else {
                &buffer.cells
            });
            let bytes = touched * buffer.element.bytes() as f64;
            // Stages that go through it in orders of their own share nothing.
            let is_new_sweep =
                !follows && own.sweeper.replace(stage).is_some_and(|last| last != stage);
            own.bytes = if is_new_sweep {
                own.bytes + bytes
            } else {
                own.bytes.max(bytes)
            };
            change(own);
        };
        for access in self
            .nest
            .accesses
            .iter()
            .filter(|access| is_chosen(access.stage))
        {
            let follows = !access.offsets.is_empty() && access.offsets.iter().all(Option::is_some);
            note(access.stage, access.source, follows, &|own| {
                own.is_read = true;
                own.halos.resize(access.offsets.len(), 0);
                for (halo, offsets) in own.halos.iter_mut().zip(&access.offsets) {
                    *halo = offsets.map_or(0, |span| 2 * span.magnitude()).max(*halo);
                }
            });
        }
        for (place, stage) in self
            .nest
            .stages
            .iter()
            .enumerate()
            .filter(|(place, _)| is_chosen(*place))
        {
            for output in &stage.body.outputs {
                note(place, output.target, true, &|own| {
                    own.is_written = true;
                    own.halos.resize(stage.body.rank(), 0);
                });
            }
        }
        uses
    }

    /// Of the `whole` buffer, or else of a tile.
    fn row_bytes(&self, source: Source, whole: bool) -> f64 {
        let buffer = &self.schedule.graph().buffers[source];
        let row = if whole {
            buffer.cells.last().map(|span| span.len())
        } else {
            self.tiles.axes.last().map(|tile| tile.size)
        };
        (row.unwrap_or(1) * buffer.element.bytes() as i64) as f64
    }

    fn plane_bytes(&self, source: Source) -> i64 {
        let buffer = &self.schedule.graph().buffers[source];
        buffer
            .cells
            .iter()
            .skip(1)
            .fold(buffer.element.bytes() as i64, |bytes, span| {
                bytes.wrapping_mul(span.len())
            })
    }
}
