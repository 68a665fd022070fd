//! `--ranks`, on real MPI.

use std::path::Path;
use std::process::Command;

use crate::faults::{eventually, verdicts};
use crate::{HEAT, Project, entries, finish, has};

fn has_mpi() -> bool {
    has("Open MPI", Command::new("mpirun").arg("--version"))
}

/// Lets Open MPI run in a container, and start quickly.
fn with_mpi(command: &mut Command) -> &mut Command {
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
    let project = Project::with(&format!("{HEAT}[backend.cpu]\nflags = '-O1'\n"));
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
