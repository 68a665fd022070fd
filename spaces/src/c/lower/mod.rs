//! From a function's syntax to a loop program, by running it on what is known before its data is.
//!
//! Every assignment becomes a store, and a variable whose value is known is never read. So the stores to
//! most integers and to all pointers are dead, and `tidy` removes them.

mod arithmetic;
mod calls;
mod counting;
mod declare;
mod expression;
mod initialise;
mod jumps;
mod library;
mod memory;
mod plan;
mod repeat;
mod signature;
mod state;
mod statement;
mod value;

use std::collections::{BTreeMap, BTreeSet};

pub use signature::translate;

use super::tokens::At;
use super::types::Type;
use super::unit::Unit;
use crate::error::Result;
use crate::interval::Interval;
use crate::lowering::{
    build,
    ranges::{Bounds, Ranges},
};
use crate::program::loops::{self, Block, Index, Local, Place, Stmt};
use crate::program::{Array, Element, Expr, Source, Table};
use crate::{Error, limits, names};
use jumps::{Label, Structurer};
use state::{Base, State};
use value::{Pointer, Value};

/// Expressions, statements and calls inside one another, through all inlined functions.
const DEEPEST: usize = 2 * limits::C_NESTING;
/// An operand with more operations than this is stored before it is used twice.
const LARGEST_REPEATED: usize = 48;

/// What a name stands for.
#[derive(Clone)]
enum Symbol {
    /// Its address.
    Object(Pointer),
    Constant(Value),
    Type(Type),
}

/// A number or a pointer whose value is followed.
struct Variable {
    name: String,
    ty: Type,
    /// Holds the number, or the pointer's offset.
    local: usize,
    /// Holds the number of a pointer's base.
    selector: usize,
}

/// The function that is being inlined.
#[derive(Clone, Default)]
struct Frame {
    /// Those before it are the callers'.
    first_scope: usize,
    result: Option<Pointer>,
    on_return: Option<Label>,
    on_break: Option<Label>,
    on_continue: Option<Label>,
}

/// What `malloc` gave, before a cast or an assignment gives it a type.
#[derive(Clone, Copy)]
struct Untyped {
    bytes: usize,
    /// How deep in blocks `calloc` was called.
    zeroed_at: Option<usize>,
}

/// All that a translation changes and that a second attempt must not see.
#[derive(Clone, Default)]
struct Flow {
    state: State,
    /// What is known at the jumps to each label, and how many there are.
    exits: Vec<(State, usize)>,
    untyped: BTreeMap<usize, Untyped>,
    /// The first access through a pointer that has no array.
    fault: Option<Error>,
}

struct Translator<'a> {
    unit: &'a Unit,
    arrays: Vec<Array>,
    tables: Vec<Table>,
    /// The C type of each table's entries.
    table_elements: BTreeMap<Source, Element>,
    locals: Vec<Local>,
    indices: Vec<Index>,
    bounds: Bounds,
    variables: Vec<Variable>,
    /// A base's number is its place here.
    bases: Vec<Base>,
    globals: BTreeMap<String, Symbol>,
    scopes: Vec<BTreeMap<String, Symbol>>,
    frame: Frame,
    calls: Vec<String>,
    flow: Flow,
    /// The block that is being written.
    out: Block,
    /// What counts the rounds of each loop round this place, if anything does.
    rounds: Vec<Option<Expr>>,
    /// Counts of rounds, each with a period by which its loop should be unrolled.
    wishes: Vec<(Expr, usize)>,
    /// The variables that were read before the round of their loop had assigned them.
    carried: BTreeSet<usize>,
    /// The pointers with several bases for which an enclosing statement would be translated once for each.
    claimed: BTreeSet<usize>,
    /// The one of those that the error in flight is about.
    split: Option<usize>,
    /// The statement or expression in hand.
    at: At,
    depth: usize,
    blocks: usize,
    work: usize,
}

impl<'a> Translator<'a> {
    fn new(unit: &'a Unit) -> Self {
        Self {
            unit,
            arrays: Vec::new(),
            tables: Vec::new(),
            table_elements: BTreeMap::new(),
            locals: Vec::new(),
            indices: Vec::new(),
            bounds: Bounds::default(),
            variables: Vec::new(),
            bases: Vec::new(),
            globals: BTreeMap::new(),
            scopes: Vec::new(),
            frame: Frame::default(),
            calls: Vec::new(),
            flow: Flow::default(),
            out: Block::new(),
            rounds: Vec::new(),
            wishes: Vec::new(),
            carried: BTreeSet::new(),
            claimed: BTreeSet::new(),
            split: None,
            at: 0,
            depth: 0,
            blocks: 0,
            work: 0,
        }
    }

