//! From a loop program to the IR. Whatever loop a [`Planner`] has no plan for stays as the user wrote it.

mod expressions;
mod memory;
mod midway;
pub mod plain;
mod shared;
mod steps;
mod vector;

use std::collections::{BTreeMap, BTreeSet, HashMap};

use itertools::Itertools;
use spaces::affine::Symbol as Index;
use spaces::program::loops::Stmt as Given;
use spaces::program::{Program, Role, Source};

use super::formulas::Lifted;
use super::nest::Nest;
use super::scan::Step;
use super::{LoopAnalysis, syntax};
use crate::expr::{Dag, Id, Region, Span, Symbol, Var};
use crate::ir::{
    Argument, Block, Buffer, Call, Function, Kind, Loop, Module, Parameter, Ring, Space, Stmt,
};
use crate::print::Names;
use memory::Home;
pub use midway::Midway;

/// What a target decides.
pub trait Planner {
    /// For the loop of an index. With `is_shared`, threads already share a loop around it.
    fn plan(&self, index: Index, is_shared: bool) -> Option<Plan<'_>>;

    /// For a run of statements that starts with the loop of an index, if other code does their work.
    fn replacement(&self, _index: Index) -> Option<&Lifted> {
        None
    }
}

/// How one nest runs.
pub struct Plan<'a> {
    pub nest: &'a Nest,
    pub steps: Vec<Step>,
    /// How many rounds of a jammed loop go through the vector loop together, by its name.
    pub unrolls: BTreeMap<String, i64>,
    pub vectors: Vectors,
}

/// Which of the innermost loops that could be vectors are.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Vectors {
    All,
    /// Those whose cells follow each other in memory.
    Contiguous,
    None,
}

impl Vectors {
    pub fn include(self, is_contiguous: bool) -> bool {
        self == Self::All || self == Self::Contiguous && is_contiguous
    }
}

/// Keeps every loop as it is.
pub struct Plain;

impl Planner for Plain {
    fn plan(&self, _: Index, _: bool) -> Option<Plan<'_>> {
        None
    }
}

/// What the lowering needs to know of a target.
#[derive(Clone, Copy)]
pub struct Capacities {
    /// Of the largest local that is private. Larger ones are rings, or in threads, scratch.
    pub private_bytes: i64,
    pub vector_bytes: i64,
    /// Into how many parts a loop with private copies is cut.
    pub threads: i64,
    /// Whether the body of a parallel loop becomes a function.
    pub outlines: bool,
}

/// Builds the functions of one module.
pub struct Lowering<'a> {
    pub analysis: &'a LoopAnalysis,
    planner: &'a dyn Planner,
    capacities: Capacities,
    pub dag: Dag,
    pub names: Names,
    /// For the caller's arrays and the rings, ports.
    pub buffers: BTreeMap<Source, Buffer>,
    /// The caller's arrays in order, and then the large locals.
    pub rings: Vec<(Source, Ring)>,
    pub functions: Vec<Function>,
    /// Of each thread.
    pub scratch_bytes: i64,
    /// The value of each of the program's indices that is in scope.
    pub indices: HashMap<Index, Id>,
    /// The names that have been given out for each stem, and the integers that are in scope.
    spellings: HashMap<(String, bool), Vec<String>>,
    integers: Vec<String>,
    homes: HashMap<Source, Home>,
    /// Buffers, and single cells, that others stand in for: a thread's copy, or a lane's total.
    copies: HashMap<Source, (Source, Id)>,
    stand_ins: HashMap<(Source, Vec<Id>), (Source, Vec<Id>)>,
    is_shared: bool,
}

impl<'a> Lowering<'a> {
    /// `names` has what the target reserves. The arrays get theirs first, and in order.
    pub fn new(
        analysis: &'a LoopAnalysis,
        planner: &'a dyn Planner,
        capacities: Capacities,
        names: Names,
    ) -> Self {
        let mut lowering = Self {
            dag: Dag::new(&analysis.program.tables),
            buffers: BTreeMap::new(),
            rings: Vec::new(),
            functions: Vec::new(),
            scratch_bytes: 0,
            indices: HashMap::new(),
            spellings: HashMap::new(),
            integers: Vec::new(),
            homes: HashMap::new(),
            copies: HashMap::new(),
            stand_ins: HashMap::new(),
            is_shared: false,
            analysis,
            planner,
            capacities,
            names,
        };
        lowering.declare_given();
        lowering
    }

