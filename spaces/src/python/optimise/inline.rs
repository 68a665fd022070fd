//! Computes a local's cells where they are read, wherever that costs no more than storing them.

use std::collections::{BTreeMap, BTreeSet};

use itertools::Itertools;

use super::accesses::{
    Effects, accesses, counted, divides, flattened, follows, has_index, perfect, reads_in,
};
use crate::lowering::build::{self, typed};
use crate::program::loops::{Block, Stmt, Store};
use crate::program::walk::{rewrite, rewritten, sources_of};
use crate::program::{BinaryOp, Expr, ExprKind, Source, Type, UnaryOp, Var};
use crate::python::arrays::Code;
use crate::python::arrays::simplify::simplified;

/// The most operations, and the longest chain of them, in a statement that has had values put into it.
const LARGEST: usize = 1500;
const HIGHEST: usize = 100;
/// So many cheap operations are repeated, rather than stored.
const MOST_REPEATED: usize = 3;
/// How many statements ahead the reads of a local are looked for.
const FARTHEST: usize = 2000;

struct Inliner<'a> {
    code: &'a Code,
    /// In the whole program's text.
    reads: BTreeMap<Source, usize>,
    stores: BTreeMap<Source, usize>,
}

/// The only store to a local.
struct Definition {
    local: Source,
    /// For each axis, the index that runs along it.
    indices: Vec<usize>,
    value: Expr,
}

/// One read of it.
struct Use<'a> {
    at: &'a [Expr],
    statement: &'a Stmt,
    /// The indices of the loops between the definition and it. A `while` has `None`.
    loops: Vec<Option<usize>>,
}

pub fn inline(code: &Code, body: &mut Block) {
    let (stores, reads): (Vec<_>, Vec<_>) = accesses(body).into_iter().partition(|it| it.is_store);
    Inliner {
        code,
        reads: counted(reads),
        stores: counted(stores),
    }
    .block(body);
}

fn stores(block: &[Stmt]) -> Option<Vec<&Store>> {
    let each = block.iter().map(|statement| match statement {
        Stmt::Store(store) => Some(store),
        _ => None,
    });
    each.collect()
}

fn remove_store(statement: &mut Stmt, local: Source) -> bool {
    match statement {
        Stmt::For { body, .. } => {
            body.retain_mut(|inner| !remove_store(inner, local));
            body.is_empty()
        }
        _ => matches!(statement, Stmt::Store(store) if store.target == local),
    }
}

fn find_uses<'a>(
    statement: &'a Stmt,
    local: Source,
    loops: &[Option<usize>],
    found: &mut Vec<Use<'a>>,
) {
    let inner = match statement {
        Stmt::For { index, .. } => [loops, &[Some(*index)]].concat(),
        Stmt::While { .. } => [loops, &[None]].concat(),
        _ => loops.into(),
    };
    let own = if matches!(statement, Stmt::While { .. }) {
        &inner
    } else {
        loops
    };
    for expr in statement.expressions() {
        reads_in(expr, &mut |read| {
            found.extend((read.source == local).then(|| Use {
                at: read.at,
                statement,
                loops: own.into(),
            }))
        });
    }
    statement
        .blocks()
        .into_iter()
        .flatten()
        .for_each(|it| find_uses(it, local, &inner, found));
}

/// How many operations and reads of arrays a value has, subscripts apart. `None` if one of those is dear.
fn cost(expr: &Expr) -> Option<(usize, usize)> {
    use BinaryOp::*;
    let own = match &expr.kind {
        ExprKind::Read(_, at) if at.iter().any(Expr::reads_data) => return None,
        ExprKind::Read(_, at) => return Some((0, usize::from(!at.is_empty()))),
        ExprKind::Binary(Add | Sub | Mul, ..) | ExprKind::Unary(UnaryOp::Neg, _) => 1,
        ExprKind::Binary(op, ..) if op.compares() => 1,
        ExprKind::Binary(..) | ExprKind::Unary(..) | ExprKind::Select { .. } => return None,
        _ => 0,
    };
    expr.operands().try_fold((own, 0), |sum, it| {
        cost(it).map(|it| (sum.0 + it.0, sum.1 + it.1))
    })
}

/// Whether it is a read, perhaps converted or scaled. A product of matrices takes that as it takes the read.
fn is_scaled_read(expr: &Expr) -> bool {
    let is_fixed = |it: &Expr| cost(it) == Some((0, 0));
    match &expr.kind {
        ExprKind::Binary(BinaryOp::Mul, a, b) => {
            is_fixed(a) && is_scaled_read(b) || is_fixed(b) && is_scaled_read(a)
        }
        _ => cost(expr).is_some_and(|it| it.0 == 0),
    }
}

