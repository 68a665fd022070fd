//! Each pass, from text to text.

use insta::assert_snapshot;

use super::*;
use crate::testing::{pipeline, text};

const VECTORS: &str = "a: f32[100]; b: f32[100]";

#[test]
fn lowering_writes_out_the_rule_of_each_axis() {
    let code = "b[y, x] = a[y-1, x+1] + a[y, x]";
    let under = |rules| {
        text(&pipeline(
            "a: f32[8, 8]; b: f32[8, 8]",
            &format!("boundary = {rules}"),
            code,
        ))
    };
    assert_snapshot!(under("['clamp', 'periodic']"), @"b[y, x] = (a[clamp(y-1), periodic(x+1)] + a[clamp(y), periodic(x)])");
    assert_snapshot!(under("['mirror', 'zero']"), @"b[y, x] = (select(and(le(x, 6), ge(x, -1)), a[mirror(y-1), zero(x+1)], 0.0) + select(and(le(x, 7), ge(x, 0)), a[mirror(y), zero(x)], 0.0))");
}

#[test]
fn inlining_shifts_a_formula_to_each_read() {
    let code = "d[i] = a[i] * a[i]\ne[i] = d[i+1] - d[i]\nb[i] = e[i-1] + e[i]";
    let mut pipeline = pipeline(VECTORS, "boundary = 'clamp'", code);
    inline(&mut pipeline, |number| number == 1).unwrap();
    assert_snapshot!(text(&pipeline), @"
    d[i] = (a[clamp(i)] * a[clamp(i)])
    e[i] = (d[i+1] - d[i])
    b[i] = ((d[i+1] - d[i]) + (d[i] - d[i-1]))
    ");
}

#[test]
fn inlining_stops_before_a_formula_explodes() {
    let stage = |n| format!("d{n}[i] = d{0}[2*i] + d{0}[2*i+1]\n", n - 1);
    let code = format!(
        "d0[i] = a[i]\n{}b[i] = d14[i]",
        String::from_iter((1..=14).map(stage))
    );
    let refusal = inline(&mut pipeline(VECTORS, "boundary = 'clamp'", &code), |_| {
        true
    })
    .unwrap_err();
    assert!(refusal.0.contains("too large"), "{refusal}");
}

#[test]
fn hoisting_takes_what_is_costly_and_the_same_at_every_step() {
    let hoisted = |code| {
        let mut pipeline = pipeline(VECTORS, "steps = 4", code);
        hoist_invariants(&mut pipeline);
        text(&pipeline)
    };
    assert_snapshot!(hoisted("b[t, i] = b[t-1, i] * exp(a[i])"), @"
    b_constant[i] = exp(a[fixed(i)])
    b[i] = (b'[fixed(i)] * b_constant[i])
    ");
    assert_snapshot!(hoisted("b[t, i] = b[t-1, i] / a[i]"), @"
    b_constant[i] = (1.0 / a[fixed(i)])
    b[i] = (b'[fixed(i)] * b_constant[i])
    ");
    assert_snapshot!(hoisted("b[t, i] = b[t-1, i] * (a[i] + 1)"), @"b[i] = (b'[fixed(i)] * (a[fixed(i)] + 1.0))");
    // A reciprocal rounds differently, which could move a cell across the step of `floor`.
    assert_snapshot!(hoisted("b[t, i] = floor(b[t-1, i] / a[i])"), @"b[i] = floor((b'[fixed(i)] / a[fixed(i)]))");
}

#[test]
fn a_snapshot_takes_the_reads_of_old_cells_only() {
    let mut pipeline = pipeline(VECTORS, "boundary = 'clamp'", "a[i] = a[i-1]\nb[i] = a[i]");
    snapshot(&mut pipeline, 0);
    assert_snapshot!(text(&pipeline), @"
    a_before[axis0] = a'[axis0]
    a[i] = a_before[clamp(i-1)]
    b[i] = a[clamp(i)]
    ");
}

#[test]
fn splitting_covers_terms_that_the_parts_do_not_divide() {
    let mut pipeline = pipeline(
        "a: f32[1000]; s: f32[]",
        "",
        "s = sum(a[k] for k in range(1000))",
    );
    split_reductions(&mut pipeline, &[3]);
    assert_snapshot!(text(&pipeline), @"
    s_parts[part] = sum(a[fixed(k)] for k in 334*part..min(334*part+334, 1000))
    s[] = sum(s_parts[part] for part in 0..3)
    ");
}

#[test]
fn only_long_sums_get_wide_totals() {
    let code = "s = sum(a[k] for k in range(5000)) + sum(a[m] for m in range(100))";
    assert_snapshot!(text(&widen_totals(pipeline("a: f32[5000]; s: f32[]", "", code))), @"s[] = (sum(a[fixed(m)] for m in 0..100) + f32(sum(f64(a[fixed(k)]) for k in 0..5000)))");
}

#[test]
fn unrolling_joins_in_a_chain_or_a_tree() {
    let unrolled = |joining, most| {
        let mut pipeline = pipeline(
            "a: f32[99]; s: f32[]",
            "",
            "s = sum(a[k] for k in range(99))",
        );
        let value = &mut pipeline.formulas[0].value;
        // Lowering itself writes out a sum that is this short in the source.
        let [start, end] = [0, 4].map(|limit| pipeline.dag.int(limit));
        *value = pipeline.dag.reduce_between(*value, start, end);
        *value = unroll_reductions(&mut pipeline.dag, &[*value], joining, |_, terms, _| {
            terms <= most
        })[0];
        text(&pipeline)
    };
    assert_snapshot!(unrolled(Joining::Chain, 4), @"s[] = (((a[0] + a[1]) + a[2]) + a[3])");
    assert_snapshot!(unrolled(Joining::Tree, 4), @"s[] = ((a[0] + a[1]) + (a[2] + a[3]))");
    assert_snapshot!(unrolled(Joining::Tree, 3), @"s[] = sum(a[fixed(k)] for k in 0..4)");
}

#[test]
fn a_list_of_offsets_becomes_a_choice() {
    let inlined = |code| {
        text(&inline_offset_lists(pipeline(
            "a: f32[9]; n: i32[9]; b: f32[9, 3]",
            "boundary = 'clamp'",
            code,
        )))
    };
    assert_snapshot!(inlined("b[i, q] = a[i + w[q]]"), @"b[i, q] = a[clamp(i+select(eq(fixed(q), 2), 2, select(eq(fixed(q), 1), 0, -1)))]");
    assert_snapshot!(inlined("b[i, q] = a[w[n[i] % 3]]"), @"b[i, q] = a[clamp(w[fixed(mod(n[clamp(i)], 3))])]");
}
