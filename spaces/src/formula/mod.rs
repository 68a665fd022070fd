//! Expressions with Python's meaning, outside programs: sizes, constants, value lists and constraints.
//!
//! A formula is compiled once, with each knob resolved to a numbered slot, and evaluated many times.

mod compile;
mod expression;
mod number;
mod run;

use std::collections::BTreeMap;

pub use compile::Scope;
pub use expression::Expression;
pub use number::Number;

use crate::Value;
use crate::error::Span;
use crate::program::{BinaryOp, Element, UnaryOp};
use crate::syntax::Comparison;

/// The sizes, constants and device limits that an expression may name.
pub type Constants = BTreeMap<String, Value>;

/// A compiled expression.
#[derive(Clone, Debug)]
pub struct Formula {
    span: Span,
    operation: Operation,
    operands: Vec<Formula>,
}

#[derive(Clone, Debug)]
enum Operation {
    Constant(Value),
    Slot(usize),
    /// A comprehension's variable, counted from the outermost.
    Local(usize),
    Unary(UnaryOp),
    Binary(BinaryOp),
    Cast(Element),
    /// One more operand than links.
    Compare(Vec<Comparison>),
    /// Of any number of operands, up to the first false one.
    And,
    /// Of any number of operands, up to the first true one.
    Or,
    /// The operands are the condition and the two branches.
    Conditional,
    List,
    Subscript,
    Range,
    Length,
    /// Combines a list's entries.
    Fold(BinaryOp),
    /// Joins the lists that the second operand gives for each entry of the first.
    ForEach,
}

impl Formula {
    /// Where it is written.
    pub fn span(&self) -> &Span {
        &self.span
    }

    /// The parts that all have to hold for it to.
    pub fn conjuncts(&self) -> &[Self] {
        match self.operation {
            Operation::And => &self.operands,
            _ => std::slice::from_ref(self),
        }
    }

    /// The slots that it reads, in the order they first appear.
    pub fn slots(&self) -> Vec<usize> {
        fn gather(formula: &Formula, slots: &mut Vec<usize>) {
            match formula.operation {
                Operation::Slot(slot) if !slots.contains(&slot) => slots.push(slot),
                _ => formula
                    .operands
                    .iter()
                    .for_each(|operand| gather(operand, slots)),
            }
        }
        let mut slots = Vec::new();
        gather(self, &mut slots);
        slots
    }

    /// Adds the largest parts that read slots, and only bound ones. The rest of the formula sees
    /// the bound slots through these values alone.
    pub fn settled_parts<'a>(&'a self, bound: &[bool], parts: &mut Vec<&'a Self>) {
        self.settle(bound, parts, false);
    }

    /// Returns whether every slot in it is bound.
    fn settle<'a>(&'a self, bound: &[bool], parts: &mut Vec<&'a Self>, in_loop: bool) -> bool {
        if let Operation::Slot(slot) = self.operation {
            parts.extend(bound[slot].then_some(self));
            return bound[slot];
        }
        let before = parts.len();
        let inside = in_loop || matches!(self.operation, Operation::ForEach);
        let unsettled = self
            .operands
            .iter()
            .filter(|operand| !operand.settle(bound, parts, inside))
            .count();
        // A part inside a comprehension may read its variable, so it has no value of its own.
        if unsettled == 0 && !in_loop && parts.len() > before {
            parts.truncate(before);
            parts.push(self);
        }
        unsettled == 0
    }
}
