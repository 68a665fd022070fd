//! Many searches on one database, and merging.

use rusqlite::Connection;
use serde_json::json;

use crate::overnight::{METRIC, SEARCH, join, spawn};
use crate::own_commands::scripted;
use crate::{Project, finish};

fn sized() -> Project {
    scripted(
        "echo took $1",
        &format!("{METRIC}\nexclusive = false\n[sizes]\nN = 0"),
        "'range(1, 21)'",
    )
}

#[test]
fn eight_searches_and_a_reader_share_a_new_database() {
    let project = sized();
    let reader = Connection::open(project.path("tune.db")).unwrap();
    let start = |n| {
        spawn(&mut project.command(&format!(
            "--space heat.toml --strategy random --seed {n} --set N={} --json",
            n / 2
        )))
    };
    let searches: Vec<_> = (0..8).map(start).collect();
    let count = || {
        reader.query_row("SELECT count(*) FROM trials", [], |row| {
            row.get::<_, i64>(0)
        })
    };
    crate::faults::eventually("the schema is there", || count().is_ok());
    reader.execute_batch("BEGIN").unwrap();
    let seen = count().unwrap();
    let reports: Vec<_> = searches
        .into_iter()
        .map(|search| join(search, 0).json())
        .collect();
    assert_eq!(count().unwrap(), seen);
    reader.execute_batch("COMMIT").unwrap();
    assert_eq!(count().unwrap(), 80);
    assert_eq!(
        reports
            .iter()
            .map(|report| report["evaluated"].as_i64().unwrap())
            .sum::<i64>(),
        80
    );
    assert!(
        reports
            .iter()
            .all(|report| report["best"]["seconds"] == 1.0
                && report["statuses"] == json!({"ok": 20}))
    );
}

#[test]
fn a_network_file_system_gets_a_rollback_journal_and_a_warning() {
    let project = sized();
    let start = |n| {
        spawn(
            project
                .command(&format!("{SEARCH} --set N={n}"))
                .env("TUNE_DB_ON_NETWORK", "1"),
        )
    };
    for search in [1, 2, 3].map(start) {
        assert!(join(search, 0).stderr.contains("network file system"));
    }
    let database = Connection::open(project.path("tune.db")).unwrap();
    let mode: String = database
        .pragma_query_value(None, "journal_mode", |row| row.get(0))
        .unwrap();
    assert_eq!((mode.as_str(), project.stored().len()), ("delete", 60));
}

#[test]
fn merging_can_be_repeated_and_resumed_from() {
    let project = sized();
    for words in [
        "--db a.db --budget 5",
        "--db b.db --budget 8",
        "--db b.db --budget 2 --set N=1",
    ] {
        project.json(&format!("{SEARCH} {words}"));
    }
    let merge = || project.json("merge a.db b.db tune.db");
    let first = project.json("merge a.db b.db");
    assert_eq!(
        json!([first[0]["added"], first[1]["added"], first[1]["known"]]),
        json!([5, 5, 5])
    );
    let everything = || {
        json!([
            project.json("trials"),
            project.json("best"),
            project.json("list")
        ])
    };
    let before = everything();
    assert!(
        merge()
            .as_array()
            .unwrap()
            .iter()
            .all(|file| file["added"] == 0)
    );
    assert_eq!(everything(), before);
    assert_eq!(
        json!([before[1][0]["seconds"], before[1][1]["seconds"]]),
        json!([1.0, 1.0])
    );
    let resumed = project.json(&format!("{SEARCH} --budget 8"));
    assert_eq!(
        json!([resumed["evaluated"], resumed["retimed"]]),
        json!([0, true])
    );
    assert_eq!(everything()[0], before[0]);

    project.json(&format!("{SEARCH} --db a.db --budget 11"));
    let withdrawal = "UPDATE attempts SET status = 'wrong' WHERE config ->> 'x' = 1";
    Connection::open(project.path("b.db"))
        .unwrap()
        .execute(withdrawal, [])
        .unwrap();
    assert_eq!(merge()[0]["added"], 3);
    assert!(
        project
            .json("best")
            .as_array()
            .unwrap()
            .iter()
            .all(|best| best["seconds"] == 2.0)
    );
}

#[test]
fn a_file_that_cannot_be_merged_is_explained_and_nothing_is_written() {
    let project = sized();
    project.json(&format!("{SEARCH} --db good.db"));
    let good = std::fs::read(project.path("good.db")).unwrap();
    let mut newer = good.clone();
    newer[63] = 99;
    for (bytes, sign) in [
        (&good[..good.len() / 2], "damaged"),
        (&newer, "newer tune"),
        (&[b'x'; 4096], "not a tune database"),
    ] {
        std::fs::write(project.path("bad.db"), bytes).unwrap();
        for words in [
            "merge good.db bad.db",
            "merge good.db --db bad.db",
            "--space heat.toml --db bad.db",
        ] {
            let said = finish(&mut project.command(words), 2).stderr;
            assert!(said.contains(sign), "{said}");
            assert_eq!(std::fs::read(project.path("bad.db")).unwrap(), bytes);
        }
    }
    finish(&mut project.command("merge absent.db"), 2);
    assert!(!project.path("tune.db").exists());
}
