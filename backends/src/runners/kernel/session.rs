//! Checking and timing the user's kernel inside a worker.

use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use spaces::program::Program;
use spaces::{Access, BackendSettings, Config, Kernel, Language, Reference};

use super::host::Host;
use super::own_check::OwnCheck;
use super::plan::KernelPlan;
use super::{DEFAULT_TIMEOUT, Runner, Unit, kernel_of};
use crate::check::{Answer, Arrays, DataSet, PlainLoops};
use crate::host::memory::{self, Buffer};
use crate::host::plain::Builder;
use crate::host::sources::Sources;
use crate::host::toolchain::Toolchain;
use crate::measure::{Clock, Subject, Timeout, Trial};
use crate::{
    BuildDir, Device, Error, Failure, Fault, Job, Measurement, Outcome, Plan, Preparation, Problem,
    Session, Watch,
};

/// Restoring the arrays between short runs may make a sample take this long.
const LONGEST_SAMPLE: Duration = Duration::from_millis(20);
const MOST_REPEATS: u32 = 1000;

pub struct KernelSession {
    problem: Problem,
    plan: KernelPlan,
    limits: Vec<(String, i64)>,
    runner: Box<dyn Runner>,
    sources: Sources,
    answer: Option<Answer>,
    check: Option<OwnCheck>,
    /// Whether it has passed a candidate on other data. Until then it may know only the answer to the user's.
    is_check_general: bool,
    scratch: PathBuf,
}

fn broken(failure: impl std::fmt::Display) -> Error {
    Error::Input(format!(
        "the reference failed, so no candidate was tried: {failure}"
    ))
}

impl KernelSession {
    pub fn new(
        problem: &Problem,
        plan: KernelPlan,
        device: &Device,
        runner: Box<dyn Runner>,
        sources: Sources,
    ) -> Result<Self, Error> {
        let mut session = Self {
            check: None,
            is_check_general: false,
            problem: problem.clone(),
            plan,
            limits: device.limits.clone(),
            runner,
            sources,
            answer: None,
            scratch: PathBuf::new(),
        };
        if let Some(Reference::Check {
            entry,
            sources,
            language,
        }) = &kernel_of(problem).reference
        {
            session.check = Some(OwnCheck::new(session.host(sources, entry, *language)?));
        }
        Ok(session)
    }

    fn host(&self, sources: &[PathBuf], entry: &str, language: Language) -> Result<Host, Error> {
        let settings = self.host_settings(kernel_of(&self.problem).language == language);
        let unit = Unit::new(&self.problem, sources, entry, &self.sources);
        Ok(Host::new(
            unit,
            Toolchain::for_source(&settings, language)?,
            &self.problem.file.arguments,
        ))
    }

    /// Holds the arrays that a candidate has left to the user's own check.
    fn pass_check(&mut self, build_dir: &BuildDir, mut measurement: Measurement) -> Outcome {
        let (Some(check), Some(answer)) = (&mut self.check, &mut self.answer) else {
            return Ok(measurement);
        };
        let mut judge = |arrays: &[Buffer]| check.judge(build_dir, arrays, &self.scratch);
        let mut verdict = judge(&answer.arrays.working);
        answer.arrays.restore_everything();
        if let Some(data) = answer.varied_inputs().filter(|_| verdict.is_ok()) {
            answer.arrays.load(&data);
            let ran = self.runner.run_once(build_dir, &mut answer.arrays.working);
            match ran.and_then(|_| judge(&answer.arrays.working)) {
                Ok(()) => self.is_check_general = true,
                Err(failure) if failure.is_blameless => verdict = Err(failure),
                Err(failure) if self.is_check_general => {
                    verdict = Err(failure
                        .fault
                        .because(format!("on random data, {}", failure.log)))
                }
                Err(_) => {}
            }
            answer.arrays.restore_everything();
        }
        measurement.checked = true;
        verdict.map(|()| measurement)
    }

    /// Gives the knobs that a reference leaves out their first values.
    fn completed(&self, partial: &Config) -> Result<Config, Error> {
        let firsts = self
            .problem
            .file
            .own_knobs(&self.limits)?
            .into_iter()
            .map(|knob| (knob.name, knob.values[0].clone()));
        Ok(firsts.chain(partial.0.clone()).collect())
    }

