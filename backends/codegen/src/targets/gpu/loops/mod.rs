//! The kernels of a loop program. Its parallel loops become threads, and the loops around those repeat launches.

mod cost;
mod launches;
mod threads;

use std::sync::OnceLock;

use itertools::Itertools;
use spaces::affine::Symbol as Index;
use spaces::program::{Program, Type};
use spaces::{Config, Value};

use super::profile::Profile;
use super::{Kernels, source};
use crate::catalogue::{Catalogue, ladder};
use crate::ir::Lowered;
use crate::loops::lower::{Plan, Planner, Vectors};
use crate::loops::scan::{Role, Step, scan};
use crate::loops::schedule::for_grid;
use crate::loops::{LoopAnalysis, describe, syntax};
use crate::memo::Memo;
use crate::{Estimate, Generator, Refusal};
use launches::{Launches, Ordered};

const ORDERED: [(&str, Ordered); 3] = [
    ("launches", Ordered::Launches),
    ("block", Ordered::Block),
    ("thread", Ordered::Thread),
];
const PARTS: [i64; 3] = [64, 256, 1024];
const PLANS_KEPT: usize = 2000;

/// The kernels of one loop program on one device.
pub struct GpuLoopGenerator {
    given: Program,
    analysis: LoopAnalysis,
    profile: Profile,
    /// By index, and the choices that shape them.
    steps: Memo<(Index, bool, i64), Option<Vec<Step>>>,
    catalogue: OnceLock<Catalogue>,
    guesses: OnceLock<Vec<Config>>,
}

/// What a configuration decides.
#[derive(Clone, Copy)]
struct Choices {
    /// A block's threads along the innermost loop of threads, and along the next.
    block: [i64; 2],
    ordered: Ordered,
    wavefronts: bool,
    /// Of a reduction.
    parts: i64,
}

impl GpuLoopGenerator {
    /// Fails for a program that the device cannot run at all.
    pub fn new(program: &Program, profile: &Profile) -> Result<Self, Refusal> {
        let (body, mut has_doubles) = (&program.function().body, false);
        for expr in syntax::statements(body)
            .into_iter()
            .flat_map(|it| it.expressions())
        {
            expr.walk(&mut |part| has_doubles |= part.ty == Type::F64);
        }
        if has_doubles && !profile.has_doubles {
            return Err(refusal!(
                "the function computes in double, which this device lacks; use float, or choose another device"
            ));
        } else if profile.devices > 1 {
            return Err(refusal!(
                "a function runs on one device: only formulas are split among several"
            ));
        }
        Ok(Self {
            given: program.clone(),
            analysis: LoopAnalysis::new(program),
            profile: profile.clone(),
            steps: Memo::new(PLANS_KEPT),
            catalogue: OnceLock::new(),
            guesses: OnceLock::new(),
        })
    }

    fn usual(&self) -> Choices {
        let limits = &self.profile.limits;
        let x = 32.min(limits.block[0]).min(limits.block_threads);
        let y = 8.min(limits.block[1]).min(limits.block_threads / x);
        Choices {
            block: [x as i64, y as i64],
            ordered: Ordered::Launches,
            wavefronts: true,
            parts: PARTS[0],
        }
    }

    fn read(&self, config: &Config) -> Result<Choices, Refusal> {
        self.catalogue().check_all(config)?;
        let usual = self.usual();
        let ordered = ORDERED
            .iter()
            .find(|it| config.text("ordered") == Some(it.0));
        let choices = Choices {
            block: [
                config.int("block_x").unwrap_or(1),
                config.int("block_y").unwrap_or(1),
            ],
            ordered: ordered.map_or(usual.ordered, |it| it.1),
            wavefronts: config.get("wavefronts") != Some(&Value::Bool(false)),
            parts: config.int("parts").unwrap_or(usual.parts),
        };
        let (threads, limits) = (choices.block[0] * choices.block[1], &self.profile.limits);
        let most = limits.block_threads.min(limits.block[0]);
        if threads as usize > most {
            return Err(refusal!(
                "a block has {threads} threads, and the device allows {most}"
            ));
        }
        Ok(choices)
    }

    fn launches(&self, choices: Choices) -> Result<Launches, Refusal> {
        let planner = GridPlanner {
            generator: self,
            choices,
        };
        Launches::of(&self.analysis, &planner, choices, &self.profile)
    }

    /// Only the knobs that change this program's kernels.
    fn make_catalogue(&self) -> Catalogue {
        let (usual, mut catalogue) = (self.usual(), Catalogue::default());
        let text = |choices| self.launches(choices).map(|it| it.module.to_string());
        let own = text(usual);
        let matters = |choices| text(choices) != own;
        let kernels = self.launches(usual).map_or(Vec::new(), |it| it.kernels);
        let axes = kernels.iter().map(|kernel| kernel.axes.len()).max();
        let limits = &self.profile.limits;
        let widest = limits.block[0].min(limits.block_threads) as i64;
        let along_x = match axes {
            None | Some(0) => vec![1],
            Some(_) => ladder(usual.block[0], widest.min(256), false),
        };
        catalogue.numbers("block_x".into(), along_x, 1, widest);
        if axes > Some(1) {
            let most = limits.block[1] as i64;
            catalogue.numbers("block_y".into(), ladder(1, most.min(8), false), 1, most);
        }
        let differs = |it: &&(&str, Ordered)| {
            it.1 == usual.ordered
                || matters(Choices {
                    ordered: it.1,
                    ..usual
                })
        };
        let ways = Vec::from_iter(ORDERED.iter().filter(differs).map(|it| it.0));
        if ways.len() > 1 {
            catalogue.choice("ordered".into(), &ways, &ORDERED.map(|it| it.0));
        }
        if matters(Choices {
            wavefronts: false,
            ..usual
        }) {
            catalogue.choice("wavefronts".into(), &[false, true], &[false, true]);
        }
        if matters(Choices {
            parts: PARTS[1],
            ..usual
        }) {
            catalogue.numbers("parts".into(), PARTS.into(), 2, 1 << 16);
        }
        catalogue.finished()
    }

