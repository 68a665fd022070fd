//! Calls, which are all inlined.

use std::rc::Rc;

use ruff_python_ast::{self as ast, Expr};

use super::flow::{Exit, Frame};
use super::value::{Body, Closure, Value};
use super::{Interpreter, builtins, module, numpy};
use crate::Error;
use crate::error::Result;
use crate::python::source::Names;

/// The packages whose decorators change how a function runs, and not what it gives.
const COMPILERS: [&str; 2] = ["tunejit.", "numba."];

#[derive(Clone, Default)]
pub struct Arguments<'a> {
    pub positional: Vec<Value<'a>>,
    pub named: Vec<(Rc<str>, Value<'a>)>,
}

impl<'a> From<Vec<Value<'a>>> for Arguments<'a> {
    fn from(positional: Vec<Value<'a>>) -> Self {
        Self {
            positional,
            named: Vec::new(),
        }
    }
}

impl<'a> Arguments<'a> {
    /// Removes the one of this name.
    pub fn take(&mut self, name: &str) -> Option<Value<'a>> {
        let place = self.named.iter().position(|it| &*it.0 == name)?;
        Some(self.named.remove(place).1)
    }

    /// For a function with these parameters, of which the first few are required. The others are `None` by default.
    pub fn bind<const N: usize>(
        mut self,
        names: [&str; N],
        required: usize,
    ) -> Result<[Value<'a>; N]> {
        let mut positional = std::mem::take(&mut self.positional).into_iter();
        let values = names.map(|name| positional.next().or_else(|| self.take(name)));
        if let Some((missing, _)) = names
            .iter()
            .zip(&values)
            .take(required)
            .find(|it| it.1.is_none())
        {
            return Err(Error::new(format!("the argument `{missing}` is missing")));
        }
        self.positional = positional.collect();
        self.check_spent("this function")?;
        Ok(values.map(|it| it.unwrap_or(Value::None)))
    }

    fn check_spent(&self, function: &str) -> Result<()> {
        match (&self.positional[..], self.named.first()) {
            ([], None) => Ok(()),
            (_, Some((name, _))) => Err(Error::new(format!(
                "{function} cannot be translated with the argument `{name}`"
            ))),
            _ => Err(Error::new(format!(
                "{function} cannot be translated with so many arguments"
            ))),
        }
    }
}

impl<'a> Closure<'a> {
    /// Without `*args` and `**kwargs`.
    pub fn parameters(&self) -> impl Iterator<Item = &'a ast::ParameterWithDefault> + use<'a> {
        self.parameters
            .into_iter()
            .flat_map(ast::Parameters::iter_non_variadic_params)
    }

    /// Each parameter with its value.
    fn bind(&self, mut arguments: Arguments<'a>) -> Result<Vec<(&'a str, Value<'a>)>> {
        let (mut bound, mut positional) = (
            Vec::new(),
            std::mem::take(&mut arguments.positional).into_iter(),
        );
        let by_place = self
            .parameters
            .map_or(0, |it| it.posonlyargs.len() + it.args.len());
        for (place, (parameter, default)) in self.parameters().zip(&self.defaults).enumerate() {
            let name = parameter.name().as_str();
            let given = (place < by_place).then(|| positional.next()).flatten();
            let value = given
                .or_else(|| arguments.take(name))
                .or_else(|| default.clone());
            let missing = || {
                Error::new(format!(
                    "`{}` is not given its argument `{name}`",
                    self.name
                ))
            };
            bound.push((name, value.ok_or_else(missing)?));
        }
        if let Some(rest) = self.parameters.and_then(|it| it.vararg.as_ref()) {
            bound.push((
                rest.name.as_str(),
                Value::Tuple(positional.by_ref().collect()),
            ));
        }
        if let Some(rest) = self.parameters.and_then(|it| it.kwarg.as_ref()) {
            let entries = arguments
                .named
                .drain(..)
                .map(|(name, value)| (Value::Text(name), value));
            bound.push((rest.name.as_str(), Value::Dict(entries.collect())));
        }
        arguments.positional = positional.collect();
        arguments.check_spent(&format!("`{}`", self.name))?;
        Ok(bound)
    }
}

