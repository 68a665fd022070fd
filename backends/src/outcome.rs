//! What is asked of one evaluation, and what can come of it.

use std::collections::BTreeMap;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::Coverage;

/// A fault of the whole problem or machine, rather than of one candidate.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, thiserror::Error)]
pub enum Error {
    /// The user has to change or install something.
    #[error("{0}")]
    Input(String),
    /// Something that should have worked did not.
    #[error("{0}")]
    Failed(String),
}

impl Error {
    /// Stands for a compiler that was not looked for, since nothing is to be built.
    pub(crate) fn not_asked() -> Self {
        Self::Failed(
            "the compiler that the space file names is started only to search or to run".into(),
        )
    }
}

impl From<codegen::Refusal> for Error {
    fn from(refusal: codegen::Refusal) -> Self {
        Self::Input(refusal.0)
    }
}

impl From<spaces::Error> for Error {
    fn from(error: spaces::Error) -> Self {
        Self::Input(error.to_string())
    }
}

/// How thoroughly to time one candidate.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Job {
    /// Take at least this many samples, unless it is cut short.
    pub min_samples: usize,
    /// Never take more than this many.
    pub max_samples: usize,
    /// Between the two, go on until sampling has taken this long.
    pub enough: Duration,
    /// Give it up as soon as its fastest sample is slower than this many seconds.
    pub cutoff: Option<f64>,
    /// Go on to three samples while their mean is below this many seconds, so that one lucky run sets no record.
    pub record: Option<f64>,
    /// The longest that one run may take.
    pub deadline: Option<Duration>,
    /// Where nothing has worked and there is no baseline, the longest to wait for one run.
    pub timeout: Option<Duration>,
    /// Whether a backend that predicts its figures may leave the answer unchecked for now.
    /// Finalists are evaluated again without this.
    pub screening: bool,
    /// Whether this build has just passed its check, so that it need only be timed.
    pub is_rerun: bool,
    /// A run of fewer steps to make first.
    pub short_run: Option<ShortRun>,
}

/// A run of a few steps, which may spare a clear loser the rest.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct ShortRun {
    /// How many.
    pub steps: u64,
    /// If it takes more seconds than this, the candidate gets no samples and no check.
    pub cutoff: Option<f64>,
}

impl ShortRun {
    /// The metric that says how many steps it had.
    pub const STEPS: &str = "short_steps";
    /// The metric that says how long it took.
    pub const SECONDS: &str = "short_seconds";

    /// With fewer steps, what a run does only once counts for too much.
    const FEWEST_STEPS: u64 = 4;

    /// Its steps and the `full` number, if it saves half. It has whole passes of `depth`, and an
    /// even count, after which no field has to be copied back to the caller's array.
    pub fn steps(full: u64, depth: u64) -> Option<(u64, u64)> {
        let steps = Self::FEWEST_STEPS.checked_next_multiple_of(depth << (depth % 2))?;
        (steps <= full / 2).then_some((steps, full))
    }

    /// Adds its figures to a measurement, and says whether that ends the evaluation.
    pub fn prunes(&self, seconds: f64, measurement: &mut Measurement) -> bool {
        let figures = [(Self::STEPS, self.steps as f64), (Self::SECONDS, seconds)];
        measurement
            .metrics
            .extend(figures.map(|(name, figure)| (name.to_owned(), figure)));
        measurement.cut_short = self.cutoff.is_some_and(|cutoff| seconds > cutoff);
        measurement.cut_short
    }
}

impl Job {
    /// The fewest samples whose median ignores a lucky one.
    const SAMPLES_FOR_A_RECORD: usize = 3;

    /// Takes this many samples, whatever they show.
    pub(crate) fn exactly(samples: usize) -> Self {
        Self {
            min_samples: samples,
            max_samples: samples,
            enough: Duration::ZERO,
            cutoff: None,
            record: None,
            deadline: None,
            timeout: None,
            screening: false,
            is_rerun: false,
            short_run: None,
        }
    }

    /// Whether these samples show a clear loser.
    pub fn is_hopeless(&self, samples: &[f64]) -> bool {
        !samples.is_empty()
            && self
                .cutoff
                .is_some_and(|cutoff| samples.iter().all(|&s| s > cutoff))
    }

