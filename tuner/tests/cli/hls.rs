//! The `hls` backend: estimates, exports, and the driver with a stand-in for Vitis.

use std::path::Path;
use std::process::Command;

use serde_json::{Value, json};

use crate::{Finished, Project, finish, has};

const SMOOTH: &str = "name = 'smooth'\n[arrays]\nu = 'f32[20, 40]'\n[program]\nsteps = 4\n\
    code = 'u[t, i, j] = (u[t-1, i-1, j] + u[t-1, i, j+1]) / 2'\n";
const ONE_DESIGN: &str = "[params]\nlanes = 4\ntime_depth = 2\nburst_bits = 512\n";
const COSIM: &str = "[backend.hls]\nflow = 'cosim'\n";
const SEARCH: &str = "--space heat.toml --backend hls";

/// A project whose `PATH` starts with a stand-in of this name.
fn with_vitis(name: &str, space: &str) -> Project {
    let project = Project::with(space);
    std::fs::create_dir(project.path("bin")).unwrap();
    install(&project, name);
    project
}

fn install(project: &Project, name: &str) {
    let stand_in = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/cli/fixtures/vitis-stand-in");
    std::os::unix::fs::symlink(stand_in, project.path("bin").join(name)).unwrap();
}

fn behaving(project: &Project, modes: &str, command: &mut Command, status: i32) -> Finished {
    let path = format!(
        "{}:{}",
        project.path("bin").display(),
        std::env::var("PATH").unwrap()
    );
    finish(
        command
            .env("PATH", path)
            .env("STAND_IN", modes)
            .env("NOTES", project.folder.path()),
        status,
    )
}

fn search(project: &Project, modes: &str, flags: &str, status: i32) -> Finished {
    behaving(
        project,
        modes,
        &mut project.command(&format!("{SEARCH} {flags}")),
        status,
    )
}

fn make(project: &Project, goals: &str) -> Command {
    let mut command = Command::new("make");
    project.within(
        command
            .args(["-j2", "-C", "out"])
            .args(goals.split_whitespace()),
    );
    command
}

#[test]
fn the_model_alone_finds_a_fast_product_and_checks_it() {
    let project = Project::new();
    let problem =
        "--space gemm.toml --set M=200 --set N=220 --set K=240 --backend hls --emulate --budget 12";
    let found = project.json(problem);
    let (best, metrics) = (&found["best"], &found["best"]["metrics"]);
    assert_eq!(
        (
            &best["evidence"],
            &best["checked"],
            &found["baseline_seconds"]
        ),
        (&"estimated".into(), &true.into(), &Value::Null)
    );
    // The model rates Prometheus's design above this, as a test in `bench` holds it to.
    assert!(metrics["cycles"].as_f64().unwrap() <= 21_000.0, "{best}");
    assert!(metrics["dsp"].as_f64().unwrap() <= 9024.0, "{best}");
    let trials = project.json("trials");
    assert!(
        trials
            .as_array()
            .unwrap()
            .iter()
            .any(|trial| trial["checked"] == false)
    );

    let again = finish(&mut project.command(problem), 0);
    assert!(
        again.stdout.contains("estimated by a model") && again.stdout.contains("0 new, 12 reused"),
        "{}",
        again.stdout
    );
    assert!(!again.stderr.contains("checking"), "{}", again.stderr);
}

#[test]
fn an_export_builds_without_tune_and_its_scripts_run() {
    let project = with_vitis(
        "vitis-run",
        &format!("{SMOOTH}[backend.hls]\nlimits = {{ dsp = 90 }}\n"),
    );
    install(&project, "v++");
    finish(
        &mut project.command(&format!(
            "export {SEARCH} --config lanes=4,time_depth=2 --out out"
        )),
        0,
    );
    assert!(
        project
            .read("out/connectivity.cfg")
            .contains("sp=smooth_die0_1.u_read:HBM[0:1]")
    );
    assert!(
        finish(&mut make(&project, "check CXXFLAGS=-fPIC"), 0)
            .stdout
            .contains("smooth: ok")
    );
    behaving(&project, "", &mut make(&project, "xclbin"), 0);
    assert!(
        project
            .read("vitis.log")
            .contains("linked smooth_die0.xo smooth_die1.xo")
    );
    if has(
        "libxrt-dev",
        Command::new("test").args(["-e", "/usr/include/xrt/xrt/xrt_kernel.h"]),
    ) {
        finish(&mut make(&project, "host CXXFLAGS=-fPIC"), 0);
    }
}

