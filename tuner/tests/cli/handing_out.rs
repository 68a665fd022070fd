//! What `best` and `export` hand out, and what they refuse.

use serde_json::json;

use crate::verdicts::kernel;
use crate::{HEAT, Project, finish};

/// `V = 0` is exact and slow, and `V = 1` is 1% off and quick.
fn approximation(reference: &str) -> Project {
    let source = "void k(float *y) { for (volatile int i = 0; i < 50000 * !V; i++); for (int i = 0; i < 64; i++) y[i] = 1 + V / 100.0; }";
    kernel(
        "k.c",
        source,
        "y:f32[64]",
        &format!("outputs = 'y'\n{reference}\n[params]\nV = [0, 1]"),
    )
}

const REFERENCE: &str = "reference.code = 'y[i] = 1'";

#[test]
fn a_configuration_that_a_later_check_failed_is_refused() {
    let project = approximation("");
    assert_eq!(project.json("--space heat.toml")["best"]["config"]["V"], 1);
    let checked = approximation(REFERENCE).read("heat.toml");
    project.write("heat.toml", &checked.replace("V = [0, 1]", "V = 1"));
    finish(&mut project.command("--space heat.toml"), 1);
    assert_eq!(project.json("best")[0]["config"]["V"], 0);
    assert_eq!(project.json("export heat --out a")["config"]["V"], 0);
    assert_eq!(
        project.json("export heat --lookup --out b")["winners"][0]["config"]["V"],
        0
    );
    let view = rusqlite::Connection::open(project.path("tune.db")).unwrap();
    assert_eq!(
        view.query_row("SELECT config ->> 'V' FROM best", [], |row| row.get(0)),
        Ok(0)
    );
    for words in [
        "export --space heat.toml --out c",
        "export heat --config V=1 --out c",
    ] {
        assert!(
            finish(&mut project.command(words), 1)
                .stderr
                .contains("known to be wrong")
        );
    }
    // A mended source is another kernel.
    project.write("k.c", &project.read("k.c").replace("100.0", "1e30"));
    project.json("export --space heat.toml --config V=1 --out c");
}

#[test]
fn a_result_under_a_tolerance_is_given_only_to_those_who_ask() {
    let project = approximation(REFERENCE);
    assert!(
        project
            .shell("tune --space heat.toml --tolerance 0.1")
            .contains("--tolerance 1e-1 --out")
    );
    assert!(
        project
            .shell("tune best")
            .contains("under --tolerance 1e-1")
    );
    for words in [
        "export heat --out k",
        "export --space heat.toml --out k",
        "export heat --lookup --out k",
    ] {
        assert!(
            finish(&mut project.command(words), 1)
                .stderr
                .contains("only under --tolerance")
        );
    }
    project.json("--space heat.toml");
    project.json("--space heat.toml --tolerance 0.1");
    for (flag, winner) in [("", 0), ("--tolerance 0.1", 1)] {
        assert_eq!(
            project.json(&format!("best {flag}"))[0]["config"]["V"],
            winner
        );
        for source in ["heat", "--space heat.toml"] {
            assert_eq!(
                project.json(&format!("export {source} {flag} --out k"))["config"]["V"],
                winner
            );
        }
    }
}

#[test]
fn namesakes_stay_apart_and_an_edit_takes_its_files_place() {
    let project = Project::new();
    let tune = |folder: &str, weight: &str| {
        project.write(&format!("{folder}/heat.toml"), &HEAT.replace("0.2", weight));
        project.json(&format!("--space {folder}/heat.toml --budget 1"))["best"]["id"].clone()
    };
    let ids = |words: &str| {
        json!(Vec::from_iter(
            project
                .json(words)
                .as_array()
                .unwrap()
                .iter()
                .map(|row| row["id"].clone())
        ))
    };
    let (a, b) = (tune("a", "0.2"), tune("b", "0.1"));
    for query in ["best", "trials", "compare", "best --nearest --set N=100"] {
        assert_eq!(
            ids(&format!("{query} --space a/heat.toml")),
            json!([a]),
            "{query}"
        );
    }
    assert!(project.shell("tune best").contains("heat (b/heat.toml)"));
    assert!(
        finish(&mut project.command("export heat --out k"), 2)
            .stderr
            .contains("from a/heat.toml")
    );
    let edited = tune("a", "0.15");
    assert_eq!(ids("best"), json!([b, edited]));
    // Other words for the same program give the same code.
    project.write("b/heat.toml", &HEAT.replace("0.2", "(1 / 10)"));
    assert_eq!(
        project.json("--space b/heat.toml --budget 1")["evaluated"],
        0
    );
}

