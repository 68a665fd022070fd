//! What the exported projects of all targets have in common.

pub mod failure;
mod interface;

use spaces::program::Program;
use spaces::{Config, SpaceFile};

pub use interface::{Interface, step_limit};

/// Comment lines that say what a source was generated for.
pub fn heading(file: &SpaceFile, config: &Config) -> String {
    // JSON has no line breaks, so no value can end the comment.
    let (sizes, config) = (serde_json::json!(file.sizes), serde_json::json!(config));
    format!("// Sizes: {sizes}\n// Configuration: {config}\n")
}

/// Puts a program's name, and the arguments of its `NAME_run`, into a C template.
pub fn fill_in(template: &str, program: &Program) -> String {
    template
        .replace("@ARGUMENTS@", &run_arguments(program))
        .replace("@NAME@", &program.name)
}

/// What follows the plan in a call of `NAME_run`, given `arrays` and `steps`.
pub fn run_arguments(program: &Program) -> String {
    let arrays = (0..program.arrays.len()).map(|place| format!("arrays[{place}]"));
    Vec::from_iter(arrays.chain(program.steps.map(|_| "steps".to_owned()))).join(", ")
}

/// The programs that a self-test compares with: `STEM_plain` and `STEM_perturbed`.
pub fn references(program: &Program, stem: &str) -> [Program; 2] {
    let named = |name| Program {
        name,
        ..program.clone()
    };
    [
        named(format!("{stem}_plain")),
        named(stem.to_owned()).perturbed(),
    ]
}

/// Adds the files that are not there yet, such as the runtime headers that two kernels share.
pub fn add_missing(files: &mut crate::Files, more: impl IntoIterator<Item = (String, String)>) {
    for (name, text) in more {
        if files.iter().all(|(taken, _)| *taken != name) {
            files.push((name, text));
        }
    }
}

/// Words that reach the compiler as they are, through both make and the shell.
pub fn make_words(words: &[String]) -> String {
    let quote = |word: &String| match word
        .chars()
        .all(|c| c.is_ascii_alphanumeric() || "-_=+.,/:".contains(c))
    {
        true if !word.is_empty() => word.clone(),
        _ => shlex::try_quote(word)
            .expect("control characters were refused")
            .into_owned(),
    };
    words
        .iter()
        .map(quote)
        .collect::<Vec<_>>()
        .join(" ")
        .replace('$', "$$")
        .replace('#', "$(HASH)")
}
