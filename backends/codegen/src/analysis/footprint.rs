//! Footprints: which cells of a producer a box of its consumer's cells needs.

use std::collections::BTreeMap;

use spaces::program::{BinaryOp, Boundary, Source};

use crate::expr::{Dag, Id, Node, Region, Span, Var};
use crate::graph::{Body, Formula, Pipeline};

/// Beyond this a scale is treated as no relation at all, which keeps the arithmetic far from overflow.
const LARGEST_SCALE: i64 = 1 << 12;

/// How one subscript `y` follows one of the consumer's indices `x`: `divisor * y - factor * x` lies in `slack`.
///
/// A subscript that follows no index has no axis, and lies in `slack` itself.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Reach {
    pub axis: Option<usize>,
    pub factor: i64,
    pub divisor: i64,
    pub slack: Span,
}

impl Reach {
    pub fn whole(span: Span) -> Self {
        Self {
            axis: None,
            factor: 0,
            divisor: 1,
            slack: span,
        }
    }

    /// The cell itself along an axis.
    pub fn identity(axis: usize) -> Self {
        Self {
            axis: Some(axis),
            factor: 1,
            divisor: 1,
            slack: Span::point(0),
        }
    }

    /// Of a subscript, anywhere in `region`.
    pub fn of(dag: &mut Dag, region: &mut Region, subscript: Id) -> Self {
        let followed = match dag.node(subscript).clone() {
            Node::Var(Var::Index(axis)) => Some(Self::identity(axis)),
            // Where this clamp acts, the value read is never used.
            Node::Edge {
                rule: Boundary::Fixed | Boundary::Zero,
                index,
                ..
            } => Some(Self::of(dag, region, index)),
            Node::Binary(BinaryOp::FloorDiv, x, d) => {
                dag.as_int(d).filter(|d| *d > 0).and_then(|d| {
                    let step = Self {
                        axis: Some(0),
                        factor: 1,
                        divisor: d,
                        slack: Span::new(1 - d, 0),
                    };
                    step.after(Self::of(dag, region, x))
                })
            }
            Node::Linear { .. } => Self::of_sum(dag, region, subscript),
            _ => None,
        };
        followed
            .filter(|reach| reach.axis.is_some())
            .unwrap_or_else(|| Self::whole(region.range(dag, subscript)))
    }

    fn of_sum(dag: &mut Dag, region: &mut Region, sum: Id) -> Option<Self> {
        let (mut terms, _) = dag.linear_parts(sum);
        let follows = |x: Id| dag.vars(x).iter().any(|var| matches!(var, Var::Index(_)));
        // An offset that is looked up counts by its range, whichever index looks it up.
        let is_offset =
            |x: Id| dag.depends(x, Var::Data) || matches!(dag.node(x), Node::Counter { .. });
        terms.retain(|term| follows(term.0) && !is_offset(term.0));
        let [(term, factor @ 1..)] = terms[..] else {
            return None;
        };
        let rest = dag.linear(dag.ty(sum), &[(sum, 1), (term, -factor)], 0);
        let slack = region.range(dag, rest);
        if dag.depends(rest, Var::Data) && slack.magnitude() > LARGEST_SCALE {
            return None;
        }
        let step = Self {
            axis: Some(0),
            factor,
            divisor: 1,
            slack,
        };
        step.after(Self::of(dag, region, term))
    }

    /// Relative to what `inner` follows, where `self` follows the subscript that `inner` describes.
    pub fn after(self, inner: Self) -> Option<Self> {
        let scales = [self.factor, self.divisor, inner.factor, inner.divisor];
        if scales.iter().any(|scale| *scale > LARGEST_SCALE) || inner.axis.is_none() {
            return None;
        }
        let (factor, divisor) = (self.factor * inner.factor, self.divisor * inner.divisor);
        let slack = inner
            .slack
            .times(self.factor)
            .plus(self.slack.times(inner.divisor));
        let common = gcd(factor, divisor);
        let slack = Span::new(ceiling(slack.lo, common), slack.hi.div_euclid(common));
        Some(Self {
            axis: inner.axis,
            factor: factor / common,
            divisor: divisor / common,
            slack,
        })
    }

