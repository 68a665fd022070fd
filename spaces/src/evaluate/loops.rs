//! What a loop program means: its statements run in order, with each operation rounded to its type, as in C.

use crate::arithmetic::{Number, binary, cast, rounded, unary};
use crate::error::Result;
use crate::program::loops::{Loops, Place, Stmt};
use crate::program::{BinaryOp, Expr, ExprKind, Program, Source, TableValues, Var};
use crate::{Error, HostArray};

/// Runs a loop program in place on its arrays, and gives up after `most_steps` statements and rounds.
///
/// Fails at a subscript that leaves its array. Panics if the program is a formula, or the arrays do not match it.
pub fn evaluate_loops(program: &Program, arrays: &mut [HostArray], most_steps: u64) -> Result<()> {
    let loops = program.loops.as_deref().expect("a loop program");
    let wanted = program.arrays.iter().map(|it| (it.element, &it.shape[..]));
    assert!(
        wanted.eq(arrays.iter().map(|it| (it.element(), it.shape()))),
        "the arrays of `{}`",
        program.name
    );
    let locals = loops
        .locals
        .iter()
        .map(|it| HostArray::zeros(it.element, it.shape.clone()));
    let mut machine = Machine {
        program,
        loops,
        arrays,
        locals: locals.collect(),
        indices: vec![0; loops.indices.len()],
        steps: 0,
        most_steps,
    };
    machine.block(&loops.body)
}

struct Machine<'a> {
    program: &'a Program,
    loops: &'a Loops,
    arrays: &'a mut [HostArray],
    locals: Vec<HostArray>,
    indices: Vec<i64>,
    steps: u64,
    most_steps: u64,
}

impl Machine<'_> {
    fn step(&mut self, place: &Place) -> Result<()> {
        self.steps += 1;
        match self.steps > self.most_steps {
            true => Err(Error::new(format!(
                "{place}: the function has not ended after {} steps",
                self.most_steps
            ))),
            false => Ok(()),
        }
    }

    fn block(&mut self, block: &[Stmt]) -> Result<()> {
        for statement in block {
            match statement {
                Stmt::For {
                    index,
                    start,
                    end,
                    body,
                } => {
                    let place = &self.loops.indices[*index].place;
                    for value in self.integer(start, place)?..self.integer(end, place)? {
                        self.indices[*index] = value;
                        self.step(place)?;
                        self.block(body)?;
                    }
                }
                Stmt::While {
                    condition,
                    body,
                    place,
                } => {
                    while self.integer(condition, place)? != 0 {
                        self.step(place)?;
                        self.block(body)?;
                    }
                }
                Stmt::If {
                    condition,
                    then,
                    otherwise,
                    place,
                } => {
                    self.block(if self.integer(condition, place)? != 0 {
                        then
                    } else {
                        otherwise
                    })?;
                }
                Stmt::Store(store) => {
                    self.step(&store.place)?;
                    let (value, cell) = (
                        self.value(&store.value, &store.place)?,
                        self.cell(store.target, &store.at, &store.place)?,
                    );
                    let target = match store.target {
                        Source::Array { array, .. } => &mut self.arrays[array],
                        Source::Temporary(local) => &mut self.locals[local],
                        Source::Table(_) => unreachable!("nothing stores to a table"),
                    };
                    match value {
                        Number::Int(n) => target.set_integer(cell, n),
                        Number::Float(x) => target.set(cell, x),
                    }
                }
            }
        }
        Ok(())
    }

    fn cell(&self, source: Source, at: &[Expr], place: &Place) -> Result<usize> {
        let name = self.program.declaration(source).0;
        let extents = self.program.extents(source, at.len());
        at.iter().zip(&*extents).try_fold(0, |cell, (at, &extent)| {
            match self.integer(at, place)? {
                at if (0..extent as i64).contains(&at) => Ok(cell * extent + at as usize),
                at => Err(Error::new(format!(
                    "{place}: a subscript of `{name}` is {at}, and its range is 0 to {}",
                    extent - 1
                ))
                .with_help(
                    "if it comes from data, give that data a range or a function in [inputs]",
                )),
            }
        })
    }

    fn integer(&self, expr: &Expr, place: &Place) -> Result<i64> {
        match self.value(expr, place)? {
            Number::Int(n) => Ok(n),
            Number::Float(_) => unreachable!("subscripts, limits and conditions are integers"),
        }
    }

    fn value(&self, expr: &Expr, place: &Place) -> Result<Number> {
        let value = |expr| self.value(expr, place);
        let exact = match &expr.kind {
            ExprKind::Int(n) => Number::Int(*n),
            ExprKind::Float(x) => Number::Float(*x),
            ExprKind::Var(Var::Index(index)) => Number::Int(self.indices[*index]),
            ExprKind::Read(source, at) => self.read(*source, self.cell(*source, at, place)?),
            ExprKind::Unary(op, a) => unary(*op, value(a)?, expr.ty),
            ExprKind::Binary(op @ (BinaryOp::And | BinaryOp::Or), a, b) => {
                match self.integer(a, place)? {
                    first if (first != 0) == (*op == BinaryOp::Or) => Number::Int(first),
                    _ => value(b)?,
                }
            }
            ExprKind::Binary(op, a, b) => binary(*op, value(a)?, value(b)?, expr.ty),
            ExprKind::Cast(element, a) => cast(*element, value(a)?),
            ExprKind::Select {
                condition,
                then,
                otherwise,
            } => value(if self.integer(condition, place)? != 0 {
                then
            } else {
                otherwise
            })?,
            ExprKind::Var(_) | ExprKind::Reduce { .. } => {
                unreachable!("a loop program has only indices, and no reductions")
            }
        };
        Ok(match exact {
            Number::Float(x) => Number::Float(rounded(x, expr.ty)),
            integer => integer,
        })
    }

    fn read(&self, source: Source, cell: usize) -> Number {
        let cells = match source {
            Source::Array { array, .. } => &self.arrays[array],
            Source::Temporary(local) => &self.locals[local],
            Source::Table(table) => {
                return match &self.program.tables[table].values {
                    TableValues::Int(values) => Number::Int(values[cell]),
                    TableValues::Float(values) => Number::Float(values[cell]),
                };
            }
        };
        match cells.element().is_float() {
            true => Number::Float(cells.get(cell)),
            false => Number::Int(cells.integer(cell)),
        }
    }
}
