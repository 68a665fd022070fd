//! What is asked: the space file, its language, and the knobs to search.
//!
//! Internal to `tune`, with no promise of stability. Knows no device, process or database.

#[allow(dead_code)]
mod error;
pub mod knobs;
pub mod program;

pub use error::{Error, suggest};
pub use knobs::{Config, Knob, Value};
