//! Runs a function on what is known before its data is, and writes the statements that are left to do.

mod attribute;
mod builtins;
mod call;
mod carrier;
mod einsum;
pub mod entry;
mod expression;
mod flow;
mod module;
mod numpy;
mod repeat;
mod reshaping;
mod scope;
mod sequence;
mod statement;
mod value;

use std::collections::{BTreeMap, BTreeSet};
use std::rc::Rc;

use ruff_text_size::TextRange;

use super::arrays::Code;
use super::source::{Module, span};
use crate::error::Result;
use crate::program::{Element, Source};
use crate::{Error, limits};
use flow::Frame;
use scope::Scopes;
use value::{List, Value};

pub struct Interpreter<'a> {
    code: Code,
    user: &'a Module,
    scopes: Scopes<'a>,
    /// Of the innermost call.
    frame: Frame<'a>,
    /// What the library's paths have been found to name.
    library: BTreeMap<String, Value<'a>>,
    /// Numbers the innermost branch or loop that data decides. Outside all, it is 0.
    region: usize,
    /// Gives regions and markers their numbers.
    counter: usize,
    /// Stores to this stand where a path ends, until it is known what has to be copied there.
    marker: Source,
    /// Each list that was changed, with what it held before.
    changed_lists: Vec<(Rc<List<'a>>, Rc<[Value<'a>]>)>,
    /// While a loop is tried for whether it needs no code: how many statements had been written before.
    silent_since: Option<usize>,
    /// The indices that have picked from a constant list of integers.
    picking: BTreeSet<usize>,
    counts: Vec<repeat::FreeCount<'a>>,
    /// How many counted loops are around this place.
    counted: usize,
    depth: usize,
    work: usize,
}

impl<'a> Interpreter<'a> {
    fn new(user: &'a Module) -> Self {
        let mut code = Code::new(user.place(0));
        let marker = code.local("marker", Element::I32, Vec::new());
        let mut scopes = Scopes::default();
        let frame = Frame::new(&mut code, scopes.open(None, true, []), None);
        Self {
            code,
            user,
            scopes,
            frame,
            library: BTreeMap::new(),
            region: 0,
            counter: 0,
            marker,
            changed_lists: Vec::new(),
            silent_since: None,
            picking: BTreeSet::new(),
            counts: Vec::new(),
            counted: 0,
            depth: 0,
            work: 0,
        }
    }

    /// Whether the code that is running is the user's, and not the library's.
    fn is_in_user(&self) -> bool {
        self.scopes.is_users(self.frame.scope)
    }

    /// Translates a statement or an expression. What the library does for it has its place too.
    fn at<T>(
        &mut self,
        range: TextRange,
        translate: impl FnOnce(&mut Self) -> Result<T>,
    ) -> Result<T> {
        let span = self.is_in_user().then(|| span(range));
        let outer = span
            .as_ref()
            .map(|it| std::mem::replace(&mut self.code.place, self.user.place(it.start)));
        self.depth += 1;
        let result = self.spend(1).and_then(|()| translate(self));
        self.depth -= 1;
        if let Some(place) = outer {
            self.code.place = place;
        }
        result.map_err(|error| span.iter().fold(error, Error::or_at))
    }

    fn spend(&mut self, work: usize) -> Result<()> {
        self.work = self.work.saturating_add(work);
        if self.depth > limits::PYTHON_NESTING {
            return Err(Error::new(format!(
                "statements, expressions and calls are nested more than {} deep",
                limits::PYTHON_NESTING
            ))
            .with_help(
                "recursion has to end by the shapes and the constants, and not by the data",
            ));
        }
        match self.work <= limits::PYTHON_WORK {
            true => Ok(()),
            false => Err(Error::new(
                "the function is too large once its calls are inlined and its loops unrolled",
            )),
        }
    }

    fn next_number(&mut self) -> usize {
        self.counter += 1;
        self.counter
    }
}
