//! Index-set splitting, for a loop whose rounds are independent but for the one that stores what all others read.

use spaces::affine::{Affine, Context, Effect, Reader};
use spaces::program::loops::{Block, Stmt};
use spaces::program::{BinaryOp, Program, Var};

use super::{function, outer_contexts};
use crate::loops::syntax::{self, Sum};

/// A loop with more statements is left whole.
const MOST_STATEMENTS: usize = 12;

/// Makes three loops of each such: before that round, the round itself, and after it.
pub fn split(program: &mut Program, block: &mut Block, context: &Context) {
    for mut statement in std::mem::take(block) {
        let inner = outer_contexts(program, &statement, context);
        let pivot = pivot(program, &statement, &inner);
        for (body, context) in statement.blocks_mut().into_iter().zip(&inner) {
            split(program, body, context);
        }
        let Some(pivot) = pivot else {
            block.push(statement);
            continue;
        };
        let at = |offset: i64| {
            Sum::from_affine(&(pivot.clone() + offset), |index| {
                syntax::variable(Var::Index(index))
            })
            .to_expr(false)
        };
        for (first, last) in [
            (None, Some(at(0))),
            (Some(at(0)), Some(at(1))),
            (Some(at(1)), None),
        ] {
            let mut piece = syntax::duplicate(
                std::slice::from_ref(&statement),
                &mut function(program).indices,
            );
            if let [Stmt::For { start, end, .. }] = &mut piece[..] {
                for (limit, op, new) in [(start, BinaryOp::Max, first), (end, BinaryOp::Min, last)]
                {
                    *limit = new
                        .into_iter()
                        .fold(limit.clone(), |old, new| syntax::binary(op, old, new));
                }
            }
            block.extend(piece);
        }
    }
}

/// That round, in the indices of the loops around.
fn pivot(program: &Program, statement: &Stmt, inner: &[Context]) -> Option<Affine> {
    let Stmt::For {
        index,
        start,
        end,
        body,
    } = statement
    else {
        return None;
    };
    if syntax::statements(body).len() > MOST_STATEMENTS || start.reads_data() || end.reads_data() {
        return None;
    }
    let (own, context) = (Affine::of(*index), &inner[0].parts[0]);
    let accesses = Reader::new(program, &|_| false).accesses(body, &inner[0]);
    let is_pivot = |at: &&Affine| {
        let is_outer = at
            .symbols()
            .all(|symbol| symbol != *index && context.symbols().contains(&symbol));
        let gap = own.clone() - (*at).clone();
        is_outer
            && at.as_constant().is_none()
            && [gap.clone() - 1, -gap - 1]
                .into_iter()
                .all(|side| !context.and([side]).is_empty())
    };
    let mut stores = accesses
        .iter()
        .filter(|access| access.effect != Effect::Read);
    stores.find_map(|store| {
        let axis = store.at.iter().position(|at| at.as_ref() == Some(&own))?;
        let reads = accesses
            .iter()
            .filter(|read| read.effect == Effect::Read && read.source == store.source);
        let is_met = |read: &&spaces::affine::Access| {
            let mut parts = read.context.parts.iter();
            read.at[axis].as_ref().is_some_and(|at| {
                parts.any(|part| !part.and_zero(own.clone() - at.clone()).is_empty())
            })
        };
        reads
            .filter(is_met)
            .filter_map(|read| read.at[axis].as_ref())
            .find(is_pivot)
            .cloned()
    })
}