impl<'a> Interpreter<'a> {
    pub(super) fn closure(
        &mut self,
        name: &'a str,
        parameters: Option<&'a ast::Parameters>,
        body: Body<'a>,
    ) -> Result<Value<'a>> {
        let names = match body {
            Body::Statements(statements) => Names::of(statements),
            Body::Expression(expr) => Names::of_expr(expr),
        };
        self.spend(names.read.len() / 8)?;
        let mut closure = Closure {
            name,
            parameters,
            defaults: Vec::new(),
            body,
            names: names.into(),
            scope: self.frame.scope,
        };
        for parameter in closure.parameters() {
            // A default that is never used need not be one that can be translated.
            let default = parameter.default().map(|it| {
                self.attempt(|this| this.evaluate(it))
                    .unwrap_or_else(Value::Broken)
            });
            closure.defaults.push(default);
        }
        Ok(Value::Function(closure.into()))
    }

    pub(super) fn decorated(
        &mut self,
        function: Value<'a>,
        decorator: &'a Expr,
    ) -> Result<Value<'a>> {
        let root = self.evaluate(decorator.as_call_expr().map_or(decorator, |it| &it.func))?;
        if matches!(&root, Value::Named(path) if COMPILERS.iter().any(|it| path.starts_with(it)) && path.ends_with("jit"))
        {
            return Ok(function);
        }
        let decorator = self.evaluate(decorator)?;
        self.call(&decorator, vec![function].into())
    }

    pub(super) fn call_expression(&mut self, call: &'a ast::ExprCall) -> Result<Value<'a>> {
        let function = self.evaluate(&call.func)?;
        if let Value::Named(path) = &function {
            module::check_known(self, path)?;
        }
        let mut arguments = Arguments::from(self.spread(&call.arguments.args)?);
        for keyword in &call.arguments.keywords {
            match (&keyword.arg, self.evaluate(&keyword.value)?) {
                (Some(name), value) => arguments.named.push((name.as_str().into(), value)),
                (None, Value::Dict(entries)) => {
                    for (key, value) in entries.iter() {
                        let Value::Text(name) = key else {
                            return Err(key.expected("a string as a key"));
                        };
                        arguments.named.push((name.clone(), value.clone()));
                    }
                }
                (None, other) => return Err(other.expected("a dict")),
            }
        }
        self.call(&function, arguments)
    }

    pub(super) fn call_library(
        &mut self,
        path: &str,
        arguments: Vec<Value<'a>>,
    ) -> Result<Value<'a>> {
        self.call(&Value::named(path), arguments.into())
    }

    pub(super) fn call(
        &mut self,
        function: &Value<'a>,
        mut arguments: Arguments<'a>,
    ) -> Result<Value<'a>> {
        match function {
            Value::Function(closure) => self.inline(closure, arguments),
            Value::Method(method) => {
                arguments.positional.insert(0, method.1.clone());
                self.call(&method.0, arguments)
            }
            Value::DType(dtype) => numpy::construct(self, *dtype, arguments),
            Value::Named(path) => {
                // Any of NumPy's functions may be told where its result goes.
                let out = path
                    .starts_with("numpy.")
                    .then(|| arguments.take("out"))
                    .flatten()
                    .and_then(Value::given);
                let result = match module::function(self, path)? {
                    Some(function) => self.call(&function, arguments)?,
                    None if let Some(primitive) = builtins::named(path).or(numpy::named(path)) => {
                        primitive(self, arguments)?
                    }
                    None => return numpy::ufunc(self, path, arguments, out),
                };
                numpy::deliver(self, result, out)
            }
            _ => Err(function.expected("a function")),
        }
    }

    fn inline(&mut self, closure: &Closure<'a>, arguments: Arguments<'a>) -> Result<Value<'a>> {
        let bound = closure.bind(arguments)?;
        let locals = closure.names.bound.iter().copied();
        let scope = self.scopes.open(
            Some(closure.scope),
            self.scopes.is_users(closure.scope),
            locals,
        );
        self.spend(closure.names.bound.len() / 8)?;
        let frame = Frame::new(&mut self.code, scope, Some(closure.names.clone()));
        let caller = std::mem::replace(&mut self.frame, frame);
        bound
            .into_iter()
            .for_each(|(name, value)| self.set(name, value));
        let result = match closure.body {
            Body::Expression(expr) => self.evaluate(expr),
            Body::Statements(statements) => self.run(statements),
        };
        self.frame = caller;
        result
    }

    fn run(&mut self, body: &'a [ast::Stmt]) -> Result<Value<'a>> {
        let start = self.start();
        self.set_jump(Exit::Falls);
        self.block(body)?;
        let meeting = self.join(start, &[Exit::Falls, Exit::Return])?;
        match self.has_jumped(start) {
            true => Err(Error::new("`break` or `continue` is outside any loop")),
            false => Ok(meeting.map_or(Value::Unbound, |it| it.value)),
        }
    }
}
