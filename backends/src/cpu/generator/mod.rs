//! Writes C with OpenMP for a `[program]`. It is pure: nothing here builds, runs or reads anything.

mod arrangement;
mod cost;
mod dynamic;
mod emit;
mod explain;

mod guess;
mod knobs;
mod schedule;

use std::collections::{BTreeMap, HashMap};
use std::sync::{Arc, Mutex, OnceLock, PoisonError};

use serde::{Deserialize, Serialize};
use spaces::program::Program;
use spaces::{Config, Knob, Value};

use crate::catalogue::{Catalogue, fuse_knob, spell_fusion};
use crate::graph::{Choices, Fusion, Outline, Pipeline};
use arrangement::Arrangement;
pub use dynamic::dynamic_kernel;
use emit::Form;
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

/// Fusion may repeat work this many times over, or up to an amount that takes no time anyway.
const MOST_REPEATED: f64 = 24.0;
const NEGLIGIBLE_WORK: f64 = 2e7;
/// Arrangements kept for reuse. A long pipeline has more than any memory could hold.
const ARRANGEMENTS_KEPT: usize = 2000;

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
    /// In C, how many threads a kernel takes if its options name no number.
    pub(super) fn usual_threads(&self, tuned: i64) -> String {
        format!(
            "tune_usual_threads({tuned}, {})",
            u8::from(tuned >= self.threads as i64)
        )
    }
}

/// Generated source.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Kernel {
    /// Names and texts: `NAME.c`, the one to compile, then `NAME.h` and the runtime's headers.
    pub files: Vec<(String, String)>,
    /// What `NAME_create` allocates.
    pub extra_bytes: u64,
}

/// Why a value or a configuration is not in the space.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{0}")]
pub struct Refusal(pub String);

/// A model's opinion of a configuration, for the search alone.
#[derive(Clone, Debug, PartialEq)]
pub struct Cost {
    /// An estimate, never a result.
    pub seconds: f64,
    /// The same names in the same order for every configuration.
    pub features: Vec<(&'static str, f64)>,
}

type Arranged = Result<Arc<Arrangement>, Refusal>;

/// The kernels of one program on one machine.
pub struct Generator {
    outline: Outline,
    machine: Machine,
    /// For each statement, the name that its fusion knob would have.
    fuse_knobs: Vec<String>,
    least_fused: Arc<Arrangement>,
    /// The operations in a run of that, and the bytes of the caller's arrays.
    least_work: f64,
    footprint_bytes: f64,
    /// Whether its kernels run on MPI ranks, whose windows hold the fields.
    is_spread: bool,
    catalogue: OnceLock<Catalogue>,
    arrangements: Mutex<HashMap<Choices, Arranged>>,
    guesses: OnceLock<Vec<Config>>,
    plain_config: OnceLock<Config>,
}

impl Generator {
    /// Fails only for a program that can neither store nor inline one of its temporaries.
    pub fn new(program: &Program, machine: &Machine) -> Result<Self, Refusal> {
        let outline = Outline::new(Pipeline::new(program));
        let pipeline = &outline.pipeline;
        let least_fused = Arc::new(Arrangement::new(
            pipeline.arrange(&outline.unfused).map_err(Refusal)?,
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
            arrangements: Mutex::default(),
            guesses: OnceLock::new(),
            plain_config: OnceLock::new(),
            outline,
            least_fused,
        })
    }

    /// The same, with only the knobs that apply on several ranks.
    pub(crate) fn spread(self) -> Self {
        Self {
            is_spread: true,
            catalogue: OnceLock::new(),
            guesses: OnceLock::new(),
            plain_config: OnceLock::new(),
            ..self
        }
    }

    /// With their default values.
    pub fn knobs(&self) -> Vec<Knob> {
        self.catalogue().knobs.clone()
    }

    /// Short forms, such as `tile_i`, and the knobs that each sets.
    pub fn aliases(&self) -> BTreeMap<String, Vec<String>> {
        self.catalogue().aliases.clone()
    }

    /// Whether a knob can take a value, be it among the defaults or not.
    pub fn check_value(&self, knob: &str, value: &Value) -> Result<(), Refusal> {
        self.catalogue().check(knob, value).map_err(Refusal)
    }

