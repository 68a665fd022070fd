//! Lowers one statement's syntax to a typed expression.

use std::rc::Rc;

use super::audit::{Claim, Site};
use super::region::{Frame, Linear, Ranges, Region};
use super::typing::{self, integer};
use super::{Draft, names_any};
use crate::error::{Result, Span};
use crate::formula::{Number, Scope};
use crate::interval::Interval;
use crate::program::{Array, BinaryOp, Expr, Program, Statement, UnaryOp, Var};
use crate::syntax::{Assignment, Comparison, Node, Syntax};
use crate::{Error, Value, limits};

/// The state of lowering one statement.
pub struct Lowering<'a> {
    pub draft: &'a Draft<'a>,
    /// Holds the earlier statements.
    pub program: &'a mut Program,
    /// Whether it has an `f64(...)`.
    pub widens: bool,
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
    fn new(draft: &'a Draft, program: &'a mut Program, operations: &'a mut usize) -> Self {
        Self {
            draft,
            program,
            widens: false,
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
        Lowering::new(draft, program, &mut 0).lower(node)
    }

    /// Adds a statement to the program, and returns what remains to be proved about it, and
    /// whether it has an `f64(...)`.
    pub fn append(
        draft: &'a Draft,
        program: &'a mut Program,
        assignment: &'a Assignment,
        operations: &'a mut usize,
    ) -> Result<(Vec<Site>, bool)> {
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
            ..Self::new(draft, program, operations)
        };
        let mut value = lowering.lower(&assignment.value)?;
        let array = draft.array(&assignment.target.text);
        if let Some(array) = array {
            value = match draft.arrays[array].element {
                element if element.is_float() => typing::convert(value, typing::REAL),
                element => typing::cast(element, value),
            };
        }
        lowering.program.statements.push(Statement {
            name: assignment.target.text.clone(),
            array,
            indices: indices.into_iter().map(String::from).collect(),
            reductions: lowering.reductions,
            value,
        });
        Ok((lowering.sites, lowering.widens))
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
            Some(Number::Int(n)) => Ok(integer(n)),
            Some(Number::Float(x)) => Ok(typing::real(x)),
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
            Syntax::Unary(op, operand) => Ok(typing::unary(*op, self.lower(operand)?)),
            Syntax::Chain(first, links) if matches!(links[0].0, BinaryOp::And | BinaryOp::Or) => {
                let rest = links.iter().map(|link| &link.1);
                self.connective(
                    links[0].0,
                    &Vec::from_iter([&**first].into_iter().chain(rest)),
                )
            }
            Syntax::Chain(base, links) if let [(BinaryOp::Pow, exponent)] = &links[..] => {
                let (base, exponent) = (self.lower(base)?, self.lower(exponent)?);
                self.power(base, exponent)
            }
            Syntax::Chain(first, links) => {
                let mut operands = vec![(links[0].0, self.lower(first)?)];
                for (op, operand) in links {
                    operands.push((*op, self.lower(operand)?));
                }
                typing::chain(operands)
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

    /// `and` or `or`. An operand that reads no data guards the reads of all that follow it.
    fn connective(&mut self, op: BinaryOp, nodes: &[&'a Node]) -> Result<Expr> {
        let (goes_on, depth) = (op == BinaryOp::And, self.frames.len());
        let mut operands = Vec::new();
        for node in nodes {
            let operand = typing::truth(self.lower(node)?);
            if !operand.reads_data() {
                self.frames
                    .push(Frame::Condition(operand.clone(), goes_on).into());
            }
            operands.push(operand);
        }
        self.frames.truncate(depth);
        // Only under the fixed boundary does it matter which reads are reached.
        while self.draft.arrays.iter().any(Array::has_fixed_axis)
            && let Some(last_read) = operands.iter().rposition(Expr::reads_data)
            && let Some(last) = operands[..last_read].iter().rposition(|x| !x.reads_data())
        {
            let guarded = typing::join(op, operands.split_off(last + 1))?;
            let first = operands.iter().rposition(Expr::reads_data);
            let guard = typing::join(op, operands.split_off(first.map_or(0, |read| read + 1)))?;
            let joined = match goes_on {
                true => typing::select(guard, guarded, integer(0)),
                false => typing::select(guard, integer(1), guarded),
            };
            if height(&joined) >= limits::HEIGHT {
                return Err(typing::too_high());
            }
            operands.push(joined);
        }
        typing::join(op, operands)
    }

    /// As in Python, an integer to a negative power is a fraction.
    fn power(&mut self, base: Expr, exponent: Expr) -> Result<Expr> {
        use BinaryOp::{And, Ge, Lt, Pow};
        // Sizes that are left to run time get a range in which their exponents are not negative.
        let of_sizes = base.is_fixed_in_a_run() && exponent.follows_sizes();
        if base.ty.is_float() || exponent.ty.is_float() || of_sizes {
            return typing::binary(Pow, base, exponent);
        }
        if self.least(&Linear::of(&exponent)) >= 0 {
            return typing::binary(Pow, base, exponent);
        }
        let fraction = typing::convert(self.copy(&base)?, typing::REAL);
        let fraction = typing::binary(Pow, fraction, self.copy(&exponent)?)?;
        if self.least(&Linear::default().plus(-1, &exponent)) >= 0 {
            return Ok(fraction);
        }
        // A library's `pow` may be a unit short of a whole result, which truncation would expose.
        let size = typing::unary(UnaryOp::Abs, self.copy(&fraction)?);
        let is_whole = typing::binary(
            And,
            typing::binary(Ge, self.copy(&exponent)?, integer(0))?,
            typing::binary(Lt, size, integer(1 << 62))?,
        )?;
        let whole = typing::binary(Pow, base, exponent)?;
        Ok(typing::select(is_whole, whole, fraction))
    }

    /// A lower bound of a sum, wherever the expression at hand is reached.
    fn least(&self, sum: &Linear) -> i128 {
        if let Some(constant) = sum.as_constant() {
            return constant;
        }
        let (ranges, region) = self.ranges();
        let frames = Vec::from_iter(self.frames.iter().map(Rc::as_ref));
        ranges
            .enter(&frames, region)
            .map_or(0, |region| ranges.least(sum, &frames, &region))
    }

    /// A subscript of a temporary, which becomes its 32-bit index, held within [`limits::FARTHEST_READ`] if data could
    /// take it further. That is far outside every array, or else nothing is done and the read is refused later.
    pub fn saturated(&self, subscript: Expr) -> Result<Expr> {
        let farthest = limits::FARTHEST_READ;
        let mut extents = self.draft.arrays.iter().flat_map(|array| &array.shape);
        if !subscript.reads_data() || extents.any(|extent| *extent as i64 > farthest / 2) {
            return Ok(subscript);
        }
        // Only the data's part counts. Where a temporary's own indices lie is not known yet.
        let (ranges, mut region) = self.ranges();
        for variable in subscript.variables() {
            if let Var::Index(_) | Var::Reduction(_) | Var::Step = variable {
                region[variable] = Interval::point(1);
            }
        }
        if ranges.of(&subscript, &region).absolute().high <= farthest.into() {
            return Ok(subscript);
        }
        let raised = typing::binary(BinaryOp::Max, subscript, integer(-farthest))?;
        typing::binary(BinaryOp::Min, raised, integer(farthest))
    }

    /// What is known so far, and the cells of the statement at hand.
    fn ranges(&self) -> (Ranges<'_>, Region) {
        let program = &*self.program;
        let assignment = &self.draft.assignments[program.statements.len()];
        let indices = assignment.indices.iter().filter(|index| index.text != "t");
        let statement = Statement {
            name: String::new(),
            array: self.draft.array(&assignment.target.text),
            indices: indices.map(|index| index.text.clone()).collect(),
            reductions: self.reductions.clone(),
            value: integer(0),
        };
        let any_size = Interval::new(1, limits::DYNAMIC_SIZE);
        let ranges = Ranges::at_sizes(program, vec![any_size; self.draft.unknowns.sizes.len()]);
        let region = ranges.region(&statement, limits::STEPS);
        (ranges, region)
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
                        integer(0)
                    };
                    typing::binary(*op, std::mem::replace(&mut left, next), right)?
                }
                _ if number + 1 < links.len() => {
                    return Err(Error::at(&right.span, "a list cannot be compared further"));
                }
                Comparison::In => self.membership(&left, right)?,
                Comparison::NotIn => typing::unary(UnaryOp::Not, self.membership(&left, right)?),
            });
        }
        typing::join(BinaryOp::And, tests)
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
        let equals = |candidate| typing::binary(BinaryOp::Eq, self.copy(member)?, candidate);
        let tests = candidates.into_iter().map(equals).collect::<Result<_>>()?;
        typing::join(BinaryOp::Or, tests)
    }
}

fn height(expr: &Expr) -> usize {
    1 + expr.operands().map(height).max().unwrap_or(0)
}
