//! Counts of what one launch does.

use spaces::program::Element;

use crate::analysis::Work;
use crate::expr::cells;
use crate::targets::gpu::cells::CellKernel;
use crate::targets::gpu::geometry::product;
use crate::targets::gpu::memory::{covering, widest};
use crate::targets::gpu::profile::WARP;
use crate::targets::gpu::stage_analysis::{Operand, Summary, Term};

/// Registers for addresses, counters and values in passing.
pub const SPARE_REGISTERS: f64 = 20.0;
/// The shortest transfer from device memory.
const SECTOR_BYTES: f64 = 32.0;

/// What a launch asks of the device. Counts are for one thread, and bytes for all.
#[derive(Clone, Copy, Default)]
pub struct Effort {
    pub instructions: f64,
    pub doubles: f64,
    /// Cycles of the path to shared memory and the first cache, for a warp.
    pub accesses: f64,
    /// The cycles that a warp waits between two instructions, as a mean.
    pub waiting: f64,
    pub barriers: f64,
    pub registers: f64,
    /// What it has asked of device memory at any moment.
    pub bytes_in_flight: f64,
    pub cache_bytes: f64,
    pub memory_bytes: f64,
}

/// About a third of the products fuse with an addition.
pub fn arithmetic(work: Work) -> f64 {
    0.75 * work.simple + 10.0 * work.divisions + 30.0 * work.calls
}

pub fn words(element: Element) -> f64 {
    element.bytes().div_ceil(4) as f64
}

/// What a run of cells costs in whole sectors, for each of its bytes.
pub fn sector_waste(bytes: f64) -> f64 {
    1.0 + (0.5 * SECTOR_BYTES / bytes).max(SECTOR_BYTES / bytes - 1.0)
}

pub fn of_cells(kernel: &CellKernel) -> Effort {
    let geometry = &kernel.geometry;
    let (threads, count) = (
        geometry.threads() as f64,
        geometry.cells_per_thread() as f64,
    );
    let mut effort = Effort {
        instructions: 20.0,
        waiting: 0.75,
        registers: SPARE_REGISTERS,
        ..Effort::default()
    };
    let add_arithmetic = |effort: &mut Effort, summary: &Summary, cells: f64| {
        // A reduction's additions all fuse with their products.
        let share = if kernel.stage_analysis.reduction.is_some() && !kernel.is_masked {
            2.0 / 3.0
        } else {
            1.0
        };
        effort.instructions += cells * share * arithmetic(summary.work);
        effort.doubles += if summary.has_doubles {
            cells * share * arithmetic(summary.work)
        } else {
            0.0
        };
    };
    let mut seen = Vec::new();
    for (lengths, summary) in kernel.locals.iter().zip(&kernel.stage_analysis.bodies) {
        let cells = covering(product(lengths.iter().copied()), geometry.threads()) as f64;
        add_arithmetic(&mut effort, summary, cells);
        effort.instructions += cells * (12.0 + summary.work.reads);
        effort.accesses += cells * (1.0 + summary.work.reads);
        effort.barriers += 1.0;
        effort.bytes_in_flight += 4.0;
    }
    add_arithmetic(
        &mut effort,
        kernel.stage_analysis.own(),
        count / geometry.lanes as f64,
    );
    kernel
        .stage_analysis
        .own()
        .operands
        .iter()
        .for_each(|operand| add_reads(&mut effort, kernel, operand));
    for global in kernel
        .stage_analysis
        .bodies
        .iter()
        .flat_map(|summary| &summary.operands)
        .filter_map(|operand| operand.global.as_ref())
    {
        if !seen.contains(&global) {
            seen.push(global);
            effort.memory_bytes += global.bytes();
        }
    }
    let (body, words) = (
        &kernel.stage.body,
        if kernel.stage_analysis.own().has_doubles {
            2.0
        } else {
            1.0
        },
    );
    let row_bytes = geometry
        .axes
        .last()
        .map_or(SECTOR_BYTES, |axis| axis.tile() as f64 * 4.0 * words);
    effort.memory_bytes +=
        cells(&body.domain) * body.outputs.len() as f64 * 4.0 * words * sector_waste(row_bytes);
    effort.instructions += 2.0 * count * body.outputs.len() as f64;
    effort.registers += count
        * words
        * kernel
            .stage_analysis
            .reduction
            .as_ref()
            .map_or(2, |reduction| reduction.nodes.len()) as f64;
    if let Some(reduction) = &kernel.stage_analysis.reduction {
        let rounds = covering(reduction.terms.len(), kernel.terms.tile.max(geometry.lanes)) as f64;
        let rounds = if body.is_partial {
            rounds / body.domain[0].len() as f64
        } else {
            rounds
        };
        let halvings = (geometry.lanes as f64).log2().ceil();
        effort.instructions += 8.0 * rounds + halvings * (6.0 + 3.0 * count);
        effort.barriers += halvings
            + if kernel.staged.is_empty() {
                0.0
            } else {
                rounds * (3 - kernel.buffers()) as f64
            };
    }
    effort.bytes_in_flight = effort.bytes_in_flight.max(SECTOR_BYTES / threads);
    effort
}

