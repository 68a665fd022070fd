//! A stage graph with the counts that the cost model needs, made once for each set of fusion choices.

use std::collections::BTreeSet;

use spaces::program::{BinaryOp, Source, Type};

use crate::analysis::main_reductions;
use crate::analysis::{Work, trips};
use crate::expr::{Dag, Id, Node, Region, Span, Var, cells, weights};
use crate::graph::{Body, Graph, Piece, PieceKind, Stage, pieces};

/// Far enough along a row that only what ignores the last index is shared.
const NEXT_VECTOR: i64 = 1 << 10;
/// Larger bodies are profiled with their edge tests in, which is quicker and errs on the slow side.
const LARGEST_CUT: usize = 600;

/// What one cell of a body costs, away from the edges.
#[derive(Clone, Debug)]
pub struct Profile {
    pub work: Work,
    /// For each axis, what the next cell of a register block adds.
    pub added: Vec<Work>,
    /// The size of its text.
    pub operations: i64,
    pub value_bytes: i64,
    /// Its factors that are the same along a row.
    pub weights: usize,
    /// How many buffers it reads, and in how many planes of them all.
    pub buffers: usize,
    pub planes: usize,
    /// Whether it is all sums and tests of integers, which compilers do in the narrowest lanes that serve.
    pub is_light_integer: bool,
    /// The share of its reads that lie beside the cell along the row, and that vectors must gather.
    pub unaligned: f64,
    pub gathered: f64,
    /// The terms of its long reduction, or 1.
    pub terms: f64,
}

pub struct FusionPlan {
    pub graph: Graph,
    /// In the order of [`FusionPlan::bodies`].
    profiles: Vec<Profile>,
}

impl FusionPlan {
    pub fn new(graph: Graph, steps: Span) -> Self {
        let mut dag = graph.dag.clone();
        let profiles = all_bodies(&graph)
            .map(|body| Profile::of(&mut dag, body, steps))
            .collect();
        Self { graph, profiles }
    }

    pub fn bodies(&self) -> impl Iterator<Item = (&Body, &Profile)> {
        all_bodies(&self.graph).zip(&self.profiles)
    }

    /// `body` must be one of this graph's own.
    pub fn profile(&self, body: &Body) -> &Profile {
        let found = self.bodies().find(|(own, _)| std::ptr::eq(*own, body));
        found.expect("every body of the graph is profiled").1
    }

    /// The operations in one step if nothing is computed twice for the sake of tiles.
    pub fn work(&self) -> f64 {
        self.bodies()
            .map(|(body, profile)| cells(&body.computed) * profile.work.total().max(1.0))
            .sum()
    }
}

fn all_bodies(graph: &Graph) -> impl Iterator<Item = &Body> {
    graph
        .all_nests()
        .flat_map(|nest| &nest.stages)
        .flat_map(Stage::bodies)
}

impl Profile {
    fn of(dag: &mut Dag, body: &Body, steps: Span) -> Self {
        let mut roots = body.results(dag);
        let mut region = Region::new(&body.computed, steps);
        let nodes = dag.reachable(&roots);
        let has_tests = nodes
            .iter()
            .any(|id| matches!(dag.node(*id), Node::Edge { .. } | Node::Select { .. }));
        if has_tests && nodes.len() <= LARGEST_CUT {
            let pieces = pieces(dag, body, steps);
            if let Some(interior) = Piece::largest(&pieces, PieceKind::Interior(0)) {
                roots = Region::new(&interior.bounds, steps).specialise(dag, &roots);
            }
        }
        let work = Work::of(dag, &mut region, &roots);
        let added = (0..body.rank()).map(|axis| {
            let next = dag.moved(
                &roots,
                Var::Index(axis),
                if axis + 1 == body.rank() {
                    NEXT_VECTOR
                } else {
                    1
                },
            );
            Work::of(dag, &mut region, &[roots.as_slice(), &next].concat()).minus(work)
        });
        let added = added.collect();
        let reductions = main_reductions(dag, &mut region, &roots);
        let terms = reductions.first().map_or(1.0, |main| {
            trips(dag, &mut region, dag.node(*main).operands()[0])
        });
        let (unaligned, gathered) = awkward_reads(dag, &roots, body.rank());
        let nodes = dag.reachable(&roots);
        let value_bytes = dag.value_bytes(&roots);
        let is_light = |id: &Id| {
            dag.ty(*id) == Type::I32
                && !matches!(
                    dag.node(*id),
                    Node::Binary(BinaryOp::Mul | BinaryOp::FloorDiv | BinaryOp::Mod, ..)
                )
        };
        let reads = dag
            .reads(&roots)
            .into_iter()
            .filter(|read| read.1.len() == body.rank());
        let planes = BTreeSet::from_iter(reads.map(|(source, at)| (source, at.first().copied())));
        let is_light_integer = nodes.iter().all(is_light);
        let operations = nodes
            .iter()
            .filter(|id| dag.depends(**id, Var::Data))
            .count() as i64;
        Self {
            work,
            added,
            operations,
            value_bytes,
            buffers: BTreeSet::from_iter(planes.iter().map(|plane| plane.0)).len(),
            planes: planes.len(),
            weights: weights(dag, &roots, Var::Index(body.rank().saturating_sub(1))),
            is_light_integer,
            unaligned,
            gathered,
            terms,
        }
    }
}

fn awkward_reads(dag: &mut Dag, roots: &[Id], rank: usize) -> (f64, f64) {
    let Some(last) = rank.checked_sub(1) else {
        return (0.0, 0.0);
    };
    let index = dag.var(Var::Index(last));
    let reads: Vec<(Source, Vec<Id>)> = dag.reads(roots);
    let (mut unaligned, mut gathered) = (0.0, 0.0);
    for (_, at) in reads
        .iter()
        .filter(|read| read.1.iter().any(|x| dag.depends(*x, Var::Index(last))))
    {
        let (terms, offset) = dag.linear_parts(at[at.len() - 1]);
        match terms.contains(&(index, 1)) {
            true => unaligned += f64::from(offset != 0 || terms.len() > 1),
            false => gathered += 1.0,
        }
    }
    let count = reads.len().max(1) as f64;
    (unaligned / count, gathered / count)
}
