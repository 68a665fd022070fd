//! Probing for Vitis, and the candidates of a program.

use std::collections::BTreeMap;
use std::sync::{Arc, OnceLock, RwLock};

use serde::{Deserialize, Serialize};
use spaces::program::Program;
use spaces::{Config, Flow, Knob, SpaceFile};

use super::generator::Generator;
use super::library::Compiler;
use super::model::Correction;
use super::project::{self, Project};
use super::session::HlsSession;
use super::vitis::Vitis;
use super::{Resources, Target};
use crate::turns::Claim;
use crate::{
    Backend, Candidate, Capabilities, Device, Error, Evidence, Files, Finding, Plan, Problem,
    Session, export, kernel,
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
pub(crate) fn describe(problem: &Problem) -> Result<(Device, Target, Found), Error> {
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
        Flow::Hardware if target.platform.is_empty() => Err(Error::Input(format!(
            "a bitstream for {} needs `platform` under [backend.hls]",
            target.name
        ))),
        Flow::Hardware => vitis.linker().map(|_| vitis),
        _ => Ok(vitis),
    }
}

fn program_of(file: &SpaceFile) -> Result<&Program, Error> {
    file.program()
        .ok_or_else(|| Error::Input("the hls backend needs a [program] or a [kernel]".into()))
}

impl Backend for Hls {
    fn name(&self) -> &'static str {
        "hls"
    }

    fn doctor(&self) -> Vec<Finding> {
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

    fn probe(&self, problem: &Problem) -> Result<Device, Error> {
        if problem.file.kernel().is_some() {
            return kernel::probe(problem);
        }
        let (device, target, vitis) = describe(problem)?;
        Ok(Device {
            details: serde_json::json!(Details { target, vitis }),
            ..device
        })
    }

    fn plan(&self, problem: &Problem, device: &Device) -> Result<Arc<dyn Plan>, Error> {
        if problem.file.kernel().is_some() {
            return kernel::plan(problem, device);
        }
        let (file, Details { target, .. }) = (problem.file.clone(), Details::of(device)?);
        let program = program_of(&problem.file)?;
        let generator = Generator::new(program, &target).map_err(|why| {
            Error::Input(format!(
                "not even the smallest design of `{}` fits: {why}",
                file.name
            ))
        })?;
        Ok(Arc::new(HlsPlan {
            project: Project::new(&file, program, &target),
            learns: device.evidence != Evidence::Estimated,
            file,
            generator,
            common: OnceLock::new(),
            correction: RwLock::default(),
        }))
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
        if problem.file.kernel().is_some() {
            return kernel::open(problem, device);
        }
        let Details { target, vitis } = Details::of(device)?;
        Ok(Box::new(HlsSession::new(
            problem,
            program_of(&problem.file)?,
            &target,
            vitis.transpose()?,
        )?))
    }
}

struct HlsPlan {
    file: SpaceFile,
    generator: Generator,
    project: Project,
    common: OnceLock<Result<Files, String>>,
    /// Whether trials bring figures other than the model's own.
    learns: bool,
    correction: RwLock<Correction>,
}

impl HlsPlan {
    fn common(&self) -> Result<&Files, String> {
        let make = || self.project.common(&self.file, &self.generator);
        self.common
            .get_or_init(make)
            .as_ref()
            .map_err(String::clone)
    }
}

impl Plan for HlsPlan {
    fn knobs(&self) -> Vec<Knob> {
        self.generator.catalogue.knobs.clone()
    }

    fn aliases(&self) -> Vec<(String, Vec<String>)> {
        self.generator
            .catalogue
            .aliases
            .clone()
            .into_iter()
            .collect()
    }

    fn check(&self, config: &Config) -> Result<(), String> {
        self.generator.design(config).map(drop)
    }

    /// It lays the whole design out on the dies.
    fn check_is_slow(&self) -> bool {
        true
    }

    fn guesses(&self) -> Vec<Config> {
        self.generator.guesses().to_vec()
    }

    /// There is none for a design that the reports so far suggest will not fit.
    fn estimate(&self, config: &Config) -> Option<(f64, Vec<f64>)> {
        let (design, target) = (self.generator.design(config).ok()?, &self.generator.target);
        let correction = self.correction.read().expect("no holder panics");
        let factors = Resources::new(Resources::NAMES.map(|name| correction.factor(name, config)));
        let limits = target.limits(design.dies.len());
        if design.dies.iter().any(|die| {
            die.zip(factors, |used, factor| used * factor)
                .share_of(limits)
                > 1.0
        }) {
            return None;
        }
        let cycles =
            (design.cycles() * correction.factor("cycles", config)).max(design.least_cycles());
        let features = design
            .area()
            .amounts()
            .into_iter()
            .chain([design.offchip_bytes(), design.passes.len() as f64]);
        Some((target.seconds(cycles), features.collect()))
    }

    fn learn(&self, config: &Config, metrics: &BTreeMap<String, f64>) {
        if self.learns
            && let Ok(design) = self.generator.design(config)
        {
            self.correction.write().expect("no holder panics").observe(
                config,
                &project::estimate(&design),
                metrics,
            );
        }
    }

    fn explain(&self, config: &Config) -> Result<String, String> {
        Ok(self
            .generator
            .design(config)?
            .explain(&self.generator.target))
    }

    fn generate(&self, config: &Config) -> Result<Candidate, String> {
        let design = self.generator.design(config)?;
        Ok(self.project.candidate(
            &design,
            self.generator.sources(&design),
            self.common()?,
            !self.learns,
        ))
    }

    fn baseline(&self) -> Option<Candidate> {
        None
    }

    fn export(&self, config: &Config) -> Result<Files, String> {
        let sources = self.generator.sources(&self.generator.design(config)?);
        let mut files = self.project.files(&sources, self.common()?);
        let explanation: String = self
            .explain(config)?
            .lines()
            .map(|line| format!("// {line}\n"))
            .collect();
        let heading = format!(
            "{}//\n// For the {}:\n{explanation}\n",
            export::heading(&self.file, config),
            self.generator.target.title()
        );
        files[0].1.insert_str(0, &heading);
        files.extend(self.project.scripts(&sources.kernels));
        Ok(files)
    }
}
