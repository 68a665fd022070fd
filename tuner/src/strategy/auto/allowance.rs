//! A limit on the time that goes into rating points.
//!
//! A backend takes microseconds to rate a point of a small program, and up to a tenth of a second
//! for a large one. There, a few trials are worth more than a thousand ratings.

use std::time::{Duration, Instant};

/// This many points of each list are rated, however long they take.
const FEWEST: usize = 8;

#[derive(Clone, Copy)]
pub struct Allowance {
    end: Option<Instant>,
}

impl Allowance {
    /// Without a limit, as where there is no cost model, the proposals depend on the seed alone.
    pub fn new(time: Duration, is_limited: bool) -> Self {
        Self {
            end: is_limited.then(|| Instant::now() + time),
        }
    }

    /// Whether a list of which `rated` points have been rated gets another.
    pub fn covers(self, rated: usize) -> bool {
        rated < FEWEST || self.end.is_none_or(|end| Instant::now() < end)
    }
}
