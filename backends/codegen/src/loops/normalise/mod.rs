//! Rewrites that keep a loop program's meaning, and let more be proved of it.

mod arrays;
mod scalars;
mod shapes;
mod splitting;

use std::collections::BTreeMap;
use std::sync::Arc;

use itertools::Itertools;
use spaces::affine::{Context, Reader, Symbol, System};
use spaces::program::loops::{self, Block, Index, Loops, Stmt};
use spaces::program::{Expr, ExprKind, Program, Source, Table, TableValues, Var};

use super::dependences::MOST_PAIRS;
use super::syntax::{self, Sum};

/// Loops of no more rounds are written out, unless that makes more statements than the second figure.
const UNROLLED: (i64, usize) = (4, 48);
/// The same for a loop over a table's offsets, which are affine only once they are constants.
const UNROLLED_OFFSETS: (i64, usize) = (27, 216);

/// The locals that carry no value from one round of a loop to another, each with that loop's index.
pub type Private = BTreeMap<Source, Symbol>;

/// With the axes that its subscripts have, and its shortest loops written out. Arrays keep their cells, but not their shapes.
pub fn simplified(program: &Program) -> Program {
    let mut program = program.clone();
    let mut body = std::mem::take(&mut function(&mut program).body);
    syntax::each_statement(&mut body, &mut select_extremum);
    for statement in std::mem::take(&mut body) {
        let [mut all, mut needed] = [vec![statement.clone()], vec![statement]];
        unroll(&mut all, &mut program, UNROLLED);
        // Written out, a nest may become too large for the dependence test.
        if all
            .chunks(1)
            .any(|nest| loops::has_loops(nest) && pairs(nest) > MOST_PAIRS)
        {
            unroll(&mut needed, &mut program, (1, usize::MAX));
            all = if needed.chunks(1).all(|nest| pairs(nest) <= MOST_PAIRS) {
                needed
            } else {
                all
            };
        }
        body.extend(all);
    }
    name_apart(&body, &mut function(&mut program).indices, &[]);
    shapes::recover(&mut program, &mut body);
    function(&mut program).body = body;
    program
}

/// Removes the dependences that come from one round of a loop alone.
pub fn split(program: &mut Program) {
    let mut body = std::mem::take(&mut function(program).body);
    splitting::split(program, &mut body, &Context::default());
    function(program).body = body;
}

/// Removes those that come only from reusing memory.
pub fn privatise(program: &mut Program) -> Private {
    let (mut body, mut private) = (std::mem::take(&mut function(program).body), Private::new());
    arrays::privatise(program, &mut body, &Context::default(), &[], &mut private);
    scalars::privatise(program, &mut body, Default::default(), &mut private);
    function(program).body = body;
    private
}

pub fn function(program: &mut Program) -> &mut Loops {
    Arc::make_mut(program.loops.as_mut().expect("it is a loop program"))
}

/// The contexts of a statement's blocks.
pub fn contexts(reader: &mut Reader, statement: &Stmt, context: &Context) -> Vec<Context> {
    match statement {
        Stmt::For {
            index, start, end, ..
        } => vec![reader.inside(context.clone(), *index, [start, end])],
        Stmt::While { .. } => vec![context.clone()],
        Stmt::If { condition, .. } => [true, false]
            .map(|holds| reader.assuming(context.clone(), condition, holds))
            .into(),
        Stmt::Store(_) => Vec::new(),
    }
}

/// In the indices alone, since another reader would give the quotients' symbols other meanings.
pub fn outer_contexts(program: &Program, statement: &Stmt, context: &Context) -> Vec<Context> {
    let indices = program.function().indices.len();
    let inner = contexts(&mut Reader::new(program, &|_| false), statement, context);
    let of_indices = |part: &System| {
        let kept = part
            .constraints
            .iter()
            .filter(|one| one.symbols().all(|symbol| symbol < indices));
        System::default().and(kept.cloned())
    };
    let simple = |inner: Context| match &inner.parts[..] {
        [part] => of_indices(part).into(),
        _ => context.clone(),
    };
    inner.into_iter().map(simple).collect()
}

