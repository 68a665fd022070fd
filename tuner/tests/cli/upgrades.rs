//! A database of format 1, which the first release wrote for the files beside it, and other builds of `tune`.

use std::process::Stdio;

use rusqlite::Connection;
use serde_json::json;

use crate::{Project, finish, has_all};

const TRIALS: usize = 17;

/// Its processor gets this machine's name.
fn project() -> Project {
    let project = Project::new();
    let fixtures = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/cli/fixtures/format-1");
    project.shell(&format!(
        "cp '{fixtures}'/* . && gunzip <results.db.gz >tune.db"
    ));
    let here = &project.json("space --space heat.toml")["device"];
    let change = "UPDATE settings SET device = ? WHERE device = 'AMD EPYC, 2 threads'";
    database(&project)
        .execute(change, [here.as_str().unwrap()])
        .unwrap();
    project
}

fn database(project: &Project) -> Connection {
    Connection::open(project.path("tune.db")).unwrap()
}

fn format_of(project: &Project) -> i64 {
    database(project)
        .pragma_query_value(None, "user_version", |row| row.get(0))
        .unwrap()
}

/// Every column of format 1 but the facts, of both views.
fn rows(project: &Project) -> Vec<String> {
    let columns = "json_array(name, backend, device, sizes, config, status, evidence, seconds, seconds_low, seconds_high,
                   samples, final_samples, metrics, score, checked, cut_short, imported, code, same_as, log, finished, id, run)";
    let query =
        format!("SELECT {columns} FROM trials UNION ALL SELECT {columns} FROM best ORDER BY 1");
    let db = database(project);
    let mut statement = db.prepare(&query).unwrap();
    Vec::from_iter(
        statement
            .query_map([], |row| row.get(0))
            .unwrap()
            .map(Result::unwrap),
    )
}

#[test]
fn it_opens_whole_and_its_commands_resume_with_nothing_run_again() {
    let project = project();
    let before = rows(&project);
    assert_eq!(project.json("trials").as_array().unwrap().len(), TRIALS);
    assert_eq!(format_of(&project), 1);
    let report = project.json("--space echo.toml");
    assert_eq!(
        json!([
            report["evaluated"],
            report["reused"],
            report["best"]["seconds"]
        ]),
        json!([0, 3, 1.6])
    );
    assert!(format_of(&project) > 1);
    assert_eq!(rows(&project), before);
}

#[test]
fn its_winners_export_in_every_way() {
    let project = project();
    let best = &project.json("best --space heat.toml --backend cpu")[0]["config"];
    for (number, words) in [
        "heat --set N=96",
        "--space heat.toml",
        "heat --set N=96 --dynamic N",
    ]
    .iter()
    .enumerate()
    {
        let mut config = project.json(&format!("export {words} --out k{number}"))["config"].clone();
        // A machine with other vectors has other guesses, but the same stored choices.
        config
            .as_object_mut()
            .unwrap()
            .retain(|knob, _| best.get(knob).is_some());
        assert_eq!(config["time_depth"], best["time_depth"], "{words}");
    }
    project.shell("tune export heat --bundle --set N=48,96 --out bundle; for k in k0 k2 bundle; do make -C $k check; done");
    for backend in ["cuda", "opencl", "hls", "sunway"] {
        project.json(&format!("export heat --backend {backend} --out {backend}"));
    }
    project.shell("tune export heat --set N=40 --out ranks; tune export total --out total; tune export echo --out echo; tune report");
}

#[test]
fn its_verdicts_are_judged_again() {
    let project = project();
    assert!(
        project
            .shell("tune best total")
            .contains("checked by older rules")
    );
    assert_eq!(project.json("best total")[0]["config"]["B"], 1048576);
    // The fixture's compiler may not be this one, which is a change in its own right.
    let report = project.json("--space total.toml");
    assert_eq!(report["statuses"], json!({"ok": 2, "wrong": 1}));
    assert_ne!(project.json("best total")[0]["config"]["B"], 1048576);
}

