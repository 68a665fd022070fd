//! The configurations that a search may try: counted, sampled and enumerated without a list of them.

mod constraint;
mod count;
mod diagram;
mod moves;
mod offer;
mod repair;
mod sample;

use std::borrow::Cow;
use std::fmt;
use std::ops::Range;

pub use count::Count;
pub use moves::Change;
pub use offer::{Offer, Test};
pub(crate) use offer::{conform, targets};

use crate::error::{Origin, Result};
use crate::formula::Constants;
use crate::syntax::Snippet;
use crate::{Config, Error, Knob, Value};
use constraint::{Constraint, Solution};
use diagram::Diagram;
use sample::Sampler;

/// A configuration in short: for each knob, the place of its value among the knob's values.
/// A wide knob has [slots](SearchSpace::slots) instead.
pub type Point = Vec<u32>;

/// Knobs, and which combinations of their values are valid. At least one is.
#[derive(Clone)]
pub struct SearchSpace {
    /// In the offer's order.
    knobs: Vec<Knob>,
    layout: Vec<Range<usize>>,
    offer: Offer,
    constraints: Vec<Constraint>,
    solution: Solution,
    sampler: Sampler,
    /// The file that holds the constraints.
    origin: Option<Origin>,
}

impl fmt::Debug for SearchSpace {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("SearchSpace")
            .field("knobs", &self.knobs)
            .field("constraints", &self.constraints())
            .finish_non_exhaustive()
    }
}

impl SearchSpace {
    /// The offered knobs under constraints that come from no file.
    pub fn new(offer: Offer, constraints: &[&str]) -> Result<Self> {
        let constants = offer
            .limits
            .iter()
            .map(|(name, limit)| (name.clone(), Value::Int(*limit)))
            .collect();
        let (knobs, snippets) = (
            offer.knobs.clone(),
            constraints
                .iter()
                .map(|text| Snippet::loose(text))
                .collect::<Vec<_>>(),
        );
        Self::build(
            offer,
            knobs,
            &snippets.iter().collect::<Vec<_>>(),
            &constants,
            None,
        )
    }

    /// A space of exactly these points.
    pub fn of_points(knobs: Vec<Knob>, mut points: Vec<Point>) -> Result<Self> {
        if points.is_empty() {
            return Err(Error::new("no valid configuration: none is listed"));
        }
        points.sort_unstable();
        points.dedup();
        let solution = Solution {
            diagrams: vec![Diagram::of_points(&points)],
            deferred: Vec::new(),
        };
        let offer = Offer {
            knobs: knobs.clone(),
            ..Offer::default()
        };
        Ok(Self {
            layout: moves::layout(&knobs),
            knobs,
            offer,
            constraints: Vec::new(),
            solution,
            sampler: Sampler::Rejection(points.swap_remove(0), 1),
            origin: None,
        })
    }

    /// `knobs` are the offered ones, with the values to try.
    pub(crate) fn build(
        offer: Offer,
        knobs: Vec<Knob>,
        constraints: &[&Snippet],
        constants: &Constants,
        origin: Option<Origin>,
    ) -> Result<Self> {
        let compiled = constraints
            .iter()
            .map(|snippet| constraint::compile(snippet, &offer, constants));
        let constraints = compiled.collect::<Result<Vec<_>>>()?.concat();
        Self::solved(
            offer,
            constraint::narrowed(knobs, &constraints),
            constraints,
            origin,
        )
    }

    fn solved(
        offer: Offer,
        knobs: Vec<Knob>,
        constraints: Vec<Constraint>,
        origin: Option<Origin>,
    ) -> Result<Self> {
        if let Some(knob) = knobs.iter().find(|knob| knob.values.is_empty()) {
            return Err(Error::new(format!(
                "no valid configuration: `{}` has no values",
                knob.name
            )));
        }
        let solution = constraint::solve(&knobs, &constraints)?;
        let mut space = Self {
            layout: moves::layout(&knobs),
            knobs,
            offer,
            constraints,
            solution,
            sampler: Sampler::Listed(Vec::new()),
            origin,
        };
        space.sampler = space.choose_sampler()?;
        Ok(space)
    }

    /// The knobs, with the values to try.
    pub fn knobs(&self) -> &[Knob] {
        &self.knobs
    }

    /// The constraints, as written.
    pub fn constraints(&self) -> Vec<&str> {
        let mut texts: Vec<&str> = self
            .constraints
            .iter()
            .map(|constraint| constraint.text.as_str())
            .collect();
        texts.dedup();
        texts
    }

    /// How many combinations of values there are, valid or not.
    pub fn total(&self) -> Count {
        let listed = self.knobs.iter().map(|knob| knob.values.len().into());
        listed.fold(self.wide_count(), |total, count| total * count)
    }

    fn wide_count(&self) -> Count {
        self.wide_knobs()
            .fold(1.into(), |count, (wide, _)| count * wide.count())
    }

