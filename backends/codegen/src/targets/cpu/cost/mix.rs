//! The instructions that one cell of a body takes, by kind.

use std::collections::{BTreeSet, HashMap, HashSet};
use std::ops::{Index, IndexMut};

use spaces::program::{BinaryOp, Source, UnaryOp};

use crate::analysis::values::{DataRanges, narrowest};
use crate::analysis::{is_call, operations};
use crate::expr::{Dag, Id, Node, Region, Var};
use crate::graph::Buffers;
use crate::print::LONGEST_SHUFFLED;
use crate::transform::short_axes::Home;

#[derive(Clone, Copy, Debug)]
pub enum Count {
    /// Of cells side by side.
    Load,
    /// Those of them beside the cell along its row,
    Unaligned,
    /// and those in a plane that the caller interleaves with others.
    OfInterleavedPlane,
    /// The vectors that strided reads span.
    Strided,
    Gather,
    /// Of all the reads in reductions, those whose next term is not the next cell.
    AcrossTerms,
    /// Of a value that a whole row shares, inside a reduction.
    Broadcast,
    Float,
    Logic,
    /// Selections by a cell's place, which are among the others too.
    ByPlace,
    Integer,
    /// The same, each as the share of 32 bits that it needs.
    NarrowInteger,
    Division,
    Call,
    /// What vectors lack.
    LaneByLane,
    /// A cell's bytes, in each row that is read,
    RowBytes,
    /// and in each plane.
    PlaneBytes,
    Rows,
}

#[derive(Clone, Copy, Debug, Default)]
pub struct Mix([f64; Count::Rows as usize + 1]);

/// What counting needs to know beyond the expressions.
pub struct Counter<'a> {
    pub dag: &'a mut Dag,
    pub ranges: &'a mut DataRanges,
    pub buffers: &'a Buffers,
    pub homes: &'a [Home],
    pub region: Region,
    pub rank: usize,
}

impl Mix {
    pub fn loads(&self) -> f64 {
        self[Count::Load] + self[Count::Strided] + self[Count::Gather] + self[Count::Broadcast]
    }

    pub fn total(&self) -> f64 {
        use Count::*;
        self.loads()
            + [Float, Logic, Integer, Division, Call, LaneByLane]
                .map(|kind| self[kind])
                .iter()
                .sum::<f64>()
    }

    /// For each cell of a register block, given the mix of two neighbours along each axis.
    pub fn blocked(&self, pairs: &[Self], block: &[i64]) -> Self {
        Self(std::array::from_fn(|kind| {
            let own = self.0[kind];
            pairs.iter().zip(block).fold(own, |left, (pair, copies)| {
                let added = (pair.0[kind] / own.max(1e-9) - 1.0).clamp(0.0, 1.0);
                left * (1.0 + (copies - 1) as f64 * added) / *copies as f64
            })
        }))
    }
}

