//! C as text: blocks of statements, identifiers, and the one printer of expressions.

mod block;
mod expression;
mod names;
pub mod tables;

pub use block::{Block, Loop, list};
pub use expression::{
    Buffer, Lanes, Printer, Subscripts, Symbols, VectorCall, c_type, float_literal, vector_type,
};
pub use names::Names;
