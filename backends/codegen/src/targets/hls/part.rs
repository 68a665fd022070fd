//! FPGAs: what they hold, and the memory beside them.

use std::iter::Sum;
use std::ops::{Add, Mul};

use serde::{Deserialize, Serialize};
use spaces::FpgaSettings;

use crate::Refusal;

const USUAL_KILOHERTZ: u32 = 300_000;
/// The platform's shell takes some of each die, and a full one does not route.
const USUAL_UTILIZATION: u32 = 80;

/// Amounts of each kind of logic. `bram` counts blocks of 18 Kbit.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[allow(missing_docs)]
pub struct Resources {
    pub lut: f64,
    pub ff: f64,
    pub dsp: f64,
    pub bram: f64,
    pub uram: f64,
}

impl Resources {
    /// As metrics and `limits` spell them, in the order of [`Self::amounts`].
    pub const NAMES: [&str; 5] = ["lut", "ff", "dsp", "bram", "uram"];

    /// From amounts in the order of [`Self::NAMES`].
    pub const fn new([lut, ff, dsp, bram, uram]: [f64; 5]) -> Self {
        Self {
            lut,
            ff,
            dsp,
            bram,
            uram,
        }
    }

    /// In the order of [`Self::NAMES`].
    pub fn amounts(self) -> [f64; 5] {
        [self.lut, self.ff, self.dsp, self.bram, self.uram]
    }

    pub fn named(self) -> impl Iterator<Item = (&'static str, f64)> {
        Self::NAMES.into_iter().zip(self.amounts())
    }

    pub fn zip(self, other: Self, join: impl Fn(f64, f64) -> f64) -> Self {
        let (own, other) = (self.amounts(), other.amounts());
        Self::new(std::array::from_fn(|kind| join(own[kind], other[kind])))
    }

    /// The largest share of `limits` that any kind takes.
    pub(crate) fn share_of(self, limits: Self) -> f64 {
        let shares = self.zip(
            limits,
            |used, limit| if used > 0.0 { used / limit } else { 0.0 },
        );
        shares.amounts().into_iter().fold(0.0, f64::max)
    }

    /// What is over its limit, such as "3100 DSP of 2406".
    pub fn excess(self, limits: Self) -> Option<String> {
        let over: Vec<String> = self
            .named()
            .zip(limits.amounts())
            .filter(|((_, used), limit)| used > limit)
            .map(|((name, used), limit)| {
                format!("{:.0} {} of {limit:.0}", used.ceil(), name.to_uppercase())
            })
            .collect();
        (!over.is_empty()).then(|| over.join(", "))
    }
}

impl Add for Resources {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        self.zip(other, f64::add)
    }
}

impl Mul<f64> for Resources {
    type Output = Self;

    fn mul(self, factor: f64) -> Self {
        Self::new(self.amounts().map(|amount| amount * factor))
    }
}

impl Sum for Resources {
    fn sum<I: Iterator<Item = Self>>(parts: I) -> Self {
        parts.fold(Self::default(), Self::add)
    }
}

/// The memory beside an FPGA.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Banks {
    pub is_hbm: bool,
    pub count: usize,
    /// Of each.
    pub bytes: f64,
    pub bytes_per_second: f64,
}

impl Banks {
    /// As a connectivity file names them.
    pub fn tag(self) -> &'static str {
        if self.is_hbm { "HBM" } else { "DDR" }
    }
}

struct Card {
    name: &'static str,
    part: &'static str,
    platform: &'static str,
    dies: usize,
    totals: Resources,
    banks: Banks,
}

const GIB: f64 = (1 << 30) as f64;

const fn hbm(bytes: f64) -> Banks {
    Banks {
        is_hbm: true,
        count: 32,
        bytes,
        bytes_per_second: 14.375e9,
    }
}

const fn ddr(count: usize) -> Banks {
    Banks {
        is_hbm: false,
        count,
        bytes: 16.0 * GIB,
        bytes_per_second: 19.2e9,
    }
}

