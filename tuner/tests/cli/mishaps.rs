//! What else the night may bring: locks, lost files, leaks and a machine that goes down.

use std::collections::BTreeSet;

use rusqlite::Connection;

use crate::overnight::{METRIC, SEARCH, join, signal, spawn};
use crate::own_commands::scripted;
use crate::{Project, finish};

fn database(project: &Project) -> Connection {
    Connection::open(project.path("tune.db")).unwrap()
}

/// Its third value says that it has begun, and waits to be let go.
fn pausing() -> Project {
    let script = r#"[ $1 != 3 ] || { echo here > "$HERE/paused"; while [ ! -e "$HERE/go" ]; do sleep 0.02; done; }; echo took $1"#;
    scripted(script, METRIC, "[1, 2, 3, 4]")
}

#[test]
fn a_first_candidate_that_hangs_leaves_time_for_the_rest() {
    let project = scripted("[ $1 != 1 ] || sleep 600; echo took $1", METRIC, "[1, 2]");
    let report = project.json(&format!("{SEARCH} --time 24s"));
    assert_eq!(report["best"]["config"]["x"], 2);
    assert_eq!(project.verdict("x", 1).0, "timeout");
}

#[test]
fn a_signal_ends_the_wait_for_a_locked_database() {
    let project = pausing();
    let search = spawn(&mut project.command(SEARCH));
    project.wait_for("paused");
    let holder = database(&project);
    holder.execute_batch("BEGIN IMMEDIATE").unwrap();
    project.write("go", "");
    std::thread::sleep(std::time::Duration::from_millis(300));
    signal(search.id(), libc::SIGINT);
    assert!(join(search, 130).stdout.contains("x=1"));
    let late = finish(&mut project.command(&format!("{SEARCH} --time 1s")), 1);
    assert!(late.stderr.contains("holds a lock"), "{}", late.stderr);
    drop(holder);
    assert_eq!(project.json(SEARCH)["evaluated"], 2);
}

#[test]
fn the_trials_of_a_removed_database_are_rescued() {
    let project = pausing();
    let search = spawn(&mut project.command(SEARCH));
    let rescued = format!("tune.rescued-{}.db", search.id());
    project.wait_for("paused");
    for file in ["tune.db", "tune.db-wal", "tune.db-shm"] {
        std::fs::remove_file(project.path(file)).unwrap();
    }
    project.write("go", "");
    let said = join(search, 1).stderr;
    assert!(said.contains(&rescued), "{said}");
    assert_eq!(
        project.json(&format!("{SEARCH} --db {rescued}"))["reused"],
        3
    );
}

#[test]
fn an_emptied_temporary_folder_blames_no_candidate() {
    let script = r#"[ $1 != 2 ] || [ -e "$HERE/once" ] || { touch "$HERE/once"; rm -rf "$TMPDIR"/tune-*; exit 1; }; echo took $1"#;
    let report = scripted(script, METRIC, "[1, 2, 3]").json(SEARCH);
    assert_eq!(report["statuses"], serde_json::json!({"ok": 3}));
}

#[test]
fn a_candidate_that_takes_the_machine_down_twice_is_not_run_again() {
    let project = pausing();
    for _ in 0..2 {
        let mut search = spawn(&mut project.command(SEARCH));
        project.wait_for("paused");
        search.kill().unwrap();
        search.wait().unwrap();
        project.assert_nothing_runs();
        std::fs::remove_file(project.path("paused")).unwrap();
        let reboot =
            "UPDATE runs SET environment = json_set(environment, '$.boot', 'an earlier one')";
        database(&project).execute(reboot, []).unwrap();
    }
    let summary = finish(&mut project.command(SEARCH), 0).stdout;
    assert!(summary.contains("--retry-failed"), "{summary}");
    let (status, log) = project.verdict("x", 3);
    assert!(
        status == "run_failed" && log.contains("went down"),
        "{status}: {log}"
    );
    assert_eq!(project.verdict("x", 4).0, "ok");
}

#[test]
fn workers_are_replaced_before_their_leaks_add_up() {
    let project = scripted(
        r#"echo $PPID >> "$HERE/workers"; echo took $1"#,
        METRIC,
        "'range(1, 521)'",
    );
    assert_eq!(project.json(SEARCH)["evaluated"], 520);
    assert!(
        project
            .read("workers")
            .lines()
            .collect::<BTreeSet<_>>()
            .len()
            >= 2
    );
}

#[test]
fn a_kernel_of_nanoseconds_is_timed_warm_and_cold_apart() {
    let project = Project::with("[arrays]\na = 'f32[4]'\n[program]\ncode = 'a[i] = a[i] / 2'");
    let [warm, cold] =
        ["", "--cold"].map(|flag| project.json(&format!("--space heat.toml --budget 1 {flag}")));
    for report in [&warm, &cold] {
        assert_eq!(report["evaluated"], 1);
        assert!(report["best"]["seconds"].as_f64().unwrap() > 0.0);
    }
    let [warm, cold] =
        [warm, cold].map(|report| report["best"]["device"].as_str().unwrap().to_owned());
    assert_eq!(cold, format!("{warm}, cold caches"));
    assert_eq!(project.json("best").as_array().unwrap().len(), 2);
    assert_eq!(project.json("best --cold")[0]["device"], cold);
    let said = finish(
        &mut project.command("--space heat.toml --budget 1 --cold"),
        0,
    )
    .stdout;
    assert!(
        said.contains("tune export --space heat.toml --cold"),
        "{said}"
    );
    finish(
        &mut project.command("export --space heat.toml --cold --out kernel"),
        0,
    );
}

#[test]
fn two_spaces_of_one_name_are_refused() {
    let project = Project::new();
    project.write(
        "other/heat.toml",
        &format!("{}\n# changed", project.read("heat.toml")),
    );
    let said = finish(
        &mut project.command("--space heat.toml --space other/heat.toml"),
        2,
    )
    .stderr;
    assert!(said.contains("both named `heat`"), "{said}");
}
