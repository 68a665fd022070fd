//! The right contents of one array, and how far each block of it may stray.
//!
//! The allowance is local, so that a hot border or a pole loosens the check only near itself.

use bytemuck::cast_slice;
use rayon::prelude::*;
use spaces::Argument;

use super::Rounding;
use super::cell::{Cell, for_element};
use crate::memory::{Buffer, CHUNK_BYTES};

/// Cells share an allowance in blocks of this size, which costs a sixteenth of their memory.
const BLOCK_BYTES: usize = 128;
const BLOCKS_PER_TASK: usize = CHUNK_BYTES / BLOCK_BYTES;
/// A cell has jumped if nudged inputs move it by this share of the values nearby.
const JUMP: f64 = 0.01;
/// Truncated integers may be off by one, unless they are so small that this would hide anything.
const SMALL_INTEGERS: f64 = 8.0;

/// What one written array should hold.
pub(super) struct Expected {
    argument: Argument,
    contents: Contents,
    /// The error allowed in each block.
    allowances: Vec<f64>,
    /// How many cells, or sums, may be further off than that.
    outliers: usize,
}

/// The same, for a job that makes the comparison itself.
pub struct Wanted<'a> {
    pub cells: &'a [u8],
    /// One for each block of 128 bytes, as `tune-job.c` expects.
    pub allowances: &'a [f64],
    pub outliers: usize,
}

enum Contents {
    Cells(Buffer),
    /// One weighted sum for each block.
    Sums(Vec<f64>),
}

/// The reference's answer, while its allowances are being worked out.
pub(super) struct Draft<'a> {
    pub argument: &'a Argument,
    pub rounding: &'a Rounding,
    pub cells: Buffer,
    /// The number of cells in one time level.
    level: usize,
    /// For each block, the size of the computed values nearby.
    scales: Vec<f64>,
    /// For each block, the most that nudged inputs moved a cell.
    responses: Vec<f64>,
    /// The most cells that jumped in one run.
    pub jumped: usize,
}

impl<'a> Draft<'a> {
    pub fn new(
        argument: &'a Argument,
        rounding: &'a Rounding,
        level: usize,
        cells: Buffer,
        initial: &Buffer,
    ) -> Self {
        let mut draft = Self {
            argument,
            rounding,
            cells,
            level,
            scales: Vec::new(),
            responses: Vec::new(),
            jumped: 0,
        };
        let mut scales = for_element!(argument.element, magnitudes(&draft, initial));
        // A block of values that happen to be near zero has the errors of its neighbours.
        let mut computed: Vec<f64> = scales
            .iter()
            .copied()
            .filter(|&scale| scale > 0.0)
            .collect();
        if !computed.is_empty() {
            let middle = computed.len() / 2;
            let median = *computed.select_nth_unstable_by(middle, f64::total_cmp).1;
            scales
                .iter_mut()
                .for_each(|scale| *scale = scale.max(median));
        }
        draft.responses = vec![0.0; scales.len()];
        draft.scales = scales;
        draft
    }

    /// The largest computed value that is finite.
    pub fn peak(&self) -> f64 {
        self.scales.iter().copied().fold(0.0, f64::max)
    }

    /// The first cell with a value of some kind.
    pub fn find(&self, wanted: impl Fn(f64) -> bool + Sync) -> Option<String> {
        let index = for_element!(self.argument.element, position(&self.cells, &wanted))?;
        Some(cell_name(self.argument, index))
    }

    /// Learns from the answer to nudged inputs.
    pub fn observe(&mut self, nudged: &Buffer, initial: &Buffer) {
        let moves = for_element!(self.argument.element, moves(self, nudged, initial));
        self.jumped = self
            .jumped
            .max(moves.iter().map(|&(_, jumped)| jumped as usize).sum());
        for (response, (moved, _)) in self.responses.iter_mut().zip(moves) {
            *response = response.max(moved);
        }
    }

    /// Settles the allowances. A `tolerance` from the user replaces all that we worked out.
    pub fn finish(self, steps: u64, tolerance: Option<f64>) -> Expected {
        let rounding = self.rounding;
        let (relative, absolute) = (rounding.relative(steps), rounding.absolute(steps));
        let allowance = |(&scale, &response): (&f64, &f64)| match tolerance {
            _ if rounding.is_exact() => 0.0,
            Some(tolerance) => tolerance * scale,
            None => {
                let truncation = !self.argument.element.is_float() && scale >= SMALL_INTEGERS;
                let derived = relative * scale + absolute + f64::from(truncation);
                // A jump says nothing of how well the cells around it are computed.
                let margin = if response > JUMP * scale && rounding.is_rough() {
                    2.0
                } else {
                    rounding.nudge_margin()
                };
                derived + margin * response
            }
        };
        let jumps = if rounding.is_rough() {
            self.jumped / 2
        } else {
            0
        };
        Expected {
            argument: self.argument.clone(),
            allowances: self
                .scales
                .par_iter()
                .zip(&self.responses)
                .with_min_len(BLOCKS_PER_TASK)
                .map(allowance)
                .collect(),
            outliers: tolerance.map_or(rounding.outliers(self.argument.cells()) + jumps, |_| 0),
            contents: Contents::Cells(self.cells),
        }
    }

