//! Branches and jumps.
//!
//! Each way to the end of a block, or out of it, is recorded as a [`Path`], and leaves a marker in the code. Where paths
//! meet, each variable that differs among them gets a carrier, and the markers become the stores that fill those.

use std::collections::BTreeMap;
use std::rc::Rc;

use super::Interpreter;
use super::carrier::{Carrier, Form, fill};
use super::scope::{Variable, Variables};
use super::value::Value;
use crate::error::Result;
use crate::lowering::build::{self, int};
use crate::lowering::ranges::Linear;
use crate::program::loops::{Block, Stmt};
use crate::program::{BinaryOp, Element, Expr, Source};
use crate::python::arrays::Code;
use crate::python::arrays::code::{Mark, UNNAMED};
use crate::python::source::Names;

/// The number of each is what [`Frame::jump`] holds on the way to its target.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Exit {
    /// It reaches the end of its block.
    Falls,
    Continue,
    Break,
    Return,
}

pub struct Path<'a> {
    pub exit: Exit,
    marker: usize,
    variables: Variables<'a>,
    facts: Vec<Linear>,
    /// What it gives or returns. One that has raised has [`Value::Unbound`].
    value: Value<'a>,
}

pub struct Frame<'a> {
    pub scope: usize,
    /// Those in the function's text. `None` in a module.
    pub names: Option<Rc<Names<'a>>>,
    pub jump: Source,
    /// Those that have not met yet.
    pub paths: Vec<Path<'a>>,
}

/// How many paths and statements there were before something was translated.
#[derive(Clone, Copy)]
pub struct Start {
    paths: usize,
    statements: usize,
}

/// Where some paths have met.
pub struct Meeting<'a> {
    pub value: Value<'a>,
    /// Of a path that fell through alone while others jumped: its marker, where what follows belongs, and its facts.
    alone: Option<(usize, Vec<Linear>)>,
}

/// What [`Interpreter::restore`] goes back to.
pub struct Saved<'a> {
    code: Mark,
    variables: Variables<'a>,
    paths: usize,
    changed_lists: usize,
}

impl<'a> Frame<'a> {
    pub fn new(code: &mut Code, scope: usize, names: Option<Rc<Names<'a>>>) -> Self {
        let jump = code.local("jump", Element::I32, Vec::new());
        Self {
            scope,
            names,
            jump,
            paths: Vec::new(),
        }
    }
}

impl<'a> Meeting<'a> {
    /// After a statement that has only one path.
    pub const PLAIN: Option<Self> = Some(Self {
        value: Value::None,
        alone: None,
    });
}

