//! `[command]`.

use serde_json::json;

use crate::{Project, finish};

/// Runs a shell script, which gets the knob `x` as `$1`.
pub fn scripted(script: &str, rest: &str, values: &str) -> Project {
    let project = Project::with(&format!(
        "[command]\nrun = ['sh', '{{dir}}/run.sh', '{{x}}']\nsources = ['run.sh']\nrepeats = 1\n{rest}\n[params]\nx = {values}"
    ));
    project.write("run.sh", script);
    project
}

#[test]
fn a_value_reaches_the_program_as_one_argument() {
    let values = [
        "a b",
        "it's \"so\"",
        "; touch hit",
        "$(touch hit)",
        "{x}",
        "",
        "=1+1",
        "N // 2",
    ];
    let script = r#"[ $# = 1 ] && [ "$1" = "$SAME" ] && [ -z "$(ls)" ] && printf '%s\n' "$1" >> "$LOG" && echo took 1"#;
    let rest = "metric = 'took (.*)'\nenv = { SAME = '{x}', LOG = '{dir}/log' }";
    let project = scripted(script, rest, &json!(values).to_string());
    let report = project.json("--space heat.toml");
    assert_eq!(report["statuses"], json!({"ok": values.len()}));
    assert_eq!(report["best"]["backend"], "command");
    assert!(report["baseline_seconds"].is_null());
    let log = project.read("log");
    assert!(
        values
            .iter()
            .all(|value| log.lines().any(|line| line == *value)),
        "{log}"
    );

    let table = finish(&mut project.command("trials --format csv"), 0).stdout;
    assert!(
        table.contains(",'=1+1") && !table.contains(",=1+1"),
        "{table}"
    );
}

#[test]
fn a_metric_that_cannot_be_true_fails_its_trial() {
    let project = scripted(
        r#"[ "$1" = none ] || echo "took $1"; echo last words"#,
        r"metric = { pattern = 'took (\S+)', unit = 'ms' }",
        "['250', '0', '-1', 'nan', 'inf', 'soon', 'none']",
    );
    assert_eq!(project.json("--space heat.toml")["best"]["seconds"], 0.25);
    for (value, reason) in [
        ("0", "zero"),
        ("-1", "negative"),
        ("nan", "NaN"),
        ("inf", "infinite"),
        ("soon", "not a number"),
        ("none", "missing"),
    ] {
        let (status, log) = project.verdict("x", value);
        assert!(
            status == "run_failed" && log.contains(reason) && log.ends_with("last words"),
            "{log}"
        );
    }
}

#[test]
fn each_step_fails_in_its_own_way() {
    let project = Project::with(
        r#"[command]
        build = [["sh", "-c", "echo {x} > made"], ["sh", "-c", "! grep unbuilt made"]]
        run = ["sh", "-c", "case {x} in crashes) echo oops >&2; exit 3;; hangs) sleep 600;; esac; cat made"]
        check = ["sh", "-c", 'grep right "$TUNE_STDOUT"']
        repeats = 1
        [params]
        x = ["right", "unbuilt", "crashes", "hangs", "mistaken"]"#,
    );
    let best = &project.json("--space heat.toml --timeout 3s")["best"];
    assert_eq!(
        (&best["config"]["x"], &best["checked"]),
        (&json!("right"), &json!(true))
    );
    for (value, status) in [
        ("unbuilt", "build_failed"),
        ("crashes", "run_failed"),
        ("hangs", "timeout"),
        ("mistaken", "wrong"),
    ] {
        assert_eq!(project.verdict("x", value).0, status);
    }
    assert!(project.verdict("x", "crashes").1.ends_with("oops"));
}

#[test]
fn named_metrics_come_from_json_and_may_be_maximized() {
    let project = scripted(
        r#"echo '{"loss": 0}' > out.json; echo starting; printf '{\n"rates": [%s]}\ndone' "$1""#,
        "[command.metrics]\nrate = { json = 'rates.0' }\nloss = { json = 'loss', file = 'out.json', any_sign = true }\n[search]\nmaximize = 'rate'",
        "[3, 9, 5]",
    );
    let best = &project.json("--space heat.toml")["best"];
    assert_eq!(best["metrics"], json!({"rate": 9.0, "loss": 0.0}));
}

