//! The vectors and the register block that a body's loops get. The lowering and the cost model both ask here.

use super::lower::memory::CACHE_LINE;
use super::schedule::{Schedule, Tiling};
use crate::expr::{Dag, Id, Var};
use crate::graph::Body;
use crate::ir::Store;
use crate::lower::blocks;

/// Narrower vectors than this are no faster than scalar code.
const FEWEST_LANES: i64 = 4;
/// The most vectors that take the guarded cells at a row's end. Each is written out.
pub const WIDEST_ROW_END: i64 = 2;
/// Beyond so many operations in a body, or bodies in a program, code is kept short. Compilers would take minutes.
const LONG_BODY: usize = 1500;
const MANY_BODIES: usize = 48;
/// The same for the buffers in one loop, and the axes of a nest.
const MANY_BUFFERS: usize = 40;
const MANY_AXES: usize = 6;

/// How the last axis, or the innermost reduction, uses vectors.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Vectors {
    None,
    /// Scalar code, marked for the compiler to vectorise.
    Compiler,
    AlongRows(i64),
    AlongReductions(i64),
}

/// What decides the shape, apart from the knobs.
#[derive(Clone, Copy, Debug)]
pub struct Traits {
    /// Of the widest value.
    pub bytes: i64,
    /// Whether a reduction stays a loop.
    pub reduces: bool,
    /// Whether it stores along its last axis.
    is_contiguous: bool,
    row: i64,
    operations: usize,
}

#[derive(Clone, Debug)]
pub struct Shape {
    pub vectors: Vectors,
    /// Copies along each axis. The box must be a whole number of them, but for the last axis.
    pub block: Vec<i64>,
    pub shuffle: bool,
    /// Whether one loop does a whole row, unaligned, in place of a main loop and one for its ends.
    pub is_compact: bool,
    /// Whether a vector holds cells of two planes. The block still counts planes, and vectors along a row.
    pub is_folded: bool,
}

impl Traits {
    pub fn of(dag: &mut Dag, body: &Body, stores: &[Store]) -> Self {
        let values = blocks::values(stores);
        let nodes = dag.reachable(&values);
        Self {
            bytes: nodes
                .iter()
                .map(|id| dag.ty(*id).element().bytes() as i64)
                .max()
                .unwrap_or(4),
            reduces: !dag.reductions(&values).is_empty(),
            operations: nodes
                .iter()
                .filter(|id| dag.depends(**id, Var::Data))
                .count(),
            is_contiguous: stores
                .iter()
                .all(|store| is_contiguous(dag, &store.at, body.rank())),
            row: body.computed.last().map_or(0, |span| span.len()),
        }
    }
}

impl Shape {
    /// A cell at a time.
    pub fn simple(rank: usize) -> Self {
        Self {
            vectors: Vectors::None,
            block: vec![1; rank],
            shuffle: false,
            is_compact: false,
            is_folded: false,
        }
    }

    pub fn of(schedule: &Schedule, tiling: &Tiling, traits: Traits) -> Self {
        let mut shape = Self {
            vectors: vectors(schedule, tiling, traits),
            block: tiling.block.clone(),
            ..Self::simple(0)
        };
        match (shape.vectors, shape.block.last_mut()) {
            (Vectors::AlongRows(lanes), Some(along_row)) if !traits.reduces => {
                shape.is_compact = traits.operations > LONG_BODY
                    || schedule.fusion_plan.bodies_count() > MANY_BODIES;
                shape.is_folded = tiling.is_folded;
                shape.shuffle = schedule.shuffle && !shape.is_compact && !shape.is_folded;
                let most = if shape.shuffle || shape.is_compact {
                    1
                } else {
                    traits.row / lanes
                };
                *along_row = most.clamp(1, *along_row);
            }
            (Vectors::Compiler, Some(along_row)) => *along_row = 1,
            _ => {}
        }
        shape
    }

    /// Whether stores of vectors of this size may pass the caches. Several rows of half-filled lines would
    /// overflow the buffers that gather them, and take several times as long.
    pub fn can_stream(&self, vector_bytes: i64) -> bool {
        self.block.split_last().is_some_and(|(along_row, outer)| {
            along_row * vector_bytes % CACHE_LINE == 0 || outer.iter().all(|copies| *copies == 1)
        })
    }

    /// The cells of a row in one vector of ours.
    pub fn lanes(&self) -> i64 {
        if let Vectors::AlongRows(lanes) = self.vectors {
            lanes
        } else {
            1
        }
    }
}

/// What gcc has to leave out, if its time would otherwise grow with the square of the program or worse.
pub fn optimisations(schedule: &Schedule) -> Vec<&'static str> {
    let (plan, mut options) = (&schedule.fusion_plan, Vec::new());
    let is_long = plan
        .bodies()
        .any(|(_, profile)| profile.traits.operations > LONG_BODY);
    // Our own vectors need little more than registers, and products fused with sums.
    if schedule.vector_bytes > 0 && (is_long || plan.bodies_count() > MANY_BODIES) {
        options.extend(["O1", "expensive-optimizations"]);
    }
    if is_long
        || plan
            .bodies()
            .any(|(body, profile)| body.rank() > MANY_AXES || profile.buffers > MANY_BUFFERS)
    {
        options.push("no-ivopts");
    }
    options
}

fn vectors(schedule: &Schedule, tiling: &Tiling, traits: Traits) -> Vectors {
    let Traits {
        reduces,
        is_contiguous,
        row,
        ..
    } = traits;
    let lanes = schedule.vector_bytes / traits.bytes;
    if tiling.scalar || lanes < 2 {
        if is_contiguous && !reduces {
            Vectors::Compiler
        } else {
            Vectors::None
        }
    } else if reduces && (tiling.along_reduction || !is_contiguous || row < lanes) {
        Vectors::AlongReductions(lanes)
    } else if is_contiguous && row >= lanes.min(FEWEST_LANES) {
        // A row that is shorter than a vector takes the widest one that fits.
        Vectors::AlongRows(lanes.min(1 << row.ilog2()))
    } else {
        Vectors::None
    }
}

/// Whether a store's cells lie side by side along the last of `rank` axes.
fn is_contiguous(dag: &mut Dag, at: &[Id], rank: usize) -> bool {
    let (Some(last), Some((inner, outer))) = (rank.checked_sub(1), at.split_last()) else {
        return false;
    };
    let index = dag.var(Var::Index(last));
    dag.linear_parts(*inner).0.contains(&(index, 1))
        && !outer.iter().any(|x| dag.depends(*x, Var::Index(last)))
}
