//! A GPU kernel as a project of its own: kernels, host code, Makefile and self-test.

use spaces::program::Program;
use spaces::{Config, SpaceFile};

use super::generator::{DEVICE_HEADER, Generator, Kernels, Language};
use super::host;
use crate::Files;
use crate::check::self_test;
use crate::export::{add_missing, heading, make_words, references, run_arguments};

/// `flags` are the user's, and for CUDA the architecture.
pub fn project(
    file: &SpaceFile,
    generator: &Generator,
    config: &Config,
    flags: &[String],
) -> Result<Files, String> {
    let program = &generator.outline.pipeline.program;
    let (name, tuned) = (&program.name, generator.generate(config)?);
    let makefile = match generator.profile.language {
        Language::Cuda => {
            let (head, rules) = include_str!("runtime/Makefile.cuda")
                .split_once("@FLAGS@")
                .expect("the template has it");
            let flags = make_words(&[&tuned.script.flags, flags].concat());
            format!(
                "{}FLAGS = {flags}{}",
                head.replace("@NAME@", name),
                rules.replace("@NAME@", name)
            )
        }
        Language::OpenCl => include_str!("runtime/Makefile.opencl").replace("@NAME@", name),
    };
    let mut files = sources(generator, tuned, flags);
    // The first line stays first, since the Makefile replaces it by the header itself.
    let second_line = files[0].1.find('\n').map_or(0, |end| end + 1);
    files[0]
        .1
        .insert_str(second_line, &format!("\n{}", heading(file, config)));

    for reference in references(program, name) {
        let plain = Generator::new(&reference, &generator.profile)?;
        add_missing(&mut files, sources(&plain, plain.plain()?, flags));
    }
    let mut test = self_test(program, &file.arguments);
    test[0].1.insert_str(0, &staging(file, program));
    files.extend(test);
    files.extend([
        (
            "tune-staging.h".to_owned(),
            include_str!("runtime/tune-staging.h").to_owned(),
        ),
        ("Makefile".to_owned(), makefile),
    ]);
    Ok(files)
}

fn sources(generator: &Generator, kernels: Kernels, flags: &[String]) -> Files {
    let mut files = vec![(host::kernel_file(generator), kernels.source)];
    files.extend(host::files(generator, &kernels.script, flags));
    files.push((DEVICE_HEADER.0.to_owned(), DEVICE_HEADER.1.to_owned()));
    files
}

/// Macros that put the copies to and from the device around the self-test's calls.
fn staging(file: &SpaceFile, program: &Program) -> String {
    let [plain, perturbed] = references(program, &program.name);
    let mut text = "#include <stddef.h>\n\n".to_owned();
    for Program { name, .. } in [program, &plain, &perturbed] {
        text += &format!("#include \"{name}.h\"\n");
    }
    text += &format!(
        "\nstatic const size_t TUNE_BYTES[] = {{{}}};\n#include \"tune-staging.h\"\n\n",
        host::array_bytes(&file.perturbed())
    );
    for program in [program, &plain, &perturbed] {
        let (name, count) = (&program.name, program.arrays.len());
        let arguments = run_arguments(program).replace("arrays[", "tune_staged[");
        text += &format!(
            "#define {name}_create(options) {name}_create(&({name}_options)TUNE_OPTIONS)\n\
             #define {name}_run(plan, ...) (tune_stage(arrays, {count}), tune_unstage(arrays, {count}, {name}_run(plan, {arguments})))\n"
        );
    }
    text + "\n"
}
