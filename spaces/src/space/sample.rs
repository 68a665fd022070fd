//! Draws valid points.

use foldhash::{HashSet, HashSetExt};
use rand::rngs::Xoshiro256PlusPlus;
use rand::seq::SliceRandom;
use rand::{Rng, RngExt, SeedableRng};

use super::{Point, SearchSpace};
use crate::Config;
use crate::error::Result;

/// Rejection is used where this many of [`PROBES`] candidates pass.
const ENOUGH_HITS: usize = 4;
const PROBES: usize = 4000;
/// How many candidates are drawn in search of one that passes.
const PATIENCE: usize = 50_000;
/// How many changes are tried in search of one.
const CLIMBS: usize = 200_000;
/// How many changes a walk proposes for each knob.
const SWEEPS: usize = 8;
/// This many repeats in a row mean that draws have nearly used the space up.
const REPEATS: usize = 100;

/// How valid points are drawn.
#[derive(Clone, Debug)]
pub enum Sampler {
    /// Candidates are drawn until one passes. Holds one that did, and how many draws a pass takes.
    Rejection(Point, usize),
    /// Few pass, and here they all are.
    Listed(Vec<Point>),
    /// Too few pass to be hit, and the candidates are too many to test. A random walk from this
    /// valid point comes close to uniform over the points that it can reach.
    Walk(Point),
}

impl SearchSpace {
    pub(super) fn choose_sampler(&self) -> Result<Sampler> {
        let mut random = Xoshiro256PlusPlus::seed_from_u64(0);
        let probes = (1..=PROBES).map(|drawn| (self.draw_candidate(&mut random), drawn));
        let hits: Vec<_> = probes
            .filter(|(point, _)| self.passes(point))
            .take(ENOUGH_HITS)
            .collect();
        if let Some((point, drawn)) = hits.get(ENOUGH_HITS - 1) {
            return Ok(Sampler::Rejection(point.clone(), drawn / ENOUGH_HITS));
        }
        let sampler = if self.is_small() {
            Some(self.points().collect::<Vec<_>>())
                .filter(|points| !points.is_empty())
                .map(Sampler::Listed)
        } else {
            let starts = self
                .offer
                .starts
                .iter()
                .filter_map(|start| self.mended(&self.closest(start)));
            let start = starts
                .chain(hits.into_iter().map(|hit| hit.0))
                .chain(self.passing_draws(&mut random, PATIENCE))
                .next();
            start
                .or_else(|| self.small_start(&mut random))
                .map(Sampler::Walk)
        };
        sampler.ok_or_else(|| {
            let example = self.offer.starts.first().map_or_else(
                || self.draw_candidate(&mut Xoshiro256PlusPlus::seed_from_u64(0)),
                |start| self.closest(start),
            );
            let example = Some(example)
                .filter(|point| {
                    self.solution
                        .diagrams
                        .iter()
                        .all(|diagram| diagram.contains(point))
                })
                .or(self.candidate(0))
                .unwrap_or_default();
            let verdict = if self.is_small() {
                "no valid configuration"
            } else {
                "no valid configuration was found"
            };
            let reason = self
                .judge(&Vec::from_iter(
                    self.values(&example).iter().map(AsRef::as_ref),
                ))
                .err()
                .unwrap_or_else(|| crate::Error::new("it is refused"));
            reason.reworded(|cause| {
                format!(
                    "{verdict}: {cause} (for example with {})",
                    self.config(&example)
                )
            })
        })
    }

    /// A bound on a product of wide ranges leaves only values that a uniform draw never gives.
    fn small_start(&self, random: &mut impl Rng) -> Option<Point> {
        self.wide_knobs().next()?;
        let mut draws = (0..PATIENCE).map(|_| self.rescaled(self.draw_candidate(random), random));
        let firsts = self.candidate(0).filter(|point| self.passes(point));
        firsts
            .or_else(|| draws.find(|point| self.passes(point)))
            .or_else(|| self.climb(random))
    }

