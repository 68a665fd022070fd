//! The reports of Vitis HLS and Vivado HLS.

use std::path::Path;

use roxmltree::{Document, Node};

use crate::runners::hls::Resources;

/// The top of a `csynth.xml`.
#[derive(Clone, Debug, PartialEq)]
pub struct Report {
    /// Of the tool.
    pub version: String,
    /// What it was synthesised for.
    pub part: String,
    /// The clock period asked for, in nanoseconds.
    pub target_period: f64,
    /// The longest path. It is 0 where there is no logic.
    pub estimated_period: f64,
    /// The best, average and worst cycles. `None` where the tool does not know a loop's trips.
    pub latency: [Option<u64>; 3],
    /// The least and most cycles from one start to the next.
    pub interval: [Option<u64>; 2],
    /// What the design takes.
    pub used: Resources,
    /// What the part has.
    pub available: Resources,
}

impl Report {
    /// The error names the file.
    pub fn read(path: &Path) -> Result<Self, String> {
        let text = std::fs::read(path).map_err(|cause| cause.to_string());
        text.and_then(|bytes| Self::parse(&String::from_utf8_lossy(&bytes)))
            .map_err(|why| {
                format!(
                    "cannot read the report {}: {why}",
                    path.file_name().unwrap_or_default().display()
                )
            })
    }

    /// Each module repeats the same tags further down, so only whole paths are followed.
    pub fn parse(text: &str) -> Result<Self, String> {
        let document =
            Document::parse(text).map_err(|cause| format!("it is not whole XML: {cause}"))?;
        let root = document.root_element();
        let cycles = |tag: &str| match value(
            root,
            &format!("PerformanceEstimates/SummaryOfOverallLatency/{tag}"),
        )? {
            "undef" | "?" | "-" => Ok(None),
            number => number
                .parse()
                .map(Some)
                .map_err(|_| format!("its {tag} is `{number}`")),
        };
        Ok(Self {
            version: value(root, "ReportVersion/Version")?.into(),
            part: value(root, "UserAssignments/Part")?.into(),
            target_period: number(root, "UserAssignments/TargetClockPeriod")?,
            estimated_period: number(
                root,
                "PerformanceEstimates/SummaryOfTimingAnalysis/EstimatedClockPeriod",
            )?,
            latency: [
                cycles("Best-caseLatency")?,
                cycles("Average-caseLatency")?,
                cycles("Worst-caseLatency")?,
            ],
            interval: [cycles("Interval-min")?, cycles("Interval-max")?],
            used: resources(root, "AreaEstimates/Resources")?,
            available: resources(root, "AreaEstimates/AvailableResources")?,
        })
    }

    /// Why the design cannot be built within some limits, if it cannot. The tool reports on it all the same.
    pub fn objection(&self, limits: Resources) -> Option<String> {
        let late = (self.estimated_period > self.target_period).then(|| {
            format!(
                "it misses the clock: its longest path takes {} ns of {}",
                self.estimated_period, self.target_period
            )
        });
        let excess = self.used.excess(limits.zip(self.available, f64::min));
        excess
            .map(|excess| format!("it is over capacity: {excess}"))
            .or(late)
    }
}

fn value<'a>(root: Node<'a, '_>, path: &str) -> Result<&'a str, String> {
    let found = path.split('/').try_fold(root, |node, tag| {
        node.children().find(|child| child.has_tag_name(tag))
    });
    found
        .and_then(|node| node.text())
        .map(str::trim)
        .ok_or_else(|| format!("it has no {path}"))
}

fn number(root: Node, path: &str) -> Result<f64, String> {
    let text = value(root, path)?;
    let number = text
        .parse()
        .ok()
        .filter(|number: &f64| number.is_finite() && *number >= 0.0);
    number.ok_or_else(|| format!("its {path} is `{text}`"))
}

/// Vivado HLS writes `DSP48E` for `DSP`, and a part without UltraRAM may leave that out.
fn resources(root: Node, path: &str) -> Result<Resources, String> {
    let amount = |tag: &str| number(root, &format!("{path}/{tag}"));
    let has = |tag: &str| value(root, &format!("{path}/{tag}")).is_ok();
    Ok(Resources {
        lut: amount("LUT")?,
        ff: amount("FF")?,
        dsp: amount(if has("DSP48E") { "DSP48E" } else { "DSP" })?,
        bram: amount("BRAM_18K")?,
        uram: if has("URAM") { amount("URAM")? } else { 0.0 },
    })
}

/// The least, average and most cycles of a call, from the text of a `TOP_cosim.rpt`.
pub fn cosimulated_cycles(text: &str) -> Result<[u64; 3], String> {
    let rows = text
        .lines()
        .map(|line| line.split('|').map(str::trim).collect::<Vec<_>>());
    let mut simulated = rows
        .filter(|row| matches!(row[..], ["", "Verilog" | "VHDL", status, ..] if status != "NA"));
    match simulated.next().as_deref() {
        Some([_, _, "Pass", least, average, most, ..]) => {
            let cycles = |text: &str| {
                text.parse()
                    .map_err(|_| format!("co-simulation gave a latency of `{text}`"))
            };
            Ok([cycles(least)?, cycles(average)?, cycles(most)?])
        }
        Some([_, _, status, ..]) => Err(format!("co-simulation ended with `{status}`")),
        _ => Err("the co-simulation report has no result".into()),
    }
}