    pub fn program(&self) -> &'a Program {
        &self.analysis.program
    }

    /// The whole program.
    pub fn body(&mut self) -> Block {
        let body = &self.program().function().body;
        let mut outermost = syntax::touched(body);
        outermost.retain(|source| {
            matches!(source, Source::Temporary(_)) && !self.analysis.private.contains_key(source)
        });
        let mut block = Vec::from_iter(
            outermost
                .into_iter()
                .filter_map(|source| self.allocate(source, &[])),
        );
        block.extend(self.block(body));
        block
    }

    /// The same as a function of its rings, which the driver calls.
    pub fn module(&mut self, name: &str) -> Module {
        let block = self.body();
        let call = self.outline(name, block);
        let slot = self.dag.int(0);
        let in_main = |(ring, (source, _)): (usize, &(Source, Ring))| {
            (
                *source,
                Buffer {
                    space: Space::slot(ring, slot),
                    ..self.buffers[source].clone()
                },
            )
        };
        let buffers = self.rings.iter().enumerate().map(in_main).collect();
        let functions = std::mem::take(&mut self.functions);
        self.module_of(
            functions,
            crate::lower::driver(&self.dag, buffers, vec![call.whole()]),
        )
    }

    /// With the rings and the tables so far.
    pub fn module_of(&self, functions: Vec<Function>, driver: Function) -> Module {
        let tables = self.program().tables.iter().enumerate();
        let module = Module {
            rings: self.rings.iter().map(|ring| ring.1.clone()).collect(),
            tables: tables
                .map(|(number, table)| {
                    (table.clone(), self.buffers[&Source::Table(number)].element)
                })
                .collect(),
            counters: Vec::new(),
            rank: 1,
            functions,
            driver,
        };
        debug_assert_eq!(crate::ir::Lowered::verify(&module), Ok(()), "{module}");
        module
    }

    /// Makes a function of some statements. It is passed the integers and the buffers that come from outside them.
    pub fn outline(&mut self, stem: &str, mut body: Block) -> Call {
        open_last_scopes(&mut body);
        let mut uses = Uses::default();
        uses.add(&self.dag, &self.functions, &mut body);
        let is_passed = |source: &&Source| {
            !uses.allocated.contains(source)
                && matches!(
                    self.buffers[source].space,
                    Space::Port { .. } | Space::Private
                )
        };
        let passed = Vec::from_iter(uses.buffers.iter().filter(is_passed).copied());
        let mut buffers = self.buffers.clone();
        for source in &passed {
            let space = Space::Port {
                is_written: uses.written.contains(source),
                is_alone: true,
            };
            buffers
                .entry(*source)
                .and_modify(|buffer| buffer.space = space);
        }
        let integers = Vec::from_iter(
            self.integers
                .iter()
                .filter(|name| uses.symbols.contains(&Symbol::named(name)))
                .cloned(),
        );
        let parameters = integers
            .iter()
            .cloned()
            .map(Parameter::Integer)
            .chain(passed.iter().copied().map(Parameter::Buffer));
        let function = Function {
            name: self.unique(stem),
            kind: Kind::Separate,
            parameters: parameters.collect(),
            buffers,
            body,
            ..Function::default()
        };
        let integers = Vec::from_iter(
            integers
                .iter()
                .map(|name| Argument::Integer(self.dag.named(name))),
        );
        let call = Call::new(
            &function.name,
            integers
                .into_iter()
                .chain(passed.into_iter().map(Argument::Buffer)),
        );
        self.functions.push(function.closed(&self.dag, &[]));
        call
    }

    /// Statements of the program.
    pub fn block(&mut self, block: &[Given]) -> Block {
        let (mut lowered, mut rest) = (Block::new(), block);
        while let Some(first) = rest.first() {
            let lifted = match first {
                Given::For { index, .. } => self.planner.replacement(*index),
                _ => None,
            };
            lowered.push(match lifted {
                Some(lifted) => self.replace(lifted).whole(),
                None => self.scoped(|this| this.statement(first)),
            });
            rest = &rest[lifted.map_or(1, |lifted| lifted.statements)..];
        }
        lowered
    }

    /// Declares a function with a formula's name and arrays, whose body is left to the target.
    fn replace(&mut self, lifted: &Lifted) -> Call {
        let mut buffers = BTreeMap::new();
        for (view, array) in lifted.views.iter().zip(&lifted.program.arrays) {
            let (source, is_written) = (self.home(view.source), array.role != Role::Input);
            let space = Space::Port {
                is_written,
                is_alone: true,
            };
            let known = buffers.entry(source).or_insert(Buffer {
                space,
                ..self.buffers[&source].clone()
            });
            known.space = if is_written { space } else { known.space };
        }
        let passed = Vec::from_iter(
            lifted
                .views
                .iter()
                .map(|view| self.home(view.source))
                .unique(),
        );
        let steps = lifted
            .steps
            .as_ref()
            .map(|steps| (self.unique("steps"), self.value(steps)));
        let integers = steps.iter().map(|it| Parameter::Integer(it.0.clone()));
        let function = Function {
            name: lifted.program.name.clone(),
            parameters: integers
                .chain(passed.iter().copied().map(Parameter::Buffer))
                .collect(),
            buffers,
            ..Function::default()
        };
        self.functions.push(function.closed(&self.dag, &[]));
        let integers = steps.map(|it| Argument::Integer(it.1)).into_iter();
        Call::new(
            &lifted.program.name,
            integers.chain(passed.into_iter().map(Argument::Buffer)),
        )
    }

    /// Statements whose integers end with them.
    pub fn scoped(&mut self, make: impl FnOnce(&mut Self) -> Block) -> Stmt {
        let outer = self.integers.len();
        let block = make(self);
        self.integers.truncate(outer);
        Stmt::Scope(block)
    }

    fn statement(&mut self, statement: &Given) -> Block {
        let mut block = Block::new();
        match statement {
            Given::For { index, .. }
                if let Some(plan) = self.planner.plan(*index, self.is_shared) =>
            {
                return self.planned(&plan);
            }
            Given::For {
                index,
                start,
                end,
                body,
            } => {
                let limits = [(start, "first"), (end, "end")].map(|(limit, stem)| {
                    let limit = self.value(limit);
                    self.settled(stem, limit, &mut block)
                });
                let (name, value) =
                    self.counter(&self.program().function().indices[*index].name, limits);
                self.indices.insert(*index, value);
                let private = self
                    .analysis
                    .private
                    .iter()
                    .filter(|local| local.1 == index);
                let mut inner =
                    Vec::from_iter(private.filter_map(|local| self.allocate(*local.0, &[])));
                inner.extend(self.block(body));
                block.push(Loop::new(&name, limits).around(inner));
            }
            Given::While {
                condition, body, ..
            } => {
                let (name, condition) = (self.integer("goes_on"), self.value(condition));
                let again = Stmt::Assign(Symbol::named(&name), condition);
                let repeat = Stmt::While(
                    self.dag.named(&name),
                    [self.block(body), vec![again]].concat(),
                );
                block.extend([Stmt::Let(name, condition), repeat]);
            }
            Given::If {
                condition,
                then,
                otherwise,
                ..
            } => {
                let (condition, then, otherwise) = (
                    self.value(condition),
                    self.block(then),
                    self.block(otherwise),
                );
                block.push(Stmt::either(&self.dag, condition, then, otherwise));
            }
            Given::Store(store) => block.push(Stmt::Store(vec![self.store(store)])),
        }
        block
    }

    /// An integer that keeps its value, whatever is stored from now on.
    pub fn settled(&mut self, stem: &str, value: Id, block: &mut Block) -> Id {
        match self.dag.depends(value, Var::Data) {
            true => self.named(stem, value, block),
            false => value,
        }
    }

    /// An integer in a variable of its own, unless it is a constant or has one.
    pub fn named(&mut self, stem: &str, value: Id, block: &mut Block) -> Id {
        if self.dag.node(value).operands().is_empty() && !self.dag.depends(value, Var::Data) {
            return value;
        }
        let (name, range) = (self.integer(stem), self.range(value));
        block.push(Stmt::Let(name.clone(), value));
        self.dag.bounded(Symbol::Named(name), range)
    }

    fn range(&mut self, value: Id) -> Span {
        Region::of_sizes().range(&mut self.dag, value)
    }

    /// The name and the value of a new loop's variable.
    pub fn counter(&mut self, stem: &str, [start, end]: [Id; 2]) -> (String, Id) {
        let (name, first) = (self.integer(stem), self.range(start).lo);
        let range = Span::new(first, self.range(end).hi.saturating_sub(1).max(first));
        (name.clone(), self.dag.bounded(Symbol::Named(name), range))
    }

    /// A name for an integer, which stays taken to the end of the scope.
    pub fn integer(&mut self, stem: &str) -> String {
        let earlier = self.spellings.get(&(stem.to_owned(), true));
        let free = earlier.and_then(|names| {
            names
                .iter()
                .find(|name| !self.integers.contains(name))
                .cloned()
        });
        let name = free.unwrap_or_else(|| self.spell(stem, true));
        self.integers.push(name.clone());
        name
    }

    /// A name that nothing else has.
    pub fn unique(&mut self, stem: &str) -> String {
        self.spell(stem, false)
    }

    fn spell(&mut self, stem: &str, is_integer: bool) -> String {
        let safe = spaces::identifier(stem);
        let is_new = [true, false]
            .iter()
            .all(|kind| !self.spellings.contains_key(&(stem.to_owned(), *kind)));
        let name = if is_new {
            self.names.claim(&safe)
        } else {
            self.names
                .numbered(&format!("{}_", safe.trim_end_matches('_')), &mut 2)
        };
        self.spellings
            .entry((stem.to_owned(), is_integer))
            .or_default()
            .push(name.clone());
        name
    }
}

