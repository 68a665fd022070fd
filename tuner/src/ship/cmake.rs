//! `CMakeLists.txt`, which gives a parent project the targets `tuned::NAME` and `tuned::NAME_fortran`.

use backends::Files;

use super::api::Api;
use super::fill;

pub fn files(api: &Api, kernels: &[String], project: &Files) -> Files {
    let (library, mut files) = match &api.compiler {
        Some((command, flags)) => native(api, kernels, project, &[&command[1..], flags].concat()),
        None => (through_make(api, project), Vec::new()),
    };
    let text = fill(
        include_str!("templates/CMakeLists.txt"),
        &[("NAME", api.name), ("LIBRARY", &library)],
    );
    files.push(("CMakeLists.txt".into(), text));
    files
}

/// CMake compiles it, with the flags of the tuning.
fn native(api: &Api, kernels: &[String], project: &Files, words: &[String]) -> (String, Files) {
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
    let is_test = |file: &str| {
        kernels.iter().any(|kernel| {
            ["test", "plain", "perturbed"]
                .map(|part| format!("{kernel}_{part}.c"))
                .iter()
                .any(|test| test == file)
        })
    };
    let sources = project
        .iter()
        .map(|file| file.0.as_str())
        .filter(|file| file.ends_with(".c") && !is_test(file));
    let values = [
        ("NAME", name),
        ("FLAGS", &flags),
        ("SOURCES", &Vec::from_iter(sources).join(" ")),
        ("KERNELS", &kernels.join(" ")),
    ];
    (fill(include_str!("templates/native.cmake"), &values), files)
}

/// The Makefile knows the target's own tools, so CMake runs that.
fn through_make(api: &Api, project: &Files) -> String {
    let name = api.name;
    let is_static = project
        .iter()
        .any(|(file, text)| file == "Makefile" && text.contains("EMULATE ?= 0"));
    let package = match api.backend {
        "opencl" => Some(("OpenCL", "OpenCL::OpenCL")),
        "cpu" if api.is_spread => Some(("MPI COMPONENTS C", "MPI::MPI_C")),
        _ => None,
    };
    let mut needs = package.map_or(String::new(), |(package, target)| {
        format!("find_package({package} REQUIRED)\ntarget_link_libraries(tuned_{name} INTERFACE {target})\n")
    });
    if api.is_spread {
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
