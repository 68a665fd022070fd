//! Checking and timing the user's kernel inside a worker.

use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use spaces::program::Program;
use spaces::{Access, BackendSettings, Config, Kernel, Language, Reference};

use super::host::Host;
use super::plan::KernelPlan;
use super::{PATIENCE, Runner, Unit, kernel_of};
use crate::check::{Answer, Arrays};
use crate::cpu::plain::{Builder, PlainLoops};
use crate::cpu::toolchain::Toolchain;
use crate::memory::{self, Buffer, SLOW_BYTES_PER_SECOND, total_bytes};
use crate::sources::Sources;
use crate::{
    Device, Error, Failure, Fault, Job, Measurement, Outcome, Placed, Plan, Preparation, Problem,
    Session, Watch,
};

/// Shorter runs are repeated and averaged until they add up to this,
const LEAST_SAMPLE_SECONDS: f64 = 2e-3;
/// unless restoring the arrays between them has made the sample take this long,
const LONGEST_SAMPLE: Duration = Duration::from_millis(20);
/// or there have been this many.
const MOST_REPEATS: u32 = 1000;

pub struct KernelSession {
    problem: Problem,
    plan: KernelPlan,
    limits: Vec<(String, i64)>,
    runner: Box<dyn Runner>,
    sources: Sources,
    answer: Option<Answer>,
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
    ) -> Self {
        Self {
            problem: problem.clone(),
            plan,
            limits: device.limits.clone(),
            runner,
            sources,
            answer: None,
            scratch: PathBuf::new(),
        }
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
        let mut from = |runner: &mut dyn Runner, placed: Placed| {
            runner.build(&placed).map_err(broken)?;
            answer.learn(&mut |arrays| runner.run_once(&placed, arrays).map(drop).map_err(broken))
        };
        match reference {
            Reference::Answers(given) => given
                .iter()
                .try_for_each(|(place, input)| answer.take(*place, input)),
            Reference::Program(program) => self.learn_from_program(program, answer, folder, false),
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
                let toolchain =
                    Toolchain::for_source(&self.host_settings(own == *language), *language)?;
                let mut host = Host::new(
                    Unit::new(&self.problem, sources, entry, &self.sources),
                    toolchain,
                );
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
    fn measure_fairly(&mut self, placed: &Placed, job: &Job, watch: &mut dyn Watch) -> Outcome {
        let outcome = self.measure(placed, job, watch);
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
        self.measure(placed, job, watch)
    }

    /// Every run starts from the same data, and the answer is judged after the first and the last.
    fn measure(&mut self, placed: &Placed, job: &Job, watch: &mut dyn Watch) -> Outcome {
        let (runner, answer) = (
            &mut *self.runner,
            self.answer.as_mut().expect("`prepare` comes first"),
        );
        if let Some(reported) = runner.reported(placed) {
            let reported = reported?;
            answer.check(&mut |arrays| runner.run_once(placed, arrays))?;
            return Ok(reported.passed(answer.coverage()));
        }
        let Kernel { access, .. } = kernel_of(&self.problem);
        let timeout = self.problem.options.timeout;
        let deadline = job.deadline.or(timeout).unwrap_or(
            job.patience
                .map_or(PATIENCE, |patience| patience.min(PATIENCE)),
        );
        let chores = Duration::from_secs_f64(
            total_bytes(&self.problem.file.arguments) as f64 / SLOW_BYTES_PER_SECOND,
        );
        let patience = deadline.saturating_add(chores);
        // An OpenCL driver compiles during the load and the first launch.
        let compiles = kernel_of(&self.problem).language == Language::OpenCl;
        let compiling = if compiles {
            timeout.unwrap_or(PATIENCE)
        } else {
            Duration::ZERO
        };
        let first = answer.check(&mut |arrays| {
            watch.expect_progress(Some(patience.saturating_add(compiling)));
            runner.run_once(placed, arrays)
        })?;
        Fault::check_deadline(first, Some(deadline).filter(|_| !compiles))?;

        let (mut samples, started) = (Vec::new(), Instant::now());
        while job.wants_more(&samples, started.elapsed()) {
            let (mut seconds, mut runs, begun) = (0.0, 0, Instant::now());
            while runs == 0
                || seconds < LEAST_SAMPLE_SECONDS
                    && runs < MOST_REPEATS
                    && begun.elapsed() < LONGEST_SAMPLE
            {
                watch.expect_progress(Some(patience));
                for place in (0..access.len())
                    .filter(|&place| matches!(access[place], Access::InOut | Access::Scratch))
                {
                    answer.arrays.restore(place);
                    runner.send(place, &answer.arrays.working[place])?;
                }
                if self.problem.options.cold {
                    runner.empty_caches()?;
                }
                let run = runner.run(&mut answer.arrays.working)?;
                seconds += Fault::check_deadline(run, Some(deadline))?;
                runs += 1;
            }
            samples.push(seconds / f64::from(runs));
        }
        runner.fetch(&mut answer.arrays.working)?;
        answer
            .judge()
            .map_err(|why| Fault::Wrong.because(format!("in a later run, {why}")))?;
        Ok(Measurement {
            cut_short: job.is_hopeless(&samples),
            samples,
            ..Measurement::default().passed(answer.coverage())
        })
    }
}

impl Session for KernelSession {
    fn build(&self, placed: &Placed) -> Result<(), Failure> {
        self.runner.build(placed)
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
            None => vec!["there is no [kernel.reference], so results are unchecked".into()],
            Some(names) if names.is_empty() => Vec::new(),
            Some(names) => vec![format!(
                "the reference does not give `{names}`, which is not checked"
            )],
        };
        self.scratch = scratch.to_owned();
        self.answer = Some(answer);
        Ok(Preparation {
            baseline_seconds: None,
            notes,
        })
    }

    fn evaluate(&mut self, jobs: &[(&Placed, &Job)], watch: &mut dyn Watch) -> Vec<Outcome> {
        jobs.iter()
            .map(|(placed, job)| self.measure_fairly(placed, job, watch))
            .collect()
    }

    fn execute(
        &mut self,
        placed: &Placed,
        arrays: &mut [Buffer],
        _: u64,
        watch: &mut dyn Watch,
    ) -> Outcome {
        let arguments = &self.problem.file.arguments;
        self.runner
            .reserve(arguments)
            .map_err(|error| Fault::Infeasible.because(error.to_string()))?;
        watch.expect_progress(self.problem.options.timeout);
        let seconds = self.runner.run_once(placed, arrays)?;
        memory::check_guards(arrays, arguments)?;
        self.runner.reported(placed).unwrap_or_else(|| {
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
