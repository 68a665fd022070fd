//! What a `[program]` will run on: a GPU, some OpenCL devices, the emulator, or nothing but a compiler.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::architecture::Architecture;
use super::compiler::Compiler;
use super::emulator::Emulator;
use super::nvcc::Nvcc;
use super::pairing::{self, Card, pair};
use super::{Description, cuda, opencl};
use crate::host::processor;
use crate::{Capabilities, Device, Error, Evidence, Problem};
use codegen::targets::gpu::{Language, Profile};

/// What the emulator's model describes unless `--arch` says otherwise.
const USUAL_ARCHITECTURE: &str = "sm_80";

/// What [`Device::details`] holds.
#[derive(Clone, Serialize, Deserialize)]
pub struct Target {
    pub profile: Profile,
    pub place: Placement,
    /// An error waits until something is built, since an export needs no compiler here.
    pub compiler: Option<Result<Compiler, Error>>,
    /// The user's, after the architecture for CUDA.
    pub flags: Vec<String>,
}

#[derive(Clone, Serialize, Deserialize)]
pub enum Placement {
    /// As the user named them.
    Devices(Vec<Option<String>>),
    Emulator(Emulator),
    /// Candidates are built for a GPU that is elsewhere.
    Nowhere,
}

impl Target {
    pub fn of(device: &Device) -> Result<Self, Error> {
        Self::deserialize(&device.details)
            .map_err(|cause| Error::Failed(format!("not a GPU: {cause}")))
    }
}

pub fn probe(problem: &Problem, language: Language) -> Result<Device, Error> {
    let (name, mut facts, target) = match language {
        Language::Cuda => probe_cuda(problem)?,
        Language::OpenCl => probe_opencl(problem)?,
    };
    if let Some(Ok(compiler)) = &target.compiler {
        facts.insert("compiler".into(), compiler.version()?);
    }
    facts.insert("compiler flags".into(), target.flags.join(" "));
    Ok(Device {
        name,
        evidence: if matches!(target.place, Placement::Devices(_)) {
            Evidence::Measured
        } else {
            Evidence::Estimated
        },
        facts,
        limits: target.profile.limits.named(),
        capabilities: Capabilities {
            // An OpenCL driver builds each candidate as it loads it.
            parallel_builds: match language {
                Language::Cuda => processor::parallel_builds(),
                Language::OpenCl => 1,
            },
            batch: 1,
        },
        details: serde_json::json!(target),
    })
}

type Probed = (String, BTreeMap<String, String>, Target);

fn probe_cuda(problem: &Problem) -> Result<Probed, Error> {
    let (settings, wanted) = (problem.file.backend("cuda"), problem.device("cuda"));
    if wanted.as_ref().is_some_and(|wanted| wanted.contains(',')) {
        return Err(Error::Input(
            "only the opencl backend splits a problem over several devices".into(),
        ));
    }
    let named = named_architecture(problem)?;
    let typical = |architecture: &str| Profile::of_architecture(architecture).map_err(Error::from);
    let any_compiler = || {
        Some(if problem.may_ask("cuda") {
            Compiler::find(&settings)
        } else {
            Err(Error::not_asked())
        })
    };
    let target = |profile, place, compiler, architecture: &str| Target {
        profile,
        place,
        compiler,
        flags: [format!("-arch={architecture}")]
            .into_iter()
            .chain(settings.flags.iter().cloned())
            .collect(),
    };
    if problem.options.emulate {
        // A named architecture asks for real builds too.
        let architecture = named.map_or(USUAL_ARCHITECTURE.into(), |named| named.to_string());
        let place = Placement::Emulator(Emulator::find()?);
        let target = target(
            typical(&architecture)?,
            place,
            named.and_then(|_| any_compiler()),
            &architecture,
        );
        return Ok((format!("emulated {architecture}"), BTreeMap::new(), target));
    }
    let wanted = cuda::assigned(problem);
    let seat = Seat::find(problem).map_err(|error| match named {
        None if cuda::is_absent() => Error::Input(format!(
            "{error}. Without a GPU, --emulate checks candidates on this processor, and --arch sm_90 builds and exports them for another machine"
        )),
        _ => error,
    });
    match seat? {
        Seat::Here(found, card, _) => {
            let typical = typical(&card.architecture.to_string())?;
            let profile = cuda::refine(
                wanted.as_deref(),
                Profile {
                    limits: found.limits,
                    ..typical
                },
            )?;
            let paired = if problem.may_ask("cuda") {
                pair(&settings, card, named)
            } else {
                Err(Error::not_asked())
            };
            let architecture = paired.as_ref().map_or_else(
                |_| named.unwrap_or(card.architecture).to_string(),
                |paired| paired.1.clone(),
            );
            let target = target(
                profile,
                Placement::Devices(vec![wanted]),
                Some(paired.map(|paired| paired.0)),
                &architecture,
            );
            Ok((found.name, found.facts, target))
        }
        Seat::Elsewhere(named) => {
            let named = named.to_string();
            Ok((
                format!("{named} (not run)"),
                BTreeMap::new(),
                target(typical(&named)?, Placement::Nowhere, any_compiler(), &named),
            ))
        }
    }
}

