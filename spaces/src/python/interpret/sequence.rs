//! Tuples, lists, ranges and whatever else has a length and items.

use std::rc::Rc;

use ruff_python_ast::{self as ast, Operator};

use super::Interpreter;
use super::value::{List, Value};
use crate::error::Result;
use crate::lowering::build::{self, int};
use crate::program::{BinaryOp, Expr, Var};
use crate::python::arrays::elementwise::filled_cell;
use crate::python::arrays::subscript::{Item, Progression, cell_of, require_inside};
use crate::python::arrays::view::holes;
use crate::python::arrays::{Array, Code, Kind, Operand, Scalar, gather};
use crate::python::source::Names;
use crate::{Error, limits};

/// A comprehension over more items becomes a loop.
const MOST_WRITTEN_OUT: i64 = 32;
/// The most numbers among which a subscript chooses at run time, unless they are constants.
const MOST_CHOICES: usize = 32;

/// Whether its items are values of their own, and not computed from their places.
pub fn is_written_out(value: &Value) -> bool {
    match value {
        Value::Zip(parts) | Value::Product(parts) => parts.iter().any(is_written_out),
        _ => matches!(
            value,
            Value::Tuple(_) | Value::List(_) | Value::Dict(_) | Value::Text(_)
        ),
    }
}

/// An `I32`. That of a range may be negative.
pub fn length(code: &mut Code, value: &Value) -> Result<Expr> {
    let count = |n: usize| Ok(int(n as i64));
    match value {
        Value::Tuple(items) => count(items.len()),
        Value::List(list) => count(list.items.borrow().len()),
        Value::Dict(entries) => count(entries.len()),
        Value::Text(text) => count(text.chars().count()),
        Value::Range(range) => Ok(range.length.clone()),
        Value::Array(array) | Value::Rows { rows: array, .. } if array.rank() > 0 => {
            Ok(array.shape[0].clone())
        }
        Value::Zip(parts) => {
            let lengths: Vec<_> = parts
                .iter()
                .map(|it| length(code, it))
                .collect::<Result<_>>()?;
            let least = lengths
                .into_iter()
                .reduce(|a, b| code.ranges().extreme(BinaryOp::Min, a, b));
            Ok(code.parameter(least.unwrap_or(int(0))))
        }
        Value::Product(parts) => parts.iter().try_fold(int(1), |product, part| {
            let own = count_of(code, part)?;
            code.count(&code.multiply(&product, &own))
        }),
        _ => Err(value.expected("something with a length")),
    }
}

/// `len`.
pub fn count_of(code: &mut Code, value: &Value) -> Result<Expr> {
    let length = length(code, value)?;
    Ok(code.ranges().extreme(BinaryOp::Max, length, int(0)))
}

/// `place` is known to be inside.
pub fn item<'a>(cx: &mut Interpreter<'a>, value: &Value<'a>, place: &Expr) -> Result<Value<'a>> {
    let constant = place.as_int().map(|it| it as usize);
    Ok(match value {
        Value::Range(range) => Value::int(cx.code.steady(range.item(&cx.code, place))),
        Value::Array(array) | Value::Rows { rows: array, .. } => {
            note_pick(cx, array, std::slice::from_ref(place));
            let at = [vec![place.clone()], holes(array.rank() - 1)].concat();
            match (
                array
                    .through(array.shape[1..].into(), &at)
                    .into_result(&mut cx.code)?,
                value,
            ) {
                (
                    Operand::Scalar(cell),
                    Value::Rows {
                        is_python: true, ..
                    },
                ) => Value::Scalar(Scalar {
                    typing: cell.kind().weak(),
                    ..cell
                }),
                (row, _) => row.into(),
            }
        }
        Value::Zip(parts) => Value::Tuple(
            parts
                .iter()
                .map(|it| item(cx, it, place))
                .collect::<Result<_>>()?,
        ),
        Value::Product(parts) => {
            let (mut rest, mut items) = (place.clone(), Vec::new());
            for part in parts.iter().rev() {
                let length = count_of(&mut cx.code, part)?;
                let length = cx.code.ranges().extreme(BinaryOp::Max, length, int(1));
                let own = cx
                    .code
                    .ranges()
                    .floored(BinaryOp::Mod, rest.clone(), length.clone());
                items.insert(0, item(cx, part, &own)?);
                rest = cx.code.ranges().floored(BinaryOp::FloorDiv, rest, length);
            }
            Value::Tuple(items.into())
        }
        Value::Dict(entries) if let Some(entry) = constant.and_then(|it| entries.get(it)) => {
            entry.0.clone()
        }
        Value::Text(text) if let Some(letter) = constant.and_then(|it| text.chars().nth(it)) => {
            Value::Text(letter.to_string().into())
        }
        _ => match (value.items().unwrap_or_default(), constant) {
            (items, Some(place)) if place < items.len() => items[place].clone(),
            (items, _) => picked(cx, value, &items, place)?,
        },
    })
}

