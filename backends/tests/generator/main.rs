//! The generators: their text, their choices, and their kernels against the evaluator.

mod answers;
mod choices;
mod dynamic;
mod gpu;
mod harness;
mod hls;
mod interpreted;
mod layouts;
mod loops;
mod mpi;
mod planted;
mod programs;
mod property;
mod scale;
mod sunway;
mod target;
