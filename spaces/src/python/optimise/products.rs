//! A loop around large products becomes a `while`.
//!
//! Only outside counted loops are nests looked at as formulas, and only a formula's product is packed and held in
//! registers. That gains far more than tiling across the loop's rounds could.

use super::accesses::{accesses, has_index, is_product};
use crate::lowering::build::{self, int};
use crate::program::loops::{Block, Stmt};
use crate::program::walk::substitute;
use crate::program::{BinaryOp, Element, Expr};
use crate::python::arrays::Code;

/// Of terms in all.
const LARGE_PRODUCT: i64 = 200_000;

pub fn uncount(code: &mut Code, block: &mut Block) {
    for mut statement in std::mem::take(block) {
        if let Stmt::For {
            index,
            start,
            end,
            body,
        } = &mut statement
        {
            let is_subscript = accesses(body).iter().any(|it| {
                it.is_store && it.at.len() > 1 && it.at.iter().any(|at| has_index(at, &[*index]))
            });
            if code.implicit.contains(index)
                || is_subscript
                || !body.iter().any(|it| is_large_product(it, *index))
            {
                block.push(statement);
                continue;
            }
            let [round, last] =
                ["round", "rounds"].map(|name| code.local(name, Element::I32, Vec::new()));
            let [now, limit] = [round, last].map(|it| code.read(it, Vec::new()));
            substitute(body, *index, &now);
            body.push(code.assignment(round, build::binary(BinaryOp::Add, now.clone(), int(1))));
            block.extend([
                code.assignment(round, start.clone()),
                code.assignment(last, end.clone()),
            ]);
            let place = code.loops.indices[*index].place.clone();
            statement = Stmt::While {
                condition: build::binary(BinaryOp::Lt, now, limit),
                body: std::mem::take(body),
                place,
            };
        }
        statement
            .blocks_mut()
            .into_iter()
            .for_each(|inner| uncount(code, inner));
        block.push(statement);
    }
}

/// One that is the same in every round of a loop around it.
fn is_large_product(statement: &Stmt, around: usize) -> bool {
    let (mut terms, mut inner) = (Some(1_i64), std::slice::from_ref(statement));
    while let [Stmt::For { end, body, .. }] = inner {
        (terms, inner) = (
            terms.zip(end.as_int()).map(|(a, b)| a.saturating_mul(b)),
            body,
        );
    }
    let moves = |at: &Expr| has_index(at, &[around]);
    terms >= Some(LARGE_PRODUCT)
        && is_product(statement)
        && !accesses(inner).iter().any(|it| it.at.iter().any(moves))
}
