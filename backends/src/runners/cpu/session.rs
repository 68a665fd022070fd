//! Building, checking and timing candidates inside a worker.
//!
//! OpenMP pins the thread that loads a kernel, and children inherit that. So kernels run on the
//! caller's thread, and compilers start from rayon's, which exist before anything is loaded.

use std::path::{Path, PathBuf};

use spaces::program::Program;

use crate::check::{Arrays, DataSet, Trust};
use crate::host::library::Instance;
use crate::host::memory::{self, Buffer, human_bytes};
use crate::host::plain::Builder;
use crate::host::processor;
use crate::measure::{Clock, ProgramCheck, Subject, Timeout, Trial};
use crate::{
    BuildDir, Error, Failure, Fault, Job, Measurement, Outcome, Preparation, Problem, Session,
    Watch,
};

const MOST_REPEATS: u32 = 2000;

pub(super) struct CpuSession {
    problem: Problem,
    program: Program,
    builder: Builder,
    check: Option<ProgramCheck>,
    /// The scratch folder, and the notes that the preparation gave.
    prepared: Option<(PathBuf, Vec<String>)>,
    /// Later notes, until a measurement takes them along.
    news: Vec<String>,
}

impl CpuSession {
    pub fn new(problem: &Problem, builder: Builder) -> Result<Self, Error> {
        let program = problem.program()?.clone();
        Ok(Self {
            problem: problem.clone(),
            program,
            builder,
            check: None,
            prepared: None,
            news: Vec::new(),
        })
    }

    fn learn(&self, scratch: &Path, trust: Trust) -> Result<(ProgramCheck, Preparation), Error> {
        ProgramCheck::on_host(&self.problem, &self.builder, scratch, trust)
    }

    fn measure(&mut self, build_dir: &BuildDir, job: &Job, watch: &mut dyn Watch) -> Outcome {
        let timeout = Timeout::new(job.deadline, &self.problem.file.arguments);
        let is_cold = self.problem.options.cold;
        let check = self.check(watch)?;
        timeout.arm(watch, Default::default());
        let mut subject = Loaded {
            instance: load(build_dir, check.headroom)?,
            is_cold,
        };
        let trial = Trial {
            folder: &build_dir.folder,
            job,
            timeout,
            is_cold,
            watch,
        };
        let mut measurement = trial.measure(
            check,
            &mut subject,
            Clock::Timed {
                most_repeats: MOST_REPEATS,
            },
        )?;
        measurement
            .metrics
            .insert("extra_bytes".into(), build_dir.candidate.extra_bytes as f64);
        Ok(measurement)
    }

    /// Only a reference with its whole allowances may call a candidate wrong.
    fn measure_fairly(
        &mut self,
        build_dir: &BuildDir,
        job: &Job,
        watch: &mut dyn Watch,
    ) -> Outcome {
        let is_strict = |check: &mut ProgramCheck| check.reference.is_strict;
        let mut outcome = self.measure(build_dir, job, watch);
        if outcome
            .as_ref()
            .is_err_and(|failure| failure.fault == Fault::Wrong)
            && let Some(strict) = self.check.take_if(is_strict)
        {
            self.renew_check(Some(strict), watch)?;
            outcome = self.measure(build_dir, job, watch);
        }
        Ok(Measurement {
            notes: outcome
                .as_ref()
                .map(|_| std::mem::take(&mut self.news))
                .unwrap_or_default(),
            ..outcome?
        })
    }

    fn check(&mut self, watch: &mut dyn Watch) -> Result<&mut ProgramCheck, Failure> {
        if self.check.is_none() {
            self.renew_check(None, watch)?;
        }
        Ok(self.check.as_mut().expect("it has been made"))
    }

    /// Makes it again, with every perturbed run.
    fn renew_check(
        &mut self,
        strict: Option<ProgramCheck>,
        watch: &mut dyn Watch,
    ) -> Result<(), Failure> {
        let (scratch, told) = self.prepared.as_ref().expect("`prepare` comes first");
        watch.expect_progress(None);
        let made = match strict {
            Some(strict) => strict.loosened(&self.problem, &self.builder, scratch),
            None => self.learn(scratch, Trust::new(self.problem.options.tolerance)),
        };
        let (check, preparation) = made.map_err(|error| Fault::Run.because(error.to_string()))?;
        self.news = preparation.notes;
        self.news.retain(|note| !told.contains(note));
        self.check = Some(check);
        Ok(())
    }
}

impl Session for CpuSession {
    fn build(&self, build_dir: &BuildDir) -> Result<(), Failure> {
        self.builder.build(&self.program, build_dir)
    }

    fn prepare(&mut self, scratch: &Path) -> Result<Preparation, Error> {
        let (check, preparation) = self.learn(
            scratch,
            Trust::new(self.problem.options.tolerance).strict_if_slow(),
        )?;
        self.check = Some(check);
        self.prepared = Some((scratch.to_owned(), preparation.notes.clone()));
        Ok(preparation)
    }

    fn evaluate(&mut self, jobs: &[(&BuildDir, &Job)], watch: &mut dyn Watch) -> Vec<Outcome> {
        jobs.iter()
            .map(|(build_dir, job)| self.measure_fairly(build_dir, job, watch))
            .collect()
    }

    fn execute(
        &mut self,
        build_dir: &BuildDir,
        arrays: &mut [Buffer],
        first_step: u64,
        watch: &mut dyn Watch,
    ) -> Outcome {
        let timeout = self.problem.options.timeout;
        watch.expect_progress(timeout);
        let instance = load(build_dir, memory::available())?;
        let seconds = instance.time(arrays, first_step, self.program.steps.unwrap_or(1), 1)?;
        Fault::check_deadline(seconds, timeout)?;
        memory::check_guards(arrays, &self.problem.file.arguments)?;
        Ok(Measurement {
            samples: vec![seconds],
            ..Default::default()
        })
    }
}

fn load(build_dir: &BuildDir, headroom: u64) -> Result<Instance, Failure> {
    if build_dir.candidate.extra_bytes > headroom {
        let [needed, left] = [build_dir.candidate.extra_bytes, headroom].map(human_bytes);
        return Err(Fault::Infeasible.because(format!(
            "its buffers need {needed} of memory, and {left} is left"
        )));
    }
    Instance::load(&build_dir.folder)
}

struct Loaded {
    instance: Instance,
    is_cold: bool,
}

impl Subject for Loaded {
    fn run(&mut self, arrays: &mut [Buffer], steps: u64, _: &DataSet) -> Result<f64, Failure> {
        self.instance.time(arrays, 0, steps, 1)
    }

    fn time(&mut self, arrays: &mut Arrays, steps: u64, repeats: u32) -> Result<f64, Failure> {
        arrays.restore_outputs();
        if self.is_cold {
            processor::empty_caches();
        }
        self.instance.time(&mut arrays.working, 0, steps, repeats)
    }
}
