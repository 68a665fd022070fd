//! Several workers: here, behind a launcher, and on a real Slurm of two nodes.

use std::collections::BTreeSet;
use std::process::Command;

use serde_json::json;

use crate::faults::eventually;
use crate::mpi::{has_mpi, with_mpi};
use crate::overnight::{METRIC, SEARCH, is_equipped, join, signal, spawn};
use crate::own_commands::scripted;
use crate::{HEAT, Project, finish};

/// Logs where each run is. The first run of `x = 9` names its job and its supervisor, and then hangs.
fn logging() -> Project {
    let script = r#"echo "$SLURMD_NODENAME$SIDE $1" >> "$HERE/log"
        [ $1 = 9 ] && mkdir "$HERE/once" && echo $SLURM_JOB_ID $(cut -d' ' -f4 /proc/$PPID/stat) > "$HERE/hung" && sleep 600
        [ $1 = 5 ] && kill -s ABRT $PPID
        sleep 0.1; echo took $((99 + $1))"#;
    scripted(
        script,
        &format!("{METRIC}\nexclusive = false"),
        "'range(1, 99)'",
    )
}

fn places(lines: &[&str]) -> BTreeSet<String> {
    lines
        .iter()
        .map(|line| line.split(' ').next().unwrap().to_owned())
        .collect()
}

#[test]
fn local_workers_run_at_once_where_trials_allow() {
    // No run ends until six are under way.
    let script = r#"echo >> "$HERE/log"; until [ $(wc -l < "$HERE/log") -ge 6 ]; do sleep 0.05; done; echo took $1"#;
    let project = scripted(
        script,
        &format!("{METRIC}\nexclusive = false"),
        "'range(1, 99)'",
    );
    let report = project.json(&format!("{SEARCH} --jobs 6 --budget 20 --timeout 60s"));
    assert_eq!(report["statuses"], json!({"ok": 20}));
}

#[test]
fn a_lost_supervisor_is_replaced_and_only_a_crash_is_blamed() {
    let project = logging();
    let search = spawn(project.command(SEARCH).args([
        "--launcher",
        "env SIDE=a",
        "--launcher",
        "env SIDE=b",
        "--budget",
        "20",
        "--json",
    ]));
    signal(project.wait_for("hung").parse().unwrap(), libc::SIGKILL);
    let finished = join(search, 0);
    assert_eq!(
        finished.json()["statuses"],
        json!({"ok": 19, "run_failed": 1})
    );
    assert_eq!(finished.stderr.matches("a worker was lost").count(), 1);
    let log = project.read("log");
    let lines: Vec<_> = log.lines().collect();
    assert_eq!(
        (
            places(&lines).len(),
            places(&lines[lines.len() - 10..]).len()
        ),
        (2, 1)
    );
    project.assert_nothing_runs();
}

#[test]
fn unlike_machines_are_not_ranked_together() {
    let project = Project::new();
    let words = [
        "--launcher",
        "env",
        "--launcher",
        "env 'CC=cc -DOTHER'",
        "--budget",
        "4",
    ];
    let said = finish(project.command("--space heat.toml").args(words), 0).stderr;
    assert!(
        said.contains("differs from the first worker's: compiler"),
        "{said}"
    );
    assert_eq!(project.json("list").as_array().unwrap().len(), 1);
}

#[test]
fn a_launcher_that_cannot_work_is_explained() {
    let project = logging();
    for (words, status, sign) in [
        (
            "--launcher no-such-launcher",
            2,
            "cannot start `no-such-launcher`",
        ),
        ("--launcher env --remote-tune /no/tune", 1, "/no/tune"),
        ("--partition gpu", 2, "need --executor slurm"),
    ] {
        let said = finish(&mut project.command(&format!("{SEARCH} {words}")), status).stderr;
        assert!(said.contains(sign), "{said}");
    }
    assert!(!project.path("tune.db").exists());
}

