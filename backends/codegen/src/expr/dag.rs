//! Expressions as a graph in which equal expressions are one node, so that common ones are free.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use spaces::program::{
    BinaryOp, Boundary, DynamicSize, Element, Reducer, Source, Table, Type, UnaryOp,
};

use super::{Span, Symbol};

/// A node of a [`Dag`]. Operands have smaller ids than their users.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Id(u32);

impl Id {
    /// Nodes are numbered from 0, without gaps.
    pub fn number(self) -> usize {
        self.0 as usize
    }
}

/// Something that an expression's value depends on.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Var {
    /// The cell's subscript along an axis.
    Index(usize),
    /// The subscript of a register block's first cell. Unrolling leaves it alone.
    Corner(usize),
    /// `t`.
    Step,
    /// A reduction's variable. Only [`Node::Counter`] stands for it.
    Counter(usize),
    /// A [`Symbol`], by its place among the graph's.
    Symbol(usize),
    /// The variable of a vector loop: one more in each lane than in the lane before.
    Lanes,
    /// The value of [`Var::Lanes`] in the first lane.
    FirstLane,
    /// A lane's number, where a vector is filled one lane at a time.
    Lane,
    /// The contents of memory. No node stands for it; every read depends on it.
    Data,
}

/// One operation.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Node {
    Int(i64),
    /// The bits of an `f64`.
    Float(u64),
    Var(Var),
    /// A reduction's variable. It carries its range, so it can be bounded without its context.
    Counter {
        number: usize,
        start: Id,
        end: Id,
    },
    /// An integer sum, with its terms in order of id and no coefficient zero.
    Linear {
        terms: Vec<(Id, i64)>,
        constant: i64,
    },
    /// `index` brought into `0..extent`. Under `Fixed` and `Zero` it clamps, only to keep the read safe.
    Edge {
        rule: Boundary,
        index: Id,
        extent: i64,
        /// If the extent is left to run time: what it is, while `extent` is the most that it can be.
        actual: Option<Id>,
    },
    /// A cell that is always there to be read, so any read may be hoisted or run on a branch not taken.
    Read {
        source: Source,
        at: Vec<Id>,
    },
    Unary(UnaryOp, Id),
    Binary(BinaryOp, Id, Id),
    Cast(Element, Id),
    Select {
        condition: Id,
        then: Id,
        otherwise: Id,
    },
    /// Over an empty range, the reducer's identity.
    Reduce {
        reducer: Reducer,
        counter: Id,
        term: Id,
    },
    /// `value` as it is `by` cells further along the vector axis, to be got by a shuffle.
    Shifted {
        value: Id,
        by: i64,
    },
}

impl Node {
    pub fn operands(&self) -> Vec<Id> {
        match self {
            Self::Int(_) | Self::Float(_) | Self::Var(_) => Vec::new(),
            Self::Linear { terms, .. } => terms.iter().map(|term| term.0).collect(),
            Self::Read { at, .. } => at.clone(),
            Self::Edge { index, actual, .. } => [*index].into_iter().chain(*actual).collect(),
            Self::Unary(_, x) | Self::Cast(_, x) | Self::Shifted { value: x, .. } => vec![*x],
            Self::Counter {
                start: a, end: b, ..
            }
            | Self::Binary(_, a, b)
            | Self::Reduce {
                counter: a,
                term: b,
                ..
            } => vec![*a, *b],
            Self::Select {
                condition,
                then,
                otherwise,
            } => vec![*condition, *then, *otherwise],
        }
    }

    fn operands_mut(&mut self) -> Vec<&mut Id> {
        match self {
            Self::Int(_) | Self::Float(_) | Self::Var(_) => Vec::new(),
            Self::Linear { terms, .. } => terms.iter_mut().map(|term| &mut term.0).collect(),
            Self::Read { at, .. } => at.iter_mut().collect(),
            Self::Edge { index, actual, .. } => [index].into_iter().chain(actual).collect(),
            Self::Unary(_, x) | Self::Cast(_, x) | Self::Shifted { value: x, .. } => vec![x],
            Self::Counter {
                start: a, end: b, ..
            }
            | Self::Binary(_, a, b)
            | Self::Reduce {
                counter: a,
                term: b,
                ..
            } => vec![a, b],
            Self::Select {
                condition,
                then,
                otherwise,
            } => vec![condition, then, otherwise],
        }
    }
}

#[derive(Clone, Debug, PartialEq)]
struct Entry {
    node: Node,
    ty: Type,
    /// Sorted.
    vars: Vec<Var>,
    depth: usize,
}

/// Owns nodes. They are made through the simplifying constructors in `algebra`.
#[derive(Clone, Debug, Default)]
pub struct Dag {
    entries: Vec<Entry>,
    ids: HashMap<(Type, Node), Id>,
    /// With the values that each may take. One may be here several times, as different places know it.
    symbols: Vec<(Symbol, Span)>,
    /// The first symbols.
    sizes: Vec<DynamicSize>,
    tables: Arc<[Table]>,
    /// By a counter's number.
    most_terms: HashMap<usize, i64>,
}

