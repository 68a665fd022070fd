//! A `for` that becomes a counted loop: its range, and what is left of its variables after it.

use super::{Driver, FreeCount, Loop, Plan, Trial, is_unchanged};
use crate::error::Result;
use crate::interval::Interval;
use crate::lowering::build::{self, int, typed};
use crate::program::loops::{Block, Stmt};
use crate::program::walk::rewritten;
use crate::program::{BinaryOp, Expr, Type, Var};
use crate::python::arrays::simplify::simplified;
use crate::python::interpret::Interpreter;
use crate::python::interpret::flow::Exit;
use crate::python::interpret::scope::Variable;
use crate::python::interpret::value::Value;
use crate::{Error, limits};

/// The most rounds of a loop that is unrolled since it picks from a constant list, as one over a lattice's directions does.
const MOST_PICKING: i64 = 27;

/// How a `for` counts.
pub struct Rounds {
    pub index: usize,
    pub start: Expr,
    pub end: Expr,
    /// How many items it has.
    pub length: Expr,
    /// How many are left after its whole periods, if that is known.
    pub rest: Option<i64>,
    pub is_certain: bool,
    /// If its count is left to run time: which of the free counts that is, and its least value.
    pub free: Option<(usize, i64)>,
}

impl<'a> Interpreter<'a> {
    pub(super) fn count(
        &mut self,
        of: &Loop<'a>,
        first: i64,
        period: i64,
        plan: &Plan,
    ) -> Option<Rounds> {
        let Driver::For {
            target,
            items,
            length,
        } = &of.driver
        else {
            return None;
        };
        let whole = length.as_int().map(|length| (length - first) / period);
        let rest = length
            .as_int()
            .map(|length| (length - first) % period)
            .or((period == 1).then_some(0));
        let count = self.counts.iter().position(|it| it.range == of.range);
        let free = count.zip(whole).filter(|it| it.1 > 0 && !plan.is_fixed);
        let free =
            free.map(|(count, whole)| (count, self.counts[count].tuned - (whole - 1) * period));
        let mut length = length.clone();
        if let Some((count, least)) = free {
            let FreeCount { local, tuned, .. } = self.counts[count];
            self.code
                .bounds
                .steady
                .insert(local, Interval::new(least, limits::PYTHON_COUNT));
            length = self.code.add(
                &length,
                &self
                    .code
                    .subtract(&self.code.read(local, Vec::new()), &int(tuned)),
            );
        }
        // The index is the user's own where that goes up by ones.
        let offset = match items {
            Value::Range(range)
                if range.step.as_int() == Some(1) && period == 1 && free.is_none() =>
            {
                self.code.add(&range.start, &int(first))
            }
            _ => int(0),
        };
        let left = self.code.subtract(&length, &int(first));
        let whole_rounds = self
            .code
            .ranges()
            .floored(BinaryOp::FloorDiv, left, int(period));
        let [start, end] =
            [offset.clone(), self.code.add(&offset, &whole_rounds)].map(|it| typed(it, Type::I32));
        let name = target
            .as_name_expr()
            .map(|it| it.id.as_str())
            .filter(|it| *it != "_");
        let index = self.code.index(name.unwrap_or("round"), &start, &end);
        self.code.loops.indices[index].usual_rounds = free.and(whole).map(|it| it as u64);
        let is_certain = self.code.compare(BinaryOp::Lt, &start, &end).as_int() == Some(1);
        Some(Rounds {
            index,
            start,
            end,
            length,
            rest,
            is_certain,
            free,
        })
    }

    pub(super) fn finish_counted(
        &mut self,
        trial: Trial<'a, '_>,
        rounds: Rounds,
        body: Block,
    ) -> Result<()> {
        let Rounds {
            index,
            start,
            end,
            length,
            rest,
            ..
        } = rounds;
        if self.picking.contains(&index) && length.as_int().is_some_and(|it| it <= MOST_PICKING) {
            return Err(Error::new("this loop is better unrolled"));
        }
        let last = typed(self.code.subtract(&end, &int(1)), Type::I32);
        self.code.emit(Stmt::For {
            index,
            start,
            end,
            body,
        });
        let changed = trial.end.iter().flatten().filter(|it| {
            trial
                .head
                .get(it.0)
                .is_none_or(|head| !is_unchanged(head, it.1))
        });
        for (name, variable) in changed {
            let at_last = |expr: &Expr| match expr.variables().contains(&Var::Index(index)) {
                true => simplified(
                    &self.code,
                    &rewritten(expr, &mut |it| {
                        if it == build::index(index) {
                            last.clone()
                        } else {
                            it
                        }
                    }),
                ),
                false => expr.clone(),
            };
            let lost = || {
                Value::Broken(Error::new(format!(
                    "`{name}` is made in a loop, and cannot be used after it"
                )))
            };
            let value = variable
                .value
                .as_ref()
                .map(|it| it.rewritten(&at_last).unwrap_or_else(lost));
            let variable = match trial.is_certain {
                true => Variable {
                    value,
                    ..variable.clone()
                },
                false => self.scopes.holding(Value::Unbound),
            };
            self.variables().insert(name, variable);
        }
        self.carry_out(&trial.carriers);
        for left in (1..=rest.unwrap_or(0)).rev() {
            let start = self.start();
            self.body(trial.of, &self.code.subtract(&length, &int(left)))?;
            if self.join(start, &[Exit::Falls, Exit::Continue])?.is_none() || self.has_jumped(start)
            {
                return Err(Error::new(
                    "a loop that swaps arrays is left in its last round",
                ));
            }
        }
        self.exit(Exit::Falls, Value::bool(false))
    }
}
