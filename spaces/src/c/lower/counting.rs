//! Finding how many rounds a loop makes.

use std::collections::BTreeMap;

use super::arithmetic::comparison;
use super::value::Value;
use super::{Symbol, Translator};
use crate::c::syntax::{Action, Form, Loop, Node};
use crate::c::types::{Type, common};
use crate::interval::Interval;
use crate::lowering::build::{self, int};
use crate::lowering::numbers::Number;
use crate::lowering::ranges::Linear;
use crate::program::BinaryOp::{self, Add, FloorDiv, Ge, Gt, Le, Lt, Max, Min, Ne, Sub};
use crate::program::Element::{I32, I64, U32, U64};
use crate::program::loops::{self, Stmt};
use crate::program::{Expr, ExprKind, Type as Width};

/// How much each variable grows in a round.
pub type Steps = BTreeMap<usize, i64>;

/// The rounds of a counted loop.
pub struct Count {
    pub counter: usize,
    /// The value that the counter stops before, if it goes up by ones within 32 bits.
    pub end: Option<Expr>,
    /// An `I32`, which may be below 0.
    pub rounds: Expr,
    /// Whether `rounds` is right only if it is below 2^31, which the body has to show.
    pub needs_proof: bool,
}

/// One test of the counter, which goes on while `counter + shift OP limit`.
struct Test {
    counter: usize,
    shift: i64,
    op: BinaryOp,
    /// In the type that they are compared in.
    limit: Number,
}

