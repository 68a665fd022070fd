//! What every module has to satisfy, whatever its target.

use spaces::program::Source;

use super::*;
use crate::expr::{Area, Node, Symbol, Var};

type Verdict = Result<(), String>;

fn require(holds: bool, fault: impl FnOnce() -> String) -> Verdict {
    holds.then_some(()).ok_or_else(fault)
}

pub fn module(module: &Module) -> Verdict {
    for (place, function) in module.functions.iter().chain([&module.driver]).enumerate() {
        let mut verifier = Verifier {
            earlier: &module.functions[..place],
            function,
            declared: Vec::new(),
            in_vector: false,
        };
        verifier
            .function()
            .map_err(|fault| format!("in `{}`: {fault}", function.name))?;
    }
    Ok(())
}

#[derive(PartialEq)]
enum Declared {
    Integer(String),
    Area(Area),
    Buffer(Source),
}

impl std::fmt::Display for Declared {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self {
            Self::Integer(name) => write!(f, "`{name}`"),
            Self::Area(area) => write!(f, "`{area}`"),
            Self::Buffer(source) => write!(f, "{source:?}"),
        }
    }
}

struct Verifier<'a> {
    earlier: &'a [Function],
    function: &'a Function,
    declared: Vec<Declared>,
    in_vector: bool,
}

