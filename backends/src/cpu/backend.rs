//! The `cpu` backend: generated C with OpenMP, loaded into the worker as a shared library.

use std::sync::Arc;

use serde::{Deserialize, Serialize};
use spaces::{Config, Knob, SpaceFile};

use super::generator::{Generator, Kernel, Machine};
use super::plain::Builder;
use super::session::CpuSession;
use super::toolchain::Toolchain;
use super::{export, host, ranks};
use crate::job::{JobSession, Site};
use crate::memory::{self, human_bytes};
use crate::mpi::{Mpi, Spread};
use crate::{
    Backend, Candidate, Capabilities, Device, Error, Evidence, Files, Finding, Plan, Problem,
    Session, ShortRun, kernel,
};

/// What ties a worker's threads to its cores.
pub(super) const PINNING: [(&str, &str); 2] =
    [("OMP_PROC_BIND", "spread"), ("OMP_PLACES", "cores")];

/// Keeps that from a job, whose ranks would all crowd onto the same cores.
pub fn unpin(command: &mut std::process::Command) {
    for (name, ours) in PINNING {
        if std::env::var(name).is_ok_and(|value| value == ours) {
            command.env_remove(name);
        }
    }
}

/// The processor that the worker runs on.
pub struct Cpu;

/// What [`Device::details`] holds.
#[derive(Serialize, Deserialize)]
struct Details {
    machine: Machine,
    toolchain: Toolchain,
    /// On several ranks, how a job is built and started.
    site: Option<Site>,
}

impl Details {
    fn of(device: &Device) -> Result<Self, Error> {
        Self::deserialize(&device.details)
            .map_err(|cause| Error::Failed(format!("not a cpu device: {cause}")))
    }
}

impl Backend for Cpu {
    fn name(&self) -> &'static str {
        "cpu"
    }

    fn doctor(&self) -> Vec<Finding> {
        let found = |item: &str, detail| Finding {
            item: item.into(),
            ok: true,
            detail,
        };
        let mut findings = vec![
            found("device", host::name()),
            found(
                "memory",
                format!("{} available", human_bytes(memory::available())),
            ),
        ];
        let tried = Toolchain::choose(&Default::default()).and_then(|toolchain| {
            let identity = toolchain.identify()?;
            toolchain.try_out()?;
            Ok(identity)
        });
        match tried {
            Ok(identity) => {
                let machine = host::machine(&identity);
                let caches = [machine.l1_bytes, machine.l2_bytes, machine.l3_bytes]
                    .map(|bytes| human_bytes(bytes as u64));
                findings.extend([
                    found("caches", caches.join(", ")),
                    found("compiler", format!("{}, with OpenMP", identity.version)),
                    found(
                        "vectors",
                        format!(
                            "{} registers of {} bits",
                            machine.vector_registers,
                            8 * machine.vector_bytes
                        ),
                    ),
                ]);
            }
            Err(error) => findings.push(Finding {
                item: "compiler".into(),
                ok: false,
                detail: error.to_string(),
            }),
        }
        findings.push(ranks::finding());
        findings
    }

    fn spans_ranks(&self) -> bool {
        true
    }

    fn environment(&self) -> Vec<(&'static str, &'static str)> {
        // LLVM's idle threads would spin for 200 ms, through the restoring of arrays.
        let mut variables = vec![("KMP_BLOCKTIME", "2")];
        if host::owns_its_cores() {
            variables.extend(PINNING);
        }
        variables
    }

    fn probe(&self, problem: &Problem) -> Result<Device, Error> {
        if problem.file.kernel().is_some() {
            return kernel::probe(problem);
        }
        problem.refuse_emulation(self.name())?;
        let (settings, ranks) = (
            problem.file.backend(self.name()),
            problem.ranks(self.name()),
        );
        let toolchain = if ranks > 1 {
            Mpi::toolchain(&settings)?
        } else {
            Toolchain::choose(&settings)?
        };
        let (identity, mut facts) = toolchain.describe(problem.may_ask(self.name()))?;
        let mut machine = host::machine(&identity);
        let sharing = Mpi::ranks_per_node(ranks);
        machine.threads /= sharing;
        machine.l3_bytes /= sharing;
        facts.extend([
            ("compiler flags", toolchain.flags.join(" ")),
            (
                "cache sizes",
                format!(
                    "{} {} {}",
                    machine.l1_bytes, machine.l2_bytes, machine.l3_bytes
                ),
            ),
        ]);
        let limits = [
            ("max_threads", machine.threads),
            ("l1_bytes", machine.l1_bytes),
            ("l2_bytes", machine.l2_bytes),
            ("l3_bytes", machine.l3_bytes),
            ("max_vector_bytes", machine.vector_bytes),
        ];
        let mut device = Device {
            name: host::name(),
            evidence: Evidence::Measured,
            facts: facts
                .into_iter()
                .map(|(name, text)| (name.to_owned(), text))
                .collect(),
            limits: limits
                .map(|(name, limit)| (name.to_owned(), limit as i64))
                .into(),
            capabilities: Capabilities {
                parallel_builds: host::parallel_builds(),
                batch: 1,
            },
            details: serde_json::Value::Null,
        };
        let mut site = None;
        if ranks > 1 {
            let mpi = Mpi::find(&settings.job.launcher, ranks)?;
            mpi.describe(&mut device, ranks);
            site = Some(ranks::site(&toolchain, mpi, ranks));
        }
        device.details = serde_json::json!(Details {
            machine,
            toolchain,
            site
        });
        Ok(device)
    }

    fn plan(&self, problem: &Problem, device: &Device) -> Result<Arc<dyn Plan>, Error> {
        if problem.file.kernel().is_some() {
            return kernel::plan(problem, device);
        }
        let Details {
            machine,
            toolchain,
            site,
        } = Details::of(device)?;
        let plan = CpuPlan {
            file: problem.file.clone(),
            generator: generator_for(&problem.file, &machine)?,
            launcher: site.map(|site| site.launcher),
            machine,
            toolchain,
        };
        Ok(match problem.ranks(self.name()) {
            1 => Arc::new(plan),
            ranks => {
                let generator = plan.generator.spread();
                let local = CpuPlan { generator, ..plan };
                Arc::new(Spread::new(local, program_of(&problem.file)?, ranks)?)
            }
        })
    }

    fn open(&self, problem: &Problem, device: &Device) -> Result<Box<dyn Session>, Error> {
        if problem.file.kernel().is_some() {
            return kernel::open(problem, device);
        }
        let Details {
            machine,
            toolchain,
            site,
        } = Details::of(device)?;
        Ok(match site {
            Some(site) => Box::new(JobSession::new(problem, site, Vec::new())?),
            None => {
                let builder = Builder::new(machine, toolchain, problem.options.timeout);
                Box::new(CpuSession::new(problem, builder)?)
            }
        })
    }
}

