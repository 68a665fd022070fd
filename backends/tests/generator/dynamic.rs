//! Kernels with sizes left to run time, run at other sizes than they were configured for.

use codegen::targets::cpu::{CpuGenerator, dynamic_kernel};
use rand::rngs::StdRng;
use rand::seq::IndexedRandom;
use rand::{RngExt, SeedableRng};
use spaces::program::{DynamicSize, Program};
use spaces::{Config, Override, SpaceFile};

use crate::harness::{Problem, QUICK, SANITIZED, Toolchain, parse};
use crate::programs::{Kind, draw};
use crate::property::{random_config, setting};

fn sizes_of(program: &Program) -> &[DynamicSize] {
    &program.dynamic.as_ref().unwrap().sizes
}

fn verify(
    file: SpaceFile,
    program: &Program,
    config: &Config,
    toolchain: Toolchain,
) -> Result<Config, String> {
    let (kernel, kept) =
        dynamic_kernel(program, &toolchain.machine(), config).map_err(|refusal| refusal.0)?;
    let member = |size: &DynamicSize| format!(".{} = {},", size.name, file.sizes[&size.name]);
    let options = format!(
        "&({}_options){{{}}}",
        program.name,
        String::from_iter(sizes_of(program).iter().map(member))
    );
    let steps = file.program().unwrap().steps.unwrap_or(0);
    let mut problem = Problem::new(file, toolchain);
    problem.options = options;
    problem.verify(&kernel, 1, steps).map(|()| kept)
}

fn other_sizes(rng: &mut StdRng, file: &SpaceFile, program: &Program) -> SpaceFile {
    let resized = |_| {
        let sizes = sizes_of(program).iter().map(|size| {
            let wishes = [
                size.least,
                size.least + 1,
                size.tuned + 1,
                size.tuned * 2 / 3,
                size.tuned * 3 / 2 + 2,
                size.tuned + 19,
            ];
            Override::new(
                &size.name,
                *wishes.choose(rng).unwrap().clamp(&size.least, &size.most),
            )
        });
        file.resized(Vec::from_iter(sizes)).ok()
    };
    (0..20).find_map(resized).unwrap_or_else(|| file.clone())
}

fn sweep(toolchain: Toolchain, stream: u64, programs: u64) {
    let first = setting("TUNE_TEST_SEED", 0);
    for seed in first..first + programs * setting("TUNE_TEST_SCALE", 1) {
        let rng = &mut StdRng::seed_from_u64(seed << 8 | stream);
        let kind = [
            Kind::Pipeline,
            Kind::Dense,
            Kind::Irregular,
            Kind::Stencil,
            Kind::Solver,
            Kind::Channels,
        ][seed as usize % 6];
        let file = (0..200).find_map(|_| parse(&draw(rng, kind)).ok()).unwrap();
        let mut names: Vec<String> = file.sizes.keys().cloned().collect();
        names.retain(|name| kind != Kind::Channels || name != "C");
        if names.len() > 1 && rng.random_bool(0.4) {
            names.remove(rng.random_range(0..names.len()));
        }
        let program = file.dynamic(&names).unwrap();
        let generator = CpuGenerator::new(file.program().unwrap(), &toolchain.machine()).unwrap();
        let (config, other) = (
            random_config(rng, &generator),
            other_sizes(rng, &file, &program),
        );
        if let Err(fault) = verify(other.clone(), &program, &config, toolchain) {
            panic!(
                "TUNE_TEST_SEED={seed}, {names:?} dynamic, at {:?}\n{}\n{}\n{fault}",
                other.sizes,
                file.text(),
                serde_json::json!(config)
            );
        }
    }
}

#[test]
fn random_programs() {
    sweep(QUICK, 20, 8);
}

#[test]
fn under_address_sanitizer() {
    sweep(SANITIZED, 21, 2);
}

/// A constant and a size that follow from `N`, which an index hides in one statement.
const DERIVED: &str = r#"
sizes = { N = 40, M = "N + 2", T = 6 }
constants = { h = "1 / N", area = "N * N" }
arrays = { u = "f32[M, N]", pulse = "f32[T]" }
program = { steps = "T", code = """
slope[N, j] = h * (u[t-1, N+1, j] - u[t-1, N-1, j])
u[t, i, j] = u[t-1, i, j-1] / 2 + slope[i, j] + pulse[t] * 400 / area + i32(0.1 * N) / 9
""" }
"#;

#[test]
fn what_follows_from_a_size_follows_it_at_run_time() {
    let file = parse(DERIVED).unwrap();
    let program = file.dynamic(&["N".into(), "T".into()]).unwrap();
    assert_eq!(sizes_of(&program)[0].least, 2);
    assert_eq!(program.spelt_shape(0), ["N + 2", "N"]);
    let config = Problem::new(file.clone(), QUICK).config("time_depth=4,tile_i=8,fuse_slope=tile");
    let other = file.resized([Override::new("N", 70), Override::new("T", 9)]);
    assert_eq!(verify(other.unwrap(), &program, &config, QUICK), Ok(config));
}

#[test]
fn a_temporary_whose_tile_would_grow_with_a_size_is_stored() {
    let file = parse(
        r#"
sizes = { N = 20 }
arrays = { a = "f32[N, N]", b = "f32[N, N]" }
program = { code = "twice[i, j] = 2 * a[i, j]\nb[i, j] = twice[N - 1 - i, N - 1 - j]" }
"#,
    )
    .unwrap();
    let program = file.dynamic(&["N".into()]).unwrap();
    let config = Problem::new(file.clone(), QUICK).config("fuse_twice=tile");
    let other = file.resized([Override::new("N", 45)]).unwrap();
    let kept = verify(other, &program, &config, QUICK).unwrap();
    assert_eq!(kept.text("fuse_twice"), Some("store"));
}

#[test]
fn limits_and_refusals_follow_from_the_file() {
    let dynamic = |constants: &str, extent: &str, value: &str, name: &str| {
        let text = format!(
            "sizes = {{ N = 4, T = 2 }}\nconstants = {{ {constants} }}\narrays = {{ a = 'f32[{extent}]' }}\nprogram = {{ code = 'a[i] = {value}' }}"
        );
        parse(&text).unwrap().dynamic(&[name.into()])
    };
    let listed = dynamic("w = [1, 2, 3, 4, 5, 6, 7]", "N", "w[i]", "N").unwrap();
    assert_eq!(sizes_of(&listed)[0].most, 7);
    let power = dynamic("c = '2 ** (9 - N)'", "N", "c", "N").unwrap();
    assert_eq!(sizes_of(&power)[0].most, 9);
    for (refused, cause) in [
        (dynamic("c = '2 ** -N'", "N", "c", "N"), "negative power"),
        (dynamic("c = 'int(N / 3)'", "N", "c", "N"), "valid as code"),
        (dynamic("", "N", "1", "n"), "not in [sizes]"),
        (dynamic("", "N", "1", "T"), "depends on `T`"),
        (dynamic("", "N / 2", "1", "N"), "this extent"),
        (
            dynamic("w = ['1 / N', 2]", "N", "w[i % 2]", "N"),
            "the list `w`",
        ),
        (
            dynamic("", "N", "i in range(N)", "N"),
            "when the code is written",
        ),
    ] {
        let message = refused.unwrap_err().message().to_owned();
        assert!(message.contains(cause), "{message}");
    }
}
