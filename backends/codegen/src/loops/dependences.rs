//! Which instances of a nest's statements touch the same cell, and so have to keep their order.
//!
//! The test is exact where limits, conditions and subscripts are affine. Whatever is not may take any value.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use spaces::affine::{Access, Affine, Effect, Operator, Symbol, System};
use spaces::program::Source;

use super::nest::Atom;

/// No symbol of a nest is this large.
const SECOND: Symbol = 1 << 32;
/// A nest with more pairs of accesses to test keeps its outer loop as it is.
pub const MOST_PAIRS: usize = 6000;

/// Pairs of instances, of which the first comes first.
#[derive(Clone, Debug, PartialEq)]
pub struct Dependence {
    /// The atoms.
    pub from: usize,
    pub to: usize,
    /// The later instance's symbols are [`second`] ones.
    pub pairs: Arc<System>,
    pub source: Source,
    /// If both are updates by this operator, either may come first.
    pub commutes: Option<Operator>,
    /// Whether the first only reads.
    pub is_anti: bool,
    /// The accesses, by their places in the atoms.
    pub accesses: [usize; 2],
}

/// A symbol of the later of two instances.
pub fn second(symbol: Symbol) -> Symbol {
    symbol + SECOND
}

impl Dependence {
    /// The same among the pairs that have some more constraints, if there may be any.
    pub fn narrowed(&self, more: impl IntoIterator<Item = Affine>) -> Option<Self> {
        let pairs = self.pairs.and(more);
        let is_same = pairs.constraints.len() == self.pairs.constraints.len();
        (is_same || !pairs.is_empty()).then(|| Self {
            pairs: pairs.into(),
            ..self.clone()
        })
    }

    /// Whether something may be other than 0 for one of its pairs.
    pub fn has_distance(&self, distance: &Affine) -> bool {
        !self.pairs.implies(&-distance.clone()) || !self.pairs.implies(distance)
    }
}

/// The parts of a set of pairs in which the first comes first, one for each loop that may decide that. `distances` are
/// the later instance's indices less the earlier's. With `is_earlier`, the first also stands first in the text.
pub fn orders(pairs: &System, distances: &[Affine], is_earlier: bool) -> Vec<System> {
    let (mut level, mut found) = (pairs.clone(), Vec::new());
    for distance in distances {
        if level.is_empty() {
            return found;
        }
        found.extend(Some(level.and([distance.clone() - 1])).filter(|part| !part.is_empty()));
        level.require_zero(distance.clone());
    }
    found.extend(Some(level).filter(|part| is_earlier && !part.is_empty()));
    found
}

/// Those among some atoms. Both instances have the same value of a symbol that `is_shared`.
pub fn find(atoms: &[Atom], is_shared: impl Fn(Symbol) -> bool) -> Option<Vec<Dependence>> {
    let later = |affine: &Affine| {
        affine.renamed(|symbol| {
            if is_shared(symbol) {
                symbol
            } else {
                second(symbol)
            }
        })
    };
    let all = atoms.iter().enumerate().flat_map(|(number, atom)| {
        let accesses = atom.accesses.iter().enumerate();
        accesses.map(move |(place, access)| (number, place, access))
    });
    let all: Vec<(usize, usize, &Access)> = all.collect();
    let stores = all.iter().filter(|one| one.2.effect != Effect::Read);
    let conflicts = stores.flat_map(|store| {
        let others = all.iter().filter(|other| other.2.source == store.2.source);
        others.flat_map(move |other| {
            [
                Some((store, other)),
                (other.2.effect == Effect::Read).then_some((other, store)),
            ]
        })
    });
    let conflicts = Vec::from_iter(conflicts.flatten().take(MOST_PAIRS + 1));
    if conflicts.len() > MOST_PAIRS {
        return None;
    }
    let mut found: Vec<Dependence> = Vec::new();
    for (&(from, place, first), &(to, other_place, other)) in conflicts {
        let common = atoms[from]
            .indices
            .iter()
            .zip(&atoms[to].indices)
            .take_while(|(a, b)| a == b);
        let distances = Vec::from_iter(
            common.map(|(index, _)| Affine::of(second(*index)) - Affine::of(*index)),
        );
        let meetings = first.at.iter().zip(&other.at);
        let meetings = meetings.filter_map(|(a, b)| Some(a.clone()? - later(b.as_ref()?)));
        let same_cell = meetings.fold(System::default(), |system, one| system.and_zero(one));
        let commutes = match (first.effect, other.effect) {
            (Effect::Update(a), Effect::Update(b)) if a == b => Some(a),
            _ => None,
        };
        let is_anti = first.effect == Effect::Read;
        for (a, b) in itertools::iproduct!(&first.context.parts, &other.context.parts) {
            let pairs = same_cell.intersection(a).intersection(&b.map(later));
            for pairs in orders(&pairs, &distances, from < to) {
                let is_known = |known: &Dependence| {
                    (
                        known.from,
                        known.to,
                        known.source,
                        known.commutes,
                        known.is_anti,
                    ) == (from, to, first.source, commutes, is_anti)
                        && *known.pairs == pairs
                };
                if !found.iter().any(is_known) {
                    found.push(Dependence {
                        from,
                        to,
                        pairs: pairs.into(),
                        source: first.source,
                        commutes,
                        is_anti,
                        accesses: [place, other_place],
                    });
                }
            }
        }
    }
    Some(found)
}

/// The strongly connected components of some atoms, in an order that keeps every edge, and otherwise that of the text.
pub fn components(
    mut atoms: Vec<usize>,
    edges: impl Iterator<Item = (usize, usize)>,
) -> Vec<Vec<usize>> {
    let mut reached: BTreeMap<usize, BTreeSet<usize>> =
        atoms.iter().map(|atom| (*atom, [*atom].into())).collect();
    for (from, to) in edges.filter(|edge| atoms.contains(&edge.1)) {
        reached.entry(from).and_modify(|ends| _ = ends.insert(to));
    }
    for middle in &atoms {
        let onward = reached[middle].clone();
        for ends in reached.values_mut().filter(|ends| ends.contains(middle)) {
            ends.extend(&onward);
        }
    }
    let (leads, mut parts) = (|a: usize, b: usize| reached[&a].contains(&b), Vec::new());
    while let Some(&ready) = atoms.iter().find(|atom| {
        atoms
            .iter()
            .all(|other| !leads(*other, **atom) || leads(**atom, *other))
    }) {
        parts.push(atoms.extract_if(.., |other| leads(*other, ready)).collect());
    }
    parts
}
