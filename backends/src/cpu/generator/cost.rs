//! A rough model of a schedule's time. It picks the first candidates and informs the search; it is never a result.

use std::collections::BTreeMap;

use spaces::program::Source;

use super::arrangement::Profile;
use super::schedule::{Pack, Schedule, Tiles, Tiling};
use super::{Cost, Generator};
use crate::graph::{Body, Nest, Stage, Work};
use crate::ir::{Span, cells};

// A typical core. Only the ratios matter.
const CYCLES_PER_SECOND: f64 = 3e9;
const BYTES_PER_CYCLE_L2: f64 = 28.0;
const BYTES_PER_CYCLE_L3: f64 = 18.0;
const BYTES_PER_CYCLE_MEMORY: f64 = 5.0;
/// Cores beyond this many add no memory bandwidth.
const CORES_THAT_FILL_MEMORY: f64 = 12.0;
const CYCLES_PER_ROW: f64 = 24.0;
const CYCLES_PER_BOX: f64 = 160.0;
const CYCLES_PER_BARRIER: f64 = 1500.0;
/// Hardware prefetchers need about this many bytes of a row to get going.
const STREAM_START_BYTES: f64 = 2048.0;
/// Cells that another core has just written arrive this slowly.
const BYTES_PER_CYCLE_FROM_NEIGHBOUR: f64 = 6.0;
/// Addresses this far apart compete for one set of the first-level cache, which holds about this many lines.
const L1_WAY_BYTES: i64 = 4096;
const L1_WAYS: f64 = 7.0;
/// Planes a multiple of this apart crowd into a few sets of the second-level cache.
const L2_WAY_BYTES: i64 = 32768;

