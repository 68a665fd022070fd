//! The reference's answer for one array, while the error to allow in each cell is worked out.
//!
//! `runtime/tune-allowance.h` follows this file, and takes its constants from it.

use bytemuck::cast_slice;
use rayon::prelude::*;
use spaces::Argument;

use super::allowance::Allowance;
use super::arrays::PERTURBATION_UNITS;
use super::cell::{BLOCK_CELLS, BLOCKS_PER_TASK, Cell, blocks, cell_name, for_element, greater};
use super::data;
use super::expected::Expected;
use super::rounding::{Author, Rounding};
use crate::Coverage;
use crate::host::memory::Buffer;

/// The errors in a perturbed run may happen to cancel in one cell. So it may take the allowance of a
/// neighbour, up to this many times its own,
pub const OWN_MARGIN: f64 = 256.0;
/// or up to this many times the median of its block. The bounds keep a jump from excusing other cells.
pub const MEDIAN_MARGIN: f64 = 4.0;
/// A cell is open if it may be off by this share of its array's largest value.
pub const OPEN: f64 = 0.01;
/// It is at a pole if it also moves by this share of itself.
pub const POLE: f64 = 0.25;
/// In an array that may have poles, the largest value is that of the blocks at this quantile.
pub const PEAK_QUANTILE: f64 = 0.99;
/// Errors below this many units of rounding a step, of the largest value about, have not been magnified.
pub const CALM_UNITS: f64 = 64.0;
/// A run is too sensitive to check if more than one cell in this many has.
pub const CELLS_PER_RESTLESS: usize = 1000;

/// How allowances follow from what is known.
#[derive(Clone, Copy)]
pub struct Rule {
    /// A share of each computed value.
    pub relative: f64,
    /// A share of the values nearby.
    pub nearby: f64,
    /// A share of the cell's own value, or of twice its block's median if that is more, which no neighbour widens.
    pub coarse: f64,
    pub absolute: f64,
    /// A multiple of how far the cell was seen to move.
    pub margin: f64,
    /// A cell that moves by more than this share of itself may hold anything.
    pub chaos: Option<f64>,
}

impl Rule {
    /// For a program whose perturbed runs are observed.
    pub fn derived(rounding: &Rounding, steps: u64, sums_are_exact: bool) -> Self {
        Self {
            relative: rounding.relative(steps, sums_are_exact),
            nearby: 0.0,
            coarse: 0.0,
            absolute: rounding.absolute(steps),
            margin: rounding.response_margin(),
            chaos: None,
        }
    }

    /// The user's tolerance replaces all that we work out.
    pub fn tolerance(relative: f64) -> Self {
        Self {
            relative: 0.0,
            nearby: relative,
            coarse: 0.0,
            absolute: 0.0,
            margin: 0.0,
            chaos: None,
        }
    }
}

/// What one block of the answer holds.
#[derive(Clone, Copy, Default)]
struct Survey {
    /// A bit for each cell that the program changed.
    computed: u32,
    /// Those of them that are NaN, and that are infinite.
    nans: u32,
    infinities: u32,
    /// The largest of the others.
    peak: f64,
}

pub struct Draft {
    pub argument: Argument,
    pub rounding: Rounding,
    pub cells: Buffer,
    surveys: Vec<Survey>,
    /// The most that each cell has moved.
    responses: Vec<Allowance>,
    /// The largest computed value, poles apart.
    pub peak: f64,
    /// The median of the blocks' largest values.
    pub median: f64,
    /// Where in the array its cells start, if they are only a piece of it.
    first: usize,
}

impl Draft {
    /// `level` is the number of cells in one time level, of which `initial` may have several.
    pub fn new(
        argument: &Argument,
        rounding: Rounding,
        level: usize,
        cells: Buffer,
        initial: &[u8],
    ) -> Self {
        let surveys = for_element!(argument.element, surveys(&cells, initial, level));
        let peaks = surveys.iter().map(|survey| survey.peak);
        let mut peaks = Vec::from_iter(peaks.filter(|peak| *peak > 0.0));
        let mut quantile = |share: f64| match peaks.len().checked_sub(1) {
            Some(last) => {
                let place = (share * last as f64).ceil() as usize;
                *peaks.select_nth_unstable_by(place, f64::total_cmp).1
            }
            None => 0.0,
        };
        Self {
            peak: quantile(if rounding.has_poles {
                PEAK_QUANTILE
            } else {
                1.0
            }),
            median: quantile(0.5),
            responses: vec![Allowance::default(); cells.len() / argument.element.bytes()],
            first: 0,
            argument: argument.clone(),
            rounding,
            cells,
            surveys,
        }
    }