    /// Min-conflicts: keeps each change that breaks no more conditions. No draw pins several places of a long order.
    fn climb(&self, random: &mut impl Rng) -> Option<Point> {
        let conflicts = |point: &Point| {
            let values = self.values(point);
            let values = Vec::from_iter(values.iter().map(AsRef::as_ref));
            let conditions = self
                .constraints
                .iter()
                .flat_map(|it| it.formula.conjuncts());
            conditions
                .filter(|it| !it.holds(&values).unwrap_or(false))
                .count()
        };
        let mut point = self.draw_candidate(random);
        let mut least = conflicts(&point);
        for _ in 0..CLIMBS {
            let change = self.any_change(random);
            let (slots, mut next) = (self.slots(change.0), point.clone());
            match slots.len() {
                1 => next = self.changed(&point, &[change]),
                _ => next.swap(
                    random.random_range(slots.clone()),
                    random.random_range(slots),
                ),
            }
            let count = conflicts(&next);
            if count <= least {
                (point, least) = (next, count);
                if count == 0 && self.is_valid(&point) {
                    return Some(point);
                }
            }
        }
        None
    }

    fn draw_candidate(&self, random: &mut impl Rng) -> Point {
        let mut point = self.origin_point();
        self.wide_knobs()
            .for_each(|(wide, slots)| wide.draw(random, &mut point[slots]));
        self.solution
            .diagrams
            .iter()
            .for_each(|diagram| diagram.draw(random, &mut point));
        point
    }

    fn passing_draws(&self, random: &mut impl Rng, draws: usize) -> impl Iterator<Item = Point> {
        (0..draws)
            .map(|_| self.draw_candidate(random))
            .filter(|point| self.passes(point))
    }

    /// About how many points are tested in one [`Self::draw`].
    pub fn tests_per_draw(&self) -> usize {
        match self.sampler {
            Sampler::Listed(_) => 1,
            Sampler::Rejection(_, draws) => draws,
            Sampler::Walk(ref start) => SWEEPS * start.len(),
        }
    }

    /// A valid point, uniformly drawn.
    pub fn draw(&self, random: &mut impl Rng) -> Point {
        match &self.sampler {
            Sampler::Listed(points) => points[random.random_range(0..points.len())].clone(),
            Sampler::Rejection(known, _) => self
                .passing_draws(random, PATIENCE)
                .next()
                .unwrap_or_else(|| known.clone()),
            Sampler::Walk(start) => {
                let mut point = start.clone();
                for _ in 0..SWEEPS * point.len() {
                    let next = self.changed(&point, &[self.any_change(random)]);
                    if next != point && self.is_valid(&next) {
                        point = next;
                    }
                }
                point
            }
        }
    }

    /// A uniformly drawn valid point that is not `taken`. `None` once all are.
    pub fn draw_new(&self, random: &mut impl Rng, taken: impl Fn(&Point) -> bool) -> Option<Point> {
        (0..REPEATS)
            .map(|_| self.draw(random))
            .find(|point| !taken(point))
            .or_else(|| self.remaining(random, taken).pop())
    }

    /// Up to `n` distinct valid configurations, uniformly drawn.
    pub fn sample(&self, n: usize, seed: u64) -> Vec<Config> {
        let mut random = Xoshiro256PlusPlus::seed_from_u64(seed);
        let (mut points, mut seen, mut repeats) = (Vec::new(), HashSet::new(), 0);
        while points.len() < n && repeats < REPEATS {
            let point = self.draw(&mut random);
            repeats = if seen.insert(point.clone()) {
                0
            } else {
                repeats + 1
            };
            points.extend((repeats == 0).then_some(point));
        }
        if points.len() < n {
            points.extend(self.remaining(&mut random, |point| seen.contains(point)));
        }
        points
            .iter()
            .take(n)
            .map(|point| self.config(point))
            .collect()
    }

    /// Whether valid points may be left once [`Self::draw_new`] finds none.
    pub fn draws_may_miss(&self) -> bool {
        matches!(self.sampler, Sampler::Walk(_))
    }

    /// The points that are not `taken`, shuffled, for when draws find hardly any.
    fn remaining(&self, random: &mut impl Rng, taken: impl Fn(&Point) -> bool) -> Vec<Point> {
        let mut points: Vec<Point> = match &self.sampler {
            Sampler::Listed(points) => points
                .iter()
                .filter(|point| !taken(point))
                .cloned()
                .collect(),
            Sampler::Rejection(..) => self.points().filter(|point| !taken(point)).collect(),
            Sampler::Walk(_) => Vec::new(),
        };
        points.shuffle(random);
        points
    }
}