#[test]
fn each_vitis_program_is_driven_in_its_own_way() {
    for (name, modes, flow, cycles) in [
        ("vitis-run", "simulate", "synthesis", 6000.0),
        ("vitis_hls", "", "cosim", 7200.0),
        ("v++", "", "synthesis", 6000.0),
    ] {
        let settings = format!("[backend.hls]\npart = 'u280'\nclock = '4ns'\nflow = '{flow}'\n");
        let project = with_vitis(name, &format!("{SMOOTH}{ONE_DESIGN}{settings}"));
        let best = search(&project, modes, "--json", 0).json()["best"].take();
        assert_eq!(
            (&best["evidence"], &best["checked"], &best["device"]),
            (
                &"synthesized".into(),
                &true.into(),
                &"U280 at 250 MHz".into()
            )
        );
        assert_eq!(
            (best["seconds"].as_f64(), best["metrics"]["dsp"].as_f64()),
            (Some(cycles / 250e6), Some(40.0))
        );
        let log = project.read("vitis.log");
        assert_eq!(
            log.matches(&format!(
                "begin {name} smooth_kernel xcu280-fsvh2892-2L-e 4.000"
            ))
            .count(),
            1,
            "{log}"
        );
        assert_eq!(log.contains("simulated"), modes == "simulate");
    }
}

#[test]
fn what_goes_wrong_in_vitis_gets_its_own_status() {
    for (mode, status, reason) in [
        ("full", "infeasible", "over capacity: 9999 DSP of 9024"),
        ("late", "infeasible", "misses the clock"),
        (
            "undef",
            "run_failed",
            "latency of `smooth_kernel` is undefined",
        ),
        ("mismatch", "wrong", "C TB post check failed"),
        ("deadlock", "run_failed", "Deadlock detected"),
        ("wrong", "wrong", "'csim_design' failed"),
        ("hang", "timeout", "Vitis took over 3s"),
    ] {
        let flow = if mode == "undef" { "" } else { COSIM };
        let project = with_vitis("vitis-run", &format!("{SMOOTH}{ONE_DESIGN}{flow}"));
        search(
            &project,
            mode,
            if mode == "hang" { "--timeout 3s" } else { "" },
            1,
        );
        let (found, log) = project.verdict("lanes", 4);
        assert!(
            found == status && log.contains(reason),
            "{mode}: {found}: {log}"
        );
    }
}

#[test]
fn a_failure_of_vitis_itself_blames_no_design() {
    for (mode, reason) in [
        ("licence", "Vitis has no licence"),
        ("half", "smooth_kernel_csynth.xml: it is not whole XML"),
        ("xsim", "RTL simulation failed"),
    ] {
        let project = with_vitis("vitis-run", &format!("{SMOOTH}{ONE_DESIGN}{COSIM}"));
        let refused = search(&project, mode, "", 1).stderr;
        assert!(refused.contains(reason), "{refused}");
        let found = search(&project, "", "--json", 0).json();
        assert_eq!(
            (&found["evaluated"], &found["best"]["status"]),
            (&1.into(), &"ok".into())
        );
    }
}

#[test]
fn a_search_outlasts_one_failure_of_the_simulator_and_tries_that_design_next_time() {
    let params = "[params]\nlanes = [1, 2, 4]\ntime_depth = 1\nburst_bits = 512\n";
    let project = with_vitis("vitis-run", &format!("{SMOOTH}{params}{COSIM}jobs = 1\n"));
    let first = search(&project, "xsim_once", "--json", 0);
    assert_eq!(first.json()["statuses"], json!({"ok": 2}));
    assert!(first.stderr.contains("is left untried"), "{}", first.stderr);
    assert_eq!(
        search(&project, "", "--json", 0).json()["statuses"],
        json!({"ok": 3})
    );
}

#[test]
fn kernels_that_wait_for_one_another_take_longer_than_the_slowest() {
    // Every sum of the second product needs all of the first.
    let space = "[arrays]\nA = 'f32[32, 32]'\nx = 'f32[32]'\ny = 'f32[32]'\n[program]\ncode = '''\n\
        p[i] = sum(A[i, k] * x[k] for k in range(32))\ny[j] = sum(A[k, j] * p[k] for k in range(32))\n'''\n\
        [params]\nfuse_p = 'tile'\nunroll_k = 16\nunroll_i = 1\nunroll_j = 1\ntile_k = 32\nload_p = 'once'\ncopies = 1\nbuffers = 2\n\
        tile_i = 32\ntile_j = 32\n[backend.hls]\nlimits = { dsp = 450 }\n";
    for (flow, each) in [("synthesis", 3000.0), ("cosim", 3600.0)] {
        let project = with_vitis("vitis-run", &format!("{space}flow = '{flow}'\n"));
        let metrics = search(&project, "", "--budget 1 --json", 0).json()["best"]["metrics"].take();
        let cycles = metrics["cycles"].as_f64().unwrap();
        assert_eq!(metrics["dies"], 2.0);
        assert!(cycles > 1.3 * each && cycles <= 2.0 * each, "{cycles}");
    }
}

#[test]
fn ports_that_share_a_buffer_pass_cosimulation() {
    let space = "[arrays]\nA = 'f32[32, 16]'\nx = 'f32[16]'\ny = 'f32[32]'\n[program]\n\
        code = 'y[i] = y[i] + sum(A[i, k] * x[k] for k in range(16))'\n\
        [params]\ncopies = 2\nlayout = 'rows'\ntile_i = 16\nunroll_i = 1\n";
    let project = with_vitis("vitis-run", &format!("{space}{COSIM}"));
    let found = search(&project, "simulate", "--budget 1 --json", 0).json();
    assert_eq!(found["statuses"], json!({"ok": 1}));
}

