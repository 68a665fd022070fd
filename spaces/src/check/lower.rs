//! Lowers one statement's syntax to a typed expression.

use std::rc::Rc;

use super::audit::{Claim, Site};
use super::region::Frame;
use super::typing::{self, Typing, integer};
use super::{Draft, names_any};
use crate::error::{Result, Span};
use crate::formula::{Number, Scope};
use crate::program::{BinaryOp, Expr, Program, Statement, Type, UnaryOp, Var};
use crate::syntax::{Assignment, Comparison, Node, Syntax};
use crate::{Error, Value, limits};

/// The state of lowering one statement.
pub struct Lowering<'a> {
    pub draft: &'a Draft<'a>,
    /// Holds the earlier statements.
    pub program: &'a mut Program,
    pub typing: Typing,
    /// Those in scope, innermost last.
    pub variables: Vec<(&'a str, Var)>,
    pub reductions: Vec<String>,
    /// The conditions and loops around the expression at hand.
    pub frames: Vec<Rc<Frame>>,
    sites: Vec<Site>,
    /// Counted over the whole program.
    operations: &'a mut usize,
    depth: usize,
}

impl<'a> Lowering<'a> {
    fn new(
        draft: &'a Draft,
        program: &'a mut Program,
        float: Type,
        operations: &'a mut usize,
    ) -> Self {
        Self {
            draft,
            program,
            typing: Typing { float },
            variables: Vec::new(),
            reductions: Vec::new(),
            frames: Vec::new(),
            sites: Vec::new(),
            operations,
            depth: 0,
        }
    }

    /// Lowers an expression that is in no statement.
    pub fn alone(draft: &Draft, program: &mut Program, node: &Node) -> Result<Expr> {
        Lowering::new(draft, program, Type::F64, &mut 0).lower(node)
    }

    /// Adds a statement to the program, and returns what remains to be proved about it.
    pub fn append(
        draft: &'a Draft,
        program: &'a mut Program,
        assignment: &'a Assignment,
        float: Type,
        operations: &'a mut usize,
    ) -> Result<Vec<Site>> {
        let indices: Vec<&str> = assignment
            .indices
            .iter()
            .map(|index| index.text.as_str())
            .filter(|index| *index != "t")
            .collect();
        let step = draft.steps.map(|_| ("t", Var::Step));
        let variables = indices
            .iter()
            .enumerate()
            .map(|(axis, index)| (*index, Var::Index(axis)))
            .chain(step)
            .collect();
        let mut lowering = Self {
            variables,
            ..Self::new(draft, program, float, operations)
        };
        let mut value = lowering.lower(&assignment.value)?;
        let array = draft.array(&assignment.target.text);
        if let Some(array) = array {
            value = typing::store(value, draft.arrays[array].element);
        }
        lowering.program.statements.push(Statement {
            name: assignment.target.text.clone(),
            array,
            indices: indices.into_iter().map(String::from).collect(),
            reductions: lowering.reductions,
            value,
        });
        Ok(lowering.sites)
    }

    pub fn lower(&mut self, node: &'a Node) -> Result<Expr> {
        self.depth += 1;
        let lowered = if self.depth > limits::HEIGHT {
            Err(typing::too_high())
        } else {
            self.spend(1).and_then(|()| self.form(node))
        };
        self.depth -= 1;
        let shallow = lowered.and_then(|expr| {
            if height(&expr) < limits::HEIGHT {
                Ok(expr)
            } else {
                Err(typing::too_high())
            }
        });
        shallow.map_err(|error| error.or_at(&node.span))
    }

    pub fn lower_all(&mut self, nodes: &'a [Node]) -> Result<Vec<Expr>> {
        nodes.iter().map(|node| self.lower(node)).collect()
    }

    /// Notes something for the audit, with the conditions and loops around it.
    pub fn claim(&mut self, span: &Span, claim: Claim) {
        self.sites.push(Site {
            span: span.clone(),
            frames: self.frames.clone(),
            claim,
        });
    }

    /// A copy, which counts towards the program's size.
    pub fn copy(&mut self, expr: &Expr) -> Result<Expr> {
        let mut size = 0;
        expr.walk(&mut |_| size += 1);
        self.spend(size)?;
        Ok(expr.clone())
    }

    pub fn constant(&self, value: &Value) -> Result<Expr> {
        match Number::of(value) {
            Some(Number::Int(n)) => Ok(integer(n, Type::I32)),
            Some(Number::Float(x)) => Ok(self.typing.real(x)),
            None => Err(
                Error::new(format!("expected a number, found {}", value.kind()))
                    .with_help("a program computes one number for each cell"),
            ),
        }
    }

