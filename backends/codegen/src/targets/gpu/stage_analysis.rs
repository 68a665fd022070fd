//! What is known of a stage before any tile size is chosen.

use spaces::program::{BinaryOp, Boundary, Element, Source, Type};

use super::memory::Global;
use super::subscripts::interior;
use crate::analysis::access::{self, Affine};
use crate::analysis::{Work, trips};
use crate::expr::{Dag, Id, Node, Region, Regrouping, Span, Var, regroup};
use crate::graph::{Body, Graph, Pipeline, Stage};
use crate::transform::Totals;

pub struct StageAnalysis {
    /// What each output's cell holds afterwards.
    pub results: Vec<Id>,
    pub interior: Vec<Span>,
    pub reduction: Option<Reduction>,
    /// For the stage's locals, and then for its own body.
    pub bodies: Vec<Summary>,
}

/// The long reductions of a body, which share their limits and so one loop.
pub struct Reduction {
    pub nodes: Vec<Id>,
    pub name: String,
    pub start: Id,
    pub end: Id,
    /// Every value that the counter takes.
    pub terms: Span,
    /// A test of indices, outside which no cell wants the totals.
    pub wanted: Option<Id>,
}

/// One cell's share of a body.
pub struct Summary {
    pub work: Work,
    pub has_doubles: bool,
    pub operands: Vec<Operand>,
}

