//! The `cpu` generator: its text, its choices, and its kernels against the evaluator.

mod choices;
mod harness;
mod programs;
mod property;
