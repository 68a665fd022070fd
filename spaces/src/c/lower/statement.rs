//! C's statements, but for its loops.

use super::state::Base;
use super::value::Value;
use super::{Frame, Translator};
use crate::c::syntax::{Action, Case, Node, Statement};
use crate::c::types::{Type, promoted};
use crate::error::Result;
use crate::lowering::build::{self, int};
use crate::lowering::numbers::Number;
use crate::program::loops;
use crate::program::{BinaryOp, Element, Expr, Source};

/// Something that may be translated more than once.
pub type Part<'a, 'u> = &'a dyn Fn(&mut Translator<'u>) -> Result<()>;

impl<'u> Translator<'u> {
    pub(super) fn statements(&mut self, statements: &[Statement]) -> Result<()> {
        statements.iter().try_for_each(|it| self.statement(it))
    }

    pub(super) fn statement(&mut self, statement: &Statement) -> Result<()> {
        if self.flow.state.is_dead {
            return Ok(());
        }
        self.enter(statement.at, |this| match &statement.action {
            Action::Declare(declaration) => this.declare(declaration),
            Action::Block(body) => this.scope(|this| this.statements(body)),
            action => this.for_each_base(&|this| this.act(action)),
        })
    }

    fn act(&mut self, action: &Action) -> Result<()> {
        let jump = |this: &mut Self, label: Option<_>| match label {
            Some(label) => this.jump(label),
            None => Err(this.error("there is nothing here for this to leave")),
        };
        match action {
            Action::Evaluate(node) => self.effect(node),
            Action::If(condition, then, otherwise) => {
                let condition = self.condition(condition)?;
                self.branch(condition, &|this| this.statement(then), &|this| {
                    otherwise.as_ref().map_or(Ok(()), |it| this.statement(it))
                })
            }
            Action::Loop(source) => self.repeat(source),
            Action::Switch(selector, cases) => self.switch(selector, cases),
            Action::Break => jump(self, self.frame.on_break),
            Action::Continue => jump(self, self.frame.on_continue),
            Action::Return(value) => {
                match (value, self.frame.result.clone()) {
                    (Some(value), Some(result)) => self
                        .value(value)
                        .and_then(|it| self.assign(&result, it))
                        .map(drop)?,
                    (Some(value), None) => self.effect(value)?,
                    (None, _) => {}
                }
                jump(self, self.frame.on_return)
            }
            Action::Untranslatable(what @ "`goto`") => Err(self
                .untranslatable(what)
                .with_help("use `break`, `continue` or `return`")),
            Action::Untranslatable(what) => Err(self.untranslatable(what)),
            Action::Declare(_) | Action::Block(_) => unreachable!("`statement` translates these"),
        }
    }

    pub(super) fn branch(
        &mut self,
        condition: Expr,
        then: Part<'_, 'u>,
        otherwise: Part<'_, 'u>,
    ) -> Result<()> {
        if let Some(known) = condition.as_int() {
            return if known != 0 {
                then(self)
            } else {
                otherwise(self)
            };
        }
        if self.flow.state.is_dead {
            return Ok(());
        }
        let before = self.flow.state.clone();
        let (then, ()) = self.arm(&condition, true, then)?;
        let after = std::mem::replace(&mut self.flow.state, before);
        let (otherwise, ()) = self.arm(&condition, false, otherwise)?;
        let known = &self.flow.state.known;
        let parts_pointers = after.known.iter().any(|(variable, theirs)| {
            known.get(variable).is_some_and(|ours| {
                !ours.bases.is_empty()
                    && (&ours.bases, &ours.value) != (&theirs.bases, &theirs.value)
            })
        });
        if parts_pointers || loops::has_loops(&then) && loops::has_loops(&otherwise) {
            self.wish_for_residues(&condition, None);
        }
        self.out
            .push(build::branch(condition, then, otherwise, self.place()));
        self.flow.state.merge(after);
        Ok(())
    }

