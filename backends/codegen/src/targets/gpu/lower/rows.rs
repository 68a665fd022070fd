//! A kernel that sweeps a tile row by row.

use std::ops::Range;

use spaces::program::{BinaryOp, Source, Type};

use super::frame::Frame;
use super::section::{Assignment, Batch};
use crate::expr::{Id, Node, Span};
use crate::ir::{Block, Loop, LoopKind, Stmt};
use crate::targets::gpu::rows::{Chore, RowKernel, Sweep};
use crate::targets::gpu::unrolled::Input;

struct Writer<'a, 'f> {
    frame: &'a mut Frame<'f>,
    kernel: &'a RowKernel,
    /// For each stage that has one.
    queues: Vec<Option<Source>>,
    /// What the code calls the limits of a row, and of its interior.
    limits: [String; 4],
}

pub fn lower(frame: &mut Frame, kernel: &RowKernel) -> Block {
    let stages = kernel.unrolled.stages.iter().zip(&kernel.queues);
    let queues = stages
        .map(|(stage, lengths)| Some(frame.shared(&stage.name, stage.element, lengths.as_ref()?)))
        .collect();
    let row = frame.indices.last().expect("it has an axis").clone();
    let limits = ["from", "to", "inner_from", "inner_to"]
        .map(|limit| frame.names.claim(&format!("{row}_{limit}")));
    let front = frame.names.claim("front");
    let mut writer = Writer {
        frame,
        kernel,
        queues,
        limits,
    };
    let mut sweeps = Block::new();
    for sweep in &kernel.sweeps {
        let name = |chore: &Chore| match *chore {
            Chore::Keep(stage) => kernel.unrolled.stages[stage].name.clone(),
            Chore::Store(stage) => format!("store {}", kernel.unrolled.stages[stage].name),
        };
        sweeps.push(Stmt::Comment(
            Vec::from_iter(sweep.chores.iter().map(name)).join(", "),
        ));
        sweeps.push(Stmt::Scope(writer.sweep(sweep, &front)));
    }
    if kernel.streamed == 0 {
        return sweeps;
    }
    let fronts = kernel
        .sweeps
        .iter()
        .map(|sweep| sweep.needed[0].plus(Span::point(sweep.lag)));
    let lead = fronts.reduce(Span::hull).unwrap_or(Span::point(0));
    vec![
        Loop::new(
            &front,
            range(frame, 0, lead, kernel.unrolled.bounds[0].plus(lead)),
        )
        .around(sweeps),
    ]
}

/// Runs `body` for each thread's first cell among `cells`, along some axes of a block that has one real thread.
pub fn over_threads(frame: &mut Frame, cells: &[Span], axes: Range<usize>, body: Block) -> Block {
    let header = |axis: usize| {
        let limits = range(frame, axis, Span::point(0), cells[axis]);
        let header = Loop::new(&frame.indices[axis], limits);
        if axis + 1 == cells.len() {
            header.of_kind(LoopKind::Independent)
        } else {
            header.by(frame.geometry.axes[axis].cells)
        }
    };
    crate::lower::nest(axes.map(header), body)
}

/// The tile's first cell along an axis and one past its last, widened by `needed` and kept in `cells`.
fn range(frame: &mut Frame, number: usize, needed: Span, cells: Span) -> [Id; 2] {
    let limits = [
        (needed.lo, BinaryOp::Max, cells.lo),
        (
            frame.geometry.axes[number].step + needed.hi,
            BinaryOp::Min,
            cells.hi + 1,
        ),
    ];
    limits.map(|(by, op, bound)| {
        let (dag, axis) = (&mut frame.dag, frame.geometry.axes[number]);
        let limit = if axis.tiles == 1 {
            dag.int(axis.start + by)
        } else {
            dag.offset(frame.origins[number], by)
        };
        let limit = dag.binary_with(op, limit, bound);
        frame.pipeline.region(&[]).specialise(dag, &[limit])[0]
    })
}

impl Writer<'_, '_> {
    fn sweep(&mut self, sweep: &Sweep, front: &str) -> Block {
        let (last, mut code) = (sweep.cells.len() - 1, self.row(sweep));
        for axis in (0..last).rev() {
            let [from, to] = range(self.frame, axis, sweep.needed[axis], sweep.cells[axis]);
            let (index, dag) = (&self.frame.indices[axis], &mut self.frame.dag);
            code = if axis < self.kernel.streamed {
                let [own, front] = [index, front].map(|name| dag.named(name));
                let tests = [
                    dag.binary(BinaryOp::Ge, own, from),
                    dag.binary(BinaryOp::Lt, own, to),
                ];
                vec![
                    Stmt::Let(index.clone(), dag.offset(front, -sweep.lag)),
                    Stmt::If(dag.all(&tests), code, Block::new()),
                ]
            } else {
                vec![Loop::new(index, [from, to]).around(code)]
            };
        }
        code
    }

