//! Starting files, shells and editors, and files as people save them.

use std::path::Path;
use std::process::Stdio;

use serde_json::Value;

use crate::{HEAT, Project, finish};

#[test]
fn the_starting_file_works_with_its_options_too() {
    let project = Project::new();
    project.json("init");
    finish(&mut project.command("init"), 2);
    project.json("init atax");
    for name in ["space.toml", "atax.toml"] {
        let text = project.read(name);
        let (given, optional) = text.split_at(text.find("\n# [").unwrap());
        let is_option =
            |line: &&str| line.starts_with('[') || line.contains(" = ") && !line.contains('`');
        let lines = optional
            .lines()
            .map(|line| line.strip_prefix("# ").filter(is_option).unwrap_or(line));
        project.write(
            name,
            &(given.to_owned() + &Vec::from_iter(lines).join("\n")),
        );
        assert!(project.read(name).contains("\nbudget = 100"));
        project.json(&format!("space --space {name}"));
    }
    assert!(
        project.json("init --list")["examples"]
            .as_array()
            .unwrap()
            .len()
            > 20
    );
}

#[test]
fn completions_and_man_pages_know_the_commands() {
    let project = Project::new();
    let script = "source <(tune completions bash); COMP_WORDS=(tune best --nea); COMP_CWORD=2; _tune tune --nea best; echo $COMPREPLY";
    assert_eq!(project.shell(script), "--nearest\n");
    project.shell("tune man --out pages; tune man | grep -c Examples");
    assert!(project.read("pages/tune-export.1").contains("bundle"));
}

/// The parser lists or suggests only keys that it has, so a key that it lacks shows in its message.
#[test]
fn the_schema_offers_only_keys_that_files_may_have() {
    fn check(path: &str, schema: &Value) {
        for (key, inner) in schema["properties"].as_object().into_iter().flatten() {
            let rest = if key == "jit" {
                "program.source = 'a.py'"
            } else if ["program", "kernel", "command"]
                .iter()
                .any(|table| format!("{path}{key}").starts_with(table))
            {
                ""
            } else {
                HEAT
            };
            let text = format!("{path}{key} = 1\n{rest}");
            let outcome = spaces::SpaceFile::parse(Path::new("a.toml"), &text, &[]);
            assert!(
                !outcome.is_err_and(|error| error.to_string().contains("unknown key")),
                "{path}{key}"
            );
            check(&format!("{path}{key}."), inner);
        }
    }
    let misspelt = spaces::SpaceFile::parse(
        Path::new("a.toml"),
        &format!("search.budgit = 1\n{HEAT}"),
        &[],
    );
    assert!(misspelt.unwrap_err().to_string().contains("unknown key"));
    check("", &Project::new().json("schema"));
}

#[test]
fn a_closed_pipe_is_no_error() {
    let project = Project::new();
    for words in ["completions zsh", "man", "schema", "--help", "init --list"] {
        let (reader, writer) = std::io::pipe().unwrap();
        drop(reader);
        assert_eq!(
            finish(
                project.command(words).stdout(writer).stderr(Stdio::piped()),
                0
            )
            .stderr,
            ""
        );
    }
}

#[test]
fn no_color_is_heeded_on_a_terminal() {
    let project = Project::with("[program]\ncode = 1");
    let on_terminal = |setting: &str| {
        project.shell(&format!("env -u CI -u NO_COLOR TERM=xterm {setting} script -qc 'tune --help; tune --space heat.toml' /dev/null </dev/null"))
    };
    assert!(on_terminal("").contains('\x1b'));
    assert!(!on_terminal("NO_COLOR=1").contains('\x1b'));
}

#[test]
fn a_file_as_people_save_it_is_the_same_problem() {
    let project = Project::new();
    let untidy = HEAT
        .replace("f32", "Float")
        .replace("96", "\"96\"")
        .replace("32", "3.2e1")
        .replace(" = ", "\t=\t")
        .replace('\n', "\r\n");
    project.write("mes données/été 1.toml", &format!("\u{feff}{untidy}"));
    // The manifest also notes where the space file lies.
    let export = "export --config time_depth=2";
    project.shell(&format!(
        "tune {export} --space heat.toml --out clean; tune {export} --space 'mes données/été 1.toml' --backend CPU --out 'à part'; diff -r -x tune-export.json clean 'à part'"
    ));
}

#[test]
fn a_configuration_shows_its_ir_on_every_backend() {
    let project = Project::new();
    for (backend, mark) in [
        ("cpu", "tiles of"),
        ("cuda --emulate", "kernel heat_"),
        ("hls --emulate", "pipelined(1)"),
        ("sunway --emulate", "await loads"),
    ] {
        let words = format!("space --space heat.toml --backend {backend} --config time_depth=2");
        let shown = project.json(&format!("{words} --ir"));
        let ir = shown["ir"].as_str().unwrap();
        assert!(ir.starts_with("ring u: ") && ir.contains(mark), "{ir}");
        assert_eq!(project.json(&words)["ir"], Value::Null);
    }
    let refusal = finish(
        &mut project.command("space --space gauss_seidel.toml --config {} --ir"),
        2,
    );
    assert!(
        refusal.stderr.contains("only a [program] has an IR"),
        "{}",
        refusal.stderr
    );
}
