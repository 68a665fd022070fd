//! The one printer of expressions.
//!
//! A value is named if it is used twice. It is a vector exactly when it depends on [`Var::Lanes`]. Operations
//! that C lacks are calls named `tune_OPERATION_TYPE`, which each target's runtime header defines.

mod addresses;
mod lanes;
mod library;
mod reduction;
mod scalar;
mod text;
mod vector;

use std::collections::{BTreeMap, BTreeSet, HashMap};

use spaces::program::{Element, Source, Type};

use super::scopes::Scopes;
use super::{Names, brackets, list};
use crate::analysis::values::{DataRanges, narrowest, stored};
use crate::expr::{Dag, Id, Node, Region, Symbol, Var};
use crate::ir::{Argument, Buffer, Call, Cells, Function, Space};
pub use addresses::address;
pub use lanes::{LONGEST_SHUFFLED, lane_stride, shuffled};
pub use library::VectorCall;
use text::Text;
pub use text::{c_type, float_literal, vector_type};

/// Longer expressions get a name, which keeps lines readable.
const LONGEST_INLINE: usize = 56;
/// An integer of no greater depth is written out whole, however much of it repeats.
const DEEPEST_PLAIN: usize = 8;
/// How many operations back the bounds of a float are sought.
const DEEPEST_BOUNDED: usize = 10;

/// How a buffer's cells are reached.
#[derive(Clone, Debug, PartialEq)]
pub enum Access {
    PerAxis,
    /// A single cell, by its name.
    Variable,
    /// By one subscript, into which all are added up.
    Flat,
    /// As the members `x`, `y`, `z` and `w`.
    Members,
    /// By a function, whose last argument is that one subscript. This is the text before it.
    Call(String),
}

/// What a dialect decides for one function.
pub(super) struct Spelling {
    pub index: &'static str,
    pub symbol: fn(&Symbol) -> String,
    pub accesses: BTreeMap<Source, Access>,
}

/// Writes the expressions of one function.
pub struct Printer<'a> {
    pub function: &'a Function,
    /// The function's, and what printing adds.
    pub dag: Dag,
    pub code: Scopes,
    /// Of the vectors at hand.
    pub lanes: i64,
    /// The place of their first lane, in a loop of one round between constants.
    pub first_lane: Option<i64>,
    /// What the file has to define for the code so far.
    pub vector_types: BTreeSet<(Element, i64)>,
    pub vector_calls: BTreeSet<VectorCall>,
    /// The buffers that the code uses by their names, and not only through another's row.
    pub mentioned: BTreeSet<String>,
    counters: &'a [String],
    rank: usize,
    names: Names,
    spelling: Spelling,
    /// Whether innermost reductions take a vector of terms at a time.
    along_reductions: bool,
    /// For the expressions now being printed.
    uses: HashMap<Id, usize>,
    counter_names: HashMap<usize, String>,
    next_value: usize,
    /// Whether loads that are used again should stay in registers.
    has_registers_to_spare: bool,
    /// Whether it declares nothing, however long an expression gets.
    names_nothing: bool,
    index_ranges: Region,
    data_ranges: DataRanges,
}

/// An expression of sizes alone, in C.
pub fn in_one_piece(dag: &Dag, mut id: Id) -> String {
    let function = Function {
        dag: dag.extract(vec![&mut id], |_| None),
        ..Function::default()
    };
    let spelling = Spelling {
        index: "long",
        symbol: Symbol::to_string,
        accesses: BTreeMap::new(),
    };
    Printer::new(&function, &[], 0, Names::new([]), spelling).inline(id)
}

impl<'a> Printer<'a> {
    pub(super) fn new(
        function: &'a Function,
        counters: &'a [String],
        rank: usize,
        names: Names,
        spelling: Spelling,
    ) -> Self {
        let mut data_ranges = DataRanges::default();
        for (source, buffer) in &function.buffers {
            if !buffer.element.is_float() {
                let values = buffer.values.unwrap_or(stored(buffer.element));
                data_ranges.cells.insert(*source, values);
            }
        }
        Self {
            dag: function.dag.clone(),
            code: Scopes::new(function),
            lanes: function.vectors.along_reductions.unwrap_or(1),
            first_lane: None,
            along_reductions: function.vectors.along_reductions.is_some(),
            vector_types: BTreeSet::new(),
            vector_calls: BTreeSet::new(),
            mentioned: BTreeSet::new(),
            uses: HashMap::new(),
            counter_names: HashMap::new(),
            next_value: 0,
            has_registers_to_spare: true,
            names_nothing: false,
            index_ranges: Region::of_sizes(),
            data_ranges,
            function,
            counters,
            rank,
            names,
            spelling,
        }
    }

