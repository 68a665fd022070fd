//! Programs on the `cuda` and `opencl` backends.

use std::path::{Path, PathBuf};
use std::process::Command;

use serde_json::Value;

use crate::{Project, finish, has, has_opencl};

/// Two levels, and a row that is a whole number of vectors.
const WAVE: &str = r#"
[sizes]
N = 48
[arrays]
u = "f32[N, N]"
[program]
steps = 5
code = "u[t, i, j] = u[t-1, i, j] - 0.5 * u[t-2, i, j] + 0.1 * (u[t-1, i-1, j] + u[t-1, i+1, j] + u[t-1, i, j-1] + u[t-1, i, j+1])"
[params]
time_depth = [1, 2, 3]
tile_i = 12
tile_j = 32
cells_i = 1
cells_j = 4
stream = true
share = "centre"
prefetch = 1
split_edges = false
async_copy = true
shared_vectors = true
[params.cuda]
registers = 0
"#;
const TWO_DEVICES: (&str, &str) = ("POCL_DEVICES", "pthread pthread");
const OCLGRIND: &str = "/usr/lib/oclgrind/liboclgrind-rt.so";

fn wave() -> Project {
    Project::with(WAVE)
}

fn has_nvcc() -> bool {
    has("nvcc", Command::new("nvcc").arg("--version"))
}

fn statuses(project: &Project) -> Vec<String> {
    let mut trials = project.json("trials").as_array().unwrap().clone();
    trials.sort_by_key(|trial| trial["config"]["time_depth"].as_i64());
    trials
        .iter()
        .map(|trial| trial["status"].as_str().unwrap().to_owned())
        .collect()
}

#[test]
fn a_search_on_one_opencl_device_and_on_two_stores_measurements() {
    if !has_opencl() {
        return;
    }
    let project = wave();
    for devices in ["0", "0,1"] {
        let mut search = project.command(&format!(
            "--space heat.toml --backend opencl --device {devices} --budget 2 --json"
        ));
        let best = finish(search.env(TWO_DEVICES.0, TWO_DEVICES.1), 0).json()["best"].clone();
        assert_eq!(best["evidence"], "measured");
        assert_eq!(
            best["device"].as_str().unwrap().contains(" + "),
            devices != "0"
        );
    }
    assert_eq!(statuses(&project), ["ok"; 4]);
    let twice = finish(
        &mut project.command("--space heat.toml --backend opencl --device 0,0"),
        2,
    );
    assert!(twice.stderr.contains("named twice"), "{}", twice.stderr);
}

#[test]
fn an_opencl_export_for_two_devices_passes_its_own_test() {
    if !has_opencl() {
        return;
    }
    let project = wave();
    let mut export = project.command(
        "export --space heat.toml --backend opencl --device 0,1 --config time_depth=2 --out kernel",
    );
    finish(export.env(TWO_DEVICES.0, TWO_DEVICES.1), 0);
    assert!(project.read("kernel/heat.c").contains("tune_send("));
    let mut make = Command::new("make");
    make.args(["-C", "kernel", "check", "CFLAGS=-O1 -fPIC -Wall -Werror"])
        .env(TWO_DEVICES.0, TWO_DEVICES.1);
    assert!(
        finish(project.within(&mut make), 0)
            .stdout
            .contains("heat: ok")
    );
}

#[test]
fn oclgrind_finds_no_race_until_a_barrier_goes() {
    if !has_opencl() || !has("Oclgrind", Command::new("test").args(["-e", OCLGRIND])) {
        return;
    }
    let project = wave();
    finish(
        &mut project.command(
            "export --space heat.toml --backend opencl --config time_depth=2,rows=false --out kernel", ), 0, );
    let findings = || {
        let mut make = Command::new("sh");
        make.args([
            "-c",
            "make -s -C kernel && oclgrind --data-races kernel/heat_test",
        ]);
        String::from_utf8(project.within(&mut make).output().unwrap().stderr).unwrap()
    };
    assert_eq!(findings(), "");
    let kernels = project.read("kernel/heat_kernels.cl");
    project.write(
        "kernel/heat_kernels.cl",
        &kernels.replacen("barrier(CLK_LOCAL_MEM_FENCE);", "", 1),
    );
    assert!(findings().contains("data race"));
}

#[test]
fn without_a_gpu_the_error_says_what_would_serve() {
    let project = wave();
    if project
        .command("doctor --backend cuda")
        .output()
        .unwrap()
        .status
        .success()
    {
        return eprintln!("skipped: this machine has a GPU");
    }
    let refusal = finish(&mut project.command("--space heat.toml --backend cuda"), 2).stderr;
    assert!(
        ["libcuda.so", "--emulate", "--arch"]
            .iter()
            .all(|word| refusal.contains(word)),
        "{refusal}"
    );
    let refusal = finish(
        &mut project.command("space --space heat.toml --backend cuda --arch hopper"),
        2,
    )
    .stderr;
    assert!(
        refusal.contains("`hopper` is not a CUDA architecture"),
        "{refusal}"
    );
}

