//! The text of a kernel of one stage: its temporaries in shared memory, then each thread's cells.

use spaces::program::{BinaryOp, Role, Source, Type};

use super::frame::Frame;
use super::integers::{affine, digit, test};
use super::section::{Assignment, Batch};
use super::{reduction, rows};
use crate::expr::{Id, Span};
use crate::graph::{Body, Local};
use crate::print::{Block, Loop};
use crate::targets::gpu::cells::CellKernel;
use crate::targets::gpu::memory::Global;
use crate::targets::gpu::stage_analysis::regrouped;
use crate::targets::gpu::subscripts::positions;

pub fn write(frame: &mut Frame, kernel: &CellKernel) -> Block {
    if !kernel.geometry.is_serial {
        frame.place_the_thread(0);
    }
    let mut code = Block::default();
    for (local, lengths) in kernel.stage.locals.iter().zip(&kernel.locals) {
        code.append(fill(frame, local, lengths));
        code.line(frame.language.spelling().barrier);
    }
    let mut totals = Vec::new();
    if let Some(reduction) = &kernel.stage_analysis.reduction {
        let (loops, sources) = reduction::write(frame, kernel, reduction);
        code.append(loops);
        totals.extend(reduction.nodes.iter().copied().zip(sources));
    }
    let results = Results {
        frame,
        kernel,
        totals,
    }
    .write();
    match kernel.geometry.lanes {
        1 if kernel.geometry.is_serial => code.append(rows::over_threads(
            frame,
            &kernel.stage.body.domain,
            0..kernel.geometry.axes.len(),
            results,
        )),
        1 => code.append(results),
        _ => code.when("lane == 0", results),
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
    let (body, mut code) = (&local.body, Block::default());
    code.comment(&format!("{}, for this tile", body.name));
    let (mut starts, mut names, mut known) = (Vec::new(), Vec::new(), Vec::new());
    let mut each = Block::default();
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
        let place = frame.dag.parameter(&format!(
            "({})",
            digit(
                "cell",
                lengths[axis + 1..].iter().product(),
                (axis > 0).then_some(lengths[axis])
            )
        ));
        let subscript = frame.dag.binary(BinaryOp::Add, start, place);
        frame.define(&mut each, &names[axis], subscript);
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
    match test(&names, &known, &body.computed) {
        Some(condition) => each.when(&condition, assignments),
        None => each.append(assignments),
    }
    let cells = lengths.iter().product::<i64>().to_string();
    code.repeat(
        Loop::new("cell", "thread", cells)
            .of_type("int")
            .by(frame.geometry.threads()),
        each,
    );
    code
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
        let (together, mut code) = (
            self.frame.section(&inner, vec![batches.concat()]),
            Block::default(),
        );
        match test(&self.frame.indices, &self.frame.firsts, &inner) {
            Some(condition) => {
                code.when(&condition, together);
                code.braced("else", self.one_by_one());
            }
            None => code.braced("", together),
        }
        code
    }

    fn one_by_one(&mut self) -> Block {
        let (geometry, body) = (self.frame.geometry, &self.kernel.stage.body);
        let (counts, mut each) = (geometry.cells(), Block::default());
        let (mut names, mut known) = (self.frame.indices.clone(), Vec::new());
        for (number, axis) in geometry.axes.iter().enumerate() {
            known.push(
                axis.firsts()
                    .plus(Span::new(0, axis.offset(axis.cells - 1))),
            );
            if axis.cells > 1 {
                let place = digit(
                    "cell",
                    counts[number + 1..].iter().product(),
                    Some(axis.cells),
                );
                let runs = (axis.cells > axis.run).then(|| digit(&place, axis.run, None));
                let first = affine(runs, axis.run * axis.threads, &names[number]);
                let within_run = (axis.run > 1)
                    .then(|| digit(&place, 1, (axis.cells > axis.run).then_some(axis.run)));
                names[number] = self.frame.names.claim(&format!("{}_cell", names[number]));
                each.line(format!(
                    "const int {} = {};",
                    names[number],
                    affine(within_run, 1, &first)
                ));
            }
        }
        let count = geometry.cells_per_thread();
        let number = if count > 1 {
            self.frame.known("cell", Span::axis(count as usize), 1)
        } else {
            self.frame.dag.int(0)
        };
        let [computed, kept] = [&body.computed, &body.domain].map(|bounds| {
            names
                .iter()
                .zip(bounds)
                .map(|(name, span)| self.frame.known(name, *span, 1))
                .collect::<Vec<_>>()
        });
        let (computed, kept) = (self.computed(&computed, number), self.kept(body, &kept));
        let computed = self.frame.section(&[], vec![computed]);
        match test(&names, &known, &body.computed) {
            Some(condition) => each.when(&condition, computed),
            None => each.braced("", computed),
        }
        if !kept.is_empty() && body.computed != body.domain {
            let heading = test(&names, &known, &body.domain)
                .map_or("else".to_owned(), |condition| {
                    format!("else if ({condition})")
                });
            each.braced(heading, self.frame.section(&[], vec![kept]));
        }
        if count == 1 {
            return each;
        }
        // Totals stay in registers only if every subscript of theirs is a constant.
        let mut code = Block::of(if self.totals.is_empty() {
            "#pragma unroll 1"
        } else {
            "#pragma unroll"
        });
        code.repeat(
            Loop::new("cell", "0", count.to_string()).of_type("int"),
            each,
        );
        code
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
