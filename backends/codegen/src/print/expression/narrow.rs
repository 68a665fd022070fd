//! Integers that cannot leave 8 or 16 bits. Declared so, they get two or four times the lanes from a compiler.

use std::collections::HashMap;

use spaces::program::{BinaryOp, Element, Type, UnaryOp};

use crate::expr::range::binary;
use crate::expr::{Dag, Id, Node, Span};
use crate::ir::Function;

const NARROW: [Element; 3] = [Element::U8, Element::I16, Element::U16];

/// The bounds found so far.
#[derive(Default)]
pub struct DataRanges(HashMap<Id, Option<Span>>);

impl DataRanges {
    /// From the types of the arrays alone. `None` if it is not known, or the value may have wrapped.
    pub fn of(&mut self, function: &Function, dag: &Dag, id: Id) -> Option<Span> {
        if let Some(known) = self.0.get(&id) {
            return *known;
        }
        let range = (dag.ty(id) == Type::I32)
            .then(|| self.bound(function, dag, id))
            .flatten()
            .filter(|range| stored(Element::I32).covers(*range));
        self.0.insert(id, range);
        range
    }

    fn bound(&mut self, function: &Function, dag: &Dag, id: Id) -> Option<Span> {
        let mut range = |id| self.of(function, dag, id);
        match dag.node(id).clone() {
            Node::Int(value) => Some(Span::point(value)),
            Node::Read { source, .. } => Some(stored(function.buffers[&source].element)),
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
