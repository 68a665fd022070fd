//! Rating and checking designs inside a worker: by the model, by Vitis, or on a card.

use std::collections::BTreeMap;
use std::ffi::c_int;
use std::path::Path;
use std::time::Duration;

use spaces::Flow;
use spaces::program::Program;

use super::Target;
use super::library::{Compiler, Instance};
use super::project::{Manifest, Project};
use super::vitis::{self, Driver, Step, Vitis};
use crate::host::memory::{self, Buffer};
use crate::host::process::Scratch;
use crate::measure::{Clock, ProgramCheck, Timeout, Trial};
use crate::{
    BuildDir, Error, Failure, Fault, Job, Measurement, Outcome, Preparation, Problem, Session,
    Watch,
};

/// Loading a bitstream and moving the arrays, which a run's deadline does not cover.
const CARD_CHORES: Duration = Duration::from_secs(120);

pub(super) struct HlsSession {
    problem: Problem,
    program: Program,
    project: Project,
    compiler: Compiler,
    /// `None` under `--emulate`.
    driver: Option<Driver>,
    flow: Flow,
    card: Option<Card>,
    check: Option<ProgramCheck>,
}

struct Card {
    number: c_int,
    /// Every bitstream so far, since a final builds its leaders again and each takes hours.
    bitstreams: Scratch,
}

impl HlsSession {
    pub fn new(
        problem: &Problem,
        program: &Program,
        target: &Target,
        vitis: Option<Vitis>,
    ) -> Result<Self, Error> {
        let settings = problem.file.backend("hls");
        let card = || {
            let number = settings.device.as_deref().unwrap_or("0");
            Ok::<_, Error>(Card {
                number: number.parse().map_err(|_| {
                    Error::Input(format!(
                        "`device` under [backend.hls] is a card's number, not `{number}`"
                    ))
                })?,
                bitstreams: Scratch::new().map_err(|cause| {
                    Error::Failed(format!("cannot make a temporary folder: {cause}"))
                })?,
            })
        };
        Ok(Self {
            problem: problem.clone(),
            program: program.clone(),
            project: Project::new(&problem.file, program, target),
            compiler: Compiler::find()?,
            card: (vitis.is_some() && settings.fpga.flow == Flow::Hardware)
                .then(card)
                .transpose()?,
            driver: vitis.map(|vitis| Driver::new(vitis, &problem.options)),
            flow: settings.fpga.flow,
            check: None,
        })
    }

    fn synthesize(&self, driver: &Driver, build_dir: &BuildDir) -> Result<(), Failure> {
        let steps: &[Step] = match self.flow {
            Flow::Synthesis => &[Step::Simulate, Step::Synthesize],
            Flow::Cosim => &[Step::Simulate, Step::Synthesize, Step::Cosimulate],
            Flow::Hardware => &[Step::Simulate, Step::Synthesize, Step::Package],
        };
        for (number, kernel) in Manifest::of(&build_dir.candidate)
            .kernels
            .iter()
            .enumerate()
        {
            driver.run(
                &build_dir.folder,
                &self.project.component(&kernel.name),
                &Project::steps(steps, number),
            )?;
        }
        self.reported(driver, build_dir).map(drop)
    }

    fn build_for_card(
        &self,
        driver: &Driver,
        card: &Card,
        build_dir: &BuildDir,
    ) -> Result<(), Failure> {
        self.compiler
            .build(&self.program, &build_dir.folder, true)?;
        let (kept, bitstream) = (
            card.bitstreams.path().join(build_dir.candidate.hash()),
            self.project.bitstream(),
        );
        let link = |from: &Path, to: &Path| {
            std::fs::copy(from, to)
                .map(drop)
                .map_err(|cause| Fault::Build.because(format!("cannot copy {bitstream}: {cause}")))
        };
        if kept.exists() {
            return link(&kept, &build_dir.folder.join(&bitstream));
        }
        self.synthesize(driver, build_dir)?;
        let manifest = Manifest::of(&build_dir.candidate);
        let tops: Vec<&str> = manifest
            .kernels
            .iter()
            .map(|kernel| kernel.name.as_str())
            .collect();
        driver.link(&build_dir.folder, &self.project.target, &tops, &bitstream)?;
        link(&build_dir.folder.join(&bitstream), &kept)
    }

