//! CUDA without a GPU. Every time is the model's; the emulator, if asked for, checks answers and counts traffic.

use std::path::Path;
use std::time::Duration;

use super::emulator::Emulator;
use super::plan::GpuPlan;
use super::script::Script;
use super::workshop::Workshop;
use crate::check::{Arrays, Reference};
use crate::memory::Buffer;
use crate::{
    Builder, Error, Failure, Fault, Job, Measurement, Outcome, Placed, Preparation, Problem,
    Session, Watch, cpu,
};

const DEFAULT_RUN_DEADLINE: Duration = Duration::from_secs(3600);

pub struct AbsentSession {
    problem: Problem,
    plan: GpuPlan,
    workshop: Workshop,
    emulator: Option<Emulator>,
    bench: Option<(Arrays, Reference)>,
}

impl AbsentSession {
    pub fn new(
        problem: &Problem,
        workshop: Workshop,
        emulator: Option<Emulator>,
    ) -> Result<Self, Error> {
        Ok(Self {
            problem: problem.clone(),
            plan: GpuPlan::new(&problem.file, &workshop.target)?,
            workshop,
            emulator,
            bench: None,
        })
    }

    fn estimate(&self, placed: &Placed) -> Measurement {
        Measurement {
            samples: vec![Script::of(&placed.candidate).expected_seconds],
            metrics: self.workshop.metrics(placed),
            ..Default::default()
        }
    }

    /// Gives the traffic.
    fn emulate(
        &self,
        placed: &Placed,
        arrays: &mut [Buffer],
        first_step: u64,
        steps: u64,
    ) -> Result<f64, Failure> {
        let emulator = self.emulator.as_ref().ok_or_else(|| {
            Fault::Run.because("it was built, but there is no such GPU here to run it; add --emulate to check it on this processor")
        })?;
        emulator.build(
            &self.plan.file,
            &self.plan.generator,
            placed,
            self.workshop.deadline,
        )?;
        emulator.run(
            placed,
            arrays,
            first_step,
            steps,
            self.problem.options.timeout.unwrap_or(DEFAULT_RUN_DEADLINE),
        )
    }

    fn rate(&mut self, placed: &Placed, job: &Job) -> Outcome {
        self.workshop.prune(placed)?;
        let mut measurement = self.estimate(placed);
        let Some((mut arrays, reference)) = self.bench.take_if(|_| !job.screening) else {
            return Ok(measurement);
        };
        let traffic = reference.check(&mut arrays, &mut |arrays, steps, _| {
            self.emulate(placed, arrays, 0, steps)
        });
        let is_whole = reference.steps() == self.plan.program().steps.unwrap_or(1);
        let coverage = reference.coverage.clone();
        arrays.restore_everything();
        self.bench = Some((arrays, reference));
        measurement
            .metrics
            .extend(Some(("offchip_bytes".to_owned(), traffic?)).filter(|_| is_whole));
        Ok(measurement.passed(coverage))
    }
}

impl Session for AbsentSession {
    fn build(&self, placed: &Placed) -> Result<(), Failure> {
        self.workshop.build(placed)
    }

    fn prepare(&mut self, scratch: &Path) -> Result<Preparation, Error> {
        let plain = self
            .workshop
            .build_plain(self.plan.plain()?, &scratch.join("kernels"))?;
        let baseline_seconds = Some(Script::of(&plain.candidate).expected_seconds);
        if self.emulator.is_none() {
            let note = "there is no such GPU here, so candidates are built but not run or checked; --emulate would check the best";
            return Ok(Preparation {
                baseline_seconds,
                notes: vec![note.to_owned()],
            });
        }
        let (arrays, reference, preparation) = cpu::reference(&self.problem, scratch)?;
        self.bench = Some((arrays, reference));
        Ok(Preparation {
            baseline_seconds,
            ..preparation
        })
    }

    fn evaluate(&mut self, jobs: &[(&Placed, &Job)], watch: &mut dyn Watch) -> Vec<Outcome> {
        watch.expect_progress(None);
        jobs.iter()
            .map(|(placed, job)| self.rate(placed, job))
            .collect()
    }

    fn execute(
        &mut self,
        placed: &Placed,
        arrays: &mut [Buffer],
        first_step: u64,
        watch: &mut dyn Watch,
    ) -> Outcome {
        watch.expect_progress(None);
        let mut measurement = self.estimate(placed);
        let traffic = self.emulate(
            placed,
            arrays,
            first_step,
            self.plan.program().steps.unwrap_or(1),
        )?;
        measurement
            .metrics
            .insert("offchip_bytes".to_owned(), traffic);
        Ok(measurement)
    }
}
