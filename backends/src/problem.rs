//! What is to be tuned.

use std::time::Duration;

use serde::{Deserialize, Serialize};
use spaces::SpaceFile;
use spaces::program::Program;

use crate::Error;

/// A space file, and how the user wants it treated.
#[derive(Clone)]
pub struct Problem {
    /// What to compute.
    pub file: SpaceFile,
    /// From the command line.
    pub options: Options,
}

impl Problem {
    /// For a backend that generates its code.
    pub(crate) fn program(&self) -> Result<&Program, Error> {
        let missing = || Error::Input("this backend needs a [program]".into());
        self.file.program().ok_or_else(missing)
    }

    /// How many ranks share it. One needs no MPI.
    pub fn ranks(&self, backend: &str) -> u32 {
        let in_file = || self.file.backend(backend).job.ranks;
        self.options.ranks.or_else(in_file).unwrap_or(1)
    }

    /// The device that the user has named, if any.
    pub(crate) fn device(&self, backend: &str) -> Option<String> {
        self.options
            .device
            .clone()
            .or_else(|| self.file.backend(backend).device)
    }

    /// Whether the compiler of a backend may be asked about itself, with its flags.
    pub(crate) fn may_ask(&self, backend: &str) -> bool {
        let settings = self.file.backend(backend);
        let is_ours = settings.compiler.is_none()
            && settings.job.mpi_compiler.is_none()
            && settings.flags.is_empty();
        is_ours || !self.options.only_looks
    }

    /// For a backend that has no emulator.
    pub(crate) fn refuse_emulation(&self, backend: &str) -> Result<(), Error> {
        match self.options.emulate {
            true => Err(Error::Input(format!(
                "the {backend} backend runs this for real, so leave out --emulate"
            ))),
            false => Ok(()),
        }
    }
}

/// The flags that backends heed.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Options {
    /// Run on the host in place of the target.
    pub emulate: bool,
    /// Which device, in place of the space file's.
    pub device: Option<String>,
    /// The CUDA architecture to build for, in place of the space file's.
    pub arch: Option<String>,
    /// Whether the objective needs the metric `joules`.
    pub energy: bool,
    /// Whether the caches are emptied before each timed run.
    pub cold: bool,
    /// How many MPI ranks share the problem, in place of the space file's number.
    pub ranks: Option<u32>,
    /// The relative error to accept, in place of the one that follows from the program.
    pub tolerance: Option<f64>,
    /// The longest that one build or run may take.
    pub timeout: Option<Duration>,
    /// The most bytes that a worker and its tools may hold, if the user has said.
    pub memory: Option<u64>,
    /// Whether the space is only being looked at, so that nothing which its file names may be started.
    pub only_looks: bool,
    /// Which of this machine's workers it is for, so that they can take different devices.
    pub seat: usize,
}
