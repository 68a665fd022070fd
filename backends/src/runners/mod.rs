//! What is particular to each kind of device: finding it, building for it and running on it.

pub mod command;
pub mod cpu;
pub mod gpu;
pub mod hls;
mod job;
pub mod kernel;
pub mod sunway;
