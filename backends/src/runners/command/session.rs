//! Running the user's commands inside a worker.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::Mutex;
use std::time::{Duration, Instant};

use spaces::{Commands, Config, Template};
use statrs::statistics::{Data, Median};

use super::{metric, quoted};
use crate::host::memory::Buffer;
use crate::host::process::{self, Finished, excerpt};
use crate::host::sources::Sources;
use crate::{
    BuildDir, Error, Failure, Fault, Job, Measurement, Outcome, Preparation, Problem, Session,
    Watch,
};

/// Without `--timeout`, for a build, and for a run until one has worked.
const LONGEST_TIMEOUT: Duration = Duration::from_secs(3600);
/// After that, a run may take this many times the longest that worked,
const DEADLINE_OVER_LONGEST: u32 = 20;
/// and at least this long.
const LEAST_DEADLINE: Duration = Duration::from_secs(30);
/// Tells the `check` command where the run's output is.
const OUTPUT_VARIABLE: &str = "TUNE_STDOUT";

pub struct CommandSession {
    problem: Problem,
    commands: Commands,
    sources: Sources,
    /// A reported time may be a sliver of its process's, so deadlines go by the wall clock.
    longest_run: Mutex<Option<Duration>>,
}

/// One candidate's working folder, and the values of its placeholders.
struct WorkDir {
    folder: PathBuf,
    names: Config,
}

impl CommandSession {
    pub fn new(problem: &Problem, commands: &Commands) -> Result<Self, Error> {
        Ok(Self {
            problem: problem.clone(),
            commands: commands.clone(),
            sources: Sources::read(&commands.sources)?,
            longest_run: Mutex::default(),
        })
    }

    fn place(&self, build_dir: &BuildDir) -> WorkDir {
        let config =
            serde_json::from_str(&build_dir.candidate.files[0].1).expect("the plan wrote it");
        WorkDir {
            folder: build_dir.folder.join("work"),
            names: self.problem.file.names(&config),
        }
    }

    /// Runs one command, whose failure is of the kind `fault`.
    fn step(
        &self,
        step: &[Template],
        place: &WorkDir,
        deadline: Duration,
        fault: Fault,
    ) -> Result<Finished, Failure> {
        let words = Template::expand_all(step, &place.names);
        let (program, arguments) = words
            .split_first()
            .ok_or_else(|| fault.because("the command is empty"))?;
        let mut command = Command::new(program);
        command
            .args(arguments)
            .current_dir(&place.folder)
            .env("PWD", &place.folder);
        command.env(OUTPUT_VARIABLE, place.output());
        for (name, value) in &self.commands.env {
            command.env(name, value.expand(&place.names).join(" "));
        }
        let finished = process::run(&mut command, deadline).map_err(|cause| {
            let hint = match program.contains('/') && !program.starts_with('/') {
                true => " (it runs in a fresh folder; `{dir}` is that of the space file)",
                false => "",
            };
            // A check that cannot start has not found the answer wrong.
            let fault = if fault == Fault::Wrong {
                Fault::Run
            } else {
                fault
            };
            fault.because(format!("cannot start `{program}`: {cause}{hint}"))
        })?;
        let fault = if finished.status.is_some() {
            fault
        } else {
            Fault::Timeout
        };
        match finished.succeeded() {
            true => Ok(finished),
            false => Err(fault.because(format!("`{}`: {}", quoted(&words), finished.log()))),
        }
    }

    fn run_deadline(&self, job: &Job) -> Duration {
        let longest = *self.longest_run.lock().expect("no holder panics");
        let learnt = longest.map(|longest| (DEADLINE_OVER_LONGEST * longest).max(LEAST_DEADLINE));
        self.problem.options.timeout.or(learnt).unwrap_or(
            job.timeout
                .map_or(LONGEST_TIMEOUT, |timeout| timeout.min(LONGEST_TIMEOUT)),
        )
    }

    /// Gives the seconds, the named metrics and the output.
    fn run(&self, place: &WorkDir, job: &Job) -> Result<(f64, Vec<f64>, Finished), Failure> {
        let Commands {
            run,
            metric,
            metrics,
            ..
        } = &self.commands;
        let finished = self.step(run, place, self.run_deadline(job), Fault::Run)?;
        let read = |metric| {
            metric::read(metric, &finished, &place.folder).map_err(|why| {
                let output = format!("{}{}", finished.stdout, finished.stderr);
                Fault::Run.because(format!("{why}\n{}", excerpt(&output)).trim_end())
            })
        };
        let seconds = metric
            .as_ref()
            .map_or(Ok(finished.elapsed.as_secs_f64()), read)?;
        let figures = metrics.iter().map(read).collect::<Result<_, _>>()?;
        let mut longest = self.longest_run.lock().expect("no holder panics");
        *longest = longest.max(Some(finished.elapsed));
        Ok((seconds, figures, finished))
    }

