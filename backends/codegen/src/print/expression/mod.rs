//! The one printer of expressions for C and its relatives.
//!
//! Each value is placed in the outermost loop that fixes everything it depends on, and is named if
//! it is used twice. A value is a vector exactly when it depends on [`Var::Lanes`]. Operations that
//! C lacks are calls named `tune_OPERATION_TYPE`, which each target's runtime header defines.

mod address;
mod library;
mod narrow;
mod reduction;
mod scalar;
mod text;
mod vector;

use std::collections::{BTreeSet, HashMap};

use spaces::program::{Element, Source, Type};

use crate::expr::{Dag, Id, Node, Span, Traversal, Var};
use crate::print::{Block, Names};
pub use library::VectorCall;
use text::Text;
pub use text::{c_type, float_literal, vector_type};

/// Longer expressions get a name, which keeps lines readable.
const LONGEST_INLINE: usize = 56;

/// Memory as the generated code sees it: a C array with one subscript per axis.
#[derive(Clone, Debug)]
pub struct Buffer {
    pub name: String,
    pub element: Element,
    /// Along each axis.
    pub lengths: Vec<i64>,
    /// If it is in the one block that several buffers share: how many bytes in.
    pub block_offset: Option<i64>,
}

/// What things are called in one function.
pub struct Symbols {
    pub names: Names,
    pub indices: Vec<String>,
    /// The user's name for each counter, by number.
    pub counters: Vec<String>,
    pub buffers: HashMap<Source, Buffer>,
}

/// How vectors are used.
#[derive(Clone, Copy, Debug)]
pub struct Lanes {
    pub count: i64,
    /// Whether innermost reductions take a vector of terms at a time.
    pub along_reductions: bool,
    /// How many the processor has registers for.
    pub registers: usize,
}

/// How subscripts are written.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Subscripts {
    /// In `long`, and one to each axis.
    PerAxis,
    /// In `int`, and added up into one for any buffer that has lengths.
    Flat,
}

/// The body of one loop, or of the function.
#[derive(Default)]
struct Scope {
    /// The variables that it fixes, with their names.
    binds: Vec<(Var, String)>,
    code: Block,
    values: HashMap<Id, String>,
    /// The vectors that hold weights.
    weights: HashMap<Id, String>,
    /// Row pointers, with how far into their block their buffer is.
    rows: HashMap<address::RowKey, (String, i64)>,
}

/// Writes the body of one function.
pub struct Printer<'a> {
    pub dag: &'a mut Dag,
    symbols: Symbols,
    lanes: Lanes,
    subscripts: Subscripts,
    scopes: Vec<Scope>,
    /// For the expressions now being printed.
    uses: HashMap<Id, usize>,
    counter_names: HashMap<usize, String>,
    next_value: usize,
    /// Whether loads that are used again should stay in registers.
    has_registers_to_spare: bool,
    vector_types: BTreeSet<(Element, i64)>,
    mentioned: BTreeSet<String>,
    /// The functions that stand in for some buffers.
    fetchers: HashMap<Source, String>,
    /// The lengths of the buffers that have any left to run time.
    dynamic_lengths: HashMap<Source, Vec<Id>>,
    /// Whether it declares nothing, however long an expression gets.
    names_nothing: bool,
    /// If weights are loaded as they are wanted: the order of the work.
    by_weights: Option<Traversal>,
    /// Whether integers are declared with the narrowest type that holds them.
    narrows_integers: bool,
    /// The bounds found so far.
    data_ranges: HashMap<Id, Option<Span>>,
    /// The library's vector functions that the code calls, if it may call any.
    pub vector_calls: Option<BTreeSet<VectorCall>>,
}

impl<'a> Printer<'a> {
    pub fn new(dag: &'a mut Dag, symbols: Symbols, lanes: Lanes) -> Self {
        Self {
            dag,
            symbols,
            lanes,
            subscripts: Subscripts::PerAxis,
            scopes: vec![Scope::default()],
            uses: HashMap::new(),
            counter_names: HashMap::new(),
            next_value: 0,
            has_registers_to_spare: true,
            vector_types: BTreeSet::new(),
            mentioned: BTreeSet::new(),
            fetchers: HashMap::new(),
            dynamic_lengths: HashMap::new(),
            names_nothing: false,
            by_weights: None,
            narrows_integers: false,
            data_ranges: HashMap::new(),
            vector_calls: None,
        }
    }

