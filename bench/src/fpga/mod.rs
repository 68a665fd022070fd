//! The FPGA model beside real reports of Vitis, and our designs beside published ones.

mod published;
mod reader;

use std::path::PathBuf;
use std::process::Command;

use anyhow::{Context, Result, ensure};
use serde_json::Value;

use self::published::{DESIGNS, MEGAHERTZ};

/// Our examples that Prometheus has too, with its sizes.
const RIVALS: [(&str, &str); 7] = [
    ("gemm", "M=200 N=220 K=240"),
    ("2mm", "NI=180 NJ=190 NK=210 NL=220"),
    ("3mm", "NI=180 NJ=190 NK=200 NL=210 NM=220"),
    ("bicg", "M=390 N=410"),
    ("gesummv", "N=250"),
    ("mvt", "N=400"),
    ("syrk", "N=240 K=200"),
];

#[derive(clap::Args)]
pub struct Flags {
    /// Holds csynth.xml files to read, and a SOURCES.md with a table of their values
    folder: Option<PathBuf>,
    /// The tune binary
    #[arg(long, default_value = "target/release/tune")]
    tune: PathBuf,
}

pub fn run(flags: &Flags) -> Result<()> {
    flags.folder.as_deref().map(reader::check).transpose()?;
    println!(
        "| Prometheus's | Blind | Cycles: model | Report | DSPs: model | Report |\n|---|---|---|---|---|---|"
    );
    for design in &DESIGNS {
        let [cycles, dsps] = [0, 1].map(|kind| {
            let (rated, reported) = (design.rated()[kind], design.reported[kind]);
            format!(
                "{rated:.0} ({:+.0}%) | {reported}",
                100.0 * (rated / reported - 1.0)
            )
        });
        let blind = if design.is_blind { "yes" } else { "no" };
        println!("| {} | {blind} | {cycles} | {dsps} |", design.name);
    }
    let close = DESIGNS.iter().filter(|it| it.is_blind && it.is_close());
    println!(
        "\n{} of the blind ones are within 25% in both\n",
        close.count()
    );
    println!(
        "| Estimated | Our cycles | Prometheus's | Ratio | Our DSPs | Shortest burst |\n|---|---|---|---|---|---|"
    );
    for (name, sizes) in RIVALS {
        let metrics = search(flags, name, sizes)?;
        let figure = |key: &str| {
            metrics[key]
                .as_f64()
                .with_context(|| format!("{name} has no {key}"))
        };
        let theirs = DESIGNS.iter().find(|design| design.name == name);
        let ([theirs, _], ours) = (
            theirs.context("it is published")?.rated(),
            figure("cycles")?,
        );
        let (dsps, burst) = (figure("dsp")?, figure("burst_words")?);
        println!(
            "| {name} | {ours} | {theirs:.0} | {:.2} | {dsps} | {burst} |",
            ours / theirs
        );
    }
    Ok(())
}

/// The metrics of an example's winner, in `f32` and at Prometheus's clock.
fn search(flags: &Flags, name: &str, sizes: &str) -> Result<Value> {
    let folder = tempfile::tempdir()?;
    let files = spaces::example_files(name).context("there is no such example")?;
    let text =
        files[0].1.replace("f64[", "f32[") + &format!("[backend.hls]\nclock = {MEGAHERTZ}\n");
    std::fs::write(folder.path().join("space.toml"), text)?;
    let mut command = Command::new(std::path::absolute(&flags.tune)?);
    command.args("--space space.toml --backend hls --emulate --budget 40 --json".split(' '));
    command.args(sizes.split(' ').flat_map(|size| ["--set", size]));
    let output = command
        .current_dir(&folder)
        .output()
        .context("cannot start tune")?;
    ensure!(
        output.status.success(),
        "{name}: {}",
        String::from_utf8_lossy(&output.stderr)
    );
    Ok(serde_json::from_slice::<Value>(&output.stdout)?["best"]["metrics"].take())
}
