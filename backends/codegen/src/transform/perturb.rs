//! Monte Carlo arithmetic: a pipeline in which every rounding is replaced by a larger, chosen error.
//!
//! How far its results move shows how far two right kernels may differ. A sum's error goes by the size
//! of its terms, so cancellation counts in full. A value next to a jump crosses it, and one next to a
//! pole moves without bound. Each read, and so each cell's validity, stays as it was.

use std::collections::HashMap;

use spaces::program::{BinaryOp, Element, Noise, Reducer, Source, Type, UnaryOp};

use super::summation::as_sum;
use crate::expr::{Dag, Id, Node, Var, longest_run};
use crate::graph::Pipeline;

/// Odd, and with its bits well mixed.
const SCRAMBLE: i64 = 0x9e37_79b1;
/// Two computed values this many units of rounding apart may compare either way.
const TIE_UNITS: f64 = 4.0;

/// `control` is the array that holds a [`Noise`].
pub fn perturb(pipeline: &mut Pipeline, control: usize) {
    let source = Source::Array {
        array: control,
        age: 0,
    };
    let [bias, scatter, gain, seed] = std::array::from_fn::<_, { Noise::CELLS }, _>(|place| {
        let at = vec![pipeline.dag.int(place as i64)];
        pipeline.dag.read(Type::F32, source, at)
    });
    let values = Vec::from_iter(pipeline.formulas.iter().map(|formula| formula.value));
    let has_sums = !pipeline.dag.reductions(&values).is_empty();
    let mut sites = 0;
    for formula in &mut pipeline.formulas {
        let mut place = pipeline.dag.indices(formula.indices.len());
        place.extend(pipeline.program.steps.map(|_| pipeline.dag.var(Var::Step)));
        place.push(pipeline.dag.cast(Element::I32, Type::I32, seed));
        formula.value = Perturbation {
            hash: hash(&mut pipeline.dag, &place),
            dag: &mut pipeline.dag,
            bias,
            scatter,
            gain,
            spares_whole_numbers: pipeline.is_strict || has_sums,
            sites: &mut sites,
            done: HashMap::new(),
        }
        .visit(formula.value);
    }
    // Regrouping would mix the errors with the terms.
    pipeline.is_strict = true;
}

fn hash(dag: &mut Dag, integers: &[Id]) -> Id {
    integers.iter().rev().fold(dag.int(1), |hash, integer| {
        let product = dag.linear(Type::I32, &[(hash, SCRAMBLE), (*integer, SCRAMBLE)], 0);
        let high = dag.binary_with(BinaryOp::Shr, product, 15);
        dag.binary(BinaryOp::BitXor, product, high)
    })
}

/// The error of an operation, in units of rounding.
#[derive(Clone, Copy)]
struct Units {
    /// If all its roundings go one way, as they may on uniform data.
    biased: f64,
    /// If they fall at random.
    scattered: f64,
}

impl Units {
    fn of_operation(units: f64) -> Self {
        Self {
            biased: units,
            scattered: units,
        }
    }

    fn of_sum(terms: f64) -> Self {
        Self {
            biased: terms.sqrt().max(terms / 8.0),
            scattered: terms.sqrt(),
        }
    }
}

/// The rewriting of one formula.
struct Perturbation<'a> {
    dag: &'a mut Dag,
    /// Of the cell, the step and the seed.
    hash: Id,
    /// The members of a [`Noise`].
    bias: Id,
    scatter: Id,
    gain: Id,
    /// Sums and products of whole numbers are exact. Telling them takes time, and matters only for
    /// counts that are compared and for the data on which long sums are checked.
    spares_whole_numbers: bool,
    /// How many operations have been given an error.
    sites: &'a mut i64,
    done: HashMap<Id, Id>,
}

