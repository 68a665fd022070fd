//! Screening: where results come from a model or a slow vendor tool, the backend's model rates
//! thousands of points first, and only the most promising become trials.

use std::collections::HashMap;
use std::time::{Duration, Instant};

use backends::Plan;
use rand::{RngExt, SeedableRng};
use rand_chacha::ChaCha8Rng;
use spaces::{Config, Point, SearchSpace};

/// How many points one survey rates, unless that takes longer than [`LONGEST_SURVEY`].
const SURVEY_POINTS: usize = 20_000;
const LONGEST_SURVEY: Duration = Duration::from_secs(10);
/// The validity tests that go into drawing starting points.
const DRAW_TESTS: usize = 1500;
/// How many of those are improved.
const CLIMBERS: usize = 4;
/// Knobs that share a resource only gain by moving together.
const MOST_KNOBS_PER_MOVE: usize = 3;

pub struct Screen<'a> {
    plan: &'a dyn Plan,
    space: &'a SearchSpace,
    random: ChaCha8Rng,
    /// The model's seconds. `None` for a point that is not valid, or is not expected to fit.
    rated: HashMap<Point, Option<f64>>,
    /// One point for each rating, best last.
    shortlist: Vec<(Point, f64)>,
    /// The latest survey's best point.
    leader: Option<(Point, f64)>,
}

impl<'a> Screen<'a> {
    /// `None` if the backend has no model.
    pub fn new(plan: &'a dyn Plan, space: &'a SearchSpace, seed: u64) -> Option<Self> {
        plan.estimate(plan.guesses().first()?)?;
        Some(Self {
            plan,
            space,
            random: ChaCha8Rng::seed_from_u64(seed),
            rated: HashMap::new(),
            shortlist: Vec::new(),
            leader: None,
        })
    }

    /// The most promising configurations that this survey has not given yet, best first.
    pub fn favourites(&mut self) -> impl Iterator<Item = Config> {
        let is_current = |(point, seconds): &(Point, f64)| self.estimate(point) == Some(*seconds);
        if !self.leader.as_ref().is_some_and(is_current) {
            self.survey();
        }
        std::iter::from_fn(|| Some(self.space.config(&self.shortlist.pop()?.0)))
    }

    fn survey(&mut self) {
        let started = Instant::now();
        self.rated.clear();
        let draws = (DRAW_TESTS / self.space.tests_per_draw().max(1)).max(CLIMBERS);
        let guesses = self.plan.guesses();
        let mut starts: Vec<Point> = guesses
            .iter()
            .map(|guess| self.space.nearest_point(guess))
            .collect();
        starts.extend(self.leader.take().map(|leader| leader.0));
        starts.extend((0..draws).map(|_| self.space.draw(&mut self.random)));
        let mut climbers: Vec<_> = starts
            .into_iter()
            .filter_map(|point| Some((self.rate(&point)?, point)))
            .collect();
        climbers.sort_by(|a, b| a.0.total_cmp(&b.0));
        climbers.dedup_by(|a, b| a.0 == b.0);
        climbers.truncate(CLIMBERS);
        for _ in 0..SURVEY_POINTS / CLIMBERS {
            if started.elapsed() > LONGEST_SURVEY {
                break;
            }
            for climber in &mut climbers {
                let point = self.moved(&climber.1);
                if let Some(seconds) = self.rate(&point).filter(|seconds| *seconds <= climber.0) {
                    *climber = (seconds, point);
                }
            }
        }
        let rated = self.rated.iter();
        self.shortlist = rated
            .filter_map(|(point, seconds)| Some((point.clone(), (*seconds)?)))
            .collect();
        self.shortlist
            .sort_by(|a, b| a.1.total_cmp(&b.1).then_with(|| a.0.cmp(&b.0)));
        self.shortlist.dedup_by(|a, b| a.1 == b.1);
        self.shortlist.reverse();
        self.leader = self.shortlist.last().cloned();
    }

    fn moved(&mut self, point: &Point) -> Point {
        let count = self
            .random
            .random_range(1..=MOST_KNOBS_PER_MOVE)
            .min(self.space.knobs().len());
        let changes = Vec::from_iter((0..count).map(|_| self.space.any_change(&mut self.random)));
        self.space.changed(point, &changes)
    }

    fn rate(&mut self, point: &Point) -> Option<f64> {
        if let Some(known) = self.rated.get(point) {
            return *known;
        }
        let seconds = self.estimate(point).filter(|_| self.space.is_valid(point));
        self.rated.insert(point.clone(), seconds);
        seconds
    }

    fn estimate(&self, point: &Point) -> Option<f64> {
        Some(self.plan.estimate(&self.space.config(point))?.seconds)
    }
}
