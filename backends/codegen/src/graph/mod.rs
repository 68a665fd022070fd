//! The stage graph: what is computed where and kept how, for one set of fusion choices.
//!
//! Nothing here depends on the target. A [`Pipeline`] is a program as formulas. Given [`Choices`] it
//! becomes a [`Graph`]: a step is a list of [`Nest`]s, a nest runs its [`Stage`]s tile by tile, and
//! a stage is one loop [`Body`] after the [`Local`] temporaries that it keeps per tile.

mod assemble;
mod buffers;
mod lower;
mod pieces;
mod pipeline;
mod stage;
mod storage;

use spaces::program::Source;

use crate::analysis::{Access, Footprint, Skew, SymbolicBounds};
use crate::expr::{Dag, Id, Span};
pub use buffers::{Buffer, Buffers, newest};
pub use pieces::{Piece, PieceKind, pieces};
pub use pipeline::{Formula, Pipeline};
pub use storage::Storage;

/// Where a statement is computed, from the least fused to the most.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub enum Fusion {
    /// In a loop nest of its own. A temporary is then stored whole.
    Apart,
    /// An array: in the same tiles as the array before it. A temporary: afresh for each tile of its readers.
    Tile,
    /// An array: in the same loop body as the array before it. A temporary: inlined into its readers.
    Cell,
}

/// What decides a graph.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Choices {
    /// For each statement.
    pub fusion: Vec<Fusion>,
    /// For each statement, into how many independent parts its long reductions are cut.
    pub parts: Vec<i64>,
    /// Whether costly expressions that do not depend on `t` are stored before the first step.
    pub hoist: bool,
    /// Whether a tile carries several steps, which puts the whole step in one nest.
    pub time_blocked: bool,
    /// Whether results that only the last step needs may leave that nest, if they cannot share its tiles.
    pub allows_epilogue: bool,
}

/// A program, arranged.
#[derive(Clone, Debug)]
pub struct Graph {
    pub dag: Dag,
    /// The user's name for each counter.
    pub counters: Vec<String>,
    /// Run once, before the first step.
    pub prologue: Vec<Nest>,
    /// One step, or all of a program without steps.
    pub nests: Vec<Nest>,
    /// Run once, as the end of the last step. Empty unless [`Choices::allows_epilogue`].
    pub epilogue: Vec<Nest>,
    pub storage: Storage,
    /// With the temporaries that are kept in memory, whole or per tile.
    pub buffers: Buffers,
}

/// Stages that share their tiles.
#[derive(Clone, Debug)]
pub struct Nest {
    pub stages: Vec<Stage>,
    /// Around all the stages' domains.
    pub bounds: Vec<Span>,
    /// See [`Body::symbolic`].
    pub symbolic: Option<SymbolicBounds>,
    /// For each axis, how far each stage trails. `None` where the axis cannot be cut into tiles.
    pub skews: Vec<Option<Skew>>,
    /// The reads of whole buffers, relative to the cell.
    pub accesses: Vec<Access>,
}

/// A loop body whose results are kept whole.
#[derive(Clone, Debug)]
pub struct Stage {
    pub body: Body,
    /// Producers before their readers.
    pub locals: Vec<Local>,
    /// Nothing reads its results, so all but the last step's would be dead stores.
    pub last_step_only: bool,
}

/// Temporaries computed together for each tile of a stage.
#[derive(Clone, Debug)]
pub struct Local {
    pub body: Body,
    /// For each of its axes, the cells that a cell of the stage needs.
    pub reach: Vec<Footprint>,
    /// If it can slide along the first axis: how many rows behind its newest are still wanted.
    pub history: Option<i64>,
}

/// Results computed together, cell by cell.
#[derive(Clone, Debug)]
pub struct Body {
    pub name: String,
    pub indices: Vec<String>,
    /// The statement whose knobs it follows.
    pub statement: usize,
    /// Whether its first axis numbers the parts of a reduction, and is none of the statement's.
    pub is_partial: bool,
    pub domain: Vec<Span>,
    /// Cells outside this keep their value. The outputs' expressions hold, and are safe, only inside it.
    pub computed: Vec<Span>,
    /// If sizes are left to run time: the boxes themselves, while the spans cover every size.
    pub symbolic: Option<SymbolicBounds>,
    pub outputs: Vec<Output>,
}

/// One result of a body.
#[derive(Clone, Debug)]
pub struct Output {
    /// As a later statement would read it.
    pub target: Source,
    pub at: Vec<Id>,
    pub value: Id,
    /// Whether the cell is computed, which under fixed boundaries depends on its place.
    pub valid: Id,
    /// What it holds otherwise.
    pub kept: Id,
}

impl Body {
    pub fn rank(&self) -> usize {
        self.domain.len()
    }

    /// What each output's cell holds afterwards.
    pub fn results(&self, dag: &mut Dag) -> Vec<Id> {
        self.outputs
            .iter()
            .map(|output| dag.select(output.valid, output.value, output.kept))
            .collect()
    }

    /// Every read that computing a cell makes.
    pub fn reads(&self, dag: &Dag) -> Vec<(Source, Vec<Id>)> {
        let roots: Vec<Id> = self
            .outputs
            .iter()
            .flat_map(|output| [output.value, output.valid])
            .collect();
        dag.reads(&roots)
    }

    pub fn writes(&self, array: usize) -> bool {
        self.outputs
            .iter()
            .any(|output| output.target == Source::Array { array, age: 0 })
    }
}

impl Local {
    /// The numbers of the temporaries that it computes.
    pub fn temporaries(&self) -> impl Iterator<Item = usize> {
        self.body
            .outputs
            .iter()
            .filter_map(|output| match output.target {
                Source::Temporary(number) => Some(number),
                _ => None,
            })
    }
}

impl Stage {
    /// Its locals' bodies, then its own.
    pub fn bodies(&self) -> impl Iterator<Item = &Body> {
        self.locals
            .iter()
            .map(|local| &local.body)
            .chain([&self.body])
    }
}

impl Graph {
    pub fn all_nests(&self) -> impl Iterator<Item = &Nest> {
        self.prologue
            .iter()
            .chain(&self.nests)
            .chain(&self.epilogue)
    }
}
