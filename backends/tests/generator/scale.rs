//! Programs that are large in one way each. Their code has to stay short enough to compile.

use codegen::Generator;
use codegen::targets::cpu::Prices;

use crate::choices::{offered, problem, problem_for, verified};
use crate::harness::NATIVE;

#[test]
fn a_wide_stencil_that_is_written_out_gets_one_vector_loop() {
    let term = |p: i32, q: i32| {
        format!(
            "{} * a[i{p:+}, j{q:+}]",
            f64::from(1 + (41 * p + q).rem_euclid(977)) / 1e6
        )
    };
    let row = |p| {
        format!(
            "({})",
            Vec::from_iter((-12..=12).map(|q| term(p, q))).join(" + ")
        )
    };
    let code = format!(
        "b[i, j] = {}",
        Vec::from_iter((-12..=12).map(row)).join(" + ")
    );
    let source = verified(
        &problem_for(NATIVE, "a b", "", &code),
        "vector_bits=256,unroll_i=1,unroll_j=1",
    );
    assert_eq!(source.matches("tune_load_f32x8(").count(), 25 * 25);
    assert!(source.contains("no-ivopts"));
}

#[test]
fn many_statements_are_not_all_unrolled() {
    let names = Vec::from_iter((0..80).map(|number| format!("u{number}")));
    let blur = |pair: &[String]| {
        format!(
            "{1}[i, j] = ({0}[i-1, j] + {0}[i+1, j] + {0}[i, j-1] + {0}[i, j+1]) / 4\n",
            pair[0], pair[1]
        )
    };
    let chain = problem(
        &names.join(" "),
        "boundary = 'clamp'",
        &String::from_iter(names.windows(2).map(blur)),
    );
    assert_eq!(offered(&chain, "fuse_u40"), ["tile", "separate"]);
    let refusal = chain
        .generator
        .check(&chain.config("unroll_i=16,unroll_j=2"))
        .unwrap_err();
    assert!(refusal.0.contains("too large together"), "{refusal}");
    let build = |settings| {
        chain
            .generator
            .tally(&chain.config(settings))
            .unwrap()
            .build_seconds(&Prices::FITTED)
    };
    assert!(build("") < build("unroll_i=8"));
}
