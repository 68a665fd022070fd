//! An autotuner for stencils, image pipelines and dense loop nests.

#[allow(dead_code)]
mod strategy;