    /// A loop without tests over the row's interior, and one with them over the rest.
    fn row(&mut self, sweep: &Sweep) -> Block {
        let (last, batches) = (sweep.cells.len() - 1, self.batches(sweep));
        let (index, whole) = (
            self.frame.indices[last].clone(),
            range(self.frame, last, sweep.needed[last], sweep.cells[last]),
        );
        let along_row = |limits, body| {
            Loop::new(&index, limits)
                .of_kind(LoopKind::Independent)
                .around(body)
        };
        let tested = self.frame.section(&sweep.cells, batches.clone());
        if sweep.interior == sweep.cells || sweep.interior.iter().any(|span| span.len() == 0) {
            return vec![along_row(whole, tested)];
        }
        let (untested, dag) = (
            self.frame.section(&sweep.interior, batches),
            &mut self.frame.dag,
        );
        let ([from, to, inner_from, inner_to], cell) = (
            self.limits.each_ref().map(|name| dag.named(name)),
            dag.named("cell"),
        );
        let rows = dag.indices(last);
        let is_inner = dag.within_given(&rows, &sweep.cells, &sweep.interior);
        let (first, end) = (
            dag.binary_with(BinaryOp::Max, from, sweep.interior[last].lo),
            dag.binary_with(BinaryOp::Min, to, sweep.interior[last].hi + 1),
        );
        let first = dag.binary(BinaryOp::Min, first, to);
        let values = [
            whole[0],
            whole[1],
            dag.select(is_inner, first, to),
            dag.binary(BinaryOp::Max, end, inner_from),
        ];
        let mut code = Block::from_iter(
            self.limits
                .iter()
                .zip(values)
                .map(|(name, value)| Stmt::Let(name.clone(), value)),
        );
        code.push(along_row([inner_from, inner_to], untested));
        let (is_before, after) = (
            dag.binary(BinaryOp::Lt, cell, inner_from),
            dag.sum(&[(cell, 1), (inner_to, 1), (inner_from, -1)], 0),
        );
        let edges = Loop::new(
            "cell",
            [
                from,
                dag.sum(&[(to, 1), (inner_to, -1), (inner_from, 1)], 0),
            ],
        )
        .of_kind(LoopKind::Short);
        code.push(
            edges.around(
                [
                    vec![Stmt::Let(index.clone(), dag.select(is_before, cell, after))],
                    tested,
                ]
                .concat(),
            ),
        );
        code
    }

    /// What a sweep assigns at one cell.
    fn batches(&mut self, sweep: &Sweep) -> Vec<Batch> {
        let (stages, here) = (
            &self.kernel.unrolled.stages,
            self.frame.dag.indices(sweep.cells.len()),
        );
        let (mut values, mut fallbacks) = (Vec::new(), Vec::new());
        for chore in &sweep.chores {
            match *chore {
                Chore::Keep(stage) => {
                    let target = self.in_queue(stage, &here).expect("it is kept there");
                    values.push(Assignment::new(target, self.value(stage)));
                    if let Some(((valid, kept), domain)) =
                        stages[stage].fallback.zip(stages[stage].extent.as_ref())
                    {
                        let dag = &mut self.frame.dag;
                        fallbacks.push(vec![Assignment::fallback(
                            dag,
                            target,
                            (valid, kept),
                            &here,
                            domain,
                        )]);
                    }
                }
                Chore::Store(stage) => {
                    let store = stages[stage].store.as_ref().expect("it is stored");
                    let output = self.frame.output(&store.global);
                    values.push(Assignment {
                        target: self.frame.cell(output, store.at.clone()),
                        value: self
                            .in_queue(stage, &here)
                            .unwrap_or_else(|| self.value(stage)),
                        when: Some(store.valid),
                    });
                }
            }
        }
        [vec![values], fallbacks].concat()
    }

    /// A stage's cell, if it has a queue.
    fn in_queue(&mut self, stage: usize, at: &[Id]) -> Option<Id> {
        let (queue, lengths) = self.queues[stage].zip(self.kernel.queues[stage].as_ref())?;
        let (dag, needed) = (
            &mut self.frame.dag,
            &self.kernel.unrolled.stages[stage].needed,
        );
        let subscript = |axis: usize| {
            let place = dag.linear(
                Type::I32,
                &[(at[axis], 1), (self.frame.origins[axis], -1)],
                -needed[axis].lo,
            );
            match axis < self.kernel.streamed {
                true => dag.binary_with(BinaryOp::Mod, place, lengths[axis]),
                false => place,
            }
        };
        let at = (0..at.len()).map(subscript).collect();
        Some(self.frame.cell(queue, at))
    }

    /// A stage's formula, reading computed stages from their queues and loads from device memory.
    fn value(&mut self, reader: usize) -> Id {
        let (stages, mut places) = (&self.kernel.unrolled.stages, Vec::new());
        for input in &stages[reader].inputs {
            let dag = &mut self.frame.dag;
            let indices = dag
                .indices(input.offsets.len())
                .into_iter()
                .zip(&input.offsets);
            let at: Vec<Id> = indices.map(|(index, by)| dag.offset(index, *by)).collect();
            places.push(
                self.in_queue(input.stage, &at)
                    .unwrap_or_else(|| self.frame.dag.at(stages[input.stage].value, &at)),
            );
        }
        self.frame
            .dag
            .replace_reads(&[stages[reader].value], |dag, read, source, at| {
                let input = Input::of(dag, source, at)?;
                let place = places[stages[reader]
                    .inputs
                    .iter()
                    .position(|known| *known == input)?];
                let Node::Read { source, at } = dag.node(place).clone() else {
                    unreachable!("a load is one read");
                };
                Some(dag.read(dag.ty(read), source, at))
            })[0]
    }
}
