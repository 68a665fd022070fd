//! Constructors that fold constants and keep integer sums and index tests in one canonical form.

use std::collections::BTreeMap;

use spaces::program::{BinaryOp, Boundary, Element, Reducer, Source, TableValues, Type, UnaryOp};

use super::{Dag, Id, Node, Region, Span, Var};

impl Dag {
    /// An `I32` constant, the type of subscripts and truth values.
    pub fn int(&mut self, value: i64) -> Id {
        self.typed_int(Type::I32, value)
    }

    /// A count, of 64 bits only if it needs them.
    pub fn count(&mut self, value: i64) -> Id {
        let fits = i32::try_from(value).is_ok();
        self.typed_int(if fits { Type::I32 } else { Type::I64 }, value)
    }

    pub fn counts(&mut self, values: impl IntoIterator<Item = i64>) -> Vec<Id> {
        values.into_iter().map(|value| self.count(value)).collect()
    }

    /// An `I32` sum.
    pub fn sum(&mut self, terms: &[(Id, i64)], constant: i64) -> Id {
        self.linear(Type::I32, terms, constant)
    }

    /// The subscripts of the cell with this number, in a box with these lengths.
    pub fn unflatten(&mut self, number: Id, lengths: &[i64]) -> Vec<Id> {
        let subscript = |axis: usize| {
            let inner = lengths[axis + 1..].iter().product();
            let outer = self.binary_with(BinaryOp::FloorDiv, number, inner);
            match lengths[axis] {
                1 => self.int(0),
                _ if lengths[..axis].iter().all(|length| *length == 1) => outer,
                length => self.binary_with(BinaryOp::Mod, outer, length),
            }
        };
        (0..lengths.len()).map(subscript).collect()
    }

    /// Whether each of `at` lies in its span.
    pub fn within(&mut self, at: &[Id], bounds: &[Span]) -> Id {
        self.within_given(at, &vec![Span::ALL; at.len()], bounds)
    }

    /// The same, with no test of what follows from their lying in `known`.
    pub fn within_given(&mut self, at: &[Id], known: &[Span], bounds: &[Span]) -> Id {
        let mut tests = Vec::new();
        for ((x, known), wanted) in at.iter().zip(known).zip(bounds) {
            tests.extend(
                (known.lo < wanted.lo).then(|| self.binary_with(BinaryOp::Ge, *x, wanted.lo)),
            );
            tests.extend(
                (known.hi > wanted.hi).then(|| self.binary_with(BinaryOp::Le, *x, wanted.hi)),
            );
        }
        self.all(&tests)
    }

    pub fn typed_int(&mut self, ty: Type, value: i64) -> Id {
        if ty.is_float() {
            return self.float(ty, value as f64);
        }
        self.intern(ty, Node::Int(wrapped(ty, value)))
    }

    pub fn float(&mut self, ty: Type, value: f64) -> Id {
        self.intern(ty, Node::Float(value.to_bits()))
    }

    pub fn var(&mut self, var: Var) -> Id {
        self.intern(Type::I32, Node::Var(var))
    }

    /// The subscripts of the cell being computed.
    pub fn indices(&mut self, rank: usize) -> Vec<Id> {
        (0..rank).map(|axis| self.var(Var::Index(axis))).collect()
    }

    pub fn counter(&mut self, number: usize, start: Id, end: Id) -> Id {
        self.intern(Type::I32, Node::Counter { number, start, end })
    }

    /// An integer as terms and a constant.
    pub fn linear_parts(&self, id: Id) -> (Vec<(Id, i64)>, i64) {
        match self.node(id) {
            Node::Int(value) => (Vec::new(), *value),
            Node::Linear { terms, constant } => (terms.clone(), *constant),
            _ => (vec![(id, 1)], 0),
        }
    }

