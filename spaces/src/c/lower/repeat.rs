//! C's loops.
//!
//! A loop is translated under a [`Plan`], which is a guess at what holds at the start of every round. If the
//! end of a round does not bear the guess out, the plan is weakened and the loop translated again.

use std::collections::BTreeMap;

use super::counting::{Count, Steps};
use super::jumps::{self, Label};
use super::plan::{Attempt, MOST_COPIES, Plan};
use super::state::State;
use super::{Frame, Translator};
use crate::c::syntax::{Loop, Node};
use crate::error::Result;
use crate::interval::Interval;
use crate::lowering::build::{self, int};
use crate::lowering::numbers::Number;
use crate::program::BinaryOp::{Add, FloorDiv, Mul, Sub};
use crate::program::loops::{self, Block, Stmt};
use crate::program::{Element, Expr, Source, Type};

impl Translator<'_> {
    pub(super) fn repeat(&mut self, source: &Loop) -> Result<()> {
        let mut plan = self.first_plan(source)?;
        let (before, written) = (self.flow.clone(), self.out.len());
        loop {
            let first_new = (self.locals.len(), self.variables.len());
            let mut round = None;
            let attempt = self.attempt(source, &plan, &mut round);
            let wishes = self
                .wishes
                .extract_if(.., |wish| Some(&wish.0) == round.as_ref());
            let period = wishes.fold(plan.period, |period, wish| {
                Some(period * wish.1)
                    .filter(|it| *it <= MOST_COPIES && period == plan.period)
                    .unwrap_or(period)
            });
            let after = std::mem::replace(&mut self.flow, before.clone());
            let block = self.out.split_off(written);
            if period > plan.period {
                (plan.period, self.split) = (period, None);
                continue;
            }
            let attempt = attempt?;
            if !self.finds_period(source, &mut plan, &attempt, &before)
                && !plan.revise(&before.state, &attempt, first_new, |it| self.can_count(it))
            {
                self.flow = after;
                self.out.extend(block);
                return Ok(());
            }
        }
    }

    /// `round` is told what counts the rounds, even if the translation fails.
    pub(super) fn attempt(
        &mut self,
        source: &Loop,
        plan: &Plan,
        round: &mut Option<Expr>,
    ) -> Result<Attempt> {
        let entry = self.flow.state.clone();
        let (mut starts, mut origins) = (BTreeMap::new(), BTreeMap::new());
        for &variable in plan.steps.keys() {
            starts.insert(variable, self.latest(variable));
        }
        for (&variable, start) in &starts {
            origins.insert(variable, self.steady(variable, start.clone()));
        }
        self.flow.state = plan.head(&entry);
        let count = plan
            .may_count
            .then(|| self.count(source, &plan.steps, &origins))
            .flatten();
        self.split = None;
        match count.filter(|it| plan.period == 1 || it.rounds.as_int().is_some()) {
            Some(count) => self.counted(
                source,
                plan,
                entry,
                &count,
                (&starts[&count.counter], &origins),
                round,
            ),
            None => self.uncounted(source, plan, &entry, &origins, round),
        }
    }

    /// A variable's value, as the expression that was just assigned to it where that can be.
    fn latest(&mut self, variable: usize) -> Expr {
        let (value, own) = (
            self.number_of(variable),
            Source::Temporary(self.variables[variable].local),
        );
        match self.out.last() {
            Some(Stmt::Store(store))
                if store.target == own
                    && !self.ranges().is_steady(&value)
                    && !build::reads(&store.value, &|it| it == own) =>
            {
                store.value.clone()
            }
            _ => value,
        }
    }

    /// The same value in a form that no store changes.
    fn steady(&mut self, variable: usize, value: Expr) -> Expr {
        if self.ranges().is_steady(&value) {
            return value;
        }
        let range = self.ranges().of(&value);
        let read = self.save(&format!("first_{}", self.variables[variable].name), value);
        self.bounds
            .steady
            .insert(Source::Temporary(self.locals.len() - 1), range);
        read
    }

    /// The value of a variable that steps, after so many of the user's rounds.
    fn stepped(
        &self,
        variable: usize,
        origin: &Expr,
        step: i64,
        rounds: Expr,
        may_wrap: bool,
    ) -> Expr {
        let (ranges, element) = (self.ranges(), self.variables[variable].element());
        let growth = ranges.exact(Mul, rounds, int(step));
        if element == Element::I32 && growth.ty == Type::I32 {
            let sum = ranges.operate(
                "+",
                Number::new(element, origin.clone()),
                Number::new(element, growth),
            );
            return sum.expect("integers can be added").expr;
        }
        match ranges.exact(Add, origin.clone(), growth) {
            sum if !may_wrap && element.promoted() == Type::I64 => sum,
            sum => ranges.convert(Number::new(Element::I64, sum), element).expr,
        }
    }

    /// One of the user's rounds. With `exit`, it also tests the condition.
    fn round(&mut self, source: &Loop, exit: Label, tests: bool) -> Result<()> {
        let test = |this: &mut Self, node: &Node| {
            let stops = build::not(this.condition(node)?);
            if tests {
                this.branch(stops, &|this| this.jump(exit), &|_| Ok(()))
            } else {
                Ok(())
            }
        };
        let clause = |this: &mut Self,
                      node: Option<&Node>,
                      act: &dyn Fn(&mut Self, &Node) -> Result<()>| match node
        {
            Some(node) if !this.flow.state.is_dead => this.for_each_base(&|this| act(this, node)),
            _ => Ok(()),
        };
        clause(
            self,
            source.condition.as_ref().filter(|_| !source.tests_last),
            &test,
        )?;
        self.leavable(|this, label| {
            let frame = Frame {
                on_break: Some(exit),
                on_continue: Some(label),
                ..this.frame.clone()
            };
            this.in_frame(frame, |this| this.statement(&source.body))
        })?;
        clause(self, source.step.as_ref(), &Self::effect)?;
        clause(
            self,
            source.condition.as_ref().filter(|_| source.tests_last),
            &test,
        )
    }

    /// The body of the loop that is written, with the label that ends the loop and what is known there.
    fn rounds_of(
        &mut self,
        source: &Loop,
        copies: usize,
        round: Option<Expr>,
        is_counted: bool,
        values: Vec<(usize, Expr)>,
    ) -> Result<(Block, Label, State)> {
        self.rounds.push(round);
        let result = self.inner_block(|this| {
            this.labelled(|this, exit| {
                for (variable, value) in values {
                    // The round before has stored the same. Only in a counted loop is it worth cutting that tie.
                    let (store, ()) = this.block(|this| {
                        this.set_number(variable, value);
                        Ok(())
                    })?;
                    this.out.extend(store.into_iter().filter(|_| is_counted));
                    this.flow
                        .state
                        .known
                        .entry(variable)
                        .and_modify(|known| known.moved = Some(0));
                }
                // The plan says nothing of the rounds inside a period, so their tests stay unless they are known to hold.
                (0..copies).try_for_each(|_| this.round(source, exit, !is_counted || copies > 1))
            })
        });
        self.rounds.pop();
        Ok(result?.1)
    }

    fn counted(
        &mut self,
        source: &Loop,
        plan: &Plan,
        entry: State,
        count: &Count,
        (start, origins): (&Expr, &BTreeMap<usize, Expr>),
        round: &mut Option<Expr>,
    ) -> Result<Attempt> {
        let (period, made) = (plan.period as i64, self.rounds_made(count));
        let whole = if period == 1 {
            made.clone()
        } else {
            self.ranges().floored(FloorDiv, made.clone(), int(period))
        };
        let mut attempt = Attempt {
            end: State::dead(),
            steps: plan.steps.clone(),
            miscounted: false,
            has_inner_loop: false,
        };
        let head = self.flow.state.clone();
        let mut after = entry.clone();
        let may_run = self.ranges().of(&whole).high > 0;
        if may_run {
            let own_end = count.end.clone().filter(|_| period == 1);
            let origin = &origins[&count.counter];
            let (from, end) = match &own_end {
                Some(end) => (build::typed(origin.clone(), Type::I32), end.clone()),
                None => (
                    int(0),
                    if period == 1 && count.rounds.ty == Type::I32 {
                        count.rounds.clone()
                    } else {
                        build::typed(whole.clone(), Type::I32)
                    },
                ),
            };
            let name = &self.variables[count.counter].name;
            let index = self.new_index(
                &if own_end.is_some() {
                    name.clone()
                } else {
                    format!("{name}_round")
                },
                &from,
                &end,
            );
            *round = Some(build::index(index));
            let passed = self.ranges().exact(
                Mul,
                self.ranges().exact(Sub, build::index(index), from.clone()),
                int(period),
            );
            let value = |(&variable, &step): (&usize, &i64)| match variable == count.counter {
                true if own_end.is_some() => (variable, build::index(index)),
                is_counter => (
                    variable,
                    self.stepped(
                        variable,
                        &origins[&variable],
                        step,
                        passed.clone(),
                        !is_counter,
                    ),
                ),
            };
            let values = plan.steps.iter().map(value).collect();
            let (body, ..) = self.rounds_of(source, plan.period, round.clone(), true, values)?;
            let written = loops::written(&body);
            attempt.has_inner_loop = loops::has_loops(&body);
            attempt.miscounted = jumps::has_jump(&body)
                || build::reads(&end, &|it| written.contains(&it))
                || count.needs_proof && !self.has_few_rounds(&body, index);
            attempt.end = std::mem::take(&mut self.flow.state);
            let start = if own_end.is_some() {
                build::typed(start.clone(), Type::I32)
            } else {
                from
            };
            self.out.push(Stmt::For {
                index,
                start,
                end,
                body,
            });
            let has_run = self.ranges().of(&whole).low > 0;
            for (variable, known) in &mut after.known {
                let Some(last) = attempt.end.known.get(variable) else {
                    continue;
                };
                let bases = &head.known[variable].bases;
                known
                    .bases
                    .clone_from(if has_run && last.bases.is_subset(bases) {
                        &last.bases
                    } else {
                        bases
                    });
                if last.moved != Some(0) {
                    known.moved = None;
                    known.value.take_if(|_| plan.varying.contains(variable));
                }
            }
        }
        self.flow.state = after;
        let passed = self.ranges().exact(Mul, whole, int(period));
        for (&variable, &step) in &plan.steps {
            self.set_number(
                variable,
                self.stepped(variable, &origins[&variable], step, passed.clone(), true),
            );
            let moved = || {
                entry
                    .known
                    .get(&variable)?
                    .moved?
                    .checked_add(passed.as_int()?.checked_mul(step)?)
            };
            self.flow
                .state
                .known
                .entry(variable)
                .and_modify(|known| known.moved = moved());
        }
        let left_over = made.as_int().map_or(0, |made| made % period);
        let (mut rest, ..) = self.labelled(|this, exit| {
            (0..left_over).try_for_each(|_| this.round(source, exit, true))
        })?;
        let written = loops::written(&rest);
        attempt.miscounted |=
            jumps::has_jump(&rest) || build::reads(&count.rounds, &|it| written.contains(&it));
        self.out.append(&mut rest);
        // The test that ends the loop may have an effect, as in `while (n--)`.
        if let Some(condition) = source.condition.as_ref().filter(|_| !attempt.miscounted) {
            let goes_on = self.condition(condition)?;
            attempt.miscounted = (period > 1 || !may_run) && goes_on.as_int() != Some(0);
        }
        Ok(attempt)
    }

    fn uncounted(
        &mut self,
        source: &Loop,
        plan: &Plan,
        entry: &State,
        origins: &BTreeMap<usize, Expr>,
        round: &mut Option<Expr>,
    ) -> Result<Attempt> {
        // An `int` that goes up from a constant is known to stay positive, and what it leaves when divided.
        let origin = |variable: &usize| {
            origins[variable]
                .as_int()
                .filter(|n| *n >= 0 && self.variables[*variable].element() == Element::I32)
        };
        let steps: Steps = plan
            .steps
            .iter()
            .filter(|(variable, step)| **step > 0 && origin(variable).is_some())
            .map(|(a, b)| (*a, *b))
            .collect();
        let most = steps
            .iter()
            .filter_map(|(variable, step)| {
                Some((i64::from(i32::MAX) - origin(variable)?) / (step * plan.period as i64))
            })
            .min();
        let counter = most.map(|most| {
            let local = self.local("round", Element::I32, Vec::new());
            self.bounds
                .steady
                .insert(Source::Temporary(local), Interval::new(0, most));
            self.emit(self.store_scalar(local, int(0)));
            local
        });
        *round = counter.map(|local| build::scalar(local, Element::I32));
        let passed = self.ranges().exact(
            Mul,
            round.clone().unwrap_or(int(0)),
            int(plan.period as i64),
        );
        let values = steps
            .iter()
            .map(|(&variable, &step)| {
                (
                    variable,
                    self.stepped(variable, &origins[&variable], step, passed.clone(), true),
                )
            })
            .collect();
        let fresh = self
            .flow
            .exits
            .iter()
            .map(|exit| (State::dead(), exit.1))
            .collect();
        let outer = std::mem::replace(&mut self.flow.exits, fresh);
        let result = self.rounds_of(source, plan.period, round.clone(), false, values);
        let inner = std::mem::replace(&mut self.flow.exits, outer);
        let (mut body, label, exit) = result?;
        let end = std::mem::replace(&mut self.flow.state, State::dead());
        if let Some(local) = counter.filter(|_| !end.is_dead) {
            body.push(self.store_scalar(
                local,
                build::binary(Add, build::scalar(local, Element::I32), int(1)),
            ));
        }
        // Growth counts from the start of a round, and now that of the loop round this one.
        let outside = |mut state: State| {
            for (variable, known) in &mut state.known {
                let is_still = end.is_dead
                    || end
                        .known
                        .get(variable)
                        .is_some_and(|it| it.moved == Some(0));
                let earlier = entry
                    .known
                    .get(variable)
                    .and_then(|it| it.moved)
                    .filter(|_| is_still);
                known.moved = known.moved.zip(earlier).and_then(|(a, b)| a.checked_add(b));
            }
            state
        };
        for ((state, count), (new, total)) in self.flow.exits.iter_mut().zip(inner) {
            state.merge(outside(new));
            *count = total;
        }
        self.flow.state = outside(exit);
        let has_inner_loop = loops::has_loops(&body);
        let mut block = self.structurer().repeat(body, label);
        self.out.append(&mut block);
        Ok(Attempt {
            end,
            steps,
            miscounted: false,
            has_inner_loop,
        })
    }
}
