//! The SW26010: overlapped tiles in local memory, as a host file and a slave file.
//!
//! Fusion choices give [`tasks`], a depth makes them into nests, and tile sizes give each nest a [`layout`].

mod cost;
mod explain;
mod fusion_plan;
mod knobs;
mod layout;
mod loops;
mod lower;
mod memory;
mod nest;
mod reads;
mod source;
mod tasks;

use std::sync::{Arc, OnceLock};

use spaces::program::Program;
use spaces::{Config, Value};

use super::mpi::{Local, Steppers};
use crate::analysis::limit_repeated_work;
use crate::analysis::{ProgramAnalysis, TilingGroup};
use crate::catalogue::{Catalogue, read_fusion};
use crate::catalogue::{Kind, time_depth};
use crate::graph::{Choices, Fusion, Pipeline};
use crate::memo::Memo;
use crate::transform::decompose::Trim;
use crate::transform::{inline_offset_lists, widen_totals};
use crate::{Estimate, Generator, Library, Refusal};
use cost::Cost;
use fusion_plan::FusionPlan;
use layout::{Layout, Wishes};
pub use loops::SunwayLoopGenerator;
use nest::Nest;
pub use source::{SLAVE_FILE, shared_ldm};
use tasks::Tasks;

/// The compute cores of a group.
pub const CORES: i64 = 64;
/// What buffers may take of a core's 64 KiB. The rest is for its stack, which `bsub -b` puts there.
pub const LOCAL_BYTES: i64 = 58 << 10;

/// This many operations take no time, however often they are repeated.
const NEGLIGIBLE_WORK: f64 = 1e6;
/// The row or chunk that a nest starts from if no knob speaks for it.
const USUAL_LENGTH: i64 = 256;
const MOST_REMEMBERED: usize = 2000;

/// The kernels of one program.
pub struct SunwayGenerator {
    analysis: ProgramAnalysis,
    least_work: f64,
    catalogue: OnceLock<Catalogue>,
    guesses: OnceLock<Vec<Config>>,
    tasks: Memo<Choices, Tasks>,
    fusion_plans: Memo<(Choices, usize), FusionPlan>,
}

/// Everything that a configuration decides.
struct Schedule<'a> {
    analysis: &'a ProgramAnalysis,
    fusion_plan: Arc<FusionPlan>,
    /// For each nest.
    layouts: Vec<Layout>,
    simd: bool,
}

impl SunwayGenerator {
    /// Fails only for a program that can neither store nor inline one of its temporaries.
    pub fn new(program: &Program) -> Result<Self, Refusal> {
        let analysis =
            ProgramAnalysis::new(inline_offset_lists(widen_totals(Pipeline::new(program))));
        Ok(Self {
            least_work: Tasks::new(&analysis.pipeline, &analysis.unfused)?.work(),
            catalogue: OnceLock::new(),
            guesses: OnceLock::new(),
            tasks: Memo::new(MOST_REMEMBERED),
            fusion_plans: Memo::new(MOST_REMEMBERED),
            analysis,
        })
    }

