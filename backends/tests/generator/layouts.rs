//! Short axes, folded vectors, the ends of rows, and single steps in place.

use codegen::Generator;
use codegen::targets::cpu::dynamic_kernel;

use crate::choices::{HEAT, function, offered, problem, problem_for, verified};
use crate::harness::{NATIVE, Problem, SANITIZED, parse};

const RULES: [&str; 5] = ["fixed", "periodic", "clamp", "mirror", "zero"];
const PIXELS: &str = "a='u8[9,70,3]' b='u8[9,70,3]'";

#[test]
fn colours_that_are_treated_alike_merge_into_their_row() {
    let code = "h[y, x, c] = a[y, x-2, c] + 2 * a[y, x, c] + a[y, x+1, c]\nb[y, x, c] = (h[y-1, x, c] + h[y+1, x, c]) // 8";
    for rule in RULES {
        let blur = problem(PIXELS, &format!("boundary = '{rule}'"), code);
        assert_eq!(offered(&blur, "layout"), ["given", "merged", "planes"]);
        verified(&blur, "layout=merged,fuse_h=inline,vector_bits=256");
        let source = verified(&blur, "layout=merged,fuse_h=tile,vector_bits=0");
        assert!(
            source.contains("uint8_t (*b)[210]") && source.contains("int16_t (*h)"),
            "{rule}"
        );
    }
}

#[test]
fn colours_that_mix_become_planes_and_are_shuffled_together_again() {
    let code = "grey[y, x] = sum(a[y, x, k] for k in range(3))\nb[y, x, c] = min(255, max(0, 0.3 * grey[y, x] + c * a[y, x, c]))";
    let tint = problem_for(SANITIZED, PIXELS, "", code);
    assert_eq!(offered(&tint, "layout"), ["given", "planes"]);
    let source = verified(&tint, "layout=planes,fuse_grey=inline,vector_bits=256");
    let blocks = function(&source, "b0_b1_b2_blocks");
    assert!(
        blocks.contains("tune_shuffle") && !blocks.contains("[lane]"),
        "{blocks}"
    );
}

#[test]
fn planes_follow_the_boundary_rule_and_ignore_branches_not_taken() {
    let turn = problem(
        "u='f32[9,70,3]'",
        "steps = 3",
        "u[t, y, x, c] = u[t-1, y, x+1, (c + 1) % 3]",
    );
    verified(&turn, "layout=planes");
    for rule in ["clamp", "mirror"] {
        let code = "u[t, y, x, c] = u[t-1, y, x, c - 2] / 2 + u[t-1, y, x, c + 1] / 3";
        verified(
            &problem(
                "u='f32[9,70,3]'",
                &format!("steps = 3\nboundary = '{rule}'"),
                code,
            ),
            "layout=planes",
        );
    }
    let code = "b[y, x, c] = a[y, x, c] // 2\np[y, x, c] = 255 if c == 3 else b[y, x, c]";
    let opaque = problem(&format!("{PIXELS} p='u8[9,70,4]'"), "", code);
    verified(&opaque, "layout=planes");
    let explanation = opaque
        .generator
        .explain(&opaque.config("layout=planes"))
        .unwrap();
    assert!(
        explanation.contains("p is split into 4 planes: p[:, :, k]"),
        "{explanation}"
    );
}

#[test]
fn a_channel_that_data_picks_leaves_the_layout_as_it_is() {
    let pick = problem(
        "a='u8[9,70,3]' f='u8[9,70,3]'",
        "steps = 2",
        "f[t, y, x, c] = f[t-1, y, x, a[y, x, c] % 3]",
    );
    assert!(
        pick.generator
            .catalogue()
            .knobs
            .iter()
            .all(|knob| knob.name != "layout")
    );
}

#[test]
fn a_clamped_read_within_a_subscript_keeps_its_colour() {
    let arrays = format!("{PIXELS} table='u8[256]'");
    let lookup = problem(&arrays, "", "b[y, x, c] = table[a[y, x + 1, c]]");
    assert_eq!(offered(&lookup, "layout"), ["given", "planes"]);
    verified(&lookup, "layout=planes");
}

#[test]
fn a_lattice_is_turned_into_planes_by_its_first_and_last_pass() {
    let code = "s[y, x, q] = f[t-1, y - q % 3 + 1, x - q // 3 + 1, q]\nf[t, y, x, q] = 0.9 * s[y, x, q] + sum(s[y, x, k] for k in range(9)) / 90";
    let lattice = problem_for(
        SANITIZED,
        "f='f64[23,50,9]'",
        "steps = 7\nboundary = 'periodic'",
        code,
    );
    let source = verified(
        &lattice,
        "layout=planes,pad=true,fold=false,time_depth=3,tile_y=4,tile_x=20,fuse_s=inline",
    );
    assert!(source.contains("double (*f8)[56]") && !source.contains("tune_restore_levels"));
    assert_eq!(
        lattice.generator.guesses()[0].text("layout"),
        Some("planes")
    );
}

