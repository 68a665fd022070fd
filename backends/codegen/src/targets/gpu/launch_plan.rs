//! What the host does in one run, as data. The tuner plays it, and it becomes the driver of an export.

use std::ops::Range;

use serde::{Deserialize, Serialize};

pub use crate::ir::Ring;

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct LaunchPlan {
    /// For the device's compiler.
    pub flags: Vec<String>,
    pub kernels: Vec<Kernel>,
    /// One for each array, in order, and then the blocks that hold temporaries.
    pub rings: Vec<Ring>,
    pub devices: usize,
    pub before: Vec<Action>,
    /// The deepest first. Each repeats while its depth fits in the steps left; the last has depth 1.
    pub passes: Vec<Pass>,
    pub after: Vec<Action>,
}

/// It takes a pointer for each place of a launch, then `t` and the number of its first block.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Kernel {
    pub name: String,
    pub block: [usize; 3],
    pub shared_bytes: usize,
}

/// A slot, counted from the one that holds the ring's oldest level.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Slot {
    pub ring: usize,
    pub level: usize,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Pass {
    /// How many steps it takes.
    pub depth: u64,
    pub actions: Vec<Action>,
    /// Rings, and by how many slots each turns afterwards.
    pub turns: Vec<(usize, usize)>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Action {
    Launch {
        device: usize,
        kernel: usize,
        blocks: Range<usize>,
        places: Vec<Slot>,
    },
    /// Part of a slot goes to the same slot of another device.
    Send {
        place: Slot,
        from: usize,
        to: usize,
        bytes: Range<usize>,
    },
    /// Some actions again and again. In place of `t`, their kernels get the round's number, after
    /// `count` times that of any repetition around it.
    Repeat { count: u64, actions: Vec<Action> },
}

impl Action {
    /// Itself, or what it repeats, each once.
    pub fn leaves(&self) -> Vec<&Self> {
        match self {
            Self::Repeat { actions, .. } => actions.iter().flat_map(Self::leaves).collect(),
            _ => vec![self],
        }
    }
}

impl LaunchPlan {
    /// What the busiest device holds beyond the caller's arrays.
    pub fn extra_bytes(&self) -> u64 {
        let own = |ring: &Ring| ring.slots - if self.devices > 1 { 0 } else { ring.given };
        let bytes = self
            .rings
            .iter()
            .map(|ring| (own(ring) as u64).saturating_mul(ring.bytes as u64));
        bytes.fold(0, u64::saturating_add)
    }
}

impl Ring {
    /// The copies, from slot to slot, that bring the levels home after the ring has turned so far.
    /// With at least `2 * given - 1` slots, one of the two orders overwrites nothing still wanted.
    pub fn homeward(&self, turn: usize) -> Vec<(usize, usize)> {
        let levels = 0..if turn == 0 { 0 } else { self.given };
        let mut copies: Vec<_> = levels
            .map(|level| ((turn + level) % self.slots, level))
            .collect();
        if turn + self.given > self.slots {
            copies.reverse();
        }
        copies
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn levels_come_home_from_every_turn() {
        for given in 1..6 {
            for slots in 2 * given - 1..=2 * given {
                let ring = Ring {
                    name: String::new(),
                    bytes: 1,
                    slots,
                    given,
                };
                for turn in 0..slots {
                    let mut held: Vec<usize> = (0..slots)
                        .map(|slot| (slot + slots - turn) % slots)
                        .collect();
                    ring.homeward(turn)
                        .into_iter()
                        .for_each(|(from, to)| held[to] = held[from]);
                    assert!(
                        held[..given].iter().copied().eq(0..given),
                        "{ring:?} at {turn}"
                    );
                }
            }
        }
    }
}
