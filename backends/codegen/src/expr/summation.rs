//! Blocked summation, which keeps long floating-point sums accurate.
//!
//! A running total that dwarfs its terms drops their low bits, and in the end all of them. So a long
//! sum adds each block of terms to a total of its own, and those totals likewise.

use spaces::program::{Reducer, Type};

use super::{Dag, Id, Node};

/// The additions in one block.
pub const BLOCK: i64 = 256;

/// The most additions that one total may take in a row.
pub fn longest_run(ty: Type) -> i64 {
    match ty {
        Type::F32 => 1 << 12,
        Type::F64 => 1 << 16,
        Type::I32 | Type::I64 => i64::MAX,
    }
}

/// How many totals a reduction needs above its running one, if that would take `additions`.
pub fn carries(dag: &Dag, reduction: Id, additions: i64) -> usize {
    let is_sum = matches!(
        dag.node(reduction),
        Node::Reduce {
            reducer: Reducer::Sum,
            ..
        }
    );
    let levels = std::iter::successors(Some(additions), |n| Some((n - 1) / BLOCK + 1));
    levels
        .take_while(|n| is_sum && *n > longest_run(dag.ty(reduction)))
        .count()
}
