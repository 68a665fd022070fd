//! Building a `[program]`'s candidates, which needs no device.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::time::Duration;

use super::compiler::Usage;
use super::export::{candidate, launch_plan_of};
use super::target::Target;
use crate::{BuildDir, Builder, Error, Failure, Fault};
use codegen::Generator;
use codegen::targets::gpu::GpuGenerator;
use codegen::targets::gpu::launch_plan::LaunchPlan;
use spaces::program::Program;

const DEFAULT_DEADLINE: Duration = Duration::from_secs(300);
/// A thread may spill this many bytes, beyond twice what the plain kernels do. More never wins.
const TOLERATED_SPILL: u64 = 256;

#[derive(Clone)]
pub struct KernelBuilder {
    pub target: Target,
    pub deadline: Duration,
    /// What the plain kernels spill.
    least_spill: u64,
}

/// The file of a candidate that holds its kernels.
pub fn source(build_dir: &BuildDir) -> PathBuf {
    build_dir.folder.join(&build_dir.candidate.files[0].0)
}

impl KernelBuilder {
    pub fn new(target: Target, timeout: Option<Duration>) -> Result<Self, Error> {
        target.compiler.clone().transpose()?;
        Ok(Self {
            target,
            deadline: timeout.unwrap_or(DEFAULT_DEADLINE),
            least_spill: 0,
        })
    }

    /// Ours for a candidate, then the user's.
    pub fn flags(&self, launch_plan: &LaunchPlan) -> Vec<String> {
        [&launch_plan.flags[..], &self.target.flags].concat()
    }

    /// A program's plain kernels, in a new folder.
    pub fn place_plain(&self, program: &Program, folder: PathBuf) -> Result<BuildDir, Error> {
        let generator = GpuGenerator::new(program, &self.target.profile)?;
        candidate(program, generator.profile.language, generator.plain()?).place(folder)
    }

    pub fn build_plain(&mut self, program: &Program, folder: &Path) -> Result<BuildDir, Error> {
        let build_dir = self.place_plain(program, folder.to_owned())?;
        self.build(&build_dir).map_err(|failure| {
            Error::Failed(format!(
                "cannot build the plain kernels, so no candidate was tried: {failure}"
            ))
        })?;
        self.least_spill = self
            .least_spill
            .max(Usage::of_build(folder).map_or(0, |usage| usage.spill_bytes));
        Ok(build_dir)
    }

    /// What is known of a built candidate before it runs.
    pub fn metrics(&self, build_dir: &BuildDir) -> BTreeMap<String, f64> {
        let mut metrics = Usage::of_build(&build_dir.folder)
            .map(Usage::metrics)
            .unwrap_or_default();
        metrics.insert("extra_bytes".into(), build_dir.candidate.extra_bytes as f64);
        metrics
    }

    /// Spares the device a candidate that `ptxas` could not keep in registers.
    pub fn prune(&self, build_dir: &BuildDir) -> Result<(), Failure> {
        match Usage::of_build(&build_dir.folder)
            .filter(|usage| usage.spill_bytes > TOLERATED_SPILL + 2 * self.least_spill)
        {
            Some(usage) => Err(Failure {
                metrics: usage.metrics(),
                ..Fault::Infeasible.because(format!(
                    "a thread spills {} bytes beyond its {} registers",
                    usage.spill_bytes, usage.registers
                ))
            }),
            None => Ok(()),
        }
    }
}

impl Builder for KernelBuilder {
    /// An OpenCL driver compiles as it loads, where a hang or a crash is put down to the candidate.
    fn build(&self, build_dir: &BuildDir) -> Result<(), Failure> {
        match &self.target.compiler {
            Some(Ok(compiler)) => compiler.build(
                &source(build_dir),
                &self.flags(&launch_plan_of(build_dir)),
                self.deadline,
            ),
            _ => Ok(()),
        }
    }
}
