//! What a `[program]` will run on: a GPU, some OpenCL devices, the emulator, or nothing but a compiler.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::compiler::Compiler;
use super::emulator::Emulator;
use super::{cuda, opencl};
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
    let named = problem
        .options
        .arch
        .clone()
        .or(settings.arch.clone())
        .map(|name| name.to_lowercase());
    let typical = |architecture: &str| Profile::of_architecture(architecture).map_err(Error::from);
    named.as_deref().map(typical).transpose()?;
    let compiler = Some(match problem.may_ask("cuda") {
        true => Compiler::find(&settings),
        false => Err(Error::not_asked()),
    });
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
        let (architecture, compiler) = (
            named.as_deref().unwrap_or(USUAL_ARCHITECTURE),
            compiler.filter(|_| named.is_some()),
        );
        let target = target(
            typical(architecture)?,
            Placement::Emulator(Emulator::find()?),
            compiler,
            architecture,
        );
        return Ok((format!("emulated {architecture}"), BTreeMap::new(), target));
    }
    let is_meant = |own: &str| {
        named
            .as_ref()
            .is_none_or(|named| named.trim_end_matches(['a', 'f']) == own)
    };
    match (cuda::describe(wanted.as_deref()), &named) {
        (Ok((found, own)), _) if is_meant(&own) => {
            let profile = cuda::refine(
                wanted.as_deref(),
                Profile {
                    limits: found.limits,
                    ..typical(&own)?
                },
            )?;
            let target = target(
                profile,
                Placement::Devices(vec![wanted]),
                compiler,
                named.as_deref().unwrap_or(&own),
            );
            Ok((found.name, found.facts, target))
        }
        (_, Some(named)) => Ok((
            format!("{named} (not run)"),
            BTreeMap::new(),
            target(typical(named)?, Placement::Nowhere, compiler, named),
        )),
        (found, None) => Err(Error::Input(format!(
            "{}. Without a GPU, --emulate checks candidates on this processor, and --arch sm_90 builds and exports them for another machine",
            found
                .err()
                .map(|error| error.to_string())
                .unwrap_or_default()
        ))),
    }
}

fn probe_opencl(problem: &Problem) -> Result<Probed, Error> {
    problem.refuse_emulation("opencl")?;
    let wanted: Vec<Option<String>> = match problem.device("opencl") {
        None => vec![None],
        Some(list) => list
            .split(',')
            .map(|name| Some(name.trim().to_owned()))
            .collect(),
    };
    let (mut names, mut facts, mut profiles) =
        (Vec::new(), BTreeMap::<String, String>::new(), Vec::new());
    let mut addresses = Vec::new();
    for device in &wanted {
        let (found, (address, profile)) = (
            opencl::describe(device.as_deref())?,
            opencl::profile(device.as_deref())?,
        );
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
            place: Placement::Devices(wanted),
            compiler: None,
            flags,
        },
    ))
}
