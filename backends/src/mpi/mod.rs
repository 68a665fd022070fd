//! One problem on several MPI ranks, around any generator for a single device.
//!
//! The generator compiles *steppers* for the windows of [`crate::graph::window`], and the C in
//! `runtime` moves the halos between them.

pub mod emit;
mod launcher;
mod plan;
mod scheme;

use spaces::Config;
use spaces::program::Program;

use crate::{Files, Plan};
pub use launcher::{Mpi, locate, version_of};
pub use plan::Spread;

/// Declares what a stepper is.
pub const STEPPER_HEADER: (&str, &str) = ("tune-stepper.h", include_str!("runtime/tune-stepper.h"));

/// The candidates for one device, if they can also serve as a rank's.
pub trait Local: Plan {
    /// Defines a `tune_stepper` called `NAME_stepper` for each window, whose program has a name of
    /// its own. Without a configuration they are the plain loops.
    fn steppers(&self, windows: &[Program], config: Option<&Config>) -> Result<Steppers, String>;

    /// Makes a project of a kernel's files, which call MPI.
    fn project(&self, config: &Config, files: Files) -> Result<Files, String>;
}

/// The kernels of a rank, and what the exported functions have to know of them.
pub struct Steppers {
    /// The file for the exported functions, and the text that it starts with.
    pub host_file: String,
    pub preamble: String,
    /// All the others, `tune-memory.h` and what that includes among them.
    pub files: Files,
    /// What a rank's kernels allocate.
    pub extra_bytes: u64,
    /// The declaration of the member of `NAME_options` that a stepper is opened with.
    pub option_declaration: &'static str,
    /// C expressions for that value, and for how many threads may copy, given `options`.
    pub option: String,
    pub threads: String,
}
