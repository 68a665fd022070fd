//! Rewrites of a program that keep its meaning, or for a check disturb it on purpose.

pub mod decompose;
mod hoist;
mod inline;
mod modulo;
mod offset_lists;
mod perturb;
pub mod short_axes;
mod snapshot;
mod split;
mod steps;
mod summation;
#[cfg(test)]
mod tests;
mod totals;
mod unroll;

pub use hoist::hoist_invariants;
pub use inline::inline;
pub use modulo::remainders_to_boundaries;
pub use offset_lists::inline_offset_lists;
pub use perturb::perturb;
pub use snapshot::snapshot;
pub use split::split_reductions;
pub use steps::{Version, stored_steps};
pub use summation::{count_terms, widen_totals};
pub use totals::Totals;
pub use unroll::{Joining, tree, unroll_reductions};