/// An item of a tuple or a list, at a place that is not known until run time.
fn picked<'a>(
    cx: &mut Interpreter<'a>,
    list: &Value<'a>,
    items: &[Value<'a>],
    place: &Expr,
) -> Result<Value<'a>> {
    let (mut numbers, mut is_regular) = (Vec::new(), true);
    list.all(&mut |it| {
        match it {
            Value::Scalar(scalar) => numbers.push(scalar.clone()),
            _ => is_regular &= it.items().is_some(),
        }
        is_regular
    });
    let typing = numbers
        .first()
        .map(|it| it.typing)
        .filter(|first| is_regular && numbers.iter().all(|it| it.typing == *first));
    let is_cheap = numbers.len() <= MOST_CHOICES || numbers.iter().all(Scalar::is_constant);
    let Some(typing) = typing.filter(|_| is_cheap && !items.is_empty()) else {
        return Err(Error::new(format!(
            "which item of {} this is has to follow from the shapes and the constants",
            list.describe()
        ))
        .with_help("put the items in one array"));
    };
    cx.picking.extend(indices_of(std::slice::from_ref(place)));
    let rows = cx.operand(list)?.into_array(&mut cx.code)?;
    let row = item(
        cx,
        &Value::Rows {
            rows,
            is_python: typing.is_python,
        },
        place,
    )?;
    Ok(match row {
        Value::Array(rows) => Value::Rows {
            rows,
            is_python: typing.is_python,
        },
        number => number,
    })
}

fn indices_of(at: &[Expr]) -> impl Iterator<Item = usize> {
    at.iter()
        .flat_map(Expr::variables)
        .filter_map(|it| match it {
            Var::Index(index) => Some(index),
            _ => None,
        })
}

/// Offsets from a constant array are affine only once the loop that picks them is unrolled.
fn note_pick(cx: &mut Interpreter, array: &Array, at: &[Expr]) {
    if array.dtype.kind() == Kind::Int && cx.code.known.constants.contains_key(&array.buffer) {
        cx.picking.extend(indices_of(at));
    }
}

/// All its items, whose number has to be known.
pub fn items<'a>(cx: &mut Interpreter<'a>, value: &Value<'a>) -> Result<Vec<Value<'a>>> {
    if let Some(items) = value.items() {
        return Ok(items.to_vec());
    }
    let count = Value::int(count_of(&mut cx.code, value)?).constant("the number of items here")?;
    if count as usize > limits::LIST {
        return Err(Error::new(format!(
            "a tuple or a list has at most {} entries",
            limits::LIST
        )));
    }
    cx.spend(count as usize)?;
    (0..count)
        .map(|place| item(cx, value, &int(place)))
        .collect()
}

/// Of a constant subscript.
pub fn place(key: &Value, length: usize) -> Result<usize> {
    let (given, length) = (key.constant("this subscript")?, length as i64);
    match (-length..length).contains(&given) {
        true => Ok(given.rem_euclid(length) as usize),
        false => Err(Error::raising("IndexError", "index out of range")),
    }
}

/// What stands between an array's brackets.
pub fn subscripts<'a>(cx: &mut Interpreter<'a>, key: &Value<'a>) -> Result<Vec<Item>> {
    let keys = match key {
        Value::Tuple(keys) => keys,
        _ => std::slice::from_ref(key),
    };
    let convert = |key: &Value<'a>| {
        Ok(match key {
            Value::None => Item::NewAxis,
            Value::Ellipsis => Item::Ellipsis,
            Value::Slice(limits) => Item::Slice(Value::limits(limits)?),
            _ => Item::Picks(cx.operand(key)?),
        })
    };
    keys.iter().map(convert).collect()
}

