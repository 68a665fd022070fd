//! The loop program as it is being written.

use std::collections::BTreeSet;

use super::aliases::Aliases;
use super::known::Known;
use super::view::Buffer;
use crate::error::Result;
use crate::interval::Interval;
use crate::lowering::build::{self, int};
use crate::lowering::ranges::{Bounds, Linear, Ranges};
use crate::program::loops::{Block, Index, Local, Loops, Place, Stmt};
use crate::program::{
    self, BinaryOp, Element, Expr, ExprKind, Source, Table, TableValues, Type, UnaryOp,
};
use crate::python::Fault;
use crate::{Error, names};

/// Above the number of any fault.
pub const NO_FAULT: i64 = 1 << 30;
/// An integer with more operations is stored before it is used.
const LARGEST_KEPT: usize = 24;
/// Among so many values in the prologue, an equal one is looked for.
const MOST_COMPARED: usize = 500;
/// What a local is called until the user names its value.
pub const UNNAMED: &str = "temporary";

pub struct Code {
    pub loops: Loops,
    pub arrays: Vec<program::Array>,
    pub tables: Vec<Table>,
    pub buffers: Vec<Buffer>,
    /// So many of those are the module's, or arguments.
    pub frozen: usize,
    pub bounds: Bounds,
    /// Each is at least 0 here.
    pub facts: Vec<Linear>,
    pub aliases: Aliases,
    pub known: Known,
    /// In the user's file.
    pub place: Place,
    /// The statements so far of the innermost block.
    pub block: Block,
    /// What is computed from the scalar arguments alone, which runs first.
    pub prologue: Block,
    /// Each value there, with a read of its local.
    hoisted: Vec<(Expr, Expr)>,
    /// The sources that keep one value through the whole call.
    pub invariant: BTreeSet<Source>,
    /// Counts the statements that were ever written.
    pub emitted: usize,
    /// The indices of the loops that array operations make, which the user did not write.
    pub implicit: BTreeSet<usize>,
    /// The locals that one operation fills whole, and that are read only where it has.
    pub fresh: BTreeSet<Source>,
    pub faults: Vec<Fault>,
    /// Counts the tests that were ever written.
    pub tests: usize,
    /// Holds the least number of a fault that has happened.
    pub first_fault: Source,
    /// For each `while` around this place, what a fault sets in order to end it.
    pub stops: Vec<Source>,
    /// Whether the loops around this place belong to an array operation, which may have no cells.
    is_in_nest: bool,
}

/// What [`Code::undo`] goes back to.
pub struct Mark {
    statements: usize,
    facts: Vec<Linear>,
    aliases: Aliases,
    known: Known,
}

/// What is set aside while an inner block is written.
pub struct Outer {
    block: Block,
    facts: Vec<Linear>,
    buffers: usize,
}

/// Loops over a shape, whose body is being written.
pub struct Nest {
    /// The cell's subscripts.
    pub at: Vec<Expr>,
    loops: Vec<(usize, Expr)>,
    was_in_nest: bool,
    outer: Outer,
}

impl Code {
    pub fn new(place: Place) -> Self {
        let mut code = Self {
            loops: Loops::default(),
            arrays: Vec::new(),
            tables: Vec::new(),
            buffers: Vec::new(),
            frozen: 0,
            bounds: Bounds::default(),
            facts: Vec::new(),
            aliases: Aliases::default(),
            known: Known::default(),
            place,
            block: Block::new(),
            prologue: Block::new(),
            hoisted: Vec::new(),
            invariant: BTreeSet::new(),
            emitted: 0,
            implicit: BTreeSet::new(),
            fresh: BTreeSet::new(),
            faults: Vec::new(),
            tests: 0,
            first_fault: Source::Temporary(0),
            stops: Vec::new(),
            is_in_nest: false,
        };
        code.local("first_fault", Element::I32, Vec::new());
        code.prologue = vec![code.assignment(code.first_fault, int(NO_FAULT))];
        code
    }