    pub fn linear(&mut self, ty: Type, parts: &[(Id, i64)], mut constant: i64) -> Id {
        let mut merged: BTreeMap<Id, i64> = BTreeMap::new();
        for &(part, factor) in parts {
            let (terms, offset) = self.linear_parts(part);
            constant = wrapped(ty, constant.wrapping_add(offset.wrapping_mul(factor)));
            for (term, coefficient) in terms {
                let total = merged.entry(term).or_default();
                *total = wrapped(ty, total.wrapping_add(coefficient.wrapping_mul(factor)));
            }
        }
        let terms: Vec<_> = merged.into_iter().filter(|term| term.1 != 0).collect();
        match terms[..] {
            [] => self.typed_int(ty, constant),
            [(only, 1)] if constant == 0 && self.ty(only) == ty => only,
            _ => self.intern(ty, Node::Linear { terms, constant }),
        }
    }

    pub fn offset(&mut self, id: Id, by: i64) -> Id {
        self.linear(self.ty(id), &[(id, 1)], by)
    }

    pub fn edge(&mut self, rule: Boundary, index: Id, extent: i64) -> Id {
        let Some(at) = self.as_int(index) else {
            return self.intern(
                Type::I32,
                Node::Edge {
                    rule,
                    index,
                    extent,
                    actual: None,
                },
            );
        };
        self.int(redirected(rule, at, extent))
    }

    /// The same for an extent that may be left to run time.
    pub fn edge_within(&mut self, rule: Boundary, index: Id, extent: Id) -> Id {
        let extents = Region::of_sizes().range(self, extent);
        match (extents.single(), self.as_int(index)) {
            (Some(extent), _) => self.edge(rule, index, extent),
            (_, Some(at)) if (0..extents.lo).contains(&at) => self.int(at),
            _ => self.intern(
                Type::I32,
                Node::Edge {
                    rule,
                    index,
                    extent: extents.hi,
                    actual: Some(extent),
                },
            ),
        }
    }

    /// The first and the last subscript of an axis.
    pub fn axis(&mut self, extent: Id) -> (Id, Id) {
        (self.int(0), self.offset(extent, -1))
    }

    pub fn read(&mut self, ty: Type, source: Source, at: Vec<Id>) -> Id {
        let constant: Option<Vec<i64>> = at.iter().map(|x| self.as_int(*x)).collect();
        let (Source::Table(table), Some(constant)) = (source, constant) else {
            return self.intern(ty, Node::Read { source, at });
        };
        let table = self.table(table);
        let axes = constant.iter().zip(&table.shape);
        let place = axes.fold(0, |place, (at, extent)| {
            place * extent + (*at).clamp(0, *extent as i64 - 1) as usize
        });
        match &table.values {
            TableValues::Int(values) => self.typed_int(ty, values[place]),
            TableValues::Float(values) => self.float(ty, values[place]),
        }
    }

    pub fn unary(&mut self, op: UnaryOp, x: Id) -> Id {
        let ty = self.ty(x);
        match (op, self.node(x).clone()) {
            (UnaryOp::Neg, Node::Float(bits)) => self.float(ty, -f64::from_bits(bits)),
            (UnaryOp::Neg, _) if !ty.is_float() => self.linear(ty, &[(x, -1)], 0),
            (UnaryOp::Not, Node::Int(value)) => self.int(i64::from(value == 0)),
            (UnaryOp::Abs, Node::Int(value)) => self.typed_int(ty, value.wrapping_abs()),
            (UnaryOp::Neg | UnaryOp::Not, Node::Unary(inner, y)) if inner == op => y,
            _ => self.intern(ty, Node::Unary(op, x)),
        }
    }

    pub fn binary(&mut self, op: BinaryOp, a: Id, b: Id) -> Id {
        use BinaryOp::*;
        let ty = self.ty(a);
        let simpler = match op {
            And => Some(self.all(&[a, b])),
            Or => self.either(a, b),
            Lt | Le | Gt | Ge | Eq | Ne => Some(self.compare(op, a, b)),
            Min | Max if a == b => Some(a),
            _ if ty.is_float() => self.simplify_float(op, a, b),
            _ => self.simplify_int(op, a, b),
        };
        // Of floats, `min` and `max` test their first operand for NaN, which a constant spares them.
        let swaps = match op {
            Add | Mul => b < a,
            Min | Max => self.as_float(b).is_some(),
            _ => false,
        };
        let (a, b) = if swaps { (b, a) } else { (a, b) };
        simpler.unwrap_or_else(|| self.intern(ty, Node::Binary(op, a, b)))
    }