impl Counter<'_> {
    pub fn count(&mut self, roots: &[Id]) -> Mix {
        let (mut mix, uses) = (Mix::default(), self.dag.uses(roots));
        let (mut rows, mut planes) = (BTreeSet::new(), BTreeSet::new());
        let along_row = Var::Index(self.rank.saturating_sub(1));
        let fused = self.fused_products(&uses);
        for (id, times) in operations(self.dag, &mut self.region, roots) {
            let (varies, node) = (self.dag.depends(id, along_row), self.dag.node(id).clone());
            let is_in_loop = self
                .dag
                .vars(id)
                .iter()
                .any(|var| matches!(var, Var::Counter(_)));
            // The rest is computed once for a row.
            if !varies && !is_in_loop && !matches!(node, Node::Reduce { .. }) || fused.contains(&id)
            {
                continue;
            }
            match &node {
                Node::Read { at, .. } if is_in_loop && !self.runs_along_terms(id, at) => {
                    mix[Count::AcrossTerms] += times
                }
                Node::Select { condition, .. } if !self.dag.depends(*condition, Var::Data) => {
                    mix[Count::ByPlace] += times
                }
                _ => {}
            }
            match &node {
                Node::Read { .. } if !varies => mix[Count::Broadcast] += times,
                Node::Read { source, at } => {
                    self.count_read(&mut mix, *source, at, times);
                    let outer = at
                        .iter()
                        .position(|x| self.dag.depends(*x, along_row))
                        .unwrap_or(0);
                    let bytes = self.buffers[*source].element.bytes() as f64
                        * self.stride(*source, at).unwrap_or(1).abs().min(8) as f64;
                    if rows.insert((*source, at[..outer].to_vec())) {
                        mix[Count::RowBytes] += bytes;
                        mix[Count::Rows] += 1.0;
                    }
                    if planes.insert((*source, at[..outer.saturating_sub(1)].to_vec())) {
                        mix[Count::PlaneBytes] += bytes;
                    }
                }
                _ => {
                    let (kind, instructions) = self.kind(id, &node);
                    mix[kind] += times * instructions;
                    if let Count::Integer = kind {
                        mix[Count::NarrowInteger] +=
                            times * instructions * self.width(id, &node) / 4.0;
                    }
                }
            }
        }
        mix
    }

    fn count_read(&self, mix: &mut Mix, source: Source, at: &[Id], times: f64) {
        match self.stride(source, at).map(i64::abs) {
            Some(1) => {
                let (terms, offset) = self
                    .dag
                    .linear_parts(self.dag.before_edge(at[at.len() - 1]));
                mix[Count::Load] += times;
                mix[Count::Unaligned] += times * f64::from(offset != 0 || terms.len() > 1);
                mix[Count::OfInterleavedPlane] +=
                    times * f64::from(interleaving(self.homes, source, at.len()) > 1);
            }
            Some(stride @ ..=LONGEST_SHUFFLED) => mix[Count::Strided] += times * stride as f64,
            _ => mix[Count::Gather] += times,
        }
        if self.buffers[source].element.bytes() < 4 {
            mix[Count::Integer] += times;
            mix[Count::NarrowInteger] += times / 2.0;
        }
    }

    /// Whether the variable of a read's innermost reduction moves only its last subscript.
    fn runs_along_terms(&self, read: Id, at: &[Id]) -> bool {
        let innermost = self
            .dag
            .vars(read)
            .iter()
            .rfind(|var| matches!(var, Var::Counter(_)));
        innermost.is_some_and(|counter| {
            !at.iter()
                .rev()
                .skip(1)
                .any(|x| self.dag.depends(*x, *counter))
        })
    }

    /// The cells between those that two neighbours along a row read.
    fn stride(&self, source: Source, at: &[Id]) -> Option<i64> {
        let (along_row, cells) = (Var::Index(self.rank - 1), &self.buffers[source].cells);
        let moving = at
            .iter()
            .enumerate()
            .filter(|(_, x)| self.dag.depends(**x, along_row));
        let stride = |(axis, subscript): (usize, &Id)| {
            let (mut terms, _) = self.dag.linear_parts(self.dag.before_edge(*subscript));
            terms.retain(|term| {
                self.dag.depends(term.0, along_row)
                    && !matches!(self.dag.node(term.0), Node::Counter { .. })
            });
            let [(_, factor)] = terms[..] else {
                return None;
            };
            let mut later = cells.iter().skip(axis + 1);
            (*self.dag.node(terms[0].0) == Node::Var(along_row))
                .then(|| later.try_fold(factor, |cells, span| cells.checked_mul(span.len())))?
        };
        moving.map(stride).sum()
    }

    /// Products that cost nothing beside the addition that is their only user.
    fn fused_products(&self, uses: &HashMap<Id, usize>) -> HashSet<Id> {
        let is_lone_product = |x: &Id| {
            uses[x] == 1
                && matches!(self.dag.node(*x), Node::Binary(BinaryOp::Mul, ..))
                && self.dag.ty(*x).is_float()
        };
        let product = |id: &Id| match *self.dag.node(*id) {
            Node::Binary(BinaryOp::Add | BinaryOp::Sub, a, b) => {
                [a, b].into_iter().find(is_lone_product)
            }
            Node::Reduce { term, .. } => Some(term).filter(is_lone_product),
            _ => None,
        };
        uses.keys().filter_map(product).collect()
    }

    fn kind(&self, id: Id, node: &Node) -> (Count, f64) {
        use BinaryOp::*;
        let is_float = self.dag.ty(id).is_float();
        match *node {
            _ if is_call(node) => (Count::Call, 1.0),
            Node::Unary(UnaryOp::Sqrt, _) | Node::Binary(Div, ..) => (Count::Division, 1.0),
            Node::Binary(FloorDiv | Mod, _, divisor) => match self.dag.as_int(divisor) {
                Some(divisor) => (
                    Count::Integer,
                    if divisor.count_ones() == 1 { 1.0 } else { 7.0 },
                ),
                None => (Count::LaneByLane, 3.0),
            },
            Node::Binary(Min | Max, a, _) if is_float => (
                Count::Logic,
                if self.dag.as_float(a).is_some() {
                    1.0
                } else {
                    3.0
                },
            ),
            Node::Binary(op, a, _) if op.compares() && self.dag.ty(a).is_float() => {
                (Count::Logic, 1.0)
            }
            Node::Cast(_, x) if self.dag.ty(x).is_float() => {
                (Count::Logic, if is_float { 1.0 } else { 4.0 })
            }
            Node::Linear { ref terms, .. } => {
                let products = terms.iter().filter(|term| term.1.abs() != 1).count();
                (Count::Integer, (terms.len() + products).max(2) as f64 - 1.0)
            }
            _ if !is_float => (Count::Integer, 1.0),
            Node::Binary(..) | Node::Reduce { .. } => (Count::Float, 1.0),
            _ => (Count::Logic, 1.0),
        }
    }

    /// The bytes that an operation on integers needs.
    fn width(&mut self, id: Id, node: &Node) -> f64 {
        let bytes = |id: Id| {
            self.ranges
                .of(self.dag, id)
                .and_then(narrowest)
                .map_or(4, |element| element.bytes())
        };
        node.operands()
            .into_iter()
            .chain([id])
            .map(bytes)
            .fold(1, usize::max) as f64
    }
}

/// How many planes the caller keeps side by side with this source, which has `rank` axes.
pub fn interleaving(homes: &[Home], source: Source, rank: usize) -> i64 {
    let Source::Array { array, .. } = source else {
        return 1;
    };
    homes[array]
        .plane
        .filter(|plane| plane.axis == rank)
        .map_or(1, |plane| plane.count)
}

impl Index<Count> for Mix {
    type Output = f64;

    fn index(&self, kind: Count) -> &f64 {
        &self.0[kind as usize]
    }
}

impl IndexMut<Count> for Mix {
    fn index_mut(&mut self, kind: Count) -> &mut f64 {
        &mut self.0[kind as usize]
    }
}
