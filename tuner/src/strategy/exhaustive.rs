//! Every valid point, in the space's own order.

use rand_chacha::ChaCha8Rng;
use spaces::{Point, SearchSpace};

use super::{Progress, Strategy};

/// In a large space, how many candidates are passed over before a random point is tried instead.
const PATIENCE: usize = 200_000;

pub struct Exhaustive<'a> {
    space: &'a SearchSpace,
    /// The rank of the next candidate.
    next: u128,
}

impl<'a> Exhaustive<'a> {
    pub fn new(space: &'a SearchSpace) -> Self {
        Self { space, next: 0 }
    }
}

impl Strategy for Exhaustive<'_> {
    fn ask(&mut self, progress: &Progress, _: &mut ChaCha8Rng) -> Option<Point> {
        let patience = if self.space.is_small() {
            usize::MAX
        } else {
            PATIENCE
        };
        let candidates =
            std::iter::from_fn(|| self.space.candidate(self.next).inspect(|_| self.next += 1));
        candidates
            .filter(|point| !progress.is_taken(point))
            .take(patience)
            .find(|point| self.space.is_valid(point))
    }
}
