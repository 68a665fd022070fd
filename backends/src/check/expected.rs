//! The right contents of one array, and comparing an answer with them.

use bytemuck::cast_slice;
use rayon::prelude::*;
use spaces::Argument;

use super::allowance::Allowance;
use super::cell::{BLOCK_CELLS, Cell, blocks, cell_name, for_element};
use crate::Coverage;
use crate::host::memory::Buffer;

/// What one written array should hold.
pub struct Expected {
    argument: Argument,
    contents: Contents,
    /// For each cell, or each sum.
    allowances: Vec<Allowance>,
    pub coverage: Coverage,
}

enum Contents {
    Cells(Buffer),
    /// One weighted sum for each block.
    Sums(Vec<f64>),
}

impl Expected {
    pub fn new(
        argument: Argument,
        cells: Buffer,
        allowances: Vec<Allowance>,
        coverage: Coverage,
    ) -> Self {
        Self {
            argument,
            contents: Contents::Cells(cells),
            allowances,
            coverage,
        }
    }

    /// Keeps a twentieth of the memory, and still notices a cell that is off by all its block's allowances.
    pub fn condense(mut self) -> Self {
        fn allowances<T: Cell>(cells: &[u8], own: &[Allowance]) -> Vec<Allowance> {
            let total = |(cells, own): (&[T], &[Allowance])| {
                let errors = weighted(own.iter().map(|allowance| allowance.error()));
                let size = weighted(cells.iter().map(|cell| cell.value().abs()));
                let rounding = BLOCK_CELLS as f64 * f64::EPSILON * size;
                Allowance::at_least(errors + if size.is_finite() { rounding } else { 0.0 })
            };
            let own = own.par_chunks(BLOCK_CELLS);
            blocks::<T>(cells).zip(own).map(total).collect()
        }
        if let Contents::Cells(cells) = &self.contents {
            let element = self.argument.element;
            self.allowances = for_element!(element, allowances(cells, &self.allowances));
            self.contents = Contents::Sums(for_element!(element, sums(cells)));
        }
        self
    }

    /// The cells and their allowances, as `tune-job.c` reads them. `None` once it has been condensed.
    pub fn bytes(&self) -> Option<[&[u8]; 2]> {
        match &self.contents {
            Contents::Cells(cells) => Some([cells, cast_slice(&self.allowances)]),
            Contents::Sums(_) => None,
        }
    }

    /// Says how an answer is wrong.
    pub fn compare(&self, got: &[u8]) -> Result<(), String> {
        let element = self.argument.element;
        match &self.contents {
            Contents::Cells(want) => for_element!(element, compare_cells(self, got, want)),
            Contents::Sums(want) => {
                let got = for_element!(element, sums(got));
                let found = misses::<f64>(cast_slice(&got), cast_slice(want), &self.allowances);
                found.map_or(Ok(()), |(count, first)| {
                    let start = cell_name(&self.argument, first * BLOCK_CELLS);
                    Err(format!(
                        "{count} blocks of {BLOCK_CELLS} cells are wrong, the first starting at {start}"
                    ))
                })
            }
        }
    }
}

/// The weights tell cells that have changed places.
fn weighted(values: impl Iterator<Item = f64>) -> f64 {
    let weights = (BLOCK_CELLS..).map(|place| place as f64 / BLOCK_CELLS as f64);
    values
        .zip(weights)
        .map(|(value, weight)| value * weight)
        .sum()
}

fn sums<T: Cell>(bytes: &[u8]) -> Vec<f64> {
    let sum = |cells: &[T]| weighted(cells.iter().map(|cell| cell.value()));
    blocks::<T>(bytes).map(sum).collect()
}

/// How many cells are further off than allowed, and the first of them.
fn misses<T: Cell>(got: &[u8], want: &[u8], allowances: &[Allowance]) -> Option<(usize, usize)> {
    let answers = blocks::<T>(got).zip(blocks::<T>(want));
    let all = answers.zip(allowances.par_chunks(BLOCK_CELLS)).enumerate();
    all.filter_map(|(block, ((got, want), allowances))| {
        let verdicts = || {
            let cells = got.iter().zip(want).zip(allowances);
            cells.map(|((got, want), allowance)| allowance.admits(got.distance(*want)))
        };
        // Without an early exit, this loop vectorises.
        if verdicts().fold(true, |all, is_right| all & is_right) {
            return None;
        }
        let first = verdicts().position(|is_right| !is_right)?;
        let count = verdicts().filter(|is_right| !is_right).count();
        Some((count, block * BLOCK_CELLS + first))
    })
    .reduce_with(|a, b| (a.0 + b.0, a.1.min(b.1)))
}

fn compare_cells<T: Cell>(expected: &Expected, got: &[u8], want: &[u8]) -> Result<(), String> {
    let Some((count, first)) = misses::<T>(got, want, &expected.allowances) else {
        return Ok(());
    };
    let [got, want] = [got, want].map(|bytes| cast_slice::<u8, T>(bytes)[first]);
    Err(format!(
        "{count} of {} cells are wrong; {} is {got} and should be {want} ± {:.1e}",
        expected.argument.cells(),
        cell_name(&expected.argument, first),
        expected.allowances[first].error(),
    ))
}
