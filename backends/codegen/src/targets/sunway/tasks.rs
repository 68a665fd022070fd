//! A program as loop bodies with known reads, for one choice of what is inlined.

use std::collections::HashMap;

use spaces::program::{BinaryOp, Source, Type, UnaryOp};

use super::reads::{Reader, Reads};
use crate::Refusal;
use crate::analysis::access::AffineMap;
use crate::analysis::{Work, trips};
use crate::expr::{Dag, Id, Node, Region, Span, Var, cells};
use crate::graph::{Body, Buffers, Choices, Output, Pipeline};
use crate::transform::Totals;

/// The numbers of the temporaries that hold a reduction's total so far start here.
const FIRST_TOTAL: usize = 1 << 20;

/// Every statement that is not inlined, producers first.
pub struct Tasks {
    pub dag: Dag,
    pub counters: Vec<String>,
    pub list: Vec<Task>,
    /// The task that computes each temporary, and each array's new cells.
    pub writers: HashMap<Source, usize>,
    pub buffers: Buffers,
}

/// A loop body with one result. A scalar has one axis of one cell.
pub struct Task {
    pub body: Body,
    pub kind: Kind,
    pub reads: Vec<Reads>,
    /// Whether it is the same at every step.
    pub is_invariant: bool,
    /// Whether every cell within `body.computed` is computed.
    pub is_box: bool,
    /// For each axis, whether it uses the index for more than reads that turn along with it.
    pub knows_its_place: Vec<bool>,
    /// For a cell in the middle, or for one term there.
    pub work: Work,
    pub has_vectors: bool,
    /// The size of its text.
    pub operations: usize,
}

/// A long reduction takes its terms a chunk at a time, so its statement has a second form in several tasks.
pub enum Kind {
    /// The statement as it is, and the place of its `Finish` if it has one.
    Whole { finish: Option<usize> },
    /// Adds some terms of a reduction to its total. With `is_rebased`, they count from its start.
    Terms { is_rebased: bool },
    /// The statement, given the totals. The terms are numbered within `terms`.
    Finish { terms: Span },
}

impl Tasks {
    /// `choices` keeps every statement apart that it does not inline.
    pub fn new(pipeline: &Pipeline, choices: &Choices) -> Result<Self, Refusal> {
        let graph = pipeline.arrange(choices)?;
        let mut tasks = Self {
            dag: graph.dag,
            counters: graph.counters,
            list: Vec::new(),
            writers: HashMap::new(),
            buffers: graph.buffers,
        };
        for (nests, is_invariant) in [(graph.prologue, true), (graph.nests, false)] {
            for stage in nests.into_iter().flat_map(|nest| nest.stages) {
                tasks.add_statement(pipeline, stage.body, is_invariant);
            }
        }
        Ok(tasks)
    }

    /// The operations in one step, with nothing computed twice.
    pub fn work(&self) -> f64 {
        let whole = self
            .list
            .iter()
            .filter(|task| matches!(task.kind, Kind::Whole { .. }));
        whole
            .map(|task| cells(&task.body.computed) * (1.0 + task.work.total()))
            .sum()
    }

    fn add_statement(&mut self, pipeline: &Pipeline, mut body: Body, is_invariant: bool) {
        let rank = body.rank();
        let split = Totals::of(
            &mut self.dag,
            &mut pipeline.region(&body.computed),
            &[body.outputs[0].value],
        );
        let reductions = split.reductions.clone();
        if rank == 0 {
            (body.domain, body.computed) = (vec![Span::point(0)], vec![Span::point(0)]);
            body.indices = vec!["only".to_owned()];
        }
        let finish = (!reductions.is_empty()).then_some(self.list.len() + reductions.len() + 1);
        self.writers.insert(body.outputs[0].target, self.list.len());
        self.add(
            pipeline,
            body.clone(),
            Kind::Whole { finish },
            is_invariant,
            None,
        );
        let (mut totals, mut terms) = (Vec::new(), Span::point(0));
        for reduction in reductions {
            let (target, at) = (
                Source::Temporary(FIRST_TOTAL + self.list.len()),
                self.dag.indices(rank),
            );
            totals.push(self.dag.read(self.dag.ty(reduction), target, at.clone()));
            let output = Output {
                target,
                at,
                value: reduction,
                valid: self.dag.int(1),
                kept: reduction,
            };
            let own = Body {
                name: format!("{}_total", body.name),
                domain: body.computed.clone(),
                outputs: vec![output],
                ..body.clone()
            };
            let counter = self.dag.node(reduction).operands()[0];
            let (map, is_rebased);
            (map, terms, is_rebased) = self.number_terms(pipeline, &own, counter);
            self.writers.insert(target, self.list.len());
            self.add(
                pipeline,
                own,
                Kind::Terms { is_rebased },
                is_invariant,
                Some((counter, map)),
            );
        }
        if finish.is_some() {
            body.outputs[0].value = split.finish(&mut self.dag, totals)[0];
            self.add(pipeline, body, Kind::Finish { terms }, is_invariant, None);
        }
    }

