//! Building, checking and timing candidates inside a worker.
//!
//! OpenMP pins the thread that loads a kernel, and children inherit that. So kernels run on the
//! caller's thread, and compilers start from rayon's, which exist before anything is loaded.

use std::path::{Path, PathBuf};
use std::time::Duration;

use spaces::program::Program;

use super::backend::program_of;
use super::bench::{Bench, Timer, fits};
use super::plain::{Builder, PlainLoops};
use crate::check::{Arrays, Reference, Trust};
use crate::memory::{self, Buffer};
use crate::{
    Error, Failure, Fault, Job, Measurement, Outcome, Placed, Preparation, Problem, Session, Watch,
};

pub(super) struct CpuSession {
    problem: Problem,
    program: Program,
    builder: Builder,
    bench: Option<Bench>,
    /// The scratch folder, and the notes that the preparation gave.
    prepared: Option<(PathBuf, Vec<String>)>,
    /// Later notes, until a measurement takes them along.
    news: Vec<String>,
}

impl CpuSession {
    pub fn new(problem: &Problem, builder: Builder) -> Result<Self, Error> {
        let program = program_of(&problem.file)?.clone();
        Ok(Self {
            problem: problem.clone(),
            program,
            builder,
            bench: None,
            prepared: None,
            news: Vec::new(),
        })
    }

    fn learn(&self, scratch: &Path, mut trust: Trust) -> Result<(Bench, Preparation), Error> {
        let (file, builder) = (&self.problem.file, &self.builder);
        let extra_bytes = builder.generate_plain(&self.program)?.extra_bytes;
        let headroom = Arrays::require_memory(&file.arguments, extra_bytes)? + extra_bytes;
        let mut arrays = Arrays::new(&file.arguments)?;

        // A library is never unloaded, so each needs a path of its own.
        let folder = tempfile::tempdir_in(scratch).map_err(|cause| {
            Error::Failed(format!("cannot write to {}: {cause}", scratch.display()))
        })?;
        let twin = file.shrunk();
        let small = twin.as_ref().map(program_of).transpose()?;
        let build = |program, name| builder.build_plain(program, &folder.path().join(name));
        let (built, built_small) = rayon::join(
            || build(&self.program, "plain"),
            || small.map(|small| build(small, "twin")),
        );
        let (built, built_small) = (built?, built_small.transpose()?);
        if let Some(((twin, small), built)) = twin.as_ref().zip(small).zip(built_small.as_ref()) {
            trust.confirm(twin, &mut PlainLoops::load(builder, small, built)?)?;
        }
        let plain = &mut PlainLoops::load(builder, &self.program, &built)?;
        let (reference, preparation) = trust.learn(&self.program, &mut arrays, plain)?;
        let bench = Bench::new(&self.problem, arrays, reference, headroom);
        Ok((bench, preparation))
    }

    /// Only a reference with its whole allowances may call a candidate wrong.
    fn measure(&mut self, placed: &Placed, job: &Job, watch: &mut dyn Watch) -> Outcome {
        let is_strict = |bench: &mut Bench| bench.reference.is_strict;
        let mut outcome = self.bench(watch)?.measure(placed, job, watch);
        if outcome
            .as_ref()
            .is_err_and(|failure| failure.fault == Fault::Wrong)
            && self.bench.take_if(is_strict).is_some()
        {
            outcome = self.bench(watch)?.measure(placed, job, watch);
        }
        Ok(Measurement {
            notes: outcome
                .as_ref()
                .map(|_| std::mem::take(&mut self.news))
                .unwrap_or_default(),
            ..outcome?
        })
    }

    /// Makes it again, with every perturbed run, if it has been given up.
    fn bench(&mut self, watch: &mut dyn Watch) -> Result<&mut Bench, Failure> {
        let (scratch, told) = self.prepared.as_ref().expect("`prepare` comes first");
        let bench = match self.bench.take() {
            Some(bench) => bench,
            None => {
                watch.expect_progress(None);
                let (bench, preparation) = self
                    .learn(scratch, Trust::new(self.problem.options.tolerance))
                    .map_err(|error| Fault::Run.because(error.to_string()))?;
                self.news = preparation.notes;
                self.news.retain(|note| !told.contains(note));
                bench
            }
        };
        Ok(self.bench.insert(bench))
    }
}

impl Session for CpuSession {
    fn build(&self, placed: &Placed) -> Result<(), Failure> {
        self.builder.build(&self.program, placed)
    }

    fn prepare(&mut self, scratch: &Path) -> Result<Preparation, Error> {
        let (bench, preparation) = self.learn(
            scratch,
            Trust::new(self.problem.options.tolerance).strict_if_slow(),
        )?;
        self.bench = Some(bench);
        self.prepared = Some((scratch.to_owned(), preparation.notes.clone()));
        Ok(preparation)
    }

    fn evaluate(&mut self, jobs: &[(&Placed, &Job)], watch: &mut dyn Watch) -> Vec<Outcome> {
        jobs.iter()
            .map(|(placed, job)| self.measure(placed, job, watch))
            .collect()
    }

    fn execute(
        &mut self,
        placed: &Placed,
        arrays: &mut [Buffer],
        first_step: u64,
        watch: &mut dyn Watch,
    ) -> Outcome {
        fits(&placed.candidate, memory::available())?;
        let mut timer = Timer::start(placed, self.problem.options.timeout, Duration::ZERO, watch)?;
        let seconds = timer.time(arrays, first_step, self.program.steps.unwrap_or(1), 1)?;
        memory::check_guards(arrays, &self.problem.file.arguments)?;
        Ok(Measurement {
            samples: vec![seconds],
            ..Default::default()
        })
    }
}

/// A problem's inputs and answers by the plain loop here, for candidates that run in jobs.
pub fn reference(
    problem: &Problem,
    scratch: &Path,
) -> Result<(Arrays, Reference, Preparation), Error> {
    let builder = Builder::here(&problem.file.backend("cpu"), problem.options.timeout)?;
    let session = CpuSession::new(problem, builder)?;
    let trust = Trust::new(problem.options.tolerance).keeping_all_cells();
    let (bench, preparation) = session.learn(scratch, trust)?;
    Ok((bench.arrays, bench.reference, preparation))
}
