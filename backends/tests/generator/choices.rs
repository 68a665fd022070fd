//! What the generator offers, refuses and writes for programs chosen to need one thing each.

use std::collections::BTreeSet;

use codegen::targets::cpu::{CpuGenerator, Machine};
use spaces::{Config, SpaceFile, Value};

use crate::harness::{NATIVE, Problem, QUICK, SANITIZED, Toolchain, parse};
use codegen::Generator;

pub const HEAT: &str = "u[t, i, j] = 0.2 * (u[t-1, i, j] + u[t-1, i-1, j] + u[t-1, i+1, j] + u[t-1, i, j-1] + u[t-1, i, j+1])";

/// `arrays` are all `f32[41, 70]`; `settings` go in the `[program]` table.
pub fn problem_for(toolchain: Toolchain, arrays: &str, settings: &str, code: &str) -> Problem {
    let declare = |name: &str| {
        if name.contains('=') {
            format!("{name}\n")
        } else {
            format!("{name} = \"f32[41, 70]\"\n")
        }
    };
    let arrays: String = arrays.split(' ').map(declare).collect();
    Problem::new(
        parse(&format!(
            "[arrays]\n{arrays}[program]\n{settings}\ncode = \"\"\"\n{code}\n\"\"\""
        ))
        .unwrap(),
        toolchain,
    )
}

pub fn problem(arrays: &str, settings: &str, code: &str) -> Problem {
    problem_for(QUICK, arrays, settings, code)
}

pub fn offered(problem: &Problem, name: &str) -> Vec<String> {
    let knobs = problem.generator.catalogue().knobs.clone();
    knobs
        .iter()
        .find(|knob| knob.name == name)
        .unwrap()
        .values
        .iter()
        .map(Value::to_string)
        .collect()
}

/// The kernel's source, once it has given the evaluator's answer.
pub fn verified(problem: &Problem, settings: &str) -> String {
    let mut kernel = problem
        .generator
        .generate(&problem.config(settings))
        .unwrap();
    let steps = problem.file.program().unwrap().steps.unwrap_or(0);
    assert_eq!(problem.verify(&kernel, 0, steps), Ok(()), "{settings}");
    kernel.files.remove(0).1
}

pub fn function<'a>(source: &'a str, name: &str) -> &'a str {
    let start = source
        .find(&format!(" {name}("))
        .unwrap_or_else(|| panic!("no {name} in {source}"));
    &source[start..start + source[start..].find("\n}\n").unwrap()]
}

fn extra_bytes(problem: &Problem, settings: &str) -> u64 {
    problem
        .generator
        .generate(&problem.config(settings))
        .unwrap()
        .extra_bytes
}

#[test]
fn a_time_blocked_stencil_reads_well() {
    let settings = "time_depth=4,tile_i=4,tile_j=32,unroll_i=2,unroll_j=1,vector_bits=256,shuffle=true,prefetch=1,stream_stores=false,threads=2";
    let heat = problem("u", "steps = 9", HEAT);
    let mut config = heat.config(settings);
    config
        .0
        .insert("order".into(), Value::List(vec!["j".into(), "i".into()]));
    let kernel = heat.generator.generate(&config).unwrap();
    assert_eq!(heat.verify(&kernel, 0, 9), Ok(()));
    insta::assert_snapshot!("source", kernel.files[0].1);
    insta::assert_snapshot!("header", kernel.files[1].1);
    insta::assert_snapshot!("explanation", heat.generator.explain(&config).unwrap());
}

#[test]
fn avx2_and_avx512_builds_need_no_such_processor() {
    if !cfg!(target_arch = "x86_64") {
        return;
    }
    for (vector_bytes, flags) in [(32, &["-march=haswell"]), (64, &["-march=skylake-avx512"])] {
        let toolchain = Toolchain {
            flags,
            vector_bytes,
            ..QUICK
        };
        let heat = problem_for(toolchain, "u", "steps = 9", HEAT);
        let folder = tempfile::tempdir().unwrap();
        let kernel = heat
            .generator
            .generate(&heat.config("shuffle=true"))
            .unwrap();
        assert_eq!(
            toolchain.compile(&kernel, folder.path(), &["-S", "-o", "out.s"]),
            Ok(())
        );
        let assembly = std::fs::read_to_string(folder.path().join("out.s")).unwrap();
        assert!(assembly.contains(if vector_bytes == 32 { "%ymm" } else { "%zmm" }));
    }
}

