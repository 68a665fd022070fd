//! What Kernel Tuner's users bring to a `[kernel]`: Fortran, halves, structures, and references and checks of their own.

use crate::{Project, finish, has_all, has_opencl};

/// The status and the log of each value of `F`, which is right at 2.
fn verdicts(file: &str, source: &str, arrays: &str, rest: &str) -> [(String, String); 2] {
    let project = Project::with(&format!(
        "sizes.N = 64\narrays = {{ {arrays} }}\nparams.F = [2, 3]\n[kernel]\nsource = '{file}'\nentry = 'k'\noutputs = 'y'\n{rest}"
    ));
    project.write(file, source);
    project.write(
        "judge.c",
        "int is_even(const float *y, int n) { return y[n - 1] == F && F % 2 == 0; }",
    );
    project
        .command("--space heat.toml --strategy exhaustive")
        .output()
        .unwrap();
    [2, 3].map(|value| project.verdict("F", value))
}

fn tells_right_from_wrong(file: &str, source: &str, arrays: &str, rest: &str) {
    let verdicts = verdicts(file, source, arrays, rest);
    assert_eq!(
        verdicts.each_ref().map(|verdict| &verdict.0),
        ["ok", "wrong"],
        "{verdicts:?}"
    );
}

#[test]
fn a_second_device_kernel_is_the_reference_with_its_own_launch_and_arguments() {
    if has_opencl() {
        let source = "kernel void k(global float *y) { y[get_global_id(0)] = F; }
            kernel void serial(int n, global float *y) { for (int i = 0; i < n; i++) y[i] = 2 * get_global_size(0); }";
        let rest = "block = 8\nthreads = 64\nreference = { function = 'serial', threads = 1, arguments = ['N', 'y'] }";
        tells_right_from_wrong("k.cl", source, "y = 'f32[N]'", rest);
    }
}

#[test]
fn floats_of_two_bytes_may_differ_by_their_rounding_and_no_more() {
    let source = "#include <string.h>
        void k(const unsigned short *x, unsigned short *y) {
            for (int i = 0; i < N; i++) y[i] = x[i] + (F == 2 ? 1 : F == 3 && i == 9 ? 256 : 0);
        }";
    for element in ["f16", "bf16"] {
        let arrays = format!("x = '{element}[N]', y = '{element}[N]'");
        tells_right_from_wrong(
            "k.c",
            source,
            &arrays,
            "reference.config = { F = 0 }\n[inputs]\nx = { min = 1, max = 2 }",
        );
    }
    let formula = Project::with("arrays.y = 'f16[4]'\nprogram.code = 'y[i] = 1'");
    assert!(
        finish(&mut formula.command("space --space heat.toml"), 2)
            .stderr
            .contains("only a [kernel]")
    );
}

#[test]
fn halves_hide_neither_their_small_cells_nor_a_term_of_a_sum() {
    let small = "void k(const _Float16 *x, _Float16 *y) {
        for (int i = 0; i < N; i++) y[i] = F == 3 && x[i] < 0 ? 0 : __builtin_expf(x[i]);
    }";
    let rest = "flags = '-lm'\nreference.config = { F = 0 }\n[inputs]\nx = { min = -8, max = 8 }";
    tells_right_from_wrong("k.c", small, "x = 'f16[N]', y = 'f16[N]'", rest);
    let sum = "void k(const _Float16 *x, _Float16 *y) {
        for (int i = 0; i < N; i++) {
            float total = 0;
            for (int j = F == 3; j < 4096; j++) total += x[i * 4096 + (F == 2 ? 4095 - j : j)];
            y[i] = total;
        }
    }";
    tells_right_from_wrong(
        "k.c",
        sum,
        "x = 'f16[N, 4096]', y = 'f16[N]'",
        "reference.config = { F = 0 }",
    );
}

#[test]
fn a_vector_and_a_structure_are_passed_by_value() {
    if has_opencl() {
        let source = "typedef struct { char on; double gain; } Setting;
            kernel void k(global float *y, float2 v, Setting s) { y[get_global_id(0)] = F * v.y + s.on * s.gain; }";
        let rest = "threads = 64\narguments = ['y', ['f32(0)', 'i32(5)'], ['i8(1)', 'f64(0.5)']]\nreference.code = 'y[i] = 10.5'";
        tells_right_from_wrong("k.cl", source, "y = 'f32[N]'", rest);
        let [(_, log), _] = verdicts("k.cl", source, "y = 'f32[N]'", &rest.replace("f64", "f32"));
        assert!(
            log.contains("`Setting s`, and is given 2 members of 8 bytes"),
            "{log}"
        );
    }
}

