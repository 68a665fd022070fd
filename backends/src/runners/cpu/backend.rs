//! The `cpu` backend: generated C with OpenMP, loaded into the worker as a shared library.

use std::sync::Arc;

use codegen::human_bytes;
use codegen::targets::cpu::{CpuGenerator, LoopGenerator, Machine};
use codegen::targets::mpi::Spread;
use serde::{Deserialize, Serialize};

use super::export::CpuPackager;
use super::ranks;
use super::session::CpuSession;
use crate::host::memory;
use crate::host::mpi::Mpi;
use crate::host::plain::Builder;
use crate::host::processor::{self, PINNING};
use crate::host::toolchain::Toolchain;
use crate::program_plan::{Mode, plan};
use crate::runners::job::{JobSession, Site};
use crate::{
    Backend, Capabilities, Device, Error, Evidence, Features, Finding, Plan, Problem, Session,
};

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

    fn doctor(&self, _: Option<&str>) -> Vec<Finding> {
        let found = |item: &str, detail| Finding {
            item: item.into(),
            ok: true,
            detail,
        };
        let mut findings = vec![
            found("device", processor::name()),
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
                let machine = processor::machine(&identity);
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

    fn features(&self) -> Features {
        Features {
            is_native: true,
            spans_ranks: true,
            empties_caches: true,
            ..Features::default()
        }
    }

    fn settings(&self) -> &'static [&'static str] {
        &[
            "compiler",
            "flags",
            "ranks",
            "launcher",
            "mpi_compiler",
            "halo",
        ]
    }

    fn environment(&self) -> Vec<(&'static str, &'static str)> {
        // LLVM's idle threads would spin for 200 ms, through the restoring of arrays.
        let mut variables = vec![("KMP_BLOCKTIME", "2")];
        if processor::owns_its_cores() {
            variables.extend(PINNING);
        }
        variables
    }

    fn probe(&self, problem: &Problem) -> Result<Device, Error> {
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
        let mut machine = processor::machine(&identity);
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
            name: processor::name(),
            evidence: Evidence::Measured,
            facts: facts
                .into_iter()
                .map(|(name, text)| (name.to_owned(), text))
                .collect(),
            limits: limits
                .map(|(name, limit)| (name.to_owned(), limit as i64))
                .into(),
            capabilities: Capabilities {
                parallel_builds: processor::parallel_builds(),
                batch: 1,
            },
            details: serde_json::Value::Null,
        };
        let mut site = None;
        if ranks > 1 {
            let mpi = Mpi::find(&settings.job.launcher, ranks, !problem.options.only_looks)?;
            mpi.describe(&mut device, ranks);
            if problem.may_ask(self.name()) {
                device.facts.insert("MPI".into(), Mpi::library(&toolchain));
            }
            if settings.job.halo {
                device.facts.insert("arrays".into(), "with halos".into());
            }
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
        let Details {
            machine,
            toolchain,
            site,
        } = Details::of(device)?;
        let program = problem.program()?;
        let packager = CpuPackager {
            file: problem.file.clone(),
            launcher: site.map(|site| site.launcher),
            machine: machine.clone(),
            toolchain,
        };
        if program.loops.is_some() {
            return Ok(plan(
                LoopGenerator::new(program, &machine),
                packager,
                Mode::default(),
            ));
        }
        let generator = CpuGenerator::new(program, &machine)?;
        Ok(match problem.ranks(self.name()) {
            1 => plan(
                generator,
                packager,
                Mode {
                    shortened_steps: program.steps,
                    ..Mode::default()
                },
            ),
            ranks => plan(
                Spread::new(generator.spread(), program, ranks)?
                    .with_halo(problem.file.backend(self.name()).job.halo),
                packager,
                Mode::default(),
            ),
        })
    }

    fn open(&self, problem: &Problem, device: &Device) -> Result<Box<dyn Session>, Error> {
        let Details {
            machine,
            toolchain,
            site,
        } = Details::of(device)?;
        Ok(match site {
            Some(site) => {
                let plain = ranks::plain_loops(machine, problem.ranks(self.name()));
                Box::new(JobSession::new(problem, site, Vec::new())?.with_plain_loops(plain))
            }
            None => {
                let builder = Builder::new(machine, toolchain, problem.options.timeout);
                Box::new(CpuSession::new(problem, builder)?)
            }
        })
    }
}
