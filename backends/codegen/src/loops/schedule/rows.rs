//! Finding legal rows: an index for each statement, skewed by outer rows and shifted as its dependences need.

use std::collections::{BTreeMap, HashMap};

use spaces::affine::{Affine, Symbol};

use super::group::Group;
use super::{Row, Scheduler};

/// Of the dependences that one schedule may test. Past that, the first legal choice is taken.
pub const MOST_TESTS: usize = 60_000;
/// Of the choices of an index for an atom, in the search for one row.
const MOST_CHOICES: usize = 400;
/// How far statements that run along a row may trail each other.
const LARGEST_SHIFT: i64 = 32;
const LARGEST_SKEW: i64 = 8;

/// An index for an atom. With none, it runs at one place along the row.
type Choice = Option<Symbol>;

/// The search for one row.
struct Search<'a> {
    group: &'a Group,
    /// The atoms in the order that they are decided, each with its choices, the likeliest first.
    choices: Vec<(usize, Vec<Choice>)>,
    /// What each atom's index is added to.
    skew: &'a BTreeMap<usize, Affine>,
    chosen: BTreeMap<usize, Choice>,
    /// The least distance of the dependences from one atom to another, if they have one.
    least: HashMap<[(usize, Choice); 2], Option<i64>>,
    tries: usize,
}

impl Search<'_> {
    fn value(&self, atom: usize, choice: Choice) -> Affine {
        let index = choice.map(Affine::of).unwrap_or_default();
        index + self.skew.get(&atom).cloned().unwrap_or_default()
    }
}

