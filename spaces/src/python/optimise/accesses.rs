//! What statements read and store.

use std::collections::{BTreeMap, BTreeSet};

use crate::lowering::ranges::Linear;
use crate::program::loops::{Stmt, written};
use crate::program::{BinaryOp, Expr, ExprKind, Source, Var};
use crate::python::arrays::Code;

/// One read or store in the text.
pub struct Access<'a> {
    pub source: Source,
    pub at: &'a [Expr],
    pub is_store: bool,
}

/// What one statement does, with all inside it.
#[derive(Default)]
pub struct Effects {
    /// How often its text reads each.
    pub reads: BTreeMap<Source, usize>,
    pub writes: BTreeSet<Source>,
}

pub fn reads_in<'a>(expr: &'a Expr, visit: &mut impl FnMut(Access<'a>)) {
    expr.walk(&mut |part| {
        if let ExprKind::Read(source, at) = &part.kind {
            visit(Access {
                source: *source,
                at,
                is_store: false,
            });
        }
    });
}

pub fn accesses(block: &[Stmt]) -> Vec<Access<'_>> {
    let mut all = Vec::new();
    for statement in block {
        statement.walk(&mut |inner| {
            inner
                .expressions()
                .into_iter()
                .for_each(|it| reads_in(it, &mut |read| all.push(read)));
            if let Stmt::Store(store) = inner {
                all.push(Access {
                    source: store.target,
                    at: &store.at,
                    is_store: true,
                });
            }
        });
    }
    all
}

pub fn counted<'a>(accesses: impl IntoIterator<Item = Access<'a>>) -> BTreeMap<Source, usize> {
    let mut counts = BTreeMap::new();
    accesses
        .into_iter()
        .for_each(|it| *counts.entry(it.source).or_default() += 1);
    counts
}

impl Effects {
    pub fn of(statement: &Stmt) -> Self {
        let block = std::slice::from_ref(statement);
        Self {
            reads: counted(accesses(block).into_iter().filter(|it| !it.is_store)),
            writes: written(block),
        }
    }

    pub fn touches(&self, source: &Source) -> bool {
        self.writes.contains(source) || self.reads.contains_key(source)
    }

    /// What one of the two stores to, and the other touches.
    pub fn conflicts<'a>(&'a self, other: &'a Self) -> impl Iterator<Item = &'a Source> {
        let own = self.writes.iter().filter(|it| other.touches(it));
        own.chain(other.writes.iter().filter(|it| self.touches(it)))
    }
}

pub fn has_index(expr: &Expr, indices: &[usize]) -> bool {
    expr.variables()
        .iter()
        .any(|it| matches!(it, Var::Index(own) if indices.contains(own)))
}

/// Whether a subscript is a multiple of an index, plus what stays the same through the loops of `all`.
pub fn follows(code: &Code, subscript: &Expr, index: usize, all: &[usize]) -> bool {
    let terms = Linear::of(subscript).terms;
    let (own, others): (Vec<_>, Vec<_>) = terms
        .iter()
        .partition(|it| it.0.as_var() == Some(Var::Index(index)));
    own.len() == 1
        && others
            .iter()
            .all(|it| code.ranges().is_steady(&it.0) && !has_index(&it.0, all))
}

/// The indices of a perfect nest, and what is inside them all. Any statement is one, of no loops.
pub fn perfect(statement: &Stmt) -> (Vec<usize>, &[Stmt]) {
    let (mut indices, mut inner) = (Vec::new(), std::slice::from_ref(statement));
    while let [Stmt::For { index, body, .. }] = inner {
        indices.push(*index);
        inner = body;
    }
    (indices, inner)
}

pub fn divides(expr: &Expr) -> bool {
    let mut found = false;
    expr.walk(&mut |part| found |= matches!(part.kind, ExprKind::Binary(BinaryOp::FloorDiv, ..)));
    found
}

/// A read with one subscript in place of the quotients and remainders that merged axes give.
pub fn flattened(code: &Code, read: &Expr) -> Option<Expr> {
    let ExprKind::Read(source, at) = &read.kind else {
        return None;
    };
    at.iter().any(divides).then_some(())?;
    let mut sum = Linear::default();
    for (subscript, extent) in at.iter().zip(code.declaration(*source).1) {
        sum = Linear::of(subscript).plus(&sum, *extent as i64)?;
    }
    let flat = code.ranges().spell(&sum);
    (!divides(&flat)).then(|| Expr {
        ty: read.ty,
        kind: ExprKind::Read(*source, vec![flat]),
    })
}

/// Whether it is a nest of three loops or more that uses each cell many times.
pub fn is_product(statement: &Stmt) -> bool {
    let (loops, body) = perfect(statement);
    let moves = |it: &Access| it.at.iter().filter(|at| has_index(at, &loops)).count();
    loops.len() > 2 && accesses(body).iter().all(|it| moves(it) < loops.len())
}
