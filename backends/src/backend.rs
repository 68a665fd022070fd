//! What every target provides.
//!
//! [`Backend::probe`] and the [`Session`] work where candidates will run, which may be another
//! machine. The [`Plan`] is pure, and serves the search wherever that runs. What passes between
//! the two is plain data.

use std::collections::BTreeMap;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use serde::{Deserialize, Serialize};
use spaces::program::Program;
use spaces::{Config, Knob};

use crate::host::device_lock::Claim;
use crate::host::memory::Buffer;
use crate::{
    BuildDir, Candidate, Error, Estimate, Export, Failure, Job, Measurement, Outcome, Preparation,
    Problem, Reads, Refusal,
};

pub(crate) const FIXED_SIZES: &str =
    "only the cpu backend, on one rank, leaves sizes to run time; tune and export each size";

/// What a backend can be asked for.
#[derive(Clone, Copy, Debug, Default)]
pub struct Features {
    /// Its candidates run on the worker's own processor.
    pub is_native: bool,
    /// It can spread a `[program]` over MPI ranks.
    pub spans_ranks: bool,
    /// `--device` chooses among several.
    pub chooses_device: bool,
    /// `--arch` builds a `[program]` for a device that is elsewhere.
    pub cross_compiles: bool,
    /// It times its runs itself, and so can empty the caches before each.
    pub empties_caches: bool,
}

/// A kind of target.
pub trait Backend: Sync {
    /// As `--backend` spells it.
    fn name(&self) -> &'static str;

    /// What it can use on this machine, and how to get what is missing. `device` is as `--device` names it.
    fn doctor(&self, device: Option<&str>) -> Vec<Finding>;

    /// Variables that a worker sets before it loads anything, unless the user has.
    fn environment(&self) -> Vec<(&'static str, &'static str)> {
        Vec::new()
    }

    /// What the command line may ask of it.
    fn features(&self) -> Features;

    /// The keys of its `[backend.NAME]`.
    fn settings(&self) -> &'static [&'static str];

    /// Describes the device and toolchain here. Builds nothing.
    fn probe(&self, problem: &Problem) -> Result<Device, Error>;

    /// Works out the candidates for a device, with no input or output.
    fn plan(&self, problem: &Problem, device: &Device) -> Result<Arc<dyn Plan>, Error>;

    /// What an evaluation needs to itself, among all the processes of the machine.
    fn claim(&self, _problem: &Problem) -> Claim {
        Claim::Processor
    }

    /// Gets hold of the device that `probe` described.
    fn open(&self, problem: &Problem, device: &Device) -> Result<Box<dyn Session>, Error>;
}

/// The candidates of one problem on one device. Errors say why a configuration is not valid.
pub trait Plan: Send + Sync {
    /// The knobs that the backend brings, with their default values.
    fn knobs(&self) -> Vec<Knob>;

    /// Short names that each set several knobs.
    fn aliases(&self) -> Vec<(String, Vec<String>)> {
        Vec::new()
    }

    /// The backend's own validity test of a complete configuration.
    fn check(&self, config: &Config) -> Result<(), Refusal>;

    /// Whether that test is too slow to be made of every point of a middling space.
    fn check_is_slow(&self) -> bool {
        false
    }

    /// Valid configurations, the most promising first.
    fn guesses(&self) -> Vec<Config>;

    /// A model's opinion, for the search only.
    fn estimate(&self, _config: &Config) -> Option<Estimate> {
        None
    }

    /// Shows the model the metrics of a trial, failed or not, so that it can correct later estimates.
    fn learn(&self, _config: &Config, _metrics: &BTreeMap<String, f64>) {}

    /// Whether the next candidates should be built while these are timed, by [`Session::builder`].
    /// That suits a device that a busy processor does not slow.
    fn builds_ahead(&self) -> bool {
        false
    }

    /// The steps of a [`crate::ShortRun`] that is like a configuration's full run, and the steps of that.
    fn short_run(&self, _config: &Config) -> Option<(u64, u64)> {
        None
    }

    /// False where candidates are only built, for a device that is elsewhere.
    fn can_run(&self) -> bool {
        true
    }

    /// What a configuration does, in the user's terms.
    fn explain(&self, config: &Config) -> Result<String, Refusal>;

