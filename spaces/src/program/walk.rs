//! Going over all of a loop program's statements and expressions.

use std::collections::BTreeSet;

use super::loops::{Stmt, written};
use super::{Expr, ExprKind, Source, Var};

/// Rewrites from the leaves up.
pub fn rewritten(expr: &Expr, change: &mut dyn FnMut(Expr) -> Expr) -> Expr {
    let inner = expr.map(&mut |_, operand| rewritten(operand, change));
    change(inner)
}

/// The same for every expression of some statements. A store's cell counts as a read of it.
pub fn rewrite(block: &mut [Stmt], change: &mut dyn FnMut(Expr) -> Expr) {
    each_statement(block, &mut |statement| match statement {
        Stmt::For { start, end, .. } => {
            (*start, *end) = (rewritten(start, change), rewritten(end, change))
        }
        Stmt::While { condition, .. } | Stmt::If { condition, .. } => {
            *condition = rewritten(condition, change)
        }
        Stmt::Store(store) => {
            store.value = rewritten(&store.value, change);
            let cell = Expr {
                ty: store.value.ty,
                kind: ExprKind::Read(store.target, store.at.clone()),
            };
            if let ExprKind::Read(target, at) = rewritten(&cell, change).kind {
                (store.target, store.at) = (target, at);
            }
        }
    });
}

/// Outer ones first.
pub fn each_statement(block: &mut [Stmt], visit: &mut dyn FnMut(&mut Stmt)) {
    for statement in block {
        visit(statement);
        for inner in statement.blocks_mut() {
            each_statement(inner, visit);
        }
    }
}

/// Puts a value in the place of an index.
pub fn substitute(block: &mut [Stmt], index: usize, value: &Expr) {
    rewrite(block, &mut |expr| match expr.as_var() {
        Some(Var::Index(own)) if own == index => value.clone(),
        _ => expr,
    });
}

/// Puts one array or local in the place of another.
pub fn rename(block: &mut [Stmt], old: Source, new: Source) {
    rewrite(block, &mut |mut expr| {
        if let ExprKind::Read(source, _) = &mut expr.kind
            && *source == old
        {
            *source = new;
        }
        expr
    });
}

/// All of them, outer ones first.
pub fn statements(block: &[Stmt]) -> Vec<&Stmt> {
    let mut all = Vec::new();
    block
        .iter()
        .for_each(|statement| statement.walk(&mut |inner| all.push(inner)));
    all
}

/// What an expression reads.
pub fn sources_of(expr: &Expr) -> BTreeSet<Source> {
    let mut sources = BTreeSet::new();
    expr.walk(&mut |part| {
        if let ExprKind::Read(source, _) = part.kind {
            sources.insert(source);
        }
    });
    sources
}

/// What some statements read or write.
pub fn touched(block: &[Stmt]) -> BTreeSet<Source> {
    let expressions = statements(block).into_iter().flat_map(Stmt::expressions);
    expressions
        .flat_map(sources_of)
        .chain(written(block))
        .collect()
}
