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
    valid: Validity,
}

/// Whether reads are inside their fixed axes, as two tests.
#[derive(Clone, Copy)]
struct Validity {
    /// Of the subscripts that follow from the cell's place, and so decide which box is computed.
    by_place: Id,
    /// Of those that read data. This one becomes part of an array's value, where every pass sees its reads.
    by_data: Id,
}

pub(crate) struct Lowering<'a> {
    program: &'a Program,
    dag: &'a mut Dag,
    pub formulas: Vec<Formula>,
    /// The user's name for each counter.
    pub counters: Vec<String>,
    pub measures: Option<Measures>,
    /// The current statement's open reductions.
    open: HashMap<usize, Id>,
    /// For each statement so far.
    validities: Vec<Validity>,
    is_in_subscript: bool,
    /// What temporaries are within a subscript, by their numbers.
    subscript_values: HashMap<usize, Id>,
}

impl<'a> Lowering<'a> {
    pub fn new(program: &'a Program, dag: &'a mut Dag) -> Self {
        Self {
            program,
            dag,
            formulas: Vec::new(),
            counters: Vec::new(),
            measures: None,
            open: HashMap::new(),
            validities: Vec::new(),
            is_in_subscript: false,
            subscript_values: HashMap::new(),
        }
    }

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
        let Lowered {
            mut value,
            valid: validity,
        } = self.expr(statement, &statement.value);
        self.validities.push(validity);
        let mut valid = validity.by_place;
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
        if let Some(array) = statement
            .array
            .filter(|_| self.dag.as_int(validity.by_data) != Some(1))
        {
            let kept = self.dag.read(
                self.dag.ty(value),
                Source::Array { array, age: 1 },
                at.clone(),
            );
            value = self.dag.select(validity.by_data, value, kept);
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
        let always = self.always();
        let (value, valid) = match &expr.kind {
            ExprKind::Int(value) => (self.dag.typed_int(expr.ty, *value), always),
            ExprKind::Float(value) => (self.dag.float(expr.ty, *value), always),
            ExprKind::Var(SourceVar::Index(axis)) => (self.dag.var(Var::Index(*axis)), always),
            ExprKind::Var(SourceVar::Given(array)) => {
                let source = Source::Array {
                    array: *array,
                    age: 0,
                };
                return self.read(statement, Type::I32, source, &[]);
            }
            ExprKind::Var(SourceVar::Size(size)) => (self.dag.var(Var::Symbol(*size)), always),
            ExprKind::Var(SourceVar::Step) => (self.dag.var(Var::Step), always),
            ExprKind::Var(SourceVar::Reduction(variable)) => (self.open[variable], always),
            ExprKind::Read(source, subscripts) => {
                return self.read(statement, expr.ty, *source, subscripts);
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
                    self.all(&[a.valid, b.valid]),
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
                    self.all(&[test.valid, yes.valid, no.valid])
                } else {
                    self.each_test(|this, part| {
                        this.dag.select(test.value, part(yes.valid), part(no.valid))
                    })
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
                    self.each_test(|this, part| this.for_all(counter, part(term.valid))),
                )
            }
        };
        Lowered { value, valid }
    }

    fn always(&mut self) -> Validity {
        self.each_test(|this, _| this.dag.int(1))
    }

    fn all(&mut self, each: &[Validity]) -> Validity {
        self.each_test(|this, part| {
            this.dag
                .all(&Vec::from_iter(each.iter().copied().map(part)))
        })
    }

    /// Makes both tests alike. `make` is told how to take the same test from other validities.
    fn each_test(&mut self, make: impl Fn(&mut Self, fn(Validity) -> Id) -> Id) -> Validity {
        Validity {
            by_place: make(self, |valid| valid.by_place),
            by_data: make(self, |valid| valid.by_data),
        }
    }

    fn read(
        &mut self,
        statement: &Statement,
        ty: Type,
        source: Source,
        subscripts: &[Expr],
    ) -> Lowered {
        let outer = std::mem::replace(&mut self.is_in_subscript, true);
        let at = Vec::from_iter(subscripts.iter().map(|x| self.expr(statement, x).value));
        self.is_in_subscript = outer;
        let rules = match source {
            Source::Temporary(number) => {
                return self.read_temporary(
                    ty,
                    number,
                    at,
                    subscripts.iter().any(Expr::reads_data),
                );
            }
            // Its subscripts have been proved inside, wherever the value counts.
            Source::Table(_) => vec![Boundary::Fixed; at.len()],
            Source::Array { array, .. } => {
                let rules = self.program.arrays[array].boundary.iter();
                Vec::from_iter(rules.map(|rule| if outer { rule.in_subscript() } else { *rule }))
            }
        };
        let mut safe = Vec::new();
        let [mut by_place, mut by_data, mut is_not_zero] = [const { Vec::new() }; 3];
        for (axis, extent) in self.extents(source).into_iter().enumerate() {
            safe.push(self.dag.edge_within(rules[axis], at[axis], extent));
            let inside = self.dag.below(at[axis], extent);
            match rules[axis] {
                _ if matches!(source, Source::Table(_)) => {}
                Boundary::Fixed if subscripts[axis].reads_data() => by_data.push(inside),
                Boundary::Fixed => by_place.push(inside),
                Boundary::Zero => is_not_zero.push(inside),
                Boundary::Periodic | Boundary::Clamp | Boundary::Mirror => {}
            }
        }
        let mut value = self.dag.read(ty, source, safe);
        if !is_not_zero.is_empty() {
            let (inside, zero) = (self.dag.all(&is_not_zero), self.dag.typed_int(ty, 0));
            value = self.dag.select(inside, value, zero);
        }
        let valid = Validity {
            by_place: self.dag.all(&by_place),
            by_data: self.dag.all(&by_data),
        };
        Lowered { value, valid }
    }

    fn read_temporary(
        &mut self,
        ty: Type,
        number: usize,
        at: Vec<Id>,
        reads_data: bool,
    ) -> Lowered {
        let at = Vec::from_iter(at.into_iter().map(|x| self.subscript(x)));
        let (own, always) = (self.validities[number], self.always());
        let can_fail = [own.by_place, own.by_data]
            .iter()
            .any(|test| self.dag.as_int(*test) != Some(1));
        if self.is_in_subscript && can_fail {
            // What is stored of it means nothing where its reads are outside.
            let value = self.subscript_value(number);
            return Lowered {
                value: self.dag.at(value, &at),
                valid: always,
            };
        }
        let mut valid = self.each_test(|this, part| this.dag.at(part(own), &at));
        if reads_data {
            valid = Validity {
                by_data: self.dag.all(&[valid.by_place, valid.by_data]),
                ..always
            };
        }
        Lowered {
            value: self.dag.read(ty, Source::Temporary(number), at),
            valid,
        }
    }

    /// A temporary's formula under the rules that hold within a subscript.
    fn subscript_value(&mut self, number: usize) -> Id {
        if let Some(known) = self.subscript_values.get(&number) {
            return *known;
        }
        let (statement, open) = (
            &self.program.statements[number],
            std::mem::take(&mut self.open),
        );
        let value = self.expr(statement, &statement.value).value;
        self.open = open;
        self.subscript_values.insert(number, value);
        value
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