/// What a run of one nest, or of all, comes to.
#[derive(Clone, Copy, Debug, Default)]
pub struct Estimate {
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

/// One stage's needs for one box.
#[derive(Default)]
struct BoxCost {
    cycles: f64,
    operations: f64,
    useful_operations: f64,
    scratch_bytes: f64,
    scratch_traffic: f64,
}

impl Generator {
    pub(super) fn estimate(&self, schedule: &Schedule) -> Estimate {
        let mut total = Estimate {
            busy_threads: f64::MAX,
            ..Estimate::default()
        };
        for (nest, depth, steps) in self.runs_of_nests(schedule) {
            let own = self.estimate_nest(schedule, nest, depth, steps);
            total = Estimate {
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

    pub(super) fn cost_of(&self, schedule: &Schedule) -> Cost {
        let estimate = self.estimate(schedule);
        let features = vec![
            ("log_memory_bytes", estimate.memory_bytes.ln_1p()),
            ("log_operations", estimate.operations.ln_1p()),
            (
                "log_working_set_over_l2",
                (estimate.working_set / self.machine.l2_bytes as f64)
                    .max(1e-3)
                    .ln(),
            ),
            ("busy_threads", estimate.busy_threads),
        ];
        Cost {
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
            self.pipeline.program.steps.unwrap_or(1).max(1) as f64,
        );
        let once = graph.prologue.iter().map(|nest| (nest, 1, 1.0));
        once.chain(
            graph
                .nests
                .iter()
                .map(move |nest| (nest, schedule.time_depth, steps)),
        )
    }

    pub(super) fn estimate_nest(
        &self,
        schedule: &Schedule,
        nest: &Nest,
        depth: i64,
        steps: f64,
    ) -> Estimate {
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
        let busy_threads = busy_threads(&tiles, passes, threads);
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
        let memory = memory_bytes * crowding * restarts / bandwidth(self.footprint_bytes, 1.0);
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
        let cycles = (core.max(memory) + exposed * core.min(memory)) / busy_threads + barriers;
        let BoxCost {
            operations,
            useful_operations,
            ..
        } = total;
        Estimate {
            seconds: cycles / CYCLES_PER_SECOND,
            memory_bytes,
            operations,
            useful_operations,
            working_set,
            busy_threads,
        }
    }

    fn stage_cost(&self, schedule: &Schedule, stage: &Stage, lengths: &[i64]) -> BoxCost {
        let strip = schedule.strip(stage, lengths);
        let mut total = self.body_cost(schedule, &stage.body, lengths);
        let share = lengths.iter().map(|length| *length as f64).product::<f64>()
            / cells(&stage.body.computed);
        for local in &stage.locals {
            let clipped = local
                .reach
                .iter()
                .zip(&local.body.computed)
                .map(|(reach, span)| reach.length(lengths).min(span.len()));
            let own_lengths: Vec<i64> = clipped.collect();
            let own = self.body_cost(schedule, &local.body, &own_lengths);
            let count: f64 = own_lengths.iter().map(|length| *length as f64).product();
            let elements = local
                .temporaries()
                .map(|number| schedule.graph().temporaries[&number].element);
            let bytes = count * elements.map(|element| element.bytes() as f64).sum::<f64>();
            let kept = strip.zip(local.history).map_or(1.0, |(rows, history)| {
                (rows + history) as f64 / own_lengths[0] as f64
            });
            total.cycles +=
                own.cycles + strip.map_or(0.0, |rows| (lengths[0] / rows) as f64 * CYCLES_PER_BOX);
            total.operations += own.operations;
            total.useful_operations +=
                own.operations * (share * cells(&local.body.computed) / count).min(1.0);
            total.scratch_bytes += bytes * kept.min(1.0) + own.scratch_bytes;
            total.scratch_traffic += 3.0 * bytes + own.scratch_traffic;
        }
        total
    }

    fn body_cost(&self, schedule: &Schedule, body: &Body, lengths: &[i64]) -> BoxCost {
        let (profile, mut tiling) = (schedule.arrangement.profile(body), schedule.tiling(body));
        let is_reduction = profile.terms > 1.0;
        let shuffles = schedule.shuffle && !tiling.scalar && !is_reduction;
        if let Some(last) = tiling
            .block
            .last_mut()
            .filter(|_| shuffles || tiling.scalar && !is_reduction)
        {
            *last = 1;
        }
        let widest = self.machine.vector_bytes as i64;
        let lanes = match (tiling.scalar, is_reduction) {
            (true, true) => 1.0,
            (true, false) => 0.7 * (widest.min(32) / profile.value_bytes) as f64,
            _ => (schedule.vector_bytes.min(widest) / profile.value_bytes) as f64,
        };
        let count: f64 = lengths.iter().map(|length| *length as f64).product();
        let copies: f64 = tiling.block.iter().map(|copies| *copies as f64).product();
        let work = blocked(profile, &tiling.block);
        let family = self.membership[body.statement]
            .and_then(|family| self.families[family].reduction.as_ref());
        let gathered = match family.filter(|_| is_reduction) {
            Some(_) if tiling.pack != Pack::None && !tiling.along_reduction => 0.0,
            Some(reduction) if tiling.along_reduction => {
                if reduction.runs_along_terms {
                    0.0
                } else {
                    0.5
                }
            }
            _ => profile.gathered,
        };
        // A vector as wide as a cache line straddles two whenever it is not aligned.
        let straddling = schedule.vector_bytes as f64 / 64.0;
        let (extra_loads, extra_operations) = match shuffles {
            true => (
                -profile.unaligned,
                profile.unaligned * if widest == 32 { 1.2 } else { 0.6 },
            ),
            false => (profile.unaligned * straddling, 0.0),
        };
        let loads =
            work.reads * (1.0 + extra_loads + gathered * 2.0 * lanes) + body.outputs.len() as f64;
        let arithmetic = 0.5 * work.simple
            + work.reads * extra_operations
            + 8.0 * work.divisions
            + 40.0 * lanes * work.calls;
        let carried = if shuffles { 2.0 } else { 0.0 };
        let live = copies * (body.outputs.len() as f64 + carried)
            + if is_reduction {
                *tiling.block.last().unwrap_or(&1) as f64 + 1.0
            } else {
                3.0 + (profile.operations as f64).sqrt()
            };
        let spills = (live / self.machine.vector_registers as f64)
            .max(1.0)
            .powi(if is_reduction { 3 } else { 1 });
        let latency = if is_reduction && !tiling.along_reduction {
            5.0 * profile.terms / copies
        } else {
            0.0
        };
        let per_vector = ((loads.max(arithmetic) + 0.2 * loads.min(arithmetic)) / 2.0).max(latency)
            * spills
            * set_conflicts(body, profile, &tiling.block, work)
            + 0.5 / copies;
        let row = *lengths.last().unwrap_or(&1) as f64;
        let ends = if is_reduction {
            0.0
        } else {
            1.5 + carried / 2.0
        };
        let block_rows = count / row / copies * *tiling.block.last().unwrap_or(&1) as f64;
        let mut cost = BoxCost {
            cycles: count * per_vector * (1.0 / lanes + ends / row) + block_rows * CYCLES_PER_ROW,
            operations: count * profile.work.total(),
            useful_operations: count * profile.work.total(),
            ..BoxCost::default()
        };
        if is_reduction {
            self.add_operand_costs(&mut cost, profile, &tiling, lengths, lanes);
        }
        cost
    }

    /// A reduction's operands come from the cache only if a chunk of them fits, and lie well only if packed.
    fn add_operand_costs(
        &self,
        cost: &mut BoxCost,
        profile: &Profile,
        tiling: &Tiling,
        lengths: &[i64],
        lanes: f64,
    ) {
        let (terms, bytes) = (profile.terms, profile.value_bytes as f64);
        let count: f64 = lengths.iter().map(|length| *length as f64).product();
        let chunk = (tiling.chunk as f64).min(terms);
        let (rows, row) = (
            count / *lengths.last().unwrap_or(&1) as f64,
            *lengths.last().unwrap_or(&1) as f64,
        );
        let chunks = (terms / chunk).ceil();
        cost.cycles += chunks
            * (count / lanes
                * if tiling.along_reduction {
                    8.0 * lanes
                } else {
                    3.0
                }
                + CYCLES_PER_BOX);
        if lengths.len() < 2 {
            // Each term read a row apart starts a stream of its own, and prefetchers follow only a few.
            cost.cycles *= if tiling.along_reduction || chunk <= 8.0 {
                1.0
            } else {
                1.0 + (chunk / 8.0).ln()
            };
            return;
        }
        cost.scratch_bytes += bytes * chunk * row * 1.5;
        cost.scratch_traffic += bytes * terms * count / tiling.block[0] as f64;
        let (panels, others) = (terms * row, terms * rows);
        cost.cycles += match tiling.pack {
            Pack::None => 0.5 * cost.cycles + 0.8 * (panels + others),
            Pack::Panels => 0.03 * cost.cycles + 0.8 * panels + 0.5 * others,
            Pack::All => 0.8 * (panels + others),
        };
    }

    fn traffic(&self, schedule: &Schedule, nest: &Nest, tiles: &Tiles) -> Traffic {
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
            traffic.per_step += bytes * (planes + moves - 1.0);
            traffic.working_set += resident.min(bytes);
            let plane = bounds
                .iter()
                .skip(1)
                .map(|span| span.len())
                .product::<i64>()
                * cell_bytes as i64;
            if tiles.depth > 1 && plane > 0 && plane % L2_WAY_BYTES == 0 {
                traffic.crowding = 3.0;
            }
        }
        traffic
    }

    fn buffer_box(&self, schedule: &Schedule, source: Source) -> (Vec<Span>, f64) {
        match source {
            Source::Array { array, .. } => {
                let array = &self.pipeline.program.arrays[array];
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
                let temporary = &schedule.graph().temporaries[&number];
                (temporary.cells.clone(), temporary.element.bytes() as f64)
            }
            Source::Table(_) => (Vec::new(), 0.0),
        }
    }
}

#[derive(Default)]
struct Traffic {
    /// Bytes through memory in each pass, and through the cache in each step.
    per_pass: f64,
    per_step: f64,
    /// Bytes in each step that the tile before, on another thread, wrote.
    from_neighbour: f64,
    working_set: f64,
    /// How much more of the cache the working set takes up than its size says.
    crowding: f64,
}

/// The work for each cell of a register block.
fn blocked(profile: &Profile, block: &[i64]) -> Work {
    let share = |part: fn(Work) -> f64| {
        let whole = part(profile.work);
        let along = profile.added.iter().zip(block);
        along.fold(whole, |left, (added, copies)| {
            left * (1.0 + (copies - 1) as f64 * part(*added) / whole.max(1e-9)) / *copies as f64
        })
    };
    Work {
        reads: share(|work| work.reads),
        simple: share(|work| work.simple),
        divisions: share(|work| work.divisions),
        calls: share(|work| work.calls),
    }
}

/// The slowdown from a register block reading more rows than the cache sets that they fall in can hold.
fn set_conflicts(body: &Body, profile: &Profile, block: &[i64], work: Work) -> f64 {
    let Some((row, outer)) = body.domain.split_last().filter(|_| profile.terms <= 1.0) else {
        return 1.0;
    };
    let pitch = row.len() * profile.value_bytes;
    let sets = (L1_WAY_BYTES >> pitch.trailing_zeros().min(L1_WAY_BYTES.ilog2())) as f64;
    let rows = (work.reads - profile.work.reads * profile.unaligned).max(0.0)
        * block[..outer.len()].iter().product::<i64>() as f64;
    (rows / sets / L1_WAYS).clamp(1.0, 1.6)
}

/// How many threads have work, on average.
fn busy_threads(tiles: &Tiles, passes: f64, threads: f64) -> f64 {
    let count: f64 = tiles.axes.iter().map(|axis| axis.count as f64).product();
    let Some(inner) = tiles.order.last().filter(|_| tiles.is_pipelined()) else {
        // With few tiles each, one slow thread holds up the rest.
        return count / ((count / threads).ceil() + 0.1 * f64::from(threads > 1.0)).min(count);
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