#[test]
fn settings_that_change_nothing_give_the_same_text() {
    let heat = problem("u", "steps = 9", HEAT);
    let same = [
        "tile_j=70,tile_i=41,stream_stores=false",
        "tile_j=999,tile_i=64,stream_stores=true",
    ];
    let texts: BTreeSet<_> = same
        .iter()
        .map(|tiles| {
            heat.generator
                .generate(&heat.config(&format!("time_depth=2,{tiles}")))
                .unwrap()
                .files
        })
        .collect();
    assert_eq!(texts.len(), 1);
}

#[test]
fn an_array_that_is_read_nearby_shares_tiles_but_not_a_body() {
    let chain = problem(
        "a b c d",
        "",
        "b[i, j] = a[i, j] * 2\nc[i, j] = b[i, j] + 1\nd[i, j] = c[i+1, j] + b[i, j-1]",
    );
    assert_eq!(offered(&chain, "fuse_c"), ["cell", "tile", "separate"]);
    assert_eq!(offered(&chain, "fuse_d"), ["tile", "separate"]);
    let refusal = chain
        .generator
        .check(&chain.config("fuse_d=cell"))
        .unwrap_err();
    assert!(
        refusal.0.contains("needs an earlier one at other cells"),
        "{refusal}"
    );
    let source = verified(&chain, "fuse_c=cell,fuse_d=tile,tile_i=4,tile_j=20");
    assert_eq!(source.matches("static const tune_nest").count(), 1);
}

#[test]
fn a_sum_over_the_field_rules_out_time_blocking() {
    let code = "mean = sum(u[t-1, a, b] for a in range(41) for b in range(70)) / 2870\nu[t, i, j] = u[t-1, i, j] - mean / 2";
    let centred = problem("u", "steps = 5", code);
    assert_eq!(offered(&centred, "time_depth"), ["1"]);
    assert!(
        centred
            .generator
            .check(&centred.config("time_depth=2,fuse_mean=store"))
            .is_err()
    );
    verified(&centred, "parts_mean=3");
}

#[test]
fn a_field_read_only_at_its_own_cell_needs_no_spare_level() {
    let leapfrog = problem(
        "e h",
        "steps = 6",
        "e[t, i, j] = e[t-1, i, j] + h[t-1, i-1, j] / 4\nh[t, i, j] = h[t-1, i, j] - e[t, i+1, j] / 4",
    );
    assert_eq!(extra_bytes(&leapfrog, "time_depth=3"), 0);
    assert!(extra_bytes(&problem("u", "steps = 6", HEAT), "") >= 41 * 70 * 4);
}

#[test]
fn stored_temporaries_take_turns_in_two_buffers() {
    let mut code = "p0[i, j] = a[i, j] * 2\n".to_owned();
    code.extend((1..6).map(|n| format!("p{n}[i, j] = p{0}[i, j] * p{0}[i, j] / 2\n", n - 1)));
    let chain = problem("a b", "", &(code + "b[i, j] = p5[i, j]"));
    let stored: Vec<String> = (0..6).map(|n| format!("fuse_p{n}=store")).collect();
    assert!(extra_bytes(&chain, &stored.join(",")) < 3 * 41 * 70 * 4);
    verified(&chain, &stored.join(","));
}

#[test]
fn a_field_that_nothing_reads_is_computed_at_the_last_step_alone() {
    let energy = problem(
        "u e",
        "steps = 7",
        &format!("{HEAT}\ne[t, i, j] = u[t, i, j] * u[t, i+1, j]"),
    );
    assert!(
        verified(&energy, "time_depth=3,tile_i=4").contains("if (self->step == self->steps - 1)")
    );
}

