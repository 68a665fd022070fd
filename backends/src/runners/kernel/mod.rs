//! `[kernel]`: the user's own source, compiled with each setting of its macros.
//!
//! The `cpu`, `cuda`, `opencl` and `hls` backends all hand such a file to this module.

mod device;
mod fortran;
mod hls;
mod host;
mod includes;
mod offline;
mod own_check;
mod plan;
mod session;
mod signature;

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use codegen::targets::gpu::Profile;
use serde::{Deserialize, Serialize};
use spaces::{Kernel, Language, Reference};

use self::device::CudaBuild;
use self::plan::{Call, KernelPlan};
use self::session::KernelSession;
use crate::candidate::MACROS;
use crate::host::memory::Buffer;
use crate::host::processor;
use crate::host::sources::Sources;
use crate::host::toolchain::Toolchain;
use crate::runners::gpu::nvcc::Nvcc;
use crate::runners::gpu::{Description, Limits, Seat, cuda, nvcc_target, opencl};
use crate::runners::hls::vitis::{Driver, Vitis};
use crate::{
    BuildDir, Capabilities, Device, Error, Evidence, Failure, Fault, Outcome, Plan, Problem,
    Session,
};

/// Without `--timeout`, for a build, and for a run until one has worked.
const DEFAULT_TIMEOUT: Duration = Duration::from_secs(120);

/// What [`Device::details`] holds.
#[derive(Serialize, Deserialize)]
struct Details {
    /// An error waits until something has to run: a space can be shown, and a header written,
    /// without the device or the sources.
    target: Result<Target, Error>,
    limits: Option<Limits>,
}

#[derive(Serialize, Deserialize)]
enum Target {
    Host(Toolchain),
    Cuda(CudaBuild),
    /// For a GPU that is not here.
    Elsewhere(CudaBuild),
    OpenCl,
    Hls {
        vitis: Vitis,
        part: crate::runners::hls::Target,
    },
}

/// Builds and runs candidates on one kind of target.
trait Runner: Sync {
    /// Called from several threads at once.
    fn build(&self, build_dir: &BuildDir) -> Result<(), Failure>;

    /// Builds other sources on the same device from now on, and gives the earlier ones. Only a GPU can.
    fn turn_to(&mut self, _unit: Unit) -> Option<Unit> {
        None
    }

    fn is_on_gpu(&self) -> bool {
        false
    }

    /// Makes room for the arrays.
    fn reserve(&mut self, _arrays: &[spaces::Argument]) -> Result<(), Error> {
        Ok(())
    }

    /// Makes a built candidate the one that runs.
    fn load(&mut self, build_dir: &BuildDir) -> Result<(), Failure>;

    /// Brings one array to where the kernel sees it.
    fn send(&mut self, _place: usize, _array: &Buffer) -> Result<(), Failure> {
        Ok(())
    }

    fn empty_caches(&mut self) -> Result<(), Failure> {
        processor::empty_caches();
        Ok(())
    }

    /// Runs the kernel once, and gives its seconds.
    fn run(&mut self, arrays: &mut [Buffer]) -> Result<f64, Failure>;

    /// Brings every array back.
    fn fetch(&mut self, _arrays: &mut [Buffer]) -> Result<(), Failure> {
        Ok(())
    }

    /// A built candidate's figures, where a tool reports them and its runs only show its answer.
    fn reported(&self, _build_dir: &BuildDir) -> Option<Outcome> {
        None
    }

    /// Fails if its toolchain has stopped working.
    fn verify(&self) -> Result<(), Error> {
        Ok(())
    }

    /// Runs a built candidate once on the host's arrays.
    fn run_once(&mut self, build_dir: &BuildDir, arrays: &mut [Buffer]) -> Result<f64, Failure> {
        self.load(build_dir)?;
        arrays
            .iter()
            .enumerate()
            .try_for_each(|(place, array)| self.send(place, array))?;
        let seconds = self.run(arrays)?;
        self.fetch(arrays)?;
        Ok(seconds)
    }
}

fn kernel_of(problem: &Problem) -> &Kernel {
    problem
        .file
        .kernel()
        .expect("backends bring only a [kernel] here")
}

fn device_of(problem: &Problem) -> Option<String> {
    match kernel_of(problem).language {
        Language::Cuda => cuda::assigned(problem),
        language => problem.device(language.backend()),
    }
}

