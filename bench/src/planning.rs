//! How long a 40-stage pipeline takes to get from its file to its first candidate's source.

use std::path::Path;
use std::time::Instant;

use anyhow::{Context, Result};
use codegen::targets::cpu::{CpuGenerator, Machine};
use spaces::SpaceFile;

use crate::median;
use codegen::Generator;

const STAGES: usize = 40;
const ROUNDS: usize = 5;
const MACHINE: Machine = Machine {
    threads: 8,
    vector_bytes: 32,
    vector_registers: 16,
    l1_bytes: 32 << 10,
    l2_bytes: 1 << 20,
    l3_bytes: 32 << 20,
};

pub fn run() -> Result<()> {
    for (label, as_arrays, stepped) in [
        ("temporaries", false, false),
        ("arrays", true, false),
        ("temporaries in a time loop", false, true),
    ] {
        let text = chain_of_blurs(as_arrays, stepped);
        let seconds = (0..ROUNDS)
            .map(|_| plan_and_generate(&text))
            .collect::<Result<_>>()?;
        println!("{STAGES} {label}: {:.2} s", median(seconds));
    }
    Ok(())
}

fn plan_and_generate(text: &str) -> Result<f64> {
    let started = Instant::now();
    let file = SpaceFile::parse(Path::new("chain.toml"), text, &[])?;
    let generator = CpuGenerator::new(file.program().context("the file has a program")?, &MACHINE)?;
    std::hint::black_box(generator.generate(&generator.guesses()[0])?);
    Ok(started.elapsed().as_secs_f64())
}

/// Each stage is the 3 × 3 mean of the one before.
fn chain_of_blurs(as_arrays: bool, stepped: bool) -> String {
    let stages = (0..STAGES)
        .filter(|_| as_arrays)
        .map(|stage| format!("p{stage}"));
    let arrays: String = stages
        .chain(["u".to_owned()])
        .map(|name| format!("{name} = \"f32[2048, 2048]\"\n"))
        .collect();
    let (steps, before, now) = if stepped {
        ("steps = 8", "t-1, ", "t, ")
    } else {
        ("", "", "")
    };
    let blur = |stage: usize| {
        format!(
            "p{stage}[i, j] = sum(p{}[i+a, j+b] for a in range(-1, 2) for b in range(-1, 2)) / 9\n",
            stage - 1
        )
    };
    let blurs: String = (1..STAGES).map(blur).collect();
    let code = format!(
        "p0[i, j] = u[{before}i, j]\n{blurs}u[{now}i, j] = p{}[i, j]",
        STAGES - 1
    );
    format!("[arrays]\n{arrays}[program]\n{steps}\ncode = \"\"\"\n{code}\n\"\"\"")
}
