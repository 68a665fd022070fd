//! Rewrites of a pipeline that move part of a formula into a stored temporary of its own.

use std::collections::HashSet;

use spaces::program::{BinaryOp, Role, Source, Type};

use super::{Formula, Pipeline, Work, trips};
use crate::ir::{Id, Node, Span, Var, cells};

/// Reductions of more terms than this are worth tiling, and may be cut into parts.
const LONG_REDUCTION: f64 = 16.0;
/// Reading a stored value costs about this many additions in memory traffic.
const WORTH_STORING: f64 = 8.0;

impl Pipeline {
    /// The outermost reductions below `roots` that do most of the work, and share their limits.
    pub fn main_reductions(
        dag: &mut crate::ir::Dag,
        region: &mut crate::ir::Region,
        roots: &[Id],
    ) -> Vec<Id> {
        let mut weighed = Vec::new();
        for id in dag.outermost_reductions(roots) {
            let counter = dag.node(id).operands()[0];
            if trips(dag, region, counter) > LONG_REDUCTION {
                let (_, start, end) = dag.counter_parts(counter);
                weighed.push((id, (start, end), Work::of(dag, region, &[id]).total()));
            }
        }
        let heaviest = weighed
            .iter()
            .max_by(|a, b| a.2.total_cmp(&b.2))
            .map(|entry| entry.1);
        weighed
            .into_iter()
            .filter(|entry| Some(entry.1) == heaviest)
            .map(|entry| entry.0)
            .collect()
    }

    /// The main reductions of a formula.
    pub fn reductions_of(&mut self, formula: usize) -> Vec<Id> {
        let Formula {
            value, computed, ..
        } = self.formulas[formula].clone();
        let Some(mut region) = computed.map(|cells| self.region(&cells)) else {
            return Vec::new();
        };
        Self::main_reductions(&mut self.dag, &mut region, &[value])
    }

    /// The constant limits of a reduction, if it has them.
    pub fn constant_limits(&self, reduction: Id) -> Option<(i64, i64)> {
        let (_, start, end) = self
            .dag
            .counter_parts(self.dag.node(reduction).operands()[0]);
        self.dag.as_int(start).zip(self.dag.as_int(end))
    }

    /// Cuts each statement's main reductions into parts that can run side by side, then combines them.
    pub(super) fn split_reductions(&mut self, parts: &[i64]) {
        for place in (0..self.formulas.len()).rev() {
            let wanted = parts[self.formulas[place].statement];
            let reductions = if wanted > 1 {
                self.reductions_of(place)
            } else {
                Vec::new()
            };
            for (added, reduction) in reductions.into_iter().enumerate() {
                self.split(place + added, reduction, wanted);
            }
        }
    }

    /// How many parts a reduction makes, and the limits of the one that the first index numbers.
    /// `None` if its own limits change during a run.
    fn parts_of(&mut self, reduction: Id, wanted: i64) -> Option<(i64, Id, Id)> {
        let part = self.dag.var(Var::Index(0));
        if let Some((start, end)) = self.constant_limits(reduction) {
            let length = ((end - start) as u64).div_ceil(wanted as u64) as i64;
            let from = self.dag.linear(Type::I32, &[(part, length)], start);
            let next = self.dag.offset(from, length);
            let parts = ((end - start) as u64).div_ceil(length as u64) as i64;
            return Some((parts, from, self.dag.binary_with(BinaryOp::Min, next, end)));
        }
        let dag = &mut self.dag;
        let (_, start, end) = dag.counter_parts(dag.node(reduction).operands()[0]);
        if [dag.vars(start), dag.vars(end)]
            .concat()
            .iter()
            .any(|var| dag.size(*var).is_none())
        {
            return None;
        }
        let rounded_up = dag.linear(Type::I32, &[(end, 1), (start, -1)], wanted - 1);
        let length = dag.binary_with(BinaryOp::FloorDiv, rounded_up, wanted);
        let before = dag.binary(BinaryOp::Mul, part, length);
        let from = dag.binary(BinaryOp::Add, start, before);
        let next = dag.binary(BinaryOp::Add, from, length);
        Some((
            wanted,
            dag.binary(BinaryOp::Max, from, start),
            dag.binary(BinaryOp::Min, next, end),
        ))
    }

    fn split(&mut self, place: usize, reduction: Id, wanted: i64) {
        let Node::Reduce { reducer, .. } = *self.dag.node(reduction) else {
            return;
        };
        let Some((parts, from, to)) = self.parts_of(reduction, wanted) else {
            return;
        };
        let rank = self.formulas[place].indices.len();
        let indices = self.dag.indices(rank + 1);
        let moved = self.dag.at(reduction, &indices[1..]);
        let value = self.dag.reduce_between(moved, from, to);

        let names = ["part".to_owned()]
            .into_iter()
            .chain(self.formulas[place].indices.clone())
            .collect();
        let source = self.insert(place, "parts", names, value);
        self.formulas[place].is_partial = true;
        let (first, last) = (self.dag.int(0), self.dag.int(parts));
        let part = self.dag.counter(self.counters.len(), first, last);
        self.counters.push("part".to_owned());
        self.dag.set_most_terms(part, parts);
        let partial = self.dag.read(
            self.dag.ty(value),
            source,
            [&[part], &indices[..rank]].concat(),
        );
        let combined = self.dag.reduce(reducer, part, partial);
        self.formulas[place + 1].value =
            self.dag
                .replace(self.formulas[place + 1].value, reduction, combined);
    }

