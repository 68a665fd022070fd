//! The tools that build and run a job: Sunway's own, or this machine's with the emulator.

use std::time::Duration;

use spaces::BackendSettings;

use crate::host::mpi::{Mpi, locate};
use crate::host::toolchain::Toolchain;
use crate::runners::job::Site;
use crate::{Error, Files};
use codegen::targets::sunway::{CORES, shared_ldm};

/// Our own athread library.
pub const EMULATOR: [(&str, &str); 4] = [
    ("athread.h", include_str!("emulator/athread.h")),
    ("slave.h", include_str!("emulator/slave.h")),
    ("simd.h", include_str!("emulator/simd.h")),
    ("tune-athread.c", include_str!("emulator/tune-athread.c")),
];

/// Buffers of several types take turns with one array of bytes.
const FLAGS: [&str; 3] = ["-O2", "-std=gnu99", "-fno-strict-aliasing"];
/// The first that is on the `PATH` is the default.
const COMPILERS: [&str; 3] = ["sw5cc", "sw9gcc", "swgcc"];
/// For the emulator, whose speed is no result: quick to build, and rounding as the evaluator does.
const HOST_FLAGS: [&str; 8] = [
    "-O1",
    // This pass of gcc 12 may address cells from a null base, and later ones then drop the loop.
    "-fno-ivopts",
    "-std=gnu99",
    "-fno-strict-aliasing",
    "-fwrapv",
    "-ffp-contract=off",
    "-pthread",
    "-Wno-psabi",
];
pub const SHARED_LDM: &str = "-DTUNE_SHARED_LDM";

const USUAL_QUEUE: &str = "q_sw_expr";
const USUAL_SHARE_SIZE: u32 = 4096;
const USUAL_HOST_STACK: u32 = 2048;
const USUAL_QUEUE_TIMEOUT: Duration = Duration::from_secs(3600);

/// One of Sunway's compilers.
pub struct Compiler {
    pub program: String,
    /// Whether it is one of those made from gcc, which spell their options differently.
    is_gcc: bool,
    /// Such as `sw9`, with which the names of its other tools start.
    family: String,
}

impl Compiler {
    pub fn of(settings: &BackendSettings) -> Self {
        let usual = COMPILERS.into_iter().find(|name| locate(name).is_some());
        let program = found(
            settings
                .compiler
                .as_deref()
                .or(usual)
                .unwrap_or(COMPILERS[0]),
        );
        let name = program.rsplit('/').next().unwrap_or_default();
        let family = name.split_once("gcc").map(|(family, _)| family.to_owned());
        Self {
            is_gcc: family.is_some(),
            family: family.unwrap_or_else(|| "sw5".into()),
            program,
        }
    }

    /// The processor that it builds for.
    pub fn processor(&self) -> &'static str {
        if self.family == "sw5" {
            "SW26010"
        } else {
            "SW26010-Pro"
        }
    }

    /// The login node's own `ar` cannot index Sunway's objects.
    pub fn archiver(&self) -> String {
        let folder = self.program.rfind('/').map_or(0, |slash| slash + 1);
        format!("{}{}ar", &self.program[..folder], self.family)
    }

    /// For the host core, the compute cores, a link of both, and denormals that do not trap.
    fn options(&self) -> [&'static str; 4] {
        match self.is_gcc {
            true => ["-mhost", "-mslave", "-mhybrid", "-mieee"],
            false => ["-host", "-slave", "-hybrid", "-OPT:IEEE_arith=1"],
        }
    }
}

fn found(name: &str) -> String {
    locate(name).unwrap_or_else(|| name.to_owned())
}

fn words(parts: &[&[&str]]) -> Vec<String> {
    parts.concat().into_iter().map(String::from).collect()
}

