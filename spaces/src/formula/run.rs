//! Evaluates formulas.

use std::borrow::Cow;
use std::cmp::Ordering;

use super::{Formula, Number, Operation};
use crate::arithmetic::holds;
use crate::error::Result;
use crate::program::{BinaryOp, UnaryOp};
use crate::syntax::Comparison;
use crate::{Error, Value, limits};

impl Formula {
    /// Its value, given a value for each slot.
    pub fn evaluate(&self, slots: &[&Value]) -> Result<Value> {
        Run {
            slots,
            locals: Vec::new(),
            work: 0,
        }
        .value(self)
        .map(Cow::into_owned)
    }

    /// Whether its value is true.
    pub fn holds(&self, slots: &[&Value]) -> Result<bool> {
        match self.number(slots) {
            Some(number) => Ok(number.is_true()),
            None => Ok(is_true(&self.evaluate(slots)?)),
        }
    }

    /// A short cut that allocates nothing. It gives up on text, lists and errors.
    #[inline]
    pub fn number(&self, slots: &[&Value]) -> Option<Number> {
        match &self.operation {
            Operation::Constant(value) => Number::of(value),
            Operation::Slot(slot) => Number::of(slots[*slot]),
            _ => self.computed_number(slots),
        }
    }

    fn computed_number(&self, slots: &[&Value]) -> Option<Number> {
        let operand = |n: usize| self.operands[n].number(slots);
        let truth = |truth: bool| Some(Number::Int(truth.into()));
        match &self.operation {
            Operation::Binary(op) => operand(0)?.binary(*op, operand(1)?).ok(),
            Operation::Unary(op) => operand(0)?.unary(*op).ok(),
            Operation::Conditional => operand(if operand(0)?.is_true() { 1 } else { 2 }),
            Operation::Compare(links) => {
                let mut left = operand(0)?;
                for (n, link) in links.iter().enumerate() {
                    let (Comparison::Order(op), right) = (link, operand(n + 1)?) else {
                        return None;
                    };
                    if !holds(*op, left.order(right)) {
                        return truth(false);
                    }
                    left = right;
                }
                truth(true)
            }
            Operation::And | Operation::Or => {
                let decisive = matches!(self.operation, Operation::Or);
                for operand in &self.operands {
                    if operand.number(slots)?.is_true() == decisive {
                        return truth(decisive);
                    }
                }
                truth(!decisive)
            }
            _ => None,
        }
    }
}

fn is_true(value: &Value) -> bool {
    match value {
        Value::Text(text) => !text.is_empty(),
        Value::List(items) => !items.is_empty(),
        _ => value.as_number() != Some(0.0),
    }
}

/// `None` for values that have no order, such as a number and text.
fn order(a: &Value, b: &Value) -> Option<Ordering> {
    match (a, b) {
        (Value::Text(a), Value::Text(b)) => Some(a.cmp(b)),
        (Value::List(a), Value::List(b)) => {
            let difference = a
                .iter()
                .zip(b)
                .map(|(a, b)| order(a, b))
                .find(|order| *order != Some(Ordering::Equal));
            difference.unwrap_or(Some(a.len().cmp(&b.len())))
        }
        _ => Number::of(a)?.order(Number::of(b)?),
    }
}

fn mismatch(wanted: &str, found: &Value) -> Error {
    let shown = if found.weight() > 20 {
        String::new()
    } else {
        format!(" ({found})")
    };
    Error::new(format!("expected {wanted}, found {}{shown}", found.kind()))
}

fn number(value: &Value) -> Result<Number> {
    Number::of(value).ok_or_else(|| mismatch("a number", value))
}

fn integer(value: &Value) -> Result<i64> {
    Number::of(value)
        .and_then(Number::whole)
        .ok_or_else(|| mismatch("an integer", value))
}

fn list(value: &Value) -> Result<&[Value]> {
    match value {
        Value::List(items) => Ok(items),
        _ => Err(mismatch("a list", value)),
    }
}

