//! The commands that start supervisors. Slurm, or whatever the launcher is, does the scheduling.

use std::path::PathBuf;
use std::process::Command;

use crate::cli::{ExecutorKind, WorkerFlags};
use crate::error::{Error, Result};

/// How one worker of a pool is started.
#[derive(Clone)]
pub enum Launch {
    /// As a child of the tuner.
    Here,
    /// By some words, followed by the path of `tune` at the other end.
    Through { prefix: Vec<String>, tune: PathBuf },
    /// By `srun`, with these options for its job.
    Slurm {
        options: Vec<String>,
        tune: PathBuf,
        /// Whether the pool has others.
        has_company: bool,
    },
}

impl Launch {
    /// One for each worker that the flags ask for.
    pub fn all(flags: &WorkerFlags) -> Result<Vec<Self>> {
        let is_slurm = flags.executor == Some(ExecutorKind::Slurm);
        let options = srun_options(flags);
        if !is_slurm && !options.is_empty() {
            return Err(Error::Input(
                "--partition, --gpus, --cpus, --time-limit and --srun-arg need --executor slurm"
                    .into(),
            ));
        }
        let prefixes = match is_slurm {
            true => vec![job_options(flags, options)],
            false => flags
                .launcher
                .iter()
                .map(|text| words(text))
                .collect::<Result<_>>()?,
        };
        let count = flags.jobs.map_or(prefixes.len().max(1), usize::from);
        if prefixes.is_empty() {
            return match flags.remote_tune {
                Some(_) => Err(Error::Input(
                    "--remote-tune needs --launcher or --executor slurm".into(),
                )),
                None => Ok(vec![Self::Here; count]),
            };
        }
        let tune = flags
            .remote_tune
            .clone()
            .map_or_else(std::env::current_exe, Ok)
            .map_err(|cause| {
                Error::Input(format!(
                    "cannot find this program ({cause}); give --remote-tune"
                ))
            })?;
        let through = |words| match is_slurm {
            true => Self::Slurm {
                options: words,
                tune: tune.clone(),
                has_company: count > 1,
            },
            false => Self::Through {
                prefix: words,
                tune: tune.clone(),
            },
        };
        Ok(prefixes
            .into_iter()
            .cycle()
            .take(count)
            .map(through)
            .collect())
    }

    /// As a message names it.
    pub fn label(&self) -> String {
        match self {
            Self::Here => "tune".to_owned(),
            Self::Through { prefix, .. } => prefix.join(" "),
            Self::Slurm { options, .. } => format!("srun {}", options.join(" ")),
        }
    }

    /// Whether it can be told to keep off some nodes.
    pub fn can_avoid_nodes(&self) -> bool {
        matches!(self, Self::Slurm { .. })
    }

    /// The command that starts a supervisor for a problem on so many MPI ranks, unless none is needed.
    pub fn command(&self, avoided: &[String], ranks: u32) -> Result<Option<Command>> {
        let (words, tune) = match self {
            Self::Here => return Ok(None),
            Self::Through { prefix, tune } => (prefix.clone(), tune),
            Self::Slurm {
                has_company: true, ..
            } if ranks > 1 && is_in_allocation() => {
                return Err(Error::Input(
                    "inside an allocation, the ranks of several workers would share its nodes; \
                     give --jobs 1, or start tune outside it"
                        .into(),
                ));
            }
            Self::Slurm { options, tune, .. } => (slurm(options, avoided, ranks), tune),
        };
        let mut command = Command::new(&words[0]);
        command.args(&words[1..]).arg(tune).arg("supervisor");
        Ok(Some(command))
    }
}

fn is_in_allocation() -> bool {
    std::env::var_os("SLURM_JOB_ID").is_some()
}

/// With several ranks, the job has a task for each, and the worker's step leaves them all free.
fn slurm(options: &[String], avoided: &[String], ranks: u32) -> Vec<String> {
    let mut options = options.to_vec();
    if !avoided.is_empty() {
        // The last `--exclude` is the only one that counts.
        let theirs = options
            .iter()
            .filter_map(|word| word.strip_prefix("--exclude="));
        let nodes = Vec::from_iter(theirs.chain(avoided.iter().map(String::as_str))).join(",");
        options.push(format!("--exclude={nodes}"));
    }
    let owned = |words: &[&str]| Vec::from_iter(words.iter().map(|word| word.to_string()));
    let step = owned(&["srun", "--nodes=1", "--ntasks=1"]);
    // The ranks' launcher has to see the job's counts of tasks and nodes, not the step's.
    let sharing = owned(&["--overlap", "--whole", "--preserve-env", "--cpu-bind=none"]);
    // Before Slurm 22.05, a step shares only if both ask to.
    let then = owned(&["env", "SLURM_OVERLAP=1"]);
    match ranks {
        1 => [step, options].concat(),
        _ if is_in_allocation() => [step, sharing, options, then].concat(),
        _ => {
            let job = vec![
                "salloc".into(),
                "--quiet".into(),
                format!("--ntasks={ranks}"),
            ];
            [job, options, step, sharing, then].concat()
        }
    }
}

fn words(launcher: &str) -> Result<Vec<String>> {
    let words = shlex::split(launcher).filter(|words| !words.is_empty());
    words.ok_or_else(|| {
        Error::Input(format!(
            "--launcher `{launcher}` is empty or has an unclosed quote"
        ))
    })
}

fn job_options(flags: &WorkerFlags, options: Vec<String>) -> Vec<String> {
    // Strangers on the node would spoil timings. Inside a job, a step gets whole nodes anyway.
    let alone = flags.cpus.is_none() && flags.gpus.is_none() && !is_in_allocation();
    ["--job-name=tune"]
        .into_iter()
        .chain(alone.then_some("--exclusive"))
        .map(String::from)
        .chain(options)
        .collect()
}

fn srun_options(flags: &WorkerFlags) -> Vec<String> {
    let named = [
        ("partition", flags.partition.clone()),
        ("gpus", flags.gpus.clone()),
        ("cpus-per-task", flags.cpus.map(|cpus| cpus.to_string())),
        ("time", flags.time_limit.clone()),
    ];
    let named = named
        .into_iter()
        .filter_map(|(name, value)| Some(format!("--{name}={}", value?)));
    named.chain(flags.srun_arg.iter().cloned()).collect()
}