impl<'a> Interpreter<'a> {
    pub(super) fn variables(&mut self) -> &mut Variables<'a> {
        self.scopes.variables(self.frame.scope)
    }

    pub(super) fn start(&self) -> Start {
        Start {
            paths: self.frame.paths.len(),
            statements: self.code.block.len(),
        }
    }

    /// Whether some path has jumped since, and not yet arrived.
    pub(super) fn has_jumped(&self, start: Start) -> bool {
        self.frame.paths.len() > start.paths
    }

    pub(super) fn save(&mut self) -> Saved<'a> {
        Saved {
            code: self.code.mark(),
            variables: self.variables().clone(),
            paths: self.frame.paths.len(),
            changed_lists: self.changed_lists.len(),
        }
    }

    pub(super) fn restore(&mut self, saved: Saved<'a>) {
        self.code.undo(saved.code);
        *self.variables() = saved.variables;
        self.frame.paths.truncate(saved.paths);
        for (list, items) in self.changed_lists.drain(saved.changed_lists..).rev() {
            list.items.replace(items);
        }
    }

    /// Leaves nothing behind if it fails.
    pub(super) fn attempt<T>(
        &mut self,
        translate: impl FnOnce(&mut Self) -> Result<T>,
    ) -> Result<T> {
        let saved = self.save();
        translate(self).inspect_err(|_| self.restore(saved))
    }

    pub(super) fn set_jump(&mut self, exit: Exit) {
        let statement = self.code.assignment(self.frame.jump, int(exit as i64));
        self.code.block.push(statement);
    }

    pub(super) fn is_jump(&self, exit: Exit) -> Expr {
        build::binary(
            BinaryOp::Eq,
            self.code.read(self.frame.jump, Vec::new()),
            int(exit as i64),
        )
    }

    /// Ends the path that is being translated.
    pub(super) fn exit(&mut self, exit: Exit, value: Value<'a>) -> Result<()> {
        if exit != Exit::Falls {
            self.set_jump(exit);
        }
        let marker = self.next_number();
        let statement = self.code.assignment(self.marker, int(marker as i64));
        self.code.block.push(statement);
        let (variables, facts) = (self.variables().clone(), self.code.facts.clone());
        let work = variables.len() / 8;
        self.frame.paths.push(Path {
            exit,
            marker,
            variables,
            facts,
            value,
        });
        self.spend(work)
    }

    /// Translates what may not run, into a block of its own. If it surely raises, it does so at run time and then falls through.
    pub(super) fn region(
        &mut self,
        translate: impl FnOnce(&mut Self) -> Result<()>,
    ) -> Result<Block> {
        let (outer, region) = (self.code.enter(), self.next_number());
        let around = std::mem::replace(&mut self.region, region);
        let result = self.attempt(translate).or_else(|error| {
            let exception = error.exception().ok_or_else(|| error.clone())?;
            let place = self.user.place(error.offset().unwrap_or_default());
            let here = error
                .offset()
                .map(|_| std::mem::replace(&mut self.code.place, place));
            self.code.fault(int(0), exception, error.message());
            self.code.place = here.unwrap_or(self.code.place.clone());
            self.exit(Exit::Falls, Value::Unbound)
        });
        self.region = around;
        let block = self.code.leave(outer);
        result.map(|()| block)
    }

    /// Translates the side that a condition chooses, or both. Each has to end its paths.
    pub(super) fn fork(
        &mut self,
        condition: Expr,
        mut side: impl FnMut(&mut Self, bool) -> Result<()>,
    ) -> Result<()> {
        if let Some(holds) = condition.as_int() {
            return side(self, holds != 0);
        }
        let (before, mut blocks) = (self.variables().clone(), [Block::new(), Block::new()]);
        for (block, holds) in blocks.iter_mut().zip([true, false]) {
            self.variables().clone_from(&before);
            *block = self.region(|this| {
                this.code.assume(&condition, holds);
                side(this, holds)
            })?;
        }
        let [then, otherwise] = blocks;
        self.code.branch(condition, then, otherwise);
        Ok(())
    }

    /// Lets the paths since `start` that end in these ways meet. `None` if there are none.
    pub(super) fn join(&mut self, start: Start, exits: &[Exit]) -> Result<Option<Meeting<'a>>> {
        let paths = Vec::from_iter(
            self.frame
                .paths
                .extract_if(start.paths.., |it| exits.contains(&it.exit)),
        );
        let has_jumped = self.has_jumped(start);
        for exit in [Exit::Continue, Exit::Break]
            .into_iter()
            .filter(|exit| paths.iter().any(|it| it.exit == *exit))
        {
            let arrival = vec![self.code.assignment(self.frame.jump, int(0))];
            let condition = if has_jumped {
                self.is_jump(exit)
            } else {
                int(1)
            };
            self.code.branch(condition, arrival, Block::new());
        }
        let [path] = match <[Path; 1]>::try_from(paths) {
            Ok(alone) => alone,
            Err(paths) if paths.is_empty() => return Ok(None),
            Err(paths) => {
                let value = self.merge(start, &paths, !exits.contains(&Exit::Return))?;
                return Ok(Some(Meeting { value, alone: None }));
            }
        };
        *self.variables() = path.variables;
        let alone = (has_jumped && path.exit == Exit::Falls).then_some((path.marker, path.facts));
        if alone.is_none() {
            self.replace_markers(start, BTreeMap::from([(path.marker, Block::new())]));
        }
        Ok(Some(Meeting {
            value: path.value,
            alone,
        }))
    }

    /// Translates what follows a meeting, so that the paths that have jumped since `start` pass it by.
    pub(super) fn resume(
        &mut self,
        start: Start,
        meeting: Meeting<'a>,
        rest: impl FnOnce(&mut Self) -> Result<()>,
    ) -> Result<()> {
        if !self.has_jumped(start) {
            return rest(self);
        }
        self.depth += 1;
        let block = self.region(|this| {
            this.code.facts = meeting
                .alone
                .as_ref()
                .map_or(&this.code.facts, |it| &it.1)
                .clone();
            rest(this)
        });
        self.depth -= 1;
        match meeting.alone {
            Some((marker, _)) => self.replace_markers(start, BTreeMap::from([(marker, block?)])),
            None => self
                .code
                .branch(self.is_jump(Exit::Falls), block?, Block::new()),
        }
        Ok(())
    }

    /// Gives the paths' value, and with `has_variables` sets the variables too.
    fn merge(
        &mut self,
        start: Start,
        paths: &[Path<'a>],
        has_variables: bool,
    ) -> Result<Value<'a>> {
        let unbound = self.scopes.holding(Value::Unbound);
        let mut names = Vec::from_iter(
            paths
                .iter()
                .flat_map(|it| it.variables.keys().copied())
                .filter(|_| has_variables),
        );
        names.sort_unstable();
        names.dedup();
        let mut differing = vec![(
            UNNAMED,
            Vec::from_iter(paths.iter().map(|it| self.scopes.holding(it.value.clone()))),
        )];
        for name in names {
            let own = Vec::from_iter(
                paths
                    .iter()
                    .map(|it| it.variables.get(name).unwrap_or(&unbound).clone()),
            );
            match self.shared(&own) {
                Some(shared) => drop(self.variables().insert(name, shared)),
                None => differing.push((name, own)),
            }
        }
        let facts = self.code.facts.clone();
        let (mut blocks, mut values, mut forms) = (Vec::new(), Vec::new(), Vec::<Form>::new());
        for (number, path) in paths.iter().enumerate() {
            let outer = self.code.enter();
            self.code.facts.clone_from(&path.facts);
            let own = Vec::from_iter(
                differing
                    .iter()
                    .map(|it| self.scopes.value_of(&mut self.code, &it.1[number])),
            );
            blocks.push(self.code.leave(outer));
            values.push(own);
        }
        for place in 0..differing.len() {
            let is_shared = values.iter().all(|it| it[place].is_same(&values[0][place]));
            let mut each = Vec::new();
            for (path, own) in paths.iter().zip(&values) {
                self.code.facts.clone_from(&path.facts);
                let form = Form::Same(own[place].clone());
                each.push(if is_shared {
                    form
                } else {
                    form.opened(&self.code)
                });
            }
            self.code.facts.clone_from(&facts);
            forms.extend(each.into_iter().reduce(|a, b| a.join(b, &self.code)));
        }
        let carriers = differing
            .iter()
            .zip(&forms)
            .map(|(it, form)| Carrier::new(&mut self.code, it.0, form, true));
        let (carriers, mut copies) = (carriers.collect::<Result<Vec<_>>>()?, Vec::new());
        for ((path, block), own) in paths.iter().zip(&mut blocks).zip(values) {
            let (own, stores) = self.code.nested(|code| {
                code.facts.clone_from(&path.facts);
                fill(code, &Vec::from_iter(carriers.iter().zip(own)))
            });
            copies.push(own?);
            block.extend(stores);
        }
        self.code.aliases.copied(&copies);
        self.replace_markers(
            start,
            paths.iter().map(|it| it.marker).zip(blocks).collect(),
        );
        for ((name, own), carrier) in differing.iter().zip(&carriers).skip(1) {
            let value = carrier.load(&mut self.code);
            let variable = Variable {
                home: own[0].home.clone(),
                ..self.scopes.holding(value)
            };
            self.variables().insert(name, variable);
        }
        self.spend(differing.len() * paths.len())?;
        Ok(carriers[0].load(&mut self.code))
    }

    /// What a variable is after some paths, if it needs no carrier.
    fn shared(&mut self, each: &[Variable<'a>]) -> Option<Variable<'a>> {
        let first = &each[0];
        let is_like = |it: &Variable<'a>| {
            it.value
                .as_ref()
                .zip(first.value.as_ref())
                .is_some_and(|(a, b)| a.is_same(b))
        };
        let value = first.value.clone().filter(|_| each.iter().all(is_like));
        let is_home = each.iter().all(|it| it.is_home && it.home == first.home);
        let mut serial = first.serial;
        if each.iter().any(|it| it.serial != serial) {
            each.iter().for_each(|it| self.scopes.note_read(it));
            serial = self.scopes.holding(Value::Unbound).serial;
        }
        (value.is_some() || is_home).then(|| Variable {
            value,
            serial,
            home: first.home.clone(),
            is_home,
        })
    }

    fn replace_markers(&mut self, start: Start, mut blocks: BTreeMap<usize, Block>) {
        /// Markers are mostly at the end, so it looks there first.
        fn within(
            block: &mut Block,
            first: usize,
            marker: Source,
            blocks: &mut BTreeMap<usize, Block>,
        ) {
            for place in (first..block.len()).rev() {
                match &mut block[place] {
                    _ if blocks.is_empty() => return,
                    Stmt::Store(store) if store.target == marker => {
                        if let Some(own) = store
                            .value
                            .as_int()
                            .and_then(|it| blocks.remove(&(it as usize)))
                        {
                            block.splice(place..=place, own);
                        }
                    }
                    other => other
                        .blocks_mut()
                        .into_iter()
                        .for_each(|it| within(it, 0, marker, blocks)),
                }
            }
        }
        within(
            &mut self.code.block,
            start.statements,
            self.marker,
            &mut blocks,
        );
    }
}