impl Translator<'_> {
    /// The variable that a name stands for.
    pub(super) fn named_variable(&self, node: &Node) -> Option<usize> {
        match self.in_scope(node.as_name()?)? {
            Symbol::Object(object) if matches!(object.to, Type::Number(_) | Type::Pointer(_)) => {
                object.variables().next()
            }
            _ => None,
        }
    }

    /// The value of an expression that has no effects.
    fn pure_value(&mut self, node: &Node) -> Option<Value> {
        let (value, is_pure) = self.peek(|this| this.value(node)).ok()?;
        is_pure.then_some(value)
    }

    /// A variable, and the constant number of cells or units that is added to it.
    fn shifted(
        &mut self,
        name: &Node,
        operator: &str,
        by: Result<i64, &Node>,
    ) -> Option<(usize, i64)> {
        let variable = self.named_variable(name).filter(|it| self.can_count(*it))?;
        let by = match by {
            Ok(by) => by,
            Err(node) => self
                .pure_value(node)
                .and_then(|it| self.as_integer(it).ok())?
                .as_int()?,
        };
        let stride = match &self.variables[variable].ty {
            Type::Pointer(to) => to.cells() as i64,
            _ => 1,
        };
        let by = by
            .checked_mul(stride)?
            .checked_mul(if operator == "-" { -1 } else { 1 })?;
        (by.unsigned_abs() <= i32::MAX as u64).then_some((variable, by))
    }

    /// A guess from the increments that every round seems to make.
    pub(super) fn likely_steps(&mut self, source: &Loop) -> Steps {
        let statements = match &source.body.action {
            Action::Block(statements) => &statements[..],
            _ => std::slice::from_ref(&source.body),
        };
        let evaluated = statements.iter().filter_map(|it| {
            if let Action::Evaluate(node) = &it.action {
                Some(node)
            } else {
                None
            }
        });
        let mut nodes = Vec::new();
        evaluated
            .chain(&source.condition)
            .chain(&source.step)
            .for_each(|it| it.walk(&mut |node| nodes.push(node)));
        let mut steps = Steps::new();
        for node in nodes {
            let step = match &node.form {
                Form::Increment { target, by, .. } => self.shifted(target, "+", Ok(*by)),
                Form::Assign(Some(operator @ ("+" | "-")), target, by) => {
                    self.shifted(target, operator, Err(by))
                }
                Form::Assign(None, target, sum)
                    if let Form::Binary(operator @ ("+" | "-"), a, by) = &sum.form
                        && a.as_name() == target.as_name() =>
                {
                    self.shifted(target, operator, Err(by))
                }
                _ => None,
            };
            step.into_iter()
                .for_each(|(variable, by)| *steps.entry(variable).or_default() += by);
        }
        steps.retain(|_, by| *by != 0 && by.unsigned_abs() <= i32::MAX as u64);
        steps
    }

    fn test(&mut self, node: &Node, steps: &Steps, may_increment: bool) -> Option<Test> {
        let sides = match &node.form {
            Form::Binary(operator, a, b) if let Some(op) = comparison(operator) => {
                vec![(&**a, op, Some(&**b)), (&**b, mirrored(op), Some(&**a))]
            }
            _ => vec![(node, Ne, None)],
        };
        sides.into_iter().find_map(|(side, op, limit)| {
            let (counter, shift) = match &side.form {
                Form::Increment {
                    target,
                    by,
                    is_postfix,
                } if may_increment => {
                    self.shifted(target, "+", Ok(if *is_postfix { 0 } else { *by }))
                }
                Form::Binary(operator @ ("+" | "-"), name, by) => {
                    self.shifted(name, operator, Err(by))
                }
                _ => self.shifted(side, "+", Ok(0)),
            }
            .filter(|it| steps.contains_key(&it.0))?;
            let limit = limit.map_or(Some(Value::Number(Number::int(0))), |it| {
                self.pure_value(it)
            })?;
            let limit = match limit {
                Value::Number(real)
                    if real.element.is_float() && self.variables[counter].element() == I32 =>
                {
                    Value::Number(Number::new(I32, self.ranges().as_int(&real)?))
                }
                limit => limit,
            };
            let limit = match (self.peek(|this| this.value(side)).ok()?.0, limit) {
                (Value::Number(side), Value::Number(limit))
                    if !limit.element.is_float()
                        && common(side.element, I32)
                            == common(self.variables[counter].element(), I32) =>
                {
                    self.ranges()
                        .convert(limit.clone(), common(side.element, limit.element))
                }
                (Value::Pointer(side), Value::Pointer(limit))
                    if side.bases.len() == 1 && side.bases == limit.bases =>
                {
                    Number::new(I64, self.flat(&limit))
                }
                _ => return None,
            };
            Some(Test {
                counter,
                shift,
                op,
                limit,
            })
        })
    }

    /// In a state in which nothing that the loop changes is known. `origins` has the first values of the variables that step.
    pub(super) fn count(
        &mut self,
        source: &Loop,
        steps: &Steps,
        origins: &BTreeMap<usize, Expr>,
    ) -> Option<Count> {
        let parts = source
            .condition
            .as_ref()
            .filter(|_| !source.tests_last)?
            .chained("&&");
        let tests: Vec<Test> = parts
            .iter()
            .map(|it| self.test(it, steps, parts.len() == 1))
            .collect::<Option<_>>()?;
        let counter = tests[0].counter;
        let mut counts = tests.iter().map(|test| {
            // A later test is made only if the earlier ones hold, so it may not read data.
            let is_apt = test.counter == counter
                && (tests.len() == 1 || test.op != Ne && self.ranges().is_steady(&test.limit.expr));
            self.count_by(test, steps[&counter], origins[&counter].clone())
                .filter(|it| is_apt && (tests.len() == 1 || !it.needs_proof))
        });
        let first = counts.next()??;
        counts.try_fold(first, |a, b| {
            let (b, least) = (b?, |a, b| self.ranges().extreme(Min, a, b));
            Some(Count {
                end: a.end.zip(b.end).map(|(a, b)| least(a, b)),
                rounds: least(a.rounds, b.rounds),
                ..a
            })
        })
    }

    fn count_by(&self, test: &Test, step: i64, origin: Expr) -> Option<Count> {
        let (
            ranges,
            Test {
                counter,
                shift,
                op,
                limit,
            },
        ) = (self.ranges(), test);
        let element = self.variables[*counter].element();
        // Overflow of these is undefined, so they are taken not to wrap.
        let is_signed = matches!(element, I32 | I64);
        let beyond = match (op, step > 0) {
            (Lt, true) | (Gt, false) | (Ne, _) => 0,
            (Le, true) => 1,
            (Ge, false) => -1,
            _ => return None,
        };
        let is_int = element == I32 && limit.element == I32;
        let end = match is_int && *shift == 0 {
            true => {
                ranges
                    .operate("+", limit.clone(), Number::int(beyond))?
                    .expr
            }
            false => ranges.exact(Add, limit.expr.clone(), int(beyond - shift)),
        };
        let (from, to) = (ranges.of(&origin), ranges.of(&limit.expr));
        let distance = if step > 0 {
            ranges.exact(Sub, end.clone(), origin.clone())
        } else {
            ranges.exact(Sub, origin.clone(), end.clone())
        };
        let is_plain = step == 1 && *op == Lt && *shift == 0 && element == limit.element;
        if !is_plain {
            // The values that the counter takes at the tests, with and without the shift.
            let last = i128::from(beyond - shift + step - step.signum());
            let (low, high) = if step > 0 {
                (from.low, from.high.max(to.high + last))
            } else {
                (from.low.min(to.low + last), from.high)
            };
            let taken = Interval::new(
                low + i128::from(*shift).min(0),
                high + i128::from(*shift).max(0),
            );
            let is_unsigned = |element| matches!(element, U32 | U64);
            let is_huge = to.magnitude() > i128::from(i64::MAX / 2)
                && (beyond - shift != 0 || step.abs() != 1);
            if !is_signed && !taken.fits(element)
                || (is_unsigned(element) || is_unsigned(limit.element))
                    && (taken.low < 0 || to.low < 0)
                || is_huge && !is_signed
            {
                return None;
            }
        }
        if *op == Ne {
            let is_whole = Linear::of(&distance).exactly_divided(step.abs()).is_some();
            if !is_whole
                || ranges.of(&distance).low < 0
                    && !(is_signed && matches!(limit.element, I32 | I64))
            {
                return None;
            }
        }
        let rounds = match step.abs() {
            1 => distance,
            stride => ranges.floored(
                FloorDiv,
                ranges.exact(Add, distance, int(stride - 1)),
                int(stride),
            ),
        };
        let is_exact = limit.element != U64 || from.low >= 0 && to.low >= 0;
        let fits = |expr: &Expr| is_exact && ranges.of(expr).fits(I32);
        let end = (step == 1 && fits(&origin) && fits(&end)).then(|| build::typed(end, Width::I32));
        if end.is_some() || fits(&rounds) {
            let rounds = if fits(&rounds) {
                build::typed(rounds, Width::I32)
            } else {
                rounds
            };
            return Some(Count {
                counter: *counter,
                end,
                rounds,
                needs_proof: false,
            });
        }
        let operator = match op {
            Lt => "<",
            Le => "<=",
            Gt => ">",
            Ge => ">=",
            _ => "!=",
        };
        let first = Number::new(limit.element, ranges.exact(Add, origin, int(*shift)));
        let begins = ranges.operate(operator, first, limit.clone())?.expr;
        let rounds = build::select(begins, build::typed(rounds, Width::I32), int(0));
        rounds.as_int().is_none().then_some(Count {
            counter: *counter,
            end: None,
            rounds,
            needs_proof: true,
        })
    }

    /// How many rounds were made.
    pub(super) fn rounds_made(&self, count: &Count) -> Expr {
        self.ranges().extreme(Max, count.rounds.clone(), int(0))
    }

    /// Whether every round takes another cell of an array that has fewer than 2^31.
    pub(super) fn has_few_rounds(&self, body: &[Stmt], index: usize) -> bool {
        let (index, written) = (build::index(index), loops::written(body));
        let moves = |source, at: &[Expr]| {
            let is_still = |atom: &Expr| {
                !atom
                    .variables()
                    .contains(&index.as_var().expect("it is an index"))
                    && !build::reads(atom, &|it| written.contains(&it))
            };
            let moves_along = |at: &Expr| {
                let terms = Linear::of(at).terms;
                terms
                    .iter()
                    .any(|it| it.0 == index && it.1.unsigned_abs() < 1 << 31)
                    && terms.iter().all(|it| it.0 == index || is_still(&it.0))
            };
            self.element_and_shape(source).1.iter().product::<usize>() <= i32::MAX as usize
                && at.iter().any(moves_along)
        };
        fn always_reads(expr: &Expr, test: &impl Fn(&Expr) -> bool) -> bool {
            let is_lazy = matches!(
                expr.kind,
                ExprKind::Select { .. } | ExprKind::Binary(BinaryOp::And | BinaryOp::Or, ..)
            );
            test(expr)
                || expr
                    .operands()
                    .take(if is_lazy { 1 } else { usize::MAX })
                    .any(|it| always_reads(it, test))
        }
        let is_moving_read =
            |expr: &Expr| matches!(&expr.kind, ExprKind::Read(source, at) if moves(*source, at));
        body.iter().any(|statement| {
            matches!(statement, Stmt::Store(store) if moves(store.target, &store.at))
                || statement
                    .expressions()
                    .into_iter()
                    .any(|it| always_reads(it, &is_moving_read))
        })
    }
}

fn mirrored(op: BinaryOp) -> BinaryOp {
    match op {
        Lt => Gt,
        Le => Ge,
        Gt => Lt,
        Ge => Le,
        other => other,
    }
}
