//! The `cuda` and `opencl` backends, which run a `[kernel]`.

use std::sync::Arc;

use spaces::BackendSettings;

use super::nvcc::Nvcc;
use super::{cuda, opencl};
use crate::turns::Claim;
use crate::{Backend, Device, Error, Finding, Plan, Problem, Session, kernel};

pub struct GpuBackend {
    name: &'static str,
    doctor: fn() -> Vec<Finding>,
}

pub const CUDA: GpuBackend = GpuBackend {
    name: "cuda",
    doctor: || {
        let compiler = Nvcc::find(&BackendSettings::default()).and_then(|nvcc| nvcc.version());
        vec![
            Finding::of("device", cuda::names().map(|names| names.join("; "))),
            Finding::of("compiler", compiler),
        ]
    },
};

pub const OPENCL: GpuBackend = GpuBackend {
    name: "opencl",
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
        if problem.file.kernel().is_none() {
            return Err(Error::Input(format!(
                "the {} backend tunes only a [kernel]; a [program] runs on `cpu`",
                self.name
            )));
        }
        kernel::probe(problem)
    }

    fn plan(&self, problem: &Problem, device: &Device) -> Result<Arc<dyn Plan>, Error> {
        kernel::plan(problem, device)
    }

    /// An OpenCL device may be the processor itself, or a GPU that CUDA knows by another name.
    fn claim(&self, problem: &Problem) -> Claim {
        let address = (self.name == CUDA.name)
            .then(|| super::cuda::address(problem.file.backend(self.name).device.as_deref()).ok());
        address
            .flatten()
            .map_or(Claim::Processor, Claim::Accelerator)
    }

    fn open(&self, problem: &Problem, device: &Device) -> Result<Box<dyn Session>, Error> {
        kernel::open(problem, device)
    }
}
