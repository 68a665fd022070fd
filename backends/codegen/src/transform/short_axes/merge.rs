//! Merges a short last axis with the one before it, where every cell along it is treated alike.
//!
//! A row of `W` pixels with three colours becomes one of `3 * W` cells, whose neighbours are three apart.

use std::collections::BTreeMap;

use spaces::program::{
    BinaryOp, Boundary, Dynamic, Expr, ExprKind, Program, Role, Source, Statement, UnaryOp, Var,
};

use super::{Relaid, binary, extent, int, integer, short_length};
use crate::graph::newest;

/// Longer rows, or reads further along one, would leave no room for sums of subscripts in 32 bits.
const LONGEST_MERGED: i64 = 1 << 29;
const FARTHEST_OFFSET: i64 = 1 << 14;

struct Merger<'a> {
    program: &'a Program,
    /// For each source that is read or assigned: the length of the axis that is merged away, if one is.
    widths: BTreeMap<Source, Option<i64>>,
    is_possible: bool,
    /// Within a subscript, a read outside a fixed axis is clamped, which would take another colour.
    has_data_in_subscripts: bool,
    may_leave_a_fixed_axis: bool,
}

/// The statement at hand: the place of its last index but one, and the length of its last.
#[derive(Clone, Copy)]
struct Row {
    along: usize,
    width: i64,
}

/// `None` if no assigned array has a short last axis, or if its two last indices do more than pick neighbours.
pub fn merge_short_axes(program: &Program) -> Option<Relaid> {
    let mut merger = Merger {
        program,
        widths: BTreeMap::new(),
        is_possible: true,
        has_data_in_subscripts: false,
        may_leave_a_fixed_axis: false,
    };
    let mut relaid = Relaid::unchanged(program);
    for (number, statement) in program.statements.iter().enumerate().rev() {
        let row = merger.row_of(number, statement);
        let new = &mut relaid.program.statements[number];
        new.value = merger.expr(&statement.value, row);
        if let Some(Row { along, .. }) = row {
            new.indices.pop();
            relaid.origins[number].dropped = Some(along + 1);
        }
    }
    let Program {
        arrays, dynamic, ..
    } = &mut relaid.program;
    for (source, width) in &merger.widths {
        let (Source::Array { array, .. }, Some(width)) = (*source, *width) else {
            continue;
        };
        let along = arrays[array].shape.len() - 2;
        arrays[array].boundary.pop();
        arrays[array].shape.pop();
        arrays[array].shape[along] *= width as usize;
        merger.is_possible &= arrays[array].shape[along] as i64 <= LONGEST_MERGED;
        if let Some(Dynamic { shapes, sizes, .. }) = dynamic {
            let shape = &mut shapes[array];
            shape.pop();
            for var in shape[along].variables() {
                if let Var::Size(size) = var {
                    sizes[size].most = sizes[size].most.min(LONGEST_MERGED / width);
                }
            }
            shape[along] = binary(BinaryOp::Mul, shape[along].clone(), int(width));
        }
    }
    merger.is_possible &= !(merger.has_data_in_subscripts && merger.may_leave_a_fixed_axis);
    (merger.is_possible && merger.widths.values().any(Option::is_some)).then_some(relaid)
}

