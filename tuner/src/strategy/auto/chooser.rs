//! Picks one proposal: near the best, anywhere, or where the search has hardly been.

use rand::seq::{IndexedRandom, SliceRandom};
use rand_chacha::ChaCha8Rng;
use spaces::Point;

use super::allowance::Allowance;
use super::coverage::STRICTLY;
use super::model::{Choice, Model};
use super::survey::Survey;
use crate::strategy::Progress;

/// The most neighbours of one point that are considered.
const NEIGHBOURS: usize = 200;
/// How many times a choice may move to a worthier neighbour.
const CLIMBS: usize = 3;
/// How many points of the pool each proposal considers, and how many an escape takes choices from.
const POOL_SAMPLE: usize = 200;
const DONORS: usize = 60;
/// Choices count as neglected until they have had so many trials, and one more in every so many.
const NEGLECT: (f64, f64) = (2.2, 50.0);

pub struct Chooser<'s, 'a> {
    pub survey: &'s mut Survey<'a>,
    pub model: Model,
    pub allowance: Allowance,
    pub progress: &'s Progress,
    pub random: &'s mut ChaCha8Rng,
}

impl Chooser<'_, '_> {
    fn among(&mut self, candidates: Vec<Point>) -> Option<Choice> {
        let (mut described, mut rated) = (Vec::new(), 0);
        for point in candidates {
            let is_new = !self.survey.has_described(&point);
            if !self.progress.is_taken(&point) && (!is_new || self.allowance.covers(rated)) {
                rated += usize::from(is_new);
                described.extend(self.survey.describe([point]));
            }
        }
        self.model.choose(described)
    }

    fn around(&mut self, point: &Point) -> Vec<Point> {
        let space = self.survey.space;
        let mut changes = space.changes(point, self.random);
        let chosen = changes.partial_shuffle(self.random, NEIGHBOURS).0;
        chosen
            .iter()
            .map(|change| space.changed(point, &[*change]))
            .collect()
    }

    pub fn near(&mut self, point: &Point) -> Option<Choice> {
        let candidates = self.around(point);
        self.among(candidates)
    }

    pub fn anywhere(&mut self, leaders: &[&Point]) -> Option<Choice> {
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

    /// Gives the least tried choices another chance, also with the leaders' sizes. A model writes
    /// them off after one trial, whose sizes may have been to blame.
    pub fn neglected(&mut self, leaders: &[&Point], earlier: &[&Point]) -> Option<Choice> {
        let Survey { coverage, pool, .. } = &*self.survey;
        let donors = pool.sample(self.random, DONORS);
        let donors = Vec::from_iter(
            donors.map(|donor| (coverage.familiarity(donor, earlier, STRICTLY), donor)),
        );
        let least = donors.iter().map(|donor| donor.0).reduce(f64::min);
        let least = least.filter(|least| *least <= NEGLECT.0 + earlier.len() as f64 / NEGLECT.1)?;
        let mut candidates = Vec::new();
        for (_, donor) in donors.into_iter().filter(|donor| donor.0 <= least + 1.0) {
            candidates.extend(leaders.iter().map(|leader| coverage.grafted(leader, donor)));
            candidates.push(donor.clone());
        }
        self.among(candidates)
    }

    /// The most promising point that differs from the best in most knobs.
    pub fn afar(&mut self, best: &Point) -> Option<Choice> {
        let Survey { space, pool, .. } = &*self.survey;
        let knobs = || (0..space.knobs().len()).filter(|knob| space.knobs()[*knob].varies());
        let is_far = |point: &&Point| {
            let unequal = knobs()
                .map(|knob| space.slots(knob))
                .filter(|slots| point[slots.clone()] != best[slots.clone()]);
            2 * unequal.count() > knobs().count()
        };
        let candidates = pool
            .sample(self.random, 2 * POOL_SAMPLE)
            .filter(is_far)
            .cloned()
            .collect();
        self.among(candidates)
    }
}
