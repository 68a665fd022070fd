//! Carries a configuration over to the same program with some sizes left to run time.

use spaces::program::Program;
use spaces::{Config, Value};

use super::schedule::Schedule;
use super::tiles::Tiles;
use super::variant::{GIVEN, LAYOUT};
use super::{CpuGenerator, Machine, library};
use crate::catalogue::{Kind, TIME_DEPTH};
use crate::catalogue::{fuse_knob, read_fusion, spell_fusion};
use crate::expr::Region;
use crate::graph::{Fusion, Pipeline};
use crate::{Library, Refusal};

/// A buffer in scratch with more cells than this is taken to grow with a size.
pub const LARGEST_SCRATCH: f64 = (1 << 26) as f64;
/// For an index that had no tile knob at the tuned sizes.
const USUAL_TILE: i64 = 128;

/// A kernel for a range of sizes, and the configuration that it has. That is `tuned`, less whatever
/// is legal only at some sizes.
pub fn dynamic_kernel(
    program: &Program,
    machine: &Machine,
    tuned: &Config,
) -> Result<(Library, Config), Refusal> {
    let generator = CpuGenerator::new(program, machine)?;
    check_extents(generator.pipeline())?;
    let mut tuned = with_every_tile(&generator, tuned);
    tuned
        .0
        .entry("pad".into())
        .and_modify(|pad| *pad = false.into());
    let can_keep_layout = generator
        .variant(&tuned)
        .is_ok_and(|variant| check_extents(&variant.analysis.pipeline).is_ok());
    if !can_keep_layout {
        tuned.0.insert(LAYOUT.into(), GIVEN.into());
    }
    let concessions: [&[Concession]; 5] = [
        &[],
        &[store_temporaries],
        &[take_single_steps],
        &[store_temporaries, take_single_steps],
        &[unfuse, take_single_steps],
    ];
    let mut refusal = Refusal("its temporaries would grow with the sizes".into());
    for concessions in concessions {
        let mut config = tuned.clone();
        for concede in concessions {
            concede(&generator, &mut config);
        }
        match Schedule::read(&generator, &config) {
            Ok(schedule) if has_bounded_scratch(&schedule) => {
                let kernel = library(&schedule);
                return Ok((kernel, config));
            }
            Ok(_) => {}
            Err(reason) => refusal = reason,
        }
    }
    Err(refusal)
}

type Concession = fn(&CpuGenerator, &mut Config);

fn take_single_steps(_: &CpuGenerator, config: &mut Config) {
    if let Some(depth) = config.0.get_mut(TIME_DEPTH) {
        *depth = 1.into();
    }
}

fn store_temporaries(generator: &CpuGenerator, config: &mut Config) {
    let statements = &generator.pipeline().program.statements;
    for (number, statement) in statements.iter().enumerate() {
        if statement.array.is_none() && read_fusion(config, statement) == Some(Fusion::Tile) {
            leave_unfused(generator, number, config);
        }
    }
}

fn unfuse(generator: &CpuGenerator, config: &mut Config) {
    for number in 0..generator.given.origins.len() {
        leave_unfused(generator, number, config);
    }
    for (knob, value) in &mut config.0 {
        if knob == "hoist" {
            *value = false.into();
        } else if knob.starts_with("parts") || knob.starts_with("unroll") {
            *value = 1.into();
        }
    }
}

fn has_bounded_scratch(schedule: &Schedule) -> bool {
    schedule.graph().all_nests().all(|nest| {
        let tiles = Tiles::of(schedule, nest, schedule.time_depth);
        let lengths: Vec<i64> = tiles.axes.iter().map(|axis| axis.last_size).collect();
        let mut locals = nest.stages.iter().flat_map(|stage| &stage.locals);
        locals.all(|local| {
            let along = local
                .reach
                .iter()
                .map(|reach| reach.length(&lengths) as f64);
            along.product::<f64>() <= LARGEST_SCRATCH
        })
    })
}

fn check_extents(pipeline: &Pipeline) -> Result<(), Refusal> {
    let (mut dag, mut region) = (pipeline.dag.clone(), Region::of_sizes());
    let shapes = pipeline
        .measures
        .iter()
        .flat_map(|measures| &measures.shapes);
    for (array, shape) in pipeline.program.arrays.iter().zip(shapes) {
        if shape
            .iter()
            .any(|extent| region.range(&mut dag, *extent).hi >= 1 << 30)
        {
            return Err(refusal!(
                "an extent of `{}` might overflow; leave fewer sizes to run time",
                array.name
            ));
        }
    }
    Ok(())
}

/// A short reduction becomes a long one when its length is dynamic, and its statement's knobs get other names.
fn with_every_tile(generator: &CpuGenerator, tuned: &Config) -> Config {
    let mut config = tuned.clone();
    for group in generator
        .variants()
        .flat_map(|variant| &variant.analysis.groups)
    {
        for index in &group.indices {
            let ending = format!("_{index}");
            let is_alike = |knob: &String| knob.starts_with("tile") && knob.ends_with(&ending);
            let alike = tuned.0.iter().find(|(knob, _)| is_alike(knob));
            let size = alike.map_or(Value::Int(USUAL_TILE), |(_, size)| size.clone());
            config
                .0
                .entry(group.knob(Kind::Tile, index))
                .or_insert(size);
        }
    }
    config
}

fn leave_unfused(generator: &CpuGenerator, number: usize, config: &mut Config) {
    let statement = &generator.pipeline().program.statements[number];
    if let Some(value) = config.0.get_mut(&fuse_knob(statement)) {
        *value = spell_fusion(statement, generator.given.analysis.unfused.fusion[number]).into();
    }
}
