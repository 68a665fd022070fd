//! An export's self-test, which has to bring its arrays to wherever the kernel wants them.

use codegen::abi::{Residence, callers, fill, fill_in, original, run_arguments};
use codegen::{Files, Refusal, add_missing, list};
use spaces::program::Program;
use spaces::{Argument, SpaceFile};

use crate::check::self_test;

/// `STEM_test.c`, which compares `NAME_run` with `STEM_plain_run` and `STEM_perturbed_run`.
pub struct SelfTest<'a> {
    pub file: &'a SpaceFile,
    pub stem: &'a str,
    /// For `NAME_create`, in C.
    pub options: &'a str,
    pub residence: Residence,
}

impl<'a> SelfTest<'a> {
    /// The test at the file's own sizes.
    pub fn new(file: &'a SpaceFile, residence: Residence) -> Self {
        Self {
            file,
            stem: &file.name,
            options: "NULL",
            residence,
        }
    }

    /// The test, its headers, and the two references, whose plain loops `plain` writes. A loop program's are its original.
    pub fn files(
        &self,
        plain: impl Fn(&Program) -> Result<Files, Refusal>,
    ) -> Result<Files, Refusal> {
        let program = self.file.program().expect("only a program has a self-test");
        let named = |name| Program {
            name,
            ..program.clone()
        };
        let references = [
            named(format!("{}_plain", self.stem)),
            named(self.stem.to_owned()).perturbed(),
        ];
        let run_tuned = match self.residence {
            Residence::Ranks => fill(
                include_str!("templates/run-on-ranks.c"),
                &[("SHAPES", &self.shapes())],
            ),
            _ => fill(
                include_str!("templates/run-on-host.c"),
                &[("OPTIONS", self.options)],
            ),
        };
        let is_staged = matches!(self.residence, Residence::Cuda | Residence::OpenCl);
        let prelude = match is_staged {
            true if program.loops.is_some() => self.staging(&[program]),
            true => self.staging(&[program, &references[0], &references[1]]),
            false => String::new(),
        };
        let mut files = self_test(
            self.stem,
            program,
            &self.file.arguments,
            &prelude,
            &fill_in(&run_tuned, program),
        );
        add_missing(
            &mut files,
            is_staged.then_some(("tune-staging.h", include_str!("templates/tune-staging.h"))),
        );
        for reference in &references {
            let own = match program.loops {
                Some(_) => original(reference).files,
                None => plain(reference)?,
            };
            add_missing(&mut files, own);
        }
        files.extend(program.loops.as_ref().map(|_| callers(program)));
        Ok(files)
    }

    fn shapes(&self) -> String {
        let row = |Argument { shape, .. }: &Argument| {
            format!(
                "    {{{}, {}}},",
                shape.len(),
                list(shape.iter().chain([&1]))
            )
        };
        Vec::from_iter(self.file.arguments.iter().map(row)).join("\n")
    }

    /// Macros that put the copies to and from the device around the test's calls.
    fn staging(&self, programs: &[&Program]) -> String {
        let mut text = "#include <stddef.h>\n\n".to_owned();
        for Program { name, .. } in programs {
            text += &format!("#include \"{name}.h\"\n");
        }
        text += &format!(
            "\nstatic const size_t TUNE_BYTES[] = {{{}}};\n#include \"tune-staging.h\"\n\n",
            array_bytes(&self.file.perturbed())
        );
        for program in programs {
            let (name, count) = (&program.name, program.arrays.len());
            let arguments = run_arguments(program, "tune_staged");
            text += &format!(
                "#define {name}_create(options) {name}_create(&({name}_options)TUNE_OPTIONS)\n\
                 #define {name}_run(plan, ...) (tune_stage(arrays, {count}), tune_unstage(arrays, {count}, {name}_run(plan, {arguments})))\n"
            );
        }
        text + "\n"
    }
}

/// The size of each array, as a list in C.
pub fn array_bytes(file: &SpaceFile) -> String {
    Vec::from_iter(
        file.arguments
            .iter()
            .map(|argument| argument.bytes().to_string()),
    )
    .join(", ")
}
