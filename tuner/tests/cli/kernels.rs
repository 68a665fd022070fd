//! `tune run` and `tune export`.

use std::fs;
use std::process::Command;

use crate::{HEAT, Project, finish};

#[test]
fn two_runs_continue_each_other_through_npy_files() {
    let project = Project::with(
        "[sizes]\nN = 50\nT = 6\n[arrays]\nu = 'i32[N]'\n[program]\nsteps = 'T'\ncode = 'u[t, i] = (u[t-1, i-1] + t) % 97'",
    );
    let run = |words: &str| project.json(&format!("run --space heat.toml --config {{}} {words}"));
    assert!(run("--output u=half.npy")["seconds"].as_f64() > Some(0.0));
    run("--input u=half.npy --output u=both.npy --first-step 6");
    run("--set T=12 --output u=whole.npy");
    let [half, both, whole] =
        ["half.npy", "both.npy", "whole.npy"].map(|name| fs::read(project.path(name)).unwrap());
    assert!(both == whole && half != whole);
    let words =
        "run --space heat.toml --config {} --set N=51 --input u=half.npy --output u=never.npy";
    assert!(finish(&mut project.command(words), 2).stderr.contains("51"));
    assert!(!project.path("never.npy").exists() && !project.path("tune.db").exists());
}

#[test]
fn an_export_builds_alone_and_its_test_can_fail() {
    let project = Project::with(&format!(
        "{HEAT}\n[backend.cpu]\nflags = ['-DNOTE=\"a b; $(touch made) #\"']"
    ));
    let export = "export --space heat.toml --config time_depth=3 --out kernel";
    project.json(export);
    let make = |status| {
        finish(
            Command::new("make")
                .arg("check")
                .current_dir(project.path("kernel")),
            status,
        )
    };
    assert!(make(0).stdout.contains("heat: ok"));
    assert!(project.path("kernel/libheat.so").exists() && !project.path("kernel/made").exists());
    assert!(
        fs::read_to_string(project.path("kernel/heat.c"))
            .unwrap()
            .contains("\"time_depth\":3")
    );

    fs::remove_file(project.path("kernel/libheat.so")).unwrap();
    fs::write(
        project.path("kernel/heat.c"),
        format!(
            "#define skipped_tile\n{}",
            include_str!("fixtures/planted.c")
        ),
    )
    .unwrap();
    assert!(make(2).stderr.contains("cells of u are wrong"));
    project.json(&format!("{export} --force"));
}

#[test]
fn an_export_spares_the_files_of_others() {
    let project = Project::new();
    fs::write(project.path("Makefile"), "mine").unwrap();
    assert!(
        finish(
            &mut project.command("export --space heat.toml --config {} --out ."),
            2
        )
        .stderr
        .contains("--force")
    );
    assert_eq!(
        fs::read_to_string(project.path("Makefile")).unwrap(),
        "mine"
    );
    assert!(!project.path("heat.c").exists());
}