impl PartialEq for Dag {
    fn eq(&self, other: &Self) -> bool {
        (&self.entries, &self.symbols, &self.most_terms)
            == (&other.entries, &other.symbols, &other.most_terms)
    }
}

impl Dag {
    pub fn new(tables: &[Table]) -> Self {
        Self {
            tables: tables.into(),
            ..Self::default()
        }
    }

    /// Makes the sizes that are left to run time the first symbols.
    pub fn with_sizes(self, sizes: &[DynamicSize]) -> Self {
        let symbol = |size: &DynamicSize| {
            (
                Symbol::Size(size.name.clone()),
                Span::new(size.least, size.most),
            )
        };
        Self {
            symbols: sizes.iter().map(symbol).collect(),
            sizes: sizes.into(),
            ..self
        }
    }

    /// One figure of each such size.
    pub fn sizes(&self, figure: fn(&DynamicSize) -> i64) -> Vec<i64> {
        self.sizes.iter().map(figure).collect()
    }

    /// The size that a variable is, if it is one.
    pub fn size(&self, var: Var) -> Option<&DynamicSize> {
        match var {
            Var::Symbol(place) => self.sizes.get(place),
            _ => None,
        }
    }

    pub fn rename_size(&mut self, place: usize, name: String) {
        self.symbols[place].0 = Symbol::Size(name);
    }

    pub fn node(&self, id: Id) -> &Node {
        &self.entry(id).node
    }

    pub fn ty(&self, id: Id) -> Type {
        self.entry(id).ty
    }

    /// Everything that the value depends on.
    pub fn vars(&self, id: Id) -> &[Var] {
        &self.entry(id).vars
    }

    pub fn depends(&self, id: Id, var: Var) -> bool {
        self.vars(id).contains(&var)
    }

    /// The longest chain of operations below a node, which bounds the recursion of every pass.
    pub fn depth(&self, id: Id) -> usize {
        self.entry(id).depth
    }

    pub fn len(&self) -> usize {
        self.entries.len()
    }

    pub fn table(&self, table: usize) -> &Table {
        &self.tables[table]
    }

    /// A symbol, as seen where it lies in `range`.
    pub fn bounded(&mut self, symbol: Symbol, range: Span) -> Id {
        let entry = (symbol, range);
        let known = self.symbols.iter().position(|known| *known == entry);
        let place = known.unwrap_or_else(|| {
            self.symbols.push(entry);
            self.symbols.len() - 1
        });
        self.var(Var::Symbol(place))
    }

    pub fn symbol(&mut self, symbol: Symbol) -> Id {
        self.bounded(symbol, Span::ALL)
    }

    pub fn named(&mut self, name: &str) -> Id {
        self.symbol(Symbol::named(name))
    }

    pub fn symbols(&self) -> &[(Symbol, Span)] {
        &self.symbols
    }

    /// The symbols that a value depends on.
    pub fn symbols_of(&self, id: Id) -> impl Iterator<Item = &Symbol> {
        self.vars(id).iter().filter_map(|var| match var {
            Var::Symbol(place) => Some(&self.symbols[*place].0),
            _ => None,
        })
    }

    /// A graph of the roots alone, in which the variables that `symbol_for` knows are symbols. Nothing
    /// is simplified or reordered. The roots become those of the new graph.
    pub fn extract(&self, roots: Vec<&mut Id>, symbol_for: impl Fn(Var) -> Option<Symbol>) -> Self {
        let (mut own, mut new) = (
            Self {
                tables: self.tables.clone(),
                ..Self::default()
            },
            HashMap::new(),
        );
        for old in self.reachable(&Vec::from_iter(roots.iter().map(|root| **root))) {
            let mut node = self.node(old).clone();
            node.operands_mut().into_iter().for_each(|x| *x = new[x]);
            if let Node::Counter { number, .. } = node {
                own.most_terms.insert(number, self.most_terms(old));
            }
            let id = match node {
                Node::Var(Var::Symbol(place)) => {
                    let (symbol, range) = self.symbols[place].clone();
                    own.bounded(symbol, range)
                }
                Node::Var(var) if let Some(symbol) = symbol_for(var) => own.symbol(symbol),
                node => own.intern(self.ty(old), node),
            };
            new.insert(old, id);
        }
        roots.into_iter().for_each(|root| *root = new[root]);
        own
    }

    /// Every node from the one of this number on.
    pub fn ids_from(&self, number: usize) -> impl Iterator<Item = Id> + use<> {
        (number as u32..self.len() as u32).map(Id)
    }

    pub fn as_int(&self, id: Id) -> Option<i64> {
        match self.node(id) {
            Node::Int(value) => Some(*value),
            _ => None,
        }
    }

