//! What is known of the variables at one place in the function.

use std::collections::{BTreeMap, BTreeSet};

use crate::lowering::build::same;
use crate::lowering::ranges::Linear;
use crate::program::{Expr, Source};

/// What a pointer points into.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Base {
    Null,
    /// Memory from an earlier round of a loop, whose place the next round takes.
    Stale,
    Cells(Source),
    /// A scalar, or the members of a struct or of an array of pointers.
    Variables {
        first: usize,
        count: usize,
    },
}

/// What is known of one variable. A pointer's number is its offset in cells.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Known {
    /// A steady expression that it equals.
    pub value: Option<Expr>,
    /// How much it has grown since the innermost loop's round began.
    pub moved: Option<i64>,
    /// All that a pointer may point into.
    pub bases: BTreeSet<Base>,
}

#[derive(Clone, Debug, Default)]
pub struct State {
    /// The variables in scope, by number.
    pub known: BTreeMap<usize, Known>,
    /// Sums that are at least 0.
    pub facts: Vec<Linear>,
    /// Whether no path leads here.
    pub is_dead: bool,
}

impl State {
    pub fn dead() -> Self {
        Self {
            is_dead: true,
            ..Self::default()
        }
    }

    /// Keeps what also holds on another path to the same place.
    pub fn merge(&mut self, other: Self) {
        if self.is_dead {
            *self = other;
        } else if !other.is_dead {
            self.facts.retain(|fact| other.facts.contains(fact));
            self.known.retain(|variable, known| {
                let Some(theirs) = other.known.get(variable) else {
                    return false;
                };
                known
                    .value
                    .take_if(|value| !theirs.value.as_ref().is_some_and(|it| same(value, it)));
                known.moved.take_if(|moved| theirs.moved != Some(*moved));
                known.bases.extend(&theirs.bases);
                true
            });
        }
    }
}
