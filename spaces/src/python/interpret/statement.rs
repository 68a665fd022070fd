//! Statements.

use ruff_python_ast::{self as ast, Expr, Stmt};
use ruff_text_size::Ranged;

use super::flow::{Exit, Meeting};
use super::repeat::{Driver, Loop};
use super::value::{Body, Value};
use super::{Interpreter, attribute, module, sequence};
use crate::Error;
use crate::error::Result;
use crate::program::walk::sources_of;
use crate::python::arrays::{Operand, elementwise, gather};

/// Where an assignment stores, with the expressions that say so already computed.
enum Target<'a> {
    Name(&'a str),
    Item(Value<'a>, Value<'a>),
}

impl<'a> Interpreter<'a> {
    /// Ends each of its paths.
    pub(super) fn block(&mut self, statements: &'a [Stmt]) -> Result<()> {
        for (number, statement) in statements.iter().enumerate() {
            let start = self.start();
            let meeting = self.at(statement.range(), |this| this.statement(statement))?;
            if self
                .silent_since
                .is_some_and(|before| self.code.emitted > before)
            {
                return Err(Error::new("this needs code"));
            }
            match meeting {
                None => return Ok(()),
                Some(meeting) if self.has_jumped(start) => {
                    return self
                        .resume(start, meeting, |this| this.block(&statements[number + 1..]));
                }
                Some(_) => {}
            }
        }
        self.exit(Exit::Falls, Value::None)
    }

