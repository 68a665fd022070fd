//! Whatever may happen in the night, on one machine.

use std::io::{BufRead, BufReader};
use std::process::{Child, Command, Stdio};
use std::time::Duration;

use rand::{RngExt, SeedableRng};
use serde_json::{Value, json};

use crate::faults::eventually;
use crate::own_commands::scripted;
use crate::{Finished, Project, entries, finish};

pub const METRIC: &str = "metric = 'took (.*)'\nenv = { HERE = '{dir}' }";
pub const SEARCH: &str = "--space heat.toml --strategy exhaustive";

/// Signals reach it as in a terminal, even if the tests run under `nohup`.
pub fn spawn(command: &mut Command) -> Child {
    let heed_signals = || {
        for number in [libc::SIGHUP, libc::SIGINT] {
            // SAFETY: no pointers are involved.
            unsafe { libc::signal(number, libc::SIG_DFL) };
        }
        Ok(())
    };
    // SAFETY: `signal` may be called between `fork` and `exec`.
    unsafe { std::os::unix::process::CommandExt::pre_exec(command, heed_signals) };
    command
        .stdout(Stdio::piped())
        .stderr(Stdio::piped())
        .spawn()
        .unwrap()
}

pub fn join(child: Child, status: i32) -> Finished {
    Finished::of(child.wait_with_output().unwrap(), status)
}

/// For a process that the test started, itself or through `tune`.
pub fn signal(process: u32, signal: i32) {
    // SAFETY: no pointers are involved.
    assert_eq!(unsafe { libc::kill(process as i32, signal) }, 0);
}

impl Project {
    /// Every process that it starts, however indirectly, has its temporary folder's name.
    pub fn assert_nothing_runs(&self) {
        let mark = self.scratch.path().to_str().unwrap();
        let is_ours = |process: std::fs::DirEntry| {
            std::fs::read(process.path().join("environ"))
                .is_ok_and(|text| String::from_utf8_lossy(&text).contains(mark))
        };
        eventually("every process ends", || {
            !std::fs::read_dir("/proc").unwrap().flatten().any(is_ours)
        });
        eventually("the scratch folders go", || entries(&self.scratch) == 0);
    }

    pub fn wait_for(&self, file: &str) -> String {
        let read = || std::fs::read_to_string(self.path(file)).unwrap_or_default();
        eventually(file, || read().ends_with('\n'));
        read().trim().to_owned()
    }

    pub fn stored(&self) -> Vec<Value> {
        serde_json::from_value(self.json("trials")).unwrap()
    }
}

#[test]
fn a_hang_a_crash_a_hog_a_flood_and_a_daemon_cost_one_trial_each() {
    let script = r#"
        [ -f "$HERE/daemon" ] && kill -0 "$(cat "$HERE/daemon")" && echo > "$HERE/survived"
        case $1 in
        hang) trap '' TERM; sleep 600 ;;
        crash) kill -s SEGV $$ ;;
        hog) { head -c 400000000 /dev/zero; sleep 600; } | tail -c 400000000 ;;
        flood) yes | head -c 50000000; exit 1 ;;
        daemon) setsid sleep 600 >/dev/null 2>&1 & echo $! > "$HERE/daemon"; sleep 0.1 ;;
        esac
        echo took 1"#;
    let project = scripted(
        script,
        METRIC,
        "['fine', 'hang', 'crash', 'hog', 'flood', 'daemon', 'last']",
    );
    project.json(&format!("{SEARCH} --timeout 4s --memory 100MB"));
    let statuses: Vec<_> = project
        .stored()
        .iter()
        .map(|trial| trial["status"].clone())
        .collect();
    assert_eq!(
        statuses,
        [
            "ok",
            "timeout",
            "run_failed",
            "infeasible",
            "run_failed",
            "ok",
            "ok"
        ]
    );
    assert!(project.path("tune.db").metadata().unwrap().len() < 1 << 20);
    assert!(!project.path("survived").exists());
    project.assert_nothing_runs();
}

#[test]
fn each_signal_stops_a_hung_trial_and_prints_the_best_so_far() {
    for number in [libc::SIGINT, libc::SIGTERM, libc::SIGHUP] {
        let project = scripted(
            r#"[ $1 = 3 ] && echo > "$HERE/hung" && sleep 600; echo took $1"#,
            METRIC,
            "[2, 1, 3]",
        );
        let search = spawn(&mut project.command(SEARCH));
        project.wait_for("hung");
        signal(search.id(), number);
        let summary = join(search, 130).stdout;
        assert!(
            summary.contains("x=1") && summary.contains("provisional"),
            "{summary}"
        );
        assert_eq!(project.stored().len(), 2);
        project.assert_nothing_runs();
    }
}

