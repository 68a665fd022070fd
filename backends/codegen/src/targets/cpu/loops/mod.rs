//! Loop programs on a processor: tiles and wavefronts for threads, and formulas for the loops that are some.

mod explain;
mod knobs;
mod source;

use std::fmt::{self, Display, Formatter};
use std::sync::OnceLock;

use itertools::Itertools;
use spaces::affine::Symbol;
use spaces::program::Program;
use spaces::{Config, HostArray, Value};

use super::{CpuGenerator, Machine};
use crate::abi::{self, Abi};
use crate::catalogue::Catalogue;
use crate::ir::{Lowered, Module};
use crate::loops::LoopAnalysis;
use crate::loops::formulas::{self, Lifted};
use crate::loops::lower::{Capacities, Lowering, Plan, Planner, Vectors};
use crate::loops::scan::scan;
use crate::loops::schedule::Policy;
use crate::{Estimate, Generator, Library, Refusal};
use knobs::{Choices, Guess, Tunable};

const THREADS: &str = "threads";
/// A thread's stack holds a few such locals.
const PRIVATE_BYTES: i64 = 32 << 10;
/// Loops are taken to be so much slower than the first guess at their formula, until trials say otherwise.
const LOOPS_HANDICAP: f64 = 1.3;

/// A policy that the model rates so many times slower than the best is no guess.
const PLAUSIBLE: f64 = 1.8;

/// The kernels of one loop program on one machine.
pub struct LoopGenerator {
    given: Program,
    machine: Machine,
    analysis: LoopAnalysis,
    tunables: Vec<Tunable>,
    formulas: Vec<Formula>,
    catalogue: Catalogue,
    guesses: OnceLock<Vec<Config>>,
}

/// Some loops as a formula, with the knobs of any formula.
struct Formula {
    lifted: Lifted,
    generator: CpuGenerator,
    /// What its knobs start with.
    prefix: String,
}

/// A configuration, read.
struct Configured<'a> {
    generator: &'a LoopGenerator,
    threads: i64,
    /// For each tunable.
    choices: Vec<Choices>,
    /// Those that are used, each with its own configuration.
    formulas: Vec<(&'a Formula, Config)>,
}

impl Formula {
    fn switch(&self) -> String {
        format!("{}formula", self.prefix)
    }

    fn outer_name(&self, knob: &str) -> String {
        if knob == THREADS {
            knob.to_owned()
        } else {
            format!("{}{knob}", self.prefix)
        }
    }

    fn own(&self, config: &Config) -> Config {
        let knobs = self.generator.catalogue().knobs.iter();
        knobs
            .filter_map(|knob| {
                Some((
                    knob.name.clone(),
                    config.get(&self.outer_name(&knob.name))?.clone(),
                ))
            })
            .collect()
    }

    fn guess(&self, rank: usize) -> Option<&Config> {
        self.generator
            .guesses()
            .get(rank)
            .or(self.generator.guesses().first())
    }
}

impl LoopGenerator {
    pub fn new(program: &Program, machine: &Machine) -> Self {
        let analysis = LoopAnalysis::new(program);
        let lifted = formulas::lift(&analysis);
        let is_alone = lifted.len() == 1;
        let formulas = lifted
            .into_iter()
            .enumerate()
            .filter_map(|(number, lifted)| {
                let prefix = if is_alone {
                    String::new()
                } else {
                    format!("part{}_", number + 1)
                };
                Some(Formula {
                    generator: CpuGenerator::new(&lifted.program, machine).ok()?,
                    lifted,
                    prefix,
                })
            });
        let (formulas, tunables) = (
            Vec::from_iter(formulas),
            knobs::tunables(&analysis, machine.threads as i64),
        );
        let mut catalogue = Catalogue::default();
        catalogue.numbers(
            THREADS.into(),
            vec![
                1,
                machine.threads.div_ceil(2) as i64,
                machine.threads as i64,
            ],
            1,
            4096,
        );
        for formula in &formulas {
            catalogue.choice(formula.switch(), &[true, false], &[true, false]);
            catalogue.adopt(formula.generator.catalogue(), |knob| {
                formula.outer_name(knob)
            });
        }
        tunables
            .iter()
            .for_each(|tunable| tunable.add_knobs(&mut catalogue));
        Self {
            given: program.clone(),
            machine: machine.clone(),
            catalogue: catalogue.finished(),
            guesses: OnceLock::new(),
            analysis,
            tunables,
            formulas,
        }
    }

