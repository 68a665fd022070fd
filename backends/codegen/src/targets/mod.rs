//! Each target has knobs, a schedule that a configuration decides, a cost model and a lowering.

pub mod cpu;
pub mod gpu;
pub mod hls;
pub mod mpi;
pub mod sunway;
