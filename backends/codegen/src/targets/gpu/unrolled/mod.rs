//! A nest, repeated for some steps, as a graph of values that all live in one overlapping tile.
//!
//! Every stage has a value at each cell of the tile, and reads earlier stages at constant offsets.
//! Steps, temporaries, loads and partial sums are all stages, so nothing later tells them apart.

mod build;
mod reads;
mod sums;
mod timing;

use spaces::program::{Element, Source};

use super::memory::Global;
use crate::analysis::Work;
use crate::expr::{Dag, Id, Span, Var};
pub use timing::{Sharing, Timing};

/// Stages are read as temporaries, numbered beyond any that a program has.
const FIRST_STAGE: usize = 1 << 20;

/// What decides an unrolled graph, besides its nest.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Form {
    pub depth: usize,
    /// Whether sums over several planes are carried as running partial sums.
    pub carries_sums: bool,
}

pub struct UnrolledGraph {
    pub dag: Dag,
    /// Producers before their readers. Each leads to a store.
    pub stages: Vec<UnrolledStage>,
    /// Around the cells that are stored.
    pub bounds: Vec<Span>,
    /// For each axis, whether a cell beyond an edge stands for one at the other side.
    pub wraps: Vec<bool>,
}

#[derive(Clone, Debug)]
pub struct UnrolledStage {
    pub name: String,
    pub element: Element,
    pub value: Id,
    /// Whether it only reads one buffer, at its own cell.
    pub is_load: bool,
    /// Where the first fails, the value is the second: a read that may be made only there, since
    /// other blocks write the other cells.
    pub fallback: Option<(Id, Id)>,
    pub inputs: Vec<Input>,
    pub store: Option<Store>,
    /// The cells at which its value can matter. `None` if they go on past any edge.
    pub extent: Option<Vec<Span>>,
    /// Where it has no edge to test for.
    pub interior: Vec<Span>,
    /// How far beyond a tile's stored cells it is needed, along each axis.
    pub needed: Vec<Span>,
    pub work: Work,
}

/// One read of an earlier stage.
#[derive(Clone, Debug, PartialEq)]
pub struct Input {
    pub stage: usize,
    pub offsets: Vec<i64>,
}

#[derive(Clone, Debug)]
pub struct Store {
    pub global: Global,
    pub at: Vec<Id>,
    pub domain: Vec<Span>,
    /// Cells where it fails are left as they are.
    pub valid: Id,
}

impl UnrolledGraph {
    /// How far a tile reaches beyond the cells that it stores.
    pub fn halo(&self, axis: usize) -> Span {
        self.stages
            .iter()
            .fold(Span::point(0), |halo, stage| halo.hull(stage.needed[axis]))
    }

    /// The cells at which a stage is needed, by any tile.
    pub fn extent(&self, stage: &UnrolledStage, axis: usize) -> Span {
        let wanted = self.bounds[axis].plus(stage.needed[axis]);
        self.matters(stage, axis)
            .map_or(wanted, |cells| super::subscripts::overlap(wanted, cells))
    }

    /// The cells at which a stage's value can matter, unless they go on past the edges.
    pub fn matters(&self, stage: &UnrolledStage, axis: usize) -> Option<Span> {
        Some(stage.extent.as_ref().filter(|_| !self.wraps[axis])?[axis])
    }
}

impl Input {
    /// What a read of a stage stands for.
    pub fn of(dag: &Dag, source: Source, at: &[Id]) -> Option<Self> {
        let Source::Temporary(number @ FIRST_STAGE..) = source else {
            return None;
        };
        let offsets = at.iter().map(|x| dag.linear_parts(*x).1).collect();
        Some(Self {
            stage: number - FIRST_STAGE,
            offsets,
        })
    }

    /// The read, with subscripts in the variables that `var` makes.
    fn read(&self, dag: &mut Dag, ty: spaces::program::Type, var: fn(usize) -> Var) -> Id {
        let subscript = |(axis, offset): (usize, &i64)| {
            let index = dag.var(var(axis));
            dag.offset(index, *offset)
        };
        let at = self.offsets.iter().enumerate().map(subscript).collect();
        dag.read(ty, Source::Temporary(FIRST_STAGE + self.stage), at)
    }

    /// Whether it may be another thread's cell. The first `streamed` axes have one thread.
    pub fn is_beside(&self, streamed: usize) -> bool {
        self.offsets[streamed..].iter().any(|offset| *offset != 0)
    }
}

fn inputs(dag: &Dag, value: Id) -> Vec<Input> {
    let reads = dag.reads(&[value]).into_iter();
    reads
        .filter_map(|(source, at)| Input::of(dag, source, &at))
        .collect()
}
