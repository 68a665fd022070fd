//! The command line.

use std::path::PathBuf;
use std::time::Duration;

use clap::parser::ValueSource;
use clap::{Args, CommandFactory, FromArgMatches, Parser, Subcommand, ValueEnum};
use results::Status;
use spaces::{Config, Expression};

use crate::help;
use crate::strategy::Kind;

/// Finds the fastest correct way to run a kernel on this machine, and remembers it.
#[derive(Parser)]
#[command(name = "tune", version, after_help = help::SEARCH)]
pub struct Cli {
    #[command(subcommand)]
    pub command: Option<Command>,
    #[command(flatten)]
    pub common: Common,
    /// Search the problems that calls of tunejit.jit functions have recorded
    #[arg(long, help_heading = "Search options", conflicts_with_all = ["spaces", "set", "entry", "include", "define"])]
    pub pending: bool,
    #[command(flatten)]
    pub search: SearchFlags,
    #[command(flatten)]
    pub workers: WorkerFlags,
}

impl Cli {
    /// Parses this process's arguments, or exits.
    pub fn read() -> Self {
        let matches = Self::command().get_matches();
        let mut cli = Self::from_arg_matches(&matches).unwrap_or_else(|error| error.exit());
        cli.common.db_is_named = matches.value_source("db") == Some(ValueSource::CommandLine);
        cli.common.space = cli.common.spaces.first().cloned();
        cli.common.backend = cli.common.backends.first().cloned();
        cli
    }
}

#[derive(Args, Clone, Default)]
#[command(next_help_heading = "Common options")]
pub struct Common {
    /// The space file, a C file, a T1 problem file, or the name of a bundled example; a search takes several
    #[arg(long = "space", global = true, value_name = "FILE")]
    pub spaces: Vec<PathBuf>,
    /// The one in hand.
    #[arg(skip)]
    pub space: Option<PathBuf>,
    /// What a campaign calls it, where its path would say little.
    #[arg(skip)]
    pub label: Option<String>,
    /// What to tune for; a search takes several [default: cpu, or what a kernel is written for]
    #[arg(
        long = "backend",
        global = true,
        value_name = "NAME",
        value_delimiter = ','
    )]
    pub backends: Vec<String>,
    /// The one in hand.
    #[arg(skip)]
    pub backend: Option<String>,
    /// Override a size; may be repeated, and a search takes several values, as in N=256,512
    #[arg(long, global = true, value_name = "SIZE=VALUE")]
    pub set: Vec<String>,
    /// The function to tune, where --space names a C file that has several
    #[arg(long, global = true, value_name = "FUNCTION")]
    pub entry: Option<String>,
    /// A folder of such a file's headers; may be repeated
    #[arg(short = 'I', long, global = true, value_name = "FOLDER")]
    pub include: Vec<PathBuf>,
    /// A macro for such a file; may be repeated
    #[arg(short = 'D', long, global = true, value_name = "NAME[=TEXT]")]
    pub define: Vec<String>,
    /// The database
    #[arg(
        long,
        global = true,
        value_name = "FILE",
        env = "TUNE_DB",
        default_value = "tune.db"
    )]
    pub db: PathBuf,
    /// Whether `--db` itself was given.
    #[arg(skip)]
    pub db_is_named: bool,
    /// Seeds the search and sampling, but not the input data [default: 0]
    #[arg(long, global = true, value_name = "N")]
    pub seed: Option<u64>,
    /// The longest that one build or run may take, such as 30s
    #[arg(long, global = true, value_name = "DURATION", value_parser = duration)]
    pub timeout: Option<Duration>,
    /// The most memory that a worker and its candidate may hold, such as 8GiB [default: nearly all]
    #[arg(long, global = true, value_name = "SIZE")]
    pub memory: Option<bytesize::ByteSize>,
    /// Spread a [program] over this many MPI ranks, on the cpu and sunway backends
    #[arg(long, global = true, value_name = "N", value_parser = clap::value_parser!(u32).range(1..=i64::from(spaces::MOST_RANKS)))]
    pub ranks: Option<u32>,
    /// Run on the host in place of the target, on backends that can
    #[arg(long, global = true)]
    pub emulate: bool,
    /// The GPU, by its number or part of its name; OpenCL splits a problem over several, as in 0,1
    #[arg(long, global = true, value_name = "DEVICE")]
    pub device: Option<String>,
    /// The CUDA architecture to build for, such as sm_90; no such GPU need be here
    #[arg(long, global = true, value_name = "NAME")]
    pub arch: Option<String>,
    /// Empty the caches before each timed run of a search; other commands take such a search's results
    #[arg(long, global = true)]
    pub cold: bool,
    /// The relative error that a search accepts; other commands take such a search's results [default: from the program]
    #[arg(long, global = true, value_name = "ERROR", value_parser = tolerance)]
    pub tolerance: Option<f64>,
    /// Print one JSON document
    #[arg(long, global = true)]
    pub json: bool,
}

