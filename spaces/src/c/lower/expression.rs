//! C's expressions. Their effects become statements, and their values stay expressions.

use super::arithmetic::comparison;
use super::state::Base;
use super::value::{Pointer, Value};
use super::{Symbol, Translator};
use crate::c::syntax::{Action, Form, Node, Statement};
use crate::c::types::{Type, common};
use crate::error::Result;
use crate::limits;
use crate::lowering::build::{self, int};
use crate::lowering::numbers::Number;
use crate::lowering::ranges::Linear;
use crate::lowering::tidy;
use crate::program::loops::Block;
use crate::program::{BinaryOp, Element, Expr};

impl Translator<'_> {
    pub(super) fn value(&mut self, node: &Node) -> Result<Value> {
        self.enter(node.at, |this| {
            let mut value = this.evaluate(node)?;
            for expr in value.expressions() {
                // Half the limit leaves room for what one operator adds.
                if build::height(expr) > limits::HEIGHT / 2 {
                    *expr = this.save("part", expr.clone());
                }
            }
            Ok(value)
        })
    }

    /// Translates an expression whose value is not used.
    pub(super) fn effect(&mut self, node: &Node) -> Result<()> {
        self.enter(node.at, |this| match &node.form {
            Form::Assign(operator, target, value) => {
                this.assignment(*operator, target, value, false).map(drop)
            }
            Form::Binary(",", a, b) => this.effect(a).and_then(|()| this.effect(b)),
            _ => this.evaluate(node).map(drop),
        })
    }

    /// From left to right, each guarded against the effects of those after it.
    pub(super) fn values(&mut self, nodes: &[&Node]) -> Result<Vec<Value>> {
        let mut values = Vec::new();
        for node in nodes {
            values.push((self.value(node)?, self.out.len()));
        }
        values
            .iter_mut()
            .rev()
            .for_each(|(value, length)| self.keep(value, *length));
        Ok(values.into_iter().map(|it| it.0).collect())
    }

    fn pair(&mut self, a: &Node, b: &Node) -> Result<(Value, Value)> {
        let (mut a, length) = (self.value(a)?, self.out.len());
        let b = self.value(b)?;
        self.keep(&mut a, length);
        Ok((a, b))
    }

    pub(super) fn as_number(&self, value: Value) -> Result<Number> {
        match value {
            Value::Number(number) => Ok(number),
            _ => Err(self.error("a number is needed here")),
        }
    }

    pub(super) fn as_integer(&self, value: Value) -> Result<Expr> {
        match value {
            Value::Number(number) if !number.element.is_float() => Ok(number.expr),
            _ => Err(self.error("an integer is needed here")),
        }
    }

    pub(super) fn as_pointer(&self, value: Value) -> Result<Pointer> {
        match value {
            Value::Pointer(pointer) => Ok(pointer),
            _ => Err(self.error("a pointer or an array is needed here")),
        }
    }

    /// The value of an integer that must follow from the sizes. `what` names it.
    pub(super) fn constant(&mut self, node: &Node, what: &str) -> Result<i64> {
        let value = self.value(node)?;
        self.enter(node.at, |this| {
            this.as_integer(value)?.as_int().ok_or_else(|| {
                this.error(format!(
                    "{what} must follow from the sizes, and this one varies"
                ))
            })
        })
    }

    pub(super) fn condition(&mut self, node: &Node) -> Result<Expr> {
        let value = self.value(node)?;
        self.truth(value)
    }

    pub(super) fn truth(&mut self, value: Value) -> Result<Expr> {
        match value {
            Value::Pointer(pointer)
                if !pointer.bases.is_empty() && !pointer.bases.contains(&Base::Null) =>
            {
                Ok(int(1))
            }
            Value::Pointer(pointer) => self.base(&pointer).map(|_| int(0)),
            other => Ok(self.ranges().truth(self.as_number(other)?)),
        }
    }

    /// A value that has no address is given one.
    pub(super) fn address(&mut self, node: &Node) -> Result<Pointer> {
        self.enter(node.at, |this| match &node.form {
            Form::Name(name) if let Symbol::Object(pointer) = this.look_up(name)? => Ok(pointer),
            Form::Unary("*", pointer) => this.value(pointer).and_then(|it| this.as_pointer(it)),
            Form::Index(a, b) => {
                let (a, b) = this.pair(a, b)?;
                this.operate("+", a, b).and_then(|it| this.as_pointer(it))
            }
            Form::Member(whole, name) => {
                let whole = this.address(whole)?;
                let found = match &whole.to {
                    Type::Struct(record) => record
                        .members
                        .iter()
                        .position(|it| it.0 == *name)
                        .map(|it| (record, it)),
                    _ => None,
                };
                let (record, member) =
                    found.ok_or_else(|| this.error(format!("this has no member `{name}`")))?;
                Ok(this.part(
                    &whole,
                    record.offset(member),
                    record.members[member].1.clone(),
                ))
            }
            Form::Cast(ty, list) if matches!(list.form, Form::List(_)) => {
                let ty = this.type_of_single(ty)?;
                this.object("literal", ty, Some(list))
            }
            _ => {
                let value = this.value(node)?;
                let copy = this.new_variables("value", &value.ty())?;
                this.assign(&copy, value).map(|_| copy)
            }
        })
    }

    fn evaluate(&mut self, node: &Node) -> Result<Value> {
        match &node.form {
            Form::Name(name) => match self.look_up(name)? {
                Symbol::Object(pointer) => self.load(&pointer),
                Symbol::Constant(value) => Ok(value),
                Symbol::Type(_) => Err(self.error(format!("`{name}` is a type"))),
            },
            Form::Literal(text) => self.literal(text, false),
            Form::Unary("&", target) => {
                let pointer = self.address(target)?;
                Ok(Value::Pointer(self.flattened(pointer.clone(), pointer.to)))
            }
            Form::Unary("*", _) | Form::Index(..) | Form::Member(..) => {
                self.address(node).and_then(|it| self.load(&it))
            }
            Form::Unary("!", operand) => Ok(truth_value(build::not(self.condition(operand)?))),
            Form::Unary(operator, operand) => {
                let operand = self.value(operand).and_then(|it| self.as_number(it))?;
                let result = self.ranges().operate_on(operator, operand);
                result
                    .map(Value::Number)
                    .ok_or_else(|| self.error("`~` takes an integer"))
            }
            Form::Binary(",", a, b) => self.effect(a).and_then(|()| self.value(b)),
            Form::Binary(operator @ ("&&" | "||"), a, b) => self.logic(*operator == "&&", a, b),
            Form::Binary(operator, a, b) => {
                let (a, b) = self.pair(a, b)?;
                self.operate(operator, a, b)
            }
            Form::Assign(operator, target, value) => {
                self.assignment(*operator, target, value, true)
            }
            Form::Increment {
                target,
                by,
                is_postfix,
            } => self.increment(target, *by, *is_postfix),
            Form::Conditional(condition, then, otherwise) => {
                self.conditional(condition, then, otherwise)
            }
            Form::Cast(ty, operand) => {
                let value = match &operand.form {
                    Form::List(_) => return self.address(node).and_then(|it| self.load(&it)),
                    Form::Literal(text) => self.literal(text, true)?,
                    _ => self.value(operand)?,
                };
                let ty = self.type_of_single(ty)?;
                self.convert(value, &ty)
            }
            Form::SizeOf(operand) => {
                let ty = self.type_of(operand)?;
                Ok(size_value(&ty))
            }
            Form::SizeOfType(ty) => Ok(size_value(&self.type_of_single(ty)?)),
            Form::Call(name, arguments) => self.call(name, arguments),
            Form::Block(statements) => self.scope(|this| match statements.split_last() {
                Some((
                    Statement {
                        action: Action::Evaluate(last),
                        ..
                    },
                    first,
                )) => this.statements(first).and_then(|()| this.value(last)),
                _ => this.statements(statements).map(|()| Value::Void),
            }),
            Form::List(_) => Err(self.error("braces cannot stand here")),
            Form::Untranslatable(what) => Err(self.untranslatable(what)),
        }
    }

    pub(super) fn type_of(&mut self, node: &Node) -> Result<Type> {
        Ok(self.peek(|this| this.address(node))?.0.to)
    }

    fn literal(&self, text: &str, is_cast: bool) -> Result<Value> {
        Number::of_literal(text, is_cast)
            .map(Value::Number)
            .ok_or_else(|| match Number::of_literal(text, true) {
                Some(_) => self
                    .untranslatable("`long double`")
                    .with_help("drop the `L`, or cast this to `double`"),
                None => self.untranslatable(&format!("the literal `{text}`")),
            })
    }

    pub(super) fn operate(&mut self, operator: &str, a: Value, b: Value) -> Result<Value> {
        match (a, b) {
            (Value::Number(a), Value::Number(b)) => {
                let element = common(a.element, b.element);
                let repeats = matches!(operator, "/" | "%") && !element.is_float()
                    || [a.element, b.element].contains(&Element::U64)
                        && (operator == ">>" || element.is_float());
                let [a, b] = [a, b].map(|it| {
                    if repeats {
                        Number::new(it.element, self.repeatable(it.expr))
                    } else {
                        it
                    }
                });
                let result = self.ranges().operate(operator, a, b);
                result
                    .map(Value::Number)
                    .ok_or_else(|| self.error(format!("`{operator}` takes integers")))
            }
            (Value::Pointer(pointer), count @ Value::Number(_))
                if matches!(operator, "+" | "-") =>
            {
                let op = if operator == "+" {
                    BinaryOp::Add
                } else {
                    BinaryOp::Sub
                };
                self.advance(pointer, op, self.as_integer(count)?)
                    .map(Value::Pointer)
            }
            (count @ Value::Number(_), pointer @ Value::Pointer(_)) if operator == "+" => {
                self.operate("+", pointer, count)
            }
            (a, b) => {
                let ty = if let Value::Pointer(_) = a {
                    a.ty()
                } else {
                    b.ty()
                };
                let [a, b] = [a, b].map(|it| {
                    if let Value::Number(_) = it {
                        self.convert(it, &ty)
                    } else {
                        Ok(it)
                    }
                });
                let (a, b) = (self.as_pointer(a?)?, self.as_pointer(b?)?);
                self.relate(operator, &a, &b).map(Value::Number)
            }
        }
    }

    /// A comparison or the difference of two pointers.
    fn relate(&mut self, operator: &str, a: &Pointer, b: &Pointer) -> Result<Number> {
        let is_apart = a.bases.is_disjoint(&b.bases) || self.base(a)? != self.base(b)?;
        if a.bases.contains(&Base::Stale) || b.bases.contains(&Base::Stale) {
            return Err(self.stale());
        }
        let (ranges, x, y) = (self.ranges(), self.flat(a), self.flat(b));
        match comparison(operator) {
            Some(op @ (BinaryOp::Eq | BinaryOp::Ne)) if is_apart => {
                Ok(Number::int((op == BinaryOp::Ne).into()))
            }
            _ if is_apart => Err(self.error("these pointers point into different arrays")),
            Some(op) => Ok(Number::new(Element::I32, ranges.compare(op, x, y))),
            None if operator == "-" && a.to.cells() > 0 => {
                let (cells, stride) = (ranges.exact(BinaryOp::Sub, x, y), a.to.cells() as i64);
                let exact = Linear::of(&cells)
                    .exactly_divided(stride)
                    .map(|it| ranges.spell(&it));
                Ok(Number::new(
                    Element::I64,
                    exact.unwrap_or_else(|| build::binary(BinaryOp::FloorDiv, cells, int(stride))),
                ))
            }
            None => Err(self.error(format!("`{operator}` does not take these pointers"))),
        }
    }

    /// An address that a store through it cannot change, as it could in `a[a[0]] = 1`.
    fn firm(&mut self, pointer: Pointer) -> Result<Pointer> {
        let bases = pointer.bases.clone();
        let mut value = Value::Pointer(pointer);
        for expr in value.expressions() {
            if build::reads(expr, &|source| bases.contains(&Base::Cells(source))) {
                *expr = self.save("place", expr.clone());
            }
        }
        self.as_pointer(value)
    }

    fn target(&mut self, node: &Node) -> Result<Pointer> {
        match &node.form {
            Form::Name(name) if !matches!(self.look_up(name)?, Symbol::Object(_)) => {
                Err(self.error(format!("`{name}` is a constant")))
            }
            Form::Name(_) | Form::Unary("*", _) | Form::Index(..) | Form::Member(..) => {
                self.address(node)
            }
            _ => Err(self.error("this cannot be assigned to")),
        }
    }

    fn assignment(
        &mut self,
        operator: Option<&str>,
        target: &Node,
        value: &Node,
        is_used: bool,
    ) -> Result<Value> {
        let (mut target, length) = (Value::Pointer(self.target(target)?), self.out.len());
        let mut value = self.value(value)?;
        self.keep(&mut target, length);
        let mut target = self.as_pointer(target)?;
        if is_used {
            target = self.firm(target)?;
        }
        if let Some(operator) = operator {
            let old = self.load(&target)?;
            value = self.operate(operator, old, value)?;
        }
        match self.assign(&target, value)? {
            _ if !is_used => Ok(Value::Void),
            Value::Number(number) if self.ranges().is_steady(&number.expr) => {
                Ok(Value::Number(number))
            }
            _ => self.load(&target),
        }
    }

    fn increment(&mut self, target: &Node, by: i64, is_postfix: bool) -> Result<Value> {
        let target = self.target(target).and_then(|it| self.firm(it))?;
        let (mut old, length) = (self.load(&target)?, self.out.len());
        let new = self.operate(
            if by < 0 { "-" } else { "+" },
            old.clone(),
            Value::Number(Number::int(1)),
        )?;
        self.assign(&target, new)?;
        if !is_postfix {
            return self.load(&target);
        }
        self.keep(&mut old, length);
        Ok(old)
    }

    /// Translates what runs only where a condition is true, or false. It is left in the state that follows.
    pub(super) fn arm<T>(
        &mut self,
        condition: &Expr,
        holds: bool,
        translate: impl FnOnce(&mut Self) -> Result<T>,
    ) -> Result<(Block, T)> {
        let facts = self.ranges().facts_of(condition, holds);
        self.flow.state.facts.extend(facts);
        self.inner_block(translate)
    }

    /// The same for a value, which takes in the statements that only serve to compute it.
    fn value_arm(
        &mut self,
        condition: &Expr,
        holds: bool,
        translate: impl FnOnce(&mut Self) -> Result<Value>,
    ) -> Result<(Block, Value)> {
        let first = self.locals.len();
        let (mut block, mut value) = self.arm(condition, holds, translate)?;
        if let Value::Number(number) = &mut value
            && let Some(whole) = tidy::collapsed(&block, &number.expr, first, &self.locals)
        {
            (block, number.expr) = (Block::new(), whole);
        }
        Ok((block, value))
    }

    fn logic(&mut self, is_and: bool, a: &Node, b: &Node) -> Result<Value> {
        let a = self.condition(a)?;
        match a.as_int() {
            Some(known) if (known != 0) == is_and => return self.condition(b).map(truth_value),
            Some(_) => return Ok(truth_value(a)),
            None => {}
        }
        let before = self.flow.state.clone();
        let (mut block, b) =
            self.value_arm(&a, is_and, |this| this.condition(b).map(truth_value))?;
        let b = self.as_integer(b)?;
        let falls_through = !self.flow.state.is_dead;
        self.flow.state.merge(before);
        if block.is_empty() {
            return Ok(truth_value(if is_and {
                build::and(a, b)
            } else {
                build::or(a, b)
            }));
        }
        let local = self.local("holds", Element::I32, Vec::new());
        block.extend(falls_through.then(|| self.store_scalar(local, b)));
        self.emit(self.store_scalar(local, int((!is_and).into())));
        self.emit(build::branch(
            if is_and { a } else { build::not(a) },
            block,
            Block::new(),
            self.place(),
        ));
        Ok(truth_value(build::binary(
            BinaryOp::Ne,
            build::scalar(local, Element::I32),
            int(0),
        )))
    }

    fn conditional(&mut self, condition: &Node, then: &Node, otherwise: &Node) -> Result<Value> {
        let condition = self.condition(condition)?;
        if let Some(known) = condition.as_int() {
            let (taken, other) = if known != 0 {
                (then, otherwise)
            } else {
                (otherwise, then)
            };
            // The other arm counts for its type, as in `n > 0 ? 1 : 0.5`.
            let other = match self.value_type(other) {
                Err(_) if self.is_refused_call(other) => Type::Void,
                other => other?,
            };
            let taken = self.value(taken)?;
            let ty = self.common_type(&taken.ty(), &other).unwrap_or(taken.ty());
            return self.convert(taken, &ty);
        }
        let before = self.flow.state.clone();
        let (first, a) = self.value_arm(&condition, true, |this| this.value(then))?;
        let after_first = std::mem::replace(&mut self.flow.state, before.clone());
        let (second, b) = self.value_arm(&condition, false, |this| this.value(otherwise))?;
        let ty = self.common_type(&a.ty(), &b.ty())?;
        if let (true, Value::Number(a), Value::Number(b), Type::Number(scalar)) =
            (first.is_empty() && second.is_empty(), &a, &b, &ty)
        {
            self.flow.state = before;
            let [a, b] = [a, b].map(|it| self.ranges().convert(it.clone(), scalar.element).expr);
            return Ok(Value::Number(Number::new(
                scalar.element,
                self.ranges().choose(condition, a, b),
            )));
        }
        if let Type::Pointer(_) = ty {
            self.wish_for_residues(&condition, None);
        }
        let after_second = std::mem::replace(&mut self.flow.state, before);
        let result = self.new_variables("choice", &ty)?;
        let mut finish = |mut state: super::State, mut block: Block, value: Value| {
            state
                .known
                .extend(result.variables().map(|it| (it, Default::default())));
            self.flow.state = state;
            if ty != Type::Void {
                block.append(&mut self.block(|this| this.assign(&result, value))?.0);
            }
            Ok::<_, crate::Error>((block, self.flow.state.clone()))
        };
        let ((first, state), (second, _)) = (
            finish(after_first, first, a)?,
            finish(after_second, second, b)?,
        );
        self.out
            .push(build::branch(condition, first, second, self.place()));
        self.flow.state.merge(state);
        self.load(&result)
    }

    fn value_type(&mut self, node: &Node) -> Result<Type> {
        Ok(self.peek(|this| this.value(node))?.0.ty())
    }

    /// Whether it ends in a call to the library that gives no number, as a failed `assert` does.
    fn is_refused_call(&self, node: &Node) -> bool {
        matches!(&node.form, Form::Call(name, _) if name.starts_with("__assert") || name == "abort" || name == "exit")
    }

    fn common_type(&self, a: &Type, b: &Type) -> Result<Type> {
        match (a, b) {
            (Type::Number(a), Type::Number(b)) => Ok(Type::of(common(a.element, b.element))),
            (Type::Void, _) | (_, Type::Void) => Ok(Type::Void),
            (Type::Pointer(to), Type::Pointer(_)) if **to == Type::Void => Ok(b.clone()),
            (Type::Pointer(_) | Type::Struct(_), _) => Ok(a.clone()),
            (_, Type::Pointer(_)) => Ok(b.clone()),
            _ => Err(self.error("the two arms of this `?:` have different types")),
        }
    }
}

fn truth_value(condition: Expr) -> Value {
    Value::Number(Number::new(Element::I32, condition))
}

fn size_value(ty: &Type) -> Value {
    Value::Number(Number::new(Element::U64, int(ty.layout().0 as i64)))
}
