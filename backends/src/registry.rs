//! The list of backends.

use std::sync::Arc;

use spaces::SpaceFile;

use crate::host::device_lock::Claim;
use crate::runners::{command, cpu, gpu, hls, kernel, sunway};
use crate::{Backend, Device, Error, Features, Finding, Plan, Problem, Session};

/// Every backend in this build.
pub fn all() -> &'static [&'static dyn Backend] {
    &[
        &WithKernels(cpu::Cpu),
        &WithKernels(gpu::CUDA),
        &WithKernels(gpu::OPENCL),
        &WithKernels(hls::Hls),
        &sunway::Sunway,
        &command::Command,
    ]
}

/// The backend of this name, in any case.
pub fn named(name: &str) -> Result<&'static dyn Backend, Error> {
    let found = all()
        .iter()
        .find(|backend| backend.name().eq_ignore_ascii_case(name));
    found.copied().ok_or_else(|| {
        let hint = spaces::suggest(name, all().iter().map(|backend| backend.name()));
        Error::Input(format!("there is no backend `{name}`; {hint}"))
    })
}

/// Refuses a file that names a backend that there is not, or gives one a setting that it does not take.
pub fn check_tables(file: &SpaceFile) -> Result<(), spaces::Error> {
    file.check_backends(&Vec::from_iter(
        all()
            .iter()
            .map(|backend| (backend.name(), backend.settings())),
    ))
}

/// A backend for programs, whose device also runs the user's own `[kernel]`.
struct WithKernels<B>(B);

impl<B: Backend> Backend for WithKernels<B> {
    fn name(&self) -> &'static str {
        self.0.name()
    }

    fn doctor(&self, device: Option<&str>) -> Vec<Finding> {
        self.0.doctor(device)
    }

    fn environment(&self) -> Vec<(&'static str, &'static str)> {
        self.0.environment()
    }

    fn features(&self) -> Features {
        self.0.features()
    }

    fn settings(&self) -> &'static [&'static str] {
        self.0.settings()
    }

    fn claim(&self, problem: &Problem) -> Claim {
        self.0.claim(problem)
    }

    fn probe(&self, problem: &Problem) -> Result<Device, Error> {
        match problem.file.kernel() {
            Some(_) => kernel::probe(problem),
            None => self.0.probe(problem),
        }
    }

    fn plan(&self, problem: &Problem, device: &Device) -> Result<Arc<dyn Plan>, Error> {
        match problem.file.kernel() {
            Some(_) => kernel::plan(problem, device),
            None => self.0.plan(problem, device),
        }
    }

    fn open(&self, problem: &Problem, device: &Device) -> Result<Box<dyn Session>, Error> {
        match problem.file.kernel() {
            Some(_) => kernel::open(problem, device),
            None => self.0.open(problem, device),
        }
    }
}