#[test]
fn a_check_also_judges_other_data_unless_it_knows_only_the_given() {
    let source = "void k(const float *x, float *y) { for (int i = 0; i < N; i++) y[i] = x[F == 3 ? 0 : i]; }
        int copies(const float *x, float *y) { return !__builtin_memcmp(x, y, N * sizeof *y); }
        int is_one(const float *x, float *y) { for (int i = 0; i < N; i++) if (y[i] != 1) return 0; return 1; }";
    for (check, wanted) in [("copies", ["ok", "wrong"]), ("is_one", ["ok", "ok"])] {
        let rest = format!("reference.check = '{check}'\n[inputs]\nx = 1");
        let found = verdicts("k.c", source, "x = 'f32[N]', y = 'f32[N]'", &rest);
        assert_eq!(
            found.each_ref().map(|verdict| &verdict.0),
            wanted,
            "{found:?}"
        );
    }
}

#[test]
fn a_check_that_does_not_return_is_named_and_fails_no_candidate_on_other_data() {
    let source = "#include <assert.h>
        #include <stdlib.h>
        int main(void) { return 0; }
        void k(const float *x, float *y) { for (int i = 0; i < N; i++) y[i] = x[i] + (F == 3); }
        int asserts(const float *x, float *y) { for (int i = 0; i < N; i++) assert(y[i] == 1); return 1; }
        int exits(const float *x, float *y) { for (int i = 0; i < N; i++) if (y[i] != 1) exit(0); return 1; }";
    for (check, words) in [("asserts", "y[i] == 1"), ("exits", "exit status: 0")] {
        let rest = format!("reference.check = '{check}'\n[inputs]\nx = 1");
        let [right, wrong] = verdicts("k.c", source, "x = 'f32[N]', y = 'f32[N]'", &rest);
        assert_eq!(right.0, "ok", "{right:?}");
        let named = format!("the check `{check}` did not return");
        assert!(
            wrong.1.contains(&named) && wrong.1.contains(words),
            "{wrong:?}"
        );
    }
}

#[test]
fn the_users_own_check_sees_the_knobs() {
    let source = "void k(float *y, int n) { for (int i = 0; i < n; i++) y[i] = F; }";
    let rest = "arguments = ['y', 'N']\nreference = { check = 'is_even', source = 'judge.c' }";
    tells_right_from_wrong("k.c", source, "y = 'f32[N]'", rest);
}

#[test]
fn fortran_is_called_as_it_is_declared() {
    if !has_all(&["gfortran"]) {
        return;
    }
    let rest = "arguments = ['y', 'N', 0.5]\nreference.code = 'y[i] = 1'";
    let external =
        "subroutine K(y, m, a)\n integer(8) :: m\n real :: y(m), a\n y = F * a\nend subroutine";
    let bound = "module all\nuse iso_c_binding\ncontains\nsubroutine k(y, m, a) bind(c)\n integer(c_int), value :: m\n \
        real(c_double), value :: a\n real :: y(m)\n y = F * a\nend subroutine\nend module";
    tells_right_from_wrong("k.f90", external, "y = 'f32[N]'", rest);
    tells_right_from_wrong("k.F90", bound, "y = 'f32[N]'", rest);
    let [(_, log), _] = verdicts(
        "k.f90",
        &external.replace("y(m)", "y(:)"),
        "y = 'f32[N]'",
        rest,
    );
    assert!(log.contains("`y` takes its shape from the caller"), "{log}");
    let [(status, log), _] = verdicts("k.f90", external, "y = 'f64[N]'", rest);
    assert!(
        status == "build_failed" && log.contains("argument 1 is declared as `float *y`"),
        "{log}"
    );
}

#[test]
fn a_cuda_kernel_is_built_for_a_gpu_that_is_elsewhere_and_gets_no_time() {
    if !has_all(&["nvcc"]) {
        return;
    }
    let project = Project::with(
        "arrays.y = 'f32[64]'\nparams.F = [2, 3]\nkernel = { source = 'k.cu', entry = 'k', outputs = 'y', block = 64, grid = 1 }",
    );
    project.write(
        "k.cu",
        "static_assert(F == 2);\n__global__ void k(float *y) { y[threadIdx.x] = F; }",
    );
    let said = finish(&mut project.command("--space heat.toml --arch sm_100a"), 0).stdout;
    assert!(said.contains("no winner"), "{said}");
    assert_eq!(
        [2, 3].map(|value| project.verdict("F", value).0),
        ["pruned", "build_failed"]
    );
    let built = &project.json("trials --status pruned")[0];
    assert!(
        built["seconds"].is_null() && built["metrics"]["registers"].as_f64() > Some(0.0),
        "{built}"
    );
}