#[derive(Args, Default, PartialEq)]
#[command(next_help_heading = "Search options")]
pub struct SearchFlags {
    /// How to choose configurations [default: auto]
    #[arg(long, value_name = "NAME")]
    pub strategy: Option<Kind>,
    /// How many configurations to have tried in all, stored and failed ones included
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u64).range(1..))]
    pub budget: Option<u64>,
    /// The wall clock of this invocation, such as 8h
    #[arg(long, value_name = "DURATION", value_parser = duration)]
    pub time: Option<Duration>,
    /// An expression of metrics to make small; two objectives give a Pareto front [default: seconds]
    #[arg(long, value_name = "EXPR", allow_hyphen_values = true)]
    pub minimize: Vec<Expression>,
    /// An expression of metrics to make large
    #[arg(long, value_name = "EXPR", allow_hyphen_values = true)]
    pub maximize: Vec<Expression>,
    /// A limit on metrics that a winner must meet, such as "extra_bytes < 1e9"; may be repeated
    #[arg(long, value_name = "EXPR")]
    pub require: Vec<Expression>,
    /// Forget the stored failures first, apart from wrong answers
    #[arg(long)]
    pub retry_failed: bool,
}

#[derive(Args, Default, PartialEq)]
#[command(next_help_heading = "Workers of a search")]
pub struct WorkerFlags {
    /// Where workers run [default: local]
    #[arg(long, value_name = "NAME")]
    pub executor: Option<ExecutorKind>,
    /// How many workers [default: 1, or one for each launcher]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u16).range(1..=1024))]
    pub jobs: Option<u16>,
    /// Start workers through this command, such as "ssh host"; may be repeated
    #[arg(long, value_name = "COMMAND", conflicts_with = "executor")]
    pub launcher: Vec<String>,
    /// Where tune is on the workers' machines [default: where it is here]
    #[arg(long, value_name = "PATH")]
    pub remote_tune: Option<PathBuf>,
    /// The Slurm partition
    #[arg(long, value_name = "NAME")]
    pub partition: Option<String>,
    /// The GPUs of each Slurm worker, such as 1 or a100:1
    #[arg(long, value_name = "GPUS")]
    pub gpus: Option<String>,
    /// The processors of each Slurm worker [default: a whole node, unless --gpus is given]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u16).range(1..))]
    pub cpus: Option<u16>,
    /// The time limit of each Slurm job, such as 2h; a worker that reaches it is replaced
    #[arg(long, value_name = "DURATION", value_parser = time_limit)]
    pub time_limit: Option<String>,
    /// Another option for srun, such as --account=physics; may be repeated
    #[arg(long, value_name = "OPTION", allow_hyphen_values = true)]
    pub srun_arg: Vec<String>,
}

#[derive(Clone, Copy, PartialEq, Eq, ValueEnum)]
pub enum ExecutorKind {
    /// On this machine
    Local,
    /// In jobs that srun starts
    Slurm,
}

