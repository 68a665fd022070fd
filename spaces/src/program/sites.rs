//! A loop program's stores, with what stands around each and about how often it runs.

use super::loops::{Index, Stmt, Store};
use super::{BinaryOp, Expr, ExprKind, Program, UnaryOp, Var};

/// One store in the text.
#[derive(Clone, Debug)]
pub struct Site<'a> {
    /// What it does.
    pub store: &'a Store,
    /// The counted loops around it, outermost first: each one's index, and its usual number of rounds.
    pub loops: Vec<(usize, f64)>,
    /// The limits and conditions that decide how often it runs.
    pub controls: Vec<&'a Expr>,
}

impl Site<'_> {
    /// About how often it runs, if every test holds and every `while` takes one round.
    pub fn executions(&self) -> f64 {
        self.loops.iter().map(|(_, rounds)| rounds).product()
    }
}

/// A guess at each index's usual value, for limits that depend on outer indices.
#[derive(Clone, Debug, Default)]
pub struct Midpoints(Vec<(usize, f64)>);

impl Midpoints {
    /// Of a loop whose limits come from data.
    const USUAL_ROUNDS: f64 = 16.0;

    /// Enters a loop, and gives its usual number of rounds.
    pub fn enter(&mut self, index: usize, start: &Expr, end: &Expr) -> f64 {
        self.0.retain(|known| known.0 != index);
        let Some((start, end)) = self.value(start).zip(self.value(end)) else {
            return Self::USUAL_ROUNDS;
        };
        self.0.push((index, (start + end - 1.0) / 2.0));
        (end - start).max(1.0)
    }

    fn value(&self, expr: &Expr) -> Option<f64> {
        use BinaryOp::*;
        match &expr.kind {
            ExprKind::Int(value) => Some(*value as f64),
            ExprKind::Var(Var::Index(index)) => {
                Some(self.0.iter().find(|known| known.0 == *index)?.1)
            }
            ExprKind::Cast(_, x) => self.value(x),
            ExprKind::Unary(UnaryOp::Neg, x) => Some(-self.value(x)?),
            ExprKind::Select {
                condition,
                then,
                otherwise,
            } => self.value(match self.value(condition)? {
                0.0 => otherwise,
                _ => then,
            }),
            ExprKind::Binary(op, a, b) => {
                let (a, b) = (self.value(a)?, self.value(b)?);
                Some(match op {
                    Add => a + b,
                    Sub => a - b,
                    Mul => a * b,
                    FloorDiv if b != 0.0 => (a / b).floor(),
                    Mod if b != 0.0 => a.rem_euclid(b),
                    Min => a.min(b),
                    Max => a.max(b),
                    Lt => (a < b).into(),
                    Le => (a <= b).into(),
                    Gt => (a > b).into(),
                    Ge => (a >= b).into(),
                    _ => return None,
                })
            }
            _ => None,
        }
    }
}

impl Program {
    /// A loop program's stores, in the order of the text.
    pub fn sites(&self) -> Vec<Site<'_>> {
        let mut walk = Walk {
            indices: &self.function().indices,
            ..Walk::default()
        };
        walk.block(&self.function().body);
        walk.found
    }

    /// Whether a loop program has a `while`, so that only a run can tell that it ends.
    pub fn may_not_end(&self) -> bool {
        self.has_statement(|statement| matches!(statement, Stmt::While { .. }))
    }

    /// Whether its data decides where a loop program reads and writes, or when its loops end, or may have it divide an integer by zero.
    pub fn is_steered(&self) -> bool {
        let reads_limits = |statement: &Stmt| match statement {
            Stmt::For {
                index, start, end, ..
            } => {
                (start.reads_data() || end.reads_data())
                    && self.function().indices[*index].usual_rounds.is_none()
            }
            _ => false,
        };
        let divides = |statement: &Stmt| statement.expressions().into_iter().any(divides_by_data);
        self.may_not_end()
            || self.has_statement(reads_limits)
            || self.has_statement(divides)
            || self.may_escape()
    }

    fn has_statement(&self, test: impl Fn(&Stmt) -> bool) -> bool {
        let mut found = false;
        if let Some(loops) = &self.loops {
            loops.walk(|statement| found |= test(statement));
        }
        found
    }
}

fn divides_by_data(expr: &Expr) -> bool {
    let is_division = matches!(&expr.kind, ExprKind::Binary(BinaryOp::FloorDiv | BinaryOp::Mod, _, divisor) if divisor.reads_data());
    is_division && !expr.ty.is_float() || expr.operands().any(divides_by_data)
}

#[derive(Default)]
struct Walk<'a> {
    indices: &'a [Index],
    midpoints: Midpoints,
    loops: Vec<(usize, f64)>,
    controls: Vec<&'a Expr>,
    found: Vec<Site<'a>>,
}

impl<'a> Walk<'a> {
    fn block(&mut self, block: &'a [Stmt]) {
        for statement in block {
            let depths = (self.loops.len(), self.controls.len());
            match statement {
                Stmt::Store(store) => self.found.push(Site {
                    store,
                    loops: self.loops.clone(),
                    controls: self.controls.clone(),
                }),
                Stmt::For {
                    index, start, end, ..
                } => {
                    let rounds = self.midpoints.enter(*index, start, end);
                    let usual = self.indices[*index].usual_rounds;
                    self.loops
                        .push((*index, usual.map_or(rounds, |it| it as f64)));
                }
                _ => {}
            }
            self.controls.extend(statement.expressions());
            for inner in statement.blocks() {
                self.block(inner);
            }
            self.loops.truncate(depths.0);
            self.controls.truncate(depths.1);
        }
    }
}
