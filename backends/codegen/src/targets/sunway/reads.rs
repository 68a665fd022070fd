//! A loop body's reads, gathered into the boxes that DMA can fetch.

use spaces::program::{BinaryOp, Boundary, Program, Role, Source};

use crate::analysis::access::{AffineMap, Part};
use crate::expr::{Dag, Id, Node, Region, Span, Var};
use crate::graph::Body;

/// Reads with more cells than this between them get a box each.
const WIDEST_GAP: i64 = 32;

/// Reads of one source that keep pace with each other.
#[derive(Clone, Debug)]
pub struct Reads {
    pub source: Source,
    /// Each read, with its subscripts in a buffer, where most boundary rules are not needed.
    pub members: Vec<(Id, Vec<Id>)>,
    /// For each axis of the source. `None` where the cells depend on data or on `t`.
    pub maps: Option<Vec<AffineMap>>,
    /// For each axis of the source, whether the box may pass the edge, and then holds the cells from the other side.
    pub wraps: Vec<bool>,
    /// For each axis of the reader, whether moving once around a torus moves these reads once around too.
    pub turns_along: Vec<bool>,
    /// Whether it is only the old value of a cell that is not computed.
    pub is_kept: bool,
}

/// Works out the reads of one body.
pub struct Reader<'a> {
    pub dag: &'a mut Dag,
    pub program: &'a Program,
    pub body: &'a Body,
    pub region: Region,
    /// A counter that runs along one more axis, and where it starts.
    pub chunked: Option<(Id, AffineMap)>,
}

