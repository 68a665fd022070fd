//! Rating and checking designs inside a worker: by the model, by Vitis, or on a card.

use std::collections::BTreeMap;
use std::ffi::c_int;
use std::path::Path;
use std::time::{Duration, Instant};

use spaces::Flow;
use spaces::program::Program;

use super::Target;
use super::library::{Compiler, Instance};
use super::project::{Manifest, Project};
use super::vitis::{self, Driver, Step, Vitis};
use crate::check::{Arrays, DataSet, Reference};
use crate::memory::{self, Buffer};
use crate::process::Scratch;
use crate::{
    Error, Failure, Fault, Job, Measurement, Outcome, Placed, Preparation, Problem, Session, Watch,
    cpu,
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
    bench: Option<(Arrays, Reference)>,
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
            bench: None,
        })
    }

    fn synthesize(&self, driver: &Driver, placed: &Placed) -> Result<(), Failure> {
        let steps: &[Step] = match self.flow {
            Flow::Synthesis => &[Step::Simulate, Step::Synthesize],
            Flow::Cosim => &[Step::Simulate, Step::Synthesize, Step::Cosimulate],
            Flow::Hardware => &[Step::Simulate, Step::Synthesize, Step::Package],
        };
        for (number, kernel) in Manifest::of(&placed.candidate).kernels.iter().enumerate() {
            driver.run(
                &placed.folder,
                &self.project.component(&kernel.name),
                &Project::steps(steps, number),
            )?;
        }
        self.reported(driver, placed).map(drop)
    }

    fn build_for_card(&self, driver: &Driver, card: &Card, placed: &Placed) -> Result<(), Failure> {
        self.compiler.build(&self.program, &placed.folder, true)?;
        let (kept, bitstream) = (
            card.bitstreams.path().join(placed.candidate.hash()),
            self.project.bitstream(),
        );
        let link = |from: &Path, to: &Path| {
            std::fs::copy(from, to)
                .map(drop)
                .map_err(|cause| Fault::Build.because(format!("cannot copy {bitstream}: {cause}")))
        };
        if kept.exists() {
            return link(&kept, &placed.folder.join(&bitstream));
        }
        self.synthesize(driver, placed)?;
        let manifest = Manifest::of(&placed.candidate);
        let tops: Vec<&str> = manifest
            .kernels
            .iter()
            .map(|kernel| kernel.name.as_str())
            .collect();
        driver.link(&placed.folder, &self.project.target, &tops, &bitstream)?;
        link(&placed.folder.join(&bitstream), &kept)
    }

    /// The figures in a design's reports. A pass takes as long as its slowest kernel.
    fn reported(&self, driver: &Driver, placed: &Placed) -> Result<BTreeMap<String, f64>, Failure> {
        let (
            Manifest {
                kernels, launches, ..
            },
            folder,
        ) = (Manifest::of(&placed.candidate), &placed.folder);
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
    fn predicted(&self, placed: &Placed) -> Outcome {
        let metrics = match &self.driver {
            Some(driver) => self.reported(driver, placed)?,
            None => Manifest::of(&placed.candidate).estimate,
        };
        Ok(Measurement {
            samples: vec![self.project.target.seconds(metrics["cycles"])],
            metrics,
            ..Measurement::default()
        })
    }

    /// Most candidates are never run, so one is compiled for simulation only when it has to be.
    fn load(&self, placed: &Placed, watch: &mut dyn Watch) -> Result<Instance, Failure> {
        watch.expect_progress(None);
        memory::require(
            placed.candidate.extra_bytes,
            "holding the design's buffers on the host",
        )
        .map_err(|error| Fault::Run.because(error.to_string()))?;
        if self.card.is_none() {
            self.compiler.build(&self.program, &placed.folder, false)?;
        }
        Instance::load(
            &placed.folder,
            &self.project.bitstream(),
            self.card.as_ref().map_or(0, |card| card.number),
        )
    }

    fn measure(&mut self, placed: &Placed, job: &Job, watch: &mut dyn Watch) -> Outcome {
        if job.screening && self.driver.is_none() {
            return self.predicted(placed);
        }
        let mut measurement = if self.card.is_some() {
            Measurement::default()
        } else {
            self.predicted(placed)?
        };
        let instance = self.load(placed, watch)?;
        let (arrays, reference) = self.bench.as_mut().expect("`prepare` comes first");
        let chores = if self.card.is_some() {
            CARD_CHORES
        } else {
            Duration::ZERO
        };
        let mut run = |arrays: &mut [Buffer], steps, _: &_| {
            watch.expect_progress(job.deadline.map(|deadline| deadline.saturating_add(chores)));
            instance
                .run(arrays, 0, steps)
                .map(|figures| figures.seconds)
        };
        reference.check(arrays, &mut run)?;
        let started = Instant::now();
        while self.card.is_some() && job.wants_more(&measurement.samples, started.elapsed()) {
            arrays.restore_outputs();
            let steps = self.program.steps.unwrap_or(1);
            let seconds = run(&mut arrays.working, steps, &DataSet::default())?;
            measurement
                .samples
                .push(Fault::check_deadline(seconds, job.deadline)?);
        }
        Ok(Measurement {
            cut_short: job.is_hopeless(&measurement.samples),
            ..measurement.passed(reference.coverage.clone())
        })
    }
}

impl Session for HlsSession {
    fn build(&self, placed: &Placed) -> Result<(), Failure> {
        match (&self.driver, &self.card) {
            (Some(driver), Some(card)) => self.build_for_card(driver, card, placed),
            (Some(driver), None) => self.synthesize(driver, placed),
            (None, _) => Ok(()),
        }
    }

    /// The host's time for the reference says nothing of an FPGA, so there is no baseline.
    fn prepare(&mut self, scratch: &Path) -> Result<Preparation, Error> {
        let (arrays, reference, preparation) = cpu::reference(&self.problem, scratch)?;
        self.bench = Some((arrays, reference));
        Ok(Preparation {
            baseline_seconds: None,
            ..preparation
        })
    }

    fn evaluate(&mut self, jobs: &[(&Placed, &Job)], watch: &mut dyn Watch) -> Vec<Outcome> {
        let evaluate = |(placed, job): &(&Placed, &Job)| {
            let outcome = self.measure(placed, job, watch);
            if let (Err(_), Some((arrays, _))) = (&outcome, &mut self.bench) {
                arrays.restore_everything();
            }
            outcome
        };
        jobs.iter().map(evaluate).collect()
    }

    fn execute(
        &mut self,
        placed: &Placed,
        arrays: &mut [Buffer],
        first_step: u64,
        watch: &mut dyn Watch,
    ) -> Outcome {
        let instance = self.load(placed, watch)?;
        watch.expect_progress(self.problem.options.timeout);
        let figures = instance.run(arrays, first_step, self.program.steps.unwrap_or(1))?;
        memory::check_guards(arrays, &self.problem.file.arguments)?;
        if self.card.is_some() {
            return Ok(Measurement {
                samples: vec![figures.seconds],
                ..Measurement::default()
            });
        }
        let mut measurement = self.predicted(placed)?;
        measurement
            .metrics
            .insert("offchip_bytes".into(), figures.offchip_bytes);
        Ok(measurement)
    }

    fn verify(&self) -> Result<(), Error> {
        self.driver.as_ref().map_or(Ok(()), Driver::verify)
    }
}