    pub fn ranges(&self) -> Ranges<'_> {
        Ranges {
            bounds: &self.bounds,
            facts: &self.facts,
        }
    }

    pub fn mark(&self) -> Mark {
        Mark {
            statements: self.block.len(),
            facts: self.facts.clone(),
            aliases: self.aliases.clone(),
            known: self.known.clone(),
        }
    }

    /// Forgets what has been written in this block since. Its locals stay, unused.
    pub fn undo(&mut self, mark: Mark) {
        self.block.truncate(mark.statements);
        (self.facts, self.aliases, self.known) = (mark.facts, mark.aliases, mark.known);
    }

    pub fn declaration(&self, source: Source) -> (Element, &[usize]) {
        match source {
            Source::Array { array, .. } => (self.arrays[array].element, &self.arrays[array].shape),
            Source::Temporary(local) => {
                let local = &self.loops.locals[local];
                (local.element, &local.shape)
            }
            Source::Table(table) => match &self.tables[table] {
                Table {
                    values: TableValues::Int(_),
                    shape,
                    ..
                } => (Element::I64, shape),
                Table { shape, .. } => (Element::F64, shape),
            },
        }
    }

    pub fn local(&mut self, name: &str, element: Element, shape: Vec<usize>) -> Source {
        let name = names::identifier(name);
        self.loops.locals.push(Local {
            name,
            element,
            shape,
        });
        self.declared(Source::Temporary(self.loops.locals.len() - 1))
    }

    /// One of the caller's, under a name that no other has.
    pub fn array(&mut self, name: &str, element: Element, shape: Vec<usize>) -> Source {
        let mut name = names::identifier(name);
        while self.arrays.iter().any(|it| it.name == name) {
            name.push('0');
        }
        self.arrays
            .push(program::Array::input(name, element, shape));
        self.declared(Source::Array {
            array: self.arrays.len() - 1,
            age: 0,
        })
    }

    pub fn table(&mut self, shape: Vec<usize>, values: TableValues) -> Source {
        let source = Source::Table(self.tables.len());
        if let TableValues::Int(values) = &values {
            let range = values
                .iter()
                .map(|n| Interval::point(*n))
                .reduce(Interval::hull);
            self.bounds.cells.extend(range.map(|range| (source, range)));
        }
        let name = format!("table{}", self.tables.len() + 1);
        self.tables.push(Table {
            name,
            shape,
            values,
        });
        source
    }

    fn declared(&mut self, source: Source) -> Source {
        let element = self.declaration(source).0;
        if !element.is_float() {
            self.bounds
                .cells
                .insert(source, Interval::of_element(element));
        }
        source
    }

    /// Gives a local the name of the first variable that holds it.
    pub fn name(&mut self, source: Source, name: &str) {
        if let Source::Temporary(local) = source
            && self.loops.locals[local].name == UNNAMED
        {
            self.loops.locals[local].name = names::identifier(name);
        }
    }

    pub fn read(&self, source: Source, at: Vec<Expr>) -> Expr {
        build::read(source, at, self.declaration(source).0)
    }

    pub fn emit(&mut self, statement: Stmt) {
        self.emitted += 1;
        self.block.push(statement);
    }

    pub fn store(&mut self, target: Source, at: Vec<Expr>, value: Expr) {
        let element = self.declaration(target).0;
        self.emit(build::store(target, at, element, value, self.place.clone()));
    }

    /// A store to a scalar, not yet written.
    pub fn assignment(&self, target: Source, value: Expr) -> Stmt {
        let element = self.declaration(target).0;
        build::store(target, Vec::new(), element, value, self.place.clone())
    }

    pub fn branch(&mut self, condition: Expr, then: Block, otherwise: Block) {
        match condition.as_int() {
            Some(0) => self.block.extend(otherwise),
            Some(_) => self.block.extend(then),
            None => self.emit(build::branch(
                condition,
                then,
                otherwise,
                self.place.clone(),
            )),
        }
    }

    /// Writes into a block of its own, which may not run. So nothing that is learnt there holds after it.
    pub fn nested<T>(&mut self, write: impl FnOnce(&mut Self) -> T) -> (T, Block) {
        let entered = self.enter();
        let result = write(self);
        (result, self.leave(entered))
    }

    /// The start of [`Self::nested`].
    pub fn enter(&mut self) -> Outer {
        Outer {
            block: std::mem::take(&mut self.block),
            facts: self.facts.clone(),
            buffers: self.buffers.len(),
        }
    }

    /// Its end.
    pub fn leave(&mut self, outer: Outer) -> Block {
        self.facts = outer.facts;
        self.known.forget_from(outer.buffers);
        std::mem::replace(&mut self.block, outer.block)
    }

    pub fn assume(&mut self, condition: &Expr, holds: bool) {
        let facts = self.ranges().facts_of(condition, holds);
        self.facts.extend(facts);
    }

    /// The value that an expression has here, in a form that no later store changes.
    pub fn steady(&mut self, expr: Expr) -> Expr {
        let is_plain = matches!(expr.kind, ExprKind::Float(_) | ExprKind::Read(..));
        if self.ranges().is_steady(&expr)
            && (is_plain || !expr.ty.is_float())
            && build::size(&expr) <= LARGEST_KEPT
        {
            return expr;
        }
        self.stored(expr)
    }

    /// The same, always as a local.
    pub fn stored(&mut self, expr: Expr) -> Expr {
        let is_invariant = expr.ty.is_float()
            && expr.variables().is_empty()
            && !build::reads(&expr, &|source| !self.invariant.contains(&source));
        let mut latest = self.hoisted.iter().rev().take(MOST_COMPARED);
        if let Some((_, read)) = latest.find(|it| is_invariant && it.0 == expr) {
            self.emitted += 1;
            return read.clone();
        }
        let local = self.local(UNNAMED, expr.ty.element(), Vec::new());
        let range = self.ranges().of(&expr);
        self.bounds.steady.insert(local, range);
        let (statement, read) = (
            self.assignment(local, expr.clone()),
            self.read(local, Vec::new()),
        );
        self.emit(statement);
        if is_invariant {
            self.invariant.insert(local);
            self.prologue.extend(self.block.pop());
            self.hoisted.push((expr, read.clone()));
        }
        read
    }

    pub fn index(&mut self, name: &str, start: &Expr, end: &Expr) -> usize {
        let values = self.ranges().of_index(start, end);
        self.bounds.add_index(values);
        self.loops.indices.push(Index {
            name: names::identifier(name),
            place: self.place.clone(),
            usual_rounds: None,
        });
        self.loops.indices.len() - 1
    }

    /// Writes loops over every cell of a shape.
    pub fn nest<T>(
        &mut self,
        shape: &[Expr],
        write: impl FnOnce(&mut Self, &[Expr]) -> Result<T>,
    ) -> Result<T> {
        let nest = self.open_nest(shape);
        let result = write(self, &nest.at);
        self.close_nest(nest);
        result
    }

    /// The start of [`Self::nest`].
    pub fn open_nest(&mut self, shape: &[Expr]) -> Nest {
        const NAMES: [&str; 6] = ["i", "j", "k", "l", "m", "n"];
        let (mut at, mut loops) = (vec![int(0); shape.len()], Vec::new());
        for (axis, extent) in shape
            .iter()
            .enumerate()
            .filter(|it| it.1.as_int() != Some(1))
        {
            let index = self.index(NAMES[loops.len() % NAMES.len()], &int(0), extent);
            self.implicit.insert(index);
            at[axis] = build::index(index);
            loops.push((index, extent.clone()));
        }
        let was_in_nest = self.is_in_nest;
        self.is_in_nest |= !loops.is_empty();
        Nest {
            at,
            loops,
            was_in_nest,
            outer: self.enter(),
        }
    }

    /// Its end.
    pub fn close_nest(&mut self, nest: Nest) {
        let mut body = self.leave(nest.outer);
        self.is_in_nest = nest.was_in_nest;
        if nest.loops.iter().all(|it| it.1.as_int() != Some(0)) {
            for (index, end) in nest.loops.into_iter().rev() {
                body = vec![Stmt::For {
                    index,
                    start: int(0),
                    end,
                    body,
                }];
            }
            self.block.extend(body);
        }
    }

    /// Raises unless a condition holds. The kernel goes on after that, so what follows has to be safe either way.
    pub fn require(&mut self, holds: Expr, exception: &str, message: &str) -> Result<()> {
        match holds.as_int() {
            Some(0) if !self.is_in_nest => Err(Error::raising(exception, message)),
            Some(1) => Ok(()),
            _ => {
                self.fault(holds, exception, message);
                Ok(())
            }
        }
    }

    /// The same, left to run time even if it is known.
    pub fn fault(&mut self, holds: Expr, exception: &str, message: &str) {
        let fault = Fault {
            exception: exception.into(),
            message: message.into(),
            line: self.place.line,
            column: self.place.column,
        };
        let place = self
            .faults
            .iter()
            .position(|it| *it == fault)
            .unwrap_or_else(|| {
                self.faults.push(fault);
                self.faults.len() - 1
            });
        self.tests += 1;
        let number = build::select(holds, int(NO_FAULT), int(place as i64 + 1));
        for target in [&[self.first_fault][..], &self.stops].concat() {
            let least = build::binary(BinaryOp::Min, self.read(target, Vec::new()), number.clone());
            self.store(target, Vec::new(), least);
        }
    }

    pub fn add(&self, a: &Expr, b: &Expr) -> Expr {
        self.ranges().exact(BinaryOp::Add, a.clone(), b.clone())
    }

    pub fn subtract(&self, a: &Expr, b: &Expr) -> Expr {
        self.ranges().exact(BinaryOp::Sub, a.clone(), b.clone())
    }

    pub fn multiply(&self, a: &Expr, b: &Expr) -> Expr {
        self.ranges().exact(BinaryOp::Mul, a.clone(), b.clone())
    }

    pub fn compare(&self, op: BinaryOp, a: &Expr, b: &Expr) -> Expr {
        self.ranges().compare(op, a.clone(), b.clone())
    }

    /// The nearest to an integer from `least` to `most`, which are `I32`. If they cross, `least` wins.
    pub fn clamp(&self, value: &Expr, least: &Expr, most: &Expr) -> Expr {
        let capped = self
            .ranges()
            .extreme(BinaryOp::Min, value.clone(), most.clone());
        build::typed(
            self.ranges().extreme(BinaryOp::Max, capped, least.clone()),
            Type::I32,
        )
    }

    /// An integer that is small enough to count or to measure an array, as a steady `I32`.
    pub fn count(&mut self, value: &Expr) -> Result<Expr> {
        let most = int(crate::limits::PYTHON_COUNT);
        let (least, message) = (
            int(-crate::limits::PYTHON_COUNT),
            "a range, a step or an extent is limited to 2^30",
        );
        let fits = build::and(
            self.compare(BinaryOp::Ge, value, &least),
            self.compare(BinaryOp::Le, value, &most),
        );
        if fits.as_int() == Some(0) {
            return Err(Error::new(message));
        }
        self.require(fits, "OverflowError", message)?;
        Ok(self.parameter(self.clamp(value, &least, &most)))
    }

    /// An `I32` in the form in which the dependence test takes it: a sum of indices and steady locals.
    pub fn parameter(&mut self, value: Expr) -> Expr {
        let mut is_sum = true;
        value.walk(&mut |part| {
            is_sum &= !matches!(
                part.kind,
                ExprKind::Cast(..) | ExprKind::Select { .. } | ExprKind::Unary(UnaryOp::Abs, _)
            );
        });
        match is_sum {
            true => self.steady(value),
            false => self.stored(value),
        }
    }
}
