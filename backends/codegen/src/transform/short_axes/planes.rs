//! Splits arrays and temporaries into a plane for each subscript of their short axis, and writes out
//! a statement for each plane.

use std::collections::{BTreeMap, BTreeSet};

use spaces::program::{Array, Expr, ExprKind, Program, Role, Source, Statement, TableValues, Var};

use super::{Home, LONGEST_SHORT_AXIS, Origin, Plane, Relaid, binary, int, short_length};
use crate::expr::algebra::{combining, redirected};

/// Written out, a program may have so many operations.
const MOST_OPERATIONS: usize = 20_000;

/// What becomes of one statement.
#[derive(Clone, Default)]
struct Split {
    /// The index that its planes lack.
    index: Option<usize>,
    /// By their subscripts, or else the one statement at 0. Reads still name the user's sources.
    values: BTreeMap<i64, Expr>,
}

struct Splitter<'a> {
    program: &'a Program,
    /// For each array, the axis along which it is split.
    axes: Vec<Option<usize>>,
    /// For each statement.
    splits: Vec<Split>,
    operations: usize,
}

/// `None` if no assigned array has a short axis, or if some subscript along one is not a constant that picks a plane.
pub fn split_into_planes(program: &Program) -> Option<Relaid> {
    let axis = |(number, array): (usize, &Array)| {
        let ends = [array.shape.len().checked_sub(1)?, 0];
        let axis = ends
            .into_iter()
            .find(|axis| short_length(program, number, *axis).is_some());
        axis.filter(|_| matches!(array.role, Role::Output | Role::Field { .. }))
    };
    let mut splitter = Splitter {
        axes: program.arrays.iter().enumerate().map(axis).collect(),
        splits: vec![Split::default(); program.statements.len()],
        operations: 0,
        program,
    };
    splitter.axes.iter().flatten().next()?;
    // A temporary has the planes that its readers want.
    for number in (0..program.statements.len()).rev() {
        splitter.splits[number] = splitter.split(number)?;
    }
    splitter.assemble()
}

