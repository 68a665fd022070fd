//! Values that differ from lane to lane.

use spaces::program::{BinaryOp, Element, Type, UnaryOp};

use super::lanes::{lane_stride, shuffled_load};
use super::text::{Text, helper, operator, vector_type};
use super::{Id, Node, Printer, Var, VectorCall, address};
use crate::expr::Traversal;
use crate::expr::algebra::is_comparison;
use crate::expr::pressure::{load_by_load, result_by_result};
use crate::print::loop_heading;

/// Registers left for weights, and for the operation under way.
const REGISTERS_FOR_CONSTANTS: usize = 3;

impl Printer<'_> {
    /// The name of a vector of `element`, which the file must now define.
    pub fn vector_of(&mut self, element: Element) -> String {
        let mask = if element.bytes() == 8 {
            Element::I64
        } else {
            Element::I32
        };
        self.vector_types
            .extend([(mask, self.lanes), (element, self.lanes)]);
        vector_type(element, self.lanes)
    }

    /// A vector of `from` as one of `to`.
    pub fn converted(&mut self, vector: String, from: Element, to: Element) -> String {
        if from == to {
            return vector;
        }
        // gcc makes one instruction of a widening only if it is written lane by lane, and narrows well only by halves.
        if to.bytes() > from.bytes() {
            let wider = self.vector_of(to);
            return format!("tune_widen_{}({vector}, {wider})", self.lanes);
        }
        let half = match from {
            Element::I64 | Element::U64 if to.bytes() < 4 => Element::U32,
            Element::I32 | Element::U32 if to.bytes() < 2 => Element::U16,
            _ => return format!("tune_convert({vector}, {})", self.vector_of(to)),
        };
        let halved = self.converted(vector, from, half);
        self.converted(halved, half, to)
    }

    /// The vector that starts `by` lanes into `low` and carries on into `high`.
    pub fn window(&mut self, ty: Type, low: &str, high: &str, by: i64) -> String {
        let lanes: Vec<String> = (by..by + self.lanes).map(|lane| lane.to_string()).collect();
        format!(
            "tune_window({}, {low}, {high}, {})",
            self.vector_of(mask_element(ty)),
            lanes.join(", ")
        )
    }

    /// Computes the roots' sums ahead, in another order, if printing them one by one would spill more.
    pub(super) fn relieve_pressure(&mut self, roots: &[Id]) {
        let room = self
            .function
            .vectors
            .registers
            .saturating_sub(REGISTERS_FOR_CONSTANTS);
        let usual = result_by_result(&self.dag, roots);
        let better = match &self.function.vectors.by_weights {
            Some(traversal) => Some(load_by_load(&self.dag, roots, &usual, traversal)),
            None => (usual.pressure > room)
                .then(|| load_by_load(&self.dag, roots, &usual, &Traversal::IN_MEMORY))
                .filter(|other| other.pressure < usual.pressure),
        };
        self.has_registers_to_spare = better.as_ref().unwrap_or(&usual).pressure <= room;
        for id in better.into_iter().flat_map(|order| order.operations) {
            if matches!(
                self.dag.node(id),
                Node::Binary(BinaryOp::Add | BinaryOp::Sub, ..)
            ) {
                let text = self.text(id);
                if !text.is_name() {
                    let name = self.declare_value(id, &text.code);
                    self.bind(id, &name);
                }
            }
        }
    }

    pub(super) fn vector(&mut self, id: Id) -> Text {
        let ty = self.dag.ty(id);
        let vector = self.vector_of(ty.element());
        match self.dag.node(id).clone() {
            Node::Var(_) => {
                let first = self.in_first_lane(id);
                Text::call(&format!("tune_count_{vector}"), &[self.text(first)])
            }
            Node::Linear { .. } => self.linear(id, Self::spread),
            Node::Read { source, at } if lane_stride(self, source, &at) == Some(1) => {
                let stored = self.vector_of(self.buffer(source).element);
                let load = format!("tune_load_{stored}({})", address(self, source, &at));
                let shared = self.uses.get(&id).is_some_and(|uses| *uses > 1);
                let load = if shared && self.has_registers_to_spare {
                    format!("tune_hold({load})")
                } else {
                    load
                };
                Text::atom(self.converted(load, self.buffer(source).element, ty.element()))
            }
            Node::Read { source, at } if let Some(load) = shuffled_load(self, source, &at) => {
                Text::atom(self.converted(load, self.buffer(source).element, ty.element()))
            }
            Node::Read { .. } | Node::Reduce { .. } => self.rerun_in_each_lane(id),
            Node::Select {
                condition,
                then,
                otherwise,
            } if !self.is_vector(condition) => Text::choice(
                self.text(condition),
                self.spread(then),
                self.spread(otherwise),
            ),
            Node::Select {
                condition,
                then,
                otherwise,
            } => {
                let operands = [
                    self.mask(condition, mask_element(ty)),
                    self.spread(then),
                    self.spread(otherwise),
                ];
                Text::call(&format!("tune_select_{vector}"), &operands)
            }
            _ if self.is_test(id) => Text::prefix("-", self.mask(id, Element::I32)),
            Node::Unary(UnaryOp::Neg, x) => Text::prefix("-", self.text(x)),
            Node::Unary(op @ UnaryOp::Abs, x) => Text::call(&helper(op, &vector), &[self.text(x)]),
            Node::Binary(op @ (BinaryOp::Min | BinaryOp::Max), a, b) => {
                Text::call(&helper(op, &vector), &[self.spread(a), self.spread(b)])
            }
            Node::Binary(BinaryOp::Mul, a, b)
                if self.function.vectors.by_weights.is_some() && ty.is_float() =>
            {
                Text::infix(self.factor(a), "*", self.factor(b))
            }
            Node::Binary(op, a, b) if let Some((symbol, replacement)) = self.infix_form(op, b) => {
                Text::infix(
                    self.operand(a),
                    symbol,
                    replacement.unwrap_or_else(|| self.operand(b)),
                )
            }
            Node::Binary(op @ (BinaryOp::FloorDiv | BinaryOp::Mod), a, b)
                if self.dag.as_int(b).is_some_and(|d| d > 0) =>
            {
                Text::call(&helper(op, &vector), &[self.spread(a), self.text(b)])
            }
            Node::Cast(element, x) if element.is_float() || !self.dag.ty(x).is_float() => {
                let value = self.text(x).code;
                let narrowed = self.converted(value, self.dag.ty(x).element(), element);
                Text::atom(self.converted(narrowed, element, ty.element()))
            }
            Node::Cast(element, x) if self.fits_32_bits(element, x) => {
                let value = self.text(x).code;
                let whole = format!("tune_convert({value}, {})", self.vector_of(Element::I32));
                let narrowed = self.converted(whole, Element::I32, element);
                Text::atom(self.converted(narrowed, element, ty.element()))
            }
            node => match VectorCall::of(&node, ty.element(), self.lanes)
                .filter(|_| self.function.vectors.calls_library)
            {
                Some(call) => {
                    let function = call.function();
                    self.vector_calls.insert(call);
                    Text::call(
                        &function,
                        &Vec::from_iter(node.operands().into_iter().map(|x| self.spread(x))),
                    )
                }
                None => self.apply_in_each_lane(id),
            },
        }
    }

    /// A value as a vector, even if it is the same in all lanes.
    pub(super) fn spread(&mut self, id: Id) -> Text {
        let text = self.text(id);
        if self.is_vector(id) {
            return text;
        }
        let vector = self.vector_of(self.dag.ty(id).element());
        Text::call(&format!("tune_spread_{vector}"), &[text])
    }

    pub(super) fn in_first_lane(&mut self, id: Id) -> Id {
        let (lanes, first) = (self.dag.var(Var::Lanes), self.dag.var(Var::FirstLane));
        if self.is_vector(id) {
            self.dag.replace(id, lanes, first)
        } else {
            id
        }
    }

    /// A weight that has several users is loaded where the first is. Compilers would load it for each.
    fn factor(&mut self, id: Id) -> Text {
        if self.is_vector(id) {
            return self.text(id);
        }
        // Read ahead of the loop, so many weights would only be copied to the stack.
        let stays_in_memory = matches!(self.dag.node(id), Node::Read { .. });
        let scalar = |this: &mut Self| {
            if stays_in_memory {
                this.unnamed(id)
            } else {
                this.text(id)
            }
        };
        if self.uses.get(&id).is_none_or(|uses| *uses == 1) {
            return scalar(self);
        }
        if !self.code.innermost().weights.contains_key(&id) {
            let vector = self.vector_of(self.dag.ty(id).element());
            let spread = Text::call(&format!("tune_spread_{vector}"), &[scalar(self)]).code;
            let name = self.declare(&vector, &format!("tune_weight({spread})"));
            self.code.innermost().weights.insert(id, name);
        }
        Text::atom(self.code.innermost().weights[&id].clone())
    }

    /// C spreads a scalar beside a vector by itself, but not a `long` into narrower lanes.
    fn operand(&mut self, id: Id) -> Text {
        let symbolic = self.dag.ty(id).is_float() || self.dag.as_int(id).is_some();
        if symbolic {
            self.text(id)
        } else {
            self.spread(id)
        }
    }

    pub(super) fn is_test(&self, id: Id) -> bool {
        match self.dag.node(id) {
            Node::Binary(op, ..) => {
                is_comparison(*op) || matches!(op, BinaryOp::And | BinaryOp::Or)
            }
            node => matches!(node, Node::Unary(UnaryOp::Not, _)),
        }
    }

    /// A truth value as lanes of `element` with all bits set or none.
    fn mask(&mut self, id: Id, element: Element) -> Text {
        let shared = self.uses.get(&id).is_some_and(|uses| *uses > 1);
        let part = |this: &mut Self, x: Id| {
            // Through its value, a test that is used twice is printed once.
            let through_value =
                this.uses.get(&x).is_some_and(|uses| *uses > 1) && this.dag.depth(x) > 3;
            if through_value {
                this.mask_of_value(x, element)
            } else {
                this.mask(x, element)
            }
        };
        let mask = match *self.dag.node(id) {
            _ if !self.is_vector(id) || !self.is_test(id) => {
                return self.mask_of_value(id, element);
            }
            Node::Unary(_, x) => Text::prefix("~", part(self, x)),
            Node::Binary(BinaryOp::And, a, b) => Text::infix(part(self, a), "&", part(self, b)),
            Node::Binary(BinaryOp::Or, a, b) => Text::infix(part(self, a), "|", part(self, b)),
            Node::Binary(op, a, b) => {
                let natural = mask_element(self.dag.ty(a));
                let test =
                    Text::infix(self.spread(a), operator(op).unwrap_or("!="), self.spread(b));
                let test = Text::cast(&self.vector_of(natural), test).code;
                Text::atom(self.converted(test, natural, element))
            }
            _ => unreachable!("a test is a comparison or a connective"),
        };
        if !shared && mask.code.len() <= super::LONGEST_INLINE {
            return mask;
        }
        let vector = self.vector_of(element);
        Text::atom(self.declare(&vector, &mask.code))
    }

    fn mask_of_value(&mut self, id: Id, element: Element) -> Text {
        let value = self.spread(id).code;
        let value = self.converted(value, Element::I32, element);
        Text::prefix("-", Text::atom(format!("({value})")))
    }

    /// For gathers, and reductions whose length differs between lanes: scalar code, a lane at a time.
    fn rerun_in_each_lane(&mut self, id: Id) -> Text {
        let [lanes, first, lane] =
            [Var::Lanes, Var::FirstLane, Var::Lane].map(|var| self.dag.var(var));
        let here = self.dag.binary(BinaryOp::Add, first, lane);
        let scalar = self.dag.replace(id, lanes, here);
        let along_reductions = std::mem::replace(&mut self.along_reductions, false);
        let filled = self.fill_lanes(id, |this| this.values(&[scalar], false).remove(0));
        self.along_reductions = along_reductions;
        filled
    }

    /// For operations that only scalars have.
    fn apply_in_each_lane(&mut self, id: Id) -> Text {
        let mut operands = Vec::new();
        for operand in self.dag.node(id).operands() {
            let text = self.text(operand);
            operands.push(if self.is_vector(operand) {
                let name = if text.is_name() {
                    text.code
                } else {
                    self.declare_value(operand, &text.code)
                };
                Text::atom(format!("{name}[lane]"))
            } else {
                text
            });
        }
        self.fill_lanes(id, |this| this.operation(id, operands).code)
    }

    /// A loop over `lane`.
    pub(super) fn each_lane(&mut self, body: impl FnOnce(&mut Self)) {
        self.code.open_loop(Var::Lane, "lane");
        body(self);
        self.code.close_under(&loop_heading(
            "lane",
            Some(("long", "0")),
            &self.lanes.to_string(),
            1,
            1,
        ));
    }

    fn fill_lanes(&mut self, id: Id, lane_value: impl FnOnce(&mut Self) -> String) -> Text {
        let (vector, name) = (self.type_of(id), self.fresh("v"));
        self.code.define(&vector, &name, "{0}");
        self.each_lane(|this| {
            let value = lane_value(this);
            this.code.assign(&format!("{name}[lane]"), &value);
        });
        Text::atom(name)
    }
}

fn mask_element(ty: Type) -> Element {
    if ty.element().bytes() == 8 {
        Element::I64
    } else {
        Element::I32
    }
}
