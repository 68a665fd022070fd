//! The bytes that a nest moves through memory and the caches.

use std::collections::BTreeMap;

use spaces::program::Source;

use super::CostModel;
use crate::expr::{Span, cells};
use crate::graph::Nest;
use crate::targets::cpu::schedule::{Schedule, Tiles};

/// Planes a multiple of this apart crowd into a few sets of the second-level cache.
const L2_WAY_BYTES: i64 = 32768;

#[derive(Default)]
pub(super) struct Traffic {
    /// Bytes through memory in each pass, and through the cache in each step.
    pub per_pass: f64,
    pub per_step: f64,
    /// Bytes in each pass that go to memory even if the cache could have kept them.
    pub streamed: f64,
    /// Bytes in each step that the tile before, on another thread, wrote.
    pub from_neighbour: f64,
    /// Bytes through memory, once in a run, to and from padded fields.
    pub copied: f64,
    pub working_set: f64,
    /// How much more of the cache the working set takes up than its size says.
    pub crowding: f64,
}

impl CostModel<'_> {
    pub(super) fn traffic(&self, schedule: &Schedule, nest: &Nest, tiles: &Tiles) -> Traffic {
        let graph = schedule.graph();
        // Buffers by their memory, with how far around the cell they are read and whether they are written.
        let mut buffers: BTreeMap<Source, (Vec<i64>, bool, bool)> = BTreeMap::new();
        let memory = |source| match source {
            Source::Array { array, age } => Source::Array {
                array,
                age: age % graph.storage.slots[array],
            },
            other => other,
        };
        for access in &nest.accesses {
            let buffer = buffers
                .entry(memory(access.source))
                .or_insert_with(|| (vec![0; tiles.axes.len()], false, false));
            buffer.1 = true;
            for (halo, offsets) in buffer.0.iter_mut().zip(&access.offsets) {
                *halo = offsets.map_or(0, |span| span.len() - 1).max(*halo);
            }
        }
        for output in nest.stages.iter().flat_map(|stage| &stage.body.outputs) {
            buffers
                .entry(memory(output.target))
                .or_insert_with(|| (vec![0; tiles.axes.len()], false, false))
                .2 = true;
        }
        let inner = tiles.order.last().copied();
        let block = schedule.tiling(&nest.stages[0].body).block;
        let mut traffic = Traffic::default();
        for (source, (halos, read, written)) in buffers {
            let (bounds, cell_bytes) = self.buffer_box(schedule, source);
            let bytes = cells(&bounds) * cell_bytes;
            let streamed = written && !read && schedule.stream_stores && tiles.depth == 1;
            let half_lines = block.last().is_some_and(|copies| {
                copies * schedule.vector_bytes < 64
                    || schedule.shuffle && schedule.vector_bytes < 64
            });
            let several_rows = block.iter().rev().skip(1).any(|copies| *copies > 1);
            let moves = match (written, streamed) {
                (_, true) if half_lines && several_rows => 4.0,
                (true, false) => 2.0,
                _ => 1.0,
            };
            let (mut reloaded, mut resident) = (1.0, cell_bytes);
            for (axis, (tile, halo)) in tiles
                .axes
                .iter()
                .zip(&halos)
                .enumerate()
                .filter(|_| bounds.len() == halos.len())
            {
                let size = tile.size as f64;
                if Some(axis) != inner && tile.count > 1 {
                    reloaded *= 1.0 + (tile.trail + halo) as f64 / size;
                    traffic.from_neighbour += bytes * 2.0 * tile.skew.per_step as f64 / size;
                }
                resident *= match (tiles.depth > 1 || nest.stages.len() > 1, axis) {
                    (true, _) if Some(axis) == inner => size + (tile.trail + halo) as f64,
                    (false, 0) => (halo + 1) as f64,
                    _ => size + *halo as f64,
                };
            }
            let planes = if halos.len() > 1 {
                1.0 + halos[0] as f64 / block[0] as f64
            } else {
                1.0
            };
            traffic.per_pass += bytes * moves * reloaded;
            traffic.streamed += if streamed { bytes * moves } else { 0.0 };
            traffic.per_step += bytes * (planes + moves - 1.0);
            traffic.working_set += resident.min(bytes);
            let plane = bounds
                .iter()
                .skip(1)
                .map(|span| span.len())
                .product::<i64>()
                * cell_bytes as i64;
            if written && schedule.is_padded() {
                traffic.copied += if schedule.stream_stores { 2.5 } else { 3.0 } * bytes;
            } else if tiles.depth > 1
                && plane > 0
                && plane % L2_WAY_BYTES == 0
                && !schedule.is_padded()
            {
                traffic.crowding = 3.0;
            }
        }
        traffic
    }

    pub(super) fn buffer_box(&self, schedule: &Schedule, source: Source) -> (Vec<Span>, f64) {
        match source {
            Source::Array { array, .. } => {
                let array = &self.analysis.pipeline.program.arrays[array];
                (
                    array
                        .shape
                        .iter()
                        .map(|extent| Span::axis(*extent))
                        .collect(),
                    array.element.bytes() as f64,
                )
            }
            Source::Temporary(number) => {
                let temporary = schedule.graph().buffers.temporary(number);
                (temporary.cells.clone(), temporary.element.bytes() as f64)
            }
            Source::Table(_) => (Vec::new(), 0.0),
        }
    }
}
