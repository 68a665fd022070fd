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
    Through {
        prefix: Vec<String>,
        tune: PathBuf,
        is_slurm: bool,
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
            true => vec![srun(flags, options)],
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
        let through = |prefix| Self::Through {
            prefix,
            tune: tune.clone(),
            is_slurm,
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
        }
    }

    /// Whether it can be told to keep off some nodes.
    pub fn can_avoid_nodes(&self) -> bool {
        matches!(self, Self::Through { is_slurm: true, .. })
    }

    /// The command that starts a supervisor, unless none is needed.
    pub fn command(&self, avoided: &[String]) -> Option<Command> {
        let Self::Through { prefix, tune, .. } = self else {
            return None;
        };
        let mut command = Command::new(&prefix[0]);
        command.args(&prefix[1..]);
        if !avoided.is_empty() {
            // The last `--exclude` is the only one that counts.
            let theirs = prefix
                .iter()
                .filter_map(|word| word.strip_prefix("--exclude="));
            let nodes: Vec<_> = theirs.chain(avoided.iter().map(String::as_str)).collect();
            command.arg(format!("--exclude={}", nodes.join(",")));
        }
        command.arg(tune).arg("supervisor");
        Some(command)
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

fn srun(flags: &WorkerFlags, options: Vec<String>) -> Vec<String> {
    let ours = ["srun", "--nodes=1", "--ntasks=1", "--job-name=tune"];
    // Strangers on the node would spoil timings. Inside a job, a step gets whole nodes anyway.
    let alone =
        flags.cpus.is_none() && flags.gpus.is_none() && std::env::var_os("SLURM_JOB_ID").is_none();
    ours.into_iter()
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
