//! The `cuda` and `opencl` backends.

use std::sync::Arc;

use super::builder::KernelBuilder;
use super::export::GpuPackager;
use super::offline::OfflineSession;
use super::session::GpuSession;
use super::target::{self, Placement, Target};
use super::{cuda, doctor};
use crate::host::device_lock::Claim;
use crate::program_plan::{Mode, plan};
use crate::{Backend, Device, Error, Features, Finding, Plan, Problem, Session};
use codegen::targets::gpu::{GpuGenerator, GpuLoopGenerator, Language};

pub struct GpuBackend {
    name: &'static str,
    language: Language,
    doctor: fn(Option<&str>) -> Vec<Finding>,
}

pub const CUDA: GpuBackend = GpuBackend {
    name: "cuda",
    language: Language::Cuda,
    doctor: doctor::cuda,
};

pub const OPENCL: GpuBackend = GpuBackend {
    name: "opencl",
    language: Language::OpenCl,
    doctor: doctor::opencl,
};

impl Backend for GpuBackend {
    fn name(&self) -> &'static str {
        self.name
    }

    fn doctor(&self, device: Option<&str>) -> Vec<Finding> {
        (self.doctor)(device)
    }

    fn features(&self) -> Features {
        Features {
            chooses_device: true,
            cross_compiles: self.language == Language::Cuda,
            empties_caches: true,
            ..Features::default()
        }
    }

    fn settings(&self) -> &'static [&'static str] {
        match self.language {
            Language::Cuda => &["compiler", "flags", "device", "arch"],
            Language::OpenCl => &["flags", "device"],
        }
    }

    fn probe(&self, problem: &Problem) -> Result<Device, Error> {
        target::probe(problem, self.language)
    }

    fn plan(&self, problem: &Problem, device: &Device) -> Result<Arc<dyn Plan>, Error> {
        let target = Target::of(device)?;
        let is_here = matches!(target.place, Placement::Devices(_));
        let mode = Mode {
            is_estimated: !is_here,
            builds_ahead: is_here && target.compiler.is_some(),
            only_builds: matches!(target.place, Placement::Nowhere),
            ..Mode::default()
        };
        let (program, profile) = (problem.program()?, &target.profile);
        let packager = GpuPackager {
            file: problem.file.clone(),
            profile: profile.clone(),
            flags: target.flags,
        };
        Ok(match program.loops {
            Some(_) => plan(GpuLoopGenerator::new(program, profile)?, packager, mode),
            None => plan(GpuGenerator::new(program, profile)?, packager, mode),
        })
    }

    /// An OpenCL device may be the processor itself, or a GPU that CUDA knows by another name.
    fn claim(&self, problem: &Problem) -> Claim {
        let address = (self.language == Language::Cuda && !problem.options.emulate)
            .then(|| cuda::address(cuda::assigned(problem).as_deref()).ok());
        address
            .flatten()
            .map_or(Claim::Processor, Claim::Accelerator)
    }

    fn open(&self, problem: &Problem, device: &Device) -> Result<Box<dyn Session>, Error> {
        let target = Target::of(device)?;
        let (place, builder) = (
            target.place.clone(),
            KernelBuilder::new(target, problem.options.timeout)?,
        );
        Ok(match place {
            Placement::Devices(devices) => Box::new(GpuSession::new(problem, builder, &devices)?),
            Placement::Emulator(emulator) => {
                Box::new(OfflineSession::new(problem, builder, Some(emulator))?)
            }
            Placement::Nowhere => Box::new(OfflineSession::new(problem, builder, None)?),
        })
    }
}