    pub fn starting_at(self, first: usize) -> Self {
        Self { first, ..self }
    }

    /// The first computed cell that is NaN or, if they count, infinite.
    pub fn first_non_finite(&self, infinities_count: bool) -> Option<String> {
        let first = self.surveys.iter().enumerate().find_map(|(block, survey)| {
            let cells = survey.nans
                | if infinities_count {
                    survey.infinities
                } else {
                    0
                };
            (cells != 0).then(|| block * BLOCK_CELLS + cells.trailing_zeros() as usize)
        });
        Some(cell_name(&self.argument, self.first + first?))
    }

    /// The start of the first block with a finite computed value above a limit.
    pub fn first_above(&self, limit: f64) -> Option<String> {
        let block = self.surveys.iter().position(|survey| survey.peak > limit)?;
        Some(cell_name(&self.argument, self.first + block * BLOCK_CELLS))
    }

    /// How many computed cells are NaN, if most are. They match whatever went wrong before.
    pub fn flooded_cells(&self) -> usize {
        let count = |bits: fn(&Survey) -> u32| -> usize {
            let counts = self
                .surveys
                .iter()
                .map(|survey| bits(survey).count_ones() as usize);
            counts.sum()
        };
        let nans = count(|survey| survey.nans);
        if 2 * nans > count(|survey| survey.computed) {
            nans
        } else {
            0
        }
    }

    /// Learns from an answer that may be as right as the reference's. If its inputs `were_perturbed`,
    /// a cell that it has only kept has moved too, and that does not count.
    pub fn observe(&mut self, other: &[u8], were_perturbed: bool) {
        fn observe<T: Cell>(draft: &mut Draft, other: &[u8], were_perturbed: bool) {
            let perturbation = 2.0 * PERTURBATION_UNITS * draft.rounding.epsilon();
            let responses = draft.responses.par_chunks_mut(BLOCK_CELLS);
            let answers = blocks::<T>(&draft.cells).zip(blocks::<T>(other));
            let all = answers.zip(responses).zip(&draft.surveys);
            all.for_each(|(((right, other), responses), survey)| {
                for (place, response) in responses.iter_mut().enumerate() {
                    let moved = right[place].distance(other[place]);
                    let exceeds_perturbation = || moved > perturbation * right[place].value().abs();
                    if !were_perturbed
                        || survey.computed >> place & 1 == 1
                        || exceeds_perturbation()
                    {
                        *response = Allowance::at_least(moved).max(*response);
                    }
                }
            });
        }
        for_element!(self.argument.element, observe(self, other, were_perturbed));
    }

    pub fn has_moved(&self) -> bool {
        self.responses
            .par_iter()
            .any(|response| response.error() > 0.0)
    }

    /// Whether rounding errors leave the values recognisable. `largest` is the largest value in any array.
    pub fn is_calm(&self, steps: u64, largest: f64) -> bool {
        self.restless_cells(steps, largest) <= 1 + self.responses.len() / CELLS_PER_RESTLESS
    }

    /// How many they do not.
    pub fn restless_cells(&self, steps: u64, largest: f64) -> usize {
        let usual = CALM_UNITS * self.rounding.epsilon() * steps as f64 * largest;
        let limit = usual.max(OPEN * self.peak);
        let restless = self
            .responses
            .par_iter()
            .filter(|moved| moved.error() > limit);
        restless.count() + self.flooded_cells()
    }

    /// Settles the allowances.
    pub fn finish(mut self, rule: Rule) -> Expected {
        let mut allowances = std::mem::take(&mut self.responses);
        let (mut widest, mut open) = (0.0, 0);
        // An original may have computed cells that came out as they were, and those have allowances too.
        if self.peak == 0.0 && self.rounding.author == Author::Translator {
            let (least, most) = data::range(&self.argument, &self.cells);
            self.peak = most.max(-least);
        }
        if !self.rounding.is_exact() {
            (widest, open) =
                for_element!(self.argument.element, settle(&self, rule, &mut allowances));
        }
        let coverage = Coverage {
            allowance: if self.peak > 0.0 {
                widest / self.peak
            } else {
                0.0
            },
            cells: allowances.len() as u64,
            open_cells: (open + self.flooded_cells()) as u64,
            ..Coverage::default()
        };
        Expected::new(self.argument, self.cells, allowances, coverage)
    }
}

