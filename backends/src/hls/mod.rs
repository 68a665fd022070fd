//! The `hls` backend: dataflow designs for AMD FPGAs, rated by a model or by Vitis HLS.

mod backend;
mod generator;
mod library;
pub mod model;
mod part;
mod project;
mod session;
pub mod vitis;

pub(crate) use backend::{Hls, describe};
pub use part::Resources;
pub(crate) use part::Target;