/// Where CUDA code is to run.
pub enum Seat {
    /// With the architecture that the user has named, if any.
    Here(Description, Card, Option<Architecture>),
    Elsewhere(Architecture),
}

impl Seat {
    pub fn find(problem: &Problem) -> Result<Self, Error> {
        let named = named_architecture(problem)?;
        match (cuda::describe(cuda::assigned(problem).as_deref()), named) {
            (Ok((_, card)), Some(named)) if !named.runs_on(card.architecture) => {
                Ok(Self::Elsewhere(named))
            }
            (Ok((found, card)), _) => {
                cuda::require_room(problem).map(|()| Self::Here(found, card, named))
            }
            // A broken driver or a mistyped device must not pass for a wish to build for another machine.
            (Err(_), Some(named)) if cuda::is_absent() || problem.options.only_looks => {
                Ok(Self::Elsewhere(named))
            }
            (Err(error), _) => Err(error),
        }
    }
}

/// The value of `-arch` for a user's kernel.
pub fn nvcc_target(
    problem: &Problem,
    nvcc: &Nvcc,
    card: Card,
    named: Option<Architecture>,
) -> Result<String, Error> {
    match problem.may_ask("cuda") {
        true => pairing::target(&Compiler::Nvcc(nvcc.clone()), card, named),
        false => Err(Error::not_asked()),
    }
}

/// The one that `--arch` or the space file gives.
fn named_architecture(problem: &Problem) -> Result<Option<Architecture>, Error> {
    let Some(name) = problem
        .options
        .arch
        .clone()
        .or(problem.file.backend("cuda").arch)
    else {
        return Ok(None);
    };
    let name = name.to_lowercase();
    Profile::of_architecture(&name)?;
    Ok(Architecture::all_in(&name).next())
}

fn probe_opencl(problem: &Problem) -> Result<Probed, Error> {
    problem.refuse_emulation("opencl")?;
    let list = problem.device("opencl");
    let wanted = opencl::each_of(list.as_deref());
    let (mut names, mut facts, mut profiles) =
        (Vec::new(), BTreeMap::<String, String>::new(), Vec::new());
    let mut addresses = Vec::new();
    for device in &wanted {
        let (found, (address, profile)) = (opencl::describe(*device)?, opencl::profile(*device)?);
        if addresses.contains(&address) {
            return Err(Error::Input(format!(
                "the OpenCL device {address} ({}) is named twice",
                found.name
            )));
        }
        for (name, fact) in found.facts {
            facts
                .entry(name)
                .and_modify(|known| *known += &format!(" + {fact}"))
                .or_insert(fact);
        }
        addresses.push(address);
        names.push(found.name);
        profiles.push(profile);
    }
    let profile = profiles
        .into_iter()
        .reduce(Profile::beside)
        .expect("a list has an entry");
    let flags = problem.file.backend("opencl").flags;
    Ok((
        names.join(" + "),
        facts,
        Target {
            profile,
            place: Placement::Devices(wanted.iter().map(|name| name.map(String::from)).collect()),
            compiler: None,
            flags,
        },
    ))
}
