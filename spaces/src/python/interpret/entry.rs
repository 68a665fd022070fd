//! The function that is tuned: its arguments, and what it returns.

use std::collections::BTreeMap;

use ruff_python_ast::{self as ast, Stmt};
use ruff_text_size::Ranged;

use super::call::Arguments;
use super::repeat::FreeCount;
use super::value::{Body, Closure, Value};
use super::{Interpreter, module};
use crate::error::Result;
use crate::lowering::build::{self, int};
use crate::program::loops::Block;
use crate::program::walk::rewrite;
use crate::program::{Element, Expr, ExprKind, Source};
use crate::python::arrays::elementwise::assign;
use crate::python::arrays::view::{self, hole};
use crate::python::arrays::{Array, Code, DType, Kind, Operand, Scalar};
use crate::python::source::{Module, Names, span};
use crate::python::{Calling, Count, Declared, Passed, Request, Returned};
use crate::{Error, limits};

/// A function, with a statement for each operation.
pub struct Interpreted {
    pub code: Code,
    pub body: Block,
    /// Without its faults.
    pub calling: Calling,
    /// Of the arrays that are not plain numbers.
    pub dtypes: BTreeMap<usize, DType>,
}

struct Entry<'a> {
    cx: Interpreter<'a>,
    request: &'a Request<'a>,
    calling: Calling,
    dtypes: BTreeMap<usize, DType>,
    arguments: Vec<(&'a str, Array)>,
    results: Vec<(Array, Returned)>,
    /// The locals that become results: each with its array, the axes of that which it has, and their number.
    adopted: BTreeMap<Source, (Source, Vec<usize>, usize)>,
}

/// `statements` are those of the module that the function depends on.
pub fn interpret<'a>(
    user: &'a Module,
    name: &'a ast::Identifier,
    statements: &[&'a Stmt],
    request: &'a Request<'a>,
) -> Result<Interpreted> {
    let mut entry = Entry {
        cx: Interpreter::new(user),
        request,
        calling: Calling::default(),
        dtypes: BTreeMap::new(),
        arguments: Vec::new(),
        results: Vec::new(),
        adopted: BTreeMap::new(),
    };
    entry.cx.code.place = user.place(name.start().to_usize());
    entry
        .run(name.as_str(), statements)
        .map_err(|error| error.or_at(&span(name.range())).within(&user.origin))?;
    let Entry {
        cx: Interpreter { mut code, .. },
        calling,
        dtypes,
        ..
    } = entry;
    let body = [
        std::mem::take(&mut code.prologue),
        std::mem::take(&mut code.block),
    ]
    .concat();
    Ok(Interpreted {
        code,
        body,
        calling,
        dtypes,
    })
}

fn place_of(source: Source) -> usize {
    match source {
        Source::Array { array, .. } => array,
        _ => unreachable!("it is one of the caller's arrays"),
    }
}

impl<'a> Entry<'a> {
    fn run(&mut self, name: &str, statements: &[&'a Stmt]) -> Result<()> {
        let mut given = BTreeMap::new();
        for (name, value) in self.request.constants {
            given.insert(name.as_str(), constant(&mut self.cx, value)?);
        }
        for declared in &self.request.declared {
            given.insert(declared.key.text.as_str(), self.argument(declared));
        }
        // The module's own assignments come later, and so win.
        given
            .iter()
            .for_each(|(name, value)| self.cx.set(name, value.clone()));
        module::run(&mut self.cx, statements);
        let function = self.cx.look_up(name)?;
        let Value::Function(closure) = &function else {
            return Err(function.expected("a function"));
        };
        let mut arguments = Arguments::default();
        for (parameter, default) in closure.parameters().zip(&closure.defaults) {
            let name = parameter.name().as_str();
            match given.get(name) {
                Some(value) => arguments.named.push((name.into(), value.clone())),
                None if default.is_some() => {}
                None => {
                    let help = "give an integer in [sizes], and a float in [constants] or as `f64[]` in [arrays]";
                    return Err(Error::at(
                        &span(parameter.range()),
                        format!("the parameter `{name}` has no value"),
                    )
                    .with_help(help));
                }
            }
        }
        if self.request.is_jit {
            self.find_counts(closure);
        }
        let value = self.cx.call(&function, arguments)?;
        if let Body::Statements([.., last @ Stmt::Return(_)]) = closure.body {
            self.cx.code.place = self.cx.user.place(last.start().to_usize());
        }
        let place = self.cx.user.span_at(&self.cx.code.place);
        self.calling.returns = self
            .returned(&value, "result")
            .map_err(|error| error.or_at(&place))?;
        self.calling.needs_c_order = self.cx.code.aliases.needs_c_order;
        self.move_adopted();
        self.pass_counts();
        Ok(())
    }

    fn external(&mut self, name: &str, dtype: DType, shape: &[usize]) -> (Array, usize) {
        let array = Array::external(&mut self.cx.code, name, dtype, shape);
        let place = place_of(self.cx.code.buffers[array.buffer].parts[0]);
        self.dtypes.insert(place, dtype);
        (array, place)
    }

    /// One without axes is one of Python's numbers.
    fn argument(
        &mut self,
        Declared {
            key, dtype, shape, ..
        }: &'a Declared,
    ) -> Value<'a> {
        let (array, place) = self.external(&key.text, *dtype, shape);
        self.calling.parameters.push(Passed {
            name: key.text.clone(),
            array: place,
        });
        let code = &mut self.cx.code;
        if !shape.is_empty() {
            code.aliases.arguments.insert(array.buffer);
            self.arguments.push((&key.text, array.clone()));
            return Value::Array(array);
        }
        code.invariant.insert(code.buffers[array.buffer].parts[0]);
        let value = array.peek(code, &[]).cast(code, dtype.kind().weak());
        Value::Scalar(value.steady(code))
    }

