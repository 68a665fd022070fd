//! CUDA without a GPU. Every time is the model's; the emulator, if asked for, checks answers and counts traffic.

use std::path::Path;
use std::time::Duration;

use spaces::program::Program;

use super::builder::KernelBuilder;
use super::emulator::Emulator;
use crate::host::memory::Buffer;
use crate::measure::{Clock, ProgramCheck, Timeout, Trial};
use crate::{
    BuildDir, Builder, Error, Failure, Fault, Job, Measurement, Outcome, Preparation, Problem,
    Session, Watch,
};
use codegen::Generator;
use codegen::targets::gpu::GpuGenerator;

const DEFAULT_RUN_DEADLINE: Duration = Duration::from_secs(3600);

pub struct OfflineSession {
    problem: Problem,
    program: Program,
    builder: KernelBuilder,
    emulator: Option<Emulator>,
    check: Option<ProgramCheck>,
}

impl OfflineSession {
    pub fn new(
        problem: &Problem,
        builder: KernelBuilder,
        emulator: Option<Emulator>,
    ) -> Result<Self, Error> {
        Ok(Self {
            problem: problem.clone(),
            program: problem.program()?.clone(),
            builder,
            emulator,
            check: None,
        })
    }

    fn estimate(&self, build_dir: &BuildDir) -> Measurement {
        Measurement {
            samples: Vec::from_iter(build_dir.candidate.estimate()),
            metrics: self.builder.metrics(build_dir),
            ..Default::default()
        }
    }

    /// Gives the traffic.
    fn emulate(
        &self,
        build_dir: &BuildDir,
        arrays: &mut [Buffer],
        first_step: u64,
        steps: u64,
    ) -> Result<f64, Failure> {
        let emulator = self.emulator.as_ref().ok_or_else(|| {
            Fault::Run.because("it was built, but there is no such GPU here to run it; add --emulate to check it on this processor")
        })?;
        emulator.build(
            &self.problem.file,
            &self.program,
            build_dir,
            self.builder.deadline,
        )?;
        emulator.run(
            build_dir,
            arrays,
            first_step,
            steps,
            self.problem.options.timeout.unwrap_or(DEFAULT_RUN_DEADLINE),
        )
    }

    fn rate(&mut self, build_dir: &BuildDir, job: &Job, watch: &mut dyn Watch) -> Outcome {
        self.builder.prune(build_dir)?;
        let estimate = self.estimate(build_dir);
        let Some(mut check) = self.check.take_if(|_| !job.screening) else {
            return Ok(estimate);
        };
        let mut traffic = 0.0;
        let mut emulated = |arrays: &mut [Buffer], steps| {
            traffic = self.emulate(build_dir, arrays, 0, steps)?;
            Ok(0.0)
        };
        let trial = Trial {
            folder: &build_dir.folder,
            job,
            timeout: Timeout::default(),
            is_cold: false,
            watch,
        };
        let outcome = trial.measure(&mut check, &mut emulated, Clock::Predicted(estimate));
        let is_whole = self.check.insert(check).is_whole();
        let mut measurement = outcome?;
        measurement
            .metrics
            .extend(is_whole.then(|| ("offchip_bytes".to_owned(), traffic)));
        Ok(measurement)
    }
}

impl Session for OfflineSession {
    fn build(&self, build_dir: &BuildDir) -> Result<(), Failure> {
        self.builder.build(build_dir)
    }

    fn prepare(&mut self, scratch: &Path) -> Result<Preparation, Error> {
        // A loop program's baseline is its original, whose time on the host is no match for an estimate.
        let mut baseline_seconds = None;
        if self.program.loops.is_none() {
            self.builder
                .build_plain(&self.program, &scratch.join("kernels"))?;
            baseline_seconds =
                GpuGenerator::new(&self.program, &self.builder.target.profile)?.plain_seconds();
        }
        if self.emulator.is_none() {
            let note = "there is no such GPU here, so candidates are built but not run or checked; --emulate would check the best";
            return Ok(Preparation {
                baseline_seconds,
                notes: vec![note.to_owned()],
                ..Preparation::default()
            });
        }
        let (check, preparation) = ProgramCheck::for_elsewhere(&self.problem, scratch)?;
        self.check = Some(check);
        Ok(Preparation {
            baseline_seconds,
            ..preparation
        })
    }

    fn evaluate(&mut self, jobs: &[(&BuildDir, &Job)], watch: &mut dyn Watch) -> Vec<Outcome> {
        watch.expect_progress(None);
        jobs.iter()
            .map(|(build_dir, job)| self.rate(build_dir, job, watch))
            .collect()
    }

    fn execute(
        &mut self,
        build_dir: &BuildDir,
        arrays: &mut [Buffer],
        first_step: u64,
        watch: &mut dyn Watch,
    ) -> Outcome {
        watch.expect_progress(None);
        let mut measurement = self.estimate(build_dir);
        let traffic = self.emulate(
            build_dir,
            arrays,
            first_step,
            self.program.steps.unwrap_or(1),
        )?;
        measurement
            .metrics
            .insert("offchip_bytes".to_owned(), traffic);
        Ok(measurement)
    }
}