impl Merger<'_> {
    fn row_of(&mut self, number: usize, statement: &Statement) -> Option<Row> {
        let along = statement.indices.len().checked_sub(2);
        let Some(array) = statement.array else {
            let width = (*self.widths.get(&Source::Temporary(number))?)?;
            return Some(Row {
                along: along?,
                width,
            });
        };
        let is_recording = matches!(self.program.arrays[array].role, Role::Recording { .. });
        let row = along.filter(|_| !is_recording).and_then(|along| {
            let width = short_length(self.program, array, along + 1)? as i64;
            Some(Row { along, width })
        });
        self.note(Source::Array { array, age: 0 }, row);
        row
    }

    /// A source has to be seen in one way throughout.
    fn note(&mut self, source: Source, row: Option<Row>) {
        let width = row.map(|row| row.width);
        self.is_possible &= *self.widths.entry(newest(source)).or_insert(width) == width;
    }

    fn expr(&mut self, expr: &Expr, row: Option<Row>) -> Expr {
        match &expr.kind {
            ExprKind::Read(source, at) => {
                self.has_data_in_subscripts |= at.iter().any(Expr::reads_data);
                let merged = row.and_then(|row| self.subscript(*source, at, row));
                self.note(*source, row.filter(|_| merged.is_some()));
                if let Some(merged) = merged {
                    let outer = at[..at.len() - 2].iter().map(|x| self.expr(x, row));
                    let at = outer.chain([merged]).collect();
                    return Expr {
                        ty: expr.ty,
                        kind: ExprKind::Read(*source, at),
                    };
                }
            }
            ExprKind::Var(Var::Index(index)) => {
                self.is_possible &= row.is_none_or(|row| *index < row.along)
            }
            ExprKind::Reduce { start, end, .. } if row.is_some() => {
                self.is_possible &= is_offset(start) && is_offset(end);
            }
            _ => {}
        }
        expr.map(&mut |_, operand| self.expr(operand, row))
    }

    /// What stands for a read's last two subscripts, if they pick the same colour of a pixel nearby.
    fn subscript(
        &mut self,
        source: Source,
        at: &[Expr],
        Row { along, width }: Row,
    ) -> Option<Expr> {
        let [.., pixel, colour] = at else {
            return None;
        };
        let offset =
            offset_from(pixel, along).filter(|_| colour.as_var() == Some(Var::Index(along + 1)))?;
        let own = integer(ExprKind::Var(Var::Index(along)));
        let times_width = |pixels| binary(BinaryOp::Mul, pixels, int(width));
        let cell = binary(BinaryOp::Add, own, times_width(offset));
        let array = match source {
            Source::Array { array, .. } => array,
            Source::Temporary(_) => return Some(cell),
            Source::Table(_) => return None,
        };
        if extent(self.program, array, at.len() - 1).as_int() != Some(width) {
            return None;
        }
        // These rules act on whole pixels, and so do the others as they stand.
        let pixels = extent(self.program, array, at.len() - 2);
        let last = binary(BinaryOp::Sub, pixels.clone(), int(1));
        let [pixel, colour] =
            [BinaryOp::FloorDiv, BinaryOp::Mod].map(|op| binary(op, cell.clone(), int(width)));
        let pixel = match self.program.arrays[array].boundary[at.len() - 2] {
            Boundary::Clamp => binary(BinaryOp::Max, binary(BinaryOp::Min, pixel, last), int(0)),
            Boundary::Mirror => reflected(pixel, last),
            Boundary::Zero | Boundary::Periodic => return Some(cell),
            Boundary::Fixed => {
                self.may_leave_a_fixed_axis = true;
                return Some(cell);
            }
        };
        let is_inside = binary(
            BinaryOp::And,
            binary(BinaryOp::Ge, cell.clone(), int(0)),
            binary(BinaryOp::Lt, cell.clone(), times_width(pixels)),
        );
        Some(integer(ExprKind::Select {
            condition: Box::new(is_inside),
            then: Box::new(cell),
            otherwise: Box::new(binary(BinaryOp::Add, times_width(pixel), colour)),
        }))
    }
}

/// What a subscript adds to an index, if it is that index and an offset.
fn offset_from(subscript: &Expr, index: usize) -> Option<Expr> {
    match &subscript.kind {
        ExprKind::Var(Var::Index(own)) if *own == index => Some(int(0)),
        ExprKind::Binary(BinaryOp::Add, a, b) if is_offset(a) => {
            Some(binary(BinaryOp::Add, offset_from(b, index)?, (**a).clone()))
        }
        ExprKind::Binary(op @ (BinaryOp::Add | BinaryOp::Sub), a, b) if is_offset(b) => {
            Some(binary(*op, offset_from(a, index)?, (**b).clone()))
        }
        _ => None,
    }
}

/// A subscript mirrored into the cells from 0 to `last`.
fn reflected(subscript: Expr, last: Expr) -> Expr {
    let turn = binary(
        BinaryOp::Mod,
        subscript,
        binary(BinaryOp::Mul, last.clone(), int(2)),
    );
    let from_last = binary(BinaryOp::Sub, turn, last.clone());
    binary(
        BinaryOp::Sub,
        last,
        integer(ExprKind::Unary(UnaryOp::Abs, Box::new(from_last))),
    )
}

/// Whether it is made of small constants and variables of reductions.
fn is_offset(expr: &Expr) -> bool {
    match &expr.kind {
        ExprKind::Int(value) => value.abs() <= FARTHEST_OFFSET,
        ExprKind::Var(Var::Reduction(_)) => true,
        ExprKind::Binary(BinaryOp::Add | BinaryOp::Sub, a, b) => is_offset(a) && is_offset(b),
        _ => false,
    }
}
