//! CUDA and OpenCL kernels, and the plan of their launches.
//!
//! Each nest becomes one kernel, of [`cells`], of overlapping [`tiles`], or on a processor of [`rows`].

mod cells;
mod cost;
mod explain;
mod fusion_plan;
mod geometry;
mod guess;
mod knobs;
pub mod launch_plan;
mod limits;
mod loops;
mod lower;
mod memory;
mod profile;
mod rows;
mod schedule;
mod sharing;
mod source;
mod split;
mod stage_analysis;
mod subscripts;
mod tiles;
mod unrolled;

use std::sync::{Arc, OnceLock};

use spaces::Config;
use spaces::program::{Element, Program};

use crate::analysis::limit_repeated_work;
use crate::analysis::{ProgramAnalysis, TilingGroup};
use crate::catalogue::Catalogue;
use crate::graph::{Choices, Pipeline};
use crate::integers::round_up;
use crate::ir::Lowered;
use crate::memo::Memo;
use crate::{Estimate, Generator, Refusal};
use fusion_plan::FusionPlan;
use launch_plan::LaunchPlan;
pub use limits::{Launch, Limits};
pub use loops::GpuLoopGenerator;
pub use profile::{Language, Profile};
use schedule::Schedule;
pub use source::{DEVICE_HEADER, host, kernel_file};

/// This many operations take no time, however often they are repeated.
const NEGLIGIBLE_WORK: f64 = 2e7;
/// Statements in all the fusion plans that are kept for reuse.
const STATEMENTS_KEPT: usize = 2000;
/// Each array in shared memory starts at a multiple of this.
const SHARED_ALIGNMENT: i64 = 16;

/// Device code, and how to run it.
pub struct Kernels {
    pub source: String,
    pub launch_plan: LaunchPlan,
}

/// The kernels of one program on one device.
pub struct GpuGenerator {
    analysis: ProgramAnalysis,
    pub profile: Profile,
    least_fused: Arc<FusionPlan>,
    fusion_plans: Memo<Choices, FusionPlan>,
    catalogue: OnceLock<Catalogue>,
    guesses: OnceLock<Vec<Config>>,
}

impl GpuGenerator {
    /// Fails for a program that the device cannot run at all.
    pub fn new(program: &Program, profile: &Profile) -> Result<Self, Refusal> {
        let analysis = ProgramAnalysis::new(Pipeline::new(program));
        let least_fused = Arc::new(FusionPlan::new(&analysis.pipeline, &analysis.unfused)?);
        let mut summaries = least_fused
            .stage_analyses
            .iter()
            .flatten()
            .flat_map(|stage_analysis| &stage_analysis.bodies);
        if !profile.has_doubles && summaries.any(|summary| summary.has_doubles) {
            return Err(refusal!(
                "the program computes in f64, which this device lacks; use f32, or choose another device"
            ));
        }
        let generator = Self {
            analysis,
            profile: profile.clone(),
            least_fused,
            fusion_plans: Memo::new(STATEMENTS_KEPT / program.statements.len().max(1)),
            catalogue: OnceLock::new(),
            guesses: OnceLock::new(),
        };
        Schedule::plain(&generator).designs()?;
        Ok(generator)
    }

    pub fn program(&self) -> &Program {
        &self.analysis.pipeline.program
    }

    fn schedule<'a>(&'a self, config: &'a Config) -> Result<Schedule<'a>, Refusal> {
        self.catalogue().check_all(config)?;
        Schedule::read(self, config)
    }

    fn kernels(&self, schedule: &Schedule) -> Result<Kernels, Refusal> {
        let lower::Lowering {
            module,
            launch_plan,
            names,
            places,
        } = lower::kernels(schedule)?;
        Ok(Kernels {
            source: source::source(
                &module,
                &names,
                &places,
                &self.profile,
                self.analysis.pipeline.is_strict,
            )?,
            launch_plan,
        })
    }

    fn group(&self, statement: usize) -> Option<&TilingGroup> {
        self.analysis.membership[statement].map(|group| &self.analysis.groups[group])
    }

    fn fusion_plan(&self, choices: &Choices) -> Result<Arc<FusionPlan>, Refusal> {
        self.fusion_plans.get(choices.clone(), || {
            let fusion_plan = FusionPlan::new(&self.analysis.pipeline, choices)?;
            limit_repeated_work(fusion_plan.work(), self.least_fused.work(), NEGLIGIBLE_WORK)?;
            Ok(fusion_plan)
        })
    }
}

impl Generator for GpuGenerator {
    type Code = Kernels;

    const CHECK_IS_SLOW: bool = true;

    fn catalogue(&self) -> &Catalogue {
        self.catalogue.get_or_init(|| self.make_catalogue())
    }

    fn check(&self, config: &Config) -> Result<(), Refusal> {
        let schedule = self.schedule(config)?;
        schedule.designs()?;
        schedule.check_shallower_passes()
    }

    fn guesses(&self) -> &[Config] {
        self.guesses.get_or_init(|| self.find_guesses())
    }

    fn estimate(&self, config: &Config) -> Option<Estimate> {
        let (seconds, features) = self.schedule(config).ok()?.estimate().ok()?;
        Some(Estimate::new(seconds, features))
    }

    fn explain(&self, config: &Config) -> Result<String, Refusal> {
        self.schedule(config)?.explain()
    }

    fn lower(&self, config: &Config) -> Result<Box<dyn Lowered>, Refusal> {
        Ok(Box::new(lower::kernels(&self.schedule(config)?)?.module))
    }

    fn generate(&self, config: &Config) -> Result<Kernels, Refusal> {
        self.kernels(&self.schedule(config)?)
    }

    fn plain(&self) -> Result<Kernels, Refusal> {
        self.kernels(&Schedule::plain(self))
    }

    fn plain_seconds(&self) -> Option<f64> {
        Some(Schedule::plain(self).estimate().ok()?.0)
    }
}

/// The room that arrays of these types and numbers of cells take in shared memory.
fn shared_bytes(arrays: impl IntoIterator<Item = (Element, i64)>) -> i64 {
    let bytes = |(element, cells): (Element, i64)| {
        round_up(
            cells.min(1 << 40) * element.bytes() as i64,
            SHARED_ALIGNMENT,
        )
    };
    arrays.into_iter().map(bytes).sum()
}
