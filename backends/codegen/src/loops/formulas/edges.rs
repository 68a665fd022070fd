//! Boundary rules for a formula that was loops, whose tests of indices already keep every read inside its array.

use spaces::affine::{Affine, System};
use spaces::program::{Array, BinaryOp, Boundary, Expr, ExprKind, Program, Source, Var};

use crate::loops::syntax::Sum;

/// Takes the fixed rule, which has the fastest code, unless data or a reduction decides what is read: a read that is not
/// reached might then count. Tests that say no more than that rule does are dropped.
pub fn choose(program: &mut Program) {
    if program
        .statements
        .iter()
        .any(|statement| is_steered(&statement.value))
    {
        return program
            .arrays
            .iter_mut()
            .for_each(|array| array.boundary.fill(Boundary::Clamp));
    }
    for statement in &mut program.statements {
        let (
            Some(own),
            ExprKind::Select {
                condition,
                then,
                otherwise,
            },
        ) = (statement.array, &statement.value.kind)
        else {
            continue;
        };
        let is_kept = matches!(&otherwise.kind, ExprKind::Read(Source::Array { array, .. }, at)
            if *array == own && at.iter().enumerate().all(|(axis, subscript)| subscript.as_var() == Some(Var::Index(axis))));
        let mut computed = System::default();
        for part in [otherwise, then] {
            require_inside(part, &program.arrays, &mut computed);
        }
        if is_kept && follows(condition, &computed) {
            statement.value = (**then).clone();
        }
    }
}

fn is_steered(expr: &Expr) -> bool {
    let is_own = match &expr.kind {
        ExprKind::Select {
            condition: test, ..
        }
        | ExprKind::Binary(BinaryOp::And | BinaryOp::Or, test, _) => test.reads_data(),
        ExprKind::Reduce { .. } => true,
        ExprKind::Read(_, at) => at.iter().any(Expr::reads_data),
        _ => false,
    };
    is_own || expr.operands().any(is_steered)
}

/// In a statement's indices.
fn affine(expr: &Expr) -> Option<Affine> {
    let sum = Sum::of(expr);
    let terms = sum.terms.iter().map(|(term, factor)| match term.as_var()? {
        Var::Index(axis) => Some((axis, *factor)),
        _ => None,
    });
    Some(Affine::new(
        terms.collect::<Option<Vec<_>>>()?,
        sum.constant,
    ))
}

/// Adds that the reads which every cell makes are inside their arrays.
fn require_inside(expr: &Expr, arrays: &[Array], cells: &mut System) {
    match &expr.kind {
        ExprKind::Select { .. }
        | ExprKind::Reduce { .. }
        | ExprKind::Binary(BinaryOp::And | BinaryOp::Or, ..) => {}
        ExprKind::Read(Source::Array { array, .. }, at) => {
            for (subscript, extent) in at.iter().map(affine).zip(&arrays[*array].shape) {
                *cells = cells.and(
                    subscript
                        .into_iter()
                        .flat_map(|at| [-at.clone() + (*extent as i64 - 1), at]),
                );
            }
        }
        _ => expr
            .operands()
            .for_each(|operand| require_inside(operand, arrays, cells)),
    }
}

fn follows(condition: &Expr, cells: &System) -> bool {
    match &condition.kind {
        ExprKind::Binary(BinaryOp::And, a, b) => follows(a, cells) && follows(b, cells),
        ExprKind::Binary(BinaryOp::Ge, a, b) => affine(a)
            .zip(affine(b))
            .is_some_and(|(a, b)| cells.implies(&(a - b))),
        _ => false,
    }
}