    /// `a op b` for a constant `b`.
    pub fn binary_with(&mut self, op: BinaryOp, a: Id, b: i64) -> Id {
        let b = self.typed_int(self.ty(a), b);
        self.binary(op, a, b)
    }

    /// The conjunction. Of several bounds on one quantity only the tightest stays, which keeps
    /// the validity of a long pipeline as small as that of one stage.
    pub fn all(&mut self, conditions: &[Id]) -> Id {
        let mut tightest: BTreeMap<(Id, Option<BinaryOp>), (i64, Id)> = BTreeMap::new();
        for condition in conditions.iter().flat_map(|x| self.conjuncts(*x)) {
            let (key, strength) = match *self.node(condition) {
                Node::Int(0) => return condition,
                Node::Int(_) => continue,
                Node::Binary(op @ (BinaryOp::Ge | BinaryOp::Le), x, limit) => {
                    match self.as_int(limit) {
                        Some(limit) => (
                            (x, Some(op)),
                            if op == BinaryOp::Ge { limit } else { !limit },
                        ),
                        None => ((condition, None), 0),
                    }
                }
                _ => ((condition, None), 0),
            };
            let best = tightest.entry(key).or_insert((strength, condition));
            *best = (*best).max((strength, condition));
        }
        let kept: Vec<Id> = tightest.into_values().map(|best| best.1).collect();
        self.balanced_and(&kept)
    }

    /// The parts that `all` joined.
    pub fn conjuncts(&self, condition: Id) -> Vec<Id> {
        match *self.node(condition) {
            Node::Binary(BinaryOp::And, a, b) => [self.conjuncts(a), self.conjuncts(b)].concat(),
            _ => vec![condition],
        }
    }

    /// Whether `index` lies in `0..extent`.
    pub fn inside(&mut self, index: Id, extent: i64) -> Id {
        let extent = self.typed_int(self.ty(index), extent);
        self.below(index, extent)
    }

    /// The same for an extent that may be left to run time.
    pub fn below(&mut self, index: Id, extent: Id) -> Id {
        let above = self.binary_with(BinaryOp::Ge, index, 0);
        let extent = self.cast(self.ty(index).element(), self.ty(index), extent);
        let below = self.binary(BinaryOp::Lt, index, extent);
        self.all(&[above, below])
    }

    /// Converts to `element`, then to `ty`.
    pub fn cast(&mut self, element: Element, ty: Type, x: Id) -> Id {
        let from = self.ty(x);
        let symbolic = element == ty.element();
        match *self.node(x) {
            _ if symbolic && from == ty => x,
            Node::Int(value) if symbolic => self.typed_int(ty, value),
            Node::Cast(Element::I64, narrow) if self.ty(narrow) == Type::I32 && symbolic => {
                self.cast(element, ty, narrow)
            }
            Node::Float(bits) if symbolic && ty == Type::F32 => {
                self.float(ty, f64::from_bits(bits))
            }
            _ => self.intern(ty, Node::Cast(element, x)),
        }
    }

    pub fn select(&mut self, condition: Id, then: Id, otherwise: Id) -> Id {
        match self.as_int(condition) {
            Some(0) => otherwise,
            Some(_) => then,
            None if then == otherwise => then,
            None => self.intern(
                self.ty(then),
                Node::Select {
                    condition,
                    then,
                    otherwise,
                },
            ),
        }
    }

    pub fn reduce(&mut self, reducer: Reducer, counter: Id, term: Id) -> Id {
        let (_, start, end) = self.counter_parts(counter);
        let trips = self.binary(BinaryOp::Sub, end, start);
        if self.as_int(trips).is_some_and(|trips| trips <= 0) {
            return self.identity(reducer, self.ty(term));
        }
        self.intern(
            self.ty(term),
            Node::Reduce {
                reducer,
                counter,
                term,
            },
        )
    }