#[test]
fn sizes_left_to_run_time_keep_the_layout() {
    let text = "[sizes]\nH = 9\nW = 70\n[arrays]\na = 'u8[H, W, 3]'\nb = 'u8[H, W, 3]'\n[program]\nboundary = 'clamp'\ncode = 'b[y, x, c] = a[y, x + 1, c] // 2'";
    let tuned = Problem::new(parse(text).unwrap(), NATIVE);
    let dynamic = tuned.file.dynamic(&["H".into(), "W".into()]).unwrap();
    for layout in ["merged", "planes"] {
        let config = tuned.config(&format!("layout={layout}"));
        let (kernel, kept) = dynamic_kernel(&dynamic, &NATIVE.machine(), &config).unwrap();
        assert_eq!(kept.text("layout"), Some(layout));
        assert_eq!(tuned.verify(&kernel, 0, 0), Ok(()));
    }
}

#[test]
fn folded_vectors_hold_two_planes() {
    let code = "u[t, i, j, k] = (u[t-1, i-3, j, k] + u[t-1, i+2, j, k+1] + u[t-1, i+1, j-1, k-2]) * v[i, j, k] / 2 - u[t-2, i, j, k] / 3";
    for rule in RULES {
        let settings = format!("steps = 5\nboundary = '{rule}'");
        let wave = problem_for(
            SANITIZED,
            "u='f32[15,7,45]' v='f32[15,7,45]'",
            &settings,
            code,
        );
        let source = verified(
            &wave,
            "pad=true,fold=true,time_depth=3,tile_i=4,tile_k=45,vector_bits=256",
        );
        let blocks = function(&source, "u_blocks");
        assert!(
            blocks.contains("k = 2 * box.lo[2]") && !blocks.contains("[lane]"),
            "{rule}: {blocks}"
        );
    }
}

#[test]
fn the_ends_of_a_row_are_vectors_under_every_rule() {
    for rule in &RULES[1..] {
        let ends = problem_for(
            SANITIZED,
            "a b",
            &format!("boundary = '{rule}'"),
            "b[i, j] = a[i, j - 3] - a[i + 1, j + 2]",
        );
        let source = verified(&ends, "vector_bits=256,tile_j=70");
        let first = function(&source, "b_end");
        assert!(
            first.contains("tune_shuffle") && !first.contains("[lane]"),
            "{rule}: {first}"
        );
    }
}

#[test]
fn strided_reads_are_shuffled_from_whole_vectors() {
    let code = "b[i, j] = a[i, 2 * j] + a[i, 2 * j + 1] + a[i, 69 - j]";
    let source = verified(
        &problem_for(SANITIZED, "a b='f32[41,35]'", "", code),
        "vector_bits=256",
    );
    assert!(!function(&source, "b_blocks").contains("[lane]"));
}

#[test]
fn a_single_step_goes_through_a_few_rows_of_the_spare_level() {
    let far = "u[t, i, j] = (u[t-1, i-3, j] + u[t-1, i+2, j+1]) / 2";
    for (rule, code) in RULES.into_iter().zip([HEAT, far, far, far, HEAT]) {
        let heat = problem_for(
            SANITIZED,
            "u",
            &format!("steps = 1\nboundary = '{rule}'"),
            code,
        );
        for tiles in [
            "tile_i=1,unroll_i=1,tile_j=70",
            "tile_i=4,unroll_i=2,tile_j=24,threads=3",
        ] {
            assert!(verified(&heat, tiles).contains("void u_band("), "{rule}");
        }
    }
}

#[test]
fn the_leading_row_of_each_array_is_fetched_ahead() {
    let source = verified(
        &problem("u", "steps = 2", HEAT),
        "fetch_ahead=512,unroll_i=1,unroll_j=2,vector_bits=256,shuffle=false,stream_stores=false",
    );
    let blocks = function(&source, "u_blocks");
    assert_eq!(blocks.matches("tune_fetch_ahead(").count(), 2);
    assert!(blocks.contains(" + j + 70, 512)"), "{blocks}");
}

#[test]
fn a_nan_passes_through_vector_minima_and_maxima() {
    for extreme in [
        "min(n[i, j], a[i, j])",
        "max(a[i, j], n[i, j])",
        "min(0.3, max(abs(-n[i, j]), 0.1))",
    ] {
        let code = format!(
            "n[i, j] = sqrt(a[i, j] - 0.5)\nm[i, j] = {extreme}\nb[i, j] = m[i, j] if m[i, j] == m[i, j] else 7"
        );
        verified(&problem_for(NATIVE, "a b", "", &code), "vector_bits=256");
    }
}
