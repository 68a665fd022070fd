//! Resolves the names and functions of an expression.

use super::{Constants, Formula, Operation};
use crate::error::{Result, Span};
use crate::program::{BinaryOp, Element, UnaryOp};
use crate::syntax::{Loop, Node, Syntax, UNARY_FUNCTIONS, Word, named_number, unary_function};
use crate::{Error, Value, limits, suggest};

const OTHER_FUNCTIONS: [&str; 10] = [
    "min", "max", "sum", "len", "list", "range", "atan2", "pow", "int", "float",
];

/// What the names in an expression mean.
#[derive(Clone, Copy)]
pub struct Scope<'a> {
    pub constants: &'a Constants,
    /// Names whose values come later, each with its slot. They hide constants.
    pub slots: &'a [(&'a str, usize)],
}

impl<'a> Scope<'a> {
    /// A scope without knobs.
    pub fn of(constants: &'a Constants) -> Self {
        Self {
            constants,
            slots: &[],
        }
    }

    pub fn compile(self, node: &Node) -> Result<Formula> {
        Compiler {
            scope: self,
            locals: Vec::new(),
            entries: 0,
        }
        .compile(node, 0)
    }

    /// The value of an expression that names no slot.
    pub fn evaluate(self, node: &Node) -> Result<Value> {
        self.compile(node)?.evaluate(&[])
    }
}

struct Compiler<'a> {
    scope: Scope<'a>,
    locals: Vec<String>,
    /// How many list entries have been copied out of constants.
    entries: usize,
}

fn formula(span: &Span, operation: Operation, operands: Vec<Formula>) -> Formula {
    Formula {
        span: span.clone(),
        operation,
        operands,
    }
}

