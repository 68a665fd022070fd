//! A kernel as a project of its own: source, Makefile and self-test.

use spaces::Config;
use spaces::program::Program;

use super::backend::{CpuPlan, program_of};
use super::generator::Generator;
use crate::export::{add_missing, heading, make_words, self_test};
use crate::{Error, Files, mpi};

/// The first of the kernel's `files` has the exported functions.
pub(super) fn project(plan: &CpuPlan, config: &Config, mut files: Files) -> Result<Files, Error> {
    let (file, program) = (&plan.file, program_of(&plan.file)?);
    let name = &program.name;
    files[0].1.insert_str(0, &heading(file, config));
    let makefile = makefile(plan, name, &files);
    let renamed = Program {
        name: format!("{name}_plain"),
        ..program.clone()
    };
    let plain = Generator::new(&renamed, &plan.machine)
        .map_err(|refusal| Error::Input(refusal.0))?
        .plain();
    add_missing(&mut files, plain.files);
    let test = match plan.launcher {
        Some(_) => mpi::emit::self_test(program, &file.arguments),
        None => self_test(program, &file.arguments),
    };
    files.push((format!("{name}_test.c"), test));
    files.push(("Makefile".to_owned(), makefile));
    Ok(files)
}

fn makefile(plan: &CpuPlan, name: &str, files: &Files) -> String {
    let (head, rules) = include_str!("harness/Makefile")
        .split_once("@TOOLCHAIN@")
        .expect("the template has it");
    let (compiler, flags) = (
        make_words(&plan.toolchain.command),
        make_words(&plan.toolchain.flags),
    );
    let sources = files.iter().map(|(name, _)| name.as_str());
    let sources: Vec<&str> = sources.filter(|name| name.ends_with(".c")).collect();
    let (launcher, launch) = match &plan.launcher {
        Some(words) => (format!("\nLAUNCH = {}", make_words(words)), "$(LAUNCH) "),
        None => (String::new(), ""),
    };
    let rules = rules
        .replace("@SOURCES@", &sources.join(" "))
        .replace("@LAUNCH@", launch);
    format!(
        "{}CC = {compiler}\nCFLAGS = {flags}{launcher}{}",
        head.replace("@NAME@", name),
        rules.replace("@NAME@", name)
    )
}