impl Splitter<'_> {
    fn split(&mut self, number: usize) -> Option<Split> {
        let statement = &self.program.statements[number];
        let planes = match statement.array {
            Some(array) => self.axes[array].map(|axis| {
                (
                    axis,
                    BTreeSet::from_iter(0..self.program.arrays[array].shape[axis] as i64),
                )
            }),
            None => self.wanted_planes(number),
        };
        let (index, subscripts) = planes.unzip();
        let mut values = BTreeMap::new();
        for at in subscripts.unwrap_or([0].into()) {
            let value = substituted(&statement.value, &|var| match (var, index) {
                (Var::Index(own), Some(index)) if own == index => ExprKind::Int(at),
                (Var::Index(own), Some(index)) if own > index => ExprKind::Var(Var::Index(own - 1)),
                _ => ExprKind::Var(var),
            });
            values.insert(at, self.unrolled(&value));
        }
        (self.operations <= MOST_OPERATIONS).then_some(Split { index, values })
    }

    /// An end axis of a temporary that is read only at a few constants, and those.
    fn wanted_planes(&self, number: usize) -> Option<(usize, BTreeSet<i64>)> {
        let mut reads = Vec::new();
        for value in self.splits.iter().flat_map(|split| split.values.values()) {
            value.walk(&mut |part| match &part.kind {
                ExprKind::Read(Source::Temporary(own), at) if *own == number => reads.push(at),
                _ => {}
            });
        }
        let last = reads
            .first()?
            .len()
            .checked_sub(1)
            .filter(|last| *last > 0)?;
        [last, 0].into_iter().find_map(|axis| {
            let constants = reads.iter().map(|at| self.constant(&at[axis]));
            let constants = constants.collect::<Option<BTreeSet<i64>>>()?;
            (constants.len() <= LONGEST_SHORT_AXIS).then_some((axis, constants))
        })
    }

    /// Writes out the short reductions that run across planes.
    fn unrolled(&mut self, expr: &Expr) -> Expr {
        self.operations += 1;
        if let ExprKind::Reduce {
            reducer,
            variable,
            start,
            end,
            term,
        } = &expr.kind
            && let Some((start, end)) = self.constant(start).zip(self.constant(end))
            && (1..=LONGEST_SHORT_AXIS as i64).contains(&(end - start))
            && self.operations <= MOST_OPERATIONS
            && self.picks_planes(term, Var::Reduction(*variable))
        {
            let terms = (start..end).map(|at| {
                self.unrolled(&substituted(
                    term,
                    &|var| match var == Var::Reduction(*variable) {
                        true => ExprKind::Int(at),
                        false => ExprKind::Var(var),
                    },
                ))
            });
            let total = terms.reduce(|total, term| binary(combining(*reducer), total, term));
            return total.expect("the range is not empty");
        }
        expr.map(&mut |_, operand| self.unrolled(operand))
    }

    /// Whether a variable, with no index beside it, subscripts an axis that is or may be split.
    fn picks_planes(&self, term: &Expr, variable: Var) -> bool {
        let picks = |subscript: &Expr| {
            let variables = subscript.variables();
            variables.contains(&variable)
                && !variables.iter().any(|var| matches!(var, Var::Index(_)))
        };
        let mut found = false;
        term.walk(&mut |part| {
            found |= match &part.kind {
                ExprKind::Read(Source::Array { array, .. }, at) => {
                    self.axes[*array].is_some_and(|axis| picks(&at[axis]))
                }
                ExprKind::Read(Source::Temporary(_), at) if let [first, .., last] = &at[..] => {
                    picks(first) || picks(last)
                }
                _ => false,
            }
        });
        found
    }

    fn constant(&self, expr: &Expr) -> Option<i64> {
        if let ExprKind::Read(Source::Table(table), at) = &expr.kind {
            let table = &self.program.tables[*table];
            let place = at
                .iter()
                .zip(&table.shape)
                .try_fold(0, |place, (at, extent)| {
                    let at = usize::try_from(self.constant(at)?)
                        .ok()
                        .filter(|at| at < extent)?;
                    Some(place * extent + at)
                })?;
            let TableValues::Int(values) = &table.values else {
                return None;
            };
            return Some(values[place]);
        }
        let operands = expr.operands().map(|operand| self.constant(operand));
        let operands = operands
            .collect::<Option<Vec<i64>>>()
            .filter(|_| !expr.ty.is_float())?;
        let value = expr.map(&mut |place, _| int(operands[place]));
        value.variables().is_empty().then(|| value.at_sizes(&[]))?
    }

    fn assemble(self) -> Option<Relaid> {
        let (old, mut homes, mut origins) = (self.program, Vec::new(), Vec::new());
        for (array, axis) in self.axes.iter().enumerate() {
            let count = axis.map_or(1, |axis| old.arrays[array].shape[axis] as i64);
            let plane = |index| axis.map(|axis| Plane { axis, count, index });
            homes.extend((0..count).map(|index| Home {
                array,
                plane: plane(index),
            }));
        }
        let mut numbers = BTreeMap::new();
        for (statement, split) in self.splits.iter().enumerate() {
            for at in split.values.keys() {
                numbers.insert((statement, *at), origins.len());
                origins.push(Origin {
                    statement,
                    dropped: split.index,
                });
            }
        }
        let renamer = Renamer {
            splitter: &self,
            homes: &homes,
            numbers: &numbers,
        };
        let statements = numbers
            .keys()
            .map(|(number, at)| renamer.statement(*number, *at));
        let mut program = Program {
            statements: statements.collect::<Option<_>>()?,
            arrays: homes
                .iter()
                .map(|home| plane_of(&old.arrays[home.array], home.plane))
                .collect(),
            ..old.clone()
        };
        if let Some(dynamic) = &mut program.dynamic {
            let shape = |home: &Home| {
                without(
                    &dynamic.shapes[home.array],
                    home.plane.map(|plane| plane.axis),
                )
            };
            dynamic.shapes = homes.iter().map(shape).collect();
        }
        Some(Relaid {
            program,
            origins,
            homes,
        })
    }
}

