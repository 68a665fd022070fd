//! Expressions.

use std::rc::Rc;

use ruff_python_ast::{self as ast, CmpOp, Expr, Operator};
use ruff_text_size::Ranged;

use super::flow::Exit;
use super::value::{Body, Value};
use super::{Interpreter, attribute, module, sequence};
use crate::Error;
use crate::error::Result;
use crate::lowering::build::{self, int};
use crate::program::{self, BinaryOp, UnaryOp};
use crate::python::arrays::elementwise::map;
use crate::python::arrays::scalar::common_typing;
use crate::python::arrays::ufunc::Ufunc;
use crate::python::arrays::{Code, DType, Kind, Operand, Scalar};

impl<'a> Interpreter<'a> {
    pub(super) fn evaluate(&mut self, expr: &'a Expr) -> Result<Value<'a>> {
        self.at(expr.range(), |this| {
            match this
                .evaluate_here(expr)
                .map_err(|error| this.blamed(error))?
            {
                Value::Broken(error) => Err(error),
                Value::Unbound => Err(Error::new(
                    "this has no value on any path that does not raise",
                )),
                value => Ok(value),
            }
        })
    }

    /// A wrong type inside the library is a use that it does not foresee, and NumPy may well take that.
    fn blamed(&self, error: Error) -> Error {
        match error.exception() == Some("TypeError") && !self.is_in_user() {
            true => error
                .unraised()
                .reworded(|cause| format!("this use cannot be translated: {cause}")),
            false => error,
        }
    }

    fn evaluate_here(&mut self, expr: &'a Expr) -> Result<Value<'a>> {
        Ok(match expr {
            Expr::Name(name) => self.look_up(name.id.as_str())?,
            Expr::NumberLiteral(number) => Value::Scalar(literal(&number.value)?),
            Expr::BooleanLiteral(truth) => Value::bool(truth.value),
            Expr::StringLiteral(text) => Value::Text(text.value.to_str().into()),
            Expr::NoneLiteral(_) => Value::None,
            Expr::EllipsisLiteral(_) => Value::Ellipsis,
            Expr::Tuple(tuple) => Value::Tuple(self.spread(&tuple.elts)?.into()).bounded()?,
            Expr::List(list) => self.spread(&list.elts).and_then(|items| self.list(items))?,
            Expr::Dict(dict) => {
                let entry = |item: &'a ast::DictItem| {
                    let key = item
                        .key
                        .as_ref()
                        .ok_or_else(|| Error::new("`**` in a dict cannot be translated"))?;
                    Ok((self.evaluate(key)?, self.evaluate(&item.value)?))
                };
                Value::Dict(dict.items.iter().map(entry).collect::<Result<_>>()?).bounded()?
            }
            Expr::Slice(slice) => {
                let limits = [&slice.lower, &slice.upper, &slice.step]
                    .map(|it| it.as_ref().map_or(Ok(Value::None), |it| self.evaluate(it)));
                Value::Slice(limits.into_iter().collect::<Result<_>>()?).bounded()?
            }
            Expr::BinOp(ast::ExprBinOp {
                left, op, right, ..
            }) => {
                let (left, right) = (self.evaluate(left)?, self.evaluate(right)?);
                self.operate(*op, &left, &right)?
            }
            Expr::UnaryOp(ast::ExprUnaryOp { op, operand, .. }) => {
                let ufunc = match op {
                    ast::UnaryOp::Not => {
                        return Ok(Value::Scalar(Scalar::bool(build::not(
                            self.condition(operand)?,
                        ))));
                    }
                    ast::UnaryOp::Invert => Ufunc::Invert,
                    ast::UnaryOp::USub => Ufunc::Unary(UnaryOp::Neg),
                    ast::UnaryOp::UAdd => {
                        let value = self.evaluate(operand)?;
                        return self
                            .apply(Ufunc::Binary(BinaryOp::Mul), &[value, Value::int(int(1))]);
                    }
                };
                let operand = self.evaluate(operand)?;
                self.apply(ufunc, &[operand])?
            }
            Expr::BoolOp(chain) => self.short_circuit(chain.op, &chain.values)?,
            Expr::Compare(chain) => {
                let left = self.evaluate(&chain.left)?;
                self.comparisons(&left, &chain.ops, &chain.comparators)?
            }
            Expr::If(ast::ExprIf {
                test, body, orelse, ..
            }) => {
                let condition = self.condition(test)?;
                self.either(condition, |this, holds| {
                    this.evaluate(if holds { body } else { orelse })
                })?
            }
            Expr::Named(ast::ExprNamed { target, value, .. }) => {
                let value = self.evaluate(value)?;
                self.assign(target, value.clone())?;
                value
            }
            Expr::Subscript(ast::ExprSubscript { value, slice, .. }) => {
                let (value, key) = (self.evaluate(value)?, self.evaluate(slice)?);
                sequence::subscript(self, &value, &key)?
            }
            Expr::Attribute(ast::ExprAttribute { value, attr, .. }) => {
                let value = self.evaluate(value)?;
                attribute::get(self, value, attr.as_str())?
            }
            Expr::Call(call) => self.call_expression(call)?,
            Expr::Lambda(lambda) => self.closure(
                "lambda",
                lambda.parameters.as_deref(),
                Body::Expression(&lambda.body),
            )?,
            Expr::ListComp(ast::ExprListComp {
                elt, generators, ..
            })
            | Expr::Generator(ast::ExprGenerator {
                elt, generators, ..
            }) => sequence::comprehension(self, elt, generators)?,
            _ => return Err(Error::new("this kind of expression cannot be translated")),
        })
    }

    pub(super) fn look_up(&mut self, name: &str) -> Result<Value<'a>> {
        match self.scopes.get(&mut self.code, self.frame.scope, name) {
            Some(Value::Unbound) => Err(Error::new(format!(
                "`{name}` may be read before it is assigned"
            ))),
            Some(Value::Broken(error)) => Err(error),
            Some(value) => Ok(value),
            None => module::builtin(self, name),
        }
    }

