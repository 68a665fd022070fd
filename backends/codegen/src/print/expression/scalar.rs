//! Values that are one number, and the operators that vectors share with them.

use spaces::program::{BinaryOp, Boundary, Element, Type, UnaryOp};

use super::text::{Text, c_type, float_literal, helper, int_literal, operator};
use super::{Id, Node, Printer, Var};
use crate::analysis::values::{narrowest, stored};
use crate::expr::Span;
use crate::expr::algebra::is_comparison;

impl Printer<'_> {
    pub(super) fn scalar(&mut self, id: Id) -> Text {
        let ty = self.dag.ty(id);
        match self.dag.node(id).clone() {
            Node::Int(value) => Text::number(int_literal(ty, value)),
            Node::Float(bits) => Text::number(float_literal(ty, f64::from_bits(bits))),
            Node::Var(Var::Symbol(place)) => {
                let spelt = (self.spelling.symbol)(&self.dag.symbols()[place].0);
                Text::atom(spelt)
            }
            Node::Var(var) => self.variable(var),
            Node::Counter { number, .. } => self.variable(Var::Counter(number)),
            Node::Linear { .. } if self.may_wrap(id) => {
                // A narrower term is extended by its sign on the way.
                let sum = self.linear(id, |this, term| unsigned(ty, this.text(term)));
                Text::cast(c_type(ty.element()), sum)
            }
            Node::Linear { .. } => self.linear(id, Self::text),
            Node::Read { source, at } => {
                let cell = Text::atom(self.cell(source, &at));
                if self.buffer(source).element == ty.element() {
                    cell
                } else {
                    Text::cast(c_type(ty.element()), cell)
                }
            }
            Node::Select {
                condition,
                then,
                otherwise,
            } => Text::choice(self.text(condition), self.text(then), self.text(otherwise)),
            Node::Cast(element, x)
                if self.dag.ty(x).is_float() && self.fits_32_bits(element, x) =>
            {
                let whole = Text::cast(c_type(Element::I32), self.text(x));
                cast(whole, Type::I32, element, ty)
            }
            _ if let Some(text) = self.narrow_operation(id) => text,
            _ if let Some(text) = self.balanced_test(id) => text,
            // As a `long`, it would cut the compiler's lanes to a few.
            Node::Binary(op, a, b)
                if is_comparison(op)
                    && self.function.vectors.narrows_integers
                    && self.is_index(a) =>
            {
                let operands = vec![Text::cast(c_type(Element::I32), self.text(a)), self.text(b)];
                self.operation(id, operands)
            }
            // C's division is the language's where nothing is negative.
            Node::Binary(op @ (BinaryOp::FloorDiv | BinaryOp::Mod), a, b)
                if self.is_index(id)
                    && self.infix_form(op, b).is_none()
                    && self.dag.as_int(b) > Some(0)
                    && self.index_ranges.range(&mut self.dag, a).lo >= 0 =>
            {
                Text::infix(
                    self.text(a),
                    if op == BinaryOp::Mod { "%" } else { "/" },
                    self.text(b),
                )
            }
            Node::Binary(op @ (BinaryOp::Mul | BinaryOp::Shl), a, b)
                if self.may_wrap(id)
                    && let Some((symbol, _)) = self.infix_form(op, b) =>
            {
                let [a, b] = [a, b].map(|operand| unsigned(ty, self.text(operand)));
                Text::cast(c_type(ty.element()), Text::infix(a, symbol, b))
            }
            node => {
                let operands = node.operands().into_iter().map(|x| self.text(x)).collect();
                self.operation(id, operands)
            }
        }
    }

    /// One operation on operands that are printed already.
    pub(super) fn operation(&self, id: Id, mut operands: Vec<Text>) -> Text {
        let ty = self.dag.ty(id);
        let first = operands.remove(0);
        match (self.dag.node(id), operands.pop()) {
            (Node::Edge { rule, extent, .. }, actual) => {
                let function = match rule {
                    Boundary::Periodic => "tune_wrap",
                    Boundary::Mirror => "tune_reflect",
                    Boundary::Fixed | Boundary::Clamp | Boundary::Zero => "tune_clamp",
                };
                Text::call(
                    function,
                    &[
                        first,
                        actual.unwrap_or_else(|| Text::number(extent.to_string())),
                    ],
                )
            }
            (Node::Unary(UnaryOp::Neg, _), _) => Text::prefix("-", first),
            (Node::Unary(UnaryOp::Not, _), _) => {
                Text::infix(first, "==", Text::number("0".to_owned()))
            }
            (Node::Unary(op, _), _) => Text::call(&helper(op, ty.element()), &[first]),
            (Node::Cast(element, x), _) => cast(first, self.dag.ty(*x), *element, ty),
            (&Node::Binary(op, _, b), Some(second)) => match self.infix_form(op, b) {
                Some((symbol, replacement)) => {
                    Text::infix(first, symbol, replacement.unwrap_or(second))
                }
                None if self.spelling.index == "long"
                    && self.is_index(id)
                    && matches!(op, BinaryOp::Min | BinaryOp::Max) =>
                {
                    Text::call(&helper(op, "i64"), &[first, second])
                }
                None => Text::call(&helper(op, ty.element()), &[first, second]),
            },
            (node, _) => unreachable!("{node:?} has no scalar form"),
        }
    }

    /// The operator for `a op b`, and what stands for `b` if not itself.
    pub(super) fn infix_form(&self, op: BinaryOp, b: Id) -> Option<(&'static str, Option<Text>)> {
        let bits = 8 * self.dag.ty(b).element().bytes() as i64;
        let number = |value: i64| Some(Text::number(value.to_string()));
        match (op, self.dag.as_int(b)) {
            (BinaryOp::Shl, Some(count)) if (0..bits).contains(&count) => Some(("<<", None)),
            (BinaryOp::Shr, Some(count)) if (0..bits).contains(&count) => Some((">>", None)),
            (BinaryOp::FloorDiv, Some(d @ 1..)) if d.count_ones() == 1 => {
                Some((">>", number(d.ilog2().into())))
            }
            (BinaryOp::Mod, Some(d @ 1..)) if d.count_ones() == 1 => Some(("&", number(d - 1))),
            _ => operator(op).map(|symbol| (symbol, None)),
        }
    }

    /// An integer sum, added terms before subtracted ones.
    pub(super) fn linear(&mut self, id: Id, print: impl Fn(&mut Self, Id) -> Text) -> Text {
        let ty = self.dag.ty(id);
        let (mut terms, constant) = self.dag.linear_parts(id);
        terms.sort_by_key(|term| term.1 < 0);
        let mut parts: Vec<(bool, Text)> = Vec::new();
        let signed = |value: i64| {
            let negatable = value < 0 && value != i64::MIN && value != i64::from(i32::MIN);
            (
                negatable,
                Text::number(int_literal(ty, if negatable { -value } else { value })),
            )
        };
        for (term, coefficient) in terms {
            let (negative, factor) = signed(coefficient);
            let term = print(self, term);
            parts.push((
                negative,
                if matches!(coefficient, 1 | -1) {
                    term
                } else {
                    Text::infix(factor, "*", term)
                },
            ));
        }
        if constant != 0 {
            parts.insert(
                if parts[0].0 && constant > 0 {
                    0
                } else {
                    parts.len()
                },
                signed(constant),
            );
        }
        let (negative, first) = parts.remove(0);
        let first = if negative {
            Text::prefix("-", first)
        } else {
            first
        };
        parts.into_iter().fold(first, |sum, (negative, part)| {
            Text::infix(sum, if negative { "-" } else { "+" }, part)
        })
    }

    /// Operations that compilers would do in 32 bits, even on narrow variables.
    fn narrow_operation(&mut self, id: Id) -> Option<Text> {
        if let Node::Binary(op @ (BinaryOp::FloorDiv | BinaryOp::Mod), a, b) = *self.dag.node(id)
            && let Some(element) = self
                .unsigned_dividend(a, b)
                .filter(|_| self.function.vectors.narrows_integers)
        {
            let symbol = if op == BinaryOp::Mod { "%" } else { "/" };
            let quotient = Text::infix(
                Text::cast(c_type(element), self.text(a)),
                symbol,
                self.text(b),
            );
            return Some(if element == Element::U32 {
                Text::cast(c_type(Element::I32), quotient)
            } else {
                quotient
            });
        }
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
            _ => None,
        }
    }

    /// The type in which data that is never negative can be divided by a constant, as C divides.
    fn unsigned_dividend(&mut self, dividend: Id, divisor: Id) -> Option<Element> {
        let range = self
            .data_range(dividend)
            .filter(|_| self.dag.as_int(divisor) > Some(0))?;
        [Element::U16, Element::U32]
            .into_iter()
            .find(|element| stored(*element).covers(range))
    }

    /// A test of indices as a person would write it: `i < j`, where the graph has `i - j <= -1`.
    fn balanced_test(&mut self, id: Id) -> Option<Text> {
        let Node::Binary(op, sum, limit) = *self.dag.node(id) else {
            return None;
        };
        let limit = self.dag.as_int(limit).filter(|limit| {
            limit.unsigned_abs() < 1 << 20 && is_comparison(op) && self.is_index(sum)
        })?;
        let (left, right): (Vec<_>, Vec<_>) = self
            .dag
            .linear_parts(sum)
            .0
            .into_iter()
            .partition(|term| term.1 > 0);
        if right.is_empty() || self.dag.linear_parts(sum).1 != 0 || !self.is_cheap(sum) {
            return None;
        }
        let (op, limit) = match (op, limit) {
            (BinaryOp::Le, ..0) => (BinaryOp::Lt, limit + 1),
            (BinaryOp::Ge, 1..) => (BinaryOp::Gt, limit - 1),
            _ => (op, limit),
        };
        let right = Vec::from_iter(right.into_iter().map(|(term, factor)| (term, -factor)));
        let [left, right] =
            [self.dag.sum(&left, 0), self.dag.sum(&right, limit)].map(|side| self.text(side));
        Some(Text::infix(left, operator(op)?, right))
    }

    fn data_range(&mut self, id: Id) -> Option<Span> {
        self.data_ranges.of(&self.dag, id)
    }

    /// Whether an integer may leave its type. The language lets 32 bits wrap only in values of the data.
    fn may_wrap(&mut self, id: Id) -> bool {
        match self.dag.ty(id) {
            Type::I32 => self.dag.depends(id, Var::Data) && self.data_range(id).is_none(),
            ty => ty == Type::I64,
        }
    }

    fn variable(&self, var: Var) -> Text {
        let name = self
            .code
            .name_of(var)
            .unwrap_or_else(|| unreachable!("{var:?} is used outside its loop"));
        Text::atom(name.to_owned())
    }
}

fn cast(mut value: Text, from: Type, element: Element, to: Type) -> Text {
    if from.is_float() && !element.is_float() && element != Element::I64 {
        // C leaves a float beyond the target's range undefined, where the language wraps.
        value = Text::cast("int64_t", value);
    }
    value = Text::cast(c_type(element), value);
    if element == to.element() {
        value
    } else {
        Text::cast(c_type(to.element()), value)
    }
}

/// C leaves signed overflow undefined, and not every compiler can be told to wrap.
fn unsigned(ty: Type, value: Text) -> Text {
    let element = if ty == Type::I32 {
        Element::U32
    } else {
        Element::U64
    };
    Text::cast(c_type(element), value)
}
