//! The SQLite store of trials.
//!
//! Internal to `tune`, with no promise of stability. Knows no backend or strategy.
