//! Bounds on integer expressions, and what follows from them inside a region.

use std::collections::HashMap;

use spaces::program::{BinaryOp, Source, TableValues, Type, UnaryOp};

use super::algebra::{holds, is_comparison};
use super::{Corners, Dag, Id, Node, Span, Var};

/// A box of cells and a run of steps, with the bounds found so far within them.
pub struct Region {
    cells: Vec<Span>,
    /// Where the box is within `cells`, if sizes decide that. Otherwise empty.
    corners: Corners,
    steps: Span,
    known: HashMap<Id, Span>,
}

impl Region {
    pub fn new(cells: &[Span], steps: Span) -> Self {
        Self {
            cells: cells.to_vec(),
            corners: Vec::new(),
            steps,
            known: HashMap::new(),
        }
    }

    /// For expressions of the sizes alone.
    pub fn of_sizes() -> Self {
        Self::new(&[], Span::point(0))
    }

    /// The part of a new region between these corners, if there are any.
    pub fn within(self, corners: Option<&Corners>) -> Self {
        Self {
            corners: corners.cloned().unwrap_or_default(),
            ..self
        }
    }

    /// Every value that the integer `id` takes here, and perhaps more.
    pub fn range(&mut self, dag: &mut Dag, id: Id) -> Span {
        if let Some(span) = self.known.get(&id) {
            return *span;
        }
        let whole = match dag.ty(id) {
            Type::I32 => Span::new(i32::MIN.into(), i32::MAX.into()),
            _ => Span::ALL,
        };
        // Beyond the type's range the value has wrapped, and could be anything.
        let fits = |span: &Span| whole.covers(*span) && span.magnitude() < i64::MAX;
        let span = self.bound(dag, id).filter(fits).unwrap_or(whole);
        self.known.insert(id, span);
        span
    }

    /// The roots without the tests, and the boundary rules, whose outcome is the same throughout.
    pub fn specialise(&mut self, dag: &mut Dag, roots: &[Id]) -> Vec<Id> {
        dag.rewrite(roots, |dag, _, id| match dag.node(id).clone() {
            Node::Edge { index, .. } if self.outcome(dag, id) == Some(true) => index,
            Node::Binary(op, ..) if is_comparison(op) => self
                .outcome(dag, id)
                .map_or(id, |holds| dag.int(holds.into())),
            Node::Binary(op @ (BinaryOp::Min | BinaryOp::Max), a, b) if is_index(dag, id) => {
                let (x, y) = (self.range(dag, a), self.range(dag, b));
                match (x.hi <= y.lo, y.hi <= x.lo, op == BinaryOp::Min) {
                    (true, _, true) | (_, true, false) => a,
                    (true, _, false) | (_, true, true) => b,
                    _ => id,
                }
            }
            _ => id,
        })
    }

    /// Whether a test holds, or a boundary rule's index is inside, if that is so or not so throughout.
    pub fn outcome(&mut self, dag: &mut Dag, id: Id) -> Option<bool> {
        if let Node::Edge {
            index,
            extent,
            actual,
            ..
        } = *dag.node(id)
        {
            let span = self.range(dag, index);
            let past_the_end = match actual {
                Some(actual) if dag.ty(index) == Type::I32 => {
                    let difference = dag.binary(BinaryOp::Sub, index, actual);
                    self.range(dag, difference)
                }
                Some(actual) => span.plus(self.range(dag, actual).times(-1)),
                None => span.plus(Span::point(-extent)),
            };
            let inside = span.lo >= 0 && past_the_end.hi < 0;
            return (inside || span.hi < 0 || past_the_end.lo >= 0).then_some(inside);
        }
        self.range(dag, id).single().map(|value| value != 0)
    }

