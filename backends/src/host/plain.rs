//! Builds generated C, and a program's plain loops, into libraries for this processor.

use std::path::Path;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

use spaces::BackendSettings;
use spaces::program::Program;

use super::library::{ADAPTER, adapter};
use super::processor;
use super::toolchain::Toolchain;
use crate::{BuildDir, Candidate, Error, Failure, Fault};
use codegen::targets::cpu::{CpuGenerator, Machine};
use codegen::{Generator, Library};

const DEFAULT_BUILD_DEADLINE: Duration = Duration::from_secs(120);

/// What turns a program's kernels into libraries.
#[derive(Clone)]
pub struct Builder {
    pub machine: Machine,
    pub toolchain: Toolchain,
    pub deadline: Duration,
}

impl Builder {
    pub fn new(machine: Machine, toolchain: Toolchain, timeout: Option<Duration>) -> Self {
        // OpenMP pins the thread that loads a kernel, so other threads have to exist before that.
        rayon::broadcast(|_| ());
        Self {
            machine,
            toolchain,
            deadline: timeout.unwrap_or(DEFAULT_BUILD_DEADLINE),
        }
    }

    /// For the compiler that some settings name.
    pub fn here(settings: &BackendSettings, timeout: Option<Duration>) -> Result<Self, Error> {
        let toolchain = Toolchain::choose(settings)?;
        let machine = processor::machine(&toolchain.identify()?);
        Ok(Self::new(machine, toolchain, timeout))
    }

    pub fn build(&self, program: &Program, build_dir: &BuildDir) -> Result<(), Failure> {
        std::fs::write(build_dir.folder.join(ADAPTER), adapter(program))
            .map_err(|cause| Fault::Build.because(format!("cannot write {ADAPTER}: {cause}")))?;
        let names = build_dir.candidate.files.iter().map(|file| file.0.as_str());
        let sources = Vec::from_iter(names.filter(|name| name.ends_with(".c")).chain([ADAPTER]));
        self.toolchain
            .link(&build_dir.folder, &sources, self.deadline)
    }

    pub fn generate_plain(&self, program: &Program) -> Result<Candidate, Error> {
        if program.loops.is_some() {
            return Ok(codegen::abi::original(program).into());
        }
        Ok(CpuGenerator::new(program, &self.machine)?.plain()?.into())
    }

    /// Builds a library in a new folder under `scratch`. Errors call it `what`.
    pub fn build_library(
        &self,
        library: Library,
        scratch: &Path,
        what: &str,
    ) -> Result<BuildDir, Error> {
        static MADE: AtomicUsize = AtomicUsize::new(0);
        let folder = scratch.join(format!("library-{}", MADE.fetch_add(1, Ordering::Relaxed)));
        let program = library.abi.program.clone();
        self.build_or_explain(&program, Candidate::from(library).place(folder)?, what)
    }

    /// Builds a program's plain loops in a new folder.
    pub fn build_plain(&self, program: &Program, folder: &Path) -> Result<BuildDir, Error> {
        let build_dir = self.generate_plain(program)?.place(folder.to_owned())?;
        self.build_or_explain(program, build_dir, "the plain loop")
    }

    fn build_or_explain(
        &self,
        program: &Program,
        build_dir: BuildDir,
        what: &str,
    ) -> Result<BuildDir, Error> {
        // A compiler would inherit the pinning of a thread that has run a kernel.
        let Err(failure) = rayon::scope(|_| self.build(program, &build_dir)) else {
            return Ok(build_dir);
        };
        if failure.fault == Fault::Timeout {
            return Err(Error::Failed(format!(
                "cannot build {what}: {failure}; raise --timeout"
            )));
        }
        self.toolchain.try_out()?;
        Err(Error::Failed(format!(
            "cannot build {what}, so no candidate was tried: {failure}"
        )))
    }
}
