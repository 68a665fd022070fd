//! Builds syntax trees from tokens, by precedence climbing.

use super::lexer::{Token, tokens};
use super::{Assignment, Comparison, Loop, Node, Snippet, Syntax, Word};
use crate::error::{Result, Span};
use crate::program::{BinaryOp, UnaryOp};
use crate::{Error, Value, limits};

/// How tightly an operator binds, loosest first.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Level {
    Conditional,
    Or,
    And,
    Not,
    Compare,
    BitOr,
    BitXor,
    BitAnd,
    Shift,
    Sum,
    Product,
    Sign,
    Power,
}

/// Parses text that is one expression, over any number of lines.
pub fn parse_expression(snippet: &Snippet) -> Result<Node> {
    let mut parser = Parser::new(snippet)?;
    parser.tokens.retain(|(token, _)| *token != Token::Newline);
    let node = parser.expression()?;
    match parser.peek() {
        Token::End => Ok(node),
        Token::Symbol("=") => Err(parser
            .expected("an operator")
            .with_help("write `==` to compare")),
        _ => Err(parser.expected("an operator or the end of the expression")),
    }
}

/// Parses a program's `code`.
pub fn parse_assignments(snippet: &Snippet) -> Result<Vec<Assignment>> {
    let mut parser = Parser::new(snippet)?;
    let mut assignments = Vec::new();
    loop {
        match parser.peek() {
            Token::End => return Ok(assignments),
            Token::Newline => parser.next += 1,
            _ if assignments.len() == limits::STATEMENTS => {
                let message = format!("a program has at most {} statements", limits::STATEMENTS);
                return Err(
                    Error::at(parser.span(), message).with_help("split it into several programs")
                );
            }
            _ => assignments.push(parser.assignment()?),
        }
    }
}

/// The operator, its level, and the level of its right operand.
fn binary_operator(token: &Token) -> Option<(BinaryOp, Level, Level)> {
    let Token::Symbol(symbol) = token else {
        return None;
    };
    Some(match *symbol {
        "or" => (BinaryOp::Or, Level::Or, Level::And),
        "and" => (BinaryOp::And, Level::And, Level::Not),
        "|" => (BinaryOp::BitOr, Level::BitOr, Level::BitXor),
        "^" => (BinaryOp::BitXor, Level::BitXor, Level::BitAnd),
        "&" => (BinaryOp::BitAnd, Level::BitAnd, Level::Shift),
        "<<" => (BinaryOp::Shl, Level::Shift, Level::Sum),
        ">>" => (BinaryOp::Shr, Level::Shift, Level::Sum),
        "+" => (BinaryOp::Add, Level::Sum, Level::Product),
        "-" => (BinaryOp::Sub, Level::Sum, Level::Product),
        "*" => (BinaryOp::Mul, Level::Product, Level::Sign),
        "/" => (BinaryOp::Div, Level::Product, Level::Sign),
        "//" => (BinaryOp::FloorDiv, Level::Product, Level::Sign),
        "%" => (BinaryOp::Mod, Level::Product, Level::Sign),
        "**" => (BinaryOp::Pow, Level::Power, Level::Sign),
        _ => return None,
    })
}

struct Parser {
    tokens: Vec<(Token, Span)>,
    next: usize,
    depth: usize,
}

impl Parser {
    fn new(snippet: &Snippet) -> Result<Self> {
        Ok(Self {
            tokens: tokens(snippet)?,
            next: 0,
            depth: 0,
        })
    }

    fn peek(&self) -> &Token {
        &self.tokens[self.next].0
    }

    fn span(&self) -> &Span {
        &self.tokens[self.next].1
    }

    fn take(&mut self, symbol: &'static str) -> bool {
        let found = *self.peek() == Token::Symbol(symbol);
        self.next += usize::from(found);
        found
    }

    fn expected(&self, wanted: &str) -> Error {
        let found = match self.peek() {
            Token::Name(name) => format!("`{name}`"),
            Token::Literal(value) => format!("`{value}`"),
            Token::Symbol(symbol) => format!("`{symbol}`"),
            Token::Newline => "the end of the line".into(),
            Token::End => "the end of the text".into(),
        };
        let error = Error::at(self.span(), format!("expected {wanted}, found {found}"));
        match self.peek() {
            Token::Newline => {
                error.with_help("an expression continues on the next line only inside parentheses")
            }
            Token::Symbol(":") => error.with_help(
                "there are no slices or blocks: name an index for each axis, as in `a[i, j]`",
            ),
            _ => error,
        }
    }

