//! Building candidates, and sharing them out among jobs.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::OnceLock;
use std::time::Duration;

use spaces::program::Program;

use super::Site;
use super::data::Data;
use super::launch::{self, Timeouts};
use crate::check::COMPARER;
use crate::host::memory::{Buffer, SLOW_BYTES_PER_SECOND, total_bytes};
use crate::host::process::{self, Scratch};
use crate::host::{library, processor};
use crate::measure::ProgramCheck;
use crate::{
    BuildDir, Error, Failure, Fault, Files, Job, Measurement, Outcome, Preparation, Problem,
    Session, Watch,
};
use codegen::abi::fill_in;
use codegen::targets::sunway::SLAVE_FILE;

const DEFAULT_BUILD_DEADLINE: Duration = Duration::from_secs(300);
/// For a launcher to bring up the ranks, beyond any `--timeout`.
const START_UP: Duration = Duration::from_secs(60);
/// For a run that nothing else sets a deadline for.
const LONGEST_RUN: Duration = Duration::from_secs(3600);
/// Between two runs, for whatever does not grow with the arrays.
const INTERLUDE: Duration = Duration::from_secs(2);
/// A Sunway host core reads and compares arrays this many times more slowly than we allow elsewhere.
const SLOW_HOST: f64 = 10.0;
/// What a kernel defines for others to see. Each gets its own, so that several can share a program.
const SYMBOLS: [&str; 7] = ["create", "run", "seek", "destroy", "error", "box", "cores"];

/// Runs a problem's candidates at a [`Site`].
pub struct JobSession {
    problem: Problem,
    program: Program,
    site: Site,
    /// What the site adds to every job: headers, and sources that are compiled once.
    support: Files,
    /// Replaces the time of the reference, where that ran on another kind of machine.
    baseline: Option<Option<f64>>,
    scratch: Scratch,
    common: OnceLock<Result<Vec<PathBuf>, Failure>>,
    data: Option<Data>,
    /// Why no job can run, whatever is in it.
    trouble: Option<Error>,
}

impl JobSession {
    pub fn new(problem: &Problem, site: Site, mut support: Files) -> Result<Self, Error> {
        rayon::broadcast(|_| ());
        support.push(("tune-job.h".into(), include_str!("tune-job.h").into()));
        support.push(("tune-job.c".into(), include_str!("tune-job.c").into()));
        support.push((COMPARER.0.into(), COMPARER.1.into()));
        let scratch = Scratch::new().map_err(unwritable)?;
        for (name, text) in &support {
            std::fs::write(scratch.path().join(name), text).map_err(unwritable)?;
        }
        Ok(Self {
            program: problem.program()?.clone(),
            problem: problem.clone(),
            baseline: None,
            common: OnceLock::new(),
            data: None,
            trouble: None,
            site,
            support,
            scratch,
        })
    }

    /// For a target that is not this machine, whose baseline takes so long if that is known.
    pub fn elsewhere(self, baseline: Option<f64>) -> Self {
        Self {
            baseline: Some(baseline),
            ..self
        }
    }

    fn tool(&self, words: &[String], folder: &Path, more: &[String]) -> Result<(), Failure> {
        let deadline = self
            .problem
            .options
            .timeout
            .unwrap_or(DEFAULT_BUILD_DEADLINE);
        let mut command = Command::new(&words[0]);
        process::compile(command.args(&words[1..]).args(more), folder, deadline).map(drop)
    }

    fn compile(&self, folder: &Path, source: &str, defines: &[String]) -> Result<PathBuf, Failure> {
        let words = if source.ends_with(SLAVE_FILE) {
            &self.site.slave
        } else {
            &self.site.host
        };
        let object = object_of(source);
        let include = format!("-I{}", self.scratch.path().display());
        let files = [
            include,
            "-c".into(),
            source.into(),
            "-o".into(),
            object.clone(),
        ];
        self.tool(
            words,
            folder,
            &[&self.site.defines, defines, &files].concat(),
        )?;
        Ok(folder.join(object))
    }

    fn common_objects(&self) -> Result<Vec<PathBuf>, Failure> {
        let compile = |source| self.compile(self.scratch.path(), source, &[]);
        let build = || sources(&self.support).map(compile).collect();
        self.common.get_or_init(build).clone()
    }

