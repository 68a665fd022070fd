//! Which subscripts a box of cells leads to. Local memory is sized by this, so it is exact for any
//! sum of indices, where [`crate::analysis::Reach`] follows only one.

use crate::expr::Span;

/// Beyond this a scale could overflow, and nothing that has it fits local memory anyway.
const LARGEST: i64 = 1 << 36;

/// How a subscript `y` follows the indices `x`: `divisor * y - factors · x` lies in `slack`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Follow {
    pub factors: Vec<i64>,
    pub divisor: i64,
    pub slack: Span,
}

impl Follow {
    /// Anywhere in `span`, whatever the indices.
    pub fn fixed(span: Span, axes: usize) -> Self {
        Self {
            factors: vec![0; axes],
            divisor: 1,
            slack: span,
        }
    }

    /// The index of one axis itself.
    pub fn index(axis: usize, axes: usize) -> Self {
        let mut follow = Self::fixed(Span::point(0), axes);
        follow.factors[axis] = 1;
        follow
    }

    pub fn is_fixed(&self) -> bool {
        self.factors.iter().all(|factor| *factor == 0)
    }

    /// Whether it is the index of this axis, give or take its slack.
    pub fn is_along(&self, axis: usize) -> bool {
        let mut factors = self.factors.iter().enumerate();
        self.divisor == 1 && factors.all(|(other, factor)| *factor == i64::from(other == axis))
    }

    pub fn is_moderate(&self) -> bool {
        let scales = self.factors.iter().map(|factor| factor.saturating_abs());
        scales
            .chain([self.divisor, self.slack.magnitude()])
            .all(|scale| scale < LARGEST)
    }

    pub fn keeps_pace_with(&self, other: &Self) -> bool {
        self.factors == other.factors && self.divisor == other.divisor
    }

    /// Of `self + factor * other`.
    pub fn plus(&self, factor: i64, other: &Self) -> Self {
        let (own, theirs) = (other.divisor, factor.saturating_mul(self.divisor));
        let add = |(a, b): (&i64, &i64)| {
            a.saturating_mul(own)
                .saturating_add(b.saturating_mul(theirs))
        };
        let sum = Self {
            factors: self.factors.iter().zip(&other.factors).map(add).collect(),
            divisor: self.divisor.saturating_mul(other.divisor),
            slack: self.slack.times(own).plus(other.slack.times(theirs)),
        };
        sum.divided_exactly(1)
    }

    /// Of a subscript that may lie this many cells further.
    pub fn widened(mut self, cells: Span) -> Self {
        self.slack = self.slack.plus(cells.times(self.divisor));
        self
    }

    /// Of `self // by`.
    pub fn divided(self, by: i64) -> Self {
        self.widened(Span::new(1 - by, 0)).divided_exactly(by)
    }

    /// Relative to what the indices themselves follow.
    pub fn after(&self, indices: &[Self], axes: usize) -> Self {
        let terms = self.factors.iter().zip(indices).filter(|term| *term.0 != 0);
        let start = Self::fixed(self.slack, axes);
        let sum = terms.fold(start, |sum, (factor, index)| sum.plus(*factor, index));
        sum.divided_exactly(self.divisor)
    }

    /// What covers both, for indices within `bounds`.
    pub fn union(&self, other: &Self, bounds: &[Span]) -> Self {
        match self.keeps_pace_with(other) {
            true => Self {
                slack: self.slack.hull(other.slack),
                ..self.clone()
            },
            false => Self::fixed(self.range(bounds).hull(other.range(bounds)), bounds.len()),
        }
    }

    /// All the subscripts that indices within `bounds` lead to.
    pub fn range(&self, bounds: &[Span]) -> Span {
        let terms = self.factors.iter().zip(bounds);
        shrunk(
            terms.fold(self.slack, |sum, (factor, span)| {
                sum.plus(span.times(*factor))
            }),
            self.divisor,
        )
    }

    /// The most subscripts that a box with these lengths leads to.
    pub fn length(&self, lengths: &[i64]) -> i64 {
        let terms = self.factors.iter().zip(lengths);
        let spread = terms.map(|(factor, length)| factor.abs().saturating_mul(length - 1));
        spread.fold(self.slack.len() - 1, i64::saturating_add) / self.divisor + 1
    }

    fn divided_exactly(mut self, by: i64) -> Self {
        self.divisor = self.divisor.saturating_mul(by);
        if self.is_moderate() {
            let common = self
                .factors
                .iter()
                .fold(self.divisor, |common, factor| gcd(common, factor.abs()));
            self.factors.iter_mut().for_each(|factor| *factor /= common);
            self.divisor /= common;
            self.slack = shrunk(self.slack, common);
        }
        self
    }
}

/// The integers that lie in `span` once they are multiplied.
fn shrunk(span: Span, by: i64) -> Span {
    let lo = span.lo.div_euclid(by) + i64::from(span.lo.rem_euclid(by) != 0);
    Span::new(lo, span.hi.div_euclid(by))
}

fn gcd(a: i64, b: i64) -> i64 {
    if b == 0 { a } else { gcd(b, a % b) }
}