    /// What covers both, if they follow the same index at the same pace.
    pub fn union(self, other: Self) -> Option<Self> {
        let alike =
            (self.axis, self.factor, self.divisor) == (other.axis, other.factor, other.divisor);
        alike.then(|| Self {
            slack: self.slack.hull(other.slack),
            ..self
        })
    }

    /// The offsets from the cell, if it follows `axis` one for one.
    pub fn offsets(self, axis: usize) -> Option<Span> {
        (self.axis == Some(axis) && self.factor == 1 && self.divisor == 1).then_some(self.slack)
    }

    /// The most cells that a box with these lengths can need.
    pub fn length(self, lengths: &[i64]) -> i64 {
        let followed = self
            .axis
            .map_or(0, |axis| self.factor * (lengths[axis] - 1));
        (followed + self.slack.len() - 1) / self.divisor + 1
    }
}

/// What a cell of a stage needs of one body.
#[derive(Clone, Debug)]
pub(crate) struct Need {
    pub reach: Vec<Reach>,
    /// If the body and its readers all advance a row at a time: the earliest row, relative to the
    /// stage's, that any reader's newest row reads.
    oldest_row: Option<i64>,
}

/// By the number of the temporary.
pub(crate) type Needs = BTreeMap<usize, Need>;

impl Need {
    pub fn of_cell(rank: usize) -> Self {
        Self {
            reach: (0..rank).map(Reach::identity).collect(),
            oldest_row: Some(0),
        }
    }

    /// See [`super::Local::history`].
    pub fn history(&self) -> Option<i64> {
        let (rows, rest) = self.reach.split_first()?;
        let apart = !rest.is_empty() && rest.iter().all(|reach| reach.axis != Some(0));
        Some(rows.offsets(0).filter(|_| apart)?.hi - self.oldest_row?)
    }

    /// Widens the needs of the temporaries in `per_tile` by what `body`, needed as `self` says, reads of them.
    pub fn pass_on(
        &self,
        pipeline: &mut Pipeline,
        body: &Body,
        per_tile: &BTreeMap<usize, Formula>,
        needs: &mut Needs,
    ) {
        let mut region = pipeline.region(&body.computed);
        let dag = &mut pipeline.dag;
        for (source, at) in body.reads(dag) {
            let Source::Temporary(number) = source else {
                continue;
            };
            let Some(formula) = per_tile.get(&number) else {
                continue;
            };
            let known = needs.get(&number);
            let own: Vec<Reach> = at.iter().map(|x| Reach::of(dag, &mut region, *x)).collect();
            let mut reach = Vec::new();
            for (axis, own) in own.iter().enumerate() {
                let known = known.map(|known| known.reach[axis]);
                let followed = own
                    .axis
                    .and_then(|followed| own.after(self.reach[followed]));
                let followed =
                    followed.and_then(|new| known.map_or(Some(new), |known| known.union(new)));
                let read = region.range(dag, at[axis]).hull(formula.domain[axis]);
                let whole = known
                    .and_then(|known| known.union(Reach::whole(read)))
                    .unwrap_or(Reach::whole(read));
                reach.push(followed.unwrap_or(whole));
            }
            let newest = self.reach.first().and_then(|rows| rows.offsets(0));
            let offsets = own.first().and_then(|rows| rows.offsets(0));
            let oldest = newest
                .zip(offsets)
                .map(|(newest, offsets)| newest.hi + offsets.lo);
            let oldest_row = known.map_or(oldest, |known| known.oldest_row.min(oldest));
            needs.insert(number, Self { reach, oldest_row });
        }
    }
}

fn gcd(a: i64, b: i64) -> i64 {
    if b == 0 { a } else { gcd(b, a % b) }
}

fn ceiling(a: i64, b: i64) -> i64 {
    a.div_euclid(b) + i64::from(a.rem_euclid(b) != 0)
}
