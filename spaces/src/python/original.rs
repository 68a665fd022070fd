//! A loop program as plain C, which stands in for a Python function wherever a C function's own text would be used.
//!
//! It shares nothing with the generators' printer, so that the reference does not repeat their faults.

use std::fmt::Write;

use itertools::Itertools;

use crate::program::loops::{Binding, Original, Parameter, Signature, Stmt};
use crate::program::{
    BinaryOp, Element, Expr, ExprKind, Program, Role, Source, TableValues, Type, UnaryOp, Var,
};

struct Printer<'a> {
    program: &'a Program,
    text: String,
}

pub fn of(program: &Program) -> Original {
    let name = format!("{}_loops", program.name);
    let mut printer = Printer {
        program,
        text: include_str!("original.h").into(),
    };
    printer.function(&name);
    let parameter = |(place, array): (usize, &crate::program::Array)| Parameter {
        name: array.name.clone(),
        declaration: pointer(array, &array.name),
        binding: Binding::Pointer(place),
    };
    let parameters = program.arrays.iter().enumerate().map(parameter).collect();
    Original {
        text: printer.text,
        entry: Signature {
            name,
            returns: None,
            parameters,
        },
        fillers: Vec::new(),
    }
}

fn c_type(element: Element) -> String {
    match element.name().split_at(1) {
        ("f", "32") => "float".into(),
        ("f", _) => "double".into(),
        ("i", bits) => format!("int{bits}_t"),
        (_, bits) => format!("uint{bits}_t"),
    }
}

fn pointer(array: &crate::program::Array, name: &str) -> String {
    format!(
        "{}{} *{name}",
        if array.role == Role::Input {
            "const "
        } else {
            ""
        },
        c_type(array.element)
    )
}

fn integer(n: i64) -> String {
    match n {
        i64::MIN => "INT64_MIN".into(),
        _ if n < 0 => format!("({n})"),
        _ => n.to_string(),
    }
}

fn real(x: f64) -> String {
    match x {
        _ if x.is_nan() => "NAN".into(),
        _ if x.is_infinite() => format!("({}INFINITY)", if x < 0.0 { "-" } else { "" }),
        _ if x.is_sign_negative() => format!("({x:?})"),
        _ => format!("{x:?}"),
    }
}

