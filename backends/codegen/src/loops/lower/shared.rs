//! A loop whose rounds threads share, with private copies of what several of them update.

use std::collections::BTreeMap;

use spaces::affine::Operator;
use spaces::program::{BinaryOp, Element, Source, Type};

use super::Lowering;
use super::steps::Frame;
use crate::expr::Id;
use crate::ir::{Block, Loop, LoopKind, Stmt, Store};
use crate::loops::scan::Scan;
use crate::lower::nest;

/// Between the copies of two threads, so that they share no cache line, nor a pair that is fetched together.
const GAP_BYTES: i64 = 128;

/// The private copies of one buffer.
struct Copies {
    original: Source,
    buffer: Source,
    operator: Operator,
    /// From one part's to the next, along the first axis.
    stride: i64,
}

impl Lowering<'_> {
    pub(super) fn shared(
        &mut self,
        scan: &Scan,
        copied: &BTreeMap<Source, Operator>,
        is_even: bool,
        frame: &Frame,
    ) -> Block {
        let mut block = Block::new();
        let limits = self.limits(scan, frame, &mut block);
        let kind = LoopKind::Parallel { is_even };
        self.is_shared = true;
        if copied.is_empty() {
            let (name, value) = self.counter(&scan.name, limits);
            let body = self.steps(&scan.body, &frame.with(scan.variable, value));
            block.push(
                Loop::new(&name, limits)
                    .of_kind(kind)
                    .around(self.for_a_thread("tile", body)),
            );
        } else {
            let copies = Vec::from_iter(
                copied
                    .iter()
                    .map(|(source, operator)| self.copies_of(*source, *operator)),
            );
            let parts = [0, self.capacities.threads].map(|limit| self.dag.int(limit));
            block.push(self.scoped(|this| {
                let (name, part) = this.counter("part", parts);
                let body = this.scoped(|this| this.part(scan, limits, &copies, part, frame));
                vec![
                    Loop::new(&name, parts)
                        .of_kind(kind)
                        .around(this.for_a_thread("share", vec![body])),
                ]
            }));
            block.extend(copies.iter().map(|copies| self.merge(copies, parts)));
        }
        self.is_shared = false;
        block
    }

    fn for_a_thread(&mut self, stem: &str, body: Block) -> Block {
        match self.capacities.outlines {
            true => vec![self.outline(stem, body).whole()],
            false => body,
        }
    }

    fn copies_of(&mut self, source: Source, operator: Operator) -> Copies {
        let original = self.home(source);
        let (own, bytes) = (self.buffers[&original].clone(), self.bytes(original));
        let stride = if bytes < 64 * GAP_BYTES {
            1 + (GAP_BYTES + bytes - 1) / bytes
        } else {
            1
        };
        let lengths = [self.capacities.threads * stride]
            .into_iter()
            .chain(own.lengths(&self.dag))
            .collect();
        let buffer = self.buffer(&format!("{}_parts", own.name), own.element, lengths);
        self.make_ring(buffer);
        Copies {
            original,
            buffer,
            operator,
            stride,
        }
    }

    /// A run of the rounds, whatever thread takes it, so that results do not depend on timing.
    fn part(
        &mut self,
        scan: &Scan,
        [start, end]: [Id; 2],
        copies: &[Copies],
        part: Id,
        frame: &Frame,
    ) -> Block {
        let mut block = Block::new();
        for own in copies {
            let place = self.dag.sum(&[(part, own.stride)], 0);
            let identity = self.identity(own.operator, self.buffers[&own.buffer].element);
            block.push(self.each_cell(own.original, |_, at| {
                Store::new(own.buffer, [vec![place], at].concat(), identity)
            }));
            self.copies.insert(own.original, (own.buffer, place));
        }
        let rounds = self.dag.sum(&[(end, 1), (start, -1)], 0);
        let rounds = self.dag.binary_with(BinaryOp::Max, rounds, 0);
        let limits = [(0, "first"), (1, "end")].map(|(further, word)| {
            let [rounds, part] = [rounds, self.dag.offset(part, further)]
                .map(|x| self.dag.cast(Element::I64, Type::I64, x));
            let before = self.dag.binary(BinaryOp::Mul, rounds, part);
            let before = self
                .dag
                .binary_with(BinaryOp::FloorDiv, before, self.capacities.threads);
            let before = self.dag.cast(Element::I32, Type::I32, before);
            let limit = self.dag.binary(BinaryOp::Add, start, before);
            self.named(word, limit, &mut block)
        });
        block.push(self.counted(scan, limits, frame));
        self.copies.clear();
        block
    }

    fn merge(&mut self, copies: &Copies, parts: [Id; 2]) -> Stmt {
        self.scoped(|this| {
            let (name, part) = this.counter("part", parts);
            let (place, element) = (
                this.dag.sum(&[(part, copies.stride)], 0),
                this.buffers[&copies.buffer].element,
            );
            let body = this.each_cell(copies.original, |this, at| {
                let (cell, term) = (
                    this.read(copies.original, at.clone()),
                    this.read(copies.buffer, [vec![place], at.clone()].concat()),
                );
                Store::new(
                    copies.original,
                    at,
                    this.combined(copies.operator, element, cell, term),
                )
            });
            vec![Loop::new(&name, parts).around(vec![body])]
        })
    }

    fn each_cell(
        &mut self,
        buffer: Source,
        store: impl FnOnce(&mut Self, Vec<Id>) -> Store,
    ) -> Stmt {
        self.scoped(|this| {
            let shape = this.buffers[&buffer].shape.clone();
            let axis = |length: Id| {
                let limits = [this.dag.int(0), length];
                let (name, value) = this.counter("cell", limits);
                (Loop::new(&name, limits), value)
            };
            let (loops, at): (Vec<Loop>, Vec<Id>) = shape.into_iter().map(axis).unzip();
            nest(loops, vec![Stmt::Store(vec![store(this, at)])])
        })
    }
}
