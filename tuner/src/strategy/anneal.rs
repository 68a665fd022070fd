//! Simulated annealing, reheated in cycles so that it needs no budget.

use rand::RngExt;
use rand::seq::SliceRandom;
use rand_chacha::ChaCha8Rng;
use spaces::{Point, SearchSpace};

use super::{Progress, Strategy};

/// Trials that are drawn at random before the walk starts from the best of them. Guesses count.
const SCOUTS: usize = 4;
/// Trials in the first cycle. Each later cycle is twice as long.
const FIRST_CYCLE: usize = 64;
/// The slowdown, as a logarithm, that is accepted once in e times at each end of a cycle.
const HOTTEST: f64 = 0.05;
const COLDEST: f64 = 0.002;
/// How many changes of two knobs are tried once every change of one is used up.
const JUMPS: usize = 50;

pub struct Anneal<'a> {
    space: &'a SearchSpace,
    /// Where the walk stands, and the cost there.
    current: Option<(Point, f64)>,
    trials: usize,
}

impl<'a> Anneal<'a> {
    pub fn new(space: &'a SearchSpace) -> Self {
        Self {
            space,
            current: None,
            trials: 0,
        }
    }

    fn temperature(&self) -> f64 {
        let cycles = (self.trials as f64 / FIRST_CYCLE as f64 + 1.0).log2();
        HOTTEST * (COLDEST / HOTTEST).powf(cycles.fract())
    }
}

impl Strategy for Anneal<'_> {
    fn ask(&mut self, progress: &Progress, random: &mut ChaCha8Rng) -> Option<Point> {
        let (current, _) = self.current.as_ref().filter(|_| self.trials >= SCOUTS)?;
        let mut changes = self.space.changes(current, random);
        changes.shuffle(random);
        let steps = changes
            .chunks(1)
            .chain(changes.windows(2).take(JUMPS))
            .map(|changes| self.space.changed(current, changes));
        steps
            .filter(|point| !progress.is_taken(point))
            .find(|point| self.space.is_valid(point))
    }

    fn forget(&mut self) {
        *self = Self::new(self.space);
    }

    fn tell(&mut self, point: &Point, cost: Option<f64>, random: &mut ChaCha8Rng) {
        self.trials += 1;
        let Some(cost) = cost else { return };
        let slack = if self.trials <= SCOUTS {
            0.0
        } else {
            -self.temperature() * random.random::<f64>().ln()
        };
        if self
            .current
            .as_ref()
            .is_none_or(|(_, current)| (cost / current).ln() <= slack)
        {
            self.current = Some((point.clone(), cost));
        }
    }
}
