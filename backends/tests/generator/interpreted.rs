//! Random programs on every target, run by the IR's interpreter and compared with the evaluator.
//!
//! No toolchain is needed, so there can be hundreds. What the printer and the C runtimes add is left to the other tests.

use std::collections::BTreeSet;

use codegen::targets::cpu::CpuGenerator;
use codegen::targets::gpu::{GpuGenerator, Language, Profile};
use codegen::targets::hls::{HlsGenerator, Target};
use codegen::targets::mpi::Spread;
use codegen::targets::sunway::SunwayGenerator;
use codegen::{Generator, Refusal};
use rand::rngs::StdRng;
use rand::{RngExt, SeedableRng};
use spaces::program::Program;
use spaces::{Config, FpgaSettings, SpaceFile};

use crate::harness::{QUICK, WIDE, compare, parse};
use crate::mpi::cannot_be_spread;
use crate::programs::{Kind, draw};
use crate::property::{random_config, setting};

const PROGRAMS: u64 = 100;
const KINDS: [Kind; 7] = [
    Kind::Pipeline,
    Kind::Irregular,
    Kind::Stencil,
    Kind::Dense,
    Kind::Irregular,
    Kind::Solver,
    Kind::Channels,
];

/// Large enough for several tiles, and small enough to interpret. `TUNE_TEST_CELLS` raises the limit.
fn is_middling(file: &SpaceFile) -> bool {
    let program = file.program().unwrap();
    let cells = program
        .arrays
        .iter()
        .map(|array| array.shape.iter().product::<usize>() as u64)
        .max();
    // In four axes, the halos of a chain of temporaries make a small tile's work many thousandfold.
    let wide = program
        .statements
        .iter()
        .filter(|statement| statement.array.is_none() && statement.indices.len() > 3);
    let work = cells.unwrap() * program.steps.unwrap_or(1);
    (30..=setting("TUNE_TEST_CELLS", 2500)).contains(&work) && wide.count() <= 1
}

/// Runs `pause` steps, and then the rest. `seed` shuffles the workers.
fn compare_with_evaluator(
    file: &SpaceFile,
    generator: &impl Generator,
    config: &Config,
    pause: i64,
    seed: u64,
) -> Result<(), String> {
    let program = file.program().unwrap();
    let mut arrays = Vec::from_iter(
        file.arguments
            .iter()
            .map(|argument| argument.data().unwrap()),
    );
    let (mut expected, steps) = (arrays.clone(), program.steps.unwrap_or(1) as i64);
    spaces::evaluate(program, &mut expected, 0, steps as u64);
    let lowered = generator.lower(config).unwrap();
    lowered.verify()?;
    for (t, steps) in [(0, pause), (pause, steps - pause)]
        .into_iter()
        .filter(|call| call.1 > 0)
    {
        lowered.interpret(&mut arrays, t, steps, seed)?;
    }
    arrays
        .iter()
        .zip(&expected)
        .try_for_each(|(actual, expected)| compare(actual, expected))
}

/// Each target draws programs of its own, by its `stream`.
fn sweep<G: Generator>(stream: u64, generator: impl Fn(&Program, u64) -> Result<G, Refusal>) {
    let (first, mut rules) = (setting("TUNE_TEST_SEED", 0), BTreeSet::new());
    for seed in first..first + PROGRAMS * setting("TUNE_TEST_SCALE", 1) {
        let rng = &mut StdRng::seed_from_u64(seed << 8 | 0x40 | stream);
        let mut files = (0..5000).filter_map(|tries| {
            parse(&draw(
                rng,
                KINDS[(seed as usize + tries / 200) % KINDS.len()],
            ))
            .ok()
            .filter(is_middling)
        });
        let (file, generator) = loop {
            let file = files.next().expect("some program is served");
            match generator(file.program().unwrap(), seed) {
                Ok(generator) => break (file, generator),
                Err(Refusal(why)) => assert!(
                    cannot_be_spread(&why) || why.starts_with("inlining makes"),
                    "TUNE_TEST_SEED={seed}\n{}\n{why}",
                    file.text()
                ),
            }
        };
        let (program, config) = (file.program().unwrap(), random_config(rng, &generator));
        rules.extend(
            program
                .arrays
                .iter()
                .flat_map(|array| &array.boundary)
                .map(|rule| format!("{rule:?}")),
        );
        let steps = program.steps.unwrap_or(1) as i64;
        let pause = rng.random_range(1..=2 * steps).min(steps);
        let outcome = compare_with_evaluator(&file, &generator, &config, pause, seed);
        if let Err(fault) = outcome {
            panic!(
                "TUNE_TEST_SEED={seed}\n{}\n{}\n{fault}",
                file.text(),
                serde_json::json!(config)
            );
        }
    }
    assert_eq!(
        rules.len(),
        5,
        "not every boundary rule was drawn: {rules:?}"
    );
}

