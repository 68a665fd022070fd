//! The text of a kernel that sweeps a tile row by row.

use std::ops::Range;

use spaces::program::{BinaryOp, Source, Type};

use super::frame::Frame;
use super::integers::{plus, test};
use super::section::{Assignment, Batch};
use crate::expr::{Id, Node, Span};
use crate::print::{Block, Loop};
use crate::targets::gpu::chain::Input;
use crate::targets::gpu::rows::{Chore, RowKernel, Sweep};
use crate::targets::gpu::subscripts::within;

struct Writer<'a, 'f> {
    frame: &'a mut Frame<'f>,
    kernel: &'a RowKernel,
    /// For each link that has one.
    queues: Vec<Option<Source>>,
    /// What the code calls the limits of a row, and of its interior.
    limits: [String; 4],
}

pub fn write(frame: &mut Frame, kernel: &RowKernel) -> Block {
    let links = kernel.chain.links.iter().zip(&kernel.queues);
    let queues = links
        .map(|(link, lengths)| Some(frame.shared(&link.name, link.element, lengths.as_ref()?)))
        .collect();
    let row = frame.indices.last().expect("a chain has an axis").clone();
    let limits = ["from", "to", "inner_from", "inner_to"]
        .map(|limit| frame.names.claim(&format!("{row}_{limit}")));
    let front = frame.names.claim("front");
    let mut writer = Writer {
        frame,
        kernel,
        queues,
        limits,
    };
    let mut sweeps = Block::default();
    for sweep in &kernel.sweeps {
        let name = |chore: &Chore| match *chore {
            Chore::Keep(link) => kernel.chain.links[link].name.clone(),
            Chore::Store(link) => format!("store {}", kernel.chain.links[link].name),
        };
        sweeps.comment(&Vec::from_iter(sweep.chores.iter().map(name)).join(", "));
        sweeps.braced("", writer.sweep(sweep, &front));
    }
    if kernel.streamed == 0 {
        return sweeps;
    }
    let fronts = kernel
        .sweeps
        .iter()
        .map(|sweep| sweep.needed[0].plus(Span::point(sweep.lag)));
    let lead = fronts.reduce(Span::hull).unwrap_or(Span::point(0));
    let [from, to] = range(frame, 0, lead, kernel.chain.bounds[0].plus(lead));
    let mut code = Block::default();
    code.repeat(Loop::new(&front, from, to).of_type("int"), sweeps);
    code
}

/// Runs `body` for each thread's first cell among `cells`, along some axes of a block that has one real thread.
pub fn over_threads(frame: &Frame, cells: &[Span], axes: Range<usize>, body: Block) -> Block {
    axes.rev().fold(body, |body, axis| {
        let ([from, to], index) = (
            range(frame, axis, Span::point(0), cells[axis]),
            &frame.indices[axis],
        );
        if axis + 1 == cells.len() {
            return along_row(index, &from, &to, body);
        }
        let mut code = Block::default();
        code.repeat(
            Loop::new(index, from, to)
                .of_type("int")
                .by(frame.geometry.axes[axis].cells),
            body,
        );
        code
    })
}

/// The index is a `long`, or the compiler would widen every subscript anew for each vector.
fn along_row(index: &str, from: &str, to: &str, body: Block) -> Block {
    let mut code = Block::of("TUNE_ALONG_ROW");
    code.repeat(Loop::new(index, from, to), body);
    code
}

/// The tile's first cell along an axis and one past its last, widened by `needed` and kept in `cells`.
fn range(frame: &Frame, number: usize, needed: Span, cells: Span) -> [String; 2] {
    let (axis, tile) = (
        frame.geometry.axes[number],
        frame.name_of(frame.origins[number]),
    );
    // `function` takes the greater after multiplying by `sign`.
    let limit = |by: i64, bound: i64, (function, sign): (&str, i64)| {
        let beyond = axis.origins().plus(Span::point(by - bound)).times(sign);
        match () {
            () if beyond.hi <= 0 => bound.to_string(),
            () if axis.tiles == 1 => (axis.start + by).to_string(),
            () if beyond.lo >= 0 => plus(&tile, by),
            () => format!("{function}({}, {bound})", plus(&tile, by)),
        }
    };
    [
        limit(needed.lo, cells.lo, ("max", 1)),
        limit(axis.step + needed.hi, cells.hi + 1, ("min", -1)),
    ]
}