    /// The files in the working folder that metrics are read from, less those that the build wrote.
    fn awaited_files(&self, place: &WorkDir) -> Vec<PathBuf> {
        let metrics = self.commands.metric.iter().chain(&self.commands.metrics);
        metrics
            .filter_map(|metric| metric.file.as_ref())
            .filter(|file| file.iter().all(|part| part != ".." && part != "/"))
            .map(|file| place.folder.join(file))
            .filter(|file| !file.exists())
            .collect()
    }

    fn check(&self, check: &[Template], place: &WorkDir, run: &Finished) -> Result<(), Failure> {
        std::fs::write(place.output(), &run.stdout)
            .map_err(|cause| Fault::Run.because(format!("cannot keep the output: {cause}")))?;
        let deadline = self.problem.options.timeout.unwrap_or(LONGEST_TIMEOUT);
        self.step(check, place, deadline, Fault::Wrong).map(drop)
    }

    fn measure(&self, build_dir: &BuildDir, job: &Job, check: Option<&[Template]>) -> Outcome {
        let (place, started) = (self.place(build_dir), Instant::now());
        let (mut samples, mut figures) = (Vec::new(), Vec::new());
        while job.wants_more(&samples, started.elapsed()) {
            let awaited = self.awaited_files(&place);
            let (seconds, metrics, finished) = self.run(&place, job)?;
            if let Some(check) = check.filter(|_| samples.is_empty()) {
                self.check(check, &place, &finished)?;
            }
            // What this run reported must not pass for the next one's figures.
            for file in awaited {
                let _ = std::fs::remove_file(file);
            }
            samples.push(seconds);
            figures.push(metrics);
        }
        let median = |column: usize| {
            Data::new(Vec::from_iter(figures.iter().map(|row| row[column]))).median()
        };
        let names = self
            .commands
            .metrics
            .iter()
            .map(|metric| metric.name.clone());
        Ok(Measurement {
            metrics: BTreeMap::from_iter(names.zip((0..self.commands.metrics.len()).map(median))),
            checked: check.is_some(),
            cut_short: job.is_hopeless(&samples),
            samples,
            ..Measurement::default()
        })
    }
}

impl WorkDir {
    fn output(&self) -> PathBuf {
        self.folder.with_file_name("stdout")
    }
}

impl Session for CommandSession {
    fn build(&self, build_dir: &BuildDir) -> Result<(), Failure> {
        let place = self.place(build_dir);
        std::fs::create_dir(&place.folder)
            .map_err(|cause| Fault::Build.because(format!("cannot make a folder: {cause}")))?;
        let deadline = self.problem.options.timeout.unwrap_or(LONGEST_TIMEOUT);
        self.commands
            .build
            .iter()
            .try_for_each(|step| self.step(step, &place, deadline, Fault::Build).map(drop))
    }

    fn prepare(&mut self, _: &Path) -> Result<Preparation, Error> {
        Ok(Preparation::default())
    }

    fn evaluate(&mut self, jobs: &[(&BuildDir, &Job)], _: &mut dyn Watch) -> Vec<Outcome> {
        let measure = |&(build_dir, job): &(&BuildDir, &Job)| {
            let job = self.commands.repeats.map_or(*job, |repeats| Job {
                timeout: job.timeout,
                ..Job::exactly(repeats)
            });
            self.measure(build_dir, &job, self.commands.check.as_deref())
        };
        if self.commands.exclusive {
            return jobs.iter().map(measure).collect();
        }
        std::thread::scope(|scope| {
            let runs: Vec<_> = jobs
                .iter()
                .map(|job| scope.spawn(|| measure(job)))
                .collect();
            runs.into_iter()
                .map(|run| run.join().expect("measuring does not panic"))
                .collect()
        })
    }

    fn execute(
        &mut self,
        build_dir: &BuildDir,
        _: &mut [Buffer],
        _: u64,
        _: &mut dyn Watch,
    ) -> Outcome {
        self.measure(build_dir, &Job::exactly(1), None)
    }

    fn verify(&self) -> Result<(), Error> {
        self.sources.verify()
    }
}
