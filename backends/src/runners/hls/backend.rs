//! Probing for Vitis, and the candidates of a program.

use std::collections::BTreeMap;
use std::sync::Arc;

use codegen::targets::hls::{HlsGenerator, HlsLoopGenerator};
use serde::{Deserialize, Serialize};
use spaces::Flow;

use super::Target;
use super::library::Compiler;
use super::project::{HlsPackager, Project};
use super::session::HlsSession;
use super::vitis::Vitis;
use crate::host::device_lock::Claim;
use crate::program_plan::{Mode, plan};
use crate::{
    Backend, Capabilities, Device, Error, Evidence, Features, Finding, Plan, Problem, Session,
};

/// AMD FPGAs, through Vitis HLS.
pub struct Hls;

/// `None` under `--emulate`. An error waits until something has to run, so that a space can be
/// shown and a design exported without Vitis.
type Found = Option<Result<Vitis, Error>>;

/// What [`Device::details`] holds.
#[derive(Serialize, Deserialize)]
struct Details {
    target: Target,
    vitis: Found,
}

impl Details {
    fn of(device: &Device) -> Result<Self, Error> {
        Self::deserialize(&device.details)
            .map_err(|cause| Error::Failed(format!("not an hls device: {cause}")))
    }
}

/// The device of a problem, but for its details.
pub fn describe(problem: &Problem) -> Result<(Device, Target, Found), Error> {
    let settings = problem.file.backend(Hls.name());
    let (target, flow) = (Target::new(&settings.fpga)?, settings.fpga.flow);
    if let Some(flag) = settings
        .flags
        .iter()
        .find(|flag| flag.contains(char::is_control))
    {
        return Err(Error::Input(format!(
            "the compiler argument {flag:?} holds a control character"
        )));
    }
    let vitis = (!problem.options.emulate).then(|| match problem.may_ask(Hls.name()) {
        true => Vitis::find(&settings).and_then(|vitis| usable(vitis, flow, &target)),
        false => Err(Error::not_asked()),
    });
    let mut facts = BTreeMap::from([("part".to_owned(), serde_json::json!(target).to_string())]);
    if let Some(Ok(vitis)) = &vitis {
        facts.insert("Vitis".into(), vitis.version.clone());
        facts.insert("flow".into(), format!("{flow:?}"));
        facts.insert("compiler flags".into(), settings.flags.join(" "));
    }
    let mut limits: Vec<_> = target
        .capacity()
        .named()
        .map(|(name, limit)| (format!("max_{name}"), limit as i64))
        .collect();
    limits.push(("max_dies".into(), target.dies as i64));
    let (evidence, parallel_builds) = match (&vitis, flow) {
        (None, _) => (Evidence::Estimated, 1),
        (_, Flow::Hardware) => (Evidence::Measured, Vitis::jobs(&settings, &problem.options)),
        _ => (
            Evidence::Synthesized,
            Vitis::jobs(&settings, &problem.options),
        ),
    };
    let capabilities = Capabilities {
        parallel_builds,
        batch: 1,
    };
    let device = Device {
        name: target.title(),
        evidence,
        facts,
        limits,
        capabilities,
        details: serde_json::Value::Null,
    };
    Ok((device, target, vitis))
}

fn usable(vitis: Vitis, flow: Flow, target: &Target) -> Result<Vitis, Error> {
    match flow {
        Flow::Cosim if !vitis.can_simulate() => Err(Error::Input(
            "v++ cannot co-simulate; that takes vitis-run or vitis_hls".into(),
        )),
        Flow::Emulation | Flow::Hardware if target.platform.is_empty() => {
            Err(Error::Input(format!(
                "linking for {} needs `platform` under [backend.hls]",
                target.name
            )))
        }
        Flow::Emulation => vitis
            .tool("v++")
            .and(vitis.tool("emconfigutil"))
            .map(|_| vitis),
        Flow::Hardware => vitis.tool("v++").map(|_| vitis),
        _ => Ok(vitis),
    }
}

impl Backend for Hls {
    fn name(&self) -> &'static str {
        "hls"
    }

    fn doctor(&self, _: Option<&str>) -> Vec<Finding> {
        vec![
            Finding::of(
                "Vitis",
                Vitis::find(&Default::default()).map(|vitis| vitis.version),
            ),
            Finding::of(
                "simulation",
                Compiler::find().map(|compiler| format!("on the host, with {}", compiler.name())),
            ),
        ]
    }

    fn features(&self) -> Features {
        Features::default()
    }

    fn settings(&self) -> &'static [&'static str] {
        &[
            "compiler",
            "flags",
            "device",
            "part",
            "clock",
            "platform",
            "flow",
            "limits",
            "utilization",
            "jobs",
            "job_gigabytes",
        ]
    }

    fn probe(&self, problem: &Problem) -> Result<Device, Error> {
        let (device, target, vitis) = describe(problem)?;
        Ok(Device {
            details: serde_json::json!(Details { target, vitis }),
            ..device
        })
    }

    fn plan(&self, problem: &Problem, device: &Device) -> Result<Arc<dyn Plan>, Error> {
        let (file, Details { target, .. }) = (problem.file.clone(), Details::of(device)?);
        let program = problem.program()?;
        let is_estimated = device.evidence == Evidence::Estimated;
        let mode = Mode {
            is_estimated,
            ..Mode::default()
        };
        let packager = HlsPackager::new(
            Project::new(&file, program, &target),
            file.clone(),
            is_estimated,
        );
        let planned = match program.loops {
            Some(_) => HlsLoopGenerator::new(program, &target).map(|it| plan(it, packager, mode)),
            None => HlsGenerator::new(program, &target).map(|it| plan(it, packager, mode)),
        };
        planned.map_err(|why| {
            Error::Input(format!(
                "not even the smallest design of `{}` fits: {why}",
                file.name
            ))
        })
    }

    fn claim(&self, problem: &Problem) -> Claim {
        let settings = problem.file.backend(self.name());
        match settings.fpga.flow == Flow::Hardware && !problem.options.emulate {
            true => Claim::Accelerator(format!(
                "fpga {}",
                settings.device.as_deref().unwrap_or("0")
            )),
            false => Claim::Nothing,
        }
    }

    fn open(&self, problem: &Problem, device: &Device) -> Result<Box<dyn Session>, Error> {
        let Details { target, vitis } = Details::of(device)?;
        Ok(Box::new(HlsSession::new(
            problem,
            problem.program()?,
            &target,
            vitis.transpose()?,
        )?))
    }
}
