//! Loop fusion among array operations, and the contraction of the locals that it leaves to one round.

use std::collections::BTreeMap;

use itertools::Itertools;

use super::accesses::{Access, Effects, accesses, counted, follows, is_product};
use crate::lowering::build;
use crate::program::loops::{Block, Stmt};
use crate::program::walk::{rewrite, statements, substitute};
use crate::program::{Expr, ExprKind, Source, Var};
use crate::python::arrays::Code;

/// How many statements back a loop looks for one to join.
const FARTHEST: usize = 12;
/// The most reads and stores in a fused loop.
const LARGEST: usize = 600;

pub fn fuse(code: &Code, block: &mut Block) {
    let mut done: Vec<(Stmt, Effects)> = Vec::new();
    for statement in std::mem::take(block) {
        let effects = Effects::of(&statement);
        done.push((statement, effects));
        let mut later = done.len() - 1;
        while let Some(place) = join_earlier(code, &mut done, later) {
            later = place;
        }
    }
    for (mut statement, _) in done {
        statement
            .blocks_mut()
            .into_iter()
            .for_each(|inner| fuse(code, inner));
        block.push(statement);
    }
}

/// Fuses a loop into an earlier one, and gives the place of the two. What it needs of the statements between moves before them.
fn join_earlier(code: &Code, done: &mut Vec<(Stmt, Effects)>, later: usize) -> Option<usize> {
    is_fusible(code, &done[later].0).then_some(())?;
    let mut needed: Vec<usize> = Vec::new();
    for earlier in (later.saturating_sub(FARTHEST)..later).rev() {
        let conflicts = |other: &usize| done[earlier].1.conflicts(&done[*other].1).next().is_some();
        let is_blocked = needed.iter().any(conflicts);
        if let Some(both) = (!is_blocked)
            .then(|| fused(code, &done[earlier], &done[later]))
            .flatten()
        {
            let between = done
                .drain(earlier..=later)
                .zip(earlier..)
                .filter(|it| it.1 != earlier && it.1 != later);
            let (before, after): (Vec<_>, Vec<_>) = between.partition(|it| needed.contains(&it.1));
            let effects = Effects::of(&both);
            let all = before
                .into_iter()
                .map(|it| it.0)
                .chain([(both, effects)])
                .chain(after.into_iter().map(|it| it.0));
            done.splice(earlier..earlier, all);
            return Some(earlier + needed.len());
        }
        if is_blocked || conflicts(&later) {
            needed.push(earlier);
        }
    }
    None
}

fn indices_in(block: &[Stmt]) -> Vec<usize> {
    let index = |statement: &Stmt| match statement {
        Stmt::For { index, .. } => Some(*index),
        _ => None,
    };
    statements(block).into_iter().filter_map(index).collect()
}

/// A product that reads each cell many times is better tiled alone, and a scatter would order the rounds.
fn is_fusible(code: &Code, statement: &Stmt) -> bool {
    let Stmt::For { index, .. } = statement else {
        return false;
    };
    let all = accesses(std::slice::from_ref(statement));
    let is_updated = |store: &Access| {
        all.iter()
            .any(|it| !it.is_store && it.source == store.source && it.at == store.at)
    };
    let scatters = all.iter().any(|it| {
        it.is_store && !it.at.iter().all(|at| code.ranges().is_steady(at)) && !is_updated(it)
    });
    code.implicit.contains(index) && !is_product(statement) && !scatters && all.len() <= LARGEST
}

fn fused(
    code: &Code,
    (first, own): &(Stmt, Effects),
    (second, other): &(Stmt, Effects),
) -> Option<Stmt> {
    let (
        Stmt::For {
            index,
            start,
            end,
            body,
        },
        Stmt::For {
            index: old,
            end: other_end,
            body: more,
            ..
        },
    ) = (first, second)
    else {
        return None;
    };
    let shares = other
        .reads
        .keys()
        .chain(&other.writes)
        .any(|it| own.touches(it) && !code.declaration(*it).1.is_empty());
    (end == other_end && shares && is_fusible(code, first)).then_some(())?;
    let mut more = more.clone();
    substitute(&mut more, *old, &build::index(*index));
    let body = [body.clone(), more].concat();
    let (all, loops) = (accesses(&body), [vec![*index], indices_in(&body)].concat());
    let is_set_inside = |at: &Expr| {
        build::reads(at, &|it| {
            own.writes.contains(&it) || other.writes.contains(&it)
        })
    };
    // Then no two rounds touch one of its cells.
    let is_aligned = |source: &Source| {
        let of_it = Vec::from_iter(all.iter().filter(|it| it.source == *source));
        let along = |(axis, at): (usize, &Expr)| {
            follows(code, at, *index, &loops)
                && !is_set_inside(at)
                && of_it.iter().all(|it| it.at[axis] == *at)
        };
        of_it
            .first()
            .is_some_and(|first| first.at.iter().enumerate().any(along))
    };
    // The least number of a fault is the same in any order.
    let is_legal = own
        .conflicts(other)
        .all(|it| is_aligned(it) || *it == code.first_fault);
    let gains = own
        .reads
        .keys()
        .chain(&own.writes)
        .filter(|it| other.touches(it))
        .any(is_aligned);
    (is_legal && gains).then(|| Stmt::For {
        index: *index,
        start: start.clone(),
        end: end.clone(),
        body: body.clone(),
    })
}

/// Drops each axis of a local along which only the current round's cell is used.
pub fn contract(code: &mut Code, body: &mut Block) {
    let everywhere = counted(accesses(body));
    contract_within(code, body, &everywhere);
}

fn contract_within(code: &mut Code, block: &mut Block, everywhere: &BTreeMap<Source, usize>) {
    for statement in block {
        if let Stmt::For { index, body, .. } = statement
            && code.implicit.contains(index)
        {
            let groups = accesses(body)
                .into_iter()
                .filter(|it| code.fresh.contains(&it.source))
                .into_group_map_by(|it| it.source);
            let dropped = groups
                .into_iter()
                .filter(|it| it.1.len() == everywhere[&it.0])
                .filter_map(|(source, all)| {
                    let is_current = |axis: &usize| {
                        all.iter()
                            .all(|it| it.at[*axis].as_var() == Some(Var::Index(*index)))
                    };
                    Some((source, (0..all[0].at.len()).find(is_current)?))
                });
            let dropped = BTreeMap::from_iter(dropped);
            rewrite(body, &mut |mut expr| {
                if let ExprKind::Read(source, at) = &mut expr.kind
                    && let Some(axis) = dropped.get(source)
                {
                    at.remove(*axis);
                }
                expr
            });
            for (source, axis) in dropped {
                if let Source::Temporary(local) = source {
                    code.loops.locals[local].shape.remove(axis);
                }
            }
        }
        statement
            .blocks_mut()
            .into_iter()
            .for_each(|inner| contract_within(code, inner, everywhere));
    }
}
