//! A kernel of one stage: its temporaries in shared memory, then each thread's cells.

use spaces::program::{BinaryOp, Role, Source, Type};

use super::frame::Frame;
use super::section::{Assignment, Batch};
use super::{reduction, rows};
use crate::expr::{Id, Span};
use crate::graph::{Body, Local};
use crate::ir::{Block, Loop, LoopKind, Stmt};
use crate::targets::gpu::cells::CellKernel;
use crate::targets::gpu::memory::{Global, covering};
use crate::targets::gpu::stage_analysis::regrouped;
use crate::targets::gpu::subscripts::positions;

pub fn lower(frame: &mut Frame, kernel: &CellKernel) -> Block {
    if !kernel.geometry.is_serial {
        frame.place_the_thread(0);
    }
    let mut code = Block::new();
    for (local, lengths) in kernel.stage.locals.iter().zip(&kernel.locals) {
        code.extend(fill(frame, local, lengths));
        code.push(Stmt::Barrier);
    }
    let mut totals = Vec::new();
    if let Some(reduction) = &kernel.stage_analysis.reduction {
        let (loops, sources) = reduction::lower(frame, kernel, reduction);
        code.extend(loops);
        totals.extend(reduction.nodes.iter().copied().zip(sources));
    }
    let results = Results {
        frame,
        kernel,
        totals,
    }
    .write();
    match kernel.geometry.lanes {
        1 if kernel.geometry.is_serial => code.extend(rows::over_threads(
            frame,
            &kernel.stage.body.domain,
            0..kernel.geometry.axes.len(),
            results,
        )),
        1 => code.extend(results),
        _ => {
            let lane = frame.dag.named("lane");
            code.push(Stmt::If(
                frame.dag.binary_with(BinaryOp::Eq, lane, 0),
                results,
                Block::new(),
            ));
        }
    }
    code
}

/// The subscripts of each of a thread's cells.
pub fn own_cells(frame: &mut Frame) -> Vec<Vec<Id>> {
    let (axes, firsts) = (&frame.geometry.axes, frame.dag.indices(frame.indices.len()));
    let mut subscripts = |cell: Vec<i64>| {
        (0..cell.len())
            .map(|axis| {
                frame
                    .dag
                    .offset(firsts[axis], axes[axis].offset(cell[axis]))
            })
            .collect()
    };
    positions(&frame.geometry.cells())
        .into_iter()
        .map(&mut subscripts)
        .collect()
}

/// All the threads compute a local's box for the tile.
fn fill(frame: &mut Frame, local: &Local, lengths: &[i64]) -> Block {
    let (body, cells) = (&local.body, lengths.iter().product::<i64>());
    let cell = frame.known("cell", Span::axis(cells as usize), 1);
    let places = frame.dag.unflatten(cell, lengths);
    let (mut starts, mut names, mut known) = (Vec::new(), Vec::new(), Vec::new());
    let mut each = Block::new();
    for (axis, reach) in local.reach.iter().enumerate() {
        let followed: Vec<_> = reach
            .axis
            .iter()
            .map(|axis| (frame.origins[*axis], reach.factor))
            .collect();
        let scaled = frame
            .dag
            .linear(Type::I32, &followed, reach.slack.lo + reach.divisor - 1);
        let start = frame
            .dag
            .binary_with(BinaryOp::FloorDiv, scaled, reach.divisor);
        starts.push((start, reach.axis.is_none()));
        known.push(
            frame
                .pipeline
                .region(&[])
                .range(&mut frame.dag, start)
                .plus(Span::new(0, lengths[axis] - 1)),
        );
        names.push(
            frame
                .names
                .claim(&format!("{}_{}", body.name, body.indices[axis])),
        );
        let subscript = frame.dag.binary(BinaryOp::Add, start, places[axis]);
        each.push(frame.define(&names[axis], subscript));
    }
    let at: Vec<Id> = names
        .iter()
        .zip(&body.computed)
        .map(|(name, span)| frame.known(name, *span, 1))
        .collect();
    let mut batch = Vec::new();
    for (number, value) in local
        .temporaries()
        .zip(regrouped(frame.pipeline, &mut frame.dag, body))
    {
        let temporary = frame.graph.buffers.temporary(number);
        let shared = frame.shared(&temporary.name, temporary.element, lengths);
        frame.keep_in(Source::Temporary(number), shared, starts.clone());
        batch.push(Assignment::new(
            frame.cell(Source::Temporary(number), at.clone()),
            frame.dag.at(value, &at),
        ));
    }
    let assignments = frame.section(&[], vec![batch]);
    let is_computed = test(frame, &names, &known, &body.computed);
    each.push(Stmt::when(&frame.dag, is_computed, assignments));
    let header =
        Loop::new("cell", [frame.thread(), frame.dag.count(cells)]).by(frame.geometry.threads());
    vec![
        Stmt::Comment(format!("{}, for this tile", body.name)),
        header.around(each),
    ]
}

/// Whether the integers of these names, which lie in `known`, lie in `wanted`.
fn test(frame: &mut Frame, names: &[String], known: &[Span], wanted: &[Span]) -> Id {
    let at = Vec::from_iter(names.iter().map(|name| frame.dag.named(name)));
    frame.dag.within_given(&at, known, wanted)
}

/// Computes and stores a thread's cells.
struct Results<'a, 'f> {
    frame: &'a mut Frame<'f>,
    kernel: &'a CellKernel<'a>,
    /// Each long reduction, and the registers that hold it.
    totals: Vec<(Id, Source)>,
}