/// `scripts/soak` sets `TUNE_TEST_KILLS` to 200.
#[test]
fn kills_at_random_moments_lose_nothing_and_leave_nothing() {
    let number = |name, default| std::env::var(name).map_or(default, |text| text.parse().unwrap());
    let mut random = rand_chacha::ChaCha8Rng::seed_from_u64(number("TUNE_TEST_SEED", 0));
    let script = "setsid sleep 600 >/dev/null 2>&1 & sleep 600 & echo took $1";
    let project = scripted(
        script,
        &format!("build = ['true']\n{METRIC}"),
        "'range(1, 1000)'",
    );
    let (mut reported, mut stored) = (Vec::new(), Vec::new());
    for kill in 0..number("TUNE_TEST_KILLS", 12) {
        let workers = ["", "--jobs 3", "--launcher env --jobs 2"][kill as usize % 3];
        // A small budget brings the final within reach, and a new database its creation.
        if kill % 10 == 0 {
            for file in ["tune.db", "tune.db-wal", "tune.db-shm"] {
                let _ = std::fs::remove_file(project.path(file));
            }
            (reported, stored) = (Vec::new(), Vec::new());
        }
        let words = format!(
            "--space heat.toml --strategy random --budget {} {workers}",
            stored.len() + 12
        );
        let mut search = spawn(&mut project.command(&words));
        let mut lines = BufReader::new(search.stderr.take().unwrap())
            .lines()
            .map(Result::unwrap);
        let mut said: Vec<_> = lines.by_ref().take(random.random_range(0..14)).collect();
        std::thread::sleep(Duration::from_micros(random.random_range(0..30_000)));
        search.kill().unwrap();
        search.wait().unwrap();
        said.extend(lines);
        project.assert_nothing_runs();

        reported.extend(
            said.iter()
                .filter_map(|line| line.split_once(") x=")?.1.parse::<i64>().ok()),
        );
        let database = rusqlite::Connection::open(project.path("tune.db")).unwrap();
        let integrity: String = database
            .query_row("PRAGMA integrity_check", [], |row| row.get(0))
            .unwrap();
        assert_eq!(integrity, "ok");
        if let Ok(mut query) =
            database.prepare("SELECT iif(status = 'ok', config ->> 'x', log) FROM trials")
        {
            stored = query
                .query_map([], |row| row.get::<_, i64>(0))
                .unwrap()
                .map(Result::unwrap)
                .collect();
        }
        assert!(
            reported.iter().all(|x| stored.contains(x)),
            "{reported:?} {stored:?}"
        );
    }
    let report = project.json(&format!(
        "--space heat.toml --strategy random --budget {}",
        stored.len() + 3
    ));
    assert!(!reported.is_empty());
    assert_eq!(
        json!([report["evaluated"], report["reused"], report["retimed"]]),
        json!([3, stored.len(), true])
    );
}

#[test]
fn a_worker_that_someone_kills_is_not_the_fault_of_its_candidate() {
    let script = r#"[ $1 = 2 ] && [ ! -f "$HERE/worker" ] && echo $PPID > "$HERE/worker" && sleep 600; echo took $1"#;
    let project = scripted(script, METRIC, "[1, 2, 3]");
    let search = spawn(project.command(SEARCH).arg("--json"));
    signal(project.wait_for("worker").parse().unwrap(), libc::SIGKILL);
    assert_eq!(join(search, 0).json()["statuses"], json!({"ok": 3}));
}

#[test]
fn no_timing_overlaps_a_timing_or_a_build_of_another_tune() {
    let script = r#"echo "+$2" >> "$HERE/log"; sleep 0.02; echo "-$2" >> "$HERE/log"; echo took 1"#;
    let project = scripted(
        script,
        &format!("build = ['sh', '{{dir}}/run.sh', '{{x}}', 'build']\n{METRIC}"),
        "'range(6)'",
    );
    let searches = ["a.db", "b.db", "c.db --jobs 2"]
        .map(|rest| spawn(&mut project.command(&format!("{SEARCH} --db {rest}"))));
    searches
        .into_iter()
        .for_each(|search| drop(join(search, 0)));
    let (log, mut running) = (project.read("log"), 0);
    for line in log.lines() {
        let step = match line {
            "+" => 100,
            "-" => -100,
            "+build" => 1,
            _ => -1,
        };
        running += step;
        assert!(running <= 100, "{log}");
    }
    assert!(log.matches("+\n").count() >= 18);
}

#[test]
fn waiting_for_a_turn_is_no_timeout_and_a_killed_holder_lets_go() {
    let project = scripted(
        r#"[ -n "$HOLD" ] && echo > "$HERE/held" && sleep 600; echo took 1"#,
        METRIC,
        "[1]",
    );
    let mut holder = spawn(
        project
            .command(SEARCH)
            .args(["--db", "other.db"])
            .env("HOLD", "1"),
    );
    project.wait_for("held");
    let mut waiter = spawn(project.command(SEARCH).args(["--timeout", "1s", "--json"]));
    std::thread::sleep(Duration::from_secs(2));
    assert_eq!(waiter.try_wait().unwrap(), None);
    holder.kill().unwrap();
    holder.wait().unwrap();
    let waited = join(waiter, 0);
    assert_eq!(waited.json()["statuses"], json!({"ok": 1}));
    assert!(waited.stderr.contains("taking turns"));
}

