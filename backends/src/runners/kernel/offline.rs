//! A CUDA kernel for a GPU that is elsewhere. No model knows its time, so it is built and nothing more.

use std::path::Path;

use super::Unit;
use super::device::CudaBuild;
use crate::host::memory::Buffer;
use crate::runners::gpu::Usage;
use crate::{
    BuildDir, Error, Failure, Fault, Job, Measurement, Outcome, Preparation, Session, Watch,
};

pub struct OfflineKernel {
    pub unit: Unit,
    pub cuda: CudaBuild,
}

/// With no samples, it is stored as pruned, and so never wins.
fn built(build_dir: &BuildDir) -> Outcome {
    Ok(Measurement {
        metrics: Usage::of_build(&build_dir.folder)
            .map(Usage::metrics)
            .unwrap_or_default(),
        cut_short: true,
        ..Measurement::default()
    })
}

impl Session for OfflineKernel {
    fn build(&self, build_dir: &BuildDir) -> Result<(), Failure> {
        self.cuda.build(&self.unit, build_dir)
    }

    fn prepare(&mut self, _: &Path) -> Result<Preparation, Error> {
        Ok(Preparation {
            notes: vec![
                "there is no such GPU here, so candidates are built but not run, checked or ranked"
                    .into(),
            ],
            ..Preparation::default()
        })
    }

    fn evaluate(&mut self, jobs: &[(&BuildDir, &Job)], _: &mut dyn Watch) -> Vec<Outcome> {
        jobs.iter().map(|(build_dir, _)| built(build_dir)).collect()
    }

    fn execute(&mut self, _: &BuildDir, _: &mut [Buffer], _: u64, _: &mut dyn Watch) -> Outcome {
        Err(Fault::Run.because("it was built, but there is no such GPU here to run it"))
    }
}
