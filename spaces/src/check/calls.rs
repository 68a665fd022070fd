//! Lowers functions, casts and reductions.

use super::audit::Claim;
use super::lower::Lowering;
use super::region::Frame;
use super::typing::{self, integer};
use crate::error::Result;
use crate::program::{BinaryOp, Element, Expr, ExprKind, Reducer, Var};
use crate::syntax::{Loop, Node, Syntax, UNARY_FUNCTIONS, Word, unary_function};
use crate::{Error, limits, names, suggest};

impl<'a> Lowering<'a> {
    pub fn call(&mut self, function: &Word, arguments: &'a [Node], whole: &Node) -> Result<Expr> {
        let name = function.text.as_str();
        let reduction = match name {
            "sum" => Some((Reducer::Sum, BinaryOp::Add)),
            "min" => Some((Reducer::Min, BinaryOp::Min)),
            "max" => Some((Reducer::Max, BinaryOp::Max)),
            _ => None,
        };
        let takes = |what: &str| Error::new(format!("`{name}` takes {what}"));
        match (name, arguments) {
            (_, [only]) if let Some((reducer, op)) = reduction => match &only.syntax {
                Syntax::Comprehension(term, loops) => self.reduce(reducer, term, loops),
                Syntax::List(items) if !items.is_empty() => {
                    typing::join(op, self.lower_all(items)?)
                }
                _ => self.constant(&self.closed(whole).map_err(|_| {
                    takes("a term and a range")
                        .with_help(format!("write `{name}(a[k] for k in range(K))`"))
                })?),
            },
            ("min" | "max", [_, _, ..]) if let Some((_, op)) = reduction => {
                typing::join(op, self.lower_all(arguments)?)
            }
            ("min" | "max" | "sum", _) => Err(takes("a term and a range")
                .with_help(format!("write `{name}(a[k] for k in range(K))`"))),
            ("atan2", [_, _]) => typing::join(BinaryOp::Atan2, self.lower_all(arguments)?),
            ("atan2", _) => Err(takes("two arguments")),
            ("len", _) => self.constant(&self.closed(whole)?),
            (_, [only]) if let Some(op) = unary_function(name) => {
                Ok(typing::unary(op, self.lower(only)?))
            }
            (_, [only]) if let Some(element) = Element::named(name) => {
                self.widens |= element == Element::F64;
                Ok(typing::cast(element, self.lower(only)?))
            }
            _ if unary_function(name).is_some() || Element::named(name).is_some() => {
                Err(takes("one argument"))
            }
            _ => Err(
                Error::at(&function.span, format!("unknown function `{name}`"))
                    .with_help(self.instead_of(name)),
            ),
        }
    }

    fn instead_of(&self, function: &str) -> String {
        match function {
            _ if self
                .draft
                .array(function)
                .or(self.draft.statement(function))
                .is_some() =>
            {
                format!("subscripts take square brackets: `{function}[i]`")
            }
            "pow" => "write `x ** y`".into(),
            "int" => "write `i32(x)`".into(),
            "float" | "double" => "write `f32(x)` or `f64(x)`".into(),
            "range" => "`range` belongs after the `in` of a `sum`, `min` or `max`".into(),
            _ => {
                let others = ["atan2", "min", "max", "sum"]
                    .into_iter()
                    .chain(Element::ALL.map(Element::name));
                suggest(
                    function,
                    UNARY_FUNCTIONS.iter().map(|known| known.0).chain(others),
                )
            }
        }
    }

    fn reduce(&mut self, reducer: Reducer, term: &'a Node, loops: &'a [Loop]) -> Result<Expr> {
        let Some((outer, inner)) = loops.split_first() else {
            return self.lower(term);
        };
        if let Some(filter) = outer.filters.first() {
            return Err(
                Error::at(&filter.span, "a reduction takes no `if` after its range").with_help(
                    "put it in the term: `sum(a[k] if k != i else 0 for k in range(K))`",
                ),
            );
        }
        let (start, end) = self.range(&outer.over)?;
        if reducer != Reducer::Sum {
            self.claim(
                &outer.over.span,
                Claim::NotEmpty {
                    start: start.clone(),
                    end: end.clone(),
                },
            );
        }
        let variable = self.bind(&outer.variable)?;
        self.frames.push(
            Frame::Loop {
                variable,
                start: start.clone(),
                end: end.clone(),
            }
            .into(),
        );
        let term = self.reduce(reducer, term, inner)?;
        self.frames.pop();
        self.variables.pop();
        Ok(Expr {
            ty: term.ty,
            kind: ExprKind::Reduce {
                reducer,
                variable,
                start: start.into(),
                end: end.into(),
                term: term.into(),
            },
        })
    }

    /// Brings a reduction variable into scope, and returns its number.
    fn bind(&mut self, variable: &'a Word) -> Result<usize> {
        let name = variable.text.as_str();
        names::check(name, &variable.span)?;
        if name == "t" && self.draft.steps.is_some() {
            return Err(Error::at(
                &variable.span,
                "`t` is the step, so a reduction cannot run over it",
            )
            .with_help("choose another name"));
        }
        let number = self.reductions.len();
        // Knobs are named after variables, so one that hides another gets a name of its own.
        let hides = self.variables.iter().any(|outer| outer.0 == name);
        self.reductions.push(if hides {
            format!("{}_{}", name.trim_end_matches('_'), number + 2)
        } else {
            name.into()
        });
        self.variables.push((name, Var::Reduction(number)));
        Ok(number)
    }

    fn range(&mut self, over: &'a Node) -> Result<(Expr, Expr)> {
        let bounds = match &over.syntax {
            Syntax::Call(function, bounds) if function.text == "range" => &bounds[..],
            _ => &[],
        };
        match bounds {
            [end] => Ok((integer(0), self.bound(end)?)),
            [start, end] => Ok((self.bound(start)?, self.bound(end)?)),
            _ => Err(Error::at(
                &over.span,
                "a reduction runs over `range(a)` or `range(a, b)`",
            )
            .with_help("for a stride, scale the variable: `a[2 * k]`")),
        }
    }

    fn bound(&mut self, node: &'a Node) -> Result<Expr> {
        let bound = self.lower(node)?;
        let refuse =
            |message: &str, help: &str| Err(Error::at(&node.span, message).with_help(help));
        if bound.ty.is_float() {
            refuse(
                "the bound of a range is an integer, and this is a float",
                "divide with `//`",
            )
        } else if bound.reads_data() {
            refuse(
                "the bound of a range cannot read an array or a temporary",
                "reduce over a fixed range with `term if k < n[i] else 0`, or use a [kernel]",
            )
        } else if bound
            .as_int()
            .is_some_and(|n| !(-limits::EXTENT..=limits::EXTENT).contains(&n))
        {
            refuse(
                "the bound of a range must be below 2^31",
                "nest two reductions",
            )
        } else {
            Ok(bound)
        }
    }
}