/// The commands of the real machine, whether or not they are here.
pub fn hardware(settings: &BackendSettings, ranks: u32, timeout: Option<Duration>) -> Site {
    let job = &settings.job;
    let compiler = Compiler::of(settings);
    let ([for_host, for_slave, for_both, ieee], compiler) = (compiler.options(), compiler.program);
    let host = if ranks > 1 {
        found(job.mpi_compiler.as_deref().unwrap_or("mpicc"))
    } else {
        compiler.clone()
    };
    let flags: Vec<&str> = FLAGS
        .into_iter()
        .chain([ieee])
        .chain(settings.flags.iter().map(String::as_str))
        .collect();
    let mut launcher = match &job.launcher[..] {
        [] => vec![found("bsub")],
        [program, rest @ ..] => [&[found(program)], rest].concat(),
    };
    let numbers = [
        ranks,
        CORES as u32,
        job.share_size.unwrap_or(USUAL_SHARE_SIZE),
        job.host_stack.unwrap_or(USUAL_HOST_STACK),
    ];
    let [groups, cores, share, stack] = numbers.map(|number| number.to_string());
    let queue = job.queue.as_deref().unwrap_or(USUAL_QUEUE);
    launcher.extend(words(&[&[
        "-I",
        "-b",
        "-q",
        queue,
        "-n",
        &groups,
        "-cgsp",
        &cores,
        "-share_size",
        &share,
        "-host_stack",
        &stack,
    ]]));
    Site {
        host: words(&[&[&host, for_host], &flags]),
        slave: words(&[&[&compiler, for_slave, "-msimd"], &flags, &[SHARED_LDM]]),
        link: words(&[&[&host, for_both]]),
        libraries: words(&[&["-lm_slave", "-lm"]]),
        launcher,
        queue: job.queue_timeout.or(timeout).or(Some(USUAL_QUEUE_TIMEOUT)),
        ..Site::default()
    }
}

/// Fails unless the real machine's commands are here.
pub fn require(site: &Site) -> Result<(), Error> {
    let tools = [
        site.slave[0].as_str(),
        &site.host[0],
        &site.launcher[0],
        "bkill",
    ];
    match tools.into_iter().find(|tool| locate(tool).is_none()) {
        Some(tool) => Err(Error::Input(format!(
            "the sunway backend needs `{tool}`, which is not on the PATH. Run on a Sunway login node, or add --emulate"
        ))),
        None => Ok(()),
    }
}

/// This machine's compiler and MPI, as `[backend.cpu]` names them.
pub fn emulator(cpu: &BackendSettings, ranks: u32, may_ask: bool) -> Result<Site, Error> {
    let (toolchain, launcher) = match ranks {
        1 => (Toolchain::choose(cpu)?, Vec::new()),
        _ => (
            Mpi::toolchain(cpu)?,
            Mpi::find(&cpu.job.launcher, ranks, false)?.launcher,
        ),
    };
    if may_ask {
        toolchain.identify()?;
    }
    let compiler = [toolchain.command, words(&[&HOST_FLAGS]), cpu.flags.clone()].concat();
    Ok(Site {
        host: compiler.clone(),
        slave: compiler.clone(),
        link: compiler,
        libraries: words(&[&["-lm"]]),
        launcher,
        ..Site::default()
    })
}

/// What every job is built with.
pub fn support(is_emulated: bool) -> Files {
    match is_emulated {
        true => EMULATOR
            .map(|(name, text)| (name.to_owned(), text.to_owned()))
            .into(),
        false => vec![shared_ldm()],
    }
}

/// What would emulate on most machines, for an export from a real one.
pub fn usual_emulator(ranks: u32) -> Site {
    let launcher = ["mpirun", "-n", &ranks.to_string()].map(String::from);
    Site {
        host: words(&[&[if ranks > 1 { "mpicc" } else { "cc" }], &HOST_FLAGS]),
        launcher: if ranks > 1 {
            launcher.into()
        } else {
            Vec::new()
        },
        ..Site::default()
    }
}
