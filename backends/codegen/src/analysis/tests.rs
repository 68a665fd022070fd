//! What the analyses find in small programs.

use super::Footprint;
use crate::expr::{Node, Span};
use crate::graph::{Choices, Fusion};
use crate::testing::pipeline;

/// The axis that a subscript follows, by which factor and divisor, and within which slack.
fn followed(subscript: &str) -> (Option<usize>, i64, i64, [i64; 2]) {
    let code = format!("d[i] = a[i]\nb[y, x, q] = d[{subscript}]");
    let mut pipeline = pipeline(
        "a: f32[50]; n: u8[50]; b: f32[10, 20, 3]",
        "boundary = 'clamp'",
        &code,
    );
    let formula = pipeline.formulas[1].clone();
    let Node::Read { at, .. } = pipeline.dag.node(formula.value).clone() else {
        panic!("the formula is one read");
    };
    let mut region = pipeline.region(&formula.domain);
    let Footprint {
        axis,
        factor,
        divisor,
        slack: Span { lo, hi },
    } = Footprint::of(&mut pipeline.dag, &mut region, at[0]);
    (axis, factor, divisor, [lo, hi])
}

#[test]
fn a_subscript_follows_one_index_or_counts_by_its_range() {
    assert_eq!(followed("x - 2"), (Some(1), 1, 1, [-2, -2]));
    assert_eq!(followed("2 * y + 1"), (Some(0), 2, 1, [1, 1]));
    assert_eq!(followed("x // 2"), (Some(1), 1, 2, [-1, 0]));
    assert_eq!(followed("x - w[q]"), (Some(1), 1, 1, [-2, 1]));
    assert_eq!(followed("x + n[x] % 4"), (Some(1), 1, 1, [0, 3]));
    assert_eq!(followed("19 - x"), (None, 0, 1, [0, 19]));
    assert_eq!(followed("x + y"), (None, 0, 1, [0, 28]));
    assert_eq!(followed("n[x] % 50"), (None, 0, 1, [0, 49]));
}

/// For each axis of a time-blocked nest, how far a step trails the one before, and each stage its tile.
fn skews(code: &str) -> Vec<Option<(i64, Vec<i64>)>> {
    let pipeline = pipeline(
        "u: f32[500, 500]; v: f32[500, 500]",
        "steps = 8\nboundary = 'zero'",
        code,
    );
    let statements = pipeline.formulas.len();
    let choices = Choices {
        fusion: vec![Fusion::Tile; statements],
        parts: vec![1; statements],
        hoist: false,
        time_blocked: true,
        allows_epilogue: false,
    };
    let skews = pipeline.arrange(&choices).unwrap().nests.remove(0).skews;
    Vec::from_iter(
        skews
            .into_iter()
            .map(|skew| skew.map(|skew| (skew.per_step, skew.lags))),
    )
}

#[test]
fn a_step_trails_as_far_as_it_reads() {
    assert_eq!(
        skews("u[t, y, x] = u[t-1, y-2, x] + u[t-1, y+2, x] + u[t-1, y, x-1] + u[t-1, y, x+1]"),
        [Some((2, vec![0])), Some((1, vec![0]))]
    );
    assert_eq!(
        skews("u[t, y, x] = v[t-1, y, x]\nv[t, y, x] = u[t, y+1, x]"),
        [Some((1, vec![0, 1])), Some((0, vec![0, 0]))]
    );
    assert_eq!(
        skews("u[t, y, x] = u[t-1, y+1, 499 - x] + v[y, x]"),
        [Some((1, vec![0])), None]
    );
}