    /// Maps each block, given its number, its cells, and for each whether the program changed it.
    fn map_blocks<T: Cell, R: Send>(
        &self,
        initial: &Buffer,
        each: impl Fn(usize, &[T], &[bool]) -> R + Sync,
    ) -> Vec<R> {
        let initial: &[T] = cast_slice(initial);
        let newest = &initial[initial.len() - self.level..];
        let map = |(block, cells): (usize, &[T])| {
            let first = block * BLOCK_BYTES / size_of::<T>();
            let mut computed = [true; BLOCK_BYTES];
            let mut exclude = |kept: &[T]| {
                for ((computed, cell), kept) in computed.iter_mut().zip(cells).zip(kept) {
                    *computed &= cell != kept;
                }
            };
            exclude(&initial[first..]);
            let in_level = first % self.level;
            if in_level + cells.len() <= self.level {
                exclude(&newest[in_level..]);
            } else {
                let wrapped = (first..first + cells.len()).map(|index| newest[index % self.level]);
                exclude(&Vec::from_iter(wrapped));
            }
            each(block, cells, &computed)
        };
        blocks::<T>(&self.cells).enumerate().map(map).collect()
    }
}

impl Expected {
    /// Keeps a sixteenth of the memory, and still notices any gross error.
    pub fn condense(mut self) -> Self {
        if let Contents::Cells(cells) = &self.contents {
            self.contents = Contents::Sums(for_element!(self.argument.element, sums(cells)));
        }
        // Float errors partly cancel in a sum. Truncations may all lean one way.
        let growth = if self.argument.element.is_float() {
            16.0
        } else {
            2.0 * BLOCK_BYTES as f64
        };
        self.allowances
            .iter_mut()
            .for_each(|allowance| *allowance *= growth);
        self
    }

    /// `None` once it has been condensed.
    pub fn wanted(&self) -> Option<Wanted<'_>> {
        let Contents::Cells(cells) = &self.contents else {
            return None;
        };
        Some(Wanted {
            cells,
            allowances: &self.allowances,
            outliers: self.outliers,
        })
    }

    /// Accepts at least this error everywhere.
    pub fn allowing(mut self, error: f64) -> Self {
        self.allowances
            .iter_mut()
            .for_each(|allowance| *allowance = allowance.max(error));
        self
    }

    /// Says how an answer is wrong.
    pub fn compare(&self, got: &Buffer) -> Result<(), String> {
        match &self.contents {
            Contents::Cells(want) => {
                for_element!(self.argument.element, compare_cells(self, got, want))
            }
            Contents::Sums(want) => {
                self.compare_sums(&for_element!(self.argument.element, sums(got)), want)
            }
        }
    }

    fn compare_sums(&self, got: &[f64], want: &[f64]) -> Result<(), String> {
        let errors = (0..want.len()).map(|block| (block, got[block].distance(want[block])));
        let misses =
            errors.filter_map(|(block, error)| Misses::of(block, error, self.allowances[block]));
        let Some(misses) = misses
            .reduce(Misses::merge)
            .filter(|misses| misses.exceed(self.outliers))
        else {
            return Ok(());
        };
        let start = cell_name(
            &self.argument,
            misses.first * BLOCK_BYTES / self.argument.element.bytes(),
        );
        Err(format!(
            "{} blocks of {BLOCK_BYTES} bytes are wrong, the first starting at {start}",
            misses.count
        ))
    }
}

/// Cells that are further off than allowed.
struct Misses {
    count: usize,
    first: usize,
    all_finite: bool,
}

impl Misses {
    fn of(index: usize, error: f64, allowance: f64) -> Option<Self> {
        (error > allowance || error.is_nan()).then(|| Self {
            count: 1,
            first: index,
            all_finite: error.is_finite(),
        })
    }

    fn merge(self, other: Self) -> Self {
        Self {
            count: self.count + other.count,
            first: self.first.min(other.first),
            all_finite: self.all_finite && other.all_finite,
        }
    }

    fn exceed(&self, outliers: usize) -> bool {
        self.count > outliers || !self.all_finite
    }
}

