//! The loops of a plan.

use std::collections::HashMap;

use spaces::affine::{Affine, Symbol};
use spaces::program::BinaryOp;

use super::memory::Added;
use super::{Lowering, Plan};
use crate::expr::Id;
use crate::ir::{Block, Loop, Stmt};
use crate::loops::scan::{Role, Scan, Step};

/// A plan, with the value of each symbol that is in scope.
#[derive(Clone)]
pub struct Frame<'a> {
    pub plan: &'a Plan<'a>,
    pub symbols: HashMap<Symbol, Id>,
}

impl Frame<'_> {
    pub fn with(&self, symbol: Symbol, value: Id) -> Self {
        let mut inner = self.clone();
        inner.symbols.insert(symbol, value);
        inner
    }
}

impl Lowering<'_> {
    pub(super) fn planned(&mut self, plan: &Plan) -> Block {
        let (mut block, mut symbols) = (Block::new(), self.indices.clone());
        for (expr, symbol) in &plan.nest.parameters {
            let value = self.value(expr);
            symbols.insert(*symbol, self.named("given", value, &mut block));
        }
        block.extend(self.steps(&plan.steps, &Frame { plan, symbols }));
        block
    }

    pub fn steps(&mut self, steps: &[Step], frame: &Frame) -> Block {
        steps
            .iter()
            .map(|step| self.scoped(|this| this.step(step, frame)))
            .collect()
    }

    fn step(&mut self, step: &Step, frame: &Frame) -> Block {
        match step {
            Step::Loop(scan) => match &scan.role {
                Role::Shared { copied, is_even } => self.shared(scan, copied, *is_even, frame),
                Role::Jammed | Role::Vector { .. }
                    if let Some(block) = self.vectors(scan, frame) =>
                {
                    block
                }
                _ => {
                    let mut block = Block::new();
                    let limits = self.limits(scan, frame, &mut block);
                    block.push(self.counted(scan, limits, frame));
                    block
                }
            },
            Step::If(tests, then, otherwise) => {
                let (test, then, otherwise) = (
                    self.holds(tests, frame),
                    self.steps(then, frame),
                    self.steps(otherwise, frame),
                );
                vec![Stmt::either(&self.dag, test, then, otherwise)]
            }
            Step::Local(local, axes, body) => {
                let axes = axes.iter().map(|axis| Added {
                    index: axis.index,
                    origin: self.affine(&axis.origin, frame),
                    length: axis.length,
                    is_last: axis.is_innermost,
                });
                let axes = Vec::from_iter(axes);
                let allocation = self.allocate(*local, &axes);
                allocation
                    .into_iter()
                    .chain(self.steps(body, frame))
                    .collect()
            }
            Step::Atom(atom, indices) => {
                self.enter(indices, frame);
                self.block(&frame.plan.nest.atoms[*atom].body)
            }
        }
    }

    /// Gives an atom's indices their values.
    pub(super) fn enter(&mut self, indices: &[(Symbol, Affine)], frame: &Frame) {
        for (index, value) in indices {
            let value = self.affine(value, frame);
            self.indices.insert(*index, value);
        }
    }

    /// In order.
    pub(super) fn counted(&mut self, scan: &Scan, limits: [Id; 2], frame: &Frame) -> Stmt {
        self.scoped(|this| {
            let (name, value) = this.counter(&scan.name, limits);
            vec![
                Loop::new(&name, limits)
                    .around(this.steps(&scan.body, &frame.with(scan.variable, value))),
            ]
        })
    }

    pub fn affine(&mut self, affine: &Affine, frame: &Frame) -> Id {
        let terms = affine
            .terms()
            .iter()
            .map(|(symbol, factor)| (frame.symbols[symbol], *factor));
        self.dag.sum(&Vec::from_iter(terms), affine.constant)
    }

    /// Whether each of some tests is at least 0.
    pub fn holds(&mut self, tests: &[Affine], frame: &Frame) -> Id {
        let tests = Vec::from_iter(tests.iter().map(|test| {
            let value = self.affine(test, frame);
            self.dag.binary_with(BinaryOp::Ge, value, 0)
        }));
        self.dag.all(&tests)
    }

    /// A loop's first value, and one past its last.
    pub fn limits(&mut self, scan: &Scan, frame: &Frame, block: &mut Block) -> [Id; 2] {
        let sides = [
            (0, BinaryOp::Max, BinaryOp::Min, "first"),
            (1, BinaryOp::Min, BinaryOp::Max, "end"),
        ];
        sides.map(|(side, tightest, furthest, word)| {
            let sets = Vec::from_iter(scan.limits[side].iter().map(|set| {
                let bounds = Vec::from_iter(
                    set.iter()
                        .map(|constraint| self.bound(constraint, scan.variable, frame)),
                );
                self.fold(tightest, bounds)
            }));
            let limit = self.fold(furthest, sets);
            match self.dag.depth(limit) > 2 {
                true => self.named(&format!("{}_{word}", scan.name), limit, block),
                false => limit,
            }
        })
    }

    fn fold(&mut self, op: BinaryOp, values: Vec<Id>) -> Id {
        let folded = values.into_iter().reduce(|a, b| self.dag.binary(op, a, b));
        folded.expect("a loop has a limit on each side")
    }

    /// The first value that a constraint allows a variable, or the first that it no longer does.
    fn bound(&mut self, constraint: &Affine, variable: Symbol, frame: &Frame) -> Id {
        let factor = constraint.coefficient(variable);
        let rest = constraint.substituted(variable, &0.into());
        let dividend = if factor > 0 {
            -rest + (factor - 1)
        } else {
            rest - factor
        };
        let dividend = self.affine(&dividend, frame);
        self.dag
            .binary_with(BinaryOp::FloorDiv, dividend, factor.abs())
    }
}
