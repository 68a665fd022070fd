//! What `program/loops.rs` promises of every loop program.

use std::collections::BTreeSet;

use tune_spaces::program::loops::Stmt;
use tune_spaces::program::{Expr, ExprKind, Program, Role, Source, Type, Var};

struct Checker<'a> {
    program: &'a Program,
    in_scope: Vec<usize>,
    seen: BTreeSet<usize>,
}

pub fn check(program: &Program) {
    let mut checker = Checker {
        program,
        in_scope: Vec::new(),
        seen: BTreeSet::new(),
    };
    checker.block(&program.function().body);
    assert_eq!(checker.seen.len(), program.function().indices.len());
}

impl Checker<'_> {
    fn block(&mut self, block: &[Stmt]) {
        for statement in block {
            statement
                .expressions()
                .into_iter()
                .for_each(|it| self.expr(it, 0));
            let depth = self.in_scope.len();
            match statement {
                Stmt::For {
                    index, start, end, ..
                } => {
                    assert!(self.seen.insert(*index), "an index has one loop");
                    assert_eq!((start.ty, end.ty), (Type::I32, Type::I32));
                    self.in_scope.push(*index);
                }
                Stmt::While { condition, .. } | Stmt::If { condition, .. } => {
                    assert_eq!(condition.ty, Type::I32)
                }
                Stmt::Store(store) => {
                    self.access(store.target, &store.at, store.value.ty);
                    match store.target {
                        Source::Array { array, .. } => {
                            assert_eq!(self.program.arrays[array].role, Role::Output)
                        }
                        Source::Temporary(_) => {}
                        Source::Table(_) => panic!("a store to a table"),
                    }
                }
            }
            statement
                .blocks()
                .into_iter()
                .for_each(|inner| self.block(inner));
            self.in_scope.truncate(depth);
        }
    }

    fn access(&self, source: Source, at: &[Expr], ty: Type) {
        let (name, element, shape) = self.program.declaration(source);
        assert!(
            at.len() == shape.len() || at.len() == 1 && !shape.is_empty(),
            "the subscripts of {name}"
        );
        assert!(at.iter().all(|it| !it.ty.is_float()));
        assert!(
            matches!(source, Source::Table(_)) || ty == element.promoted(),
            "the type of {name}"
        );
    }

    fn expr(&self, expr: &Expr, depth: usize) {
        assert!(depth < 256, "the height of an expression");
        let is_right = match &expr.kind {
            ExprKind::Int(n) => !expr.ty.is_float() && expr.ty.element().wrap(*n) == *n,
            ExprKind::Float(_) => expr.ty.is_float(),
            ExprKind::Var(variable) => {
                matches!(variable, Var::Index(index) if self.in_scope.contains(index))
            }
            ExprKind::Read(source, at) => {
                self.access(*source, at, expr.ty);
                true
            }
            ExprKind::Unary(_, a) => a.ty == expr.ty,
            ExprKind::Binary(op, a, b) => {
                a.ty == b.ty && expr.ty == if op.is_test() { Type::I32 } else { a.ty }
            }
            ExprKind::Cast(element, _) => expr.ty == element.promoted(),
            ExprKind::Select {
                condition,
                then,
                otherwise,
            } => (condition.ty, then.ty, otherwise.ty) == (Type::I32, expr.ty, expr.ty),
            ExprKind::Reduce { .. } => false,
        };
        assert!(is_right, "{expr:?}");
        expr.operands().for_each(|it| self.expr(it, depth + 1));
    }
}