#[test]
fn a_residual_waits_until_the_blocked_steps_are_over() {
    let residual =
        "change[t] = max(abs(u[t, i, j] - u[t-1, i, j]) for i in range(41) for j in range(70))";
    for update in [HEAT, "u[t, i, j] = 0.5 * u[t-1, i, j]"] {
        let solver = problem(
            "u change='f32[]'",
            "steps = 7",
            &format!("{update}\n{residual}"),
        );
        assert!(offered(&solver, "time_depth").len() > 1);
        for settings in ["pad=false,parts_change=1", "pad=true,parts_change=2"] {
            verified(&solver, &format!("time_depth=3,tile_u_i=4,{settings}"));
        }
    }
}

#[test]
fn a_short_row_takes_narrower_vectors() {
    let channels = problem(
        "a='f32[50,6]' b='f32[50,6]'",
        "",
        "b[i, c] = a[i-1, c] + a[i+1, c]",
    );
    assert!(
        function(
            &verified(&channels, "layout=given,vector_bits=512,unroll_c=2"),
            "b_blocks"
        )
        .contains("f32x4")
    );
}

#[test]
fn many_weights_are_read_where_they_are_used() {
    let layer = problem(
        "a='f32[40,3]' w='f32[9,3,8]' b='f32[32,8]'",
        "",
        "b[i, f] = sum(a[i+k, c] * w[k, c, f] for k in range(9) for c in range(3))",
    );
    let source = verified(&layer, "vector_bits=256,unroll_i=2,shuffle=false");
    let blocks = function(&source, "b_blocks");
    assert!(
        blocks.contains("tune_spread_f32x8(a[") && !blocks.contains("const float v"),
        "{blocks}"
    );
}

#[test]
fn what_does_not_depend_on_t_is_hoisted() {
    let decay = problem(
        "u rate",
        "steps = 5",
        "u[t, i, j] = u[t-1, i-1, j] * exp(-rate[i, j]) / (1 + rate[i, j])",
    );
    let interior = |settings| function(&verified(&decay, settings), "u_blocks").to_owned();
    let (hoisted, kept) = (
        interior("hoist=true,unroll_i=2"),
        interior("hoist=false,unroll_i=2"),
    );
    assert!(kept.contains("tune_exp") && kept.contains(" / "));
    assert!(
        !hoisted.contains("tune_exp") && !hoisted.contains(" / "),
        "{hoisted}"
    );
}

#[test]
fn edges_and_point_sources_leave_the_interior_free_of_tests() {
    let code = "u[t, i, j] = 0 if i < 2 else (u[t-1, i+1, j] + u[t-1, i, j-1]) / 2 + (pulse[t] if i == 20 and j == 30 else 0)\nline[t, j] = u[t, 4, j]";
    for boundary in ["fixed", "periodic", "clamp", "mirror", "zero"] {
        let shot = problem(
            "u pulse=\"f32[6]\" line=\"f32[6,70]\"",
            &format!("steps = 6\nboundary = \"{boundary}\""),
            code,
        );
        let source = verified(&shot, "time_depth=3,tile_i=4,unroll_i=2,vector_bits=256");
        for test in [
            "?",
            "tune_select",
            "tune_wrap",
            "tune_clamp",
            "tune_reflect",
            "pulse",
        ] {
            assert!(
                !function(&source, "u_blocks").contains(test),
                "{boundary}: {test} in {}",
                function(&source, "u_blocks")
            );
        }
    }
}

