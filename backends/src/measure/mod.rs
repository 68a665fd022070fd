//! The one loop that checks and times a built candidate, in as few runs as will do.
//!
//! A runner brings a [`Subject`], which runs the candidate, and a [`Check`], which knows the answers.
//! Only candidates that run as jobs of their own have another loop, in `tune-job.c`.

mod program;

use std::path::Path;
use std::time::{Duration, Instant};

use spaces::Argument;

pub use self::program::ProgramCheck;
use crate::check::{Answer, Arrays, DataSet, Run};
use crate::host::memory::{Buffer, SLOW_BYTES_PER_SECOND, total_bytes};
use crate::{Coverage, Failure, Fault, Job, Measurement, Outcome, Watch};

/// Shorter runs are repeated to fill this time, so that the clock and wake-ups do not count.
const LEAST_SAMPLE_SECONDS: f64 = 2e-3;
/// A first run pays for page faults and cold caches, so it has to lose by this much more.
const COLD_FACTOR: f64 = 4.0;
/// A run this long hardly notices that it is the first, so a checked one serves as a sample too.
const LONG_RUN_SECONDS: f64 = 0.1;

/// A device that dozes runs for this long before it is timed.
const WAKING_SECONDS: f64 = 0.02;

/// A built candidate, loaded where it runs.
pub trait Subject {
    /// Runs from `t = 0` on arrays that hold `data`, leaves the results in them, and gives the seconds.
    fn run(&mut self, arrays: &mut [Buffer], steps: u64, data: &DataSet) -> Result<f64, Failure>;

    /// The mean seconds of at most `repeats` runs, from the data that is tuned on.
    fn time(&mut self, arrays: &mut Arrays, steps: u64, _repeats: u32) -> Result<f64, Failure> {
        arrays.restore_outputs();
        self.run(&mut arrays.working, steps, &DataSet::default())
    }

    /// Whether its device slows its clock while it idles, as a GPU does while the host compares answers.
    fn dozes(&self) -> bool {
        false
    }

    /// Brings the results of the last timed run to the host, for a check that judges them too.
    fn fetch(&mut self, _arrays: &mut [Buffer]) -> Result<(), Failure> {
        Ok(())
    }
}

/// A function that runs a candidate on the host's arrays is all that a simulator needs.
impl<F: FnMut(&mut [Buffer], u64) -> Result<f64, Failure>> Subject for F {
    fn run(&mut self, arrays: &mut [Buffer], steps: u64, _: &DataSet) -> Result<f64, Failure> {
        self(arrays, steps)
    }
}

/// The arrays that candidates run on, and what they should hold afterwards.
pub trait Check {
    fn arrays(&mut self) -> &mut Arrays;

    /// Of a timed run.
    fn steps(&self) -> u64 {
        1
    }

    /// Judges the candidate that was built in `folder`. One that the `job` shows to be a clear loser
    /// may be spared some runs.
    fn check(&mut self, folder: &Path, job: Option<&Job>, run: Run) -> Result<Checked, Failure>;

    /// Judges what the timed runs have left.
    fn check_again(&self) -> Result<(), Failure>;
}

/// What a passed check shows.
pub struct Checked {
    /// `None` where there is no reference.
    pub coverage: Option<Coverage>,
    /// The time of a whole run, going by its longest.
    pub seconds: f64,
    /// Whether that run was a whole one, so that its time may count.
    pub is_sample: bool,
    /// Whether other runs came before it.
    pub is_warm: bool,
}

/// Where a candidate's figures come from.
pub enum Clock {
    /// From timing it. A sample takes in at most so many runs.
    Timed { most_repeats: u32 },
    /// From a model or a report. Its runs only show its answer.
    Predicted(Measurement),
}

/// How long a run may take.
#[derive(Clone, Copy, Default)]
pub struct Timeout {
    pub run: Option<Duration>,
    /// For the work around it, such as restoring and comparing the arrays.
    pub slack: Duration,
    /// For a checked run, in which a driver may still be compiling.
    pub warm_up: Duration,
}

impl Timeout {
    pub fn new(run: Option<Duration>, arguments: &[Argument]) -> Self {
        Self {
            run,
            slack: Duration::from_secs_f64(total_bytes(arguments) as f64 / SLOW_BYTES_PER_SECOND),
            warm_up: Duration::ZERO,
        }
    }

    /// Has the worker ended unless the next run, and `more`, is over in time.
    pub fn arm(&self, watch: &mut dyn Watch, more: Duration) {
        watch.expect_progress(
            self.run
                .map(|run| run.saturating_add(self.slack).saturating_add(more)),
        );
    }
}

