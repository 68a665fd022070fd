//! Turns a sum over several planes into running partial sums, so that each plane's neighbours are read once.

use std::collections::{BTreeMap, HashMap};

use spaces::program::{BinaryOp, Type, UnaryOp};

use super::{Input, UnrolledStage, inputs};
use crate::expr::{Dag, Id, Node, Var};

struct Carrier<'a> {
    dag: &'a mut Dag,
    stages: &'a mut Vec<UnrolledStage>,
    reader: &'a UnrolledStage,
    may_reorder_floats: bool,
    done: HashMap<Id, Id>,
}

/// The value of `reader`, with its partial sums added to `stages`.
pub fn carry(
    dag: &mut Dag,
    stages: &mut Vec<UnrolledStage>,
    reader: &UnrolledStage,
    may_reorder_floats: bool,
) -> Id {
    Carrier {
        dag,
        stages,
        reader,
        may_reorder_floats,
        done: HashMap::new(),
    }
    .visit(reader.value)
}

impl Carrier<'_> {
    fn visit(&mut self, id: Id) -> Id {
        if let Some(done) = self.done.get(&id) {
            return *done;
        }
        let mut terms = Vec::new();
        self.flatten(id, false, &mut terms);
        let new = self.by_planes(self.dag.ty(id), &terms).unwrap_or_else(|| {
            let operands: Vec<Id> = self
                .dag
                .node(id)
                .operands()
                .into_iter()
                .map(|x| self.visit(x))
                .collect();
            self.dag.with_operands(id, &operands)
        });
        self.done.insert(id, new);
        new
    }

    fn flatten(&mut self, id: Id, negated: bool, terms: &mut Vec<Id>) {
        match self.dag.node(id).clone() {
            Node::Binary(op @ (BinaryOp::Add | BinaryOp::Sub), a, b) if self.may_reorder_floats => {
                self.flatten(a, negated, terms);
                self.flatten(b, negated != (op == BinaryOp::Sub), terms);
            }
            Node::Linear {
                terms: parts,
                constant,
            } => {
                let ty = self.dag.ty(id);
                terms.push(self.dag.typed_int(ty, constant));
                terms.extend(parts.iter().map(|part| self.dag.linear(ty, &[*part], 0)));
            }
            _ if negated => terms.push(self.dag.unary(UnaryOp::Neg, id)),
            _ => terms.push(id),
        }
    }

    /// `None` unless the terms read neighbours in several planes.
    fn by_planes(&mut self, ty: Type, terms: &[Id]) -> Option<Id> {
        let mut planes: BTreeMap<i64, (Vec<Id>, bool)> = BTreeMap::new();
        let mut rest = Vec::new();
        for term in terms {
            let reads = inputs(self.dag, *term);
            match reads.first().map(|input| input.offsets[0]) {
                Some(plane) if reads.iter().all(|input| input.offsets[0] == plane) => {
                    let (terms, has_neighbours) = planes.entry(plane).or_default();
                    terms.push(*term);
                    *has_neighbours |= reads.iter().any(|input| input.is_beside(1));
                }
                _ => rest.push(*term),
            }
        }
        if planes.values().filter(|plane| plane.1).count() < 2 {
            return None;
        }
        let (_, (last, _)) = planes.pop_last()?;
        let mut total = self.dag.typed_int(ty, 0);
        for (terms, _) in planes.into_values() {
            let value = self.add(total, terms);
            let carried = Input {
                stage: self.stages.len(),
                offsets: vec![0; self.reader.interior.len()],
            };
            total = carried.read(self.dag, ty, Var::Index);
            self.stages.push(UnrolledStage {
                name: format!("{}_sum", self.reader.name),
                element: ty.element(),
                value,
                fallback: None,
                store: None,
                ..self.reader.clone()
            });
        }
        let rest: Vec<Id> = rest.into_iter().map(|term| self.visit(term)).collect();
        Some(self.add(total, [last, rest].concat()))
    }

    fn add(&mut self, total: Id, terms: Vec<Id>) -> Id {
        terms.into_iter().fold(total, |total, term| {
            self.dag.binary(BinaryOp::Add, total, term)
        })
    }
}