#[derive(Subcommand)]
pub enum Command {
    /// Show the knobs, constraints and counts, and draw valid configurations
    #[command(after_help = help::SPACE)]
    Space {
        /// Draw up to this many distinct configurations
        #[arg(long, value_name = "N", default_value_t = 0)]
        sample: usize,
        /// Explain this configuration, given as a=1,b=2 or as a JSON object
        #[arg(long)]
        config: Option<Config>,
        /// Print that configuration's loop IR in place of the explanation
        #[arg(long, requires = "config")]
        ir: bool,
    },
    /// Run one configuration once
    #[command(after_help = help::RUN)]
    Run(RunFlags),
    /// Write a kernel that builds without tune
    #[command(after_help = help::EXPORT)]
    Export(ExportFlags),
    /// Show the winner of each problem and device
    #[command(after_help = help::BEST)]
    Best {
        #[command(flatten)]
        query: QueryFlags,
        /// Take the closest tuned size whose configuration is valid for the sizes in --set
        #[arg(long)]
        nearest: bool,
    },
    /// Show what the database holds
    #[command(after_help = help::LIST)]
    List(QueryFlags),
    /// Show every trial, or write them for another tool
    #[command(after_help = help::TRIALS)]
    Trials(QueryFlags),
    /// Set devices, toolchains or runs side by side
    #[command(after_help = help::COMPARE)]
    Compare {
        #[command(flatten)]
        query: QueryFlags,
        /// What differs from row to row
        #[arg(
            long,
            value_name = "WHAT",
            default_value = "device",
            ignore_case = true
        )]
        by: Side,
    },
    /// Write one HTML page that shows what won, and why
    #[command(after_help = help::REPORT)]
    Report(ReportFlags),
    /// Store the trials of Kernel Tuner caches, T4 files and KTT's JSON
    #[command(after_help = help::IMPORT)]
    Import(ImportFlags),
    /// Write a starting file or a bundled example, or convert a T1 problem file
    #[command(after_help = help::INIT)]
    Init(InitFlags),
    /// Run a strategy on recorded results
    #[command(after_help = help::REPLAY)]
    Replay(ReplayFlags),
    /// Add the results of other databases to the one that --db names
    #[command(after_help = help::MERGE)]
    Merge {
        #[arg(required = true, value_name = "FILE")]
        files: Vec<PathBuf>,
    },
    /// Show what each backend can use here, and how to get what is missing
    #[command(after_help = help::DOCTOR)]
    Doctor,
    /// Print a shell's completion script
    #[command(after_help = help::COMPLETIONS)]
    Completions {
        /// The shell
        #[arg(ignore_case = true)]
        shell: clap_complete::Shell,
    },
    /// Print the man page
    #[command(after_help = help::MAN)]
    Man {
        /// Write it, and one for each command, to this folder
        #[arg(long, value_name = "DIR")]
        out: Option<PathBuf>,
    },
    /// Print the JSON Schema of space files, for an editor
    #[command(after_help = help::SCHEMA)]
    Schema,
    /// Build the library that a call of a tunejit.jit function loads
    #[command(hide = true)]
    Kernel {
        /// The folder of such libraries
        #[arg(long, value_name = "DIR")]
        out: PathBuf,
    },
    /// Serve another tune through stdin and stdout
    #[command(hide = true)]
    Worker,
    /// Look after a worker for a tune on another machine
    #[command(hide = true)]
    Supervisor,
}