    /// Makes one program of some candidates, in the folder of the first.
    fn link(&self, entrants: &[(&BuildDir, Job)]) -> Result<PathBuf, Failure> {
        let folder = &entrants[0].0.folder;
        let names: Vec<String> = entrants
            .iter()
            .map(|(build_dir, _)| entrant_name(build_dir))
            .collect();
        let list = format!(
            "#include \"tune-job.h\"\nextern const tune_entrant {};\nconst tune_entrant *const tune_entrants[] = {{&{}, 0}};\n",
            names.join(", "),
            names.join(", &")
        );
        write(folder, "tune-entrants.c", &list)?;
        let mut objects = self.common_objects()?;
        objects.push(self.compile(folder, "tune-entrants.c", &[])?);
        for (build_dir, _) in entrants {
            let own = sources(&build_dir.candidate.files).chain([library::ADAPTER]);
            objects.extend(own.map(|source| build_dir.folder.join(object_of(source))));
        }
        let objects = objects.iter().map(|object| object.display().to_string());
        let more: Vec<String> = objects
            .chain(["-o".into(), "tune-job".into()])
            .chain(self.site.libraries.clone())
            .collect();
        self.tool(&self.site.link, folder, &more)?;
        Ok(folder.join("tune-job"))
    }

    /// One job. It gives the outcomes of the first entrants, and of at least one.
    fn submit(
        &self,
        entrants: &[(&BuildDir, Job)],
        data: &Data,
        first_step: u64,
    ) -> Result<Vec<Outcome>, Error> {
        let program = match self.link(entrants) {
            Ok(program) => program,
            Err(_) if entrants.len() > 1 => {
                return self.submit(&entrants[..entrants.len() / 2], data, first_step);
            }
            Err(failure) => return Ok(vec![Err(failure)]),
        };
        let (folder, arguments) = (&entrants[0].0.folder, &self.problem.file.arguments);
        let (orders, jobs) = (
            folder.join("tune-orders.txt"),
            entrants.iter().map(|entrant| entrant.1),
        );
        data.write_orders(&orders, arguments, (first_step, self.steps()), jobs.clone())
            .map_err(unwritable)?;

        let launcher = self.site.launcher.iter().map(PathBuf::from);
        let words: Vec<PathBuf> = launcher
            .chain([program, data.folder.clone(), orders])
            .collect();
        let mut command = Command::new(&words[0]);
        command.args(&words[1..]).current_dir(folder);
        processor::unpin(&mut command);
        let slowness = if self.site.queue.is_some() {
            SLOW_HOST
        } else {
            1.0
        };
        let chores = 4.0 * slowness * total_bytes(arguments) as f64 / SLOW_BYTES_PER_SECOND;
        let chores = INTERLUDE + Duration::from_secs_f64(chores);
        let start_up = self
            .problem
            .options
            .timeout
            .map_or(10 * START_UP, |timeout| timeout.saturating_add(START_UP));
        let to_run = jobs.map(|job| job.deadline.unwrap_or(LONGEST_RUN).saturating_add(chores));
        let timeouts = Timeouts {
            to_start: self.site.queue.unwrap_or(start_up),
            to_run: to_run.collect(),
            is_queued: self.site.queue.is_some(),
        };
        let outcomes = launch::run(&mut command, &timeouts)?;
        let judged = outcomes.into_iter().zip(entrants);
        Ok(judged
            .map(|(outcome, (build_dir, job))| judge(outcome?, build_dir, job))
            .collect())
    }

    /// A candidate that ends its job takes no other with it: the rest go into a new one.
    fn run_all(&self, entrants: &[(&BuildDir, Job)], data: &Data) -> Result<Vec<Outcome>, Error> {
        let mut outcomes = Vec::new();
        while outcomes.len() < entrants.len() {
            outcomes.extend(self.submit(&entrants[outcomes.len()..], data, 0)?);
        }
        outcomes
            .iter_mut()
            .flatten()
            .for_each(|measurement| measurement.pass(data.coverage.clone()));
        Ok(outcomes)
    }

    fn steps(&self) -> u64 {
        self.program.steps.unwrap_or(1)
    }

    /// A run under the user's deadline alone.
    fn unhurried(&self, samples: usize) -> Job {
        Job {
            deadline: self.problem.options.timeout,
            ..Job::exactly(samples)
        }
    }

    fn give_up(&mut self, trouble: Error) -> Failure {
        Fault::Run.because(self.trouble.insert(trouble).to_string())
    }
}

impl Session for JobSession {
    fn build(&self, build_dir: &BuildDir) -> Result<(), Failure> {
        let (name, entrant) = (&self.program.name, entrant_name(build_dir));
        let adapter = fill_in(include_str!("adapter.c"), &self.program);
        write(&build_dir.folder, library::ADAPTER, &adapter)?;
        let renames = SYMBOLS
            .iter()
            .map(|symbol| format!("-D{name}_{symbol}={entrant}_{symbol}"));
        let defines: Vec<String> = renames
            .chain([format!("-DTUNE_ENTRANT={entrant}")])
            .collect();
        for source in sources(&build_dir.candidate.files).chain([library::ADAPTER]) {
            self.compile(&build_dir.folder, source, &defines)?;
        }
        self.common_objects().map(drop)
    }