    /// The usual block with each setting of the other knobs, the model's favourites first.
    fn find_guesses(&self) -> Vec<Config> {
        let usual = self.usual();
        let settings = self.catalogue().knobs.iter().map(|knob| {
            let own = ["block_x", "block_y"]
                .iter()
                .position(|name| *name == knob.name);
            let wish = own.map(|axis| Value::from(usual.block[axis]));
            let values = wish
                .filter(|wish| knob.values.contains(wish))
                .map_or(knob.values.clone(), |wish| vec![wish]);
            Vec::from_iter(values.into_iter().map(|value| (knob.name.clone(), value)))
        });
        let configs = settings
            .multi_cartesian_product()
            .map(|pairs| Config(pairs.into_iter().collect()));
        let rated = configs.filter_map(|config| Some((self.estimate(&config)?.seconds, config)));
        let ranked = rated.sorted_by(|a, b| a.0.total_cmp(&b.0));
        ranked.dedup_by(|a, b| a.0 == b.0).map(|it| it.1).collect()
    }
}

impl Generator for GpuLoopGenerator {
    type Code = Kernels;

    fn catalogue(&self) -> &Catalogue {
        self.catalogue.get_or_init(|| self.make_catalogue())
    }

    fn check(&self, config: &Config) -> Result<(), Refusal> {
        self.read(config).map(drop)
    }

    fn guesses(&self) -> &[Config] {
        self.guesses.get_or_init(|| self.find_guesses())
    }

    fn estimate(&self, config: &Config) -> Option<Estimate> {
        let launches = self.launches(self.read(config).ok()?).ok()?;
        Some(cost::estimate(&launches.kernels, &self.profile))
    }

    fn explain(&self, config: &Config) -> Result<String, Refusal> {
        let launches = self.launches(self.read(config)?)?;
        let lines = launches.module.functions.iter();
        let kernels = lines
            .map(|it| format!("{}: {}\n", it.name, it.about))
            .join("");
        Ok(format!("{}\n{kernels}", describe::loops(&self.given)))
    }

    fn lower(&self, config: &Config) -> Result<Box<dyn Lowered>, Refusal> {
        Ok(Box::new(self.launches(self.read(config)?)?.module))
    }

    fn generate(&self, config: &Config) -> Result<Kernels, Refusal> {
        let launches = self.launches(self.read(config)?)?;
        let places = Vec::from_iter(launches.kernels.into_iter().map(|kernel| kernel.places));
        Ok(Kernels {
            source: source::source(
                &launches.module,
                &launches.names,
                &places,
                &self.profile,
                syntax::jumps(&self.given),
            )?,
            launch_plan: launches.plan,
        })
    }

    fn plain(&self) -> Result<Kernels, Refusal> {
        Err(refusal!(
            "a function's baseline is its original, on the host"
        ))
    }
}

struct GridPlanner<'a> {
    generator: &'a GpuLoopGenerator,
    choices: Choices,
}

impl Planner for GridPlanner<'_> {
    fn plan(&self, index: Index, is_shared: bool) -> Option<Plan<'_>> {
        let (
            analysis,
            Choices {
                wavefronts, parts, ..
            },
        ) = (&self.generator.analysis, self.choices);
        let nest = (!is_shared).then(|| analysis.nest(index))??;
        let steps = self.generator.steps.get((index, wavefronts, parts), || {
            let schedule = for_grid(&analysis.program, nest, wavefronts, parts);
            let mut steps = schedule.map(|schedule| scan(nest, &schedule.nodes, &|_| 1));
            share_lanes(steps.as_deref_mut().unwrap_or_default());
            Ok(steps)
        });
        Some(Plan {
            nest,
            steps: Option::clone(&*steps.ok()?)?,
            unrolls: Default::default(),
            vectors: Vectors::All,
        })
    }
}

/// In a schedule for a grid, lanes are threads.
fn share_lanes(steps: &mut [Step]) {
    for step in steps {
        match step {
            Step::Loop(scan) => {
                if let Role::Vector { totals, .. } = &scan.role {
                    scan.role = Role::Shared {
                        copied: totals.clone(),
                        is_even: true,
                    };
                }
                share_lanes(&mut scan.body);
            }
            Step::If(_, then, otherwise) => {
                [then, otherwise].into_iter().for_each(|it| share_lanes(it))
            }
            Step::Local(_, _, body) => share_lanes(body),
            Step::Atom(..) => {}
        }
    }
}
