//! What can be counted of a body before its tiles and its register block are known.

use std::collections::{BTreeMap, BTreeSet};

use spaces::program::{Role, Source};

use super::mix::{Counter, Mix, interleaving};
use crate::analysis::values::DataRanges;
use crate::analysis::{Work, main_reductions, operations, trips};
use crate::expr::pressure::result_by_result;
use crate::expr::{Dag, Id, Node, Region, Regrouping, Span, Var, regroup, weights};
use crate::graph::{Body, Graph, Pipeline};
use crate::lower;
use crate::targets::cpu::shape::Traits;
use crate::transform::Totals;
use crate::transform::short_axes::Home;

/// Far enough along a row that only what ignores the last index is shared.
const NEXT_VECTOR: i64 = 1 << 10;
/// An axis this short is all edge.
const SHORTEST_WITH_INTERIOR: i64 = 12;

/// One cell of a body, away from the edges.
#[derive(Clone, Debug)]
pub struct Profile {
    pub traits: Traits,
    pub work: Work,
    pub mix: Mix,
    /// For each axis, that of the cell and the next one of a register block.
    pub pairs: Vec<Mix>,
    /// The size of its text.
    pub operations: i64,
    /// The vectors that are alive at once.
    pub pressure: usize,
    /// Its factors that are the same along a row.
    pub weights: usize,
    /// How many buffers it reads, and in how many planes of them all.
    pub buffers: usize,
    pub planes: usize,
    /// How many of those buffers are no fields.
    pub inputs: usize,
    /// A cell's bytes in those buffers, and in those that it writes.
    pub read_bytes: f64,
    pub written_bytes: f64,
    /// For each axis: the bytes that it reads beyond a box, for each cell of the box's side.
    pub halo_bytes: Vec<f64>,
    /// For each axis: the cells at its two ends whose reads a boundary rule redirects.
    pub edges: Vec<[i64; 2]>,
    /// The most planes that the caller interleaves, in an array that it reads or writes, and the stores to such.
    pub interleaving: i64,
    pub interleaved_stores: usize,
    /// The terms of its long reduction, or 1.
    pub terms: f64,
    /// The terms of any reduction, times those of the reductions inside it. And the terms of the innermost alone.
    pub all_terms: f64,
    pub innermost_terms: f64,
    /// Whether it is wanted only on one side of a diagonal, so that boxes on the other side skip it.
    pub is_triangular: bool,
}

/// Profiles the bodies of one graph.
pub struct Profiler<'a> {
    pub pipeline: &'a Pipeline,
    pub graph: &'a Graph,
    pub homes: &'a [Home],
    pub dag: Dag,
    pub ranges: DataRanges,
}

