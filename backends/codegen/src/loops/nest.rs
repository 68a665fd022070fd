//! A loop and all inside it, as statements with polyhedral domains and the dependences among them.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use spaces::affine::{Access, Affine, Context, Reader, Symbol, System};
use spaces::program::loops::{self, Block, Stmt};
use spaces::program::{Expr, Program, Source, Type, Var};

use super::dependences::{self, Dependence, second};
use super::normalise::Private;
use super::schedule::Row;
use super::syntax;

/// What is assumed of a loop whose limits come from data.
pub const UNKNOWN_ROUNDS: f64 = 32.0;

/// A private local of more cells is in memory, whatever loops its statements have.
const MOST_IN_REGISTERS: usize = 64;

pub struct Nest {
    /// In the order of the text.
    pub atoms: Vec<Atom>,
    pub dependences: Vec<Dependence>,
    /// What limits and subscripts depend on, besides indices. Each can be computed before the nest.
    pub parameters: Vec<(Expr, Symbol)>,
    /// What is known of the indices around it.
    pub outer: System,
    /// The private locals of its loops.
    pub locals: BTreeMap<Source, Expansion>,
    /// Neither this symbol nor any later one is used.
    pub next_symbol: Symbol,
    /// The indices of its own loops.
    own: BTreeSet<Symbol>,
}

/// Statements that stay together. Any loop among them is a nest of its own.
pub struct Atom {
    /// Of the nest's loops around it, outermost first.
    pub indices: Vec<Symbol>,
    pub domain: System,
    pub body: Block,
    pub accesses: Vec<Access>,
    /// About how many accesses all its instances make.
    pub work: f64,
}

/// A private local, seen as an array with a cell for each round of the loops around it. Those come first in its accesses.
pub struct Expansion {
    /// Each with the values that it takes, where those are known.
    pub indices: Vec<(Symbol, Option<[i64; 2]>)>,
    /// The atoms that use it.
    pub users: Vec<usize>,
}

impl Nest {
    /// `None` for one that is too large to analyse.
    pub fn new(
        program: &Program,
        private: &Private,
        statement: &Stmt,
        outer: &System,
    ) -> Option<Self> {
        let whole = std::slice::from_ref(statement);
        let (written, own) = (loops::written(whole), indices_in(whole));
        let is_invariant = |expr: &Expr| {
            let is_kept = |source: &Source| {
                !written.contains(source) && program.declaration(*source).2.is_empty()
            };
            let is_outer = |var: &Var| !matches!(var, Var::Index(index) if own.contains(index));
            expr.ty == Type::I32
                && syntax::sources_of(expr).iter().all(is_kept)
                && expr.variables().iter().all(is_outer)
        };
        let mut builder = Builder {
            program,
            reader: Reader::new(program, &is_invariant),
            private,
            atoms: Vec::new(),
        };
        builder.outermost(statement, outer);
        let Builder {
            reader, mut atoms, ..
        } = builder;
        let locals = expand(&mut atoms, private);
        let is_shared = |symbol| match symbol < program.function().indices.len() {
            true => !own.contains(&symbol),
            false => reader
                .parameters
                .iter()
                .any(|parameter| parameter.1 == symbol),
        };
        Some(Self {
            dependences: dependences::find(&atoms, is_shared)?,
            parameters: reader.parameters,
            next_symbol: reader.next_symbol,
            outer: outer.clone(),
            atoms,
            locals,
            own,
        })
    }

    /// A function of an atom's indices, at the later instance of a dependence.
    pub fn later(&self, value: &Affine) -> Affine {
        value.renamed(|symbol| {
            if self.own.contains(&symbol) {
                second(symbol)
            } else {
                symbol
            }
        })
    }

    /// Whether a symbol is a quotient, and no index or parameter.
    pub fn is_quotient(&self, program: &Program, symbol: Symbol) -> bool {
        symbol >= program.function().indices.len()
            && self
                .parameters
                .iter()
                .all(|parameter| parameter.1 != symbol)
    }
}