    /// The values of some expressions, with those of each `*sequence`.
    pub(super) fn spread(&mut self, exprs: &'a [Expr]) -> Result<Vec<Value<'a>>> {
        let mut values = Vec::new();
        for expr in exprs {
            match expr {
                Expr::Starred(starred) => {
                    let value = self.evaluate(&starred.value)?;
                    values.extend(sequence::items(self, &value)?);
                }
                _ => values.push(self.evaluate(expr)?),
            }
        }
        Ok(values)
    }

    /// Whether an expression is true, as a steady condition.
    pub(super) fn condition(&mut self, expr: &'a Expr) -> Result<program::Expr> {
        self.at(expr.range(), |this| match expr {
            Expr::BoolOp(chain) => this.all_or_any(chain.op, &chain.values),
            _ => this.evaluate(expr).and_then(|value| this.truth(&value)),
        })
    }

    fn all_or_any(&mut self, op: ast::BoolOp, exprs: &'a [Expr]) -> Result<program::Expr> {
        let mut condition = self.condition(&exprs[0])?;
        for expr in &exprs[1..] {
            condition = self.joined(condition, op.is_and(), |this| this.condition(expr))?;
        }
        Ok(condition)
    }

    /// `and` or `or` of a condition and another, which is computed only if it matters.
    fn joined(
        &mut self,
        first: program::Expr,
        is_and: bool,
        mut second: impl FnMut(&mut Self) -> Result<program::Expr>,
    ) -> Result<program::Expr> {
        let value = self.either(first.clone(), |this, holds| match holds == is_and {
            true => Ok(Value::Scalar(Scalar::bool(second(this)?))),
            false => Ok(Value::bool(holds)),
        })?;
        let second = match self.truth(&value)? {
            program::Expr {
                kind:
                    program::ExprKind::Select {
                        condition,
                        then,
                        otherwise,
                    },
                ..
            } if *condition == first => *if is_and { then } else { otherwise },
            other => other,
        };
        let both = if is_and {
            build::and(first, second)
        } else {
            build::or(first, second)
        };
        Ok(match build::size(&both) > LARGEST_CONDITION {
            true => self.code.steady(both),
            false => both,
        })
    }

    pub(super) fn truth(&mut self, value: &Value<'a>) -> Result<program::Expr> {
        Ok(match value {
            Value::Scalar(scalar) => scalar.truth(&self.code),
            Value::Array(array) if array.shape.iter().all(|it| it.as_int() == Some(1)) => array
                .cell(&mut self.code, &vec![int(0); array.rank()])?
                .steady(&mut self.code)
                .truth(&self.code),
            Value::Array(array) => {
                let message = "The truth value of an array with more than one element is ambiguous. Use a.any() or a.all()";
                let is_sure = self.code.ranges().of(&array.size(&self.code)).low > 1;
                return Err(if is_sure {
                    Error::raising("ValueError", message)
                } else {
                    Error::new(message)
                });
            }
            Value::None => int(0),
            Value::Text(text) => int((!text.is_empty()).into()),
            Value::Tuple(_)
            | Value::List(_)
            | Value::Rows { .. }
            | Value::Dict(_)
            | Value::Range(_) => {
                let length = sequence::length(&mut self.code, value)?;
                self.code.compare(BinaryOp::Gt, &length, &int(0))
            }
            Value::Function(_)
            | Value::Method(_)
            | Value::DType(_)
            | Value::Slice(_)
            | Value::Ellipsis => int(1),
            _ => return Err(value.expected("something that is true or false")),
        })
    }

    /// The value of the side that a condition chooses.
    pub(super) fn either(
        &mut self,
        condition: program::Expr,
        mut side: impl FnMut(&mut Self, bool) -> Result<Value<'a>>,
    ) -> Result<Value<'a>> {
        if let Some(holds) = condition.as_int() {
            return side(self, holds != 0);
        }
        let (saved, start, emitted, clock) = (
            self.save(),
            self.start(),
            self.code.emitted,
            self.scopes.assignments,
        );
        let mut values = Vec::new();
        self.fork(condition.clone(), |this, holds| {
            let value = side(this, holds)?;
            values.push(value.clone());
            this.exit(Exit::Falls, value)
        })?;
        // Only the branch itself was written, so a selection will do, through which ranges can be seen.
        if let [Value::Scalar(a), Value::Scalar(b)] = &values[..]
            && self.code.emitted == emitted + 1
            && self.scopes.assignments == clock
        {
            self.restore(saved);
            let typing = common_typing([a, b].map(|it| (it.typing, it.range(&self.code))));
            let [a, b] = [a, b].map(|it| it.cast(&self.code, typing));
            return Ok(Value::Scalar(
                Scalar::choose(&self.code, &condition, a, b).steady(&mut self.code),
            ));
        }
        Ok(self
            .join(start, &[Exit::Falls])?
            .map_or(Value::Unbound, |it| it.value))
    }