    /// `None` if no path goes on after it.
    pub(super) fn statement(&mut self, statement: &'a Stmt) -> Result<Option<Meeting<'a>>> {
        let start = self.start();
        let refuse = |what: &str| Err(Error::new(format!("{what} cannot be translated")));
        match statement {
            Stmt::Expr(statement) => drop(self.evaluate(&statement.value)?),
            Stmt::Assign(ast::StmtAssign { targets, value, .. }) => {
                let value = self.evaluate(value)?;
                targets
                    .iter()
                    .try_for_each(|target| self.assign(target, value.clone()))?;
            }
            Stmt::AnnAssign(ast::StmtAnnAssign {
                target,
                value: Some(value),
                ..
            }) => {
                let value = self.evaluate(value)?;
                self.assign(target, value)?;
            }
            Stmt::AugAssign(update) => self.update(update)?,
            Stmt::Delete(delete) if delete.targets.iter().all(Expr::is_name_expr) => {
                delete
                    .targets
                    .iter()
                    .try_for_each(|target| self.assign(target, Value::Unbound))?;
            }
            Stmt::If(choice) => {
                return self.choose(&choice.test, &choice.body, &choice.elif_else_clauses);
            }
            Stmt::For(ast::StmtFor {
                target,
                iter,
                body,
                orelse,
                is_async: false,
                ..
            }) => {
                let items = self.evaluate(iter)?;
                let length = self.at(iter.range(), |this| {
                    sequence::length(&mut this.code, &items)
                })?;
                let driver = Driver::For {
                    target,
                    items,
                    length,
                };
                return self.repeat(
                    &Loop {
                        driver,
                        body,
                        range: statement.range(),
                    },
                    orelse,
                );
            }
            Stmt::While(ast::StmtWhile {
                test, body, orelse, ..
            }) => {
                return self.repeat(
                    &Loop {
                        driver: Driver::While(test),
                        body,
                        range: statement.range(),
                    },
                    orelse,
                );
            }
            Stmt::Break(_) => return self.exit(Exit::Break, Value::bool(true)).map(|()| None),
            Stmt::Continue(_) => return self.exit(Exit::Continue, Value::None).map(|()| None),
            Stmt::Return(ast::StmtReturn { value, .. }) => {
                let value = value
                    .as_ref()
                    .map_or(Ok(Value::None), |it| self.evaluate(it))?;
                return self.exit(Exit::Return, value).map(|()| None);
            }
            Stmt::Raise(ast::StmtRaise {
                exc: Some(exception),
                ..
            }) => return Err(self.raised(exception)),
            Stmt::Assert(ast::StmtAssert { test, msg, .. }) => {
                let (holds, message) = (self.condition(test)?, self.message(msg.as_deref()));
                self.code.require(holds, "AssertionError", &message)?;
            }
            Stmt::With(ast::StmtWith { items, body, .. }) => {
                for item in items {
                    let manager = item
                        .context_expr
                        .as_call_expr()
                        .map(|it| self.evaluate(&it.func))
                        .transpose()?;
                    if !manager.is_some_and(|it| it.is_same(&Value::named("numpy.errstate")))
                        || item.optional_vars.is_some()
                    {
                        return refuse("`with`, but for `np.errstate`,");
                    }
                }
                self.block(body)?;
                return self.join(start, &[Exit::Falls]);
            }
            Stmt::FunctionDef(function) if !function.is_async => {
                let closure = self.closure(
                    function.name.as_str(),
                    Some(&function.parameters),
                    Body::Statements(&function.body),
                )?;
                let closure = function
                    .decorator_list
                    .iter()
                    .rev()
                    .try_fold(closure, |it, by| self.decorated(it, &by.expression))?;
                self.set(function.name.as_str(), closure);
            }
            Stmt::Import(_) | Stmt::ImportFrom(_) => module::import(self, statement)?,
            Stmt::Global(ast::StmtGlobal { names, .. })
            | Stmt::Nonlocal(ast::StmtNonlocal { names, .. }) => {
                let is_assigned = |name: &&ast::Identifier| {
                    self.frame
                        .names
                        .as_ref()
                        .is_some_and(|it| it.bound.contains(name.as_str()))
                };
                if let Some(name) = names.iter().find(is_assigned) {
                    return Err(Error::new(format!(
                        "`{name}` belongs to an outer scope, and a kernel cannot assign it"
                    ))
                    .with_help("return its new value"));
                }
            }
            Stmt::Pass(_) | Stmt::AnnAssign(_) => {}
            Stmt::Try(_) | Stmt::Raise(_) => return refuse("catching an exception"),
            Stmt::ClassDef(_) => return refuse("a class"),
            Stmt::Match(_) => return refuse("`match`"),
            _ => return refuse("this statement"),
        }
        Ok(Meeting::PLAIN)
    }

    fn choose(
        &mut self,
        test: &'a Expr,
        body: &'a [Stmt],
        others: &'a [ast::ElifElseClause],
    ) -> Result<Option<Meeting<'a>>> {
        let condition = self.condition(test)?;
        let start = self.start();
        self.fork(condition, |this, holds| match others {
            _ if holds => this.block(body),
            [] => this.block(&[]),
            [
                ast::ElifElseClause {
                    test: None, body, ..
                },
                ..,
            ] => this.block(body),
            [
                ast::ElifElseClause {
                    test: Some(test),
                    body,
                    ..
                },
                rest @ ..,
            ] => {
                let start = this.start();
                match this.at(test.range(), |this| this.choose(test, body, rest))? {
                    Some(meeting) => this.resume(start, meeting, |this| this.block(&[])),
                    None => Ok(()),
                }
            }
        })?;
        self.join(start, &[Exit::Falls])
    }

    pub(super) fn set(&mut self, name: &'a str, value: Value<'a>) {
        let sources = match &value {
            _ if !self.is_in_user() => Vec::new(),
            Value::Array(array) => self.code.buffers[array.buffer].parts.clone(),
            Value::Scalar(scalar) => scalar.parts.iter().flat_map(sources_of).collect(),
            _ => Vec::new(),
        };
        sources
            .into_iter()
            .for_each(|source| self.code.name(source, name));
        self.scopes
            .set(&mut self.code, self.frame.scope, name, value);
    }

    pub(super) fn assign(&mut self, target: &'a Expr, value: Value<'a>) -> Result<()> {
        self.at(target.range(), |this| match target {
            Expr::Tuple(ast::ExprTuple { elts, .. }) | Expr::List(ast::ExprList { elts, .. }) => {
                this.unpack(elts, &value)
            }
            Expr::Attribute(own) => attribute::assign(this, own, &value),
            _ => {
                let target = this.target(target)?;
                this.store(target, value)
            }
        })
    }

