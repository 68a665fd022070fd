//! The generators: their text, their choices, and their kernels against the evaluator.

mod choices;
mod harness;
mod programs;
mod property;
mod target;
