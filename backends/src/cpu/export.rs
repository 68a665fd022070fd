//! A kernel as a project of its own: source, Makefile and self-test.

use spaces::program::{DynamicSize, Program};
use spaces::{Config, Override, SpaceFile};

use super::backend::{CpuPlan, program_of};
use super::generator::{Generator, dynamic_kernel};
use crate::check::{self_test, self_test_against};
use crate::export::{add_missing, heading, make_words, references};
use crate::{Error, Files, mpi};

/// The first of the kernel's `files` has the exported functions.
pub(super) fn project(plan: &CpuPlan, config: &Config, mut files: Files) -> Result<Files, Error> {
    let (file, program) = (&plan.file, program_of(&plan.file)?);
    let name = &program.name;
    files[0].1.insert_str(0, &heading(file, config));
    let makefile = makefile(plan, name, &files);
    add_missing(&mut files, reference_files(plan, program, name)?);
    let test = match plan.launcher {
        Some(_) => mpi::emit::self_test(program, &file.arguments),
        None => self_test(program, &file.arguments),
    };
    files.extend(test);
    files.push(("Makefile".to_owned(), makefile));
    Ok(files)
}

/// A project for `program`, which has sizes left to run time. A second self-test takes other sizes,
/// and its plain loops have them compiled in.
pub(super) fn dynamic_project(
    plan: &CpuPlan,
    tuned: &Config,
    program: &Program,
) -> Result<(Files, Config), Error> {
    let (kernel, config) =
        dynamic_kernel(program, &plan.machine, tuned).map_err(|refusal| Error::Input(refusal.0))?;
    let mut files = project(plan, &config, kernel.files)?;
    let sizes = &program.dynamic.as_ref().expect("it has such sizes").sizes;
    let (other, name) = (other_sizes(&plan.file, sizes), &program.name);
    let (resized, stem) = (program_of(&other)?, format!("{name}_resized"));
    let members = sizes
        .iter()
        .map(|size| format!(".{} = {}", size.name, other.sizes[&size.name]));
    let options = format!(
        "&({name}_options){{{}}}",
        Vec::from_iter(members).join(", ")
    );
    for (_, makefile) in files.iter_mut().filter(|file| file.0 == "Makefile") {
        *makefile += &include_str!("harness/resized.mk").replace("@NAME@", name);
    }
    add_missing(
        &mut files,
        self_test_against(&stem, &options, resized, &other.arguments),
    );
    add_missing(&mut files, reference_files(plan, resized, &stem)?);
    Ok((files, config))
}

/// The file at odd and unequal sizes, each changed if the file allows it.
fn other_sizes(file: &SpaceFile, sizes: &[DynamicSize]) -> SpaceFile {
    sizes
        .iter()
        .zip(0..)
        .fold(file.clone(), |file, (size, place)| {
            let wishes = [
                ((size.tuned / 3) | 1) + 2 * place,
                size.tuned + 1,
                size.tuned - 1,
            ];
            let allowed =
                |wish: &i64| *wish != size.tuned && (size.least..=size.most).contains(wish);
            let resized = |wish| file.resized([Override::new(&size.name, wish)]).ok();
            wishes
                .into_iter()
                .filter(allowed)
                .find_map(resized)
                .unwrap_or(file)
        })
}

fn reference_files(plan: &CpuPlan, program: &Program, stem: &str) -> Result<Files, Error> {
    let mut files = Files::new();
    for reference in references(program, stem) {
        let generator =
            Generator::new(&reference, &plan.machine).map_err(|refusal| Error::Input(refusal.0))?;
        files.extend(generator.plain().files);
    }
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
