//! Finding a Sunway machine, or the means to emulate one.

use std::sync::Arc;

use serde::Deserialize;

use super::export::SunwayPackager;
use super::site;
use crate::host::device_lock::Claim;
use crate::host::mpi::version_of;
use crate::host::processor;
use crate::program_plan::{Mode, plan};
use crate::runners::job::{JobSession, Site};
use crate::{
    Backend, Capabilities, Device, Error, Evidence, Features, Finding, Plan, Problem, Session,
};
use codegen::targets::mpi::Spread;
use codegen::targets::sunway::{CORES, LOCAL_BYTES, SunwayGenerator, SunwayLoopGenerator};

/// Queues are slow, so this many candidates share a job unless the space file says otherwise.
const USUAL_BATCH: u32 = 8;

/// Core groups of the SW26010.
pub struct Sunway;

impl Sunway {
    fn site(&self, problem: &Problem) -> Result<Site, Error> {
        let ranks = problem.ranks(self.name());
        if problem.options.emulate {
            return site::emulator(&problem.file.backend("cpu"), ranks, problem.may_ask("cpu"));
        }
        let site = site::hardware(
            &problem.file.backend(self.name()),
            ranks,
            problem.options.timeout,
        );
        site::require(&site).map(|()| site)
    }
}

fn site_of(device: &Device) -> Result<Site, Error> {
    Site::deserialize(&device.details)
        .map_err(|cause| Error::Failed(format!("not a sunway device: {cause}")))
}

impl Backend for Sunway {
    fn name(&self) -> &'static str {
        "sunway"
    }

    fn doctor(&self, _: Option<&str>) -> Vec<Finding> {
        let real = site::hardware(&Default::default(), 1, None);
        let tools = site::require(&real).map(|()| {
            format!(
                "{0} {1}, and bsub",
                real.slave[0],
                version_of(&real.slave[0])
            )
        });
        let emulator = site::emulator(&Default::default(), 1, true)
            .map(|site| format!("--emulate builds with `{}`", site.host[0]));
        vec![
            Finding::of("compiler and queue", tools),
            Finding::of("emulator", emulator),
        ]
    }

    fn features(&self) -> Features {
        Features {
            spans_ranks: true,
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
            "queue",
            "queue_timeout",
            "batch",
            "share_size",
            "host_stack",
        ]
    }

    fn probe(&self, problem: &Problem) -> Result<Device, Error> {
        problem.program()?;
        let (mut site, ranks, is_emulated) = (
            self.site(problem)?,
            problem.ranks(self.name()),
            problem.options.emulate,
        );
        let mut facts = Vec::new();
        if !is_emulated && problem.may_ask(self.name()) {
            facts.push((
                "compiler",
                format!("{} ({})", version_of(&site.slave[0]), site.slave.join(" ")),
            ));
            facts.push(("host compiler", site.host.join(" ")));
        }
        let job = problem.file.backend(self.name()).job;
        facts.extend((ranks > 1 && job.halo).then(|| ("arrays", "with halos".into())));
        let batch = job.batch.unwrap_or(USUAL_BATCH);
        site.defines
            .extend((ranks > 1).then(|| format!("-DTUNE_MPI={ranks}")));
        site.defines
            .extend(is_emulated.then(|| "-DTUNE_EMULATED".to_owned()));
        let groups = if ranks > 1 {
            format!("{ranks} core groups")
        } else {
            "1 core group".to_owned()
        };
        let limits = [
            ("cores", CORES),
            ("ldm_bytes", LOCAL_BYTES),
            ("ranks", ranks.into()),
        ];
        let processor = match is_emulated {
            true => "SW26010 (emulated)",
            false => site::Compiler::of(&problem.file.backend(self.name())).processor(),
        };
        Ok(Device {
            name: format!("{processor}, {groups}"),
            evidence: if is_emulated {
                Evidence::Estimated
            } else {
                Evidence::Measured
            },
            facts: facts
                .into_iter()
                .map(|(name, text)| (name.to_owned(), text))
                .collect(),
            limits: limits.map(|(name, limit)| (name.to_owned(), limit)).into(),
            capabilities: Capabilities {
                parallel_builds: processor::parallel_builds(),
                batch: if is_emulated { 1 } else { batch as usize },
            },
            details: serde_json::json!(site),
        })
    }

    fn plan(&self, problem: &Problem, device: &Device) -> Result<Arc<dyn Plan>, Error> {
        let (program, ranks) = (problem.program()?, problem.ranks(self.name()));
        let packager = SunwayPackager {
            problem: problem.clone(),
            ranks,
            site: site_of(device)?,
        };
        let mode = Mode {
            is_estimated: problem.options.emulate,
            ..Mode::default()
        };
        if program.loops.is_some() {
            return Ok(plan(SunwayLoopGenerator::new(program), packager, mode));
        }
        let generator = SunwayGenerator::new(program)?;
        Ok(match ranks {
            1 => plan(generator, packager, mode),
            _ => {
                let has_halo = problem.file.backend(self.name()).job.halo;
                let spread = Spread::new(generator, program, ranks)?.with_halo(has_halo);
                plan(spread, packager, mode)
            }
        })
    }

    fn claim(&self, problem: &Problem) -> Claim {
        // A job has its groups to itself, while an emulation would spoil others' timings here.
        if problem.options.emulate {
            Claim::Processor
        } else {
            Claim::Nothing
        }
    }

    fn open(&self, problem: &Problem, device: &Device) -> Result<Box<dyn Session>, Error> {
        let (site, is_emulated) = (site_of(device)?, problem.options.emulate);
        let baseline = match is_emulated {
            true => self
                .plan(problem, device)?
                .baseline()
                .and_then(|plain| plain.estimate()),
            false => None,
        };
        Ok(Box::new(
            JobSession::new(problem, site, site::support(is_emulated))?.elsewhere(baseline),
        ))
    }
}
