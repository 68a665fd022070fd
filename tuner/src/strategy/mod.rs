//! Search strategies, which are asked for configurations and told how they fared.
//!
//! The search loop owns budgets, deadlines and storage. A proposal depends only on the setup and
//! on the trials told and pending, so a search that is told its stored trials continues exactly as
//! if it had never stopped.

mod anneal;
mod auto;
mod exhaustive;
mod figures;
mod random;
#[cfg(test)]
mod tests;

pub use backends::Estimate;
use std::collections::{HashSet, VecDeque};
use std::fmt;
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};
use std::str::FromStr;

use clap::ValueEnum;
use rand::SeedableRng;
use rand_chacha::ChaCha8Rng;
use spaces::{Config, Point, SearchSpace};

/// The strategies.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, ValueEnum)]
pub enum Kind {
    /// Learn a model of the results, and try what it finds most promising
    #[default]
    Auto,
    /// Try every valid configuration in turn
    Exhaustive,
    /// Draw valid configurations uniformly
    Random,
    /// Change one knob at a time, and sometimes accept a slower result
    Anneal,
}

impl FromStr for Kind {
    type Err = String;

    fn from_str(name: &str) -> Result<Self, String> {
        <Self as ValueEnum>::from_str(name, true).map_err(|_| {
            let names: Vec<String> = Self::value_variants().iter().map(Self::to_string).collect();
            format!(
                "unknown strategy `{name}`: {}",
                spaces::suggest(name, names.iter().map(String::as_str))
            )
        })
    }
}

impl fmt::Display for Kind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.to_possible_value().ok_or(fmt::Error)?.get_name())
    }
}

/// How a trial ended.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Outcome {
    /// What is minimised, usually seconds. It is above zero.
    Cost(f64),
    /// The values of two objectives, of any sign, where lower is better. A lone objective is given
    /// twice. A search is told either these or costs, never both.
    Figures([f64; 2]),
    /// It did not build, did not finish or was wrong.
    Failed,
}

impl Outcome {
    fn figures(self) -> Option<[f64; 2]> {
        match self {
            Self::Figures(figures) => Some(figures),
            _ => None,
        }
    }

    /// The cost, if it is one that can be ranked.
    fn cost(self) -> Option<f64> {
        match self {
            Self::Cost(cost) if cost > 0.0 && cost.is_finite() => Some(cost),
            _ => None,
        }
    }
}

/// A backend's estimate for each configuration.
pub type CostModel<'a> = &'a dyn Fn(&Config) -> Option<Estimate>;

/// The trials of the same program at one other size, or on one other device.
#[derive(Clone, Debug, Default)]
pub struct Prior {
    /// They need not be in today's space.
    pub trials: Vec<(Config, Outcome)>,
}

/// The trials of another program on the same device.
#[derive(Clone, Debug, Default)]
pub struct Relative {
    /// Those that worked.
    pub examples: Vec<Example>,
}

/// A trial of another program.
#[derive(Clone, Debug)]
pub struct Example {
    /// In that program's knobs.
    pub config: Config,
    /// By that program's cost model.
    pub estimate: Option<Estimate>,
    /// What it took.
    pub cost: f64,
}

/// All that a strategy knows before the first trial.
#[derive(Clone)]
pub struct Setup<'a> {
    /// What to search.
    pub space: &'a SearchSpace,
    /// Fixes every random choice.
    pub seed: u64,
    /// What to try first, best first. Each stands for the valid point nearest to it.
    pub guesses: Vec<Config>,
    /// The backend's predictions.
    pub cost_model: Option<CostModel<'a>>,
    /// Results from elsewhere.
    pub priors: Vec<Prior>,
    /// Results of other programs.
    pub relatives: Vec<Relative>,
    /// Whether the search is short of time, and not of trials.
    pub counts_seconds: bool,
}

impl<'a> Setup<'a> {
    /// A search that knows nothing but its space.
    pub fn new(space: &'a SearchSpace, seed: u64) -> Self {
        Self {
            space,
            seed,
            guesses: Vec::new(),
            cost_model: None,
            priors: Vec::new(),
            relatives: Vec::new(),
            counts_seconds: false,
        }
    }
}

/// A way of choosing what to try next.
trait Strategy {
    /// A valid point that is not taken. With `None`, a random one is tried instead.
    fn ask(&mut self, progress: &Progress, random: &mut ChaCha8Rng) -> Option<Point>;

    /// Learns from a finished trial, whoever proposed it. A failed one has no cost.
    fn tell(&mut self, _point: &Point, _cost: Option<f64>, _random: &mut ChaCha8Rng) {}

    /// Hears how long a trial took to build, check and time.
    fn charge(&mut self, _point: Point, _seconds: f64) {}

    /// Forgets every trial, before they are all told again with other costs.
    fn forget(&mut self) {}
}

/// The points that must not be proposed again.
#[derive(Default)]
struct Progress {
    /// Their hashes, which keep a long search small.
    told: HashSet<u64>,
    /// Proposed and not yet told, oldest first.
    pending: Vec<Point>,
}

