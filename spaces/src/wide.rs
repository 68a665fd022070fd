//! Knobs with too many values to list. A value is held as a few numbers, its *slots*.

use rand::seq::SliceRandom;
use rand::{Rng, RngExt};
use serde::Serialize;

use crate::{Count, Value};

/// A set of values that is never listed.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Wide {
    /// Evenly spaced integers. The one slot is a value's place among them.
    Range {
        /// The first.
        start: i64,
        /// From each to the next.
        step: i64,
        /// How many.
        count: u32,
    },
    /// Every order of these distinct items. Each slot holds an item's number.
    Permutations(Vec<Value>),
}

impl Wide {
    /// The slots of its first value.
    pub fn first(&self) -> Vec<u32> {
        match self {
            Self::Range { .. } => vec![0],
            Self::Permutations(items) => (0..items.len() as u32).collect(),
        }
    }

    /// The value that some slots stand for.
    pub fn value(&self, slots: &[u32]) -> Value {
        match self {
            Self::Range { start, step, .. } => {
                Value::Int(start.wrapping_add(step.wrapping_mul(slots[0].into())))
            }
            Self::Permutations(items) => Value::List(
                slots
                    .iter()
                    .map(|item| items[*item as usize].clone())
                    .collect(),
            ),
        }
    }

    pub(crate) fn count(&self) -> Count {
        match self {
            Self::Range { count, .. } => (*count as usize).into(),
            Self::Permutations(items) => {
                (1..=items.len()).fold(1.into(), |count, n| count * n.into())
            }
        }
    }

    /// The slots of the value that is most like one.
    pub(crate) fn closest(&self, wanted: &Value) -> Vec<u32> {
        match (self, wanted) {
            (&Self::Range { start, step, count }, &Value::Int(wanted)) => {
                let place = (i128::from(wanted) - i128::from(start)) as f64 / step as f64;
                vec![(place.round() as u32).min(count - 1)]
            }
            (Self::Permutations(items), Value::List(wanted)) => {
                let mut slots = self.first();
                slots.sort_by_cached_key(|item| {
                    wanted.iter().position(|it| *it == items[*item as usize])
                });
                slots
            }
            _ => self.first(),
        }
    }

    /// Takes a value's number from the low digits of `rank`, and leaves the others.
    pub(crate) fn unrank(&self, rank: &mut u128) -> Vec<u32> {
        let mut digit =
            |base: usize| (std::mem::replace(rank, *rank / base as u128) % base as u128) as usize;
        match self {
            Self::Range { count, .. } => vec![digit(*count as usize) as u32],
            Self::Permutations(items) => {
                let mut left = self.first();
                (0..items.len())
                    .map(|_| left.remove(digit(left.len())))
                    .collect()
            }
        }
    }

    /// Uniformly.
    pub(crate) fn draw(&self, random: &mut impl Rng, slots: &mut [u32]) {
        match self {
            Self::Range { count, .. } => slots[0] = random.random_range(0..*count),
            Self::Permutations(_) => slots.shuffle(random),
        }
    }

    /// Moves by a distance of any order of magnitude, so that a search can both travel and settle.
    pub(crate) fn nudge(&self, random: &mut impl Rng, slots: &mut [u32]) {
        match self {
            Self::Range { step, .. } => {
                let distance = any_scale(self.count().as_f64(), random) as i64;
                let distance = distance.saturating_mul(*step).saturating_abs();
                let own = self.value(slots).as_int().unwrap_or(0);
                let moved = own.saturating_add(if random.random() { distance } else { -distance });
                // Hardware favours round sizes, which a move would hardly ever hit.
                let unit = if random.random() {
                    1 << distance.ilog2()
                } else {
                    1
                };
                slots[0] =
                    self.closest(&Value::Int(moved.saturating_add(unit / 2) / unit * unit))[0];
            }
            Self::Permutations(items) => {
                let distance = any_scale(items.len() as f64, random).min(items.len() - 1);
                let stretch =
                    &mut slots[random.random_range(0..items.len() - distance)..][..=distance];
                match random.random_range(0..4) {
                    0 => stretch.swap(0, distance),
                    1 => stretch.rotate_left(1),
                    2 => stretch.rotate_right(1),
                    _ => stretch.reverse(),
                }
            }
        }
    }
}

/// From 1 up to `most`, uniformly in its logarithm.
fn any_scale(most: f64, random: &mut impl Rng) -> usize {
    most.powf(random.random()) as usize
}

impl std::fmt::Display for Wide {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self {
            Self::Range { start, step, count } => write!(
                f,
                "{start} to {} in steps of {step}",
                self.value(&[count - 1])
            ),
            Self::Permutations(_) => write!(f, "every order of {}", self.value(&self.first())),
        }
    }
}
