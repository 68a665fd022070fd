//! Statements as C. One walk serves every target.

use itertools::Itertools;
use spaces::program::Type;

use super::expression::{Access, Printer, Spelling};
use super::scopes::{BufferSet, Scope};
use super::{Names, c_type, stores};
use crate::expr::{Id, Symbol, Var};
use crate::ir::{Block, Buffer, Cover, Function, Loop, LoopKind, Module, Parameter, Stmt, Store};

/// A signature longer than this gets a line for each parameter.
const LONGEST_HEADING: usize = 110;

/// How a target differs from C.
pub trait Dialect {
    /// The type of subscripts and of the integers that statements declare.
    const INDEX: &'static str = "long";
    /// Whether values are moved out of loops here, or left to a compiler that weighs registers itself.
    const HOISTS: bool = false;
    /// Whether a loop's pragma opens its body, or stands before the loop.
    const PRAGMAS_INSIDE: bool = false;

    fn symbol(symbol: &Symbol) -> String {
        symbol.to_string()
    }

    fn access(&self, _function: &Function, _buffer: &Buffer) -> Access {
        Access::PerAxis
    }

    fn pragma(_kind: &LoopKind) -> Option<String> {
        None
    }

    fn counter_type(_kind: &LoopKind) -> &'static str {
        Self::INDEX
    }

    /// The text of a statement, or `None` for its form in C. It may also print through `printer`.
    fn spell(&mut self, printer: &mut Printer, statement: &Stmt) -> Option<String>;

    /// A store of a whole word, given its values.
    fn store_word(_printer: &mut Printer, _store: &Store, _values: &[String]) -> String {
        unreachable!("this target stores single cells")
    }

    /// Prints what a function starts with. It is asked last, when `printer` knows what the rest uses.
    fn enter(&mut self, _printer: &mut Printer) {}
}

/// What stands between a function's braces. `names` has those that are taken outside it.
pub fn body<D: Dialect>(
    dialect: &mut D,
    module: &Module,
    names: &Names,
    function: &Function,
) -> String {
    let accesses = function
        .buffers
        .iter()
        .map(|(source, buffer)| (*source, dialect.access(function, buffer)));
    let spelling = Spelling {
        index: D::INDEX,
        symbol: D::symbol,
        accesses: accesses.collect(),
    };
    let mut names = names.clone();
    names.reserve(function.buffers.values().map(|buffer| buffer.name.clone()));
    names.reserve(
        function
            .parameters
            .iter()
            .filter_map(|parameter| match parameter {
                Parameter::Integer(name) | Parameter::Constant(name) => Some(name.clone()),
                _ => None,
            }),
    );
    let mut assigned = Vec::new();
    function.walk(|statement| {
        assigned.extend(statement.assigned());
        if let Stmt::Let(name, _) | Stmt::For(Loop { variable: name, .. }, _) = statement {
            names.reserve([name.clone()]);
        }
    });
    let printer = Printer::new(function, &module.counters, module.rank, names, spelling);
    let mut walk = Walk {
        dialect,
        printer,
        assigned,
    };
    walk.block(&function.body);
    let rest = std::mem::take(&mut walk.printer.code.innermost().lines);
    walk.dialect.enter(&mut walk.printer);
    walk.printer
        .code
        .close()
        .iter()
        .chain(&rest)
        .map(|line| format!("    {line}\n"))
        .collect()
}

/// A whole function, after an empty line.
pub fn definition(function: &Function, heading: &str, body: &str) -> String {
    let about = if function.about.is_empty() {
        String::new()
    } else {
        format!("/* {} */\n", function.about)
    };
    format!("\n{about}{heading} {{\n{body}}}\n")
}

/// `start` ends with the function's name.
pub fn heading(start: &str, parameters: &[String]) -> String {
    match format!("{start}({})", parameters.join(", ")) {
        short if short.len() <= LONGEST_HEADING => short,
        _ => format!("{start}(\n        {})", parameters.join(",\n        ")),
    }
}

