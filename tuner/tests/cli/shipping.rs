//! Bindings, beyond what the tutorial shows.

use crate::{Project, finish, has_all, has_opencl, has_python};

/// Its names mean something else in Python or Fortran, and its flag to CMake, make and the shell.
const AWKWARD: &str = r#"
name = "mix"
arrays = { A = "u8[3, 5]", a = "f64[3, 5]", lambda = "f64[]", c_int = "i16[5]" }
program = { code = "a[i, j] = lambda * A[i, j] + c_int[j]" }
backend.cpu.flags = ['-DNOTE="a b; $(touch made) $<x> #"']
"#;

#[test]
fn awkward_names_and_flags_survive_and_python_refuses_bad_arrays() {
    if !(has_all(&["cmake", "gfortran"]) && has_python("numpy")) {
        return;
    }
    let project = Project::with(AWKWARD);
    project.write("use.py", include_str!("fixtures/use_mix.py"));
    project.shell(
        "tune export --space heat.toml --config {} --out 'my kernel'
         gfortran -std=f2018 -Wall -Werror -c 'my kernel/mix_mod.f90'
         cmake -S 'my kernel' -B build && cmake --build build && ctest --test-dir build --no-tests=error
         PYTHONPATH=build python3 use.py
         test -z \"$(find . -name made)\"",
    );
    if has_opencl() {
        project.shell(
            "tune export --space heat.toml --backend opencl --config {} --out gpu
             gfortran -std=f2018 -Wall -Werror -c gpu/mix_mod.f90
             cmake -S gpu -B gpu_build && cmake --build gpu_build
             PYTHONPATH=gpu_build/work python3 use.py",
        );
    }
}

#[test]
fn a_second_export_spares_what_is_not_its_own_and_leaves_nothing_stale() {
    let project = Project::new();
    let export = |words: &str, status| {
        finish(
            &mut project.command(&format!("export --out k --space {words}")),
            status,
        )
        .stderr
    };
    export("heat.toml --dynamic N", 0);
    project.write("k/libheat.so", "old");
    export("heat.toml", 0);
    assert!(
        !project.path("k/libheat.so").exists() && !project.path("k/heat_resized_test.c").exists()
    );
    project.write(
        "other.toml",
        &project.read("heat.toml").replace("\"heat\"", "\"other\""),
    );
    assert!(export("other.toml", 2).contains("belongs to the export of another problem, heat"));
    project.write(
        "b/heat.toml",
        &project.read("heat.toml").replace("0.2", "0.1"),
    );
    assert!(export("b/heat.toml", 2).contains("another problem"));
    assert!(!project.path("k/other.c").exists());
    project.write("k/Makefile", "mine:");
    assert!(export("heat.toml --config time_depth=2", 2).contains("Makefile has been changed"));
    assert_eq!(project.read("k/Makefile"), "mine:");
    export("heat.toml --force", 0);
    project.write(
        "m.toml",
        &project.read("heat.toml").replace("\"heat\"", "\"m\""),
    );
    assert!(export("m.toml", 2).contains("would hide the system's"));
}

#[test]
fn a_python_module_survives_a_fork_and_refuses_what_is_not_its_own() {
    if !has_python("numpy") {
        return;
    }
    let project = Project::with(
        "[sizes]\nNX = 50\nLD = 64\n[arrays]\nu = 'f64[2 * LD + 1]'\n[program]\ncode = 'u[i] = 6 / (NX - 5) if i < NX else u[i]'",
    );
    project.write("use.py", include_str!("fixtures/use_dynamic.py"));
    project.shell(
        "tune export --space heat.toml --config threads=2 --dynamic NX,LD --out k; make -C k libheat.so
         OPENBLAS_NUM_THREADS=1 PYTHONDONTWRITEBYTECODE=1 PYTHONPATH=k python3 use.py",
    );
}

#[test]
fn fortran_checks_extents() {
    if !has_all(&["gfortran"]) {
        return;
    }
    let project =
        Project::with("[sizes]\nM = 3\n[arrays]\nu = 'f32[M, 5]'\n[program]\ncode = 'u[i, j] = 1'");
    project.write(
        "use.f90",
        "use heat_mod\nreal :: right(5, 3), turned(3, 5), flat(15), short(14)\ntype(c_ptr) :: plan\nplan = heat_create()\n\
         print '(4i2)', heat_run(plan, right), heat_run(plan, flat), heat_run(plan, short), heat_run(plan, turned)\n\
         print '(a)', heat_error()\nend",
    );
    project.json("--space heat.toml --budget 1");
    for flags in ["", "--dynamic M", "--bundle"] {
        let said = project.shell(&format!(
            "(tune export heat {flags} --out k; make -C k libheat.so) >&2
             gfortran -std=f2018 -Wall -Werror k/heat_mod.f90 use.f90 k/libheat.so; ./a.out"
        ));
        assert_eq!(said, " 0 0 1 1\nu needs the extents 5 3\n", "{flags}");
    }
}

#[test]
fn a_self_test_does_not_fail_for_want_of_the_users_data() {
    let project = Project::with(
        "[arrays]\na = 'f64[64]'\nb = 'f64[64]'\n[inputs]\na = { cell = 'i' }\n[program]\ncode = 'b[i] = log(a[i] - a[i-1])'",
    );
    project.shell("tune export --space heat.toml --out k; make -C k check");
}
