//! `for` and `while`.
//!
//! A loop's body is translated under a plan of what changes from round to round. If the translation shows that more
//! does, the plan grows and it is translated again. A loop that no plan suits is peeled, or else unrolled.

mod counted;

use std::collections::{BTreeMap, BTreeSet};

use ruff_python_ast as ast;
use ruff_text_size::TextRange;

use self::counted::Rounds;
use super::Interpreter;
use super::carrier::{Carrier, Form, fill};
use super::flow::{Exit, Meeting};
use super::scope::{Variable, Variables};
use super::sequence;
use super::value::Value;
use crate::Error;
use crate::error::Result;
use crate::interval::Interval;
use crate::lowering::build::{self, int};
use crate::program::loops::{Block, Stmt};
use crate::program::walk::statements;
use crate::program::{BinaryOp, Element, Expr, ExprKind, Source, Var};
use crate::python::arrays::code::NO_FAULT;

/// The most rounds of a loop that is unrolled, and of one that needs no code.
const MOST_UNROLLED: i64 = 64;
const MOST_SILENT: i64 = 4096;
/// The most arrays that take turns.
const LONGEST_PERIOD: i64 = 4;
const MOST_PLANS: usize = 8;

pub struct Loop<'a> {
    pub driver: Driver<'a>,
    pub body: &'a [ast::Stmt],
    pub range: TextRange,
}

pub enum Driver<'a> {
    /// `length` is an `I32`, and may be negative.
    For {
        target: &'a ast::Expr,
        items: Value<'a>,
        length: Expr,
    },
    While(&'a ast::Expr),
}

/// A parameter that only counts the rounds of one loop.
pub struct FreeCount<'a> {
    pub name: &'a str,
    pub range: TextRange,
    pub tuned: i64,
    /// Has its value at run time.
    pub local: Source,
    /// Once the loop has been written for any count: the least value, and the period.
    pub holds: Option<(i64, i64)>,
}

#[derive(Clone, Default)]
struct Plan<'a> {
    carried: BTreeMap<&'a str, Form<'a>>,
    /// How many of the user's rounds one round makes, less one. Then swapped arrays are back in their places.
    further_turns: i64,
    /// Whether it may end early, and so is a `while`.
    is_uncounted: bool,
    may_fault: bool,
    /// Whether its count is compiled in, though it need not be for the parameter's sake.
    is_fixed: bool,
    /// The constant arrays that it stores to.
    changed: BTreeSet<usize>,
    /// Whether the last translation has shown that it is too small.
    has_grown: bool,
}

/// One translation of a loop under a plan.
struct Trial<'a, 'l> {
    of: &'l Loop<'a>,
    plan: &'l mut Plan<'a>,
    period: i64,
    carriers: BTreeMap<&'a str, Carrier<'a>>,
    pace: Pace,
    /// Whether it surely makes a round, and ends only after a whole one.
    is_certain: bool,
    /// The variables at the start of a round, and at its end.
    head: Variables<'a>,
    end: Option<Variables<'a>>,
    /// That of the scopes at the start.
    clock: usize,
}

enum Pace {
    /// The place among the items of a round's first turn.
    Counted(Expr),
    /// A local that holds the next item's place, and how many there are.
    Stepped(Source, Expr),
    /// A local that a fault sets.
    Tested(Source),
}

impl<'a> Loop<'a> {
    fn constant_length(&self) -> Option<i64> {
        match &self.driver {
            Driver::For { length, .. } => length.as_int(),
            Driver::While(_) => None,
        }
    }
}