impl Verifier<'_> {
    fn function(&mut self) -> Verdict {
        for parameter in &self.function.parameters {
            self.declare(match parameter {
                Parameter::Integer(name) | Parameter::Constant(name) => {
                    Declared::Integer(name.clone())
                }
                Parameter::Cells(area) => Declared::Area(*area),
                Parameter::Buffer(buffer) => Declared::Buffer(*buffer),
            })?;
        }
        self.block(&mut self.function.body.clone())
    }

    fn block(&mut self, block: &mut Block) -> Verdict {
        let outer = self.declared.len();
        block
            .iter_mut()
            .try_for_each(|statement| self.statement(statement))?;
        self.declared.truncate(outer);
        Ok(())
    }

    fn statement(&mut self, statement: &mut Stmt) -> Verdict {
        let (outer, was_in_vector) = (self.declared.len(), self.in_vector);
        self.rules(statement)?;
        if let Stmt::Alloc(buffer, _) = statement {
            self.declare(Declared::Buffer(*buffer))?;
        }
        let variable = match statement {
            Stmt::For(header, _) => {
                self.in_vector |= matches!(header.kind, LoopKind::Vector(..));
                header.start.map(|_| header.variable.clone())
            }
            _ => None,
        };
        let Parts {
            ids,
            buffers,
            areas,
            blocks,
        } = statement.parts();
        self.values(&Vec::from_iter(ids.into_iter().map(|id| *id)))?;
        buffers
            .into_iter()
            .try_for_each(|buffer| self.buffer(buffer).map(drop))?;
        areas
            .into_iter()
            .try_for_each(|area| self.is_declared(&Declared::Area(area)))?;
        variable.map_or(Ok(()), |name| self.declare(Declared::Integer(name)))?;
        blocks.into_iter().try_for_each(|block| self.block(block))?;
        self.in_vector = was_in_vector;
        match statement {
            Stmt::For(..) => self.declared.truncate(outer),
            Stmt::Let(name, _) => self.declare(Declared::Integer(name.clone()))?,
            Stmt::LetArea(area, _) => self.declare(Declared::Area(*area))?,
            _ => {}
        }
        Ok(())
    }

    /// What holds for this kind of statement alone.
    fn rules(&self, statement: &Stmt) -> Verdict {
        let dag = &self.function.dag;
        require(
            !self.in_vector || matches!(statement, Stmt::Store(_)),
            || "a vector loop holds only stores".into(),
        )?;
        statement
            .assigned()
            .map_or(Ok(()), |symbol| self.symbol(&symbol))?;
        match statement {
            Stmt::For(
                Loop {
                    variable,
                    end,
                    step,
                    ..
                },
                body,
            ) => {
                let changes = |symbol: &Symbol| {
                    body.iter()
                        .any(|inner| inner.any(|inner| inner.assigned().as_ref() == Some(symbol)))
                };
                let own = Symbol::named(variable);
                require(
                    *step > 0 && !dag.symbols_of(*end).chain([&own]).any(changes),
                    || format!("the loop over `{variable}` is not counted"),
                )
            }
            Stmt::While(condition, _) => require(!dag.depends(*condition, Var::Data), || {
                "a loop's condition reads memory".into()
            }),
            Stmt::Let(_, value) | Stmt::Assign(_, value) | Stmt::If(value, ..) => {
                self.integers(&[*value])
            }
            Stmt::Store(stores) => stores.iter().try_for_each(|store| self.store(store)),
            Stmt::Copy(Transfer { to, from, .. }) => {
                let [target, source] = [self.buffer(to.0)?, self.buffer(from.0)?];
                let fits = target.element == source.element
                    && target.shape.len() == to.1.len()
                    && source.shape.len() == from.1.len();
                require(fits, || {
                    format!("the copy to `{}` does not fit its buffers", target.name)
                })
            }
            Stmt::Call(call, _) | Stmt::Launch(call, Grid::Blocks { .. }) => self.call(call),
            Stmt::Tasks(calls) => calls.iter().try_for_each(|call| self.call(call)),
            Stmt::Launch(call, Grid::Tiles(_)) => {
                let tile = Argument::Cells(Cells::Area(Area::Tile));
                self.call(&Call::new(
                    &call.function,
                    [tile].into_iter().chain(call.arguments.clone()),
                ))
            }
            _ => Ok(()),
        }
    }

    fn store(&self, store: &Store) -> Verdict {
        let Buffer {
            name,
            element,
            space,
            ..
        } = self.cell(store.target, &store.at)?;
        let is_read_only = matches!(
            space,
            Space::Constant(_)
                | Space::Stream { .. }
                | Space::Port {
                    is_written: false,
                    ..
                }
        );
        require(!is_read_only, || format!("`{name}` cannot be stored to"))?;
        let fits = |value: Id| self.function.dag.ty(value).is_float() == element.is_float();
        require(store.values().all(fits), || {
            format!("`{name}` is given a value of another type")
        })
    }

    fn call(
        &self,
        Call {
            function,
            arguments,
        }: &Call,
    ) -> Verdict {
        let callee = self.earlier.iter().find(|known| known.name == *function);
        let callee =
            callee.ok_or_else(|| format!("`{function}` is not defined before its call"))?;
        let fits = |(parameter, argument): (&Parameter, &Argument)| match (parameter, argument) {
            (Parameter::Constant(_), Argument::Integer(id)) => {
                self.function.dag.as_int(*id).is_some()
            }
            (Parameter::Integer(_), Argument::Integer(_))
            | (Parameter::Cells(_), Argument::Cells(_))
            | (Parameter::Buffer(_), Argument::Buffer(_)) => true,
            _ => false,
        };
        let all_fit = callee.parameters.len() == arguments.len()
            && callee.parameters.iter().zip(arguments).all(fits);
        require(all_fit, || format!("`{function}` takes other arguments"))
    }

    fn values(&self, roots: &[Id]) -> Verdict {
        let dag = &self.function.dag;
        for var in roots.iter().flat_map(|root| dag.vars(*root)) {
            match var {
                Var::Symbol(place) => self.symbol(&dag.symbols()[*place].0)?,
                Var::Data => {}
                Var::Lanes | Var::FirstLane if self.in_vector => {}
                other => return Err(format!("{other:?} is used outside its loop")),
            }
        }
        dag.reachable(roots)
            .into_iter()
            .try_for_each(|id| match dag.node(id) {
                Node::Read { source, at } => self.cell(*source, at).map(drop),
                _ => Ok(()),
            })
    }

    fn integers(&self, ids: &[Id]) -> Verdict {
        require(
            !ids.iter().any(|id| self.function.dag.ty(*id).is_float()),
            || "a float stands for an integer".into(),
        )
    }

    fn cell(&self, source: Source, at: &[Id]) -> Result<&Buffer, String> {
        let buffer = self.buffer(source)?;
        require(at.len() == buffer.shape.len(), || {
            format!(
                "`{}` has {} axes, not {}",
                buffer.name,
                buffer.shape.len(),
                at.len()
            )
        })?;
        self.integers(at).map(|()| buffer)
    }

    fn buffer(&self, source: Source) -> Result<&Buffer, String> {
        let buffer = self
            .function
            .buffers
            .get(&source)
            .ok_or_else(|| format!("{source:?} has no buffer"))?;
        let needs_declaring = matches!(
            buffer.space,
            Space::Private | Space::Stream { .. } | Space::Port { .. }
        );
        require(
            !needs_declaring || self.declared.contains(&Declared::Buffer(source)),
            || format!("`{}` is not allocated", buffer.name),
        )?;
        Ok(buffer)
    }

    fn symbol(&self, symbol: &Symbol) -> Verdict {
        match symbol {
            Symbol::Named(name) => self.is_declared(&Declared::Integer(name.clone())),
            Symbol::Start(area, _) | Symbol::End(area, _) => {
                self.is_declared(&Declared::Area(*area))
            }
            _ => Ok(()),
        }
    }

    fn is_declared(&self, thing: &Declared) -> Verdict {
        require(self.declared.contains(thing), || {
            format!("{thing} is not declared")
        })
    }

    /// No name hides another, so the printer can take a value from any enclosing scope.
    fn declare(&mut self, thing: Declared) -> Verdict {
        require(!self.declared.contains(&thing), || {
            format!("{thing} is declared twice")
        })?;
        self.declared.push(thing);
        Ok(())
    }
}
