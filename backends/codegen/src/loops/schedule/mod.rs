//! A new order for a nest's instances: distribution, interchange, skewing, tiling and wavefronts.
//!
//! A schedule is a tree of loops. Each loop runs along a [`Row`], which gives every statement inside it an
//! affine function of its own indices. A row is legal if no dependence that outer rows leave runs backwards along it.
//! Tile sizes have no part in that, so one schedule serves them all.

mod grid;
mod group;
mod inside;
mod rows;
mod whole;

use std::collections::{BTreeMap, BTreeSet};

use spaces::affine::{Affine, Effect, Operator, Symbol};
use spaces::program::{Program, Source};

use super::dependences::Dependence;
use super::nest::Nest;
pub use grid::for_grid;
use group::Group;
pub use whole::Whole;

/// Threads are worth starting for this many accesses, and meeting after every wavefront for this many.
const LEAST_SHARED_WORK: f64 = 3e4;
const LEAST_WAVEFRONT_WORK: f64 = 3e5;
/// About how many wavefronts a band has.
const WAVEFRONTS: f64 = 1000.0;
/// Private copies are worth making if each of their cells has this many accesses to pay for it.
const WORK_PER_COPIED_CELL: f64 = 16.0;

/// A test costs more in a nest that is deeper than this, so fewer are made.
const USUAL_DEPTH: usize = 4;

/// The choices that shape a schedule.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Policy {
    /// Whether statements that share a loop get a loop each, where they can, outside tiles as well as inside.
    pub distributes: bool,
    /// Whether ordered loops are skewed and tiled, or only those inside them.
    pub wavefronts: bool,
    /// The index that should run innermost, in place of the model's choice.
    pub inner: Option<String>,
    /// Whether there are threads to share the work.
    pub has_threads: bool,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Node {
    /// One instance, by the atom's number.
    Atom(usize),
    Loop(Loop),
    Band(Band),
}

#[derive(Clone, Debug, PartialEq)]
pub struct Row {
    /// Of the index that it mostly stands for.
    pub name: String,
    /// By atom.
    pub values: BTreeMap<usize, Affine>,
}

/// What the rounds of a loop need of each other.
#[derive(Clone, Debug, PartialEq)]
pub enum Carries {
    /// Nothing, apart from combining terms into these, in any order.
    Updates(BTreeMap<Source, Operator>),
    Order,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Loop {
    pub row: Row,
    pub carries: Carries,
    /// For an innermost loop whose rounds can be the lanes of vectors: what it has to keep a total of in each lane.
    pub lanes: Option<BTreeMap<Source, Operator>>,
    /// Whether its cells follow each other in memory.
    pub is_contiguous: bool,
    /// Whether several of its rounds can go through the vector loop inside it together.
    pub jams: bool,
    pub body: Vec<Node>,
}

/// Rows that can run in any order among themselves, and so be tiled.
#[derive(Clone, Debug, PartialEq)]
pub struct Band {
    /// Of the loops over tiles, outermost first.
    pub rows: Vec<Row>,
    pub sharing: Sharing,
    /// Of one tile.
    pub body: Vec<Node>,
    pub wholes: Vec<Whole>,
}

/// How threads share a band's tiles.
#[derive(Clone, Debug, PartialEq)]
pub enum Sharing {
    None,
    /// Along the first row, each with its own copy of these.
    Along(BTreeMap<Source, Operator>),
    /// The same along the diagonals of the first two rows.
    Wavefront(BTreeMap<Source, Operator>),
}

#[derive(Clone, Debug, PartialEq)]
pub struct Schedule {
    pub nodes: Vec<Node>,
    /// A rough count of cycles, which only ranks the schedules of one nest.
    pub cost: f64,
}

impl Carries {
    pub fn is_nothing(&self) -> bool {
        matches!(self, Self::Updates(updates) if updates.is_empty())
    }
}

impl Node {
    pub fn atoms(&self) -> BTreeSet<usize> {
        match self {
            Self::Atom(atom) => [*atom].into(),
            Self::Loop(Loop { row, .. }) => row.values.keys().copied().collect(),
            Self::Band(Band { rows, .. }) => rows[0].values.keys().copied().collect(),
        }
    }

