//! One store as a formula for every cell of its target.

use spaces::affine::{Affine, Context, Operator, Reader, Symbol, System, Update};
use spaces::program::loops::{self, Stmt, Store};
use spaces::program::{BinaryOp, Expr, ExprKind, Reducer, Source, Statement, Type, UnaryOp, Var};

use super::{Lifter, View, distinct};
use crate::loops::nest::Nest;
use crate::loops::syntax::{self, Sum};

/// Operations in a temporary that may be written where it is read.
pub const LARGEST_INLINED: usize = 60;
/// The symbol of a cell's first subscript. No nest has one so large.
const CELL: Symbol = 1 << 40;

/// The loops around some statements.
pub struct Instance<'a> {
    pub indices: &'a [Symbol],
    pub domain: System,
    pub nest: Option<&'a Nest>,
}

/// A store's indices, in terms of the cell that it assigns.
struct Solution {
    /// Those that its subscripts decide.
    values: Vec<(Symbol, Affine)>,
    /// The others, outermost first, over which it has to be a reduction.
    reduced: Vec<Symbol>,
    /// When it assigns the cell, and for which values of those.
    domain: System,
}

pub fn size(expr: &Expr) -> usize {
    1 + expr.operands().map(size).sum::<usize>()
}

/// A formula without reductions, for the cell with these subscripts.
pub fn at_cell(value: &Expr, at: &[Expr]) -> Expr {
    syntax::rewritten(value, &mut |expr| match expr.as_var() {
        Some(Var::Index(axis)) => syntax::cast(at[axis].clone(), Type::I32),
        _ => expr,
    })
}

impl Solution {
    fn of(subscripts: Vec<Affine>, instance: &Instance) -> Option<Self> {
        let mut solution = Self {
            values: Vec::new(),
            reduced: instance.indices.to_vec(),
            domain: instance.domain.clone(),
        };
        for (axis, subscript) in subscripts.into_iter().enumerate() {
            subscript
                .symbols()
                .all(|symbol| instance.indices.contains(&symbol))
                .then_some(())?;
            let zero = solution.at(&subscript) - Affine::of(CELL + axis);
            match Vec::from_iter(solution.reduced.extract_if(.., |index| zero.has(*index)))[..] {
                [] => solution.domain.require_zero(zero),
                [index] => solution.values.push((index, zero.solved_for(index)?)),
                _ => return None,
            }
        }
        solution.domain = solution.domain.map(|one| solution.at(one));
        Some(solution)
    }

    fn at(&self, affine: &Affine) -> Affine {
        self.values
            .iter()
            .fold(affine.clone(), |affine, (index, value)| {
                affine.substituted(*index, value)
            })
    }

    fn expression(&self, affine: &Affine) -> Expr {
        let variable = |symbol: Symbol| match self.reduced.iter().position(|index| *index == symbol)
        {
            Some(place) => syntax::variable(Var::Reduction(place)),
            None => syntax::variable(Var::Index(symbol - CELL)),
        };
        Sum::from_affine(&self.at(affine), variable).to_expr(false)
    }

    /// The first value of a reduction's variable, and one past its last. `known` holds outside the reduction.
    fn limits(&self, place: usize, known: &System) -> Option<[Expr; 2]> {
        let index = self.reduced[place];
        let is_own = |one: &&Affine| {
            one.has(index)
                && !self.reduced[place + 1..]
                    .iter()
                    .any(|inner| one.has(*inner))
        };
        let own = System::default()
            .and(self.domain.constraints.iter().filter(is_own).cloned())
            .beyond(known);
        let side = |sign: i64, op: BinaryOp| {
            let bounds = own
                .constraints
                .iter()
                .filter(|one| one.coefficient(index).signum() == sign);
            let bounds = bounds
                .map(|one| Some(self.expression(&(one.solved_for(index)? + i64::from(sign < 0)))));
            bounds
                .collect::<Option<Vec<_>>>()?
                .into_iter()
                .reduce(|a, b| syntax::binary(op, a, b))
        };
        Some([side(1, BinaryOp::Max)?, side(-1, BinaryOp::Min)?])
    }
}

fn all(conditions: impl IntoIterator<Item = Expr>) -> Option<Expr> {
    conditions
        .into_iter()
        .reduce(|a, b| syntax::binary(BinaryOp::And, a, b))
}