/// One evaluation.
pub struct Trial<'a> {
    /// Where the candidate was built.
    pub folder: &'a Path,
    pub job: &'a Job,
    pub timeout: Timeout,
    /// Whether the subject empties the caches before each timed run.
    pub is_cold: bool,
    pub watch: &'a mut dyn Watch,
}

impl Trial<'_> {
    /// Leaves the arrays fit for the next candidate, whatever this one does.
    pub fn measure(
        mut self,
        check: &mut dyn Check,
        subject: &mut dyn Subject,
        clock: Clock,
    ) -> Outcome {
        let outcome = match clock {
            Clock::Timed { most_repeats } => self.check_and_time(check, subject, most_repeats),
            Clock::Predicted(figures) => self
                .check(check, subject, None)
                .map(|checked| figures.passed(checked.coverage)),
        };
        outcome.inspect_err(|_| check.arrays().restore_everything())
    }

    /// Without a `job`, the times of its runs mean nothing.
    fn check(
        &mut self,
        check: &mut dyn Check,
        subject: &mut dyn Subject,
        job: Option<&Job>,
    ) -> Result<Checked, Failure> {
        let Timeout { run, warm_up, .. } = self.timeout;
        let deadline = run.filter(|_| job.is_some() && warm_up.is_zero());
        check.check(self.folder, job, &mut |arrays, steps, data| {
            self.timeout.arm(self.watch, warm_up);
            Fault::check_deadline(subject.run(arrays, steps, data)?, deadline)
        })
    }

    fn time(
        &mut self,
        check: &mut dyn Check,
        subject: &mut dyn Subject,
        steps: u64,
        repeats: u32,
    ) -> Result<f64, Failure> {
        self.timeout.arm(self.watch, Duration::ZERO);
        Fault::check_deadline(
            subject.time(check.arrays(), steps, repeats)?,
            self.timeout.run,
        )
    }

    fn check_and_time(
        &mut self,
        check: &mut dyn Check,
        subject: &mut dyn Subject,
        most_repeats: u32,
    ) -> Outcome {
        let (job, steps, mut measurement) = (self.job, check.steps(), Measurement::default());
        if let Some(short) = job.short_run
            && short.prunes(self.time(check, subject, short.steps, 1)?, &mut measurement)
        {
            check.check_again()?;
            return Ok(measurement);
        }
        let Checked {
            coverage,
            seconds,
            is_sample,
            is_warm,
        } = match job.is_rerun {
            true => Checked {
                coverage: None,
                seconds: self.time(check, subject, steps, 1)?,
                is_sample: true,
                is_warm: false,
            },
            false => self.check(check, subject, Some(job))?,
        };
        let handicap = if is_warm { 1.0 } else { COLD_FACTOR };
        let is_long = seconds >= LONG_RUN_SECONDS && !self.is_cold;
        let is_lost = seconds >= LEAST_SAMPLE_SECONDS
            && !subject.dozes()
            && job.is_hopeless(&[seconds / handicap]);
        let mut samples = Vec::from_iter((is_sample && (is_long || is_lost)).then_some(seconds));

        let most_repeats = if self.is_cold { 1 } else { most_repeats };
        let repeats_for =
            |seconds: f64| ((LEAST_SAMPLE_SECONDS / seconds).ceil() as u32).clamp(1, most_repeats);
        let mut repeats = repeats_for(seconds);
        if subject.dozes() && !is_long && !self.is_cold {
            self.time(
                check,
                subject,
                steps,
                ((WAKING_SECONDS / seconds) as u32).clamp(1, most_repeats),
            )?;
        }
        let (started, spent) = (
            Instant::now(),
            Duration::from_secs_f64(samples.iter().sum()),
        );
        while job.wants_more(&samples, spent + started.elapsed()) {
            let seconds = self.time(check, subject, steps, repeats)?;
            match repeats_for(seconds) {
                more if more > 2 * repeats => repeats = more,
                _ => samples.push(seconds),
            }
        }
        subject.fetch(&mut check.arrays().working)?;
        check.check_again()?;
        Ok(Measurement {
            cut_short: job.is_hopeless(&samples),
            samples,
            ..measurement.passed(coverage)
        })
    }
}

/// The user's own kernel may keep state, so its answer is judged after the last run as well as the first.
impl Check for Answer {
    fn arrays(&mut self) -> &mut Arrays {
        &mut self.arrays
    }

    fn check(&mut self, _: &Path, _: Option<&Job>, run: Run) -> Result<Checked, Failure> {
        Ok(Checked {
            seconds: Self::check(self, &mut |arrays| run(arrays, 1, &DataSet::default()))?,
            coverage: self.coverage(),
            is_sample: false,
            is_warm: false,
        })
    }

    fn check_again(&self) -> Result<(), Failure> {
        self.judge()
            .map_err(|why| Fault::Wrong.because(format!("in a later run, {why}")))
    }
}
