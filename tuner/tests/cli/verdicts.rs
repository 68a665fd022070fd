//! Right kernels pass, wrong ones do not, and the user is told what was checked.

use serde_json::json;

use super::{Project, finish, has_opencl};

/// `arrays` is `name:type` pairs, apart by spaces.
fn declared(arrays: &str) -> String {
    let line = |pair: &str| format!("{}'\n", pair.replace(':', " = '"));
    format!(
        "[arrays]\n{}",
        String::from_iter(arrays.split(' ').map(line))
    )
}

fn formula(arrays: &str, code: &str, more: &str) -> Project {
    Project::with(&format!(
        "{}[program]\ncode = '''\n{code}\n'''\n{more}",
        declared(arrays)
    ))
}

/// Its entry point is `k`.
pub fn kernel(file: &str, source: &str, arrays: &str, more: &str) -> Project {
    let project = Project::with(&format!(
        "{}[kernel]\nsource = '{file}'\nentry = 'k'\n{more}",
        declared(arrays)
    ));
    project.write(file, source);
    project
}

/// The status of each value of the knob `V`, from 0 on.
fn statuses<const N: usize>(project: &Project) -> [String; N] {
    project.json("--space heat.toml --strategy exhaustive");
    std::array::from_fn(|value| project.verdict("V", value).0)
}

#[test]
fn right_kernels_pass_from_rest_beside_nans_and_after_long_sums() {
    let from_rest = formula(
        "u:f64[64,64] v:f64[64,64]",
        "u[t, y, x] = 1 if y == 63 else 0.2 * (u[t-1, y, x] + u[t-1, y-1, x] + u[t-1, y+1, x] + u[t-1, y, x-1] + u[t-1, y, x+1])\n\
         v[t, y, x] = v[t-1, y, x] + u[t, y, x+1] - u[t, y, x-1]",
        "steps = 20\n[inputs]\nu = 0\nv = 0",
    );
    let border = formula(
        "a:f64[8,20] b:f64[8,20]",
        "b[i, j] = a[i-1, j] + a[i+1, j]",
        "[inputs]\nb = nan",
    );
    let mean = formula(
        "x:f32[3000000,3] m:f32[3]",
        "m[j] = sum(x[i, j] for i in range(3000000)) / 3000000",
        "[inputs]\nx = { min = 290, max = 310 }",
    );
    for project in [from_rest, border, mean] {
        let report = project.json("--space heat.toml --budget 3");
        assert_eq!(report["statuses"], json!({"ok": 3}));
        assert_eq!(report["best"]["coverage"]["full"], true);
        project.shell("tune export --space heat.toml --out k && make -C k check");
    }
}

#[test]
fn a_partial_check_is_called_so_on_every_run() {
    let project = formula(
        "u:f32[5000]",
        "u[t, i] = 3.9 * u[t-1, i] * (1 - u[t-1, i])",
        "steps = 300",
    );
    for _ in 0..2 {
        let summary = project.shell("tune --space heat.toml --budget 1");
        assert!(
            summary.contains("partly") && summary.contains("of the 300 steps"),
            "{summary}"
        );
    }
    assert!(project.shell("tune best").contains("partly checked to"));
    let coverage = &project.json("best")[0]["coverage"];
    assert_eq!(
        (&coverage["full"], &coverage["steps"]),
        (&json!(false), &json!(300))
    );
    assert!(
        coverage["checked_steps"].as_u64() < Some(30) && coverage["allowance"].as_f64() > Some(0.0)
    );
}

#[test]
fn wrong_candidates_beside_winning_plain_loops_cast_doubt_on_the_check() {
    let project = Project::new();
    let summary = finish(
        &mut project.planting(
            "skipped_tile one_nan short_halo",
            "--space heat.toml --budget 5",
        ),
        0,
    )
    .stdout;
    assert!(
        summary.contains("the check or the data may be at fault"),
        "{summary}"
    );
}

#[test]
fn a_sum_may_be_more_accurate_than_its_reference_but_not_a_term_short() {
    let source = "void k(const float *x, float *s) {\n\
                  float single = 0; double twice = 0;\n\
                  for (long i = 0; i < 4600000 - (V == 2); i++) single += x[i], twice += x[i];\n\
                  *s = V ? twice : single; }";
    let more = "outputs = 's'\nreference.config = { V = 0 }\n[params]\nV = [0, 1, 2]\n[inputs]\nx = { min = 290, max = 310 }";
    let project = kernel("k.c", source, "x:f32[4600000] s:f32[]", more);
    assert_eq!(statuses(&project), ["ok", "ok", "wrong"]);
}

#[test]
fn a_division_excuses_no_cell() {
    let source = "void k(float *x, const float *d) { for (long i = 0; i < 1000003 - V; i++) x[i] /= 1 + d[i]; }";
    let more = "inouts = 'x'\nreference.code = 'x[i] = x[i] / (1 + d[i])'\n[params]\nV = [0, 1]";
    let project = kernel("k.c", source, "x:f32[1000003] d:f32[1000003]", more);
    assert_eq!(statuses(&project), ["ok", "wrong"]);
}

#[test]
fn a_kernel_that_writes_nothing_is_wrong_but_one_that_adds_zeros_is_not() {
    let source =
        "void k(const float *x, float *y) { for (int i = 0; i < 64 * V; i++) y[i] += x[i]; }";
    let project = kernel(
        "k.c",
        source,
        "x:f32[64] y:f32[64]",
        "inouts = 'y'\n[params]\nV = [0, 1]\n[inputs]\nx = 0",
    );
    assert_eq!(statuses(&project), ["wrong", "ok"]);
}