    /// Whether to take another sample, having spent this long on sampling.
    pub fn wants_more(&self, samples: &[f64], spent: Duration) -> bool {
        let mean = samples.iter().sum::<f64>() / samples.len() as f64;
        let may_be_luck = samples.len() < Self::SAMPLES_FOR_A_RECORD
            && self.record.is_some_and(|record| mean < record);
        let satisfied = samples.len() >= self.min_samples && spent >= self.enough && !may_be_luck;
        !satisfied && samples.len() < self.max_samples && !self.is_hopeless(samples)
    }
}

/// What making the reference showed.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Preparation {
    /// A first, rough time for the baseline.
    pub baseline_seconds: Option<f64>,
    /// Whether that is the user's own function, and takes too long to be timed again.
    pub is_baseline_final: bool,
    /// What the user should know about the check.
    pub notes: Vec<String>,
}

/// A hash for each file, which is named from the space file's folder if it lies there. One that the
/// commands themselves write has none.
pub type Reads = BTreeMap<String, Option<String>>;

/// What came of one candidate.
pub type Outcome = Result<Measurement, Failure>;

/// The figures of a candidate that worked.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Measurement {
    /// Seconds for one run, each from a separate timing. None if a [`ShortRun`] was all that it got.
    pub samples: Vec<f64>,
    /// Other figures, by name.
    pub metrics: BTreeMap<String, f64>,
    /// Whether its answer was compared with a reference.
    pub checked: bool,
    /// How much that shows, where we made the comparison.
    pub coverage: Option<Coverage>,
    /// Whether it was given up as a clear loser.
    pub cut_short: bool,
    /// What the user should know about the check, if it has changed since the preparation.
    pub notes: Vec<String>,
    /// The files that its worker has seen read so far.
    pub reads: Reads,
    /// The seconds that its worker has spent on it, the build included.
    pub effort: Option<f64>,
}

impl Measurement {
    /// Notes that the answer was right, as far as there was a reference.
    pub(crate) fn pass(&mut self, coverage: Option<Coverage>) {
        self.checked = coverage.is_some();
        self.coverage = coverage;
    }

    /// The same, as a value.
    pub(crate) fn passed(mut self, coverage: impl Into<Option<Coverage>>) -> Self {
        self.pass(coverage.into());
        self
    }
}

/// Why a candidate has no figures.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, thiserror::Error)]
#[error("{log}")]
pub struct Failure {
    /// The kind of reason.
    pub fault: Fault,
    /// The reason, with the end of any tool's output.
    pub log: String,
    /// Any figures that it gave all the same, such as those of a design that does not fit.
    pub metrics: BTreeMap<String, f64>,
    /// The files that its worker has seen read so far.
    pub reads: Reads,
    /// The seconds that its worker has spent on it, the build included.
    pub effort: Option<f64>,
    /// Whether a tool, the queue or the machine failed, so that it says nothing of the candidate.
    pub is_blameless: bool,
}

/// The ways in which a candidate fails.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Fault {
    /// Its answer differs from the reference, or it wrote where it must not.
    Wrong,
    /// It did not compile.
    Build,
    /// It crashed or reported an error.
    Run,
    /// A build or run passed its deadline.
    Timeout,
    /// The device cannot hold it.
    Infeasible,
}

impl Fault {
    /// Passes on the seconds of a run, unless they are more than was allowed.
    pub(crate) fn check_deadline(seconds: f64, deadline: Option<Duration>) -> Result<f64, Failure> {
        match deadline.filter(|deadline| seconds > deadline.as_secs_f64()) {
            Some(deadline) => Err(Self::Timeout.because(format!(
                "a run took {seconds:.3}s, over the {deadline:.3?} allowed"
            ))),
            None => Ok(seconds),
        }
    }

    /// A failure of this kind.
    pub fn because(self, log: impl Into<String>) -> Failure {
        Failure {
            is_blameless: false,
            fault: self,
            log: log.into(),
            metrics: BTreeMap::new(),
            reads: Reads::new(),
            effort: None,
        }
    }

    /// The same where the candidate is not to blame.
    pub fn blameless(self, log: impl Into<String>) -> Failure {
        Failure {
            is_blameless: true,
            ..self.because(log)
        }
    }
}
