//! `[kernel]`.

use std::process::Command;

use serde_json::json;

use crate::{Project, finish, has, has_opencl};

const FAULTY: &str = r#"
#include "factor.h"
#ifdef __OPENCL_VERSION__
#define GLOBAL __global
__kernel
#else
#define GLOBAL
#endif
void scale(GLOBAL float *x, GLOBAL float *y, GLOBAL int *count, float a) {
    for (int i = 0; i < (FAULT == 1 ? N / 2 : N); i++) y[i] = FACTOR * a * x[i];
    *count += 1;
    if (FAULT == 2) y[N] = 0;
    if (FAULT == 3) x[0] = 7;
    if (FAULT == 4) y[5] += 0.5f;
#if FAULT == 5
#error no such tile
#endif
}
"#;
const PLAIN: &str = "void plain(float *x, float *y, int *count, float a) { for (int i = 0; i < N; i++) y[i] = 2 * a * x[i]; ++*count; }";

fn scaling(source: &str, rest: &str, faults: &str) -> Project {
    let project = Project::with(&format!(
        "[sizes]\nN = 100\n[arrays]\nx = 'f32[N]'\ny = 'f32[N]'\ncount = 'i32[]'\na = 'f32[]'\n\
         [inputs]\nx = {{ cell = 'i + 1' }}\ncount = 0\na = 3\n[params]\nFAULT = {faults}\n\
         [kernel]\nsource = '{source}'\nentry = 'scale'\noutputs = ['y']\ninouts = ['count']\ninclude = ['my headers']\n{rest}"
    ));
    project.write(source, FAULTY);
    project.write("plain.c", PLAIN);
    project.write(
        "my headers/factor.h",
        "#include \"two.h\"\n#define FACTOR TWO",
    );
    project.write("my headers/two.h", "#define TWO 2");
    project
}

/// `count` goes up by one in each of the thousands of timed runs, and has to end as 1.
fn catches_every_fault(project: &Project) {
    let best = &project.json("--space heat.toml --strategy exhaustive")["best"];
    assert_eq!(
        (&best["config"], &best["checked"]),
        (&json!({"FAULT": 0}), &json!(true))
    );
    for (fault, status, reason) in [
        (
            1,
            "wrong",
            "50 of 100 cells of the output `y` were not written",
        ),
        (2, "wrong", "wrote outside `y`"),
        (3, "wrong", "changed the input `x`"),
        (4, "wrong", "y[5] is 36.5 and should be 36"),
        (5, "build_failed", "no such tile"),
    ] {
        let found = project.verdict("FAULT", fault);
        assert!(found.0 == status && found.1.contains(reason), "{found:?}");
    }
}

#[test]
fn a_c_kernel_is_held_to_a_function() {
    catches_every_fault(&scaling(
        "k.c",
        "reference = { function = 'plain', source = 'plain.c' }",
        "'range(6)'",
    ));
}

#[test]
fn an_opencl_kernel_is_held_to_a_function_on_the_host() {
    if has_opencl() {
        catches_every_fault(&scaling(
            "k.cl",
            "threads = 1\nreference = { function = 'plain', source = 'plain.c' }",
            "'range(6)'",
        ));
    }
}

#[test]
fn every_kind_of_reference_tells_right_from_wrong() {
    for reference in [
        "code = 'y[i] = 2 * a * x[i]'",
        "config = { FAULT = 0 }",
        "answers = { y = 'y.npy', count = 1 }",
    ] {
        let project = scaling(
            "k.cpp",
            &format!("[kernel.reference]\n{reference}"),
            "[4, 0]",
        );
        project.write(
            "first.toml",
            &project.read("heat.toml").replace("'y.npy'", "0"),
        );
        if reference.contains("npy") {
            project.json("run --space first.toml --config FAULT=0 --output y=y.npy");
        }
        assert_eq!(
            project.json("--space heat.toml")["statuses"],
            json!({"ok": 1, "wrong": 1}),
            "{reference}"
        );
        assert_eq!(project.verdict("FAULT", 4).0, "wrong");
    }
}

#[test]
fn without_a_reference_results_are_unchecked_and_headers_count() {
    let project = scaling("k.c", "", "[0, 1]");
    assert!(
        finish(&mut project.command("--space heat.toml"), 0)
            .stdout
            .contains("unchecked")
    );
    assert_eq!(project.verdict("FAULT", 1).0, "wrong");
    assert_eq!(project.json("--space heat.toml")["evaluated"], 0);
    project.write("my headers/two.h", "#define TWO 3");
    assert_eq!(project.json("--space heat.toml")["evaluated"], 2);
}