/// `if (x > most) most = x;` becomes a store of a selection, in which a reduction can be seen.
fn select_extremum(statement: &mut Stmt) {
    let Stmt::If {
        condition,
        then,
        otherwise,
        ..
    } = statement
    else {
        return;
    };
    let ([Stmt::Store(store)], [], ExprKind::Binary(op, a, b)) =
        (&then[..], &otherwise[..], &condition.kind)
    else {
        return;
    };
    let cell = ExprKind::Read(store.target, store.at.clone());
    let found = [(a, b), (b, a)]
        .into_iter()
        .find(|(old, new)| old.kind == cell && ***new == store.value);
    if let Some((old, _)) = found.filter(|_| op.compares()) {
        let mut store = store.clone();
        store.value = syntax::select(condition.clone(), store.value, (**old).clone());
        *statement = Stmt::Store(store);
    }
}

/// Knobs go by names, so a loop inside another of its name is numbered. Helpers and `memcpy` bring such loops.
fn name_apart(block: &[Stmt], indices: &mut [Index], outer: &[String]) {
    for statement in block {
        let mut names = outer.to_vec();
        if let Stmt::For { index, .. } = statement {
            let (name, mut number) = (indices[*index].name.clone(), 1);
            while outer.contains(&indices[*index].name) {
                number += 1;
                indices[*index].name = format!("{name}{number}");
            }
            names.push(indices[*index].name.clone());
        }
        statement
            .blocks()
            .into_iter()
            .for_each(|inner| name_apart(inner, indices, &names));
    }
}

/// About how many pairs of accesses to arrays the dependence test would be given.
fn pairs(block: &[Stmt]) -> usize {
    let (mut stores, mut accesses) = (Vec::new(), Vec::new());
    for statement in syntax::statements(block) {
        for expr in statement.expressions() {
            expr.walk(&mut |part| {
                if let ExprKind::Read(source, _) = part.kind {
                    accesses.push(source);
                }
            });
        }
        if let Stmt::Store(store) = statement
            && !store.at.is_empty()
        {
            stores.push(store.target);
        }
    }
    let accesses = accesses.into_iter().chain(stores.clone()).counts();
    stores.iter().map(|target| 2 * accesses[target]).sum()
}

/// `usual` is [`UNROLLED`], or less.
fn unroll(block: &mut Block, program: &mut Program, usual: (i64, usize)) {
    for mut statement in std::mem::take(block) {
        for inner in statement.blocks_mut() {
            unroll(inner, program, usual);
        }
        if let Stmt::For {
            index,
            start,
            end,
            body,
        } = &statement
            && let [Some(start), Some(end)] = [start, end].map(|limit| Sum::of(limit).as_constant())
            && let (rounds, statements) = if picks_offsets(body, *index) {
                UNROLLED_OFFSETS
            } else {
                usual
            }
            && (0..=rounds).contains(&end.saturating_sub(start))
            && (end - start) as usize * syntax::statements(body).len() <= statements
        {
            for round in start..end {
                let mut copy = syntax::duplicate(body, &mut function(program).indices);
                syntax::substitute(&mut copy, *index, &syntax::int(round));
                syntax::rewrite(&mut copy, &mut |expr| {
                    looked_up(&expr, program).unwrap_or(expr)
                });
                block.extend(copy);
            }
        } else {
            block.push(statement);
        }
    }
}

/// Whether an index picks from a table of integers, as a lattice's directions do.
fn picks_offsets(body: &[Stmt], index: Symbol) -> bool {
    let mut found = false;
    for expr in syntax::statements(body)
        .into_iter()
        .flat_map(Stmt::expressions)
    {
        expr.walk(&mut |part| {
            found |= matches!(&part.kind, ExprKind::Read(Source::Table(_), _))
                && !part.ty.is_float()
                && part.variables().contains(&Var::Index(index))
        });
    }
    found
}

/// An integer of a table, where its subscripts are constants.
fn looked_up(read: &Expr, program: &Program) -> Option<Expr> {
    let ExprKind::Read(Source::Table(table), at) = &read.kind else {
        return None;
    };
    let Table {
        shape,
        values: TableValues::Int(values),
        ..
    } = &program.tables[*table]
    else {
        return None;
    };
    let place = at
        .iter()
        .zip(shape)
        .try_fold(0_usize, |place, (subscript, extent)| {
            place
                .checked_mul(*extent)?
                .checked_add(Sum::of(subscript).as_constant()?.try_into().ok()?)
        });
    (!read.ty.is_float()).then_some(Expr {
        ty: read.ty,
        kind: ExprKind::Int(*values.get(place?)?),
    })
}
