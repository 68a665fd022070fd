//! Checking and timing a `[program]`'s candidates on real devices, inside a worker.

use std::path::{Path, PathBuf};
use std::rc::Rc;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use spaces::SpaceFile;

use super::energy::Meter;
use super::generator::Language;
use super::plan::GpuPlan;
use super::rig::Rig;
use super::script::Script;
use super::workshop::{Workshop, source};
use super::{Gpu, cuda, opencl};
use crate::check::{Arrays, Plain, Reference, Trust};
use crate::memory::{Buffer, SLOW_BYTES_PER_SECOND, total_bytes};
use crate::{
    Builder, Error, Failure, Fault, Job, Measurement, Outcome, Placed, Preparation, Problem,
    Session, Watch,
};

pub struct GpuSession {
    problem: Problem,
    workshop: Workshop,
    /// Only so that builds can share the rest.
    rig: Mutex<Rig>,
    meter: Option<Meter>,
    bench: Option<(Arrays, Reference)>,
}

fn reach(rig: &mut Mutex<Rig>) -> &mut Rig {
    rig.get_mut().expect("it is never locked")
}

impl GpuSession {
    pub fn new(
        problem: &Problem,
        workshop: Workshop,
        devices: &[Option<String>],
    ) -> Result<Self, Error> {
        let is_cuda = workshop.target.profile.language == Language::Cuda;
        let open = |device: &Option<String>| -> Result<Box<dyn Gpu>, Error> {
            Ok(if is_cuda {
                Box::new(cuda::Cuda::open(device.as_deref())?)
            } else {
                Box::new(opencl::OpenCl::open(device.as_deref())?)
            })
        };
        let rig = Rig::new(devices.iter().map(open).collect::<Result<_, _>>()?);
        let meter = (is_cuda && problem.options.energy)
            .then(|| Meter::new(cuda::address(devices[0].as_deref())?));
        Ok(Self {
            problem: problem.clone(),
            workshop,
            rig: Mutex::new(rig),
            meter: meter.transpose()?,
            bench: None,
        })
    }

    fn steps(&self) -> u64 {
        self.problem
            .file
            .program()
            .and_then(|program| program.steps)
            .unwrap_or(1)
    }

    /// Gets ready for runs of these lengths.
    fn load(&mut self, placed: &Placed, lengths: &[u64]) -> Result<(), Failure> {
        let script = Script::of(&placed.candidate);
        let (flags, rig) = (self.workshop.flags(&script), reach(&mut self.rig));
        rig.load(&source(placed), script, &flags)?;
        rig.warm_up(lengths)
    }

    fn measure(&mut self, placed: &Placed, job: &Job, watch: &mut dyn Watch) -> Outcome {
        self.workshop.prune(placed)?;
        let chores = Duration::from_secs_f64(
            total_bytes(&self.problem.file.arguments) as f64 / SLOW_BYTES_PER_SECOND,
        );
        let patience = job.deadline.map(|deadline| deadline.saturating_add(chores));
        watch.expect_progress(
            patience.map(|patience| patience.saturating_add(self.workshop.deadline)),
        );
        let (_, reference) = self.bench.as_ref().expect("`prepare` comes first");
        let checks = reference.answers().map(|answer| answer.steps);
        self.load(placed, &checks.chain([self.steps()]).collect::<Vec<_>>())?;
        let (steps, is_cold, rig) = (
            self.steps(),
            self.problem.options.cold,
            reach(&mut self.rig),
        );
        let (arrays, reference) = self.bench.as_mut().expect("`prepare` comes first");
        let mut time = |rig: &mut Rig, steps| {
            watch.expect_progress(patience);
            if is_cold {
                rig.empty_caches()?;
            }
            Fault::check_deadline(rig.play(0, steps)?, job.deadline)
        };
        let mut has_given_data = true;
        let checked = reference.check(arrays, &mut |arrays, steps, data| {
            match std::mem::replace(&mut has_given_data, data.is_given()) && data.is_given() {
                true => rig.restore(arrays),
                false => rig.upload(arrays),
            }
            let seconds = time(rig, steps)?;
            rig.download(arrays).map(|()| seconds)
        })?;

        let mut samples = Vec::from_iter(
            (reference.steps() == steps && job.is_hopeless(&[checked])).then_some(checked),
        );
        arrays.restore_outputs();
        let started = Instant::now();
        while job.wants_more(&samples, started.elapsed()) {
            rig.restore(&arrays.working);
            samples.push(time(rig, steps)?);
        }
        let mut metrics = self.workshop.metrics(placed);
        if let Some(meter) = &self.meter {
            let joules = meter.joules(&mut || {
                watch.expect_progress(patience);
                rig.play(0, steps).map(drop)
            });
            metrics.insert("joules".into(), joules?);
        }
        Ok(Measurement {
            cut_short: job.is_hopeless(&samples),
            samples,
            metrics,
            ..Measurement::default().passed(reference.coverage.clone())
        })
    }
}

