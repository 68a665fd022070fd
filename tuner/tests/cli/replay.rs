//! `tune replay`, and objectives on recorded metrics.

use std::collections::BTreeSet;
use std::io::Write;

use serde_json::{Value, json};

use super::{Project, entries, finish};

/// Rows for `1 <= a <= b <= 12`. Time is least at a=4, b=9; power grows with `a`; every seventh row fails.
fn landscape(scale: f64) -> String {
    let points = (1..=12).flat_map(|a| (a..=12).map(move |b| (a, b)));
    let row = |(row, (a, b)): (usize, (i32, i32))| match row % 7 {
        0 => format!("{a},{b},,compile_failed,\n"),
        _ => format!(
            "{a},{b},{},ok,{}\n",
            scale * f64::from(10 + (a - 4).pow(2) + (b - 9).pow(2)),
            100 * a
        ),
    };
    points
        .enumerate()
        .map(row)
        .fold("a,b,time_ms,status,watts\n".into(), |text, row| text + &row)
}

fn project() -> Project {
    let project = Project::new();
    std::fs::write(project.path("here.csv"), landscape(1.0)).unwrap();
    let mut packed = flate2::write::GzEncoder::new(
        std::fs::File::create(project.path("there.csv.gz")).unwrap(),
        Default::default(),
    );
    packed.write_all(landscape(3.0).as_bytes()).unwrap();
    project
}

fn tried(report: &Value) -> Vec<u64> {
    serde_json::from_value(report["tried"].clone()).unwrap()
}

#[test]
fn a_large_budget_tries_each_row_once_and_writes_nothing() {
    let project = project();
    for strategy in ["auto", "anneal", "random", "exhaustive"] {
        let mut command = project.command(&format!(
            "replay here.csv --strategy {strategy} --budget 1000 --batch 3 --json"
        ));
        let report = finish(command.env("TUNE_DB", "unwanted.db"), 0).json();
        assert_eq!(
            (tried(&report).len(), BTreeSet::from_iter(tried(&report))),
            (78, (0..78).collect())
        );
        assert_eq!(
            (&report["best"]["config"], &report["best"]["seconds"]),
            (&json!({"a": 4, "b": 9}), &json!(0.01))
        );
        assert_eq!(report["statuses"], json!({"ok": 66, "build_failed": 12}));
    }
    assert_eq!(entries(&project.folder), 3);
}

#[test]
fn the_seed_fixes_the_sequence_also_across_a_resume() {
    let project = project();
    let unbroken = tried(&project.json("replay here.csv --budget 30 --seed 4"));
    assert_ne!(
        unbroken,
        tried(&project.json("replay here.csv --budget 30 --seed 5"))
    );
    project.json("replay here.csv --budget 13 --seed 4 --db kept.db");
    let resumed = project.json("--db kept.db replay here.csv --budget 30 --seed 4");
    assert_eq!(
        (tried(&resumed), &resumed["reused"]),
        (unbroken, &json!(13))
    );
    let stored = project.json("replay kept.db --strategy exhaustive");
    assert_eq!(
        (tried(&stored).len(), &stored["best"]["config"]),
        (30, &resumed["best"]["config"])
    );
}

#[test]
fn a_prior_leads_straight_to_the_best() {
    assert_eq!(
        project().json("replay here.csv --prior there.csv.gz --budget 2")["best"]["config"],
        json!({"a": 4, "b": 9})
    );
}

#[test]
fn a_file_as_a_spreadsheet_saves_it_gives_the_same_search() {
    let project = project();
    std::fs::write(
        project.path("saved.csv"),
        format!(
            "\u{feff}{},,,,\r\n \r\n",
            landscape(1.0)
                .replace('\n', "\r\n")
                .replace("\n4,", "\n4.0,")
                .replace(',', ", ")
        ),
    )
    .unwrap();
    assert_eq!(
        tried(&project.json("replay saved.csv --budget 20")),
        tried(&project.json("replay here.csv --budget 20"))
    );
}

#[test]
fn objectives_choose_the_winner() {
    let project = project();
    let search = |flags: &str| project.json(&format!("replay here.csv --budget 78 {flags}"));
    assert_eq!(
        search("--require watts<=200")["best"]["config"],
        json!({"a": 2, "b": 9})
    );
    assert_eq!(
        search("--minimize seconds*watts**2")["best"]["config"],
        json!({"a": 1, "b": 9})
    );
    assert_eq!(
        search("--maximize watts-1e4*seconds")["best"]["config"],
        json!({"a": 9, "b": 9})
    );
    let report = search("--minimize seconds --minimize watts");
    let front: Vec<_> = report["pareto"]
        .as_array()
        .unwrap()
        .iter()
        .map(|trial| &trial["config"])
        .collect();
    assert_eq!(
        json!(front),
        json!([{"a": 4, "b": 9}, {"a": 3, "b": 9}, {"a": 2, "b": 9}, {"a": 1, "b": 9}])
    );
    assert!(
        finish(&mut project.command("replay here.csv --require watts<0"), 1)
            .stderr
            .contains("infeasible")
    );
}

#[test]
fn bad_recordings_and_objectives_are_refused() {
    let project = project();
    let files = [
        ("a,b\n1,2\n", "`time_ms`"),
        ("a,time_ms\n", "no rows"),
        (
            "id,name,backend,device,seconds,a\n1,k,cpu,d,2,1\n",
            "replay the database",
        ),
        ("a,a,time_ms\n1,1,1\n", "two columns"),
        ("a,time_ms\n1,2\n2,fast\n", "line 3"),
        ("a,time_ms\n1,2\n2\n", "line 3"),
        ("a,time_ms,b\n1,2,1\n1,3,2\n", "lines 2 and 3"),
        ("a,time_ms,status\n1,2,fine\n", "unknown status `fine`"),
    ];
    for (text, words) in files {
        std::fs::write(project.path("bad.csv"), text).unwrap();
        assert!(
            finish(&mut project.command("replay bad.csv"), 2)
                .stderr
                .contains(words),
            "{text}"
        );
    }
    std::fs::write(project.path("other.csv"), "z,time_ms\n1,2\n").unwrap();
    let flags = [
        ("--prior other.csv", "no knob in common"),
        ("--minimize wats", "did you mean `watts`"),
        ("--minimize a --minimize b --maximize a", "at most two"),
    ];
    for (flags, words) in flags {
        assert!(
            finish(&mut project.command(&format!("replay here.csv {flags}")), 2)
                .stderr
                .contains(words),
            "{flags}"
        );
    }
}

#[test]
fn a_run_of_failed_rows_does_not_end_a_replay() {
    let project = Project::new();
    let failed: String = (0..40).map(|a| format!("{a},,compile_failed\n")).collect();
    project.write("rare.csv", &format!("a,time_ms,status\n{failed}40,1,ok\n"));
    for strategy in ["auto", "exhaustive"] {
        let report = project.json(&format!(
            "replay rare.csv --strategy {strategy} --budget 99"
        ));
        assert_eq!(
            (
                tried(&report).len(),
                &report["evaluated"],
                &report["reused"]
            ),
            (41, &json!(41), &json!(0))
        );
    }
}
