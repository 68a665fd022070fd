//! What is asked: the space file, its language, and the knobs to search.
//!
//! Internal to `tune`, with no promise of stability. Knows no device, process or database.

pub mod knobs;
pub mod program;
