//! The order in which a task visits the words of an array.

use spaces::program::Boundary;

use crate::expr::{Id, Span};

/// One subscript, in cells. Along the last axis it is that of a word's first cell.
#[derive(Clone, Debug)]
pub enum Address {
    Linear {
        /// Loops by their places, with their strides.
        terms: Vec<(usize, i64)>,
        constant: i64,
        /// What brings it inside the array. Without a rule, the array is padded to hold it.
        rule: Option<Boundary>,
    },
    /// Inside the array, and the same for a whole step.
    Fixed(Id),
}

/// A perfect nest of loops that count from zero.
#[derive(Clone, Debug, Default)]
pub struct Walk {
    /// Names and trips, outermost first.
    pub loops: Vec<(String, i64)>,
    pub addresses: Vec<Address>,
}

impl Walk {
    /// Adds an innermost loop and gives its place, unless it would run only once.
    pub fn nest(&mut self, name: impl FnOnce() -> String, trips: i64) -> Option<usize> {
        (trips > 1).then(|| {
            self.loops.push((name(), trips));
            self.loops.len() - 1
        })
    }

    pub fn words(&self) -> f64 {
        self.loops.iter().map(|(_, trips)| *trips as f64).product()
    }

    /// The subscripts along an axis, if they can lie outside the array.
    pub fn reach(&self, axis: usize) -> Option<Span> {
        let Address::Linear {
            terms,
            constant,
            rule: None,
        } = &self.addresses[axis]
        else {
            return None;
        };
        Some(self.span(terms, *constant))
    }

    pub fn span(&self, terms: &[(usize, i64)], constant: i64) -> Span {
        let add = |sum: Span, &(place, stride): &(usize, i64)| {
            sum.plus(Span::new(0, self.loops[place].1 - 1).times(stride))
        };
        terms.iter().fold(Span::point(constant), add)
    }

    /// The same without its outer loops, and relative to a cell.
    pub fn within(&self, outer: usize, origin: &[i64]) -> Self {
        let relative = |(address, origin): (&Address, &i64)| match address {
            Address::Linear {
                terms, constant, ..
            } => Address::Linear {
                terms: terms
                    .iter()
                    .filter_map(|&(place, stride)| Some((place.checked_sub(outer)?, stride)))
                    .collect(),
                constant: constant - origin,
                rule: None,
            },
            Address::Fixed(_) => Address::Linear {
                terms: Vec::new(),
                constant: 0,
                rule: None,
            },
        };
        Self {
            loops: self.loops[outer..].to_vec(),
            addresses: self.addresses.iter().zip(origin).map(relative).collect(),
        }
    }
}
