//! The form that every target lowers through: a graph of expressions, loops around them, and one printer.

mod algebra;
mod code;
mod dag;
mod extreme;
mod names;
mod pressure;
mod print;
mod range;
mod regroup;
mod rewrite;
mod span;
mod summation;
mod traversal;

pub use code::{Block, Loop};
pub use dag::{Dag, Id, Node, Var};
pub use extreme::{Corners, Sweep};
pub use names::Names;
pub use print::{
    Buffer, Lanes, Printer, Subscripts, Symbols, VectorCall, c_type, float_literal, vector_type,
};
pub use range::Region;
pub use regroup::{Regrouping, regroup, regroup_in_chains};
pub use span::{Span, cells, hull};
pub use summation::{BLOCK, longest_run};
pub use traversal::{Traversal, weights};
