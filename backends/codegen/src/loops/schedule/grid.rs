//! Schedules for a grid of threads: ordered loops outermost, then loops whose rounds are threads, then what one thread does.
//!
//! A loop of threads is one that has [`Loop::lanes`], and no other has.

use std::collections::BTreeMap;

use spaces::affine::{Affine, Operator};
use spaces::program::{Program, Source};

use super::group::Group;
use super::{Carries, Loop, Node, Policy, Row, Schedule, Scheduler};
use crate::loops::nest::{Nest, rounds};

/// Costs count accesses by one thread. A launch takes as long as this many, and so many threads run at once.
const LAUNCH: f64 = 200.0;
const THREADS_AT_ONCE: f64 = 8192.0;
/// An access costs this much more where the next thread's is not beside it.
const SCATTERED: f64 = 3.0;
const MOST_AXES: usize = 3;
/// The most cells that a private local should get in one thread.
const CELLS_OF_A_THREAD: f64 = 32.0;

/// `None` unless some loop becomes threads. A reduction may be cut into `parts`, each with its own copy of the totals.
pub fn for_grid(program: &Program, nest: &Nest, wavefronts: bool, parts: i64) -> Option<Schedule> {
    let policy = Policy {
        wavefronts,
        ..Policy::default()
    };
    let mut grid = Grid {
        scheduler: Scheduler::new(program, nest, &policy),
        parts: parts as f64,
    };
    grid.launches(&Group::of(nest)).filter(has_threads)
}

struct Grid<'a> {
    scheduler: Scheduler<'a>,
    parts: f64,
}