    /// Translates a statement. If it goes through a pointer that has several bases, translates it for each of them.
    pub(super) fn for_each_base(&mut self, translate: Part<'_, 'u>) -> Result<()> {
        let several =
            self.flow.state.known.iter().filter(|(variable, known)| {
                known.bases.len() > 1 && !self.claimed.contains(variable)
            });
        let claimed = Vec::from_iter(several.map(|it| *it.0));
        self.spend(self.flow.state.known.len() / 32)?;
        if claimed.is_empty() {
            return translate(self);
        }
        let (before, written) = (self.flow.clone(), self.out.len());
        self.claimed.extend(&claimed);
        self.split = None;
        let result = translate(self);
        self.claimed.retain(|it| !claimed.contains(it));
        let Some(variable) = self
            .split
            .take_if(|it| result.is_err() && claimed.contains(it))
        else {
            return result;
        };
        self.flow = before;
        self.out.truncate(written);
        let bases = Vec::from_iter(self.flow.state.known[&variable].bases.iter().copied());
        self.for_bases(variable, &bases, translate)
    }

    fn for_bases(
        &mut self,
        variable: usize,
        bases: &[Base],
        translate: Part<'_, 'u>,
    ) -> Result<()> {
        let first = |this: &mut Self| {
            if let Some(known) = this.flow.state.known.get_mut(&variable) {
                known.bases = [bases[0]].into();
            }
            let fault = this.flow.fault.clone();
            this.for_each_base(translate)?;
            // A path on which it is null, and is gone through, is one that no run takes.
            if bases[0] == Base::Null {
                this.flow.fault = fault;
            }
            Ok(())
        };
        if bases.len() == 1 {
            return first(self);
        }
        let selector = build::read(
            Source::Temporary(self.variables[variable].selector),
            Vec::new(),
            Element::I32,
        );
        let condition = build::binary(BinaryOp::Eq, selector, self.base_number(bases[0]));
        self.branch(condition, &first, &|this| {
            this.for_bases(variable, &bases[1..], translate)
        })
    }

    fn switch(&mut self, selector: &Node, cases: &[Case]) -> Result<()> {
        let selector = self.value(selector).and_then(|it| self.as_number(it))?;
        let element = promoted(selector.element);
        let selector = self
            .as_integer(Value::Number(selector))
            .map(|it| self.repeatable(it))?;
        // Cases with nothing between them share their statements.
        let mut entries: Vec<(Expr, usize)> = Vec::new();
        let mut default = cases.len();
        for (number, case) in cases.iter().enumerate() {
            let start = (number..cases.len())
                .find(|it| !cases[*it].body.is_empty())
                .unwrap_or(cases.len());
            let Some(value) = &case.value else {
                default = start;
                continue;
            };
            let value = Number::new(Element::I64, int(self.constant(value, "a `case`")?));
            let value = self.ranges().convert(value, element).expr;
            let matches = self.ranges().compare(BinaryOp::Eq, selector.clone(), value);
            let earlier = entries
                .pop_if(|it| it.1 == start && build::height(&it.0) < crate::limits::HEIGHT / 4);
            entries.push((build::or(earlier.map_or(int(0), |it| it.0), matches), start));
        }
        self.leavable(|this, label| {
            let frame = Frame {
                on_break: Some(label),
                ..this.frame.clone()
            };
            this.in_frame(frame, |this| this.choose_case(&entries, default, cases))
        })
    }

    fn choose_case(
        &mut self,
        entries: &[(Expr, usize)],
        default: usize,
        cases: &[Case],
    ) -> Result<()> {
        match entries.split_first() {
            None => self.run_cases(default, cases),
            Some(((matches, start), rest)) => self.enter(self.at, |this| {
                this.branch(
                    matches.clone(),
                    &|this| this.run_cases(*start, cases),
                    &|this| this.choose_case(rest, default, cases),
                )
            }),
        }
    }

    fn run_cases(&mut self, start: usize, cases: &[Case]) -> Result<()> {
        self.scope(|this| {
            // What an earlier case declares is in scope, without its value.
            for statement in cases[..start].iter().flat_map(|case| &case.body) {
                if let Action::Declare(declaration) = &statement.action {
                    this.declare_bare(declaration)?;
                }
            }
            cases[start..]
                .iter()
                .try_for_each(|case| this.statements(&case.body))
        })
    }

    /// Whether a variable is an integer or a pointer, which can count.
    pub(super) fn can_count(&self, variable: usize) -> bool {
        match &self.variables[variable].ty {
            Type::Number(scalar) => !scalar.element.is_float() && !scalar.is_bool(),
            _ => true,
        }
    }
}
