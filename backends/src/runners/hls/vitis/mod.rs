//! Finding Vitis, running it, and reading what it reports.

mod emulation;
mod report;
mod script;
mod verdict;

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::Mutex;
use std::time::Duration;

use serde::{Deserialize, Serialize};
use spaces::{BackendSettings, Flow};

pub use self::report::{Report, cosimulated_cycles};
pub(crate) use self::script::{Component, Step};
use super::{Resources, Target};
use crate::host::memory;
use crate::host::process::{self, Finished, PROBE_DEADLINE};
use crate::{Error, Failure, Fault, Options};

/// Without `--timeout`. A large design takes a few tens of minutes to synthesise, and hours to link.
const SYNTHESIS_DEADLINE: Duration = Duration::from_secs(4 * 3600);
const LINK_DEADLINE: Duration = Duration::from_secs(48 * 3600);
/// A design of 5000 DSPs has been seen to take 3.5 GB.
const USUAL_JOB_GIGABYTES: u32 = 4;
const LINK_GIGABYTES: u32 = 64;

/// The programs that can synthesise, in order of preference.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
enum Flavour {
    /// From 2023.1. It runs Tcl scripts.
    VitisRun,
    /// Until 2024.2, likewise.
    VitisHls,
    /// From 2023.2 it synthesises from a configuration file, but it simulates nothing.
    Compiler,
}

const FLAVOURS: [(&str, Flavour); 3] = [
    ("vitis-run", Flavour::VitisRun),
    ("vitis_hls", Flavour::VitisHls),
    ("v++", Flavour::Compiler),
];

/// An installation.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Vitis {
    program: PathBuf,
    flavour: Flavour,
    /// Such as "vitis-run v2024.1".
    pub version: String,
}

fn locate(name: &str) -> Option<PathBuf> {
    let homes = ["XILINX_VITIS", "XILINX_HLS"]
        .into_iter()
        .filter_map(std::env::var_os);
    let mut installed = homes.map(|home| Path::new(&home).join("bin").join(name));
    which::which(name)
        .ok()
        .or_else(|| installed.find(|path| path.is_file()))
}

impl Vitis {
    /// The one that `compiler` names, else the first on the `PATH` or under `XILINX_VITIS` or `XILINX_HLS`.
    pub fn find(settings: &BackendSettings) -> Result<Self, Error> {
        let named = |name: &String| {
            let known = FLAVOURS.iter().find(|known| {
                Path::new(name)
                    .file_name()
                    .is_some_and(|own| own == known.0)
            });
            let (_, flavour) = known.ok_or_else(|| Error::Input(format!("`compiler` under [backend.hls] is `{name}`, and has to be vitis-run, vitis_hls or v++, or a path to one")))?;
            Ok((
                locate(name).ok_or_else(|| Error::Input(format!("cannot find `{name}`")))?,
                *flavour,
            ))
        };
        let (program, flavour) = settings.compiler.as_ref().map_or_else(
            || {
                FLAVOURS.iter().find_map(|(name, flavour)| Some((locate(name)?, *flavour))).ok_or_else(|| {
                    Error::Input("cannot find vitis-run, vitis_hls or v++. Source Vitis's settings64.sh, or add --emulate for estimates from a model".into())
                })
            },
            named,
        )?;
        let program = std::path::absolute(&program).unwrap_or(program);
        let version = version(
            &program,
            if flavour == Flavour::VitisHls {
                "-version"
            } else {
                "--version"
            },
        )?;
        Ok(Self {
            program,
            flavour,
            version,
        })
    }

    pub fn can_simulate(&self) -> bool {
        self.flavour != Flavour::Compiler
    }

    /// Another of its programs, such as `v++`: beside it, or wherever that is.
    pub fn tool(&self, name: &str) -> Result<PathBuf, Error> {
        let beside = Some(self.program.with_file_name(name)).filter(|path| path.is_file());
        beside
            .or_else(|| locate(name))
            .ok_or_else(|| Error::Input(format!("cannot find {name}, which this `flow` needs")))
    }

