//! The one analysis of subscripts: what each is as a sum, and which cells a box of indices leads to.

use spaces::program::{BinaryOp, Boundary};

use crate::expr::{Dag, Id, Node, Region, Span, Var};
use crate::integers::gcd;

/// Beyond this a scale could overflow, and nothing that has it fits local memory anyway.
const LARGEST: i64 = 1 << 36;

/// A subscript as a sum, before its boundary rule.
#[derive(Clone, Debug, PartialEq)]
pub struct Affine {
    /// Each with its factor.
    pub terms: Vec<(Term, i64)>,
    pub constant: i64,
    /// With its extent, if it moves any read that counts.
    pub rule: Option<(Boundary, i64)>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Term {
    /// The cell's, along this axis.
    Index(usize),
    /// A reduction's variable.
    Counter(Id),
    Other(Id),
}

impl Affine {
    pub fn of(dag: &Dag, subscript: Id) -> Self {
        let mut affine = Self {
            terms: Vec::new(),
            constant: 0,
            rule: None,
        };
        let sum = match *dag.node(subscript) {
            Node::Edge {
                rule,
                index,
                extent,
                ..
            } if rule.redirects() => {
                affine.rule = Some((rule, extent));
                index
            }
            _ => subscript,
        };
        affine.add(dag, sum, 1);
        affine
    }

    fn add(&mut self, dag: &Dag, sum: Id, times: i64) {
        let (parts, constant) = dag.linear_parts(sum);
        self.constant = self.constant.saturating_add(constant.saturating_mul(times));
        for (part, factor) in parts {
            let (factor, guarded) = (factor.saturating_mul(times), guarded_index(dag, part));
            let term = match *dag.node(part) {
                _ if let Some(index) = guarded.filter(|_| self.rule.is_none()) => {
                    self.add(dag, index, factor);
                    continue;
                }
                Node::Var(Var::Index(axis)) => Term::Index(axis),
                Node::Counter { .. } => Term::Counter(part),
                _ => Term::Other(part),
            };
            match self.terms.iter_mut().find(|known| known.0 == term) {
                Some(known) => known.1 = known.1.saturating_add(factor),
                None => self.terms.push((term, factor)),
            }
        }
        self.terms.retain(|term| term.1 != 0);
    }

    /// The axis whose index it is, give or take its constant.
    pub fn axis(&self) -> Option<usize> {
        match self.terms[..] {
            [(Term::Index(axis), 1)] => Some(axis),
            _ => None,
        }
    }

    /// How far it lies from the cell along `axis`, if that is constant.
    pub fn offset_along(&self, axis: usize) -> Option<i64> {
        (self.axis() == Some(axis)).then_some(self.constant)
    }
}

/// What is inside a clamp that only keeps a read safe. Where such a clamp acts, the value is never used.
pub fn guarded_index(dag: &Dag, id: Id) -> Option<Id> {
    match *dag.node(id) {
        Node::Edge { rule, index, .. } if !rule.redirects() && dag.ty(index) == dag.ty(id) => {
            Some(index)
        }
        _ => None,
    }
}

/// How a subscript `y` follows the indices `x`: `divisor * y - factors · x` lies in `slack`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct AffineMap {
    pub factors: Vec<i64>,
    pub divisor: i64,
    pub slack: Span,
}

/// What a caller knows of one part of a subscript.
pub enum Part {
    Unknown,
    /// It may be taken for this other expression.
    Like(Id),
    Map(AffineMap),
}

impl AffineMap {
    /// Of a subscript, anywhere in `region`, for so many `axes`. What is no sum of indices counts by its
    /// range, unless the caller has a map for it that is `known`.
    pub fn of(
        dag: &mut Dag,
        region: &mut Region,
        id: Id,
        axes: usize,
        known: &impl Fn(&Dag, Id) -> Part,
    ) -> Self {
        let followed = match (known(dag, id), dag.node(id).clone()) {
            (Part::Map(map), _) => Some(map),
            (Part::Like(other), _) => Some(Self::of(dag, region, other, axes, known)),
            (_, Node::Var(Var::Index(axis))) => Some(Self::index(axis, axes)),
            (_, Node::Linear { terms, constant }) => {
                let add = |sum: Self, (term, factor): &(Id, i64)| {
                    sum.plus(*factor, &Self::of(dag, region, *term, axes, known))
                };
                Some(
                    terms
                        .iter()
                        .fold(Self::fixed(Span::point(constant), axes), add),
                )
            }
            (_, Node::Binary(BinaryOp::FloorDiv, x, by)) => {
                let by = dag.as_int(by).filter(|by| *by > 0);
                by.map(|by| Self::of(dag, region, x, axes, known).divided(by))
            }
            _ => None,
        };
        followed
            .filter(|map| !map.is_fixed())
            .unwrap_or_else(|| Self::fixed(region.range(dag, id), axes))
    }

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
        let mut map = Self::fixed(Span::point(0), axes);
        map.factors[axis] = 1;
        map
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
