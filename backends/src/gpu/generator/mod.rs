//! Writes CUDA or OpenCL for a `[program]`. It is pure: nothing here builds, runs or reads anything.
//!
//! Each nest becomes one kernel, of [`cells`], of overlapping [`tiles`], or on a processor of [`rows`].

mod arrangement;
mod cells;
mod chain;
mod cost;
mod emit;
mod explain;
mod geometry;
mod guess;
mod knobs;
mod memory;
mod profile;
mod rows;
mod schedule;
mod sketch;
mod split;
mod subscripts;
mod tiles;

use std::sync::{Arc, OnceLock};

use spaces::Config;
use spaces::program::{Element, Program};

use super::script::Script;
use crate::catalogue::Catalogue;
use crate::graph::{Choices, Family, Outline, Pipeline};
use arrangement::{Arrangement, Memo};
pub use emit::DEVICE_HEADER;
pub use profile::{Language, Profile};
use schedule::Schedule;

/// Fusion may repeat work this many times over, or up to an amount that takes no time anyway.
const MOST_REPEATED: f64 = 24.0;
const NEGLIGIBLE_WORK: f64 = 2e7;
/// Statements in all the arrangements that are kept for reuse.
const STATEMENTS_KEPT: usize = 2000;
/// Each array in shared memory starts at a multiple of this.
const SHARED_ALIGNMENT: i64 = 16;

/// Device code, and how to run it.
pub struct Kernels {
    pub source: String,
    pub script: Script,
}

/// The kernels of one program on one device.
pub struct Generator {
    pub outline: Outline,
    pub profile: Profile,
    least_fused: Arc<Arrangement>,
    arrangements: Memo<Choices, Arrangement>,
    catalogue: OnceLock<Catalogue>,
    guesses: OnceLock<Vec<Config>>,
}

impl Generator {
    /// Fails for a program that the device cannot run at all.
    pub fn new(program: &Program, profile: &Profile) -> Result<Self, String> {
        let outline = Outline::new(Pipeline::new(program));
        let least_fused = Arc::new(Arrangement::new(&outline.pipeline, &outline.unfused)?);
        let mut summaries = least_fused
            .sketches
            .iter()
            .flatten()
            .flat_map(|sketch| &sketch.bodies);
        if !profile.has_doubles && summaries.any(|summary| summary.has_doubles) {
            return Err("the program computes in f64, which this device lacks; use f32, or choose another device".into());
        }
        let generator = Self {
            outline,
            profile: profile.clone(),
            least_fused,
            arrangements: Memo::new(),
            catalogue: OnceLock::new(),
            guesses: OnceLock::new(),
        };
        Schedule::plain(&generator).designs()?;
        Ok(generator)
    }

    pub fn catalogue(&self) -> &Catalogue {
        self.catalogue.get_or_init(|| self.make_catalogue())
    }

    /// Whether a complete configuration is legal, and fits the device.
    pub fn check(&self, config: &Config) -> Result<(), String> {
        self.schedule(config)?.designs().map(drop)
    }

    /// Valid configurations, the most promising first.
    pub fn guesses(&self) -> &[Config] {
        self.guesses.get_or_init(|| self.find_guesses())
    }

    /// The model's seconds, and its features.
    pub fn estimate(&self, config: &Config) -> Result<(f64, Vec<f64>), String> {
        self.schedule(config)?.estimate()
    }

    pub fn explain(&self, config: &Config) -> Result<String, String> {
        self.schedule(config)?.explain()
    }

    /// Configurations that differ in nothing that matters give the same text.
    pub fn generate(&self, config: &Config) -> Result<Kernels, String> {
        emit::kernels(&self.schedule(config)?)
    }

    /// The kernels that a person would write first: the baseline, and the reference at full size.
    pub fn plain(&self) -> Result<Kernels, String> {
        emit::kernels(&Schedule::plain(self))
    }

    fn schedule<'a>(&'a self, config: &'a Config) -> Result<Schedule<'a>, String> {
        self.catalogue().check_all(config)?;
        Schedule::read(self, config)
    }

    fn family(&self, statement: usize) -> Option<&Family> {
        self.outline.membership[statement].map(|family| &self.outline.families[family])
    }

    fn arrangement(&self, choices: &Choices) -> Result<Arc<Arrangement>, String> {
        self.arrangements.get(
            choices.clone(),
            STATEMENTS_KEPT / choices.fusion.len(),
            || {
                let arrangement = Arrangement::new(&self.outline.pipeline, choices)?;
                let repeated = arrangement.work() / self.least_fused.work();
                if repeated > MOST_REPEATED && arrangement.work() > NEGLIGIBLE_WORK {
                    return Err(format!(
                        "inlining would repeat the work {repeated:.0} times over"
                    ));
                }
                Ok(arrangement)
            },
        )
    }
}

/// The room that arrays of these types and numbers of cells take in shared memory.
fn shared_bytes(arrays: impl IntoIterator<Item = (Element, i64)>) -> i64 {
    let bytes = |(element, cells): (Element, i64)| {
        memory::round_up(
            cells.min(1 << 40) * element.bytes() as i64,
            SHARED_ALIGNMENT,
        )
    };
    arrays.into_iter().map(bytes).sum()
}
