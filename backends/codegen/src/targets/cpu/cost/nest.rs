//! What one nest does in a run, and how the times of its parts overlap.

use spaces::program::{Role, Source};

use super::building::building;
use super::computing::Computing;
use super::loops::Loops;
use super::mix::interleaving;
use super::prices::{Events, Price, Prices};
use super::threads::busy_threads;
use super::traffic::{Sweep, Traffic};
use crate::expr::cells;
use crate::graph::{Body, Nest, Stage};
use crate::targets::cpu::Machine;
use crate::targets::cpu::schedule::Schedule;
use crate::targets::cpu::single_step::SingleStep;
use crate::targets::cpu::tiles::Tiles;

/// Cores beyond this many add no memory bandwidth.
const CORES_THAT_FILL_MEMORY: f64 = 12.0;
/// The rows at once that the outer caches' prefetchers follow.
const FOLLOWED_STREAMS: f64 = 8.0;
/// Of a burst's wait. It is not fitted, since one processor would not speak for the others: some gain a third by
/// prefetching, and some lose a few percent.
const HIDDEN_BY_PREFETCHING: f64 = 0.3;
/// The rows that a thread can queue for prefetching. It matches `TUNE_ROWS_AHEAD`.
const ROWS_AHEAD: f64 = 1024.0;

/// See [`super::Tally`].
pub struct NestTally {
    bodies: Vec<Computing>,
    others: Events,
    pub(super) building: Events,
    pub(super) traffic: Traffic,
    /// How many rows start for each byte that is fetched.
    rows_per_byte: f64,
    /// `None` if memory is read steadily. Otherwise, the share of each burst that is fetched ahead.
    prefetched: Option<f64>,
    /// The most rows that one loop goes along, beyond those that the processor follows by itself.
    lost_streams: f64,
    fetches_ahead: bool,
    barriers: f64,
    pub threads: f64,
    pub busy_threads: f64,
    /// Operations done, and operations if no tile repeated any.
    pub operations: f64,
    pub useful_operations: f64,
}

impl NestTally {
    pub(super) fn of(sweep: &Sweep) -> Self {
        let Sweep {
            schedule,
            nest,
            tiles,
            steps,
        } = *sweep;
        let lengths = Vec::from_iter(tiles.axes.iter().map(|axis| axis.size));
        let (passes, threads) = (
            (steps / tiles.depth as f64).ceil(),
            schedule.threads.min(schedule.machine().threads as i64) as f64,
        );
        let full_tiles =
            cells(&nest.bounds) / lengths.iter().map(|length| *length as f64).product::<f64>();
        let mut tally = Self {
            bodies: Vec::new(),
            others: Vec::new(),
            building: Vec::new(),
            traffic: Traffic::default(),
            rows_per_byte: rows_per_byte(schedule, nest, tiles),
            prefetched: None,
            lost_streams: 0.0,
            fetches_ahead: false,
            barriers: if tiles.is_pipelined() { 1.0 } else { passes } * f64::from(threads > 1.0),
            busy_threads: busy_threads(tiles, &nest.bounds, passes, threads),
            operations: 0.0,
            useful_operations: 0.0,
            threads,
        };
        let (mut bytes, mut scratch, mut inner_loops) = (0.0, 0.0_f64, 0.0);
        for (place, stage) in nest.stages.iter().enumerate() {
            let own = tally.add_stage(sweep, stage, &lengths);
            bytes += sweep.within_stage(&mut tally.traffic, place, own.bytes, own.working_set);
            (scratch, inner_loops) = (scratch.max(own.scratch), inner_loops + own.inner_loops);
        }
        sweep.between_tiles(&mut tally.traffic, bytes, scratch, is_in_place(schedule));
        // Bursts of misses overlap with other work only if something fetches ahead.
        let slides = nest
            .stages
            .iter()
            .any(|stage| schedule.strip(stage, &lengths).is_some());
        if tiles.is_pipelined() || nest.stages.iter().any(|stage| !stage.locals.is_empty()) {
            let fetched = schedule.prefetch as f64 * inner_loops / passes / full_tiles;
            let fetched = if tiles.is_pipelined() {
                fetched.min(ROWS_AHEAD)
            } else {
                fetched * f64::from(slides)
            };
            tally.prefetched = Some((fetched / tally.traffic.new_rows.max(1.0)).min(1.0));
        }
        tally
    }

