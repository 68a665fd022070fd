//! Addresses of vectors, as a row pointer made outside the loop plus a constant; and flat subscripts.
//!
//! Left with several subscripts, compilers give nearly every row of a register block a pointer of its
//! own, run out of registers, and spend longer setting up a short row than computing it.

use spaces::program::{BinaryOp, Element, Source, Type};

use super::text::{Text, c_type};
use super::{Id, Printer};
use crate::ir::Space;

/// A pointer to the first lane's cell.
pub fn address(printer: &mut Printer, source: Source, at: &[Id]) -> String {
    let shape = &printer.buffer(source).shape;
    let (mut fixed, mut moving, mut constants) = (Vec::new(), Vec::new(), Vec::new());
    for (axis, subscript) in at.iter().enumerate() {
        let (subscript, later) = (printer.in_first_lane(*subscript), &shape[axis + 1..]);
        let dag = &mut printer.dag;
        let (subscript, stride) = match later.iter().map(|length| dag.as_int(*length)).product() {
            Some(stride) => (subscript, stride),
            None => {
                let one = dag.typed_int(Type::I64, 1);
                let times = |product, factor: &Id| {
                    let factor = dag.cast(Element::I64, Type::I64, *factor);
                    dag.binary(BinaryOp::Mul, product, factor)
                };
                (later.iter().chain([&subscript]).fold(one, times), 1_i64)
            }
        };
        let (terms, constant) = dag.linear_parts(subscript);
        constants.push(constant * stride);
        for (term, factor) in terms {
            let moves = printer.code.home(&printer.dag, term) + 1 == printer.code.depth();
            if moves { &mut moving } else { &mut fixed }.push((term, factor * stride));
        }
    }
    let row = Text::atom(row(printer, source, fixed));
    let address = add_terms(printer, Some(row), &moving, "L");
    constants.into_iter().fold(address, plus).code
}

/// The constant comes last, where it joins the instruction.
pub(super) fn flat(printer: &mut Printer, source: Source, at: &[Id]) -> String {
    let lengths = &printer.buffer(source).lengths(&printer.dag)[..at.len()];
    let (mut terms, mut constant) = (Vec::new(), 0);
    for (axis, subscript) in at.iter().enumerate() {
        let stride: i64 = lengths[axis + 1..].iter().product();
        let (own, offset) = printer.dag.linear_parts(*subscript);
        terms.extend(
            own.into_iter()
                .map(|(term, factor)| (term, factor * stride)),
        );
        constant += offset * stride;
    }
    if terms.is_empty() {
        return constant.to_string();
    }
    // Part of a sum may lie well beyond the buffer, and must not overflow either.
    let is_huge = lengths.iter().product::<i64>().max(constant.abs()) >= 1 << 29;
    plus(
        add_terms(printer, None, &terms, if is_huge { "L" } else { "" }),
        constant,
    )
    .code
}

/// Buffers in scratch whose rows move alike share a register, being a constant apart.
fn row(printer: &mut Printer, source: Source, offset: Vec<(Id, i64)>) -> String {
    let (buffer, homes) = (
        printer.buffer(source),
        offset
            .iter()
            .map(|term| printer.code.home(&printer.dag, term.0)),
    );
    let left = printer.code.rise(homes.max().unwrap_or(0));
    let (own, element) = ((buffer.name.clone(), offset), c_type(buffer.element));
    if !printer.code.innermost().rows.contains_key(&own) {
        let shared = match buffer.space {
            Space::Scratch(bytes) => printer
                .dag
                .as_int(bytes)
                .map(|bytes| ((format!("{element} block"), own.1.clone()), bytes)),
            _ => None,
        };
        let known = shared.as_ref().and_then(|(key, bytes)| {
            Some((printer.code.innermost().rows.get(key)?.clone(), bytes))
        });
        let value = match known {
            Some(((other, first), bytes)) => {
                plus(
                    Text::atom(other),
                    (bytes - first) / buffer.element.bytes() as i64,
                )
                .code
            }
            None => {
                printer.mentioned.insert(buffer.name.clone());
                format!(
                    "tune_row({element}, {}, {})",
                    buffer.name,
                    add_terms(printer, None, &own.1, "L").code
                )
            }
        };
        let name = printer.fresh(&format!("{}_row", buffer.name));
        printer
            .code
            .define(element, &format!("*const {name}"), &value);
        let rows = &mut printer.code.innermost().rows;
        if let Some((key, bytes)) = shared {
            rows.entry(key).or_insert((name.clone(), bytes));
        }
        rows.insert(own.clone(), (name, 0));
    }
    let name = printer.code.innermost().rows[&own].0.clone();
    printer.code.descend(left);
    name
}

/// `suffix` gives the strides their type.
fn add_terms(
    printer: &mut Printer,
    mut sum: Option<Text>,
    terms: &[(Id, i64)],
    suffix: &str,
) -> Text {
    for (term, stride) in terms {
        let mut term = printer.text(*term);
        if stride.abs() != 1 {
            term = Text::infix(term, "*", Text::number(format!("{}{suffix}", stride.abs())));
        }
        sum = Some(match sum {
            Some(sum) => signed(sum, *stride, term),
            None if *stride < 0 => Text::prefix("-", term),
            None => term,
        });
    }
    sum.unwrap_or_else(|| Text::number("0".to_owned()))
}

fn plus(sum: Text, constant: i64) -> Text {
    match constant {
        0 => sum,
        _ => signed(sum, constant, Text::number(constant.abs().to_string())),
    }
}

fn signed(sum: Text, sign: i64, magnitude: Text) -> Text {
    Text::infix(sum, if sign < 0 { "-" } else { "+" }, magnitude)
}
