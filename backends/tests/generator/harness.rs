//! Builds a kernel with a small `main`, runs it, and compares it with the evaluator.

use codegen::Generator;
use std::fmt::Write;
use std::path::Path;
use std::process::Command;

use codegen::Library;
use codegen::targets::cpu::{CpuGenerator, FLAGS, Machine};
use spaces::program::{Element, Program};
use spaces::{Config, HostArray, SpaceFile};

/// A compiler, and how to start what it builds.
#[derive(Clone, Copy, Debug)]
pub struct Toolchain {
    pub compiler: &'static str,
    pub flags: &'static [&'static str],
    pub emulator: Option<&'static str>,
    pub vector_bytes: usize,
}

pub const QUICK: Toolchain = Toolchain {
    compiler: "cc",
    flags: &["-O1", "-Wall", "-Werror"],
    emulator: None,
    vector_bytes: 32,
};
pub const NATIVE: Toolchain = Toolchain {
    flags: &["-march=native"],
    ..QUICK
};
/// Compilers split vectors that are wider than the processor's, so the logic for AVX-512 runs anywhere.
pub const WIDE: Toolchain = Toolchain {
    vector_bytes: 64,
    ..QUICK
};
pub const SANITIZED: Toolchain = Toolchain {
    flags: &[
        "-O1",
        "-fsanitize=address,bounds",
        "-fno-sanitize-recover=all",
    ],
    ..QUICK
};
pub const CLANG: Toolchain = Toolchain {
    compiler: "clang",
    flags: &["-march=native", "-O2", "-Wall", "-Werror"],
    ..QUICK
};
pub const NEON: Toolchain = Toolchain {
    compiler: "aarch64-linux-gnu-gcc",
    flags: &["-O2", "-static"],
    emulator: Some("qemu-aarch64"),
    vector_bytes: 16,
};

impl Toolchain {
    /// In CI a missing tool is a failure. Elsewhere the test says that it is skipped.
    pub fn is_installed(&self) -> bool {
        let runs = |tool: &&str| Command::new(tool).arg("--version").output().is_ok();
        let missing = [self.compiler]
            .into_iter()
            .chain(self.emulator)
            .find(|tool| !runs(tool));
        if let Some(tool) = missing {
            assert!(std::env::var_os("CI").is_none(), "{tool} is not installed");
            eprintln!("skipped: {tool} is not installed; scripts/test installs it");
        }
        missing.is_none()
    }

    pub fn machine(&self) -> Machine {
        let vector_registers = if self.vector_bytes == 32 { 16 } else { 32 };
        Machine {
            threads: 3,
            vector_bytes: self.vector_bytes,
            vector_registers,
            l1_bytes: 32 << 10,
            l2_bytes: 1 << 20,
            l3_bytes: 32 << 20,
        }
    }

    /// The arrays as a [`main_function`] leaves them.
    pub fn execute(
        &self,
        kernel: &Library,
        main: &str,
        inputs: &[HostArray],
    ) -> Result<Vec<HostArray>, String> {
        let folder = tempfile::tempdir().unwrap();
        std::fs::write(folder.path().join("the-test.c"), main).unwrap();
        std::fs::write(
            folder.path().join("in"),
            Vec::from_iter(inputs.iter().flat_map(HostArray::bytes).copied()),
        )
        .unwrap();
        let others = kernel.files[1..]
            .iter()
            .map(|file| file.0.as_str())
            .filter(|name| name.ends_with(".c"));
        self.compile(
            kernel,
            folder.path(),
            &Vec::from_iter(others.chain(["the-test.c", "-o", "test", "-lm"])),
        )?;
        let mut command = Command::new("timeout");
        command
            .arg("60")
            .args(self.emulator)
            .arg("./test")
            .env("OMP_WAIT_POLICY", "passive")
            .env("ASAN_OPTIONS", "detect_leaks=0");
        finish(command.current_dir(folder.path()))?;
        let mut results = &std::fs::read(folder.path().join("out")).unwrap()[..];
        let result = |input: &HostArray| {
            HostArray::from_bytes(
                input.element(),
                input.shape().to_vec(),
                results.split_off(..input.bytes().len()).unwrap(),
            )
        };
        Ok(inputs.iter().map(result).collect())
    }

    /// Compiles the kernel in `folder`, with `more` on the command line.
    pub fn compile(&self, kernel: &Library, folder: &Path, more: &[&str]) -> Result<(), String> {
        for (name, text) in &kernel.files {
            std::fs::write(folder.join(name), text).unwrap();
        }
        finish(
            Command::new(self.compiler)
                .args(FLAGS)
                .args(self.flags)
                .arg(&kernel.files[0].0)
                .args(more)
                .current_dir(folder),
        )
    }
}

/// A program, its generator, and what the evaluator makes of its inputs.
pub struct Problem {
    pub file: SpaceFile,
    pub generator: CpuGenerator,
    /// What `NAME_create` is given, in C.
    pub options: String,
    toolchain: Toolchain,
    inputs: Vec<HostArray>,
    expected: Vec<HostArray>,
}