    /// One that makes no vectors.
    pub fn of_scalars(dag: &'a mut Dag, symbols: Symbols, subscripts: Subscripts) -> Self {
        let lanes = Lanes {
            count: 1,
            along_reductions: false,
            registers: 0,
        };
        Self {
            subscripts,
            ..Self::new(dag, symbols, lanes)
        }
    }

    /// An expression of parameters alone, with no declarations before it.
    pub fn in_one_piece(dag: &'a mut Dag, id: Id) -> String {
        let symbols = Symbols {
            names: Names::new([]),
            indices: Vec::new(),
            counters: Vec::new(),
            buffers: HashMap::new(),
        };
        let mut printer = Self {
            names_nothing: true,
            ..Self::of_scalars(dag, symbols, Subscripts::PerAxis)
        };
        printer.text(id).code
    }

    /// For more weights than registers: has each loaded once for all the vectors that it multiplies.
    pub fn load_weights_in_turn(&mut self, traversal: Traversal) {
        self.by_weights = Some(traversal);
    }

    /// Gives a buffer lengths that are expressions, in place of those that it came with.
    pub fn vary_lengths(&mut self, source: Source, lengths: Vec<Id>) {
        self.dynamic_lengths.insert(source, lengths);
    }

    /// Says that `var` is called `name`, and is fixed throughout the innermost body.
    pub fn fix(&mut self, var: Var, name: &str) {
        self.innermost().binds.push((var, name.to_owned()));
    }

    /// The function's body, and the vector types that it needs defined.
    pub fn finish(mut self) -> (Block, BTreeSet<(Element, i64)>) {
        (self.close(), self.vector_types)
    }

    /// Starts the body of a loop over `var`, which the code calls `name`.
    pub fn open(&mut self, var: Var, name: &str) {
        let mut binds = vec![(var, name.to_owned())];
        if var == Var::Lanes {
            binds.push((Var::FirstLane, name.to_owned()));
        }
        self.scopes.push(Scope {
            binds,
            ..Scope::default()
        });
    }

    /// Ends the innermost body and hands it over, to be put in its loop.
    pub fn close(&mut self) -> Block {
        self.scopes
            .pop()
            .map(|scope| scope.code)
            .unwrap_or_default()
    }

    /// The innermost body so far.
    pub fn code(&mut self) -> &mut Block {
        &mut self.innermost().code
    }

    pub fn index_name(&self, axis: usize) -> String {
        self.symbols.indices[axis].clone()
    }

    /// A name for a value that nothing else has.
    pub fn fresh(&mut self, stem: &str) -> String {
        self.symbols.names.numbered(stem, &mut self.next_value)
    }

    /// Says that a variable in the innermost body holds `id`.
    pub fn bind(&mut self, id: Id, name: &str) {
        self.innermost().values.insert(id, name.to_owned());
    }

    /// Prints expressions that may share work. With `as_vectors`, those that are the same in all lanes
    /// are spread across one.
    pub fn values(&mut self, roots: &[Id], as_vectors: bool) -> Vec<String> {
        let uses = self.dag.uses(roots);
        let outer = std::mem::replace(&mut self.uses, uses);
        // Loops go first, so that no other value takes up a register while they run.
        for reduction in self.dag.reductions(roots) {
            let is_inner =
                |var: &Var| matches!(var, Var::Counter(_)) && self.name_of(*var).is_none();
            if !self.dag.vars(reduction).iter().any(is_inner) {
                self.text(reduction);
            }
        }
        if as_vectors {
            self.relieve_pressure(roots);
        }
        let print = |root: &Id| {
            if as_vectors {
                self.spread(*root).code
            } else {
                self.text(*root).code
            }
        };
        let values = roots.iter().map(print).collect();
        self.uses = outer;
        values
    }

    /// Has single cells of a source read by calling a function on their subscripts.
    pub fn read_by_calling(&mut self, source: Source, function: &str) {
        self.fetchers.insert(source, function.to_owned());
    }

    /// The C lvalue of a cell.
    pub fn cell(&mut self, source: Source, at: &[Id]) -> String {
        if let Some(function) = self.fetchers.get(&source).cloned() {
            let subscripts: Vec<Text> = at.iter().map(|subscript| self.text(*subscript)).collect();
            return Text::call(&function, &subscripts).code;
        }
        let mut cell = self.symbols.buffers[&source].name.clone();
        self.mentioned.insert(cell.clone());
        if self.subscripts == Subscripts::Flat && !self.symbols.buffers[&source].lengths.is_empty()
        {
            return format!("{cell}[{}]", self.flat_subscript(source, at));
        }
        for subscript in at {
            cell += &format!("[{}]", self.text(*subscript).code);
        }
        if at.is_empty() { cell + "[0]" } else { cell }
    }