    fn bound(&mut self, dag: &mut Dag, id: Id) -> Option<Span> {
        match dag.node(id).clone() {
            Node::Int(value) => Some(Span::point(value)),
            Node::Var(Var::Index(axis)) => {
                let span = *self.cells.get(axis)?;
                let Some(&(first, last)) = self.corners.get(axis) else {
                    return Some(span);
                };
                let lo = self.range(dag, first).lo.clamp(span.lo, span.hi);
                Some(Span::new(lo, self.range(dag, last).hi.clamp(lo, span.hi)))
            }
            Node::Var(Var::Step) => Some(self.steps),
            Node::Var(Var::Symbol(place)) => Some(dag.symbols()[place].1),
            Node::Counter { start, end, .. } => {
                let lo = self.range(dag, start).lo;
                Some(Span::new(
                    lo,
                    self.range(dag, end).hi.saturating_sub(1).max(lo),
                ))
            }
            Node::Linear { .. } => Some(self.linear(dag, id)),
            Node::Edge { extent, .. } => Some(Span::new(0, extent - 1)),
            Node::Read {
                source: Source::Table(table),
                ..
            } => match &dag.table(table).values {
                TableValues::Int(values) => {
                    values.iter().map(|x| Span::point(*x)).reduce(Span::hull)
                }
                TableValues::Float(_) => None,
            },
            Node::Unary(UnaryOp::Not, x) => Some(self.range(dag, x).times(-1).plus(Span::point(1))),
            Node::Unary(UnaryOp::Abs, x) => {
                let x = self.range(dag, x);
                Some(Span::new(
                    x.lo.max(x.hi.saturating_neg()).max(0),
                    x.magnitude(),
                ))
            }
            Node::Binary(op, a, _) if is_comparison(op) && dag.ty(a).is_float() => {
                Some(Span::BOOLEAN)
            }
            Node::Binary(op, a, b) => binary(op, self.range(dag, a), self.range(dag, b)),
            Node::Cast(element, x) if !dag.ty(x).is_float() && element == dag.ty(id).element() => {
                Some(self.range(dag, x))
            }
            Node::Select {
                condition,
                then,
                otherwise,
            } => Some(match self.range(dag, condition).single() {
                Some(0) => self.range(dag, otherwise),
                Some(_) => self.range(dag, then),
                None => self.range(dag, then).hull(self.range(dag, otherwise)),
            }),
            _ => None,
        }
    }

    /// Terms give way to their own limits one by one, so that `i - k` for `k` up to `i` is never negative.
    fn linear(&mut self, dag: &mut Dag, id: Id) -> Span {
        let (terms, constant) = dag.linear_parts(id);
        let add =
            |sum: Span, &(term, factor): &(Id, i64)| sum.plus(self.range(dag, term).times(factor));
        let loose = terms.iter().fold(Span::point(constant), add);
        let has_sizes = dag.vars(id).iter().any(|var| dag.size(*var).is_some());
        // Counters come first, the innermost of all, since their limits may hold the others.
        let precedence = |(term, _): &(Id, i64)| match dag.node(*term) {
            Node::Counter { .. } => Some(2),
            Node::Var(Var::Index(_)) => has_sizes.then_some(1),
            _ => has_sizes.then_some(0),
        };
        let mut ranked: Vec<_> = terms
            .iter()
            .filter_map(|term| Some((precedence(term)?, *term)))
            .collect();
        ranked.sort();
        let mut tighter = ranked.into_iter().rev();
        let Some(tight) = tighter.find_map(|(_, term)| self.without_term(dag, id, term)) else {
            return loose;
        };
        let lo = tight.lo.max(loose.lo);
        Span::new(lo, tight.hi.min(loose.hi).max(lo))
    }