#[test]
fn a_reference_that_reads_an_output_is_refused() {
    let project = scaling(
        "k.c",
        "reference = { function = 'plain', source = 'plain.c' }",
        "[0]",
    );
    project.write("plain.c", &PLAIN.replace("y[i] =", "y[i] +="));
    assert!(
        finish(&mut project.command("--space heat.toml"), 2)
            .stderr
            .contains("belongs under `inouts`")
    );
    assert!(!project.path("tune.db").exists());
}

#[test]
fn every_kind_of_value_arrives_as_a_macro() {
    let project = Project::with(
        r#"[arrays]
        y = "f64[]"
        [kernel]
        source = "k.c"
        entry = "step"
        arguments = ["y", "2 * 5"]
        outputs = "y"
        flags = ["{flag}"]
        defines = { TWICE = "2 * REAL" }
        reference.answers.y = 1141
        [params]
        TYPE = "unsigned char"
        REAL = 0.5
        ON = true
        ORDER = "permutations([1, 3])"
        flag = ["-DMORE=(999 + 1)"]"#,
    );
    project.write("k.c", "void step(double *y, long n) { *y = (TYPE)256 + TWICE * ON + 100 * ORDER_0 + 10 * ORDER_1 + n + MORE; }");
    assert_eq!(
        project.json("--space heat.toml")["statuses"],
        json!({"ok": 1, "wrong": 1})
    );
    project.json("export --space heat.toml --out won");
    assert!(
        project
            .read("won/heat_tuned.h")
            .contains("#define ORDER 1,3\n#define REAL 0.5\n#define TYPE unsigned char\n")
    );
}

#[test]
fn the_c_and_opencl_examples_tune() {
    let project = Project::new();
    project.json("init gauss_seidel");
    assert!(
        finish(&mut project.command("init gauss_seidel"), 2)
            .stderr
            .contains("exists")
    );
    let report = project.json("--space gauss_seidel.toml --set N=67 --budget 4");
    assert_eq!(
        (&report["statuses"], &report["best"]["checked"]),
        (&json!({"ok": 4}), &json!(true))
    );
    if has_opencl() {
        let report = project.json("--space transpose_opencl --set H=70 --set W=45 --budget 3");
        assert_eq!(
            (&report["statuses"], &report["best"]["checked"]),
            (&json!({"ok": 3}), &json!(true))
        );
    }
}

#[test]
fn the_cuda_example_exports_without_a_gpu_and_builds() {
    let project = Project::new();
    project.json("init matmul_cuda");
    project.json("export --space matmul_cuda.toml --config TILE=32,ROWS=4,UNROLL=4 --out .");
    assert!(
        project
            .read("matmul_cuda_tuned.h")
            .contains("#define MATMUL_CUDA_BLOCK 32, 8, 1")
    );
    let nvcc = || Command::new(std::env::var_os("NVCC").unwrap_or("nvcc".into()));
    if has("nvcc", nvcc().arg("--version")) {
        project.write("main.cu", "#include \"matmul_cuda_tuned.h\"\n#include \"matmul.cu\"\ntemplate __global__ void matmul<float>(const float *, const float *, float *, int);");
        finish(
            nvcc()
                .args(["-arch=sm_80", "-cubin", "main.cu"])
                .current_dir(&project.folder),
            0,
        );
    }
}

#[test]
fn a_source_cannot_override_a_knob() {
    let project = scaling("k.c", "", "[0, 4]");
    project.write("k.c", &format!("#define FAULT 0\n{FAULTY}"));
    project.json("--space heat.toml");
    assert_eq!(project.verdict("FAULT", 0).0, "ok");
    let (status, log) = project.verdict("FAULT", 4);
    assert!(
        status == "build_failed" && log.contains("redefines FAULT"),
        "{status}: {log}"
    );
}

#[test]
fn rounds_of_a_final_that_skip_the_check_time_their_own_candidate() {
    let project = Project::with(
        "arrays.y = 'f32[1]'\nparams.NAP = [30, 31, 32, 33]\n[kernel]\nsource = 'k.c'\nentry = 'k'\noutputs = 'y'",
    );
    project.write(
        "k.c",
        "#include <stdlib.h>\n#include <unistd.h>\nvoid k(float *y) { usleep(1000 * NAP + rand() % 2 * 4000); *y = 1; }",
    );
    project.json("--space heat.toml --time 8s");
    for trial in project.json("trials").as_array().unwrap() {
        let nap = 1e-3 * trial["config"]["NAP"].as_f64().unwrap();
        let mut rounds = trial["final_samples"].as_array().into_iter().flatten();
        assert!(rounds.all(|round| round.as_f64() >= Some(nap)), "{trial}");
    }
}
