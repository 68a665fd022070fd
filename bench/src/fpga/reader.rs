//! The report reader, held to real reports of Vitis.

use std::path::Path;

use anyhow::{Context, Result, anyhow, ensure};
use backends::vitis::{Report, cosimulated_cycles};

/// Compares every report with its row of the table.
pub fn check(folder: &Path) -> Result<()> {
    let table =
        std::fs::read_to_string(folder.join("SOURCES.md")).context("cannot read SOURCES.md")?;
    let mut names = std::fs::read_dir(folder)?
        .map(|entry| Ok(entry?.file_name().to_string_lossy().into_owned()))
        .collect::<Result<Vec<_>>>()?;
    names.sort();
    let mut reports = 0;
    for name in names {
        if name.ends_with("_cosim.rpt") {
            let cycles = cosimulated_cycles(&std::fs::read_to_string(folder.join(&name))?)
                .map_err(|why| anyhow!(why))?;
            println!("{name}: {cycles:?} cycles");
        } else if name.ends_with(".xml") {
            let report = Report::read(&folder.join(&name)).map_err(|why| anyhow!(why))?;
            let row = row(&name, &report);
            ensure!(
                table.lines().any(|listed| listed.trim() == row),
                "SOURCES.md does not list what was read:\n{row}"
            );
            let verdict = report
                .objection(report.available)
                .unwrap_or_else(|| "feasible".into());
            println!("{name}: as listed; {verdict}");
            reports += 1;
        }
    }
    println!("{reports} reports agree with the table");
    Ok(())
}

fn row(name: &str, report: &Report) -> String {
    let cycles = |figures: &[Option<u64>]| {
        let each = figures
            .iter()
            .map(|cycles| cycles.map_or("undef".into(), |cycles| cycles.to_string()));
        each.collect::<Vec<_>>().join(" / ")
    };
    let Report {
        version,
        part,
        target_period,
        estimated_period,
        used,
        ..
    } = report;
    format!(
        "| `{name}` | {version} | {part} | {target_period:.2} / {estimated_period:.3} | {} | {} | {} | {} | {} | {} | {} |",
        cycles(&report.latency),
        cycles(&report.interval),
        used.bram,
        used.dsp,
        used.ff,
        used.lut,
        used.uram
    )
}