    fn learn(
        &mut self,
        reference: &Reference,
        answer: &mut Answer,
        folder: &Path,
    ) -> Result<(), Error> {
        let mut from = |runner: &mut dyn Runner, build_dir: BuildDir| {
            runner.build(&build_dir).map_err(broken)?;
            answer.learn(&mut |arrays| {
                runner
                    .run_once(&build_dir, arrays)
                    .map(drop)
                    .map_err(broken)
            })
        };
        match reference {
            Reference::Answers(given) => given
                .iter()
                .try_for_each(|(place, input)| answer.take(*place, input)),
            Reference::Program(program) => self.learn_from_program(program, answer, folder, false),
            Reference::Check { .. } => Ok(()),
            Reference::Kernel(other, config) => {
                let candidate = self
                    .plan
                    .of(other)
                    .generate(&self.completed(config)?)
                    .map_err(broken)?;
                let own = self.runner.turn_to(Unit::new(
                    &self.problem,
                    &other.sources,
                    &other.entry,
                    &self.sources,
                ));
                let learnt = from(&mut *self.runner, candidate.place(folder.into())?);
                self.runner
                    .turn_to(own.expect("such a reference is for a GPU"));
                learnt
            }
            Reference::Config(partial) => {
                let candidate = self
                    .plan
                    .generate(&self.completed(partial)?)
                    .map_err(broken)?;
                from(&mut *self.runner, candidate.place(folder.into())?)
            }
            Reference::Function {
                entry,
                sources,
                language,
                config,
            } => {
                let config = self.completed(config)?;
                let mut call = self.plan.call(&config).map_err(broken)?;
                let own = kernel_of(&self.problem).language;
                if own != *language {
                    call.flags.clear();
                }
                let mut host = self.host(sources, entry, *language)?;
                from(
                    &mut host,
                    self.plan
                        .candidate(&config, &call)
                        .map_err(broken)?
                        .place(folder.into())?,
                )
            }
        }
    }

    /// `[backend.cpu]` describes the kernel's compiler, or the reference's if the kernel is for a GPU.
    fn host_settings(&self, is_kernels_language: bool) -> BackendSettings {
        match is_kernels_language || self.problem.file.own_backend() != Some("cpu") {
            true => self.problem.file.backend("cpu"),
            false => BackendSettings::default(),
        }
    }

    fn learn_from_program(
        &self,
        program: &Program,
        answer: &mut Answer,
        folder: &Path,
        is_thorough: bool,
    ) -> Result<(), Error> {
        let settings = self.host_settings(kernel_of(&self.problem).language == Language::C);
        let builder = Builder::here(&settings, None)?;
        let built = builder.build_plain(program, folder)?;
        let plain = &mut PlainLoops::load(&builder, program, &built)?;
        answer.learn_from_program(program, plain, is_thorough)
    }

    /// Only a reference with its whole allowances may call a candidate wrong.
    fn measure_fairly(
        &mut self,
        build_dir: &BuildDir,
        job: &Job,
        watch: &mut dyn Watch,
    ) -> Outcome {
        let outcome = self.measure(build_dir, job, watch);
        let is_wrong = outcome
            .as_ref()
            .is_err_and(|failure| failure.fault == Fault::Wrong);
        let (Some(mut answer), Some(Reference::Program(program))) = (
            self.answer.take_if(|answer| is_wrong && answer.is_strict),
            &kernel_of(&self.problem).reference,
        ) else {
            return outcome;
        };
        watch.expect_progress(None);
        answer.arrays.restore_everything();
        let learnt =
            self.learn_from_program(program, &mut answer, &self.scratch.join("thorough"), true);
        self.answer = Some(answer);
        learnt.map_err(|error| Fault::Run.because(error.to_string()))?;
        self.measure(build_dir, job, watch)
    }

    fn measure(&mut self, build_dir: &BuildDir, job: &Job, watch: &mut dyn Watch) -> Outcome {
        let (
            Kernel {
                access, language, ..
            },
            options,
        ) = (kernel_of(&self.problem), &self.problem.options);
        let usual = job
            .timeout
            .map_or(DEFAULT_TIMEOUT, |timeout| timeout.min(DEFAULT_TIMEOUT));
        let deadline = job.deadline.or(options.timeout).unwrap_or(usual);
        let mut timeout = Timeout::new(Some(deadline), &self.problem.file.arguments);
        // An OpenCL driver compiles during the load and the first launch.
        if *language == Language::OpenCl {
            timeout.warm_up = options.timeout.unwrap_or(DEFAULT_TIMEOUT);
        }
        let (clock, timeout) = match self.runner.reported(build_dir) {
            Some(reported) => (Clock::Predicted(reported?), Timeout::default()),
            None => (
                Clock::Timed {
                    most_repeats: MOST_REPEATS,
                },
                timeout,
            ),
        };
        let is_cold = options.cold;
        let mut subject = Built {
            runner: &mut *self.runner,
            build_dir,
            access,
            is_cold,
            is_loaded: false,
        };
        let trial = Trial {
            folder: &build_dir.folder,
            job,
            timeout,
            is_cold,
            watch,
        };
        let measurement = trial.measure(
            self.answer.as_mut().expect("`prepare` comes first"),
            &mut subject,
            clock,
        )?;
        if self.check.is_some() {
            // Two builds, two checks and a run. All but the run have deadlines of their own, which name the cause.
            let each = options.timeout.unwrap_or(DEFAULT_TIMEOUT);
            watch.expect_progress(Some(each.saturating_mul(5)));
        }
        self.pass_check(build_dir, measurement)
    }
}

