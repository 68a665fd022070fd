//! Programs on the `cuda` and `opencl` backends.

use std::path::Path;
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
#[test]
fn the_cuda_runtime_survives_a_fault_prunes_spills_and_reads_energy() {
    let (project, root) = (wave(), Path::new(env!("CARGO_MANIFEST_DIR")));
    let (fixtures, emulator) = (
        root.join("tests/cli/fixtures/cuda"),
        root.join("../backends/src/runners/gpu/emulator"),
    );
    let mut build = Command::new("c++");
    build
        .args(["-w", "-shared", "-fPIC", "-o", "libcuda.so", "-I"])
        .arg(&emulator)
        .arg(fixtures.join("driver.cpp"));
    finish(project.within(&mut build), 0);
    std::os::unix::fs::symlink("libcuda.so", project.path("libnvidia-ml.so.1")).unwrap();
    let search = |words: &str, setting: (&str, &str)| -> Value {
        let mut command = project.command(&format!(
            "--space heat.toml --backend cuda --strategy exhaustive --json {words}"
        ));
        command
            .env("NVCC", fixtures.join("nvcc"))
            .env("EMULATOR", &emulator)
            .env(setting.0, setting.1);
        finish(
            command
                .env("LD_LIBRARY_PATH", project.folder.path())
                .env("NOTES", project.folder.path()),
            0,
        )
        .json()
    };

    let best = search("", ("TRAP", "by_3"))["best"].clone();
    assert_eq!(
        (&best["device"], &best["evidence"]),
        (&"Stand-in GPU".into(), &"measured".into())
    );
    assert_eq!(statuses(&project), ["ok", "ok", "run_failed"]);
    assert!(
        project
            .verdict("time_depth", 3)
            .1
            .contains("ILLEGAL_ADDRESS")
    );

    std::fs::remove_file(project.path("tune.db")).unwrap();
    let best = search("--minimize joules", ("SPILL", "4000"))["best"].clone();
    assert_eq!(statuses(&project), ["ok", "infeasible", "infeasible"]);
    assert_eq!(
        best["metrics"]["joules"], 2.5,
        "five launches of half a joule"
    );
}