    /// The range of a sum once one term has given way to what bounds it, if anything but constants does.
    fn without_term(&mut self, dag: &mut Dag, sum: Id, (term, factor): (Id, i64)) -> Option<Span> {
        let with = |this: &mut Self, dag: &mut Dag, value: Id, times: i64| {
            let there = dag.linear(dag.ty(sum), &[(sum, 1), (term, -factor), (value, times)], 0);
            this.range(dag, there)
        };
        match *dag.node(term) {
            Node::Binary(op @ (BinaryOp::Min | BinaryOp::Max), a, b) => {
                let [a, b] = [a, b].map(|value| with(self, dag, value, factor));
                binary(
                    if (op == BinaryOp::Min) == (factor > 0) {
                        BinaryOp::Min
                    } else {
                        BinaryOp::Max
                    },
                    a,
                    b,
                )
            }
            Node::Binary(BinaryOp::FloorDiv, x, divisor) => {
                let divisor = dag.as_int(divisor).filter(|d| *d > 0 && factor % d == 0)?;
                let dropped = Span::new(1 - divisor, 0).times(factor / divisor);
                Some(with(self, dag, x, factor / divisor).plus(dropped))
            }
            _ => {
                let (first, last) = self.own_limits(dag, term)?;
                if dag.as_int(first).and(dag.as_int(last)).is_some() {
                    return None;
                }
                let [first, last] = [first, last].map(|value| with(self, dag, value, factor));
                Some(if factor > 0 {
                    Span::new(first.lo, last.hi)
                } else {
                    Span::new(last.lo, first.hi)
                })
            }
        }
    }

    /// The first and the last value of something that runs between two expressions.
    pub(crate) fn own_limits(&mut self, dag: &mut Dag, id: Id) -> Option<(Id, Id)> {
        match *dag.node(id) {
            Node::Counter { start, end, .. } => Some((start, dag.offset(end, -1))),
            Node::Var(Var::Index(axis)) => self.corners.get(axis).copied(),
            Node::Edge { actual, .. } => Some(dag.axis(actual?)),
            Node::Binary(BinaryOp::Mod, _, divisor)
                if dag.ty(id) == Type::I32 && dag.as_int(divisor).is_none() =>
            {
                (self.range(dag, divisor).lo > 0).then(|| dag.axis(divisor))
            }
            _ => None,
        }
    }
}

fn is_index(dag: &Dag, id: Id) -> bool {
    !dag.ty(id).is_float() && !dag.depends(id, Var::Data)
}

pub(crate) fn binary(op: BinaryOp, a: Span, b: Span) -> Option<Span> {
    use BinaryOp::*;
    let apart = a.hi < b.lo || b.hi < a.lo;
    match (op, b.single()) {
        (Mul, _) => Some(a.times(b.lo).hull(a.times(b.hi))),
        (FloorDiv, Some(d @ 1..)) => Some(Span::new(a.lo.div_euclid(d), a.hi.div_euclid(d))),
        (Mod, Some(d @ 1..)) if a.lo.div_euclid(d) == a.hi.div_euclid(d) => {
            Some(Span::new(a.lo.rem_euclid(d), a.hi.rem_euclid(d)))
        }
        (Mod, _) if b.lo > 0 => Some(Span::new(0, b.hi - 1)),
        (FloorDiv, _) => Some(Span::new(-a.magnitude(), a.magnitude())),
        (Mod, _) => Some(Span::new(-b.magnitude(), b.magnitude())),
        (Min | And, _) => Some(Span::new(a.lo.min(b.lo), a.hi.min(b.hi))),
        (Max | Or, _) => Some(Span::new(a.lo.max(b.lo), a.hi.max(b.hi))),
        (Eq | Ne, _) if apart => Some(Span::point((op == Ne).into())),
        (Eq | Ne, Some(_)) if a == b => Some(Span::point((op == Eq).into())),
        (Eq | Ne, _) => Some(Span::BOOLEAN),
        (Lt | Le | Gt | Ge, _) => {
            let outcome = |x: i64, y: i64| Span::point(holds(op, x.cmp(&y)).into());
            Some(outcome(a.lo, b.hi).hull(outcome(a.hi, b.lo)))
        }
        _ => None,
    }
}