    /// A node that reaches from `start` to the last token taken.
    fn node(&self, start: usize, syntax: Syntax) -> Node {
        Node {
            span: start..self.tokens[self.next - 1].1.end,
            syntax,
        }
    }

    fn word(&mut self, wanted: &str) -> Result<Word> {
        let Token::Name(text) = self.peek() else {
            return Err(self.expected(wanted));
        };
        let word = Word {
            span: self.span().clone(),
            text: text.clone(),
        };
        self.next += 1;
        Ok(word)
    }

    fn assignment(&mut self) -> Result<Assignment> {
        let target = self.word("a name to assign").map_err(|error| match self.peek() {
            Token::Symbol("for" | "if") => error.with_help("`out[i, j] = ...` already covers every cell; for explicit loops, use a [kernel]"),
            _ => error.with_help("each line is an assignment; to continue one, put its right side in parentheses"),
        })?;
        let subscripts = if self.take("[") {
            self.items("]")?
        } else {
            Vec::new()
        };
        let index = |node: &Node| {
            if let Syntax::Literal(Value::Bool(_)) = node.syntax {
                let cause = "this word is a truth value, so it cannot name an index";
                return Err(Error::at(&node.span, cause));
            }
            node.as_word().ok_or_else(|| {
                Error::at(&node.span, "the left side takes a plain index name for each axis").with_help(
                    "a statement defines every cell: shift the reads instead, or pick cells with `a if i == 0 else b`; to scatter, use a [kernel]",
                )
            })
        };
        let indices = subscripts.iter().map(index).collect::<Result<_>>()?;
        if let Token::Symbol(
            symbol @ ("+=" | "-=" | "*=" | "/=" | "//=" | "%=" | "**=" | "&=" | "|=" | "^=" | "<<="
            | ">>="),
        ) = self.peek()
        {
            return Err(Error::at(self.span(), format!("`{symbol}` is not in the language"))
                .with_help("write `a[i] = a[i] + ...`, or `sum(... for k in range(K))` to accumulate; for updates in place, use a [kernel]"));
        }
        if !self.take("=") {
            return Err(self.expected("`=`"));
        }
        let value = self.expression()?;
        match self.peek() {
            Token::Newline | Token::End => Ok(Assignment {
                target,
                indices,
                value,
            }),
            _ => Err(self.expected("an operator or the end of the line")),
        }
    }

    fn expression(&mut self) -> Result<Node> {
        self.nested(Level::Conditional)
    }

    /// Every cycle of calls in this parser passes through here, which bounds its stack.
    fn nested(&mut self, level: Level) -> Result<Node> {
        self.descend()?;
        let node = self.binding(level);
        self.depth -= 1;
        node
    }

    fn descend(&mut self) -> Result<()> {
        if self.depth > limits::NESTING {
            let message = format!(
                "the expression is nested more than {} deep",
                limits::NESTING
            );
            return Err(Error::at(self.span(), message)
                .with_help("give its inner parts names of their own"));
        }
        self.depth += 1;
        Ok(())
    }

    /// An expression whose operators bind at `level` or tighter.
    fn binding(&mut self, level: Level) -> Result<Node> {
        let start = self.span().start;
        let mut left = self.prefixed(level)?;
        loop {
            let syntax = if let Some((_, own, _)) =
                binary_operator(self.peek()).filter(|op| op.1 >= level)
            {
                Syntax::Chain(left.into(), self.chain(own)?)
            } else if level <= Level::Compare && self.comparison().is_some() {
                Syntax::Compare(left.into(), self.comparisons()?)
            } else if level == Level::Conditional && self.take("if") {
                let condition = self.binding(Level::Or)?.into();
                if !self.take("else") {
                    return Err(self.expected("`else`"));
                }
                Syntax::Conditional {
                    condition,
                    then: left.into(),
                    otherwise: self.expression()?.into(),
                }
            } else {
                return Ok(left);
            };
            left = self.node(start, syntax);
        }
    }

    fn chain(&mut self, level: Level) -> Result<Vec<(BinaryOp, Node)>> {
        let mut links = Vec::new();
        while let Some((op, _, right)) = binary_operator(self.peek()).filter(|op| op.1 == level) {
            self.next += 1;
            links.push((
                op,
                if op == BinaryOp::Pow {
                    self.nested(right)?
                } else {
                    self.binding(right)?
                },
            ));
        }
        Ok(links)
    }

