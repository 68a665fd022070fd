//! `CMakeLists.txt`, which gives a parent project the targets `tuned::NAME` and `tuned::NAME_fortran`.

use backends::{Build, Files, flag_for_users_file};
use codegen::abi::{Residence, USERS_FILE};

use super::api::Api;
use super::{fill, references};

pub fn files(api: &Api, tests: &[String], project: &Files) -> Files {
    let (library, mut files) = match api.build {
        Build::Compiler {
            command,
            flags,
            sources,
        } => native(api, tests, sources, &[&command[1..], flags].concat()),
        Build::Make { is_static, .. } => (through_make(api, project, *is_static), Vec::new()),
    };
    let text = fill(
        include_str!("templates/CMakeLists.txt"),
        &[("NAME", api.name), ("LIBRARY", &library)],
    );
    files.push(("CMakeLists.txt".into(), text));
    files
}

/// CMake compiles it, with the flags of the tuning.
fn native(api: &Api, tests: &[String], sources: &[String], words: &[String]) -> (String, Files) {
    let name = api.name;
    // What comes before the first flag belongs to the compiler's name, as in `ccache gcc`.
    let flags: Vec<&String> = words
        .iter()
        .skip_while(|word| !word.starts_with('-'))
        .collect();
    let is_plain = |letter: char| letter.is_ascii_alphanumeric() || "-_=+.,/:".contains(letter);
    let (flags, files) = if flags.iter().all(|flag| flag.chars().all(is_plain)) {
        (
            format!(
                "SHELL:{}",
                Vec::from_iter(flags.into_iter().cloned()).join(" ")
            ),
            Vec::new(),
        )
    } else {
        // From a file of its own, a flag reaches the compiler without passing CMake, make or a shell.
        let line =
            |flag: &&String| format!("\"{}\"\n", flag.replace('\\', "\\\\").replace('"', "\\\""));
        let file = format!("{name}.flags");
        (
            format!("@${{CMAKE_CURRENT_SOURCE_DIR}}/{file}"),
            vec![(file, flags.iter().map(line).collect())],
        )
    };
    let theirs = sources.iter().filter(|source| source.ends_with(USERS_FILE));
    let originals = theirs.filter_map(|source| {
        let flag = flag_for_users_file(words)?;
        Some(format!(
            "set_source_files_properties({source} PROPERTIES COMPILE_OPTIONS {flag})\n"
        ))
    });
    let values = [
        ("ORIGINALS", &String::from_iter(originals)[..]),
        ("REFERENCES", &references(api.program, "${kernel}")),
        ("NAME", name),
        ("FLAGS", &flags),
        ("SOURCES", &sources.join(" ")),
        ("KERNELS", &tests.join(" ")),
    ];
    (fill(include_str!("templates/native.cmake"), &values), files)
}

/// The Makefile knows the target's own tools, so CMake runs that.
fn through_make(api: &Api, project: &Files, is_static: bool) -> String {
    let name = api.name;
    let package = match api.abi.residence {
        Residence::OpenCl => Some(("OpenCL", "OpenCL::OpenCL")),
        Residence::Ranks if !is_static => Some(("MPI COMPONENTS C", "MPI::MPI_C")),
        _ => None,
    };
    let mut needs = package.map_or(String::new(), |(package, target)| {
        format!("find_package({package} REQUIRED)\ntarget_link_libraries(tuned_{name} INTERFACE {target})\n")
    });
    if api.abi.residence == Residence::Ranks {
        // In C++, mpi.h would otherwise want a library of its own.
        needs += &format!(
            "target_compile_definitions(tuned_{name} INTERFACE OMPI_SKIP_MPICXX MPICH_SKIP_MPICXX)\n"
        );
    }
    let values = [
        ("NAME", name),
        ("ENDING", if is_static { "a" } else { "so" }),
        (
            "FILES",
            &Vec::from_iter(project.iter().map(|file| file.0.as_str())).join("\n  "),
        ),
        ("NEEDS", &needs),
    ];
    fill(include_str!("templates/make.cmake"), &values)
}