    fn prepare(&mut self, scratch: &Path) -> Result<Preparation, Error> {
        let (mut check, mut preparation) = ProgramCheck::for_elsewhere(&self.problem, scratch)?;
        let data = Data::with_answers(scratch.join("data"), &mut check.arrays, &check.reference);
        self.data = Some(data.map_err(unwritable)?);
        preparation.baseline_seconds = self.baseline.unwrap_or(preparation.baseline_seconds);
        preparation.is_baseline_final &= self.baseline.is_none();
        Ok(preparation)
    }

    fn evaluate(&mut self, jobs: &[(&BuildDir, &Job)], watch: &mut dyn Watch) -> Vec<Outcome> {
        watch.expect_progress(None);
        let data = self.data.as_ref().expect("`prepare` comes first");
        let screened = |build_dir: &BuildDir, job: &Job| {
            build_dir.candidate.estimate().filter(|_| job.screening)
        };
        let entrants = jobs
            .iter()
            .filter(|(build_dir, job)| screened(build_dir, job).is_none());
        // An emulator's time means nothing, but what it counts has to be of a whole run.
        let entrants = entrants.map(|&(build_dir, job)| match build_dir.candidate.estimate() {
            Some(_) => (
                build_dir,
                self.unhurried(usize::from(!data.checks(self.steps()))),
            ),
            None => (build_dir, *job),
        });
        let mut outcomes = match self.run_all(&entrants.collect::<Vec<_>>(), data) {
            Ok(outcomes) => outcomes.into_iter(),
            Err(trouble) => return vec![Err(self.give_up(trouble)); jobs.len()],
        };
        let outcome = |&(build_dir, job): &(&BuildDir, &Job)| match screened(build_dir, job) {
            Some(seconds) => Ok(Measurement {
                samples: vec![seconds],
                ..Default::default()
            }),
            None => outcomes.next().expect("each entrant has an outcome"),
        };
        jobs.iter().map(outcome).collect()
    }

    fn execute(
        &mut self,
        build_dir: &BuildDir,
        arrays: &mut [Buffer],
        first_step: u64,
        watch: &mut dyn Watch,
    ) -> Outcome {
        watch.expect_progress(None);
        let mut run = || {
            let data = Data::write(build_dir.folder.join("data"), arrays).map_err(unwritable)?;
            let outcome = self
                .submit(&[(build_dir, self.unhurried(1))], &data, first_step)?
                .remove(0);
            data.read(arrays).map_err(unwritable)?;
            Ok(outcome)
        };
        run().unwrap_or_else(|trouble| Err(self.give_up(trouble)))
    }

    fn verify(&self) -> Result<(), Error> {
        self.trouble.clone().map_or(Ok(()), Err)
    }
}

/// Holds a job's figures to the deadline, or puts the model's in their place.
fn judge(mut measurement: Measurement, build_dir: &BuildDir, job: &Job) -> Outcome {
    if let Some(seconds) = build_dir.candidate.estimate() {
        measurement.samples = vec![seconds];
        return Ok(measurement);
    }
    if measurement.samples.is_empty() {
        return Err(Fault::Run.because("the job's output holds no time"));
    }
    for seconds in &measurement.samples {
        Fault::check_deadline(*seconds, job.deadline)?;
    }
    measurement.cut_short = job.is_hopeless(&measurement.samples);
    Ok(measurement)
}

fn sources(files: &Files) -> impl Iterator<Item = &str> {
    files
        .iter()
        .map(|(name, _)| name.as_str())
        .filter(|name| name.ends_with(".c"))
}

fn object_of(source: &str) -> String {
    format!("{}.o", source.trim_end_matches(".c"))
}

/// No two candidates have the same folder.
fn entrant_name(build_dir: &BuildDir) -> String {
    format!(
        "tune_entrant_{}",
        &crate::fingerprint(&build_dir.folder.to_string_lossy())[..12]
    )
}

fn write(folder: &Path, name: &str, text: &str) -> Result<(), Failure> {
    std::fs::write(folder.join(name), text)
        .map_err(|cause| Fault::Build.because(format!("cannot write {name}: {cause}")))
}

fn unwritable(cause: std::io::Error) -> Error {
    Error::Failed(format!(
        "cannot keep a job's files in the temporary folder: {cause}; make room, or set TMPDIR"
    ))
}