fn blocks<T: Cell>(bytes: &[u8]) -> impl IndexedParallelIterator<Item = &[T]> {
    cast_slice(bytes)
        .par_chunks(BLOCK_BYTES / size_of::<T>())
        .with_min_len(BLOCKS_PER_TASK)
}

fn position<T: Cell>(bytes: &[u8], wanted: &(impl Fn(f64) -> bool + Sync)) -> Option<usize> {
    let is_wanted = |cell: &T| wanted(cell.value());
    // Without an early exit, the loop over a block vectorises.
    let block = blocks::<T>(bytes)
        .position_first(|cells| cells.iter().fold(false, |any, cell| any | is_wanted(cell)))?;
    let first = block * BLOCK_BYTES / size_of::<T>();
    Some(first + cast_slice(bytes)[first..].iter().position(is_wanted)?)
}

/// A size that is finite and counts, or else zero.
fn counted(size: f64, counts: bool) -> f64 {
    if counts & (size < f64::INFINITY) {
        size
    } else {
        0.0
    }
}

/// The greater of two sizes, without the care for NaN that makes `max` slow.
fn greater(most: f64, size: f64) -> f64 {
    if size > most { size } else { most }
}

fn magnitudes<T: Cell>(draft: &Draft, initial: &Buffer) -> Vec<f64> {
    draft.map_blocks::<T, _>(initial, |_, cells, computed| {
        let size = |(cell, computed): (&T, &bool)| counted(cell.value().abs(), *computed);
        cells.iter().zip(computed).map(size).fold(0.0, greater)
    })
}

/// For each block, the most that a cell moved and the number that jumped.
fn moves<T: Cell>(draft: &Draft, nudged: &Buffer, initial: &Buffer) -> Vec<(f64, u32)> {
    let nudged: &[T] = cast_slice(nudged);
    let least_jump = if draft.argument.element.is_float() {
        0.0
    } else {
        1.0
    };
    draft.map_blocks::<T, _>(initial, |block, cells, computed| {
        let scale = draft.scales[block];
        let jump = if scale < SMALL_INTEGERS {
            JUMP * scale
        } else {
            (JUMP * scale).max(least_jump)
        };
        let pairs = cells
            .iter()
            .zip(&nudged[block * BLOCK_BYTES / size_of::<T>()..]);
        pairs
            .zip(computed)
            .map(|((cell, nudged), computed)| counted(cell.distance(*nudged), *computed))
            .fold((0.0, 0), |(most, jumped), distance| {
                (greater(most, distance), jumped + u32::from(distance > jump))
            })
    })
}

/// The weights tell cells that have changed places.
fn sums<T: Cell>(bytes: &[u8]) -> Vec<f64> {
    let weights: [f64; BLOCK_BYTES] =
        std::array::from_fn(|place| 1.0 + (place * size_of::<T>()) as f64 / BLOCK_BYTES as f64);
    let sum = |cells: &[T]| {
        cells
            .iter()
            .zip(&weights)
            .map(|(cell, weight)| weight * cell.value())
            .sum::<f64>()
    };
    blocks::<T>(bytes).map(sum).collect()
}

fn compare_cells<T: Cell>(expected: &Expected, got: &[u8], want: &[u8]) -> Result<(), String> {
    let length = BLOCK_BYTES / size_of::<T>();
    let misses = blocks::<T>(got)
        .zip(blocks::<T>(want))
        .enumerate()
        .filter_map(|(block, (got, want))| {
            let allowance = expected.allowances[block];
            let errors = || got.iter().zip(want).map(|(got, &want)| got.distance(want));
            // Without an early exit, this loop vectorises.
            if errors().fold(true, |fine, error| fine & (error <= allowance)) {
                return None;
            }
            let numbered = (block * length..).zip(errors());
            numbered
                .filter_map(|(index, error)| Misses::of(index, error, allowance))
                .reduce(Misses::merge)
        });
    let Some(misses) = misses
        .reduce_with(Misses::merge)
        .filter(|misses| misses.exceed(expected.outliers))
    else {
        return Ok(());
    };
    let [got, want] = [got, want].map(|bytes| cast_slice::<u8, T>(bytes)[misses.first]);
    Err(format!(
        "{} of {} cells are wrong; {} is {got} and should be {want} ± {:.1e}",
        misses.count,
        expected.argument.cells(),
        cell_name(&expected.argument, misses.first),
        expected.allowances[misses.first / length],
    ))
}

/// Such as `u[3, 0, 7]`.
pub(super) fn cell_name(argument: &Argument, mut index: usize) -> String {
    let mut subscripts = vec![0; argument.shape.len()];
    for (subscript, extent) in subscripts.iter_mut().zip(&argument.shape).rev() {
        (*subscript, index) = (index % extent, index / extent);
    }
    format!("{}{subscripts:?}", argument.name)
}