impl Progress {
    fn is_taken(&self, point: &Point) -> bool {
        self.told.contains(&hash_of(point)) || self.pending.contains(point)
    }
}

fn hash_of(point: &Point) -> u64 {
    BuildHasherDefault::<DefaultHasher>::default().hash_one(point)
}

/// One search: a strategy, and the rules that hold for all of them.
pub struct Searcher<'a> {
    space: &'a SearchSpace,
    seed: u64,
    guesses: VecDeque<Config>,
    progress: Progress,
    /// In the order told. Only figures are told again, so the first cost ends it.
    history: Option<Vec<(Point, Outcome)>>,
    strategy: Box<dyn Strategy + 'a>,
}

impl<'a> Searcher<'a> {
    /// Starts a search.
    pub fn new(kind: Kind, setup: Setup<'a>) -> Self {
        let Setup { space, seed, .. } = setup;
        let guesses = setup.guesses.iter().cloned().collect();
        let strategy: Box<dyn Strategy> = match kind {
            Kind::Exhaustive => Box::new(exhaustive::Exhaustive::new(space)),
            Kind::Random => Box::new(random::Random::new(space)),
            Kind::Anneal => Box::new(anneal::Anneal::new(space)),
            Kind::Auto => Box::new(auto::Auto::new(setup)),
        };
        Self {
            space,
            seed,
            guesses,
            progress: Progress::default(),
            history: Some(Vec::new()),
            strategy,
        }
    }

    /// A valid configuration that is neither told nor pending, and is now pending.
    /// `None` once the space is used up.
    pub fn ask(&mut self) -> Option<Config> {
        let turn = self.progress.told.len() + self.progress.pending.len();
        self.weigh_figures(turn);
        let (space, progress, mut random) = (self.space, &self.progress, self.random(2 * turn));
        let mut guesses = std::iter::from_fn(|| self.guesses.pop_front())
            .map(|guess| space.nearest_point(&guess));
        let point = guesses
            .find(|point| !progress.is_taken(point))
            .or_else(|| self.strategy.ask(progress, &mut random))
            .or_else(|| space.draw_new(&mut random, |point| progress.is_taken(point)))?;
        let config = space.config(&point);
        self.progress.pending.push(point);
        Some(config)
    }

    /// Makes a configuration from elsewhere pending. False if it is taken, or outside the space.
    pub(crate) fn claim(&mut self, config: &Config) -> bool {
        let free = self
            .space
            .point(config)
            .filter(|point| !self.progress.is_taken(point));
        free.map(|point| self.progress.pending.push(point))
            .is_some()
    }

    /// Reports a trial, asked for or stored. One that is outside the space, or told before, is ignored.
    pub fn tell(&mut self, config: &Config, outcome: Outcome) {
        let Some(point) = self
            .space
            .point(config)
            .filter(|point| self.space.is_valid(point))
        else {
            return;
        };
        self.progress.pending.retain(|pending| *pending != point);
        if self.progress.told.insert(hash_of(&point)) {
            self.pass_on(self.progress.told.len() - 1, &point, outcome.cost());
            self.history
                .take_if(|_| matches!(outcome, Outcome::Cost(_)));
            if let Some(history) = &mut self.history {
                history.push((point, outcome));
            }
        }
    }

    /// Reports how long a trial took to build, check and time.
    pub fn charge(&mut self, config: &Config, seconds: f64) {
        if let Some(point) = self.space.point(config).filter(|_| seconds > 0.0) {
            self.strategy.charge(point, seconds);
        }
    }

    fn pass_on(&mut self, trial: usize, point: &Point, cost: Option<f64>) {
        let mut random = self.random(2 * trial + 1);
        self.strategy.tell(point, cost, &mut random);
    }

    /// Where trials have figures in place of costs, tells them all again with this turn's costs.
    fn weigh_figures(&mut self, turn: usize) {
        let Some(history) = self.history.take() else {
            return;
        };
        let figures: Vec<_> = history
            .iter()
            .map(|(_, outcome)| outcome.figures())
            .collect();
        if figures.iter().any(Option::is_some) {
            self.strategy.forget();
            for (trial, cost) in figures::costs(&figures, turn).into_iter().enumerate() {
                self.pass_on(trial, &history[trial].0, cost);
            }
        }
        self.history = Some(history);
    }

    /// Each call to the strategy has its own stream, so that skipped calls change nothing.
    fn random(&self, stream: usize) -> ChaCha8Rng {
        let mut random = ChaCha8Rng::seed_from_u64(self.seed);
        random.set_stream(stream as u64);
        random
    }
}

/// The share of an ascending sample that is below `x`, with ties counting half.
fn share_below(sorted: &[f64], x: f64) -> f64 {
    let (below, up_to) = (
        sorted.partition_point(|other| *other < x),
        sorted.partition_point(|other| *other <= x),
    );
    (below + up_to) as f64 / (2 * sorted.len()).max(1) as f64
}
