//! Building, checking and timing candidates inside a worker.
//!
//! OpenMP pins the thread that loads a kernel, and children inherit that. So kernels run on the
//! caller's thread, and compilers start from rayon's, which exist before anything is loaded.

use std::path::{Path, PathBuf};
use std::time::Duration;

use rayon::prelude::*;
use spaces::program::Program;
use spaces::{BackendSettings, SpaceFile};

use super::backend::{generator_for, program_of};
use super::bench::{Bench, Timer, fits};
use super::generator::{Generator, Machine};
use super::host;
use super::library::{ADAPTER, Instance, adapter};
use super::toolchain::Toolchain;
use crate::check::{Arrays, Reference, Trust};
use crate::memory::{self, Buffer};
use crate::{
    Candidate, Error, Failure, Fault, Job, Measurement, Outcome, Placed, Preparation, Problem,
    Session, Watch,
};

const DEFAULT_BUILD_DEADLINE: Duration = Duration::from_secs(120);

pub(super) struct CpuSession {
    problem: Problem,
    program: Program,
    machine: Machine,
    toolchain: Toolchain,
    bench: Option<Bench>,
    /// The scratch folder, and the notes that the preparation gave.
    prepared: Option<(PathBuf, Vec<String>)>,
    /// Later notes, until a measurement takes them along.
    news: Vec<String>,
}

impl CpuSession {
    pub fn new(problem: &Problem, machine: Machine, toolchain: Toolchain) -> Result<Self, Error> {
        rayon::broadcast(|_| ());
        let program = program_of(&problem.file)?.clone();
        Ok(Self {
            problem: problem.clone(),
            program,
            machine,
            toolchain,
            bench: None,
            prepared: None,
            news: Vec::new(),
        })
    }

    /// Builds the plain lowering of the problem or of its twin.
    fn build_plain(&self, plain: Candidate, folder: &Path) -> Result<Placed, Error> {
        let placed = plain.place(folder.to_owned())?;
        let Err(failure) = self.build(&placed) else {
            return Ok(placed);
        };
        if failure.fault == Fault::Timeout {
            return Err(Error::Failed(format!(
                "cannot build the plain loop: {failure}; raise --timeout"
            )));
        }
        self.toolchain.try_out()?;
        Err(Error::Failed(format!(
            "cannot build the plain loop, so no candidate was tried: {failure}"
        )))
    }

    fn plain(&self, file: &SpaceFile) -> Result<Candidate, Error> {
        Ok(generator_for(file, &self.machine)?.plain().into())
    }

    fn learn(&self, scratch: &Path, mut trust: Trust) -> Result<(Bench, Preparation), Error> {
        let file = &self.problem.file;
        let plain = self.plain(file)?;
        let headroom =
            Arrays::require_memory(&file.arguments, plain.extra_bytes)? + plain.extra_bytes;
        let mut arrays = Arrays::new(&file.arguments)?;

        let twin = file.shrunk();
        let mut plains = vec![(plain, "plain")];
        plains.extend(
            twin.as_ref()
                .map(|twin| self.plain(twin))
                .transpose()?
                .map(|plain| (plain, "twin")),
        );
        let build = |(plain, folder)| self.build_plain(plain, &scratch.join(folder));
        let built = rayon::scope(|_| {
            plains
                .into_par_iter()
                .map(build)
                .collect::<Result<Vec<_>, _>>()
        })?;

        let load = |plain: &Placed| {
            let instance = Instance::load(&plain.folder)
                .map_err(|failure| Error::Failed(format!("the plain loop failed: {failure}")))?;
            Ok::<_, Error>(move |arrays: &mut [Buffer], steps, lean| match lean {
                0 => instance.time(arrays, 0, steps, 1),
                _ => instance.time_leaning(arrays, steps, lean),
            })
        };
        if let Some(twin) = &twin {
            trust.confirm(twin, &mut load(&built[1])?)?;
        }
        let (reference, preparation) =
            trust.learn(&self.program, &mut arrays, &mut load(&built[0])?)?;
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

    /// Makes it again, with every nudged run, if it has been given up.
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
        let deadline = self
            .problem
            .options
            .timeout
            .unwrap_or(DEFAULT_BUILD_DEADLINE);
        build(&self.program, &self.toolchain, placed, deadline)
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

fn build(
    program: &Program,
    toolchain: &Toolchain,
    placed: &Placed,
    deadline: Duration,
) -> Result<(), Failure> {
    std::fs::write(placed.folder.join(ADAPTER), adapter(program))
        .map_err(|cause| Fault::Build.because(format!("cannot write {ADAPTER}: {cause}")))?;
    toolchain.link(
        &placed.folder,
        &[&format!("{}.c", program.name), ADAPTER],
        deadline,
    )
}

/// Builds a program's plain lowering in a new folder, to be the reference for another kind of kernel.
pub fn plain_loop(
    program: &Program,
    settings: &BackendSettings,
    folder: &Path,
) -> Result<impl Fn(&mut [Buffer]) -> Result<(), Failure> + use<>, Error> {
    rayon::broadcast(|_| ());
    let toolchain = Toolchain::choose(settings)?;
    let generator = Generator::new(program, &host::machine(&toolchain.identify()?))
        .map_err(|refusal| Error::Input(refusal.0))?;
    let placed = Candidate::from(generator.plain()).place(folder.into())?;
    let instance = build(program, &toolchain, &placed, DEFAULT_BUILD_DEADLINE)
        .and_then(|()| Instance::load(folder))
        .map_err(|failure| Error::Failed(format!("cannot build the reference: {failure}")))?;
    let steps = program.steps.unwrap_or(1);
    Ok(move |arrays: &mut [Buffer]| instance.time(arrays, 0, steps, 1).map(drop))
}

/// A problem's inputs and answers by the plain loop here, for candidates that run in jobs.
pub fn reference(
    problem: &Problem,
    scratch: &Path,
) -> Result<(Arrays, Reference, Preparation), Error> {
    let toolchain = Toolchain::choose(&problem.file.backend("cpu"))?;
    let session = CpuSession::new(problem, host::machine(&toolchain.identify()?), toolchain)?;
    let trust = Trust::new(problem.options.tolerance).keeping_all_cells();
    let (bench, preparation) = session.learn(scratch, trust)?;
    Ok((bench.arrays, bench.reference, preparation))
}