/// The plain kernels of a problem or of its twin, and the perturbed ones once they are wanted.
struct PlainKernels<'a> {
    session: &'a mut GpuSession,
    file: &'a SpaceFile,
    plain: Rc<Placed>,
    perturbed: Option<Rc<Placed>>,
    /// The folder of those on the device.
    loaded: PathBuf,
}

impl<'a> PlainKernels<'a> {
    fn new(session: &'a mut GpuSession, file: &'a SpaceFile, folder: &Path) -> Result<Self, Error> {
        let plain = GpuPlan::new(file, &session.workshop.target)?.plain()?;
        let mut kernels = Self {
            plain: session.workshop.build_plain(plain, folder)?.into(),
            session,
            file,
            perturbed: None,
            loaded: PathBuf::new(),
        };
        reach(&mut kernels.session.rig).hold(&file.arguments)?;
        kernels
            .load(&kernels.plain.clone(), file)
            .map_err(|failure| {
                Error::Failed(format!(
                    "the plain kernels failed, so no candidate was tried: {failure}"
                ))
            })?;
        Ok(kernels)
    }

    fn load(&mut self, placed: &Placed, file: &SpaceFile) -> Result<&mut Rig, Failure> {
        if self.loaded != placed.folder {
            let held = reach(&mut self.session.rig).hold(&file.arguments);
            held.map_err(|error| Fault::Infeasible.because(error.to_string()))?;
            self.session.load(placed, &[1])?;
            self.loaded.clone_from(&placed.folder);
        }
        Ok(reach(&mut self.session.rig))
    }
}

impl Plain for PlainKernels<'_> {
    fn run(&mut self, arrays: &mut [Buffer], steps: u64) -> Result<f64, Failure> {
        run_once(self.load(&self.plain.clone(), self.file)?, arrays, 0, steps)
    }

    fn run_perturbed(&mut self, arrays: &mut [Buffer], steps: u64) -> Result<(), Failure> {
        let (file, workshop) = (self.file.perturbed(), &self.session.workshop);
        let placed = match &mut self.perturbed {
            Some(placed) => placed.clone(),
            unbuilt => {
                let folder = self.plain.folder.with_extension("perturbed");
                let placed = GpuPlan::new(&file, &workshop.target)
                    .and_then(|plan| plan.plain()?.place(folder))
                    .map_err(|error| Fault::Build.because(error.to_string()))?;
                workshop.build(&placed)?;
                unbuilt.insert(placed.into()).clone()
            }
        };
        run_once(self.load(&placed, &file)?, arrays, 0, steps).map(drop)
    }
}

fn run_once(
    rig: &mut Rig,
    arrays: &mut [Buffer],
    first_step: u64,
    steps: u64,
) -> Result<f64, Failure> {
    rig.upload(arrays);
    let seconds = rig.play(first_step, steps)?;
    rig.download(arrays).map(|()| seconds)
}

impl Session for GpuSession {
    fn build(&self, placed: &Placed) -> Result<(), Failure> {
        self.workshop.build(placed)
    }

    fn builder(&self) -> Option<Arc<dyn Builder>> {
        Some(Arc::new(self.workshop.clone()))
    }

    fn prepare(&mut self, scratch: &Path) -> Result<Preparation, Error> {
        let file = self.problem.file.clone();
        Arrays::require_memory(&file.arguments, 0)?;
        let mut trust = Trust::new(self.problem.options.tolerance);
        if let Some(twin) = file.shrunk() {
            let plain = &mut PlainKernels::new(self, &twin, &scratch.join("twin"))?;
            trust.confirm(&twin, plain)?;
        }
        let (program, mut arrays) = (
            file.program().expect("the plan needed one"),
            Arrays::new(&file.arguments)?,
        );
        let plain = &mut PlainKernels::new(self, &file, &scratch.join("plain"))?;
        let (reference, preparation) = trust.learn(program, &mut arrays, plain)?;
        let rig = reach(&mut self.rig);
        rig.hold(&file.arguments)?;
        rig.upload(&arrays.working);
        rig.remember();
        self.bench = Some((arrays, reference));
        Ok(preparation)
    }

    fn evaluate(&mut self, jobs: &[(&Placed, &Job)], watch: &mut dyn Watch) -> Vec<Outcome> {
        let mut evaluate = |placed, job| {
            let outcome = self.measure(placed, job, watch);
            if let (Err(_), Some((arrays, _))) = (&outcome, &mut self.bench) {
                arrays.restore_everything();
                reach(&mut self.rig).upload(&arrays.working);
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
        let timeout = self.problem.options.timeout;
        reach(&mut self.rig)
            .hold(&self.problem.file.arguments)
            .map_err(|error| Fault::Infeasible.because(error.to_string()))?;
        watch.expect_progress(timeout.map(|timeout| timeout.saturating_mul(3)));
        let steps = self.steps();
        self.load(placed, &[steps])?;
        let seconds = Fault::check_deadline(
            run_once(reach(&mut self.rig), arrays, first_step, steps)?,
            timeout,
        )?;
        Ok(Measurement {
            samples: vec![seconds],
            metrics: self.workshop.metrics(placed),
            ..Default::default()
        })
    }
}
