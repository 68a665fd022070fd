//! The loops inside a tile: the order that gives the innermost ones vectors, or at least independent rounds.

use std::collections::BTreeMap;

use itertools::Itertools;
use spaces::affine::{Access, Affine, Effect, Operator};
use spaces::program::Source;
use spaces::program::loops::{self, Stmt};

use super::group::Group;
use super::{Carries, Loop, Node, Row, Schedule, Scheduler};
use crate::loops::nest::rounds;

/// Cycles for an access in a vector loop, in a scalar one, and further for one that lies far from the last.
const VECTOR_ACCESS: f64 = 0.15;
const SCALAR_ACCESS: f64 = 0.5;
const STRIDED_ACCESS: f64 = 1.0;
/// Cycles that a round waits for the one before, if it needs that, and that a loop takes to start and end.
const RECURRENCE: f64 = 7.0;
const LOOP_OVERHEAD: f64 = 12.0;
/// The share of its cost that a loop saves if the loop around it keeps its accesses in place.
const REUSE: f64 = 0.4;

/// Of more loops than this, only the first two are tried as the outermost. One can still sink to the inside.
const MOST_PERMUTED: usize = 4;

/// How an access moves along a row.
#[derive(Clone, Copy, PartialEq)]
enum Stride {
    None,
    Unit,
    /// To the next cell but one, or backwards so.
    Double,
    Far,
}