pub fn parse(text: &str) -> Result<SpaceFile, spaces::Error> {
    SpaceFile::parse(Path::new("kernel.toml"), text, &[])
}

impl Problem {
    pub fn new(file: SpaceFile, toolchain: Toolchain) -> Self {
        let program = file.program().unwrap();
        let inputs: Vec<HostArray> = file
            .arguments
            .iter()
            .map(|argument| argument.data().unwrap())
            .collect();
        let mut expected = inputs.clone();
        spaces::evaluate(program, &mut expected, 0, program.steps.unwrap_or(1));
        let generator = CpuGenerator::new(program, &toolchain.machine()).unwrap();
        Self {
            file,
            generator,
            options: "NULL".into(),
            toolchain,
            inputs,
            expected,
        }
    }

    /// The first guess, with some knobs set as in `a=1,b=2`.
    pub fn config(&self, settings: &str) -> Config {
        let mut config = self.generator.guesses()[0].clone();
        if !settings.is_empty() {
            config.0.extend(settings.parse::<Config>().unwrap().0);
        }
        config
    }

    /// Runs the kernel on arrays that start `misalignment` cells past an aligned address, taking
    /// `first_steps` steps in one call and the rest in another.
    pub fn verify(
        &self,
        kernel: &Library,
        misalignment: usize,
        first_steps: u64,
    ) -> Result<(), String> {
        let program = self.file.program().unwrap();
        let main = main_function(
            program,
            &self.options,
            &self.inputs,
            misalignment,
            first_steps,
        );
        let results = self.toolchain.execute(kernel, &main, &self.inputs)?;
        for ((array, actual), expected) in program.arrays.iter().zip(&results).zip(&self.expected) {
            compare(actual, expected).map_err(|difference| {
                format!("`{}`{:?}: {difference}", array.name, expected.shape())
            })?;
        }
        Ok(())
    }
}

pub fn compare(actual: &HostArray, expected: &HostArray) -> Result<(), String> {
    let scale = (0..expected.len())
        .map(|cell| expected.get(cell).abs())
        .fold(1e-3, f64::max);
    let agrees = |cell: &usize| match expected.element() {
        Element::F32 => (actual.get(*cell) - expected.get(*cell)).abs() <= 2e-5 * scale,
        Element::F64 => (actual.get(*cell) - expected.get(*cell)).abs() <= 1e-12 * scale,
        _ => actual.integer(*cell) == expected.integer(*cell),
    };
    let wrong: Vec<usize> = (0..expected.len()).filter(|cell| !agrees(cell)).collect();
    match wrong.first() {
        Some(cell) => Err(format!(
            "{} wrong cells; number {cell} is {}, not {}",
            wrong.len(),
            actual.get(*cell),
            expected.get(*cell)
        )),
        None => Ok(()),
    }
}

pub fn main_function(
    program: &Program,
    options: &str,
    inputs: &[HostArray],
    misalignment: usize,
    first_steps: u64,
) -> String {
    let name = &program.name;
    let mut text = format!(
        "#include \"{name}.h\"\n#include <stdio.h>\n#include <stdlib.h>\nint main(void) {{\n"
    );
    writeln!(
        text,
        "FILE *in = fopen(\"in\", \"rb\"), *out = fopen(\"out\", \"wb\");\nchar *array[{}];",
        inputs.len()
    )
    .unwrap();
    for (place, input) in inputs.iter().enumerate() {
        // Each array ends where its allocation does, so that the sanitizer sees any overrun.
        let (bytes, skipped) = (input.bytes().len(), misalignment * input.element().bytes());
        writeln!(
            text,
            "if (posix_memalign((void **)&array[{place}], 64, {})) return 3;",
            bytes + skipped
        )
        .unwrap();
        writeln!(
            text,
            "if (!fread(array[{place}] += {skipped}, {bytes}, 1, in)) return 3;"
        )
        .unwrap();
    }
    let arrays: String = (0..inputs.len())
        .map(|place| format!(", (void *)array[{place}]"))
        .collect();
    writeln!(text, "{name}_plan *plan = {name}_create({options});").unwrap();
    let calls = match program.steps {
        Some(steps) => vec![
            format!(", {first_steps}"),
            format!(", {}", steps - first_steps),
        ],
        None => vec![String::new()],
    };
    for steps in calls {
        writeln!(text, "if ({name}_run(plan{arrays}{steps})) return 4;").unwrap();
    }
    for (place, input) in inputs.iter().enumerate() {
        writeln!(
            text,
            "fwrite(array[{place}], {}, 1, out);",
            input.bytes().len()
        )
        .unwrap();
    }
    text + &format!("{name}_destroy(plan);\nreturn fclose(out);\n}}\n")
}

fn finish(command: &mut Command) -> Result<(), String> {
    let output = command.output().unwrap();
    let messages: String = String::from_utf8_lossy(&output.stderr)
        .chars()
        .take(1500)
        .collect();
    if output.status.success() {
        Ok(())
    } else {
        Err(format!(
            "{:?}: {}\n{messages}",
            command.get_program(),
            output.status
        ))
    }
}
