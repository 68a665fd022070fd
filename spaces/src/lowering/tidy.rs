//! The last steps: dead stores go, scalars that need one get a first value, and what is left is renumbered.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use super::build::{self, branch};
use crate::program::loops::{self, Block, Local, Loops, Place, Stmt};
use crate::program::{Array, Expr, ExprKind, Program, Role, Source, Table, Var};
use crate::{limits, names};

type Live = BTreeSet<usize>;

/// The most operations that an inlined function has as one expression.
const LARGEST_COLLAPSED: usize = 128;

struct Sweep {
    /// The scalars that are live at the head of each loop, by its address. They only grow, which keeps nests cheap.
    heads: BTreeMap<*const Stmt, Live>,
}

fn note_reads(expr: &Expr, live: &mut Live) {
    expr.walk(&mut |part| {
        if let ExprKind::Read(Source::Temporary(local), at) = &part.kind
            && at.is_empty()
        {
            live.insert(*local);
        }
    });
}

impl Sweep {
    /// The statements that matter. `live` holds what is read later, and then what is read from the start.
    fn block(&mut self, block: &[Stmt], live: &mut Live) -> Block {
        let mut kept = Vec::new();
        for statement in block.iter().rev() {
            if let Some(statement) = self.statement(statement, live) {
                statement
                    .expressions()
                    .into_iter()
                    .for_each(|it| note_reads(it, live));
                kept.push(statement);
            }
        }
        kept.reverse();
        kept
    }

    fn statement(&mut self, statement: &Stmt, live: &mut Live) -> Option<Stmt> {
        match statement {
            Stmt::Store(store) => match store.target {
                Source::Temporary(local) if store.at.is_empty() && !live.remove(&local) => None,
                _ => Some(statement.clone()),
            },
            Stmt::If {
                condition,
                then,
                otherwise,
                place,
            } => {
                let mut other = live.clone();
                let (then, otherwise) = (self.block(then, live), self.block(otherwise, &mut other));
                live.append(&mut other);
                (!then.is_empty() || !otherwise.is_empty())
                    .then(|| branch(condition.clone(), then, otherwise, place.clone()))
            }
            Stmt::For {
                index,
                start,
                end,
                body,
            } => {
                let body = self.repeated(statement, body, live);
                (!body.is_empty()).then(|| Stmt::For {
                    index: *index,
                    start: start.clone(),
                    end: end.clone(),
                    body,
                })
            }
            Stmt::While {
                condition,
                body,
                place,
            } => {
                note_reads(condition, live);
                let body = self.repeated(statement, body, live);
                Some(Stmt::While {
                    condition: condition.clone(),
                    body,
                    place: place.clone(),
                })
            }
        }
    }

    fn repeated(&mut self, statement: &Stmt, body: &[Stmt], live: &mut Live) -> Block {
        live.extend(
            self.heads
                .remove(&std::ptr::from_ref(statement))
                .unwrap_or_default(),
        );
        loop {
            let mut at_start = live.clone();
            let kept = self.block(body, &mut at_start);
            if at_start.is_subset(live) {
                self.heads.insert(statement, live.clone());
                return kept;
            }
            live.append(&mut at_start);
        }
    }
}

/// New numbers, in order of first use.
#[derive(Default)]
struct Numbers {
    indices: Renumbering,
    locals: Renumbering,
    tables: Renumbering,
}

#[derive(Default)]
struct Renumbering(BTreeMap<usize, usize>);

impl Renumbering {
    fn of(&mut self, old: usize) -> usize {
        let next = self.0.len();
        *self.0.entry(old).or_insert(next)
    }

    fn apply<T: Clone>(&self, items: &[T]) -> Vec<T> {
        let by_new = BTreeMap::from_iter(self.0.iter().map(|(old, new)| (new, old)));
        by_new.values().map(|old| items[**old].clone()).collect()
    }
}

impl Numbers {
    fn source(&mut self, source: &mut Source) {
        match source {
            Source::Temporary(local) => *local = self.locals.of(*local),
            Source::Table(table) => *table = self.tables.of(*table),
            Source::Array { .. } => {}
        }
    }

    fn expr(&mut self, expr: &Expr) -> Expr {
        let mut expr = expr.map(&mut |_, operand| self.expr(operand));
        match &mut expr.kind {
            ExprKind::Var(Var::Index(index)) => *index = self.indices.of(*index),
            ExprKind::Read(source, _) => self.source(source),
            _ => {}
        }
        expr
    }

    fn block(&mut self, block: &mut Block) {
        for statement in block {
            let expressions = match statement {
                Stmt::For {
                    index, start, end, ..
                } => {
                    *index = self.indices.of(*index);
                    vec![start, end]
                }
                Stmt::While { condition, .. } | Stmt::If { condition, .. } => vec![condition],
                Stmt::Store(store) => {
                    self.source(&mut store.target);
                    store.at.iter_mut().chain([&mut store.value]).collect()
                }
            };
            expressions
                .into_iter()
                .for_each(|expr| *expr = self.expr(expr));
            statement
                .blocks_mut()
                .into_iter()
                .for_each(|inner| self.block(inner));
        }
    }
}

