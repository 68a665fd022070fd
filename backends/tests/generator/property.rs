//! Random programs, sizes and configurations against the evaluator.
//!
//! `TUNE_TEST_SEED` picks the first program, and `TUNE_TEST_SCALE` multiplies how many are drawn.

use rand::rngs::StdRng;
use rand::seq::IndexedRandom;
use rand::{RngExt, SeedableRng};
use spaces::{Config, Override, SpaceFile};

use crate::harness::{CLANG, NATIVE, NEON, Problem, QUICK, SANITIZED, Toolchain, WIDE, parse};
use crate::programs::{ALL, Kind, draw};
use crate::target::random_value;
use codegen::Generator;

const CONFIGS_PER_PROGRAM: usize = 2;

pub fn setting(name: &str, default: u64) -> u64 {
    std::env::var(name).map_or(default, |text| text.parse().unwrap())
}

pub fn random_config(rng: &mut StdRng, generator: &impl Generator) -> Config {
    let knobs = generator.catalogue().knobs.clone();
    let mut config = generator.guesses().choose(rng).unwrap().clone();
    for knob in knobs.iter().chain(&knobs) {
        let mut changed = config.clone();
        changed.0.insert(knob.name.clone(), random_value(rng, knob));
        if generator.check(&changed).is_ok() {
            config = changed;
        }
    }
    config
}

fn check(rng: &mut StdRng, problem: &Problem, with_plain: bool, label: &str) {
    let steps = problem.file.program().unwrap().steps.unwrap_or(0);
    let configs = (0..CONFIGS_PER_PROGRAM)
        .map(|_| Some(random_config(rng, &problem.generator)))
        .collect::<Vec<_>>();
    for config in configs.into_iter().chain(with_plain.then_some(None)) {
        let kernel = config.as_ref().map_or_else(
            || problem.generator.plain().unwrap(),
            |config| problem.generator.generate(config).unwrap(),
        );
        let first_steps = if rng.random_bool(0.3) {
            rng.random_range(0..=steps)
        } else {
            steps
        };
        if let Err(fault) =
            problem.verify(&kernel, *[0, 0, 1, 4, 7].choose(rng).unwrap(), first_steps)
        {
            let config = config.map_or("the plain loops".to_owned(), |config| {
                serde_json::to_string(&config).unwrap()
            });
            panic!(
                "{label}, {first_steps} steps first\n{}\n{config}\n{fault}",
                problem.file.text()
            );
        }
    }
}

fn sweep(kinds: &[Kind], toolchain: Toolchain, stream: u64, programs: u64) {
    if !toolchain.is_installed() {
        return;
    }
    let first = setting("TUNE_TEST_SEED", 0);
    for seed in first..first + programs * setting("TUNE_TEST_SCALE", 1) {
        let rng = &mut StdRng::seed_from_u64(seed << 8 | stream);
        let kind = kinds[seed as usize % kinds.len()];
        // Small sizes often leave no cell to compute, which the checker refuses.
        let file = (0..200)
            .find_map(|_| parse(&draw(rng, kind)).ok())
            .expect("some program is valid");
        check(
            rng,
            &Problem::new(file, toolchain),
            seed % 2 == 0,
            &format!("TUNE_TEST_SEED={seed}"),
        );
    }
}

#[test]
fn random_stencils() {
    sweep(&[Kind::Stencil], NATIVE, 0, 6);
}

#[test]
fn random_pipelines() {
    sweep(&[Kind::Pipeline], QUICK, 1, 10);
}

#[test]
fn irregular_programs() {
    sweep(&[Kind::Irregular], QUICK, 7, 6);
}

#[test]
fn random_solvers() {
    sweep(&[Kind::Solver], QUICK, 8, 6);
}

#[test]
fn random_channels() {
    sweep(&[Kind::Channels], QUICK, 9, 8);
}

#[test]
fn random_reductions() {
    sweep(&[Kind::Dense], QUICK, 2, 5);
}

#[test]
fn under_address_sanitizer() {
    sweep(ALL, SANITIZED, 3, 6);
}

#[test]
fn with_512_bit_vectors() {
    sweep(ALL, WIDE, 4, 3);
}

#[test]
fn built_by_clang() {
    sweep(ALL, CLANG, 5, 3);
}

#[test]
fn on_emulated_neon() {
    sweep(ALL, NEON, 6, 3);
}

#[test]
fn no_loop_is_dropped_by_the_compiler() {
    let problem = Problem::new(parse(include_str!("null-base.toml")).unwrap(), NATIVE);
    let mut config = problem.generator.guesses()[0].clone();
    let given = r#"{
        "fuse_p00": "inline", "fuse_p01": "tile", "fuse_p20": "tile", "fuse_p21": "inline", "fuse_p22": "inline",
        "fuse_u1": "cell", "fuse_u2": "separate", "hoist": false, "slide": 4, "tile_i": 7, "tile_j": 7,
        "time_depth": 1, "unroll_i": 1, "unroll_j": 1, "vector_bits": 0
    }"#;
    config
        .0
        .extend(serde_json::from_str::<Config>(given).unwrap().0);
    problem
        .verify(&problem.generator.generate(&config).unwrap(), 0, 1)
        .unwrap();
}

#[test]
fn bundled_examples() {
    for (name, text) in spaces::examples() {
        let file = SpaceFile::parse(name.as_ref(), text, &[] as &[Override]).unwrap();
        let Some(small) = file.program().and_then(|_| file.shrunk()) else {
            continue;
        };
        let rng = &mut StdRng::seed_from_u64(setting("TUNE_TEST_SEED", 0));
        let problem = Problem::new(small, QUICK);
        let config = random_config(rng, &problem.generator);
        let fault = problem.verify(
            &problem.generator.generate(&config).unwrap(),
            0,
            problem.file.program().unwrap().steps.unwrap_or(0),
        );
        assert_eq!(fault, Ok(()), "{name} with {config}");
    }
}