impl Grid<'_> {
    /// Statements that share a loop keep doing so, unless they are quicker apart.
    fn launches(&mut self, group: &Group) -> Option<Schedule> {
        let parts = self.scheduler.components(group);
        let runs =
            parts.chunk_by(|a, b| a.next_index().is_some() && a.next_index() == b.next_index());
        Schedule::sequence(runs.map(|run| {
            let whole = group.only(&Vec::from_iter(run.iter().flat_map(Group::atoms)));
            let fused = (run.len() > 1).then(|| self.kernel(&whole)).flatten();
            let apart = Schedule::sequence(run.iter().map(|part| self.component(part)));
            cheapest(fused.into_iter().chain(apart))
        }))
    }

    fn component(&mut self, group: &Group) -> Option<Schedule> {
        let mut found = Vec::from_iter(self.kernel(group));
        let is_settled = found.iter().any(|kernel| axes(&kernel.nodes) > 1);
        if !is_settled && self.scheduler.budget > 0 {
            let rows = self.rows(group);
            found.extend(Vec::from_iter(
                rows.iter().filter_map(|row| self.reduction(group, row)),
            ));
            if group.depth() > 1 {
                let rows = [rows, self.wavefronts(group)].concat();
                found.extend(rows.into_iter().filter_map(|row| self.repeated(group, row)));
            }
        }
        cheapest(found).or_else(|| {
            let cost = group.entries * LAUNCH + group.work(self.scheduler.nest);
            let nodes = self.in_thread(group)?;
            Some(Schedule { nodes, cost })
        })
    }

    /// A legal row for each index that has one.
    fn rows(&mut self, group: &Group) -> Vec<Row> {
        let scheduler = &mut self.scheduler;
        let oversized = scheduler.oversized(group);
        let indices = &group.free[&scheduler.leader(group)];
        let row = |index: &usize| {
            let row = scheduler.row(group, *index, &BTreeMap::new())?;
            scheduler.keeps_private(&oversized, &row).then_some(row)
        };
        indices.iter().filter_map(row).collect()
    }

    /// Rows across the first two of a band's rows, and across more, inside which the instances are independent.
    fn wavefronts(&mut self, group: &Group) -> Vec<Row> {
        if !self.scheduler.policy.wavefronts {
            return Vec::new();
        }
        let band = self.scheduler.band(group, group.depth());
        let across = |count: usize| {
            let sum = |atom| {
                band[..count].iter().fold(Affine::default(), |sum, row| {
                    sum + row.values[&atom].clone()
                })
            };
            Row {
                name: "wave".into(),
                values: group.atoms().map(|atom| (atom, sum(atom))).collect(),
            }
        };
        (2..=band.len()).map(across).collect()
    }

    /// A loop in order, with launches inside it.
    fn repeated(&mut self, group: &Group, row: Row) -> Option<Schedule> {
        let inner = self.scheduler.under(group, &row);
        if inner.depth() >= group.depth() {
            return None;
        }
        let Schedule { nodes, cost } = self.launches(&inner).filter(has_threads)?;
        let nodes = vec![around(row, Carries::Order, None, nodes)];
        Some(Schedule { nodes, cost })
    }

    /// One launch, whose threads are the rounds of loops that carry nothing.
    fn kernel(&mut self, group: &Group) -> Option<Schedule> {
        let oversized = self.scheduler.oversized(group);
        let (mut inner, mut rows, mut threads) = (group.clone(), Vec::new(), 1.0);
        while rows.len() < MOST_AXES && inner.depth() > 0 {
            let mut parallel = self.rows(&inner);
            parallel.retain(|row| {
                self.scheduler.keeps_private(&oversized, row)
                    && self.scheduler.carries(&inner, row).is_nothing()
            });
            let by_scatter = |a: &Row, b: &Row| self.scatter(a).total_cmp(&self.scatter(b));
            let Some(row) = parallel.into_iter().rev().min_by(by_scatter) else {
                break;
            };
            let under = self.scheduler.under(&inner, &row);
            threads *= under.entries / inner.entries;
            inner = under;
            rows.push(row);
        }
        let slowness = 1.0 + SCATTERED * self.scatter(rows.first()?);
        let work = group.work(self.scheduler.nest) * slowness;
        let thread = |body, row| {
            vec![around(
                row,
                Carries::Updates(BTreeMap::new()),
                Some(BTreeMap::new()),
                body,
            )]
        };
        Some(Schedule {
            nodes: rows.into_iter().fold(self.in_thread(&inner)?, thread),
            cost: group.entries * LAUNCH + work / threads.min(THREADS_AT_ONCE),
        })
    }

    /// Threads that each combine a part of the terms, and then one that combines the parts.
    fn reduction(&mut self, group: &Group, row: &Row) -> Option<Schedule> {
        let (nest, carries) = (self.scheduler.nest, self.scheduler.carries(group, row));
        let Carries::Updates(totals) = &carries else {
            return None;
        };
        let (work, leader) = (group.work(nest), self.scheduler.leader(group));
        let cells: f64 = totals
            .keys()
            .map(|total| self.scheduler.cells(group, *total))
            .sum();
        let merging = group.entries * (2.0 * LAUNCH + 3.0 * cells * self.parts);
        let threads = rounds(&nest.atoms[leader].domain, &row.values[&leader]).min(self.parts);
        let cost = merging + work * (1.0 + SCATTERED) / threads;
        if totals.is_empty()
            || cost > work
            || !self.scheduler.is_worth_copying(group, &carries, work)
        {
            return None;
        }
        let inner = self.scheduler.under(group, row);
        let body = self.in_thread(&inner)?;
        let nodes = vec![around(
            row.clone(),
            carries.clone(),
            Some(totals.clone()),
            body,
        )];
        Some(Schedule { nodes, cost })
    }

    /// From 0 to 1: the share of the accesses that jump to another row of their array along a row.
    fn scatter(&self, row: &Row) -> f64 {
        let (nest, mut far, mut all) = (self.scheduler.nest, 0.0, f64::MIN_POSITIVE);
        for (atom, value) in &row.values {
            let atom = &nest.atoms[*atom];
            let share = atom.work / atom.accesses.len().max(1) as f64;
            for access in atom
                .accesses
                .iter()
                .filter(|it| !nest.locals.contains_key(&it.source))
            {
                let mut leading = access.at.iter().rev().skip(1).flatten();
                let jumps = leading.any(|at| value.symbols().any(|index| at.has(index)));
                (far, all) = (far + if jumps { share } else { 0.0 }, all + share);
            }
        }
        far / all
    }

    fn in_thread(&mut self, group: &Group) -> Option<Vec<Node>> {
        let usual = std::mem::replace(&mut self.scheduler.most_expanded, CELLS_OF_A_THREAD);
        let lean = self.scheduler.tile(group);
        self.scheduler.most_expanded = usual;
        let mut nodes = lean.or_else(|| self.scheduler.tile(group))?.nodes;
        without_vectors(&mut nodes);
        Some(nodes)
    }
}

fn around(
    row: Row,
    carries: Carries,
    lanes: Option<BTreeMap<Source, Operator>>,
    body: Vec<Node>,
) -> Node {
    Node::Loop(Loop {
        row,
        carries,
        lanes,
        is_contiguous: false,
        jams: false,
        body,
    })
}

fn without_vectors(nodes: &mut [Node]) {
    for node in nodes {
        if let Node::Loop(own) = node {
            (own.lanes, own.jams) = (None, false);
            without_vectors(&mut own.body);
        }
    }
}

/// How many loops of threads there are.
fn axes(nodes: &[Node]) -> usize {
    let mut count = 0;
    for node in nodes {
        node.walk(&mut |inner| {
            count += usize::from(matches!(inner, Node::Loop(own) if own.lanes.is_some()))
        });
    }
    count
}

fn has_threads(schedule: &Schedule) -> bool {
    axes(&schedule.nodes) > 0
}

fn cheapest(schedules: impl IntoIterator<Item = Schedule>) -> Option<Schedule> {
    schedules
        .into_iter()
        .min_by(|a, b| a.cost.total_cmp(&b.cost))
}
