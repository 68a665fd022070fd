//! Checking and timing one built candidate, in as few runs as will do.

use std::collections::HashSet;
use std::path::PathBuf;
use std::time::{Duration, Instant};

use super::host;
use super::library::Instance;
use crate::check::{Arrays, Coverage, Reference};
use crate::memory::{Buffer, SLOW_BYTES_PER_SECOND, human_bytes, total_bytes};
use crate::{Candidate, Failure, Fault, Job, Measurement, Outcome, Placed, Problem, Watch};

/// Shorter runs are repeated to fill this time, so that the clock and wake-ups do not count.
const LEAST_SAMPLE_SECONDS: f64 = 2e-3;
const MOST_REPEATS: u32 = 2000;
/// A first run pays for page faults and cold caches, so it has to lose by this much more.
const COLD_FACTOR: f64 = 4.0;
/// A run this long hardly notices that it is the first, so a checked one serves as a sample too.
const LONG_RUN_SECONDS: f64 = 0.1;

/// What stays in memory between trials.
pub struct Bench {
    pub arrays: Arrays,
    pub reference: Reference,
    /// The memory left for a candidate's own buffers.
    headroom: u64,
    steps: u64,
    is_cold: bool,
    /// The longest that restoring and comparing may take.
    chores: Duration,
    /// The builds with long runs that have passed the early check, which a final need not repeat in every round.
    passed_early: HashSet<PathBuf>,
}

impl Bench {
    pub fn new(problem: &Problem, arrays: Arrays, reference: Reference, headroom: u64) -> Self {
        let file = &problem.file;
        Self {
            arrays,
            reference,
            headroom,
            steps: file
                .program()
                .and_then(|program| program.steps)
                .unwrap_or(1),
            is_cold: problem.options.cold,
            chores: Duration::from_secs_f64(
                total_bytes(&file.arguments) as f64 / SLOW_BYTES_PER_SECOND,
            ),
            passed_early: HashSet::new(),
        }
    }

    /// Leaves the arrays fit for the next candidate, whatever this one does.
    pub fn measure(&mut self, placed: &Placed, job: &Job, watch: &mut dyn Watch) -> Outcome {
        fits(&placed.candidate, self.headroom)?;
        let mut timer = Timer::start(placed, job.deadline, self.chores, watch)?;
        let measured = self.run(placed, job, &mut timer).and_then(|measurement| {
            self.arrays
                .check_untouched()
                .map_err(|why| Fault::Wrong.because(why))?;
            Ok(measurement)
        });
        measured.inspect_err(|_| self.arrays.restore_everything())
    }

    fn run(&mut self, placed: &Placed, job: &Job, timer: &mut Timer) -> Outcome {
        let mut measurement = Measurement {
            metrics: [("extra_bytes".into(), placed.candidate.extra_bytes as f64)].into(),
            ..Measurement::default()
        };
        if let Some(short) = job.short_run
            && short.prunes(self.time_afresh(timer, short.steps, 1)?, &mut measurement)
        {
            return Ok(measurement);
        }
        let (checked, coverage) = self.check(placed, job, timer)?;
        let is_whole = self.reference.steps() == self.steps;
        let handicap = if self.reference.warms_up() {
            1.0
        } else {
            COLD_FACTOR
        };
        let is_long = checked >= LONG_RUN_SECONDS && !self.is_cold;
        let is_lost = checked >= LEAST_SAMPLE_SECONDS && job.is_hopeless(&[checked / handicap]);
        let mut samples = Vec::from_iter((is_whole && (is_long || is_lost)).then_some(checked));

        let mut repeats =
            self.repeats_for(checked * self.steps as f64 / self.reference.steps().max(1) as f64);
        let (started, spent) = (
            Instant::now(),
            Duration::from_secs_f64(samples.iter().sum()),
        );
        while job.wants_more(&samples, spent + started.elapsed()) {
            let seconds = self.time_afresh(timer, self.steps, repeats)?;
            match self.repeats_for(seconds) {
                more if more > 2 * repeats => repeats = more,
                _ => samples.push(seconds),
            }
        }
        Ok(Measurement {
            cut_short: job.is_hopeless(&samples),
            samples,
            ..measurement.passed(coverage)
        })
    }

    /// Gives the seconds of the longest run. Where runs are long it goes first, and may spare a clear loser the others.
    fn check(
        &mut self,
        placed: &Placed,
        job: &Job,
        timer: &mut Timer,
    ) -> Result<(f64, Coverage), Failure> {
        let mut coverage = self.reference.coverage.clone();
        let run = &mut |arrays: &mut [Buffer], steps, _: &_| timer.time(arrays, 0, steps, 1);
        let is_long = job.cutoff.is_some_and(|cutoff| cutoff >= LONG_RUN_SECONDS);
        if is_long && self.reference.steps() == self.steps {
            let seconds = self.reference.check_last(&mut self.arrays, run)?;
            match job.is_hopeless(&[seconds]) {
                true => coverage.exact_sums = false,
                false => self.reference.check_early(&mut self.arrays, run)?,
            }
            return Ok((seconds, coverage));
        }
        if !self.passed_early.contains(&placed.folder) {
            self.reference.check_early(&mut self.arrays, run)?;
        }
        let seconds = self.reference.check_last(&mut self.arrays, run)?;
        if seconds >= LONG_RUN_SECONDS {
            self.passed_early.insert(placed.folder.clone());
        }
        Ok((seconds, coverage))
    }

    fn time_afresh(&mut self, timer: &mut Timer, steps: u64, repeats: u32) -> Result<f64, Failure> {
        self.arrays.restore_outputs();
        if self.is_cold {
            host::empty_caches();
        }
        timer.time(&mut self.arrays.working, 0, steps, repeats)
    }

    fn repeats_for(&self, seconds: f64) -> u32 {
        let most = if self.is_cold { 1 } else { MOST_REPEATS };
        ((LEAST_SAMPLE_SECONDS / seconds).ceil() as u32).clamp(1, most)
    }
}

/// Runs a kernel under a deadline.
pub struct Timer<'a> {
    instance: Instance,
    deadline: Option<Duration>,
    /// The deadline, plus time for the work between two runs.
    patience: Option<Duration>,
    watch: &'a mut dyn Watch,
}

impl<'a> Timer<'a> {
    pub fn start(
        placed: &Placed,
        deadline: Option<Duration>,
        chores: Duration,
        watch: &'a mut dyn Watch,
    ) -> Result<Self, Failure> {
        let patience = deadline.map(|deadline| deadline.saturating_add(chores));
        watch.expect_progress(patience);
        Ok(Self {
            instance: Instance::load(&placed.folder)?,
            deadline,
            patience,
            watch,
        })
    }

    pub fn time(
        &mut self,
        arrays: &mut [Buffer],
        first_step: u64,
        steps: u64,
        repeats: u32,
    ) -> Result<f64, Failure> {
        self.watch.expect_progress(self.patience);
        let seconds = self.instance.time(arrays, first_step, steps, repeats)?;
        Fault::check_deadline(seconds, self.deadline)
    }
}

pub fn fits(candidate: &Candidate, headroom: u64) -> Result<(), Failure> {
    if candidate.extra_bytes <= headroom {
        return Ok(());
    }
    let [needed, left] = [candidate.extra_bytes, headroom].map(human_bytes);
    Err(Fault::Infeasible.because(format!(
        "its buffers need {needed} of memory, and {left} is left"
    )))
}
