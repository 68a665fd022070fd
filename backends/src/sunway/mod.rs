//! The `sunway` backend: athread kernels for the SW26010, run through `bsub` or on our emulator.

mod backend;
mod export;
mod generator;
mod plan;
mod site;

pub(crate) use backend::Sunway;
