//! A body's loops as the model sees them: their shape, and what one cell of a register block takes.

use super::Profile;
use super::mix::{Count, Mix};
use crate::analysis::Reduction;
use crate::graph::Body;
use crate::print::LONGEST_SHUFFLED;
use crate::targets::cpu::schedule::{Schedule, Tiling};
use crate::targets::cpu::shape::{Shape, Vectors};

/// How many rows at once the first-level prefetcher keeps up with.
pub const L1_STREAMS: f64 = 10.0;
/// Compilers prefer vectors no wider, and leave shorter rows scalar.
const COMPILER_VECTOR_BYTES: i64 = 32;
const SHORTEST_COMPILER_ROW: i64 = 16;

/// A body's loops, over boxes of given lengths.
pub(super) struct Loops<'a> {
    pub schedule: &'a Schedule<'a>,
    pub body: &'a Body,
    pub profile: &'a Profile,
    pub tiling: Tiling,
    pub shape: Shape,
    /// For each cell of a register block.
    pub mix: Mix,
    pub lengths: Vec<i64>,
    /// In a run.
    pub cells: f64,
}

impl<'a> Loops<'a> {
    pub fn new(schedule: &'a Schedule<'a>, body: &'a Body, lengths: Vec<i64>, cells: f64) -> Self {
        let (profile, tiling) = (schedule.fusion_plan.profile(body), schedule.tiling(body));
        let mut shape = Shape::of(schedule, &tiling, profile.traits);
        // A box that is thinner than a block is done a row at a time.
        if shape
            .block
            .iter()
            .zip(&lengths)
            .rev()
            .skip(1)
            .any(|(copies, length)| copies > length)
        {
            shape.block.fill(1);
            shape.is_folded = false;
        }
        let widest = lengths
            .iter()
            .zip(&body.computed)
            .map(|(length, span)| *length as f64 / span.len() as f64);
        let cells = cells
            * if profile.is_triangular {
                widest.fold(0.0, f64::max).midpoint(1.0)
            } else {
                1.0
            };
        let mix = profile.mix.blocked(&profile.pairs, &shape.block);
        Self {
            schedule,
            body,
            profile,
            tiling,
            shape,
            mix,
            lengths,
            cells,
        }
    }

    pub fn row(&self) -> f64 {
        *self.lengths.last().unwrap_or(&1) as f64 * self.planes()
    }

    /// The rows in a register block.
    pub fn rows(&self) -> f64 {
        self.shape.block.iter().rev().skip(1).product::<i64>() as f64 / self.planes()
    }

    pub fn copies(&self) -> f64 {
        self.shape.block.iter().product::<i64>() as f64 / self.planes()
    }

    /// In one vector.
    pub fn planes(&self) -> f64 {
        1.0 + f64::from(self.shape.is_folded)
    }

    pub fn interleaving(&self) -> i64 {
        if self.schedule.is_padded {
            1
        } else {
            self.profile.interleaving
        }
    }

    /// How its vectors are made, and the cells or terms in one.
    pub fn vectors(&self) -> (Vectors, f64) {
        let (mix, widest) = (&self.mix, self.schedule.machine().vector_bytes as i64);
        let is_beyond_compilers = mix[Count::Call] + mix[Count::LaneByLane] + mix[Count::Gather]
            > 0.0
            || self.interleaving() > LONGEST_SHUFFLED
            || self.row() < SHORTEST_COMPILER_ROW as f64;
        let lanes = match self.shape.vectors {
            Vectors::AlongRows(lanes) if self.row() >= lanes as f64 => lanes,
            Vectors::AlongReductions(lanes) => lanes,
            Vectors::Compiler if !is_beyond_compilers => {
                widest.min(COMPILER_VECTOR_BYTES) / self.profile.traits.bytes
            }
            _ => return (Vectors::None, 1.0),
        };
        (
            self.shape.vectors,
            lanes.min(widest / self.profile.traits.bytes) as f64,
        )
    }

    pub fn reduction(&self) -> Option<&Reduction> {
        let analysis = &self.schedule.variant.analysis;
        let reduction = analysis.groups[analysis.membership[self.body.statement]?]
            .reduction
            .as_ref();
        reduction.filter(|_| self.profile.terms > 1.0)
    }

    pub fn shares_operands(&self) -> bool {
        self.reduction()
            .is_some_and(|reduction| reduction.shares_operands)
    }

    pub fn fetches_ahead(&self) -> bool {
        self.schedule.fetch_ahead > 0
            && self.shape.lanes() > 1
            && !self.profile.traits.reduces
            && !self.shape.is_compact
    }

    /// The rows that a register block goes along at once.
    pub fn streams(&self) -> f64 {
        (self.mix[Count::Rows] + self.body.outputs.len() as f64) * self.rows()
    }

    pub fn is_crowded(&self) -> bool {
        self.shape.lanes() > 1
            && 2 * self.profile.weights > self.schedule.machine().vector_registers
    }

    /// The terms of a long reduction that are taken at a time.
    pub fn chunk(&self) -> Option<f64> {
        let terms = self.profile.terms;
        (terms > 1.0).then(|| (self.tiling.chunk as f64).min(terms))
    }

    /// For a sum down columns that it takes a few at a time: how many cells of each row it reads in one go.
    pub fn column_width(&self) -> Option<f64> {
        let chunk = self
            .chunk()
            .filter(|_| !self.shares_operands() && self.mix[Count::AcrossTerms] > 0.0)?;
        let block = (self.shape.block.last()? * self.shape.lanes()) as f64;
        let is_followed = chunk * self.profile.all_terms / self.profile.terms <= L1_STREAMS;
        let width = if is_followed {
            self.row()
        } else {
            block.min(self.row())
        };
        (width < self.body.computed.last()?.len() as f64).then_some(width)
    }
}
