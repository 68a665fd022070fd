//! The `sunway` generator on the emulator: against the evaluator, with planted faults, and by what it moves.

use rand::SeedableRng;
use rand::rngs::StdRng;
use tune_backends::Measurement;

use crate::mpi::{SETTINGS, cannot_be_spread};
use crate::programs::Kind;
use crate::property::setting;
use crate::target::{Subject, Target};

fn emulator() -> Target {
    Target::new("sunway", true)
}

fn on_groups(ranks: u32) -> Target {
    let mut target = emulator();
    (target.options.ranks, target.settings) = (Some(ranks), SETTINGS);
    target
}

fn program(text: &str) -> Subject {
    emulator()
        .try_open(emulator().parse(text).unwrap())
        .unwrap()
}

fn run(subject: &mut Subject, knobs: &str) -> Measurement {
    subject
        .run(&subject.config(knobs))
        .unwrap_or_else(|fault| panic!("{knobs}: {fault}"))
}

fn bytes(subject: &mut Subject, knobs: &str) -> f64 {
    run(subject, knobs).metrics["offchip_bytes"]
}

#[test]
fn random_stencils() {
    emulator().sweep(&[Kind::Stencil], 1, 1, |_| false);
}

#[test]
fn random_pipelines() {
    emulator().sweep(&[Kind::Pipeline], 4, 1, |_| false);
}

#[test]
fn irregular_programs() {
    emulator().sweep(&[Kind::Irregular], 4, 2, |_| false);
}

#[test]
fn random_reductions() {
    emulator().sweep(&[Kind::Dense], 2, 1, |_| false);
}

#[test]
fn random_programs_on_several_groups() {
    let ranks = 2 + setting("TUNE_TEST_SEED", 0) as u32 % 3;
    on_groups(ranks).sweep(&[Kind::Pipeline, Kind::Stencil], 1, 1, cannot_be_spread);
}

#[test]
fn what_no_tile_can_hold_is_read_through_the_cache() {
    let mut subject = program(
        "[arrays]\na = 'u8[70001]'\nout = 'i32[90]'\n[program]\nboundary = 'periodic'\n\
         code = 'out[i] = a[i * 7001] + a[i + a[i] * 613] + sum(a[k] for k in range(70001)) * max(a[q] for q in range(60000))'",
    );
    let explanation = subject.plan.explain(&subject.config("")).unwrap();
    assert!(
        explanation.contains("a is read through the cache"),
        "{explanation}"
    );
    let config = subject.random_config(&mut StdRng::seed_from_u64(1));
    subject.run(&config).unwrap();
}

#[test]
fn what_exceeds_local_memory_is_not_in_the_space() {
    let subject = emulator().example("jacobi2d", &[]);
    let refusal = subject
        .plan
        .check(&subject.config("tile_i=64,tile_j=128"))
        .unwrap_err();
    assert!(
        refusal.0.contains("of local memory, and a core has 58"),
        "{refusal}"
    );
}

#[test]
fn every_core_gets_a_tile_however_large_they_were_asked_to_be() {
    let subject = emulator().example("jacobi2d", &[("N", 40)]);
    let explanation = subject
        .plan
        .explain(&subject.config("time_depth=1,tile_i=40,tile_j=40"))
        .unwrap();
    assert!(explanation.contains("80 tiles of 1×20"), "{explanation}");
}

/// What comes of a stencil once some text of its files is replaced.
fn with_fault(right: &str, wrong: &str) -> String {
    let mut subject = emulator().example("jacobi2d", &[("N", 100), ("T", 2)]);
    let config = subject.config("time_depth=1,tile_i=4,tile_j=16,load_at=tile");
    let mut candidate = subject.plan.generate(&config).unwrap();
    let (_, text) = candidate
        .files
        .iter_mut()
        .find(|(_, text)| text.contains(right))
        .unwrap();
    *text = text.replace(right, wrong);
    subject.run_candidate(candidate).unwrap_err()
}

#[test]
fn a_missing_wait_gives_a_wrong_answer() {
    for wait in [
        "tune_await(&tune_self->gets);\n                if",
        "tune_await(&tune_self->puts[twin]);",
    ] {
        let fault = with_fault(wait, if wait.ends_with("if") { "if" } else { "" });
        assert!(fault.starts_with("`u`[100, 100]"), "{fault}");
    }
}

#[test]
fn a_pitch_passed_as_the_stride_is_caught() {
    let fault = with_fault("rows > 1 ? pitch - bytes : 0", "rows > 1 ? pitch : 0");
    assert!(fault.contains("main memory is out of bounds"), "{fault}");
}

#[test]
fn an_oversized_buffer_is_caught() {
    let fault = with_fault("#define TUNE_LDM_BYTES ", "#define TUNE_LDM_BYTES 65536 + ");
    assert!(
        fault.contains("bytes of local memory, and a core has"),
        "{fault}"
    );
}

#[test]
fn a_transfer_off_a_word_is_caught() {
    let fault = with_fault("athread_get(PE_MODE, far,", "athread_get(PE_MODE, far + 2,");
    assert!(fault.contains("not aligned"), "{fault}");
}

#[test]
fn four_steps_in_a_tile_halve_the_traffic() {
    let mut subject = emulator().example("jacobi2d", &[("N", 512), ("T", 8)]);
    let [single, deep] =
        [1, 4].map(|depth| bytes(&mut subject, &format!("time_depth={depth},tile_j=128")));
    assert!(
        single >= 8.0 * 2.0 * 8.0 * 512.0 * 512.0 && deep <= single / 2.0,
        "{deep} and {single}"
    );
}

#[test]
fn inlining_cuts_the_traffic_of_a_pipeline() {
    let mut subject = emulator().example("harris", &[("H", 130), ("W", 130)]);
    let all = |fusion| {
        ["ix", "iy", "sxx", "syy", "sxy"]
            .map(|name| format!("fuse_{name}={fusion}"))
            .join(",")
    };
    let [stored, inlined] = ["store", "inline"].map(|fusion| bytes(&mut subject, &all(fusion)));
    assert!(inlined < stored / 3.0, "{inlined} and {stored}");
}

#[test]
fn a_deep_nest_keeps_within_the_stack_where_the_compiler_reuses_no_slots() {
    let target = Target {
        settings: "[backend.cpu]\nflags = '-O2 -fstack-reuse=none'\n",
        ..emulator()
    };
    // Twelve fused stages, which take over 8 KB if they are inlined.
    let arrays = (0..12).map(|n| format!("a{n} = 'f32[4, 4, 6, 8]'\nb{n} = 'f32[4, 4, 6, 8]'\n"));
    let stages = (0..12).map(|n| {
        let next = (n + 1) % 12;
        format!("b{n}[i, j, k, l] = a{n}[i, j, k, l] + a{next}[i, j, k, l]\n")
    });
    let text = format!(
        "[arrays]\n{}[program]\ncode = '''\n{}'''",
        String::from_iter(arrays),
        String::from_iter(stages)
    );
    run(
        &mut target.try_open(target.parse(&text).unwrap()).unwrap(),
        "",
    );
}
