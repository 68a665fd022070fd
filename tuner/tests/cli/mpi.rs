//! `--ranks`, on real MPI.

use std::os::unix::fs::PermissionsExt;
use std::path::Path;
use std::process::Command;

use crate::faults::{eventually, verdicts};
use crate::{HEAT, Project, entries, finish, has};

pub fn has_mpi() -> bool {
    has("Open MPI", Command::new("mpirun").arg("--version"))
}

/// Lets Open MPI run in a container, and start quickly.
pub fn with_mpi(command: &mut Command) -> &mut Command {
    command.envs([
        ("OMPI_ALLOW_RUN_AS_ROOT", "1"),
        ("OMPI_ALLOW_RUN_AS_ROOT_CONFIRM", "1"),
        ("OMPI_MCA_pml", "ob1"),
        ("OMPI_MCA_btl", "self,vader"),
    ])
}

#[test]
fn a_search_is_measured_and_a_dead_rank_costs_one_trial() {
    if !has_mpi() {
        return;
    }
    let launcher = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/cli/fixtures/killing-mpirun");
    let project = Project::with(&format!(
        "{HEAT}[backend.cpu]\nranks = 2\nflags = '-O1'\nlauncher = [{launcher:?}]\n[params]\noverlap = false\n"
    ));
    let mut search = project.command("--space heat.toml --strategy random --budget 3 --json");
    let report = finish(search.env("NOTES", project.folder.path()), 0).json();
    let best = &report["best"];
    assert_eq!(
        (&best["status"], &best["evidence"]),
        (&"ok".into(), &"measured".into())
    );
    assert!(best["device"].as_str().unwrap().ends_with("2 MPI ranks"));
    assert!(report["baseline_seconds"].as_f64().unwrap() > 0.0);
    assert_eq!(best["config"].get("pad"), None);
    let verdicts = verdicts(&project);
    let failed: Vec<_> = verdicts
        .iter()
        .filter(|verdict| *verdict != "ok: ")
        .collect();
    assert!(
        matches!(failed[..], [only] if only.starts_with("run_failed: the job ended without a result")),
        "{verdicts:?}"
    );
    assert_eq!(report["evaluated"], 3);
    eventually("the scratch folder goes", || entries(&project.scratch) == 0);
}

#[test]
fn an_export_passes_its_self_test_on_uneven_parts() {
    if !has_mpi() {
        return;
    }
    let project = Project::with(&format!(
        "{HEAT}[backend.cpu]\nflags = '-O1'\nhalo = true\n"
    ));
    let words = "export --space heat.toml --set N=50 --ranks 3 --config time_depth=3,overlap=false --out out";
    finish(&mut project.command(words), 0);
    let header = project.read("out/heat.h");
    assert!(
        header.contains("MPI_Comm comm;") && header.contains("int heat_box("),
        "{header}"
    );
    let mut make = Command::new("make");
    let checked = finish(
        with_mpi(project.within(make.args(["-C", "out", "check"]))),
        0,
    );
    assert_eq!(checked.stdout.matches("heat: ok").count(), 3);
}

#[test]
fn ranks_that_cannot_work_are_refused_before_anything_runs() {
    let project = Project::new();
    let refusal = |words: &str| finish(&mut project.command(words), 2).stderr;
    assert!(refusal("--space heat.toml --ranks 0").contains("--ranks"));
    assert!(
        refusal("--space gauss_seidel.toml --ranks 2").contains("several ranks need a [program]")
    );
    if has_mpi() {
        assert!(refusal("--space heat.toml --ranks 97").contains("too many ranks"));
        assert!(refusal("--space atax.toml --ranks 2").contains("halos cannot serve"));
        project.write(
            "heat.toml",
            &format!("{HEAT}[backend.cpu]\nlauncher = 'no-such-launcher'"),
        );
        assert!(refusal("--space heat.toml --ranks 2").contains("cannot find the launcher"));
    }
}