    fn ranges(&self) -> Ranges<'_> {
        Ranges {
            bounds: &self.bounds,
            facts: &self.flow.state.facts,
        }
    }

    fn error(&self, message: impl Into<String>) -> Error {
        self.unit.tokens.error(self.at, message)
    }

    fn untranslatable(&self, what: &str) -> Error {
        self.error(format!("{what} cannot be translated"))
    }

    fn place(&self) -> Place {
        self.unit.tokens.place(self.at)
    }

    fn spend(&mut self, work: usize) -> Result<()> {
        self.work = self.work.saturating_add(work);
        match self.work > limits::C_WORK {
            true => Err(self.error(
                "the function is too large once its calls are inlined and its loops unrolled",
            )),
            false => Ok(()),
        }
    }

    /// Translates the construct that starts at a token, within the limits.
    fn enter<T>(&mut self, at: At, translate: impl FnOnce(&mut Self) -> Result<T>) -> Result<T> {
        let outer = std::mem::replace(&mut self.at, at);
        self.depth += 1;
        let result = match self.depth > DEEPEST {
            true => Err(self.error("this is nested too deeply, or is defined by itself")),
            false => self.spend(1).and_then(|()| translate(self)),
        };
        (self.at, self.depth) = (outer, self.depth - 1);
        result
    }

    fn emit(&mut self, statement: Stmt) {
        if !self.flow.state.is_dead {
            self.out.push(statement);
        }
    }

    /// Writes a block of its own.
    fn block<T>(&mut self, translate: impl FnOnce(&mut Self) -> Result<T>) -> Result<(Block, T)> {
        let outer = std::mem::take(&mut self.out);
        // Each path has its own copy of what is known.
        let result = self
            .spend(self.flow.state.known.len() / 8)
            .and_then(|()| translate(self));
        let block = std::mem::replace(&mut self.out, outer);
        Ok((block, result?))
    }

    /// The same for a block that a condition or a loop controls.
    fn inner_block<T>(
        &mut self,
        translate: impl FnOnce(&mut Self) -> Result<T>,
    ) -> Result<(Block, T)> {
        if self.blocks == limits::BLOCKS {
            return Err(self.too_deep());
        }
        self.blocks += 1;
        let result = self.block(translate);
        self.blocks -= 1;
        result
    }

    fn too_deep(&self) -> Error {
        self.error(crate::lowering::tidy::too_deep())
    }

    /// Gives the result of a translation, and whether it wrote no statement. Then undoes it.
    fn peek<T>(&mut self, translate: impl FnOnce(&mut Self) -> Result<T>) -> Result<(T, bool)> {
        let before = self.flow.clone();
        let result = self.block(translate);
        self.flow = before;
        result.map(|(block, value)| (value, block.is_empty()))
    }

    fn scope<T>(&mut self, translate: impl FnOnce(&mut Self) -> Result<T>) -> Result<T> {
        let first = self.variables.len();
        self.scopes.push(BTreeMap::new());
        let result = translate(self);
        self.scopes.pop();
        self.flow.state.known.split_off(&first);
        result
    }

    fn in_frame<T>(
        &mut self,
        frame: Frame,
        translate: impl FnOnce(&mut Self) -> Result<T>,
    ) -> Result<T> {
        let outer = std::mem::replace(&mut self.frame, frame);
        let result = translate(self);
        self.frame = outer;
        result
    }

    /// Translates something whose end can be jumped to. Gives its block, with the jumps still in it.
    fn labelled(
        &mut self,
        translate: impl FnOnce(&mut Self, Label) -> Result<()>,
    ) -> Result<(Block, Label, State)> {
        let label = self.flow.exits.len();
        self.flow.exits.push((State::dead(), 0));
        let result = self.block(|this| translate(this, label));
        let exit = self
            .flow
            .exits
            .drain(label..)
            .next()
            .map_or_else(State::dead, |it| it.0);
        Ok((result?.0, label, exit))
    }

    /// The same, written out without them.
    fn leavable(&mut self, translate: impl FnOnce(&mut Self, Label) -> Result<()>) -> Result<()> {
        let (block, label, exit) = self.labelled(translate)?;
        self.flow.state.merge(exit);
        let mut block = self.structurer().close(block, label, &[]);
        self.out.append(&mut block);
        Ok(())
    }

    fn structurer(&mut self) -> Structurer<'_> {
        Structurer {
            place: self.place(),
            locals: &mut self.locals,
        }
    }

    fn jump(&mut self, label: Label) -> Result<()> {
        self.emit(jumps::jump(label, self.place()));
        let (exit, count) = &mut self.flow.exits[label];
        exit.merge(std::mem::replace(&mut self.flow.state, State::dead()));
        *count += 1;
        // Each puts what follows it one block deeper.
        if *count > limits::BLOCKS {
            Err(self.too_deep())
        } else {
            Ok(())
        }
    }

    fn local(&mut self, name: &str, element: Element, shape: Vec<usize>) -> usize {
        self.locals.push(Local {
            name: names::identifier(name),
            element,
            shape,
        });
        self.bounds.cells.insert(
            Source::Temporary(self.locals.len() - 1),
            Interval::of_element(element),
        );
        self.locals.len() - 1
    }

    fn store_scalar(&self, local: usize, value: Expr) -> Stmt {
        build::store(
            Source::Temporary(local),
            Vec::new(),
            self.locals[local].element,
            value,
            self.place(),
        )
    }

    /// A statement that stores a value in a new scalar, and a read of that.
    fn saved(&mut self, name: &str, value: Expr) -> (Stmt, Expr) {
        let element = value.ty.element();
        let local = self.local(name, element, Vec::new());
        if !element.is_float() {
            self.bounds
                .cells
                .insert(Source::Temporary(local), self.ranges().of(&value));
        }
        (
            self.store_scalar(local, value),
            build::scalar(local, element),
        )
    }

    fn save(&mut self, name: &str, value: Expr) -> Expr {
        let (store, read) = self.saved(name, value);
        self.emit(store);
        read
    }

    /// The same value, in a form that may be used several times.
    fn repeatable(&mut self, value: Expr) -> Expr {
        if build::size(&value) > LARGEST_REPEATED {
            self.save("part", value)
        } else {
            value
        }
    }

    /// Guards a value, which was computed when `out` was this long, against what has been written since.
    fn keep(&mut self, value: &mut Value, length: usize) {
        let written = loops::written(&self.out[length..]);
        for expr in value.expressions() {
            if build::reads(expr, &|source| written.contains(&source)) {
                let (store, read) = self.saved("earlier", expr.clone());
                self.out.insert(length, store);
                *expr = read;
            }
        }
    }
}