    /// The parameters that are read only as the end of an outermost loop's `range`.
    fn find_counts(&mut self, closure: &Closure<'a>) {
        let Body::Statements(body) = closure.body else {
            return;
        };
        for statement in body.iter().filter_map(Stmt::as_for_stmt) {
            let is_range = |call: &&ast::ExprCall| {
                call.func
                    .as_name_expr()
                    .is_some_and(|it| it.id.as_str() == "range")
            };
            let end = match statement
                .iter
                .as_call_expr()
                .filter(is_range)
                .map(|it| &*it.arguments.args)
            {
                Some([end] | [_, end]) => end,
                _ => continue,
            };
            let end = match end {
                ast::Expr::BinOp(sum)
                    if matches!(sum.op, ast::Operator::Add | ast::Operator::Sub)
                        && sum.right.is_number_literal_expr() =>
                {
                    &sum.left
                }
                _ => end,
            };
            let Some(name) = end.as_name_expr().map(|it| it.id.as_str()) else {
                continue;
            };
            let Names { read, bound, .. } = &*closure.names;
            let conversions = body.iter().filter(|it| is_conversion(it, name)).count();
            let mut others = body.iter().filter(|it| !is_conversion(it, name));
            let is_alone = read.iter().filter(|it| it.0 == name).count() == 1 + conversions
                && others.all(|it| !Names::of(std::slice::from_ref(it)).bound.contains(name))
                && !bound.contains("range");
            if let Some(crate::Value::Int(tuned @ 0..=limits::PYTHON_COUNT)) =
                self.request.constants.get(name)
                && is_alone
                && closure.parameters().any(|it| it.name().as_str() == name)
            {
                let local = self.cx.code.local(name, Element::I32, Vec::new());
                self.cx.counts.push(FreeCount {
                    name,
                    range: statement.range(),
                    tuned: *tuned,
                    local,
                    holds: None,
                });
            }
        }
    }

    fn pass_counts(&mut self) {
        let code = &mut self.cx.code;
        for FreeCount {
            name, local, holds, ..
        } in &self.cx.counts
        {
            if let Some((least, period)) = *holds {
                let source = code.array(name, Element::I64, Vec::new());
                let statement = code.assignment(
                    *local,
                    build::cast(Element::I32, code.read(source, Vec::new())),
                );
                code.prologue.push(statement);
                self.calling.counts.push(Count {
                    name: (*name).into(),
                    array: place_of(source),
                    least,
                    period,
                });
            }
        }
    }

    fn returned(&mut self, value: &Value<'a>, name: &str) -> Result<Returned> {
        let mut each = |items: &[Value<'a>]| {
            let numbered = items.iter().enumerate();
            numbered
                .map(|(number, item)| self.returned(item, &format!("{name}_{number}")))
                .collect::<Result<Vec<_>>>()
        };
        Ok(match value {
            Value::None | Value::Unbound => Returned::None,
            Value::Broken(error) => return Err(error.clone()),
            Value::Text(text) => Returned::Constant {
                literal: serde_json::Value::from(&**text).to_string(),
            },
            Value::Tuple(items) => Returned::Tuple {
                items: each(items)?,
            },
            Value::List(list) => Returned::List {
                items: each(&list.items.borrow().clone())?,
            },
            Value::Dict(entries) => {
                let key = |(key, _): &(Value, _)| match key {
                    Value::Text(text) => Ok(text.to_string()),
                    _ => Err(key.expected("a string as the key of a dict that is returned")),
                };
                let items = each(&Vec::from_iter(entries.iter().map(|it| it.1.clone())))?;
                Returned::Dict {
                    keys: entries.iter().map(key).collect::<Result<_>>()?,
                    items,
                }
            }
            Value::Scalar(scalar) => {
                let (dtype, is_python) = (scalar.typing.dtype, scalar.typing.is_python);
                Returned::Scalar {
                    array: self.scalar(name, scalar)?,
                    dtype: dtype.name(),
                    is_python,
                }
            }
            Value::Array(array) => self.array(array, name)?,
            _ => {
                return Err(
                    Error::new(format!("a kernel cannot return {}", value.describe()))
                        .with_help("return an array"),
                );
            }
        })
    }