    /// The value of an expression of sizes and constants alone.
    pub fn closed(&self, node: &Node) -> Result<Value> {
        let Draft {
            constants,
            unknowns,
            ..
        } = self.draft;
        if names_any(
            node,
            constants,
            self.variables.iter().map(|variable| variable.0),
        )? {
            return Err(Error::at(&node.span, "this cannot depend on an index")
                .with_help("list the values one by one, or compare with `a <= x < b`"));
        }
        if names_any(node, constants, unknowns.names())? {
            return Err(Error::at(
                &node.span,
                "this is worked out when the code is written, so it cannot depend on a size that is left to run time",
            ));
        }
        Scope::of(constants).evaluate(node)
    }

    fn spend(&mut self, operations: usize) -> Result<()> {
        *self.operations += operations;
        match *self.operations <= limits::OPERATIONS {
            true => Ok(()),
            false => Err(Error::new(format!(
                "a program has at most {} operations",
                limits::OPERATIONS
            ))
            .with_help("write long sums as `sum(... for k in range(K))`")),
        }
    }

    fn form(&mut self, node: &'a Node) -> Result<Expr> {
        match &node.syntax {
            Syntax::Literal(value) => self.constant(value),
            Syntax::Name(name) => self.name(name, &node.span),
            Syntax::Subscript(whole, subscripts) => match &whole.syntax {
                Syntax::Name(name) => self.read(name, subscripts, &node.span),
                Syntax::Subscript(..) => Err(Error::new("subscripts share one pair of brackets")
                    .with_help("write `a[i, j]`, not `a[i][j]`")),
                _ => Err(Error::new("only a name takes subscripts")
                    .with_help("give the list a name in [constants]")),
            },
            Syntax::Unary(op, operand) => Ok(self.typing.unary(*op, self.lower(operand)?)),
            Syntax::Chain(first, links) => {
                let mut operands = vec![(links[0].0, self.lower(first)?)];
                for (op, operand) in links {
                    operands.push((*op, self.lower(operand)?));
                }
                self.typing.chain(operands)
            }
            Syntax::Compare(first, links) => self.comparisons(first, links),
            Syntax::Conditional {
                condition,
                then,
                otherwise,
            } => {
                let condition = typing::truth(self.lower(condition)?);
                let (then, otherwise) = (
                    self.branch(&condition, true, then)?,
                    self.branch(&condition, false, otherwise)?,
                );
                Ok(typing::select(condition, then, otherwise))
            }
            Syntax::Call(function, arguments) => self.call(function, arguments, node),
            Syntax::List(_) => Err(Error::new("expected a number, found a list")
                .with_help("name the list in [constants], and subscript it")),
            Syntax::Comprehension(..) => {
                Err(Error::new("this `for` is not inside `sum`, `min` or `max`")
                    .with_help("write `sum(... for k in range(K))`"))
            }
        }
    }

    fn branch(&mut self, condition: &Expr, truth: bool, branch: &'a Node) -> Result<Expr> {
        self.frames
            .push(Frame::Condition(condition.clone(), truth).into());
        let lowered = self.lower(branch);
        self.frames.pop();
        lowered
    }

    fn comparisons(&mut self, first: &'a Node, links: &'a [(Comparison, Node)]) -> Result<Expr> {
        let (mut left, mut tests) = (self.lower(first)?, Vec::new());
        for (number, (comparison, right)) in links.iter().enumerate() {
            tests.push(match comparison {
                Comparison::Order(op) => {
                    let right = self.lower(right)?;
                    let next = if number + 1 < links.len() {
                        self.copy(&right)?
                    } else {
                        integer(0, Type::I32)
                    };
                    self.typing
                        .binary(*op, std::mem::replace(&mut left, next), right)?
                }
                _ if number + 1 < links.len() => {
                    return Err(Error::at(&right.span, "a list cannot be compared further"));
                }
                Comparison::In => self.membership(&left, right)?,
                Comparison::NotIn => self
                    .typing
                    .unary(UnaryOp::Not, self.membership(&left, right)?),
            });
        }
        self.typing.join(BinaryOp::And, tests)
    }

    fn membership(&mut self, member: &Expr, list: &'a Node) -> Result<Expr> {
        let candidates = match &list.syntax {
            Syntax::List(items) => self.lower_all(items)?,
            _ => match self.closed(list)? {
                Value::List(items) => items
                    .iter()
                    .map(|item| self.constant(item))
                    .collect::<Result<_>>()?,
                other => {
                    return Err(Error::at(
                        &list.span,
                        format!("`in` takes a list, and this is {}", other.kind()),
                    ));
                }
            },
        };
        if candidates.is_empty() {
            return Err(
                Error::at(&list.span, "nothing is in an empty list").with_help("remove the test")
            );
        }
        let equals = |candidate| {
            self.typing
                .binary(BinaryOp::Eq, self.copy(member)?, candidate)
        };
        let tests = candidates.into_iter().map(equals).collect::<Result<_>>()?;
        self.typing.join(BinaryOp::Or, tests)
    }
}

fn height(expr: &Expr) -> usize {
    1 + expr.operands().map(height).max().unwrap_or(0)
}
