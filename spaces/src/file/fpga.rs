//! The keys that only `[backend.hls]` has.

use std::collections::BTreeMap;

use super::document::{Data, Item};
use crate::error::Result;
use crate::{Value, suggest};

const LIMITS: [&str; 6] = ["lut", "ff", "dsp", "bram", "uram", "dies"];
const FLOWS: [(&str, Flow); 4] = [
    ("synthesis", Flow::Synthesis),
    ("cosim", Flow::Cosim),
    ("hw_emu", Flow::Emulation),
    ("hardware", Flow::Hardware),
];
/// The clocks that make sense, in MHz. A smaller bare number was probably meant as nanoseconds.
const CLOCKS: std::ops::RangeInclusive<f64> = 20.0..=1000.0;

/// How far each design is taken.
#[derive(
    Clone,
    Copy,
    Debug,
    Default,
    PartialEq,
    Eq,
    PartialOrd,
    Ord,
    serde::Serialize,
    serde::Deserialize,
)]
pub enum Flow {
    /// C simulation and synthesis.
    #[default]
    Synthesis,
    /// Also co-simulation of the RTL, which gives the cycles.
    Cosim,
    /// Also hardware emulation, which runs all the kernels' RTL together, with models of the memory.
    Emulation,
    /// Also a bitstream, which is timed on a board.
    Hardware,
}

/// What `[backend.hls]` says of the FPGA and of Vitis.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct FpgaSettings {
    /// A card's name or a part number.
    pub part: Option<String>,
    /// The target clock.
    pub kilohertz: Option<u32>,
    /// For `v++ --platform`.
    pub platform: Option<String>,
    /// How far each design is taken.
    pub flow: Flow,
    /// Whole-device totals that replace the part's.
    pub limits: BTreeMap<String, u32>,
    /// The percentage of each die that a design may take.
    pub utilization: Option<u32>,
    /// The most runs of Vitis at once.
    pub jobs: Option<u32>,
    /// The memory to reckon with for each.
    pub job_gigabytes: Option<u32>,
}

pub fn read(table: &Item) -> Result<FpgaSettings> {
    let mut limits = BTreeMap::new();
    if let Some(given) = table.get("limits") {
        given.allow_only(&LIMITS, "`limits`")?;
        for (key, item) in given.entries()? {
            let range = if key.text == "dies" {
                1..=8
            } else {
                0..=u32::MAX
            };
            limits.insert(key.text.clone(), whole(item, range)?);
        }
    }
    Ok(FpgaSettings {
        part: table.optional("part", word)?,
        kilohertz: table.optional("clock", clock)?,
        platform: table.optional("platform", word)?,
        flow: table.optional("flow", flow)?.unwrap_or_default(),
        limits,
        utilization: table.optional("utilization", |item| whole(item, 1..=100))?,
        jobs: table.optional("jobs", |item| whole(item, 1..=1024))?,
        job_gigabytes: table.optional("job_gigabytes", |item| whole(item, 1..=u32::MAX))?,
    })
}

/// It goes into scripts and Makefiles as it is.
fn word(item: &Item) -> Result<String> {
    let text = item.text()?;
    let is_plain = |c: char| c.is_ascii_alphanumeric() || "-_./".contains(c);
    match !text.is_empty() && !text.starts_with('-') && text.chars().all(is_plain) {
        true => Ok(text.into()),
        false => Err(item.expected("a name made of letters, digits and `-_./`")),
    }
}

fn whole(item: &Item, range: std::ops::RangeInclusive<u32>) -> Result<u32> {
    let number = match &item.data {
        Data::Scalar(Value::Int(number)) => u32::try_from(*number).ok(),
        _ => None,
    };
    number
        .filter(|number| range.contains(number))
        .ok_or_else(|| {
            item.expected(&format!(
                "a whole number from {} to {}",
                range.start(),
                range.end()
            ))
        })
}

fn flow(item: &Item) -> Result<Flow> {
    let text = item.text()?;
    let known = FLOWS.iter().find(|flow| flow.0 == text);
    known.map(|flow| flow.1).ok_or_else(|| {
        item.error(format!("unknown flow `{text}`"))
            .with_help(suggest(text, FLOWS.map(|flow| flow.0)))
    })
}

fn clock(item: &Item) -> Result<u32> {
    let megahertz = match &item.data {
        Data::Scalar(value) => value.as_number(),
        _ => {
            let text = item.text()?.to_lowercase();
            let before = |unit| text.trim().strip_suffix(unit)?.trim().parse::<f64>().ok();
            before("mhz")
                .or(before(""))
                .or(before("ns").map(|period| 1e3 / period))
        }
    };
    let help = "write one such as 300, \"300MHz\" or \"3.33ns\"";
    let megahertz =
        megahertz.ok_or_else(|| item.error("expected a clock in MHz or ns").with_help(help))?;
    if !CLOCKS.contains(&megahertz) {
        let found = (1e3 * megahertz).round() / 1e3;
        return Err(item
            .error(format!(
                "expected a clock from 20 to 1000 MHz, found {found} MHz"
            ))
            .with_help(help));
    }
    Ok((1e3 * megahertz).round() as u32)
}