    /// Whether the code so far uses a buffer by its name, and not only through another's row.
    pub fn mentions(&self, buffer: &str) -> bool {
        self.mentioned.contains(buffer)
    }

    pub fn buffer_name(&self, source: Source) -> String {
        self.symbols.buffers[&source].name.clone()
    }

    /// Those taken so far, for code that goes on in the same braces.
    pub fn names(&self) -> &Names {
        &self.symbols.names
    }

    pub fn element(&self, source: Source) -> Element {
        self.symbols.buffers[&source].element
    }

    /// Declares a constant in the innermost body.
    pub fn declare(&mut self, c_type: &str, value: &str) -> String {
        let name = self.fresh("v");
        self.code()
            .line(format!("const {c_type} {name} = {value};"));
        name
    }

    fn text(&mut self, id: Id) -> Text {
        if let Some(name) = self
            .scopes
            .iter()
            .rev()
            .find_map(|scope| scope.values.get(&id))
        {
            return Text::atom(name.clone());
        }
        if self.names_nothing || self.is_cheap(id) {
            return self.compute(id);
        }
        let inner = self.scopes.split_off(self.home(id) + 1);
        let text = self.compute(id);
        let shared = self.uses.get(&id).is_some_and(|uses| *uses > 1);
        let needs_name = shared || !inner.is_empty() || self.is_narrow_sum(id);
        let text = if needs_name || text.is_name() || text.code.len() > LONGEST_INLINE {
            let name = if text.is_name() {
                text.code
            } else {
                self.declare_value(id, &text.code)
            };
            self.bind(id, &name);
            Text::atom(name)
        } else {
            text
        };
        self.scopes.extend(inner);
        text
    }

    fn compute(&mut self, id: Id) -> Text {
        match self.dag.node(id) {
            Node::Reduce { counter, .. } if !self.is_vector(*counter) => self.reduction(id),
            _ if self.is_vector(id) => self.vector(id),
            _ => self.scalar(id),
        }
    }

    /// Constants and plain subscripts, which read better written out each time.
    fn is_cheap(&self, id: Id) -> bool {
        let leaf = |id| match self.dag.node(id) {
            Node::Var(var) => !matches!(var, Var::Lanes | Var::Parameter(_)),
            node => matches!(node, Node::Int(_) | Node::Float(_) | Node::Counter { .. }),
        };
        let parameter = |id| matches!(self.dag.node(id), Node::Var(Var::Parameter(_)));
        match self.dag.node(id) {
            Node::Linear { terms, .. } => {
                terms.iter().all(|term| leaf(term.0) || parameter(term.0))
            }
            _ => leaf(id),
        }
    }

    /// The outermost scope in which `id` can be computed.
    fn home(&self, id: Id) -> usize {
        let fixes = |scope: &Scope| {
            scope
                .binds
                .iter()
                .any(|bound| self.dag.depends(id, bound.0))
        };
        self.scopes.iter().rposition(fixes).unwrap_or(0)
    }

    fn name_of(&self, var: Var) -> Option<&str> {
        let mut binds = self.scopes.iter().rev().flat_map(|scope| &scope.binds);
        binds
            .find(|bound| bound.0 == var)
            .map(|bound| bound.1.as_str())
    }

    fn declare_value(&mut self, id: Id, value: &str) -> String {
        let c_type = self.type_of(id);
        self.declare(&c_type, value)
    }

    fn type_of(&mut self, id: Id) -> String {
        let ty = self.dag.ty(id);
        if self.is_vector(id) {
            self.vector_of(ty.element())
        } else if self.is_long(id) {
            self.subscript_type().to_owned()
        } else {
            c_type(self.narrow_type(id).unwrap_or(ty.element())).to_owned()
        }
    }

    fn subscript_type(&self) -> &'static str {
        match self.subscripts {
            Subscripts::PerAxis => "long",
            Subscripts::Flat => "int",
        }
    }

    /// Subscripts are as wide as addresses, which spares the compiler a widening at every use.
    fn is_long(&self, id: Id) -> bool {
        self.dag.ty(id) == Type::I32 && !self.dag.depends(id, Var::Data)
    }

    fn is_vector(&self, id: Id) -> bool {
        self.dag.depends(id, Var::Lanes)
    }

    fn innermost(&mut self) -> &mut Scope {
        self.scopes
            .last_mut()
            .expect("the function's own scope stays open")
    }
}