#[test]
fn an_interrupted_migration_loses_nothing() {
    let project = project();
    let before = rows(&project);
    // The migration's last step fails, after all the others have changed the schema.
    let trap = "CREATE TRIGGER trap BEFORE UPDATE OF facts ON settings BEGIN SELECT RAISE(FAIL, 'power cut'); END";
    database(&project).execute_batch(trap).unwrap();
    let output = project.command("--space echo.toml").output().unwrap();
    assert!(String::from_utf8_lossy(&output.stderr).contains("power cut"));
    assert_eq!((format_of(&project), &rows(&project)), (1, &before));
    database(&project)
        .execute_batch("DROP TRIGGER trap")
        .unwrap();
    for milliseconds in (0..60).step_by(3) {
        let mut merge = project
            .command("merge tune.db")
            .stdout(Stdio::null())
            .spawn()
            .unwrap();
        std::thread::sleep(std::time::Duration::from_millis(milliseconds));
        merge.kill().unwrap();
        merge.wait().unwrap();
        assert_eq!(rows(&project), before);
    }
}

#[test]
fn keys_stay_as_they_are() {
    let project = project();
    let stored = |words: &str| project.json(&format!("trials {words}"))[0]["facts"].clone();
    let (heat, total) = (stored("heat"), stored("total"));
    assert_eq!(
        json!([heat["program"], total["program"], total["reference"]]),
        json!([
            "7ec5c9d627d666b0db89d4979c332fe6",
            "c770c13b1848d6cf7aa09d62bbe3d1ae",
            "a84dc7549c4c6517f29598dec222cfc4"
        ])
    );
    if has_all(&["cc"]) {
        let today = &project.json("--space total.toml --budget 1 --db new.db")["best"]["facts"];
        for fact in ["program", "reference", "input data", "source"] {
            assert_eq!(today[fact], total[fact], "{fact}");
        }
    }
}

#[test]
fn another_build_runs_only_the_trials_whose_code_has_changed() {
    let project = Project::new();
    let search = "--space heat.toml --strategy random --budget 3 --json";
    project.json("--space heat.toml --strategy random --budget 3");
    let db = database(&project);
    db.execute_batch("UPDATE settings SET vouched_by = 'another build'")
        .unwrap();
    assert_eq!(
        finish(&mut project.command(search), 0).json()["evaluated"],
        0
    );
    // One trial's code was another, and all are from before there was a `prefetch`.
    let changes = "UPDATE settings SET vouched_by = 'another build'; UPDATE attempts SET code = 'other' WHERE id = 2;
                   UPDATE attempts SET config = json_remove(config, '$.prefetch')";
    db.execute_batch(changes).unwrap();
    assert!(project.json("export heat --dynamic N --out k")["config"]["prefetch"].is_number());
    let again = finish(&mut project.command(search), 0);
    assert_eq!(
        json!([again.json()["evaluated"], again.json()["reused"]]),
        json!([1, 2])
    );
    assert!(
        again
            .stderr
            .contains("not reusing 1 stored trial, stale since this changed: the generated code")
    );
}

#[test]
fn old_rules_outrank_no_new_verdict_even_if_they_ran_later() {
    let project = project();
    project.json("--space total.toml");
    let change = "UPDATE settings SET last_used = 1000 WHERE name = 'total' AND check_rules = 1";
    database(&project).execute(change, []).unwrap();
    assert_ne!(project.json("best total")[0]["config"]["B"], 1048576);
    finish(
        &mut project.command("export total --config B=1048576 --out k"),
        1,
    );
}

#[test]
fn commands_without_a_list_of_files_get_one_when_they_resume() {
    let project =
        Project::with("[command]\nrun = ['sh', '{dir}/run.sh']\nrepeats = 1\n[params]\nx = [1]");
    project.write("run.sh", "true");
    project.json("--space heat.toml");
    database(&project)
        .execute_batch("DELETE FROM reads; UPDATE settings SET vouched_by = NULL")
        .unwrap();
    assert_eq!(project.json("--space heat.toml")["evaluated"], 0);
    project.write("run.sh", "false");
    finish(&mut project.command("--space heat.toml"), 1);
}
