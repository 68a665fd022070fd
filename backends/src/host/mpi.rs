//! Which MPI there is: its compiler, and the words that start ranks.

use std::process::Command;

use regex::Regex;
use spaces::BackendSettings;

use crate::host::process::{self, PROBE_DEADLINE};
use crate::host::processor;
use crate::host::toolchain::Toolchain;
use crate::{Device, Error};

const INSTALL: &str =
    "Install an MPI (on Debian, `apt install openmpi-bin libopenmpi-dev`) or load its module";

/// Launchers that answer `--version`. Any other might take that for a program to start.
const KNOWN_LAUNCHERS: [&str; 6] = ["mpirun", "mpiexec", "orterun", "prterun", "srun", "aprun"];
/// The macros by which the `mpi.h` of Open MPI, Intel, Cray, MVAPICH and MPICH give their versions.
const VERSION_MACROS: &str =
    r"#define ((?:OMPI_\w+|I_MPI|CRAY_MPICH|MVAPICH2?|MPICH)_VERSION) (.*)";

/// An installation of MPI, set up for some number of ranks.
pub struct Mpi {
    /// What precedes the program.
    pub launcher: Vec<String>,
    /// The line in which the launcher gives its version, unless it is a script of the user's.
    pub version: String,
}

impl Mpi {
    /// The space file's launcher, else `MPIEXEC`, else `mpirun`, `mpiexec` or `srun`.
    pub fn find(launcher: &[String], ranks: u32, may_ask: bool) -> Result<Self, Error> {
        let named = match launcher {
            [] => words_in("MPIEXEC"),
            words => Some(words.to_vec()),
        };
        let is_ours = named.is_none();
        let usual = ["mpirun", "mpiexec", "srun"]
            .into_iter()
            .find(|name| which::which(name).is_ok());
        let mut words = named.or(usual.map(|name| vec![name.to_owned()])).ok_or_else(|| {
            Error::Input(format!("--ranks needs `mpirun` or `srun`, and neither is on the PATH. {INSTALL}, or name a `launcher` under [backend.cpu]"))
        })?;
        words[0] = locate(&words[0])
            .ok_or_else(|| Error::Input(format!("cannot find the launcher `{}`", words[0])))?;
        let name = words[0].rsplit('/').next().unwrap_or_default();
        let version = match KNOWN_LAUNCHERS.iter().any(|known| name.starts_with(known)) {
            true if is_ours || may_ask => version_of(&words[0]),
            _ => String::new(),
        };
        if is_ours && (version.contains("Open MPI") || version.contains("OpenRTE")) {
            // Left alone, it refuses more ranks than cores, and ties all of a rank's threads to one core.
            words.extend(["--oversubscribe", "--bind-to", "none"].map(String::from));
        }
        if !words.iter().any(|word| word.contains("{ranks}")) {
            words.extend(["-n", "{ranks}"].map(String::from));
        }
        let launcher = words
            .iter()
            .map(|word| word.replace("{ranks}", &ranks.to_string()));
        Ok(Self {
            launcher: launcher.collect(),
            version,
        })
    }

    /// The wrapper that the space file names, else `MPICC`, else `mpicc`.
    pub fn wrapper(named: Option<&str>) -> Result<Vec<String>, Error> {
        let named = named
            .map(|name| vec![name.to_owned()])
            .or_else(|| words_in("MPICC"));
        let mut words = named.unwrap_or_else(|| vec!["mpicc".to_owned()]);
        words[0] = locate(&words[0]).ok_or_else(|| {
            Error::Input(format!("--ranks needs `{}`, which is not there. {INSTALL}, or name an `mpi_compiler` in the space file", words[0]))
        })?;
        Ok(words)
    }