fn cpu(program: &Program, seed: u64) -> Result<CpuGenerator, Refusal> {
    CpuGenerator::new(program, &[QUICK, WIDE][seed as usize % 2].machine())
}

#[test]
fn on_cpus() {
    sweep(0, cpu);
}

#[test]
fn a_discarded_read_stays_within_a_tiles_temporary() {
    let arrays = "[arrays]\na = 'f32[8, 9]'\nb = 'f32[8, 9]'\nc = 'f32[8, 9]'";
    let (fixed, shifted) = ("p[0, j]", "p[i+3, j]");
    for (b, c) in [(fixed, shifted), (shifted, fixed)] {
        let code = format!("p[i, j] = 2 * a[i, j]\nb[i, j] = {b}\nc[i, j] = {c}");
        let file = parse(&format!("{arrays}\n[program]\ncode = {code:?}")).unwrap();
        let generator = cpu(file.program().unwrap(), 0).unwrap();
        let config = generator.guesses()[0]
            .with("fuse_p", "tile".into())
            .with("fuse_c", "cell".into());
        assert_eq!(
            compare_with_evaluator(&file, &generator, &config, 1, 0),
            Ok(())
        );
    }
}

#[test]
fn on_mpi_ranks() {
    sweep(1, |program, seed| {
        Spread::new(cpu(program, seed)?.spread(), program, 2 + seed as u32 % 3)
    });
}

#[test]
fn in_cuda() {
    sweep(2, |program, _| {
        GpuGenerator::new(program, &Profile::of_architecture("sm_90")?)
    });
}

#[test]
fn in_opencl_on_processors_and_on_two_devices() {
    sweep(3, |program, seed| {
        let (is_processor, devices) = (seed % 2 == 0, 1 + usize::from(seed % 3 == 0));
        GpuGenerator::new(
            program,
            &Profile {
                language: Language::OpenCl,
                is_processor,
                devices,
                ..Profile::of_architecture("sm_75")?
            },
        )
    });
}

#[test]
fn two_devices_exchange_the_ends_of_a_padded_copy() {
    let file = parse("[arrays]\nu = 'f32[257]'\n[program]\nboundary = 'periodic'\ncode = 'u[i] = u[i-1] + u[i+1]'").unwrap();
    let profile = Profile {
        language: Language::OpenCl,
        devices: 2,
        ..Profile::of_architecture("sm_75").unwrap()
    };
    let generator = GpuGenerator::new(file.program().unwrap(), &profile).unwrap();
    let config = generator.guesses()[0]
        .with("tile_i", 8.into())
        .with("cells_i", 1.into());
    assert_eq!(
        compare_with_evaluator(&file, &generator, &config, 1, 0),
        Ok(())
    );
}

#[test]
fn on_fpgas() {
    sweep(4, |program, _| {
        HlsGenerator::new(program, &Target::new(&FpgaSettings::default())?)
    });
}

#[test]
fn on_sunway() {
    sweep(5, |program, _| SunwayGenerator::new(program));
}

#[test]
fn on_several_sunway_groups() {
    sweep(6, |program, seed| {
        Spread::new(SunwayGenerator::new(program)?, program, 2 + seed as u32 % 3)
    });
}
