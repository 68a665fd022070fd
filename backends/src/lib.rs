//! How a configuration becomes a result: code generators, toolchains and devices.
//!
//! Internal to `tune`, with no promise of stability. Knows no strategy or database.

pub mod cpu;
mod graph;
mod ir;
