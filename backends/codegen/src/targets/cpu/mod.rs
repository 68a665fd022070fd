//! C with OpenMP: skewed tiles for fusion and temporal blocking, register blocks and explicit vectors.

mod cost;
mod dynamic;
mod explain;
mod fusion_plan;
mod guess;
mod knobs;
mod lower;
mod schedule;
mod source;

use std::sync::{Arc, OnceLock};

use serde::{Deserialize, Serialize};
use spaces::Config;
use spaces::program::Program;

use super::mpi::{Local, Steppers};
use crate::abi::{Member, MemberType};
use crate::analysis::ProgramAnalysis;
use crate::analysis::limit_repeated_work;
use crate::catalogue::{Catalogue, fuse_knob, spell_fusion};
use crate::graph::{Choices, Fusion, Pipeline};
use crate::ir::Lowered;
use crate::memo::Memo;
use crate::{Estimate, Generator, Library, Refusal, add_missing};
use cost::CostModel;
pub use dynamic::dynamic_kernel;
use fusion_plan::FusionPlan;
use lower::Form;
use schedule::Schedule;

/// What every kernel must be compiled with. Integers wrap, as in the evaluator; the other two let
/// square roots and selections become vector instructions, and change no result.
pub const FLAGS: &[&str] = &[
    "-O3",
    "-std=gnu11",
    "-fopenmp",
    "-fwrapv",
    "-fno-math-errno",
    "-fno-trapping-math",
];

/// This many operations take no time, however often they are repeated.
const NEGLIGIBLE_WORK: f64 = 2e7;
/// Fusion plans kept for reuse. A long pipeline has more than any memory could hold.
const FUSION_PLANS_KEPT: usize = 2000;

/// What the generator needs to know of a processor.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Machine {
    /// The cores that this process may use.
    pub threads: usize,
    /// 16, 32 or 64.
    pub vector_bytes: usize,
    /// How many vector registers there are.
    pub vector_registers: usize,
    /// Of one core.
    pub l1_bytes: usize,
    /// Of one core.
    pub l2_bytes: usize,
    /// Shared.
    pub l3_bytes: usize,
}

impl Machine {
    /// In C, how many threads a kernel takes, given its `options`.
    fn chosen_threads(&self, tuned: i64) -> String {
        format!(
            "options && options->threads ? options->threads : tune_usual_threads({tuned}, {})",
            u8::from(tuned >= self.threads as i64)
        )
    }
}

/// The kernels of one program on one machine.
pub struct CpuGenerator {
    analysis: ProgramAnalysis,
    machine: Machine,
    /// For each statement, the name that its fusion knob would have.
    fuse_knobs: Vec<String>,
    least_fused: Arc<FusionPlan>,
    /// The operations in a run of that, and the bytes of the caller's arrays.
    least_work: f64,
    footprint_bytes: f64,
    /// Whether its kernels run on MPI ranks, whose windows hold the fields.
    is_spread: bool,
    catalogue: OnceLock<Catalogue>,
    fusion_plans: Memo<Choices, FusionPlan>,
    guesses: OnceLock<Vec<Config>>,
    plain_config: OnceLock<Config>,
}

impl CpuGenerator {
    /// Fails only for a program that can neither store nor inline one of its temporaries.
    pub fn new(program: &Program, machine: &Machine) -> Result<Self, Refusal> {
        let analysis = ProgramAnalysis::new(Pipeline::new(program));
        let pipeline = &analysis.pipeline;
        let least_fused = Arc::new(FusionPlan::new(
            pipeline.arrange(&analysis.unfused)?,
            pipeline.steps,
        ));
        let bytes = program
            .arrays
            .iter()
            .map(|array| array.passed_shape().iter().product::<usize>() * array.element.bytes());
        Ok(Self {
            machine: machine.clone(),
            fuse_knobs: program.statements.iter().map(fuse_knob).collect(),
            least_work: least_fused.work() * program.steps.unwrap_or(1) as f64,
            footprint_bytes: bytes.map(|bytes| bytes as f64).sum(),
            is_spread: false,
            catalogue: OnceLock::new(),
            fusion_plans: Memo::new(
                FUSION_PLANS_KEPT / program.statements.len().div_ceil(4).max(1),
            ),
            guesses: OnceLock::new(),
            plain_config: OnceLock::new(),
            analysis,
            least_fused,
        })
    }

    /// The same, with only the knobs that apply on several ranks.
    pub fn spread(self) -> Self {
        Self {
            is_spread: true,
            catalogue: OnceLock::new(),
            guesses: OnceLock::new(),
            plain_config: OnceLock::new(),
            ..self
        }
    }

