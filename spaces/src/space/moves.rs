//! Changes of one knob, whether its values are listed or wide.

use std::ops::Range;

use rand::rngs::Xoshiro256PlusPlus;
use rand::{Rng, RngExt, SeedableRng};

use super::{Point, SearchSpace};
use crate::{Knob, Wide};

/// How many of a wide knob's changes stand for them all.
const WIDE_CHANGES: usize = 96;

/// A knob, and the place of its new value. For a wide knob, the number seeds a move from the old one.
pub type Change = (usize, u32);

/// Where each knob lies in a point. An order needs many slots, which follow all the knobs' own.
pub(super) fn layout(knobs: &[Knob]) -> Vec<Range<usize>> {
    let mut end = knobs.len();
    let slots = |(own, knob): (usize, &Knob)| match &knob.wide {
        Some(Wide::Permutations(items)) => {
            end += items.len();
            end - items.len()..end
        }
        _ => own..own + 1,
    };
    knobs.iter().enumerate().map(slots).collect()
}

impl SearchSpace {
    /// The part of a point that holds a knob.
    pub fn slots(&self, knob: usize) -> Range<usize> {
        self.layout[knob].clone()
    }

    pub(super) fn wide_knobs(&self) -> impl Iterator<Item = (&Wide, Range<usize>)> {
        let all = self.knobs.iter().zip(&self.layout);
        all.filter_map(|(knob, slots)| Some((knob.wide.as_ref()?, slots.clone())))
    }

    /// Each knob at its first value.
    pub(super) fn origin_point(&self) -> Point {
        let mut point = vec![0; self.layout.iter().map(|slots| slots.end).max().unwrap_or(0)];
        self.wide_knobs()
            .for_each(|(wide, slots)| point[slots].copy_from_slice(&wide.first()));
        point
    }

    /// Every change of a listed knob, valid or not, and a sample of those of each wide one.
    pub fn changes(&self, point: &[u32], random: &mut impl Rng) -> Vec<Change> {
        let mut changes = Vec::new();
        for (number, knob) in self.knobs.iter().enumerate() {
            let others = (0..knob.values.len() as u32).filter(|place| *place != point[number]);
            match knob.wide {
                Some(_) => changes.extend((0..WIDE_CHANGES).map(|_| (number, random.random()))),
                None => changes.extend(others.map(|place| (number, place))),
            }
        }
        changes
    }

    /// One change of a random knob, which may leave it as it is.
    pub fn any_change(&self, random: &mut impl Rng) -> Change {
        let knob = random.random_range(0..self.knobs.len());
        match &self.knobs[knob] {
            Knob { wide: Some(_), .. } => (knob, random.random()),
            Knob { values, .. } => (knob, random.random_range(0..values.len() as u32)),
        }
    }

    /// The point after some changes, valid or not.
    pub fn changed(&self, point: &[u32], changes: &[Change]) -> Point {
        let mut point = point.to_vec();
        for &(knob, number) in changes {
            match &self.knobs[knob].wide {
                Some(wide) => wide.nudge(
                    &mut Xoshiro256PlusPlus::seed_from_u64(number.into()),
                    &mut point[self.slots(knob)],
                ),
                None => point[knob] = number,
            }
        }
        point
    }

    /// The point with each wide range at a value of any order of magnitude, where a uniform draw gives only large ones.
    pub fn rescaled(&self, mut point: Point, random: &mut impl Rng) -> Point {
        for (wide, slots) in self.wide_knobs() {
            if matches!(wide, Wide::Range { .. }) {
                point[slots.start] = wide.closest(&0.into())[0];
                wide.nudge(random, &mut point[slots]);
            }
        }
        point
    }
}
