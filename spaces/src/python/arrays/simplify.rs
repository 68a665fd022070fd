//! Simpler expressions of the same value, given what is known of integers.

use super::Code;
use crate::arithmetic::{self, Number};
use crate::lowering::build::{self, as_float, float, int, typed};
use crate::lowering::ranges::{Linear, Ranges};
use crate::program::BinaryOp::{Add, And, Eq, FloorDiv, Max, Min, Mod, Mul, Ne, Or, Sub};
use crate::program::{Element, Expr, ExprKind, Source, TableValues, Type, UnaryOp};

/// An integer may come out in the other width.
pub fn simplified(code: &Code, expr: &Expr) -> Expr {
    let ranges = code.ranges();
    let inner = |expr: &Expr| simplified(code, expr);
    let result = match &expr.kind {
        ExprKind::Read(source, at) => {
            let at = Vec::from_iter(at.iter().map(inner));
            looked_up(code, *source, &at).unwrap_or(Expr {
                ty: expr.ty,
                kind: ExprKind::Read(*source, at),
            })
        }
        ExprKind::Cast(element, operand) => converted(ranges, *element, inner(operand)),
        ExprKind::Unary(UnaryOp::Not, operand) => build::not(inner(operand)),
        ExprKind::Unary(op, operand) => build::unary(*op, typed(inner(operand), expr.ty)),
        ExprKind::Select {
            condition,
            then,
            otherwise,
        } => match (inner(condition), inner(then), inner(otherwise)) {
            (_, then, otherwise) if build::same(&then, &otherwise) => then,
            (condition, then, otherwise) => match (then.as_int(), otherwise.as_int()) {
                (Some(1), Some(0)) => condition,
                (Some(0), Some(1)) => build::not(condition),
                _ => ranges.choose(condition, then, otherwise),
            },
        },
        ExprKind::Binary(op, a, b) => {
            let (ty, a, b) = (a.ty, inner(a), inner(b));
            match op {
                _ if ty.is_float() => build::binary(*op, a, b),
                And => build::and(a, b),
                Or => build::or(a, b),
                Min | Max => ranges.extreme(*op, a, b),
                Ne | Eq if is_test(&a) && b.as_int() == Some(0) => {
                    if *op == Ne {
                        a
                    } else {
                        build::not(a)
                    }
                }
                _ if op.compares() => ranges.compare(*op, a, b),
                Add | Sub | Mul if ranges.is_steady(&a) && ranges.is_steady(&b) => {
                    ranges.exact(*op, a, b)
                }
                FloorDiv | Mod if let Some(divisor @ 1..) = b.as_int() => {
                    divided(ranges, *op == Mod, a, divisor)
                }
                _ => build::binary(*op, typed(a, ty), typed(b, ty)),
            }
        }
        _ => expr.clone(),
    };
    match result.as_int() {
        Some(n) => int(n),
        None => result,
    }
}

pub fn is_test(expr: &Expr) -> bool {
    matches!(&expr.kind, ExprKind::Binary(op, ..) if op.is_test())
        || matches!(expr.kind, ExprKind::Unary(UnaryOp::Not, _))
}

fn converted(ranges: Ranges, to: Element, expr: Expr) -> Expr {
    let constant = expr
        .as_int()
        .map(Number::Int)
        .or(as_float(&expr).map(Number::Float));
    match constant.map(|it| arithmetic::cast(to, it)) {
        Some(Number::Int(n)) => int(n),
        Some(Number::Float(x)) => float(x, to.promoted()),
        None if to.is_float() && to.promoted() == expr.ty => expr,
        None if to.is_float() || expr.ty.is_float() => build::cast(to, expr),
        None => ranges.wrapped(expr, to),
    }
}

/// Takes the multiples of the divisor out, and the rest too if its quotient is known. That undoes a reshape.
fn divided(ranges: Ranges, is_remainder: bool, dividend: Expr, divisor: i64) -> Expr {
    let op = if is_remainder { Mod } else { FloorDiv };
    let parts = ranges.gap(&dividend, &int(0)).1.and_then(|sum| {
        let (multiples, terms): (Vec<_>, _) = sum
            .terms
            .into_iter()
            .partition(|term| term.1 % divisor == 0);
        let rest = Linear { terms, ..sum };
        let (range, wide) = (ranges.of_sum(&rest), i128::from(divisor));
        let constant = i64::try_from(range.low.div_euclid(wide))
            .ok()
            .filter(|it| i128::from(*it) == range.high.div_euclid(wide))?;
        match is_remainder {
            true => rest.plus(&Linear::constant(constant), -divisor),
            false => Some(Linear {
                constant,
                ..Linear {
                    terms: multiples,
                    constant: 0,
                }
                .divided(divisor)?
            }),
        }
    });
    match parts {
        Some(sum) => ranges.spell(&sum),
        None if ranges.of(&dividend).fits(Element::I32) => {
            build::binary(op, typed(dividend, Type::I32), int(divisor))
        }
        None => build::binary(op, dividend, int(divisor)),
    }
}

fn looked_up(code: &Code, source: Source, at: &[Expr]) -> Option<Expr> {
    let Source::Table(table) = source else {
        return None;
    };
    let (table, mut place) = (&code.tables[table], 0);
    for (subscript, extent) in at.iter().zip(&table.shape) {
        place = place * extent
            + usize::try_from(subscript.as_int()?)
                .ok()
                .filter(|it| it < extent)?;
    }
    Some(match &table.values {
        TableValues::Int(values) => int(values[place]),
        TableValues::Float(values) => float(values[place], Type::F64),
    })
}