    /// The error says why a configuration is not in the space.
    fn schedule(&self, config: &Config) -> Result<Schedule<'_>, Refusal> {
        self.catalogue().check_all(config)?;
        self.read(config, false)
    }

    /// For a window, by a configuration that was checked for the whole arrays. Tiles shrink if they
    /// must, and fusions that the window's shape does not allow are left out.
    fn adapted(&self, config: &Config) -> Result<Schedule<'_>, Refusal> {
        self.read(config, true)
            .or_else(|_| self.read(&self.plain_config(), true))
    }

    fn read(&self, config: &Config, may_shrink: bool) -> Result<Schedule<'_>, Refusal> {
        let mut choices = self.analysis.unfused.clone();
        for (number, statement) in self.analysis.pipeline.program.statements.iter().enumerate() {
            choices.fusion[number] =
                read_fusion(config, statement).unwrap_or(choices.fusion[number]);
            let group = self.group(number).filter(|group| group.reduction.is_some());
            choices.parts[number] = group
                .and_then(|group| config.int(&group.knob(Kind::Parts, "")))
                .unwrap_or(1);
        }
        let fusion_plan = self.fusion_plan(&choices, time_depth(config) as usize)?;
        let lay_out = |(_, nest): &(_, Nest)| {
            let mut wishes = self.wishes(config, &fusion_plan.tasks, nest);
            wishes
                .sizes
                .iter_mut()
                .for_each(|size| size.1 |= may_shrink);
            let name = &fusion_plan.tasks.list[nest.main].body.name;
            Layout::new(nest, name, &wishes, fusion_plan.memories.pointers())
        };
        Ok(Schedule {
            layouts: fusion_plan
                .nests
                .iter()
                .map(lay_out)
                .collect::<Result<_, _>>()?,
            simd: config.get("simd") == Some(&Value::Bool(true)),
            analysis: &self.analysis,
            fusion_plan,
        })
    }

    fn group(&self, statement: usize) -> Option<&TilingGroup> {
        self.analysis.membership[statement].map(|group| &self.analysis.groups[group])
    }

    fn wishes(&self, config: &Config, tasks: &Tasks, nest: &Nest) -> Wishes {
        let (body, rank) = (&tasks.list[nest.main].body, nest.rank());
        let first = usize::from(body.is_partial);
        let group = self.group(body.statement);
        let chunk = group.and_then(|group| {
            config.int(&group.knob(Kind::Tile, &group.reduction.as_ref()?.variable))
        });
        let group = group.filter(|group| first + group.indices.len() == rank);
        let size = |axis: usize| {
            let own = group.and_then(|group| {
                config.int(&group.knob(Kind::Tile, &group.indices[axis.checked_sub(first)?]))
            });
            own.map_or(
                (
                    if axis + 1 == rank && axis >= first {
                        USUAL_LENGTH
                    } else {
                        1
                    },
                    true,
                ),
                |size| (size, false),
            )
        };
        let chunk = chunk.map_or((USUAL_LENGTH, true), |terms| (terms, false));
        let mut order: Vec<usize> = (0..rank).collect();
        if let Some(group) = group
            && let Some(Value::List(names)) = config.get(&group.knob(Kind::Order, ""))
        {
            let place = |axis: &usize| {
                names
                    .iter()
                    .position(|name| name.as_text() == Some(&group.indices[axis - first]))
            };
            order[first..].sort_by_key(place);
        }
        Wishes {
            sizes: (0..rank)
                .map(size)
                .chain(nest.is_chunked.then_some(chunk))
                .collect(),
            reuses: config.text("load_at") == Some("column"),
            is_double: config.get("double_buffer") == Some(&Value::Bool(true)),
            order,
        }
    }

    fn fusion_plan(&self, choices: &Choices, depth: usize) -> Result<Arc<FusionPlan>, Refusal> {
        self.fusion_plans.get((choices.clone(), depth), || {
            let pipeline = &self.analysis.pipeline;
            let mut inlined = choices.clone();
            for (fusion, statement) in inlined.fusion.iter_mut().zip(&pipeline.program.statements) {
                match (*fusion, statement.array) {
                    (Fusion::Cell, None) => {}
                    (Fusion::Cell, Some(_)) => {
                        return Err(refusal!(
                            "`fuse_{}` takes tile or separate on this backend",
                            statement.name
                        ));
                    }
                    _ => *fusion = Fusion::Apart,
                }
            }
            let tasks = self
                .tasks
                .get(inlined.clone(), || Tasks::new(pipeline, &inlined))?;
            limit_repeated_work(tasks.work(), self.least_work, NEGLIGIBLE_WORK)?;
            FusionPlan::new(pipeline, tasks, &choices.fusion, depth)
        })
    }
}

impl Schedule<'_> {
    /// What the model expects of a whole run.
    pub fn cost(&self) -> Cost {
        Cost::of(self, self.analysis.pipeline.program.steps.unwrap_or(1))
    }

    /// The most of a core's local memory that any nest uses.
    pub fn local_bytes(&self) -> i64 {
        self.layouts
            .iter()
            .map(|layout| layout.bytes)
            .max()
            .unwrap_or(0)
    }
}

impl Generator for SunwayGenerator {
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
        let schedule = self.schedule(config).ok()?;
        let cost = schedule.cost();
        Some(Estimate::new(
            cost.seconds,
            vec![
                cost.dma_seconds,
                cost.compute_seconds,
                cost.bytes,
                schedule.local_bytes() as f64,
            ],
        ))
    }

    fn explain(&self, config: &Config) -> Result<String, Refusal> {
        Ok(self.schedule(config)?.explain())
    }

    fn lower(&self, config: &Config) -> Result<Box<dyn crate::ir::Lowered>, Refusal> {
        let names = &mut crate::print::Names::new(lower::RESERVED.split_whitespace());
        Ok(Box::new(lower::module(&self.schedule(config)?, names)))
    }

    fn generate(&self, config: &Config) -> Result<Library, Refusal> {
        Ok(source::library(&self.schedule(config)?))
    }

    fn plain(&self) -> Result<Library, Refusal> {
        self.generate(&self.plain_config())
    }

    fn plain_seconds(&self) -> Option<f64> {
        Some(self.estimate(&self.plain_config())?.seconds)
    }
}

impl Local for SunwayGenerator {
    const TRIMS: bool = false;

    fn steppers(
        &self,
        windows: &[Program],
        _: &[Trim],
        config: Option<&Config>,
    ) -> Result<Steppers, Refusal> {
        let config = config.cloned().unwrap_or_else(|| self.plain_config());
        let generators = windows
            .iter()
            .map(Self::new)
            .collect::<Result<Vec<_>, _>>()?;
        let schedules = generators
            .iter()
            .map(|generator| generator.adapted(&config));
        let schedules = schedules.collect::<Result<Vec<_>, _>>()?;
        Ok(source::steppers(
            &self.analysis.pipeline.program.name,
            &schedules,
        ))
    }
}