    fn schedule(&self, config: &Config) -> Result<Schedule<'_>, Refusal> {
        self.catalogue().check_all(config)?;
        if config == self.plain_config() {
            return Ok(self.plain_schedule());
        }
        Schedule::read(self, config)
    }

    fn library(&self, schedule: &Schedule) -> Library {
        let pipeline = &self.analysis.pipeline;
        source::library(
            pipeline,
            schedule,
            &lower::kernel(pipeline, schedule, Form::Library),
            Form::Library,
        )
    }

    fn model(&self) -> CostModel<'_> {
        CostModel {
            analysis: &self.analysis,
            machine: &self.machine,
            footprint_bytes: self.footprint_bytes,
        }
    }

    fn plain_choices(&self) -> Choices {
        self.analysis
            .plain_choices(64.max(self.machine.threads as i64))
    }

    fn plain_schedule(&self) -> Schedule<'_> {
        Schedule::plain(
            self,
            self.fusion_plan(&self.plain_choices())
                .unwrap_or_else(|_| self.least_fused.clone()),
        )
    }

    fn fusion_plan(&self, choices: &Choices) -> Result<Arc<FusionPlan>, Refusal> {
        let pipeline = &self.analysis.pipeline;
        self.fusion_plans.get(choices.clone(), || {
            let fusion_plan = FusionPlan::new(pipeline.arrange(choices)?, pipeline.steps);
            // Work at the largest of a range of sizes says nothing.
            if pipeline.measures.is_none() {
                limit_repeated_work(fusion_plan.work(), self.least_fused.work(), NEGLIGIBLE_WORK)?;
            }
            Ok(fusion_plan)
        })
    }

    fn spelling(&self, statement: usize, fusion: Fusion) -> &'static str {
        spell_fusion(
            &self.analysis.pipeline.program.statements[statement],
            fusion,
        )
    }
}

impl Generator for CpuGenerator {
    type Code = Library;

    fn catalogue(&self) -> &Catalogue {
        self.catalogue.get_or_init(|| self.make_catalogue())
    }

    fn check(&self, config: &Config) -> Result<(), Refusal> {
        self.schedule(config).map(drop)
    }

    fn guesses(&self) -> &[Config] {
        self.guesses.get_or_init(|| self.find_guesses())
    }

    fn estimate(&self, config: &Config) -> Option<Estimate> {
        Some(self.model().estimate(&self.schedule(config).ok()?))
    }

    fn explain(&self, config: &Config) -> Result<String, Refusal> {
        let schedule = self.schedule(config)?;
        let heading = if schedule.is_plain {
            "This configuration stands for the plain loops, whose tiles are their own.\n\n"
        } else {
            ""
        };
        Ok(heading.to_owned() + &explain::describe(self, &schedule))
    }

    fn lower(&self, config: &Config) -> Result<Box<dyn Lowered>, Refusal> {
        Ok(Box::new(
            lower::kernel(
                &self.analysis.pipeline,
                &self.schedule(config)?,
                Form::Library,
            )
            .module,
        ))
    }

    fn generate(&self, config: &Config) -> Result<Library, Refusal> {
        Ok(self.library(&self.schedule(config)?))
    }

    fn plain(&self) -> Result<Library, Refusal> {
        Ok(self.library(&self.plain_schedule()))
    }
}

impl Local for CpuGenerator {
    fn steppers(&self, windows: &[Program], config: Option<&Config>) -> Result<Steppers, Refusal> {
        let tuned = config.and_then(|config| config.int("threads"));
        let threads = self
            .machine
            .chosen_threads(tuned.unwrap_or(self.machine.threads as i64));
        let mut steppers = Steppers {
            host_file: format!("{}.c", self.analysis.pipeline.program.name),
            preamble: "#ifndef _DEFAULT_SOURCE\n#define _DEFAULT_SOURCE\n#endif\n#include \"tune-stepper.h\"\n#include \"tune-threads.h\"\n\n".to_owned(),
            files: Vec::new(),
            modules: Vec::new(),
            extra_bytes: 0,
            member: Member::new("threads", MemberType::Int, "of each rank"),
            option: threads.clone(),
            threads,
        };
        for window in windows {
            let generator = Self::new(window, &self.machine)?;
            // A part whose shape does not allow the configuration, as a thin one may not, gets the plain loops.
            let schedule = config.and_then(|config| Schedule::read(&generator, config).ok());
            let schedule = schedule.unwrap_or_else(|| generator.plain_schedule());
            let pipeline = &generator.analysis.pipeline;
            let kernel = lower::kernel(pipeline, &schedule, Form::Stepper);
            let stepper = source::library(pipeline, &schedule, &kernel, Form::Stepper);
            steppers.modules.push(kernel.module);
            steppers.preamble += &format!("extern const tune_stepper {}_stepper;\n", window.name);
            steppers.extra_bytes = steppers.extra_bytes.saturating_add(stepper.extra_bytes);
            add_missing(&mut steppers.files, stepper.files);
        }
        Ok(steppers)
    }
}