    fn unpack(&mut self, targets: &'a [Expr], value: &Value<'a>) -> Result<()> {
        let mut items = sequence::items(self, value)?;
        let others = targets.len().saturating_sub(1);
        if let Some(star) = targets
            .iter()
            .position(Expr::is_starred_expr)
            .filter(|_| items.len() >= others)
        {
            let taken = Vec::from_iter(items.drain(star..star + items.len() - others));
            items.insert(star, self.list(taken)?);
        }
        if items.len() != targets.len() {
            let message = format!(
                "expected {} values to unpack, and got {}",
                targets.len(),
                items.len()
            );
            return Err(Error::raising("ValueError", message));
        }
        let mut pairs = targets.iter().zip(items);
        pairs.try_for_each(|(target, item)| {
            self.assign(
                target.as_starred_expr().map_or(target, |it| &it.value),
                item,
            )
        })
    }

    fn target(&mut self, target: &'a Expr) -> Result<Target<'a>> {
        match target {
            Expr::Name(name) => Ok(Target::Name(name.id.as_str())),
            Expr::Subscript(ast::ExprSubscript { value, slice, .. }) => {
                Ok(Target::Item(self.evaluate(value)?, self.evaluate(slice)?))
            }
            _ => Err(Error::new("an assignment to this cannot be translated")),
        }
    }

    fn store(&mut self, target: Target<'a>, value: Value<'a>) -> Result<()> {
        match target {
            Target::Name(name) => {
                self.set(name, value);
                Ok(())
            }
            Target::Item(Value::Array(array), key) => {
                let (items, value) = (sequence::subscripts(self, &key)?, self.operand(&value)?);
                gather::set(&mut self.code, &array, &items, &value)
            }
            Target::Item(Value::List(list), key) => {
                let place = sequence::place(&key, list.items.borrow().len())?;
                self.change_list(&list, |items| items[place] = value)
            }
            Target::Item(other, _) => Err(Error::new(format!(
                "an assignment to an item of {} cannot be translated",
                other.describe()
            ))),
        }
    }

    /// `+=` and its like, which change an array in place.
    fn update(&mut self, update: &'a ast::StmtAugAssign) -> Result<()> {
        let target = self.target(&update.target)?;
        let old = match &target {
            Target::Name(name) => self.look_up(name)?,
            Target::Item(of, key) => sequence::subscript(self, of, key)?,
        };
        let operand = self.evaluate(&update.value)?;
        let new = self.operate(update.op, &old, &operand)?;
        match (&old, new) {
            (Value::Array(array), new) => {
                let result: Operand = self.operand(&new)?;
                let whole = elementwise::scattered(&self.code, std::slice::from_ref(&result));
                elementwise::assign_result(&mut self.code, array, &result)?;
                // What a mask has selected is on its way back there.
                if let (Some((mask, whole)), Target::Item(..)) = (whole, &target)
                    && let [Operand::Array(whole)] = &whole[..]
                    && whole.dtype == array.dtype
                    && self.code.known.selections[&mask].positions[0].shape == array.shape
                {
                    self.code
                        .known
                        .scattered
                        .insert(array.buffer, (mask, whole.clone()));
                }
                self.store(target, old)
            }
            (Value::List(list), Value::List(new)) => {
                self.change_list(list, |items| *items = new.items.borrow().to_vec())
            }
            (_, new) => self.store(target, new),
        }
    }

    fn raised(&mut self, exception: &'a Expr) -> Error {
        let call = exception.as_call_expr();
        let class = call.map_or(exception, |it| &it.func);
        let message = self.message(call.and_then(|it| it.arguments.args.first()));
        match (self.evaluate(class), class) {
            (Ok(Value::Named(path)), _) => {
                Error::raising(path.trim_start_matches("builtins."), message)
            }
            (Ok(other), _) => other.expected("an exception"),
            // The user's own class is known by its name.
            (Err(_), Expr::Name(name)) => Error::raising(name.id.as_str(), message),
            (Err(error), _) => error,
        }
    }

    /// A string's text, or else the expression's own.
    fn message(&self, expr: Option<&Expr>) -> String {
        match expr {
            Some(Expr::StringLiteral(text)) => text.value.to_str().into(),
            Some(other) if self.is_in_user() => self.user.text(other.range()).into(),
            _ => String::new(),
        }
    }
}