/// A port as a parameter. `restrict` is that word as the language spells it.
pub fn pointer_parameter(buffer: &Buffer, restrict: &str) -> String {
    let constant = if buffer.space.is_written_port() {
        ""
    } else {
        "const "
    };
    format!(
        "{constant}{} *{restrict} {}",
        c_type(buffer.element),
        buffer.name
    )
}

/// A call, as a statement.
pub fn call(function: &str, arguments: impl IntoIterator<Item: std::fmt::Display>) -> String {
    format!("{function}({});", arguments.into_iter().join(", "))
}

/// `start` has the variable's type and first value, unless it carries on. The body runs while `needs` places are left.
pub fn loop_heading(
    variable: &str,
    start: Option<(&str, &str)>,
    end: &str,
    step: i64,
    needs: i64,
) -> String {
    let first = start.map_or(String::new(), |(c_type, start)| {
        format!("{c_type} {variable} = {start}")
    });
    let test = if needs == 1 {
        format!("{variable} < {end}")
    } else {
        format!("{variable} + {needs} <= {end}")
    };
    let next = if step == 1 {
        format!("{variable}++")
    } else {
        format!("{variable} += {step}")
    };
    format!("for ({first}; {test}; {next})")
}

struct Walk<'a, D> {
    dialect: &'a mut D,
    printer: Printer<'a>,
    /// Anywhere in the function.
    assigned: Vec<Symbol>,
}

