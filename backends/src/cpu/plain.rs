//! A program's plain loops on this processor, which give the reference for any target.

use std::path::{Path, PathBuf};
use std::time::Duration;

use spaces::BackendSettings;
use spaces::program::Program;

use super::generator::{Generator, Machine};
use super::host;
use super::library::{ADAPTER, Instance, adapter};
use super::toolchain::Toolchain;
use crate::check::Plain;
use crate::memory::Buffer;
use crate::{Candidate, Error, Failure, Fault, Placed};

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
        let machine = host::machine(&toolchain.identify()?);
        Ok(Self::new(machine, toolchain, timeout))
    }

    pub fn build(&self, program: &Program, placed: &Placed) -> Result<(), Failure> {
        std::fs::write(placed.folder.join(ADAPTER), adapter(program))
            .map_err(|cause| Fault::Build.because(format!("cannot write {ADAPTER}: {cause}")))?;
        let sources = [&format!("{}.c", program.name), ADAPTER];
        self.toolchain.link(&placed.folder, &sources, self.deadline)
    }

    pub fn generate_plain(&self, program: &Program) -> Result<Candidate, Error> {
        let generator = Generator::new(program, &self.machine);
        Ok(generator
            .map_err(|refusal| Error::Input(refusal.0))?
            .plain()
            .into())
    }

    /// Builds a program's plain loops in a new folder.
    pub fn build_plain(&self, program: &Program, folder: &Path) -> Result<Placed, Error> {
        let placed = self.generate_plain(program)?.place(folder.to_owned())?;
        // A compiler would inherit the pinning of a thread that has run a kernel.
        let Err(failure) = rayon::scope(|_| self.build(program, &placed)) else {
            return Ok(placed);
        };
        if failure.fault == Fault::Timeout {
            return Err(Error::Failed(format!(
                "cannot build the plain loop: {failure}; raise --timeout"
            )));
        }
        self.toolchain.try_out()?;
        Err(Error::Failed(format!(
            "cannot build the plain loop, so no candidate was tried: {failure}"
        )))
    }
}

/// The plain loops, loaded.
pub struct PlainLoops<'a> {
    builder: &'a Builder,
    program: &'a Program,
    plain: Instance,
    /// Where the perturbed ones will be built.
    spare: PathBuf,
    perturbed: Option<Instance>,
}

impl<'a> PlainLoops<'a> {
    /// `built` comes from [`Builder::build_plain`].
    pub fn load(builder: &'a Builder, program: &'a Program, built: &Placed) -> Result<Self, Error> {
        let plain = Instance::load(&built.folder)
            .map_err(|failure| Error::Failed(format!("the plain loop failed: {failure}")))?;
        Ok(Self {
            builder,
            program,
            plain,
            spare: built.folder.with_extension("perturbed"),
            perturbed: None,
        })
    }
}

impl Plain for PlainLoops<'_> {
    fn run(&mut self, arrays: &mut [Buffer], steps: u64) -> Result<f64, Failure> {
        self.plain.time(arrays, 0, steps, 1)
    }

    fn run_perturbed(&mut self, arrays: &mut [Buffer], steps: u64) -> Result<(), Failure> {
        let instance = match &mut self.perturbed {
            Some(instance) => instance,
            unbuilt => {
                let built = self
                    .builder
                    .build_plain(&self.program.perturbed(), &self.spare);
                let built = built.map_err(|error| Fault::Build.because(error.to_string()))?;
                unbuilt.insert(Instance::load(&built.folder)?)
            }
        };
        instance.time(arrays, 0, steps, 1).map(drop)
    }
}
