//! The braces that are open in a function being printed: their lines so far, and the values that they hold.
//!
//! A value goes in the outermost scope that fixes all it depends on, and is forgotten when any of that changes.

use std::cell::RefCell;
use std::collections::{BTreeMap, HashMap};

use spaces::program::Source;

use crate::expr::{Dag, Id, Node, Var};
use crate::ir::Function;

/// A set of a function's buffers. Beyond 128, several share a bit, which only loses some reuse.
pub type BufferSet = u128;

/// A row pointer: the memory that it is in, and its offset there as terms and their strides.
pub type RowKey = (String, Vec<(Id, i64)>);

#[derive(Default)]
pub struct Scope {
    /// The variables that it fixes or changes, each with its name if it is no symbol.
    pub binds: Vec<(Var, String)>,
    pub writes: BufferSet,
    /// Whether no value leaves it.
    pub is_fence: bool,
    pub lines: Vec<String>,
    pub values: HashMap<Id, String>,
    /// The vectors that hold weights.
    pub weights: HashMap<Id, String>,
    /// Row pointers, with how far into their block their buffer is.
    pub rows: HashMap<RowKey, (String, i64)>,
}

pub struct Scopes {
    open: Vec<Scope>,
    /// Those that the value now being printed has left, the innermost first.
    left: Vec<Scope>,
    /// For each buffer: itself, and those that a store to it may change.
    buffers: BTreeMap<Source, (BufferSet, BufferSet)>,
    /// By a node's number.
    reads: RefCell<Vec<BufferSet>>,
}

impl Scopes {
    pub fn new(function: &Function) -> Self {
        let all = || {
            function
                .buffers
                .iter()
                .zip((0..BufferSet::BITS).cycle().map(|place| 1 << place))
        };
        let buffers = all().map(|((source, buffer), own)| {
            let others = all().filter(|((_, other), _)| buffer.space.may_overlap(other.space));
            (
                *source,
                (own, others.fold(own, |set, (_, other)| set | other)),
            )
        });
        Self {
            open: vec![Scope::default()],
            left: Vec::new(),
            buffers: buffers.collect(),
            reads: RefCell::default(),
        }
    }

    pub fn open(&mut self, scope: Scope) {
        self.open.push(scope);
    }

    /// Starts the body of a loop over lanes or terms, whose variable the code calls `name`.
    pub fn open_loop(&mut self, var: Var, name: &str) {
        let vars = [var]
            .into_iter()
            .chain((var == Var::Lanes).then_some(Var::FirstLane));
        self.open(Scope {
            binds: vars.map(|var| (var, name.to_owned())).collect(),
            ..Scope::default()
        });
    }

    /// Ends the innermost scope, and hands over its lines.
    pub fn close(&mut self) -> Vec<String> {
        self.open.pop().map(|scope| scope.lines).unwrap_or_default()
    }

    /// Ends it, and puts it in braces after a heading.
    pub fn close_under(&mut self, heading: &str) {
        let body = self.close();
        self.braced(heading, body);
    }

    pub fn innermost(&mut self) -> &mut Scope {
        self.open
            .last_mut()
            .expect("the function's own scope stays open")
    }

    pub fn depth(&self) -> usize {
        self.open.len()
    }

    pub fn line(&mut self, text: &str) {
        self.innermost()
            .lines
            .extend(text.lines().map(String::from));
    }

    pub fn braced(&mut self, heading: &str, body: Vec<String>) {
        self.line(format!("{heading} {{").trim_start());
        self.innermost()
            .lines
            .extend(body.into_iter().map(|line| format!("    {line}")));
        self.line("}");
    }

    /// `declarator` ends with the name.
    pub fn define(&mut self, c_type: &str, declarator: &str, value: &str) {
        self.assign(&format!("{c_type} {declarator}"), value);
    }

    pub fn assign(&mut self, target: &str, value: &str) {
        self.statement(&format!("{target} = {value}"));
    }

    pub fn statement(&mut self, expression: &str) {
        self.line(&format!("{expression};"));
    }

    /// The variable that holds a value, if one can be seen.
    pub fn holder(&self, id: Id) -> Option<&String> {
        self.open
            .iter()
            .rev()
            .find_map(|scope| scope.values.get(&id))
    }

    pub fn name_of(&self, var: Var) -> Option<&str> {
        let mut binds = self.open.iter().rev().flat_map(|scope| &scope.binds);
        binds
            .find(|bound| bound.0 == var)
            .map(|bound| bound.1.as_str())
    }

    /// The outermost scope in which a value can be computed.
    pub fn home(&self, dag: &Dag, id: Id) -> usize {
        let fixes = |scope: &Scope| {
            scope.is_fence
                || self.reads_any(dag, id, scope.writes)
                || scope.binds.iter().any(|bound| dag.depends(id, bound.0))
        };
        self.open.iter().rposition(fixes).unwrap_or(0)
    }

    /// Whether it can be computed where the printer now is.
    pub fn is_available(&self, dag: &Dag, id: Id) -> bool {
        let is_left = |var: &Var| {
            self.left
                .iter()
                .flat_map(|scope| &scope.binds)
                .any(|bound| bound.0 == *var)
        };
        let has_value = |var: &Var| match var {
            Var::Data => !self
                .left
                .iter()
                .any(|scope| self.reads_any(dag, id, scope.writes)),
            Var::Symbol(_) => !is_left(var),
            _ => self.name_of(*var).is_some(),
        };
        dag.vars(id).iter().all(has_value)
    }

    /// Leaves the scopes inside `home`, and says how many those are.
    pub fn rise(&mut self, home: usize) -> usize {
        let count = self.open.len() - home - 1;
        self.left.extend(self.open.drain(home + 1..).rev());
        count
    }

    pub fn descend(&mut self, count: usize) {
        self.open
            .extend(self.left.drain(self.left.len() - count..).rev());
    }

    /// The buffers that a store to one may change.
    pub fn changed_by(&self, target: Source) -> BufferSet {
        self.buffers[&target].1
    }

    /// Drops the values that depend on some variables or buffers.
    pub fn forget(&mut self, dag: &Dag, vars: &[Var], written: BufferSet) {
        if vars.is_empty() && written == 0 {
            return;
        }
        let mut open = std::mem::take(&mut self.open);
        let holds = |id: Id| {
            !self.reads_any(dag, id, written) && !vars.iter().any(|var| dag.depends(id, *var))
        };
        for scope in &mut open {
            scope.values.retain(|id, _| holds(*id));
            scope
                .rows
                .retain(|key, _| key.1.iter().all(|term| holds(term.0)));
        }
        self.open = open;
    }

    pub fn reads_any(&self, dag: &Dag, id: Id, buffers: BufferSet) -> bool {
        let mut reads = self.reads.borrow_mut();
        for new in dag.ids_from(reads.len()) {
            let own = match dag.node(new) {
                Node::Read { source, .. } => self.buffers[source].0,
                _ => 0,
            };
            let all = dag
                .node(new)
                .operands()
                .iter()
                .fold(own, |set, operand| set | reads[operand.number()]);
            reads.push(all);
        }
        reads[id.number()] & buffers != 0
    }
}