/// `value[key]`.
pub fn subscript<'a>(
    cx: &mut Interpreter<'a>,
    value: &Value<'a>,
    key: &Value<'a>,
) -> Result<Value<'a>> {
    match (value, key) {
        (Value::Array(_) | Value::Scalar(_), _) => {
            let (array, items) = (
                cx.operand(value)?.into_array(&mut cx.code)?,
                subscripts(cx, key)?,
            );
            for item in &items {
                if let Item::Picks(Operand::Scalar(subscript)) = item {
                    note_pick(cx, &array, &subscript.parts);
                }
            }
            Ok(gather::get(&mut cx.code, &array, &items)?.into())
        }
        (Value::Named(path), _) => match &**path {
            "numpy.s_" => Ok(key.clone()),
            "numpy.mgrid" | "numpy.ogrid" | "numpy.r_" | "numpy.c_" => {
                cx.call_library(&format!("{path}_of"), vec![key.clone()])
            }
            _ => Err(super::module::unknown(path)),
        },
        (Value::Dict(entries), _) => {
            for (own, value) in entries.iter().rev() {
                if Value::int(cx.equals(own, key)?).constant("a dict's key")? == 1 {
                    return Ok(value.clone());
                }
            }
            Err(Error::raising("KeyError", "the dict has no such key"))
        }
        (Value::Tuple(_) | Value::List(_) | Value::Range(_), Value::Slice(limits)) => {
            let length = count_of(&mut cx.code, value)?;
            let places = Progression::of_slice(&mut cx.code, &Value::limits(limits)?, &length)?;
            if let Value::Range(range) = value {
                let (start, step) = (
                    range.item(&cx.code, &places.start),
                    cx.code.multiply(&range.step, &places.step),
                );
                return Ok(Value::Range(
                    Progression {
                        start,
                        step: cx.code.count(&step)?,
                        ..places
                    }
                    .into(),
                ));
            }
            let places = items(cx, &Value::Range(places.into()))?;
            let items = places
                .iter()
                .map(|it| item(cx, value, &it.integer()?))
                .collect::<Result<_>>()?;
            like(cx, value, items)
        }
        (
            Value::Tuple(_)
            | Value::List(_)
            | Value::Range(_)
            | Value::Rows { .. }
            | Value::Text(_),
            _,
        ) => {
            let (length, subscript) = (count_of(&mut cx.code, value)?, Scalar::int(key.integer()?));
            require_inside(&mut cx.code, &subscript, 0, &length)?;
            let place = cell_of(&cx.code, &subscript, &length);
            let place = cx.code.steady(place);
            match value {
                Value::Rows { rows, is_python } => {
                    let rows = crate::python::arrays::subscript::confined(&mut cx.code, rows, 0);
                    item(
                        cx,
                        &Value::Rows {
                            rows,
                            is_python: *is_python,
                        },
                        &place,
                    )
                }
                _ => item(cx, value, &place),
            }
        }
        _ => Err(value.expected("something with items")),
    }
}

/// A tuple if the model is one, and otherwise a list.
fn like<'a>(
    cx: &mut Interpreter<'a>,
    model: &Value<'a>,
    items: Vec<Value<'a>>,
) -> Result<Value<'a>> {
    match model {
        Value::Tuple(_) => Value::Tuple(items.into()).bounded(),
        _ => cx.list(items),
    }
}

/// `+` and `*` where they join and repeat. `None` where they are arithmetic.
pub fn operate<'a>(
    cx: &mut Interpreter<'a>,
    op: Operator,
    a: &Value<'a>,
    b: &Value<'a>,
) -> Result<Option<Value<'a>>> {
    match (op, a, b) {
        (Operator::Add, ..) if let Some((first, second)) = a.items().zip(b.items()) => {
            like(cx, a, [first, second].concat()).map(Some)
        }
        (Operator::Mult, list, times @ Value::Scalar(_))
        | (Operator::Mult, times @ Value::Scalar(_), list)
            if let Some(items) = list.items() =>
        {
            let times = times.constant("how often a list is repeated")?.max(0) as usize;
            let all = items
                .iter()
                .cycle()
                .take(items.len().saturating_mul(times).min(limits::LIST + 1));
            like(cx, list, all.cloned().collect()).map(Some)
        }
        (_, Value::Array(_), _)
        | (_, _, Value::Array(_))
        | (_, Value::Scalar(_), Value::Scalar(_)) => Ok(None),
        _ => Err(Error::new(format!(
            "`{}` of {} and {} cannot be translated",
            op.as_str(),
            a.describe(),
            b.describe()
        ))
        .with_help("convert a list with `np.array`")),
    }
}

/// `wanted in all`.
pub fn contains<'a>(cx: &mut Interpreter<'a>, all: &Value<'a>, wanted: &Value<'a>) -> Result<Expr> {
    if let Value::Array(_) = all {
        let equal = cx.compare(ast::CmpOp::Eq, all, wanted)?;
        return cx
            .call_library("numpy.any", vec![equal])
            .and_then(|it| cx.truth(&it));
    }
    if let (Value::Text(all), Value::Text(wanted)) = (all, wanted) {
        return Ok(int(all.contains(&**wanted).into()));
    }
    let mut found = int(0);
    for item in items(cx, all)? {
        let either = build::or(found, cx.equals(&item, wanted)?);
        found = cx.code.steady(either);
    }
    Ok(found)
}