const CARDS: [Card; 3] = [
    Card {
        name: "U55C",
        part: "xcu55c-fsvh2892-2L-e",
        platform: "xilinx_u55c_gen3x16_xdma_3_202210_1",
        dies: 3,
        totals: Resources::new([1_303_680.0, 2_607_360.0, 9024.0, 4032.0, 960.0]),
        banks: hbm(GIB / 2.0),
    },
    Card {
        name: "U280",
        part: "xcu280-fsvh2892-2L-e",
        platform: "xilinx_u280_gen3x16_xdma_1_202211_1",
        dies: 3,
        totals: Resources::new([1_303_680.0, 2_607_360.0, 9024.0, 4032.0, 960.0]),
        banks: hbm(GIB / 4.0),
    },
    Card {
        name: "U250",
        part: "xcu250-figd2104-2L-e",
        platform: "xilinx_u250_gen3x16_xdma_4_1_202210_1",
        dies: 4,
        totals: Resources::new([1_728_000.0, 3_456_000.0, 12288.0, 5376.0, 1280.0]),
        banks: ddr(4),
    },
];

/// A part at a clock.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Target {
    /// The card's, or else the part's.
    pub name: String,
    pub part: String,
    pub platform: String,
    pub megahertz: f64,
    pub dies: usize,
    /// What a design may take of each.
    pub die: Resources,
    /// What the whole part has.
    pub totals: Resources,
    pub banks: Banks,
}

impl Target {
    pub fn new(settings: &FpgaSettings) -> Result<Self, Refusal> {
        let wanted = settings.part.as_deref().unwrap_or(CARDS[0].name);
        let is_wanted = |card: &&Card| {
            let names = [
                card.name,
                card.part,
                card.part.split('-').next().unwrap_or_default(),
            ];
            names.iter().any(|name| name.eq_ignore_ascii_case(wanted))
        };
        let card = CARDS.iter().find(is_wanted);
        let limit = |name: &str| settings.limits.get(name).copied();
        let mut totals = card.map_or([0.0; 5], |card| card.totals.amounts());
        for (name, total) in Resources::NAMES.into_iter().zip(&mut totals) {
            match limit(name) {
                Some(limit) => *total = limit.into(),
                None if card.is_some() || name == "uram" => {}
                None => {
                    return Err(refusal!(
                        "[backend.hls] has no `limits.{name}`, and `{wanted}` is not U55C, U280 or U250; \
                         describe another part as `limits = {{ lut = 53200, ff = 106400, dsp = 220, bram = 280 }}`"
                    ));
                }
            }
        }
        let dies = limit("dies").map_or(card.map_or(1, |card| card.dies), |dies| dies as usize);
        let share = f64::from(settings.utilization.unwrap_or(USUAL_UTILIZATION)) / 100.0;
        let platform = settings
            .platform
            .as_deref()
            .or(card.map(|card| card.platform));
        Ok(Self {
            name: card.map_or(wanted, |card| card.name).into(),
            part: card.map_or(wanted, |card| card.part).into(),
            platform: platform.unwrap_or_default().into(),
            megahertz: f64::from(settings.kilohertz.unwrap_or(USUAL_KILOHERTZ)) / 1e3,
            dies,
            die: Resources::new(totals.map(|total| (total * share / dies as f64).floor())),
            totals: Resources::new(totals),
            banks: card.map_or(ddr(1), |card| card.banks),
        })
    }

    /// What a design may take of the whole part.
    pub fn capacity(&self) -> Resources {
        self.die * self.dies as f64
    }

    /// What each of some kernels may turn out to take. Only a lone one may spread over several dies.
    pub fn limits(&self, kernels: usize) -> Resources {
        self.totals
            * if kernels > 1 {
                1.0 / self.dies as f64
            } else {
                1.0
            }
    }

    /// About how much a die's memories hold.
    pub fn die_bytes(&self) -> f64 {
        self.die.bram * 2048.0 + self.die.uram * 32768.0
    }

    pub fn seconds(&self, cycles: f64) -> f64 {
        cycles / (1e6 * self.megahertz)
    }

    /// In nanoseconds, as scripts spell it.
    pub fn period(&self) -> String {
        format!("{:.3}", 1e3 / self.megahertz)
    }

    pub fn title(&self) -> String {
        format!("{} at {} MHz", self.name, self.megahertz)
    }
}
