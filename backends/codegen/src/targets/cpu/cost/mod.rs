//! A rough model of a schedule's time. It picks the first candidates and informs the search; it is never a result.

mod computing;
mod traffic;

use super::Machine;
use super::schedule::{Schedule, Tiles};
use crate::Estimate;
use crate::analysis::ProgramAnalysis;
use crate::expr::cells;
use crate::graph::Nest;
use computing::BoxCost;

// A typical core. Only the ratios matter.
const CYCLES_PER_SECOND: f64 = 3e9;
const BYTES_PER_CYCLE_L2: f64 = 28.0;
const BYTES_PER_CYCLE_L3: f64 = 18.0;
const BYTES_PER_CYCLE_MEMORY: f64 = 5.0;
/// Cores beyond this many add no memory bandwidth.
const CORES_THAT_FILL_MEMORY: f64 = 12.0;
const CYCLES_PER_BOX: f64 = 160.0;
const CYCLES_PER_BARRIER: f64 = 1500.0;
/// Hardware prefetchers need about this many bytes of a row to get going.
const STREAM_START_BYTES: f64 = 2048.0;
/// Cells that another core has just written arrive this slowly.
const BYTES_PER_CYCLE_FROM_NEIGHBOUR: f64 = 6.0;

/// What a run of one nest, or of all, comes to.
#[derive(Clone, Copy, Debug, Default)]
pub struct Cost {
    pub seconds: f64,
    /// To and from memory, beyond the caches.
    pub memory_bytes: f64,
    /// Operations done, and operations if no tile repeated any.
    pub operations: f64,
    pub useful_operations: f64,
    /// What one thread touches again and again.
    pub working_set: f64,
    pub busy_threads: f64,
}

/// Of one program on one machine.
pub struct CostModel<'a> {
    pub analysis: &'a ProgramAnalysis,
    pub machine: &'a Machine,
    /// Of the caller's arrays.
    pub footprint_bytes: f64,
}

