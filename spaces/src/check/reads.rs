//! Lowers names: variables, constants, and reads of arrays, temporaries and tables.

use super::audit::Claim;
use super::lower::Lowering;
use super::region::Linear;
use super::typing::{self, INTEGER, REAL};
use super::{Derived, Unknowns, counted, no_steps, spelt};
use crate::error::{Result, Span};
use crate::program::{BinaryOp, Expr, ExprKind, Role, Source, Table, TableValues, UnaryOp, Var};
use crate::syntax::{Node, named_number};
use crate::{Error, Value, limits, suggest};

/// Whether it is linear in the variables, but for `//` and `%` by constants.
fn is_linear(expr: &Expr) -> bool {
    match &expr.kind {
        ExprKind::Var(_) => true,
        _ if is_constant(expr) => true,
        ExprKind::Unary(UnaryOp::Neg, a) => is_linear(a),
        ExprKind::Binary(BinaryOp::Add | BinaryOp::Sub, a, b) => is_linear(a) && is_linear(b),
        ExprKind::Binary(BinaryOp::Mul, a, b) if is_constant(a) => is_linear(b),
        ExprKind::Binary(BinaryOp::Mul | BinaryOp::FloorDiv | BinaryOp::Mod, a, b) => {
            is_constant(b) && is_linear(a)
        }
        _ => false,
    }
}

fn is_constant(expr: &Expr) -> bool {
    expr.as_int().is_some() || expr.follows_sizes()
}

fn check_rank(name: &str, rank: usize, time: Option<&str>, given: usize) -> Result<()> {
    let wanted = rank + usize::from(time.is_some());
    if given == wanted {
        return Ok(());
    }
    let message = format!(
        "`{name}` has rank {rank}, so it takes {}, not {given}",
        counted(wanted, "subscript")
    );
    Err(Error::new(message).with_help(format!("read it as `{}`", spelt(name, time, rank))))
}

impl<'a> Lowering<'a> {
    pub fn name(&mut self, name: &str, span: &Span) -> Result<Expr> {
        match self.variables.iter().rfind(|variable| variable.0 == name) {
            Some((_, variable)) => Ok(typing::variable(*variable)),
            None => self.read(name, &[], span),
        }
    }

    pub fn read(&mut self, name: &str, subscripts: &'a [Node], span: &Span) -> Result<Expr> {
        let current = self.program.statements.len();
        if let Some(value) = self.unknown_value(name)? {
            return Ok(value);
        }
        if let Some(value) = self.draft.constants.get(name) {
            return self.read_constant(name, value, subscripts);
        }
        match (self.draft.array(name), self.draft.statement(name)) {
            (Some(array), assigned_by) => self.read_array(array, assigned_by, subscripts, span),
            (None, Some(number)) if number < current => self.read_temporary(number, subscripts, span),
            (None, Some(number)) if number == current => Err(Error::new(format!("the temporary `{name}` reads itself"))
                .with_help(format!("declare it in [arrays] to read its earlier values, or use a [kernel] for a recurrence; of the arrays, {}", self.draft.suggest_array(name)))),
            (None, Some(_)) => Err(Error::new(format!("the temporary `{name}` is read before it is defined")).with_help("move its statement above this one")),
            (None, None) if self.variables.iter().any(|variable| variable.0 == name) => Err(Error::new(format!("`{name}` is an index, and takes no subscripts"))),
            (None, None) if let Some(x) = named_number(name).filter(|_| subscripts.is_empty()) => Ok(typing::real(x)),
            (None, None) if name == "t" => Err(no_steps(span)),
            (None, None) => Err(self.unknown(name, subscripts.is_empty()).or_at(&(span.start..span.start + name.len()))),
        }
    }