impl Definition {
    fn at(&self, code: &Code, at: &[Expr]) -> Expr {
        if at.is_empty() {
            return self.value.clone();
        }
        let value = rewritten(&self.value, &mut |part| {
            let axis = self
                .indices
                .iter()
                .position(|it| part.as_var() == Some(Var::Index(*it)));
            axis.map_or(part, |axis| typed(at[axis].clone(), Type::I32))
        });
        typed(simplified(code, &value), self.value.ty)
    }

    /// Whether it would have to divide to find its cells, where a read of the local follows them in memory.
    fn would_divide(&self, code: &Code, at: &[Expr]) -> bool {
        at.iter().any(divides)
            && divides(&rewritten(&self.at(code, at), &mut |it| {
                flattened(code, &it).unwrap_or(it)
            }))
    }

    fn is_worth_inlining(&self, uses: &[Use]) -> bool {
        let first = &uses[0];
        let is_once = uses
            .iter()
            .all(|it| std::ptr::eq(it.statement, first.statement) && it.at == first.at);
        let repeats = uses.iter().any(|it| {
            let mut moving = it
                .at
                .iter()
                .filter(|at| has_index(at, &Vec::from_iter(it.loops.iter().flatten().copied())));
            let is_seen = |index: &Option<usize>| {
                index.is_some_and(|index| it.at.iter().any(|at| has_index(at, &[index])))
            };
            !it.loops.iter().all(is_seen) || moving.by_ref().count() < it.loops.len()
        });
        // The dependence test takes a local as a parameter of the loops inside, which a read of an array is not.
        let steers = |it: &Use| !it.loops.is_empty() || matches!(it.statement, Stmt::For { .. });
        if self.indices.is_empty()
            && !self.value.ty.is_float()
            && self.value.reads_data()
            && uses.iter().any(steers)
        {
            return false;
        }
        let size = |it: &Use| {
            it.statement
                .expressions()
                .into_iter()
                .map(build::size)
                .sum::<usize>()
        };
        let height = |it: &Use| {
            it.statement
                .expressions()
                .into_iter()
                .map(build::height)
                .max()
                .unwrap_or(0)
        };
        let (own_size, own_height) = (build::size(&self.value), build::height(&self.value));
        let is_small = |it: &Use| {
            size(it) + own_size * if is_once { uses.len() } else { 1 } <= LARGEST
                && height(it) + own_height <= HIGHEST
        };
        let is_cheap = match cost(&self.value) {
            Some((operations, 0)) => operations <= MOST_REPEATED,
            Some((operations, _)) if self.indices.is_empty() => operations <= 1,
            Some((operations, 1)) if !repeats => operations <= MOST_REPEATED,
            _ => is_scaled_read(&self.value),
        };
        (is_once && !repeats || is_cheap)
            && uses
                .iter()
                .dedup_by(|a, b| std::ptr::eq(a.statement, b.statement))
                .all(is_small)
    }
}

