//! Cuts a body's domain into boxes, so that edges and conditions on indices stay out of its inner loops.

use spaces::program::Type;

use crate::expr::{Dag, Id, Node, Region, Span, Var, cells, hull};
use crate::graph::Body;

/// A run of cells is worth code of its own if it is this share of the longest run along its axis.
const MAJOR_SHARE: i64 = 4;
/// Each distinct interior is compiled apart, so there can be only a few.
const MOST_INTERIORS: usize = 3;
/// Beyond this many boxes, no more are cut, and the tests stay in the loops.
const MOST_PIECES: usize = 40;

/// What a box needs.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum PieceKind {
    /// No cell is computed.
    Kept,
    /// Every test that any box could settle is settled. Equal numbers have equal expressions.
    Interior(usize),
    /// Tests remain, but each has one outcome along a whole row.
    Rows,
    /// Tests remain that change from cell to cell.
    Cells,
}

#[derive(Clone, Debug)]
pub struct Piece {
    pub bounds: Vec<Span>,
    pub kind: PieceKind,
}

/// Disjoint boxes that cover the body's domain.
pub fn pieces(dag: &mut Dag, body: &Body, steps: Span) -> Vec<Piece> {
    let results = body.results(dag);
    let mut cutter = Cutter {
        dag,
        steps,
        results,
        found: Piece::kept(body),
        interiors: Vec::new(),
    };
    cutter.cut(&body.computed, 0, true);
    cutter.found
}

/// The smallest box outside which `valid` is known to fail.
pub(crate) fn valid_hull(
    dag: &mut Dag,
    valid: Id,
    domain: &[Span],
    steps: Span,
) -> Option<Vec<Span>> {
    let mut bounds = domain.to_vec();
    let mut fails = |bounds: &[Span]| Region::new(bounds, steps).outcome(dag, valid) == Some(false);
    if fails(&bounds) {
        return None;
    }
    for axis in 0..bounds.len() {
        let Span { lo, hi } = bounds[axis];
        let below = longest(hi - lo, |count| {
            fails(&with(&bounds, axis, Span::new(lo, lo + count - 1)))
        });
        let above = longest(hi - lo - below, |count| {
            fails(&with(&bounds, axis, Span::new(hi - count + 1, hi)))
        });
        bounds[axis] = Span::new(lo + below, hi - above);
    }
    Some(bounds)
}

struct Cutter<'a> {
    dag: &'a mut Dag,
    steps: Span,
    results: Vec<Id>,
    found: Vec<Piece>,
    interiors: Vec<Vec<Id>>,
}