    /// A configuration's statements, as text.
    fn ir(&self, _config: &Config) -> Result<String, Refusal> {
        Err(Refusal(
            "only a [program] has an IR: tune does not compile a [kernel] or a [command] itself"
                .into(),
        ))
    }

    /// The source for a configuration.
    fn generate(&self, config: &Config) -> Result<Candidate, Refusal>;

    /// What the user would have written without tuning, if that is known.
    fn baseline(&self) -> Option<Candidate>;

    /// The user's files that a configuration is seen to depend on without running it.
    fn named_files(&self, _config: &Config) -> Reads {
        Default::default()
    }

    /// A project that builds without `tune`.
    fn export(&self, config: &Config) -> Result<Export, Refusal>;

    /// The same for `program`, which is the problem's with some sizes left to run time. Also gives
    /// the configuration that could be kept.
    fn export_dynamic(
        &self,
        _config: &Config,
        _program: &Program,
    ) -> Result<(Export, Config), Refusal> {
        Err(Refusal(FIXED_SIZES.into()))
    }
}

/// A device in use. It keeps arrays and contexts between trials, and a crash ends it.
///
/// A process that it starts while building or evaluating is killed when that call is over.
pub trait Session: Sync {
    /// Builds in a folder that holds the candidate's files. Called from several threads at once.
    fn build(&self, build_dir: &BuildDir) -> Result<(), Failure>;

    /// What builds as [`Self::build`] does, but may go on during the other calls.
    fn builder(&self) -> Option<Arc<dyn Builder>> {
        None
    }

    /// Makes the inputs and the reference answer. Called once, before the first `evaluate`.
    fn prepare(&mut self, scratch: &Path) -> Result<Preparation, Error>;

    /// Checks and times built candidates, at most [`Capabilities::batch`] of them, in order.
    fn evaluate(&mut self, jobs: &[(&BuildDir, &Job)], watch: &mut dyn Watch) -> Vec<Outcome>;

    /// Runs a built candidate once on the caller's arrays, unchecked.
    fn execute(
        &mut self,
        build_dir: &BuildDir,
        arrays: &mut [Buffer],
        first_step: u64,
        watch: &mut dyn Watch,
    ) -> Result<Measurement, Failure>;

    /// Fails if something in the results' key has changed since the session was opened.
    fn verify(&self) -> Result<(), Error> {
        Ok(())
    }
}

/// Builds without a device.
pub trait Builder: Send + Sync {
    /// As [`Session::build`].
    fn build(&self, build_dir: &BuildDir) -> Result<(), Failure>;
}

/// Enforces deadlines from outside, on code that a session cannot stop by itself.
pub trait Watch {
    /// Has the worker ended unless it calls again, or finishes, within this time.
    fn expect_progress(&mut self, within: Option<Duration>);
}

/// What a probe found.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Device {
    /// For people, and part of a result's key.
    pub name: String,
    /// Where its figures come from.
    pub evidence: Evidence,
    /// The backend's share of a result's key. Each name reads well before "changed".
    pub facts: BTreeMap<String, String>,
    /// Figures that constraints may name.
    pub limits: Vec<(String, i64)>,
    /// How it likes to be fed.
    pub capabilities: Capabilities,
    /// Whatever else the backend's own `plan` and `open` need.
    pub details: serde_json::Value,
}

/// Where a figure comes from.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Evidence {
    /// Timed on the target.
    Measured,
    /// From a vendor tool's report.
    Synthesized,
    /// From our model.
    Estimated,
}

/// What the search loop needs to know of a device.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Capabilities {
    /// How many builds may run at once.
    pub parallel_builds: usize,
    /// How many candidates one call of `evaluate` should get, where a call has a high fixed cost.
    pub batch: usize,
}

/// One line of `tune doctor`.
#[derive(Clone, Debug, Serialize)]
pub struct Finding {
    /// What was looked for.
    pub item: String,
    /// Whether it is there and works.
    pub ok: bool,
    /// What was found, or how to get it.
    pub detail: String,
}

impl Finding {
    pub(crate) fn of(item: &str, found: Result<String, Error>) -> Self {
        Self {
            item: item.into(),
            ok: found.is_ok(),
            detail: found.unwrap_or_else(|error| error.to_string()),
        }
    }
}