#[derive(Args)]
pub struct QueryFlags {
    /// Only the problem of this name
    pub name: Option<String>,
    /// Only devices with this in their name
    #[arg(long, value_name = "TEXT")]
    pub device: Option<String>,
    /// Only trials with this value of a knob; may be repeated
    #[arg(long, value_name = "KNOB=VALUE")]
    pub knob: Vec<Config>,
    /// Only trials that ended so: ok, pruned, wrong, build_failed, run_failed, timeout or infeasible
    #[arg(long, value_delimiter = ',')]
    pub status: Vec<Status>,
    /// How to write them [default: table]
    #[arg(long, ignore_case = true)]
    pub format: Option<Format>,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
pub enum Format {
    Table,
    Json,
    Csv,
    #[value(alias = "md")]
    Markdown,
    T4,
    #[value(alias = "kernel_tuner")]
    KernelTuner,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
pub enum Side {
    /// Devices and backends, each with its latest toolchain
    Device,
    /// Compilers, flags and whatever else makes results stale, on one device
    Toolchain,
    /// Searches, each with the best trial that it added
    Run,
}

#[derive(Args)]
pub struct ReportFlags {
    /// Only the problem of this name
    pub name: Option<String>,
    /// Only devices with this in their name
    #[arg(long, value_name = "TEXT")]
    pub device: Option<String>,
    /// The page to write
    #[arg(long, value_name = "FILE", default_value = "report.html")]
    pub out: PathBuf,
}

#[derive(Args)]
pub struct ImportFlags {
    /// Gzipped or not
    #[arg(required = true, value_name = "FILE")]
    pub files: Vec<PathBuf>,
    /// The problem's name [default: from the file]
    #[arg(long)]
    pub name: Option<String>,
    /// What they were measured on [default: from the file]
    #[arg(long, value_name = "NAME")]
    pub device: Option<String>,
    /// The unit of times for which a file states none: s, ms, us or ns
    #[arg(long, value_name = "UNIT")]
    pub time_unit: Option<String>,
    /// The figure to rank by, where less is better [default: the file's objective]
    #[arg(long, value_name = "NAME")]
    pub minimize: Option<String>,
    /// The figure to rank by, where more is better
    #[arg(long, value_name = "NAME", conflicts_with = "minimize")]
    pub maximize: Option<String>,
}

#[derive(Args)]
pub struct InitFlags {
    /// The example to write [default: space.toml, a starting file]
    pub example: Option<String>,
    /// List the examples
    #[arg(long, conflicts_with_all = ["example", "from", "out"])]
    pub list: bool,
    /// The T1 file to convert
    #[arg(long, value_name = "FILE", conflicts_with = "example")]
    pub from: Option<PathBuf>,
    /// The folder to write to, or without an example also a .toml file [default: here]
    #[arg(long, value_name = "PATH")]
    pub out: Option<PathBuf>,
}

#[derive(Args)]
pub struct RunFlags {
    /// As a=1,b=2 or as a JSON object [default: the best stored]
    #[arg(long)]
    pub config: Option<Config>,
    /// Start an array from a .npy file; may be repeated
    #[arg(long, value_name = "ARRAY=FILE", value_parser = array_file)]
    pub input: Vec<(String, PathBuf)>,
    /// Save an array as a .npy file; may be repeated
    #[arg(long, value_name = "ARRAY=FILE", value_parser = array_file)]
    pub output: Vec<(String, PathBuf)>,
    /// The value of t in the first step
    #[arg(long, value_name = "T", default_value_t = 0)]
    pub first_step: u64,
}

#[derive(Args)]
pub struct ExportFlags {
    /// Take the winner of this problem from the database, in place of --space
    pub name: Option<String>,
    /// Put the winners of several sizes behind one interface: all that are tuned, or those of --set N=256,512
    #[arg(long, conflicts_with = "config")]
    pub bundle: bool,
    /// Write only a C header that looks up the best configuration by device and size
    #[arg(long, conflicts_with_all = ["config", "bundle"])]
    pub lookup: bool,
    /// Leave a size to run time, as a member of NAME_options; may be repeated, or list several
    #[arg(long, value_name = "SIZE", value_delimiter = ',', conflicts_with_all = ["bundle", "lookup"])]
    pub dynamic: Vec<String>,
    /// As a=1,b=2 or as a JSON object [default: the best stored]
    #[arg(long)]
    pub config: Option<Config>,
    /// The folder to write to
    #[arg(long, value_name = "DIR")]
    pub out: PathBuf,
    /// Replace files that you have changed, or that no export of this problem wrote
    #[arg(long)]
    pub force: bool,
}

#[derive(Args)]
pub struct ReplayFlags {
    /// CSV with a column for each knob and then time_ms, gzipped or not; or a database
    pub file: PathBuf,
    /// Results of the same kernel on another device; may be repeated
    #[arg(long, value_name = "FILE")]
    pub prior: Vec<PathBuf>,
    /// How many configurations to propose at once, as for parallel builds
    #[arg(long, value_name = "N", default_value_t = 1, value_parser = clap::value_parser!(u16).range(1..))]
    pub batch: u16,
    /// In a database, the problem of this name
    #[arg(long)]
    pub name: Option<String>,
    /// In a database, the device whose name has this text in it
    #[arg(long, value_name = "TEXT")]
    pub device: Option<String>,
    #[command(flatten)]
    pub search: SearchFlags,
}

fn duration(text: &str) -> Result<Duration, String> {
    let with_unit = if text.parse::<f64>().is_ok() {
        format!("{text}s")
    } else {
        text.to_owned()
    };
    match humantime::parse_duration(&with_unit) {
        Ok(duration) if !duration.is_zero() => Ok(duration),
        _ => Err("expected a positive duration such as 30s, 10m or 8h".into()),
    }
}

/// As Slurm spells it: either its own form with colons, or whole minutes.
fn time_limit(text: &str) -> Result<String, String> {
    if text.contains(':') {
        return Ok(text.to_owned());
    }
    Ok(duration(text)?.as_secs().div_ceil(60).max(1).to_string())
}

fn tolerance(text: &str) -> Result<f64, String> {
    let number = text
        .parse()
        .ok()
        .filter(|number: &f64| number.is_finite() && *number >= 0.0);
    number.ok_or_else(|| "expected a number of at least 0, such as 1e-4".into())
}

fn array_file(text: &str) -> Result<(String, PathBuf), String> {
    match text.split_once('=') {
        Some((array, file)) if !file.is_empty() => Ok((array.to_owned(), file.into())),
        _ => Err("expected an array and a file, such as u=data.npy".into()),
    }
}