    /// How many are valid. `None` if they would have to be tested one by one, and are too many.
    pub fn valid(&self) -> Option<Count> {
        match &self.sampler {
            Sampler::Listed(points) => Some(points.len().into()),
            _ if self.offer.test.is_none() && self.solution.deferred.is_empty() => {
                Some(self.candidates())
            }
            _ => self.is_small().then(|| self.points().count().into()),
        }
    }

    /// How many points are valid but for the tests that are made one by one.
    pub fn candidates(&self) -> Count {
        self.solution
            .diagrams
            .iter()
            .fold(self.wide_count(), |count, diagram| count * diagram.count())
    }

    /// One of the [`Self::candidates`], by its rank in a fixed order. It may not be valid.
    pub fn candidate(&self, mut rank: u128) -> Option<Point> {
        let mut point = self.origin_point();
        for diagram in self.solution.diagrams.iter().rev() {
            let count = diagram.count().saturated();
            diagram.unrank(rank % count, &mut point);
            rank /= count;
        }
        self.wide_knobs()
            .for_each(|(wide, slots)| point[slots].copy_from_slice(&wide.unrank(&mut rank)));
        (rank == 0).then_some(point)
    }

    /// Whether testing every candidate takes no more than a second or two.
    pub fn is_small(&self) -> bool {
        let most = match self.offer.test {
            None => 5e6,
            Some(_) if self.offer.test_is_slow => 4e3,
            Some(_) => 2e5,
        };
        self.candidates().as_f64() <= most
    }

    /// Every valid point, lazily. Unless the space is small, finding the next may take very long.
    pub fn points(&self) -> impl Iterator<Item = Point> {
        (0..)
            .map_while(|rank| self.candidate(rank))
            .filter(|point| self.passes(point))
    }

    /// The configuration that a point stands for.
    pub fn config(&self, point: &[u32]) -> Config {
        self.knobs
            .iter()
            .zip(self.values(point))
            .map(|(knob, value)| (knob.name.clone(), value.into_owned()))
            .collect()
    }

    /// The point of a configuration that has a listed value for every knob and nothing else, valid or not.
    pub fn point(&self, config: &Config) -> Option<Point> {
        let mut point = self.origin_point();
        for (knob, slots) in self.knobs.iter().zip(&self.layout) {
            let (wanted, slots) = (config.get(&knob.name)?, &mut point[slots.clone()]);
            match &knob.wide {
                Some(wide) => slots.copy_from_slice(
                    &Some(wide.closest(wanted)).filter(|it| wide.value(it) == *wanted)?,
                ),
                None => slots[0] = knob.values.iter().position(|value| value == wanted)? as u32,
            }
        }
        (self.knobs.len() == config.0.len()).then_some(point)
    }

    /// Whether a point meets the constraints and the backend's test.
    pub fn is_valid(&self, point: &[u32]) -> bool {
        self.solution
            .diagrams
            .iter()
            .all(|diagram| diagram.contains(point))
            && self.passes(point)
    }

    /// Whether a configuration is a valid point.
    pub fn contains(&self, config: &Config) -> bool {
        self.point(config)
            .is_some_and(|point| self.is_valid(&point))
    }

    fn values(&self, point: &[u32]) -> Vec<Cow<'_, Value>> {
        let value = |number: usize| match &self.knobs[number] {
            Knob {
                wide: Some(wide), ..
            } => Cow::Owned(wide.value(&point[self.slots(number)])),
            Knob { values, .. } => Cow::Borrowed(&values[point[number] as usize]),
        };
        (0..self.knobs.len()).map(value).collect()
    }

    /// Makes the tests that the diagrams leave out.
    fn passes(&self, point: &[u32]) -> bool {
        let meets_deferred = || {
            let values = self.values(point);
            let values = Vec::from_iter(values.iter().map(Cow::as_ref));
            self.solution
                .deferred
                .iter()
                .all(|constraint| constraint.formula.holds(&values).unwrap_or(false))
        };
        (self.solution.deferred.is_empty() || meets_deferred())
            && self
                .offer
                .test
                .as_ref()
                .is_none_or(|test| test(&self.config(point)).is_ok())
    }

    /// Says why a value for each knob, listed or not, is not valid.
    fn judge(&self, values: &[&Value]) -> Result<()> {
        let mut undefined = None;
        for Constraint { text, formula, .. } in &self.constraints {
            match formula.holds(values) {
                Ok(true) => {}
                Ok(false) => {
                    return Err(self.located(Error::at(
                        formula.span(),
                        format!("it breaks the constraint `{text}`"),
                    )));
                }
                Err(error) => {
                    undefined = Some(self.located(constraint::undefined(
                        error,
                        formula,
                        &self.knobs,
                        values,
                    )))
                }
            }
        }
        let config = || {
            self.knobs
                .iter()
                .zip(values)
                .map(|(knob, value)| (knob.name.clone(), (*value).clone()))
                .collect()
        };
        match (undefined, &self.offer.test) {
            (Some(error), _) => Err(error),
            (None, Some(test)) => test(&config()).map_err(Error::new),
            (None, None) => Ok(()),
        }
    }

    fn located(&self, error: Error) -> Error {
        match &self.origin {
            Some(origin) => error.within(origin),
            None => error,
        }
    }
}
