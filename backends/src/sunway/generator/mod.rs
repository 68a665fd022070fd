//! Writes a host file and a slave file for a `[program]`. It is pure: nothing here builds or runs anything.
//!
//! Fusion choices give [`tasks`], a depth makes them into nests, and tile sizes give each nest a [`layout`].

mod arrangement;
mod cost;
mod emit;
mod explain;
mod follow;
mod knobs;
mod layout;
mod memory;
mod nest;
mod reads;
mod tasks;

use std::collections::HashMap;
use std::hash::Hash;
use std::sync::{Arc, Mutex, OnceLock, PoisonError};

use spaces::program::Program;
use spaces::{Config, Value};

use crate::catalogue::{Catalogue, read_fusion};
use crate::graph::{Choices, Family, Fusion, Outline, Pipeline};
use arrangement::Arrangement;
pub use cost::Cost;
pub use emit::{kernel, shared_ldm, steppers};
use layout::{Layout, Wishes};
use nest::Nest;
use tasks::Tasks;

/// The compute cores of a group.
pub const CORES: i64 = 64;
/// What buffers may take of a core's 64 KiB. The rest is for its stack, which `bsub -b` puts there.
pub const LOCAL_BYTES: i64 = 58 << 10;

/// Inlining may repeat work this many times over, or up to an amount that takes no time anyway.
const MOST_REPEATED: f64 = 24.0;
const NEGLIGIBLE_WORK: f64 = 1e6;
/// The row or chunk that a nest starts from if no knob speaks for it.
const USUAL_LENGTH: i64 = 256;
const MOST_REMEMBERED: usize = 2000;

type Remembered<K, V> = Mutex<HashMap<K, Result<Arc<V>, String>>>;

/// The kernels of one program.
pub struct Generator {
    outline: Outline,
    least_work: f64,
    catalogue: OnceLock<Catalogue>,
    guesses: OnceLock<Vec<Config>>,
    tasks: Remembered<Choices, Tasks>,
    arrangements: Remembered<(Choices, usize), Arrangement>,
}

/// Everything that a configuration decides.
pub struct Schedule<'a> {
    outline: &'a Outline,
    arrangement: Arc<Arrangement>,
    /// For each nest.
    layouts: Vec<Layout>,
    simd: bool,
}

impl Generator {
    /// Fails only for a program that can neither store nor inline one of its temporaries.
    pub fn new(program: &Program) -> Result<Self, String> {
        let outline = Outline::new(Pipeline::new(program).with_wide_totals());
        Ok(Self {
            least_work: Tasks::new(&outline.pipeline, &outline.unfused)?.work(),
            catalogue: OnceLock::new(),
            guesses: OnceLock::new(),
            tasks: Mutex::default(),
            arrangements: Mutex::default(),
            outline,
        })
    }

    pub fn catalogue(&self) -> &Catalogue {
        self.catalogue.get_or_init(|| self.make_catalogue())
    }

    /// Valid configurations, the most promising first. Never empty.
    pub fn guesses(&self) -> &[Config] {
        self.guesses.get_or_init(|| self.find_guesses())
    }

