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
    assert_snapshot!(under("['clamp', 'periodic']"), @"b[y, x] = (a[clamp(y-1, 8), periodic(x+1, 8)] + a[clamp(y, 8), periodic(x, 8)])");
    assert_snapshot!(under("['mirror', 'zero']"), @"b[y, x] = (select(((x <= 6) and (x >= -1)), a[mirror(y-1, 8), zero(x+1, 8)], 0.0) + select(((x <= 7) and (x >= 0)), a[mirror(y, 8), zero(x, 8)], 0.0))");
}

#[test]
fn inlining_shifts_a_formula_to_each_read() {
    let code = "d[i] = a[i] * a[i]\ne[i] = d[i+1] - d[i]\nb[i] = e[i-1] + e[i]";
    let mut pipeline = pipeline(VECTORS, "boundary = 'clamp'", code);
    inline(&mut pipeline, |number| number == 1).unwrap();
    assert_snapshot!(text(&pipeline), @"
    d[i] = (a[clamp(i, 100)] * a[clamp(i, 100)])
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
    b_constant[i] = exp(a[fixed(i, 100)])
    b[i] = (b'[fixed(i, 100)] * b_constant[i])
    ");
    assert_snapshot!(hoisted("b[t, i] = b[t-1, i] / a[i]"), @"
    b_constant[i] = (1.0 / a[fixed(i, 100)])
    b[i] = (b'[fixed(i, 100)] * b_constant[i])
    ");
    assert_snapshot!(hoisted("b[t, i] = b[t-1, i] * (a[i] + 1)"), @"b[i] = (b'[fixed(i, 100)] * (a[fixed(i, 100)] + 1.0))");
    // A reciprocal rounds differently, which could move a cell across the step of `floor`.
    assert_snapshot!(hoisted("b[t, i] = floor(b[t-1, i] / a[i])"), @"b[i] = floor((b'[fixed(i, 100)] / a[fixed(i, 100)]))");
}

#[test]
fn a_snapshot_takes_the_reads_of_old_cells_only() {
    let mut pipeline = pipeline(VECTORS, "boundary = 'clamp'", "a[i] = a[i-1]\nb[i] = a[i]");
    snapshot(&mut pipeline, 0);
    assert_snapshot!(text(&pipeline), @"
    a_before[axis0] = a'[axis0]
    a[i] = a_before[clamp(i-1, 100)]
    b[i] = a[clamp(i, 100)]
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
    s_parts[part] = sum(a[fixed(k, 1000)] for k in 334*part..min(334*part+334, 1000))
    s[] = sum(s_parts[part] for part in 0..3)
    ");
}

#[test]
fn only_long_sums_get_wide_totals() {
    let code = "s = sum(a[k] for k in range(5000)) + sum(a[m] for m in range(100))";
    assert_snapshot!(text(&widen_totals(pipeline("a: f32[5000]; s: f32[]", "", code))), @"s[] = (sum(a[fixed(m, 5000)] for m in 0..100) + f32(sum(f64(a[fixed(k, 5000)]) for k in 0..5000)))");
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
    assert_snapshot!(unrolled(Joining::Tree, 3), @"s[] = sum(a[fixed(k, 99)] for k in 0..4)");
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
    assert_snapshot!(inlined("b[i, q] = a[i + w[q]]"), @"b[i, q] = a[clamp(i+select((fixed(q, 3) == 2), 2, select((fixed(q, 3) == 1), 0, -1)), 9)]");
    assert_snapshot!(inlined("b[i, q] = a[w[n[i] % 3]]"), @"b[i, q] = a[clamp(w[fixed(mod(n[clamp(i, 9)], 3), 3)], 9)]");
}

#[test]
fn an_unrolled_step_reads_earlier_steps_before_it_reads_memory() {
    use spaces::program::{Role, Source};
    let (role, u) = (Some(Role::Field { levels: 2 }), |age| Source::Array {
        array: 0,
        age,
    });
    assert_eq!(
        Version::of(u(2), role, 1),
        Version {
            made_by: None,
            at_start: u(1)
        }
    );
    assert_eq!(Version::of(u(2), role, 3).made_by, Some((u(0), 1)));
    assert_eq!(
        [0, 3].map(|step| Version::handed_on(u(2), role, step)),
        [None, Some((u(1), 2))]
    );
    assert_eq!([1, 5].map(|depth| stored_steps(role, depth)), [0..1, 3..5]);
}

#[test]
fn the_finish_of_a_triangular_product_reads_its_totals() {
    let code = "b[i, j] = 2 * sum(a[i, k] * a[j, k] for k in range(99)) if j <= i else 0";
    let mut pipeline = pipeline("a: f32[9, 99]; b: f32[9, 9]", "", code);
    let mut region = pipeline.region(&pipeline.formulas[0].domain);
    let (dag, formula) = (&mut pipeline.dag, &mut pipeline.formulas[0]);
    let (totals, at) = (
        Totals::of(dag, &mut region, &[formula.value]),
        dag.indices(2),
    );
    let (wanted, total) = (
        totals.wanted(dag).unwrap(),
        dag.read(dag.ty(formula.value), formula.target, at),
    );
    formula.value = totals.finish(dag, [total])[0];
    assert_snapshot!(text(&pipeline), @"b[i, j] = select((j-i <= 0), (2.0 * b[i, j]), 0.0)");
    pipeline.formulas[0].value = wanted;
    assert_snapshot!(text(&pipeline), @"b[i, j] = (j-i <= 0)");
}

#[test]
fn a_remainder_by_the_extent_becomes_a_periodic_boundary() {
    let lowered = |code| text(&pipeline(VECTORS, "", code));
    assert_snapshot!(lowered("b[i] = a[(i + 99) % 100] + a[i]"), @"b[i] = (a[periodic(i-1, 100)] + a[periodic(i, 100)])");
    assert_snapshot!(lowered("d[i] = a[(i + 1) % 100] - a[i]\nb[i] = d[(i - 1) % 100]"), @"
    d[i] = (a[periodic(i+1, 100)] - a[periodic(i, 100)])
    b[i] = d[i-1]
    ");
    // A read that leaves the array keeps its rule, and a temporary that uses its index does not repeat.
    assert_snapshot!(lowered("b[i] = a[(i + 1) % 100] + a[i - 1]"), @"b[i] = (a[fixed(mod(i+1, 100), 100)] + a[fixed(i-1, 100)])");
    assert_snapshot!(lowered("d[i] = a[i] * i\nb[i] = d[(i - 1) % 100]"), @"
    d[i] = (a[periodic(i, 100)] * f32(i))
    b[i] = d[mod(i-1, 100)]
    ");
    assert_snapshot!(lowered("b[i] = a[(i + 1) % 50]"), @"b[i] = a[fixed(mod(i+1, 50), 100)]");
}