impl CostModel<'_> {
    pub(super) fn cost(&self, schedule: &Schedule) -> Cost {
        let mut total = Cost {
            busy_threads: f64::MAX,
            ..Cost::default()
        };
        for (nest, depth, steps) in self.runs_of_nests(schedule) {
            let own = self.cost_of_nest(schedule, nest, depth, steps);
            total = Cost {
                seconds: total.seconds + own.seconds,
                memory_bytes: total.memory_bytes + own.memory_bytes,
                operations: total.operations + own.operations,
                useful_operations: total.useful_operations + own.useful_operations,
                working_set: total.working_set.max(own.working_set),
                busy_threads: if own.seconds > total.seconds {
                    own.busy_threads
                } else {
                    total.busy_threads
                },
            };
        }
        total
    }

    pub(super) fn estimate(&self, schedule: &Schedule) -> Estimate {
        let estimate = self.cost(schedule);
        let crowding = estimate.working_set / self.machine.l2_bytes as f64;
        let features = vec![
            estimate.memory_bytes.ln_1p(),
            estimate.operations.ln_1p(),
            crowding.max(1e-3).ln(),
            estimate.busy_threads,
        ];
        Estimate {
            seconds: estimate.seconds,
            features,
        }
    }

    /// Each nest, with the steps that a tile carries and the steps that it runs for.
    pub(super) fn runs_of_nests<'a>(
        &self,
        schedule: &'a Schedule,
    ) -> impl Iterator<Item = (&'a Nest, i64, f64)> {
        let (graph, steps) = (
            schedule.graph(),
            self.analysis.pipeline.program.steps.unwrap_or(1).max(1) as f64,
        );
        let once = |nests: &'a [Nest]| nests.iter().map(|nest| (nest, 1, 1.0));
        let repeated = graph
            .nests
            .iter()
            .map(move |nest| (nest, schedule.time_depth, steps));
        once(&graph.prologue)
            .chain(repeated)
            .chain(once(&graph.epilogue))
    }

    pub(super) fn cost_of_nest(
        &self,
        schedule: &Schedule,
        nest: &Nest,
        depth: i64,
        steps: f64,
    ) -> Cost {
        let tiles = schedule.tiles(nest, depth);
        let lengths: Vec<i64> = tiles.axes.iter().map(|axis| axis.size).collect();
        let tile_cells: f64 = lengths.iter().map(|length| *length as f64).product();
        let tile_count: f64 = tiles.axes.iter().map(|axis| axis.count as f64).product();
        let passes = (steps / depth as f64).ceil();
        let mut total = BoxCost::default();
        for stage in &nest.stages {
            let boxes = cells(&stage.body.computed) / tile_cells
                * if stage.last_step_only { 1.0 } else { steps };
            let own = self.stage_cost(schedule, stage, &lengths);
            total.cycles += boxes * own.cycles
                + tile_count * steps * CYCLES_PER_BOX * (1 + stage.locals.len()) as f64;
            total.operations += boxes * own.operations;
            total.useful_operations += boxes * own.useful_operations;
            total.scratch_traffic += boxes * own.scratch_traffic;
            total.scratch_bytes = total.scratch_bytes.max(own.scratch_bytes);
        }

        let traffic = self.traffic(schedule, nest, &tiles);
        let threads = schedule.threads.min(self.machine.threads as i64) as f64;
        let busy_threads = busy_threads(&tiles, cells(&nest.bounds) / tile_cells, passes, threads);
        let working_set = traffic.working_set + total.scratch_bytes;
        let bandwidth = |bytes: f64, shared: f64| {
            let beyond = |capacity: f64| (1.0 - 0.7 * capacity / bytes.max(1.0)).max(0.0);
            let (l2, l3) = (
                beyond(self.machine.l2_bytes as f64),
                beyond(self.machine.l3_bytes as f64 / shared / 2.0),
            );
            1.0 / ((1.0 - l2) / BYTES_PER_CYCLE_L2
                + (l2 - l3).max(0.0) / BYTES_PER_CYCLE_L3
                + l3 / BYTES_PER_CYCLE_MEMORY)
        };
        let in_l1 = if total.scratch_bytes < self.machine.l1_bytes as f64 {
            0.3
        } else {
            1.0
        };
        let cache = (steps * traffic.per_step + in_l1 * total.scratch_traffic)
            / bandwidth(working_set * traffic.crowding.max(1.0), threads)
            + steps * traffic.from_neighbour / BYTES_PER_CYCLE_FROM_NEIGHBOUR;
        let memory_bytes = passes * traffic.per_pass;
        let crowding = (busy_threads / CORES_THAT_FILL_MEMORY).max(1.0);
        let row_bytes = lengths.last().map_or(1e6, |length| 4.0 * *length as f64);
        let whole_rows = tiles.axes.last().is_none_or(|axis| axis.count == 1);
        let restarts = if whole_rows {
            1.0
        } else {
            1.0 + STREAM_START_BYTES / row_bytes
        };
        let cached = self.footprint_bytes < self.machine.l3_bytes as f64;
        let evicted = if cached {
            2.0 * passes * traffic.streamed / BYTES_PER_CYCLE_MEMORY
        } else {
            0.0
        };
        // Short rows slow a core down, which costs nothing once the others fill the memory anyway.
        let memory =
            evicted + memory_bytes * crowding.max(restarts) / bandwidth(self.footprint_bytes, 1.0);
        // Bursts of misses overlap with other work only if something fetches ahead.
        let is_bursty =
            tiles.is_pipelined() || nest.stages.iter().any(|stage| !stage.locals.is_empty());
        let exposed = if is_bursty && schedule.prefetch == 0 {
            0.7
        } else {
            0.25 + 0.01 * schedule.prefetch.abs_diff(1) as f64
        };
        let core = total.cycles.max(cache) + 0.3 * total.cycles.min(cache);
        let barriers = if tiles.is_pipelined() { 1.0 } else { passes }
            * if threads > 1.0 {
                CYCLES_PER_BARRIER
            } else {
                0.0
            };
        let copying = traffic.copied * crowding / bandwidth(self.footprint_bytes, 1.0);
        let cycles =
            (core.max(memory) + exposed * core.min(memory) + copying) / busy_threads + barriers;
        let BoxCost {
            operations,
            useful_operations,
            ..
        } = total;
        Cost {
            seconds: cycles / CYCLES_PER_SECOND,
            memory_bytes: memory_bytes + traffic.copied,
            operations,
            useful_operations,
            working_set,
            busy_threads,
        }
    }
}

/// How many threads have work, on average, where the cells would make up `full_tiles`.
fn busy_threads(tiles: &Tiles, full_tiles: f64, passes: f64, threads: f64) -> f64 {
    let count: f64 = tiles.axes.iter().map(|axis| axis.count as f64).product();
    let Some(inner) = tiles.order.last().filter(|_| tiles.is_pipelined()) else {
        // With few tiles each, one slow thread holds up the rest.
        let longest = ((count / threads).ceil() + 0.1 * f64::from(threads > 1.0)).min(full_tiles);
        return (full_tiles / longest).max(0.9 * threads * f64::from(count > 8.0 * threads));
    };
    let per_column = tiles.axes[*inner].count as f64;
    let columns = count / per_column;
    let overlapping = tiles
        .axes
        .iter()
        .all(|axis| axis.lead < axis.count || axis.count == 1);
    let (columns, restarts) = if overlapping {
        (columns * passes, 1.0)
    } else {
        (columns, passes)
    };
    let waits = (threads.min(columns) - 1.0)
        * (1 + tiles.axes[*inner].lead.min(i64::from(overlapping))) as f64;
    count * passes / (restarts * ((columns / threads).ceil() * per_column + waits))
}
