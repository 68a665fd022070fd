//! The `sunway` backend: its driver through stand-ins for `sw5cc`, `bsub` and `bkill`, and its emulator.

use std::path::Path;
use std::process::{Command, Stdio};

use crate::faults::{eventually, verdicts};
use crate::{Finished, HEAT, Project, finish};

const RUN: &str = "run --space heat.toml --backend sunway --config time_depth=1";

fn project(settings: &str) -> Project {
    let space = HEAT.replace("T = 32", "T = 3");
    Project::with(&format!(
        "{space}[params]\ntime_depth = 1\n[backend.sunway]\n{settings}"
    ))
}

/// A command that finds the stand-ins.
fn on_stand_ins(project: &Project, words: &str) -> Command {
    let tuner = Path::new(env!("CARGO_MANIFEST_DIR"));
    let path = format!(
        "{}/tests/cli/fixtures/sunway:{}",
        tuner.display(),
        std::env::var("PATH").unwrap()
    );
    let mut command = project.command(words);
    command
        .env("PATH", path)
        .env(
            "EMULATOR",
            tuner.join("../backends/src/runners/sunway/emulator"),
        )
        .env("NOTES", project.folder.path());
    command
}

#[test]
fn candidates_share_jobs_and_each_fault_costs_one_trial() {
    let project = project("queue = 'q_test'\nshare_size = 6000\nbatch = 4\n");
    let mut search = on_stand_ins(
        &project,
        "--space heat.toml --backend sunway --strategy random --budget 8 --json",
    );
    let report = finish(
        search.env("FAULTS", "none none none wrong crash unbuilt none stall"),
        0,
    )
    .json();
    assert_eq!(report["best"]["evidence"], "measured");

    let verdicts = verdicts(&project);
    let starting = |text: &str| {
        verdicts
            .iter()
            .filter(|verdict| verdict.starts_with(text))
            .count()
    };
    let kinds = [
        "wrong: at step 1",
        "run_failed: the job ended",
        "build_failed",
        "timeout: the job was silent",
    ];
    assert_eq!(kinds.map(starting), [1; 4], "{verdicts:#?}");
    assert_eq!(starting("ok"), verdicts.len() - 4);
    assert!(
        verdicts
            .iter()
            .any(|verdict| verdict.contains("exit_code is 101"))
    );

    let submitted = project.read("submitted");
    assert!(
        submitted.starts_with("-I -b -q q_test -n 1 -cgsp 64 -share_size 6000 -host_stack 2048\n")
    );
    assert!(submitted.lines().count() < project.read("entrants").lines().count());
    assert_eq!(project.read("cancelled").lines().count(), 1);
}

#[test]
fn a_queue_that_rejects_or_stalls_jobs_stops_the_search_and_blames_no_candidate() {
    let search = "--space heat.toml --backend sunway --budget 1";
    let closed = project("queue = 'q_closed'");
    let refusal = finish(&mut on_stand_ins(&closed, search), 2).stderr;
    assert!(
        refusal.contains("did not take the job") && refusal.contains("no permission"),
        "{refusal}"
    );
    assert!(
        finish(&mut closed.command("trials"), 1)
            .stderr
            .contains("no such result")
    );

    let full = project("queue = 'q_full'\nqueue_timeout = '1s'");
    let complaint = finish(&mut on_stand_ins(&full, RUN), 1).stderr;
    assert!(
        complaint.contains("job 4001 did not start within 1s"),
        "{complaint}"
    );
    assert_eq!(full.read("cancelled"), "4001\n");
}

#[test]
fn an_interrupt_cancels_the_job() {
    let project = project("queue = 'q_full'");
    let mut command = on_stand_ins(&project, RUN);
    let run = command
        .stdout(Stdio::piped())
        .stderr(Stdio::piped())
        .spawn()
        .unwrap();
    eventually("the job waits", || project.path("waiting").exists());
    // SAFETY: no pointers are involved, and the process is our child and not yet reaped.
    unsafe { libc::kill(run.id() as i32, libc::SIGINT) };
    Finished::of(run.wait_with_output().unwrap(), 130);
    eventually("the job is cancelled", || {
        std::fs::read(project.path("cancelled")).is_ok_and(|jobs| jobs == b"4001\n")
    });
}

#[test]
fn an_emulated_search_is_estimated_and_checks_its_winner() {
    let project = project("");
    let refusal = finish(
        &mut project.command("--space heat.toml --backend sunway"),
        2,
    )
    .stderr;
    assert!(
        refusal.contains("`sw5cc`") && refusal.contains("--emulate"),
        "{refusal}"
    );
    let report = project.json("--space heat.toml --backend sunway --emulate --budget 1");
    let best = &report["best"];
    assert_eq!(
        (&best["evidence"], &best["checked"]),
        (&"estimated".into(), &true.into()),
        "{report}"
    );
    assert!(best["seconds"].as_f64() < report["baseline_seconds"].as_f64());
}

#[test]
fn an_export_builds_with_either_toolchain() {
    let project = project("");
    finish(
        &mut project.command(
            "export --space heat.toml --backend sunway --emulate --config simd=true --out out",
        ),
        0,
    );
    let tools = on_stand_ins(&project, "");
    for (emulate, library) in [
        ("EMULATE=1", "out/libheat.so"),
        ("EMULATE=0", "out/libheat.a"),
    ] {
        let mut make = Command::new("make");
        make.args(["-C", "out", emulate, "clean", "check"]);
        make.envs(
            tools
                .get_envs()
                .filter_map(|(name, value)| Some((name, value?))),
        );
        assert!(
            finish(project.within(&mut make), 0)
                .stdout
                .contains("heat: ok")
        );
        assert!(project.path(library).exists());
    }
    assert_eq!(project.read("archiver"), "sw5ar\n");
}

#[test]
fn the_compilers_of_the_sw26010_pro_can_be_named() {
    let project = project("compiler = 'sw9gcc'");
    let words = "--space heat.toml --backend sunway --budget 1 --json";
    let best = finish(&mut on_stand_ins(&project, words), 0).json()["best"].take();
    assert_eq!(best["device"], "SW26010-Pro, 1 core group");
    let words = "export --space heat.toml --backend sunway --out out";
    finish(&mut on_stand_ins(&project, words), 0);
    assert!(project.read("out/Makefile").contains("AR = sw9ar"));
}
