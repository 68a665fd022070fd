//! Filters, formats, the nearest size and comparisons, on invented times.

use serde_json::{Value, json};

use crate::{Project, finish};

/// The larger tile is faster, where it divides N. The tile 1 fails.
const TILED: &str = r#"
name = "tiled"
sizes = { N = 256 }
params = { tile = [1, 4, 64, 100], note = ["<script>alert(1)</script>", "a|b"] }
search = { constraints = ["N % tile == 0"], strategy = "exhaustive" }

[command]
run = ["sh", "-c", 'test $0 != 1 && echo took $((1000 / $0 + ${{#1}})) watts $0', "{tile}", "{note}"]
metric = 'took (\d+)'
metrics = { watts = 'watts (\d+)' }
repeats = 1
"#;

pub fn tuned(flags: &str) -> Project {
    let project = Project::with(TILED);
    project.json(&format!("--space heat.toml {flags}"));
    project
}

fn column(rows: &Value, pointer: &str) -> Value {
    rows.as_array()
        .unwrap()
        .iter()
        .map(|row| row.pointer(pointer).unwrap().clone())
        .collect()
}

#[test]
fn queries_filter_and_keep_text_as_text() {
    let project = tuned("");
    std::fs::remove_file(project.path("heat.toml")).unwrap();
    let before = std::fs::read(project.path("tune.db")).unwrap();
    assert_eq!(
        column(&project.json("best --set N=2.56e2"), "/seconds"),
        json!([18.0])
    );
    assert_eq!(
        column(&project.json("best --knob tile=4"), "/seconds"),
        json!([253.0])
    );
    assert_eq!(
        column(
            &project.json("trials --status run_failed,wrong"),
            "/config/tile"
        ),
        json!([1, 1])
    );
    assert_eq!(
        column(
            &project.json("trials --knob tile=4 --knob note=a|b"),
            "/seconds"
        ),
        json!([253.0])
    );
    let counts = &project.json("list --knob note=a|b")[0];
    assert_eq!(json!([counts["trials"], counts["ok"]]), json!([3, 2]));

    let print = |words: &str| finish(&mut project.command(words), 0).stdout;
    assert!(print("list --format csv").contains(r#"tiled,"{""N"":256}",command,"#));
    let table = print("trials --format markdown");
    assert!(table.contains(r"\<script\>") && table.contains(r"a\|b") && table.lines().count() == 8);
    for nothing in [
        "best --knob tile=3",
        "trials --status timeout",
        "list --device nowhere",
        "compare --backend cuda",
    ] {
        finish(&mut project.command(nothing), 1);
    }
    for bad in [
        "trials --status fine",
        "best --format t4",
        "best --nearest",
        "list --json --format csv",
    ] {
        finish(&mut project.command(bad), 2);
    }
    assert!(before == std::fs::read(project.path("tune.db")).unwrap());
}

#[test]
fn the_nearest_size_has_to_have_a_valid_winner() {
    let project = tuned("--set N=256,1000,4000");
    std::fs::remove_file(project.path("heat.toml")).unwrap();
    let nearest = finish(
        &mut project.command("best tiled --set N=300 --nearest --json"),
        0,
    );
    let found = &nearest.json()[0];
    assert_eq!(
        json!([found["sizes"]["N"], found["config"]["tile"], found["exact"]]),
        json!([1000, 100, false])
    );
    assert!(
        nearest.stderr.contains("not an exact match")
            && nearest.stderr.contains("passing over tiled (N=256)")
    );
    assert_eq!(
        project.json("best --set N=320 --nearest")[0]["sizes"]["N"],
        256
    );
    assert_eq!(
        project.json("best --set N=4000 --nearest")[0]["exact"],
        true
    );
    assert!(
        finish(&mut project.command("best --set N=7 --nearest"), 1)
            .stderr
            .contains("valid for N=7")
    );

    project.shell("tune export tiled --lookup --out .; tune export tiled --set N=1000 --out won; grep -q 100 won/run.sh");
    assert!(
        finish(&mut project.command("export tiled --out won"), 2)
            .stderr
            .contains("3 results match")
    );
    project.write(
        "main.c",
        r#"#include "tiled_lookup.h"
           int main(void) {
               return !(tiled_lookup(0, 256)->tile == 64 && tiled_lookup(0, 256)->note[1] == '|' && !tiled_lookup(0, 300)
                        && tiled_nearest(tiled_entries[0].device, 3000)->N == 4000 && !tiled_nearest("nowhere", 256));
           }"#,
    );
    project.shell("cc -std=c99 -Wall -Wextra -pedantic -Werror main.c && ./a.out");
}

#[test]
fn only_like_figures_are_compared() {
    let project = tuned("--budget 4");
    project.json("--space heat.toml");
    let runs = project.json("compare --by run");
    assert_eq!(column(&runs, "/group"), json!([1, 1]));
    assert_eq!(runs[0]["seconds"], 18.0);
    assert_eq!(
        runs[1]["relative"],
        runs[1]["seconds"].as_f64().unwrap() / 18.0
    );

    project.json("--space heat.toml --require watts<10");
    let toolchains = project.json("compare --by toolchain");
    assert_eq!(column(&toolchains, "/seconds"), json!([18.0, 253.0]));
    assert_eq!(toolchains[1]["side"], "objective: require watts<10");

    let db = rusqlite::Connection::open(project.path("tune.db")).unwrap();
    db.execute("UPDATE settings SET device = 'other' WHERE id = 2", [])
        .unwrap();
    assert_eq!(
        column(&project.json("compare"), "/relative"),
        json!([1.0, 253.0 / 18.0])
    );
    db.execute(
        "UPDATE settings SET evidence = 'estimated' WHERE id = 2",
        [],
    )
    .unwrap();
    assert_eq!(column(&project.json("compare"), "/group"), json!([1, 2]));
}
