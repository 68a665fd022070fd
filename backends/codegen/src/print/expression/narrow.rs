//! Integers that cannot leave 8 or 16 bits. Declared so, they get two or four times the lanes from a compiler.

use spaces::program::{BinaryOp, Element, Type, UnaryOp};

use super::text::{Text, helper};
use super::{Id, Node, Printer, Var};
use crate::expr::Span;
use crate::expr::range::binary;

const NARROW: [Element; 3] = [Element::U8, Element::I16, Element::U16];

impl Printer<'_> {
    /// Has scalar integers declared with the narrowest type that holds them, whatever the data.
    pub fn narrow_integers(&mut self) {
        self.narrows_integers = true;
    }

    /// The type for a value of the data, if one of fewer than 32 bits serves.
    pub(super) fn narrow_type(&mut self, id: Id) -> Option<Element> {
        let is_data =
            self.narrows_integers && self.dag.depends(id, Var::Data) && !self.is_vector(id);
        is_data.then(|| narrowest(self.data_range(id)?))?
    }

    /// Whether an integer may leave its type. The language lets 32 bits wrap only in values of the data.
    pub(super) fn may_wrap(&mut self, id: Id) -> bool {
        match self.dag.ty(id) {
            Type::I32 => self.dag.depends(id, Var::Data) && self.data_range(id).is_none(),
            ty => ty == Type::I64,
        }
    }

    /// Compilers keep a sum narrow only if a variable holds it.
    pub(super) fn is_narrow_sum(&mut self, id: Id) -> bool {
        matches!(self.dag.node(id), Node::Linear { .. }) && self.narrow_type(id).is_some()
    }

    /// Operations that compilers would do in 32 bits, even on narrow variables.
    pub(super) fn narrow_operation(&mut self, id: Id) -> Option<Text> {
        self.narrow_type(id)?;
        match self.dag.node(id).clone() {
            Node::Binary(op @ (BinaryOp::Min | BinaryOp::Max), a, b) => {
                let element = narrowest(self.data_range(a)?.hull(self.data_range(b)?))?;
                Some(Text::call(
                    &helper(op, element),
                    &[self.text(a), self.text(b)],
                ))
            }
            Node::Unary(op @ UnaryOp::Abs, x)
                if self.data_range(x)?.magnitude() <= i16::MAX.into() =>
            {
                Some(Text::call(&helper(op, Element::I16), &[self.text(x)]))
            }
            // C's division is the language's where nothing is negative.
            Node::Binary(op @ (BinaryOp::FloorDiv | BinaryOp::Mod), a, b)
                if self.dag.as_int(b)? > 0 && stored(Element::U16).covers(self.data_range(a)?) =>
            {
                let symbol = if op == BinaryOp::Mod { "%" } else { "/" };
                Some(Text::infix(
                    Text::cast("uint16_t", self.text(a)),
                    symbol,
                    self.text(b),
                ))
            }
            _ => None,
        }
    }

    /// From the types of the arrays alone. `None` if it is not known, or the value may have wrapped.
    fn data_range(&mut self, id: Id) -> Option<Span> {
        if let Some(known) = self.data_ranges.get(&id) {
            return *known;
        }
        let range = (self.dag.ty(id) == Type::I32)
            .then(|| self.bound(id))
            .flatten()
            .filter(|range| stored(Element::I32).covers(*range));
        self.data_ranges.insert(id, range);
        range
    }

    fn bound(&mut self, id: Id) -> Option<Span> {
        match self.dag.node(id).clone() {
            Node::Int(value) => Some(Span::point(value)),
            Node::Read { source, .. } => Some(stored(self.element(source))),
            Node::Cast(element, _) => Some(stored(element)),
            Node::Linear { terms, constant } => {
                let add = |sum: Span, &(term, factor): &(Id, i64)| {
                    let factor = i32::try_from(factor).ok()?;
                    let sum = sum.plus(self.data_range(term)?.times(factor.into()));
                    stored(Element::I32).covers(sum).then_some(sum)
                };
                terms.iter().try_fold(Span::point(constant), add)
            }
            Node::Select {
                then, otherwise, ..
            } => Some(self.data_range(then)?.hull(self.data_range(otherwise)?)),
            Node::Unary(UnaryOp::Not, _) => Some(Span::BOOLEAN),
            Node::Unary(UnaryOp::Abs, x) => Some(Span::new(0, self.data_range(x)?.magnitude())),
            Node::Binary(BinaryOp::Shr, a, b) => {
                let count = self.dag.as_int(b).filter(|n| (0..32).contains(n))?;
                let a = self.data_range(a)?;
                Some(Span::new(a.lo >> count, a.hi >> count))
            }
            Node::Binary(BinaryOp::BitAnd, a, b) => {
                let masks = [a, b].map(|x| self.data_range(x).filter(|range| range.lo >= 0));
                Some(Span::new(
                    0,
                    masks.into_iter().flatten().map(|mask| mask.hi).min()?,
                ))
            }
            Node::Binary(op, a, b) => binary(op, self.data_range(a)?, self.data_range(b)?),
            _ => None,
        }
    }
}

fn narrowest(range: Span) -> Option<Element> {
    NARROW.into_iter().find(|x| stored(*x).covers(range))
}

fn stored(element: Element) -> Span {
    let range = element.integer_range();
    Span::new(*range.start(), *range.end())
}
