//! The program of one window: shorter arrays, and the true index wherever its value matters.

use spaces::program::{
    Array, BinaryOp, Element, Expr, ExprKind, Program, Source, Statement, Type, Var,
};

use super::{Decomposition, Direction, Length};

/// A direction that is cut, and the scalar that says where the window starts.
#[derive(Clone, Copy)]
struct Cut<'a> {
    along: &'a Direction,
    origin: usize,
}

pub(super) fn windowed(whole: &Decomposition, shape: &[Option<Length>]) -> Program {
    let mut program = whole.program.clone();
    let mut cuts = Vec::new();
    for (along, length) in whole.directions.iter().zip(shape) {
        let Some(length) = length else { continue };
        for (array, axis) in program.arrays.iter_mut().zip(&along.axes) {
            if let Some(extent) = axis.map(|axis| &mut array.shape[axis]) {
                let surplus = *extent - along.extent as usize;
                *extent = length.cells as usize + if length.has_surplus { surplus } else { 0 };
            }
        }
        let origin = program.arrays.len();
        cuts.push(Cut { along, origin });
        for ending in ["origin", "first", "end"] {
            let mut name = format!("{}_{ending}", along.index);
            while program.arrays.iter().any(|array| array.name == name) {
                name.push('0');
            }
            program
                .arrays
                .push(Array::input(name, Element::I32, Vec::new()));
        }
    }
    // On a torus one place in a window is -1 to the first cell and N - 1 to the last. A temporary that
    // cares is substituted into its readers, each of which has one true place.
    let wrapping = Vec::from_iter(cuts.iter().copied().filter(|cut| cut.along.wraps));
    let mut substituted: Vec<Option<Statement>> = Vec::new();
    for (number, statement) in program.statements.iter_mut().enumerate() {
        let value = statement.value.clone();
        statement.value = substitute(&value, &substituted, &mut statement.reductions);
        let cares = statement.array.is_none()
            && place(&statement.value, number, &wrapping) != statement.value;
        substituted.push(cares.then(|| statement.clone()));
        statement.value = place(&statement.value, number, &cuts);
    }
    program
}

/// Gives the indices their true values, except as subscripts of axes that are cut with them.
fn place(expr: &Expr, statement: usize, cuts: &[Cut]) -> Expr {
    let integer = |kind| Expr {
        ty: Type::I32,
        kind,
    };
    let binary = |op, a, b| integer(ExprKind::Binary(op, Box::new(a), Box::new(b)));
    if let Some(Var::Index(index)) = expr.as_var()
        && let Some(cut) = cuts
            .iter()
            .find(|cut| cut.along.indices[statement] == Some(index))
    {
        let origin = integer(ExprKind::Var(Var::Given(cut.origin)));
        let moved = binary(BinaryOp::Add, expr.clone(), origin);
        return match cut.along.wraps {
            true => binary(
                BinaryOp::Mod,
                moved,
                integer(ExprKind::Int(cut.along.extent)),
            ),
            false => moved,
        };
    }
    let is_cut = |axis| {
        cuts.iter().any(|cut| match expr.kind {
            ExprKind::Read(Source::Array { array, .. }, _) => cut.along.axes[array] == Some(axis),
            ExprKind::Read(Source::Temporary(number), _) => cut.along.indices[number] == Some(axis),
            _ => false,
        })
    };
    expr.map(&mut |axis, operand| match is_cut(axis) {
        true => place_offsets(operand, statement, cuts),
        false => place(operand, statement, cuts),
    })
}

/// The same within the reads that give a subscript its offset.
fn place_offsets(subscript: &Expr, statement: usize, cuts: &[Cut]) -> Expr {
    match subscript.kind {
        ExprKind::Read(..) => place(subscript, statement, cuts),
        _ => subscript.map(&mut |_, operand| place_offsets(operand, statement, cuts)),
    }
}

/// Replaces the reads of some temporaries by their formulas, whose reductions join the reader's.
fn substitute(expr: &Expr, formulas: &[Option<Statement>], reductions: &mut Vec<String>) -> Expr {
    if let ExprKind::Read(Source::Temporary(number), at) = &expr.kind
        && let Some(formula) = &formulas[*number]
    {
        let first = reductions.len();
        reductions.extend(formula.reductions.iter().cloned());
        return converted(moved(&formula.value, at, first), expr.ty);
    }
    expr.map(&mut |_, operand| substitute(operand, formulas, reductions))
}

/// A formula at the cell `at`, with its reduction variables numbered from `first`.
fn moved(expr: &Expr, at: &[Expr], first: usize) -> Expr {
    let mut expr = expr.map(&mut |_, operand| moved(operand, at, first));
    match &mut expr.kind {
        ExprKind::Var(Var::Index(index)) => return converted(at[*index].clone(), Type::I32),
        ExprKind::Var(Var::Reduction(variable)) | ExprKind::Reduce { variable, .. } => {
            *variable += first
        }
        _ => {}
    }
    expr
}

fn converted(expr: Expr, ty: Type) -> Expr {
    match expr.ty == ty {
        true => expr,
        false => Expr {
            ty,
            kind: ExprKind::Cast(ty.element(), Box::new(expr)),
        },
    }
}