    fn check_room(&self) -> Result<()> {
        match self.cx.code.arrays.len() < limits::ARRAYS {
            true => Ok(()),
            false => Err(Error::new(format!(
                "a function takes and returns at most {} arrays and numbers",
                limits::ARRAYS
            ))),
        }
    }

    fn scalar(&mut self, name: &str, value: &Scalar) -> Result<usize> {
        self.check_room()?;
        let (target, place) = self.external(name, value.typing.dtype, &[]);
        target.put(&mut self.cx.code, &[], value.clone());
        Ok(place)
    }

    fn array(&mut self, array: &Array, name: &str) -> Result<Returned> {
        if self.request.is_jit {
            let argument = self
                .arguments
                .iter()
                .find(|it| it.1 == *array)
                .map(|it| Returned::Argument { name: it.0.into() });
            if let Some(known) = argument.or(self
                .results
                .iter()
                .find(|it| it.0 == *array)
                .map(|it| it.1.clone()))
            {
                return Ok(known);
            }
        }
        self.check_room()?;
        if array.shape.iter().skip(1).any(|it| it.as_int().is_none()) {
            return Err(Error::new(
                "of an array that is returned, only the first extent may depend on the data",
            ));
        }
        let shape = Vec::from_iter(
            array
                .shape
                .iter()
                .map(|it| self.cx.code.ranges().of(it).high as usize),
        );
        crate::python::check_size(name, &shape)?;
        let (target, place) = self.external(name, array.dtype, &shape);
        if !self.adopt(array, &target)? {
            assign(
                &mut self.cx.code,
                &Array {
                    shape: array.shape.clone(),
                    ..target
                },
                &Operand::Array(array.clone()),
            )?;
        }
        let length = array.shape.first().filter(|it| it.as_int().is_none());
        let length = length
            .map(|it| self.scalar(&format!("{name}_length"), &Scalar::int(it.clone())))
            .transpose()?;
        let returned = Returned::Array {
            array: place,
            dtype: array.dtype.name(),
            shape,
            length,
        };
        self.results.push((array.clone(), returned.clone()));
        Ok(returned)
    }

    /// If an array is the whole of a local, has the result take that local's place.
    fn adopt(&mut self, array: &Array, result: &Array) -> Result<bool> {
        let code = &mut self.cx.code;
        let (buffer, target) = (
            &code.buffers[array.buffer],
            code.buffers[result.buffer].parts[0],
        );
        let long =
            Vec::from_iter((0..array.rank()).filter(|axis| !view::is_one(&array.shape[*axis])));
        let is_whole = array.at.iter().cloned().eq(long.iter().copied().map(hole))
            && long
                .iter()
                .map(|axis| array.shape[*axis].as_int())
                .eq(buffer.shape.iter().map(|it| Some(*it as i64)));
        let ([local @ Source::Temporary(_)], true) = (
            &buffer.parts[..],
            is_whole && array.dtype.kind() != Kind::Complex,
        ) else {
            return Ok(false);
        };
        let is_free = !self.adopted.contains_key(local);
        if is_free {
            self.adopted.insert(*local, (target, long, array.rank()));
            code.aliases.read(array.buffer)?;
        }
        Ok(is_free)
    }

    fn move_adopted(&mut self) {
        rewrite(&mut self.cx.code.block, &mut |expr| match expr.kind {
            ExprKind::Read(source, own)
                if let Some((target, axes, rank)) = self.adopted.get(&source) =>
            {
                let mut at = vec![int(0); *rank];
                axes.iter().zip(own).for_each(|(axis, own)| at[*axis] = own);
                Expr {
                    ty: expr.ty,
                    kind: ExprKind::Read(*target, at),
                }
            }
            _ => expr,
        });
    }
}

/// `name = int(name)`, or the same with `int64`.
fn is_conversion(statement: &Stmt, name: &str) -> bool {
    let is_it =
        |exprs: &[ast::Expr]| matches!(exprs, [ast::Expr::Name(own)] if own.id.as_str() == name);
    let Stmt::Assign(ast::StmtAssign { targets, value, .. }) = statement else {
        return false;
    };
    value.as_call_expr().is_some_and(|call| {
        let converts = match &*call.func {
            ast::Expr::Attribute(own) => own.attr.as_str() == "int64",
            other => other
                .as_name_expr()
                .is_some_and(|it| it.id.as_str() == "int"),
        };
        converts && is_it(targets) && is_it(&call.arguments.args)
    })
}

/// A size or a constant of the space file.
fn constant<'a>(cx: &mut Interpreter<'a>, value: &crate::Value) -> Result<Value<'a>> {
    Ok(match value {
        crate::Value::Bool(holds) => Value::bool(*holds),
        crate::Value::Int(n) => Value::int(int(*n)),
        crate::Value::Float(x) => Value::Scalar(Scalar::float(*x)),
        crate::Value::Text(text) => Value::Text(text.as_str().into()),
        crate::Value::List(items) => {
            let items = items
                .iter()
                .map(|it| constant(cx, it))
                .collect::<Result<_>>()?;
            cx.list(items).unwrap_or_else(Value::Broken)
        }
    })
}
