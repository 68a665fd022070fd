//! The default strategy: Bayesian optimisation that mixes global and local proposals.
//!
//! Before each proposal a Gaussian process is conditioned on the trials so far. The candidates are
//! the neighbours of the leaders, a sample of the space, and whatever the advisers favour. The one
//! with the highest expected improvement is refined by climbing, and proposed.

mod advisers;
mod allowance;
mod cholesky;
mod encoding;
mod model;
mod process;
mod trials;

use std::collections::HashMap;
use std::rc::Rc;
use std::time::Duration;

use rand::SeedableRng;
use rand::seq::{IndexedRandom, SliceRandom};
use rand_chacha::ChaCha8Rng;
use spaces::{Config, Point, SearchSpace};

use super::{Progress, Setup, Strategy, neighbours};
use advisers::Advisers;
use allowance::Allowance;
use model::{Choice, Model};
use process::{Kernel, Site};
use trials::{Trial, ranked, scores, training_set};

/// Without advisers, the trials that come before the model's first.
const OPENING: usize = 8;
/// Each of those is the most promising of this many draws.
const OPENING_DRAWS: usize = 20;
/// One proposal in this many changes one knob of the best so far.
const LOCAL_PERIOD: usize = 3;
/// How many of the best trials have their neighbours considered.
const LEADERS: usize = 3;
/// The most neighbours of one point that are considered.
const NEIGHBOURS: usize = 200;
/// How many times a choice may move to a worthier neighbour.
const CLIMBS: usize = 3;
/// The most validity tests that go into drawing the pool, and its least and greatest size.
const POOL_TESTS: usize = 20_000;
const POOL: (usize, usize) = (16, 2000);
/// How many points of the pool each proposal considers.
const POOL_SAMPLE: usize = 200;
/// How many of the points with the best advice each proposal considers.
const FAVOURITES: usize = 400;
/// The most trials that the model is conditioned on, and that its kernel is fitted to.
const MOST_SITES: usize = 256;
const FITTED_SITES: usize = 128;
/// The most points whose validity and description are remembered.
const REMEMBERED: usize = 50_000;
/// With a cost model, the time for rating the pool, and for the ratings of one proposal.
const POOL_TIME: Duration = Duration::from_secs(1);
const PROPOSAL_TIME: Duration = Duration::from_millis(250);

pub struct Auto<'a> {
    setup: Setup<'a>,
    trials: Vec<Trial>,
    /// Made at the first proposal, which a search with nothing left to do never asks for.
    survey: Option<Survey<'a>>,
}

impl<'a> Auto<'a> {
    pub fn new(setup: Setup<'a>) -> Self {
        Self {
            setup,
            trials: Vec::new(),
            survey: None,
        }
    }
}

impl Strategy for Auto<'_> {
    fn ask(&mut self, progress: &Progress, random: &mut ChaCha8Rng) -> Option<Point> {
        let survey = self.survey.get_or_insert_with(|| Survey::new(&self.setup));
        let turn = self.trials.len() + progress.pending.len();
        let advised = survey.advisers.count() > 0;
        if self.trials.iter().all(|trial| trial.cost.is_none()) || (turn < OPENING && !advised) {
            // Advice that has led only to failures is dropped, until something works.
            return survey.opening(advised && self.trials.len() < OPENING / 2, progress, random);
        }
        let model = survey.model(&self.trials, &progress.pending);
        let mut chooser = Chooser {
            allowance: Allowance::new(PROPOSAL_TIME, survey.has_cost_model),
            survey,
            model,
            progress,
            random,
        };
        let leaders: Vec<&Point> = ranked(&self.trials)
            .into_iter()
            .take(LEADERS)
            .map(|trial| &trial.point)
            .collect();
        let local = turn
            .is_multiple_of(LOCAL_PERIOD)
            .then(|| chooser.near(leaders[0]))
            .flatten();
        Some(local.or_else(|| chooser.anywhere(&leaders))?.point)
    }

    fn tell(&mut self, point: &Point, cost: Option<f64>, _: &mut ChaCha8Rng) {
        self.trials.push(Trial {
            point: point.clone(),
            cost,
        });
    }

    fn forget(&mut self) {
        self.trials.clear();
        self.survey
            .iter_mut()
            .for_each(|survey| survey.kernel = None);
    }
}

/// What is worth keeping from one proposal to the next. None of it changes what is proposed.
struct Survey<'a> {
    space: &'a SearchSpace,
    advisers: Advisers<'a>,
    has_cost_model: bool,
    /// A uniform sample of the space.
    pool: Vec<Point>,
    /// The points with the best advice, best first.
    favourites: Vec<Point>,
    /// `None` for a point that is not valid.
    sites: HashMap<Point, Option<Rc<Site>>>,
    /// With the number of trials that it was fitted to.
    kernel: Option<(usize, Kernel)>,
}

impl<'a> Survey<'a> {
    fn new(setup: &Setup<'a>) -> Self {
        let (space, mut random) = (setup.space, ChaCha8Rng::seed_from_u64(setup.seed));
        let size = (POOL_TESTS / space.tests_per_draw().max(1)).clamp(POOL.0, POOL.1);
        let estimate = |config: &Config| setup.cost_model?(config);
        let has_cost_model = setup.guesses.iter().find_map(estimate).is_some();
        let allowance = Allowance::new(POOL_TIME, has_cost_model);
        let (mut pool, mut estimates) = (Vec::new(), Vec::new());
        while pool.len() < size && allowance.covers(pool.len()) {
            let point = space.draw(&mut random);
            estimates.extend(estimate(&space.config(&point)));
            pool.push(point);
        }
        let mut survey = Self {
            space,
            advisers: Advisers::new(setup, estimates),
            has_cost_model,
            pool: distinct(pool),
            favourites: Vec::new(),
            sites: HashMap::new(),
            kernel: None,
        };
        if survey.advisers.count() > 0 {
            let known = distinct(
                survey
                    .advisers
                    .favourites()
                    .chain(&survey.pool)
                    .cloned()
                    .collect(),
            );
            survey.favourites = survey.by_promise(known).take(FAVOURITES).collect();
        }
        survey
    }