struct Built<'a> {
    runner: &'a mut dyn Runner,
    build_dir: &'a BuildDir,
    access: &'a [Access],
    is_cold: bool,
    /// The runner holds the last candidate that ran, and a rerun has no checked run to replace it.
    is_loaded: bool,
}

impl Subject for Built<'_> {
    fn run(&mut self, arrays: &mut [Buffer], _: u64, _: &DataSet) -> Result<f64, Failure> {
        self.is_loaded = true;
        self.runner.run_once(self.build_dir, arrays)
    }

    /// Every run starts from the same data, since the time of the user's kernel may depend on it.
    fn time(&mut self, arrays: &mut Arrays, _: u64, repeats: u32) -> Result<f64, Failure> {
        if !self.is_loaded {
            arrays.restore_everything();
            self.run(&mut arrays.working, 1, &DataSet::default())?;
        }
        let (mut seconds, mut runs, begun) = (0.0, 0, Instant::now());
        while runs == 0 || runs < repeats && begun.elapsed() < LONGEST_SAMPLE {
            for (place, access) in self.access.iter().enumerate() {
                if matches!(access, Access::InOut | Access::Scratch) {
                    arrays.restore(place);
                    self.runner.send(place, &arrays.working[place])?;
                }
            }
            if self.is_cold {
                self.runner.empty_caches()?;
            }
            seconds += self.runner.run(&mut arrays.working)?;
            runs += 1;
        }
        Ok(seconds / f64::from(runs))
    }

    fn dozes(&self) -> bool {
        self.runner.is_on_gpu()
    }

    fn fetch(&mut self, arrays: &mut [Buffer]) -> Result<(), Failure> {
        self.runner.fetch(arrays)
    }
}

impl Session for KernelSession {
    fn build(&self, build_dir: &BuildDir) -> Result<(), Failure> {
        self.runner.build(build_dir)
    }

    fn prepare(&mut self, scratch: &Path) -> Result<Preparation, Error> {
        let (kernel, arguments) = (
            kernel_of(&self.problem).clone(),
            &self.problem.file.arguments,
        );
        Arrays::require_memory(arguments, 0)?;
        self.runner.reserve(arguments)?;
        let tolerances = (
            self.problem.options.tolerance.or(kernel.tolerance),
            kernel.absolute_tolerance,
        );
        let mut answer = Answer::new(arguments, &kernel.access, tolerances)?;
        if let Some(reference) = &kernel.reference {
            self.learn(reference, &mut answer, &scratch.join("reference"))?;
        }
        let notes = match answer
            .coverage()
            .map(|coverage| coverage.unchecked.join("`, `"))
        {
            None if self.check.is_some() => Vec::new(),
            None => vec!["there is no [kernel.reference], so results are unchecked".into()],
            Some(names) if names.is_empty() => Vec::new(),
            Some(names) => vec![format!(
                "the reference does not give `{names}`, which is not checked"
            )],
        };
        self.scratch = scratch.to_owned();
        self.answer = Some(answer);
        Ok(Preparation {
            notes,
            ..Preparation::default()
        })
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
        _: u64,
        watch: &mut dyn Watch,
    ) -> Outcome {
        let arguments = &self.problem.file.arguments;
        self.runner
            .reserve(arguments)
            .map_err(|error| Fault::Infeasible.because(error.to_string()))?;
        watch.expect_progress(self.problem.options.timeout);
        let seconds = self.runner.run_once(build_dir, arrays)?;
        memory::check_guards(arrays, arguments)?;
        self.runner.reported(build_dir).unwrap_or_else(|| {
            Ok(Measurement {
                samples: vec![seconds],
                ..Default::default()
            })
        })
    }

    fn verify(&self) -> Result<(), Error> {
        self.runner.verify()?;
        self.sources.verify()
    }
}
