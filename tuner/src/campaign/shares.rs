//! Sharing a campaign's time among its problems, in rounds of one turn each.

use std::time::Duration;

use crate::search::{FINAL_SHARE, FINAL_TIME};

/// A final starts a worker and builds before it times anything.
const SHORTEST_FINAL: Duration = Duration::from_secs(3);
/// The share of the remaining time that a round hands out.
const ROUND_SHARE: f64 = 0.4;
/// Each turn starts a worker and a strategy anew, so a round gives all that is left rather than less,
const SHORTEST_TURN: Duration = Duration::from_secs(1);
/// and a long night still has many rounds in which to move time.
const LONGEST_TURN: Duration = Duration::from_secs(600);
/// A smaller gain than this may be noise.
const NOTABLE_GAIN: f64 = 0.02;
/// A problem that has stopped gaining keeps at least this much of a full turn.
const LEAST_WEIGHT: f64 = 0.125;

/// How much of a full turn a problem gets.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Weight(f64);

impl Weight {
    pub const FULL: Self = Self(1.0);

    /// After a turn that took its best score from one figure to another.
    pub fn after(self, before: Option<f64>, now: Option<f64>) -> Self {
        let has_gained = now.is_some_and(|now| {
            before.is_none_or(|before| before - now > NOTABLE_GAIN * before.abs())
        });
        if has_gained {
            Self::FULL
        } else {
            Self((self.0 / 2.0).max(LEAST_WEIGHT))
        }
    }

    /// Its part of some time that it shares with the weights after it.
    pub fn share(self, time: Duration, later: impl Iterator<Item = Self>) -> Duration {
        time.mul_f64(self.0 / (self.0 + later.map(|weight| weight.0).sum::<f64>()))
    }
}

/// The time to keep for a problem's final, out of its even share of the campaign.
pub fn for_final(share: Duration) -> Duration {
    share
        .mul_f64(FINAL_SHARE)
        .clamp(SHORTEST_FINAL, FINAL_TIME.1)
        .min(share / 2)
}

/// The length of the next round, and whether it is the last.
pub fn round(left: Duration, problems: u32) -> (Duration, bool) {
    match left.mul_f64(ROUND_SHARE) {
        usual if problems == 1 || usual < SHORTEST_TURN * problems => (left, true),
        usual => (usual.min(LONGEST_TURN * problems), false),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn time_moves_to_where_gains_continue_but_never_all_of_it() {
        let (mut gaining, mut flat) = (Weight::FULL, Weight::FULL);
        for _ in 0..9 {
            gaining = gaining.after(Some(-1.0), Some(-1.1));
            flat = flat.after(Some(1.0), Some(0.99));
        }
        assert_eq!(
            flat.share(Duration::from_secs(9), [gaining].into_iter()),
            Duration::from_secs(1)
        );
        assert_eq!(flat.after(Some(1.0), Some(0.9)), Weight::FULL);
    }
}
