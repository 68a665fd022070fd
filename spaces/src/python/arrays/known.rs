//! What is known of the contents of buffers, until something is stored to them.

use std::collections::{BTreeMap, BTreeSet};

use super::Array;
use crate::program::{Expr, Source};

#[derive(Clone, Default)]
pub struct Known {
    /// By buffer: its cells, in terms of its subscripts and of what it was computed from.
    pub formulas: BTreeMap<usize, Expr>,
    /// By buffer: the table that it is a copy of.
    pub constants: BTreeMap<usize, Source>,
    /// The masks that have been applied, each by the buffer of its copy.
    pub selections: BTreeMap<usize, Selection>,
    /// By buffer, for one that holds what a mask selects: that mask's key, and the same values where they stood.
    pub scattered: BTreeMap<usize, (usize, Array)>,
}

/// The cells that a mask picks.
#[derive(Clone)]
pub struct Selection {
    /// A copy, which nothing changes.
    pub mask: Array,
    /// What another mask of this shape has to be in order to pick the same. `None` once that has changed.
    pub formula: Option<Expr>,
    /// For each axis, the subscripts of the cells that it picks.
    pub positions: Vec<Array>,
}

impl Known {
    /// Hears of a store to a buffer, whose cells are in `sources`.
    pub fn changed(&mut self, buffer: usize, sources: &BTreeSet<Source>) {
        let reads = |expr: &Expr| crate::lowering::build::reads(expr, &|it| sources.contains(&it));
        self.formulas
            .retain(|own, formula| *own != buffer && !reads(formula));
        self.constants.remove(&buffer);
        self.scattered.remove(&buffer);
        for selection in self.selections.values_mut() {
            selection.formula.take_if(|formula| reads(formula));
        }
    }

    /// Forgets what was learnt of this buffer and all later ones.
    pub fn forget_from(&mut self, first: usize) {
        self.formulas.split_off(&first);
        self.constants.split_off(&first);
        self.selections.split_off(&first);
        self.scattered.split_off(&first);
    }
}
