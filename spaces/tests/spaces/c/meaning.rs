//! A function means what it means to a C compiler.

use rand::rngs::Xoshiro256PlusPlus;
use rand::{RngExt, SeedableRng};
use tune_spaces::{HostArray, SpaceFile};

use super::compiled::{Compiled, difference};
use super::{CONSTRUCTS, constructs, inputs, load, run};

const DATA_SETS: u64 = 12;

/// The usual data, with the cells of each array in another order.
pub fn shuffled(file: &SpaceFile, seed: u64) -> Vec<HostArray> {
    let (mut arrays, mut random) = (inputs(file), Xoshiro256PlusPlus::seed_from_u64(seed));
    for array in &mut arrays {
        for cell in 0..array.len() {
            let other = random.random_range(0..=cell);
            let (a, b) = (array.get(cell), array.get(other));
            array.set(cell, b);
            array.set(other, a);
        }
    }
    arrays
}

#[test]
fn every_construct_agrees_with_the_compiler() {
    let compilable = CONSTRUCTS.split("int main(").next().unwrap();
    let mut faults = Vec::new();
    for entry in constructs() {
        let file = match load(CONSTRUCTS, &format!("entry = '{entry}'")) {
            Ok(file) => file,
            Err(error) => {
                faults.push(format!("{entry}: {error}"));
                continue;
            }
        };
        let original = &file.program().unwrap().function().original.text;
        let compiled = [compilable, original].map(|source| Compiled::new(source, &file));
        faults.extend((0..DATA_SETS).find_map(|seed| {
            let data = shuffled(&file, seed);
            let [theirs, alone] = compiled.each_ref().map(|it| it.run(&data).expect(entry));
            let ours = run(&file, data).map_or_else(
                |error| Some(error.to_string()),
                |ours| difference(&file, &ours, &theirs),
            );
            Some(format!(
                "{entry}: {}",
                ours.or(difference(&file, &alone, &theirs))?
            ))
        }));
    }
    assert_eq!(faults, [""; 0]);
}

#[test]
fn expressions_have_the_values_that_the_standard_gives() {
    let cases = [
        ("-a / 2", -3.0),
        ("-a % 2", -1.0),
        ("a % -4", 3.0),
        ("a - 8u", 4_294_967_295.0),
        ("(unsigned long)-a > 1", 1.0),
        ("(signed char)(a * 30)", -46.0),
        ("a / 2 * 2.0", 6.0),
        ("(float)16777217 + a - a", 16_777_216.0),
        ("__builtin_round(a - 9.5)", -3.0),
        ("__builtin_fmax(0.0 / (a - 7), 2)", 2.0),
    ];
    for (expression, wanted) in cases {
        let source = format!("double f(int k[1]) {{ int a = k[0]; return {expression}; }}");
        let file = load(&source, "[inputs]\nk = 7").unwrap();
        assert_eq!(
            run(&file, inputs(&file)).unwrap()[1].get(0),
            wanted,
            "{expression}"
        );
    }
}

#[test]
fn a_scalar_that_is_read_before_it_is_assigned_starts_as_zero() {
    let file = load(
        "double f(int n, double x[n]) { double s; for (int i = 0; i < n; i++) s += 1; return s; }",
        "",
    )
    .unwrap();
    assert!(
        file.program()
            .unwrap()
            .listing()
            .unwrap()
            .starts_with("s = 0.0\n")
    );
    assert_eq!(run(&file, inputs(&file)).unwrap()[1].get(0), 11.0);
}

#[test]
fn the_evaluator_reports_a_subscript_out_of_range_and_a_loop_without_end() {
    let fault = |body: &str| {
        let file = load(
            &format!("void f(int n, int k[n]) {{\n  {body}\n}}"),
            "[inputs]\nk = 11",
        )
        .unwrap();
        run(&file, inputs(&file)).unwrap_err().to_string()
    };
    assert!(
        fault("k[k[0]] = 1;")
            .ends_with("user.c:2:3: a subscript of `k` is 11, and its range is 0 to 10")
    );
    assert!(fault("while (k[0]) k[1]++;").contains("has not ended after 1000000 steps"));
}
