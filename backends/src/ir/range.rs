//! Bounds on integer expressions, and what follows from them inside a region.

use std::collections::HashMap;

use spaces::program::{BinaryOp, Source, TableValues, Type, UnaryOp};

use super::algebra::{holds, is_comparison};
use super::{Dag, Id, Node, Span, Var};

/// A box of cells and a run of steps, with the bounds found so far within them.
pub struct Region {
    cells: Vec<Span>,
    steps: Span,
    known: HashMap<Id, Span>,
}

impl Region {
    pub fn new(cells: &[Span], steps: Span) -> Self {
        Self {
            cells: cells.to_vec(),
            steps,
            known: HashMap::new(),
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
        if let Node::Edge { index, extent, .. } = *dag.node(id) {
            let span = self.range(dag, index);
            let inside = Span::new(0, extent - 1).covers(span);
            return (inside || span.hi < 0 || span.lo >= extent).then_some(inside);
        }
        self.range(dag, id).single().map(|value| value != 0)
    }

    fn bound(&mut self, dag: &mut Dag, id: Id) -> Option<Span> {
        match dag.node(id).clone() {
            Node::Int(value) => Some(Span::point(value)),
            Node::Var(Var::Index(axis)) => self.cells.get(axis).copied(),
            Node::Var(Var::Step) => Some(self.steps),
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

    /// Counters give way to their own limits first, so that `i - k` for `k` up to `i` is never negative.
    fn linear(&mut self, dag: &mut Dag, id: Id) -> Span {
        let (terms, constant) = dag.linear_parts(id);
        let add =
            |sum: Span, &(term, factor): &(Id, i64)| sum.plus(self.range(dag, term).times(factor));
        let loose = terms.iter().fold(Span::point(constant), add);
        let innermost = terms
            .iter()
            .rfind(|term| matches!(dag.node(term.0), Node::Counter { .. }));
        let Some(&(counter, factor)) = innermost else {
            return loose;
        };
        let (_, start, end) = dag.counter_parts(counter);
        if dag.as_int(start).is_some() && dag.as_int(end).is_some() {
            return loose;
        }
        let last = dag.offset(end, -1);
        let [first, last] = [start, last].map(|value| {
            let there = dag.linear(
                dag.ty(id),
                &[(id, 1), (counter, -factor), (value, factor)],
                0,
            );
            self.range(dag, there)
        });
        let (least, most) = if factor > 0 {
            (first, last)
        } else {
            (last, first)
        };
        let lo = least.lo.max(loose.lo);
        Span::new(lo, most.hi.min(loose.hi).max(lo))
    }
}

fn is_index(dag: &Dag, id: Id) -> bool {
    !dag.ty(id).is_float() && !dag.depends(id, Var::Data)
}

fn binary(op: BinaryOp, a: Span, b: Span) -> Option<Span> {
    use BinaryOp::*;
    let apart = a.hi < b.lo || b.hi < a.lo;
    match (op, b.single()) {
        (Mul, _) => Some(a.times(b.lo).hull(a.times(b.hi))),
        (FloorDiv, Some(d @ 1..)) => Some(Span::new(a.lo.div_euclid(d), a.hi.div_euclid(d))),
        (Mod, Some(d @ 1..)) if a.lo.div_euclid(d) == a.hi.div_euclid(d) => {
            Some(Span::new(a.lo.rem_euclid(d), a.hi.rem_euclid(d)))
        }
        (Mod, Some(d @ 1..)) => Some(Span::new(0, d - 1)),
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