    /// Numbers a reduction's terms from its start if it can, so that a part or a band has few chunks.
    fn number_terms(
        &mut self,
        pipeline: &Pipeline,
        body: &Body,
        counter: Id,
    ) -> (AffineMap, Span, bool) {
        let (number, start, end) = self.dag.counter_parts(counter);
        let mut reader = self.reader(pipeline, body, None);
        let moving = reader
            .counted_from(start)
            .filter(|_| reader.dag.as_int(start).is_none());
        let Some(map) = moving else {
            let terms = reader.region.range(reader.dag, counter);
            return (AffineMap::index(body.rank(), body.rank() + 1), terms, false);
        };
        let ends = match *reader.dag.node(end) {
            Node::Binary(BinaryOp::Min, a, b) => vec![a, b],
            _ => vec![end],
        };
        let most = ends.into_iter().map(|end| {
            let counter = reader.dag.counter(number, start, end);
            trips(reader.dag, &mut reader.region, counter) as usize
        });
        (map, Span::axis(most.min().unwrap_or(1).max(1)), true)
    }

    fn reader<'a>(
        &'a mut self,
        pipeline: &'a Pipeline,
        body: &'a Body,
        chunked: Option<(Id, AffineMap)>,
    ) -> Reader<'a> {
        Reader {
            dag: &mut self.dag,
            program: &pipeline.program,
            region: pipeline.region(&body.computed),
            body,
            chunked,
        }
    }

    fn add(
        &mut self,
        pipeline: &Pipeline,
        body: Body,
        kind: Kind,
        is_invariant: bool,
        chunked: Option<(Id, AffineMap)>,
    ) {
        let Output {
            value, valid, kept, ..
        } = body.outputs[0];
        let is_box = self.dag.as_int(valid) == Some(1);
        let keeps = !is_box || body.computed != body.domain;
        let reads = self
            .reader(pipeline, &body, chunked)
            .gather(&[value, valid], keeps.then_some(kept));

        let middle = |span: &Span| Span::new(span.lo + span.len() / 3, span.hi - span.len() / 3);
        let middle: Vec<Span> = body.computed.iter().map(middle).collect();
        let mut region = Region::new(&middle, pipeline.steps);
        let typical = region.specialise(&mut self.dag, &[value])[0];
        let counted = match (&kind, self.dag.node(typical)) {
            (Kind::Terms { .. }, Node::Reduce { counter, term, .. }) => {
                let (counter, term) = (*counter, *term);
                let one = self.dag.named("term");
                self.dag.replace(term, counter, one)
            }
            _ => typical,
        };
        self.list.push(Task {
            work: Work::of(&mut self.dag, &mut region, &[counted]),
            has_vectors: has_vectors(&self.dag, typical, body.rank() - 1, &|_, _| true),
            operations: self.dag.reachable(&[value]).len(),
            knows_its_place: Vec::from_iter(
                (0..body.rank()).map(|axis| knows_its_place(&self.dag, value, &reads, axis)),
            ),
            body,
            kind,
            reads,
            is_invariant,
            is_box,
        });
    }
}

fn knows_its_place(dag: &Dag, value: Id, reads: &[Reads], axis: usize) -> bool {
    let turning = reads
        .iter()
        .filter(|reads| reads.turns_along[axis])
        .flat_map(|reads| &reads.members);
    let mut seen: std::collections::HashSet<Id> = turning.map(|member| member.0).collect();
    let mut pending = vec![value];
    while let Some(id) = pending.pop() {
        match dag.node(id) {
            Node::Var(Var::Index(index)) if *index == axis => return true,
            node if seen.insert(id) => pending.extend(node.operands()),
            _ => {}
        }
    }
    false
}

/// Whether the core's four-lane floats can compute `value` along an axis: they have arithmetic, but
/// no conversions, tests or gathers worth using. `is_local` says which sources they can load a type from.
pub fn has_vectors(
    dag: &Dag,
    value: Id,
    axis: usize,
    is_local: &dyn Fn(Source, Type) -> bool,
) -> bool {
    use BinaryOp::{Add, Div, Max, Min, Mul, Sub};
    let moves = |id: Id| dag.depends(id, Var::Index(axis));
    let is_contiguous = |at: &[Id]| {
        let (last, outer) = at.split_last().expect("it has an index");
        let mut terms = dag.linear_parts(*last).0;
        terms.retain(|term| moves(term.0));
        matches!(terms[..], [(x, 1)] if *dag.node(x) == Node::Var(Var::Index(axis)))
            && !outer.iter().any(|x| moves(*x))
    };
    // Integers that move are either subscripts, or reach a float through one of the nodes refused here.
    let has_lanes = |id: Id| match dag.node(id) {
        Node::Read { source, at } => is_local(*source, dag.ty(id)) && is_contiguous(at),
        Node::Unary(op, _) => matches!(op, UnaryOp::Neg | UnaryOp::Abs),
        Node::Binary(op, ..) => matches!(op, Add | Sub | Mul | Div | Min | Max),
        Node::Select {
            condition: fixed, ..
        }
        | Node::Reduce { counter: fixed, .. } => !moves(*fixed),
        _ => false,
    };
    let mut floats = dag
        .reachable(&[value])
        .into_iter()
        .filter(|id| moves(*id) && dag.ty(*id).is_float());
    dag.ty(value).is_float() && floats.all(has_lanes)
}