/// A project on two ranks whose launcher is this script. Its arguments are `-n 2`, the program, its data and its orders.
fn launched_by(name: &str, script: &str) -> Project {
    let project = Project::new();
    project.write(name, &format!("#!/bin/sh\n{script}\n"));
    std::fs::set_permissions(project.path(name), PermissionsExt::from_mode(0o755)).unwrap();
    let settings = format!(
        "ranks = 2\nflags = '-O1'\nlauncher = [{:?}]",
        project.path(name)
    );
    project.write("heat.toml", &format!("{HEAT}[backend.cpu]\n{settings}\n"));
    project
}

#[test]
fn a_job_that_cannot_start_or_is_cut_short_blames_no_candidate() {
    for (script, sign) in [
        (
            "echo cannot execute the program; exit 1",
            "did not start the job",
        ),
        (
            "exec mpirun --oversubscribe $1 $2 $3 /not/shared $5",
            "TMPDIR must be a folder that every node shares",
        ),
        (
            "echo tune-job 0 started; echo STEP 1.0 CANCELLED DUE TO PREEMPTION; exit 1",
            "ended from outside",
        ),
    ] {
        if has_mpi() {
            let project = launched_by("launch", script);
            let said = finish(with_mpi(&mut project.command("--space heat.toml")), 1).stderr;
            assert!(said.contains(sign), "{said}");
            let stored = finish(&mut project.command("trials"), 1).stderr;
            assert!(stored.contains("no such result"), "{stored}");
        }
    }
}

#[test]
fn another_version_of_a_named_launcher_or_room_for_halos_gets_results_of_its_own() {
    if !has_mpi() {
        return;
    }
    let script = r#"[ $1 != --version ] || exec printf 'HYDRA build details:\n    Version:  %s\n' $VERSION
        exec mpirun --oversubscribe "$@""#;
    let project = launched_by("mpiexec.hydra", script);
    let space = project.read("heat.toml");
    for (version, halo, evaluated) in [
        ("4.1", false, 1),
        ("4.1", false, 0),
        ("5.0", false, 1),
        ("5.0", true, 1),
    ] {
        project.write("heat.toml", &format!("{space}halo = {halo}\n"));
        let mut search = project.command("--space heat.toml --budget 1 --json");
        let report = finish(with_mpi(search.env("VERSION", version)), 0).json();
        assert_eq!(report["evaluated"], evaluated, "{version}");
    }
}

#[test]
fn the_doctor_tries_the_launcher() {
    if has_mpi() {
        let project = launched_by("launch", "echo it will not run as root >&2; exit 1");
        let mut doctor = project.command("doctor");
        let said = doctor
            .env("MPIEXEC", project.path("launch"))
            .output()
            .unwrap()
            .stdout;
        let said = String::from_utf8_lossy(&said);
        assert!(
            said.contains("starts no ranks: it will not run as root"),
            "{said}"
        );
    }
}

#[test]
fn the_ranks_make_the_answers_for_large_arrays_and_are_held_to_them() {
    if !has_mpi() {
        return;
    }
    // Once the answers are there, it puts a 4 into one cell of the last, if it is told to.
    let script = r#"[ -z "$SPOIL" -o ! -e $4/allowed-1-0 ] ||
            printf '\0\0\200\100' | dd of=$4/answer-0-0 bs=4 seek=$((2000 * 2200 + 7)) conv=notrunc 2>/dev/null
        exec mpirun --oversubscribe --bind-to none "$@""#;
    let space = "name = 'heat'\n[sizes]\nN = 2200\n[arrays]\nu = 'f32[N, N]'\n[program]\nsteps = 4\n\
        code = 'u[t, i, j] = 0.3 * (u[t-1, i-1, j] + u[t-1, i+1, j] + u[t-1, i, j+1])'\n";
    for (spoil, status, verdict) in [("", 0, "ok"), ("yes", 1, "1 cells are wrong; u[2000, 7]")] {
        let project = launched_by("launch", script);
        project.write("heat.toml", &project.read("heat.toml").replace(HEAT, space));
        let mut search = project.command("--space heat.toml --budget 1");
        finish(with_mpi(search.env("SPOIL", spoil)), status);
        let found = verdicts(&project);
        assert!(found[0].contains(verdict), "{found:?}");
    }
}
