//! Building kernels for a site, and running some of them as one job.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::OnceLock;
use std::time::Duration;

use codegen::abi::fill_in;
use codegen::targets::sunway::SLAVE_FILE;
use spaces::program::{Array, Program};

use super::Site;
use super::data::Data;
use super::launch::{self, Timeouts};
use crate::check::COMPARER;
use crate::host::memory::SLOW_BYTES_PER_SECOND;
use crate::host::process::{self, Scratch};
use crate::host::{library, processor};
use crate::{BuildDir, Error, Failure, Fault, Files, Job, Measurement, Outcome};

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
const SYMBOLS: [&str; 8] = [
    "create",
    "run",
    "seek",
    "destroy",
    "error",
    "box",
    "padded_box",
    "cores",
];

pub struct Submitter {
    site: Site,
    /// What the site adds to every job: headers, and sources that are compiled once.
    support: Files,
    timeout: Option<Duration>,
    scratch: Scratch,
    common: OnceLock<Result<Vec<PathBuf>, Failure>>,
}

impl Submitter {
    pub fn new(site: Site, mut support: Files, timeout: Option<Duration>) -> Result<Self, Error> {
        rayon::broadcast(|_| ());
        support.push(("tune-job.h".into(), include_str!("tune-job.h").into()));
        support.push(("tune-job.c".into(), include_str!("tune-job.c").into()));
        support.push((COMPARER.0.into(), COMPARER.1.into()));
        let scratch = Scratch::new().map_err(unwritable)?;
        for (name, text) in &support {
            std::fs::write(scratch.path().join(name), text).map_err(unwritable)?;
        }
        Ok(Self {
            common: OnceLock::new(),
            site,
            support,
            timeout,
            scratch,
        })
    }

    /// A run under the user's deadline alone.
    pub fn unhurried(&self, samples: usize) -> Job {
        Job {
            deadline: self.timeout,
            ..Job::exactly(samples)
        }
    }

    pub fn build(&self, program: &Program, build_dir: &BuildDir) -> Result<(), Failure> {
        self.common_objects()?;
        let (name, entrant) = (&program.name, entrant_name(build_dir));
        let adapter = fill_in(include_str!("adapter.c"), program);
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
        Ok(())
    }

    fn tool(&self, words: &[String], folder: &Path, more: &[String]) -> Result<(), Failure> {
        let deadline = self.timeout.unwrap_or(DEFAULT_BUILD_DEADLINE);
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

    /// Every job has them, so a failure to build them is the toolchain's.
    fn common_objects(&self) -> Result<Vec<PathBuf>, Failure> {
        let compile = |source| self.compile(self.scratch.path(), source, &[]);
        let build = || sources(&self.support).map(compile).collect();
        let built = self.common.get_or_init(build).clone();
        built.map_err(|failure| failure.fault.blameless(failure.log))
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

    /// One job, for some steps from a first. It gives the outcomes of the first entrants, and of at least one.
    pub fn submit(
        &self,
        program: &Program,
        entrants: &[(&BuildDir, Job)],
        data: &Data,
        steps: (u64, u64),
    ) -> Result<Vec<Outcome>, Error> {
        let linked = match self.link(entrants) {
            Ok(linked) => linked,
            Err(_) if entrants.len() > 1 => {
                return self.submit(program, &entrants[..entrants.len() / 2], data, steps);
            }
            Err(failure) => return Ok(vec![Err(failure)]),
        };
        let folder = &entrants[0].0.folder;
        let (orders, jobs) = (
            folder.join("tune-orders.txt"),
            entrants.iter().map(|entrant| entrant.1),
        );
        data.write_orders(&orders, program, steps, jobs.clone())
            .map_err(unwritable)?;

        let launcher = self.site.launcher.iter().map(PathBuf::from);
        let words: Vec<PathBuf> = launcher
            .chain([linked, data.folder.as_ref().to_owned(), orders])
            .collect();
        let mut command = Command::new(&words[0]);
        command.args(&words[1..]).current_dir(folder);
        processor::unpin(&mut command);
        let slowness = if self.site.queue.is_some() {
            SLOW_HOST
        } else {
            1.0
        };
        let bytes =
            |array: &Array| array.passed_shape().iter().product::<usize>() * array.element.bytes();
        let bytes: usize = program.arrays.iter().map(bytes).sum();
        let chores = 4.0 * slowness * bytes as f64 / SLOW_BYTES_PER_SECOND;
        let chores = INTERLUDE + Duration::from_secs_f64(chores);
        let start_up = self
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
        .map_err(|cause| Fault::Build.blameless(format!("cannot write {name}: {cause}")))
}

pub fn unwritable(cause: std::io::Error) -> Error {
    Error::Failed(format!(
        "cannot keep a job's files in the temporary folder: {cause}; make room, or set TMPDIR"
    ))
}