#[test]
fn a_candidate_may_itself_run_tune() {
    let script = format!(
        r#"'{}' run --space "$HERE/inner.toml" --config x=1 && echo took 1"#,
        env!("CARGO_BIN_EXE_tune")
    );
    let project = scripted(&script, METRIC, "[1]");
    project.write(
        "inner.toml",
        "[command]\nrun = ['true', '{x}']\n[params]\nx = [1]",
    );
    assert_eq!(
        project.json(&format!("{SEARCH} --timeout 20s"))["best"]["status"],
        "ok"
    );
}

#[test]
fn builds_do_not_pile_up() {
    let script =
        r#"head -c 1000000 /dev/zero > product; du -sk "$TMPDIR" >> "$HERE/sizes"; echo took $1"#;
    let project = scripted(script, METRIC, "'range(1, 100)'");
    finish(project.command(SEARCH).args(["--jobs", "1"]), 0);
    let cores = std::thread::available_parallelism().unwrap().get();
    let kibibytes = |line: &str| {
        line.split_whitespace()
            .next()
            .unwrap()
            .parse::<usize>()
            .unwrap()
    };
    assert!(project.read("sizes").lines().map(kibibytes).max().unwrap() < 1100 * cores.max(17));
}

#[test]
fn a_changed_build_tool_is_noticed_during_the_search_and_named_after_it() {
    let project = scripted(
        r#"[ $1 = 2 ] && echo >> "$HERE/bin/stub-cc"; echo took $1"#,
        &format!("build = ['stub-cc']\n{METRIC}"),
        "[1, 2]",
    );
    std::fs::create_dir(project.path("bin")).unwrap();
    std::fs::copy("/bin/true", project.path("bin/stub-cc")).unwrap();
    let path = format!(
        "{}:{}",
        project.path("bin").display(),
        std::env::var("PATH").unwrap()
    );
    let first = finish(project.command(SEARCH).env("PATH", &path), 1).stderr;
    assert!(
        first.contains("changed during the search: build tools"),
        "{first}"
    );
    let second = finish(
        project
            .command(SEARCH)
            .args(["--budget", "1"])
            .env("PATH", &path),
        0,
    )
    .stderr;
    assert!(
        second.contains("2 stored trials, stale since this changed: build tools"),
        "{second}"
    );
}

#[test]
fn a_streak_shows_its_message_and_can_be_retried() {
    let project = scripted(
        r#"[ -f "$HERE/licence" ] || { echo no licence; exit 1; }; echo took $1"#,
        METRIC,
        "'range(1, 30)'",
    );
    let failed = finish(&mut project.command(SEARCH), 1).stderr;
    assert!(
        failed.contains("stopped early") && failed.contains("no licence"),
        "{failed}"
    );
    project.write("licence", "");
    assert_eq!(
        project.json(&format!("{SEARCH} --retry-failed"))["statuses"],
        json!({"ok": 29})
    );
}

/// Whether a test that needs root and some programs can run. In CI it has to.
pub fn is_equipped(programs: &[&str]) -> bool {
    let works =
        |command: &mut Command| command.output().is_ok_and(|output| output.status.success());
    let equipped = works(Command::new("unshare").args(["--mount", "--net", "true"]))
        && programs
            .iter()
            .all(|program| works(Command::new("sh").args(["-c", "command -v \"$0\"", program])));
    assert!(
        equipped || std::env::var_os("CI").is_none(),
        "this needs root and {programs:?}"
    );
    if !equipped {
        eprintln!("skipped, for want of root or of {programs:?}");
    }
    equipped
}

#[test]
fn a_full_disk_stops_the_search_resumably() {
    if !is_equipped(&["mount"]) {
        return;
    }
    // Once the scratch folder's disk fills, and once the database's.
    for (variable, value, complaint) in [
        ("TMPDIR", "small", "make room, or set TMPDIR"),
        ("TUNE_DB", "small/tune.db", "is full"),
    ] {
        let script = r#"[ $1 = 4 ] && mkdir "$HERE/once" && cat /dev/zero > "$HERE/small/filler"
            head -c 99999 /dev/zero > product && echo took $1"#;
        let project = scripted(script, METRIC, "'range(1, 9)'");
        let steps = format!(
            r#"mkdir small && mount -t tmpfs -o size=16m none small && export {variable}="$PWD/{value}" &&
            ! "$0" {SEARCH} && rm small/filler && "$0" {SEARCH} --json"#
        );
        let mut command = Command::new("unshare");
        command.args(["--mount", "sh", "-c", &steps, env!("CARGO_BIN_EXE_tune")]);
        let finished = finish(project.within(&mut command), 0);
        assert!(finished.stderr.contains(complaint), "{}", finished.stderr);
        let report = finished.json();
        assert_eq!(
            json!([report["reused"], report["statuses"]]),
            json!([3, {"ok": 8}])
        );
    }
}
