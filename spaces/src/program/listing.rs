//! A loop program as text, for people and tests.

use std::fmt::{self, Write};

use super::loops::{Loops, Stmt};
use super::{BinaryOp, Expr, ExprKind, Program, Source, UnaryOp, Var};

struct Listing<'a> {
    program: &'a Program,
    loops: &'a Loops,
    text: String,
}

impl Program {
    /// Its loops and stores, a line each. `None` for a formula.
    pub fn listing(&self) -> Option<String> {
        let loops = self.loops.as_deref()?;
        let mut listing = Listing {
            program: self,
            loops,
            text: String::new(),
        };
        listing.block(&loops.body, 0).ok()?;
        Some(listing.text)
    }
}

impl Listing<'_> {
    fn block(&mut self, block: &[Stmt], depth: usize) -> fmt::Result {
        let indent = "  ".repeat(depth);
        for statement in block {
            let line = match statement {
                Stmt::For {
                    index, start, end, ..
                } => format!(
                    "for {} in {}..{}",
                    self.loops.indices[*index].name,
                    self.expr(start),
                    self.expr(end)
                ),
                Stmt::While { condition, .. } => format!("while {}", self.expr(condition)),
                Stmt::If { condition, .. } => format!("if {}", self.expr(condition)),
                Stmt::Store(store) => format!(
                    "{} = {}",
                    self.cell(store.target, &store.at),
                    self.expr(&store.value)
                ),
            };
            writeln!(self.text, "{indent}{line}")?;
            for (number, inner) in statement.blocks().into_iter().enumerate() {
                if number > 0 && !inner.is_empty() {
                    writeln!(self.text, "{indent}else")?;
                }
                self.block(inner, depth + 1)?;
            }
        }
        Ok(())
    }

    fn cell(&self, source: Source, at: &[Expr]) -> String {
        let name = match source {
            Source::Array { array, .. } => &self.program.arrays[array].name,
            Source::Temporary(local) => &self.loops.locals[local].name,
            Source::Table(table) => &self.program.tables[table].name,
        };
        match at {
            [] => name.clone(),
            _ => format!("{name}[{}]", self.list(at)),
        }
    }

    fn list<'a>(&self, exprs: impl IntoIterator<Item = &'a Expr>) -> String {
        Vec::from_iter(exprs.into_iter().map(|it| self.expr(it))).join(", ")
    }

    /// In brackets unless it binds at least so tightly.
    fn operand(&self, expr: &Expr, least: u8) -> String {
        match expr.kind {
            ExprKind::Binary(op, ..) if infix(op).is_some_and(|it| it.1 < least) => {
                format!("({})", self.expr(expr))
            }
            _ => self.expr(expr),
        }
    }

    fn expr(&self, expr: &Expr) -> String {
        let call =
            |name: String| format!("{}({})", name.to_lowercase(), self.list(expr.operands()));
        match &expr.kind {
            ExprKind::Int(n) => n.to_string(),
            ExprKind::Float(x) => format!("{x:?}"),
            ExprKind::Var(Var::Index(index)) => self.loops.indices[*index].name.clone(),
            ExprKind::Read(source, at) => self.cell(*source, at),
            ExprKind::Unary(UnaryOp::Neg, a) => format!("-{}", self.operand(a, u8::MAX)),
            ExprKind::Unary(op, _) => call(format!("{op:?}")),
            ExprKind::Binary(op, a, b) => match infix(*op) {
                Some((sign, binds)) => format!(
                    "{} {sign} {}",
                    self.operand(a, binds),
                    self.operand(b, binds + 1)
                ),
                None => call(format!("{op:?}")),
            },
            ExprKind::Cast(element, _) => call(element.to_string()),
            ExprKind::Select { .. } => call("select".into()),
            ExprKind::Var(_) | ExprKind::Reduce { .. } => format!("{expr:?}"),
        }
    }
}

/// Its sign, and how tightly it binds.
fn infix(op: BinaryOp) -> Option<(&'static str, u8)> {
    use BinaryOp::{Add, And, Div, Eq, FloorDiv, Ge, Gt, Le, Lt, Mod, Mul, Ne, Or, Sub};
    Some(match op {
        Or => ("or", 0),
        And => ("and", 1),
        Lt => ("<", 2),
        Le => ("<=", 2),
        Gt => (">", 2),
        Ge => (">=", 2),
        Eq => ("==", 2),
        Ne => ("!=", 2),
        Add => ("+", 3),
        Sub => ("-", 3),
        Mul => ("*", 4),
        Div => ("/", 4),
        FloorDiv => ("//", 4),
        Mod => ("%", 4),
        _ => return None,
    })
}
