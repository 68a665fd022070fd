//! How an export builds the files that hold the user's own C.

use codegen::Library;
use codegen::abi::{USERS_FILE, fill};

/// The endings of a loop program's references for its self-test, after the program's name. A formula has the first two.
pub fn reference_endings() -> [String; 5] {
    let theirs = |stem| format!("{stem}{USERS_FILE}");
    [
        "_plain.c".to_owned(),
        "_perturbed.c".to_owned(),
        theirs("_plain"),
        theirs("_perturbed"),
        theirs("_test"),
    ]
}

/// For a Makefile's `@ORIGINALS@`, which follows its first rule. With a loop program it sets `ORIGINALS`
/// and `REFERENCES` to objects that `compiler` makes, of the library's and of the self-test's.
pub fn original_rules(library: &Library, compiler: &str) -> String {
    if library.abi.program.loops.is_none() {
        return String::new();
    }
    let names = library.files.iter().map(|file| file.0.clone());
    let references = reference_endings().map(|ending| format!("{}{ending}", library.abi.name()));
    rules_for(
        names.filter(|name| name.ends_with(USERS_FILE)),
        references,
        compiler,
    )
}

/// The same, given the sources.
pub fn rules_for(
    originals: impl IntoIterator<Item = String>,
    references: impl IntoIterator<Item = String>,
    compiler: &str,
) -> String {
    fn objects(sources: impl IntoIterator<Item = String>) -> String {
        let object = |source: String| format!("{}o", source.trim_end_matches('c'));
        Vec::from_iter(sources.into_iter().map(object)).join(" ")
    }
    let values = [
        ("ORIGINALS", &objects(originals)[..]),
        ("REFERENCES", &objects(references)),
        ("COMPILER", compiler),
    ];
    fill(include_str!("templates/originals.mk"), &values)
}