    /// The error says why a configuration is not in the space.
    pub fn schedule(&self, config: &Config) -> Result<Schedule<'_>, String> {
        self.catalogue().check_all(config)?;
        self.read(config, false)
    }

    /// For a window, by a configuration that was checked for the whole arrays. Tiles shrink if they
    /// must, and fusions that the window's shape does not allow are left out.
    pub fn adapted(&self, config: &Config) -> Result<Schedule<'_>, String> {
        self.read(config, true)
            .or_else(|_| self.read(&self.plain(), true))
    }

    fn read(&self, config: &Config, may_shrink: bool) -> Result<Schedule<'_>, String> {
        let mut choices = self.outline.unfused.clone();
        for (number, statement) in self.outline.pipeline.program.statements.iter().enumerate() {
            choices.fusion[number] =
                read_fusion(config, statement).unwrap_or(choices.fusion[number]);
            let family = self
                .family(number)
                .filter(|family| family.reduction.is_some());
            choices.parts[number] = family
                .and_then(|family| config.int(&family.knob("parts", "")))
                .unwrap_or(1);
        }
        let arrangement =
            self.arrangement(&choices, config.int("time_depth").unwrap_or(1) as usize)?;
        let lay_out = |(_, nest): &(_, Nest)| {
            let mut wishes = self.wishes(config, &arrangement.tasks, nest);
            wishes
                .sizes
                .iter_mut()
                .for_each(|size| size.1 |= may_shrink);
            let name = &arrangement.tasks.list[nest.main].body.name;
            Layout::new(nest, name, &wishes, arrangement.memories.pointers())
        };
        Ok(Schedule {
            layouts: arrangement
                .nests
                .iter()
                .map(lay_out)
                .collect::<Result<_, _>>()?,
            simd: config.get("simd") == Some(&Value::Bool(true)),
            outline: &self.outline,
            arrangement,
        })
    }

    fn family(&self, statement: usize) -> Option<&Family> {
        self.outline.membership[statement].map(|family| &self.outline.families[family])
    }

    fn wishes(&self, config: &Config, tasks: &Tasks, nest: &Nest) -> Wishes {
        let (body, rank) = (&tasks.list[nest.main].body, nest.rank());
        let first = usize::from(body.is_partial);
        let family = self.family(body.statement);
        let chunk = family.and_then(|family| {
            config.int(&family.knob("tile", &family.reduction.as_ref()?.variable))
        });
        let family = family.filter(|family| first + family.indices.len() == rank);
        let size = |axis: usize| {
            let own = family.and_then(|family| {
                config.int(&family.knob("tile", &family.indices[axis.checked_sub(first)?]))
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
        if let Some(family) = family
            && let Some(Value::List(names)) = config.get(&family.knob("order", ""))
        {
            let place = |axis: &usize| {
                names
                    .iter()
                    .position(|name| name.as_text() == Some(&family.indices[axis - first]))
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

    fn arrangement(&self, choices: &Choices, depth: usize) -> Result<Arc<Arrangement>, String> {
        remember(&self.arrangements, (choices.clone(), depth), || {
            let pipeline = &self.outline.pipeline;
            let mut inlined = choices.clone();
            for (fusion, statement) in inlined.fusion.iter_mut().zip(&pipeline.program.statements) {
                match (*fusion, statement.array) {
                    (Fusion::Cell, None) => {}
                    (Fusion::Cell, Some(_)) => {
                        return Err(format!(
                            "`fuse_{}` takes tile or separate on this backend",
                            statement.name
                        ));
                    }
                    _ => *fusion = Fusion::Apart,
                }
            }
            let tasks = remember(&self.tasks, inlined.clone(), || {
                Tasks::new(pipeline, &inlined)
            })?;
            let repeated = tasks.work() / self.least_work;
            if repeated > MOST_REPEATED && tasks.work() > NEGLIGIBLE_WORK {
                return Err(format!(
                    "inlining would repeat the work {repeated:.0} times over"
                ));
            }
            Arrangement::new(pipeline, tasks, &choices.fusion, depth)
        })
    }
}

impl Schedule<'_> {
    /// What the model expects of a whole run.
    pub fn cost(&self) -> Cost {
        Cost::of(self, self.outline.pipeline.program.steps.unwrap_or(1))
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

fn remember<K: Eq + Hash, V>(
    known: &Remembered<K, V>,
    key: K,
    make: impl FnOnce() -> Result<V, String>,
) -> Result<Arc<V>, String> {
    let lock = || known.lock().unwrap_or_else(PoisonError::into_inner);
    if let Some(found) = lock().get(&key) {
        return found.clone();
    }
    let made = make().map(Arc::new);
    let mut known = lock();
    if known.len() >= MOST_REMEMBERED {
        known.clear();
    }
    known.insert(key, made.clone());
    made
}