impl Compiler<'_> {
    /// `height` counts the operations above this one.
    fn compile(&mut self, node: &Node, height: usize) -> Result<Formula> {
        if height > limits::HEIGHT {
            let message = format!(
                "the expression chains more than {} operations",
                limits::HEIGHT
            );
            return Err(
                Error::at(&node.span, message).with_help("split it, or use `sum` over a list")
            );
        }
        let (operation, operands): (_, Vec<&Node>) = match &node.syntax {
            Syntax::Literal(value) => (Operation::Constant(value.clone()), vec![]),
            Syntax::Name(name) => (self.name(name, &node.span)?, vec![]),
            Syntax::List(items) => (Operation::List, items.iter().collect()),
            Syntax::Subscript(list, subscripts) => (
                Operation::Subscript,
                [&**list].into_iter().chain(subscripts).collect(),
            ),
            Syntax::Unary(op, operand) => (Operation::Unary(*op), vec![operand]),
            Syntax::Chain(first, links) => match links[0].0 {
                BinaryOp::And => (Operation::And, operands_of(first, links)),
                BinaryOp::Or => (Operation::Or, operands_of(first, links)),
                _ => return self.chain(first, links.iter().map(|(op, node)| (*op, node)), height),
            },
            Syntax::Compare(first, links) => (
                Operation::Compare(links.iter().map(|link| link.0).collect()),
                operands_of(first, links),
            ),
            Syntax::Conditional {
                condition,
                then,
                otherwise,
            } => (Operation::Conditional, vec![condition, then, otherwise]),
            Syntax::Call(name, arguments) => return self.call(name, arguments, &node.span, height),
            Syntax::Comprehension(entry, loops) => return self.comprehension(entry, loops, height),
        };
        Ok(formula(&node.span, operation, self.all(operands, height)?))
    }

    fn all<'n>(
        &mut self,
        nodes: impl IntoIterator<Item = &'n Node>,
        height: usize,
    ) -> Result<Vec<Formula>> {
        nodes
            .into_iter()
            .map(|node| self.compile(node, height + 1))
            .collect()
    }

    fn name(&mut self, name: &str, span: &Span) -> Result<Operation> {
        let Scope { constants, slots } = self.scope;
        if let Some(local) = self.locals.iter().rposition(|local| local == name) {
            return Ok(Operation::Local(local));
        }
        if let Some((_, slot)) = slots.iter().find(|(known, _)| *known == name) {
            return Ok(Operation::Slot(*slot));
        }
        let Some(value) = constants.get(name) else {
            if let Some(x) = named_number(name) {
                return Ok(Operation::Constant(Value::Float(x)));
            }
            let known = slots.iter().map(|slot| slot.0).chain(
                self.locals
                    .iter()
                    .chain(constants.keys())
                    .map(String::as_str),
            );
            return Err(
                Error::at(span, format!("unknown name `{name}`")).with_help(suggest(name, known))
            );
        };
        self.entries += value.weight();
        if self.entries > limits::LIST_WORK {
            return Err(Error::at(
                span,
                format!(
                    "the expression handles more than {} list entries",
                    limits::LIST_WORK
                ),
            ));
        }
        Ok(Operation::Constant(value.clone()))
    }

    fn chain<'n>(
        &mut self,
        first: &Node,
        links: impl ExactSizeIterator<Item = (BinaryOp, &'n Node)>,
        height: usize,
    ) -> Result<Formula> {
        let height = height + links.len();
        let mut left = self.compile(first, height)?;
        for (op, right) in links {
            let operands = vec![left, self.compile(right, height)?];
            left = formula(
                &(first.span.start..right.span.end),
                Operation::Binary(op),
                operands,
            );
        }
        Ok(left)
    }

    fn call(
        &mut self,
        name: &Word,
        arguments: &[Node],
        span: &Span,
        height: usize,
    ) -> Result<Formula> {
        let function = name.text.as_str();
        let (operation, counts) = match function {
            "min" | "max" | "sum" => {
                let op = match function {
                    "min" => BinaryOp::Min,
                    "max" => BinaryOp::Max,
                    _ => BinaryOp::Add,
                };
                if let [first, rest @ ..] = arguments
                    && !rest.is_empty()
                    && op != BinaryOp::Add
                {
                    return self.chain(first, rest.iter().map(|node| (op, node)), height);
                }
                (Operation::Fold(op), 1..=1)
            }
            "list" if arguments.len() == 1 => {
                let each = formula(
                    span,
                    Operation::List,
                    vec![formula(span, Operation::Local(self.locals.len()), vec![])],
                );
                return Ok(formula(
                    span,
                    Operation::ForEach,
                    vec![self.compile(&arguments[0], height + 1)?, each],
                ));
            }
            "list" => (Operation::List, 1..=1),
            "len" => (Operation::Length, 1..=1),
            "range" => (Operation::Range, 1..=3),
            "atan2" => (Operation::Binary(BinaryOp::Atan2), 2..=2),
            "pow" => (Operation::Binary(BinaryOp::Pow), 2..=2),
            "int" => (Operation::Unary(UnaryOp::Trunc), 1..=1),
            "float" => (Operation::Cast(Element::F64), 1..=1),
            _ if let Some(op) = unary_function(function) => (Operation::Unary(op), 1..=1),
            _ if let Some(element) = Element::named(function) => (Operation::Cast(element), 1..=1),
            _ => {
                let known = UNARY_FUNCTIONS
                    .iter()
                    .map(|known| known.0)
                    .chain(OTHER_FUNCTIONS);
                return Err(
                    Error::at(&name.span, format!("unknown function `{function}`"))
                        .with_help(suggest(function, known)),
                );
            }
        };
        if !counts.contains(&arguments.len()) {
            return Err(Error::at(
                span,
                format!("`{function}` does not take {} arguments", arguments.len()),
            ));
        }
        Ok(formula(span, operation, self.all(arguments, height)?))
    }

    /// A formula for the list of every entry.
    fn comprehension(&mut self, entry: &Node, loops: &[Loop], height: usize) -> Result<Formula> {
        let span = &entry.span;
        let Some((outer, inner)) = loops.split_first() else {
            return Ok(formula(span, Operation::List, self.all([entry], height)?));
        };
        let over = self.compile(&outer.over, height + 1)?;
        self.locals.push(outer.variable.text.clone());
        let wanted = formula(span, Operation::And, self.all(&outer.filters, height + 2)?);
        let entries = self.comprehension(entry, inner, height + 2)?;
        self.locals.pop();
        let filtered = formula(
            span,
            Operation::Conditional,
            vec![wanted, entries, formula(span, Operation::List, vec![])],
        );
        Ok(formula(
            &outer.over.span,
            Operation::ForEach,
            vec![over, filtered],
        ))
    }
}

fn operands_of<'n, Link>(first: &'n Node, links: &'n [(Link, Node)]) -> Vec<&'n Node> {
    [first]
        .into_iter()
        .chain(links.iter().map(|link| &link.1))
        .collect()
}
