//! Several problems in one invocation.

use serde_json::{Value, json};

use crate::{Project, finish};

fn space(name: &str, script: &str, values: &str) -> String {
    format!(
        "name = '{name}'\n[command]\nrun = ['sh', '-c', '{script}']\nmetric = 'took (.*)'\nrepeats = 1\n[params]\nx = '{values}'\n"
    )
}

fn column(document: &Value, pointer: &str) -> Value {
    document["problems"]
        .as_array()
        .unwrap()
        .iter()
        .map(|problem| problem.pointer(pointer).cloned())
        .collect()
}

#[test]
fn every_combination_is_tuned_and_a_broken_one_stops_no_other() {
    let project = Project::new();
    project.write(
        "a.toml",
        &(space("a", "echo took $(({N} + {x}))", "range(1, 4)") + "[sizes]\nN = 1"),
    );
    project.write("b.toml", &space("b", "echo took {x}", "range(5, 8)"));
    project.write("typo.toml", "[comand]");
    project.write(
        "failing.toml",
        &space("failing", "echo no luck {x}; exit 1", "range(3)"),
    );
    let words =
        "--space typo.toml --space a.toml --space failing.toml --space b.toml --set N=10,max(20,3)";
    let document = finish(project.command(words).arg("--json"), 1).json();
    assert_eq!(
        column(&document, "/best/seconds"),
        json!([null, null, 11.0, 21.0, null, 5.0])
    );
    assert_eq!(document["evaluated"], 12);
    let table = finish(&mut project.command(words), 1);
    for sign in ["a.toml N=10", "x=5", "no luck", "typo.toml:1"] {
        assert!(table.stdout.contains(sign), "{}", table.stdout);
    }
    assert!(table.stderr.contains("3 of the 6 problems failed"));
    assert_eq!(
        project.json("--space a.toml --space b.toml --set N=10")["reused"],
        6
    );

    for (words, sign) in [
        (
            "--space a.toml --space b.toml --set M=1",
            "no space has a size `M`",
        ),
        ("--space a.toml --set N=1,", "needs an integer"),
        ("--space heat.toml --backend cpu,cdua", "no backend `cdua`"),
        ("space --space a.toml --space b.toml", "only the search"),
    ] {
        let said = finish(&mut project.command(words), 2).stderr;
        assert!(said.contains(sign), "{said}");
    }
}

#[test]
fn time_is_shared_out_with_room_for_each_final_despite_a_hang() {
    // A machine that stalls for seconds can cost one campaign a final, but hardly three in a row.
    assert!((0..3).any(|_| finals_held_beside_a_hang() == json!([false, true, true])));
}

fn finals_held_beside_a_hang() -> serde_json::Value {
    let project = Project::new();
    project.write("hang.toml", &space("hang", "sleep 600 {x}", "range(9)"));
    project.write("a.toml", &space("a", "echo took {x}", "range(1, 9999)"));
    project.write("b.toml", &space("b", "echo took {x}", "range(1, 9999)"));
    let words =
        "--space hang.toml --space a.toml --space b.toml --strategy random --time 20s --json";
    let document = finish(&mut project.command(words), 1).json();
    assert_eq!(column(&document, "/reused"), json!([0, 0, 0]));
    assert_eq!(document["evaluated"], project.stored().len());
    project.assert_nothing_runs();
    column(&document, "/retimed")
}
