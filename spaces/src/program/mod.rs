//! A checked `[program]`: names resolved, sizes and constants folded, every operation typed.

mod divisors;
mod dynamic;
mod expr;
mod extents;
mod guarded;
mod listing;
pub mod loops;
mod noise;
mod sites;
mod types;
pub mod walk;

use std::sync::Arc;

pub(crate) use divisors::dynamic_divisors;
pub use dynamic::{Dynamic, DynamicSize};
pub use expr::{BinaryOp, Expr, ExprKind, Reducer, Source, UnaryOp, Var};
pub use extents::first_escape;
pub use guarded::Guarded;
pub use noise::Noise;
pub use sites::{Midpoints, Site};
pub use types::{Element, Type};

/// The mathematics of one problem.
#[derive(Clone, Debug, PartialEq)]
pub struct Program {
    /// Names the exported code. A C identifier.
    pub name: String,
    /// What the caller passes, in order.
    pub arrays: Vec<Array>,
    /// The constant lists that the code subscripts.
    pub tables: Vec<Table>,
    /// The assignments, in the order they run.
    pub statements: Vec<Statement>,
    /// How many steps a tuned run takes, or `None` without a time loop.
    pub steps: Option<u64>,
    /// The first `t` past the end of an array or table that `t` indexes. At least `steps`.
    pub step_limit: Option<u64>,
    /// `None` unless sizes are left to run time, which only an export does.
    pub dynamic: Option<Dynamic>,
    /// `None` unless it is [perturbed](Self::perturbed). Then, the place of the array that holds its [`Noise`].
    pub noise: Option<usize>,
    /// The user's own function, in place of any statements and steps. The arrays that it assigns are outputs.
    pub loops: Option<Arc<loops::Loops>>,
}

impl Program {
    /// The first value that `t` may not take, however many runs a kernel makes.
    pub fn most_steps(&self) -> u64 {
        self.step_limit
            .unwrap_or(u64::MAX)
            .clamp(1, crate::limits::STEPS)
    }
}

/// An entry of `[arrays]`.
#[derive(Clone, Debug, PartialEq)]
pub struct Array {
    /// A C identifier.
    pub name: String,
    /// The type of each cell.
    pub element: Element,
    /// As declared, so without a field's axis of levels. Empty for a scalar; no extent is zero.
    pub shape: Vec<usize>,
    /// What the program does with it.
    pub role: Role,
    /// For each axis, what a read outside it means.
    pub boundary: Vec<Boundary>,
}

impl Array {
    /// One that nothing assigns yet, with fixed boundaries.
    pub fn input(name: String, element: Element, shape: Vec<usize>) -> Self {
        Self {
            boundary: vec![Boundary::Fixed; shape.len()],
            role: Role::Input,
            name,
            element,
            shape,
        }
    }

    /// Whether a read outside it can leave the reading cell as it was.
    pub fn has_fixed_axis(&self) -> bool {
        self.boundary.contains(&Boundary::Fixed)
    }

    /// The shape that the caller passes: a field read several levels back has a first axis of levels.
    pub fn passed_shape(&self) -> Vec<usize> {
        match self.role {
            Role::Field { levels } if levels > 1 => [&[levels], &self.shape[..]].concat(),
            _ => self.shape.clone(),
        }
    }
}

/// What a program does with an array.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Role {
    /// Never assigned.
    Input,
    /// Assigned, in a program without steps.
    Output,
    /// Assigned at every step.
    Field {
        /// How far back it is read, at least 1. Beyond 1, the caller passes that many levels.
        levels: usize,
    },
    /// Each step fills the cells whose subscript on one axis is `t`.
    Recording {
        /// The axis that `t` indexes.
        time_axis: usize,
    },
}

/// A constant list, nested to any depth and rectangular.
#[derive(Clone, Debug, PartialEq)]
pub struct Table {
    /// A C identifier.
    pub name: String,
    /// The length at each depth.
    pub shape: Vec<usize>,
    /// The entries, last subscript contiguous.
    pub values: TableValues,
}

impl Table {
    /// Whether it has no infinity and no NaN.
    pub fn is_finite(&self) -> bool {
        match &self.values {
            TableValues::Int(_) => true,
            TableValues::Float(values) => values.iter().all(|x| x.is_finite()),
        }
    }
}

/// A table's entries: floats if any one is.
#[derive(Clone, Debug, PartialEq)]
pub enum TableValues {
    /// All integers.
    Int(Vec<i64>),
    /// Any may be infinite or NaN.
    Float(Vec<f64>),
}

/// One assignment.
#[derive(Clone, Debug, PartialEq)]
pub struct Statement {
    /// The name it assigns. A C identifier.
    pub name: String,
    /// Its place in [`Program::arrays`], or `None` for a temporary.
    pub array: Option<usize>,
    /// The names of its indices, without `t`. [`Var::Index`] counts in this list.
    pub indices: Vec<String>,
    /// The names of its reduction variables, one for each `for`. [`Var::Reduction`] counts in this list.
    pub reductions: Vec<String>,
    /// The right-hand side. For an array it ends in a cast to the element type where that differs.
    pub value: Expr,
}

/// What a read outside an axis of an array means.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub enum Boundary {
    /// The reading cell is not computed, and keeps its value.
    #[default]
    Fixed,
    /// It wraps around.
    Periodic,
    /// It takes the nearest cell.
    Clamp,
    /// It reflects about the edge cell.
    Mirror,
    /// It gives zero.
    Zero,
}

impl Boundary {
    /// The rule for a read that is part of a subscript, which always has a value.
    pub fn in_subscript(self) -> Self {
        match self {
            Self::Fixed => Self::Clamp,
            rule => rule,
        }
    }

    /// Whether a read outside takes the value of some cell inside.
    pub fn redirects(self) -> bool {
        !matches!(self, Self::Fixed | Self::Zero)
    }
}
