//! What is asked: the space file, its language, and the knobs to search.
//!
//! Internal to `tune`, with no promise of stability. Knows no device or database,
//! and runs no process but the C preprocessor.

pub mod affine;
#[allow(missing_docs)]
pub mod arithmetic;
mod c;
mod check;
mod data;
mod error;
mod evaluate;
mod file;
mod formula;
mod interval;
pub mod knobs;
mod limits;
mod lowering;
mod names;
pub mod program;
pub mod python;
mod space;
mod syntax;
mod t1;
mod template;
mod text;
mod wide;

pub use c::Preprocessed;
pub use data::{Argument, HostArray, Input, Meaning};
pub use error::{Error, suggest};
pub use evaluate::{evaluate, evaluate_loops};
pub use file::{
    Access, BackendSettings, Commands, Flow, FpgaSettings, Identity, JobSettings, Kernel, Language,
    MOST_RANKS, Metric, Override, Parameter, Reader, Reference, SearchDefaults, SourceOptions,
    SpaceFile, Workload, example_files, example_names, examples,
};
pub use formula::Expression;
pub use knobs::{Config, Knob, Value};
pub use names::identifier;
pub use space::{Change, Count, Offer, Point, SearchSpace, Test};
pub use t1::convert_t1;
pub use template::Template;
pub use text::read_text;
pub use wide::Wide;
