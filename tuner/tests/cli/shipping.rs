//! Bindings, beyond what the tutorial shows.

use crate::{Project, has_all, has_opencl, has_python};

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
