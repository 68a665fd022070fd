//! A search from start to query.

use serde_json::json;

use crate::{HEAT, Project, entries, finish};

#[test]
fn a_search_is_stored_resumed_and_queried() {
    let project = Project::new();
    let first = finish(
        &mut project.planting("", "--space heat.toml --budget 3 --json"),
        0,
    )
    .json();
    let best = &first["best"];
    assert_eq!(json!([first["evaluated"], first["reused"]]), json!([3, 0]));
    assert_eq!(
        json!([
            best["name"],
            best["backend"],
            best["status"],
            best["evidence"]
        ]),
        json!(["heat", "cpu", "ok", "measured"])
    );
    assert_eq!(
        json!([best["sizes"], best["checked"]]),
        json!([{"N": 96, "T": 32}, true])
    );
    assert!(
        best["interval"][0].as_f64() <= best["seconds"].as_f64()
            && first["baseline_seconds"].as_f64() > Some(0.0)
    );
    assert_eq!(entries(&project.scratch), 0);

    std::fs::remove_file(project.path("sources")).unwrap();
    let again = finish(
        &mut project.planting("", "--space heat.toml --budget 3 --json"),
        0,
    )
    .json();
    assert_eq!(
        json!([again["evaluated"], again["reused"], again["best"]]),
        json!([0, 3, best])
    );
    assert_eq!(again["baseline_seconds"], first["baseline_seconds"]);
    assert!(!project.path("sources").exists(), "the compiler was run");
    let summary = finish(&mut project.planting("", "--space heat.toml --budget 3"), 0).stdout;
    assert!(
        [
            "over the plain parallel loop",
            "cells/s",
            "95% interval",
            "tune export --space heat.toml"
        ]
        .iter()
        .all(|part| summary.contains(part))
    );

    assert_eq!(project.json("best heat"), json!([best]));
    assert_eq!(
        project
            .json("trials heat --set N=96")
            .as_array()
            .unwrap()
            .len(),
        3
    );
    assert_eq!(project.json("list")[0]["trials"], 3);
    assert!(
        finish(&mut project.command("best haet"), 1)
            .stderr
            .contains("did you mean `heat`?")
    );
    let database = rusqlite::Connection::open(project.path("tune.db")).unwrap();
    let seconds: f64 = database
        .query_row("SELECT seconds FROM best", [], |row| row.get(0))
        .unwrap();
    assert_eq!(seconds, best["seconds"]);

    // Without the wrapper, the compiler is another one.
    assert_eq!(
        project.json("run --space heat.toml")["config"],
        best["config"]
    );
    let changed = finish(
        &mut project.command("--space heat.toml --budget 1 --json"),
        0,
    );
    assert!(
        changed
            .stderr
            .contains("stale since this changed: compiler"),
        "{}",
        changed.stderr
    );
    assert_eq!(project.json("best"), json!([changed.json()["best"]]));
}

#[test]
fn a_space_is_described_and_sampled_without_a_database() {
    let project = Project::new();
    let space = project.json("space --space stencil3d.toml --sample 5");
    assert!(space["knobs"]["time_depth"].is_array() && space["total"].as_f64() > Some(5.0));
    assert_eq!(space["sample"].as_array().unwrap().len(), 5);
    assert_eq!(
        project.json("space --space heat.toml --config time_depth=3")["config"]["time_depth"],
        3
    );
    assert_eq!(project.json("doctor")[0]["ready"], true);
    finish(&mut project.command("best"), 1);
    finish(&mut project.command("run --space heat.toml"), 0);
    assert_eq!(entries(&project.folder), 1);
}

#[test]
fn rounding_that_no_input_shows_does_not_fail_a_search() {
    let variance = "[inputs]\na = { min = 1000, max = 1020 }\n[arrays]\na = \"u16[60, 70]\"\nv = \"f32[60, 70]\"\n[program]\n\
        code = \"v[i, j] = sum(f32(a[i, j+q]) ** 2 for q in range(9)) / 9 - (sum(a[i, j+q] for q in range(9)) / 9) ** 2\"";
    let mixer = "[arrays]\nx = \"f32[100000]\"\no = \"f32[100000]\"\n[program]\ncode = \"o[i] = x[i] * cos(6.2831853 * i / 7)\"";
    for space in [variance, mixer] {
        let project = Project::with(space);
        project.json("--space heat.toml --budget 2");
        let trials = project.json("trials");
        assert_eq!(
            json!([trials[0]["status"], trials[1]["status"]]),
            json!(["ok", "ok"]),
            "{space}"
        );
    }
}

#[test]
fn the_summary_says_when_the_winner_is_the_plain_loop_or_slower() {
    let project = Project::new();
    project.json("--space heat.toml --budget 5");
    let trials = project.json("trials --knob vector_bits=0 --knob time_depth=1 --knob prefetch=0");
    let mut config = trials[0]["config"].as_object().unwrap().clone();
    let summary_of = |config: &serde_json::Map<_, _>| {
        let knobs = config
            .iter()
            .map(|(knob, value)| format!("{knob} = [{value}]\n"));
        project.write(
            "one.toml",
            &format!("{HEAT}\n[params]\n{}", String::from_iter(knobs)),
        );
        finish(&mut project.command("--space one.toml --db one.db"), 0).stdout
    };
    assert!(summary_of(&config).contains("the winner is the plain parallel loop itself"));
    config.extend(["tile_i", "tile_j"].map(|knob| (knob.to_owned(), json!(1))));
    std::fs::remove_file(project.path("one.db")).unwrap();
    assert!(summary_of(&config).contains("slower than the plain parallel loop"));
}
