//! A stage as hardware wants it: at least one axis, constant loop limits, and one value for every cell.

use spaces::program::{BinaryOp, Boundary, Element, Program, Role, Source};

use super::tiled::Tiled;
use super::window::Window;
use crate::analysis::Work;
use crate::expr::{Dag, Id, Node, Region, Span};
use crate::graph::{Body, Graph};
use crate::targets::hls::model::Datapath;

/// The results that one task computes.
#[derive(Clone, Debug)]
pub struct Stage {
    pub name: String,
    /// The statement whose knobs it follows.
    pub statement: usize,
    pub indices: Vec<String>,
    pub domain: Vec<Span>,
    pub outputs: Vec<Output>,
    /// Everything that it reads but tables.
    pub sources: Vec<Source>,
    /// Whether it gives the same at every step.
    pub is_invariant: bool,
    pub form: Form,
}

#[derive(Clone, Debug)]
pub struct Output {
    pub target: Source,
    pub at: Vec<Id>,
    /// What the cell holds afterwards, computed or kept.
    pub value: Id,
}

/// The architecture of a task.
#[derive(Clone, Debug)]
pub enum Form {
    /// A window slides over streams.
    Window(Window),
    /// Tiles are brought on chip, and worked on there.
    Tiled(Tiled),
    /// Loops straight on device memory, which can do anything, slowly.
    Plain(Plain),
}

#[derive(Clone, Debug)]
pub struct Plain {
    pub datapath: Datapath,
    /// For one cell.
    pub reads: f64,
}

/// What stages of one graph share.
#[derive(Clone, Debug)]
pub struct Context {
    pub program: Program,
    pub graph: Graph,
    /// The values that `t` may take.
    pub steps: Span,
}

impl Context {
    /// The cells that exist. A scalar has one axis of one cell.
    pub fn cells(&self, source: Source) -> Vec<Span> {
        at_least_one(self.graph.buffers[source].cells.clone(), Span::point(0))
    }

    pub fn element(&self, source: Source) -> Element {
        self.graph.buffers[source].element
    }

    pub fn name(&self, source: Source) -> &str {
        &self.graph.buffers[source].name
    }

    pub fn role(&self, source: Source) -> Option<Role> {
        match source {
            Source::Array { array, .. } => Some(self.program.arrays[array].role),
            _ => None,
        }
    }

    pub fn is_recording(&self, source: Source) -> bool {
        matches!(self.role(source), Some(Role::Recording { .. }))
    }

    /// Temporaries have no edges, but for the copies of arrays that lie beyond the statements.
    pub fn has_edges(&self, source: Source) -> bool {
        !matches!(source, Source::Temporary(number) if number < self.program.statements.len())
    }

    pub fn specialise(&mut self, cells: &[Span], roots: &[Id]) -> Vec<Id> {
        Region::new(cells, self.steps).specialise(&mut self.graph.dag, roots)
    }

    /// `at` brought inside `source`, for cells whose value is never used.
    pub fn guard(&mut self, source: Source, at: &[Id]) -> Vec<Id> {
        let cells = self.cells(source);
        let guard =
            |(subscript, span): (&Id, &Span)| clamped(&mut self.graph.dag, *subscript, *span);
        at.iter().zip(&cells).map(guard).collect()
    }

    /// Replaces the reads for which `visit` has something else, innermost first.
    pub fn replace_reads(
        &mut self,
        roots: &[Id],
        mut visit: impl FnMut(&mut Self, Id, Source, &[Id]) -> Option<Id>,
    ) -> Vec<Id> {
        // The rewrite holds the graph, so it is lent back for each visit.
        let mut dag = std::mem::replace(&mut self.graph.dag, Dag::new(&[]));
        let replaced = dag.replace_reads(roots, |dag, read, source, at| {
            std::mem::swap(dag, &mut self.graph.dag);
            let replacement = visit(self, read, source, at);
            std::mem::swap(dag, &mut self.graph.dag);
            replacement
        });
        self.graph.dag = dag;
        replaced
    }

    /// The same read, safe at any cell.
    pub fn guarded_read(&mut self, read: Id, source: Source, at: &[Id]) -> Id {
        let at = self.guard(source, at);
        self.graph.dag.with_operands(read, &at)
    }