/// Every file that the kernel and its reference depend on.
fn sources(problem: &Problem) -> Result<Sources, Error> {
    let kernel = kernel_of(problem);
    problem.file.check_finished()?;
    let (mut roots, mut data) = (kernel.sources.clone(), kernel.depends.clone());
    match &kernel.reference {
        Some(Reference::Function { sources, .. } | Reference::Check { sources, .. }) => {
            roots.extend(sources.iter().cloned())
        }
        Some(Reference::Kernel(other, _)) => roots.extend(other.sources.iter().cloned()),
        Some(Reference::Answers(answers)) => data.extend(
            answers
                .iter()
                .filter_map(|answer| answer.1.file().map(PathBuf::from)),
        ),
        _ => {}
    }
    let mut flags =
        spaces::Template::expand_all(&kernel.flags, &problem.file.names(&Default::default()));
    flags.extend(problem.file.backend(kernel.language.backend()).flags);
    Sources::read(&[includes::closure(roots, &kernel.include, &flags), data].concat())
}

pub fn probe(problem: &Problem) -> Result<Device, Error> {
    let language = kernel_of(problem).language;
    if language == Language::Hls {
        return probe_hls(problem);
    }
    problem.refuse_emulation(language.backend())?;
    let mut device = Device {
        name: "no device".into(),
        evidence: Evidence::Measured,
        facts: BTreeMap::new(),
        limits: Vec::new(),
        capabilities: Capabilities {
            parallel_builds: processor::parallel_builds(),
            batch: 1,
        },
        details: serde_json::Value::Null,
    };
    let mut limits = (language.backend() != "cpu").then_some(Limits::USUAL);
    let target = find_target(problem, &mut device, &mut limits);
    let target = sources(problem).and_then(|sources| {
        device.facts.insert("source".into(), sources.fingerprint());
        target
    });
    device
        .facts
        .insert("entry point".into(), kernel_of(problem).entry.clone());
    device.limits = limits.map_or_else(
        || vec![("max_threads".into(), processor::threads() as i64)],
        |limits| limits.named(),
    );
    device.details = serde_json::json!(Details { target, limits });
    Ok(device)
}

fn probe_hls(problem: &Problem) -> Result<Device, Error> {
    let (mut device, part, vitis) = crate::runners::hls::describe(problem)?;
    let refuse = |why: &str| Err(Error::Input(why.into()));
    let Some(vitis) = vitis else {
        return refuse(
            "the model rates only generated designs, so a [kernel] needs Vitis; leave out --emulate",
        );
    };
    if problem.file.backend("hls").fpga.flow != spaces::Flow::Synthesis {
        return refuse("a [kernel] is only simulated in C and synthesised; leave out `flow`");
    }
    if vitis.as_ref().is_ok_and(|vitis| !vitis.can_simulate()) {
        return refuse("v++ cannot simulate a [kernel]; that takes vitis-run or vitis_hls");
    }
    let target = sources(problem).and_then(|sources| {
        device.facts.insert("source".into(), sources.fingerprint());
        vitis.map(|vitis| Target::Hls { vitis, part })
    });
    device
        .facts
        .insert("entry point".into(), kernel_of(problem).entry.clone());
    device.details = serde_json::json!(Details {
        target,
        limits: None
    });
    Ok(device)
}

/// Fills in as much as can be found.
fn find_target(
    problem: &Problem,
    device: &mut Device,
    limits: &mut Option<Limits>,
) -> Result<Target, Error> {
    let language = kernel_of(problem).language;
    let settings = problem.file.backend(language.backend());
    let wanted = device_of(problem);
    let wanted = wanted.as_deref();
    let mut adopt = |found: Description| {
        (device.name, device.facts, *limits) = (found.name, found.facts, Some(found.limits))
    };
    let (target, facts) = match language {
        Language::C | Language::Cpp | Language::Fortran => {
            device.name = processor::name();
            let toolchain = Toolchain::for_source(&settings, language)?;
            let (_, facts) = toolchain.describe(problem.may_ask("cpu"))?;
            (Target::Host(toolchain), facts)
        }
        Language::Hls => unreachable!("it is probed apart"),
        Language::OpenCl => {
            adopt(opencl::describe(wanted)?);
            (Target::OpenCl, Vec::new())
        }
        Language::Cuda => {
            let seat = Seat::find(problem)?;
            adopt(match &seat {
                Seat::Here(found, ..) => found.clone(),
                Seat::Elsewhere(named) => Description {
                    name: format!("{named} (not run)"),
                    facts: BTreeMap::new(),
                    limits: Profile::of_architecture(&named.to_string())?.limits,
                },
            });
            let nvcc = Nvcc::find(&settings)?;
            let version = problem
                .may_ask("cuda")
                .then(|| nvcc.version())
                .transpose()?;
            let mut facts = Vec::from_iter(version.map(|version| ("compiler", version)));
            match seat {
                Seat::Here(_, card, named) => {
                    let (target, card) =
                        (nvcc_target(problem, &nvcc, card, named)?, card.architecture);
                    facts.extend(
                        (target != card.to_string()).then(|| ("architecture", target.clone())),
                    );
                    (Target::Cuda(CudaBuild { nvcc, card, target }), facts)
                }
                Seat::Elsewhere(card) => {
                    device.evidence = Evidence::Estimated;
                    (
                        Target::Elsewhere(CudaBuild {
                            nvcc,
                            card,
                            target: card.to_string(),
                        }),
                        facts,
                    )
                }
            }
        }
    };
    let facts = facts
        .into_iter()
        .chain([("compiler flags", settings.flags.join(" "))]);
    device
        .facts
        .extend(facts.map(|(name, text)| (name.to_owned(), text)));
    Ok(target)
}