#[test]
fn a_worker_of_another_build_is_refused_at_once() {
    for (reply, sign) in [
        (
            concat!("{\"Done\":\"", env!("CARGO_PKG_VERSION"), "\"}"),
            "install the same build",
        ),
        ("{\"Finished\":1}", "are they of the same build?"),
    ] {
        let project = logging();
        project.write(
            "other",
            &format!("echo Welcome; read order; echo '{reply}'; read order"),
        );
        let mut search = project.command(SEARCH);
        let said = search
            .args(["--launcher", "sh other"])
            .output()
            .unwrap()
            .stderr;
        let said = String::from_utf8_lossy(&said);
        assert!(said.contains(sign), "{said}");
    }
}

fn slurm(program: &str, arguments: &[&str]) -> String {
    finish(Command::new(program).args(arguments), 0).stdout
}

/// It runs itself again inside the cluster, whose script sets `IN_NS`.
#[test]
fn slurm_workers_are_replaced_and_leave_no_job() {
    if std::env::var_os("IN_NS").is_none() {
        if is_equipped(&["srun", "slurmctld", "slurmd", "munged", "ip"]) {
            let mut command = Command::new(concat!(
                env!("CARGO_MANIFEST_DIR"),
                "/../scripts/slurm/with-slurm.sh"
            ));
            command.arg(std::env::current_exe().unwrap()).args([
                "--exact",
                "cluster::slurm_workers_are_replaced_and_leave_no_job",
            ]);
            let folder = tempfile::tempdir().unwrap();
            std::fs::set_permissions(&folder, std::os::unix::fs::PermissionsExt::from_mode(0o755))
                .unwrap();
            assert!(
                finish(command.env("TMPDIR", folder.path()), 0)
                    .stdout
                    .contains("1 passed")
            );
        }
        return;
    }
    let no_job_is_left = || eventually("no job is left", || slurm("squeue", &["-h"]).is_empty());
    let words =
        format!("{SEARCH} --executor slurm --partition p --time-limit 10m --budget 60 --json");
    let project = logging();
    let search = spawn(project.command(&words).args(["--jobs", "2"]));
    let hung = project.wait_for("hung");
    eventually("both jobs run", || {
        slurm("squeue", &["-h", "-o", "%T %P %l"]) == "RUNNING p 10:00\n".repeat(2)
    });
    eventually("both nodes work", || {
        ["n1", "n2"]
            .iter()
            .all(|node| project.read("log").contains(node))
    });
    slurm("scancel", &[hung.split(' ').next().unwrap()]);
    let finished = join(search, 0);
    assert_eq!(
        finished.json()["statuses"],
        json!({"ok": 59, "run_failed": 1})
    );
    assert_eq!(finished.stderr.matches("a worker was lost").count(), 1);
    let log = project.read("log");
    assert_eq!(places(&Vec::from_iter(log.lines().rev().take(10))).len(), 1);
    no_job_is_left();

    // The ranks need the job's tasks, on both nodes, while the worker is there too.
    if has_mpi() {
        let project = Project::with(&format!("{HEAT}[backend.cpu]\nflags = '-O1'\n"));
        let mut search = project.command(
            "--space heat.toml --executor slurm --ranks 3 --budget 1 --timeout 20s --json",
        );
        let report = finish(
            with_mpi(&mut search)
                .env("OMPI_MCA_btl", "self,tcp")
                .env("OMPI_MCA_btl_tcp_if_include", "lo"),
            0,
        )
        .json();
        assert_eq!(report["statuses"], json!({"ok": 1}));
        no_job_is_left();
    }

    // With a third job waiting in the queue.
    for number in [libc::SIGTERM, libc::SIGKILL] {
        let project = logging();
        let mut search = spawn(project.command(&words).args(["--jobs", "3"]));
        project.wait_for("hung");
        signal(search.id(), number);
        search.wait().unwrap();
        no_job_is_left();
        project.assert_nothing_runs();
    }
    let refused = finish(
        &mut project.command(&format!("{SEARCH} --executor slurm --partition nowhere")),
        1,
    );
    assert!(
        refused.stderr.contains("nvalid partition"),
        "{}",
        refused.stderr
    );
}
