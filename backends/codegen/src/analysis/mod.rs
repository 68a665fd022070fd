//! What can be known of a program without changing it.

pub mod access;
pub mod bounds;
pub mod dependences;
pub mod footprint;
mod groups;
mod program;
#[cfg(test)]
mod tests;
pub mod values;
mod work;

pub use bounds::SymbolicBounds;
pub use dependences::{Access, Skew};
pub use footprint::Footprint;
pub use groups::{Reduction, TilingGroup};
pub use program::ProgramAnalysis;
pub use work::{
    Work, constant_limits, is_call, limit_repeated_work, main_reductions, operations, trips,
};