/// The compiler's words, and its flags, of a device that this backend probed for a `[program]`.
pub fn compiler_of(device: &Device) -> Option<(Vec<String>, Vec<String>)> {
    let toolchain = Details::of(device).ok()?.toolchain;
    Some((toolchain.command, toolchain.flags))
}

pub fn program_of(file: &SpaceFile) -> Result<&spaces::program::Program, Error> {
    file.program()
        .ok_or_else(|| Error::Input("this backend needs a [program]".into()))
}

pub(super) fn generator_for(file: &SpaceFile, machine: &Machine) -> Result<Generator, Error> {
    Generator::new(program_of(file)?, machine).map_err(|refusal| Error::Input(refusal.0))
}

impl From<Kernel> for Candidate {
    fn from(kernel: Kernel) -> Self {
        Self::new(kernel.files, kernel.extra_bytes)
    }
}

pub(super) struct CpuPlan {
    pub file: SpaceFile,
    generator: Generator,
    pub machine: Machine,
    pub toolchain: Toolchain,
    /// On several ranks, what starts them.
    pub launcher: Option<Vec<String>>,
}

impl Plan for CpuPlan {
    fn knobs(&self) -> Vec<Knob> {
        self.generator.knobs()
    }

    fn aliases(&self) -> Vec<(String, Vec<String>)> {
        self.generator.aliases().into_iter().collect()
    }

    fn check(&self, config: &Config) -> Result<(), String> {
        self.generator.check(config).map_err(|refusal| refusal.0)
    }

    fn guesses(&self) -> Vec<Config> {
        self.generator.guesses()
    }

    fn estimate(&self, config: &Config) -> Option<(f64, Vec<f64>)> {
        let cost = self.generator.cost(config).ok()?;
        Some((
            cost.seconds,
            cost.features.into_iter().map(|(_, value)| value).collect(),
        ))
    }

    fn short_run(&self, config: &Config) -> Option<(u64, u64)> {
        let depth = config.int("time_depth").unwrap_or(1);
        ShortRun::steps(self.file.program()?.steps?, depth.try_into().ok()?)
    }

    fn explain(&self, config: &Config) -> Result<String, String> {
        self.generator.explain(config).map_err(|refusal| refusal.0)
    }

    fn generate(&self, config: &Config) -> Result<Candidate, String> {
        self.generator
            .generate(config)
            .map(Into::into)
            .map_err(|refusal| refusal.0)
    }

    fn baseline(&self) -> Option<Candidate> {
        Some(self.generator.plain().into())
    }

    fn export(&self, config: &Config) -> Result<Files, String> {
        let kernel = self.generate(config)?;
        export::project(self, config, kernel.files).map_err(|error| error.to_string())
    }

    fn export_dynamic(
        &self,
        config: &Config,
        program: &spaces::program::Program,
    ) -> Result<(Files, Config), String> {
        self.check(config)?;
        export::dynamic_project(self, config, program).map_err(|error| error.to_string())
    }
}