fn add_reads(effort: &mut Effort, kernel: &CellKernel, operand: &Operand) {
    let geometry = &kernel.geometry;
    let (bytes, words) = (operand.element.bytes() as f64, words(operand.element));
    let is_summed = operand
        .subscripts
        .iter()
        .any(|subscript| subscript.has(Term::Counter));
    let distinct = |length: &dyn Fn(usize) -> i64| {
        let moved = (0..operand.follows.len())
            .filter(|axis| operand.follows[*axis])
            .map(length);
        let count = |term| {
            if let Term::Index(axis) = term {
                length(axis)
            } else {
                1
            }
        };
        let is_a_box = operand
            .subscripts
            .iter()
            .flat_map(|subscript| &subscript.terms)
            .all(|term| !matches!(term.0, Term::Other(_)));
        let in_a_box = if is_a_box {
            product(
                operand
                    .subscripts
                    .iter()
                    .map(|subscript| subscript.length(count)),
            )
        } else {
            i64::MAX
        };
        product(moved.chain([operand.reads.len() as i64])).min(in_a_box) as f64
    };
    let (own, block) = (
        distinct(&|axis| geometry.axes[axis].cells),
        distinct(&|axis| geometry.axes[axis].tile()),
    );
    let repeats = operand.repeats
        / if is_summed {
            geometry.lanes as f64
        } else {
            1.0
        };
    if let Some(staged) = kernel
        .staged
        .iter()
        .find(|staged| std::ptr::eq(staged.operand, operand))
    {
        let carried = block / geometry.threads() as f64;
        effort.instructions += repeats * ((own * words / 4.0).ceil() + 1.5 * carried);
        // Beyond this many words in a row of the box, a skew leaves no banks for each.
        let row = covering(
            staged.lengths[staged.lengths.len() - 1],
            widest(operand.element),
        );
        let conflicts = (row * staged.skew) as f64 / WARP as f64;
        effort.accesses +=
            repeats * words * ((own / 2.0).max(1.0) + (1.0 + conflicts.max(1.0)) * carried);
        effort.registers += words * (2.0 * own + carried * kernel.terms.tile as f64);
        effort.bytes_in_flight +=
            carried * kernel.terms.tile as f64 * bytes * kernel.buffers() as f64;
        effort.cache_bytes += block * operand.repeats * bytes * geometry.blocks() as f64;
        return;
    }
    // How many neighbouring cells a warp reads at once, and how many of its threads read different ones.
    let along_row = |term| operand.subscripts.last().is_some_and(|row| row.has(term));
    let (fastest, threads) = geometry
        .thread_axes()
        .into_iter()
        .find(|axis| axis.1 > 1)
        .unwrap_or((None, 1));
    let moves = fastest.map_or(is_summed, |axis| operand.follows[axis]);
    let unrolled = if is_summed {
        covering(kernel.terms.tile, geometry.lanes).min(16) as f64
    } else {
        1.0
    };
    let vector = match geometry.axes.last() {
        _ if along_row(Term::Counter) && kernel.terms.are_contiguous => unrolled.min(4.0 / words),
        Some(axis) if along_row(Term::Index(geometry.axes.len() - 1)) => {
            (axis.run as f64).min(4.0 / words)
        }
        _ => 1.0,
    };
    let in_line = if along_row(fastest.map_or(Term::Counter, Term::Index)) {
        threads.min(WARP) as f64
    } else {
        1.0
    };
    let lines = if moves {
        (WARP as f64 / in_line).max(words * vector)
    } else {
        1.0
    };
    effort.instructions += 1.3 * repeats * own / vector;
    effort.accesses += repeats * own / vector * lines;
    effort.registers += words * (own * unrolled).min(48.0) / 2.0;
    if operand.global.is_some() {
        let waste = if moves {
            sector_waste(in_line * vector * bytes)
        } else {
            1.0
        };
        effort.cache_bytes += block * operand.repeats * bytes * waste * geometry.blocks() as f64;
        let shared_by = (geometry.threads() as f64 * own
            / (block
                * if is_summed {
                    geometry.lanes as f64
                } else {
                    1.0
                }))
        .max(1.0);
        effort.bytes_in_flight += (own * unrolled).min(32.0) * bytes / shared_by;
    }
}