    /// The processor's usual toolchain, with MPI's wrapper around its compiler.
    pub fn toolchain(settings: &BackendSettings) -> Result<Toolchain, Error> {
        let plain = Toolchain::choose(settings)?;
        let mut command = Vec::new();
        if plain.command != ["cc"] {
            let compiler = plain.command.join(" ");
            command.extend([
                "env".to_owned(),
                format!("OMPI_CC={compiler}"),
                format!("MPICH_CC={compiler}"),
            ]);
        }
        command.extend(Self::wrapper(settings.job.mpi_compiler.as_deref())?);
        Ok(Toolchain { command, ..plain })
    }

    /// Makes a device's name and key those of so many ranks, started this way.
    pub fn describe(&self, device: &mut Device, ranks: u32) {
        device.name += &format!(", {ranks} MPI ranks");
        let launcher = format!("{} ({})", self.launcher.join(" "), self.version);
        device.facts.insert("launcher".to_owned(), launcher);

        device.limits.push(("ranks".to_owned(), ranks.into()));
    }

    /// The version of the library that a toolchain links, which `srun` or a script would not tell.
    pub fn library(toolchain: &Toolchain) -> String {
        let mut command = Command::new(&toolchain.command[0]);
        command.args(&toolchain.command[1..]);
        command.args(["-E", "-dM", "-include", "mpi.h", "-x", "c", "/dev/null"]);
        let macros = process::run(&mut command, PROBE_DEADLINE).map(|finished| finished.stdout);
        let (macros, pattern) = (macros.unwrap_or_default(), Regex::new(VERSION_MACROS));
        let pattern = pattern.expect("the pattern is valid");
        let found = pattern.captures_iter(&macros);
        let mut versions = Vec::from_iter(found.map(|it| format!("{}={}", &it[1], &it[2])));
        versions.sort();
        versions.join(" ")
    }

    /// Starts the ranks on a program that does nothing, unless that would wait in a queue.
    pub fn try_out(&self) -> Result<(), Error> {
        if self.launcher[0].ends_with("srun") {
            return Ok(());
        }
        let mut command = Command::new(&self.launcher[0]);
        command.args(&self.launcher[1..]).arg("true");
        let why = match process::run(&mut command, PROBE_DEADLINE) {
            Ok(finished) if finished.succeeded() => return Ok(()),
            Ok(finished) => {
                let said = finished.stderr + &finished.stdout;
                let mut lines = said
                    .lines()
                    .filter(|line| line.contains(char::is_alphabetic));
                lines
                    .next()
                    .unwrap_or("it gives no reason")
                    .trim()
                    .to_owned()
            }
            Err(cause) => cause.to_string(),
        };
        Err(Error::Input(format!(
            "`{}` starts no ranks: {why}",
            self.launcher.join(" ")
        )))
    }

    /// How many ranks are likely to share a node's cores.
    pub fn ranks_per_node(ranks: u32) -> usize {
        let nodes = std::env::var("SLURM_JOB_NUM_NODES")
            .ok()
            .and_then(|nodes| nodes.parse::<u32>().ok());
        (ranks.div_ceil(nodes.unwrap_or(1).max(1)) as usize).min(processor::threads())
    }
}

fn words_in(variable: &str) -> Option<Vec<String>> {
    shlex::split(&std::env::var(variable).ok()?).filter(|words| !words.is_empty())
}

/// A name that finds the program from any folder, if it is there.
pub fn locate(name: &str) -> Option<String> {
    let path = which::which(name).ok()?;
    match name.contains('/') {
        true => Some(
            std::path::absolute(path)
                .ok()?
                .to_string_lossy()
                .into_owned(),
        ),
        false => Some(name.to_owned()),
    }
}

/// The first line with a number that a tool prints for `--version`, else its first, or nothing.
pub fn version_of(program: &str) -> String {
    let asked = process::run(
        Command::new(program).arg("--version").env("LC_ALL", "C"),
        PROBE_DEADLINE,
    );
    let said = asked
        .map(|finished| finished.stdout + &finished.stderr)
        .unwrap_or_default();
    let numbered = said
        .lines()
        .find(|line| line.contains(|c: char| c.is_ascii_digit()));
    let line = numbered.or(said.lines().next()).unwrap_or_default();
    Vec::from_iter(line.split_whitespace()).join(" ")
}