    /// How many runs the cores, the memory and the user allow at once.
    pub fn jobs(settings: &BackendSettings, options: &Options) -> usize {
        let fpga = &settings.fpga;
        let usual = if fpga.flow == Flow::Hardware {
            LINK_GIGABYTES
        } else {
            USUAL_JOB_GIGABYTES
        };
        let each = u64::from(fpga.job_gigabytes.unwrap_or(usual)) << 30;
        let room = options.memory.unwrap_or_else(memory::available) / each;
        let wanted = fpga
            .jobs
            .map_or_else(crate::host::processor::parallel_builds, |jobs| {
                jobs as usize
            });
        wanted.min(room as usize).max(1)
    }
}

/// The rest of what it prints has the time of day in it.
fn version(program: &Path, flag: &str) -> Result<String, Error> {
    let name = program.file_name().unwrap_or_default().display();
    let broken = |why: String| Error::Input(format!("{} does not work: {why}", program.display()));
    // It leaves its logs wherever it is started.
    let folder = process::Scratch::new().map_err(|cause| broken(cause.to_string()))?;
    let finished = process::run(
        Command::new(program).arg(flag).current_dir(folder.path()),
        PROBE_DEADLINE,
    )
    .map_err(|cause| broken(cause.to_string()))?;
    let release = regex::Regex::new(r"20\d\d\.\d(\.\d)?").expect("the pattern is valid");
    let output = format!("{}{}", finished.stdout, finished.stderr);
    match release.find(&output).filter(|_| finished.succeeded()) {
        Some(release) => Ok(format!("{name} v{}", release.as_str())),
        None => Err(broken(format!("it gave no version: {}", finished.log()))),
    }
}

/// Runs Vitis for one problem. Several threads may share it.
pub(crate) struct Driver {
    pub vitis: Vitis,
    timeout: Option<Duration>,
    /// What Vitis said, once it has been refused a licence.
    unlicensed: Mutex<Option<String>>,
}

impl Driver {
    pub fn new(vitis: Vitis, options: &Options) -> Self {
        Self {
            vitis,
            timeout: options.timeout,
            unlicensed: Mutex::default(),
        }
    }

    /// Takes a component in a folder through some steps, or as many of them as this Vitis can do.
    pub fn run(&self, folder: &Path, component: &Component, steps: &[Step]) -> Result<(), Failure> {
        let mut command = Command::new(&self.vitis.program);
        let (name, text) = match self.vitis.flavour {
            Flavour::Compiler => ("tune-run.cfg", component.configuration()),
            _ => ("tune-run.tcl", component.tcl(steps) + "exit\n"),
        };
        std::fs::write(folder.join(name), text)
            .map_err(|cause| Fault::Build.blameless(format!("cannot write {name}: {cause}")))?;
        match self.vitis.flavour {
            Flavour::VitisRun => command.args(["--mode", "hls", "--tcl", name]),
            Flavour::VitisHls => command.args(["-f", name]),
            Flavour::Compiler => command.args([
                "-c",
                "--mode",
                "hls",
                "--config",
                name,
                "--work_dir",
                &script::project(component.top),
            ]),
        };
        self.start(&mut command, folder, SYNTHESIS_DEADLINE)
    }

    fn command(&self, tool: &str) -> Result<Command, Failure> {
        let program = self.vitis.tool(tool);
        let program = program.map_err(|error| Fault::Build.blameless(error.to_string()))?;
        Ok(Command::new(program))
    }

    /// Links packaged kernels into a bitstream, or into what stands for one in emulation.
    pub fn link(
        &self,
        folder: &Path,
        target: &Target,
        flow: Flow,
        tops: &[&str],
        bitstream: &str,
    ) -> Result<(), Failure> {
        let mut command = self.command("v++")?;
        let packaged = |top: &&str| match self.vitis.flavour {
            Flavour::Compiler => format!("{}/{top}.xo", script::project(top)),
            _ => format!("{top}.xo"),
        };
        command
            .args(link_flags(target, flow))
            .args(tops.iter().map(packaged))
            .args(["-o", bitstream]);
        self.start(&mut command, folder, LINK_DEADLINE)
    }

    fn start(&self, command: &mut Command, folder: &Path, usual: Duration) -> Result<(), Failure> {
        let finished = self.finish(command, folder, usual)?;
        let Some(failure) = verdict::failure(&finished) else {
            return Ok(());
        };
        if let Some(line) = verdict::about_licence(&finished) {
            *self.unlicensed.lock().expect("no holder panics") = Some(line.into());
        }
        Err(failure)
    }

