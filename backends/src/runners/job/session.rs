//! A problem's candidates, shared out among jobs.

use std::path::Path;

use spaces::program::Program;

use super::Site;
use super::data::Data;
use super::plain::{self, PlainSource};
use super::submitter::{Submitter, unwritable};
use crate::host::memory::{Buffer, total_bytes};
use crate::measure::ProgramCheck;
use crate::{
    BuildDir, Error, Failure, Fault, Files, Job, Measurement, Outcome, Preparation, Problem,
    Session, Watch,
};

/// Arrays of up to this size get their answers from one process, which is quicker than several jobs.
const LARGEST_IN_ONE_PROCESS: u64 = 16 << 20;

/// Runs a problem's candidates at a [`Site`].
pub struct JobSession {
    problem: Problem,
    program: Program,
    submitter: Submitter,
    /// With it, the ranks make the answers themselves.
    plain: Option<PlainSource>,
    /// Replaces the time of the reference, where that ran on another kind of machine.
    baseline: Option<Option<f64>>,
    data: Option<Data>,
    /// Why no job can run, whatever is in it.
    trouble: Option<Error>,
}

impl JobSession {
    pub fn new(problem: &Problem, site: Site, support: Files) -> Result<Self, Error> {
        Ok(Self {
            program: problem.program()?.clone(),
            problem: problem.clone(),
            submitter: Submitter::new(site, support, problem.options.timeout)?,
            plain: None,
            baseline: None,
            data: None,
            trouble: None,
        })
    }

    pub fn with_plain_loops(self, plain: PlainSource) -> Self {
        Self {
            plain: Some(plain),
            ..self
        }
    }

    /// For a target that is not this machine, whose baseline takes so long if that is known.
    pub fn elsewhere(self, baseline: Option<f64>) -> Self {
        Self {
            baseline: Some(baseline),
            ..self
        }
    }

    /// A candidate that ends its job takes no other with it: the rest go into a new one.
    fn run_all(&self, entrants: &[(&BuildDir, Job)], data: &Data) -> Result<Vec<Outcome>, Error> {
        let mut outcomes = Vec::new();
        while outcomes.len() < entrants.len() {
            let (left, steps) = (&entrants[outcomes.len()..], (0, self.steps()));
            outcomes.extend(self.submitter.submit(&self.program, left, data, steps)?);
        }
        outcomes
            .iter_mut()
            .flatten()
            .for_each(|measurement| measurement.pass(data.coverage.clone()));
        Ok(outcomes)
    }

    fn steps(&self) -> u64 {
        self.program.steps.unwrap_or(1)
    }

    fn give_up(&mut self, trouble: Error) -> Failure {
        Fault::Run.because(self.trouble.insert(trouble).to_string())
    }
}

impl Session for JobSession {
    fn build(&self, build_dir: &BuildDir) -> Result<(), Failure> {
        self.submitter.build(&self.program, build_dir)
    }

    fn prepare(&mut self, scratch: &Path) -> Result<Preparation, Error> {
        let is_large = total_bytes(&self.problem.file.arguments) > LARGEST_IN_ONE_PROCESS;
        if let Some(source) = self.plain.as_ref().filter(|_| is_large)
            && let Some((data, preparation)) =
                plain::answers(&self.problem, &self.submitter, source, scratch)?
        {
            self.data = Some(data);
            return Ok(preparation);
        }
        let (mut check, mut preparation) = ProgramCheck::for_elsewhere(&self.problem, scratch)?;
        let data = Data::with_answers(scratch.join("data"), &mut check.arrays, &check.reference);
        self.data = Some(data.map_err(unwritable)?);
        preparation.baseline_seconds = self.baseline.unwrap_or(preparation.baseline_seconds);
        preparation.is_baseline_final &= self.baseline.is_none();
        Ok(preparation)
    }

    fn evaluate(&mut self, jobs: &[(&BuildDir, &Job)], watch: &mut dyn Watch) -> Vec<Outcome> {
        watch.expect_progress(None);
        let data = self.data.as_ref().expect("`prepare` comes first");
        let screened = |build_dir: &BuildDir, job: &Job| {
            build_dir.candidate.estimate().filter(|_| job.screening)
        };
        let entrants = jobs
            .iter()
            .filter(|(build_dir, job)| screened(build_dir, job).is_none());
        // An emulator's time means nothing, but what it counts has to be of a whole run.
        let entrants = entrants.map(|&(build_dir, job)| match build_dir.candidate.estimate() {
            Some(_) => (
                build_dir,
                self.submitter
                    .unhurried(usize::from(!data.checks(self.steps()))),
            ),
            None => (build_dir, *job),
        });
        let mut outcomes = match self.run_all(&entrants.collect::<Vec<_>>(), data) {
            Ok(outcomes) => outcomes.into_iter(),
            Err(trouble) => return vec![Err(self.give_up(trouble)); jobs.len()],
        };
        let outcome = |&(build_dir, job): &(&BuildDir, &Job)| match screened(build_dir, job) {
            Some(seconds) => Ok(Measurement {
                samples: vec![seconds],
                ..Default::default()
            }),
            None => outcomes.next().expect("each entrant has an outcome"),
        };
        jobs.iter().map(outcome).collect()
    }

    fn execute(
        &mut self,
        build_dir: &BuildDir,
        arrays: &mut [Buffer],
        first_step: u64,
        watch: &mut dyn Watch,
    ) -> Outcome {
        watch.expect_progress(None);
        let mut run = || {
            let data = Data::write(build_dir.folder.join("data"), arrays).map_err(unwritable)?;
            let (entrant, steps) = (
                (build_dir, self.submitter.unhurried(1)),
                (first_step, self.steps()),
            );
            let mut outcomes = self
                .submitter
                .submit(&self.program, &[entrant], &data, steps)?;
            if outcomes[0].is_ok() {
                data.read(&self.program, arrays).map_err(unwritable)?;
            }
            Ok(outcomes.remove(0))
        };
        run().unwrap_or_else(|trouble| Err(self.give_up(trouble)))
    }

    fn verify(&self) -> Result<(), Error> {
        self.trouble.clone().map_or(Ok(()), Err)
    }
}