    fn add_stage(&mut self, sweep: &Sweep, stage: &Stage, lengths: &[i64]) -> StageTotals {
        let (schedule, steps) = (
            sweep.schedule,
            if stage.last_step_only {
                1.0
            } else {
                sweep.steps
            },
        );
        let volume = |lengths: &[i64]| lengths.iter().map(|length| *length as f64).product::<f64>();
        let clipped = |lengths: Vec<i64>, body: &Body| {
            Vec::from_iter(
                lengths
                    .into_iter()
                    .zip(&body.computed)
                    .map(|(length, span)| length.min(span.len())),
            )
        };
        let (own, strip) = (
            clipped(lengths.to_vec(), &stage.body),
            schedule.strip(stage, lengths),
        );
        let boxes = steps * cells(&stage.body.computed) / volume(&own);
        let of_locals = stage.locals.iter().map(|local| {
            let needed = local.reach.iter().map(|reach| reach.length(&own)).collect();
            (&local.body, clipped(needed, &local.body), local.history)
        });
        let mut totals = StageTotals::default();
        for (body, mut lengths, history) in of_locals.chain([(&stage.body, own.clone(), None)]) {
            let (count, is_local) = (boxes * volume(&lengths), !std::ptr::eq(body, &stage.body));
            let mut kept = volume(&lengths);
            if let Some(rows) = strip {
                kept *= ((rows + history.unwrap_or(0)) as u64).next_power_of_two() as f64
                    / lengths[0] as f64;
                lengths[0] = rows;
            }
            let loops = Loops::new(schedule, body, lengths, count);
            let profile = loops.profile;
            let calls = sweep.tiles.count() * steps * count / boxes / volume(&loops.lengths);
            self.others.push((Price::Box, calls));
            self.operations += count * profile.work.total();
            self.useful_operations +=
                count.min(steps * cells(&body.computed)) * profile.work.total();
            totals.bytes += self.traffic.within_boxes(&loops);
            totals.scratch += if is_local {
                kept * profile.written_bytes
            } else {
                0.0
            };
            totals.working_set +=
                volume(&loops.lengths) * profile.read_bytes.max(profile.written_bytes) / 2.0;
            totals.inner_loops +=
                f64::from(loops.shape.lanes() > 1) * count / loops.row() / loops.rows();
            self.lost_streams = self
                .lost_streams
                .max((loops.streams() / FOLLOWED_STREAMS).max(1.0).ln());
            self.fetches_ahead |= loops.fetches_ahead();
            self.building.extend(building(&loops));
            self.bodies.push(loops.computing());
        }
        totals.working_set += totals.scratch;
        totals
    }

    /// What a run copies between the caller's fields and our own.
    pub fn add_copies(&mut self, schedule: &Schedule) {
        let (graph, program, padded) = (
            schedule.graph(),
            &schedule.pipeline().program,
            schedule.padded_fields(),
        );
        for (array, declared) in program.arrays.iter().enumerate() {
            let Role::Field { levels } = declared.role else {
                continue;
            };
            let count =
                levels as f64 * cells(&graph.buffers[Source::Array { array, age: 0 }].cells);
            let bytes = count * declared.element.bytes() as f64;
            let is_restored = program.steps.unwrap_or(0) % graph.storage.slots[array] as u64 != 0;
            let (copies, moved) = match padded.contains(&array) {
                true => (2.0, if schedule.stream_stores { 2.0 } else { 3.0 }),
                false if is_restored => (1.0, if is_in_place(schedule) { 0.0 } else { 3.0 }),
                false => continue,
            };
            self.traffic.compulsory += moved * bytes;
            self.others.push(
                match schedule.variant.homes[array].plane.filter(|_| copies > 1.0) {
                    Some(_) => (Price::ConvertedCell, copies * count),
                    None if schedule.is_folded => (Price::FoldedCell, copies * count),
                    None => (Price::CopiedByte, copies * bytes),
                },
            );
        }
    }

