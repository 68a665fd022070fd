//! Statements under the same rows, with the dependences that those leave.

use std::collections::{BTreeMap, BTreeSet};

use spaces::affine::{Affine, Symbol};
use spaces::program::Source;

use super::{Carries, Row, Scheduler};
use crate::loops::dependences::{Dependence, components};
use crate::loops::nest::{Nest, rounds};

/// Trying a row costs as much as so many tests, even where no dependence is left.
const LEAST_TESTS: usize = 20;

#[derive(Clone)]
pub struct Group {
    /// Each atom's indices that the rows so far leave open.
    pub free: BTreeMap<usize, Vec<Symbol>>,
    /// Each atom's indices that a skewed row has tied to free ones, with what they then are, up to a constant.
    pub ties: BTreeMap<(usize, Symbol), Affine>,
    pub dependences: Vec<Dependence>,
    /// About how often it is entered.
    pub entries: f64,
}

impl Group {
    pub fn of(nest: &Nest) -> Self {
        Self {
            free: nest
                .atoms
                .iter()
                .map(|atom| atom.indices.clone())
                .enumerate()
                .collect(),
            ties: BTreeMap::new(),
            dependences: nest.dependences.clone(),
            entries: 1.0,
        }
    }

    pub fn atoms(&self) -> impl Iterator<Item = usize> {
        self.free.keys().copied()
    }

    pub fn only(&self, atoms: &[usize]) -> Self {
        let mut part = self.clone();
        part.free.retain(|atom, _| atoms.contains(atom));
        part.dependences
            .retain(|one| atoms.contains(&one.from) && atoms.contains(&one.to));
        part
    }

    /// The most loops that an atom still needs.
    pub fn depth(&self) -> usize {
        self.free.values().map(Vec::len).max().unwrap_or(0)
    }

    pub fn work(&self, nest: &Nest) -> f64 {
        self.atoms().map(|atom| nest.atoms[atom].work).sum()
    }

    /// The outermost free index, if all its atoms have the same.
    pub fn next_index(&self) -> Option<Symbol> {
        let firsts = BTreeSet::from_iter(self.free.values().map(|free| free.first()));
        firsts.first().filter(|_| firsts.len() == 1)?.copied()
    }

    /// The dependences that have to keep their order.
    pub fn orders(&self) -> impl Iterator<Item = &Dependence> {
        self.dependences.iter().filter(|one| one.commutes.is_none())
    }

    /// Takes from each atom the index that a row fixes.
    pub fn consume(&mut self, row: &Row) {
        for (atom, value) in &row.values {
            let free = self.free.get_mut(atom).expect("the row is the group's");
            let ties = self.ties.iter().filter(|(tied, _)| tied.0 == *atom);
            let value = ties.fold(value.clone(), |value, (tied, to)| {
                value.substituted(tied.1, to)
            });
            let moving = Affine::new(
                value
                    .terms()
                    .iter()
                    .copied()
                    .filter(|term| free.contains(&term.0)),
                0,
            );
            if let Some(place) = free
                .iter()
                .rposition(|index| moving.coefficient(*index).abs() == 1)
            {
                let index = free.remove(place);
                let tie = moving
                    .solved_for(index)
                    .filter(|tie| tie.as_constant().is_none());
                self.ties.extend(tie.map(|tie| ((*atom, index), tie)));
            }
        }
    }
}

impl Scheduler<'_> {
    /// How far a dependence runs along a row.
    pub(super) fn distance(&self, dependence: &Dependence, row: &Row) -> Affine {
        self.nest.later(&row.values[&dependence.to]) - row.values[&dependence.from].clone()
    }

    /// What stands inside a loop along a row.
    pub(super) fn under(&mut self, group: &Group, row: &Row) -> Group {
        self.budget = self
            .budget
            .saturating_sub(group.dependences.len().max(LEAST_TESTS));
        let left = group.dependences.iter().filter_map(|one| {
            let distance = self.distance(one, row);
            one.narrowed([-distance.clone(), distance])
        });
        let lengths = row
            .values
            .iter()
            .map(|(atom, value)| rounds(&self.nest.atoms[*atom].domain, value));
        let mut inner = Group {
            free: group.free.clone(),
            ties: group.ties.clone(),
            dependences: left.collect(),
            entries: group.entries * lengths.fold(1.0, f64::max),
        };
        inner.consume(row);
        inner
    }

    pub(super) fn carries(&self, group: &Group, row: &Row) -> Carries {
        let mut updates = BTreeMap::new();
        for one in group
            .dependences
            .iter()
            .filter(|one| one.has_distance(&self.distance(one, row)))
        {
            match one.commutes {
                Some(operator) if *updates.entry(one.source).or_insert(operator) == operator => {}
                _ => return Carries::Order,
            }
        }
        Carries::Updates(updates)
    }

    /// Of an array, or of a private local that is allocated just outside a group.
    pub(super) fn cells(&self, group: &Group, source: Source) -> f64 {
        let own = self.program.declaration(source).2.iter().product::<usize>() as f64;
        let Some(local) = self.nest.locals.get(&source) else {
            return own;
        };
        let is_free = |index: &Symbol| {
            local.users.iter().any(|user| {
                group
                    .free
                    .get(user)
                    .is_some_and(|free| free.contains(index))
            })
        };
        let ranges = local.indices.iter().filter(|(index, _)| is_free(index));
        let lengths = ranges.map(|(_, range)| {
            range.map_or(f64::INFINITY, |[least, most]| (most - least + 1) as f64)
        });
        own * lengths.product::<f64>()
    }

    /// The private locals that would be too large here, whose users have to share some more loops.
    pub(super) fn oversized(&self, group: &Group) -> Vec<Source> {
        let is_over = |source: &Source| {
            let own = self
                .program
                .declaration(*source)
                .2
                .iter()
                .product::<usize>() as f64;
            self.cells(group, *source) > self.most_expanded.max(own)
        };
        self.nest.locals.keys().copied().filter(is_over).collect()
    }

    /// The parts of a group that can have loops of their own, in order.
    pub(super) fn components(&self, group: &Group) -> Vec<Group> {
        let glued = self.oversized(group).into_iter().flat_map(|source| {
            let users = &self.nest.locals[&source].users;
            itertools::iproduct!(users.iter().copied(), users.iter().copied())
        });
        let edges = group.orders().map(|one| (one.from, one.to)).chain(glued);
        components(group.atoms().collect(), edges)
            .iter()
            .map(|atoms| group.only(atoms))
            .collect()
    }
}