#[test]
fn neighbouring_cells_share_partial_sums() {
    let blur = problem(
        "a b",
        "",
        "b[i, j] = sum(a[i+y, j+x] for y in range(-1, 2) for x in range(-1, 2))",
    );
    let additions = |settings: &str| {
        let source = verified(
            &blur,
            &format!("vector_bits=256,unroll_j=1,prefetch=0,{settings}"),
        );
        let rows = function(&source, "b_blocks");
        let main_loop = &rows[rows.find("for (; j").unwrap()..rows.find("tune_ends").unwrap()];
        // Addresses add too, but only `j` and constants.
        let adds_vectors =
            |rest: &&str| !rest.starts_with(|c: char| c == 'j' || c.is_ascii_digit());
        main_loop.split(" + ").skip(1).filter(adds_vectors).count()
    };
    assert_eq!(additions("unroll_i=1,shuffle=false"), 8);
    assert!(additions("unroll_i=4,shuffle=false") <= 4 * 5);
    assert_eq!(additions("unroll_i=1,shuffle=true"), 4);
}

#[test]
fn a_temporary_that_only_kept_cells_would_read_needs_no_memory() {
    let code = "p[i, j] = 2 * a[i, j]\nb[i, j] = a[i - 5, j] + (p[i, j] if i < 3 else 1)\nc[i, j] = a[i, j]";
    verified(&problem("a b c", "", code), "fuse_p=store,fuse_c=cell");
}

#[test]
fn padded_fields_come_in_and_go_out_with_every_level() {
    let code = "u[t, i, j] = (u[t-1, i-2, j] + u[t-1, i, j+1] - u[t-2, i+3, j-1]) / 3\nv[t, i, j] = (v[t-1, i, j] + u[t, i+1, j]) / 2";
    let waves = problem_for(SANITIZED, "u v", "steps = 7", code);
    for (depth, streams) in [(3, true), (8, false)] {
        let source = verified(
            &waves,
            &format!("pad=true,stream_stores={streams},time_depth={depth},tile_i=5,tile_j=24"),
        );
        assert!(source.contains("(*u)[80]") && !source.contains("tune_restore_levels"));
    }
}

#[test]
fn many_weights_are_each_loaded_once_for_a_block() {
    let code = "b[i, j] = sum((1 + 5 * p + q) / 99 * k[p, q] * a[i + p, j + q] for p in range(3) for q in range(5))";
    let source = verified(
        &problem_for(NATIVE, "a b k=\"f32[3,5]\"", "", code),
        "unroll_i=6,unroll_j=1,shuffle=false",
    );
    // The main loop and the loop over a row's ends.
    assert_eq!(source.matches("tune_weight(").count(), 2 * 15);
}

#[test]
fn maths_functions_take_whole_vectors() {
    let code = "b[i, j] = exp(-a[i, j]) + atan2(a[i, j], 2) * a[i, j] ** 1.3";
    for toolchain in [NATIVE, QUICK] {
        assert!(
            verified(&problem_for(toolchain, "a b", "", code), "vector_bits=256")
                .contains("tune_exp_f32x8(")
        );
    }
}

#[test]
fn integers_are_as_narrow_as_any_data_allows() {
    let bytes = "a=\"u8[41,70]\" b=\"u8[41,70]\" c=\"i32[41,70]\"";
    let code = "b[i, j] = (a[i, j] + 255 * a[i, j + 1]) // 257 + (a[i, j] - a[i + 1, j]) // 3\nc[i, j] = max(3 * a[i, j] + 255 * a[i, j + 1], 9) + min(a[i, j], a[i + 1, j]) + abs(a[i, j] - 99)";
    let source = verified(&problem(bytes, "", code), "vector_bits=0");
    for declared in [
        "const uint16_t v",
        "const int16_t v",
        " / 257",
        "min_u8",
        "abs_i16",
        "max_i32",
    ] {
        assert!(source.contains(declared), "{declared}");
    }
}

#[test]
fn the_plain_loops_are_among_the_guesses() {
    let generator = problem("u", "steps = 9", HEAT).generator;
    let is_plain = |guess: &Config| {
        generator.generate(guess).unwrap().files == generator.plain().unwrap().files
    };
    assert_eq!(
        generator
            .guesses()
            .iter()
            .position(is_plain)
            .map(|place| place > 0),
        Some(true)
    );
}

