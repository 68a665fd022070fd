//! An autotuner for stencils, image pipelines and dense loop nests.