    pub fn as_float(&self, id: Id) -> Option<f64> {
        match self.node(id) {
            Node::Float(bits) => Some(f64::from_bits(*bits)),
            _ => None,
        }
    }

    /// A subscript without its boundary rule, if it has one.
    pub fn before_edge(&self, id: Id) -> Id {
        match *self.node(id) {
            Node::Edge { index, .. } => index,
            _ => id,
        }
    }

    /// The number, start and end of a [`Node::Counter`].
    pub fn counter_parts(&self, counter: Id) -> (usize, Id, Id) {
        match *self.node(counter) {
            Node::Counter { number, start, end } => (number, start, end),
            _ => unreachable!("a reduction runs over a counter"),
        }
    }

    /// The bytes of the widest value below the roots. Subscripts of gathers take no room in vectors.
    pub fn value_bytes(&self, roots: &[Id]) -> i64 {
        let (mut pending, mut seen, mut widest) = (roots.to_vec(), HashSet::new(), 4);
        while let Some(id) = pending.pop() {
            widest = widest.max(self.ty(id).element().bytes() as i64);
            if seen.insert(id) && !matches!(self.node(id), Node::Read { .. }) {
                pending.extend(self.node(id).operands());
            }
        }
        widest
    }

    /// A bound on the terms of any reduction over this counter, or a part of its range. 0 if none was set.
    pub fn most_terms(&self, counter: Id) -> i64 {
        let number = self.counter_parts(counter).0;
        self.most_terms.get(&number).copied().unwrap_or(0)
    }

    pub fn set_most_terms(&mut self, counter: Id, terms: i64) {
        self.most_terms.insert(self.counter_parts(counter).0, terms);
    }

    pub fn forget_most_terms(&mut self) {
        self.most_terms.clear();
    }

    /// The roots and all that they use, operands first.
    pub fn reachable(&self, roots: &[Id]) -> Vec<Id> {
        let mut seen: HashSet<Id> = roots.iter().copied().collect();
        let mut found: Vec<Id> = seen.iter().copied().collect();
        let mut next = 0;
        while let Some(&id) = found.get(next) {
            let operands = self.node(id).operands();
            found.extend(operands.into_iter().filter(|x| seen.insert(*x)));
            next += 1;
        }
        found.sort();
        found
    }

    /// How many users each reachable node has, a root counting as one.
    pub fn uses(&self, roots: &[Id]) -> HashMap<Id, usize> {
        let mut uses = HashMap::new();
        let users = self.reachable(roots).into_iter();
        let operands = users.flat_map(|id| self.node(id).operands());
        for id in operands.chain(roots.iter().copied()) {
            *uses.entry(id).or_default() += 1;
        }
        uses
    }

    /// The distinct reads below the roots.
    pub fn reads(&self, roots: &[Id]) -> Vec<(Source, Vec<Id>)> {
        let read = |id| match self.node(id) {
            Node::Read { source, at } => Some((*source, at.clone())),
            _ => None,
        };
        self.reachable(roots).into_iter().filter_map(read).collect()
    }

    /// The reductions below the roots, inner ones first.
    pub fn reductions(&self, roots: &[Id]) -> Vec<Id> {
        let mut found = self.reachable(roots);
        found.retain(|id| matches!(self.node(*id), Node::Reduce { .. }));
        found
    }

    /// The reductions below the roots that lie inside no other.
    pub fn outermost_reductions(&self, roots: &[Id]) -> Vec<Id> {
        let mut all = self.reductions(roots);
        let terms: Vec<Id> = all
            .iter()
            .flat_map(|id| self.node(*id).operands())
            .collect();
        let nested = self.reductions(&terms);
        all.retain(|id| !nested.contains(id));
        all
    }

    /// Adds a node as it is.
    pub(super) fn intern(&mut self, ty: Type, node: Node) -> Id {
        let key = (ty, node);
        if let Some(id) = self.ids.get(&key) {
            return *id;
        }
        let node = key.1.clone();
        let operands = node.operands();
        let mut vars: Vec<Var> = operands
            .iter()
            .flat_map(|x| self.vars(*x))
            .copied()
            .collect();
        match node {
            Node::Var(var) => vars.push(var),
            Node::Counter { number, .. } => vars.push(Var::Counter(number)),
            Node::Read { .. } => vars.push(Var::Data),
            Node::Reduce { counter, .. } => {
                let bound = Var::Counter(self.counter_parts(counter).0);
                vars.retain(|var| *var != bound);
            }
            _ => {}
        }
        vars.sort();
        vars.dedup();
        let depth = 1 + operands.iter().map(|x| self.depth(*x)).max().unwrap_or(0);
        let id = Id(self.entries.len() as u32);
        self.entries.push(Entry {
            node,
            ty,
            vars,
            depth,
        });
        self.ids.insert(key, id);
        id
    }

    fn entry(&self, id: Id) -> &Entry {
        &self.entries[id.0 as usize]
    }
}