impl Perturbation<'_> {
    fn visit(&mut self, id: Id) -> Id {
        if let Some(done) = self.done.get(&id) {
            return *done;
        }
        let new = match self.dag.node(id).clone() {
            _ if self.is_addition(id) => self.additions(id),
            _ if self.dag.ty(id).is_float() && as_sum(self.dag, id).is_some() => self.sum(id),
            node => {
                let old = node.operands();
                let operands = Vec::from_iter(old.iter().map(|x| self.visit(*x)));
                let new = self.dag.with_operands(id, &operands);
                match node {
                    Node::Binary(op, a, b) if op.compares() && self.dag.ty(a).is_float() => {
                        self.comparison(op, [a, b], [operands[0], operands[1]])
                    }
                    _ => self.rounded(&node, new, &operands),
                }
            }
        };
        self.done.insert(id, new);
        new
    }

    /// Any operation but a sum. Maths libraries are allowed a few units.
    fn rounded(&mut self, node: &Node, value: Id, operands: &[Id]) -> Id {
        use {BinaryOp::*, UnaryOp::*};
        let mut ty = self.dag.ty(value);
        let is_scaling = |x: &Id| self.dag.as_float(*x).is_some_and(is_power_of_two);
        let units = match *node {
            _ if !ty.is_float() => return value,
            Node::Binary(Mul, ..) if operands.iter().any(is_scaling) => return value,
            Node::Binary(Div, ..) if is_scaling(&operands[1]) => return value,
            Node::Cast(Element::F32, x) if self.dag.ty(x) == Type::F64 => {
                ty = Type::F32;
                1.0
            }
            Node::Binary(Mul, ..) => 1.0,
            Node::Binary(Div, ..) | Node::Unary(Sqrt, _) => 2.0,
            Node::Unary(op, _) if op.approximated().is_some() => 4.0,
            Node::Binary(Pow | Atan2, ..) => 8.0,
            _ => return value,
        };
        let mut error = self.error(self.dag.ty(value), Units::of_operation(units), ty.epsilon());
        if matches!(node, Node::Binary(Mul, ..)) {
            let (fraction, size) = (self.fraction(operands), self.dag.unary(Abs, value));
            error = self.unless_exact(error, fraction, size);
        }
        self.scaled(value, error)
    }

    fn is_addition(&self, id: Id) -> bool {
        let adds = matches!(
            self.dag.node(id),
            Node::Binary(BinaryOp::Add | BinaryOp::Sub, ..)
        );
        adds && self.dag.ty(id).is_float()
    }

    /// A run of additions and subtractions, which a kernel may make in any order.
    fn additions(&mut self, id: Id) -> Id {
        let mut terms = Vec::new();
        let value = self.gather(id, &mut terms);
        let sizes = Vec::from_iter(terms.iter().map(|x| self.dag.unary(UnaryOp::Abs, *x)));
        let (size, fraction) = (self.total(&sizes), self.fraction(&terms));
        let units = Units::of_operation((terms.len() as f64).sqrt());
        self.summed(value, size, fraction, units)
    }

    fn gather(&mut self, id: Id, terms: &mut Vec<Id>) -> Id {
        if !self.is_addition(id) && !matches!(self.dag.node(id), Node::Unary(UnaryOp::Neg, _)) {
            return *terms.push_mut(self.visit(id));
        }
        let operands = self.dag.node(id).operands().into_iter();
        let operands = Vec::from_iter(operands.map(|x| self.gather(x, terms)));
        self.dag.with_operands(id, &operands)
    }

    /// A sum, as one with the sums directly inside it.
    fn sum(&mut self, id: Id) -> Id {
        let (mut counters, mut term) = (Vec::new(), id);
        while let Some((counter, inner)) = as_sum(self.dag, term) {
            counters.push(counter);
            term = inner;
        }
        let ty = self.dag.ty(id);
        let terms = counters.iter().map(|x| self.dag.most_terms(*x) as f64);
        let terms = match ty {
            Type::F32 => terms.product::<f64>().min(longest_run(ty) as f64),
            _ => terms.product(),
        };
        let term = self.visit(term);
        let (size, fraction) = (self.dag.unary(UnaryOp::Abs, term), self.fraction(&[term]));
        let mut over_all = |term| {
            let inside_out = counters.iter().rev();
            inside_out.fold(term, |term, x| self.dag.reduce(Reducer::Sum, *x, term))
        };
        let (value, size, fraction) = (over_all(term), over_all(size), fraction.map(over_all));
        self.summed(value, size, fraction, Units::of_sum(terms))
    }

    /// A sum with its error. `size` is the sum of its terms' magnitudes.
    fn summed(&mut self, value: Id, size: Id, fraction: Option<Id>, units: Units) -> Id {
        use BinaryOp::{Add, Max, Min, Mul};
        let ty = self.dag.ty(value);
        // An infinite sum has to stay infinite, and a tiny one may lose terms that are flushed to zero.
        let [largest, tiny] =
            [ty.largest(), ty.smallest() / ty.epsilon()].map(|x| self.dag.float(ty, x));
        let size = self.dag.binary(Min, size, largest);
        let floored = self.dag.binary(Max, size, tiny);
        let share = self.error(ty, units, ty.epsilon());
        let share = self.unless_exact(share, fraction, size);
        let error = self.dag.binary(Mul, share, floored);
        let least = self.dag.unary(UnaryOp::Neg, size);
        let error = self.dag.binary(Max, least, error);
        let error = self.dag.binary(Min, size, error);

        let gain = self.control(self.gain, ty, units.scattered * ty.epsilon());
        let gain = self.unless_exact(gain, fraction, size);
        let value = self.scaled(value, gain);
        self.dag.binary(Add, value, error)
    }

    /// The errors of two operands may cancel, so a near tie is decided by the bias alone.
    fn comparison(&mut self, op: BinaryOp, old: [Id; 2], [a, b]: [Id; 2]) -> Id {
        use BinaryOp::*;
        let plain = self.dag.binary(op, a, b);
        let is_fixed = |x: &Id| matches!(self.dag.node(*x), Node::Float(_) | Node::Cast(..));
        let tests_equality = matches!(op, Eq | Ne);
        if old.iter().any(is_fixed) && (!tests_equality || old == [a, b]) {
            return plain;
        }
        let ty = self.dag.ty(a);
        let sizes = [a, b].map(|x| self.dag.unary(UnaryOp::Abs, x));
        let (size, fraction) = (self.total(&sizes), self.fraction(&[a, b]));
        let largest = self.dag.float(ty, ty.largest());
        let size = self.dag.binary(Min, size, largest);
        let share = self.control(self.bias, ty, TIE_UNITS * ty.epsilon());
        let share = self.unless_exact(share, fraction, size);
        let margin = self.dag.binary(Mul, share, size);
        if !tests_equality {
            let moved = self.dag.binary(Add, a, margin);
            return self.dag.binary(op, moved, b);
        }
        // Values that have changed places were equal on the way.
        let gap = self.dag.binary(Sub, a, b);
        let gap = self.dag.unary(UnaryOp::Abs, gap);
        let tests = [(Lt, a, b), (Lt, old[0], old[1]), (Ne, old[0], old[1])];
        let [below, was_below, differed] = tests.map(|(op, a, b)| self.dag.binary(op, a, b));
        let swapped = self.dag.binary(Ne, below, was_below);
        let ways = [
            self.dag.binary(Lt, gap, margin),
            self.dag.all(&[swapped, differed]),
        ];
        let equal = self.dag.binary(Eq, a, b);
        let equal = ways
            .iter()
            .fold(equal, |any, way| self.dag.binary(Or, any, *way));
        match op {
            Eq => equal,
            _ => self.dag.unary(UnaryOp::Not, equal),
        }
    }

    /// A relative error for a new site.
    fn error(&mut self, ty: Type, units: Units, epsilon: f64) -> Id {
        *self.sites += 1;
        let odd = SCRAMBLE.wrapping_mul(*self.sites * *self.sites) | 1;
        let draw = self.dag.binary_with(BinaryOp::Mul, self.hash, odd);
        let draw = self.dag.cast(ty.element(), ty, draw);
        let width = self.control(
            self.scatter,
            ty,
            units.scattered * epsilon / f64::from(1_u32 << 31),
        );
        let scattered = self.dag.binary(BinaryOp::Mul, width, draw);
        let biased = self.control(self.bias, ty, units.biased * epsilon);
        self.dag.binary(BinaryOp::Add, biased, scattered)
    }

    fn control(&mut self, member: Id, ty: Type, factor: f64) -> Id {
        let member = self.dag.cast(ty.element(), ty, member);
        let factor = self.dag.float(ty, factor);
        self.dag.binary(BinaryOp::Mul, member, factor)
    }

    fn scaled(&mut self, value: Id, error: Id) -> Id {
        let factor = self.dag.binary_with(BinaryOp::Add, error, 1);
        self.dag.binary(BinaryOp::Mul, value, factor)
    }

    /// A value that is 0 where all the operands are whole numbers. `None` if that is not to be told.
    fn fraction(&mut self, operands: &[Id]) -> Option<Id> {
        let mut fractions = Vec::new();
        for &x in operands {
            match self.dag.as_float(x) {
                _ if !self.spares_whole_numbers => return None,
                Some(constant) if constant.fract() != 0.0 => return None,
                Some(_) => {}
                None => {
                    let whole = self.dag.unary(UnaryOp::Round, x);
                    let rest = self.dag.binary(BinaryOp::Sub, x, whole);
                    fractions.push(self.dag.unary(UnaryOp::Abs, rest));
                }
            }
        }
        (!fractions.is_empty()).then(|| self.total(&fractions))
    }

    fn unless_exact(&mut self, error: Id, fraction: Option<Id>, size: Id) -> Id {
        let Some(fraction) = fraction else {
            return error;
        };
        let ty = self.dag.ty(error);
        let [zero, limit] = [0.0, 2.0 / ty.epsilon()].map(|x| self.dag.float(ty, x));
        let tests = [
            self.dag.binary(BinaryOp::Eq, fraction, zero),
            self.dag.binary(BinaryOp::Lt, size, limit),
        ];
        let is_exact = self.dag.all(&tests);
        self.dag.select(is_exact, zero, error)
    }

    fn total(&mut self, terms: &[Id]) -> Id {
        if let [only] = terms {
            return *only;
        }
        let (left, right) = terms.split_at(terms.len() / 2);
        let (left, right) = (self.total(left), self.total(right));
        self.dag.binary(BinaryOp::Add, left, right)
    }
}

fn is_power_of_two(x: f64) -> bool {
    x.is_normal() && x.to_bits() << 12 == 0
}