impl Cutter<'_> {
    /// `interior` says whether the axes before `axis` are on major runs.
    fn cut(&mut self, bounds: &[Span], axis: usize, interior: bool) {
        if axis == bounds.len() {
            let kind = if interior {
                self.interior(bounds)
            } else {
                PieceKind::Rows
            };
            return self.found.push(Piece {
                bounds: bounds.to_vec(),
                kind,
            });
        }
        let is_last = axis + 1 == bounds.len();
        if !is_last && !interior || self.found.len() > MOST_PIECES {
            return self.cut(bounds, axis + 1, interior);
        }
        for (span, major) in self.runs(bounds, axis) {
            let bounds = with(bounds, axis, span);
            if is_last && !major {
                self.found.push(Piece {
                    bounds,
                    kind: PieceKind::Cells,
                });
            } else {
                self.cut(&bounds, axis + 1, interior && major);
            }
        }
    }

    fn interior(&mut self, bounds: &[Span]) -> PieceKind {
        let results = self.specialised(bounds);
        let same = (0..self.interiors.len()).find(|number| self.interiors[*number] == results);
        match same {
            Some(number) => PieceKind::Interior(number),
            None if self.interiors.len() == MOST_INTERIORS => PieceKind::Rows,
            None => {
                self.interiors.push(results);
                PieceKind::Interior(self.interiors.len() - 1)
            }
        }
    }

    /// The axis in runs over which no test changes, and whether each is major. Minor neighbours are merged.
    fn runs(&mut self, bounds: &[Span], axis: usize) -> Vec<(Span, bool)> {
        let whole = bounds[axis];
        let mut starts = vec![whole.lo, whole.hi + 1];
        let results = self.specialised(bounds);
        for test in self.dag.reachable(&results) {
            if self.is_test_of(test, axis) {
                starts.extend(self.changes(test, bounds, axis));
            }
        }
        starts.sort();
        starts.dedup();
        let spans: Vec<Span> = starts
            .windows(2)
            .map(|pair| Span::new(pair[0], pair[1] - 1))
            .collect();
        let main = spans
            .iter()
            .copied()
            .max_by_key(|span| span.len())
            .unwrap_or(whole);
        let in_main = self.specialised(&with(bounds, axis, main));
        let mut runs: Vec<(Span, bool)> = Vec::new();
        for span in spans {
            let long = span.len() > 8 && span.len() * MAJOR_SHARE >= main.len();
            let major = span == main
                || long
                || span.len() > 8 && self.specialised(&with(bounds, axis, span)) == in_main;
            match runs.last_mut() {
                Some((previous, false)) if !major => previous.hi = span.hi,
                _ => runs.push((span, major)),
            }
        }
        runs
    }

    fn is_test_of(&self, id: Id, axis: usize) -> bool {
        use spaces::program::BinaryOp::*;
        let is_test = match self.dag.node(id) {
            Node::Binary(op, a, _) => {
                matches!(op, Le | Ge | Eq | Ne) && self.dag.ty(*a) == Type::I32
            }
            node => matches!(node, Node::Edge { .. }),
        };
        is_test && self.dag.depends(id, Var::Index(axis)) && !self.dag.depends(id, Var::Data)
    }

    /// Where the runs around both ends and the middle, over which a test is settled, start and stop.
    fn changes(&mut self, test: Id, bounds: &[Span], axis: usize) -> Vec<i64> {
        let Span { lo, hi } = bounds[axis];
        let mut settled = |span| {
            Region::new(&with(bounds, axis, span), self.steps)
                .outcome(self.dag, test)
                .is_some()
        };
        let mut changes = Vec::new();
        for probe in [lo, lo + (hi - lo) / 2, hi] {
            if settled(Span::point(probe)) {
                let first =
                    probe - longest(probe - lo, |count| settled(Span::new(probe - count, probe)));
                let last =
                    probe + longest(hi - probe, |count| settled(Span::new(first, probe + count)));
                changes.push(Span::new(first, last));
            }
        }
        // A test such as `i % 2 == 0` never settles for long, and cutting for it would gain nothing.
        let worthwhile = changes.iter().any(|run| run.len() * MAJOR_SHARE > hi - lo);
        changes
            .into_iter()
            .filter(|_| worthwhile)
            .flat_map(|run| [run.lo, run.hi + 1])
            .collect()
    }

    fn specialised(&mut self, bounds: &[Span]) -> Vec<Id> {
        Region::new(bounds, self.steps).specialise(self.dag, &self.results)
    }
}

impl Piece {
    /// The boxes around the cells that a body computes.
    pub fn kept(body: &Body) -> Vec<Self> {
        let mut found = Vec::new();
        let mut rest = body.domain.clone();
        for (axis, inner) in body.computed.iter().enumerate() {
            for side in [
                Span::new(rest[axis].lo, inner.lo - 1),
                Span::new(inner.hi + 1, rest[axis].hi),
            ] {
                if side.len() > 0 {
                    found.push(Self {
                        bounds: with(&rest, axis, side),
                        kind: PieceKind::Kept,
                    });
                }
            }
            rest[axis] = *inner;
        }
        found
    }

    /// The box around the pieces that `wanted` picks.
    pub fn around(pieces: &[Self], wanted: impl Fn(PieceKind) -> bool) -> Option<Vec<Span>> {
        let picked = pieces.iter().filter(|piece| wanted(piece.kind));
        picked
            .map(|piece| piece.bounds.clone())
            .reduce(|a, b| hull(&a, &b))
    }

    /// The piece of a kind with the most cells.
    pub fn largest(pieces: &[Self], kind: PieceKind) -> Option<&Self> {
        let picked = pieces.iter().filter(|piece| piece.kind == kind);
        picked.max_by(|a, b| cells(&a.bounds).total_cmp(&cells(&b.bounds)))
    }
}

fn with(bounds: &[Span], axis: usize, span: Span) -> Vec<Span> {
    let mut bounds = bounds.to_vec();
    bounds[axis] = span;
    bounds
}

/// The largest count up to `most` for which `holds`, given that it holds for all smaller ones.
fn longest(most: i64, mut holds: impl FnMut(i64) -> bool) -> i64 {
    let (mut good, mut bad) = (0, most + 1);
    while bad - good > 1 {
        let middle = good + (bad - good) / 2;
        if holds(middle) {
            good = middle
        } else {
            bad = middle
        }
    }
    good
}