impl<D: Dialect> Walk<'_, D> {
    fn block(&mut self, block: &Block) {
        for statement in block {
            if let Stmt::For(..) | Stmt::While(..) = statement {
                self.forget(statement);
            }
            match self.dialect.spell(&mut self.printer, statement) {
                Some(text) => self.printer.code.line(&text),
                None => self.in_c(statement),
            }
            if statement.blocks().is_empty() {
                self.forget(statement);
            }
        }
    }

    fn in_c(&mut self, statement: &Stmt) {
        let printer = &mut self.printer;
        match statement {
            Stmt::For(header, body) => self.counted(statement, header, body),
            Stmt::While(condition, body) => {
                let heading = format!("while ({})", printer.inline(*condition));
                self.fenced(&heading, body);
            }
            Stmt::If(condition, then, otherwise) => {
                self.branches("if", *condition, then, otherwise)
            }
            Stmt::Scope(body) => self.fenced("", body),
            Stmt::Let(name, value) => {
                let (symbol, value) = (Symbol::named(name), printer.value(*value));
                let qualifier = if self.assigned.contains(&symbol) {
                    ""
                } else {
                    "const "
                };
                printer
                    .code
                    .define(&format!("{qualifier}{}", D::INDEX), name, &value);
                self.bind(|own| *own == symbol);
            }
            Stmt::LetArea(area, cells) => {
                let cells = printer.cells(cells);
                printer.code.define("tune_box", &area.to_string(), &cells);
                self.bind(
                    |own| matches!(own, Symbol::Start(of, _) | Symbol::End(of, _) if of == area),
                );
            }
            Stmt::Assign(symbol, value) => {
                let value = printer.value(*value);
                printer.code.assign(&D::symbol(symbol), &value);
            }
            Stmt::Clip(cells) => {
                let cells = printer.cells(cells);
                printer
                    .code
                    .statement(&format!("if (!tune_clip(&box, {cells})) return"));
            }
            Stmt::Store(stores) => stores::scalars(printer, stores, D::store_word),
            Stmt::Call(own, Cover::Whole) => {
                let text = call(&own.function, printer.arguments(own));
                printer.code.line(&text);
            }
            Stmt::Comment(words) => printer.code.line(&format!("/* {words} */")),
            Stmt::Hint(..) | Stmt::Prefetch(..) => {}
            other => unreachable!("this target has no {other:?}"),
        }
    }

    fn branches(&mut self, keyword: &str, condition: Id, then: &Block, otherwise: &Block) {
        let heading = format!("{keyword} ({})", self.printer.condition(condition));
        self.fenced(&heading, then);
        match &otherwise[..] {
            [] => {}
            [Stmt::If(condition, then, otherwise)] if self.printer.is_plain(*condition) => {
                self.branches("else if", *condition, then, otherwise)
            }
            _ => self.fenced("else", otherwise),
        }
    }

    /// What is safe inside may rest on the heading, so nothing is moved out.
    fn fenced(&mut self, heading: &str, body: &Block) {
        self.printer.code.open(Scope {
            is_fence: true,
            ..Scope::default()
        });
        self.block(body);
        self.printer.code.close_under(heading);
    }

    fn counted(&mut self, statement: &Stmt, header: &Loop, body: &Block) {
        let Loop {
            variable,
            start,
            end,
            step,
            kind,
            ..
        } = header;
        let c_type = if self.printer.dag.ty(*end) == Type::I64 {
            "long"
        } else {
            D::counter_type(kind)
        };
        let (start, end) = (
            start.map(|start| self.printer.value(start)),
            self.printer.operand_of_test(*end),
        );
        let heading = loop_heading(
            variable,
            start.as_deref().map(|start| (c_type, start)),
            &end,
            *step,
            header.needs(),
        );
        let (changed, writes) = self.changes(statement);
        self.printer.code.open_loop(Var::Lanes, variable);
        let scope = self.printer.code.innermost();
        if !matches!(kind, LoopKind::Vector(..)) {
            scope.binds.clear();
        }
        scope
            .binds
            .extend(changed.into_iter().map(|var| (var, String::new())));
        (scope.writes, scope.is_fence) = (writes, !D::HOISTS);
        self.bind(|own| *own == Symbol::named(variable));
        let (inside, before) = if D::PRAGMAS_INSIDE {
            (D::pragma(kind), None)
        } else {
            (None, D::pragma(kind))
        };
        self.printer.code.innermost().lines.extend(inside);
        match kind {
            LoopKind::Vector(..) => stores::vector_loop_body(&mut self.printer, header, body),
            _ => self.block(body),
        }
        self.printer
            .code
            .close_under(&before.into_iter().chain([heading]).join("\n"));
    }

    /// Says that the innermost scope fixes some symbols.
    fn bind(&mut self, is_own: impl Fn(&Symbol) -> bool) {
        let vars = self
            .vars(is_own)
            .into_iter()
            .map(|var| (var, String::new()));
        self.printer.code.innermost().binds.extend(vars);
    }

    fn vars(&self, is_wanted: impl Fn(&Symbol) -> bool) -> Vec<Var> {
        self.printer
            .dag
            .symbols()
            .iter()
            .positions(|known| is_wanted(&known.0))
            .map(Var::Symbol)
            .collect()
    }

    fn forget(&mut self, statement: &Stmt) {
        let (vars, written) = self.changes(statement);
        self.printer.code.forget(&self.printer.dag, &vars, written);
    }

    /// The variables and buffers that a statement may change.
    fn changes(&self, statement: &Stmt) -> (Vec<Var>, BufferSet) {
        let (code, mut vars, mut written) = (&self.printer.code, Vec::new(), 0);
        statement.walk(&mut |inner| {
            vars.extend(
                inner
                    .assigned()
                    .into_iter()
                    .flat_map(|symbol| self.vars(|own| *own == symbol)),
            );
            match inner {
                Stmt::Store(stores) => stores
                    .iter()
                    .for_each(|store| written |= code.changed_by(store.target)),
                Stmt::Move { to, .. } => written |= code.changed_by(to.0),
                Stmt::Alloc(buffer, _) => written |= code.changed_by(*buffer),
                Stmt::Clip(_) => {
                    vars.extend(self.vars(|own| matches!(own, Symbol::Start(..) | Symbol::End(..))))
                }
                Stmt::Barrier | Stmt::Copy(_) | Stmt::Await(_) | Stmt::Rotate { .. } => {
                    written = BufferSet::MAX
                }
                Stmt::Call(..) | Stmt::Tasks(_) | Stmt::Launch(..) => {
                    written = BufferSet::MAX;
                    vars.extend(self.vars(|own| matches!(own, Symbol::Origin(_) | Symbol::Step)));
                }
                _ => {}
            }
        });
        (vars, written)
    }
}