    /// The value that leaves any other unchanged under `reducer`.
    pub fn identity(&mut self, reducer: Reducer, ty: Type) -> Id {
        match (reducer, ty) {
            (Reducer::Sum, _) => self.typed_int(ty, 0),
            (Reducer::Min, Type::I32) => self.int(i32::MAX.into()),
            (Reducer::Max, Type::I32) => self.int(i32::MIN.into()),
            (Reducer::Min, Type::I64) => self.typed_int(ty, i64::MAX),
            (Reducer::Max, Type::I64) => self.typed_int(ty, i64::MIN),
            (Reducer::Min, _) => self.float(ty, f64::INFINITY),
            (Reducer::Max, _) => self.float(ty, f64::NEG_INFINITY),
        }
    }

    /// Two partial results of one reduction, together.
    pub fn combine(&mut self, reducer: Reducer, a: Id, b: Id) -> Id {
        let identity = self.identity(reducer, self.ty(a));
        match (a == identity, b == identity) {
            (true, _) => b,
            (_, true) => a,
            _ => self.binary(combining(reducer), a, b),
        }
    }

    pub fn shifted(&mut self, value: Id, by: i64) -> Id {
        self.intern(self.ty(value), Node::Shifted { value, by })
    }

    fn balanced_and(&mut self, conditions: &[Id]) -> Id {
        match conditions {
            [] => self.int(1),
            [only] => *only,
            _ => {
                let (left, right) = conditions.split_at(conditions.len() / 2);
                let node = Node::Binary(
                    BinaryOp::And,
                    self.balanced_and(left),
                    self.balanced_and(right),
                );
                self.intern(Type::I32, node)
            }
        }
    }

    fn either(&self, a: Id, b: Id) -> Option<Id> {
        match (self.as_int(a), self.as_int(b)) {
            (Some(0), _) | (None, Some(1)) => Some(b),
            (Some(_), _) | (_, Some(0)) => Some(a),
            _ => (a == b).then_some(a),
        }
    }

    /// Tests of indices become `terms >= c`, `<= c`, `== c` or `!= c`, the first term positive.
    fn compare(&mut self, op: BinaryOp, a: Id, b: Id) -> Id {
        use BinaryOp::*;
        if let (Some(a), Some(b)) = (self.as_int(a), self.as_int(b)) {
            return self.int(i64::from(holds(op, a.cmp(&b))));
        }
        let cannot_wrap = |x| self.linear_parts(x).1.unsigned_abs() < 1 << 30;
        let of_indices =
            |x| self.ty(x) == Type::I32 && !self.depends(x, Var::Data) && cannot_wrap(x);
        if !of_indices(a) || !of_indices(b) {
            return self.intern(Type::I32, Node::Binary(op, a, b));
        }
        let difference = self.linear(Type::I32, &[(a, 1), (b, -1)], 0);
        let (terms, constant) = self.linear_parts(difference);
        let Some(&(_, leading)) = terms.first() else {
            return self.int(i64::from(holds(op, constant.cmp(&0))));
        };
        let sign = leading.signum();
        let (op, limit) = match op {
            Lt => (Le, -constant - 1),
            Gt => (Ge, -constant + 1),
            _ => (op, -constant),
        };
        let op = match (op, sign) {
            (Le, -1) => Ge,
            (Ge, -1) => Le,
            _ => op,
        };
        let terms: Vec<_> = terms
            .iter()
            .map(|&(x, c)| (x, c.wrapping_mul(sign)))
            .collect();
        let node = Node::Binary(
            op,
            self.linear(Type::I32, &terms, 0),
            self.int(limit * sign),
        );
        self.intern(Type::I32, node)
    }