    fn read(&self, config: &Config) -> Result<Configured<'_>, Refusal> {
        self.catalogue.check_all(config)?;
        let used = self
            .formulas
            .iter()
            .filter(|formula| config.get(&formula.switch()) == Some(&Value::Bool(true)));
        let formulas = Vec::from_iter(used.map(|formula| (formula, formula.own(config))));
        formulas
            .iter()
            .try_for_each(|(formula, own)| formula.generator.check(own))?;
        Ok(Configured {
            generator: self,
            threads: config.int(THREADS).unwrap_or(1),
            choices: self
                .tunables
                .iter()
                .map(|tunable| tunable.read(config))
                .collect(),
            formulas,
        })
    }

    /// The formulas' guess of one rank, if they are used.
    fn guess(&self, formulas: Option<usize>, loops: Guess) -> Config {
        let mut wishes = vec![(THREADS.to_owned(), (self.machine.threads as i64).into())];
        wishes.extend(
            self.tunables
                .iter()
                .flat_map(|tunable| tunable.wishes(loops)),
        );
        let mut config = self.catalogue.nearest(&wishes);
        for formula in &self.formulas {
            config.0.insert(formula.switch(), formulas.is_some().into());
            let own = formula
                .guess(formulas.unwrap_or(0))
                .into_iter()
                .flat_map(|guess| &guess.0);
            // A small formula does best on one thread, but that is no choice to make for loops beside it.
            let own = own.filter(|(knob, _)| {
                *knob != THREADS
                    || formulas.is_some()
                        && formula.lifted.statements == self.analysis.roots().len()
            });
            config
                .0
                .extend(own.map(|(knob, value)| (formula.outer_name(knob), value.clone())));
        }
        config
    }

    fn find_guesses(&self) -> Vec<Config> {
        let variants = self
            .tunables
            .iter()
            .map(|tunable| tunable.variants(PLAUSIBLE))
            .max()
            .unwrap_or(1);
        let policies = (0..variants).map(|rank| Guess {
            rank,
            ..Guess::FIRST
        });
        let strided = Guess {
            vectors: Vectors::All,
            ..Guess::FIRST
        };
        let scaled = [2.0, 0.5].map(|scale| Guess {
            scale,
            ..Guess::FIRST
        });
        let loops = policies
            .chain([strided])
            .chain(scaled)
            .map(|guess| self.guess(None, guess));
        let ranks = self
            .formulas
            .iter()
            .map(|formula| formula.generator.guesses().len())
            .max()
            .unwrap_or(0);
        let all = (0..ranks)
            .map(|rank| self.guess(Some(rank), Guess::FIRST))
            .interleave(loops);
        let mut guesses: Vec<Config> = Vec::new();
        for guess in all.filter(|guess| self.check(guess).is_ok()) {
            if !guesses.contains(&guess) {
                guesses.push(guess);
            }
        }
        guesses
    }
}

impl Configured<'_> {
    fn choices_for(&self, index: Symbol) -> Option<&Choices> {
        let root = self.generator.analysis.root(index);
        let place = self
            .generator
            .tunables
            .iter()
            .position(|tunable| tunable.roots.contains(&root))?;
        Some(&self.choices[place])
    }

    fn lower(&self) -> (Module, source::Setup) {
        let LoopGenerator {
            given,
            machine,
            analysis,
            ..
        } = self.generator;
        let capacities = Capacities {
            private_bytes: PRIVATE_BYTES,
            vector_bytes: machine.vector_bytes as i64,
            threads: self.threads,
            outlines: true,
        };
        let parts = self
            .formulas
            .iter()
            .map(|formula| formula.0.lifted.program.name.as_str());
        let mut lowering = Lowering::new(
            analysis,
            self,
            capacities,
            Abi::names(given, source::RESERVED.into_iter().chain(parts)),
        );
        let module = lowering.module("loops");
        let setup = source::Setup {
            threads: machine.chosen_threads(self.threads),
            most_threads: self.threads,
            scratch_bytes: lowering.scratch_bytes,
            names: lowering.names,
        };
        (module, setup)
    }
}