    pub fn buffer(&self, source: Source) -> &'a Buffer {
        &self.function.buffers[&source]
    }

    /// A name for a value that nothing else has.
    pub fn fresh(&mut self, stem: &str) -> String {
        self.names.numbered(stem, &mut self.next_value)
    }

    /// Says that a variable in the innermost scope holds `id`.
    pub fn bind(&mut self, id: Id, name: &str) {
        self.code.innermost().values.insert(id, name.to_owned());
    }

    /// Declares a constant in the innermost scope.
    pub fn declare(&mut self, c_type: &str, value: &str) -> String {
        let name = self.fresh("v");
        self.code.define(&format!("const {c_type}"), &name, value);
        name
    }

    /// Prints expressions that may share work. With `as_vectors`, those that are the same in all lanes
    /// are spread across one.
    pub fn values(&mut self, roots: &[Id], as_vectors: bool) -> Vec<String> {
        let mut values = Vec::new();
        self.each_value(roots, as_vectors, |_, value| values.push(value));
        values
    }

    /// The same, handing over each before the next is printed.
    pub fn each_value(
        &mut self,
        roots: &[Id],
        as_vectors: bool,
        mut take: impl FnMut(&mut Self, String),
    ) {
        let uses = self.dag.uses(roots);
        let outer = std::mem::replace(&mut self.uses, uses);
        // Loops go first, so that no other value takes up a register while they run.
        for reduction in self.dag.reductions(roots) {
            let is_inner =
                |var: &Var| matches!(var, Var::Counter(_)) && self.code.name_of(*var).is_none();
            if !self.dag.vars(reduction).iter().any(is_inner) {
                self.text(reduction);
            }
        }
        if as_vectors {
            self.relieve_pressure(roots);
        }
        for root in roots {
            let value = if as_vectors {
                self.spread(*root)
            } else {
                self.text(*root)
            };
            take(self, value.code);
        }
        self.uses = outer;
    }

    /// Whether it is printed with no declaration before it.
    pub(super) fn is_plain(&self, id: Id) -> bool {
        !self.dag.depends(id, Var::Data)
            && self.dag.depth(id) <= DEEPEST_PLAIN
            && self.dag.reductions(&[id]).is_empty()
    }

    /// An integer that steers the code.
    pub fn value(&mut self, id: Id) -> String {
        self.steering(id).code
    }

    /// The same, to stand beside `<` or `+`.
    pub fn operand_of_test(&mut self, id: Id) -> String {
        self.steering(id).into_term()
    }

    pub(super) fn condition(&mut self, id: Id) -> String {
        match &self.dag.conjuncts(id)[..] {
            [only] => self.value(*only),
            all => {
                Vec::from_iter(all.iter().map(|test| self.steering(*test).into_test())).join(" && ")
            }
        }
    }

    /// In one piece, however long that gets.
    pub fn inline(&mut self, id: Id) -> String {
        self.unnamed(id).code
    }

    /// A box, as a `tune_box`.
    pub fn cells(&mut self, cells: &Cells) -> String {
        match cells {
            Cells::Area(area) => area.to_string(),
            Cells::Between(limits) => {
                let sides = [0, 1].map(|side| {
                    self.per_axis(limits.iter().map(|limits| limits[side]), side as i64)
                });
                format!("(tune_box){}", list(sides))
            }
        }
    }

    /// An initialiser with a value for every axis of a box.
    pub fn per_axis(&mut self, values: impl IntoIterator<Item = Id>, padding: i64) -> String {
        let mut values = Vec::from_iter(values.into_iter().map(|id| self.value(id)));
        values.resize(self.rank, padding.to_string());
        list(values)
    }

    pub fn arguments(&mut self, call: &Call) -> Vec<String> {
        let argument = |argument: &Argument| match argument {
            Argument::Integer(id) => self.value(*id),
            Argument::Cells(cells) => self.cells(cells),
            Argument::Buffer(buffer) => self.buffer(*buffer).name.clone(),
        };
        call.arguments.iter().map(argument).collect()
    }

    /// The C lvalue of a cell, or with one subscript fewer, of a word.
    pub fn cell(&mut self, source: Source, at: &[Id]) -> String {
        let name = &self.buffer(source).name;
        self.mentioned.insert(name.clone());
        match self.spelling.accesses[&source].clone() {
            Access::PerAxis if self.buffer(source).shape.is_empty() => format!("{name}[0]"),
            Access::PerAxis => format!(
                "{name}{}",
                brackets(at.iter().map(|subscript| self.text(*subscript).code))
            ),
            Access::Variable => name.clone(),
            Access::Flat => format!("{name}[{}]", self.flat_subscript(source, at)),
            Access::Members => format!(
                "{name}.{}",
                ["x", "y", "z", "w"][self.dag.linear_parts(at[0]).1 as usize]
            ),
            Access::Call(start) => format!("{start}{})", self.flat_subscript(source, at)),
        }
    }

    /// How many cells into its buffer a cell is, or with one subscript fewer, how many words.
    pub fn flat_subscript(&mut self, source: Source, at: &[Id]) -> String {
        addresses::flat(self, source, at)
    }

    fn steering(&mut self, id: Id) -> Text {
        if self.is_plain(id) {
            return self.unnamed(id);
        }
        let outer = std::mem::replace(&mut self.uses, self.dag.uses(&[id]));
        let text = self.text(id);
        self.uses = outer;
        text
    }

    fn unnamed(&mut self, id: Id) -> Text {
        let outer = std::mem::replace(&mut self.names_nothing, true);
        let text = self.text(id);
        self.names_nothing = outer;
        text
    }

    fn text(&mut self, id: Id) -> Text {
        if let Some(name) = self.code.holder(id) {
            return Text::atom(name.clone());
        }
        if self.names_nothing || self.is_cheap(id) {
            return self.compute(id);
        }
        let left = self.code.rise(self.code.home(&self.dag, id));
        let mut text = self.compute(id);
        let is_shared = self.uses.get(&id).is_some_and(|uses| *uses > 1);
        // Compilers keep a sum narrow only if a variable holds it.
        let is_narrow_sum =
            matches!(self.dag.node(id), Node::Linear { .. }) && self.narrow_type(id).is_some();
        if is_shared
            || left > 0
            || is_narrow_sum
            || text.is_name()
            || text.code.len() > LONGEST_INLINE
        {
            let name = if text.is_name() {
                text.code
            } else {
                self.declare_value(id, &text.code)
            };
            self.bind(id, &name);
            text = Text::atom(name);
        }
        self.code.descend(left);
        text
    }

    fn compute(&mut self, id: Id) -> Text {
        match self.dag.node(id) {
            Node::Reduce { counter, .. } if !self.is_vector(*counter) => reduction::print(self, id),
            _ if self.is_vector(id) => self.vector(id),
            _ => self.scalar(id),
        }
    }

    /// Constants, plain subscripts and registers, which read better written out each time.
    fn is_cheap(&self, id: Id) -> bool {
        let is_leaf = |id| {
            matches!(
                self.dag.node(id),
                Node::Int(_) | Node::Float(_) | Node::Counter { .. } | Node::Var(_)
            ) && *self.dag.node(id) != Node::Var(Var::Lanes)
        };
        match self.dag.node(id) {
            Node::Linear { terms, .. } => terms.iter().all(|term| is_leaf(term.0)),
            // The others are in memory, where a compiler would load them again after each store.
            Node::Var(Var::Symbol(place)) => matches!(
                self.dag.symbols()[*place].0,
                Symbol::Named(_) | Symbol::Size(_)
            ),
            Node::Read { source, at } => {
                self.buffer(*source).space == Space::Private
                    && at.iter().all(|x| self.dag.as_int(*x).is_some())
            }
            _ => is_leaf(id),
        }
    }

    fn declare_value(&mut self, id: Id, value: &str) -> String {
        let c_type = self.type_of(id);
        self.declare(&c_type, value)
    }

    fn type_of(&mut self, id: Id) -> String {
        let ty = self.dag.ty(id);
        if self.is_vector(id) {
            self.vector_of(ty.element())
        } else if self.function.vectors.narrows_integers && self.is_test(id) {
            c_type(Element::U8).to_owned()
        } else if self.is_index(id) {
            self.spelling.index.to_owned()
        } else {
            c_type(self.narrow_type(id).unwrap_or(ty.element())).to_owned()
        }
    }

    /// The type for a scalar of the data, if one of fewer than 32 bits is wanted and serves.
    fn narrow_type(&mut self, id: Id) -> Option<Element> {
        let is_data = self.function.vectors.narrows_integers
            && self.dag.depends(id, Var::Data)
            && !self.is_vector(id);
        is_data.then(|| narrowest(self.data_ranges.of(&self.dag, id)?))?
    }

    /// Whether a float becomes a narrow integer, and is small enough to go by way of 32 bits. Few
    /// processors turn a vector of floats into one of 64.
    fn fits_32_bits(&mut self, element: Element, float: Id) -> bool {
        let limits = self.data_ranges.of_float(&self.dag, float, DEEPEST_BOUNDED);
        element.bytes() < 4 && limits.iter().all(|limit| limit.abs() < 1e9)
    }

    /// On a processor these are as wide as addresses, which spares the compiler a widening at every use.
    fn is_index(&self, id: Id) -> bool {
        self.dag.ty(id) == Type::I32 && !self.dag.depends(id, Var::Data)
    }

    fn is_vector(&self, id: Id) -> bool {
        self.dag.depends(id, Var::Lanes)
    }
}
