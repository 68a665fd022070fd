//! What the README and the pages under `docs` show.

use std::path::Path;

use crate::{HEAT, Project, finish, has_all, has_python};

fn root() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR")).parent().unwrap()
}

fn pages() -> Vec<String> {
    let names = std::fs::read_dir(root().join("docs"))
        .unwrap()
        .map(|entry| format!("docs/{}", entry.unwrap().file_name().display()));
    names
        .filter(|name| name.ends_with(".md"))
        .chain(["README.md".into()])
        .collect()
}

/// Each fenced block's language and text.
fn blocks(page: &str) -> Vec<(String, String)> {
    let text = std::fs::read_to_string(root().join(page)).unwrap();
    let fenced = text.split("```").skip(1).step_by(2);
    fenced
        .map(|block| block.split_once('\n').unwrap())
        .map(|(language, text)| (language.into(), text.into()))
        .collect()
}

fn blocks_of(language: &str) -> Vec<String> {
    let all = pages().into_iter().flat_map(|page| blocks(&page));
    all.filter(|block| block.0 == language)
        .map(|block| block.1)
        .collect()
}

/// Saves the blocks whose first line names a file, and runs the scripts, with a smaller budget.
fn follow(project: &Project, page: &str) -> String {
    let mut printed = String::new();
    for (language, text) in blocks(page) {
        match Vec::from_iter(text.lines().next().unwrap().split(' '))[..] {
            _ if language == "sh" => {
                printed += &project.shell(&text.replace("--budget 30", "--budget 1"))
            }
            ["#" | "//" | "!", name] => project.write(name, &text),
            _ => {}
        }
    }
    printed
}

#[test]
fn the_tutorial_and_the_pages_after_it_work_as_shown() {
    if !(has_all(&["cmake", "gfortran", "c++"]) && has_python("numpy")) {
        return;
    }
    let project = Project::new();
    let printed = ["tutorial", "queries", "shipping"]
        .map(|page| follow(&project, &format!("docs/{page}.md")))
        .concat();
    for line in [
        "C: 20.0",
        "C++: 20.0",
        "Fortran: 20.0",
        "Python: 20.0",
        "N=128: 20.0",
        "N=512: 20.0",
        "nearest to 300: 512",
    ] {
        assert!(
            printed.lines().any(|printed| printed == line),
            "{line} is not in {printed}"
        );
    }
    assert!(project.read("report.html").contains("% of the peak"));
    assert_eq!(
        project.read("from_file/heat.c"),
        project.read("from_database/heat.c")
    );

    let db = rusqlite::Connection::open(project.path("tune.db")).unwrap();
    for recipe in blocks_of("sql").concat().split_terminator(";\n") {
        let has_rows = db.prepare(recipe).unwrap().exists([]).unwrap();
        assert_eq!(has_rows, !recipe.contains("failed"), "{recipe}");
    }
}

#[test]
fn the_tutorial_for_c_works_as_shown() {
    let printed = follow(&Project::new(), "docs/tutorial-c.md");
    let shown = blocks("docs/tutorial-c.md")
        .into_iter()
        .filter(|block| block.0 == "text");
    for line in shown.map(|block| block.1).chain([
        "over the original".into(),
        "below the hot edge: 89.8".into(),
    ]) {
        assert!(printed.contains(&line), "{line} is not in {printed}");
    }
}

/// Many need a cluster or a device, so they are only parsed: flags before `--help` still have to be right.
#[test]
fn every_command_shown_is_one_that_tune_takes() {
    let project = Project::new();
    let overview = finish(&mut project.command("--help"), 0).stdout;
    let listed = overview
        .lines()
        .skip_while(|line| *line != "Commands:")
        .skip(1);
    let commands = listed
        .map_while(|line| line.split_whitespace().next())
        .filter(|command| *command != "help");
    let mut texts = blocks_of("sh");
    for command in commands.chain([""]) {
        let help = finish(&mut project.command(&format!("{command} --help")), 0).stdout;
        texts.push(help.split_once("Examples:").expect(command).1.into());
    }
    let lines = texts
        .iter()
        .flat_map(|text| text.lines())
        .filter_map(|line| {
            line.trim()
                .trim_start_matches("nohup ")
                .strip_prefix("tune ")
        });
    let mut count = 0;
    for line in lines {
        let words = shlex::split(line.split("  ").next().unwrap()).unwrap();
        let own = words
            .iter()
            .take_while(|word| ![">", "|", "&&"].contains(&word.as_str()));
        finish(project.command("").args(own).arg("--help"), 0);
        count += 1;
    }
    assert!(count > 50);
}

#[test]
fn every_space_file_shown_is_valid_and_fits_the_schema() {
    let project = Project::new();
    project.json("init stencil3d_c");
    project.json("init heat_numpy");
    let command = "[command]\nrun = ['true']\n[params]\nx = [1]\n";
    for (number, text) in blocks_of("toml").into_iter().enumerate() {
        let is_whole = ["[program]", "[kernel]", "[command]"]
            .iter()
            .any(|table| text.lines().any(|line| line == *table));
        let start = match is_whole {
            true => "",
            false if text.starts_with("[command.") => command,
            false => HEAT,
        };
        let (name, text) = (format!("shown{number}.toml"), format!("{start}\n{text}"));
        spaces::SpaceFile::parse(&project.path(&name), &text, &[]).unwrap();
        project.write(&name, &text);
    }
    if has_python("jsonschema, tomllib") {
        project.write("check.py", include_str!("fixtures/check_schema.py"));
        let examples = root().join("spaces/examples");
        project.shell(&format!(
            "tune schema > schema.json; tune init; python3 check.py . '{}'",
            examples.display()
        ));
    }
}

#[test]
fn every_link_leads_somewhere() {
    for page in pages() {
        let path = root().join(&page);
        for rest in std::fs::read_to_string(&path).unwrap().split("](").skip(1) {
            let link = rest.split(')').next().unwrap();
            let (file, anchor) = link.split_once('#').unwrap_or((link, ""));
            let target = if file.is_empty() {
                path.clone()
            } else {
                path.with_file_name(file)
            };
            assert!(
                link.contains("://") || target.exists(),
                "{page} links to {link}"
            );
            if !anchor.is_empty() && !link.contains("://") {
                let slug = |line: &str| {
                    line.to_lowercase()
                        .replace(|c: char| !c.is_alphanumeric() && !" -_".contains(c), "")
                        .trim()
                        .replace(' ', "-")
                };
                let text = std::fs::read_to_string(target).unwrap();
                assert!(
                    text.lines()
                        .any(|line| line.starts_with('#') && slug(line) == anchor),
                    "{page} links to {link}"
                );
            }
        }
    }
}
