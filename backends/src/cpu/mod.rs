//! Multicore processors, through C and OpenMP.

pub mod generator;