impl<'a> Interpreter<'a> {
    /// Each path out of the loop has for its value whether it took a `break`.
    pub(super) fn repeat(
        &mut self,
        of: &Loop<'a>,
        otherwise: &'a [ast::Stmt],
    ) -> Result<Option<Meeting<'a>>> {
        let start = self.start();
        self.rounds(of)?;
        let meeting = self.join(start, &[Exit::Falls, Exit::Break])?;
        let Some(meeting) = meeting else {
            return Ok(None);
        };
        if otherwise.is_empty() {
            return Ok(Some(meeting));
        }
        let has_broken = match &meeting.value {
            Value::Scalar(flag) => flag.value(),
            _ => int(1),
        };
        self.resume(start, meeting, |this| {
            this.fork(has_broken, |this, holds| {
                this.block(if holds { &[] } else { otherwise })
            })
        })?;
        self.join(start, &[Exit::Falls])
    }

    fn rounds(&mut self, of: &Loop<'a>) -> Result<()> {
        let length = of.constant_length();
        let is_written_out =
            matches!(&of.driver, Driver::For { items, .. } if sequence::is_written_out(items));
        if length.is_some_and(|it| it <= 1 || is_written_out && it <= MOST_UNROLLED) {
            return self.unrolled(of, 0, MOST_UNROLLED);
        }
        let is_free = self.counts.iter().any(|it| it.range == of.range);
        if length.is_none_or(|it| it <= MOST_SILENT) && !is_free {
            let outer = self.silent_since.replace(self.code.emitted);
            let emitted = self.code.emitted;
            let result = self.attempt(|this| this.unrolled(of, 0, MOST_SILENT));
            self.silent_since = outer;
            match result {
                Err(_) if outer.is_none() => self.code.emitted = emitted,
                result => return result,
            }
        }
        let Err(refusal) = self.attempt(|this| this.planned(of, 0)) else {
            return Ok(());
        };
        if self.attempt(|this| this.peeled(of)).is_ok() {
            return Ok(());
        }
        match length {
            Some(..=MOST_UNROLLED) => self.unrolled(of, 0, MOST_UNROLLED),
            None if self
                .attempt(|this| this.unrolled(of, 0, MOST_UNROLLED))
                .is_ok() =>
            {
                Ok(())
            }
            _ => Err(refusal),
        }
    }

    /// Whether the round of this number is made.
    fn goes_on(&mut self, of: &Loop<'a>, round: i64) -> Result<bool> {
        let condition = match &of.driver {
            Driver::For { length, .. } => self.code.compare(BinaryOp::Lt, &int(round), length),
            Driver::While(test) => self.condition(test)?,
        };
        condition
            .as_int()
            .map(|it| it != 0)
            .ok_or_else(|| Error::new("data decides how often this loop runs"))
    }

    /// One of the user's rounds, for the item at this place.
    fn body(&mut self, of: &Loop<'a>, place: &Expr) -> Result<()> {
        if let Driver::For { target, items, .. } = &of.driver {
            let item = sequence::item(self, items, place)?;
            self.assign(target, item)?;
        }
        self.block(of.body)
    }

    fn unrolled(&mut self, of: &Loop<'a>, first: i64, most: i64) -> Result<()> {
        for round in first..=most {
            if !self.goes_on(of, round)? {
                return self.exit(Exit::Falls, Value::bool(false));
            }
            let start = self.start();
            self.body(of, &int(round))?;
            let Some(meeting) = self.join(start, &[Exit::Falls, Exit::Continue])? else {
                return Ok(());
            };
            if self.has_jumped(start) {
                return self.resume(start, meeting, |this| this.unrolled(of, round + 1, most));
            }
        }
        Err(Error::new("this loop has too many rounds to unroll"))
    }

    /// The first round may differ from the rest in its types, and in which arrays its names hold.
    fn peeled(&mut self, of: &Loop<'a>) -> Result<()> {
        if !self.goes_on(of, 0)? {
            return self.exit(Exit::Falls, Value::bool(false));
        }
        let start = self.start();
        self.body(of, &int(0))?;
        match self.join(start, &[Exit::Falls, Exit::Continue])? {
            Some(meeting) => self.resume(start, meeting, |this| this.planned(of, 1)),
            None => Ok(()),
        }
    }

    /// All the rounds from the `first`, as a loop.
    fn planned(&mut self, of: &Loop<'a>, first: i64) -> Result<()> {
        let mut plan = Plan {
            is_uncounted: matches!(of.driver, Driver::While(_)),
            ..Plan::default()
        };
        for _ in 0..MOST_PLANS {
            let saved = self.save();
            plan.has_grown = false;
            self.trial(of, first, &mut plan)?;
            if !plan.has_grown {
                return Ok(());
            }
            self.restore(saved);
        }
        Err(
            Error::new("a variable's type or size keeps growing from round to round of this loop")
                .with_help("make an array of the final size before the loop, and fill it"),
        )
    }

    fn trial(&mut self, of: &Loop<'a>, first: i64, plan: &mut Plan<'a>) -> Result<()> {
        let known = std::mem::take(&mut self.code.known).constants.into_iter();
        self.code.known.constants = known.filter(|it| !plan.changed.contains(&it.0)).collect();
        let constants = Vec::from_iter(self.code.known.constants.keys().copied());
        let carriers = self.carry_in(plan)?;
        let period = plan.further_turns + 1;
        let rounds = self.count(of, first, period, plan);
        let mut trial = Trial {
            is_certain: rounds.as_ref().is_some_and(|it| it.is_certain) && !plan.is_uncounted,
            pace: self.pace(first, rounds.as_ref(), plan),
            head: Variables::new(),
            end: None,
            clock: self.scopes.clock,
            of,
            plan,
            period,
            carriers,
        };
        let (start, tests) = (self.start(), self.code.tests);
        let (clock, buffers) = (self.code.aliases.clock, self.code.buffers.len());
        let body = self.round(&mut trial)?;
        self.code.aliases.repeat(clock, buffers)?;
        let plan = &mut *trial.plan;
        for buffer in constants
            .into_iter()
            .filter(|it| !self.code.known.constants.contains_key(it))
        {
            plan.has_grown |= plan.changed.insert(buffer);
        }
        if matches!(trial.pace, Pace::Tested(_)) && self.code.tests > tests {
            plan.has_grown |= !std::mem::replace(&mut plan.may_fault, true);
        }
        if self.has_jumped(start) || rounds.as_ref().is_some_and(|it| it.rest.is_none()) {
            plan.has_grown |= !std::mem::replace(&mut plan.is_uncounted, true);
        }
        if let Some(Rounds {
            free: Some(_),
            index,
            ..
        }) = rounds
            && steers(&body, index)
        {
            (plan.has_grown, plan.is_fixed) = (true, true);
        }
        if plan.has_grown {
            return Ok(());
        }
        if let Some(Rounds {
            free: Some((count, least)),
            ..
        }) = rounds
        {
            self.counts[count].holds = Some((least, period));
        }
        match rounds.filter(|_| !plan.is_uncounted) {
            Some(rounds) => self.finish_counted(trial, rounds, body),
            None if !self.has_jumped(start) => Err(Error::new("this loop never ends")),
            None => {
                let (condition, place) = (self.is_jump(Exit::Falls), self.code.place.clone());
                self.code.emit(Stmt::While {
                    condition,
                    body,
                    place,
                });
                Ok(())
            }
        }
    }

    /// Gives the carried variables their carriers, filled with what they hold before the loop.
    fn carry_in(&mut self, plan: &mut Plan<'a>) -> Result<BTreeMap<&'a str, Carrier<'a>>> {
        let (mut carriers, mut values) = (BTreeMap::new(), Vec::new());
        for (name, form) in &plan.carried {
            let variable = self.variables()[name].clone();
            self.scopes.note_read(&variable);
            let carrier = match (form, &variable.home) {
                (Form::Scalar(typing, _), Some(home))
                    if variable.is_home && home.typing == *typing =>
                {
                    Carrier::Scalar(home.clone())
                }
                _ => {
                    values.push((name, self.scopes.value_of(&mut self.code, &variable)));
                    Carrier::new(&mut self.code, name, form, false)?
                }
            };
            carriers.insert(*name, carrier);
        }
        let pairs = Vec::from_iter(
            values
                .into_iter()
                .map(|(name, value)| (&carriers[name], value)),
        );
        let copies = fill(&mut self.code, &pairs)?;
        self.code.aliases.copied(&[copies]);
        Ok(carriers)
    }

    /// Has the carried variables hold what their carriers do.
    fn carry_out(&mut self, carriers: &BTreeMap<&'a str, Carrier<'a>>) {
        for (name, carrier) in carriers {
            let variable = match carrier {
                Carrier::Scalar(home) => self.scopes.at_home(home.clone()),
                _ => self.scopes.holding(carrier.load(&mut self.code)),
            };
            self.variables().insert(name, variable);
        }
    }

    fn pace(&mut self, first: i64, rounds: Option<&Rounds>, plan: &Plan) -> Pace {
        let code = &mut self.code;
        match rounds {
            Some(rounds) if !plan.is_uncounted => {
                let round = code.subtract(&build::index(rounds.index), &rounds.start);
                Pace::Counted(code.add(
                    &code.multiply(&round, &int(plan.further_turns + 1)),
                    &int(first),
                ))
            }
            Some(rounds) => {
                let next = code.local("round", Element::I32, Vec::new());
                code.bounds
                    .cells
                    .insert(next, Interval::new(first, i64::from(i32::MAX)));
                code.store(next, Vec::new(), int(first));
                Pace::Stepped(next, rounds.length.clone())
            }
            None => {
                // Reading the first fault inside a counted loop would order its rounds.
                let (stop, is_outermost) = (
                    code.local("fault", Element::I32, Vec::new()),
                    self.counted == 0,
                );
                let before = if is_outermost {
                    code.read(code.first_fault, Vec::new())
                } else {
                    int(NO_FAULT)
                };
                code.store(stop, Vec::new(), before);
                Pace::Tested(stop)
            }
        }
    }

    /// The loop's body.
    fn round(&mut self, trial: &mut Trial<'a, '_>) -> Result<Block> {
        let (before, stops, counted) = (
            self.variables().clone(),
            self.code.stops.len(),
            self.counted,
        );
        match trial.pace {
            Pace::Tested(stop) => self.code.stops.push(stop),
            Pace::Counted(_) => self.counted += 1,
            Pace::Stepped(..) => {}
        }
        let (paths, mut sure) = (self.frame.paths.len(), Ok(()));
        let body = self.region(|this| {
            this.carry_out(&trial.carriers);
            trial.head = this.variables().clone();
            this.set_jump(Exit::Falls);
            let result = this.turn(trial, 0);
            sure = result
                .clone()
                .or_else(|error| if trial.is_certain { Err(error) } else { Ok(()) });
            result
        });
        self.code.stops.truncate(stops);
        self.counted = counted;
        self.frame
            .paths
            .extract_if(paths.., |it| it.exit == Exit::Falls)
            .for_each(drop);
        *self.variables() = before;
        sure.and(body)
    }

    fn turn(&mut self, trial: &mut Trial<'a, '_>, turn: i64) -> Result<()> {
        if turn == trial.period {
            return self.go_round(trial);
        }
        let (start, code) = (self.start(), &mut self.code);
        let (condition, place) = match (&trial.pace, &trial.of.driver) {
            (Pace::Counted(place), _) => (int(1), code.add(place, &int(turn))),
            (Pace::Stepped(next, length), _) => {
                let place = code.steady(code.read(*next, Vec::new()));
                code.store(
                    *next,
                    Vec::new(),
                    build::binary(BinaryOp::Add, place.clone(), int(1)),
                );
                (code.compare(BinaryOp::Lt, &place, length), place)
            }
            (Pace::Tested(stop), Driver::While(test)) => {
                let (stop, mut condition) = (code.read(*stop, Vec::new()), self.condition(test)?);
                if trial.plan.may_fault || self.counted == 0 && self.code.tests > 0 {
                    let is_sound =
                        self.code
                            .steady(build::binary(BinaryOp::Eq, stop, int(NO_FAULT)));
                    condition = build::and(condition, is_sound);
                }
                (condition, int(0))
            }
            (Pace::Tested(_), _) => unreachable!("a `for` has a count"),
        };
        self.fork(condition, |this, holds| match holds {
            true => this.body(trial.of, &place),
            false => this.exit(Exit::Break, Value::bool(false)),
        })?;
        match self.join(start, &[Exit::Falls, Exit::Continue])? {
            Some(meeting) => self.resume(start, meeting, |this| this.turn(trial, turn + 1)),
            None => Ok(()),
        }
    }

    /// Fills the carriers for the next round, and notes what the plan lacks.
    fn go_round(&mut self, trial: &mut Trial<'a, '_>) -> Result<()> {
        let (end, mut values) = (self.variables().clone(), Vec::new());
        if let Some(period) =
            period(&trial.head, &end).filter(|_| trial.period == 1 && trial.carriers.is_empty())
        {
            (trial.plan.further_turns, trial.plan.has_grown) = (period - 1, true);
            return Ok(());
        }
        for (name, last) in &end {
            let Some(head) = trial.head.get(name) else {
                continue;
            };
            let carrier = trial.carriers.get(name);
            let is_home = matches!(carrier, Some(Carrier::Scalar(home)) if last.is_home && last.home.as_ref() == Some(home));
            if is_home
                || is_unchanged(head, last)
                || carrier.is_none() && !self.needs_carrier(trial, name, head, last)
            {
                continue;
            }
            let value = self.scopes.value_of(&mut self.code, last);
            let old = trial.plan.carried.get(name).cloned();
            let before = old
                .clone()
                .unwrap_or_else(|| match (&head.value, &head.home) {
                    (None, Some(home)) => Form::Scalar(home.typing, None),
                    (value, _) => Form::Same(value.clone().unwrap_or(Value::Unbound)),
                });
            let new = before.join(Form::Same(value.clone()), &self.code).widened();
            trial.plan.has_grown |= old.is_none_or(|old| !old.is_same(&new));
            trial.plan.carried.insert(name, new);
            values.extend(carrier.map(|carrier| (carrier, value)));
        }
        if !trial.plan.has_grown {
            let copies = fill(&mut self.code, &values)?;
            self.code.aliases.copied(&[copies]);
        }
        trial.end = Some(end);
        Ok(())
    }

    /// Of a variable that a round changes.
    fn needs_carrier(
        &self,
        trial: &Trial<'a, '_>,
        name: &str,
        head: &Variable<'a>,
        last: &Variable<'a>,
    ) -> bool {
        let is_outside =
            |it: &(&str, TextRange)| it.0 == name && !trial.of.range.contains_range(it.1);
        let is_used_outside = self
            .frame
            .names
            .as_ref()
            .is_none_or(|names| names.read.iter().any(is_outside));
        let mut lasts = |it: &Value| !matches!(it, Value::Array(it) if trial.carriers.values().any(|own| own.holds(it.buffer)));
        let stays = trial.is_certain && last.value.as_ref().is_none_or(|it| it.all(&mut lasts));
        self.scopes.is_read_since(head, trial.clock) || is_used_outside && !stays
    }
}