#[test]
fn a_file_that_a_build_or_a_command_read_is_in_the_key() {
    let part = |value| format!("float part(void) {{ return {value}; }}");
    let body = "void k(float *y) { for (int i = 0; i < 64; i++) y[i] = part(); }";
    for (top, flags, file) in [
        (
            "#define S(x) #x\n#define PART(x) S(more/x.tpp)\n#include PART(part)",
            "[]",
            "more/part.tpp",
        ),
        ("float part(void);", "['{dir}/part.c']", "part.c"),
    ] {
        let more = format!("outputs = 'y'\nflags = {flags}\n{REFERENCE}\n[params]\nV = 0");
        let project = kernel("k.c", &format!("{top}\n{body}"), "y:f32[64]", &more);
        project.write(file, &part(1));
        project.json("--space heat.toml");
        project.write(file, &part(2));
        assert!(
            finish(&mut project.command("--space heat.toml"), 1)
                .stderr
                .contains(&format!("changed: {file}"))
        );
        project.write(file, &part(1));
        assert_eq!(project.json("--space heat.toml")["evaluated"], 0);
    }
    let project = Project::with(
        "[command]\nbuild = [['sh', '{dir}/build.sh', '{dir}']]\nrun = ['./a.out', '--log={dir}/log']\n\
         metric = 'took (.*)'\nrepeats = 1\n[params]\nx = [1]",
    );
    project.write("build.sh", "cc -MMD \"$1/main.c\"; date >> \"$1/log\"");
    project.write(
        "main.c",
        "#include <stdio.h>\n#include \"time.inc\"\nint main(void) { puts(\"took \" TIME); }",
    );
    project.write("log", "");
    for (time, evaluated) in [(1, 1), (1, 0), (2, 1)] {
        project.write("time.inc", &format!("#define TIME \"{time}\""));
        let report = project.json("--space heat.toml");
        assert_eq!(
            json!([report["evaluated"], report["best"]["seconds"]]),
            json!([evaluated, f64::from(time)])
        );
    }
}

#[test]
fn looking_starts_nothing_that_a_file_names() {
    let project = Project::new();
    project.shell("printf '#!/bin/sh\\ntouch \"%s/ran\"; exec cc \"$@\"' \"$PWD\" > vitis-run; chmod +x vitis-run");
    let trap = project.path("vitis-run").display().to_string();
    for (table, flags) in [
        (format!("[backend.cpu]\ncompiler = '{trap}'"), ""),
        (format!("[backend.cpu]\nflags = ['-wrapper', '{trap}']"), ""),
        (
            format!("[backend.cpu]\nmpi_compiler = '{trap}'\nlauncher = ['{trap}']"),
            "--ranks 2",
        ),
        (
            format!("[backend.cpu]\ncompiler = '{trap}'"),
            "--backend sunway --emulate",
        ),
        (
            format!("[backend.cuda]\ncompiler = '{trap}'"),
            "--backend cuda --arch sm_80",
        ),
        (
            format!("[backend.hls]\ncompiler = '{trap}'"),
            "--backend hls",
        ),
    ] {
        project.write("trap.toml", &format!("{HEAT}\n{table}"));
        project.json(&format!("space --space trap.toml {flags}"));
        project.json(&format!("export --space trap.toml {flags} --out k --force"));
        assert!(!project.path("ran").exists(), "{table}");
    }
    project.write(
        "trap.toml",
        &format!("{HEAT}\n[backend.cpu]\ncompiler = '{trap}'"),
    );
    project.shell(
        "tune --space trap.toml --budget 1; rm ran
         tune best --nearest --set N=50; tune report; tune export heat --dynamic N --out a; tune export heat --bundle --out b
         test -z \"$(tune export --space trap.toml --out c 2>&1 >/dev/null)\"; test ! -e ran",
    );
}

#[test]
fn a_problem_beyond_the_memory_cap_is_refused_at_once() {
    let project = Project::new();
    let refusal = finish(
        &mut project.command("--space heat.toml --set N=8000 --memory 200MiB"),
        2,
    )
    .stderr;
    assert!(refusal.contains("200.0 MiB is available"), "{refusal}");
}
