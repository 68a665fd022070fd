//! What the exported projects of all targets have in common.

mod interface;

use spaces::program::{Element, Program};
use spaces::{Argument, Config, Input, SpaceFile};

use crate::check::Rounding;
pub use interface::{Interface, step_limit};

/// Comment lines that say what a source was generated for.
pub fn heading(file: &SpaceFile, config: &Config) -> String {
    // JSON has no line breaks, so no value can end the comment.
    let (sizes, config) = (serde_json::json!(file.sizes), serde_json::json!(config));
    format!("// Sizes: {sizes}\n// Configuration: {config}\n")
}

/// Puts a program's name, and the arguments of its `NAME_run`, into a C template.
pub fn fill_in(template: &str, program: &Program) -> String {
    let arrays = (0..program.arrays.len()).map(|place| format!("arrays[{place}]"));
    let arguments: Vec<_> = arrays
        .chain(program.steps.map(|_| "steps".to_owned()))
        .collect();
    template
        .replace("@ARGUMENTS@", &arguments.join(", "))
        .replace("@NAME@", &program.name)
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

/// A C program that compares `NAME_run` with `NAME_plain_run`.
pub fn self_test(program: &Program, arguments: &[Argument]) -> String {
    self_test_against(
        &format!("{}_plain", program.name),
        "NULL",
        program,
        arguments,
    )
}

/// The same against the kernel called `plain`, with `options` for `NAME_create`.
pub fn self_test_against(
    plain: &str,
    options: &str,
    program: &Program,
    arguments: &[Argument],
) -> String {
    let steps = program.steps.unwrap_or(1);
    let row = |(place, argument): (usize, &Argument)| {
        let rounding = Rounding::of(program, place);
        let (min, max) = match argument.input {
            Input::Floats { min, max } => (min, max),
            Input::Integers { min, max } => (min as f64, max as f64),
            _ if argument.element.is_float() => (0.0, 1.0),
            _ => (0.0, 100.0),
        };
        // Inputs have to stay exactly as they are.
        let rounding = if argument.written {
            rounding
        } else {
            Rounding::default()
        };
        let truncation = f64::from(!rounding.is_exact() && !argument.element.is_float());
        format!(
            "    {{\"{}\", {}, {}, {min:?}, {max:?}, {:.2e}, {:.2e}, {:.0}, {}}},",
            argument.name,
            type_tag(argument.element),
            argument.cells(),
            rounding.relative(steps),
            rounding.absolute(steps) + truncation,
            if rounding.is_exact() {
                0.0
            } else {
                rounding.nudge_margin()
            },
            rounding.outliers(argument.cells()),
        )
    };
    let rows: Vec<_> = arguments.iter().enumerate().map(row).collect();
    fill_in(include_str!("selftest.c"), program)
        .replace("@PLAIN@", plain)
        .replace("@OPTIONS@", options)
        .replace("@STEPS@", &steps.to_string())
        .replace("@ARRAYS@", &rows.join("\n"))
}

fn type_tag(element: Element) -> String {
    element.to_string().to_uppercase()
}