/// A cell that equals its old value, or the newest level's, is taken not to have been computed.
fn surveys<T: Cell>(cells: &[u8], initial: &[u8], level: usize) -> Vec<Survey> {
    let initial: &[T] = cast_slice(initial);
    let newest = &initial[initial.len() - level..];
    let survey = |(block, cells): (usize, &[T])| {
        let (first, mut survey) = (block * BLOCK_CELLS, Survey::default());
        let kept = initial[first..]
            .iter()
            .zip(newest[first % level..].iter().chain(newest.iter().cycle()));
        for (place, (cell, (old, latest))) in cells.iter().zip(kept).enumerate() {
            let is_computed = (cell.distance(*old) != 0.0) & (cell.distance(*latest) != 0.0);
            let size = if is_computed { cell.value().abs() } else { 0.0 };
            survey.computed |= u32::from(is_computed) << place;
            survey.nans |= u32::from(size.is_nan()) << place;
            survey.infinities |= u32::from(size.is_infinite()) << place;
            survey.peak = greater(survey.peak, if size.is_finite() { size } else { 0.0 });
        }
        survey
    };
    blocks::<T>(cells).enumerate().map(survey).collect()
}

/// Of the finite cells that are not zero.
fn median_size<T: Cell>(cells: &[T]) -> f64 {
    let sizes = cells.iter().map(|cell| cell.value().abs());
    let mut sizes = Vec::from_iter(sizes.filter(|size| *size > 0.0 && size.is_finite()));
    sizes.sort_by(f64::total_cmp);
    sizes.get(sizes.len() / 2).copied().unwrap_or(0.0)
}

/// Turns each cell's response into its allowance. Gives the widest of a cell that is not open, and how many are.
fn settle<T: Cell>(draft: &Draft, rule: Rule, responses: &mut [Allowance]) -> (f64, usize) {
    let (is_float, has_poles) = (draft.argument.element.is_float(), draft.rounding.has_poles);
    let open = OPEN * draft.peak;
    let settle_block = |((cells, responses), survey): ((&[T], &mut [Allowance]), &Survey)| {
        for (place, (cell, response)) in cells.iter().zip(&mut *responses).enumerate() {
            let (size, moved) = (cell.value().abs(), response.error());
            let counts = survey.computed >> place & 1 == 1 && size.is_finite();
            *response = Allowance::at_least(match is_float {
                _ if has_poles && moved > open.max(POLE * size) && is_float => f64::INFINITY,
                true if rule.chaos.is_some_and(|chaos| moved > chaos * size) => f64::INFINITY,
                _ if moved == 0.0 && !counts => 0.0,
                true => rule.relative * if counts { size } else { 0.0 } + rule.margin * moved,
                false => moved,
            });
        }
        if is_float {
            share(responses);
        }
        let least = rule.nearby * survey.peak.max(draft.median) + rule.absolute;
        let typical = if rule.coarse > 0.0 {
            2.0 * median_size(cells)
        } else {
            0.0
        };
        let mut found = (0.0, 0);
        for (cell, allowance) in cells.iter().zip(responses) {
            let size = cell.value().abs();
            let own = if size.is_finite() {
                size.max(typical)
            } else {
                0.0
            };
            let least = Allowance::at_least(least + rule.coarse * own);
            *allowance = least.max(*allowance);
            let error = allowance.error();
            match *allowance > least && error > open.max(OPEN * size) {
                true => found.1 += 1,
                false => found.0 = greater(found.0, error * (draft.peak / size).min(1.0)),
            }
        }
        found
    };
    let responses = responses
        .par_chunks_mut(BLOCK_CELLS)
        .with_min_len(BLOCKS_PER_TASK);
    blocks::<T>(&draft.cells)
        .zip(responses)
        .zip(&draft.surveys)
        .map(settle_block)
        .reduce(|| (0.0, 0), |a, b| (a.0.max(b.0), a.1 + b.1))
}

fn share(block: &mut [Allowance]) {
    let mut sorted = [Allowance::default(); BLOCK_CELLS];
    let sorted = &mut sorted[..block.len()];
    sorted.copy_from_slice(block);
    let median = *sorted.select_nth_unstable((block.len() - 1) / 2).1;
    let widest = block.iter().copied().fold(median, Allowance::max);
    for own in block {
        let bound = greater(OWN_MARGIN * own.error(), MEDIAN_MARGIN * median.error());
        *own = widest.min(Allowance::at_least(bound));
    }
}
