//! One problem on several MPI ranks, around any generator for a single device.
//!
//! The generator compiles *steppers* for the windows of [`crate::transform::decompose`], and the C in
//! `runtime` moves the halos between them.

mod lowered;
mod scheme;
mod source;

use std::collections::HashSet;
use std::sync::OnceLock;

use spaces::program::Program;
use spaces::{Config, Value};

use self::scheme::Scheme;
use crate::abi::Member;
use crate::catalogue::{Allowed, Catalogue};
use crate::catalogue::{TIME_DEPTH, time_depth};
use crate::ir::{Lowered, Module};
use crate::transform::decompose::{Decomposition, Shape, Trim};
use crate::{Estimate, Files, Generator, Library, Refusal, human_bytes};

/// Declares what a stepper is.
pub(crate) const STEPPER_HEADER: (&str, &str) =
    ("tune-stepper.h", include_str!("runtime/tune-stepper.h"));

/// The grids that first guesses try, and how many of those guesses are kept.
const GRIDS_GUESSED: usize = 3;
const MOST_GUESSES: usize = 12;
/// A guess keeps its own depth while the halos make at most this many times the work.
const TOLERABLE_GROWTH: f64 = 1.1;

/// A generator for one device that can also serve a rank.
pub trait Local: Generator {
    /// Whether its steppers leave out the cells that a [`Trim`] says are of no more use.
    const TRIMS: bool;

    /// Defines a `tune_stepper` called `NAME_stepper` for each window, whose program has a name of
    /// its own. The configuration was checked for the whole arrays. Without one they are the plain loops.
    fn steppers(
        &self,
        windows: &[Program],
        trims: &[Trim],
        config: Option<&Config>,
    ) -> Result<Steppers, Refusal>;
}

/// The kernels of a rank, and what the exported functions have to know of them.
pub struct Steppers {
    /// For each window.
    pub(crate) modules: Vec<Module>,
    /// The file for the exported functions, and the text that it starts with.
    pub host_file: String,
    pub preamble: String,
    /// All the others, `tune-memory.h` and what that includes among them.
    pub files: Files,
    /// What a rank's kernels allocate.
    pub extra_bytes: u64,
    /// The option that a stepper is opened with.
    pub member: Member,
    /// C expressions for its value, and for how many threads may copy, given `options`.
    pub option: String,
    pub threads: String,
}

/// A generator's candidates, each with a way of spreading it over the ranks.
pub struct Spread<L> {
    local: L,
    whole: Decomposition,
    ranks: i64,
    /// Whether the caller's assigned arrays have room for their halos.
    has_halo: bool,
    /// Those that fit, the most compact first.
    grids: Vec<Vec<i64>>,
    catalogue: OnceLock<Catalogue>,
    guesses: OnceLock<Vec<Config>>,
}

impl<L: Local> Spread<L> {
    /// `local` is for the whole program. Its knobs serve windows of any shape.
    pub fn new(local: L, program: &Program, ranks: u32) -> Result<Self, Refusal> {
        let whole =
            Decomposition::of(program).map_err(|why| refusal!("{why}. Run it on one rank"))?;
        let grids = whole.grids(ranks.into());
        let grids = grids
            .map_err(|why| refusal!("too many ranks: {why}. Use other ranks or larger sizes"))?;
        Ok(Self {
            ranks: ranks.into(),
            has_halo: false,
            catalogue: OnceLock::new(),
            guesses: OnceLock::new(),
            local,
            whole,
            grids,
        })
    }

    /// Has the caller leave room for the halos, so that no window needs a copy of an assigned array.
    pub fn with_halo(self, has_halo: bool) -> Self {
        Self { has_halo, ..self }
    }

    /// How many times its fair share of cells the busiest rank computes.
    fn work(scheme: &Scheme) -> f64 {
        match L::TRIMS && scheme.depth > 1 {
            true => (1.0 + scheme.growth()) / 2.0,
            false => scheme.growth(),
        }
    }

