//! Other tuners' files.

use std::io::Write;

use serde_json::{Value, json};

use crate::{Project, finish, has_opencl};

const PROBLEM: &str = include_str!("fixtures/problem.json");
/// As an interrupted run leaves it.
const CACHE: &str = include_str!("fixtures/cache.json");

fn holding(name: &str, text: &str) -> Project {
    let project = Project::new();
    project.write(name, text);
    project
}

#[test]
fn a_t1_file_loads_without_its_source_and_converts() {
    let project = holding("t1/add.json", PROBLEM);
    let shown = project.json("space --space t1/add.json");
    assert_eq!((&shown["total"], &shown["valid"]), (&json!(10), &json!(6)));
    assert!(
        finish(&mut project.command("--space t1/add.json"), 2)
            .stderr
            .contains("add.cl")
    );
    project.json("init --from t1/add.json");
    assert_eq!(project.json("space --space add.toml"), shown);
    finish(&mut project.command("init --from t1/add.json"), 2);

    project.write(
        "t1/add.cl",
        "__kernel void add(__global real *a, __global real *sum, __local real *unused, real b) {
            for (int i = get_global_id(0) * work, n = 0; n < work; n++) sum[i + n] = a[i + n] + b; }",
    );
    if has_opencl() {
        let report = project.json("--space t1/add.json");
        assert_eq!(
            (&report["statuses"], &report["best"]["checked"]),
            (&json!({"ok": 3}), &json!(true))
        );
    }
}

#[test]
fn a_t1_file_is_never_run_as_python() {
    for (from, to, place) in [
        (
            "['float']",
            "__import__('os').system('touch hit')",
            "TuningParameters[2].Values",
        ),
        ("1 < block", "1 < blocks", "Conditions[0].Expression"),
        ("\"Budget\"", "Budget", "line 2 column 3"),
    ] {
        let project = holding("add.json", &PROBLEM.replace(from, to));
        let message = finish(&mut project.command("space --space add.json"), 2).stderr;
        assert!(
            message.contains("add.json") && message.contains(place),
            "{message}"
        );
        assert!(!project.path("hit").exists());
    }
    let project = holding("add.json", &PROBLEM.replacen("Generator", "Script", 1));
    assert_eq!(project.json("space --space add.json")["valid"], 6);
    assert!(
        finish(&mut project.command("--space add.json"), 2)
            .stderr
            .contains("Arguments[0]")
    );
}

fn essentials(project: &Project) -> Vec<Value> {
    let keys = [
        "name", "device", "sizes", "config", "status", "seconds", "metrics", "imported",
    ];
    let trials = project.json("trials");
    trials
        .as_array()
        .unwrap()
        .iter()
        .map(|trial| json!(keys.map(|key| &trial[key])))
        .collect()
}

#[test]
fn imported_trials_survive_both_formats() {
    let project = holding("cache.json", CACHE);
    let mut packed = flate2::write::GzEncoder::new(Vec::new(), Default::default());
    packed.write_all(CACHE.as_bytes()).unwrap();
    std::fs::write(project.path("cache.gz"), packed.finish().unwrap()).unwrap();
    let reports = project.json("import cache.gz cache.json");
    assert_eq!(
        [
            &reports[0]["imported"],
            &reports[0]["failed"],
            &reports[1]["imported"]
        ],
        [6, 4, 0]
    );
    let best = &project.json("best blur")[0];
    assert_eq!(
        json!([
            best["config"],
            best["seconds"],
            best["device"],
            best["imported"]
        ]),
        json!([{"tile": 2, "layout": "rows"}, 0.002, "Test GPU", true])
    );
    for format in ["t4", "kernel-tuner"] {
        let written = finish(
            &mut project.command(&format!("trials --format {format}")),
            0,
        );
        let other = holding("again.json", &written.stdout);
        other.json("import again.json");
        assert_eq!(essentials(&other), essentials(&project), "{format}");
    }

    project.json("import cache.json --device Other");
    assert!(
        finish(&mut project.command("trials --format t4"), 2)
            .stderr
            .contains("--device")
    );
    assert_eq!(
        project.json("trials --format t4 --device other")["metadata"]["device"],
        "Other"
    );
}

#[test]
fn t4_units_and_quoted_numbers_are_understood() {
    let result = |tile: &str, correctness: u8, time: f64| json!({"configuration": {"tile": tile}, "invalidity": "correct", "correctness": correctness, "times": {"runtimes": [time]}});
    let file = json!({"metadata": {"autotuner": "KTT", "timeunit": "microseconds"}, "results": [result("8", 0, 1.0), result("16", 1, 250.0)]});
    let project = holding("run.json", &file.to_string());
    project.json("import run.json");
    let best = &project.json("best run")[0];
    assert_eq!(
        json!([best["config"], best["seconds"]]),
        json!([{"tile": 16}, 0.00025])
    );
}

#[test]
fn a_truncated_or_foreign_file_changes_nothing() {
    let project = holding("cache.json", CACHE);
    project.json("import cache.json");
    let before = std::fs::read(project.path("tune.db")).unwrap();
    for (text, complaint) in [
        (&CACHE[..CACHE.len() - 20], "line 9"),
        (&CACHE.replace("\"tile\": 4,", ""), "cache[\"4,rows\"]"),
        (PROBLEM, "no `cache`, `results` or `Results`"),
        ("tile,time\n1,2", "line 1"),
        (
            r#"{"results": [{"configuration": {}, "invalidity": "correct"},"#,
            "cut short",
        ),
    ] {
        project.write("bad.json", text);
        let message = finish(
            &mut project.command("import --name other cache.json bad.json"),
            2,
        )
        .stderr;
        assert!(
            message.contains("bad.json") && message.contains(complaint),
            "{message}"
        );
        assert_eq!(std::fs::read(project.path("tune.db")).unwrap(), before);
    }
}
