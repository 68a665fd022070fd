//! Functions, and how statements that were built in a larger graph become one.

use std::collections::{BTreeMap, BTreeSet};

use spaces::program::Source;

use super::{Block, Buffer, Space, Stmt};
use crate::expr::{Area, Dag, Id, Symbol, Traversal, Var};

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Function {
    pub name: String,
    /// A sentence for whoever reads the code, or nothing.
    pub about: String,
    pub kind: Kind,
    pub parameters: Vec<Parameter>,
    /// What each source that it reads or writes stands for.
    pub buffers: BTreeMap<Source, Buffer>,
    pub vectors: Vectors,
    pub body: Block,
    pub dag: Dag,
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum Kind {
    /// A compiler may inline it.
    #[default]
    Helper,
    /// It has to stay a function of its own.
    Separate,
    /// The host launches it, in blocks of so many threads, of which a multiprocessor should hold `resident`.
    Kernel { threads: [usize; 3], resident: i64 },
}

#[derive(Clone, Debug, PartialEq)]
pub enum Parameter {
    Integer(String),
    /// An integer that is a constant in every call, and gets a copy of the function.
    Constant(String),
    Cells(Area),
    Buffer(Source),
}

/// How a function's expressions become instructions. Only rounding depends on it.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Vectors {
    /// How many terms of an innermost reduction are taken at once, if several are.
    pub along_reductions: Option<i64>,
    /// How many vectors the processor has registers for.
    pub registers: usize,
    /// For more weights than registers: the order in which each is loaded once for all that it multiplies.
    pub by_weights: Option<Traversal>,
    /// Whether scalar integers get the narrowest type that holds them, and so more lanes from a compiler.
    pub narrows_integers: bool,
    /// Whether every vector's first lane is at an even place.
    pub start_evenly: bool,
    /// Whether it may call the library's vector functions, which round otherwise than its scalar ones.
    pub calls_library: bool,
}

impl Function {
    /// Finishes one whose expressions are nodes of `dag`. Indices become the variables with these names,
    /// and the step becomes `t`. Integers and buffers that nothing uses are dropped.
    pub fn closed(mut self, dag: &Dag, indices: &[String]) -> Self {
        let mut used =
            BTreeSet::from_iter(
                self.parameters
                    .iter()
                    .filter_map(|parameter| match parameter {
                        Parameter::Buffer(buffer) => Some(*buffer),
                        _ => None,
                    }),
            );
        let symbol_for = |var: Var| match var {
            Var::Index(axis) => indices.get(axis).map(|name| Symbol::named(name)),
            Var::Step => Some(Symbol::named("t")),
            Var::Symbol(place) => Some(dag.symbols()[place].0.clone()),
            _ => None,
        };
        prune(&mut self.body, &|id| {
            dag.vars(id)
                .iter()
                .filter_map(|var| symbol_for(*var))
                .collect()
        });
        let mut roots = Vec::new();
        gather(&mut self.body, &mut roots, &mut used);
        used.extend(
            dag.reads(&Vec::from_iter(roots.iter().map(|id| **id)))
                .into_iter()
                .map(|read| read.0),
        );
        self.buffers.retain(|source, _| used.contains(source));
        for Buffer { shape, space, .. } in self.buffers.values_mut() {
            roots.extend(shape);
            if let Space::Main { slot: id, .. } | Space::Scratch(id) = space {
                roots.push(id);
            }
        }
        self.dag = dag.extract(roots, symbol_for);
        self
    }

    /// Visits every statement.
    pub fn walk<'a>(&'a self, mut visit: impl FnMut(&'a Stmt)) {
        self.body
            .iter()
            .for_each(|statement| statement.walk(&mut visit));
    }
}

/// Drops empty statements, idle scopes, and the integers that nothing uses. Gives the symbols that come from outside.
fn prune(block: &mut Block, symbols_of: &impl Fn(Id) -> Vec<Symbol>) -> BTreeSet<Symbol> {
    let mut wanted = BTreeSet::new();
    for mut statement in std::mem::take(block).into_iter().rev() {
        if matches!(&statement, Stmt::Let(name, _) if !wanted.remove(&Symbol::named(name))) {
            continue;
        }
        let parts = statement.parts();
        let mut inside = BTreeSet::from_iter(
            parts
                .blocks
                .into_iter()
                .flat_map(|inner| prune(inner, symbols_of)),
        );
        inside.extend(parts.ids.into_iter().flat_map(|id| symbols_of(*id)));
        if let Stmt::For(header, _) = &statement {
            inside.remove(&Symbol::named(&header.variable));
        }
        let assigned = statement.assigned();
        match statement {
            Stmt::Store(stores) if stores.is_empty() => continue,
            Stmt::If(_, then, otherwise) if then.is_empty() && otherwise.is_empty() => continue,
            Stmt::Scope(inner)
                if !inner.iter().any(|own| {
                    matches!(own, Stmt::Let(..) | Stmt::LetArea(..) | Stmt::Alloc(..))
                }) =>
            {
                block.extend(inner.into_iter().rev())
            }
            other => block.push(other),
        }
        wanted.extend(inside.into_iter().chain(assigned));
    }
    block.reverse();
    wanted
}

fn gather<'a>(block: &'a mut Block, ids: &mut Vec<&'a mut Id>, buffers: &mut BTreeSet<Source>) {
    for statement in block {
        let parts = statement.parts();
        ids.extend(parts.ids);
        buffers.extend(parts.buffers);
        parts
            .blocks
            .into_iter()
            .for_each(|inner| gather(inner, ids, buffers));
    }
}

/// The functions of a module that is being built.
#[derive(Default)]
pub struct Functions(pub Vec<Function>);

impl Functions {
    /// Adds a function unless there is one just like it, and gives its name.
    pub fn define(&mut self, mut function: Function, new_name: impl FnOnce() -> String) -> String {
        for known in &self.0 {
            function.name.clone_from(&known.name);
            if function == *known {
                return function.name;
            }
        }
        let name = new_name();
        self.0.push(Function {
            name: name.clone(),
            ..function
        });
        name
    }
}
