//! What every target's generator provides.

use std::collections::BTreeMap;

use spaces::Config;

use crate::abi::Abi;
use crate::catalogue::Catalogue;
use crate::ir::Lowered;

/// Why a program or a configuration has no code on a target, in the user's terms.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{0}")]
pub struct Refusal(pub String);

/// A model's opinion of a configuration. It steers the search, and is never a measurement.
#[derive(Clone, Debug, PartialEq)]
pub struct Estimate {
    pub seconds: f64,
    /// The same quantities in the same order for every configuration.
    pub features: Vec<f64>,
    /// What compiling it takes, if the model knows.
    pub build_seconds: Option<f64>,
}

impl Estimate {
    /// One that says nothing of the build.
    pub fn new(seconds: f64, features: Vec<f64>) -> Self {
        Self {
            seconds,
            features,
            build_seconds: None,
        }
    }
}

/// Files as name and text. A name has no folder.
pub type Files = Vec<(String, String)>;

/// Adds the files that are not there yet, such as the runtime headers that two kernels share.
pub fn add_missing(
    files: &mut Files,
    more: impl IntoIterator<Item = (impl Into<String>, impl Into<String>)>,
) {
    for (name, text) in more {
        let name = name.into();
        if files.iter().all(|(taken, _)| *taken != name) {
            files.push((name, text.into()));
        }
    }
}

/// The source of a kernel that C can call.
#[derive(Clone, Debug)]
pub struct Library {
    /// The first defines the exported functions.
    pub files: Files,
    pub abi: Abi,
    /// What a plan allocates beyond the caller's arrays.
    pub extra_bytes: u64,
}

/// The kernels of one program on one device.
pub trait Generator: Send + Sync {
    /// What a configuration becomes.
    type Code;

    /// Whether [`Self::check`] is too slow to be made of every point of a middling space.
    const CHECK_IS_SLOW: bool = false;

    fn catalogue(&self) -> &Catalogue;

    /// Whether a complete configuration is legal, and fits the device.
    fn check(&self, config: &Config) -> Result<(), Refusal>;

    /// Valid configurations, the most promising first.
    fn guesses(&self) -> &[Config];

    fn estimate(&self, config: &Config) -> Option<Estimate>;

    /// Shows the model the metrics of a trial, so that it can correct later estimates.
    fn learn(&self, _config: &Config, _metrics: &BTreeMap<String, f64>) {}

    /// The loop nests, what lives where, the bytes moved and the work repeated.
    fn explain(&self, config: &Config) -> Result<String, Refusal>;

    /// The statements that [`Self::generate`] prints.
    fn lower(&self, config: &Config) -> Result<Box<dyn Lowered>, Refusal>;

    /// Configurations that differ in nothing that matters give the same text.
    fn generate(&self, config: &Config) -> Result<Self::Code, Refusal>;

    /// The loops that a person would write first, where those make a baseline.
    fn plain(&self) -> Result<Self::Code, Refusal>;

    /// The model's seconds for those, on a target that may have to be rated without being run.
    fn plain_seconds(&self) -> Option<f64> {
        None
    }
}