impl Profiler<'_> {
    pub fn profile(&mut self, body: &Body) -> Profile {
        let (dag, rank, buffers) = (&mut self.dag, body.rank(), &self.graph.buffers);
        let stores = lower::stores(dag, body);
        let guarded = lower::blocks::values(&stores);
        let mut region = self.pipeline.region(&body.computed);
        let roots = self
            .pipeline
            .region(&typical_cells(body))
            .specialise(dag, &guarded);
        let main = main_reductions(dag, &mut region, &roots);
        let terms = main.first().map_or(1.0, |main| {
            trips(dag, &mut region, dag.node(*main).operands()[0])
        });
        let all_terms = operations(dag, &mut region, &roots)
            .iter()
            .map(|each| each.1)
            .fold(1.0, f64::max);
        let innermost = dag
            .reductions(&main)
            .first()
            .map(|innermost| dag.node(*innermost).operands()[0]);
        let innermost_terms =
            innermost.map_or(1.0, |counter| trips(dag, &mut region, counter).max(1.0));
        let values = Vec::from_iter(body.outputs.iter().map(|output| output.value));
        let wanted = Totals::of(dag, &mut region, &values).wanted(dag);
        let is_triangular = wanted.is_some_and(|test| {
            dag.vars(test)
                .iter()
                .filter(|var| matches!(var, Var::Index(_)))
                .count()
                > 1
        });
        let (work, edges) = (
            Work::of(dag, &mut region, &roots),
            edges(dag, &mut region, body, &guarded),
        );

        let rules = Regrouping {
            rank,
            reassociate: !self.pipeline.is_strict,
            shuffle_reach: 0,
        };
        let mut counter = Counter {
            ranges: &mut self.ranges,
            homes: self.homes,
            dag,
            buffers,
            region,
            rank,
        };
        let mut count = |axis: Option<usize>| {
            let next = axis.map(|axis| {
                counter.dag.moved(
                    &roots,
                    Var::Index(axis),
                    if axis + 1 == rank { NEXT_VECTOR } else { 1 },
                )
            });
            let block = regroup(
                counter.dag,
                &[roots.clone(), next.unwrap_or_default()].concat(),
                rules,
            );
            counter.count(&block)
        };
        let (mix, pairs) = (count(None), (0..rank).map(Some).map(count).collect());

        let along_row = Var::Index(rank.saturating_sub(1));
        let (index, lanes) = (dag.var(along_row), dag.var(Var::Lanes));
        let vectors = dag.replace_all(&roots, &[(index, lanes)]);
        let reads = Vec::from_iter(
            dag.reads(&roots)
                .into_iter()
                .filter(|read| read.1.len() == rank),
        );
        let bytes = |source: Source| buffers[source].element.bytes() as f64;
        let windows = windows(dag, &reads);
        let halo = |axis: usize| {
            windows
                .iter()
                .map(|(source, window)| bytes(*source) * (window[axis].len() - 1) as f64)
                .sum()
        };
        let planes_of = |source| interleaving(self.homes, source, rank);
        let targets = || body.outputs.iter().map(|output| output.target);
        Profile {
            operations: dag
                .reachable(&roots)
                .iter()
                .filter(|id| dag.depends(**id, Var::Data))
                .count() as i64,
            pressure: result_by_result(dag, &vectors).pressure,
            weights: weights(dag, &roots, along_row),
            buffers: windows.len(),
            inputs: windows
                .keys()
                .filter(|source| !matches!(self.pipeline.role(**source), Some(Role::Field { .. })))
                .count(),
            planes: BTreeSet::from_iter(reads.iter().map(|(source, at)| (source, at.first())))
                .len(),
            read_bytes: windows.keys().copied().map(bytes).sum(),
            written_bytes: targets().map(bytes).sum(),
            halo_bytes: (0..rank).map(halo).collect(),
            interleaving: windows
                .keys()
                .copied()
                .chain(targets())
                .map(planes_of)
                .fold(1, i64::max),
            interleaved_stores: targets().filter(|target| planes_of(*target) > 1).count(),
            traits: Traits::of(dag, body, &stores),
            work,
            mix,
            pairs,
            edges,
            terms,
            all_terms,
            innermost_terms,
            is_triangular,
        }
    }
}

/// A few cells off the middle, where sources and sensors are often put.
fn typical_cells(body: &Body) -> Vec<Span> {
    let few = |span: &Span| match span.len() {
        ..SHORTEST_WITH_INTERIOR => *span,
        length => Span::new(0, 2).plus(Span::point(span.lo + length * 3 / 8 - 1)),
    };
    body.computed.iter().map(few).collect()
}

fn edges(dag: &mut Dag, region: &mut Region, body: &Body, roots: &[Id]) -> Vec<[i64; 2]> {
    let mut edges = vec![[0; 2]; body.rank()];
    for id in dag.reachable(roots) {
        if let Node::Edge { index, extent, .. } = *dag.node(id)
            && let [Var::Index(axis)] = *dag.vars(index)
        {
            let (cells, [before, after]) = (region.range(dag, index), &mut edges[axis]);
            if cells.len() == body.computed[axis].len() {
                (*before, *after) = (
                    (*before).max(-cells.lo),
                    (*after).max(cells.hi + 1 - extent),
                );
            }
        }
    }
    edges
}

/// The constant offsets at which each buffer is read.
fn windows(dag: &Dag, reads: &[(Source, Vec<Id>)]) -> BTreeMap<Source, Vec<Span>> {
    let mut windows: BTreeMap<Source, Vec<Span>> = BTreeMap::new();
    for (source, at) in reads {
        let offset = |x: &Id| Span::point(dag.linear_parts(*x).1.clamp(-32, 32));
        let own = Vec::from_iter(at.iter().map(offset));
        let known = windows.entry(*source).or_insert_with(|| own.clone());
        *known = crate::expr::hull(known, &own);
    }
    windows
}