    fn plain_scheme(&self) -> Scheme<'_> {
        Scheme {
            whole: &self.whole,
            grid: self.grids[0].clone(),
            depth: 1,
            overlaps: false,
            has_halo: self.has_halo,
        }
    }

    /// The seconds under a scheme, given those of one device `alone`.
    fn seconds(&self, scheme: &Scheme, alone: f64) -> f64 {
        alone * Self::work(scheme) / self.ranks as f64 + scheme.overhead_seconds()
    }

    /// A configuration's own part, and the generator's.
    fn read(&self, config: &Config) -> Result<(Scheme<'_>, Config), Refusal> {
        let mut rest = config.clone();
        let grid = rest
            .0
            .remove("grid")
            .ok_or_else(|| refusal!("`grid` has no value"))?;
        let Some(counts) = self.grids.iter().find(|known| spell(known) == grid) else {
            let grids: Vec<String> = self
                .grids
                .iter()
                .take(12)
                .map(|grid| spell(grid).to_string())
                .collect();
            return Err(refusal!(
                "`grid` cannot be {grid}: those that fit {} ranks include {}",
                self.ranks,
                grids.join(", ")
            ));
        };
        let Some(Value::Bool(overlaps)) = rest.0.remove("overlap") else {
            return Err(refusal!("`overlap` takes true or false"));
        };
        self.local.check(&rest)?;
        let depth = time_depth(&rest);
        self.whole.check(counts, depth)?;
        let scheme = Scheme {
            whole: &self.whole,
            grid: counts.clone(),
            depth,
            overlaps,
            has_halo: self.has_halo && !overlaps,
        };
        Ok((scheme, rest))
    }

    /// The program of each.
    fn windows(&self, shapes: &[Shape]) -> Vec<Program> {
        let window = |(number, shape): (usize, &Vec<_>)| Program {
            name: format!("{}_window{number}", self.whole.program.name),
            ..self.whole.windowed(shape)
        };
        shapes.iter().enumerate().map(window).collect()
    }

    fn library(&self, scheme: &Scheme, config: Option<&Config>) -> Result<Library, Refusal> {
        let shapes = scheme.shapes();
        let windows = self.windows(&shapes);
        let trims = self.whole.trims(&shapes[0]);
        let steppers = self.local.steppers(&windows, &trims, config)?;
        let (all, assigned) = scheme.own_bytes();
        let held = scheme.growth() * (all + assigned) - if scheme.overlaps { all } else { 0.0 };
        let mut library = source::library(scheme, &shapes, &windows, steppers);
        library.extra_bytes = library.extra_bytes.saturating_add(held as u64);
        Ok(library)
    }

    /// Each of the generator's guesses at its best spreading, with the next best ones mixed in.
    fn find_guesses(&self) -> Vec<Config> {
        let mut guesses = Vec::new();
        for (place, guess) in self.local.guesses().iter().enumerate() {
            let spreadings = self.spreadings(guess).into_iter().enumerate();
            guesses.extend(spreadings.map(|(rank, config)| (place + 3 * rank, config)));
        }
        guesses.sort_by_key(|(turn, _)| *turn);
        let mut seen = HashSet::new();
        let guesses = guesses.into_iter().map(|(_, config)| config);
        guesses
            .filter(|guess| seen.insert(guess.to_string()))
            .take(MOST_GUESSES)
            .collect()
    }

    /// The valid ways to spread a guess, best first. It suits one device, so thick halos may want it shallower.
    fn spreadings(&self, guess: &Config) -> Vec<Config> {
        let shallower = |config: &Config| {
            let depth = config.int(TIME_DEPTH).filter(|depth| *depth > 1)?;
            Some(config.with(TIME_DEPTH, (1_i64 << (depth - 1).ilog2()).into()))
        };
        let mut rated = Vec::new();
        for local in std::iter::successors(Some(guess.clone()), shallower) {
            for grid in self.grids.iter().take(GRIDS_GUESSED) {
                for config in [false, true].map(|overlaps| spread(&local, grid, overlaps)) {
                    let (Ok((scheme, _)), Some(Estimate { seconds, .. })) =
                        (self.read(&config), self.estimate(&config))
                    else {
                        continue;
                    };
                    let keeps_depth = local == *guess && Self::work(&scheme) <= TOLERABLE_GROWTH;
                    // The bits of positive floats are in their order.
                    rated.push(((!keeps_depth, seconds.to_bits()), config));
                }
            }
        }
        rated.sort_by_key(|(order, _)| *order);
        rated.into_iter().map(|(_, config)| config).collect()
    }
}