impl Planner for Configured<'_> {
    fn plan(&self, index: Symbol, is_shared: bool) -> Option<Plan<'_>> {
        let (analysis, choices) = (&self.generator.analysis, self.choices_for(index)?);
        let policy = Policy {
            has_threads: !is_shared && self.threads > 1,
            ..choices.policy.clone()
        };
        let (nest, schedule) = (analysis.nest(index)?, analysis.schedule(index, &policy));
        let steps = scan(nest, &schedule.as_ref().as_ref()?.nodes, &|name| {
            choices.tile(name)
        });
        Some(Plan {
            nest,
            steps,
            unrolls: choices.unrolls.clone(),
            vectors: choices.vectors,
        })
    }

    fn replacement(&self, index: Symbol) -> Option<&Lifted> {
        self.formulas
            .iter()
            .map(|formula| &formula.0.lifted)
            .find(|lifted| lifted.first == index)
    }
}

/// The loops, and the formulas that they call.
struct Modules(Module, Vec<Box<dyn Lowered>>);

impl Display for Modules {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        self.1
            .iter()
            .try_for_each(|formula| writeln!(f, "{formula}"))?;
        self.0.fmt(f)
    }
}

impl Lowered for Modules {
    fn verify(&self) -> Result<(), String> {
        self.1
            .iter()
            .try_for_each(|formula| formula.verify())
            .and_then(|()| self.0.verify())
    }

    fn interpret(
        &self,
        arrays: &mut [HostArray],
        t: i64,
        steps: i64,
        seed: u64,
    ) -> Result<(), String> {
        match self.1.is_empty() {
            true => self.0.interpret(arrays, t, steps, seed),
            false => Err("the interpreter runs one module, and this calls others".into()),
        }
    }
}

impl Generator for LoopGenerator {
    type Code = Library;

    fn catalogue(&self) -> &Catalogue {
        &self.catalogue
    }

    fn check(&self, config: &Config) -> Result<(), Refusal> {
        self.read(config).map(drop)
    }

    fn guesses(&self) -> &[Config] {
        self.guesses.get_or_init(|| self.find_guesses())
    }

    /// Only formulas have a model.
    fn estimate(&self, config: &Config) -> Option<Estimate> {
        let each = self
            .formulas
            .iter()
            .map(|formula| match config.get(&formula.switch())? {
                Value::Bool(true) => formula.generator.estimate(&formula.own(config)),
                _ => formula
                    .generator
                    .estimate(formula.guess(0)?)
                    .map(|own| Estimate {
                        seconds: LOOPS_HANDICAP * own.seconds,
                        ..own
                    }),
            });
        each.reduce(|a, b| {
            let (a, b) = (a?, b?);
            Some(Estimate {
                seconds: a.seconds + b.seconds,
                features: [a.features, b.features].concat(),
                build_seconds: a.build_seconds.zip(b.build_seconds).map(|(a, b)| a + b),
            })
        })?
    }

    fn explain(&self, config: &Config) -> Result<String, Refusal> {
        explain::describe(&self.read(config)?)
    }

    fn lower(&self, config: &Config) -> Result<Box<dyn Lowered>, Refusal> {
        let configured = self.read(config)?;
        let formulas = configured
            .formulas
            .iter()
            .map(|(formula, own)| formula.generator.lower(own));
        Ok(Box::new(Modules(
            configured.lower().0,
            formulas.collect::<Result<_, _>>()?,
        )))
    }

    fn generate(&self, config: &Config) -> Result<Library, Refusal> {
        let configured = self.read(config)?;
        let formulas = configured
            .formulas
            .iter()
            .map(|(formula, own)| Ok((&formula.lifted, formula.generator.generate(own)?)));
        let (formulas, (module, setup)) = (
            formulas.collect::<Result<Vec<_>, Refusal>>()?,
            configured.lower(),
        );
        Ok(source::library(&self.given, &module, &setup, formulas))
    }

    fn plain(&self) -> Result<Library, Refusal> {
        Ok(abi::original(&self.given))
    }
}