#[test]
fn a_device_kernels_arguments_are_converted_or_refused_by_name() {
    if !has_opencl() {
        return;
    }
    let project = |first: &str, cells: &str, given: &str| {
        let source = format!(
            "typedef float real;\nkernel void k({first} a, global const real *x, global float *y) {{\n\
             y[get_global_id(0)] = ((float2)(a)).y * x[get_global_id(0)]; }}"
        );
        let more = format!(
            "arguments = [{given}, 'x', 'y']\noutputs = 'y'\nblock = 8\nthreads = 64\nreference.answers = {{ y = 3 }}\n\
             [inputs]\nx = 1.5\n[params]\nV = 0"
        );
        kernel("k.cl", &source, &format!("x:{cells}[64] y:f32[64]"), &more)
    };
    for (first, given) in [("real", "2"), ("long", "2"), ("int", "2.0")] {
        assert_eq!(statuses(&project(first, "f32", given)), ["ok"]);
    }
    for (first, cells, given, named) in [
        ("float", "f64", "2", "argument 2"),
        ("float2", "f32", "'x'", "argument 1"),
        ("int", "f32", "2.5", "argument 1"),
    ] {
        let refusal = finish(
            &mut project(first, cells, given).command("run --space heat.toml"),
            1,
        )
        .stderr;
        assert!(refusal.contains(named), "{refusal}");
    }
}

#[test]
fn a_false_recurrence_and_an_untuned_run_each_get_a_note() {
    let project = formula("a:f32[64] s:f32[64]", "s[i] = s[i-1] + a[i]", "");
    for words in ["run --space heat.toml", "export --space heat.toml --out k"] {
        let notes = finish(&mut project.command(words), 0).stderr;
        assert!(
            notes.contains("no recurrence") && notes.contains("the first guess"),
            "{notes}"
        );
        assert_eq!(notes.lines().count(), 2, "{notes}");
    }
}

#[test]
fn an_exported_function_says_why_it_failed() {
    let project = formula(
        "u:f32[8] r:f32[4]",
        "u[t, i] = u[t-1, i] / 2\nr[t] = u[t, 0]",
        "steps = 4",
    );
    project.write(
        "use.c",
        "#include <stdio.h>\n#include \"k/heat.h\"\nint main(void) { float u[8] = {0}, r[4];\n\
         heat_plan *plan = heat_create(0);\n\
         if (heat_run(plan, u, 0, 1)) puts(heat_error());\n\
         if (heat_run(plan, u, r, 5)) puts(heat_error()); }",
    );
    let said = project.shell(
        "tune export --space heat.toml --out k >&2; cc -fopenmp use.c k/heat.c -lm && ./a.out",
    );
    assert_eq!(
        said,
        "the array r is NULL\nthese steps would take t past 4, where an array that it indexes ends\n"
    );
}

/// Against a formula and against the source's own `V = 0`.
fn against_both<const N: usize>(
    source: &str,
    arrays: &str,
    code: &str,
    more: &str,
    expected: [&str; N],
) {
    for reference in [format!("code = '{code}'"), "config = { V = 0 }".to_owned()] {
        let more = format!("reference.{reference}\n{more}\n[params]\nV = 'range({N})'");
        assert_eq!(
            statuses(&kernel("k.c", source, arrays, &more)),
            expected,
            "{reference}"
        );
    }
}

#[test]
fn flat_data_hides_no_short_halo_and_a_kernel_may_add_to_its_zeros() {
    let source = "void k(const float *x, float *y) { for (int i = 1; i < 999; i++)\n\
                  y[i] = (V == 1 ? y[i] : 0) + (x[i-1] + x[i] + x[i + (V != 2)]) / 3; }";
    let (code, more) = (
        "y[i] = (x[i-1] + x[i] + x[i+1]) / 3",
        "inouts = 'y'\n[inputs]\nx = 1\ny = 0",
    );
    against_both(
        source,
        "x:f32[1000] y:f32[1000]",
        code,
        more,
        ["ok", "ok", "wrong"],
    );
}

#[test]
fn a_state_at_rest_hides_no_missed_cell() {
    let source =
        "void k(float *u) { for (int i = 0; i < 1000 - V; i++) u[i] = u[i] / 2 + (i == 8); }";
    let more = "inouts = 'u'\n[inputs]\nu = 0";
    against_both(
        source,
        "u:f32[1000]",
        "u[i] = u[i] / 2 + (i == 8)",
        more,
        ["ok", "wrong"],
    );
}

#[test]
fn a_maximum_and_a_norm_need_their_last_terms() {
    let source = "#include <math.h>\nvoid k(const float *x, float *m, float *n) { float most = 0, total = 0;\n\
                  for (int i = 0; i < 200063 - (V == 1); i++) most = fmaxf(most, x[i]);\n\
                  for (int i = 0; i < 200063 - (V == 2); i++) total += x[i] * x[i];\n\
                  *m = most, *n = sqrtf(total); }";
    let code = "\'\'m = max(x[k] for k in range(200063))\nn = sqrt(sum(x[k] ** 2 for k in range(200063)))\'\'";
    against_both(
        source,
        "x:f32[200063] m:f32[] n:f32[]",
        code,
        "outputs = ['m', 'n']",
        ["ok", "wrong", "wrong"],
    );
}