pub fn comprehension<'a>(
    cx: &mut Interpreter<'a>,
    element: &'a ast::Expr,
    clauses: &'a [ast::Comprehension],
) -> Result<Value<'a>> {
    let first = cx.evaluate(&clauses[0].iter)?;
    let targets = clauses
        .iter()
        .flat_map(|it| Names::of_expr(&it.target).bound);
    let scope = cx
        .scopes
        .open(Some(cx.frame.scope), cx.is_in_user(), targets);
    let outer = std::mem::replace(&mut cx.frame.scope, scope);
    let result = count_of(&mut cx.code, &first).and_then(|count| match clauses {
        [only]
            if only.ifs.is_empty()
                && !is_written_out(&first)
                && count.as_int().is_none_or(|it| it > MOST_WRITTEN_OUT) =>
        {
            let count = cx.code.parameter(count);
            let (rows, is_python) = cx.tabulate(&[count], |cx, at| {
                let item = item(cx, &first, &at[0])?;
                cx.assign(&only.target, item)?;
                cx.evaluate(element)
            })?;
            Ok(Value::Rows { rows, is_python })
        }
        _ => {
            let mut found = Vec::new();
            written_out(cx, element, clauses, &first, &mut found)?;
            cx.list(found)
        }
    });
    cx.frame.scope = outer;
    result
}

fn written_out<'a>(
    cx: &mut Interpreter<'a>,
    element: &'a ast::Expr,
    clauses: &'a [ast::Comprehension],
    over: &Value<'a>,
    found: &mut Vec<Value<'a>>,
) -> Result<()> {
    'items: for item in items(cx, over)? {
        cx.assign(&clauses[0].target, item)?;
        for test in &clauses[0].ifs {
            if Value::int(cx.condition(test)?).constant("a comprehension's `if`")? == 0 {
                continue 'items;
            }
        }
        match clauses.get(1) {
            Some(next) => cx.at(ruff_text_size::Ranged::range(next), |cx| {
                let over = cx.evaluate(&next.iter)?;
                written_out(cx, element, &clauses[1..], &over, found)
            })?,
            None => found.push(cx.evaluate(element)?),
        }
    }
    Ok(())
}

impl<'a> Interpreter<'a> {
    pub(super) fn change_list(
        &mut self,
        list: &Rc<List<'a>>,
        change: impl FnOnce(&mut Vec<Value<'a>>),
    ) -> Result<()> {
        if list.region != self.region {
            return Err(Error::new(
                "a list cannot be changed if it belongs to the module, nor in a branch or a loop that is left to run time",
            )
            .with_help("make an array of the final size first, and fill it"));
        }
        let mut items = list.items.borrow().to_vec();
        self.spend(items.len() / 8)?;
        change(&mut items);
        self.changed_lists
            .push((list.clone(), list.items.replace(items.into())));
        Value::List(list.clone())
            .bounded()
            .map(drop)
            .inspect_err(|_| drop(list.items.take()))
    }

    /// A new array, whose leading axes have this shape. Also gives whether its cells were Python's numbers.
    pub(super) fn tabulate(
        &mut self,
        shape: &[Expr],
        item: impl FnOnce(&mut Self, &[Expr]) -> Result<Value<'a>>,
    ) -> Result<(Array, bool)> {
        let (nest, region) = (self.code.open_nest(shape), self.next_number());
        let around = std::mem::replace(&mut self.region, region);
        let result = item(self, &nest.at).and_then(|item| {
            let is_python = item.all(&mut |it| match it {
                Value::Scalar(scalar) => scalar.typing.is_python,
                Value::Rows { is_python, .. } => *is_python,
                _ => it.items().is_some(),
            });
            let item = self.operand(&item)?;
            if indices_of(item.shape()).next().is_some() || item.shape().iter().any(Expr::reads_data) {
                return Err(Error::new("the items of this list have to have one shape, which follows from the constants"));
            }
            self.code.nest(item.shape(), |code, inner| {
                let (cell, whole) = (item.cell(code, inner)?.strong(), [shape, item.shape()].concat());
                Ok((filled_cell(code, &whole, &[&nest.at, inner].concat(), cell, false)?.0, is_python))
            })
        });
        self.region = around;
        self.code.close_nest(nest);
        result
    }
}