    fn simplify_int(&mut self, op: BinaryOp, a: Id, b: Id) -> Option<Id> {
        use BinaryOp::*;
        let ty = self.ty(a);
        let folded = match (op, self.as_int(a), self.as_int(b)) {
            (Add, ..) => return Some(self.linear(ty, &[(a, 1), (b, 1)], 0)),
            (Sub, ..) => return Some(self.linear(ty, &[(a, 1), (b, -1)], 0)),
            (Mul, Some(factor), _) => return Some(self.linear(ty, &[(b, factor)], 0)),
            (Mul, _, Some(factor)) => return Some(self.linear(ty, &[(a, factor)], 0)),
            (FloorDiv, _, Some(1)) => return Some(a),
            (Pow, _, Some(power @ 0..=8)) => return Some(self.power(a, power)),
            (FloorDiv, Some(a), Some(b @ 1..)) => a.div_euclid(b),
            (Mod, Some(a), Some(b @ 1..)) => a.rem_euclid(b),
            (Min, Some(a), Some(b)) => a.min(b),
            (Max, Some(a), Some(b)) => a.max(b),
            (BitAnd, Some(a), Some(b)) => a & b,
            (BitOr, Some(a), Some(b)) => a | b,
            (BitXor, Some(a), Some(b)) => a ^ b,
            _ => return None,
        };
        Some(self.typed_int(ty, folded))
    }

    /// `0 * x` stays, since `x` may be infinite.
    fn simplify_float(&mut self, op: BinaryOp, a: Id, b: Id) -> Option<Id> {
        use BinaryOp::*;
        let folded = match (op, self.as_float(a), self.as_float(b)) {
            (Add, Some(a), Some(b)) => a + b,
            (Sub, Some(a), Some(b)) => a - b,
            (Mul, Some(a), Some(b)) => a * b,
            (Div, Some(a), Some(b)) => a / b,
            (Add, Some(0.0), _) | (Mul, Some(1.0), _) => return Some(b),
            (Add | Sub, _, Some(0.0)) | (Mul | Div, _, Some(1.0)) => return Some(a),
            (Pow, _, Some(0.5)) => return Some(self.unary(UnaryOp::Sqrt, a)),
            (Pow, _, Some(power)) if power.fract() == 0.0 && power.abs() <= 8.0 => {
                let product = self.power(a, power.abs() as i64);
                let one = self.float(self.ty(a), 1.0);
                return Some(if power < 0.0 {
                    self.binary(Div, one, product)
                } else {
                    product
                });
            }
            _ => return None,
        };
        Some(self.float(self.ty(a), folded))
    }

    fn power(&mut self, base: Id, power: i64) -> Id {
        if power == 0 {
            return self.typed_int(self.ty(base), 1);
        }
        let half = self.power(base, power / 2);
        let square = self.binary(BinaryOp::Mul, half, half);
        if power % 2 == 1 {
            self.binary(BinaryOp::Mul, square, base)
        } else {
            square
        }
    }
}

/// See [`Node::Edge`].
pub(crate) fn redirected(rule: Boundary, at: i64, extent: i64) -> i64 {
    match rule {
        Boundary::Periodic => at.rem_euclid(extent),
        Boundary::Mirror => {
            extent - 1 - (at.rem_euclid((2 * extent - 2).max(1)) - extent + 1).abs()
        }
        Boundary::Fixed | Boundary::Clamp | Boundary::Zero => at.clamp(0, extent - 1),
    }
}

fn wrapped(ty: Type, value: i64) -> i64 {
    if ty == Type::I32 {
        (value as i32).into()
    } else {
        value
    }
}

/// The operation that joins two terms of a reduction.
pub(crate) fn combining(reducer: Reducer) -> BinaryOp {
    match reducer {
        Reducer::Sum => BinaryOp::Add,
        Reducer::Min => BinaryOp::Min,
        Reducer::Max => BinaryOp::Max,
    }
}

pub(crate) fn is_comparison(op: BinaryOp) -> bool {
    use BinaryOp::*;
    matches!(op, Lt | Le | Gt | Ge | Eq | Ne)
}

pub(crate) fn holds(op: BinaryOp, order: std::cmp::Ordering) -> bool {
    match op {
        BinaryOp::Lt => order.is_lt(),
        BinaryOp::Le => order.is_le(),
        BinaryOp::Gt => order.is_gt(),
        BinaryOp::Ge => order.is_ge(),
        BinaryOp::Eq => order.is_eq(),
        _ => order.is_ne(),
    }
}
