//! A C file in place of a space file.

use crate::{Project, finish};

const SOURCE: &str = "#include <factor.h>
void scale(int n, REAL x[n]) { for (int i = 0; i < n; i++) x[i] *= FACTOR; }
void clear(int n, REAL x[n]) { for (int i = 0; i < n; i++) x[i] = 0; }
";
const FLAGS: &str = "--space user.c -I headers -D REAL=float";

fn project() -> Project {
    let project = Project::new();
    project.write("user.c", SOURCE);
    project.write("headers/factor.h", "#define FACTOR 1.75f\n");
    project
}

#[test]
fn it_is_searched_and_then_exported_without_its_source() {
    let project = project();
    project.json(&format!("{FLAGS} --entry scale --set n=1000 --budget 1"));
    assert_eq!(project.json("best scale")[0]["sizes"]["n"], 1000);
    project.shell("rm -r user.c headers");
    project.json("export scale --out kernel");
    assert!(project.read("kernel/scale.c").contains("1.75"));
}

#[test]
fn what_it_lacks_is_asked_for() {
    let project = project();
    let cases = [
        (FLAGS.to_owned(), "`scale`, `clear`"),
        (format!("{FLAGS} --entry scale"), "--set n="),
        (format!("{FLAGS} --entry scale"), "user.c:2:16"),
        ("--space user.c".into(), "factor.h"),
        ("--space absent.c".into(), "cannot read absent.c"),
        (
            "--space heat.toml --entry scale".into(),
            "are for a .c file",
        ),
    ];
    for (flags, words) in cases {
        let said = finish(&mut project.command(&format!("space {flags}")), 2).stderr;
        assert!(said.contains(words), "{said}");
    }
}
