//! What `bench/kernels` needs to know of a program, and of the processor's limits for it.

use std::path::PathBuf;

use anyhow::{Context, Result};
use backends::host::memory::total_bytes;
use backends::host::{inputs, processor};
use backends::{Ceilings, Problem};
use serde_json::json;
use spaces::{Override, SpaceFile};
use tuner::internal::Work;

#[derive(clap::Args)]
pub struct Flags {
    /// A space file with a [program]
    #[arg(long)]
    space: PathBuf,
    /// Overrides a size, as in N=512
    #[arg(long)]
    set: Vec<Override>,
    /// Writes the data that tuning uses to this folder, as 0.npy, 1.npy and so on
    #[arg(long)]
    inputs: Option<PathBuf>,
}

pub fn run(flags: &Flags) -> Result<()> {
    let file = SpaceFile::load(&flags.space, &flags.set)?;
    let program = file.program().context("the space file has no [program]")?;
    if let Some(folder) = &flags.inputs {
        let problem = Problem {
            file: file.clone(),
            options: Default::default(),
        };
        let arrays = inputs::for_one_run(&problem, &[], tempfile::tempdir()?.path())?;
        for (place, (argument, array)) in file.arguments.iter().zip(&arrays).enumerate() {
            argument.write_npy(&folder.join(format!("{place}.npy")), array)?;
        }
    }
    let work = Work::of(program);
    let ceilings = Ceilings::measure(
        work.as_ref().is_some_and(|work| work.in_doubles),
        &mut || (),
    )?;
    let description = json!({
        "name": program.name,
        "sizes": file.sizes,
        "steps": program.steps,
        "arrays": file.arguments.len(),
        "array_bytes": total_bytes(&file.arguments),
        "operations": work.as_ref().map(|work| work.operations),
        "sweep_bytes": work.map(|work| work.bytes / program.steps.unwrap_or(1) as f64),
        "processor": processor::name(),
        "peak": ceilings.operations,
        "bandwidth": ceilings.memory_bytes,
    });
    println!("{description}");
    Ok(())
}
