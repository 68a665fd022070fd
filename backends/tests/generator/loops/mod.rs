//! Loop programs on a processor, against the compiled original.

mod dependences;
mod draw;
mod shapes;
mod targets;

use codegen::Generator;
use codegen::targets::cpu::LoopGenerator;
use rand::SeedableRng;
use rand::rngs::StdRng;
use spaces::{Config, HostArray, SpaceFile};

use crate::harness::{CLANG, NATIVE, QUICK, SANITIZED, Toolchain, main_function};
use crate::property::{random_config, setting};

/// A C function called `f`, with what its compiled original makes of its inputs.
struct Function {
    file: SpaceFile,
    generator: LoopGenerator,
    toolchain: Toolchain,
    inputs: Vec<HostArray>,
}

impl Function {
    /// `tables` are those of its space file, but for `[program]`.
    fn new(source: &str, tables: &str, toolchain: Toolchain) -> Self {
        let folder = tempfile::tempdir().unwrap();
        std::fs::write(folder.path().join("f.c"), source).unwrap();
        let text = format!("{tables}\n[program]\nsource = 'f.c'\nentry = 'f'");
        let file = SpaceFile::parse(&folder.path().join("kernel.toml"), &text, &[])
            .unwrap_or_else(|error| panic!("{source}\n{error}"));
        Self {
            generator: LoopGenerator::new(file.program().unwrap(), &toolchain.machine()),
            inputs: file
                .arguments
                .iter()
                .map(|argument| argument.data().unwrap())
                .collect(),
            file,
            toolchain,
        }
    }

    fn main(&self) -> String {
        main_function(self.file.program().unwrap(), "NULL", &self.inputs, 0, 0)
    }

    fn expected(&self) -> Vec<HostArray> {
        let original = Toolchain {
            flags: &["-O1", "-w"],
            ..QUICK
        };
        original
            .execute(&self.generator.plain().unwrap(), &self.main(), &self.inputs)
            .unwrap()
    }

    /// Compiled, and interpreted too, which takes the rounds of every parallel loop backwards.
    fn verify(
        &self,
        config: &Config,
        expected: &[HostArray],
        interprets: bool,
    ) -> Result<(), String> {
        let compiled = self.toolchain.execute(
            &self.generator.generate(config).unwrap(),
            &self.main(),
            &self.inputs,
        )?;
        compare(&compiled, expected)?;
        let has_formula = config
            .0
            .iter()
            .any(|(knob, value)| knob.ends_with("formula") && *value == true.into());
        if interprets && !has_formula {
            let mut arrays = self.inputs.clone();
            self.generator
                .lower(config)
                .unwrap()
                .interpret(&mut arrays, 0, 1, 0)?;
            compare(&arrays, expected).map_err(|fault| format!("interpreted: {fault}"))?;
        }
        Ok(())
    }
}

/// Cell by cell, since no sum in these programs cancels.
fn compare(actual: &[HostArray], expected: &[HostArray]) -> Result<(), String> {
    for (number, (actual, expected)) in actual.iter().zip(expected).enumerate() {
        let tolerance = if expected.element().is_float() {
            1e4 * expected.element().promoted().epsilon()
        } else {
            0.0
        };
        let is_wrong = |cell: &usize| {
            let (got, want) = (actual.get(*cell), expected.get(*cell));
            !(got == want
                || (got - want).abs() <= tolerance * want.abs() + 1e-290
                || want.abs() > 1e290
                || want.is_nan())
        };
        if let Some(cell) = (0..expected.len()).find(is_wrong) {
            return Err(format!(
                "cell {cell} of array {number} is {}, not {}",
                actual.get(cell),
                expected.get(cell)
            ));
        }
    }
    Ok(())
}

fn sweep(toolchain: Toolchain, stream: u64, programs: u64) {
    if !toolchain.is_installed() {
        return;
    }
    let first = setting("TUNE_TEST_SEED", 0);
    for seed in first..first + programs * setting("TUNE_TEST_SCALE", 1) {
        let rng = &mut StdRng::seed_from_u64(seed << 8 | stream);
        let (source, tables) = draw::function(rng);
        let function = Function::new(&source, &tables, toolchain);
        let (expected, guesses) = (function.expected(), function.generator.guesses());
        let configs = [
            guesses[seed as usize % guesses.len()].clone(),
            random_config(rng, &function.generator),
            random_config(rng, &function.generator),
        ];
        for (number, config) in configs.iter().enumerate() {
            if let Err(fault) = function.verify(config, &expected, number == 1) {
                panic!(
                    "TUNE_TEST_SEED={seed}\n{source}\n{tables}\n{}\n{fault}",
                    serde_json::to_string(config).unwrap()
                );
            }
        }
    }
}

#[test]
fn random_loops() {
    sweep(QUICK, 0, 16);
}

#[test]
fn random_loops_with_every_optimisation() {
    sweep(NATIVE, 1, 6);
}

#[test]
fn random_loops_under_address_sanitizer() {
    sweep(SANITIZED, 2, 4);
}

#[test]
fn random_loops_built_by_clang() {
    sweep(CLANG, 3, 4);
}