/// A scope that ends with its block needs no braces.
fn open_last_scopes(block: &mut Block) {
    while let Some(Stmt::Scope(inner)) = block.pop_if(|last| matches!(last, Stmt::Scope(_))) {
        block.extend(inner);
    }
    for statement in block {
        statement
            .parts()
            .blocks
            .into_iter()
            .for_each(open_last_scopes);
    }
}

/// What some statements use.
#[derive(Default)]
struct Uses {
    symbols: BTreeSet<Symbol>,
    buffers: BTreeSet<Source>,
    written: BTreeSet<Source>,
    allocated: BTreeSet<Source>,
}

impl Uses {
    fn add(&mut self, dag: &Dag, functions: &[Function], block: &mut Block) {
        for statement in block {
            match statement {
                Stmt::Alloc(source, _) => _ = self.allocated.insert(*source),
                Stmt::Store(stores) => self.written.extend(stores.iter().map(|store| store.target)),
                Stmt::Call(call, _) => {
                    let callee = functions
                        .iter()
                        .filter(|function| function.name == call.function);
                    self.written.extend(
                        callee
                            .flat_map(|callee| &callee.buffers)
                            .filter(|(_, buffer)| buffer.space.is_written_port())
                            .map(|buffer| buffer.0),
                    );
                }
                _ => {}
            }
            let parts = statement.parts();
            let ids = Vec::from_iter(parts.ids.into_iter().map(|id| *id));
            self.symbols
                .extend(ids.iter().flat_map(|id| dag.symbols_of(*id)).cloned());
            self.buffers.extend(
                dag.reads(&ids)
                    .into_iter()
                    .map(|read| read.0)
                    .chain(parts.buffers),
            );
            parts
                .blocks
                .into_iter()
                .for_each(|inner| self.add(dag, functions, inner));
        }
    }
}