fn compare(link: Comparison, a: &Value, b: &Value) -> Result<bool> {
    match (link, a, b) {
        (Comparison::NotIn, ..) => Ok(!compare(Comparison::In, a, b)?),
        (Comparison::In, Value::Text(part), Value::Text(whole)) => Ok(whole.contains(part)),
        (Comparison::In, ..) => Ok(list(b)?
            .iter()
            .any(|item| order(a, item) == Some(Ordering::Equal))),
        (Comparison::Order(op), ..) => match order(a, b) {
            None if !matches!(op, BinaryOp::Eq | BinaryOp::Ne) => Err(mismatch(a.kind(), b)),
            order => Ok(holds(op, order)),
        },
    }
}

fn short_enough(entries: usize) -> Result<()> {
    match entries <= limits::LIST {
        true => Ok(()),
        false => Err(Error::new(format!(
            "a list has at most {} entries",
            limits::LIST
        ))),
    }
}

fn binary(op: BinaryOp, a: &Value, b: &Value) -> Result<Value> {
    Ok(match (op, a, b) {
        (BinaryOp::Add, Value::Text(a), Value::Text(b)) => Value::Text(format!("{a}{b}")),
        (BinaryOp::Add, Value::List(a), b) => Value::List([a, list(b)?].concat()),
        (BinaryOp::Mul, whole @ Value::List(items), times)
        | (BinaryOp::Mul, times, whole @ Value::List(items)) => {
            let times = usize::try_from(integer(times)?).unwrap_or(0);
            short_enough(times.saturating_mul(whole.weight()))?;
            Value::List(
                items
                    .iter()
                    .cycle()
                    .take(times * items.len())
                    .cloned()
                    .collect(),
            )
        }
        _ => number(a)?
            .binary(op, number(b)?)
            .map_err(Error::new)?
            .into(),
    })
}

fn range(bounds: &[i64]) -> Result<Value> {
    let (start, end, step) = match *bounds {
        [end] => (0, end, 1),
        [start, end] => (start, end, 1),
        _ => (bounds[0], bounds[1], bounds[2]),
    };
    if step == 0 {
        return Err(Error::new("the step of a range cannot be zero"));
    }
    let inside = |n: &i64| if step > 0 { *n < end } else { *n > end };
    let entries = std::iter::successors(Some(start), |n| n.checked_add(step)).take_while(inside);
    Ok(Value::List(
        entries.take(limits::LIST + 1).map(Value::Int).collect(),
    ))
}

fn entry<'v>(whole: &'v Value, subscript: &Value) -> Result<&'v Value> {
    let (items, at) = (list(whole)?, integer(subscript)?);
    let from_start = if at < 0 { at + items.len() as i64 } else { at };
    let found = usize::try_from(from_start)
        .ok()
        .and_then(|at| items.get(at));
    found.ok_or_else(|| {
        Error::new(format!(
            "subscript {at} is outside a list of {}",
            items.len()
        ))
    })
}

fn fold(op: BinaryOp, items: &[Value]) -> Result<Value> {
    let start = if op == BinaryOp::Add {
        Some(&Value::Int(0))
    } else {
        items.first()
    };
    let start = start.ok_or_else(|| Error::new("an empty list has no `min` or `max`"))?;
    items
        .iter()
        .try_fold(start.clone(), |total, item| binary(op, &total, item))
}

struct Run<'a> {
    slots: &'a [&'a Value],
    locals: Vec<Value>,
    /// List entries built or visited so far.
    work: usize,
}