/// Reads of one source whose subscripts differ only by constants.
#[derive(Clone, Debug)]
pub struct Operand {
    pub source: Source,
    pub element: Element,
    /// `None` for a table, or a temporary in shared memory.
    pub global: Option<Global>,
    pub subscripts: Vec<Subscript>,
    pub reads: Vec<Id>,
    /// How often loops repeat each read.
    pub repeats: f64,
    /// For each of the body's axes, whether the reads move with it.
    pub follows: Vec<bool>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Subscript {
    pub terms: Vec<(Term, i64)>,
    pub offsets: Span,
    pub rule: Option<(Boundary, i64)>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Term {
    Index(usize),
    /// Of the long reductions.
    Counter,
    Other(Id),
}

impl StageAnalysis {
    /// Adds to the graph's expressions through `dag`.
    pub fn new(pipeline: &Pipeline, graph: &Graph, dag: &mut Dag, stage: &Stage) -> Self {
        let body = &stage.body;
        let results = regrouped(pipeline, dag, body);
        let reduction = Reduction::of(
            dag,
            &mut pipeline.region(&body.computed),
            &results,
            &graph.counters,
        );
        let counters: Vec<Id> = reduction
            .iter()
            .flat_map(|reduction| &reduction.nodes)
            .map(|id| dag.node(*id).operands()[0])
            .collect();
        let mut bodies = Vec::new();
        for local in &stage.locals {
            let roots = regrouped(pipeline, dag, &local.body);
            bodies.push(Summary::new(pipeline, graph, dag, &local.body, &roots, &[]));
        }
        bodies.push(Summary::new(
            pipeline, graph, dag, body, &results, &counters,
        ));
        Self {
            interior: interior(dag, body, pipeline.steps),
            results,
            reduction,
            bodies,
        }
    }

    pub fn own(&self) -> &Summary {
        self.bodies.last().expect("a stage has a body")
    }
}

/// A body's results, with their sums in the order that neighbouring cells can share.
pub fn regrouped(pipeline: &Pipeline, dag: &mut Dag, body: &Body) -> Vec<Id> {
    let results = body.results(dag);
    regroup(
        dag,
        &results,
        Regrouping {
            rank: body.rank(),
            reassociate: !pipeline.is_strict,
            shuffle_reach: 0,
        },
    )
}

impl Reduction {
    fn of(dag: &mut Dag, region: &mut Region, results: &[Id], names: &[String]) -> Option<Self> {
        let mut totals = Totals::of(dag, region, results);
        totals.reductions.retain(|id| dag.depends(*id, Var::Data));
        let counter = totals.counter(dag)?;
        let (number, start, end) = dag.counter_parts(counter);
        let wanted = totals.wanted(dag).filter(|test| {
            matches!(
                dag.node(*test),
                Node::Binary(BinaryOp::Ge | BinaryOp::Le, ..)
            )
        });
        Some(Self {
            name: names[number].clone(),
            terms: region.range(dag, counter),
            nodes: totals.reductions,
            start,
            end,
            wanted,
        })
    }
}

impl Summary {
    fn new(
        pipeline: &Pipeline,
        graph: &Graph,
        dag: &mut Dag,
        body: &Body,
        roots: &[Id],
        counters: &[Id],
    ) -> Self {
        let mut region = pipeline.region(&body.computed);
        let nodes = dag.reachable(roots);
        let mut operands: Vec<Operand> = Vec::new();
        for id in &nodes {
            let Node::Read { source, at } = dag.node(*id).clone() else {
                continue;
            };
            let subscripts: Vec<Subscript> = at
                .iter()
                .map(|x| Subscript::of(dag, *x, counters))
                .collect();
            let is_alike = |known: &&mut Operand| {
                let mut pairs = known.subscripts.iter().zip(&subscripts);
                known.source == source && pairs.all(|(a, b)| a.terms == b.terms && a.rule == b.rule)
            };
            if let Some(known) = operands.iter_mut().find(is_alike) {
                known.reads.push(*id);
                known
                    .subscripts
                    .iter_mut()
                    .zip(subscripts)
                    .for_each(|(a, b)| a.offsets = a.offsets.hull(b.offsets));
                continue;
            }
            let loops: Vec<Id> = dag
                .reachable(&at)
                .into_iter()
                .filter(|x| matches!(dag.node(*x), Node::Counter { .. }))
                .collect();
            let moves_with = |axis: usize| {
                subscripts
                    .iter()
                    .flat_map(|subscript| &subscript.terms)
                    .any(|(term, _)| match term {
                        Term::Index(own) => *own == axis,
                        Term::Other(id) => dag.depends(*id, Var::Index(axis)),
                        Term::Counter => false,
                    })
            };
            let global = Global::of(pipeline, graph, source);
            operands.push(Operand {
                source,
                element: global
                    .as_ref()
                    .map_or(dag.ty(*id).element(), |global| global.element),
                global,
                follows: (0..body.rank()).map(moves_with).collect(),
                repeats: loops
                    .into_iter()
                    .map(|counter| trips(dag, &mut region, counter))
                    .product(),
                reads: vec![*id],
                subscripts,
            });
        }
        Self {
            work: Work::of(dag, &mut region, roots),
            has_doubles: nodes.iter().any(|id| dag.ty(*id) == Type::F64),
            operands,
        }
    }
}

impl Subscript {
    fn of(dag: &Dag, subscript: Id, counters: &[Id]) -> Self {
        let Affine {
            terms,
            constant,
            rule,
        } = Affine::of(dag, subscript);
        let classify = |(term, factor)| match term {
            access::Term::Index(axis) => (Term::Index(axis), factor),
            access::Term::Counter(id) if counters.contains(&id) => (Term::Counter, factor),
            access::Term::Counter(id) | access::Term::Other(id) => (Term::Other(id), factor),
        };
        Self {
            terms: terms.into_iter().map(classify).collect(),
            offsets: Span::point(constant),
            rule,
        }
    }

    /// How many cells it spans while each term takes `count` neighbouring values.
    pub fn length(&self, count: impl Fn(Term) -> i64) -> i64 {
        let spread =
            |(term, factor): &(Term, i64)| factor.saturating_abs().saturating_mul(count(*term) - 1);
        self.terms
            .iter()
            .map(spread)
            .fold(self.offsets.len(), i64::saturating_add)
    }

    pub fn has(&self, wanted: Term) -> bool {
        self.terms.iter().any(|(term, _)| *term == wanted)
    }
}
