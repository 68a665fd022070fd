//! The `cuda` and `opencl` backends, which run a `[program]` or a `[kernel]`.

use std::sync::Arc;

use spaces::BackendSettings;

use super::absent::AbsentSession;
use super::compiler::Compiler;
use super::emulator::Emulator;
use super::generator::Language;
use super::plan::GpuPlan;
use super::session::GpuSession;
use super::target::{self, Place, Target};
use super::workshop::Workshop;
use super::{cuda, opencl};
use crate::turns::Claim;
use crate::{Backend, Device, Error, Finding, Plan, Problem, Session, kernel};

pub struct GpuBackend {
    name: &'static str,
    language: Language,
    doctor: fn() -> Vec<Finding>,
}

pub const CUDA: GpuBackend = GpuBackend {
    name: "cuda",
    language: Language::Cuda,
    doctor: || {
        let compiler =
            Compiler::find(&BackendSettings::default()).and_then(|compiler| compiler.version());
        vec![
            Finding::of("device", cuda::names().map(|names| names.join("; "))),
            Finding::of("compiler", compiler),
            Finding::of(
                "emulator",
                Emulator::find().map(|_| "--emulate checks kernels on this processor".into()),
            ),
        ]
    },
};

pub const OPENCL: GpuBackend = GpuBackend {
    name: "opencl",
    language: Language::OpenCl,
    doctor: || match opencl::names() {
        Ok(names) => names
            .into_iter()
            .enumerate()
            .map(|(number, name)| Finding::of(&format!("device {number}"), Ok(name)))
            .collect(),
        Err(error) => vec![Finding::of("device", Err(error))],
    },
};

impl Backend for GpuBackend {
    fn name(&self) -> &'static str {
        self.name
    }

    fn doctor(&self) -> Vec<Finding> {
        (self.doctor)()
    }

    fn probe(&self, problem: &Problem) -> Result<Device, Error> {
        match problem.file.kernel() {
            Some(_) => kernel::probe(problem),
            None => target::probe(problem, self.language),
        }
    }

    fn plan(&self, problem: &Problem, device: &Device) -> Result<Arc<dyn Plan>, Error> {
        match problem.file.kernel() {
            Some(_) => kernel::plan(problem, device),
            None => Ok(Arc::new(GpuPlan::new(&problem.file, &Target::of(device)?)?)),
        }
    }

    /// An OpenCL device may be the processor itself, or a GPU that CUDA knows by another name.
    fn claim(&self, problem: &Problem) -> Claim {
        let address = (self.language == Language::Cuda && !problem.options.emulate)
            .then(|| cuda::address(problem.device(self.name).as_deref()).ok());
        address
            .flatten()
            .map_or(Claim::Processor, Claim::Accelerator)
    }

    fn open(&self, problem: &Problem, device: &Device) -> Result<Box<dyn Session>, Error> {
        if problem.file.kernel().is_some() {
            return kernel::open(problem, device);
        }
        let target = Target::of(device)?;
        let (place, workshop) = (
            target.place.clone(),
            Workshop::new(target, problem.options.timeout)?,
        );
        Ok(match place {
            Place::Devices(devices) => Box::new(GpuSession::new(problem, workshop, &devices)?),
            Place::Emulator(emulator) => {
                Box::new(AbsentSession::new(problem, workshop, Some(emulator))?)
            }
            Place::Nowhere => Box::new(AbsentSession::new(problem, workshop, None)?),
        })
    }
}