impl Expansion {
    /// Whether all its users have the same function of its indices along a row, so that no two rounds share a cell.
    pub fn is_private_along(&self, row: &Row) -> bool {
        let mut values = self.users.iter().map(|user| row.values.get(user));
        let first = values.next().flatten();
        let is_own = |symbol| self.indices.iter().any(|index| index.0 == symbol);
        values.all(|value| value == first) && first.is_some_and(|value| value.symbols().all(is_own))
    }
}

fn indices_in(block: &[Stmt]) -> BTreeSet<Symbol> {
    let index = |statement: &Stmt| match statement {
        Stmt::For { index, .. } => Some(*index),
        _ => None,
    };
    syntax::statements(block)
        .into_iter()
        .filter_map(index)
        .collect()
}

/// How many values something takes in a set, at most.
pub fn rounds(set: &System, value: &Affine) -> f64 {
    match set.range(value) {
        [Some(least), Some(most)] => (most - least + 1).max(1) as f64,
        _ => UNKNOWN_ROUNDS,
    }
}

/// About how many points a set has: each index's rounds are counted with the outer ones half way.
fn volume(set: &System, indices: &[Symbol]) -> f64 {
    let (mut set, mut volume) = (set.clone(), 1.0);
    for index in indices {
        volume *= rounds(&set, &Affine::of(*index));
        if let [Some(least), Some(most)] = set.range(&Affine::of(*index)) {
            set = set.map(|one| one.substituted(*index, &least.midpoint(most).into()));
        }
    }
    volume
}

struct Builder<'a> {
    program: &'a Program,
    reader: Reader<'a>,
    private: &'a Private,
    atoms: Vec<Atom>,
}