    /// Visits it, and then every node inside it.
    pub fn walk<'a>(&'a self, visit: &mut impl FnMut(&'a Self)) {
        visit(self);
        let inner: Vec<&Self> = match self {
            Self::Atom(_) => Vec::new(),
            Self::Loop(own) => own.body.iter().collect(),
            Self::Band(band) => band
                .wholes
                .iter()
                .flat_map(|whole| &whole.body)
                .chain(&band.body)
                .collect(),
        };
        inner.into_iter().for_each(|node| node.walk(visit));
    }
}

impl Schedule {
    fn then(mut self, next: Self) -> Self {
        self.nodes.extend(next.nodes);
        self.cost += next.cost;
        self
    }

    fn sequence(parts: impl IntoIterator<Item = Option<Self>>) -> Option<Self> {
        let empty = Self {
            nodes: Vec::new(),
            cost: 0.0,
        };
        parts
            .into_iter()
            .try_fold(empty, |all, next| Some(all.then(next?)))
    }
}

/// `None` if no rows were found, and the outer loop has to stay as it is.
pub fn schedule(program: &Program, nest: &Nest, policy: &Policy) -> Option<Schedule> {
    Scheduler::new(program, nest, policy).outside(&Group::of(nest))
}

struct Scheduler<'a> {
    program: &'a Program,
    nest: &'a Nest,
    policy: &'a Policy,
    /// The most cells that a private local may get.
    most_expanded: f64,
    /// How many more dependences may be tested.
    budget: usize,
    /// Inside the tile at hand: the schedules of single atoms, by their free indices.
    known: BTreeMap<(usize, Vec<Symbol>), Option<Schedule>>,
}

impl<'a> Scheduler<'a> {
    fn new(program: &'a Program, nest: &'a Nest, policy: &'a Policy) -> Self {
        let cells = program
            .arrays
            .iter()
            .map(|array| array.shape.iter().product::<usize>());
        let depth = nest.atoms.iter().map(|atom| atom.indices.len());
        Self {
            most_expanded: (cells.max().unwrap_or(0) as f64).max(1e5),
            budget: rows::MOST_TESTS * USUAL_DEPTH.pow(2)
                / depth.fold(USUAL_DEPTH, usize::max).pow(2),
            known: Default::default(),
            program,
            nest,
            policy,
        }
    }

    /// The loops outside any tile.
    fn outside(&mut self, group: &Group) -> Option<Schedule> {
        let mut runs: Vec<Vec<Group>> = Vec::new();
        for part in self.components(group) {
            match runs.last_mut() {
                Some(run)
                    if !self.policy.distributes
                        && run[0].next_index().is_some()
                        && run[0].next_index() == part.next_index() =>
                {
                    run.push(part)
                }
                _ => runs.push(vec![part]),
            }
        }
        Schedule::sequence(runs.iter().map(|run| {
            let whole = group.only(&Vec::from_iter(run.iter().flat_map(Group::atoms)));
            let fused = self.tiled(&whole);
            fused.or_else(|| {
                Schedule::sequence(
                    run.iter()
                        .map(|part| (run.len() > 1).then(|| self.tiled(part))?),
                )
            })
        }))
    }

