//! The `hls` backend: dataflow designs for AMD FPGAs, rated by a model or by Vitis HLS.

mod backend;
mod library;
mod project;
mod session;
pub mod vitis;

pub use backend::{Hls, describe};
pub use codegen::targets::hls::{Resources, Target};
