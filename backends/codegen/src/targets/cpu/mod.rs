//! C with OpenMP: skewed tiles for fusion and temporal blocking, register blocks and explicit vectors.

mod cost;
mod dynamic;
mod explain;
mod fusion_plan;
mod guess;
mod knobs;
mod loops;
mod lower;
mod schedule;
mod shape;
mod single_step;
mod source;
mod tiles;
mod variant;

use std::sync::OnceLock;

use serde::{Deserialize, Serialize};
use spaces::Config;
use spaces::program::Program;

use super::mpi::{Local, Steppers};
use crate::abi::{Member, MemberType};
use crate::catalogue::Catalogue;
use crate::graph::{Choices, Pipeline};
use crate::ir::Lowered;
use crate::transform::decompose::Trim;
use crate::{Estimate, Generator, Library, Refusal, add_missing};
pub use cost::{Price, Prices, Tally};
pub use dynamic::dynamic_kernel;
pub use loops::LoopGenerator;
use lower::Form;
use schedule::Schedule;
use variant::{GIVEN, LAYOUT, Variant};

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
    given: Variant,
    other_layouts: OnceLock<Vec<Variant>>,
    machine: Machine,
    /// Whether its kernels run on MPI ranks, whose windows hold the fields.
    is_spread: bool,
    catalogue: OnceLock<Catalogue>,
    guesses: OnceLock<Vec<Config>>,
    plain_config: OnceLock<Config>,
}

impl CpuGenerator {
    /// Fails only for a program that can neither store nor inline one of its temporaries.
    pub fn new(program: &Program, machine: &Machine) -> Result<Self, Refusal> {
        Ok(Self {
            given: Variant::given(program)?,
            other_layouts: OnceLock::new(),
            machine: machine.clone(),
            is_spread: false,
            catalogue: OnceLock::new(),
            guesses: OnceLock::new(),
            plain_config: OnceLock::new(),
        })
    }

    /// The same, with only the knobs that apply on several ranks.
    pub fn spread(self) -> Self {
        Self {
            is_spread: true,
            other_layouts: Vec::new().into(),
            catalogue: OnceLock::new(),
            guesses: OnceLock::new(),
            plain_config: OnceLock::new(),
            ..self
        }
    }

    /// What the cost model counts of a configuration.
    pub fn tally(&self, config: &Config) -> Result<Tally, Refusal> {
        Ok(Tally::of(&self.schedule(config)?))
    }

    fn schedule(&self, config: &Config) -> Result<Schedule<'_>, Refusal> {
        self.catalogue().check_all(config)?;
        if config == self.plain_config() {
            return Ok(self.plain_schedule());
        }
        Schedule::read(self, config)
    }

    /// The user's own.
    fn pipeline(&self) -> &Pipeline {
        &self.given.analysis.pipeline
    }

    fn variants(&self) -> impl Iterator<Item = &Variant> {
        let others =
            std::iter::once_with(|| self.other_layouts.get_or_init(|| self.given.others()));
        [&self.given].into_iter().chain(others.flatten())
    }

    fn variant(&self, config: &Config) -> Result<&Variant, Refusal> {
        let layout = config.text(LAYOUT).unwrap_or(GIVEN);
        let found = self.variants().find(|variant| variant.layout == layout);
        found.ok_or_else(|| refusal!("this program cannot take the layout `{layout}`"))
    }

    fn plain_choices(&self) -> Choices {
        self.given
            .analysis
            .plain_choices(64.max(self.machine.threads as i64))
    }

    fn plain_schedule(&self) -> Schedule<'_> {
        let fusion_plan = self.given.fusion_plan(&self.plain_choices());
        Schedule::plain(
            self,
            fusion_plan.unwrap_or_else(|_| self.given.least_fused.clone()),
        )
    }
}

fn library(schedule: &Schedule) -> Library {
    source::library(
        schedule,
        &lower::kernel(schedule, Form::Library, &[]),
        Form::Library,
    )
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
        Some(cost::estimate(&self.schedule(config).ok()?))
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
            lower::kernel(&self.schedule(config)?, Form::Library, &[]).module,
        ))
    }

    fn generate(&self, config: &Config) -> Result<Library, Refusal> {
        Ok(library(&self.schedule(config)?))
    }

    fn plain(&self) -> Result<Library, Refusal> {
        Ok(library(&self.plain_schedule()))
    }
}

impl Local for CpuGenerator {
    const TRIMS: bool = true;

    fn steppers(
        &self,
        windows: &[Program],
        trims: &[Trim],
        config: Option<&Config>,
    ) -> Result<Steppers, Refusal> {
        let tuned = config.and_then(|config| config.int("threads"));
        let threads = self
            .machine
            .chosen_threads(tuned.unwrap_or(self.machine.threads as i64));
        let mut steppers = Steppers {
            host_file: format!("{}.c", self.pipeline().program.name),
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
            let kernel = lower::kernel(&schedule, Form::Stepper, trims);
            let stepper = source::library(&schedule, &kernel, Form::Stepper);
            steppers.modules.push(kernel.module);
            steppers.preamble += &format!("extern const tune_stepper {}_stepper;\n", window.name);
            steppers.extra_bytes = steppers.extra_bytes.saturating_add(stepper.extra_bytes);
            add_missing(&mut steppers.files, stepper.files);
        }
        Ok(steppers)
    }
}
