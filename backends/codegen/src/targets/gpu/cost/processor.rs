//! The model of a processor behind OpenCL, whose cores each take a block at a time.

use super::effort::{Effort, arithmetic};
use crate::expr::{Span, cells};
use crate::targets::gpu::cells::CellKernel;
use crate::targets::gpu::geometry::Axis;
use crate::targets::gpu::rows::{Chore, RowKernel};
use crate::targets::gpu::schedule::Design;

const VECTOR_BYTES: f64 = 32.0;
/// What starting a row costs, and ending it cell by cell, in vectors.
const ROW_VECTORS: f64 = 8.0;
/// How much of a row goes by before the processor fetches ahead along it.
const PREFETCH_BYTES: f64 = 256.0;
/// The sizes of the first and second caches, and what work costs more beyond each.
const CACHES: [(f64, f64); 2] = [(32e3, 0.3), (300e3, 0.6)];

/// What a block takes to start, and an instruction of a thread in vectors and alone.
const BLOCK_CYCLES: f64 = 500.0;
const IN_VECTORS: f64 = 0.2;
const ALONE: f64 = 0.75;

/// Of one block. Threads become vectors only if each has one cell of a row, and no loop or barrier.
pub fn cycles(design: &Design, effort: &Effort) -> f64 {
    let geometry = design.geometry();
    let is_straight =
        matches!(design, Design::Cells(kernel) if kernel.stage_analysis.reduction.is_none());
    let in_vectors = is_straight
        && effort.barriers == 0.0
        && geometry.axes.last().is_none_or(|row| row.cells == 1);
    let each = match () {
        () if geometry.is_serial => 1.0,
        () if in_vectors => geometry.threads() as f64 * IN_VECTORS,
        () => geometry.threads() as f64 * ALONE,
    };
    BLOCK_CYCLES + each * effort.instructions
}

/// How much longer work takes that goes round this many bytes.
fn missing(bytes: f64) -> f64 {
    1.0 + CACHES
        .iter()
        .map(|(size, cost)| cost * (1.0 - size / bytes.max(*size)))
        .sum::<f64>()
}

/// A reduction that adds to whole rows of totals. Its instructions are a block's cycles.
pub fn of_totals(kernel: &CellKernel) -> Effort {
    let (geometry, own) = (&kernel.geometry, kernel.stage_analysis.own());
    let terms = kernel
        .stage_analysis
        .reduction
        .as_ref()
        .map_or(1, |reduction| reduction.terms.len()) as f64;
    let (rows, at_once) = (
        geometry.cells_per_thread() as f64,
        kernel.terms_at_once() as f64,
    );
    let (last, bytes) = (
        geometry.axes.len() - 1,
        if own.has_doubles { 8.0 } else { 4.0 },
    );
    let row = geometry.axes[last].step as f64;
    let (mut effort, mut loads, mut chunk_bytes) = (Effort::default(), rows, 0.0);
    for operand in own
        .operands
        .iter()
        .filter(|operand| operand.global.is_some())
    {
        let along = |length: fn(&Axis) -> i64| {
            let followed = geometry
                .axes
                .iter()
                .zip(&operand.follows)
                .filter(|pair| *pair.1);
            followed.map(|pair| length(pair.0) as f64).product::<f64>()
        };
        let for_a_block = along(Axis::tile) * operand.repeats * operand.element.bytes() as f64;
        effort.cache_bytes += for_a_block * geometry.blocks() as f64;
        chunk_bytes += for_a_block * kernel.terms.tile as f64 / terms;
        if operand.follows[last] {
            loads +=
                along(|axis| axis.cells) * operand.reads.len() as f64 * operand.repeats * at_once
                    / terms;
            effort.memory_bytes += operand.global.as_ref().map_or(0.0, |global| global.bytes())
                * (1.0 + PREFETCH_BYTES / (row * bytes));
        }
    }
    let products = rows * at_once * arithmetic(own.work) / terms * 2.0 / 3.0;
    let each_vector = 1.0 + products / 2.0 + loads / 2.0 + rows / 2.0;
    let passes = geometry.threads() as f64 / row * terms / at_once;
    // Every chunk also brings the totals back to the first cache.
    let revisits = 1.0 + at_once / kernel.terms.tile as f64;
    effort.instructions = passes
        * (row * bytes / VECTOR_BYTES + ROW_VECTORS)
        * each_vector
        * revisits
        * missing(chunk_bytes + kernel.shared_bytes as f64);
    effort
}

/// An unrolled graph that is swept row by row. Its instructions are a block's cycles.
pub fn of_rows(kernel: &RowKernel) -> Effort {
    let (stages, axes) = (&kernel.unrolled.stages, &kernel.geometry.axes);
    let length = |(axis, needed): (&Axis, &Span)| {
        (axis.step + if axis.tiles > 1 { needed.len() - 1 } else { 0 }) as f64
    };
    let swept = |needed: &[Span]| axes.iter().zip(needed).map(length).product::<f64>();
    let row = axes[axes.len() - 1].step as f64;
    let (mut effort, mut cached) = (Effort::default(), kernel.shared_bytes() as f64);
    for sweep in &kernel.sweeps {
        for chore in &sweep.chores {
            let (Chore::Keep(number) | Chore::Store(number)) = *chore;
            let (stage, is_copy) = (
                &stages[number],
                *chore != Chore::Keep(number) && kernel.queues[number].is_some(),
            );
            let cycles = if is_copy {
                1.0
            } else {
                1.0 + (stage.work.reads / 2.0).max(arithmetic(stage.work) / 2.5)
            };
            let vectors = stage.element.bytes().max(4) as f64 / VECTOR_BYTES + ROW_VECTORS / row;
            effort.instructions += swept(&sweep.needed) * vectors * cycles;
        }
    }
    for (number, stage) in stages.iter().enumerate() {
        let bytes = stage.element.bytes() as f64;
        let moved = bytes + PREFETCH_BYTES / row;
        // A cache reads a line before it writes it.
        effort.memory_bytes += stage
            .store
            .as_ref()
            .map_or(0.0, |store| 2.0 * cells(&store.domain) * moved);
        if stage.is_load {
            effort.memory_bytes += swept(&stage.needed) * kernel.geometry.blocks() as f64 * moved;
            let inputs = stages
                .iter()
                .flat_map(|reader| &reader.inputs)
                .filter(|input| input.stage == number);
            let planes = inputs
                .map(|input| Span::point(input.offsets[0]))
                .reduce(Span::hull);
            cached += planes.map_or(1, Span::len) as f64 * swept(&stage.needed)
                / length((&axes[0], &stage.needed[0]))
                * bytes;
        }
    }
    effort.instructions *= missing(cached);
    effort
}