    pub fn working_set(&self) -> f64 {
        self.traffic.working_set
    }

    pub fn cycles(&self, machine: &Machine, prices: &Prices) -> f64 {
        let traffic = &self.traffic;
        let second = traffic.beyond(
            prices[Price::FirstLevelShare] * machine.l1_bytes as f64,
            prices,
            false,
        );
        let third = traffic.beyond(
            prices[Price::SecondLevelShare] * machine.l2_bytes as f64,
            prices,
            true,
        );
        let own_caches = prices[Price::ThirdLevelShare] * machine.l3_bytes as f64 / self.threads
            + machine.l2_bytes as f64;
        let far = traffic.beyond(own_caches, prices, false);
        let per_byte = |byte, row| prices[byte] + prices[row] * self.rows_per_byte;
        let (lost, helped) = match self.fetches_ahead {
            true => (Price::FetchedStream, prices[Price::FetchedAhead]),
            false => (Price::LostStream, 1.0),
        };
        let [third, far] =
            [third, far].map(|bytes| bytes * helped * (1.0 + prices[lost] * self.lost_streams));
        let caches = second * per_byte(Price::SecondLevel, Price::SecondLevelRow)
            + third * per_byte(Price::ThirdLevel, Price::ThirdLevelRow)
            + traffic.from_neighbour * prices[Price::Neighbour];
        // Short rows slow a core down, which costs nothing once the others fill the memory anyway.
        let contention = (self.busy_threads / CORES_THAT_FILL_MEMORY).max(1.0);
        let memory = far
            * per_byte(Price::Memory, Price::MemoryRow).max(contention * prices[Price::Memory])
            + traffic.streamed * contention * prices[Price::Streamed];
        let computing = self
            .bodies
            .iter()
            .map(|body| body.cycles(prices))
            .sum::<f64>()
            + prices.total(&self.others)
            + traffic.streamed_rows * prices[Price::StreamedRow];
        let exposed = self
            .prefetched
            .map_or(prices[Price::SteadyExposed], |share| {
                prices[Price::BurstExposed] * (1.0 - HIDDEN_BY_PREFETCHING * share)
            });
        let core = overlapped(computing, caches, prices[Price::CacheExposed]);
        overlapped(core, memory, exposed) / self.busy_threads
            + self.barriers * prices[Price::Barrier]
    }
}

/// Of one stage in a run.
#[derive(Default)]
struct StageTotals {
    /// What its bodies move if each box starts with nothing at hand.
    bytes: f64,
    inner_loops: f64,
    /// At one time, of one thread.
    scratch: f64,
    working_set: f64,
}

/// Two times that run side by side. Where one is far shorter, the share that is `exposed` adds to the other.
fn overlapped(a: f64, b: f64, exposed: f64) -> f64 {
    a.max(b) + exposed.min(1.0) * a.min(b)
}

fn is_in_place(schedule: &Schedule) -> bool {
    schedule.pipeline().program.steps == Some(1) && SingleStep::of(schedule).is_some()
}

/// A stretch of memory ends at the first axis from the last that tiles cut. In a block of several rows, each is a stretch.
fn rows_per_byte(schedule: &Schedule, nest: &Nest, tiles: &Tiles) -> f64 {
    let target = nest.stages[0].body.outputs[0].target;
    let mut bytes = schedule.graph().buffers[target].element.bytes() as f64;
    bytes *= interleaving(&schedule.variant.homes, target, tiles.axes.len()) as f64;
    let (body, rank) = (&nest.stages[0].body, tiles.axes.len());
    let lengths = Vec::from_iter(tiles.axes.iter().map(|axis| axis.size));
    let loops = Loops::new(schedule, body, lengths, 0.0);
    let has_several_rows = rank > 1 && loops.shape.block[rank - 2] > 1;
    for axis in tiles.axes.iter().rev() {
        bytes *= axis.size as f64;
        if axis.count > 1 || has_several_rows {
            break;
        }
    }
    // A reduction's rows are those of its operands.
    (bytes * loops.profile.all_terms).recip()
}
