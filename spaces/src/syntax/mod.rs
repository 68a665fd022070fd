//! The grammar that constraints, value lists, shapes and programs share: a subset of Python's.

mod canonical;
mod lexer;
mod parser;

pub use canonical::{Speller, literal};
pub use parser::{parse_assignments, parse_expression};

use crate::Value;
use crate::error::Span;
use crate::program::{BinaryOp, UnaryOp};

/// The functions of one number.
pub const UNARY_FUNCTIONS: [(&str, UnaryOp); 15] = [
    ("abs", UnaryOp::Abs),
    ("sqrt", UnaryOp::Sqrt),
    ("exp", UnaryOp::Exp),
    ("log", UnaryOp::Log),
    ("sin", UnaryOp::Sin),
    ("cos", UnaryOp::Cos),
    ("tan", UnaryOp::Tan),
    ("tanh", UnaryOp::Tanh),
    ("asin", UnaryOp::Asin),
    ("acos", UnaryOp::Acos),
    ("atan", UnaryOp::Atan),
    ("floor", UnaryOp::Floor),
    ("ceil", UnaryOp::Ceil),
    ("trunc", UnaryOp::Trunc),
    ("round", UnaryOp::Round),
];

/// The function of one number that has this name.
pub fn unary_function(name: &str) -> Option<UnaryOp> {
    UNARY_FUNCTIONS
        .iter()
        .find(|(known, _)| *known == name)
        .map(|(_, op)| *op)
}

/// The number that a name stands for, unless the user has given it another meaning.
pub fn named_number(name: &str) -> Option<f64> {
    match name {
        "inf" => Some(f64::INFINITY),
        "nan" => Some(f64::NAN),
        "pi" => Some(std::f64::consts::PI),
        _ => None,
    }
}

/// The text of a TOML string, and where each of its bytes stands in the file.
#[derive(Clone, Debug)]
pub struct Snippet {
    pub text: String,
    /// Pairs of an offset in `text` and the file's offset, ascending. An escape starts a new pair.
    anchors: Vec<(usize, usize)>,
}

impl Snippet {
    /// Text that is in no file.
    pub fn loose(text: &str) -> Self {
        Self {
            text: text.into(),
            anchors: vec![(0, 0)],
        }
    }

    /// The string `text`, which the file spells as `quoted`, starting at `start`.
    pub fn quoted(text: &str, quoted: &str, start: usize) -> Self {
        let opening = ["\"\"\"\n", "'''\n", "\"\"\"", "'''"]
            .iter()
            .find(|quotes| quoted.starts_with(**quotes));
        let (mut from, mut to) = (opening.map_or(1, |quotes| quotes.len()), 0);
        let mut anchors = vec![(to, start + from)];
        while quoted.starts_with('"')
            && let Some(plain) = quoted.get(from..).and_then(|rest| rest.find('\\'))
        {
            (from, to) = (from + plain + 1, to + plain);
            let escape = &quoted[from..];
            let decoded = text
                .get(to..)
                .and_then(|rest| rest.chars().next())
                .map_or(0, char::len_utf8);
            let (spelt, meant) = match escape.chars().next() {
                Some('x') => (3, decoded),
                Some('u') => (5, decoded),
                Some('U') => (9, decoded),
                Some(' ' | '\t' | '\n') => (escape.len() - escape.trim_ascii_start().len(), 0),
                _ => (1, decoded),
            };
            (from, to) = (from + spelt, to + meant);
            anchors.push((to, start + from));
        }
        Self {
            text: text.into(),
            anchors,
        }
    }

    /// The place in the file of a range of the text.
    pub fn span(&self, range: Span) -> Span {
        let place = |offset: usize| {
            let (in_text, in_file) =
                self.anchors[self.anchors.partition_point(|anchor| anchor.0 <= offset) - 1];
            in_file + offset - in_text
        };
        place(range.start)..place(range.end)
    }
}

/// An expression as written, and its place in the file.
#[derive(Clone, Debug)]
pub struct Node {
    pub span: Span,
    pub syntax: Syntax,
}

/// The forms of expression. Runs of operators are flat, so that only nesting makes a tree deep.
#[derive(Clone, Debug)]
pub enum Syntax {
    Literal(Value),
    Name(String),
    /// In square or round brackets.
    List(Vec<Node>),
    Subscript(Box<Node>, Vec<Node>),
    /// `-x` or `not x`.
    Unary(UnaryOp, Box<Node>),
    /// Operators of one precedence, applied from the left.
    Chain(Box<Node>, Vec<(BinaryOp, Node)>),
    Compare(Box<Node>, Vec<(Comparison, Node)>),
    Conditional {
        condition: Box<Node>,
        then: Box<Node>,
        otherwise: Box<Node>,
    },
    Call(Word, Vec<Node>),
    Comprehension(Box<Node>, Vec<Loop>),
}

/// A name and its place in the file.
#[derive(Clone, Debug)]
pub struct Word {
    pub span: Span,
    pub text: String,
}

/// One link of a comparison chain.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Comparison {
    Order(BinaryOp),
    In,
    NotIn,
}

/// `for variable in over if filter ...`.
#[derive(Clone, Debug)]
pub struct Loop {
    pub variable: Word,
    pub over: Node,
    pub filters: Vec<Node>,
}

/// One line of a program.
#[derive(Clone, Debug)]
pub struct Assignment {
    pub target: Word,
    pub indices: Vec<Word>,
    pub value: Node,
}

impl Node {
    /// The name, if that is all it is.
    pub fn as_word(&self) -> Option<Word> {
        match &self.syntax {
            Syntax::Name(name) => Some(Word {
                span: self.span.clone(),
                text: name.clone(),
            }),
            _ => None,
        }
    }
}