#[test]
fn the_first_guess_has_work_for_64_cores() {
    let machine = Machine {
        threads: 64,
        l1_bytes: 32 << 10,
        l2_bytes: 1 << 20,
        l3_bytes: 256 << 20,
        ..QUICK.machine()
    };
    for name in [
        "stencil3d",
        "jacobi2d",
        "wave3d",
        "harris",
        "seismic",
        "gemm",
    ] {
        let file = SpaceFile::load(name.as_ref(), &[]).unwrap();
        let generator = CpuGenerator::new(file.program().unwrap(), &machine).unwrap();
        let features = generator
            .estimate(&generator.guesses()[0])
            .unwrap()
            .features;
        let [.., busy] = features[..] else {
            panic!("the last feature counts the busy threads")
        };
        assert!(
            busy >= 40.0,
            "{name}: {busy} with {}",
            generator.guesses()[0]
        );
    }
}

#[test]
fn a_truncated_quotient_is_exact() {
    let bytes = "a=\"u8[41,70]\" b=\"u8[41,70]\"";
    let mean = problem_for(
        NATIVE,
        bytes,
        "",
        "b[i, j] = (a[i, j] * 41 + 41) / 41 + (a[i, j-1] + a[i, j] + a[i, j+1]) // 3",
    );
    assert!(verified(&mean, "").contains("/ 41.0f"));
}

#[test]
fn names_that_the_generated_code_uses_are_the_users_too() {
    let arrays = "self box v0 steps y1 u_1 u f32x8 MAP_SHARED stored";
    let code = "tile[level, v1] = self[level, v1] + box[level, v1-1] + v0[level, v1] + steps[level, v1]\n\
        u[t, lane, u_1] = (tile[lane-1, u_1] + y1[lane, u_1] + f32x8[lane, u_1] + MAP_SHARED[lane, u_1] + stored[lane, u_1] + u[t-1, lane+1, u_1]) / 9";
    verified(&problem(arrays, "steps = 3", code), "fuse_tile=tile");
}

#[test]
fn an_array_may_be_assigned_from_its_own_old_cells() {
    let flip = problem_for(
        SANITIZED,
        "a b",
        "",
        "old[i, j] = a[i, j] * 2\na[i, j] = a[40 - i, 69 - j]\nb[i, j] = old[i, j] + a[i, j]",
    );
    for fusion in ["inline", "tile", "store"] {
        verified(
            &flip,
            &format!("fuse_old={fusion},fuse_b=separate,tile_i=8"),
        );
    }
}

#[test]
fn inlining_that_blows_up_is_left_out() {
    let mut code = "p0[i, j] = a[i, j]\n".to_owned();
    code.extend((1..40).map(|n| {
        format!(
            "p{n}[i, j] = (p{0}[i-1, j] + p{0}[i+1, j] + p{0}[i, j-1] + p{0}[i, j+1]) / 4\n",
            n - 1
        )
    }));
    let chain = problem(
        "a b",
        "boundary = \"clamp\"",
        &(code + "b[i, j] = p39[i, j]"),
    );
    let inlined: Vec<String> = (0..40).map(|n| format!("fuse_p{n}=inline")).collect();
    let refusal = chain
        .generator
        .check(&chain.config(&inlined.join(",")))
        .unwrap_err();
    assert!(refusal.0.contains("inlining"), "{refusal}");
    verified(&chain, "unroll_i=1,unroll_j=1,vector_bits=0");
}

#[test]
fn values_that_make_no_sense_are_refused_by_name() {
    let heat = problem("u", "steps = 9", HEAT);
    for (knob, value) in [
        ("tile_i", Value::Int(0)),
        ("time_depth", "deep".into()),
        ("vector_bits", Value::Int(100)),
        ("order", Value::List(vec!["i".into(), "i".into()])),
    ] {
        assert!(
            heat.generator
                .catalogue()
                .check(knob, &value)
                .unwrap_err()
                .0
                .contains(knob)
        );
    }
    assert!(
        heat.generator
            .check(&heat.config("unroll_i=32,unroll_j=32"))
            .unwrap_err()
            .0
            .contains("register block")
    );
}