fn details(device: &Device) -> Result<Details, Error> {
    Details::deserialize(&device.details)
        .map_err(|cause| Error::Failed(format!("not a device for a [kernel]: {cause}")))
}

pub fn plan(problem: &Problem, device: &Device) -> Result<Arc<dyn Plan>, Error> {
    Ok(Arc::new(KernelPlan::new(problem, details(device)?.limits)))
}

pub fn open(problem: &Problem, device: &Device) -> Result<Box<dyn Session>, Error> {
    let Details { target, limits } = details(device)?;
    let (target, sources, kernel) = (target?, sources(problem)?, kernel_of(problem));
    let unit = Unit::new(problem, &kernel.sources, &kernel.entry, &sources);

    let settings = problem.file.backend(kernel.language.backend());
    let wanted = device_of(problem);
    let wanted = wanted.as_deref();
    let runner: Box<dyn Runner> = match target {
        Target::Host(toolchain) => {
            Box::new(host::Host::new(unit, toolchain, &problem.file.arguments))
        }
        Target::Hls { vitis, part } => Box::new(hls::Synthesized::new(
            unit,
            Driver::new(vitis, &problem.options),
            part,
            settings.flags.clone(),
        )),
        Target::OpenCl => Box::new(device::OnDevice::new(
            problem,
            unit,
            Box::new(opencl::OpenCl::open(wanted)?),
            None,
        )),
        Target::Elsewhere(cuda) => return Ok(Box::new(offline::OfflineKernel { unit, cuda })),
        Target::Cuda(build) => Box::new(device::OnDevice::new(
            problem,
            unit,
            Box::new(cuda::Cuda::open(wanted)?),
            Some(build),
        )),
    };
    Ok(Box::new(KernelSession::new(
        problem,
        KernelPlan::new(problem, limits),
        device,
        runner,
        sources,
    )?))
}

/// For a `#define` of an integer, lines that fail the build if the sources have changed its value.
/// Compilers only warn of that, and the trial would be stored under a value that it never had.
fn guard(line: &str) -> Option<String> {
    let (name, value) = line.strip_prefix("#define ")?.split_once(' ')?;
    let value: i64 = value.parse().ok()?;
    Some(format!(
        "#ifdef {name}\n#if ({name}) != {value}\n\
         #error \"the source redefines {name}, which should be {value}; put its #define under #ifndef {name}\"\n\
         #endif\n#endif\n"
    ))
}

/// The user's files, as one thing to compile.
struct Unit {
    sources: Vec<PathBuf>,
    include: Vec<PathBuf>,
    entry: String,
    fingerprint: String,
    deadline: Duration,
}

impl Unit {
    fn new(problem: &Problem, files: &[PathBuf], entry: &str, all: &Sources) -> Self {
        Self {
            sources: files.into(),
            include: kernel_of(problem).include.clone(),
            entry: entry.into(),
            fingerprint: all.fingerprint(),
            deadline: problem.options.timeout.unwrap_or(DEFAULT_TIMEOUT),
        }
    }

    /// Writes a file that holds the macros, includes the sources, and ends with `closing`.
    fn write(&self, build_dir: &BuildDir, path: &Path, closing: &str) -> Result<(), Failure> {
        let macros = build_dir
            .candidate
            .files
            .iter()
            .find(|file| file.0 == MACROS)
            .map_or("", |file| &file.1);
        // Some drivers cache builds by this text alone, so it has to change with the files.
        let mut text = format!("#define TUNE_SOURCES_{}\n{macros}", self.fingerprint);
        for source in &self.sources {
            let name = source.to_str().filter(|name| !name.contains(['"', '\n']));
            let name = name
                .ok_or_else(|| Fault::Build.because(format!("#include cannot name {source:?}")))?;
            text += &format!("#include \"{name}\"\n");
        }
        text.extend(macros.lines().filter_map(guard));
        std::fs::write(path, text + closing).map_err(|cause| {
            Fault::Build.because(format!("cannot write {}: {cause}", path.display()))
        })
    }

    /// The include folders, and the candidate's own flags.
    fn flags(&self, call: &Call) -> Vec<String> {
        let folders = self
            .include
            .iter()
            .flat_map(|folder| ["-I".to_owned(), folder.display().to_string()]);
        folders.chain(call.flags.iter().cloned()).collect()
    }
}
