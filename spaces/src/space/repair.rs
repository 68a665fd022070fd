//! Finds valid configurations near ones that are partial, unlisted or invalid.

use rand::SeedableRng;
use rand::rngs::Xoshiro256PlusPlus;

use super::{Offer, Point, SearchSpace, conform, targets};
use crate::error::Result;
use crate::{Config, Knob, Value};

/// How many valid points are moved towards a target that no single change mends.
const APPROACHES: usize = 8;

/// How different two values are: for numbers, about the logarithm of their ratio.
fn distance(a: &Value, b: &Value) -> f64 {
    match (a.as_number(), b.as_number()) {
        (Some(a), Some(b)) => (a.asinh() - b.asinh()).abs(),
        _ => f64::from(a != b),
    }
}

impl SearchSpace {
    /// A valid point close to a configuration, which may lack knobs or have unlisted values.
    pub fn nearest(&self, config: &Config) -> Option<Config> {
        Some(self.config(&self.nearest_point(config)))
    }

    /// The same as [`Self::nearest`], as a point.
    pub fn nearest_point(&self, config: &Config) -> Point {
        let target = self.closest(config);
        self.mended(&target).unwrap_or_else(|| {
            let mut random = Xoshiro256PlusPlus::seed_from_u64(0);
            let approaches =
                (0..APPROACHES).map(|_| self.approach(self.draw(&mut random), &target));
            approaches
                .min_by(|a, b| self.gap(a, &target).total_cmp(&self.gap(b, &target)))
                .unwrap_or(target)
        })
    }

    /// Fills in a configuration that the user gave. Its values need not be listed, but it must be
    /// valid. The other knobs are as in `default`, or as close as validity allows.
    pub fn complete(&self, partial: &Config, default: &Config) -> Result<Config> {
        let given = self.given_values(partial)?;
        let fallback = self.values(&self.closest(default));
        let others = self
            .knobs
            .iter()
            .zip(&fallback)
            .map(|(knob, listed)| default.get(&knob.name).unwrap_or(listed));
        let values: Vec<&Value> = given
            .iter()
            .zip(others)
            .map(|(given, other)| given.as_ref().unwrap_or(other))
            .collect();
        let merged: Config = self
            .knobs
            .iter()
            .zip(&values)
            .map(|(knob, value)| (knob.name.clone(), (*value).clone()))
            .collect();
        let Err(reason) = self.judge(&values) else {
            return Ok(merged);
        };
        let pin = |(knob, given): (&Knob, &Option<Value>)| {
            given
                .clone()
                .map_or_else(|| knob.clone(), |value| Knob::new(&knob.name, [value]))
        };
        let offer = Offer {
            starts: [std::slice::from_ref(&merged), &self.offer.starts].concat(),
            ..self.offer.clone()
        };
        match Self::solved(
            offer,
            self.knobs.iter().zip(&given).map(pin).collect(),
            self.constraints.clone(),
            None,
        ) {
            Ok(pinned) => Ok(pinned.config(&pinned.nearest_point(&merged))),
            Err(_) => {
                Err(reason.reworded(|cause| format!("the configuration is not valid: {cause}")))
            }
        }
    }

    /// The value that a partial configuration gives each knob. A full name wins over a short form.
    fn given_values(&self, partial: &Config) -> Result<Vec<Option<Value>>> {
        let mut given = vec![None; self.knobs.len()];
        for (name, value) in &partial.0 {
            for target in targets(&self.offer, name)? {
                if given[target].is_none() || self.knobs[target].name == *name {
                    given[target] = Some(conform(value.clone(), &self.offer.knobs[target])?);
                }
            }
        }
        Ok(given)
    }

    /// Each knob at its closest listed value, or at its first if the configuration lacks it.
    pub fn closest(&self, config: &Config) -> Point {
        let mut point = self.origin_point();
        for (knob, slots) in self.knobs.iter().zip(&self.layout) {
            let Some(wanted) = config.get(&knob.name) else {
                continue;
            };
            let places = (0..).zip(&knob.values);
            let listed =
                places.min_by(|a, b| distance(a.1, wanted).total_cmp(&distance(b.1, wanted)));
            match &knob.wide {
                Some(wide) => point[slots.clone()].copy_from_slice(&wide.closest(wanted)),
                None => point[slots.start] = listed.map_or(0, |closest| closest.0),
            }
        }
        point
    }

    fn gap(&self, a: &[u32], b: &[u32]) -> f64 {
        self.values(a)
            .into_iter()
            .zip(self.values(b))
            .map(|(a, b)| distance(&a, &b))
            .sum()
    }

    /// The point if it is valid, or else the closest valid one that differs in one knob.
    pub(super) fn mended(&self, point: &[u32]) -> Option<Point> {
        if self.is_valid(point) {
            return Some(point.into());
        }
        let mut changes: Vec<_> = (0..self.knobs.len())
            .flat_map(|knob| self.distances(knob, point[knob]))
            .collect();
        changes.sort_by(|a, b| a.0.total_cmp(&b.0));
        changes
            .into_iter()
            .find_map(|(_, knob, place)| self.validly_changed(point, knob, place))
    }

    /// Moves each knob of a valid point as close to the target as validity allows, until none moves.
    fn approach(&self, mut point: Point, target: &[u32]) -> Point {
        loop {
            let before = point.clone();
            for (_, slots) in self.wide_knobs() {
                let mut closer = point.clone();
                closer[slots.clone()].copy_from_slice(&target[slots]);
                point = Some(closer)
                    .filter(|closer| self.is_valid(closer))
                    .unwrap_or(point);
            }
            for knob in (0..self.knobs.len()).filter(|knob| self.knobs[*knob].wide.is_none()) {
                let mut changes: Vec<_> = self.distances(knob, target[knob]).collect();
                let now = changes[point[knob] as usize].0;
                changes.sort_by(|a, b| a.0.total_cmp(&b.0));
                let mut closer = changes.into_iter().take_while(|change| change.0 < now);
                point = closer
                    .find_map(|(_, knob, place)| self.validly_changed(&point, knob, place))
                    .unwrap_or(point);
            }
            if point == before {
                return point;
            }
        }
    }

    /// For each of a listed knob's values: its distance from the value at `from`, the knob, and its place.
    fn distances(&self, knob: usize, from: u32) -> impl Iterator<Item = (f64, usize, u32)> {
        let Knob { values, wide, .. } = &self.knobs[knob];
        (0..)
            .zip(values)
            .filter(move |_| wide.is_none())
            .map(move |(place, value)| (distance(value, &values[from as usize]), knob, place))
    }

    fn validly_changed(&self, point: &[u32], knob: usize, place: u32) -> Option<Point> {
        Some(self.changed(point, &[(knob, place)])).filter(|point| self.is_valid(point))
    }
}