    /// A body as a plain stage.
    pub fn stage(&mut self, body: &Body, is_invariant: bool, megahertz: f64) -> Stage {
        let dag = &mut self.graph.dag;
        let mut inside = Vec::new();
        for (index, span) in dag.indices(body.rank()).into_iter().zip(&body.computed) {
            inside.push(within(dag, index, *span));
        }
        let mut results = Vec::new();
        for output in &body.outputs {
            let valid = dag.all(&[&inside[..], &[output.valid]].concat());
            results.push(dag.select(valid, output.value, output.kept));
        }
        let results = dag.replace_reads(&results, |dag, read, source, at| {
            let only = vec![dag.int(0)];
            at.is_empty().then(|| dag.read(dag.ty(read), source, only))
        });
        let domain = at_least_one(body.domain.clone(), Span::point(0));
        let results = self.with_constant_limits(&domain, &results);
        let results = self.specialise(&domain, &results);
        let dag = &mut self.graph.dag;
        let only = dag.indices(1)[0];
        let reads = Work::of(dag, &mut Region::new(&domain, self.steps), &results).reads;
        let outputs = body
            .outputs
            .iter()
            .zip(&results)
            .map(|(output, value)| Output {
                target: output.target,
                at: at_least_one(output.at.clone(), only),
                value: *value,
            });
        let mut sources: Vec<Source> = dag.reads(&results).into_iter().map(|read| read.0).collect();
        sources.retain(|source| !matches!(source, Source::Table(_)));
        sources.sort();
        sources.dedup();
        Stage {
            name: body.name.clone(),
            statement: body.statement,
            indices: at_least_one(body.indices.clone(), "only".into()),
            domain,
            outputs: outputs.collect(),
            sources,
            is_invariant,
            form: Form::Plain(Plain {
                datapath: Datapath::of(dag, &results, megahertz),
                reads,
            }),
        }
    }

    /// Runs each reduction over its widest range, and masks the terms outside its own.
    /// Vitis reports no latency for a loop whose trips it does not know.
    fn with_constant_limits(&mut self, domain: &[Span], roots: &[Id]) -> Vec<Id> {
        let mut region = Region::new(domain, self.steps);
        self.graph.dag.rewrite(roots, |dag, _, id| {
            let Node::Reduce {
                reducer,
                counter,
                term,
            } = *dag.node(id)
            else {
                return id;
            };
            let (number, start, end) = dag.counter_parts(counter);
            if dag.as_int(start).is_some() && dag.as_int(end).is_some() {
                return id;
            }
            let widest = region.range(dag, counter);
            let (first, beyond) = (dag.int(widest.lo), dag.int(widest.hi + 1));
            let wide = dag.counter(number, first, beyond);
            let tests = [
                dag.binary(BinaryOp::Ge, wide, start),
                dag.binary(BinaryOp::Lt, wide, end),
            ];
            let (counts, term) = (dag.all(&tests), dag.replace(term, counter, wide));
            let identity = dag.identity(reducer, dag.ty(term));
            let term = dag.select(counts, term, identity);
            dag.reduce(reducer, wide, term)
        })
    }
}

impl Stage {
    pub fn rank(&self) -> usize {
        self.domain.len()
    }

    pub fn values(&self) -> Vec<Id> {
        self.outputs.iter().map(|output| output.value).collect()
    }

    /// Which of its outputs `source` is.
    pub fn output(&self, source: Source) -> Option<usize> {
        self.outputs
            .iter()
            .position(|output| output.target == source)
    }
}

/// A subscript without its boundary rule, and that rule if it matters.
pub fn unwrapped(dag: &Dag, subscript: Id) -> (Id, Option<Boundary>) {
    match *dag.node(subscript) {
        Node::Edge { rule, index, .. } => (index, Some(rule).filter(|rule| rule.redirects())),
        _ => (subscript, None),
    }
}

/// Whether a value is the same at every cell of a step.
pub fn is_uniform(dag: &Dag, id: Id) -> bool {
    dag.vars(id)
        .iter()
        .all(|var| *var == crate::expr::Var::Step)
}

pub fn within(dag: &mut Dag, index: Id, span: Span) -> Id {
    let from_start = dag.offset(index, -span.lo);
    dag.inside(from_start, span.len())
}

pub fn clamped(dag: &mut Dag, subscript: Id, span: Span) -> Id {
    let from_start = dag.offset(subscript, -span.lo);
    let inside = dag.edge(Boundary::Fixed, from_start, span.len());
    dag.offset(inside, span.lo)
}

/// The values of a counter with constant limits.
pub fn counter_span(dag: &Dag, counter: Id) -> Span {
    let (_, start, end) = dag.counter_parts(counter);
    let limit = |id| dag.as_int(id).expect("a stage's limits are constant");
    Span::new(limit(start), limit(end) - 1)
}

fn at_least_one<T>(axes: Vec<T>, only: T) -> Vec<T> {
    if axes.is_empty() { vec![only] } else { axes }
}
