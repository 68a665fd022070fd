//! Candidates that are wrong, crash or hang, and searches that are stopped.

use std::process::{Child, Stdio};
use std::time::{Duration, Instant};

use crate::{Finished, Project, entries, finish};

/// The status and log of each trial that was built, sorted.
pub fn verdicts(project: &Project) -> Vec<String> {
    let trials = project.json("trials");
    let built = trials
        .as_array()
        .unwrap()
        .iter()
        .filter(|trial| trial["same_as"].is_null());
    let verdict = |trial: &serde_json::Value| {
        format!(
            "{}: {}",
            trial["status"].as_str().unwrap(),
            trial["log"].as_str().unwrap_or("")
        )
    };
    let mut verdicts: Vec<_> = built.map(verdict).collect();
    verdicts.sort();
    verdicts
}

pub fn eventually(what: &str, mut condition: impl FnMut() -> bool) {
    let started = Instant::now();
    while !condition() {
        assert!(
            started.elapsed() < Duration::from_secs(60),
            "waited in vain until {what}"
        );
        std::thread::sleep(Duration::from_millis(20));
    }
}

#[test]
fn wrong_kernels_never_win() {
    let project = Project::new();
    let faults = "short_halo skipped_tile one_nan overrun chatty";
    let report = finish(
        &mut project.planting(
            faults,
            "--space heat.toml --strategy random --budget 9 --json",
        ),
        0,
    )
    .json();
    assert_eq!(report["best"]["status"], "ok");
    let verdicts = verdicts(&project).join("\n");
    assert_eq!(verdicts.matches("wrong: at step").count(), 4);
    assert!(!verdicts.contains("failed"), "{verdicts}");
    for sign in [
        "wrote outside `u`",
        "at step 32",
        "u[12, 1] is",
        "u[40, 40] is NaN",
    ] {
        assert!(verdicts.contains(sign), "{sign} is not in {verdicts}");
    }
}

#[test]
fn a_crash_a_hang_and_a_bad_build_cost_one_trial_each() {
    let project = Project::new();
    finish(
        &mut project.planting(
            "crash hang bad_syntax none",
            "--space heat.toml --strategy random --budget 7",
        ),
        0,
    );
    let mut verdicts = verdicts(&project);
    verdicts.dedup();
    let expected = [
        ("build_failed", "planted"),
        ("ok", ""),
        ("run_failed", "last words"),
        ("timeout", "deadline"),
    ];
    assert_eq!(verdicts.len(), expected.len());
    for (verdict, (status, sign)) in verdicts.iter().zip(expected) {
        assert!(
            verdict.starts_with(status) && verdict.contains(sign),
            "{verdicts:?}"
        );
    }
}

#[test]
fn a_search_with_no_right_answer_names_no_winner() {
    let project = Project::new();
    let finished = finish(
        &mut project.planting("one_nan one_nan", "--space heat.toml --budget 2 --json"),
        1,
    );
    assert!(
        finished.json()["best"].is_null()
            && finished
                .stderr
                .contains("no configuration worked (2 wrong)")
    );
}

/// Starts a search, and waits until its third build stalls.
fn stalled_search(project: &Project) -> Child {
    let mut command = project.planting(
        "none none stall",
        "--space heat.toml --strategy random --budget 20 --json",
    );
    let mut search = command
        .stdout(Stdio::piped())
        .stderr(Stdio::piped())
        .spawn()
        .unwrap();
    eventually("a build stalls", || {
        assert_eq!(search.try_wait().unwrap(), None);
        project.path("stalled").exists()
    });
    search
}

fn assert_nothing_is_left(project: &Project) {
    let is_gone = |id: &str| {
        std::fs::read(format!("/proc/{id}/cmdline"))
            .unwrap_or_default()
            .is_empty()
    };
    let ids = std::fs::read_to_string(project.path("stalled")).unwrap();
    eventually("the worker, the compiler and its child end", || {
        ids.split_whitespace().all(is_gone)
    });
    eventually("the scratch folder goes", || entries(&project.scratch) == 0);
}

#[test]
fn an_interrupt_prints_the_best_so_far() {
    let project = Project::new();
    let search = stalled_search(&project);
    // SAFETY: no pointers are involved, and the process is our child and not yet reaped.
    unsafe { libc::kill(search.id() as i32, libc::SIGINT) };
    let report = Finished::of(search.wait_with_output().unwrap(), 130).json();
    assert_eq!(
        (&report["best"]["status"], &report["retimed"]),
        (&"ok".into(), &false.into())
    );
    assert_nothing_is_left(&project);
}

#[test]
fn a_killed_search_leaves_nothing_behind_and_resumes() {
    let project = Project::new();
    let mut search = stalled_search(&project);
    search.kill().unwrap();
    search.wait().unwrap();
    assert_nothing_is_left(&project);
    let stored = project.json("trials").as_array().unwrap().len();
    let words = format!("--space heat.toml --budget {} --json", stored + 1);
    let resumed = finish(&mut project.planting("none none none", &words), 0).json();
    assert_eq!(resumed["reused"], stored);
    assert!(stored >= 2 && resumed["evaluated"] == 1);
}

#[test]
fn a_build_has_a_deadline() {
    let project = Project::new();
    let finished = finish(
        &mut project.planting(
            "stall",
            "run --space heat.toml --config time_depth=1 --timeout 1s",
        ),
        1,
    );
    assert!(finished.stderr.contains("the build took over 1s"));
    assert_nothing_is_left(&project);
}
