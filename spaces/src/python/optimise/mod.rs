//! From a statement for each of NumPy's operations to loops as one would write them.
//!
//! Only what surely gains is done here. An array that several cells read stays, and a search may still fuse it away.

mod accesses;
mod dead;
mod fuse;
mod inline;
mod products;

use super::arrays::Code;
use super::arrays::simplify::simplified;
use crate::lowering::build::{self, typed};
use crate::program::loops::{Block, Stmt};
use crate::program::walk::rewrite;
use crate::program::{ExprKind, Type};
use accesses::flattened;

pub fn optimised(code: &mut Code, mut body: Block) -> Block {
    code.facts.clear();
    // Inlining lets tests of subscripts be proved, and arrays that only those read besides can then be inlined too.
    for _ in 0..2 {
        body = inlined(code, body);
    }
    body = dead::pruned(&body);
    fuse::fuse(code, &mut body);
    fuse::contract(code, &mut body);
    body = inlined(code, body);
    rewrite(&mut body, &mut |expr| {
        flattened(code, &expr).unwrap_or(expr)
    });
    body = dead::pruned(&body);
    products::uncount(code, &mut body);
    body
}

fn inlined(code: &Code, body: Block) -> Block {
    let mut body = dead::pruned(&body);
    inline::inline(code, &mut body);
    simplify(code, body)
}

fn simplify(code: &Code, block: Block) -> Block {
    let mut simple = Block::new();
    for mut statement in block {
        for inner in statement.blocks_mut() {
            *inner = simplify(code, std::mem::take(inner));
        }
        match statement {
            Stmt::For {
                index,
                start,
                end,
                body,
            } => {
                let [start, end] = [start, end].map(|it| typed(simplified(code, &it), Type::I32));
                simple.push(Stmt::For {
                    index,
                    start,
                    end,
                    body,
                });
            }
            Stmt::If {
                condition,
                then,
                otherwise,
                place,
            } => match simplified(code, &condition) {
                known if known.as_int() == Some(0) => simple.extend(otherwise),
                known if known.as_int().is_some() => simple.extend(then),
                condition => simple.push(build::branch(condition, then, otherwise, place)),
            },
            Stmt::Store(store) => {
                let at = Vec::from_iter(store.at.iter().map(|it| simplified(code, it)));
                let (element, value) = (
                    code.declaration(store.target).0,
                    simplified(code, &store.value),
                );
                if !matches!(&value.kind, ExprKind::Read(source, own) if *source == store.target && *own == at)
                {
                    simple.push(build::store(store.target, at, element, value, store.place));
                }
            }
            Stmt::While { .. } => simple.push(statement),
        }
    }
    simple
}