#[test]
fn hardware_emulation_checks_and_times_the_linked_design() {
    for (mode, status) in [("", 0), ("idle", 1)] {
        let space = format!("{SMOOTH}{ONE_DESIGN}[backend.hls]\nflow = 'hw_emu'\n");
        let project = with_vitis("vitis-run", &space);
        install(&project, "v++");
        install(&project, "emconfigutil");
        for folder in ["xrt/include", "xrt/lib"] {
            std::fs::create_dir_all(project.path(folder)).unwrap();
        }
        let headers = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/cli/fixtures/xrt");
        std::os::unix::fs::symlink(headers, project.path("xrt/include/xrt")).unwrap();
        project.write("xrt/lib/libxrt_coreutil.a", "!<arch>\n");
        let mut command = project.command(&format!("{SEARCH} --budget 1 --json"));
        command.env("XILINX_XRT", project.path("xrt"));
        let found = behaving(&project, mode, &mut command, status).json();
        match status {
            0 => assert_eq!(
                (
                    &found["best"]["evidence"],
                    &found["best"]["metrics"]["cycles"]
                ),
                (&"synthesized".into(), &6000.0.into())
            ),
            _ => assert_eq!(found["statuses"], json!({"wrong": 1})),
        }
    }
}

#[test]
fn the_model_alone_beats_the_published_designs_in_long_bursts() {
    // A test in `bench` holds the model's ratings of Prometheus's designs above these.
    for (name, sizes, cycles) in [
        ("bicg", "--set M=390 --set N=410", 10_000.0),
        ("mvt", "--set N=400", 10_000.0),
        ("syrk", "--set N=240 --set K=200", 15_000.0),
    ] {
        let project = Project::with(
            &spaces::example_files(name).unwrap()[0]
                .1
                .replace("f64", "f32"),
        );
        let best = project.json(&format!("{SEARCH} --emulate {sizes} --budget 4"))["best"].take();
        let figure = |key: &str| best["metrics"][key].as_f64().unwrap();
        assert!(
            figure("cycles") <= cycles && figure("burst_words") >= 8.0,
            "{best}"
        );
    }
}

#[test]
fn as_many_run_at_once_as_the_memory_allows() {
    for (memory, overlap) in [("9GiB", true), ("5GiB", false)] {
        let project = with_vitis(
            "vitis-run",
            &format!(
                "{SMOOTH}[params]\nlanes = [2, 4]\ntime_depth = 1\nburst_bits = 512\n[backend.hls]\njobs = 8\n"
            ),
        );
        search(&project, "slow,late", &format!("--memory {memory}"), 1);
        let log = project.read("vitis.log");
        assert_eq!(
            log.lines().nth(1).unwrap().starts_with("begin"),
            overlap,
            "{log}"
        );
    }
}

#[test]
fn a_kernel_with_pragma_knobs_uses_the_same_driver() {
    let space = "[sizes]\nN = 64\n[arrays]\nx = 'f32[N]'\ny = 'f32[N]'\na = 'f32[]'\n\
        [kernel]\nsource = 'axpy.cpp'\nlanguage = 'hls'\nentry = 'axpy'\ninouts = ['y']\n\
        [kernel.reference]\ncode = 'y[i] = y[i] + a * x[i]'\n[params]\nUNROLL = [2, 3]\n";
    let project = with_vitis("vitis_hls", space);
    // With a factor that does not divide N, it leaves out the last cell.
    project.write("axpy.cpp", "void axpy(const float x[N], float y[N], float a) {\nfor (int i = 0; i < N / UNROLL * UNROLL; i++) {\n\
        #pragma HLS unroll factor=UNROLL\ny[i] += a * x[i];\n}\n}\n");
    let best = search(&project, "simulate", "--json", 0).json()["best"].take();
    assert_eq!(
        (
            &best["config"]["UNROLL"],
            &best["evidence"],
            best["metrics"]["cycles"].as_f64()
        ),
        (&2.into(), &"synthesized".into(), Some(1500.0))
    );
    assert_eq!(project.verdict("UNROLL", 3).0, "wrong");
    assert!(
        search(&project, "", "--emulate", 2)
            .stderr
            .contains("a [kernel] needs Vitis")
    );
}

#[test]
fn bad_settings_are_refused_with_their_cause() {
    for (settings, cause) in [
        (
            "compiler = '/nowhere/vitis-run'",
            "cannot find `/nowhere/vitis-run`",
        ),
        ("part = 'xc7z020-clg484-1'", "has no `limits.lut`"),
        ("part = 'u55c; exec rm x'", "letters, digits"),
        ("clock = 4", "a clock from 20 to 1000 MHz"),
        ("clock = '1500MHz'", "found 1500 MHz"),
        (
            "limits = { lut = 100 }",
            "not even the smallest design of `smooth` fits",
        ),
    ] {
        let project = Project::with(&format!("{SMOOTH}[backend.hls]\n{settings}\n"));
        let refusal = finish(&mut project.command(SEARCH), 2).stderr;
        assert!(refusal.contains(cause), "{refusal}");
    }
}
