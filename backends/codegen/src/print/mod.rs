//! The one printer of C and its relatives. A target's [`Dialect`] spells only what C has no form for.

mod expression;
mod names;
mod scopes;
mod statement;
pub mod stores;
mod template;
#[cfg(test)]
mod tests;

use itertools::Itertools;

pub use expression::{
    Access, LONGEST_SHUFFLED, Printer, VectorCall, address, c_type, float_literal, in_one_piece,
    lane_stride, vector_type,
};
pub use names::Names;
pub use scopes::BufferSet;
pub use statement::{Dialect, body, call, definition, heading, loop_heading, pointer_parameter};
pub use template::{render, tables};

/// A C initialiser.
pub fn list(values: impl IntoIterator<Item: std::fmt::Display>) -> String {
    format!("{{{}}}", values.into_iter().join(", "))
}

/// Such as `[4][8]`.
pub fn brackets(values: impl IntoIterator<Item: std::fmt::Display>) -> String {
    values
        .into_iter()
        .map(|value| format!("[{value}]"))
        .collect()
}
