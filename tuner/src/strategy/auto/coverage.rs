//! How like the earlier trials a point is, so that a search can go where it has not been.

use spaces::{Point, SearchSpace};

use super::encoding::is_choice;

/// Powers of the share of their choices that two points have in common. The first counts about the
/// combinations of four that they share, and the second hardly anything but equality.
pub const LOOSELY: i32 = 4;
pub const STRICTLY: i32 = 16;

/// Switches and words often pay only together, so their combinations count, and not each alone.
pub struct Coverage {
    choices: Vec<usize>,
}

impl Coverage {
    pub fn new(space: &SearchSpace) -> Self {
        let knobs = space.knobs();
        Self {
            choices: (0..knobs.len())
                .filter(|knob| is_choice(&knobs[*knob].values))
                .collect(),
        }
    }

    /// About how many of the earlier points have this one's choices.
    pub fn familiarity(&self, point: &Point, earlier: &[&Point], power: i32) -> f64 {
        let likeness = |other: &&Point| {
            let unequal = self
                .choices
                .iter()
                .filter(|knob| point[**knob] != other[**knob]);
            (1.0 - unequal.count() as f64 / self.choices.len().max(1) as f64).powi(power)
        };
        earlier.iter().map(likeness).sum()
    }

    /// The sizes of one point with the choices of another.
    pub fn grafted(&self, sizes: &Point, choices: &Point) -> Point {
        let mut point = sizes.clone();
        self.choices
            .iter()
            .for_each(|knob| point[*knob] = choices[*knob]);
        point
    }
}
