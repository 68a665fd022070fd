//! Uniform draws.

use rand_chacha::ChaCha8Rng;
use spaces::{Point, SearchSpace};

use super::{Progress, Strategy};

pub struct Random<'a> {
    space: &'a SearchSpace,
}

impl<'a> Random<'a> {
    pub fn new(space: &'a SearchSpace) -> Self {
        Self { space }
    }
}

impl Strategy for Random<'_> {
    fn ask(&mut self, progress: &Progress, random: &mut ChaCha8Rng) -> Option<Point> {
        self.space
            .draw_new(random, |point| progress.is_taken(point))
    }
}