    /// The points that are valid, with their sites.
    fn describe(&mut self, points: impl IntoIterator<Item = Point>) -> Vec<(Point, Rc<Site>)> {
        if self.sites.len() > REMEMBERED {
            self.sites.clear();
        }
        let describe = |point: Point| {
            if !self.sites.contains_key(&point) {
                self.sites.insert(
                    point.clone(),
                    self.space
                        .is_valid(&point)
                        .then(|| self.advisers.site(&point).into()),
                );
            }
            self.sites[&point].clone().map(|site| (point, site))
        };
        points.into_iter().filter_map(describe).collect()
    }

    /// Sorted by what is expected before any trial, best first.
    fn by_promise(&mut self, points: Vec<Point>) -> impl Iterator<Item = Point> + use<> {
        let mut described = self.describe(points);
        described.sort_by(|a, b| b.1.expected.total_cmp(&a.1.expected));
        described.into_iter().map(|(point, _)| point)
    }

    /// A proposal that needs no model.
    fn opening(
        &mut self,
        follow_advice: bool,
        progress: &Progress,
        random: &mut ChaCha8Rng,
    ) -> Option<Point> {
        if follow_advice {
            return self
                .favourites
                .iter()
                .find(|point| !progress.is_taken(point))
                .cloned();
        }
        let draws = if self.advisers.count() == 0 && progress.told.len() < OPENING {
            OPENING_DRAWS
        } else {
            1
        };
        let drawn = self
            .pool
            .sample(random, draws)
            .filter(|point| !progress.is_taken(point))
            .cloned()
            .collect();
        self.by_promise(drawn).next()
    }

    fn sites_of(&mut self, trials: &[&Trial]) -> Vec<Rc<Site>> {
        self.describe(trials.iter().map(|trial| trial.point.clone()))
            .into_iter()
            .map(|(_, site)| site)
            .collect()
    }

    fn model(&mut self, trials: &[Trial], pending: &[Point]) -> Model {
        // The kernel is fitted afresh whenever the trials have grown by a sixth.
        let due = std::iter::successors(Some(0), |count| Some(count + 2.max(count / 6)))
            .take_while(|count| *count <= trials.len())
            .last()
            .unwrap_or(0);
        let kernel = self
            .kernel
            .take()
            .filter(|(count, _)| *count == due)
            .map_or_else(
                || {
                    let chosen = training_set(&trials[..due], FITTED_SITES);
                    self.advisers
                        .kernel()
                        .fitted(&self.sites_of(&chosen), &scores(&chosen))
                },
                |(_, kernel)| kernel,
            );
        self.kernel = Some((due, kernel.clone()));
        let chosen = training_set(trials, MOST_SITES);
        let mut model = Model::new(kernel, &chosen, &self.sites_of(&chosen));
        self.describe(pending.iter().cloned())
            .iter()
            .for_each(|(_, site)| model.expect(site));
        model
    }
}

fn distinct(mut points: Vec<Point>) -> Vec<Point> {
    points.sort_unstable();
    points.dedup();
    points
}

/// Picks one proposal.
struct Chooser<'s, 'a> {
    survey: &'s mut Survey<'a>,
    model: Model,
    allowance: Allowance,
    progress: &'s Progress,
    random: &'s mut ChaCha8Rng,
}

impl Chooser<'_, '_> {
    fn among(&mut self, candidates: Vec<Point>) -> Option<Choice> {
        let (mut described, mut rated) = (Vec::new(), 0);
        for point in candidates {
            let is_new = !self.survey.sites.contains_key(&point);
            if !self.progress.is_taken(&point) && (!is_new || self.allowance.covers(rated)) {
                rated += usize::from(is_new);
                described.extend(self.survey.describe([point]));
            }
        }
        self.model.choose(described)
    }

    fn around(&mut self, point: &Point) -> Vec<Point> {
        let mut changes: Vec<_> = neighbours(self.survey.space, point).collect();
        let change = |(knob, place): &(usize, u32)| {
            let mut changed = point.clone();
            changed[*knob] = *place;
            changed
        };
        changes
            .partial_shuffle(self.random, NEIGHBOURS)
            .0
            .iter()
            .map(change)
            .collect()
    }

    fn near(&mut self, point: &Point) -> Option<Choice> {
        let candidates = self.around(point);
        self.among(candidates)
    }

    fn anywhere(&mut self, leaders: &[&Point]) -> Option<Choice> {
        let mut candidates: Vec<Point> = leaders
            .iter()
            .flat_map(|leader| self.around(leader))
            .collect();
        candidates.extend(
            self.survey
                .pool
                .sample(self.random, POOL_SAMPLE)
                .chain(&self.survey.favourites)
                .cloned(),
        );
        let mut choice = self.among(candidates)?;
        for _ in 0..CLIMBS {
            match self.near(&choice.point) {
                Some(better) if better.worth > choice.worth => choice = better,
                _ => break,
            }
        }
        Some(choice)
    }
}