impl Scheduler<'_> {
    /// The atom whose indices name a group's rows.
    pub(super) fn leader(&self, group: &Group) -> usize {
        let deepest = group
            .atoms()
            .filter(|atom| group.free[atom].len() == group.depth());
        let heavier = |a: usize, b: usize| {
            if self.nest.atoms[b].work > self.nest.atoms[a].work {
                b
            } else {
                a
            }
        };
        deepest.reduce(heavier).expect("a group has an atom")
    }

    /// Up to so many rows, along none of which any of a group's dependences runs backwards.
    pub(super) fn band(&mut self, group: &Group, most: usize) -> Vec<Row> {
        let (mut rest, mut rows) = (group.clone(), Vec::new());
        let oversized = self.oversized(group);
        while rows.len() < most && rest.depth() > 0 {
            let indices = rest.free[&self.leader(&rest)].clone();
            // Skewing would cost a parallel row its place.
            let may_skew = self.policy.wavefronts
                && !rows.iter().any(|row| self.carries(group, row).is_nothing());
            let skews = skews(if may_skew { &rows } else { &[] });
            let mut attempts = itertools::iproduct!(&skews, &indices);
            let found = attempts.find_map(|(skew, index)| {
                self.row(&rest, *index, skew)
                    .filter(|row| self.keeps_private(&oversized, row))
            });
            let Some(row) = found else { break };
            rest.consume(&row);
            rows.push(row);
        }
        rows
    }

    /// Whether each round along a row has its own cells of some private locals.
    pub(super) fn keeps_private(&self, locals: &[spaces::program::Source], row: &Row) -> bool {
        locals
            .iter()
            .all(|source| self.nest.locals[source].is_private_along(row))
    }

    /// A legal row on which the leader has this index.
    pub(super) fn row(
        &mut self,
        group: &Group,
        lead: Symbol,
        skew: &BTreeMap<usize, Affine>,
    ) -> Option<Row> {
        let (leader, indices) = (self.leader(group), &self.program.function().indices);
        let name = &indices[lead].name;
        let choices = |atom: usize| {
            let (free, all) = (&group.free[&atom], &self.nest.atoms[atom].indices);
            let is_deepest = free.len() == group.depth();
            let mut choices = Vec::from_iter(if is_deepest { free } else { all }.iter().copied());
            choices.retain(|index| atom != leader || *index == lead);
            choices.sort_by_key(|index| {
                (
                    *index != lead,
                    !free.contains(index),
                    indices[*index].name != *name,
                )
            });
            (
                atom,
                Vec::from_iter(
                    choices
                        .into_iter()
                        .map(Some)
                        .chain((!is_deepest).then_some(None)),
                ),
            )
        };
        let mut atoms = Vec::from_iter(group.atoms());
        atoms.sort_by_key(|atom| (*atom != leader, usize::MAX - group.free[atom].len()));
        let mut search = Search {
            choices: atoms.into_iter().map(choices).collect(),
            chosen: BTreeMap::new(),
            least: HashMap::new(),
            tries: 0,
            group,
            skew,
        };
        let shifts = self.choose(&mut search)?;
        let value = |(atom, choice): (&usize, &Choice)| {
            (*atom, search.value(*atom, *choice) + shifts[atom])
        };
        Some(Row {
            name: name.clone(),
            values: search.chosen.iter().map(value).collect(),
        })
    }

    /// Decides the atoms that are left, and gives the shifts of all.
    fn choose(&mut self, search: &mut Search) -> Option<BTreeMap<usize, i64>> {
        let shifts = self.shifts(search)?;
        let Some((atom, choices)) = search.choices.get(search.chosen.len()).cloned() else {
            return Some(shifts);
        };
        for choice in choices {
            search.tries += 1;
            if search.tries > MOST_CHOICES.max(2 * search.choices.len()) {
                break;
            }
            search.chosen.insert(atom, choice);
            if let Some(shifts) = self.choose(search) {
                return Some(shifts);
            }
            search.chosen.remove(&atom);
        }
        None
    }

    /// The least with which no dependence among the decided atoms runs backwards, by Bellman and Ford.
    fn shifts(&mut self, search: &mut Search) -> Option<BTreeMap<usize, i64>> {
        let mut gaps = BTreeMap::new();
        for one in search.group.orders() {
            if let (Some(from), Some(to)) =
                (search.chosen.get(&one.from), search.chosen.get(&one.to))
                && !gaps.contains_key(&(one.from, one.to))
            {
                gaps.insert(
                    (one.from, one.to),
                    self.least_distance(search, [(one.from, *from), (one.to, *to)])?,
                );
            }
        }
        // A statement at one place should sit where those around it start, and not hold them back.
        let is_placed = |atom: &usize| {
            search.chosen[atom].is_some()
                || gaps.keys().all(|(from, to)| from != atom || from == to)
        };
        let start = |atom: &usize| (*atom, if is_placed(atom) { 0 } else { -LARGEST_SHIFT });
        let mut shifts: BTreeMap<usize, i64> = search.chosen.keys().map(start).collect();
        for _ in 0..=shifts.len() {
            let mut is_settled = true;
            for ((from, to), least) in &gaps {
                if shifts[from] - least > shifts[to] {
                    shifts.insert(*to, shifts[from] - least);
                    is_settled = false;
                }
            }
            if is_settled {
                if shifts
                    .iter()
                    .any(|(atom, shift)| search.chosen[atom].is_some() && *shift > LARGEST_SHIFT)
                {
                    return None;
                }
                for atom in search.chosen.keys().filter(|atom| !is_placed(atom)) {
                    let readers = gaps
                        .iter()
                        .filter(|((from, to), _)| from == atom && to != atom);
                    let latest = readers.map(|((_, to), least)| shifts[to] + least).min();
                    shifts.insert(*atom, latest.unwrap_or(shifts[atom]));
                }
                return Some(shifts);
            }
        }
        None
    }

    fn least_distance(&mut self, search: &mut Search, ends: [(usize, Choice); 2]) -> Option<i64> {
        if let Some(known) = search.least.get(&ends) {
            return *known;
        }
        let [from, to] = ends.map(|(atom, choice)| search.value(atom, choice));
        let distance = self.nest.later(&to) - from;
        let mut between = search
            .group
            .orders()
            .filter(|one| (one.from, one.to) == (ends[0].0, ends[1].0));
        let least = between.try_fold(i64::MAX, |least, one| {
            self.budget = self.budget.saturating_sub(1);
            let own =
                one.pairs.range(&distance)[0].filter(|own| one.from != one.to || *own >= 0)?;
            Some(least.min(own))
        });
        search.least.insert(ends, least);
        least
    }
}

/// What may be added to a row, the least first: multiples of the first row, which is usually time, and of the last.
fn skews(rows: &[Row]) -> Vec<BTreeMap<usize, Affine>> {
    let (Some(first), Some(last)) = (rows.first(), rows.last()) else {
        return vec![BTreeMap::new()];
    };
    let of_last = if rows.len() > 1 { 2 } else { 0 };
    let mut factors = Vec::from_iter(itertools::iproduct!(
        [0, 1, 2, 3, 4, LARGEST_SKEW],
        0..=of_last
    ));
    factors.sort_by_key(|(a, b)| (*b, *a));
    let skew = |(a, b): (i64, i64)| {
        let values = first.values.iter();
        values
            .map(|(atom, value)| (*atom, value.clone() * a + last.values[atom].clone() * b))
            .collect()
    };
    factors.into_iter().map(skew).collect()
}