    fn short_circuit(&mut self, op: ast::BoolOp, exprs: &'a [Expr]) -> Result<Value<'a>> {
        let mut value = self.evaluate(&exprs[0])?;
        for expr in &exprs[1..] {
            let condition = self.truth(&value)?;
            value = self.either(condition, |this, holds| match holds == op.is_and() {
                true => this.evaluate(expr),
                false => Ok(value.clone()),
            })?;
        }
        Ok(value)
    }

    fn comparisons(
        &mut self,
        left: &Value<'a>,
        ops: &'a [CmpOp],
        rights: &'a [Expr],
    ) -> Result<Value<'a>> {
        let right = self.evaluate(&rights[0])?;
        let first = self.compare(ops[0], left, &right)?;
        if ops.len() == 1 {
            return Ok(first);
        }
        let holds = self.truth(&first)?;
        let all = self.joined(holds, true, |this| {
            let rest = this.at(rights[1].range(), |this| {
                this.comparisons(&right, &ops[1..], &rights[1..])
            })?;
            this.truth(&rest)
        })?;
        Ok(Value::Scalar(Scalar::bool(all)))
    }

    pub(super) fn compare(&mut self, op: CmpOp, a: &Value<'a>, b: &Value<'a>) -> Result<Value<'a>> {
        let is_number = |it: &Value| matches!(it, Value::Scalar(_) | Value::Array(_));
        let are_numbers = is_number(a)
            && (is_number(b) || b.items().is_some() && matches!(a, Value::Array(_)))
            || matches!(b, Value::Array(_)) && a.items().is_some();
        let order = match op {
            CmpOp::Lt => BinaryOp::Lt,
            CmpOp::LtE => BinaryOp::Le,
            CmpOp::Gt => BinaryOp::Gt,
            CmpOp::GtE => BinaryOp::Ge,
            CmpOp::Eq if are_numbers => BinaryOp::Eq,
            CmpOp::NotEq if are_numbers => BinaryOp::Ne,
            _ => {
                let holds = match op {
                    CmpOp::Is | CmpOp::IsNot => is_identical(&self.code, a, b)?,
                    CmpOp::Eq | CmpOp::NotEq => self.equals(a, b)?,
                    _ => sequence::contains(self, b, a)?,
                };
                let is_negated = matches!(op, CmpOp::IsNot | CmpOp::NotEq | CmpOp::NotIn);
                return Ok(Value::Scalar(Scalar::bool(if is_negated {
                    build::not(holds)
                } else {
                    holds
                })));
            }
        };
        match are_numbers {
            true => self.apply(Ufunc::Binary(order), &[a.clone(), b.clone()]),
            false => Err(Error::new(format!(
                "ordering {} and {} cannot be translated",
                a.describe(),
                b.describe()
            ))),
        }
    }

    /// `==` of anything, as a condition.
    pub(super) fn equals(&mut self, a: &Value<'a>, b: &Value<'a>) -> Result<program::Expr> {
        Ok(match (a, b) {
            (Value::Scalar(_) | Value::Array(_), Value::Scalar(_) | Value::Array(_)) => self
                .compare(CmpOp::Eq, a, b)
                .and_then(|it| self.truth(&it))?,
            (Value::DType(dtype), other) | (other, Value::DType(dtype)) => {
                int((other.dtype().ok() == Some(*dtype)).into())
            }
            (Value::Tuple(_), Value::Tuple(_)) | (Value::List(_), Value::List(_)) => {
                let (a, b) = (a.items().unwrap_or_default(), b.items().unwrap_or_default());
                let mut all = int((a.len() == b.len()).into());
                for (a, b) in a.iter().zip(b.iter()) {
                    let both = build::and(all, self.equals(a, b)?);
                    all = self.code.steady(both);
                }
                all
            }
            (
                Value::None | Value::Text(_) | Value::Named(_) | Value::Ellipsis | Value::Scalar(_),
                _,
            )
            | (_, Value::Scalar(_) | Value::Text(_) | Value::None)
                if !matches!((a, b), (Value::Array(_), _) | (_, Value::Array(_))) =>
            {
                int(a.is_same(b).into())
            }
            _ => {
                return Err(Error::new(format!(
                    "comparing {} with {} cannot be translated",
                    a.describe(),
                    b.describe()
                )));
            }
        })
    }

    pub(super) fn operate(
        &mut self,
        op: Operator,
        a: &Value<'a>,
        b: &Value<'a>,
    ) -> Result<Value<'a>> {
        if let Some(joined) = sequence::operate(self, op, a, b)? {
            return Ok(joined);
        }
        let op = match op {
            Operator::MatMult => {
                return self.call_library("numpy.matmul", vec![a.clone(), b.clone()]);
            }
            Operator::Add => BinaryOp::Add,
            Operator::Sub => BinaryOp::Sub,
            Operator::Mult => BinaryOp::Mul,
            Operator::Div => BinaryOp::Div,
            Operator::FloorDiv => BinaryOp::FloorDiv,
            Operator::Mod => BinaryOp::Mod,
            Operator::Pow => BinaryOp::Pow,
            Operator::LShift => BinaryOp::Shl,
            Operator::RShift => BinaryOp::Shr,
            Operator::BitOr => BinaryOp::BitOr,
            Operator::BitXor => BinaryOp::BitXor,
            Operator::BitAnd => BinaryOp::BitAnd,
        };
        match matches!(a, Value::Scalar(_) | Value::Array(_))
            || matches!(b, Value::Scalar(_) | Value::Array(_))
        {
            true => self.apply(Ufunc::Binary(op), &[a.clone(), b.clone()]),
            false => Err(a.expected("a number or an array")),
        }
    }

    /// As an operator does, which keeps Python's numbers Python's.
    pub(super) fn apply(&mut self, ufunc: Ufunc, values: &[Value<'a>]) -> Result<Value<'a>> {
        let operands: Vec<Operand> = values
            .iter()
            .map(|it| self.operand(it))
            .collect::<Result<_>>()?;
        Ok(map(&mut self.code, &operands, &|code, cells| {
            ufunc.apply(code, cells)
        })?
        .into())
    }

    pub(super) fn list(&mut self, items: Vec<Value<'a>>) -> Result<Value<'a>> {
        self.spend(items.len() / 8)?;
        let list = super::value::List {
            items: Rc::<[_]>::from(items).into(),
            region: self.region,
        };
        Value::List(list.into()).bounded()
    }
}

/// A longer chain of `and` or `or` is stored, though what it shows of its integers is then lost.
const LARGEST_CONDITION: usize = 128;

fn literal(number: &ast::Number) -> Result<Scalar> {
    Ok(match number {
        ast::Number::Int(n) => match (n.as_i64(), n.as_u64()) {
            (Some(n), _) => Scalar::int(int(n)),
            // Only NumPy's `uint64` can take it.
            (None, Some(n)) => Scalar::new(Kind::Int.weak().with(DType::U64), int(n.cast_signed())),
            _ => return Err(Error::new("this integer needs more than 64 bits")),
        },
        ast::Number::Float(x) => Scalar::float(*x),
        ast::Number::Complex { real, imag } => Scalar::complex([*real, *imag]),
    })
}

/// `is`.
fn is_identical<'a>(code: &Code, a: &Value<'a>, b: &Value<'a>) -> Result<program::Expr> {
    let is_truth = |it: &Scalar| it.typing == Kind::Bool.weak();
    match (a, b) {
        (Value::Scalar(a), Value::Scalar(b)) if is_truth(a) && is_truth(b) => {
            Ok(code.compare(BinaryOp::Eq, &a.parts[0], &b.parts[0]))
        }
        (Value::Scalar(a), Value::Scalar(b)) if is_truth(a) || is_truth(b) => Ok(int(0)),
        (Value::Array(a), Value::Array(b))
            if !code.aliases.is_linked(a.buffer) && !code.aliases.is_linked(b.buffer) =>
        {
            Ok(int((a == b).into()))
        }
        (Value::Scalar(_), Value::Scalar(_)) | (Value::Array(_), Value::Array(_)) => Err(
            Error::new("whether these are one object is not known until run time"),
        ),
        _ => Ok(int(a.is_same(b).into())),
    }
}