impl<'a> Run<'a> {
    fn value(&mut self, formula: &'a Formula) -> Result<Cow<'a, Value>> {
        let value = match &formula.operation {
            Operation::Constant(value) => return Ok(Cow::Borrowed(value)),
            Operation::Slot(slot) => return Ok(Cow::Borrowed(self.slots[*slot])),
            operation => self.compute(operation, &formula.operands),
        };
        let counted = value.and_then(|value| {
            short_enough(value.weight())?;
            self.spend(value.weight())?;
            Ok(Cow::Owned(value))
        });
        counted.map_err(|error| error.or_at(&formula.span))
    }

    fn spend(&mut self, entries: usize) -> Result<()> {
        self.work += entries;
        match self.work <= limits::LIST_WORK {
            true => Ok(()),
            false => Err(Error::new(format!(
                "the expression handles more than {} list entries",
                limits::LIST_WORK
            ))),
        }
    }

    /// A list that is about to be read from end to end.
    fn scanned(&mut self, formula: &'a Formula) -> Result<Cow<'a, Value>> {
        let value = self.value(formula)?;
        self.spend(value.weight())?;
        Ok(value)
    }

    fn compute(&mut self, operation: &Operation, operands: &'a [Formula]) -> Result<Value> {
        Ok(match operation {
            Operation::Constant(_) | Operation::Slot(_) => unreachable!("`value` borrows these"),
            Operation::Local(local) => self.locals[*local].clone(),
            Operation::Unary(UnaryOp::Not) => Value::Bool(!is_true(&*self.value(&operands[0])?)),
            Operation::Unary(op) => number(&*self.value(&operands[0])?)?
                .unary(*op)
                .map_err(Error::new)?
                .into(),
            Operation::Cast(element) => number(&*self.value(&operands[0])?)?
                .cast(*element)
                .map_err(Error::new)?
                .into(),
            Operation::Binary(op) => binary(
                *op,
                &*self.value(&operands[0])?,
                &*self.value(&operands[1])?,
            )?,
            Operation::Compare(links) => Value::Bool(self.chain_holds(links, operands)?),
            Operation::And => Value::Bool(!self.any_is(false, operands)?),
            Operation::Or => Value::Bool(self.any_is(true, operands)?),
            Operation::Conditional => {
                let taken = if is_true(&*self.value(&operands[0])?) {
                    1
                } else {
                    2
                };
                self.value(&operands[taken])?.into_owned()
            }
            Operation::List => Value::List(
                operands
                    .iter()
                    .map(|item| Ok(self.value(item)?.into_owned()))
                    .collect::<Result<_>>()?,
            ),
            Operation::Subscript => {
                let whole = self.value(&operands[0])?;
                operands[1..]
                    .iter()
                    .try_fold(&*whole, |part, at| entry(part, &*self.value(at)?))?
                    .clone()
            }
            Operation::Range => range(
                &operands
                    .iter()
                    .map(|bound| integer(&*self.value(bound)?))
                    .collect::<Result<Vec<_>>>()?,
            )?,
            Operation::Length => Value::Int(list(&*self.value(&operands[0])?)?.len() as i64),
            Operation::Fold(op) => fold(*op, list(&*self.scanned(&operands[0])?)?)?,
            Operation::ForEach => self.for_each(&operands[0], &operands[1])?,
        })
    }

    fn chain_holds(&mut self, links: &[Comparison], operands: &'a [Formula]) -> Result<bool> {
        let mut left = self.value(&operands[0])?;
        for (link, right) in links.iter().zip(&operands[1..]) {
            let right = self.scanned(right)?;
            if !compare(*link, &left, &right)? {
                return Ok(false);
            }
            left = right;
        }
        Ok(true)
    }

    fn any_is(&mut self, truth: bool, operands: &'a [Formula]) -> Result<bool> {
        for operand in operands {
            if is_true(&*self.value(operand)?) == truth {
                return Ok(true);
            }
        }
        Ok(false)
    }

    fn for_each(&mut self, over: &'a Formula, body: &'a Formula) -> Result<Value> {
        let mut joined = Vec::new();
        for item in list(&*self.scanned(over)?)? {
            self.locals.push(item.clone());
            joined.extend_from_slice(list(&*self.value(body)?)?);
            self.locals.pop();
        }
        Ok(Value::List(joined))
    }
}