/// Turns the user's sources into their planes.
struct Renamer<'a> {
    splitter: &'a Splitter<'a>,
    homes: &'a [Home],
    /// Of the new statements, by the user's and the plane.
    numbers: &'a BTreeMap<(usize, i64), usize>,
}

impl Renamer<'_> {
    fn statement(&self, number: usize, at: i64) -> Option<Statement> {
        let (old, split) = (
            &self.splitter.program.statements[number],
            &self.splitter.splits[number],
        );
        Some(Statement {
            name: plane_name(&old.name, split.index.map(|_| at)),
            array: old.array.and_then(|array| self.array(array, at)),
            indices: without(&old.indices, split.index),
            reductions: old.reductions.clone(),
            value: self.expr(&split.values[&at], true)?,
        })
    }

    fn array(&self, array: usize, at: i64) -> Option<usize> {
        let is_it =
            |home: &Home| home.array == array && home.plane.is_none_or(|plane| plane.index == at);
        self.homes.iter().position(is_it)
    }

    /// A read on a branch that is not taken may have any plane.
    fn expr(&self, old: &Expr, is_taken: bool) -> Option<Expr> {
        let idle = match &old.kind {
            ExprKind::Select { condition, .. } => self
                .splitter
                .constant(condition)
                .map(|holds| if holds == 0 { 1 } else { 2 }),
            _ => None,
        };
        let operands = old
            .operands()
            .enumerate()
            .map(|(place, operand)| self.expr(operand, is_taken && Some(place) != idle));
        let mut operands = operands.collect::<Option<Vec<Expr>>>()?.into_iter();
        let mut new = old.map(&mut |_, _| operands.next().expect("there is one for each"));
        let ExprKind::Read(source, at) = &mut new.kind else {
            return Some(new);
        };
        let mut plane = |axis: Option<usize>| {
            axis.map_or(Some(0), |axis| self.splitter.constant(&at.remove(axis)))
        };
        match source {
            Source::Array { array, .. } => {
                let (axis, declared) = (
                    self.splitter.axes[*array],
                    &self.splitter.program.arrays[*array],
                );
                let mut index = plane(axis)?;
                if let Some(axis) =
                    axis.filter(|axis| !is_taken || declared.boundary[*axis].redirects())
                {
                    index = redirected(declared.boundary[axis], index, declared.shape[axis] as i64);
                }
                *array = self.array(*array, index)?;
            }
            Source::Temporary(number) => {
                *number = self.numbers[&(*number, plane(self.splitter.splits[*number].index)?)]
            }
            Source::Table(_) => {}
        }
        Some(new)
    }
}

fn plane_of(array: &Array, plane: Option<Plane>) -> Array {
    let axis = plane.map(|plane| plane.axis);
    Array {
        name: plane_name(&array.name, plane.map(|plane| plane.index)),
        shape: without(&array.shape, axis),
        boundary: without(&array.boundary, axis),
        ..array.clone()
    }
}

fn plane_name(name: &str, at: Option<i64>) -> String {
    at.map_or(name.to_owned(), |at| {
        format!("{name}{at}").replace('-', "_")
    })
}

fn without<T: Clone>(list: &[T], place: Option<usize>) -> Vec<T> {
    let others = list
        .iter()
        .enumerate()
        .filter(|(own, _)| Some(*own) != place);
    others.map(|(_, entry)| entry.clone()).collect()
}

fn substituted(expr: &Expr, value_of: &impl Fn(Var) -> ExprKind) -> Expr {
    match expr.as_var() {
        Some(var) => Expr {
            ty: expr.ty,
            kind: value_of(var),
        },
        None => expr.map(&mut |_, operand| substituted(operand, value_of)),
    }
}
