//! `np.einsum`, as a product of views that all have every axis, and a sum.

use itertools::Itertools;

use super::Interpreter;
use super::builtins::positional;
use super::call::Arguments;
use super::value::Value;
use crate::error::Result;
use crate::lowering::build::int;
use crate::program::BinaryOp;
use crate::python::arrays::elementwise::{agreed, broadcast, tabulate};
use crate::python::arrays::reduce::Reduction;
use crate::python::arrays::ufunc::Ufunc;
use crate::python::arrays::view::is_one;
use crate::python::arrays::{Array, DType};
use crate::{Error, limits};

/// A letter, or an axis that `...` stands for, counted from the last.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
enum Label {
    Broadcast(std::cmp::Reverse<usize>),
    Letter(char),
}

fn malformed() -> Error {
    Error::raising(
        "ValueError",
        "the subscripts of einsum do not suit its operands",
    )
}

/// `unnamed` says how many axes a `...` stands for, given how many have letters.
fn labels(text: &str, unnamed: impl Fn(usize) -> Option<usize>) -> Result<Vec<Label>> {
    let (before, after) = text.split_once("...").unwrap_or((text, ""));
    let letters = |text: &str| {
        text.chars()
            .map(|it| it.is_ascii_alphabetic().then_some(Label::Letter(it)))
            .collect::<Option<Vec<_>>>()
    };
    let (before, after) = letters(before).zip(letters(after)).ok_or_else(malformed)?;
    let count = if text.contains("...") {
        unnamed(before.len() + after.len()).ok_or_else(malformed)?
    } else {
        0
    };
    Ok([
        before,
        (0..count)
            .rev()
            .map(|it| Label::Broadcast(std::cmp::Reverse(it)))
            .collect(),
        after,
    ]
    .concat())
}

pub fn einsum<'a>(cx: &mut Interpreter<'a>, mut arguments: Arguments<'a>) -> Result<Value<'a>> {
    arguments.take("optimize");
    let values = positional(arguments)?;
    let Some((Value::Text(text), values)) = values.split_first() else {
        return Err(Error::new(
            "`einsum` is translated only with its subscripts in a string",
        ));
    };
    let text = text.replace(' ', "");
    let (terms, result) = text
        .split_once("->")
        .map_or((&text[..], None), |(terms, result)| (terms, Some(result)));
    let arrays: Vec<Array> = values
        .iter()
        .map(|it| cx.array(it))
        .collect::<Result<_>>()?;
    let terms = terms.split(',').zip_longest(&arrays).map(|pair| {
        let (term, array) = pair.both().ok_or_else(malformed)?;
        Some(labels(term, |named| array.rank().checked_sub(named))?)
            .filter(|it| it.len() == array.rank())
            .ok_or_else(malformed)
    });
    let terms: Vec<Vec<Label>> = terms.collect::<Result<_>>()?;
    // An extent of 1 is broadcast between operands, but not along the diagonal of one.
    for (term, array) in terms.iter().zip(&arrays) {
        let axes = term.iter().zip(&array.shape);
        for [(label, extent), (other, other_extent)] in axes.array_combinations() {
            if label == other {
                let mismatch = "the axes of a diagonal in einsum differ in length";
                agreed(&mut cx.code, extent, other_extent, mismatch)?;
            }
        }
    }
    let counts = terms.iter().flatten().copied().counts();
    let is_unnamed = |it: &&Label| matches!(it, Label::Broadcast(_));
    let result = match result {
        Some(text) => labels(text, |_| Some(counts.keys().filter(is_unnamed).count()))?,
        None => counts
            .keys()
            .filter(|it| is_unnamed(it) || counts[it] == 1)
            .copied()
            .sorted()
            .collect(),
    };
    if !result.iter().all_unique()
        || result.iter().any(|it| !counts.contains_key(it))
        || counts.len() > limits::RANK
    {
        return Err(malformed());
    }
    // The result's last axis runs innermost if an operand has it last too.
    let inner = usize::from(terms.iter().any(|it| it.last() == result.last())).min(result.len());
    let (outer, inner) = result.split_at(result.len() - inner);
    let summed = terms
        .iter()
        .flatten()
        .filter(|it| !result.contains(it))
        .unique();
    let order = Vec::from_iter(outer.iter().chain(summed).chain(inner).copied());
    let mut shape = Vec::new();
    for label in &order {
        let axes = terms
            .iter()
            .zip(&arrays)
            .flat_map(|(term, array)| term.iter().zip(array.shape.chunks(1)));
        shape.extend(broadcast(
            &mut cx.code,
            &Vec::from_iter(axes.filter(|it| it.0 == label).map(|it| it.1)),
        )?);
    }
    let dtype = arrays
        .iter()
        .map(|it| it.dtype)
        .fold(DType::Bool, DType::promoted);
    let products = tabulate(&mut cx.code, &shape, &mut |code, at| {
        let mut product = None;
        for (term, array) in terms.iter().zip(&arrays) {
            let own = |(label, extent)| {
                order
                    .iter()
                    .position(|it| it == label)
                    .filter(|_| !is_one(extent))
                    .map_or(int(0), |it| at[it].clone())
            };
            let factor = array
                .cell(
                    code,
                    &Vec::from_iter(term.iter().zip(&array.shape).map(own)),
                )?
                .cast(code, dtype.strong());
            product = Some(match product {
                Some(product) => Ufunc::Binary(BinaryOp::Mul).apply(code, &[product, factor])?,
                None => factor,
            });
        }
        product.ok_or_else(malformed)
    })?;
    let axes = Vec::from_iter(order.iter().map(|it| !result.contains(it)));
    let sum = Reduction {
        ufunc: Ufunc::Binary(BinaryOp::Add),
        axes: &axes,
        dtype: Some(dtype),
        keeps_axes: false,
    };
    let total = sum.of(&mut cx.code, &products)?;
    // Of one operand with nothing to add, NumPy gives a view.
    if let (crate::python::arrays::Operand::Array(copy), [source], false) =
        (&total, &arrays[..], axes.contains(&true))
    {
        cx.code
            .aliases
            .copied(&[vec![(copy.buffer, source.buffer)]]);
    }
    Ok(total.into())
}