    /// Stores the largest costly expressions that are the same at every step.
    pub(super) fn hoist_invariants(&mut self) {
        let mut place = 0;
        while place < self.formulas.len() {
            for invariant in self.invariants(place) {
                let names = self.formulas[place].indices.clone();
                let (value, divisor_of) = match *self.dag.node(invariant) {
                    Node::Binary(BinaryOp::Div, dividend, divisor)
                        if self.varies(dividend, &self.varying()) =>
                    {
                        let one = self.dag.float(self.dag.ty(divisor), 1.0);
                        (self.dag.binary(BinaryOp::Div, one, divisor), Some(divisor))
                    }
                    _ => (invariant, None),
                };
                let source = self.insert(place, "constant", names.clone(), value);
                place += 1;
                let at = self.dag.indices(names.len());
                let stored = self.dag.read(self.dag.ty(value), source, at);
                self.formulas[place].value =
                    self.dag
                        .rewrite(&[self.formulas[place].value], |dag, old, new| {
                            match (dag.node(new).clone(), divisor_of) {
                                (_, None) if old == invariant => stored,
                                (Node::Binary(BinaryOp::Div, dividend, divisor), Some(own))
                                    if divisor == own =>
                                {
                                    dag.binary(BinaryOp::Mul, dividend, stored)
                                }
                                _ => new,
                            }
                        })[0];
            }
            place += 1;
        }
    }

    /// What hoisting would take out of a formula: expressions, and divisions by them.
    pub fn invariants(&mut self, place: usize) -> Vec<Id> {
        let Formula {
            value, computed, ..
        } = self.formulas[place].clone();
        let varying = self.varying();
        let Some(computed) = computed.filter(|box_| {
            self.program.steps.is_some() && self.varies(value, &varying) && cells(box_) > 1.0
        }) else {
            return Vec::new();
        };
        let mut region = self.region(&computed);
        let (mut found, mut divisors) = (Vec::new(), HashSet::new());
        let (mut pending, mut seen) = (vec![value], HashSet::new());
        while let Some(id) = pending.pop() {
            let vars = self.dag.vars(id);
            let is_field_like = |vars: &[Var]| {
                let along_rows = vars.contains(&Var::Index(computed.len() - 1));
                along_rows && !vars.iter().any(|var| matches!(var, Var::Counter(_)))
            };
            if !seen.insert(id) || !vars.contains(&Var::Index(computed.len() - 1)) {
                continue;
            }
            match *self.dag.node(id) {
                _ if is_field_like(vars) && !self.varies(id, &varying) => {
                    let work = Work::of(&mut self.dag, &mut region, &[id]);
                    if self.dag.ty(id).is_float() && work.total() - work.reads >= WORTH_STORING {
                        found.push(id);
                    }
                }
                Node::Binary(BinaryOp::Div, dividend, divisor)
                    if !self.is_brittle
                        && is_field_like(self.dag.vars(divisor))
                        && !self.varies(divisor, &varying) =>
                {
                    found.extend(divisors.insert(divisor).then_some(id));
                    pending.push(dividend);
                }
                ref node => pending.extend(node.operands()),
            }
        }
        found
    }

    /// What may differ from step to step.
    pub fn varying(&self) -> HashSet<Source> {
        let mut varying = HashSet::new();
        for formula in &self.formulas {
            if matches!(formula.target, Source::Temporary(_))
                && self.varies(formula.value, &varying)
            {
                varying.insert(formula.target);
            }
        }
        varying
    }

    fn varies(&self, id: Id, temporaries: &HashSet<Source>) -> bool {
        let changes = |source: Source| {
            temporaries.contains(&source)
                || self.role(source).is_some_and(|role| role != Role::Input)
        };
        self.dag.depends(id, Var::Step)
            || self
                .dag
                .reads(&[id])
                .into_iter()
                .any(|read| changes(read.0))
    }

    /// Copies an array before anything assigns it, and sends all reads of its old cells to the copy.
    pub(super) fn snapshot(&mut self, array: usize) {
        let declared = self.program.arrays[array].clone();
        let (old, ty) = (Source::Array { array, age: 1 }, declared.element.promoted());
        let at = self.dag.indices(declared.shape.len());
        let value = self.dag.read(ty, old, at);
        let writer = self
            .formulas
            .iter()
            .position(|formula| formula.target == Source::Array { array, age: 0 });
        let writer = writer.expect("only an assigned array can be overwritten too early");
        let names = (0..declared.shape.len())
            .map(|axis| format!("axis{axis}"))
            .collect();
        let copy = self.insert(writer, "before", names, value);
        self.formulas[..=writer].rotate_right(1);
        for formula in &mut self.formulas[1..] {
            let redirect = |dag: &mut crate::ir::Dag, _, source, at: &[Id]| {
                (source == old).then(|| dag.read(ty, copy, at.to_vec()))
            };
            formula.value = self.dag.replace_reads(&[formula.value], redirect)[0];
        }
    }

    /// Puts a new temporary before the formula at `place`, which it serves.
    fn insert(&mut self, place: usize, purpose: &str, indices: Vec<String>, value: Id) -> Source {
        let served = &self.formulas[place];
        let target = Source::Temporary(self.formulas.len());
        let formula = Formula {
            name: format!("{}_{purpose}", served.name),
            statement: served.statement,
            is_partial: served.is_partial,
            target,
            at: self.dag.indices(indices.len()),
            value,
            valid: self.dag.int(1),
            domain: Vec::<Span>::new(),
            computed: None,
            exact: None,
            indices,
        };
        self.formulas.insert(place, formula);
        target
    }
}
