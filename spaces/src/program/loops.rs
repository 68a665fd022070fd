//! Loop programs: what a front end makes of the user's own function.
//!
//! Calls are inlined, pointers resolved and sizes folded. `break`, `continue` and early returns have
//! become flags. Expressions are the formulas' own, with these meanings:
//!
//! - [`Var::Index`](super::Var::Index) counts in [`Loops::indices`]. No other variable occurs, and no reduction.
//! - [`Source::Array`], always of age 0, is the array as it stands. [`Source::Temporary`] counts in [`Loops::locals`].
//! - A read or a store has a subscript for each axis, or else a single one that counts cells in memory.
//! - There is no boundary rule. Of a selection, `and` and `or`, only the reads that are reached have to be inside.

use std::collections::BTreeSet;
use std::fmt;
use std::sync::Arc;

use super::{Element, Expr, Source};

/// Statements that run in order.
pub type Block = Vec<Stmt>;

/// The body of a function.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Loops {
    /// Each belongs to one [`Stmt::For`].
    pub indices: Vec<Index>,
    /// The function's own variables. None is read before it is assigned.
    pub locals: Vec<Local>,
    /// What it does.
    pub body: Block,
    /// What it was translated from.
    pub original: Original,
}

/// The variable of a counted loop, an `I32`.
#[derive(Clone, Debug, PartialEq)]
pub struct Index {
    /// The user's, which other loops may share.
    pub name: String,
    /// Where its loop starts.
    pub place: Place,
    /// Of a loop from 0 whose end is given at run time: how many rounds it makes when it is tuned.
    pub usual_rounds: Option<u64>,
}

/// A scalar or an array that lasts for one call.
#[derive(Clone, Debug, PartialEq)]
pub struct Local {
    /// The user's, which other locals may share.
    pub name: String,
    /// The type of each cell.
    pub element: Element,
    /// Empty for a scalar.
    pub shape: Vec<usize>,
}

/// One statement.
#[derive(Clone, Debug, PartialEq)]
#[allow(missing_docs)]
pub enum Stmt {
    /// Counts up by ones from `start` until before `end`, which are `I32` and computed once. A loop with
    /// another stride or direction counts its rounds from 0, and the user's variable follows from that.
    For {
        index: usize,
        start: Expr,
        end: Expr,
        body: Block,
    },
    /// Conditions are `I32` that are 0 or 1.
    While {
        condition: Expr,
        body: Block,
        place: Place,
    },
    If {
        condition: Expr,
        then: Block,
        otherwise: Block,
        place: Place,
    },
    Store(Store),
}

/// An assignment to one cell.
#[derive(Clone, Debug, PartialEq)]
pub struct Store {
    /// An array or a local.
    pub target: Source,
    /// Integers.
    pub at: Vec<Expr>,
    /// Of the target's promoted type. It ends in a cast where the target is narrower.
    pub value: Expr,
    /// Where the user wrote it.
    pub place: Place,
}

/// A place in the user's source.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Place {
    /// As messages name it.
    pub file: Arc<str>,
    /// From 1.
    pub line: usize,
    /// From 1.
    pub column: usize,
}

impl fmt::Display for Place {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}:{}:{}", self.file, self.line, self.column)
    }
}

/// The user's C, which is the reference and the baseline.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Original {
    /// A file that compiles alone: standard includes, and the functions below with all that they use,
    /// after the user's preprocessor. Everything that it defines is `static`.
    pub text: String,
    /// The function that was translated.
    pub entry: Signature,
    /// Those that `[inputs]` names.
    pub fillers: Vec<Signature>,
}

/// How one of the user's functions is called.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Signature {
    /// Its name in [`Original::text`].
    pub name: String,
    /// The C type of what it returns, without typedefs, and the array `result` that takes it.
    pub returns: Option<(String, usize)>,
    /// In order.
    pub parameters: Vec<Parameter>,
}

/// A parameter of one of the user's functions.
#[derive(Clone, Debug, PartialEq)]
pub struct Parameter {
    /// The user's.
    pub name: String,
    /// In C, with its name and without typedefs, such as `double u[n][n]`.
    pub declaration: String,
    /// What it is passed.
    pub binding: Binding,
}

/// What a parameter is passed.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Binding {
    /// A size or a constant, which is compiled in.
    Int(i64),
    /// A constant, which is compiled in.
    Float(f64),
    /// The only cell of this array, by value.
    Scalar(usize),
    /// The address of this array.
    Pointer(usize),
}

impl Stmt {
    /// The blocks directly inside it.
    pub fn blocks(&self) -> Vec<&Block> {
        match self {
            Self::For { body, .. } | Self::While { body, .. } => vec![body],
            Self::If {
                then, otherwise, ..
            } => vec![then, otherwise],
            Self::Store(_) => Vec::new(),
        }
    }

    /// The same, to change.
    pub fn blocks_mut(&mut self) -> Vec<&mut Block> {
        match self {
            Self::For { body, .. } | Self::While { body, .. } => vec![body],
            Self::If {
                then, otherwise, ..
            } => vec![then, otherwise],
            Self::Store(_) => Vec::new(),
        }
    }

    /// Its own expressions, without those of its blocks.
    pub fn expressions(&self) -> Vec<&Expr> {
        match self {
            Self::For { start, end, .. } => vec![start, end],
            Self::While { condition, .. } | Self::If { condition, .. } => vec![condition],
            Self::Store(store) => store.at.iter().chain([&store.value]).collect(),
        }
    }

    /// Visits it, and then every statement inside it.
    pub fn walk<'a>(&'a self, visit: &mut impl FnMut(&'a Self)) {
        visit(self);
        for inner in self.blocks().into_iter().flatten() {
            inner.walk(visit);
        }
    }
}

impl Loops {
    /// Visits every statement.
    pub fn walk<'a>(&'a self, mut visit: impl FnMut(&'a Stmt)) {
        for statement in &self.body {
            statement.walk(&mut visit);
        }
    }
}

/// Whether any statement in a block, at any depth, passes the test.
pub fn any(block: &[Stmt], test: &impl Fn(&Stmt) -> bool) -> bool {
    block
        .iter()
        .any(|it| test(it) || it.blocks().into_iter().any(|inner| any(inner, test)))
}

/// Whether a loop of either kind is in a block, at any depth.
pub fn has_loops(block: &[Stmt]) -> bool {
    any(block, &|it| {
        matches!(it, Stmt::For { .. } | Stmt::While { .. })
    })
}

/// All that a block stores to.
pub fn written(block: &[Stmt]) -> BTreeSet<Source> {
    let mut written = BTreeSet::new();
    for statement in block {
        statement.walk(&mut |it| {
            if let Stmt::Store(store) = it {
                written.insert(store.target);
            }
        });
    }
    written
}