    fn tiled(&mut self, group: &Group) -> Option<Schedule> {
        let work = group.work(self.nest) / group.entries;
        if work < LEAST_SHARED_WORK || group.depth() == 0 {
            return self.tile(group);
        }
        let mut rows = self.band(group, group.depth());
        let carried = Vec::from_iter(rows.iter().map(|row| self.carries(group, row)));
        let parallel = carried.iter().position(Carries::is_nothing);
        let copied = carried
            .iter()
            .position(|carries| self.is_worth_copying(group, carries, work));
        let sharing = match parallel.or(copied).map(|place| (place, &carried[place])) {
            Some((place, Carries::Updates(updates))) => {
                rows[..=place].rotate_right(1);
                Sharing::Along(updates.clone())
            }
            _ if self.policy.wavefronts && rows.len() > 1 => match work < LEAST_WAVEFRONT_WORK {
                true => Sharing::None,
                false => self.wavefront(group, &mut rows, work),
            },
            _ if group.depth() == 1 => return self.tile(group),
            _ => {
                let row = rows.into_iter().next()?;
                let (carries, inner) = (self.carries(group, &row), self.under(group, &row));
                let Schedule { nodes, cost } = self.outside(&inner)?;
                let own = Loop {
                    row,
                    carries,
                    lanes: None,
                    is_contiguous: false,
                    jams: false,
                    body: nodes,
                };
                let has_bands = |node: &Node| {
                    let mut found = false;
                    node.walk(&mut |inner| found |= matches!(inner, Node::Band(_)));
                    found
                };
                // With nothing to share inside, the order of all its loops is free to choose.
                let free = (!own.body.iter().any(has_bands))
                    .then(|| self.tile(group))
                    .flatten();
                return free.or(Some(Schedule {
                    nodes: vec![Node::Loop(own)],
                    cost,
                }));
            }
        };
        let sharing = if self.policy.has_threads {
            sharing
        } else {
            Sharing::None
        };
        let (Schedule { nodes, cost }, wholes) = (self.tile(group)?, self.wholes(group, &rows));
        let speed = match sharing {
            Sharing::None => 1.0,
            Sharing::Along(_) => 2.0,
            Sharing::Wavefront(_) => 1.7,
        };
        // Tiles of more loops keep more in the cache.
        let reuse = 1.0 + 0.1 * rows.len() as f64;
        Some(Schedule {
            nodes: vec![Node::Band(Band {
                rows,
                sharing,
                body: nodes,
                wholes,
            })],
            cost: cost / speed / reuse,
        })
    }

    /// No dependence that has to keep its order runs across a diagonal, but updates may. Those get private copies,
    /// if that is cheap enough for every wavefront, or else other rows that keep their order too.
    fn wavefront(&mut self, group: &Group, rows: &mut Vec<Row>, work: f64) -> Sharing {
        let crosses = |one: &&Dependence| {
            let [a, b] = [0, 1].map(|row| self.distance(one, &rows[row]));
            [1, -1].into_iter().any(|sign| {
                !one.pairs
                    .and([a.clone() * sign - 1, b.clone() * -sign - 1])
                    .is_empty()
            })
        };
        let updates = group
            .dependences
            .iter()
            .filter(|one| one.commutes.is_some());
        let copied: BTreeMap<_, _> = updates
            .filter(crosses)
            .filter_map(|one| Some((one.source, one.commutes?)))
            .collect();
        if self.is_worth_copying(group, &Carries::Updates(copied.clone()), work / WAVEFRONTS) {
            return Sharing::Wavefront(copied);
        }
        let mut ordered = group.clone();
        ordered
            .dependences
            .iter_mut()
            .for_each(|one| one.commutes = None);
        match self.band(&ordered, group.depth()) {
            few if few.len() < 2 => Sharing::None,
            others => {
                *rows = others;
                Sharing::Wavefront(BTreeMap::new())
            }
        }
    }

    fn is_worth_copying(&self, group: &Group, carries: &Carries, work: f64) -> bool {
        let Carries::Updates(updates) = carries else {
            return false;
        };
        let mut accesses = group
            .atoms()
            .flat_map(|atom| &self.nest.atoms[atom].accesses);
        let cells = updates.keys().map(|source| self.cells(group, *source));
        cells.sum::<f64>() * WORK_PER_COPIED_CELL <= work
            && accesses.all(|access| {
                updates
                    .get(&access.source)
                    .is_none_or(|operator| access.effect == Effect::Update(*operator))
            })
    }
}