    /// The value of a name that is left to run time, if it is one.
    fn unknown_value(&mut self, name: &str) -> Result<Option<Expr>> {
        let Unknowns { sizes, derived } = self.draft.unknowns;
        if let Some(size) = sizes.iter().position(|size| size.name == name) {
            return Ok(Some(typing::variable(Var::Size(size))));
        }
        let (node, is_size) = match derived.get(name) {
            None => return Ok(None),
            Some(Derived::Size(node)) => (node, true),
            Some(Derived::Constant(node)) => (node, false),
            Some(Derived::List) => {
                return Err(Error::new(format!("the list `{name}` is compiled in, so it cannot depend on a size that is left to run time"))
                    .with_help("take the size out of the list, and apply it in the code"));
            }
        };
        // The statement's indices mean nothing in a definition.
        let variables = std::mem::take(&mut self.variables);
        let widens = self.widens;
        let value = self.lower(node).map_err(|error| {
            error.reworded(|cause| format!("{cause} (`{name}` follows from a size that is left to run time, so it must be valid as code)"))
        });
        (self.variables, self.widens) = (variables, widens);
        match value? {
            value if is_size && value.ty.is_float() => Err(Error::at(
                &node.span,
                format!("`{name}` follows from a size that is left to run time, so it needs integer arithmetic"),
            )
            .with_help("divide with `//`")),
            value => Ok(Some(value)),
        }
    }

    fn unknown(&self, name: &str, bare: bool) -> Error {
        let error = Error::new(format!("unknown name `{name}`"));
        if bare && name.len() == 1 && name.starts_with(char::is_lowercase) {
            return error.with_help(format!("an index must appear on the left side, or in a reduction such as `sum(... for {name} in range(N))`"));
        }
        let arrays = self.draft.arrays.iter().map(|array| &array.name);
        let earlier = self
            .program
            .statements
            .iter()
            .filter(|statement| statement.array.is_none())
            .map(|statement| &statement.name);
        let named = arrays
            .chain(earlier)
            .chain(self.draft.constants.keys())
            .map(String::as_str);
        error.with_help(suggest(
            name,
            named.chain(self.variables.iter().map(|variable| variable.0)),
        ))
    }