impl<L: Local> Generator for Spread<L> {
    type Code = Library;

    fn catalogue(&self) -> &Catalogue {
        self.catalogue.get_or_init(|| {
            let mut catalogue = Catalogue::default();
            let grids = Vec::from_iter(self.grids.iter().map(|grid| spell(grid)));
            catalogue.add("grid".into(), grids.clone(), Allowed::OneOf(grids));
            catalogue.choice("overlap".into(), &[false, true], &[false, true]);
            catalogue.append(self.local.catalogue().clone());
            catalogue
        })
    }

    fn check(&self, config: &Config) -> Result<(), Refusal> {
        self.read(config).map(drop)
    }

    fn guesses(&self) -> &[Config] {
        self.guesses.get_or_init(|| self.find_guesses())
    }

    fn estimate(&self, config: &Config) -> Option<Estimate> {
        let (scheme, rest) = self.read(config).ok()?;
        let mut estimate = self.local.estimate(&rest)?;
        estimate.seconds = self.seconds(&scheme, estimate.seconds);
        estimate
            .features
            .extend([scheme.growth(), scheme.overhead_seconds()]);
        Some(estimate)
    }

    fn explain(&self, config: &Config) -> Result<String, Refusal> {
        let (scheme, rest) = self.read(config)?;
        let mut text = format!("{} ranks:\n", self.ranks);
        for cut in scheme.cuts() {
            text += &format!(
                "  {} is cut into {} parts of about {} cells, with a halo of {}\n",
                cut.along.index,
                cut.parts,
                cut.along.extent / cut.parts,
                cut.halo
            );
        }
        let place = match scheme.overlaps {
            true => {
                "works in the caller's arrays while halos travel, then redoes the cells near each face"
            }
            false if scheme.has_halo => {
                "works in the caller's arrays, which have room for the halo"
            }
            false => "works in a copy of its part that has room for the halo",
        };
        text += &format!(
            "  each {place}\n  {} exchanges of about {} a rank; the busiest computes {:.2} times its share\n\n",
            scheme.exchanges(),
            human_bytes(scheme.sent_bytes() as u64),
            Self::work(&scheme)
        );
        Ok(text + "Each rank does its share of this:\n" + &self.local.explain(&rest)?)
    }

    fn lower(&self, config: &Config) -> Result<Box<dyn Lowered>, Refusal> {
        let (scheme, rest) = self.read(config)?;
        let (
            shapes,
            Scheme {
                grid,
                depth,
                overlaps,
                ..
            },
        ) = (scheme.shapes(), scheme);
        let modules = self
            .local
            .steppers(
                &self.windows(&shapes),
                &self.whole.trims(&shapes[0]),
                Some(&rest),
            )?
            .modules;
        Ok(Box::new(lowered::Windows {
            whole: self.whole.clone(),
            grid,
            depth,
            overlaps,
            modules: shapes.into_iter().zip(modules).collect(),
        }))
    }

    fn generate(&self, config: &Config) -> Result<Library, Refusal> {
        let (scheme, rest) = self.read(config)?;
        self.library(&scheme, Some(&rest))
    }

    fn plain(&self) -> Result<Library, Refusal> {
        self.library(&self.plain_scheme(), None)
    }

    fn plain_seconds(&self) -> Option<f64> {
        Some(self.seconds(&self.plain_scheme(), self.local.plain_seconds()?))
    }
}

fn spell(grid: &[i64]) -> Value {
    Value::List(grid.iter().map(|parts| (*parts).into()).collect())
}

fn spread(config: &Config, grid: &[i64], overlaps: bool) -> Config {
    let own = [
        ("grid".to_owned(), spell(grid)),
        ("overlap".to_owned(), overlaps.into()),
    ];
    config.0.clone().into_iter().chain(own).collect()
}