impl Scheduler<'_> {
    pub(super) fn tile(&mut self, group: &Group) -> Option<Schedule> {
        self.known.clear();
        self.inside(group)
    }

    fn inside(&mut self, group: &Group) -> Option<Schedule> {
        Schedule::sequence(
            self.components(group)
                .iter()
                .map(|part| self.best_order(part)),
        )
    }

    fn best_order(&mut self, group: &Group) -> Option<Schedule> {
        let leader = self.leader(group);
        let is_single = group.free.len() == 1;
        if group.depth() == 0 {
            let cost = SCALAR_ACCESS * self.nest.atoms[leader].work;
            return is_single.then(|| Schedule {
                nodes: vec![Node::Atom(leader)],
                cost,
            });
        }
        let key = (leader, group.free[&leader].clone());
        let is_kept = is_single && group.ties.is_empty();
        if let Some(known) = self.known.get(&key).filter(|_| is_kept) {
            return known.clone();
        }
        let (oversized, mut best) = (self.oversized(group), None::<Schedule>);
        // `None` stands for a wavefront.
        for (tried, index) in key.1.iter().map(Some).chain([None]).enumerate() {
            let is_enough = self.budget == 0 || key.1.len() > MOST_PERMUTED && tried >= 2;
            if is_enough && best.is_some() {
                break;
            }
            let row = match index {
                Some(index) => self.row(group, *index, &BTreeMap::new()),
                None => self.diagonal(group).filter(|_| oversized.is_empty()),
            };
            let row = row.filter(|row| self.keeps_private(&oversized, row));
            let found = row.and_then(|row| self.along(group, row));
            best = match (best, found) {
                (Some(best), Some(found)) if found.cost < 0.99 * best.cost => Some(found),
                (best, found) => best.or(found),
            };
        }
        if is_kept {
            self.known.insert(key, best.clone());
        }
        best
    }

    /// For two ordered loops: a row across both, inside which the cells are independent.
    fn diagonal(&mut self, group: &Group) -> Option<Row> {
        if group.depth() != 2 || !self.policy.wavefronts || !group.ties.is_empty() {
            return None;
        }
        let [first, second] = &self.band(group, 2)[..] else {
            return None;
        };
        let sum =
            |(atom, value): (&usize, &Affine)| (*atom, value.clone() + second.values[atom].clone());
        let row = Row {
            name: "wave".into(),
            values: first.values.iter().map(sum).collect(),
        };
        let are_ordered = [first, second]
            .iter()
            .all(|row| self.carries(group, row) == Carries::Order);
        let mut rest = group.clone();
        rest.consume(&row);
        (are_ordered && rest.depth() == 1).then_some(row)
    }

    fn along(&mut self, group: &Group, row: Row) -> Option<Schedule> {
        let (carries, inner) = (self.carries(group, &row), self.under(group, &row));
        let Schedule {
            nodes: body,
            mut cost,
        } = self.inside(&inner)?;
        let mut own = Loop {
            row,
            carries,
            lanes: None,
            is_contiguous: false,
            jams: false,
            body,
        };
        if inner.depth() == 0 {
            own.lanes = self.lanes(group, &own.row);
            let strides = |atom| self.strides(group, &own.row, atom);
            own.is_contiguous = group
                .atoms()
                .flat_map(strides)
                .all(|stride| matches!(stride.1, Stride::None | Stride::Unit));
            cost = group
                .atoms()
                .map(|atom| self.innermost_cost(group, &own, atom))
                .sum();
            cost *= if self.policy.inner.as_ref() == Some(&own.row.name) {
                0.01
            } else {
                1.0
            };
        } else if let Some((atom, vector, depth)) = innermost(&own.body) {
            let is_store = matches!(self.nest.atoms[atom].body[..], [Stmt::Store(_)]);
            own.jams = is_store
                && own.carries != Carries::Order
                && vector.lanes.is_some()
                && self.lanes(group, &vector.row) == vector.lanes;
            if !loops::has_loops(&self.nest.atoms[atom].body) {
                cost *= 1.0 - REUSE / f64::from(depth) * self.reuse(group, &own.row, atom);
            }
        }
        Some(Schedule {
            nodes: vec![Node::Loop(own)],
            cost,
        })
    }

    /// The totals that lanes along a row have to keep, if its rounds can be lanes.
    fn lanes(&self, group: &Group, row: &Row) -> Option<BTreeMap<Source, Operator>> {
        let (atom, Carries::Updates(updates)) = (self.leader(group), self.carries(group, row))
        else {
            return None;
        };
        let (own, index) = (&self.nest.atoms[atom], row.values[&atom].symbols().next()?);
        let is_made_anyway = |access: &Access| {
            let is_outermost = |statement: &Stmt| matches!(statement, Stmt::Store(store) if store.target == access.source);
            self.program.declaration(access.source).2.is_empty()
                || own.body.iter().all(|statement| {
                    is_outermost(statement)
                        || !loops::written(std::slice::from_ref(statement)).contains(&access.source)
                })
        };
        let is_total = |access: &Access| match (updates.get(&access.source), access.effect) {
            (None, _) | (_, Effect::Read) => true,
            (Some(operator), effect) => {
                effect == Effect::Update(*operator)
                    && self.stride(group, atom, access, index) == Stride::None
                    && is_made_anyway(access)
            }
        };
        let is_simple = group.free.len() == 1
            && !loops::has_loops(&own.body)
            && row.values[&atom].terms().len() == 1;
        (is_simple
            && own.accesses.iter().all(is_total)
            && group.orders().all(|one| !updates.contains_key(&one.source)))
        .then_some(updates)
    }

    /// Of an atom's accesses along a row. None if it stands at one place of that.
    fn strides(&self, group: &Group, row: &Row, atom: usize) -> Vec<(Effect, Stride)> {
        let index = group.free[&atom]
            .iter()
            .rfind(|index| row.values[&atom].has(**index));
        let accesses = itertools::iproduct!(index, &self.nest.atoms[atom].accesses);
        accesses
            .map(|(index, access)| (access.effect, self.stride(group, atom, access, *index)))
            .collect()
    }

    fn stride(&self, group: &Group, atom: usize, access: &Access, index: usize) -> Stride {
        let mut steps = Vec::new();
        for subscript in &access.at {
            let is_plain = |at: &&Affine| {
                !at.symbols()
                    .any(|symbol| self.nest.is_quotient(self.program, symbol))
            };
            let Some(subscript) = subscript.as_ref().filter(is_plain) else {
                return Stride::Far;
            };
            let ties = group.ties.iter().filter(|(tied, _)| tied.0 == atom);
            steps.push(
                ties.fold(subscript.clone(), |at, (tied, to)| {
                    at.substituted(tied.1, to)
                })
                .coefficient(index),
            );
        }
        match steps.iter().position(|step| *step != 0) {
            None => Stride::None,
            // The axes that a private local gains are put in the order that suits.
            Some(axis)
                if self
                    .nest
                    .locals
                    .get(&access.source)
                    .is_some_and(|it| axis < it.indices.len()) =>
            {
                Stride::Unit
            }
            Some(axis) if axis + 1 == steps.len() && steps[axis].abs() == 1 => Stride::Unit,
            Some(axis) if axis + 1 == steps.len() && steps[axis].abs() == 2 => Stride::Double,
            Some(_) => Stride::Far,
        }
    }

    fn innermost_cost(&self, group: &Group, own: &Loop, atom: usize) -> f64 {
        let (strides, atom, value) = (
            self.strides(group, &own.row, atom),
            &self.nest.atoms[atom],
            &own.row.values[&atom],
        );
        if strides.is_empty() {
            return SCALAR_ACCESS * atom.work;
        }
        // Neighbours in a row share their cache lines.
        let far = atom
            .accesses
            .iter()
            .zip(&strides)
            .filter(|(_, stride)| stride.1 == Stride::Far);
        let rows = far.map(|(access, _)| {
            (
                access.source,
                &access.at[..access.at.len().saturating_sub(1)],
            )
        });
        let (all, far) = (strides.len() as f64, rows.unique().count() as f64);
        let round = match (&own.lanes, &own.carries) {
            _ if loops::has_loops(&atom.body) => {
                return (SCALAR_ACCESS + STRIDED_ACCESS * far / all) * atom.work;
            }
            (Some(totals), _) if far == 0.0 => VECTOR_ACCESS * (all + totals.len() as f64),
            (_, Carries::Order) => SCALAR_ACCESS * all + RECURRENCE,
            _ => SCALAR_ACCESS * all,
        };
        (round + STRIDED_ACCESS * far + LOOP_OVERHEAD / rounds(&atom.domain, value)) * atom.work
            / all
    }

    /// From 0 to 1: how far an atom's accesses stay in place along a row. A store counts double.
    fn reuse(&self, group: &Group, row: &Row, atom: usize) -> f64 {
        let (mut kept, mut all) = (0.0, f64::MIN_POSITIVE);
        for (effect, stride) in self.strides(group, row, atom) {
            let weight = if effect == Effect::Read { 1.0 } else { 2.0 };
            all += weight;
            kept += match stride {
                Stride::None => weight,
                Stride::Unit | Stride::Double => weight / 2.0,
                Stride::Far => 0.0,
            };
        }
        kept / all
    }
}

/// Of a perfect nest of one or two loops: its atom, the inner loop, and how many there are.
fn innermost(body: &[Node]) -> Option<(usize, &Loop, u8)> {
    let [Node::Loop(outer)] = body else {
        return None;
    };
    match &outer.body[..] {
        [Node::Atom(atom)] => Some((*atom, outer, 1)),
        inner => innermost(inner)
            .filter(|found| found.2 == 1)
            .map(|(atom, own, _)| (atom, own, 2)),
    }
}
