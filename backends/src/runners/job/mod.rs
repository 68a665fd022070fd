//! Candidates that run as programs of their own, under an MPI launcher or in a queue.
//!
//! The inputs and the right answers are in files. A job links its candidates with
//! `tune-job.c`, which checks and times them where they run, and prints what it finds.

mod data;
mod launch;
mod plain;
mod session;
mod submitter;
mod transcript;

use std::time::Duration;

use serde::{Deserialize, Serialize};

pub use plain::PlainSource;
pub use session::JobSession;

/// The commands that turn sources into a running job.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Site {
    /// Each of these three is a compiler and its flags, without any files.
    pub host: Vec<String>,
    pub slave: Vec<String>,
    pub link: Vec<String>,
    /// What `tune-job.c` is told of the ranks and the emulator.
    pub defines: Vec<String>,
    /// What follows the objects in a link.
    pub libraries: Vec<String>,
    /// What precedes the program. Empty if that is started as it is.
    pub launcher: Vec<String>,
    /// How long a job may wait, if the launcher is `bsub`.
    pub queue: Option<Duration>,
}
