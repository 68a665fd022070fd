//! NumPy's numbers and arrays, as the statements that compute them. Nothing here knows Python's syntax.
//!
//! Each operation fills an array of its own at once, as NumPy's does, so that views, overlaps and later stores
//! mean what they do there. [`super::optimise`] then removes most of those arrays.

mod aliases;
pub mod code;
mod complex;
pub mod dtype;
pub mod elementwise;
pub mod gather;
pub mod known;
pub mod reduce;
pub mod scalar;
pub mod simplify;
pub mod subscript;
pub mod ufunc;
pub mod view;

pub use code::Code;
pub use dtype::{DType, Kind, Typing};
pub use elementwise::Operand;
pub use scalar::Scalar;
pub use view::Array;