impl Builder<'_> {
    /// Its limits are computed once, so they can be parameters whatever they are.
    fn outermost(&mut self, statement: &Stmt, outer: &System) {
        let Stmt::For {
            index,
            start,
            end,
            body,
        } = statement
        else {
            unreachable!("a nest is a loop");
        };
        let mut context = self
            .reader
            .inside(outer.clone().into(), *index, [start, end]);
        if !self.is_polyhedral(&context, &outer.clone().into()) {
            let [start, end] = [start, end].map(|limit| self.reader.opaque(limit));
            context.parts =
                vec![outer.and([Affine::of(*index) - start, end - Affine::of(*index) - 1])];
            context.is_exact = true;
        }
        self.block(body, &context);
    }

    /// Whether a context is one polyhedron, with no quotient.
    fn is_polyhedral(&self, context: &Context, outer: &Context) -> bool {
        let is_known = |symbol: &Symbol| {
            self.reader.is_index(*symbol)
                || self
                    .reader
                    .parameters
                    .iter()
                    .any(|parameter| parameter.1 == *symbol)
        };
        outer.is_exact
            && context.is_exact
            && context.parts.len() <= 1
            && context
                .parts
                .iter()
                .all(|part| part.symbols().iter().all(is_known))
    }

    /// The contexts of a statement's blocks, if the statements in those can be atoms.
    fn opened(&mut self, statement: &Stmt, context: &Context) -> Option<Vec<Context>> {
        let may_open = match statement {
            Stmt::For { .. } => true,
            Stmt::If {
                then, otherwise, ..
            } => {
                let is_shared = |source: &Source| self.private.contains_key(source);
                loops::has_loops(then)
                    || loops::has_loops(otherwise)
                    || otherwise.is_empty() && !syntax::touched(then).iter().any(is_shared)
            }
            _ => false,
        };
        let inner =
            may_open.then(|| super::normalise::contexts(&mut self.reader, statement, context))?;
        let mut blocks = statement.blocks().into_iter().zip(&inner);
        blocks
            .all(|(block, inner)| block.is_empty() || self.is_polyhedral(inner, context))
            .then_some(inner)
    }

    fn block(&mut self, block: &[Stmt], context: &Context) {
        if context.parts.iter().all(System::is_empty) {
            return;
        }
        let opened = Vec::from_iter(
            block
                .iter()
                .map(|statement| self.opened(statement, context)),
        );
        let is_private = |source: &Source| {
            self.private.contains_key(source)
                && self
                    .program
                    .declaration(*source)
                    .2
                    .iter()
                    .product::<usize>()
                    <= MOST_IN_REGISTERS
        };
        let locals = block
            .chunks(1)
            .map(|one| BTreeSet::from_iter(syntax::touched(one).into_iter().filter(is_private)));
        let locals = Vec::from_iter(locals);
        let mut first = 0;
        while first < block.len() {
            let mut last = first;
            if let Some(inner) = &opened[first] {
                for (body, inner) in block[first].blocks().into_iter().zip(inner) {
                    self.block(body, inner);
                }
            } else {
                // Straight-line code that shares a private local stays together, which keeps that in a register.
                let mut held = locals[first].clone();
                for next in (first + 1..block.len()).take_while(|next| opened[*next].is_none()) {
                    if !held.is_disjoint(&locals[next]) {
                        held.extend(locals[last + 1..=next].iter().flatten());
                        last = next;
                    }
                }
                self.atom(&block[first..=last], context);
            }
            first = last + 1;
        }
    }

    fn atom(&mut self, body: &[Stmt], context: &Context) {
        let mut accesses = self.reader.accesses(body, context);
        let inner = indices_in(body);
        accesses.retain(|access| {
            self.private
                .get(&access.source)
                .is_none_or(|index| !inner.contains(index))
        });
        let mut volumes = HashMap::new();
        let work = accesses.iter().map(|access| {
            let Context { parts, indices, .. } = &access.context;
            *volumes
                .entry(indices)
                .or_insert_with(|| parts.first().map_or(0.0, |part| volume(part, indices)))
        });
        let waits = syntax::statements(body)
            .iter()
            .any(|inner| matches!(inner, Stmt::While { .. }));
        self.atoms.push(Atom {
            work: work.sum::<f64>() * if waits { UNKNOWN_ROUNDS } else { 1.0 },
            indices: context.indices.clone(),
            domain: context.parts[0].clone(),
            body: body.to_vec(),
            accesses,
        });
    }
}

/// Puts the indices around each private local before its subscripts.
fn expand(atoms: &mut [Atom], private: &Private) -> BTreeMap<Source, Expansion> {
    let mut locals = BTreeMap::new();
    for (source, scope) in private {
        let uses = |atom: &Atom| {
            atom.indices.contains(scope) && syntax::touched(&atom.body).contains(source)
        };
        let users = Vec::from_iter((0..atoms.len()).filter(|number| uses(&atoms[*number])));
        let Some(first) = users.first().map(|user| &atoms[*user]) else {
            continue;
        };
        let depth = 1 + first
            .indices
            .iter()
            .take_while(|index| *index != scope)
            .count();
        let range = |index: Symbol| {
            let mut ends = Vec::new();
            for user in &users {
                let [least, most] = atoms[*user].domain.range(&Affine::of(index));
                ends.extend([least?, most?]);
            }
            Some([*ends.iter().min()?, *ends.iter().max()?])
        };
        let is_alone = users.len() == 1 && depth == first.indices.len();
        let indices = Vec::from_iter(
            first.indices[..depth]
                .iter()
                .map(|index| (*index, range(*index))),
        );
        for user in &users {
            let accesses = &mut atoms[*user].accesses;
            accesses.retain(|access| !is_alone || access.source != *source);
            for access in accesses
                .iter_mut()
                .filter(|access| access.source == *source)
            {
                access
                    .at
                    .splice(..0, indices.iter().map(|index| Some(Affine::of(index.0))));
            }
        }
        locals.insert(*source, Expansion { indices, users });
    }
    locals
}
