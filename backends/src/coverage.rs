//! How much a check shows.

use serde::{Deserialize, Serialize};

/// A check that leaves more than one cell in this many open is partial.
const CELLS_PER_OPEN_CELL: u64 = 1000;

/// What a candidate was compared in, and how closely.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Coverage {
    /// For a program with steps: how many the longest checked run took, and how many a timed run takes.
    pub steps: Option<(u64, u64)>,
    /// The most that a cell may be off, as a share of its array's largest value. Open cells do not count.
    pub allowance: f64,
    /// How many cells were compared in that run.
    pub cells: u64,
    /// How many of them rounding alone can change beyond recognition, as at a jump or a pole.
    pub open_cells: u64,
    /// The results that have no reference.
    pub unchecked: Vec<String>,
    /// Whether it also ran on data that hides no term of a long sum.
    pub exact_sums: bool,
}

impl Coverage {
    /// Whether it took in every step, every array and all but a few cells.
    pub fn is_full(&self) -> bool {
        self.steps.is_none_or(|(checked, all)| checked == all)
            && self.unchecked.is_empty()
            && self.open_cells <= self.cells / CELLS_PER_OPEN_CELL
    }

    /// Takes in one more array.
    pub(super) fn add(mut self, other: &Self) -> Self {
        self.allowance = self.allowance.max(other.allowance);
        self.cells += other.cells;
        self.open_cells += other.open_cells;
        self
    }
}