    /// Fails only if it cannot be started, or does not end in time.
    fn finish(
        &self,
        command: &mut Command,
        folder: &Path,
        usual: Duration,
    ) -> Result<Finished, Failure> {
        let deadline = self.timeout.unwrap_or(usual);
        match process::run(command.current_dir(folder).env("TMPDIR", folder), deadline) {
            Ok(finished) if finished.status.is_some() => Ok(finished),
            Ok(_) => Err(Fault::Timeout.because(format!("Vitis took over {deadline:?}"))),
            Err(cause) => Err(Fault::Build.blameless(format!(
                "cannot start {}: {cause}",
                command.get_program().display()
            ))),
        }
    }

    /// A missing licence is no design's fault, so it ends the search and nothing is stored.
    pub fn verify(&self) -> Result<(), Error> {
        match &*self.unlicensed.lock().expect("no holder panics") {
            Some(line) => Err(Error::Failed(format!(
                "Vitis has no licence: {line}\nCheck XILINXD_LICENSE_FILE, and run the same command to continue"
            ))),
            None => Ok(()),
        }
    }

    fn results(&self, folder: &Path, top: &str) -> PathBuf {
        let solution = if self.vitis.flavour == Flavour::Compiler {
            "hls"
        } else {
            script::SOLUTION
        };
        folder.join(script::project(top)).join(solution)
    }

    /// That of a top function, or of a function inside it that is not inlined.
    pub fn report(&self, folder: &Path, top: &str, function: &str) -> Result<Report, Failure> {
        let reports = self.results(folder, top).join("syn/report");
        let own = reports.join(format!("{function}_csynth.xml"));
        let whole = Some(reports.join("csynth.xml"))
            .filter(|whole| function == top && !own.exists() && whole.exists());
        Report::read(&whole.unwrap_or(own)).map_err(|why| Fault::Build.blameless(why))
    }

    /// The average cycles of a call in co-simulation.
    pub fn cosimulated(&self, folder: &Path, top: &str) -> Result<f64, Failure> {
        let name = format!("{top}_cosim.rpt");
        let text =
            std::fs::read_to_string(self.results(folder, top).join("sim/report").join(&name));
        let text = text.map_err(|cause| {
            Fault::Build.blameless(format!("cannot read the report {name}: {cause}"))
        })?;
        cosimulated_cycles(&text)
            .map(|[_, average, _]| average as f64)
            .map_err(|why| Fault::Run.blameless(why))
    }
}

/// What `v++` takes before the kernels that it is to link.
pub(crate) fn link_flags(target: &Target, flow: Flow) -> Vec<String> {
    let megahertz = format!("{:.0}", target.megahertz);
    [
        "-l",
        "-t",
        if flow == Flow::Emulation {
            "hw_emu"
        } else {
            "hw"
        },
        "--platform",
        &target.platform,
        "--config",
        "connectivity.cfg",
        "--kernel_frequency",
        &megahertz,
    ]
    .map(String::from)
    .into()
}

/// The figures of some kernels that are built together, or else why they cannot be, with the same figures.
pub(crate) fn judge(
    reports: &[Report],
    limits: Resources,
) -> Result<BTreeMap<String, f64>, Failure> {
    let used: Resources = reports.iter().map(|report| report.used).sum();
    let mut metrics: BTreeMap<String, f64> = used
        .named()
        .map(|(name, amount)| (name.to_owned(), amount))
        .collect();
    metrics.insert(
        "period_ns".into(),
        reports
            .iter()
            .map(|report| report.estimated_period)
            .fold(0.0, f64::max),
    );
    match reports.iter().find_map(|report| report.objection(limits)) {
        Some(why) => Err(Failure {
            metrics,
            ..Fault::Infeasible.because(why)
        }),
        None => Ok(metrics),
    }
}

/// A function's worst cycles. Even pure logic takes one.
pub(crate) fn worst_cycles(report: &Report, function: &str) -> Result<f64, Failure> {
    report.latency[2].map(|cycles| cycles.max(1) as f64).ok_or_else(|| {
        Fault::Run.because(format!(
            "the latency of `{function}` is undefined, since Vitis does not know the trips of some loop; \
             give it `#pragma HLS loop_tripcount`"
        ))
    })
}