#[test]
fn only_a_change_to_a_source_makes_results_stale() {
    let project = scripted("echo $1", "metric = '.+'", "[1, 2]");
    assert_eq!(project.json("--space heat.toml")["evaluated"], 2);
    project.write(
        "heat.toml",
        &format!(
            "# wider\n{}",
            project.read("heat.toml").replace("[1, 2]", "[1, 2, 3]")
        ),
    );
    assert_eq!(project.json("--space heat.toml")["evaluated"], 1);
    project.write("run.sh", "echo $1.5");
    assert_eq!(project.json("--space heat.toml")["evaluated"], 3);

    project.write("run.sh", "echo >> \"$0\"; echo $1");
    assert!(
        finish(&mut project.command("--space heat.toml"), 1)
            .stderr
            .contains("run.sh changed during the search")
    );
}

#[test]
fn runs_take_turns_unless_told_otherwise() {
    let script = r#"mkdir "$0.lock" || exit 1; sleep 0.3; rmdir "$0.lock""#;
    let cores = std::thread::available_parallelism().unwrap().get();
    for exclusive in [true, false] {
        let rest = format!("exclusive = {exclusive}\n[search]\nminimize = 'x'");
        let report = scripted(script, &rest, "[1, 2]").json("--space heat.toml");
        assert_eq!(
            report["statuses"]["ok"],
            if exclusive || cores == 1 { 2 } else { 1 }
        );
    }
}

#[test]
fn mistakes_in_the_table_are_refused_with_their_place() {
    for (line, complaint) in [
        ("run = 'make {x}'", "list of arguments"),
        ("run = ['echo', '{y}']", "`y` is not a knob"),
        ("run = ['echo', '{x']", "no partner"),
        ("metric = '('\nrun = ['true']", "pattern is not valid"),
        ("repeats = 0\nrun = ['true']", "at least 1"),
    ] {
        let project = Project::with(&format!("[command]\n{line}\n[params]\nx = [1]"));
        let message = finish(&mut project.command("--space heat.toml"), 2).stderr;
        assert!(
            message.contains(complaint) && message.contains("heat.toml:2:"),
            "{message}"
        );
        assert!(!project.path("tune.db").exists());
    }
}

#[test]
fn the_examples_tune() {
    let project = Project::new();
    let report = project.json("--space compiler_flags --set BODIES=200 --budget 3");
    assert_eq!(report["statuses"], json!({"ok": 3}));
    project.json("export --space compiler_flags --set BODIES=200 --out won");
    assert!(project.read("won/run.sh").contains("-DBODIES=200"));

    if crate::has(
        "Halide",
        std::process::Command::new("python3").args(["-c", "import halide"]),
    ) {
        let report = project
            .json("--space halide_blur --set N=128 --budget 2 --maximize megapixels_per_second");
        assert_eq!(report["statuses"], json!({"ok": 2}));
    }
}

#[test]
fn queries_name_the_objective_and_a_mistyped_one_leaves_no_trace() {
    let project = scripted("echo $1", "metric = '.+'", "[1, 2]");
    project.json("--space heat.toml");
    finish(&mut project.command("--space heat.toml --maximize y"), 2);
    let notes = finish(&mut project.command("--space heat.toml --maximize x"), 0).stderr;
    assert!(notes.contains("not reusing 2 stored trials"), "{notes}");
    for query in ["best", "list"] {
        let table = finish(&mut project.command(query), 0).stdout;
        assert_eq!(table.matches("(maximize x)").count(), 1, "{table}");
    }
}

#[test]
fn a_range_of_millions_and_an_order_of_a_hundred_are_searched_and_resumed() {
    let values = "'range(3, 90000000, 3)'\norder = 'permutations(range(100))'";
    let project = scripted("echo took $1", "metric = 'took (.*)'", values);
    let space = project.json("space --space heat.toml");
    assert_eq!(
        space["knobs"]["x"],
        json!({"range": {"start": 3, "step": 3, "count": 29_999_999}})
    );
    assert_eq!(space["knobs"]["order"]["permutations"][99], 99);
    project.json("--space heat.toml --budget 12");
    let report = project.json("--space heat.toml --budget 20");
    assert_eq!(
        (&report["reused"], &report["statuses"]),
        (&json!(12), &json!({"ok": 20}))
    );
    let best = &report["best"]["config"];
    let mut order: Vec<u32> = serde_json::from_value(best["order"].clone()).unwrap();
    order.sort_unstable();
    assert_eq!(order, Vec::from_iter(0..100));
    assert!(
        best["x"].as_i64().is_some_and(|x| x < 100 && x % 3 == 0),
        "{best}"
    );
}
