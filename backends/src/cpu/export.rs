//! A kernel as a project of its own: source, Makefile and self-test.

use spaces::program::{Element, Program};
use spaces::{Argument, Config, Input, SpaceFile};

use super::backend::program_of;
use super::generator::{Generator, Machine};
use super::library::fill_in;
use super::toolchain::Toolchain;
use crate::check::Rounding;
use crate::{Candidate, Error, Files};

pub(super) fn project(
    file: &SpaceFile,
    machine: &Machine,
    toolchain: &Toolchain,
    config: &Config,
    kernel: Candidate,
) -> Result<Files, Error> {
    let program = program_of(file)?;
    let name = &program.name;
    let mut files = kernel.files;
    for (_, text) in files
        .iter_mut()
        .filter(|(file, _)| *file == format!("{name}.c"))
    {
        // JSON has no line breaks, so no value can end the comment.
        let (sizes, config) = (serde_json::json!(file.sizes), serde_json::json!(config));
        text.insert_str(
            0,
            &format!("// Sizes: {sizes}\n// Configuration: {config}\n"),
        );
    }
    let renamed = Program {
        name: format!("{name}_plain"),
        ..program.clone()
    };
    let plain = Generator::new(&renamed, machine)
        .map_err(|refusal| Error::Input(refusal.0))?
        .plain();
    for (name, text) in plain.files {
        if files.iter().all(|(taken, _)| *taken != name) {
            files.push((name, text));
        }
    }
    files.push((
        format!("{name}_test.c"),
        self_test(program, &file.arguments),
    ));
    files.push(("Makefile".to_owned(), makefile(name, toolchain)));
    Ok(files)
}

fn makefile(name: &str, toolchain: &Toolchain) -> String {
    let (head, rules) = include_str!("harness/Makefile")
        .split_once("@TOOLCHAIN@")
        .expect("the template has it");
    let (compiler, flags) = (make_words(&toolchain.command), make_words(&toolchain.flags));
    format!(
        "{}CC = {compiler}\nCFLAGS = {flags}{}",
        head.replace("@NAME@", name),
        rules.replace("@NAME@", name)
    )
}

/// Words that reach the compiler as they are, through both make and the shell.
fn make_words(words: &[String]) -> String {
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

fn self_test(program: &Program, arguments: &[Argument]) -> String {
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
    fill_in(include_str!("harness/selftest.c"), program)
        .replace("@STEPS@", &steps.to_string())
        .replace("@ARRAYS@", &rows.join("\n"))
}

fn type_tag(element: Element) -> String {
    element.to_string().to_uppercase()
}
