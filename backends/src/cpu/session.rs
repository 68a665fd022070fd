//! Building, checking and timing candidates inside a worker.
//!
//! OpenMP pins the thread that loads a kernel, and children inherit that. So kernels run on the
//! caller's thread, and compilers start from rayon's, which exist before anything is loaded.

use std::path::Path;
use std::time::{Duration, Instant};

use rayon::prelude::*;
use spaces::program::Program;
use spaces::{BackendSettings, SpaceFile};

use super::backend::{generator_for, program_of};
use super::generator::{Generator, Machine};
use super::host;
use super::library::{ADAPTER, Instance, adapter};
use super::toolchain::Toolchain;
use crate::check::{Arrays, Reference, Trust};
use crate::memory::{self, Buffer, SLOW_BYTES_PER_SECOND, human_bytes, total_bytes};
use crate::{
    Candidate, Error, Failure, Fault, Job, Measurement, Outcome, Placed, Preparation, Problem,
    Session, Watch,
};

const DEFAULT_BUILD_DEADLINE: Duration = Duration::from_secs(120);
/// Shorter runs are repeated to fill this time, so that the clock and wake-ups do not count.
const LEAST_SAMPLE_SECONDS: f64 = 2e-3;
const MOST_REPEATS: u32 = 2000;
/// A first run pays for page faults and cold caches, so it has to lose by this much more.
const COLD_FACTOR: f64 = 4.0;

pub(super) struct CpuSession {
    problem: Problem,
    program: Program,
    machine: Machine,
    toolchain: Toolchain,
    bench: Option<Bench>,
}

/// What stays in memory between trials.
struct Bench {
    arrays: Arrays,
    reference: Reference,
    /// The memory left for a candidate's own buffers.
    headroom: u64,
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
        let bench = Bench {
            arrays,
            reference,
            headroom,
        };
        Ok((bench, preparation))
    }

    fn measure(&mut self, placed: &Placed, job: &Job, watch: &mut dyn Watch) -> Outcome {
        let Bench {
            arrays,
            reference,
            headroom,
        } = self.bench.as_mut().expect("`prepare` comes first");
        fits(&placed.candidate, *headroom)?;
        let chores = total_bytes(&self.problem.file.arguments) as f64 / SLOW_BYTES_PER_SECOND;
        let mut timer = Timer::start(placed, job.deadline, Duration::from_secs_f64(chores), watch)?;
        let checked =
            reference.check(arrays, &mut |arrays, steps| timer.time(arrays, 0, steps, 1))?;

        let steps = self.program.steps.unwrap_or(1);
        let handicap = if reference.warms_up() {
            1.0
        } else {
            COLD_FACTOR
        };
        let is_cold = self.problem.options.cold;
        let telling = reference.steps() == steps && checked >= LEAST_SAMPLE_SECONDS;
        let mut samples = Vec::new();
        if telling && job.is_hopeless(&[checked / handicap]) {
            samples.push(checked);
        }
        let mut repeats = repeats_for(checked * steps as f64 / reference.steps().max(1) as f64);
        let started = Instant::now();
        while job.wants_more(&samples, started.elapsed()) {
            arrays.restore_outputs();
            if is_cold {
                host::empty_caches();
                samples.push(timer.time(&mut arrays.working, 0, steps, 1)?);
                continue;
            }
            let seconds = timer.time(&mut arrays.working, 0, steps, repeats)?;
            match repeats_for(seconds) {
                more if more > 2 * repeats => repeats = more,
                _ => samples.push(seconds),
            }
        }
        arrays
            .check_untouched()
            .map_err(|why| Fault::Wrong.because(why))?;
        Ok(Measurement {
            cut_short: job.is_hopeless(&samples),
            samples,
            checked: true,
            metrics: [("extra_bytes".into(), placed.candidate.extra_bytes as f64)].into(),
        })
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
        let (bench, preparation) =
            self.learn(scratch, Trust::new(self.problem.options.tolerance))?;
        self.bench = Some(bench);
        Ok(preparation)
    }

    fn evaluate(&mut self, jobs: &[(&Placed, &Job)], watch: &mut dyn Watch) -> Vec<Outcome> {
        let mut evaluate = |placed, job| {
            let outcome = self.measure(placed, job, watch);
            if let (Err(_), Some(bench)) = (&outcome, &mut self.bench) {
                bench.arrays.restore_everything();
            }
            outcome
        };
        jobs.iter()
            .map(|(placed, job)| evaluate(placed, job))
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

/// Runs a kernel under a deadline.
struct Timer<'a> {
    instance: Instance,
    deadline: Option<Duration>,
    /// The deadline, plus time for the work between two runs.
    patience: Option<Duration>,
    watch: &'a mut dyn Watch,
}

impl<'a> Timer<'a> {
    fn start(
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

    fn time(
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

fn repeats_for(seconds: f64) -> u32 {
    ((LEAST_SAMPLE_SECONDS / seconds).ceil() as u32).clamp(1, MOST_REPEATS)
}

fn fits(candidate: &Candidate, headroom: u64) -> Result<(), Failure> {
    if candidate.extra_bytes <= headroom {
        return Ok(());
    }
    let [needed, left] = [candidate.extra_bytes, headroom].map(human_bytes);
    Err(Fault::Infeasible.because(format!(
        "its buffers need {needed} of memory, and {left} is left"
    )))
}
