//! The store, through its interface and through plain SQL.

use std::fs;
use std::path::PathBuf;

use rusqlite::Connection;
use tempfile::TempDir;
use tune_results::*;

fn scratch() -> (TempDir, PathBuf) {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("tune.db");
    (folder, path)
}

fn begin(store: &Store, compiler: &str) -> RunId {
    let setting = ResultKey {
        file: None,
        name: "it's; --".into(),
        backend: "cpu".into(),
        device: "chip".into(),
        sizes: [("N".into(), 8), ("T".into(), 2)].into(),
        evidence: Evidence::Measured,
        facts: [("compiler".into(), compiler.into())].into(),
    };
    store
        .begin_run(store.enter(&setting).unwrap(), &Run::default())
        .unwrap()
}

fn timed(tile: i64, seconds: f64) -> Attempt {
    Attempt {
        seconds: Some(seconds),
        score: Some(seconds),
        samples: vec![seconds],
        checked: true,
        code: Some(format!("code {tile}")),
        ..Attempt::new([("tile".into(), tile.into())].into(), Status::Ok)
    }
}

fn best(store: &Store) -> Vec<(TrialId, f64)> {
    let rows = store.best(&Filter::default()).unwrap();
    rows.iter()
        .map(|trial| (trial.id, trial.attempt.seconds.unwrap()))
        .collect()
}

fn hold_final(store: &Store, run: RunId, placings: &[(TrialId, f64)]) {
    let placing = |&(trial, seconds)| Placing {
        trial,
        seconds,
        interval: None,
        samples: vec![seconds],
        tied: false,
    };
    let placings = placings.iter().map(placing).collect();
    store
        .record_final(
            run,
            &Final {
                field: "all".into(),
                baseline_seconds: None,
                placings,
            },
        )
        .unwrap();
}

#[test]
fn a_trial_comes_back_as_it_was_stored() {
    let (_folder, path) = scratch();
    let store = Store::open(&path).unwrap();
    let attempt = Attempt {
        interval: Some((0.1, 0.4)),
        metrics: [("joules".into(), 3.5)].into(),
        ..timed(4, 0.1 + 0.2)
    };
    store.record(begin(&store, "gcc"), &attempt).unwrap();
    let reader = Store::open_to_read(&path).unwrap();
    let of_size = |n| {
        reader
            .trials(&Filter {
                sizes: [("N".into(), n)].into(),
                ..Filter::default()
            })
            .unwrap()
    };
    assert_eq!(of_size(8)[0].attempt, attempt);
    assert_eq!(of_size(9), []);
    let query = "SELECT sizes || config || status || evidence FROM best";
    let row: String = Connection::open(&path)
        .unwrap()
        .query_row(query, [], |row| row.get(0))
        .unwrap();
    assert_eq!(row, r#"{"N":8,"T":2}{"tile":4}okmeasured"#);
}

#[test]
fn best_prefers_checked_trials_and_the_latest_toolchain() {
    let (_folder, path) = scratch();
    let store = Store::open(&path).unwrap();
    let old = begin(&store, "gcc 12");
    store
        .record(
            old,
            &Attempt {
                checked: false,
                ..timed(1, 0.5)
            },
        )
        .unwrap();
    let checked = store.record(old, &timed(2, 2.0)).unwrap();
    store
        .record(
            old,
            &Attempt {
                checked: false,
                ..timed(3, 0.1)
            },
        )
        .unwrap();
    assert_eq!(best(&store), [(checked, 2.0)]);
    let newer = store
        .record(begin(&store, "gcc 13"), &timed(2, 3.0))
        .unwrap();
    assert_eq!(best(&store), [(newer, 3.0)]);
    let setting = store.enter(&store.trial(newer).unwrap().setting).unwrap();
    let [neighbour] = store.neighbours(setting).unwrap()[..] else {
        panic!("expected one")
    };
    assert_eq!(store.attempts(neighbour).unwrap().len(), 3);
    let overview = store.overview(&Filter::default()).unwrap();
    assert_eq!(
        overview
            .iter()
            .map(|row| (row.trials, row.stale))
            .collect::<Vec<_>>(),
        [(1, false), (3, true)]
    );
}

#[test]
fn a_final_unseats_a_lucky_trial_but_not_an_absent_one() {
    let (_folder, path) = scratch();
    let store = Store::open(&path).unwrap();
    let run = begin(&store, "gcc");
    let [lucky, steady, slow] =
        [(1, 0.5), (2, 1.0), (3, 4.0)].map(|(tile, s)| store.record(run, &timed(tile, s)).unwrap());
    hold_final(&store, run, &[(steady, 1.1), (lucky, 2.0)]);
    assert_eq!(best(&store), [(steady, 1.1)]);
    hold_final(&store, run, &[(slow, 3.0)]);
    assert_eq!(best(&store), [(steady, 1.1)]);
    store.disqualify(steady, Status::Wrong, "a race").unwrap();
    assert_eq!(best(&store), [(lucky, 2.0)]);
}

#[test]
fn files_that_cannot_serve_are_refused_untouched() {
    let refusal = |spoil: &dyn Fn(&PathBuf)| {
        let (_folder, path) = scratch();
        drop(Store::open(&path).unwrap());
        spoil(&path);
        let before = fs::read(&path).unwrap();
        let error = Store::open(&path).unwrap_err();
        assert_eq!(fs::read(&path).unwrap(), before);
        error
    };
    let sql = |text: &'static str| {
        move |path: &PathBuf| Connection::open(path).unwrap().execute_batch(text).unwrap()
    };
    assert!(matches!(
        refusal(&sql("PRAGMA user_version = 99")),
        Error::Newer { found: 99, .. }
    ));
    assert!(matches!(
        refusal(&sql("PRAGMA application_id = 0")),
        Error::Foreign(_)
    ));
    assert!(matches!(
        refusal(&|path| fs::write(path, "some notes\n".repeat(99)).unwrap()),
        Error::Foreign(_)
    ));
    let truncate = |path: &PathBuf| fs::write(path, &fs::read(path).unwrap()[..10_000]).unwrap();
    assert!(matches!(refusal(&truncate), Error::Damaged { .. }));
}

#[test]
fn writers_that_start_together_lose_nothing() {
    let (_folder, path) = scratch();
    std::thread::scope(|scope| {
        for writer in 0..8 {
            let path = &path;
            scope.spawn(move || {
                let store = Store::open(path).unwrap();
                let run = begin(&store, "gcc");
                for tile in [0, 2 * writer + 1, 2 * writer + 2] {
                    store.record(run, &timed(tile, 1.0)).unwrap();
                }
            });
        }
    });
    assert_eq!(
        Store::open_to_read(&path)
            .unwrap()
            .trials(&Filter::default())
            .unwrap()
            .len(),
        17
    );
}

#[test]
fn a_database_can_be_read_in_a_folder_that_cannot_be_written() {
    use std::os::unix::fs::PermissionsExt;

    let (folder, path) = scratch();
    let store = Store::open(&path).unwrap();
    store.record(begin(&store, "gcc"), &timed(1, 2.0)).unwrap();
    drop(store);
    let allow = |mode| fs::set_permissions(&folder, PermissionsExt::from_mode(mode)).unwrap();
    allow(0o555);
    let read = move || {
        // SAFETY: it has no preconditions. It takes root's rights over files from this thread alone.
        unsafe { libc::setfsuid(65534) };
        Store::open_to_read(&path)?.best(&Filter::default())
    };
    let winners = std::thread::spawn(read).join();
    allow(0o755);
    assert_eq!(winners.unwrap().unwrap().len(), 1);
}