impl Reader<'_> {
    /// Those below `roots`, and then `kept`.
    pub fn gather(&mut self, roots: &[Id], kept: Option<Id>) -> Vec<Reads> {
        let mut ids = self.dag.reachable(roots);
        ids.retain(|id| matches!(self.dag.node(*id), Node::Read { .. }));
        let kept = kept.filter(|kept| !ids.contains(kept));
        let mut found: Vec<Reads> = Vec::new();
        for id in ids {
            let one = self.read(id);
            let alike = |known: &&mut Reads| {
                (known.source, &known.turns_along) == (one.source, &one.turns_along)
                    && known
                        .maps
                        .as_deref()
                        .zip(one.maps.as_deref())
                        .is_some_and(|(a, b)| are_near(a, b))
            };
            match found.iter_mut().find(alike) {
                Some(known) => known.absorb(one),
                None => found.push(one),
            }
        }
        found.extend(kept.map(|kept| Reads {
            is_kept: true,
            ..self.read(kept)
        }));
        found
    }

    /// The body's own, and one for the terms of a reduction.
    fn axes(&self) -> usize {
        self.body.rank() + 1
    }

    fn read(&mut self, id: Id) -> Reads {
        let Node::Read { source, at } = self.dag.node(id).clone() else {
            unreachable!("the caller matched a read");
        };
        let varies = |x: &Id| self.dag.depends(*x, Var::Data) || self.dag.depends(*x, Var::Step);
        let is_regular = !at.iter().any(varies);
        let (mut maps, mut bare, mut wraps) = (Vec::new(), Vec::new(), Vec::new());
        let mut turns_along = vec![true; self.body.rank()];
        for (axis, subscript) in at.iter().enumerate() {
            let (map, inner) = self.subscript(*subscript);
            let is_periodic = matches!(
                self.dag.node(*subscript),
                Node::Edge {
                    rule: Boundary::Periodic,
                    ..
                }
            );
            wraps.push(is_periodic && inner != *subscript);
            let is_shifted = self.is_shifted_index(source, axis, inner, &map);
            for (index, turns) in turns_along.iter_mut().enumerate() {
                *turns &=
                    !self.dag.depends(inner, Var::Index(index)) || index == axis && is_shifted;
            }
            maps.push(self.placed(map, axis, at.len()));
            bare.push(inner);
        }
        if at.is_empty() {
            maps.push(AffineMap::fixed(Span::point(0), self.axes()));
            wraps.push(false);
        }
        let is_regular = is_regular && maps.iter().all(AffineMap::is_moderate);
        Reads {
            source,
            members: vec![(id, bare)],
            maps: is_regular.then_some(maps),
            wraps,
            turns_along: turns_along
                .into_iter()
                .map(|turns| turns && is_regular)
                .collect(),
            is_kept: false,
        }
    }

    /// How a subscript follows the cell, and what is left of it in a buffer that has room for any.
    fn subscript(&mut self, id: Id) -> (AffineMap, Id) {
        let Node::Edge {
            rule,
            index,
            extent,
            ..
        } = *self.dag.node(id)
        else {
            return (self.map(id), id);
        };
        let (map, range) = (self.map(index), self.region.range(self.dag, index));
        let (below, above) = (
            range.lo.min(0).saturating_neg(),
            range.hi.saturating_sub(extent - 1).max(0),
        );
        let overshoot = Span::new(-above, below);
        match rule {
            Boundary::Periodic | Boundary::Mirror if map.is_fixed() => {
                (self.fixed(Span::new(0, extent - 1)), id)
            }
            _ if map.is_fixed() => {
                let [lo, hi] = [range.lo, range.hi].map(|end| end.clamp(0, extent - 1));
                (self.fixed(Span::new(lo, hi)), id)
            }
            Boundary::Fixed | Boundary::Zero | Boundary::Periodic => (map, index),
            Boundary::Clamp => (map.widened(overshoot), id),
            Boundary::Mirror => (map.widened(overshoot.times(2)), id),
        }
    }

    fn map(&mut self, id: Id) -> AffineMap {
        let (axes, chunked) = (self.axes(), &self.chunked);
        let known = |_: &Dag, part| match chunked {
            Some((counter, map)) if *counter == part => Part::Map(map.clone()),
            _ => Part::Unknown,
        };
        AffineMap::of(self.dag, &mut self.region, id, axes, &known)
    }

    /// Where a counter that starts at `start` is, if the extra axis counts from there, provided
    /// that the cell says exactly where that is.
    pub fn counted_from(&mut self, start: Id) -> Option<AffineMap> {
        let start =
            Some(self.map(start)).filter(|start| start.divisor == 1 && start.slack.len() == 1)?;
        Some(start.plus(1, &AffineMap::index(self.body.rank(), self.axes())))
    }

    fn fixed(&self, span: Span) -> AffineMap {
        AffineMap::fixed(span, self.axes())
    }

    /// A recording of a slice has the field's axes, one cell thick, and so can share the field's tiles.
    fn placed(&self, map: AffineMap, axis: usize, rank: usize) -> AffineMap {
        let is_recording = matches!(self.body.outputs[0].target, Source::Array { array, .. }
            if matches!(self.program.arrays[array].role, Role::Recording { .. }));
        let own = self.body.domain.get(axis).and_then(|span| span.single());
        match own.filter(|_| is_recording && rank == self.body.rank() && map.is_fixed()) {
            Some(own) => {
                AffineMap::index(axis, self.axes()).widened(map.slack.plus(Span::point(-own)))
            }
            None => map,
        }
    }

    /// Whether a subscript is the index of its own axis, plus something that this index does not change.
    fn is_shifted_index(
        &mut self,
        source: Source,
        axis: usize,
        subscript: Id,
        map: &AffineMap,
    ) -> bool {
        if axis >= self.body.rank() || !map.is_along(axis) {
            return false;
        }
        let index = self.dag.var(Var::Index(axis));
        let offset = self.dag.binary(BinaryOp::Sub, subscript, index);
        !self.dag.depends(offset, Var::Index(axis)) && !matches!(source, Source::Table(_))
    }
}

impl Reads {
    /// Whether they turn along on every axis on which their reader `wraps`.
    pub fn turn_with(&self, wraps: &[bool]) -> bool {
        self.turns_along
            .iter()
            .zip(wraps)
            .all(|(turns, wraps)| *turns || !wraps)
    }

    fn absorb(&mut self, other: Self) {
        self.members.extend(other.members);
        self.wraps
            .iter_mut()
            .zip(other.wraps)
            .for_each(|(own, other)| *own |= other);
        for (own, other) in self
            .maps
            .iter_mut()
            .flatten()
            .zip(other.maps.iter().flatten())
        {
            own.slack = own.slack.hull(other.slack);
        }
    }
}

/// Whether one box can serve for two without much waste.
pub fn are_near(a: &[AffineMap], b: &[AffineMap]) -> bool {
    a.iter().zip(b).all(|(a, b)| {
        let gap = a.slack.hull(b.slack).len() - a.slack.len() - b.slack.len();
        a.keeps_pace_with(b) && gap <= WIDEST_GAP * a.divisor
    })
}