impl Lifter<'_> {
    /// Statements without loops, which run under some `conditions`.
    pub(super) fn straight(
        &mut self,
        block: &[Stmt],
        instance: &Instance,
        conditions: &[Expr],
    ) -> Option<()> {
        block.iter().try_for_each(|statement| match statement {
            Stmt::Store(store) => self.store(store, instance, conditions),
            Stmt::If {
                condition,
                then,
                otherwise,
                ..
            } => {
                // Each store tests the condition again.
                let written = loops::written(std::slice::from_ref(statement));
                (syntax::sources_of(condition).is_disjoint(&written)).then_some(())?;
                let fails = Expr {
                    ty: Type::I32,
                    kind: ExprKind::Unary(UnaryOp::Not, condition.clone().into()),
                };
                self.straight(
                    then,
                    instance,
                    &[conditions, std::slice::from_ref(condition)].concat(),
                )?;
                self.straight(otherwise, instance, &[conditions, &[fails]].concat())
            }
            _ => None,
        })
    }

    /// The view of an access, and its subscripts there. A private local has one for each loop around it first.
    fn view(&self, source: Source, at: &[Expr], instance: &Instance) -> (View, Vec<Expr>) {
        let plane = self
            .planar
            .contains(&source)
            .then(|| Sum::of(&at[0]).constant as usize);
        let expansion = instance.nest.and_then(|nest| nest.locals.get(&source));
        let added = expansion
            .iter()
            .flat_map(|local| &local.indices)
            .map(|index| syntax::variable(Var::Index(index.0)));
        (
            View { source, plane },
            added
                .chain(at[usize::from(plane.is_some())..].iter().cloned())
                .collect(),
        )
    }

    /// What a cell holds so far. A private local that has not been assigned is never read, so anything will do.
    fn current(&mut self, view: View, at: Vec<Expr>, ty: Type) -> Expr {
        let kind = match self.latest.get(&view) {
            Some(statement) => ExprKind::Read(Source::Temporary(*statement), at),
            None if matches!(view.source, Source::Table(_)) => ExprKind::Read(view.source, at),
            None if !self.analysis.private.contains_key(&view.source) => ExprKind::Read(
                Source::Array {
                    array: self.array(view),
                    age: 0,
                },
                at,
            ),
            None if ty.is_float() => ExprKind::Float(0.0),
            None => ExprKind::Int(0),
        };
        Expr { ty, kind }
    }

    fn translate(&mut self, expr: &Expr, instance: &Instance, solution: &Solution) -> Option<Expr> {
        match &expr.kind {
            ExprKind::Var(Var::Index(index)) if instance.indices.contains(index) => {
                Some(solution.expression(&Affine::of(*index)))
            }
            ExprKind::Var(var) => {
                let steps = self.steps.filter(|steps| *var == Var::Index(steps.index))?;
                Some(
                    Sum {
                        terms: vec![(syntax::variable(Var::Step), 1)],
                        constant: steps.start,
                    }
                    .to_expr(false),
                )
            }
            ExprKind::Read(source, at) => {
                let (view, at) = self.view(*source, at, instance);
                // A temporary has no edge to hold such a subscript to, nor has a table.
                let is_unbounded =
                    self.latest.contains_key(&view) || matches!(source, Source::Table(_));
                (!is_unbounded || !at.iter().any(Expr::reads_data)).then_some(())?;
                let at = at
                    .iter()
                    .map(|subscript| self.translate(subscript, instance, solution));
                let at = at.collect::<Option<_>>()?;
                Some(self.current(view, at, expr.ty))
            }
            _ => {
                let operands = expr
                    .operands()
                    .map(|operand| self.translate(operand, instance, solution));
                let operands: Vec<Expr> = operands.collect::<Option<_>>()?;
                Some(expr.map(&mut |place, _| operands[place].clone()))
            }
        }
    }

    fn store(&mut self, store: &Store, instance: &Instance, conditions: &[Expr]) -> Option<()> {
        let (program, ty) = (&self.analysis.program, store.value.ty);
        let (view, at) = self.view(store.target, &store.at, instance);
        let mut reader = Reader::new(program, &|_| false);
        let subscripts = at
            .iter()
            .map(|subscript| reader.affine(subscript, &mut Context::default()));
        let solution = Solution::of(subscripts.collect::<Option<_>>()?, instance)?;
        let is_private = self.analysis.private.contains_key(&store.target);
        let mut cells = System::default();
        for (axis, extent) in self
            .shape(view)
            .into_iter()
            .enumerate()
            .filter(|_| !is_private)
        {
            cells = cells.and([
                Affine::of(CELL + axis),
                -Affine::of(CELL + axis) + (extent as i64 - 1),
            ]);
        }
        let is_outside = |one: &&Affine| !solution.reduced.iter().any(|index| one.has(*index));
        let reached = System::default().and(
            solution
                .domain
                .constraints
                .iter()
                .filter(is_outside)
                .cloned(),
        );
        let mut tests = reached.beyond(&cells).constraints;
        // Only the rounds that its loops have read a private local, unless a condition inside them says otherwise.
        let scope = instance
            .nest
            .and_then(|nest| nest.locals.get(&store.target))
            .map_or(0, |local| local.indices.len());
        tests.retain(|_| {
            !is_private
                || self.latest.contains_key(&view)
                    && (!store.at.is_empty()
                        || scope < instance.indices.len()
                        || !self.is_everywhere(instance, store.target))
        });
        let mut tests = Vec::from_iter(
            tests
                .iter()
                .map(|one| syntax::binary(BinaryOp::Ge, solution.expression(one), syntax::int(0))),
        );
        let conditions = conditions
            .iter()
            .map(|condition| self.translate(condition, instance, &solution));
        let condition = all(conditions.collect::<Option<Vec<_>>>()?);
        let here = || Vec::from_iter((0..at.len()).map(|axis| syntax::variable(Var::Index(axis))));
        let value = if solution.reduced.is_empty() {
            tests.extend(condition);
            self.translate(&store.value, instance, &solution)?
        } else {
            let Update {
                operator: Operator::Binary(op),
                term,
            } = Update::of(program, store)?
            else {
                return None;
            };
            let (mut term, old) = (
                self.translate(&term, instance, &solution)?,
                self.current(view, here(), ty),
            );
            let reducer = match (op, condition) {
                (BinaryOp::Add, Some(condition)) => {
                    term = syntax::select(condition, term, syntax::cast(syntax::int(0), ty));
                    Reducer::Sum
                }
                (BinaryOp::Add, None) => Reducer::Sum,
                (BinaryOp::Min, None) => Reducer::Min,
                (BinaryOp::Max, None) => Reducer::Max,
                _ => return None,
            };
            let factor = (reducer == Reducer::Sum)
                .then(|| take_factor(&mut term))
                .flatten();
            for variable in (0..solution.reduced.len()).rev() {
                let [start, end] = solution
                    .limits(variable, &reached.intersection(&cells))?
                    .map(Box::new);
                term = Expr {
                    ty,
                    kind: ExprKind::Reduce {
                        reducer,
                        variable,
                        start,
                        end,
                        term: term.into(),
                    },
                };
            }
            let term = factor.into_iter().fold(term, |sum, factor| {
                syntax::binary(BinaryOp::Mul, factor, sum)
            });
            let (element, combined) = (
                program.declaration(store.target).1,
                syntax::binary(op, old, term),
            );
            if element == ty.element() {
                combined
            } else {
                Expr {
                    ty,
                    kind: ExprKind::Cast(element, combined.into()),
                }
            }
        };
        let value = match all(tests) {
            Some(test) => syntax::select(test, value, self.current(view, here(), ty)),
            None => value,
        };
        let name = |index: &Symbol| spaces::identifier(&program.function().indices[*index].name);
        let axis = |axis: usize| {
            solution
                .values
                .iter()
                .find(|own| own.1.has(CELL + axis))
                .map_or(format!("axis{axis}"), |own| name(&own.0))
        };
        let indices = distinct((0..at.len()).map(axis), &[]);
        self.latest.insert(view, self.statements.len());
        self.statements.push(Statement {
            name: self.name(view),
            array: None,
            reductions: distinct(solution.reduced.iter().map(name), &indices),
            indices,
            value,
        });
        Some(())
    }

    /// Whether a private local's users all have the same loops and conditions as this one.
    fn is_everywhere(&self, instance: &Instance, local: Source) -> bool {
        let users = instance.nest.iter().flat_map(|nest| {
            nest.locals
                .get(&local)
                .into_iter()
                .flat_map(|local| &local.users)
                .map(|user| &nest.atoms[*user])
        });
        users.into_iter().all(|user| {
            instance
                .domain
                .constraints
                .iter()
                .all(|one| user.domain.constraints.contains(one))
        })
    }
}

/// Takes from a product of floats a factor that no term changes, such as the `alpha` of `alpha * a[i][k] * b[k][j]`.
fn take_factor(term: &mut Expr) -> Option<Expr> {
    let is_fixed = |factor: &Expr| factor.variables().is_empty();
    let (factor, rest) = match &mut term.kind {
        _ if !term.ty.is_float() => return None,
        ExprKind::Unary(UnaryOp::Neg, rest) => (
            Expr {
                ty: term.ty,
                kind: ExprKind::Float(-1.0),
            },
            rest,
        ),
        ExprKind::Binary(BinaryOp::Mul, a, b) => match (is_fixed(a), is_fixed(b)) {
            (true, _) => ((**a).clone(), b),
            (_, true) => ((**b).clone(), a),
            _ => return take_factor(a).or_else(|| take_factor(b)),
        },
        _ => return None,
    };
    *term = (**rest).clone();
    Some(factor)
}
