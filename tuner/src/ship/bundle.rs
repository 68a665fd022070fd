//! The winners of several sizes in one library, behind the interface of a single one.

use backends::{Build, Export, Files, Linkage, flag_for_users_file, make_words, rules_for};
use codegen::abi::{Abi, USERS_FILE, Variant, dispatcher, fill};
use codegen::add_missing;
use spaces::{Config, SpaceFile, Workload};

use super::{references, with_bindings};
use crate::error::{Error, Result};
use crate::stored_problem::Context;
use crate::task::DEFAULT_BACKEND;

/// The first is the default. All are one program on one device.
pub fn bundle(variants: &[(Context, Config)]) -> Result<Files> {
    let (mut files, mut abis, mut originals) = (Files::new(), Vec::new(), Vec::new());
    let (mut tools, mut all_sources) = (Vec::new(), Vec::new());
    for (number, (context, config)) in variants.iter().enumerate() {
        let file = context.file()?;
        let task = context.task_of(numbered(file.clone(), number))?;
        let Export {
            files: own,
            linkage,
        } = task.plan.export(config)?;
        let Some(Linkage {
            abi,
            build:
                Build::Compiler {
                    command,
                    flags,
                    sources,
                },
            ..
        }) = linkage
        else {
            return Err(Error::Input(format!(
                "a bundle needs a [program] on the {DEFAULT_BACKEND} backend, with one rank; --lookup serves the others"
            )));
        };
        add_missing(
            &mut files,
            own.into_iter().filter(|file| file.0 != "Makefile"),
        );
        tools.push((command, flags));
        all_sources.extend(sources);
        abis.push(abi);
        originals.push(file);
    }
    tools.dedup();
    let Ok([(command, flags)]) = <[_; 1]>::try_from(tools) else {
        return Err(Error::Failed("these sizes were tuned with different compilers or flags; tune them alike, or leave some out with --set".into()));
    };
    let (name, tests) = (
        &originals[0].name,
        Vec::from_iter(abis.iter().map(|abi| abi.name().to_owned())),
    );
    let interface = |abi: &Abi| {
        let original = &abi.program.loops.as_ref()?.original;
        let parameters = original.entry.parameters.iter();
        Some(Vec::from_iter(parameters.map(|it| it.declaration.clone())))
    };
    if abis.iter().any(|abi| interface(abi) != interface(&abis[0])) {
        return Err(Error::Input(format!(
            "the parameters of {name} have other types at each size, so one function cannot stand in for them all; export each size alone"
        )));
    }
    let (theirs, ours): (Vec<_>, Vec<_>) = all_sources
        .iter()
        .cloned()
        .partition(|it: &String| it.ends_with(USERS_FILE));
    let compiler = format!(
        "$(CC) $(CFLAGS) {}",
        flag_for_users_file(&flags).unwrap_or_default()
    );
    let rules = match theirs.is_empty() {
        true => String::new(),
        false => rules_for(theirs, [], &compiler),
    };
    let values = [
        ("NAME", name.as_str()),
        ("CC", &make_words(&command)),
        ("FLAGS", &make_words(&flags)),
        ("KERNELS", &tests.join(" ")),
        ("SOURCES", &format!("{name}.c {}", ours.join(" "))),
        ("ORIGINALS", &rules),
        ("REFERENCES", &references(&abis[0].program, "%")),
    ];
    let makefile = (
        "Makefile".to_owned(),
        fill(include_str!("templates/Makefile"), &values),
    );
    let variants = abis.iter().zip(&originals).map(|(abi, file)| Variant {
        abi,
        sizes: &file.sizes,
    });
    let library = dispatcher(name, &Vec::from_iter(variants));
    let host_file = library.files[0].0.clone();
    let sources = [vec![host_file.clone()], all_sources].concat();
    let export = Export {
        files: [library.files, vec![makefile], files].concat(),
        linkage: Some(Linkage {
            abi: library.abi,
            host_file,
            tests,
            build: Build::Compiler {
                command,
                flags,
                sources,
            },
        }),
    };
    with_bindings(export, &Vec::from_iter(&originals))
}

fn numbered(mut file: SpaceFile, number: usize) -> SpaceFile {
    file.name = format!("{}_{number}", file.name);
    if let Workload::Program(program) = &mut file.workload {
        program.name.clone_from(&file.name);
    }
    file
}
