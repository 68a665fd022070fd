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

    /// Whether it needs no boundary rule and no step to find the cells of an array.
    pub fn is_linear(&self, cells: &[Span]) -> bool {
        let mut axes = self.addresses.iter().zip(cells);
        axes.all(|(address, exists)| match address {
            Address::Linear {
                terms,
                constant,
                rule,
            } => rule.is_none() || exists.covers(self.span(terms, *constant)),
            Address::Fixed(_) => false,
        })
    }

    /// By how much a loop moves each subscript.
    fn strides(&self, place: usize) -> impl Iterator<Item = i64> {
        self.addresses.iter().map(move |address| match address {
            Address::Linear { terms, .. } => {
                let own = terms.iter().filter(|term| term.0 == place);
                own.map(|term| term.1).sum()
            }
            Address::Fixed(_) => 0,
        })
    }

    /// Whether a loop does more than repeat what is inside it.
    pub fn moves(&self, place: usize) -> bool {
        self.strides(place).any(|stride| stride != 0)
    }

    /// By how many cells a loop moves through an array that lies in rows.
    pub fn stride(&self, place: usize, cells: &[Span]) -> i64 {
        let axes = self.strides(place).zip(cells);
        axes.fold(0i64, |flat, (stride, axis)| {
            flat.saturating_mul(axis.len()).saturating_add(stride)
        })
    }

    pub fn without_repeats(&self) -> Self {
        let kept = Vec::from_iter((0..self.loops.len()).filter(|place| self.moves(*place)));
        let mut addresses = self.addresses.clone();
        for address in &mut addresses {
            if let Address::Linear { terms, .. } = address {
                let renumbered = |&(place, stride): &(usize, i64)| {
                    Some((kept.iter().position(|own| *own == place)?, stride))
                };
                *terms = terms.iter().filter_map(renumbered).collect();
            }
        }
        Self {
            loops: Vec::from_iter(kept.iter().map(|place| self.loops[*place].clone())),
            addresses,
        }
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
