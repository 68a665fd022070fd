//! The order in which a register block goes through the cells that it reads.

use std::collections::BTreeSet;

use spaces::program::BinaryOp;

use super::{Dag, Id, Node, Var};

/// An order of offsets from a block's first cell.
#[derive(Clone, Debug, PartialEq)]
pub struct Traversal {
    /// The slowest first.
    axes: Vec<usize>,
    lanes: i64,
}

impl Traversal {
    /// As the cells lie in memory.
    pub const IN_MEMORY: Self = Self {
        axes: Vec::new(),
        lanes: 1,
    };

    /// For more weights than registers: the axis with the most copies moves fastest, so that a few
    /// weights serve all the copies and are then done with.
    pub fn by_weights(block: &[i64], lanes: i64) -> Self {
        let mut axes: Vec<usize> = (0..block.len()).collect();
        axes.sort_by_key(|axis| {
            if axis + 1 == block.len() {
                1
            } else {
                block[*axis]
            }
        });
        Self { axes, lanes }
    }

    /// Sorts as the traversal goes.
    pub(super) fn key(&self, offsets: &[i64]) -> Vec<i64> {
        let Some((along_row, _)) = offsets
            .split_last()
            .filter(|_| offsets.len() == self.axes.len())
        else {
            return offsets.to_vec();
        };
        // Vectors side by side take the same weight at the same offset from each.
        let in_vector = (along_row + self.lanes / 2).rem_euclid(self.lanes);
        let place = |axis: &usize| {
            if axis + 1 == offsets.len() {
                in_vector
            } else {
                offsets[*axis]
            }
        };
        self.axes.iter().map(place).chain([*along_row]).collect()
    }
}

/// How many distinct factors are the same along a row, and multiply something that is not.
pub fn weights(dag: &Dag, roots: &[Id], along_row: Var) -> usize {
    let weight = |id: Id| match *dag.node(id) {
        Node::Binary(BinaryOp::Mul, a, b)
            if dag.ty(id).is_float() && dag.depends(id, along_row) =>
        {
            [a, b].into_iter().find(|x| !dag.depends(*x, along_row))
        }
        _ => None,
    };
    BTreeSet::from_iter(dag.reachable(roots).into_iter().filter_map(weight)).len()
}
