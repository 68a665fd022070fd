//! Compiling generated CUDA to a cubin, by nvcc or NVRTC, and what `ptxas` says of it.

use std::collections::BTreeMap;
use std::path::Path;
use std::time::Duration;

use regex::Regex;
use serde::{Deserialize, Serialize};
use spaces::BackendSettings;

use super::architecture::Architecture;
use super::nvcc::Nvcc;
use super::nvrtc::Nvrtc;
use crate::{Error, Failure, Fault};

const LOG: &str = "ptxas.log";
/// Has `ptxas` tell its [`Usage`].
pub const USAGE_FLAG: &str = "--ptxas-options=-v";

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
    /// The first of [`Self::all`] that is there.
    pub fn find(settings: &BackendSettings) -> Result<Self, Error> {
        let mut all = Self::all(settings);
        let first = all.next().expect("there is always a first");
        first.or_else(|error| all.find_map(Result::ok).ok_or(error))
    }

    /// The one that the space file names; else nvcc, with which exports are built, and then NVRTC.
    pub fn all(settings: &BackendSettings) -> impl Iterator<Item = Result<Self, Error>> {
        let named = settings.compiler.as_deref();
        let first = match named {
            Some(name) if Nvrtc::is_meant_by(name) => Nvrtc::find(named).map(Self::Nvrtc),
            _ => Nvcc::find(settings).map(Self::Nvcc),
        };
        let second = std::iter::once_with(|| Nvrtc::find(None).ok().map(Self::Nvrtc).map(Ok));
        std::iter::once(first).chain(second.take(named.is_none().into()).flatten())
    }

    pub fn name(&self) -> &'static str {
        match self {
            Self::Nvcc(_) => "nvcc",
            Self::Nvrtc(_) => "NVRTC",
        }
    }

    /// Its release as major and minor, and what it builds for. Fails if it can build nothing.
    pub fn abilities(&self) -> Result<((u32, u32), Vec<Architecture>), Error> {
        match self {
            Self::Nvcc(nvcc) => Ok((nvcc.release()?, nvcc.architectures()?)),
            Self::Nvrtc(nvrtc) => Ok((nvrtc.release()?, nvrtc.architectures()?)),
        }
    }

    pub fn version(&self) -> Result<String, Error> {
        match self {
            Self::Nvcc(nvcc) => nvcc.version(),
            Self::Nvrtc(nvrtc) => nvrtc.version(),
        }
    }

    /// Leaves a cubin beside the source. `flags` name the architecture. For a virtual one, the file holds PTX.
    pub fn build(
        &self,
        source: &Path,
        flags: &[String],
        deadline: Duration,
    ) -> Result<(), Failure> {
        let flags = [flags, &[USAGE_FLAG.to_owned()]].concat();
        let log = match self {
            Self::Nvcc(nvcc) => nvcc.cubin(source, &flags, deadline)?,
            Self::Nvrtc(nvrtc) => nvrtc.cubin(source, &flags)?,
        };
        Usage::keep(source, &log)
    }
}

/// Whether flags ask for PTX, which the driver then compiles.
pub fn is_virtual(flags: &[String]) -> bool {
    flags.iter().any(|flag| flag.starts_with("-arch=compute_"))
}

impl Usage {
    /// Leaves a build's log beside its source.
    pub fn keep(source: &Path, log: &str) -> Result<(), Failure> {
        std::fs::write(source.with_file_name(LOG), log)
            .map_err(|cause| Fault::Build.because(format!("cannot write {LOG}: {cause}")))
    }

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
