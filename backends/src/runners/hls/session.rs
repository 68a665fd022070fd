//! Rating and checking designs inside a worker: by the model, by Vitis, or on a card.

use std::collections::BTreeMap;
use std::ffi::c_int;
use std::path::Path;
use std::time::Duration;

use codegen::targets::hls::Top;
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

/// No design's file has this name, since it is not a C identifier.
const EMULATED_TEST: &str = "tune-emulated";

type Metrics = BTreeMap<String, f64>;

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
            Flow::Emulation | Flow::Hardware => &[Step::Simulate, Step::Synthesize, Step::Package],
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
        self.area(driver, build_dir).map(drop)
    }

    fn link(&self, driver: &Driver, build_dir: &BuildDir) -> Result<(), Failure> {
        let manifest = Manifest::of(&build_dir.candidate);
        let tops = Vec::from_iter(manifest.kernels.iter().map(|kernel| kernel.name.as_str()));
        let (target, bitstream) = (&self.project.target, self.project.bitstream());
        driver.link(&build_dir.folder, target, self.flow, &tops, &bitstream)
    }

    fn emulate(&self, driver: &Driver, build_dir: &BuildDir) -> Result<(), Failure> {
        let (folder, host) = (&build_dir.folder, format!("{}.cpp", self.program.name));
        self.compiler
            .build_test(folder, self.project.testbench(), &host, EMULATED_TEST)?;
        self.synthesize(driver, build_dir)?;
        self.link(driver, build_dir)?;
        driver.emulate(folder, &self.project.target, EMULATED_TEST)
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
        let copy = |from: &Path, to: &Path| {
            std::fs::copy(from, to).map(drop).map_err(|cause| {
                Fault::Build.blameless(format!("cannot copy {bitstream}: {cause}"))
            })
        };
        if kept.exists() {
            return copy(&kept, &build_dir.folder.join(&bitstream));
        }
        self.synthesize(driver, build_dir)?;
        self.link(driver, build_dir)?;
        copy(&build_dir.folder.join(&bitstream), &kept)
    }

    /// What a design's reports say that it takes, unless that is too much.
    fn area(&self, driver: &Driver, build_dir: &BuildDir) -> Result<Metrics, Failure> {
        let kernels = Manifest::of(&build_dir.candidate).kernels;
        let report = |kernel: &Top| driver.report(&build_dir.folder, &kernel.name, &kernel.name);
        let reports = kernels.iter().map(report).collect::<Result<Vec<_>, _>>()?;
        let mut metrics = vitis::judge(&reports, self.project.target.limits(kernels.len()))?;
        metrics.insert("dies".into(), kernels.len() as f64);
        Ok(metrics)
    }

    /// The cycles of a run, by the last step of the flow.
    fn cycles(&self, driver: &Driver, build_dir: &BuildDir) -> Result<f64, Failure> {
        let (manifest, folder) = (Manifest::of(&build_dir.candidate), &build_dir.folder);
        if self.flow == Flow::Emulation {
            let (kernel, seconds) = driver.emulated(folder)?;
            let cycles = seconds / self.project.target.seconds(1.0);
            return Ok((cycles / manifest.part_of_run(&kernel)).round());
        }
        let mut reported = BTreeMap::new();
        for (die, kernel) in manifest.kernels.iter().enumerate() {
            for (pass, function) in &kernel.passes {
                let cycles = match self.flow {
                    Flow::Cosim => {
                        manifest.share_of(driver.cosimulated(folder, &kernel.name)?, die, *pass)
                    }
                    _ => vitis::worst_cycles(
                        &driver.report(folder, &kernel.name, function)?,
                        function,
                    )?,
                };
                reported.insert((die, *pass), cycles);
            }
        }
        Ok(manifest.cycles(|die, pass| reported[&(die, pass)]))
    }

    /// What the model or Vitis says, with no run of ours.
    fn predicted(&self, build_dir: &BuildDir) -> Outcome {
        let metrics = match &self.driver {
            Some(driver) => {
                let mut metrics = self.area(driver, build_dir)?;
                metrics.insert("cycles".into(), self.cycles(driver, build_dir)?);
                metrics
            }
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
            (Some(driver), None) if self.flow == Flow::Emulation => self.emulate(driver, build_dir),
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
