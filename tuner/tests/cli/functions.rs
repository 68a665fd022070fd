//! A C function: checked against its original, run on each backend, and exported to stand in for it.

use serde_json::json;

use crate::{Project, finish, has_all, has_opencl};

/// Its helper has the name of one of the exported functions.
const BLEND: &str = "
static double blend_run(double near, double far, double weight) { return near + weight * (far - near); }

double blend(int n, double weight, const double in[n][n], double out[n][n]) {
    double total = 0;
    for (int i = 1; i < n; i++)
        for (int j = 0; j < n; j++) {
            out[i][j] = blend_run(in[i][j], out[i - 1][j], weight);
            total += out[i][j];
        }
    return total;
}
";

const GATHER: &str = "
void gather(int n, const int from[n], const float x[n], float y[n]) {
    for (int i = 0; i < n; i++)
        y[i] = from[i] < 0 ? 0 : x[from[i]];
}

void backwards(int n, int from[n]) { for (int i = 0; i < n; i++) from[i] = n - 2 - i; }
";

/// With `NAME.c`, and a `heat.toml` that has these `tables` too.
fn function(name: &str, source: &str, tables: &str) -> Project {
    let project = Project::with(&format!(
        "name = '{name}'\nprogram = {{ source = '{name}.c', entry = '{name}' }}\n{tables}"
    ));
    project.write(&format!("{name}.c"), source);
    project
}

fn blend() -> Project {
    let project = function("blend", BLEND, "sizes.n = 40\nconstants.weight = 0.25");
    project.write("use.c", include_str!("fixtures/use_blend.c"));
    project
}

/// Exports to `k`, runs the self-test, and calls `blend_tuned` from C.
fn stand_in(project: &Project, flags: &str) {
    project.shell(&format!(
        "tune export {flags} --out k; make -C k check
         cc -Wall -Werror -Wno-stringop-overflow -Wno-stringop-overread use.c k/libblend.so -pthread -lm; LD_LIBRARY_PATH=k ./a.out"
    ));
}

fn refusal(project: &Project, words: &str) -> String {
    finish(&mut project.command(words), 2).stderr
}

#[test]
fn a_search_is_against_the_original_and_its_export_stands_in_for_that() {
    let project = blend();
    let summary = finish(&mut project.command("--space heat.toml --budget 2"), 0).stdout;
    assert!(
        summary.contains("over the original (") && summary.contains("fully"),
        "{summary}"
    );
    assert!(!summary.contains("cells/s"), "{summary}");
    stand_in(&project, "blend");
    project.json("--space heat.toml --budget 1 --set n=31");
    stand_in(&project, "blend --bundle");
    project.shell("tune run --space heat.toml --output result=total.npy; test -s total.npy; tune report --out page.html");
    assert!(
        project
            .read("page.html")
            .contains("the speed of the original")
    );
    assert!(refusal(&project, "--space heat.toml --ranks 2").contains("runs on one rank"));
    if has_all(&["cmake", "c++", "gfortran"]) {
        project.write("use.cpp", "#include \"k/blend.h\"\ndouble a[9][9], b[9][9];\nint main() { return blend_tuned(9, 0.5, a, b) != 0; }");
        project.shell(
            "cmake -S k -B build && cmake --build build && ctest --test-dir build --no-tests=error
             c++ -Wall -Werror -pedantic use.cpp build/libblend.so; LD_LIBRARY_PATH=build ./a.out
             gfortran -std=f2018 -Wall -Werror -c k/blend_mod.f90",
        );
    }
}

#[test]
fn every_backend_runs_a_function_and_exports_it() {
    let emulated = ["hls --emulate", "sunway --emulate", "cuda --emulate"];
    for backend in emulated.into_iter().chain(has_opencl().then_some("opencl")) {
        let (project, flags) = (blend(), format!("--space heat.toml --backend {backend}"));
        let found = project.json(&format!("{flags} --budget 2"));
        let (best, is_emulated) = (&found["best"], backend.contains("emulate"));
        assert_eq!(best["coverage"]["full"], true, "{found}");
        assert_eq!(found["statuses"].as_object().unwrap().len(), 1, "{found}");
        assert_eq!(best["evidence"] == "estimated", is_emulated, "{found}");
        // A time on the host is no baseline for an estimate.
        assert_eq!(found["speedup"].is_null(), is_emulated, "{found}");
        if !backend.starts_with("cuda") {
            stand_in(&project, &flags);
        }
    }
}

#[test]
fn data_that_makes_no_sense_is_refused_before_it_does_harm() {
    let cases = [
        (
            "#include <math.h>\nvoid f(int n, double a[n]) { for (int i = 1; i < n; i++) a[i] = sqrt(a[i] - a[i - 1]); }",
            "`f` gives NaN at a[",
        ),
        (
            "void f(int n, double a[n]) { for (int i = 0; i < n; i++)\nwhile (a[i] < 2) a[i] *= a[i]; }",
            "may never leave the loop at f.c:2:1",
        ),
        (
            "void f(int n, int a[n], int b[n]) { for (int i = 0; i < n; i++) a[i] /= b[i] / 200; }",
            "it crashed",
        ),
    ];
    for (source, words) in cases
        .into_iter()
        .filter(|case| cfg!(target_arch = "x86_64") || case.1 != "it crashed")
    {
        let said = refusal(
            &function("f", source, "sizes.n = 50"),
            "--space heat.toml --budget 1 --timeout 5s",
        );
        assert!(said.contains(words) && said.contains("[inputs]"), "{said}");
    }
    let project = function(
        "gather",
        GATHER,
        "sizes.n = 50\ninputs.from = { cell = '70 - i' }",
    );
    for command in ["--budget 1", "run"] {
        let said = refusal(&project, &format!("{command} --space heat.toml"));
        assert!(
            said.contains("gather.c:4:9: the subscript of `x` is 70, outside 0 to 49"),
            "{said}"
        );
    }
}