    /// Whether a complete configuration is legal.
    pub fn check(&self, config: &Config) -> Result<(), Refusal> {
        self.schedule(config).map(drop)
    }

    /// Valid configurations, the most promising first. Never empty.
    pub fn guesses(&self) -> Vec<Config> {
        self.guesses.get_or_init(|| self.find_guesses()).clone()
    }

    /// What the model expects of a configuration.
    pub fn cost(&self, config: &Config) -> Result<Cost, Refusal> {
        Ok(self.cost_of(&self.schedule(config)?))
    }

    /// The loop nests, what lives where, the bytes moved and the work repeated.
    pub fn explain(&self, config: &Config) -> Result<String, Refusal> {
        let schedule = self.schedule(config)?;
        let heading = if schedule.is_plain {
            "This configuration stands for the plain loops, whose tiles are their own.\n\n"
        } else {
            ""
        };
        Ok(heading.to_owned() + &self.describe(&schedule))
    }

    /// Configurations that differ in nothing that matters give the same text.
    pub fn generate(&self, config: &Config) -> Result<Kernel, Refusal> {
        Ok(emit::kernel(
            &self.outline.pipeline,
            &self.schedule(config)?,
            Form::Library,
        ))
    }

    /// The loops that a person would write first: the baseline, and the reference at full size.
    pub fn plain(&self) -> Kernel {
        emit::kernel(
            &self.outline.pipeline,
            &self.plain_schedule(),
            Form::Library,
        )
    }

    /// The kernel of a window, by a configuration that was checked for the whole arrays. A window
    /// whose shape does not allow it, as a thin one may not, gets the plain loops.
    pub(crate) fn stepper(&self, config: Option<&Config>) -> Kernel {
        let schedule = config.and_then(|config| Schedule::read(self, config).ok());
        let schedule = schedule.unwrap_or_else(|| self.plain_schedule());
        emit::kernel(&self.outline.pipeline, &schedule, Form::Stepper)
    }

    fn catalogue(&self) -> &Catalogue {
        self.catalogue.get_or_init(|| self.make_catalogue())
    }

    fn schedule(&self, config: &Config) -> Result<Schedule<'_>, Refusal> {
        self.catalogue().check_all(config).map_err(Refusal)?;
        if config == self.plain_config() {
            return Ok(self.plain_schedule());
        }
        Schedule::read(self, config)
    }

    fn plain_choices(&self) -> Choices {
        self.outline
            .plain_choices(64.max(self.machine.threads as i64))
    }

    fn plain_schedule(&self) -> Schedule<'_> {
        Schedule::plain(
            self,
            self.arrangement(&self.plain_choices())
                .unwrap_or_else(|_| self.least_fused.clone()),
        )
    }

    fn arrangement(&self, choices: &Choices) -> Arranged {
        let kept = || {
            self.arrangements
                .lock()
                .unwrap_or_else(PoisonError::into_inner)
        };
        if let Some(known) = kept().get(choices) {
            return known.clone();
        }
        let arranged = self
            .outline
            .pipeline
            .arrange(choices)
            .map_err(Refusal)
            .and_then(|graph| {
                let arrangement = Arrangement::new(graph, self.outline.pipeline.steps);
                let repeated = arrangement.work() / self.least_fused.work();
                // Work at the largest of a range of sizes says nothing.
                let is_fixed = self.outline.pipeline.measures.is_none();
                if is_fixed && repeated > MOST_REPEATED && arrangement.work() > NEGLIGIBLE_WORK {
                    return Err(Refusal(format!(
                        "inlining would repeat the work {repeated:.0} times over"
                    )));
                }
                Ok(Arc::new(arrangement))
            });
        let mut kept = kept();
        if kept.len() * self.outline.pipeline.formulas.len() >= 4 * ARRANGEMENTS_KEPT
            || kept.len() >= ARRANGEMENTS_KEPT
        {
            kept.clear();
        }
        kept.insert(choices.clone(), arranged.clone());
        arranged
    }

    fn spelling(&self, statement: usize, fusion: Fusion) -> &'static str {
        spell_fusion(&self.outline.pipeline.program.statements[statement], fusion)
    }
}
