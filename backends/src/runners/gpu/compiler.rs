//! Compiling generated CUDA to a cubin, by nvcc or NVRTC, and what `ptxas` says of it.

use std::collections::BTreeMap;
use std::path::Path;
use std::time::Duration;

use regex::Regex;
use serde::{Deserialize, Serialize};
use spaces::BackendSettings;

use super::nvcc::Nvcc;
use super::nvrtc::Nvrtc;
use crate::{Error, Failure, Fault};

const LOG: &str = "ptxas.log";

#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Compiler {
    Nvcc(Nvcc),
    Nvrtc(Nvrtc),
}

/// The most that any kernel of a build takes, for each thread.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Usage {
    pub registers: u64,
    pub spill_bytes: u64,
}

impl Compiler {
    /// The one that the space file names; else nvcc, with which exports are built; else NVRTC.
    pub fn find(settings: &BackendSettings) -> Result<Self, Error> {
        match settings.compiler.as_deref() {
            Some(name) if Nvrtc::is_meant_by(name) => Nvrtc::find(Some(name)).map(Self::Nvrtc),
            Some(_) => Nvcc::find(settings).map(Self::Nvcc),
            None => Nvcc::find(settings)
                .map(Self::Nvcc)
                .or_else(|error| Nvrtc::find(None).map(Self::Nvrtc).map_err(|_| error)),
        }
    }

    pub fn version(&self) -> Result<String, Error> {
        match self {
            Self::Nvcc(nvcc) => nvcc.version(),
            Self::Nvrtc(nvrtc) => nvrtc.version(),
        }
    }

    /// Leaves a cubin beside the source. `flags` name the architecture.
    pub fn build(
        &self,
        source: &Path,
        flags: &[String],
        deadline: Duration,
    ) -> Result<(), Failure> {
        let flags = [flags, &["--ptxas-options=-v".to_owned()]].concat();
        let log = match self {
            Self::Nvcc(nvcc) => nvcc.cubin(source, &flags, deadline)?,
            Self::Nvrtc(nvrtc) => nvrtc.cubin(source, &flags)?,
        };
        std::fs::write(source.with_file_name(LOG), log)
            .map_err(|cause| Fault::Build.because(format!("cannot write {LOG}: {cause}")))
    }
}

impl Usage {
    /// Of the build in a folder, if `ptxas` has said.
    pub fn of_build(folder: &Path) -> Option<Self> {
        Self::read(&std::fs::read_to_string(folder.join(LOG)).ok()?)
    }

    fn read(log: &str) -> Option<Self> {
        let most = |pattern: &str| {
            let pattern = Regex::new(pattern).expect("it is valid");
            pattern
                .captures_iter(log)
                .filter_map(|found| found[1].parse().ok())
                .max()
        };
        Some(Self {
            registers: most(r"Used (\d+) registers")?,
            spill_bytes: most(r"(\d+) bytes spill stores").unwrap_or(0),
        })
    }

    pub fn metrics(self) -> BTreeMap<String, f64> {
        [
            ("registers".to_owned(), self.registers as f64),
            ("spill_bytes".to_owned(), self.spill_bytes as f64),
        ]
        .into()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_greediest_kernel_speaks_for_a_build() {
        let log = "ptxas info    : Function properties for a\n    8 bytes stack frame, 12 bytes spill stores, 40 bytes spill loads\n\
                   ptxas info    : Used 32 registers, used 1 barriers, 360 bytes cmem[0]\n\
                   ptxas info    : Function properties for b\n    0 bytes stack frame, 0 bytes spill stores, 0 bytes spill loads\n\
                   ptxas info    : Used 128 registers\n";
        assert_eq!(
            Usage::read(log),
            Some(Usage {
                registers: 128,
                spill_bytes: 12
            })
        );
        assert_eq!(Usage::read("ptxas fatal   : nothing"), None);
    }
}
