//! From the checked program's trees to the expression graph, with the boundary rule written out.

use std::collections::HashMap;

use spaces::program::Var as SourceVar;
use spaces::program::{
    BinaryOp, Boundary, Expr, ExprKind, Program, Reducer, Role, Source, Statement, Type,
};

use super::pipeline::Measures;
use crate::analysis::SymbolicBounds;
use crate::expr::{Dag, Id, Node, Region, Span, Var};
use crate::graph::Formula;

/// A constant reduction is written out if it is this short,
const SHORT_REDUCTION: i64 = 16;
/// and then reads no more cells than this. Beyond it, builds slow down and the code gains nothing.
const UNROLLED_READS: i64 = 170;

/// A value, and whether every read behind it is inside its array.
#[derive(Clone, Copy)]
struct Lowered {
    value: Id,
    valid: Id,
}

pub(crate) struct Lowering<'a> {
    pub program: &'a Program,
    pub dag: &'a mut Dag,
    pub formulas: Vec<Formula>,
    /// The user's name for each counter.
    pub counters: Vec<String>,
    /// The current statement's open reductions.
    pub open: HashMap<usize, Id>,
    pub measures: Option<Measures>,
}

impl Lowering<'_> {
    /// Lowers what follows from the sizes that are left to run time.
    pub fn measure(&mut self) {
        let Some(dynamic) = &self.program.dynamic else {
            return;
        };
        let any = &self.program.statements[0];
        let mut lower = |list: &Vec<Expr>| -> Vec<Id> {
            let lower = |expr| {
                let value = self.expr(any, expr).value;
                self.subscript(value)
            };
            list.iter().map(lower).collect()
        };
        self.measures = Some(Measures {
            shapes: dynamic.shapes.iter().map(&mut lower).collect(),
            step_limits: lower(&dynamic.step_limits),
            lengths: lower(&dynamic.lengths),
        });
    }

    fn extents(&mut self, source: Source) -> Vec<Id> {
        let shape = match (source, &self.measures) {
            (Source::Array { array, .. }, Some(measures)) => return measures.shapes[array].clone(),
            (Source::Array { array, .. }, None) => &self.program.arrays[array].shape,
            (Source::Table(table), _) => &self.program.tables[table].shape,
            (Source::Temporary(_), _) => return Vec::new(),
        };
        Vec::from_iter(shape.iter().map(|extent| self.dag.int(*extent as i64)))
    }

    pub fn statement(&mut self, number: usize, statement: &Statement) {
        let Lowered { value, mut valid } = self.expr(statement, &statement.value);
        let mut at = self.dag.indices(statement.indices.len());
        let target = statement
            .array
            .map_or(Source::Temporary(number), |array| Source::Array {
                array,
                age: 0,
            });
        let mut extents = self.extents(target);
        let role = statement.array.map(|array| self.program.arrays[array].role);
        if let Some(Role::Recording { time_axis }) = role {
            let (t, rows) = (self.dag.var(Var::Step), extents.remove(time_axis));
            let has_a_row = self.dag.below(t, rows);
            valid = self.dag.all(&[valid, has_a_row]);
            at.insert(time_axis, self.dag.edge_within(Boundary::Fixed, t, rows));
        }
        let longest =
            |extent: &Id| Span::axis(Region::of_sizes().range(self.dag, *extent).hi as usize);
        let domain: Option<Vec<Span>> = role.map(|_| extents.iter().map(longest).collect());
        let symbolic = role.and(self.measures.as_ref()).map(|_| {
            let corners = extents
                .iter()
                .map(|extent| self.dag.axis(*extent))
                .collect();
            SymbolicBounds::new(self.dag, corners)
        });
        self.formulas.push(Formula {
            name: statement.name.clone(),
            indices: statement.indices.clone(),
            statement: number,
            is_partial: false,
            target,
            at,
            value,
            valid,
            symbolic,
            computed: domain.clone(),
            domain: domain.unwrap_or_default(),
        });
    }

    fn expr(&mut self, statement: &Statement, expr: &Expr) -> Lowered {
        let always = self.dag.int(1);
        let (value, valid) = match &expr.kind {
            ExprKind::Int(value) => (self.dag.typed_int(expr.ty, *value), always),
            ExprKind::Float(value) => (self.dag.float(expr.ty, *value), always),
            ExprKind::Var(SourceVar::Index(axis)) => (self.dag.var(Var::Index(*axis)), always),
            ExprKind::Var(SourceVar::Given(array)) => {
                let source = Source::Array {
                    array: *array,
                    age: 0,
                };
                return self.read(Type::I32, source, Vec::new());
            }
            ExprKind::Var(SourceVar::Size(size)) => (self.dag.var(Var::Parameter(*size)), always),
            ExprKind::Var(SourceVar::Step) => (self.dag.var(Var::Step), always),
            ExprKind::Var(SourceVar::Reduction(variable)) => (self.open[variable], always),
            ExprKind::Read(source, subscripts) => {
                let at: Vec<Id> = subscripts
                    .iter()
                    .map(|x| self.expr(statement, x).value)
                    .collect();
                return self.read(expr.ty, *source, at);
            }
            ExprKind::Unary(op, x) => {
                let x = self.expr(statement, x);
                (self.dag.unary(*op, x.value), x.valid)
            }
            ExprKind::Cast(element, x) => {
                let x = self.expr(statement, x);
                (self.dag.cast(*element, expr.ty, x.value), x.valid)
            }
            ExprKind::Binary(op, a, b) => {
                let (a, b) = (self.expr(statement, a), self.expr(statement, b));
                (
                    self.dag.binary(*op, a.value, b.value),
                    self.dag.all(&[a.valid, b.valid]),
                )
            }
            ExprKind::Select {
                condition,
                then,
                otherwise,
            } => {
                let [test, yes, no] = [condition, then, otherwise].map(|x| self.expr(statement, x));
                // Decided on the text, as the language says: folding must not change which cells are computed.
                let valid = if condition.reads_data() {
                    self.dag.all(&[test.valid, yes.valid, no.valid])
                } else {
                    self.dag.select(test.value, yes.valid, no.valid)
                };
                (self.dag.select(test.value, yes.value, no.value), valid)
            }
            ExprKind::Reduce {
                reducer,
                variable,
                start,
                end,
                term,
            } => {
                let [start, end] = [start, end].map(|x| self.expr(statement, x).value);
                let [start, end] = [start, end].map(|x| self.subscript(x));
                let counter = self.dag.counter(self.counters.len(), start, end);
                self.counters.push(statement.reductions[*variable].clone());
                self.open.insert(*variable, counter);
                let term = self.expr(statement, term);
                (
                    self.reduce(*reducer, counter, term.value),
                    self.for_all(counter, term.valid),
                )
            }
        };
        Lowered { value, valid }
    }

    fn read(&mut self, ty: Type, source: Source, at: Vec<Id>) -> Lowered {
        let always = self.dag.int(1);
        let rule = match source {
            Source::Temporary(number) => {
                let at: Vec<Id> = at.into_iter().map(|x| self.subscript(x)).collect();
                let valid = self.dag.at(self.formulas[number].valid, &at);
                return Lowered {
                    value: self.dag.read(ty, source, at),
                    valid,
                };
            }
            Source::Table(_) => Boundary::Fixed,
            Source::Array { .. } => self.program.boundary,
        };
        let (mut safe, mut tests) = (Vec::new(), Vec::new());
        for (index, extent) in at.into_iter().zip(self.extents(source)) {
            safe.push(self.dag.edge_within(rule, index, extent));
            tests.push(self.dag.below(index, extent));
        }
        let (value, inside) = (self.dag.read(ty, source, safe), self.dag.all(&tests));
        match (source, rule) {
            (Source::Array { .. }, Boundary::Fixed) => Lowered {
                value,
                valid: inside,
            },
            (_, Boundary::Zero) => {
                let zero = self.dag.typed_int(ty, 0);
                Lowered {
                    value: self.dag.select(inside, value, zero),
                    valid: always,
                }
            }
            _ => Lowered {
                value,
                valid: always,
            },
        }
    }

    /// Loop variables are `I32`, so whatever stands in for one must be too.
    fn subscript(&mut self, id: Id) -> Id {
        self.dag.cast(Type::I32.element(), Type::I32, id)
    }

    fn reduce(&mut self, reducer: Reducer, counter: Id, term: Id) -> Id {
        let reads = self.dag.reads(&[term]).len() as i64;
        let innermost = self.dag.reductions(&[term]).is_empty();
        let short = self
            .short_range(counter)
            .filter(|range| innermost && range.len() as i64 * reads <= UNROLLED_READS);
        let Some(range) = short else {
            return self.dag.reduce(reducer, counter, term);
        };
        let identity = self.dag.identity(reducer, self.dag.ty(term));
        range.into_iter().fold(identity, |total, value| {
            let term = self.dag.replace(term, counter, value);
            self.dag.combine(reducer, total, term)
        })
    }

    /// Whether `valid` holds for every value of `counter`.
    fn for_all(&mut self, counter: Id, valid: Id) -> Id {
        let (number, start, end) = self.dag.counter_parts(counter);
        if let Some(range) = self.short_range(counter) {
            let each: Vec<Id> = range
                .into_iter()
                .map(|value| self.dag.replace(valid, counter, value))
                .collect();
            return self.dag.all(&each);
        }
        let last = self.dag.offset(end, -1);
        let mut tests = Vec::new();
        for test in self.dag.conjuncts(valid) {
            if self.is_monotone(test, Var::Counter(number)) {
                tests.extend([start, last].map(|value| self.dag.replace(test, counter, value)));
            } else {
                let least = self.dag.reduce(Reducer::Min, counter, test);
                tests.push(self.dag.binary_with(BinaryOp::Ne, least, 0));
            }
        }
        let (empty, holds) = (
            self.dag.binary(BinaryOp::Ge, start, end),
            self.dag.all(&tests),
        );
        self.dag.binary(BinaryOp::Or, empty, holds)
    }

    /// Whether `id` only rises or only falls with `var`, so that its ends speak for all between.
    fn is_monotone(&self, id: Id, var: Var) -> bool {
        let mut varying = self.dag.node(id).operands();
        varying.retain(|x| self.dag.depends(*x, var));
        match (self.dag.node(id), &varying[..]) {
            (_, []) => true,
            (Node::Linear { .. } | Node::Binary(BinaryOp::Ge | BinaryOp::Le, ..), [only]) => {
                self.is_monotone(*only, var)
            }
            (Node::Binary(BinaryOp::FloorDiv, x, _), [only]) => {
                x == only && self.is_monotone(*only, var)
            }
            _ => false,
        }
    }

    fn short_range(&mut self, counter: Id) -> Option<Vec<Id>> {
        let (_, start, end) = self.dag.counter_parts(counter);
        let trips = self.dag.binary(BinaryOp::Sub, end, start);
        let trips = self
            .dag
            .as_int(trips)
            .filter(|trips| *trips <= SHORT_REDUCTION)?;
        Some(
            (0..trips)
                .map(|trip| self.dag.offset(start, trip))
                .collect(),
        )
    }
}