#[test]
fn an_emulated_search_gives_checked_estimates() {
    let project = wave();
    let best =
        project.json("--space heat.toml --backend cuda --emulate --budget 1")["best"].clone();
    assert_eq!(
        (&best["evidence"], &best["checked"]),
        (&"estimated".into(), &true.into())
    );
    assert!(best["metrics"]["offchip_bytes"].as_f64().unwrap() > 0.0);
}

#[test]
fn nvcc_and_nvrtc_build_for_a_gpu_that_is_elsewhere() {
    if !has_nvcc() {
        return;
    }
    for (compiler, architecture) in [("nvcc", "sm_80"), ("nvrtc", "sm_90")] {
        let project = Project::with(&format!(
            "{WAVE}[backend.cuda]\ncompiler = '{compiler}'\narch = '{architecture}'"
        ));
        let best = project.json("--space heat.toml --backend cuda --budget 1")["best"].clone();
        assert!(
            best["metrics"]["registers"].as_f64().unwrap() >= 16.0,
            "{best}"
        );
        let said = finish(
            &mut project.command("--space heat.toml --backend cuda --budget 1"),
            0,
        );
        assert!(
            said.stdout.contains("no: nothing ran") && !said.stderr.contains("checking a finalist"),
            "{}{}",
            said.stdout,
            said.stderr
        );
    }
    let project = wave();
    finish(&mut project.command("export --space heat.toml --backend cuda --arch sm_90 --config time_depth=1 --out kernel"), 0);
    finish(
        project.within(Command::new("make").args(["-s", "-j2", "-C", "kernel"])),
        0,
    );
    assert!(
        project.path("kernel/libheat.so").exists() && project.path("kernel/heat_test").exists()
    );
}

/// The real runtime, over a stand-in driver and compiler that run kernels on the host.
struct StandIn(Project);

impl StandIn {
    fn folders() -> [PathBuf; 2] {
        [
            "tests/cli/fixtures/cuda",
            "../backends/src/runners/gpu/emulator",
        ]
        .map(|folder| Path::new(env!("CARGO_MANIFEST_DIR")).join(folder))
    }

    fn new() -> Self {
        let (project, [fixtures, emulator]) = (wave(), Self::folders());
        let mut build = Command::new("c++");
        build
            .args(["-w", "-shared", "-fPIC", "-o", "libcuda.so", "-I"])
            .arg(&emulator)
            .arg(fixtures.join("driver.cpp"));
        finish(project.within(&mut build), 0);
        for name in ["libcuda.so.1", "libnvidia-ml.so.1"] {
            std::os::unix::fs::symlink("libcuda.so", project.path(name)).unwrap();
        }
        Self(project)
    }

    fn command(&self, words: &str, settings: &[(&str, &str)]) -> Command {
        self.on_it(self.0.command(words), settings)
    }

    fn on_it(&self, mut command: Command, settings: &[(&str, &str)]) -> Command {
        let ([fixtures, emulator], folder) = (Self::folders(), self.0.folder.path());
        command
            .env("NVCC", fixtures.join("nvcc"))
            .env("EMULATOR", emulator);
        command
            .env("LD_LIBRARY_PATH", folder)
            .env("NOTES", folder)
            .envs(settings.iter().copied());
        command
    }
}

const SEARCH: &str = "--space heat.toml --backend cuda --strategy exhaustive --json";

#[test]
fn the_doctor_runs_a_kernel_and_names_the_versions_that_disagree() {
    let machine = StandIn::new();
    for (settings, status, words) in [
        (&[][..], 0, "built, loaded and run"),
        (
            &[("CARD", "120"), ("EXPECTED", "compute_90")],
            0,
            "built, loaded and run",
        ),
        (
            &[("DRIVER", "12080")],
            1,
            "nvcc of CUDA 13.0 makes code that this driver, for CUDA 12.8, cannot load",
        ),
        (
            &[("CARD", "70")],
            1,
            "no longer builds for this GPU, an sm_70",
        ),
        (&[("NO_GCC", "1")], 1, "gcc: No such file"),
    ] {
        let said = finish(
            &mut machine.command("doctor --backend cuda", settings),
            status,
        )
        .stdout;
        assert!(said.contains(words), "{said}");
    }
}

#[test]
fn the_doctor_tries_the_devices_that_are_named() {
    let machine = StandIn::new();
    finish(
        &mut machine.command("doctor --backend cuda --device 99", &[]),
        1,
    );
    if has_opencl() {
        let doctor = |devices, status| {
            let project = wave();
            let mut command =
                project.command(&format!("doctor --backend opencl --device {devices}"));
            finish(command.envs([TWO_DEVICES]), status).stdout
        };
        let said = doctor("0,1", 0);
        assert!(
            said.contains("on the device `0`") && said.contains("on the device `1`"),
            "{said}"
        );
        assert!(doctor("0,99", 1).contains("not ready"));
    }
}

