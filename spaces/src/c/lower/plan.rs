//! Guesses at what holds at the start of every round of a loop, and how they are revised.

use super::counting::Steps;
use super::memory::LONGEST_PERIOD;
use super::state::{Base, State};
use super::{Flow, Symbol, Translator};
use crate::c::syntax::{Form, Loop};
use crate::error::Result;
use crate::lowering::build::same;
use crate::program::Source;
use std::collections::{BTreeMap, BTreeSet};

/// The most copies of a loop's body.
pub const MOST_COPIES: usize = 6;

/// How often the guess about one variable may get stronger.
const SECOND_GUESSES: usize = 2;

#[derive(Clone)]
pub struct Plan {
    /// The others have at the start of each round the value that they had before the loop.
    pub varying: BTreeSet<usize>,
    /// Those of them that grow evenly.
    pub steps: Steps,
    /// What pointers may point into, besides what they did before the loop.
    bases: BTreeMap<usize, BTreeSet<Base>>,
    /// How many of the user's rounds make one.
    pub period: usize,
    pub may_count: bool,
    may_seek_period: bool,
    guesses: BTreeMap<usize, usize>,
}

/// What a translation under a plan found.
pub struct Attempt {
    /// At the end of a round.
    pub end: State,
    /// The steps that it relied on.
    pub steps: Steps,
    /// Whether it was taken as counted, and is not.
    pub miscounted: bool,
    pub has_inner_loop: bool,
}

impl Plan {
    /// What it takes to hold at the start of a round.
    pub(super) fn head(&self, entry: &State) -> State {
        let mut head = entry.clone();
        for (variable, known) in &mut head.known {
            known.moved = Some(0);
            known.value.take_if(|_| self.varying.contains(variable));
            known
                .bases
                .extend(self.bases.get(variable).into_iter().flatten());
        }
        head
    }

    /// Whether it has changed. The loop itself made the locals and the variables from `first_new` on.
    pub(super) fn revise(
        &mut self,
        entry: &State,
        attempt: &Attempt,
        first_new: (usize, usize),
        can_count: impl Fn(usize) -> bool,
    ) -> bool {
        let mut has_changed = false;
        for (&variable, first) in &entry.known {
            let Some(last) = attempt.end.known.get(&variable) else {
                continue;
            };
            let outlived = last.bases.iter().map(|base| match *base {
                Base::Cells(Source::Temporary(local)) if local >= first_new.0 => Base::Stale,
                Base::Variables { first, .. } if first >= first_new.1 => Base::Stale,
                base => base,
            });
            for base in outlived.filter(|base| !first.bases.contains(base)) {
                has_changed |= self.bases.entry(variable).or_default().insert(base);
            }
            let period = self.period as i64;
            let step = last
                .moved
                .filter(|it| it % period == 0 && it.unsigned_abs() <= i32::MAX as u64)
                .map(|it| it / period);
            let is_varying = self.varying.contains(&variable);
            let is_wrong = match (attempt.steps.get(&variable), &first.value) {
                (Some(relied_on), _) => step != Some(*relied_on),
                (None, Some(value)) if !is_varying => {
                    !last.value.as_ref().is_some_and(|it| same(it, value))
                }
                _ => false,
            };
            let is_weak = match step {
                Some(0) => is_varying && first.value.is_some(),
                Some(_) => can_count(variable) && !self.steps.contains_key(&variable),
                None => false,
            };
            let guesses = self.guesses.entry(variable).or_default();
            if is_wrong || is_weak && *guesses < SECOND_GUESSES {
                *guesses += 1;
                let step = step.filter(|step| {
                    *guesses <= SECOND_GUESSES && (*step == 0 || can_count(variable))
                });
                self.varying.insert(variable);
                self.steps.remove(&variable);
                match step {
                    Some(0) if is_varying => drop(self.varying.remove(&variable)),
                    Some(0) | None => {}
                    Some(step) => drop(self.steps.insert(variable, step)),
                }
                has_changed = true;
            }
        }
        if attempt.miscounted && !has_changed {
            (self.may_count, has_changed) = (false, true);
        }
        has_changed
    }
}

impl Translator<'_> {
    pub(super) fn first_plan(&mut self, source: &Loop) -> Result<Plan> {
        let (mut varying, mut size) = (BTreeSet::new(), 0);
        source.walk(&mut |node| {
            size += 1;
            let (Form::Assign(_, target, _)
            | Form::Increment { target, .. }
            | Form::Unary("&", target)) = &node.form
            else {
                return;
            };
            if let Some(Symbol::Object(object)) =
                target.as_name().and_then(|name| self.in_scope(name))
            {
                varying.extend(object.variables());
            }
        });
        self.spend(size / 16)?;
        Ok(Plan {
            steps: self.likely_steps(source),
            varying,
            bases: BTreeMap::new(),
            period: 1,
            may_count: true,
            may_seek_period: true,
            guesses: BTreeMap::new(),
        })
    }

    /// Looks for pointers that are swapped, and integers that take turns, and for the rounds after which they are back.
    pub(super) fn finds_period(
        &mut self,
        source: &Loop,
        plan: &mut Plan,
        attempt: &Attempt,
        before: &Flow,
    ) -> bool {
        let entry = &before.state.known;
        let takes_turns = |variable: &usize| {
            let (Some(first), Some(last)) = (entry.get(variable), attempt.end.known.get(variable))
            else {
                return false;
            };
            let is_swapped = first.bases.len() == 1 && last.bases != first.bases;
            let is_shuffled = attempt.has_inner_loop
                && last.value.is_none()
                && last.moved.is_none()
                && self.carried.contains(variable)
                && plan.varying.contains(variable);
            first.value.is_some() && self.can_count(*variable) && (is_swapped || is_shuffled)
        };
        let mut candidates: BTreeSet<usize> = entry.keys().copied().filter(takes_turns).collect();
        if candidates.is_empty() || !std::mem::take(&mut plan.may_seek_period) {
            return false;
        }
        let mut best: Option<(usize, BTreeSet<usize>)> = None;
        let mut trial = plan.clone();
        trial.varying.retain(|it| !candidates.contains(it));
        trial.steps.retain(|it, _| !candidates.contains(it));
        for period in (1..=LONGEST_PERIOD)
            .map(|times| times * plan.period)
            .filter(|it| *it <= MOST_COPIES)
        {
            trial.period = period;
            let Ok((Attempt { end, .. }, _)) =
                self.peek(|this| this.attempt(source, &trial, &mut None))
            else {
                break;
            };
            let last = |variable: &usize| {
                if end.is_dead {
                    entry.get(variable)
                } else {
                    end.known.get(variable)
                }
            };
            candidates.retain(|it| {
                last(it).is_some_and(|known| known.value.is_some() && known.bases.len() <= 1)
            });
            let is_back = |it: &usize| {
                last(it).is_some_and(|known| {
                    (&known.value, &known.bases) == (&entry[it].value, &entry[it].bases)
                })
            };
            let back: BTreeSet<usize> = candidates.iter().copied().filter(is_back).collect();
            let is_all = back == candidates;
            if back.len() > best.as_ref().map_or(0, |it| it.1.len()) {
                best = Some((period, back));
            }
            if is_all {
                break;
            }
        }
        self.split = None;
        let Some((period, back)) = best else {
            return false;
        };
        plan.period = period;
        plan.varying.retain(|it| !back.contains(it));
        plan.steps.retain(|it, _| !back.contains(it));
        true
    }
}
