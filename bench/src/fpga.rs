//! The report reader and the FPGA model, held to real reports of Vitis.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, anyhow, ensure};
use backends::vitis::{Report, cosimulated_cycles};
use codegen::targets::hls::model::Operator::{AddF32, MultiplyF32};
use codegen::targets::hls::model::{Activity, MEMORY_LATENCY, Pipeline};

/// The clock that Prometheus's designs were synthesised for.
const MEGAHERTZ: f64 = 220.0;
/// How far the model may be from a report.
const TOLERANCE: f64 = 0.25;

#[derive(clap::Args)]
pub struct Flags {
    /// Holds csynth.xml files, and a SOURCES.md with a table of their values
    folder: PathBuf,
}

pub fn run(flags: &Flags) -> Result<()> {
    let reports = check_reader(&flags.folder)?;
    println!(
        "\n| Prometheus's | Cycles: model | report | DSPs: model | report |\n|---|---|---|---|---|"
    );
    for (name, design) in published() {
        let found = reports
            .iter()
            .find(|(file, _)| file.contains(&format!("prometheus_{name}")));
        let (_, report) = found.with_context(|| format!("the folder has no report of {name}"))?;
        let reported = [
            report.latency[2].context("its latency is undefined")? as f64,
            report.used.dsp,
        ];
        let rated = rate(&design);
        let [cycles, dsps] = [0, 1].map(|kind| {
            format!(
                "{:.0} ({:+.0}%) | {}",
                rated[kind],
                100.0 * (rated[kind] / reported[kind] - 1.0),
                reported[kind]
            )
        });
        println!("| {name} | {cycles} | {dsps} |");
        ensure!(
            is_close(rated, reported),
            "the model is too far from the report of {name}"
        );
    }
    Ok(())
}

/// Compares every report with its row of the table.
fn check_reader(folder: &Path) -> Result<Vec<(String, Report)>> {
    let table =
        std::fs::read_to_string(folder.join("SOURCES.md")).context("cannot read SOURCES.md")?;
    let mut names = std::fs::read_dir(folder)?
        .map(|entry| Ok(entry?.file_name().to_string_lossy().into_owned()))
        .collect::<Result<Vec<_>>>()?;
    names.sort();
    let mut reports = Vec::new();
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
            reports.push((name, report));
        }
    }
    println!("{} reports agree with the table", reports.len());
    Ok(reports)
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

/// Cycles and DSPs, as for one pass of our own.
fn rate(design: &Activity) -> [f64; 2] {
    [design.cycles() + 2.0 * MEMORY_LATENCY, design.logic().dsp]
}

fn is_close(rated: [f64; 2], reported: [f64; 2]) -> bool {
    rated
        .iter()
        .zip(reported)
        .all(|(rated, reported)| (rated / reported - 1.0).abs() <= TOLERANCE)
}

/// `cells` totals in registers, each of which gains `terms` products in every trip. `scaled` of
/// the factors are first multiplied by a constant.
fn reduction(trips: f64, cells: f64, terms: f64, scaled: f64) -> Activity {
    let products = if scaled > 0.0 { 2.0 } else { 1.0 };
    Activity::Pipeline(Pipeline {
        trips,
        interval: AddF32.recurrence(MEGAHERTZ),
        depth: products * MultiplyF32.latency(MEGAHERTZ)
            + AddF32.tree(terms, MEGAHERTZ)
            + AddF32.latency(MEGAHERTZ),
        operations: vec![
            (MultiplyF32, cells * terms + scaled),
            (AddF32, cells * terms),
        ],
    })
}

/// Unrolled code with no loop. Updates that depend on one another take turns on the same operators.
fn updates(
    count: f64,
    cells: f64,
    operators: &[codegen::targets::hls::model::Operator],
) -> Activity {
    Activity::Pipeline(Pipeline {
        trips: count,
        interval: 1.0,
        depth: count
            * operators
                .iter()
                .map(|operator| operator.latency(MEGAHERTZ))
                .sum::<f64>(),
        operations: operators
            .iter()
            .map(|operator| (*operator, cells))
            .collect(),
    })
}

fn tiles(trips: f64, stages: Vec<Activity>) -> Activity {
    Activity::Tiles {
        trips,
        in_flight: stages.len(),
        stages,
    }
}

/// The tiles, unrolling and transfers of three designs in github.com/UCLA-VAST/Prometheus, under
/// `evaluation/rtl/rtl_prometheus`. Words hold 16 floats.
fn published() -> [(&'static str, Activity); 3] {
    use Activity::{Sequence, Together};
    let words = Activity::transfer;
    // 200 x 224 x 240, unrolled 40 x 16 x 3. A comes for each tile of i, and B and C for each of j.
    let product = Sequence(vec![
        updates(1.0, 640.0, &[MultiplyF32]),
        reduction(80.0, 640.0, 3.0, 120.0),
    ]);
    let row = tiles(
        14.0,
        vec![
            Together(vec![words(240.0), words(40.0)]),
            product,
            words(40.0),
        ],
    );
    let gemm = tiles(5.0, vec![words(600.0), row]);

    // 400 x 400: an update unrolled 40 x 16, whose result streams to products unrolled 16 x 1 and 40 x 20.
    let column = tiles(
        10.0,
        vec![
            words(40.0),
            updates(2.0, 640.0, &[MultiplyF32, AddF32]),
            words(40.0),
        ],
    );
    let update = Sequence(vec![words(25.0), tiles(25.0, vec![words(1.0), column])]);
    let first = Sequence(vec![
        reduction(400.0, 16.0, 1.0, 1.0),
        updates(1.0, 16.0, &[AddF32]),
    ]);
    let first = Sequence(vec![
        words(25.0),
        tiles(25.0, vec![words(400.0), first, words(1.0)]),
    ]);
    let second = tiles(
        10.0,
        vec![words(5.0), reduction(20.0, 40.0, 20.0, 20.0), words(5.0)],
    );
    let gemver = Sequence(vec![Together(vec![update, first, words(10_000.0)]), second]);

    // 200 x 240 x 200, unrolled 50 x 16 x 5. A comes once, and the old B for each tile of j.
    let product = Sequence(vec![
        reduction(40.0, 800.0, 5.0, 0.0),
        updates(1.0, 800.0, &[MultiplyF32]),
    ]);
    let column = tiles(4.0, vec![words(50.0), product, words(50.0)]);
    let trmm = Sequence(vec![words(2600.0), tiles(15.0, vec![words(200.0), column])]);
    [("gemm", gemm), ("gemver", gemver), ("trmm", trmm)]
}

#[test]
fn the_model_is_near_the_reports_of_published_designs() {
    let reported = [[22_516.0, 4814.0], [31_112.0, 4722.0], [13_817.0, 8536.0]];
    for ((name, design), reported) in published().iter().zip(reported) {
        assert!(
            is_close(rate(design), reported),
            "{name}: {:?}",
            rate(design)
        );
    }
}

/// The search's own test takes this as the figure to beat.
#[test]
fn the_published_gemm_is_rated_above_21000_cycles() {
    let [cycles, _] = rate(&published()[0].1);
    assert!(cycles > 21_000.0, "{cycles}");
}