#[test]
fn a_named_architecture_hides_no_broken_machine_and_runs_where_it_can() {
    let machine = StandIn::new();
    let search = |more: &str, settings: &[(&str, &str)], status| {
        finish(
            &mut machine.command(&format!("{SEARCH} --budget 1 {more}"), settings),
            status,
        )
    };
    assert!(
        search("--arch sm_90", &[("INIT", "803")], 2)
            .stderr
            .contains("the CUDA driver failed")
    );
    assert!(
        search("--arch sm_90 --device H1OO", &[], 2)
            .stderr
            .contains("there is no device `H1OO`")
    );
    let best =
        search("--arch sm_86", &[("CARD", "89"), ("EXPECTED", "sm_86")], 0).json()["best"].clone();
    assert_eq!(best["evidence"], "measured");
}

#[test]
fn workers_spread_over_the_gpus_and_one_too_many_stays_away() {
    let machine = StandIn::new();
    let report = finish(
        &mut machine.command(
            &format!("{SEARCH} --jobs 3"),
            &[("GPUS", "2"), ("MODE", "3")],
        ),
        0,
    )
    .json();
    assert_eq!(report["statuses"], serde_json::json!({"ok": 3}));
    assert!(machine.0.path("gpu0").exists() && machine.0.path("gpu1").exists());
}

#[test]
fn memory_that_another_process_has_taken_is_not_held_against_a_candidate() {
    let machine = StandIn::new();
    let said = finish(&mut machine.command(SEARCH, &[("CROWDED", "by_3")]), 1).stderr;
    assert!(said.contains("another process has taken"), "{said}");
    for status in ["infeasible", "run_failed"] {
        finish(
            &mut machine.0.command(&format!("trials --status {status}")),
            1,
        );
    }
}

#[test]
fn python_leaves_arrays_on_the_device() {
    if !has(
        "NumPy and tomli-w",
        Command::new("python3").args(["-c", "import numpy, tomli_w"]),
    ) {
        return;
    }
    let machine = StandIn::new();
    finish(
        &mut machine.command(
            "export --space heat.toml --backend cuda --config time_depth=2 --out kernel",
            &[],
        ),
        0,
    );
    let mut shell = Command::new("sh");
    shell
        .args(["-c", "make -sC kernel libheat.so && python3 $0"])
        .arg(StandIn::folders()[0].join("resident.py"));
    machine
        .0
        .within(&mut shell)
        .env("XDG_CACHE_HOME", machine.0.path("cache"));
    let settings = [
        (
            "PYTHONPATH",
            concat!("kernel:", env!("CARGO_MANIFEST_DIR"), "/python"),
        ),
        ("TUNE_BINARY", env!("CARGO_BIN_EXE_tune")),
    ];
    assert_eq!(
        finish(&mut machine.on_it(shell, &settings), 0).stdout,
        "all stayed on the device\n"
    );
}

#[test]
fn large_arrays_are_checked_on_the_device() {
    if !has_opencl() {
        return;
    }
    let project = Project::with(
        "[arrays]\nx = 'f32[3000000]'\ny = 'f32[3000000]'\n[inputs]\nx = 2\n[program]\ncode = 'y[i] = 1 / x[i]'",
    );
    let best = project.json("--space heat.toml --backend opencl --budget 1")["best"].clone();
    assert_eq!(
        (&best["checked"], &best["coverage"]["cells"]),
        (&true.into(), &3_000_000.into())
    );
}

#[test]
fn an_opencl_export_passes_its_own_test_on_intels_runtime() {
    let folder = Path::new(env!("CARGO_MANIFEST_DIR")).join("../target/intel/lib");
    if !has(
        "Intel's OpenCL runtime",
        Command::new("test")
            .arg("-e")
            .arg(folder.join("libintelocl.so")),
    ) {
        return;
    }
    let project = wave();
    project.write(
        "vendors/intel.icd",
        &format!("{}\n", folder.join("libintelocl.so").display()),
    );
    project.shell(&format!(
        "export OCL_ICD_VENDORS=$PWD/vendors LD_LIBRARY_PATH='{}'
         tune --space heat.toml --backend opencl --budget 2 --json | grep -q '\"ok\": 2'
         tune export --space heat.toml --backend opencl --out kernel; make -C kernel check",
        folder.display()
    ));
}

#[test]
fn the_cuda_runtime_survives_a_fault_prunes_spills_and_reads_energy() {
    let machine = StandIn::new();
    let project = &machine.0;
    let search = |words: &str, setting: (&str, &str)| -> Value {
        finish(
            &mut machine.command(&format!("{SEARCH} {words}"), &[setting]),
            0,
        )
        .json()
    };

    let best = search("", ("TRAP", "by_3"))["best"].clone();
    assert_eq!(
        (&best["device"], &best["evidence"]),
        (&"Stand-in GPU".into(), &"measured".into())
    );
    assert_eq!(statuses(project), ["ok", "ok", "run_failed"]);
    assert!(
        project
            .verdict("time_depth", 3)
            .1
            .contains("ILLEGAL_ADDRESS")
    );

    std::fs::remove_file(project.path("tune.db")).unwrap();
    let best = search("--minimize joules", ("SPILL", "4000"))["best"].clone();
    assert_eq!(statuses(project), ["ok", "infeasible", "infeasible"]);
    assert_eq!(
        best["metrics"]["joules"], 2.5,
        "five launches of half a joule"
    );
}
