//! Tests of the crate through its public items.

mod c;
mod data;
mod files;
mod meaning;
mod python;
mod refusals;
mod search_space;

use std::path::Path;

use miette::Diagnostic;
use tune_spaces::{Error, SpaceFile};

fn parse(text: &str) -> Result<SpaceFile, Error> {
    SpaceFile::parse(Path::new("test.toml"), text, &[])
}

/// A file with the size `N = 5`, the list `w` and the arrays that `declared` names, as in `a: f32[N]; b: i32[]`.
fn program_text(declared: &str, settings: &str, code: &str) -> String {
    let arrays: String = declared
        .split("; ")
        .map(|array| format!("{}\"\n", array.replace(": ", " = \"")))
        .collect();
    format!(
        "[sizes]\nN = 5\n[constants]\nw = [2, 3, 5]\n[arrays]\n{arrays}[program]\n{settings}\ncode = '''\n{code}\n'''\n"
    )
}

/// Checks that an error's message or help has `words`, and that it points at the start of `place`.
#[track_caller]
fn assert_error(error: &Error, text: &str, words: &str, place: &str) {
    let said = format!(
        "{error}\n{}",
        error
            .help()
            .map(|help| help.to_string())
            .unwrap_or_default()
    );
    assert!(said.contains(words), "`{words}` is not in: {said}");
    let (line, column) = error
        .position()
        .unwrap_or_else(|| panic!("no place in: {said}"));
    let found: String = text
        .lines()
        .nth(line - 1)
        .unwrap()
        .chars()
        .skip(column - 1)
        .collect();
    assert!(
        found.starts_with(place),
        "{said}\npoints at `{found:.80}`, not at `{place}`"
    );
}