    /// The figures in a design's reports. A pass takes as long as its slowest kernel.
    fn reported(
        &self,
        driver: &Driver,
        build_dir: &BuildDir,
    ) -> Result<BTreeMap<String, f64>, Failure> {
        let (
            Manifest {
                kernels, launches, ..
            },
            folder,
        ) = (Manifest::of(&build_dir.candidate), &build_dir.folder);
        let reports = kernels
            .iter()
            .map(|kernel| driver.report(folder, &kernel.name, &kernel.name));
        let mut metrics = vitis::judge(
            &reports.collect::<Result<Vec<_>, _>>()?,
            self.project.target.limits(kernels.len()),
        )?;
        let mut passes = vec![0.0f64; launches.len()];
        for kernel in &kernels {
            if self.flow == Flow::Cosim {
                let average = driver.cosimulated(folder, &kernel.name)?;
                passes
                    .iter_mut()
                    .for_each(|cycles| *cycles = cycles.max(average));
                continue;
            }
            for (pass, function) in &kernel.passes {
                let report = driver.report(folder, &kernel.name, function)?;
                passes[*pass] = passes[*pass].max(vitis::worst_cycles(&report, function)?);
            }
        }
        metrics.insert(
            "cycles".into(),
            passes
                .iter()
                .zip(&launches)
                .map(|(cycles, launches)| cycles * launches)
                .sum(),
        );
        metrics.insert("dies".into(), kernels.len() as f64);
        Ok(metrics)
    }

    /// What the model or Vitis says, with no run of ours.
    fn predicted(&self, build_dir: &BuildDir) -> Outcome {
        let metrics = match &self.driver {
            Some(driver) => self.reported(driver, build_dir)?,
            None => Manifest::of(&build_dir.candidate).estimate,
        };
        Ok(Measurement {
            samples: vec![self.project.target.seconds(metrics["cycles"])],
            metrics,
            ..Measurement::default()
        })
    }

    /// Most candidates are never run, so one is compiled for simulation only when it has to be.
    fn load(&self, build_dir: &BuildDir, watch: &mut dyn Watch) -> Result<Instance, Failure> {
        watch.expect_progress(None);
        memory::require(
            build_dir.candidate.extra_bytes,
            "holding the design's buffers on the host",
        )
        .map_err(|error| Fault::Run.because(error.to_string()))?;
        if self.card.is_none() {
            self.compiler
                .build(&self.program, &build_dir.folder, false)?;
        }
        Instance::load(
            &build_dir.folder,
            &self.project.bitstream(),
            self.card.as_ref().map_or(0, |card| card.number),
        )
    }

    fn measure(&mut self, build_dir: &BuildDir, job: &Job, watch: &mut dyn Watch) -> Outcome {
        if job.screening && self.driver.is_none() {
            return self.predicted(build_dir);
        }
        let (clock, slack) = match self.card {
            Some(_) => (Clock::Timed { most_repeats: 1 }, CARD_CHORES),
            None => (Clock::Predicted(self.predicted(build_dir)?), Duration::ZERO),
        };
        let instance = self.load(build_dir, watch)?;
        let mut subject =
            |arrays: &mut [Buffer], steps| Ok(instance.run(arrays, 0, steps)?.seconds);
        let timeout = Timeout {
            run: job.deadline,
            slack,
            ..Timeout::default()
        };
        let trial = Trial {
            folder: &build_dir.folder,
            job,
            timeout,
            is_cold: false,
            watch,
        };
        trial.measure(
            self.check.as_mut().expect("`prepare` comes first"),
            &mut subject,
            clock,
        )
    }
}

impl Session for HlsSession {
    fn build(&self, build_dir: &BuildDir) -> Result<(), Failure> {
        match (&self.driver, &self.card) {
            (Some(driver), Some(card)) => self.build_for_card(driver, card, build_dir),
            (Some(driver), None) => self.synthesize(driver, build_dir),
            (None, _) => Ok(()),
        }
    }

    /// The host's time for the reference says nothing of an FPGA, so there is no baseline.
    fn prepare(&mut self, scratch: &Path) -> Result<Preparation, Error> {
        let (check, preparation) = ProgramCheck::for_elsewhere(&self.problem, scratch)?;
        self.check = Some(check);
        Ok(Preparation {
            baseline_seconds: None,
            ..preparation
        })
    }

    fn evaluate(&mut self, jobs: &[(&BuildDir, &Job)], watch: &mut dyn Watch) -> Vec<Outcome> {
        jobs.iter()
            .map(|(build_dir, job)| self.measure(build_dir, job, watch))
            .collect()
    }

    fn execute(
        &mut self,
        build_dir: &BuildDir,
        arrays: &mut [Buffer],
        first_step: u64,
        watch: &mut dyn Watch,
    ) -> Outcome {
        let instance = self.load(build_dir, watch)?;
        watch.expect_progress(self.problem.options.timeout);
        let figures = instance.run(arrays, first_step, self.program.steps.unwrap_or(1))?;
        memory::check_guards(arrays, &self.problem.file.arguments)?;
        if self.card.is_some() {
            return Ok(Measurement {
                samples: vec![figures.seconds],
                ..Measurement::default()
            });
        }
        let mut measurement = self.predicted(build_dir)?;
        measurement
            .metrics
            .insert("offchip_bytes".into(), figures.offchip_bytes);
        Ok(measurement)
    }

    fn verify(&self) -> Result<(), Error> {
        self.driver.as_ref().map_or(Ok(()), Driver::verify)
    }
}
