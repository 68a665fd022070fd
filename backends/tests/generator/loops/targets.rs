//! Loop programs on the other targets, interpreted, against the compiled original.

use codegen::Generator;
use codegen::targets::gpu::{GpuLoopGenerator, Profile};
use codegen::targets::hls::{HlsLoopGenerator, Target};
use codegen::targets::sunway::SunwayLoopGenerator;
use rand::SeedableRng;
use rand::rngs::StdRng;
use spaces::{Config, HostArray};

use super::{Function, compare, draw};
use crate::harness::QUICK;
use crate::property::{random_config, setting};

fn hold(
    function: &Function,
    generator: &impl Generator,
    config: &Config,
    expected: &[HostArray],
) -> Result<(), String> {
    let mut arrays = function.inputs.clone();
    let outcome = generator
        .lower(config)
        .unwrap()
        .interpret(&mut arrays, 0, 1, 7);
    generator.generate(config).unwrap();
    outcome
        .and_then(|()| compare(&arrays, expected))
        .map_err(|fault| format!("{config}\n{fault}"))
}

fn on_a_gpu(function: &Function) -> GpuLoopGenerator {
    let profile = Profile::of_architecture("sm_90").unwrap();
    GpuLoopGenerator::new(function.file.program().unwrap(), &profile).unwrap()
}

#[test]
fn random_loops_on_every_other_target() {
    let first = setting("TUNE_TEST_SEED", 0);
    for seed in first..first + 12 * setting("TUNE_TEST_SCALE", 1) {
        let rng = &mut StdRng::seed_from_u64(seed << 8 | 4);
        let (source, tables) = draw::function(rng);
        let function = Function::new(&source, &tables, QUICK);
        let (program, expected) = (function.file.program().unwrap(), function.expected());
        let (gpu, sunway) = (on_a_gpu(&function), SunwayLoopGenerator::new(program));
        let hls =
            HlsLoopGenerator::new(program, &Target::new(&Default::default()).unwrap()).unwrap();
        let compiled = QUICK.execute(
            &sunway.generate(&Config::default()).unwrap(),
            &function.main(),
            &function.inputs,
        );
        let outcomes = [
            hold(&function, &gpu, &random_config(rng, &gpu), &expected),
            hold(&function, &gpu, &random_config(rng, &gpu), &expected),
            hold(&function, &hls, &random_config(rng, &hls), &expected),
            compiled.and_then(|arrays| compare(&arrays, &expected)),
        ];
        if let Some(fault) = outcomes.into_iter().find_map(Result::err) {
            panic!("TUNE_TEST_SEED={seed}\n{source}\n{tables}\n{fault}");
        }
    }
}

/// Each way of running a function on a GPU is right, and one of them is explained in these words.
fn has_kernel(source: &str, size: i64, words: &str) {
    let function = Function::new(source, &format!("[sizes]\nn = {size}"), QUICK);
    let (gpu, expected) = (on_a_gpu(&function), function.expected());
    let mut explanations = String::new();
    for config in gpu.guesses() {
        hold(&function, &gpu, config, &expected).unwrap();
        explanations += &gpu.explain(config).unwrap();
    }
    assert!(explanations.contains(words), "{explanations}");
}

#[test]
fn a_thread_takes_a_column_and_a_launch_takes_a_wavefront() {
    let columns = "void f(int n, double a[n][n]) { for (int i = 1; i < n; i++) for (int j = 0; j < n; j++) a[i][j] += a[i - 1][j] / 2; }";
    has_kernel(
        columns,
        20,
        "Threads along j, in 1 x (32 x 1); launched once",
    );
    let sweep = columns
        .replace("j = 0", "j = 1")
        .replace("/ 2", "/ 2 + a[i][j - 1] / 4");
    has_kernel(&sweep, 20, "launched 37 times, along wave");
}

#[test]
fn a_block_runs_a_while_and_threads_share_a_sum() {
    let halving =
        "void f(int n, double a[n]) { while (a[0] > 0.01) for (int i = 0; i < n; i++) a[i] /= 2; }";
    has_kernel(halving, 100, "One block");
    let sum = "double f(int n, double a[n]) { double s = 0; for (int i = 0; i < n; i++) s += a[i]; return s; }";
    has_kernel(sum, 5000, "Threads along part");
}

#[test]
fn a_limit_that_its_loop_changes_is_kept_and_a_large_local_is_each_threads_own() {
    let shrinking = "void f(int n, int a[n]) { const int m = a[0] % 50 + 2; for (int i = 0; i < m; i++) a[i] += 1; a[1] = m; }";
    has_kernel(shrinking, 100, "Threads along i");
    let turning =
        "void f(int n, double a[n][n]) { for (int i = 0; i < n; i++) { double row[n]; double s = 0;
        for (int j = 0; j < n; j++) row[j] = s += a[i][j];
        for (int j = 0; j < n; j++) a[i][j] = row[n - 1 - j]; } }";
    has_kernel(turning, 400, "Threads along i");
}
