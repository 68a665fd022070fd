//! Footprints: which cells of a producer a box of its consumer's cells needs.

use std::collections::BTreeMap;

use spaces::program::Source;

use super::access::{AffineMap, Part, guarded_index};
use crate::expr::{Dag, Id, Region, Span, Var, hull};
use crate::graph::{Body, Formula, Pipeline};

/// Beyond this a scale is treated as no relation at all, which keeps the arithmetic far from overflow.
const LARGEST_SCALE: i64 = 1 << 24;

/// An [`AffineMap`] of one index, which is what tiles can follow. For a subscript `y` and that index `x`,
/// `divisor * y - factor * x` lies in `slack`.
///
/// A subscript that follows no index has no axis, and lies in `slack` itself.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Footprint {
    pub axis: Option<usize>,
    pub factor: i64,
    pub divisor: i64,
    pub slack: Span,
}

impl Footprint {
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
        let indices = dag.vars(subscript).iter().filter_map(|var| match var {
            Var::Index(axis) => Some(axis + 1),
            _ => None,
        });
        let unguarded =
            |dag: &Dag, part| guarded_index(dag, part).map_or(Part::Unknown, Part::Like);
        let axes = indices.max().unwrap_or(0);
        Self::along_one_axis(&AffineMap::of(dag, region, subscript, axes, &unguarded))
            .unwrap_or_else(|| Self::whole(region.range(dag, subscript)))
    }

    /// The same, if it rises with one index and follows no other.
    fn along_one_axis(map: &AffineMap) -> Option<Self> {
        let mut moving = map
            .factors
            .iter()
            .enumerate()
            .filter(|(_, factor)| **factor != 0);
        let (Some((axis, &factor @ 1..)), None) = (moving.next(), moving.next()) else {
            return None;
        };
        // An offset that may be any `i32` bounds nothing.
        let is_modest =
            factor.max(map.divisor) <= LARGEST_SCALE && map.slack.len() <= i32::MAX.into();
        is_modest.then_some(Self {
            axis: Some(axis),
            factor,
            divisor: map.divisor,
            slack: map.slack,
        })
    }

    /// As a map of the one index that it follows.
    fn map(self) -> AffineMap {
        AffineMap {
            factors: vec![self.factor],
            divisor: self.divisor,
            slack: self.slack,
        }
    }

    /// Relative to what `inner` follows, where `self` follows the subscript that `inner` describes.
    pub fn after(self, inner: Self) -> Option<Self> {
        let composed = Self::along_one_axis(&self.map().after(&[inner.map()], 1))?;
        Some(Self {
            axis: Some(inner.axis?),
            ..composed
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
        self.map()
            .length(&[self.axis.map_or(1, |axis| lengths[axis])])
    }
}

/// What a cell of a stage needs of one body.
#[derive(Clone, Debug)]
pub(crate) struct Need {
    pub reach: Vec<Footprint>,
    /// Around all the reads, wherever the stage's cell is. A body with several results may read
    /// beyond a temporary's domain, for one that it then discards.
    anywhere: Vec<Span>,
    /// If the body and its readers all advance a row at a time: the earliest row, relative to the
    /// stage's, that any reader's newest row reads.
    oldest_row: Option<i64>,
}

/// By the number of the temporary.
pub(crate) type Needs = BTreeMap<usize, Need>;

impl Need {
    pub fn of_cell(rank: usize) -> Self {
        Self {
            reach: (0..rank).map(Footprint::identity).collect(),
            anywhere: Vec::new(),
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
            let own: Vec<Footprint> = at
                .iter()
                .map(|x| Footprint::of(dag, &mut region, *x))
                .collect();
            let ranges = Vec::from_iter(at.iter().map(|x| region.range(dag, *x)));
            let anywhere = hull(
                known.map_or(&formula.domain, |known| &known.anywhere),
                &ranges,
            );
            let mut reach = Vec::new();
            for (axis, own) in own.iter().enumerate() {
                let known = known.map(|known| known.reach[axis]);
                let followed = own
                    .axis
                    .and_then(|followed| own.after(self.reach[followed]));
                let followed =
                    followed.and_then(|new| known.map_or(Some(new), |known| known.union(new)));
                reach.push(followed.unwrap_or(Footprint::whole(anywhere[axis])));
            }
            let newest = self.reach.first().and_then(|rows| rows.offsets(0));
            let offsets = own.first().and_then(|rows| rows.offsets(0));
            let oldest = newest
                .zip(offsets)
                .map(|(newest, offsets)| newest.hi + offsets.lo);
            let oldest_row = known.map_or(oldest, |known| known.oldest_row.min(oldest));
            needs.insert(
                number,
                Self {
                    reach,
                    anywhere,
                    oldest_row,
                },
            );
        }
    }
}
