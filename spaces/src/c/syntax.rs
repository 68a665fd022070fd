//! C as it is written, before any name has a meaning.

use std::ops::Range;

use super::tokens::At;

/// An expression or an initialiser.
#[derive(Debug)]
pub struct Node {
    pub at: At,
    pub form: Form,
}

/// Operators are spelt as in C.
#[derive(Debug)]
pub enum Form {
    Name(String),
    /// A number or a character.
    Literal(String),
    /// `-`, `+`, `!`, `~`, `*` or `&`.
    Unary(&'static str, Box<Node>),
    /// With `&&`, `||` and the comma.
    Binary(&'static str, Box<Node>, Box<Node>),
    /// With the operator of a compound assignment.
    Assign(Option<&'static str>, Box<Node>, Box<Node>),
    /// `++` or `--`.
    Increment {
        target: Box<Node>,
        by: i64,
        is_postfix: bool,
    },
    Conditional(Box<Node>, Box<Node>, Box<Node>),
    /// Of a [`Form::List`], a compound literal.
    Cast(Box<Declaration>, Box<Node>),
    SizeOf(Box<Node>),
    SizeOfType(Box<Declaration>),
    Index(Box<Node>, Box<Node>),
    Member(Box<Node>, String),
    Call(String, Vec<Node>),
    /// `({ ... })`, which `assert` expands to.
    Block(Vec<Statement>),
    /// `{ ... }`, with the designators of each entry.
    List(Vec<(Vec<Designator>, Node)>),
    /// What it is, for the refusal that follows if it is ever reached.
    Untranslatable(&'static str),
}

#[derive(Debug)]
pub enum Designator {
    Index(Node),
    Member(String),
}

#[derive(Debug)]
pub struct Statement {
    pub at: At,
    pub action: Action,
}

#[derive(Debug)]
pub enum Action {
    Evaluate(Node),
    Declare(Declaration),
    Block(Vec<Statement>),
    If(Node, Box<Statement>, Option<Box<Statement>>),
    /// A `for` is a block of its first clause and one of these.
    Loop(Box<Loop>),
    Switch(Node, Vec<Case>),
    Break,
    Continue,
    Return(Option<Node>),
    Untranslatable(&'static str),
}

#[derive(Debug)]
pub struct Loop {
    pub condition: Option<Node>,
    pub body: Statement,
    pub step: Option<Node>,
    /// Whether it is a `do`.
    pub tests_last: bool,
}

#[derive(Debug)]
pub struct Case {
    /// `None` for `default`.
    pub value: Option<Node>,
    pub body: Vec<Statement>,
}

/// Also a parameter or the type in a cast, each of which has one declarator.
#[derive(Debug)]
pub struct Declaration {
    pub at: At,
    pub base: Specifier,
    pub is_const: bool,
    pub storage: Storage,
    pub declarators: Vec<Declarator>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Storage {
    Automatic,
    Static,
    Extern,
    Typedef,
}

#[derive(Debug)]
pub enum Specifier {
    /// Keywords, or the one name of a typedef.
    Words(Vec<String>),
    /// The tag, as in `struct point`, and the members.
    Struct(Option<String>, Option<Vec<Declaration>>),
    Enum(Option<String>, Option<Vec<(String, Option<Node>)>>),
    /// `typeof` of an expression.
    Of(Box<Node>),
    Untranslatable(&'static str),
}

#[derive(Debug)]
pub struct Declarator {
    pub at: At,
    /// Empty if it has none.
    pub name: String,
    /// Each makes a type of the one before, starting from the specifier.
    pub layers: Vec<Layer>,
    pub value: Option<Node>,
}

#[derive(Debug)]
pub enum Layer {
    Pointer,
    /// The extent, and its tokens.
    Array(Option<(Node, Range<At>)>),
    Function(Vec<Declaration>),
}

#[derive(Debug)]
pub struct Function {
    /// Has one declarator, whose last layer is a function.
    pub head: Declaration,
    pub body: Vec<Statement>,
}

impl Function {
    pub fn declarator(&self) -> &Declarator {
        &self.head.declarators[0]
    }

    pub fn parameters(&self) -> &[Declaration] {
        match self.declarator().layers.last() {
            Some(Layer::Function(parameters)) => parameters,
            _ => &[],
        }
    }
}

impl Node {
    /// Visits it, and then every expression inside it.
    pub fn walk<'a>(&'a self, visit: &mut dyn FnMut(&'a Self)) {
        visit(self);
        match &self.form {
            Form::Name(_) | Form::Literal(_) | Form::SizeOfType(_) | Form::Untranslatable(_) => {}
            Form::Unary(_, a)
            | Form::Increment { target: a, .. }
            | Form::Cast(_, a)
            | Form::SizeOf(a)
            | Form::Member(a, _) => a.walk(visit),
            Form::Binary(_, a, b) | Form::Assign(_, a, b) | Form::Index(a, b) => {
                [a, b].iter().for_each(|part| part.walk(visit));
            }
            Form::Conditional(a, b, c) => [a, b, c].iter().for_each(|part| part.walk(visit)),
            Form::Call(_, arguments) => arguments.iter().for_each(|part| part.walk(visit)),
            Form::Block(body) => body.iter().for_each(|inner| inner.walk(visit)),
            Form::List(entries) => entries.iter().for_each(|entry| entry.1.walk(visit)),
        }
    }

    pub fn as_name(&self) -> Option<&str> {
        match &self.form {
            Form::Name(name) => Some(name),
            _ => None,
        }
    }

    /// The operands of a chain of one operator, or else itself.
    pub fn chained(&self, operator: &str) -> Vec<&Self> {
        match &self.form {
            Form::Binary(op, a, b) if *op == operator => [a.chained(op), b.chained(op)].concat(),
            _ => vec![self],
        }
    }
}

impl Statement {
    /// Visits every expression inside it.
    pub fn walk<'a>(&'a self, visit: &mut dyn FnMut(&'a Node)) {
        match &self.action {
            Action::Evaluate(node) | Action::Return(Some(node)) => node.walk(visit),
            Action::Declare(declaration) => {
                let values = declaration.declarators.iter().flat_map(|it| &it.value);
                values.for_each(|value| value.walk(visit));
            }
            Action::Block(body) => body.iter().for_each(|inner| inner.walk(visit)),
            Action::If(condition, then, otherwise) => {
                condition.walk(visit);
                then.walk(visit);
                otherwise.iter().for_each(|inner| inner.walk(visit));
            }
            Action::Loop(inner) => inner.walk(visit),
            Action::Switch(selector, cases) => {
                selector.walk(visit);
                let bodies = cases.iter().flat_map(|case| &case.body);
                bodies.for_each(|inner| inner.walk(visit));
            }
            Action::Break | Action::Continue | Action::Return(None) | Action::Untranslatable(_) => {
            }
        }
    }
}

impl Loop {
    /// Visits every expression inside it.
    pub fn walk<'a>(&'a self, visit: &mut dyn FnMut(&'a Node)) {
        let clauses = self.condition.iter().chain(&self.step);
        clauses.for_each(|clause| clause.walk(visit));
        self.body.walk(visit);
    }
}
