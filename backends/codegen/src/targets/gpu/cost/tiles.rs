//! Counts of what one launch of overlapping tiles does.

use std::collections::{BTreeMap, BTreeSet};

use spaces::program::Element;

use super::effort::{Effort, SPARE_REGISTERS, arithmetic, sector_waste, words};
use crate::expr::cells;
use crate::targets::gpu::memory::{covering, power_dividing};
use crate::targets::gpu::profile::{Profile, WARP};
use crate::targets::gpu::sharing::Route;
use crate::targets::gpu::tiles::TileKernel;

/// For how much of an iteration a load into a register is under way, without `prefetch` and with any.
/// `ptxas` gives all of a loop's loads one scoreboard, so waiting for the oldest waits for the latest.
const IN_FLIGHT: [f64; 2] = [0.3, 0.5];
/// How many more registers `ptxas` wants than the values need, where it schedules a whole round of a stream, or two paths.
const SCHEDULING_FACTOR: f64 = 1.4;
/// The share of the loads of cells that tiles have in common that miss the last cache. Neighbouring blocks keep roughly in step.
const HALO_MISSES: f64 = 0.5;
/// An access to shared memory holds up its warp as long as this many instructions do.
const SHARED_ISSUE: f64 = 2.0;
/// What it takes to find the slots of a queue that does not come full circle in a round.
const SLOT_INSTRUCTIONS: f64 = 12.0;
/// The instructions of a loop that fit in 32 KiB, a multiprocessor's cache for them.
const CACHED_INSTRUCTIONS: f64 = 2048.0;
/// The share of time that is lost for each doubling beyond.
const FETCHING_LOSS: f64 = 0.25;

pub fn of_tiles(kernel: &TileKernel, profile: &Profile) -> Effort {
    let (geometry, timing) = (&kernel.geometry, &kernel.timing);
    let iterations = if timing.streamed == 1 {
        kernel.iterations() as f64
    } else {
        1.0
    };
    let mut each = Effort {
        instructions: 8.0,
        // Each stage's sums are chains, which start from shared memory just after a barrier.
        waiting: 2.0,
        registers: SPARE_REGISTERS + 2.0 * geometry.cells_per_thread() as f64,
        ..Effort::default()
    };
    for stage in 0..kernel.unrolled.stages.len() {
        add_computing(&mut each, kernel, stage);
        add_traffic(&mut each, kernel, stage, iterations, profile);
    }
    add_shared_reads(&mut each, kernel);
    let overflow = (timing.streamed as f64 * timing.period as f64 * each.instructions
        / CACHED_INSTRUCTIONS)
        .max(1.0);
    Effort {
        instructions: 40.0
            + iterations * each.instructions * (1.0 + FETCHING_LOSS * overflow.log2()),
        doubles: iterations * each.doubles,
        accesses: iterations * each.accesses,
        barriers: if kernel.shared_bytes() == 0 {
            0.0
        } else {
            kernel.iterations() as f64
        },
        registers: each.registers
            * if timing.streamed == 1 || kernel.has_inner_tiles() {
                SCHEDULING_FACTOR
            } else {
                1.0
            },
        ..each
    }
}

/// The instructions that a cell of a stage spends on edges, for each of its words, as a mean over the blocks.
fn edge_tests(kernel: &TileKernel) -> f64 {
    let across = kernel.geometry.axes[kernel.timing.streamed..].iter();
    let inner = across
        .map(|axis| (1.0 - 2.0 / axis.tiles as f64).max(0.0))
        .product::<f64>();
    let each = if kernel.timing.streamed == 1 && kernel.clear_fronts().is_none() {
        2.0
    } else {
        1.0
    };
    each * if kernel.has_inner_tiles() {
        1.0 - inner
    } else {
        1.0
    }
}

fn add_computing(each: &mut Effort, kernel: &TileKernel, number: usize) {
    let (stage, timing, count) = (
        &kernel.unrolled.stages[number],
        &kernel.timing,
        kernel.geometry.cells_per_thread() as f64,
    );
    let (operations, words) = (count * arithmetic(stage.work), words(stage.element));
    each.instructions += operations;
    each.doubles += if stage.element == Element::F64 {
        operations
    } else {
        0.0
    };
    let passing = if stage.is_load && timing.lead > 0 && !timing.is_ring(number) {
        0.0
    } else {
        1.0
    };
    each.registers += count * words * (timing.held[number] as f64 - passing).max(0.25);
    if !stage.is_load {
        let direct = count * (stage.work.reads - stage.inputs.len() as f64).max(0.0);
        each.instructions += edge_tests(kernel) * count * words + 3.0 * direct;
        each.accesses += direct * words;
    }
    if timing.streamed == 1
        && timing.queues[number].is_some_and(|queue| timing.period % queue.slots != 0)
    {
        each.instructions += SLOT_INSTRUCTIONS;
    }
    if let Some(buffer) = &kernel.shared.buffers[number] {
        let (whole, single) = (buffer.words.len() as f64, buffer.cells.len() as f64);
        each.instructions += SHARED_ISSUE * (whole + single);
        each.accesses += (whole * kernel.word_width(number) as f64 + single) * words;
    }
}

