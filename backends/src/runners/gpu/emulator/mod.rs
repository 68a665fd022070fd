//! Runs a candidate's CUDA source on the host, behind the host code of its export. For checking only.

use std::fs::File;
use std::io::{self, Read, Write};
use std::process::Command;
use std::time::Duration;

use serde::{Deserialize, Serialize};
use spaces::program::Program;
use spaces::{BackendSettings, Language, SpaceFile};

use super::export::launch_plan_of;
use crate::export::array_bytes;
use crate::host::memory::{Buffer, total_bytes};
use crate::host::process;
use crate::host::toolchain::Toolchain;
use crate::{BuildDir, Error, Failure, Fault};
use codegen::abi::fill_in;
use codegen::targets::gpu;

/// Set to anything, it runs each thread of a block as a real one, under ThreadSanitizer.
pub const RACE_CHECK: &str = "TUNE_RACE_CHECK";
/// Products and sums are left apart, as the evaluator has them. Fibers jump between stacks, which a fortified library forbids.
const FLAGS: &[&str] = &[
    "-std=c++17",
    "-w",
    "-fwrapv",
    "-ffp-contract=off",
    "-fno-strict-aliasing",
    "-U_FORTIFY_SOURCE",
    "-pthread",
];
/// With fewer bytes than this, over all the steps, optimising takes longer than it saves.
const WORTH_OPTIMISING: u64 = 2 << 20;
const PROGRAM: &str = "./emulated";

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Emulator {
    compiler: Vec<String>,
    checks_races: bool,
}

impl Emulator {
    pub fn find() -> Result<Self, Error> {
        let toolchain = Toolchain::for_source(&BackendSettings::default(), Language::Cpp)?;
        which::which(&toolchain.command[0]).map_err(|_| {
            Error::Input(format!(
                "--emulate needs the C++ compiler `{}`; install one (on Debian, `apt install g++`), or name it in CXX",
                toolchain.command[0]
            ))
        })?;
        let checks_races =
            std::env::var_os(RACE_CHECK).is_some_and(|value| !value.is_empty() && value != "0");
        Ok(Self {
            compiler: toolchain.command,
            checks_races,
        })
    }

    pub fn build(
        &self,
        file: &SpaceFile,
        program: &Program,
        build_dir: &BuildDir,
        deadline: Duration,
    ) -> Result<(), Failure> {
        if build_dir.folder.join(PROGRAM).exists() {
            return Ok(());
        }
        let main =
            fill_in(include_str!("tune-main.cpp"), program).replace("@BYTES@", &array_bytes(file));
        let mut files = gpu::host(
            program,
            gpu::Language::Cuda,
            &launch_plan_of(build_dir),
            &[],
        )
        .files;
        files.extend([
            ("tune-main.cpp".to_owned(), main),
            (
                "tune-emulator.h".to_owned(),
                include_str!("tune-emulator.h").to_owned(),
            ),
        ]);
        for (name, text) in files {
            std::fs::write(build_dir.folder.join(&name), text)
                .map_err(|cause| Fault::Build.because(format!("cannot write {name}: {cause}")))?;
        }
        let mut command = Command::new(&self.compiler[0]);
        command
            .args(&self.compiler[1..])
            .args(FLAGS)
            .args(["tune-main.cpp", "-o", PROGRAM]);
        let steps = program.steps.unwrap_or(1);
        command.arg(
            if total_bytes(&file.arguments).saturating_mul(steps) < WORTH_OPTIMISING {
                "-O0"
            } else {
                "-O1"
            },
        );
        // This pass of gcc 12 may address cells from a null base, and later ones then drop the loop.
        command.arg("-fno-ivopts");
        command.args(if self.checks_races {
            &["-fsanitize=thread", "-g1"][..]
        } else {
            &[]
        });
        process::compile(&mut command, &build_dir.folder, deadline).map(drop)
    }

    /// Gives the bytes that went to and from device memory.
    pub fn run(
        &self,
        build_dir: &BuildDir,
        arrays: &mut [Buffer],
        first_step: u64,
        steps: u64,
        deadline: Duration,
    ) -> Result<f64, Failure> {
        let path = build_dir.folder.join("arrays");
        let trouble = |cause: io::Error| {
            Fault::Run.because(format!(
                "cannot run the emulator in {}: {cause}",
                build_dir.folder.display()
            ))
        };
        let mut file = File::create(&path).map_err(trouble)?;
        arrays
            .iter()
            .try_for_each(|array| file.write_all(array))
            .map_err(trouble)?;
        let mut command = Command::new(build_dir.folder.join(PROGRAM));
        command
            .args([first_step, steps].map(|number| number.to_string()))
            .current_dir(&build_dir.folder)
            .env("TSAN_OPTIONS", "halt_on_error=1");
        let finished = process::run(&mut command, deadline).map_err(trouble)?;
        let traffic = finished
            .stdout
            .trim()
            .parse()
            .ok()
            .filter(|_| finished.succeeded());
        let traffic = traffic.ok_or_else(|| match finished.status {
            None => Fault::Timeout.because(format!(
                "emulating it took over {deadline:?}; choose smaller sizes with --set"
            )),
            Some(_) if finished.stderr.contains("data race") => {
                Fault::Wrong.because(format!("it has a data race: {}", finished.log()))
            }
            Some(_) => Fault::Run.because(finished.log()),
        })?;
        let mut file = File::open(&path).map_err(trouble)?;
        arrays
            .iter_mut()
            .try_for_each(|array| file.read_exact(array))
            .map_err(trouble)?;
        std::fs::remove_file(path).map_err(trouble)?;
        Ok(traffic)
    }
}