/// The program, or the limit that it is past. `place` is the function's.
pub fn finish(
    name: &str,
    mut loops: Loops,
    mut arrays: Vec<Array>,
    mut tables: Vec<Table>,
    place: &Place,
) -> Result<Program, String> {
    if depth(&loops.body) > limits::BLOCKS {
        return Err(too_deep());
    }
    tidy(&mut loops, &mut tables, place);
    let mut operations = 0;
    loops.walk(|it| operations += 1 + it.expressions().into_iter().map(build::size).sum::<usize>());
    if operations > limits::OPERATIONS {
        return Err(format!(
            "the function has more than {} operations once its calls are inlined",
            limits::OPERATIONS
        ));
    }
    let written = loops::written(&loops.body);
    for (array, it) in arrays.iter_mut().enumerate() {
        if written.contains(&Source::Array { array, age: 0 }) {
            it.role = Role::Output;
        }
    }
    Ok(Program {
        name: names::identifier(name),
        arrays,
        tables,
        statements: Vec::new(),
        steps: None,
        step_limit: None,
        dynamic: None,
        noise: None,
        loops: Some(Arc::new(loops)),
    })
}

pub fn too_deep() -> String {
    format!(
        "loops and conditions are nested more than {} deep",
        limits::BLOCKS
    )
}

fn depth(block: &Block) -> usize {
    block
        .iter()
        .flat_map(|it| it.blocks())
        .map(|inner| 1 + depth(inner))
        .max()
        .unwrap_or(0)
}

/// Without the stores to scalars that nothing reads, and with the scalars that may be read before they are assigned.
pub fn swept(block: &[Stmt]) -> (Block, BTreeSet<usize>) {
    let (mut unassigned, heads) = (Live::new(), BTreeMap::new());
    (Sweep { heads }.block(block, &mut unassigned), unassigned)
}

fn tidy(loops: &mut Loops, tables: &mut Vec<Table>, place: &Place) {
    let (body, unassigned) = swept(&loops.body);
    let zeros = unassigned.into_iter().map(|local| {
        let element = loops.locals[local].element;
        build::store(
            Source::Temporary(local),
            Vec::new(),
            element,
            build::zero(element),
            place.clone(),
        )
    });
    loops.body = zeros.chain(body).collect();
    let mut numbers = Numbers::default();
    numbers.block(&mut loops.body);
    loops.indices = numbers.indices.apply(&loops.indices);
    loops.locals = numbers.locals.apply(&loops.locals);
    *tables = numbers.tables.apply(tables);
}

/// The value of `result` after `block` as one expression, if all that the block does is to assign scalars from `first` on.
pub fn collapsed(block: &[Stmt], result: &Expr, first: usize, locals: &[Local]) -> Option<Expr> {
    fn substituted(
        expr: &Expr,
        values: &BTreeMap<usize, Option<Expr>>,
        is_known: &mut bool,
    ) -> Expr {
        match expr.kind {
            ExprKind::Read(Source::Temporary(local), _) if let Some(value) = values.get(&local) => {
                *is_known &= value.is_some();
                value.as_ref().unwrap_or(expr).clone()
            }
            _ => expr.map(&mut |_, operand| substituted(operand, values, is_known)),
        }
    }
    fn value(expr: &Expr, values: &BTreeMap<usize, Option<Expr>>) -> Option<Expr> {
        let mut is_known = true;
        let value = substituted(expr, values, &mut is_known);
        (is_known && build::size(&value) <= LARGEST_COLLAPSED).then_some(value)
    }
    fn run(
        block: &[Stmt],
        values: &mut BTreeMap<usize, Option<Expr>>,
        is_own: &impl Fn(usize) -> bool,
    ) -> Option<()> {
        for statement in block {
            match statement {
                Stmt::Store(store)
                    if let Source::Temporary(local) = store.target
                        && is_own(local) =>
                {
                    values.insert(local, value(&store.value, values));
                }
                Stmt::If {
                    condition,
                    then,
                    otherwise,
                    ..
                } => {
                    let (condition, mut others) = (value(condition, values)?, values.clone());
                    run(then, values, is_own)?;
                    run(otherwise, &mut others, is_own)?;
                    for (local, value) in values.iter_mut() {
                        let pair = value.take().zip(others.remove(local).flatten());
                        *value = pair.map(|(a, b)| {
                            if build::same(&a, &b) {
                                a
                            } else {
                                build::select(condition.clone(), a, b)
                            }
                        });
                        value.take_if(|it| build::size(it) > LARGEST_COLLAPSED);
                    }
                    values.extend(others.into_keys().map(|local| (local, None)));
                }
                _ => return None,
            }
        }
        Some(())
    }
    let mut values = BTreeMap::new();
    run(block, &mut values, &|local| {
        local >= first && locals[local].shape.is_empty()
    })?;
    value(result, &values)
}
