//! The `sunway` backend: athread kernels for the SW26010, run through `bsub` or on our emulator.

mod backend;
mod export;
mod site;

pub use backend::Sunway;
