//! Expressions as a graph, with their algebra, their ranges, and the regrouping of their sums.

pub mod algebra;
mod dag;
mod extreme;
pub mod notation;
pub mod pressure;
pub mod range;
mod regroup;
mod rewrite;
mod span;
mod summation;
mod symbol;
mod traversal;

pub use dag::{Dag, Id, Node, Var};
pub use extreme::{Corners, Sweep};
pub use range::Region;
pub use regroup::{Regrouping, regroup, regroup_in_chains};
pub use span::{Span, cells, hull};
pub use summation::{BLOCK, carries, longest_run};
pub use symbol::{Area, Symbol};
pub use traversal::{Traversal, weights};