impl Inliner<'_> {
    fn block(&mut self, block: &mut Block) {
        for mut statement in std::mem::take(block) {
            statement
                .blocks_mut()
                .into_iter()
                .for_each(|inner| self.block(inner));
            block.extend(self.selections(&statement).unwrap_or(vec![statement]));
        }
        let (mut effects, mut is_gone) = (
            Vec::from_iter(block.iter().map(Effects::of)),
            vec![false; block.len()],
        );
        for place in 0..block.len() {
            for definition in self.definitions(&block[place], &effects[place]) {
                let (before, after) = block.split_at_mut(place + 1);
                let Some(users) = self.users(&definition, after, &effects[place + 1..]) else {
                    continue;
                };
                for user in users {
                    rewrite(&mut after[user..=user], &mut |expr| match &expr.kind {
                        ExprKind::Read(source, at) if *source == definition.local => {
                            definition.at(self.code, at)
                        }
                        _ => expr,
                    });
                    self.recount(&mut effects[place + 1 + user], Effects::of(&after[user]));
                }
                is_gone[place] = remove_store(&mut before[place], definition.local);
                self.recount(
                    &mut effects[place],
                    if is_gone[place] {
                        Effects::default()
                    } else {
                        Effects::of(&before[place])
                    },
                );
            }
        }
        let mut is_gone = is_gone.into_iter();
        block.retain(|_| is_gone.next() == Some(false));
    }

    fn recount(&mut self, old: &mut Effects, new: Effects) {
        new.reads
            .iter()
            .for_each(|(source, count)| *self.reads.entry(*source).or_default() += count);
        old.reads
            .iter()
            .for_each(|(source, count)| *self.reads.entry(*source).or_default() -= count);
        *old = new;
    }

    /// A branch that only gives some scalars their values, as stores of selections.
    fn selections(&mut self, statement: &Stmt) -> Option<Block> {
        let Stmt::If {
            condition,
            then,
            otherwise,
            ..
        } = statement
        else {
            return None;
        };
        let (then, otherwise) = (stores(then)?, stores(otherwise)?);
        let is_choice = |it: &&Store| self.code.bounds.steady.contains_key(&it.target);
        (then
            .iter()
            .map(|it| it.target)
            .eq(otherwise.iter().map(|it| it.target))
            && then.iter().all(is_choice))
        .then_some(())?;
        let selection = |(a, b): (&&Store, &&Store)| {
            *self.stores.entry(a.target).or_default() -= 1;
            Stmt::Store(Store {
                value: build::select(condition.clone(), a.value.clone(), b.value.clone()),
                ..(*a).clone()
            })
        };
        let block = Vec::from_iter(then.iter().zip(&otherwise).map(selection));
        block
            .iter()
            .for_each(|it| self.recount(&mut Effects::default(), Effects::of(it)));
        self.recount(&mut Effects::of(statement), Effects::default());
        Some(block)
    }

    fn definitions(&self, statement: &Stmt, effects: &Effects) -> Vec<Definition> {
        let (loops, body) = perfect(statement);
        let define = |store: &Store| {
            let index = |at: &Expr| {
                loops
                    .iter()
                    .copied()
                    .find(|it| at.as_var() == Some(Var::Index(*it)))
            };
            let indices: Vec<usize> = store.at.iter().map(index).collect::<Option<_>>()?;
            let is_whole = indices.len() == loops.len()
                && (loops.is_empty() || self.code.fresh.contains(&store.target));
            let is_own =
                matches!(store.target, Source::Temporary(_)) && self.stores[&store.target] == 1;
            (is_whole && is_own && sources_of(&store.value).is_disjoint(&effects.writes)).then(
                || Definition {
                    local: store.target,
                    indices,
                    value: store.value.clone(),
                },
            )
        };
        stores(body)
            .into_iter()
            .flatten()
            .filter_map(define)
            .collect()
    }

    /// The places of the statements that read a local, if it may be inlined into them all and should be.
    fn users(
        &self,
        definition: &Definition,
        after: &[Stmt],
        effects: &[Effects],
    ) -> Option<Vec<usize>> {
        let (mut left, inputs) = (
            *self.reads.get(&definition.local)?,
            sources_of(&definition.value),
        );
        let (mut users, mut uses) = (Vec::new(), Vec::new());
        for (place, (statement, effects)) in after.iter().zip(effects).enumerate().take(FARTHEST) {
            if let Some(count) = effects.reads.get(&definition.local) {
                left -= count;
                users.push(place);
                find_uses(statement, definition.local, &[], &mut uses);
            }
            let overwrites = !effects.writes.is_disjoint(&inputs);
            if left == 0 {
                let is_worth = !uses.is_empty()
                    && definition.is_worth_inlining(&uses)
                    && !uses
                        .iter()
                        .any(|it| definition.would_divide(self.code, it.at));
                return (is_worth
                    && (!overwrites || self.reads_first(definition, statement, &inputs)))
                .then_some(users);
            }
            (!overwrites).then_some(())?;
        }
        None
    }

    /// Whether a statement would read each cell that a definition does before it stores to that cell.
    fn reads_first(
        &self,
        definition: &Definition,
        statement: &Stmt,
        inputs: &BTreeSet<Source>,
    ) -> bool {
        let (loops, body) = perfect(statement);
        let mut uses = Vec::new();
        find_uses(statement, definition.local, &[], &mut uses);
        let is_inside = |it: &Use| body.iter().position(|own| std::ptr::eq(own, it.statement));
        let Some(stores) = stores(body).filter(|_| uses.iter().all(|it| is_inside(it).is_some()))
        else {
            return !matches!(statement, Stmt::While { .. })
                && uses.iter().all(|it| std::ptr::eq(it.statement, statement));
        };
        let ranges = self.code.ranges();
        let is_fixed = |it: &Expr| ranges.is_steady(it) && !has_index(it, &loops);
        let are_apart = |(a, b): (&Expr, &Expr)| {
            let gap = ranges.gap(a, b).0;
            (is_fixed(a) || is_fixed(b)) && (gap.low > 0 || gap.high < 0)
        };
        let mut is_safe = true;
        for (number, store) in stores
            .into_iter()
            .enumerate()
            .filter(|it| inputs.contains(&it.1.target))
        {
            let is_injective = loops.iter().all(|index| {
                store
                    .at
                    .iter()
                    .any(|at| follows(self.code, at, *index, &loops))
            });
            for own in &uses {
                let is_before = is_inside(own) <= Some(number);
                reads_in(&definition.at(self.code, own.at), &mut |read| {
                    is_safe &= read.source != store.target
                        || is_before && is_injective && (loops.is_empty() || read.at == store.at)
                        || read.at.iter().zip(&store.at).any(are_apart);
                });
            }
        }
        is_safe
    }
}
