//! Values that are one number, and the operators that vectors share with them.

use spaces::program::{BinaryOp, Boundary, Element, Type, UnaryOp};

use super::text::{Text, c_type, float_literal, helper, int_literal, operator};
use super::{Id, Node, Printer, Subscripts, Var};

impl Printer<'_> {
    pub(super) fn scalar(&mut self, id: Id) -> Text {
        let ty = self.dag.ty(id);
        match self.dag.node(id).clone() {
            Node::Int(value) => Text::number(int_literal(ty, value)),
            Node::Float(bits) => Text::number(float_literal(ty, f64::from_bits(bits))),
            Node::Var(Var::Step) => Text::atom("t".to_owned()),
            Node::Var(Var::Parameter(place)) => {
                Text::atom(self.dag.parameter_text(place).to_owned())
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
                if self.element(source) == ty.element() {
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
            _ if let Some(text) = self.narrow_operation(id) => text,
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
                None if self.subscripts == Subscripts::PerAxis
                    && self.is_long(id)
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

    fn variable(&self, var: Var) -> Text {
        let name = self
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
