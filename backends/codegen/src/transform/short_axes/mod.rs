//! Programs with a short axis, such as a pixel's colours or a lattice's directions, rewritten without it.
//!
//! Loops along such an axis are too short for vectors, and statements that have it cannot share tiles with
//! those that lack it. Both rewrites leave the caller's memory as it is.

mod merge;
mod planes;

use spaces::program::{BinaryOp, Expr, ExprKind, Program, Type};

pub use merge::merge_short_axes;
pub use planes::split_into_planes;

/// Enough for the 27 directions of a lattice in three dimensions.
const LONGEST_SHORT_AXIS: usize = 32;

/// A program, and where its parts come from in the user's.
pub struct Relaid {
    pub program: Program,
    /// For each statement.
    pub origins: Vec<Origin>,
    /// For each array.
    pub homes: Vec<Home>,
}

/// The user's statement that one stands for, or is a plane of.
#[derive(Clone, Copy, Debug)]
pub struct Origin {
    pub statement: usize,
    /// The index that it has lost.
    pub dropped: Option<usize>,
}

/// The user's array that holds one.
#[derive(Clone, Copy, Debug)]
pub struct Home {
    pub array: usize,
    /// `None` if it is the whole.
    pub plane: Option<Plane>,
}

/// The cells of an array with one subscript along a short axis.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Plane {
    pub axis: usize,
    pub count: i64,
    pub index: i64,
}

impl Relaid {
    pub fn unchanged(program: &Program) -> Self {
        let origin = |statement| Origin {
            statement,
            dropped: None,
        };
        let home = |array| Home { array, plane: None };
        Self {
            origins: (0..program.statements.len()).map(origin).collect(),
            homes: (0..program.arrays.len()).map(home).collect(),
            program: program.clone(),
        }
    }
}

/// The length of an array's axis if it is fixed, and short beside the longest.
fn short_length(program: &Program, array: usize, axis: usize) -> Option<usize> {
    let shape = &program.arrays[array].shape;
    let length = *shape.get(axis)?;
    let is_fixed = extent(program, array, axis).as_int().is_some();
    let is_short = (2..=LONGEST_SHORT_AXIS).contains(&length)
        && shape.iter().any(|other| *other >= 4 * length);
    (is_fixed && is_short).then_some(length)
}

/// The length of an array's axis, which may be left to run time.
pub(super) fn extent(program: &Program, array: usize, axis: usize) -> Expr {
    match &program.dynamic {
        Some(dynamic) => dynamic.shapes[array][axis].clone(),
        None => int(program.arrays[array].shape[axis] as i64),
    }
}

fn int(value: i64) -> Expr {
    integer(ExprKind::Int(value))
}

fn integer(kind: ExprKind) -> Expr {
    Expr {
        ty: Type::I32,
        kind,
    }
}

/// Of operands that have the result's type, or of a test of `I32`.
fn binary(op: BinaryOp, a: Expr, b: Expr) -> Expr {
    Expr {
        ty: a.ty,
        kind: ExprKind::Binary(op, Box::new(a), Box::new(b)),
    }
}