/// To and from device memory.
fn add_traffic(
    each: &mut Effort,
    kernel: &TileKernel,
    number: usize,
    iterations: f64,
    profile: &Profile,
) {
    let (stage, geometry) = (&kernel.unrolled.stages[number], &kernel.geometry);
    let (row, count, threads) = (
        geometry.axes[geometry.axes.len() - 1],
        geometry.cells_per_thread() as f64,
        geometry.threads(),
    );
    let (size, words) = (stage.element.bytes() as f64, words(stage.element));
    let length = stage
        .extent
        .as_ref()
        .unwrap_or(&kernel.unrolled.bounds)
        .last()
        .map_or(1, |span| span.len());
    let width = power_dividing(&[row.alignment(), length]) as f64;
    let (scattered, waste) = (
        row.cells as f64 / width,
        sector_waste(row.tile() as f64 * size),
    );
    let mut loaded = 0.0;
    if let Some(ring) = &kernel.shared.rings[number] {
        let copies = covering(ring.cells() / ring.copy_width, threads) as f64;
        loaded = ring.cells() as f64 / threads as f64;
        let is_direct = profile.copies_asynchronously() && ring.copy_width as f64 * size >= 4.0;
        each.instructions += copies * if is_direct { 4.0 } else { 5.0 };
        each.accesses += loaded * words * if is_direct { 1.0 } else { 2.0 };
        each.registers += 2.0 * copies;
        each.bytes_in_flight += loaded
            * size
            * if is_direct {
                IN_FLIGHT[1] + kernel.timing.lead as f64
            } else {
                IN_FLIGHT[0]
            };
    } else if stage.is_load {
        loaded = count;
        each.instructions += 4.0 * count / width;
        each.accesses += count * words * scattered;
        each.bytes_in_flight += count
            * size
            * IN_FLIGHT[usize::from(kernel.timing.lead > 0 || kernel.timing.streamed == 0)];
    }
    let mut stored = 0.0;
    if let Some(store) = &stage.store {
        stored = cells(&store.domain) * size;
        each.instructions += 4.0 * count / width;
        each.accesses += count * words * scattered;
    }
    let loaded = loaded * size * iterations * (threads * geometry.blocks()) as f64;
    let once = loaded.min(cells(&kernel.unrolled.bounds) * size);
    each.memory_bytes += (once + HALO_MISSES * (loaded - once) + stored) * waste;
    each.cache_bytes += loaded + stored * scattered;
}

fn add_shared_reads(each: &mut Effort, kernel: &TileKernel) {
    let mut reads = BTreeMap::<_, BTreeSet<usize>>::new();
    for (read, cells) in
        (0..kernel.unrolled.stages.len()).flat_map(|reader| kernel.shared_reads(reader))
    {
        reads.entry(read).or_default().extend(cells);
    }
    // In a ring, neighbouring threads are a row of cells apart, so that they meet in a bank unless they read all of it.
    let in_ring = |stage: usize| {
        let row = kernel.geometry.axes.last().map_or(1, |axis| axis.cells);
        power_dividing(&[
            WARP,
            covering(
                row * kernel.unrolled.stages[stage].element.bytes() as i64,
                4,
            ),
        ]) as f64
    };
    for ((read, route), cells) in reads {
        let (words, width) = (
            words(kernel.unrolled.stages[read.stage].element),
            kernel.word_width(read.stage) as f64,
        );
        let (loads, turns) = match route {
            Route::Word => (1.0, width * words),
            Route::Ring if kernel.takes_word(read.stage, cells.len()) => (1.0, in_ring(read.stage)),
            Route::Ring => (cells.len() as f64, in_ring(read.stage)),
            _ => (cells.len() as f64, words),
        };
        each.instructions += SHARED_ISSUE * loads;
        each.accesses += loads * turns;
    }
    for stage in (0..kernel.unrolled.stages.len())
        .filter(|stage| kernel.timing.is_ring(*stage) && kernel.timing.held[*stage] > 0)
    {
        let loads = (kernel.geometry.cells_per_thread() / kernel.word_width(stage)) as f64;
        each.instructions += SHARED_ISSUE * loads;
        each.accesses += loads * in_ring(stage);
    }
}
