//! Bounds on values of the data. Integers that cannot leave 8 or 16 bits get two or four times the lanes from a compiler.

use std::collections::{BTreeMap, HashMap};

use spaces::program::{BinaryOp, Element, Source, Type, UnaryOp};

use crate::expr::range::binary;
use crate::expr::{Dag, Id, Node, Span};

const NARROW: [Element; 3] = [Element::U8, Element::I16, Element::U16];
const ANY_FLOAT: [f64; 2] = [f64::NEG_INFINITY, f64::INFINITY];

/// The bounds found so far.
#[derive(Default)]
pub struct DataRanges {
    /// What each buffer of integers may hold.
    pub cells: BTreeMap<Source, Span>,
    known: HashMap<Id, Option<Span>>,
}

impl DataRanges {
    /// Of an `I32`. `None` if it is not known, or the value may have wrapped.
    pub fn of(&mut self, dag: &Dag, id: Id) -> Option<Span> {
        if let Some(known) = self.known.get(&id) {
            return *known;
        }
        let range = (dag.ty(id) == Type::I32)
            .then(|| self.bound(dag, id))
            .flatten()
            .filter(|range| stored(Element::I32).covers(*range));
        self.known.insert(id, range);
        range
    }

    /// The least and the greatest that a float can be, unless it is NaN, give or take rounding.
    pub fn of_float(&mut self, dag: &Dag, id: Id, depth: usize) -> [f64; 2] {
        let mut range = |id| match depth {
            0 => ANY_FLOAT,
            _ => self.of_float(dag, id, depth - 1),
        };
        match *dag.node(id) {
            Node::Float(bits) => [f64::from_bits(bits); 2],
            Node::Unary(op, x) if op.rounds() => {
                let [least, most] = range(x);
                [least - 1.0, most + 1.0]
            }
            Node::Binary(op @ (BinaryOp::Min | BinaryOp::Max | BinaryOp::Add), a, b) => {
                let (a, b) = (range(a), range(b));
                [0, 1].map(|side| match op {
                    BinaryOp::Min => a[side].min(b[side]),
                    BinaryOp::Max => a[side].max(b[side]),
                    _ => a[side] + b[side],
                })
            }
            Node::Binary(BinaryOp::Mul, a, b) => {
                let [a, b] = [a, b].map(|x| range(x).map(f64::abs));
                let most = a[0].max(a[1]) * b[0].max(b[1]);
                if most.is_nan() {
                    ANY_FLOAT
                } else {
                    [-most, most]
                }
            }
            Node::Cast(_, x) if dag.ty(x).is_float() => range(x),
            Node::Cast(_, x) => self
                .of(dag, x)
                .map_or(ANY_FLOAT, |span| [span.lo as f64, span.hi as f64]),
            _ => ANY_FLOAT,
        }
    }

    fn bound(&mut self, dag: &Dag, id: Id) -> Option<Span> {
        if let Node::Read { source, .. } = dag.node(id) {
            return self.cells.get(source).copied();
        }
        let mut range = |id| self.of(dag, id);
        match dag.node(id).clone() {
            Node::Int(value) => Some(Span::point(value)),
            Node::Cast(element, _) => Some(stored(element)),
            Node::Linear { terms, constant } => {
                let add = |sum: Span, &(term, factor): &(Id, i64)| {
                    let factor = i32::try_from(factor).ok()?;
                    let sum = sum.plus(range(term)?.times(factor.into()));
                    stored(Element::I32).covers(sum).then_some(sum)
                };
                terms.iter().try_fold(Span::point(constant), add)
            }
            Node::Select {
                then, otherwise, ..
            } => Some(range(then)?.hull(range(otherwise)?)),
            Node::Unary(UnaryOp::Not, _) => Some(Span::BOOLEAN),
            Node::Unary(UnaryOp::Abs, x) => Some(Span::new(0, range(x)?.magnitude())),
            Node::Binary(BinaryOp::Shr, a, b) => {
                let count = dag.as_int(b).filter(|n| (0..32).contains(n))?;
                let a = range(a)?;
                Some(Span::new(a.lo >> count, a.hi >> count))
            }
            Node::Binary(BinaryOp::BitAnd, a, b) => {
                let masks = [a, b].map(|x| range(x).filter(|range| range.lo >= 0));
                Some(Span::new(
                    0,
                    masks.into_iter().flatten().map(|mask| mask.hi).min()?,
                ))
            }
            Node::Binary(op, a, b) => binary(op, range(a)?, range(b)?),
            _ => None,
        }
    }
}

pub fn narrowest(range: Span) -> Option<Element> {
    NARROW.into_iter().find(|x| stored(*x).covers(range))
}

pub fn stored(element: Element) -> Span {
    let range = element.integer_range();
    Span::new(*range.start(), *range.end())
}
