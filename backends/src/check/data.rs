//! Data to check on besides the user's own, for faults that theirs would hide.

use rayon::prelude::*;
use spaces::{Argument, Input};

use super::cell::{Cell, for_element};
use crate::host::memory::CHUNK_BYTES;

/// Each chunk of so many cells has a stream of random numbers to itself.
const CHUNK_CELLS: usize = CHUNK_BYTES / 8;
/// The cells at each end of an array that are never left at zero, since loops go wrong at their ends.
pub const DENSE_ENDS: usize = 64;
/// With no more terms than this that are not zero, an `f32` sum of products of ones and twos is exact.
const EXACT_TERMS: f64 = (1 << 22) as f64;
/// With this few, one term shows in the sum even after it has been divided or had its root taken.
const TELLING_TERMS: f64 = 1024.0;
/// Up to this many, it does so anyway.
const TELLING_WITHOUT_ZEROS: f64 = (1 << 16) as f64;
/// A range of integers is narrow below this.
const FEW_INTEGERS: f64 = 16.0;
/// Results of no more cells than this are taken for totals.
const CELLS_OF_A_TOTAL: usize = 16;

/// What one array starts from.
#[derive(Clone, Debug, PartialEq)]
pub enum Fill {
    /// The data that it is tuned on.
    Given,
    /// Uniform from the one to the other.
    Uniform(f64, f64),
    /// The one or the other.
    Either(f64, f64),
    /// One value in the last cell, and another in the rest.
    Last { rest: f64, last: f64 },
    /// One or two `unit`s in a `share` of the cells, and zero in the rest.
    Small { unit: f64, signed: bool, share: f64 },
}

/// What every array starts from. Empty for the data that is tuned on.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct DataSet(pub(super) Vec<Fill>);

impl DataSet {
    /// Whether it is the data that is tuned on.
    pub fn is_given(&self) -> bool {
        self.0.iter().all(|fill| *fill == Fill::Given)
    }

    pub(super) fn fill(&self, place: usize) -> &Fill {
        self.0.get(place).unwrap_or(&Fill::Given)
    }

    /// Whether it is there to show each term of a sum.
    pub(super) fn is_exact(&self) -> bool {
        self.0.iter().any(|fill| matches!(fill, Fill::Small { .. }))
    }

    /// Random data in place of any that may be flat or mostly zero, where a cell that is read
    /// from the wrong place, or not computed, comes out right all the same.
    pub(super) fn varied(arguments: &[Argument], ranges: &[(f64, f64)]) -> Self {
        let fill = |(argument, &(least, most)): (&Argument, &(f64, f64))| {
            let is_drawn = matches!(
                argument.input,
                Input::Floats { .. } | Input::Integers { .. }
            );
            let is_scalar = argument.shape.is_empty();
            match least < most && is_drawn || is_scalar && least != 0.0 {
                true => Fill::Given,
                false => Fill::spanning(least, most),
            }
        };
        Self(arguments.iter().zip(ranges).map(fill).collect())
    }

    /// The same with more values for its integers, if some have so few that a wrong cell is often right by chance.
    pub(super) fn widened(&self, arguments: &[Argument]) -> Option<Self> {
        let fill = |(fill, argument): (&Fill, &Argument)| match *fill {
            Fill::Uniform(least, most)
                if !argument.element.is_float() && most - least < FEW_INTEGERS =>
            {
                Fill::Uniform(0.0, 100.0)
            }
            _ => fill.clone(),
        };
        Some(Self(self.0.iter().zip(arguments).map(fill).collect())).filter(|wide| wide != self)
    }

    /// Small whole numbers, for a program whose sums have this many terms.
    pub(super) fn exact(arguments: &[Argument], terms: f64) -> Vec<Self> {
        let set = |signed: bool, telling: f64| {
            let fill = |argument: &Argument| Fill::Small {
                unit: 1.0,
                signed: signed && argument.element.is_float(),
                share: (telling / terms).min(1.0),
            };
            Self(arguments.iter().map(fill).collect())
        };
        let sparse = (terms > TELLING_WITHOUT_ZEROS).then(|| set(false, TELLING_TERMS));
        [set(true, EXACT_TERMS)].into_iter().chain(sparse).collect()
    }

    /// The same for the user's code, which may rely on its data: only long arrays of random floats
    /// change, and they stay in their range unless a formula says what any value means. A sum to a few
    /// cells can make no use of its data, and gets signs.
    pub(super) fn exact_within(
        arguments: &[Argument],
        ranges: &[(f64, f64)],
        terms: f64,
        has_formula: bool,
    ) -> Self {
        let results = arguments.iter().filter(|argument| argument.written);
        let is_total = results.map(Argument::cells).sum::<usize>() <= CELLS_OF_A_TOTAL;
        let fill = |(argument, &(least, most)): (&Argument, &(f64, f64))| {
            let is_summed = argument.cells() as f64 >= terms && argument.element.is_float();
            let is_drawn = drawn_range(argument).is_some();
            let signed = is_total || least < 0.0 && least <= -most;
            let unit = match is_total {
                _ if argument.written || !is_summed => return Fill::Given,
                true => 1.0,
                false if is_drawn && has_formula => 1.0,
                false if is_drawn && least <= 0.0 && most > 0.0 => {
                    (most.log2().ceil() - 2.0).exp2()
                }
                false => return Fill::Given,
            };
            Fill::Small {
                unit,
                signed,
                share: (EXACT_TERMS / terms).min(1.0),
            }
        };
        Self(arguments.iter().zip(ranges).map(fill).collect())
    }

