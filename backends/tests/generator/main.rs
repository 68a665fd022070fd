//! The generators: their text, their choices, and their kernels against the evaluator.

mod choices;
mod dynamic;
mod gpu;
mod harness;
mod hls;
mod mpi;
mod programs;
mod property;
mod sunway;
mod target;