impl Printer<'_> {
    /// Numbered, so that it is neither another's nor one of the C library's.
    fn name(&self, source: Source) -> String {
        let (kind, number) = match source {
            Source::Array { array, .. } => ('a', array),
            Source::Temporary(local) => ('l', local),
            Source::Table(table) => ('t', table),
        };
        format!("{}_{kind}{number}", self.program.declaration(source).0)
    }

    fn line(&mut self, depth: usize, line: &str) {
        writeln!(self.text, "{}{line}", "    ".repeat(depth)).expect("it is a string");
    }

    fn function(&mut self, name: &str) {
        let program = self.program;
        let arrays = program.arrays.iter().enumerate();
        let parameters = arrays
            .map(|(array, it)| pointer(it, &self.name(Source::Array { array, age: 0 })))
            .join(", ");
        self.line(0, &format!("\nstatic void {name}({parameters}) {{"));
        for (number, table) in program.tables.iter().enumerate() {
            let (ty, values) = match &table.values {
                TableValues::Int(values) => {
                    ("int64_t", values.iter().map(|it| integer(*it)).join(", "))
                }
                TableValues::Float(values) => {
                    ("double", values.iter().map(|it| real(*it)).join(", "))
                }
            };
            self.line(
                1,
                &format!(
                    "static const {ty} {}[] = {{{values}}};",
                    self.name(Source::Table(number))
                ),
            );
        }
        let mut allocated = Vec::new();
        for (number, local) in program.function().locals.iter().enumerate() {
            let (ty, name) = (c_type(local.element), self.name(Source::Temporary(number)));
            if local.shape.is_empty() {
                self.line(1, &format!("{ty} {name} = 0;"));
            } else {
                self.line(
                    1,
                    &format!(
                        "{ty} *{name} = tune_py_allocate({}, sizeof({ty}));",
                        local.shape.iter().product::<usize>()
                    ),
                );
                allocated.push(name);
            }
        }
        for array in 0..program.arrays.len() {
            let source = Source::Array { array, age: 0 };
            if !crate::program::walk::touched(&program.function().body).contains(&source) {
                self.line(1, &format!("(void){};", self.name(source)));
            }
        }
        self.block(&program.function().body, 1);
        allocated
            .iter()
            .for_each(|name| self.line(1, &format!("free({name});")));
        self.line(0, "}");
    }

    fn index(&self, index: usize) -> String {
        format!("{}_{index}", self.program.function().indices[index].name)
    }

    fn block(&mut self, block: &[Stmt], depth: usize) {
        for statement in block {
            let head = match statement {
                Stmt::For {
                    index, start, end, ..
                } => {
                    let (index, start, end) =
                        (self.index(*index), self.value(start), self.value(end));
                    format!(
                        "for (int32_t {index} = {start}, {index}_end = {end}; {index} < {index}_end; {index}++) {{"
                    )
                }
                Stmt::While { condition, .. } => {
                    format!("while ({} != 0) {{", self.value(condition))
                }
                Stmt::If { condition, .. } => format!("if ({} != 0) {{", self.value(condition)),
                Stmt::Store(store) => format!(
                    "{} = {};",
                    self.cell(store.target, &store.at),
                    self.value(&store.value)
                ),
            };
            self.line(depth, &head);
            for (number, inner) in statement
                .blocks()
                .into_iter()
                .enumerate()
                .filter(|it| !it.1.is_empty())
            {
                if number > 0 {
                    self.line(depth, "} else {");
                }
                self.block(inner, depth + 1);
            }
            if !matches!(statement, Stmt::Store(_)) {
                self.line(depth, "}");
            }
        }
    }

    fn cell(&self, source: Source, at: &[Expr]) -> String {
        let extents = self.program.extents(source, at.len());
        let term = |(axis, subscript)| match extents[axis + 1..].iter().product::<usize>() {
            1 => self.value(subscript),
            stride => format!("{} * {stride}L", self.value(subscript)),
        };
        match (source, at) {
            (Source::Temporary(_), []) => self.name(source),
            (_, []) => format!("{}[0]", self.name(source)),
            _ => format!(
                "{}[{}]",
                self.name(source),
                at.iter().enumerate().map(term).join(" + ")
            ),
        }
    }

    fn value(&self, expr: &Expr) -> String {
        let ty = c_type(expr.ty.element());
        let single = if expr.ty == Type::F32 { "f" } else { "" };
        match &expr.kind {
            ExprKind::Int(n) if expr.ty == Type::I32 => integer(*n),
            ExprKind::Int(n) => format!("(int64_t){}", integer(*n)),
            ExprKind::Float(x) if expr.ty == Type::F32 => format!("(float){}", real(*x)),
            ExprKind::Float(x) => real(*x),
            ExprKind::Var(Var::Index(index)) => self.index(*index),
            ExprKind::Read(source, at)
                if self.program.declaration(*source).1 == expr.ty.element() =>
            {
                self.cell(*source, at)
            }
            ExprKind::Read(source, at) => format!("({ty}){}", self.cell(*source, at)),
            ExprKind::Cast(to, operand) if to.is_float() => {
                format!("({ty}){}", self.value(operand))
            }
            ExprKind::Cast(to, operand) => {
                format!("({ty})({})(int64_t){}", c_type(*to), self.value(operand))
            }
            ExprKind::Select {
                condition,
                then,
                otherwise,
            } => format!(
                "({} ? {} : {})",
                self.value(condition),
                self.value(then),
                self.value(otherwise)
            ),
            ExprKind::Unary(op, operand) => {
                let operand = self.value(operand);
                let function = match op {
                    UnaryOp::Not => return format!("(!{operand})"),
                    UnaryOp::Neg => return format!("(-{operand})"),
                    UnaryOp::Abs if !expr.ty.is_float() => {
                        return format!("({ty})llabs({operand})");
                    }
                    UnaryOp::Abs => "fabs",
                    UnaryOp::Sqrt => "sqrt",
                    UnaryOp::Floor => "floor",
                    UnaryOp::Ceil => "ceil",
                    UnaryOp::Trunc => "trunc",
                    _ => op.approximated().unwrap_or("rint"),
                };
                format!("{function}{single}({operand})")
            }
            ExprKind::Binary(op, a, b) => {
                use BinaryOp::*;
                let (x, y) = (self.value(a), self.value(b));
                let signs = [
                    (Add, "+"),
                    (Sub, "-"),
                    (Mul, "*"),
                    (Div, "/"),
                    (BitAnd, "&"),
                    (BitOr, "|"),
                    (BitXor, "^"),
                    (And, "&&"),
                    (Or, "||"),
                ];
                let mut signs = signs.into_iter().chain([
                    (Lt, "<"),
                    (Le, "<="),
                    (Gt, ">"),
                    (Ge, ">="),
                    (Eq, "=="),
                    (Ne, "!="),
                ]);
                match (signs.find(|it| it.0 == *op), op) {
                    // Only unsigned integers may wrap in C.
                    (Some((_, sign)), Add | Sub | Mul) if expr.ty == Type::I64 => {
                        format!("(int64_t)((uint64_t){x} {sign} (uint64_t){y})")
                    }
                    (Some((_, sign)), _) => format!("({x} {sign} {y})"),
                    (None, Pow | Atan2) if expr.ty.is_float() => {
                        format!("{}{single}({x}, {y})", format!("{op:?}").to_lowercase())
                    }
                    (None, _) => format!(
                        "({ty})tune_py_{}{}({x}, {y})",
                        format!("{op:?}").to_lowercase(),
                        if expr.ty.is_float() { "_real" } else { "" }
                    ),
                }
            }
            ExprKind::Var(_) | ExprKind::Reduce { .. } => unreachable!("a loop program has none"),
        }
    }
}