fn is_unchanged<'a>(head: &Variable<'a>, last: &Variable<'a>) -> bool {
    head.serial == last.serial
        || head
            .value
            .as_ref()
            .zip(last.value.as_ref())
            .is_some_and(|(a, b)| a.is_same(b))
}

/// After how many rounds the arrays that a round swaps are all back under their names.
fn period<'a>(head: &Variables<'a>, end: &Variables<'a>) -> Option<i64> {
    let array = |variables: &Variables<'a>, name: &str| match &variables.get(name)?.value {
        Some(Value::Array(array)) => Some(array.clone()),
        _ => None,
    };
    let moved = Vec::from_iter(
        head.keys()
            .filter_map(|name| array(head, name).zip(array(end, name)))
            .filter(|it| it.0 != it.1),
    );
    let cycle = |first: &_| {
        let mut arrays = std::iter::successors(Some(first), |now| {
            moved.iter().find(|it| it.0 == **now).map(|it| &it.1)
        });
        arrays
            .by_ref()
            .skip(1)
            .take(LONGEST_PERIOD as usize)
            .position(|it| it == first)
            .map(|it| it as i64 + 1)
    };
    let cycles = Vec::from_iter(moved.iter().filter_map(|it| cycle(&it.0)));
    (2..=LONGEST_PERIOD)
        .find(|period| !cycles.is_empty() && cycles.iter().all(|it| period % it == 0))
}

/// Whether an index decides where a block reads or stores, or how often it loops.
fn steers(block: &Block, index: usize) -> bool {
    let has_it = |expr: &Expr| expr.variables().contains(&Var::Index(index));
    statements(block).into_iter().any(|statement| {
        let mut found = match statement {
            Stmt::Store(store) => {
                store.at.iter().any(has_it) || !store.value.ty.is_float() && has_it(&store.value)
            }
            other => other.expressions().into_iter().any(has_it),
        };
        for expr in statement.expressions() {
            expr.walk(&mut |part| found |= matches!(part.kind, ExprKind::Read(..)) && has_it(part));
        }
        found
    })
}