#[test]
fn subscripts_from_the_users_data_serve_the_search_and_the_self_test() {
    for input in ["{ function = 'backwards' }", "{ cell = '48 - i' }"] {
        let project = function(
            "gather",
            GATHER,
            &format!("sizes.n = 50\ninputs.from = {input}"),
        );
        assert_eq!(
            project.json("--space heat.toml --budget 1")["statuses"],
            json!({"ok": 1})
        );
        project.shell("tune export gather --out k; make -C k check; tune run --space heat.toml --output from=from.npy");
        let bytes = std::fs::read(project.path("from.npy")).unwrap();
        assert!(
            bytes.ends_with(&[1, 0, -1].map(i32::to_ne_bytes).concat()),
            "{input}"
        );
    }
}

/// The status and the log of a search's one trial, whose source is swapped for the original with `old` replaced by `new`.
fn planted(project: &Project, [old, new]: [&str; 2], arguments: &str) -> (String, String) {
    let wrong = project.read("f.c").replace(old, new);
    project.write(
        "planted.c",
        &format!("#include \"f.h\"\n{wrong}\nf_plan *f_create(const f_options *o) {{ return (f_plan *)8; }}\nvoid f_destroy(f_plan *p) {{}}\nint f_run(f_plan *p, {arguments}; return 0; }}"),
    );
    let planted = project.path("planted.c");
    project.write(
        "swapping-cc",
        &format!(
            "#!/bin/sh\n[ -f f.h ] && [ ! -f f-original.c ] && cp '{}' f.c\nexec cc \"$@\"",
            planted.display()
        ),
    );
    project.shell("chmod +x swapping-cc; rm -f tune.db*; CC=./swapping-cc tune --space heat.toml --budget 1 || true");
    let trial = &project.json("trials")[0];
    ["status", "log"]
        .map(|key| trial[key].as_str().unwrap_or_default().to_owned())
        .into()
}

#[test]
fn a_sum_may_be_regrouped_but_not_lose_a_term() {
    let source = "float f(int n, const float x[n]) { float s = 0; for (int i = 0; i < n; i++) s += x[i]; return s; }";
    let project = function("f", source, "sizes.n = 200000");
    let call = "const float *x, float *result) { *result = f(200000, x)";
    assert_eq!(planted(&project, ["float s", "double s"], call).0, "ok");
    let (status, log) = planted(&project, ["i < n", "i < n - 1"], call);
    assert!(
        status == "wrong" && log.contains("sums are exact"),
        "{status}: {log}"
    );
}

#[test]
fn data_that_the_original_leaves_as_it_was_does_not_hide_a_fault() {
    let source = "void f(int n, double u[n]) { for (int i = 1; i < n - 1; i++) u[i] = (u[i - 1] + u[i + 1]) / 2; }";
    let project = function("f", source, "sizes.n = 500\ninputs.u = { cell = 'i' }");
    let (status, log) = planted(&project, ["i = 1", "i = 2"], "double *u) { f(500, u)");
    assert!(
        status == "wrong" && log.contains("on random data"),
        "{status}: {log}"
    );
}

#[test]
fn cells_that_rounding_decides_are_left_open() {
    let source =
        "void f(int n, double x[n], double y[n]) { for (int i = 0; i < n; i++) { y[i] = 2 * x[i];
        for (int t = 0; t < 200; t++) x[i] = 3.9 * x[i] * (1 - x[i]); } }";
    let project = function("f", source, "sizes.n = 5000");
    let call = "double *x, double *y) { f(5000, x, y)";
    assert_eq!(
        planted(
            &project,
            ["3.9 * x[i] * (1 - x[i])", "3.9 * (x[i] * (1 - x[i]))"],
            call
        )
        .0,
        "ok"
    );
    assert_eq!(project.json("trials")[0]["coverage"]["full"], false);
    assert_eq!(
        planted(&project, ["2 * x[i]", "2.001 * x[i]"], call).0,
        "wrong"
    );
}

#[test]
fn counts_that_contraction_changes_are_right_either_way() {
    let source = "void f(int n, const float x[n], int count[4096]) { for (int i = 0; i < n; i++) count[(int)(x[i] * 3000.7f + 900.3f)]++; }";
    let found = function("f", source, "sizes.n = 4000000").json("--space heat.toml --budget 1");
    assert_eq!(found["statuses"], json!({"ok": 1}));
}

#[test]
fn a_factorisation_whose_pivots_magnify_rounding_is_not_called_wrong() {
    let project = Project::with("sizes.n = 9\narrays.a = 'f64[n, n]'\nprogram.source = 'lu.py'");
    project.write(
        "lu.py",
        "def lu(a):
    for i in range(len(a)):
        for j in range(i):
            a[i, j] = (a[i, j] - a[i, :j] @ a[:j, j]) / a[j, j]
        for j in range(i, len(a)):
            a[i, j] -= a[i, :i] @ a[:i, j]
",
    );
    for n in [100, 120, 200] {
        let report = project.json(&format!("--space heat.toml --set n={n} --budget 1"));
        assert_eq!(report["statuses"], json!({"ok": 1}), "{n}");
    }
}
