//! The `tune` binary as its users see it, with the real compiler.

mod bad_input;
mod c_files;
mod campaigns;
mod cluster;
mod database;
mod exchange;
mod faults;
mod first_minutes;
mod foreign_files;
mod functions;
mod gpus;
mod handing_out;
mod hls;
mod kernels;
mod library;
mod manual;
mod mishaps;
mod mpi;
mod other_kernels;
mod overnight;
mod own_commands;
mod own_kernels;
mod queries;
mod replay;
mod report;
mod searching;
mod shipping;
mod sunway;
mod upgrades;
mod verdicts;

use std::path::{Path, PathBuf};
use std::process::{Command, Output};

use serde_json::Value;
use tempfile::TempDir;

const HEAT: &str = include_str!("fixtures/heat.toml");

/// A folder to work in, holding `heat.toml`.
struct Project {
    folder: TempDir,
    /// The temporary folder of every command.
    scratch: TempDir,
    /// Its commands take turns with each other, and not with those of other tests.
    locks: TempDir,
}

impl Project {
    fn new() -> Self {
        Self::with(HEAT)
    }

    fn with(space: &str) -> Self {
        let project = Self {
            folder: TempDir::new().unwrap(),
            scratch: TempDir::new().unwrap(),
            locks: TempDir::new().unwrap(),
        };
        std::fs::write(project.path("heat.toml"), space).unwrap();
        project
    }

    fn path(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    fn write(&self, name: &str, text: &str) {
        std::fs::create_dir_all(self.path(name).parent().unwrap()).unwrap();
        std::fs::write(self.path(name), text).unwrap();
    }

    fn read(&self, name: &str) -> String {
        std::fs::read_to_string(self.path(name)).unwrap()
    }

    /// The status and log of the trial with this value of a knob.
    fn verdict(&self, knob: &str, value: impl Into<Value>) -> (String, String) {
        let (trials, value) = (self.json("trials"), value.into());
        let trial = trials
            .as_array()
            .unwrap()
            .iter()
            .find(|trial| trial["config"][knob] == value)
            .unwrap();
        ["status", "log"]
            .map(|key| trial[key].as_str().unwrap_or_default().to_owned())
            .into()
    }

    fn command(&self, words: &str) -> Command {
        let mut command = Command::new(env!("CARGO_BIN_EXE_tune"));
        self.within(command.args(words.split_whitespace()));
        command
    }

    /// Has a command run in the project, and out of the way of other tests.
    fn within<'a>(&self, command: &'a mut Command) -> &'a mut Command {
        command
            .current_dir(&self.folder)
            .env("TMPDIR", self.scratch.path())
            .env("TUNE_LOCK_DIR", self.locks.path())
            .env_remove("TUNE_DB")
            .env_remove("CC")
    }

    /// The same, with a compiler that plants these faults in the first candidates.
    fn planting(&self, faults: &str, words: &str) -> Command {
        let mut command = self.command(words);
        let compiler = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/cli/fixtures/planting-cc");
        command
            .env("CC", compiler)
            .env("FAULTS", faults)
            .env("NOTES", self.folder.path());
        command
    }

    /// What a script prints. It has to succeed, and may call `tune`.
    fn shell(&self, script: &str) -> String {
        let binaries = Path::new(env!("CARGO_BIN_EXE_tune")).parent().unwrap();
        let path = format!("{}:{}", binaries.display(), std::env::var("PATH").unwrap());
        finish(
            self.within(Command::new("bash").args(["-euo", "pipefail", "-c", script]))
                .env("PATH", path),
            0,
        )
        .stdout
    }

    fn json(&self, words: &str) -> Value {
        finish(self.command(words).arg("--json"), 0).json()
    }
}

struct Finished {
    stdout: String,
    stderr: String,
}

impl Finished {
    fn of(output: Output, status: i32) -> Self {
        let [stdout, stderr] =
            [output.stdout, output.stderr].map(|bytes| String::from_utf8(bytes).unwrap());
        assert_eq!(output.status.code(), Some(status), "{stdout}{stderr}");
        Self { stdout, stderr }
    }

    fn json(&self) -> Value {
        serde_json::from_str(&self.stdout).unwrap()
    }
}

fn finish(command: &mut Command, status: i32) -> Finished {
    Finished::of(command.output().unwrap(), status)
}

fn entries(folder: &TempDir) -> usize {
    std::fs::read_dir(folder).unwrap().count()
}

/// Whether a command that needs some tool works. CI has to have them all.
fn has(tool: &str, command: &mut Command) -> bool {
    let found = command.output().is_ok_and(|output| output.status.success());
    assert!(
        found || std::env::var_os("CI").is_none(),
        "{tool} is missing; run scripts/setup"
    );
    if !found {
        eprintln!("skipping what needs {tool}");
    }
    found
}

fn has_opencl() -> bool {
    has(
        "OpenCL",
        Command::new(env!("CARGO_BIN_EXE_tune")).args(["doctor", "--backend", "opencl"]),
    )
}

/// Whether these programs start.
fn has_all(tools: &[&str]) -> bool {
    tools
        .iter()
        .all(|tool| has(tool, Command::new(tool).arg("--version")))
}

fn has_python(module: &str) -> bool {
    has(
        module,
        Command::new("python3").args(["-c", &format!("import {module}")]),
    )
}