    /// The comparison that comes next, and how many tokens spell it.
    fn comparison(&self) -> Option<(Comparison, usize)> {
        let op = match self.peek() {
            Token::Symbol("<") => BinaryOp::Lt,
            Token::Symbol("<=") => BinaryOp::Le,
            Token::Symbol(">") => BinaryOp::Gt,
            Token::Symbol(">=") => BinaryOp::Ge,
            Token::Symbol("==") => BinaryOp::Eq,
            Token::Symbol("!=") => BinaryOp::Ne,
            Token::Symbol("in") => return Some((Comparison::In, 1)),
            Token::Symbol("not") if self.tokens[self.next + 1].0 == Token::Symbol("in") => {
                return Some((Comparison::NotIn, 2));
            }
            _ => return None,
        };
        Some((Comparison::Order(op), 1))
    }

    fn comparisons(&mut self) -> Result<Vec<(Comparison, Node)>> {
        let mut links = Vec::new();
        while let Some((comparison, length)) = self.comparison() {
            self.next += length;
            links.push((comparison, self.binding(Level::BitOr)?));
        }
        Ok(links)
    }

    fn prefixed(&mut self, level: Level) -> Result<Node> {
        let start = self.span().start;
        let syntax = if level <= Level::Not && self.take("not") {
            Syntax::Unary(UnaryOp::Not, self.nested(Level::Not)?.into())
        } else if self.take("-") {
            Syntax::Unary(UnaryOp::Neg, self.nested(Level::Sign)?.into())
        } else if self.take("+") {
            return self.nested(Level::Sign);
        } else {
            return self.subscripted();
        };
        Ok(self.node(start, syntax))
    }

    fn subscripted(&mut self) -> Result<Node> {
        let (start, depth) = (self.span().start, self.depth);
        let mut node = self.atom()?;
        while self.take("[") {
            self.descend()?;
            let syntax = Syntax::Subscript(node.into(), self.items("]")?);
            node = self.node(start, syntax);
        }
        self.depth = depth;
        Ok(node)
    }

    fn atom(&mut self) -> Result<Node> {
        let start = self.span().start;
        let syntax = match self.peek().clone() {
            Token::Literal(value) => {
                self.next += 1;
                Syntax::Literal(value)
            }
            Token::Name(_) => {
                let name = self.word("a name")?;
                if self.take("(") {
                    Syntax::Call(name, self.items(")")?)
                } else {
                    Syntax::Name(name.text)
                }
            }
            Token::Symbol(open @ ("(" | "[")) => {
                self.next += 1;
                let mut items = self.items(if open == "(" { ")" } else { "]" })?;
                let alone = items.len() == 1 && self.tokens[self.next - 2].0 != Token::Symbol(",");
                let comprehension = alone
                    && matches!(items[0].syntax, Syntax::Comprehension(..))
                    && self.tokens[self.next - 1].1.end == items[0].span.end;
                if comprehension || (alone && open == "(") {
                    items.remove(0).syntax
                } else {
                    Syntax::List(items)
                }
            }
            _ => return Err(self.expected("a value")),
        };
        Ok(self.node(start, syntax))
    }

    /// What follows an opening bracket: expressions between commas, or one comprehension.
    /// A comprehension's span takes in the closing bracket, which tells `[x for ...]` from `[[x for ...]]`.
    fn items(&mut self, close: &'static str) -> Result<Vec<Node>> {
        let open = self.tokens[self.next - 1].1.clone();
        let mut items = Vec::new();
        while !self.take(close) {
            let item = self.expression()?;
            if items.is_empty() && *self.peek() == Token::Symbol("for") {
                let syntax = Syntax::Comprehension(item.into(), self.loops()?);
                return match self.take(close) {
                    true => Ok(vec![self.node(open.start, syntax)]),
                    false => Err(self.unclosed(&open, close)),
                };
            }
            items.push(item);
            if !self.take(",") && *self.peek() != Token::Symbol(close) {
                return Err(self.unclosed(&open, close));
            }
        }
        Ok(items)
    }

    fn unclosed(&self, open: &Span, close: &str) -> Error {
        match self.peek() {
            Token::End => Error::at(open, "this bracket is never closed")
                .with_help(format!("add a `{close}`")),
            _ => self.expected(&format!("an operator, `,` or `{close}`")),
        }
    }

    fn loops(&mut self) -> Result<Vec<Loop>> {
        let (mut loops, depth) = (Vec::new(), self.depth);
        while self.take("for") {
            self.descend()?;
            let variable = self.word("a variable")?;
            if !self.take("in") {
                return Err(self
                    .expected("`in`")
                    .with_help("each `for` takes one variable"));
            }
            let (over, mut filters) = (self.nested(Level::Or)?, Vec::new());
            while self.take("if") {
                filters.push(self.nested(Level::Or)?);
            }
            loops.push(Loop {
                variable,
                over,
                filters,
            });
        }
        self.depth = depth;
        Ok(loops)
    }
}
