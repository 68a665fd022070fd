//! What is known of the space, and the models that are made from it.

use std::collections::HashMap;
use std::rc::Rc;
use std::time::Duration;

use rand::SeedableRng;
use rand::seq::IndexedRandom;
use rand_chacha::ChaCha8Rng;
use spaces::{Config, Point, SearchSpace};

use super::advisers::Advisers;
use super::allowance::Allowance;
use super::coverage::{Coverage, LOOSELY};
use super::model::Model;
use super::process::{Kernel, Site};
use super::trials::{Trial, scores, training_set};
use crate::strategy::{Progress, Setup};

/// The most validity tests that go into drawing the pool, and its least and greatest size.
const POOL_TESTS: usize = 20_000;
const POOL: (usize, usize) = (16, 2000);
/// With a cost model, the time for rating the pool.
const POOL_TIME: Duration = Duration::from_secs(1);
/// How many of the points with the best advice each proposal considers.
const FAVOURITES: usize = 400;
/// An opening trial is the worthiest of this many draws.
const OPENING_DRAWS: usize = 60;
/// The score that it gives up to avoid an earlier trial's choices, and to avoid its neighbourhood.
const NOVELTY: (f64, f64) = (0.5, 0.2);
/// The most trials that the model is conditioned on, and that its kernel is fitted to.
const MOST_SITES: usize = 256;
const FITTED_SITES: usize = 128;
/// The most points whose validity and description are remembered.
const REMEMBERED: usize = 50_000;

/// What is worth keeping from one proposal to the next. None of it changes what is proposed.
pub struct Survey<'a> {
    pub space: &'a SearchSpace,
    pub advisers: Advisers<'a>,
    pub has_cost_model: bool,
    pub coverage: Coverage,
    /// A sample of the space. It is uniform, but that half of it takes wide ranges at every scale.
    pub pool: Vec<Point>,
    /// The points with the best advice, best first.
    pub favourites: Vec<Point>,
    /// `None` for a point that is not valid.
    sites: HashMap<Point, Option<Rc<Site>>>,
    /// With the number of trials that it was fitted to.
    pub kernel: Option<(usize, Kernel)>,
}

impl<'a> Survey<'a> {
    pub fn new(setup: &Setup<'a>) -> Self {
        let (space, mut random) = (setup.space, ChaCha8Rng::seed_from_u64(setup.seed));
        let size = (POOL_TESTS / space.tests_per_draw().max(1)).clamp(POOL.0, POOL.1);
        let estimate = |config: &Config| setup.cost_model?(config);
        let has_cost_model = setup.guesses.iter().find_map(estimate).is_some();
        let allowance = Allowance::new(POOL_TIME, has_cost_model);
        let (mut pool, mut estimates) = (Vec::new(), Vec::new());
        while pool.len() < size && allowance.covers(pool.len()) {
            let mut point = space.draw(&mut random);
            if pool.len() % 2 == 1 {
                point = Some(space.rescaled(point.clone(), &mut random))
                    .filter(|other| *other != point && space.is_valid(other))
                    .unwrap_or(point);
            }
            let config = space.config(&point);
            let estimate = estimate(&config);
            estimates.push((config, estimate));
            pool.push(point);
        }
        let mut survey = Self {
            space,
            advisers: Advisers::new(setup, estimates),
            has_cost_model,
            coverage: Coverage::new(space),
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
    pub fn describe(&mut self, points: impl IntoIterator<Item = Point>) -> Vec<(Point, Rc<Site>)> {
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

    /// The best advice that has not been taken.
    pub fn favourite(&self, progress: &Progress) -> Option<Point> {
        self.favourites
            .iter()
            .find(|point| !progress.is_taken(point))
            .cloned()
    }

    /// A promising point that is unlike the earlier ones.
    pub fn opening(
        &mut self,
        earlier: &[&Point],
        progress: &Progress,
        random: &mut ChaCha8Rng,
    ) -> Option<Point> {
        let drawn = self
            .pool
            .sample(random, OPENING_DRAWS)
            .filter(|point| !progress.is_taken(point));
        let drawn = self.describe(Vec::from_iter(drawn.cloned()));
        let (known, kernel) = (
            self.describe(earlier.iter().copied().cloned()),
            self.advisers.kernel(),
        );
        let rated = drawn.into_iter().map(|(point, site)| {
            let crowding: f64 = known
                .iter()
                .map(|(_, other)| kernel.closeness(&site, other))
                .sum();
            let familiarity = self.coverage.familiarity(&point, earlier, LOOSELY);
            (
                site.expected - NOVELTY.0 * familiarity - NOVELTY.1 * crowding,
                point,
            )
        });
        Some(rated.max_by(|a, b| a.0.total_cmp(&b.0))?.1)
    }

    pub fn has_described(&self, point: &Point) -> bool {
        self.sites.contains_key(point)
    }

    fn sites_of(&mut self, trials: &[&Trial]) -> Vec<Rc<Site>> {
        self.describe(trials.iter().map(|trial| trial.point.clone()))
            .into_iter()
            .map(|(_, site)| site)
            .collect()
    }

    pub fn model(
        &mut self,
        trials: &[Trial],
        efforts: &HashMap<Point, f64>,
        pending: &[Point],
    ) -> Model {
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
        let mut model = Model::new(kernel, &chosen, &self.sites_of(&chosen), efforts);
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
