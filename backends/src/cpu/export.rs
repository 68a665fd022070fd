//! A kernel as a project of its own: source, Makefile and self-test.

use spaces::program::Program;
use spaces::{Config, SpaceFile};

use super::backend::program_of;
use super::generator::{Generator, Machine};

use super::toolchain::Toolchain;
use crate::export::{heading, make_words, self_test};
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
        text.insert_str(0, &heading(file, config));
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
