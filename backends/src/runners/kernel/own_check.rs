//! The user's own check of a candidate's arrays.
//!
//! It runs as a program of its own. In the worker, its failed `assert` would be the candidate's crash.

use std::collections::hash_map::{Entry, HashMap};
use std::path::{Path, PathBuf};
use std::process::Command;

use spaces::Language;

use super::Runner;
use super::host::Host;
use super::plan::Call;
use crate::host::memory::Buffer;
use crate::host::process;
use crate::host::toolchain::LIBRARY;
use crate::{BuildDir, Failure, Fault};

/// The program's statuses, which a check's own `exit` is unlikely to give.
const PASSED: i32 = 90;
const FAILED: i32 = 91;
const UNSTARTED: i32 = 92;

pub struct OwnCheck {
    host: Host,
    /// It is built with each candidate's macros, and kept by that candidate's folder.
    builds: HashMap<PathBuf, BuildDir>,
    program: Option<PathBuf>,
}

impl OwnCheck {
    pub fn new(host: Host) -> Self {
        Self {
            host: host.into_check(),
            builds: HashMap::new(),
            program: None,
        }
    }

    /// Fails unless it accepts the arrays that a candidate has left. `scratch` has to outlive this.
    pub fn judge(
        &mut self,
        candidate: &BuildDir,
        arrays: &[Buffer],
        scratch: &Path,
    ) -> Result<(), Failure> {
        let (name, deadline) = (&self.host.unit.entry, self.host.unit.deadline);
        let unstarted = |cause: &dyn std::fmt::Display| {
            Fault::Run.blameless(format!("cannot start the check `{name}`: {cause}"))
        };
        let own = match self.builds.entry(candidate.folder.clone()) {
            Entry::Occupied(built) => built.into_mut(),
            Entry::Vacant(place) => {
                let own = Call::without_flags(candidate)
                    .place(candidate.folder.join("check"))
                    .map_err(|cause| unstarted(&cause))?;
                self.host.build(&own)?;
                place.insert(own)
            }
        };
        let program = match &self.program {
            Some(built) => built,
            None => self
                .program
                .insert(build_program(&self.host, scratch).map_err(|cause| unstarted(&cause))?),
        };
        let files = tempfile::tempdir_in(scratch).map_err(|cause| unstarted(&cause))?;
        let mut command = Command::new(program);
        command.arg(own.folder.join(LIBRARY));
        for (slot, passed) in Call::of(own).arguments.iter().enumerate() {
            let file = files.path().join(slot.to_string());
            std::fs::write(&file, passed.bytes(arrays)).map_err(|cause| unstarted(&cause))?;
            command.arg(file);
        }
        let finished = process::run(&mut command, deadline).map_err(|cause| unstarted(&cause))?;
        let Some(status) = finished.status else {
            return Err(
                Fault::Timeout.because(format!("the check `{name}` took over {deadline:?}"))
            );
        };
        let output = format!("{}{}", finished.stdout, finished.stderr);
        let output = process::excerpt(&output);
        let (fault, ending) = match status.code() {
            Some(PASSED) => return Ok(()),
            Some(UNSTARTED) => return Err(unstarted(&output)),
            Some(FAILED) => (Fault::Wrong, "returned 0".into()),
            _ => (Fault::Run, format!("did not return, with {status}")),
        };
        Err(fault.because(format!("the check `{name}` {ending}\n{output}").trim_end()))
    }
}

/// With the check's own compiler and flags, which may bring a sanitizer.
fn build_program(host: &Host, scratch: &Path) -> Result<PathBuf, String> {
    let source = match host.toolchain.language {
        Language::Cpp => "run-check.cpp",
        _ => "run-check.c",
    };
    let text = include_str!("run-check.c")
        .replace("@PASSED@", &PASSED.to_string())
        .replace("@FAILED@", &FAILED.to_string())
        .replace("@UNSTARTED@", &UNSTARTED.to_string());
    std::fs::write(scratch.join(source), text).map_err(|cause| cause.to_string())?;
    let words = [source, "-o", "run-check", "-ldl"].map(String::from);
    let built = host.toolchain.output(scratch, &words, host.unit.deadline);
    built.map_err(|failure| failure.log)?;
    Ok(scratch.join("run-check"))
}
