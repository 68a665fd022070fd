//! The generators: their text, their choices, and their kernels against the evaluator.

mod choices;
mod harness;
mod mpi;
mod programs;
mod property;
mod target;