impl Writer<'_, '_> {
    fn sweep(&mut self, sweep: &Sweep, front: &str) -> Block {
        let (last, mut code) = (sweep.cells.len() - 1, self.row(sweep));
        for axis in (0..last).rev() {
            let [from, to] = range(self.frame, axis, sweep.needed[axis], sweep.cells[axis]);
            let (index, inner) = (&self.frame.indices[axis], std::mem::take(&mut code));
            if axis < self.kernel.streamed {
                code.line(format!("const int {index} = {};", plus(front, -sweep.lag)));
                code.when(&format!("{index} >= {from} && {index} < {to}"), inner);
            } else {
                code.repeat(Loop::new(index, from, to).of_type("int"), inner);
            }
        }
        code
    }

    /// A loop without tests over the row's interior, and one with them over the rest.
    fn row(&mut self, sweep: &Sweep) -> Block {
        let (last, mut code) = (sweep.cells.len() - 1, Block::default());
        let (index, batches) = (self.frame.indices[last].clone(), self.batches(sweep));
        let [start, end] = range(self.frame, last, sweep.needed[last], sweep.cells[last]);
        let tested = self.frame.section(&sweep.cells, batches.clone());
        if sweep.interior == sweep.cells || sweep.interior.iter().any(|span| span.len() == 0) {
            return along_row(&index, &start, &end, tested);
        }
        let ([from, to, inner_from, inner_to], Span { lo, hi }) =
            (&self.limits, sweep.interior[last]);
        let is_inner = test(&self.frame.indices[..last], &sweep.cells, &sweep.interior);
        let first = format!("min(max({from}, {lo}), {to})");
        let first = is_inner.map_or(first.clone(), |test| format!("{test} ? {first} : {to}"));
        code.line(format!("const int {from} = {start}, {to} = {end};"));
        code.line(format!(
            "const int {inner_from} = {first}, {inner_to} = max(min({to}, {}), {inner_from});",
            hi + 1
        ));
        let mut edges = Block::of(format!(
            "const int {index} = cell < {inner_from} ? cell : cell + ({inner_to} - {inner_from});"
        ));
        edges.append(tested);
        code.append(along_row(
            &index,
            inner_from,
            inner_to,
            self.frame.section(&sweep.interior, batches),
        ));
        code.line("TUNE_AT_EDGES");
        code.repeat(
            Loop::new("cell", from, format!("{to} - ({inner_to} - {inner_from})")).of_type("int"),
            edges,
        );
        code
    }

    /// What a sweep assigns at one cell.
    fn batches(&mut self, sweep: &Sweep) -> Vec<Batch> {
        let (links, here) = (
            &self.kernel.chain.links,
            self.frame.dag.indices(sweep.cells.len()),
        );
        let (mut values, mut fallbacks) = (Vec::new(), Vec::new());
        for chore in &sweep.chores {
            match *chore {
                Chore::Keep(link) => {
                    let target = self.in_queue(link, &here).expect("it is kept there");
                    values.push(Assignment::new(target, self.value(link)));
                    if let Some(((valid, kept), domain)) =
                        links[link].fallback.zip(links[link].extent.as_ref())
                    {
                        let dag = &mut self.frame.dag;
                        let tests = [
                            dag.binary_with(BinaryOp::Eq, valid, 0),
                            within(dag, &here, domain),
                        ];
                        fallbacks.push(vec![Assignment {
                            target,
                            value: kept,
                            when: Some(dag.all(&tests)),
                        }]);
                    }
                }
                Chore::Store(link) => {
                    let store = links[link].store.as_ref().expect("it is stored");
                    let output = self.frame.output(&store.global);
                    values.push(Assignment {
                        target: self.frame.cell(output, store.at.clone()),
                        value: self
                            .in_queue(link, &here)
                            .unwrap_or_else(|| self.value(link)),
                        when: Some(store.valid),
                    });
                }
            }
        }
        [vec![values], fallbacks].concat()
    }

    /// A link's cell, if it has a queue.
    fn in_queue(&mut self, link: usize, at: &[Id]) -> Option<Id> {
        let (queue, lengths) = self.queues[link].zip(self.kernel.queues[link].as_ref())?;
        let (dag, needed) = (&mut self.frame.dag, &self.kernel.chain.links[link].needed);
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

    /// A link's formula, reading computed links from their queues and loads from device memory.
    fn value(&mut self, reader: usize) -> Id {
        let (links, mut places) = (&self.kernel.chain.links, Vec::new());
        for input in &links[reader].inputs {
            let dag = &mut self.frame.dag;
            let indices = dag
                .indices(input.offsets.len())
                .into_iter()
                .zip(&input.offsets);
            let at: Vec<Id> = indices.map(|(index, by)| dag.offset(index, *by)).collect();
            places.push(
                self.in_queue(input.link, &at)
                    .unwrap_or_else(|| self.frame.dag.at(links[input.link].value, &at)),
            );
        }
        self.frame
            .dag
            .replace_reads(&[links[reader].value], |dag, read, source, at| {
                let input = Input::of(dag, source, at)?;
                let place = places[links[reader]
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