    /// The same with only this share of its small numbers left.
    pub(super) fn thinned(mut self, left: f64) -> Self {
        for fill in &mut self.0 {
            if let Fill::Small { share, .. } = fill {
                *share = left;
            }
        }
        self
    }

    /// Says which data a message is about.
    pub(super) fn phrase(&self) -> &'static str {
        match (self.is_given(), self.is_exact()) {
            (true, _) => "",
            (_, true) => "on data whose sums are exact, ",
            _ if self.0.iter().any(|fill| matches!(fill, Fill::Last { .. })) => {
                "on data whose last cells decide the result, "
            }
            _ => "on random data, ",
        }
    }
}

impl Fill {
    /// Uniform over a range, or near a single value.
    pub(super) fn spanning(least: f64, most: f64) -> Self {
        match least {
            _ if least < most => Self::Uniform(least, most),
            0.0 => Self::Uniform(0.0, 1.0),
            _ => Self::Uniform(least.min(least / 2.0), least.max(least / 2.0)),
        }
    }

    /// Overwrites an array, unless it is to have the given data. Arrays of one `seed` have their
    /// zeros in the same places, so that their products have no more.
    pub(super) fn write(&self, argument: &Argument, place: usize, seed: u64, bytes: &mut [u8]) {
        self.write_from(argument, place, seed, 0, bytes);
    }

    /// The same for the cells from `first` on, which is a multiple of [`CHUNK_CELLS`].
    pub(super) fn write_from(
        &self,
        argument: &Argument,
        place: usize,
        seed: u64,
        first: usize,
        bytes: &mut [u8],
    ) {
        if *self != Self::Given {
            let seeds = [seed << 48, seed << 48 | (1 + place as u64) << 32];
            for_element!(argument.element, write(self, seeds, argument, first, bytes));
        }
    }
}

/// Seeds that differ in a few bits would give streams that resemble each other.
pub fn stream(seed: u64) -> fastrand::Rng {
    let hash = blake3::hash(&seed.to_le_bytes());
    fastrand::Rng::with_seed(bytemuck::pod_read_unaligned(&hash.as_bytes()[..8]))
}

fn write<T: Cell>(
    fill: &Fill,
    seeds: [u64; 2],
    argument: &Argument,
    first: usize,
    bytes: &mut [u8],
) {
    let (is_float, length) = (argument.element.is_float(), argument.cells());
    let cells: &mut [T] = bytemuck::cast_slice_mut(bytes);
    let middle = DENSE_ENDS..length.saturating_sub(DENSE_ENDS);
    let chunks = cells.par_chunks_mut(CHUNK_CELLS).enumerate();
    chunks.for_each(|(number, chunk)| {
        let number = first / CHUNK_CELLS + number;
        let [mut shared, mut own] = seeds.map(|seed| stream(seed + number as u64));
        for (index, cell) in (number * CHUNK_CELLS..).zip(chunk) {
            *cell = T::of(match *fill {
                Fill::Uniform(least, most) if is_float => {
                    let share = own.f64();
                    least * (1.0 - share) + most * share
                }
                Fill::Uniform(least, most) => (least + own.f64() * (most - least + 1.0)).floor(),
                Fill::Small {
                    unit,
                    signed,
                    share,
                } => {
                    let is_zero = shared.f64() >= share && middle.contains(&index);
                    let multiple = [1.0, 2.0, -1.0, -2.0][own.usize(..if signed { 4 } else { 2 })];
                    if is_zero { 0.0 } else { multiple * unit }
                }
                Fill::Either(one, other) => [one, other][own.usize(..2)],
                Fill::Last { rest, last } => {
                    if index + 1 == length {
                        last
                    } else {
                        rest
                    }
                }
                Fill::Given => unreachable!("it is copied"),
            });
        }
    });
}

/// How many of an array's cells differ from the one before.
pub fn changes(argument: &Argument, bytes: &[u8]) -> usize {
    let cells = || bytes.chunks_exact(argument.element.bytes());
    cells().zip(cells().skip(1)).filter(|(a, b)| a != b).count()
}

pub fn has_non_finite(argument: &Argument, bytes: &[u8]) -> bool {
    fn among<T: Cell>(bytes: &[u8]) -> bool {
        let cells = bytemuck::cast_slice::<u8, T>(bytes);
        cells.par_iter().any(|cell| !cell.value().is_finite())
    }
    for_element!(argument.element, among(bytes))
}

/// The least and the greatest finite value of an array, or zeros if it has none.
pub fn range(argument: &Argument, bytes: &[u8]) -> (f64, f64) {
    fn of_cells<T: Cell>(bytes: &[u8]) -> Option<(f64, f64)> {
        let hull = |a: (f64, f64), b: (f64, f64)| (a.0.min(b.0), a.1.max(b.1));
        let values = bytemuck::cast_slice::<u8, T>(bytes)
            .par_iter()
            .map(|cell| cell.value());
        values
            .filter(|x| x.is_finite())
            .map(|x| (x, x))
            .reduce_with(hull)
    }
    drawn_range(argument)
        .or_else(|| for_element!(argument.element, of_cells(bytes)))
        .unwrap_or_default()
}

/// The same for an array that is drawn from a range.
pub fn drawn_range(argument: &Argument) -> Option<(f64, f64)> {
    match argument.input {
        Input::Floats { min, max } => Some((min, max)),
        Input::Integers { min, max } => Some((min as f64, max as f64)),
        _ => None,
    }
}
