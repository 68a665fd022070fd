//! The candidates of a problem on several ranks.

use std::collections::HashSet;
use std::sync::OnceLock;

use spaces::program::Program;
use spaces::{Config, Knob, Value};

use super::scheme::Scheme;
use super::{Local, emit};
use crate::graph::window::Decomposition;
use crate::memory::human_bytes;
use crate::{Candidate, Error, Files, Plan};

/// The grids that first guesses try, and how many of those guesses are kept.
const GRIDS_GUESSED: usize = 3;
const MOST_GUESSES: usize = 12;
/// A guess keeps its own depth while the halos make at most this many times the work.
const TOLERABLE_GROWTH: f64 = 1.2;

/// A generator's candidates, each with a way of spreading it over the ranks.
pub struct Spread<L> {
    local: L,
    whole: Decomposition,
    ranks: i64,
    /// Those that fit, the most compact first.
    grids: Vec<Vec<i64>>,
    guesses: OnceLock<Vec<Config>>,
}

impl<L: Local> Spread<L> {
    /// `local` is for the whole program. Its knobs serve windows of any shape.
    pub fn new(local: L, program: &Program, ranks: u32) -> Result<Self, Error> {
        let whole = Decomposition::of(program)
            .map_err(|why| Error::Input(format!("{why}. Run it on one rank")))?;
        let grids = whole.grids(ranks.into());
        let grids = grids.map_err(|why| {
            Error::Input(format!(
                "too many ranks: {why}. Use other ranks or larger sizes"
            ))
        })?;
        Ok(Self {
            ranks: ranks.into(),
            guesses: OnceLock::new(),
            local,
            whole,
            grids,
        })
    }

    /// One of the generator's configurations, on the most compact grid.
    pub fn plainly(&self, config: &Config) -> Config {
        spread(config, &self.grids[0], false)
    }

    /// A configuration's own part, and the generator's.
    fn read(&self, config: &Config) -> Result<(Scheme<'_>, Config), String> {
        let mut rest = config.clone();
        let grid = rest.0.remove("grid").ok_or("`grid` has no value")?;
        let Some(counts) = self.grids.iter().find(|known| spell(known) == grid) else {
            let grids: Vec<String> = self
                .grids
                .iter()
                .take(12)
                .map(|grid| spell(grid).to_string())
                .collect();
            return Err(format!(
                "`grid` cannot be {grid}: those that fit {} ranks include {}",
                self.ranks,
                grids.join(", ")
            ));
        };
        let Some(Value::Bool(overlaps)) = rest.0.remove("overlap") else {
            return Err("`overlap` takes true or false".to_owned());
        };
        self.local.check(&rest)?;
        let depth = rest.int("time_depth").unwrap_or(1);
        self.whole.check(counts, depth)?;
        let scheme = Scheme {
            whole: &self.whole,
            grid: counts.clone(),
            depth,
            overlaps,
        };
        Ok((scheme, rest))
    }

    fn candidate(&self, scheme: &Scheme, config: Option<&Config>) -> Result<Candidate, String> {
        let shapes = scheme.shapes();
        let window = |(number, shape): (usize, &Vec<_>)| Program {
            name: format!("{}_window{number}", self.whole.program.name),
            ..self.whole.windowed(shape)
        };
        let windows: Vec<Program> = shapes.iter().enumerate().map(window).collect();
        let steppers = self.local.steppers(&windows, config)?;
        let (all, assigned) = scheme.own_bytes();
        let held = scheme.growth() * (all + assigned) - if scheme.overlaps { all } else { 0.0 };
        Ok(Candidate {
            aids: Vec::new(),
            extra_bytes: steppers.extra_bytes.saturating_add(held as u64),
            files: emit::kernel(scheme, &shapes, &windows, steppers),
        })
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
            let depth = config.int("time_depth").filter(|depth| *depth > 1)?;
            Some(config.with("time_depth", (1_i64 << (depth - 1).ilog2()).into()))
        };
        let mut rated = Vec::new();
        for local in std::iter::successors(Some(guess.clone()), shallower) {
            for grid in self.grids.iter().take(GRIDS_GUESSED) {
                for config in [false, true].map(|overlaps| spread(&local, grid, overlaps)) {
                    let (Ok((scheme, _)), Some((seconds, _))) =
                        (self.read(&config), self.estimate(&config))
                    else {
                        continue;
                    };
                    let keeps_depth = local == *guess && scheme.growth() <= TOLERABLE_GROWTH;
                    // The bits of positive floats are in their order.
                    rated.push(((!keeps_depth, seconds.to_bits()), config));
                }
            }
        }
        rated.sort_by_key(|(order, _)| *order);
        rated.into_iter().map(|(_, config)| config).collect()
    }
}

impl<L: Local> Plan for Spread<L> {
    fn knobs(&self) -> Vec<Knob> {
        let own = [
            Knob::new("grid", self.grids.iter().map(|grid| spell(grid))),
            Knob::new("overlap", [false, true]),
        ];
        own.into_iter().chain(self.local.knobs()).collect()
    }

    fn aliases(&self) -> Vec<(String, Vec<String>)> {
        self.local.aliases()
    }

    fn check(&self, config: &Config) -> Result<(), String> {
        self.read(config).map(drop)
    }

    fn guesses(&self) -> Vec<Config> {
        self.guesses.get_or_init(|| self.find_guesses()).clone()
    }

    fn estimate(&self, config: &Config) -> Option<(f64, Vec<f64>)> {
        let (scheme, rest) = self.read(config).ok()?;
        let (alone, mut features) = self.local.estimate(&rest)?;
        let (growth, overhead) = (scheme.growth(), scheme.overhead_seconds());
        features.extend([growth, overhead]);
        Some((alone * growth / self.ranks as f64 + overhead, features))
    }

    fn explain(&self, config: &Config) -> Result<String, String> {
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
            false => "works in a copy of its part that has room for the halo",
        };
        text += &format!(
            "  each {place}\n  {} exchanges of about {} a rank; the busiest computes {:.2} times its share\n\n",
            scheme.exchanges(),
            human_bytes(scheme.sent_bytes() as u64),
            scheme.growth()
        );
        Ok(text + "Each rank does its share of this:\n" + &self.local.explain(&rest)?)
    }

    fn generate(&self, config: &Config) -> Result<Candidate, String> {
        let (scheme, rest) = self.read(config)?;
        self.candidate(&scheme, Some(&rest))
    }

    fn baseline(&self) -> Option<Candidate> {
        let scheme = Scheme {
            whole: &self.whole,
            grid: self.grids[0].clone(),
            depth: 1,
            overlaps: false,
        };
        self.candidate(&scheme, None).ok()
    }

    fn export(&self, config: &Config) -> Result<Files, String> {
        self.local.project(config, self.generate(config)?.files)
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