impl Results<'_, '_> {
    /// All at once where they meet no edge, and elsewhere one at a time.
    fn write(&mut self) -> Block {
        let (geometry, body) = (self.frame.geometry, &self.kernel.stage.body);
        if geometry.cells_per_thread() == 1 && !self.kernel.splits_edges {
            return self.one_by_one();
        }
        let whole = if self.kernel.splits_edges {
            &self.kernel.stage_analysis.interior
        } else {
            &body.computed
        };
        let fits = |(span, axis): (&Span, &super::super::geometry::Axis)| {
            Span::new(span.lo, span.hi - axis.offset(axis.cells - 1))
        };
        let inner: Vec<Span> = whole.iter().zip(&geometry.axes).map(fits).collect();
        if inner.iter().any(|span| span.len() == 0) {
            return self.one_by_one();
        }
        let mut batches: Vec<Batch> = vec![Vec::new(); body.outputs.len()];
        for (number, at) in own_cells(self.frame).into_iter().enumerate() {
            let number = self.frame.dag.int(number as i64);
            batches
                .iter_mut()
                .zip(self.computed(&at, number))
                .for_each(|(batch, assignment)| batch.push(assignment));
        }
        let (together, firsts) = (
            self.frame.section(&inner, vec![batches.concat()]),
            self.frame.dag.indices(inner.len()),
        );
        let is_inner = self
            .frame
            .dag
            .within_given(&firsts, &self.frame.firsts, &inner);
        match self.frame.dag.as_int(is_inner) {
            Some(1) => together,
            _ => vec![Stmt::If(is_inner, together, self.one_by_one())],
        }
    }

    fn one_by_one(&mut self) -> Block {
        let (geometry, body) = (self.frame.geometry, &self.kernel.stage.body);
        let (count, mut each) = (geometry.cells_per_thread(), Block::new());
        let number = match count {
            1 => self.frame.dag.int(0),
            _ => self.frame.known("cell", Span::axis(count as usize), 1),
        };
        let (mut names, mut known) = (self.frame.indices.clone(), Vec::new());
        for ((axis, place), name) in geometry
            .axes
            .iter()
            .zip(self.frame.dag.unflatten(number, &geometry.cells()))
            .zip(&mut names)
        {
            known.push(
                axis.firsts()
                    .plus(Span::new(0, axis.offset(axis.cells - 1))),
            );
            if axis.cells > 1 {
                let (dag, runs) = (&mut self.frame.dag, covering(axis.cells, axis.run));
                let (first, within) = (dag.named(name), dag.unflatten(place, &[runs, axis.run]));
                *name = self.frame.names.claim(&format!("{name}_cell"));
                each.push(Stmt::Let(
                    name.clone(),
                    dag.sum(
                        &[
                            (first, 1),
                            (within[0], axis.run * axis.threads),
                            (within[1], 1),
                        ],
                        0,
                    ),
                ));
            }
        }
        let [computed, kept] = [&body.computed, &body.domain].map(|bounds| {
            names
                .iter()
                .zip(bounds)
                .map(|(name, span)| self.frame.known(name, *span, 1))
                .collect::<Vec<_>>()
        });
        let (computed, kept) = (self.computed(&computed, number), self.kept(body, &kept));
        let computed = self.frame.section(&[], vec![computed]);
        let [is_computed, exists] =
            [&body.computed, &body.domain].map(|bounds| test(self.frame, &names, &known, bounds));
        let kept = (!kept.is_empty() && body.computed != body.domain)
            .then(|| self.frame.section(&[], vec![kept]));
        let otherwise = kept.map(|kept| Stmt::when(&self.frame.dag, exists, kept));
        each.push(Stmt::either(
            &self.frame.dag,
            is_computed,
            computed,
            otherwise.into_iter().collect(),
        ));
        if count == 1 {
            return each;
        }
        // Totals stay in registers only if every subscript of theirs is a constant.
        let kind = LoopKind::Unrolled(self.totals.is_empty().then_some(1));
        vec![
            Loop::counted(&mut self.frame.dag, "cell", count)
                .of_kind(kind)
                .around(each),
        ]
    }

    /// Each output at the thread's cell with this number.
    fn computed(&mut self, at: &[Id], number: Id) -> Batch {
        // The results are formulas of the indices until they are assigned.
        let (mut totals, here) = (Vec::new(), self.frame.dag.indices(at.len()));
        for (reduction, source) in &self.totals {
            totals.push((
                *reduction,
                reduction::total(self.frame, *source, &here, number),
            ));
        }
        let results = self
            .frame
            .dag
            .replace_all(&self.kernel.stage_analysis.results, &totals);
        let outputs = 0..results.len();
        outputs
            .map(|output| self.assignment(output, results[output], at))
            .collect()
    }

    /// A field that moves to another slot takes its uncomputed cells along.
    fn kept(&mut self, body: &Body, at: &[Id]) -> Batch {
        let (pipeline, graph) = (self.frame.pipeline, self.frame.graph);
        let moves = |output: &usize| match (
            body.outputs[*output].target,
            pipeline.role(body.outputs[*output].target),
        ) {
            (Source::Array { array, .. }, Some(Role::Field { levels })) => {
                levels > 1 || graph.storage.slots[array] > 1
            }
            _ => false,
        };
        (0..body.outputs.len())
            .filter(moves)
            .map(|output| self.assignment(output, body.outputs[output].kept, at))
            .collect()
    }

    fn assignment(&mut self, output: usize, value: Id, at: &[Id]) -> Assignment {
        let output = &self.kernel.stage.body.outputs[output];
        let global = Global::of(self.frame.pipeline, self.frame.graph, output.target)
            .expect("a stage's results are stored");
        let (target, dag) = (self.frame.output(&global), &mut self.frame.dag);
        let (value, at) = (
            dag.at(value, at),
            output.at.iter().map(|x| dag.at(*x, at)).collect(),
        );
        Assignment::new(self.frame.cell(target, at), value)
    }
}