    fn subscripts(&mut self, nodes: &'a [Node]) -> Result<Vec<Expr>> {
        let lower = |node: &'a Node| match self.lower(node)? {
            subscript if subscript.ty.is_float() => Err(Error::at(
                &node.span,
                "a subscript is an integer, and this is a float",
            )
            .with_help("divide with `//`, or convert with `i32(...)`")),
            subscript => Ok(subscript),
        };
        nodes.iter().map(lower).collect()
    }

    /// Python would count such a subscript from the end, and the boundary rule does not.
    fn refuse_negative(&mut self, subscripts: &[Expr], nodes: &[Node]) {
        for (subscript, node) in subscripts.iter().zip(nodes) {
            if let Some(value @ ..0) = subscript.as_int() {
                self.claim(&node.span, Claim::Unreached { value });
            }
        }
    }

    fn read_temporary(&mut self, number: usize, nodes: &'a [Node], span: &Span) -> Result<Expr> {
        let temporary = &self.program.statements[number];
        let (name, ty) = (&temporary.name, temporary.value.ty);
        check_rank(name, temporary.indices.len(), None, nodes.len())?;
        let subscripts = self
            .subscripts(nodes)?
            .into_iter()
            .map(|subscript| self.saturated(subscript));
        let subscripts = subscripts.collect::<Result<Vec<_>>>()?;
        self.refuse_negative(&subscripts, nodes);
        self.claim(
            span,
            Claim::Temporary {
                number,
                subscripts: subscripts.clone(),
            },
        );
        Ok(Expr {
            ty,
            kind: ExprKind::Read(Source::Temporary(number), subscripts),
        })
    }

    fn read_array(
        &mut self,
        array: usize,
        assigned_by: Option<usize>,
        nodes: &'a [Node],
        span: &Span,
    ) -> Result<Expr> {
        let declared = &self.draft.arrays[array];
        let (name, is_field) = (&declared.name, matches!(declared.role, Role::Field { .. }));
        check_rank(
            name,
            declared.shape.len(),
            is_field.then_some("t-1"),
            nodes.len(),
        )?;
        let (age, nodes) = match assigned_by {
            Some(number) if is_field => (
                self.age(array, number, &nodes[0])
                    .map_err(|error| error.or_at(&nodes[0].span))?,
                &nodes[1..],
            ),
            _ => (
                usize::from(
                    assigned_by.is_some_and(|number| number >= self.program.statements.len()),
                ),
                nodes,
            ),
        };
        let subscripts = self.subscripts(nodes)?;
        self.refuse_negative(&subscripts, nodes);
        if assigned_by == Some(self.program.statements.len()) && !is_field {
            let subscripts = subscripts.clone();
            self.claim(span, Claim::OwnArray { subscripts });
        }
        for (axis, (subscript, node)) in subscripts.iter().zip(nodes).enumerate() {
            let variables = subscript.variables();
            if is_linear(subscript)
                && !variables.is_empty()
                && variables.iter().all(|variable| *variable == Var::Step)
            {
                self.claim(
                    &node.span,
                    Claim::Timeline {
                        name: name.clone(),
                        axis,
                        subscript: subscript.clone(),
                        extent: declared.shape[axis],
                    },
                );
            }
        }
        let ty = typing::kind_of(declared.element);
        Ok(Expr {
            ty,
            kind: ExprKind::Read(Source::Array { array, age }, subscripts),
        })
    }

    /// How many steps back a field's first subscript looks. Deepens the field to match.
    fn age(&mut self, array: usize, assigned_by: usize, time: &'a Node) -> Result<usize> {
        let (name, current) = (
            &self.draft.arrays[array].name,
            self.program.statements.len(),
        );
        let lowered = self.lower(time)?;
        let earlier = format!("read `{name}[t-1, ...]`");
        let age = match Linear::of(&lowered).offset_from(Var::Step) {
            None => Err(Error::new(format!(
                "the first subscript of the field `{name}` is `t`, or `t` less a constant"
            ))
            .with_help(earlier)),
            Some(1..) => Err(Error::new(format!("`{name}` is read at a later step"))
                .with_help(format!("assign `{name}[t, ...]`, and {earlier}"))),
            Some(0) if assigned_by == current => Err(Error::new(format!(
                "`{name}[t, ...]` is read by the statement that assigns it"
            ))
            .with_help(format!(
                "{earlier}; for a sweep in place, such as Gauss-Seidel, use a [kernel]"
            ))),
            Some(0) if assigned_by > current => Err(Error::new(format!(
                "`{name}[t, ...]` is read before it is assigned"
            ))
            .with_help(format!("{earlier}, or move its statement above this one"))),
            Some(offset) => usize::try_from(offset.unsigned_abs())
                .ok()
                .filter(|age| *age <= limits::LEVELS)
                .ok_or_else(|| {
                    Error::new(format!(
                        "a field is read at most {} steps back",
                        limits::LEVELS
                    ))
                }),
        }?;
        if let Role::Field { levels } = &mut self.program.arrays[array].role {
            *levels = age.max(*levels);
        }
        Ok(age)
    }

    fn read_constant(&mut self, name: &str, value: &Value, nodes: &'a [Node]) -> Result<Expr> {
        let shape = value.shape();
        check_rank(name, shape.len(), None, nodes.len())?;
        if nodes.is_empty() {
            return self.constant(value);
        }
        let subscripts = self.subscripts(nodes)?;
        for ((subscript, node), extent) in subscripts.iter().zip(nodes).zip(&shape) {
            self.claim(
                &node.span,
                Claim::InList {
                    name: name.into(),
                    subscript: subscript.clone(),
                    extent: *extent,
                },
            );
        }
        let entry = subscripts
            .iter()
            .try_fold(value, |list, subscript| match list {
                Value::List(items) => items.get(usize::try_from(subscript.as_int()?).ok()?),
                _ => None,
            });
        if let Some(entry) = entry {
            return self.constant(entry);
        }
        let table = self.table(name, value, shape);
        let ty = match &self.program.tables[table].values {
            TableValues::Float(_) => REAL,
            TableValues::Int(_) => INTEGER,
        };
        Ok(Expr {
            ty,
            kind: ExprKind::Read(Source::Table(table), subscripts),
        })
    }

    /// The number of a constant list among the program's tables, which it joins on first use.
    fn table(&mut self, name: &str, list: &Value, shape: Vec<usize>) -> usize {
        let tables = &mut self.program.tables;
        tables
            .iter()
            .position(|table| table.name == name)
            .unwrap_or_else(|| {
                let entries = list.leaves();
                let values = match entries.iter().map(|entry| entry.as_int()).collect() {
                    Some(integers) => TableValues::Int(integers),
                    None => TableValues::Float(
                        entries
                            .iter()
                            .filter_map(|entry| entry.as_number())
                            .collect(),
                    ),
                };
                tables.push(Table {
                    name: name.into(),
                    shape,
                    values,
                });
                tables.len() - 1
            })
    }
}
