//! What is asked: the space file, its language, and the knobs to search.
//!
//! Internal to `tune`, with no promise of stability. Knows no device, process or database.

mod arithmetic;
mod check;
mod data;
mod error;
mod evaluate;
mod file;
mod formula;
pub mod knobs;
mod limits;
mod names;
pub mod program;
mod space;
mod syntax;

pub use data::{Argument, HostArray, Input};
pub use error::{Error, suggest};
pub use evaluate::evaluate;
pub use file::{BackendSettings, Override, SearchDefaults, SpaceFile, Workload, examples};
pub use formula::Expression;
pub use knobs::{Config, Knob, Value};
pub use space::{Count, Offer, Point, SearchSpace, Test};
