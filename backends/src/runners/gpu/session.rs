//! Checking and timing a `[program]`'s candidates on real devices, inside a worker.

use std::path::{Path, PathBuf};
use std::rc::Rc;
use std::sync::{Arc, Mutex};

use spaces::SpaceFile;

use super::builder::{KernelBuilder, source};
use super::context::DeviceContext;
use super::energy::Meter;
use super::export::launch_plan_of;
use super::remote_check::{self, RemoteCheck};
use super::{Gpu, cuda, opencl};
use crate::check::{Arrays, DataSet, Plain, Trust};
use crate::host::memory::{Buffer, total_bytes};
use crate::measure::{Clock, ProgramCheck, Subject, Timeout, Trial};
use crate::{
    BuildDir, Builder, Error, Failure, Fault, Job, Measurement, Outcome, Preparation, Problem,
    Session, Watch,
};
use codegen::targets::gpu::Language;

const MOST_REPEATS: u32 = 500;
/// The most times the arrays that whole answers take, with their allowances.
const WHOLE_ANSWERS: u64 = 8;
/// Between two readings of the energy, the device gets this many seconds of work, so that it hardly idles.
const METERED_SECONDS: f64 = 0.02;

pub struct GpuSession {
    problem: Problem,
    builder: KernelBuilder,
    /// Only so that builds can share the rest.
    context: Mutex<DeviceContext>,
    meter: Option<Meter>,
    check: Option<ProgramCheck>,
    remote: Option<RemoteCheck>,
}

fn reach(context: &mut Mutex<DeviceContext>) -> &mut DeviceContext {
    context.get_mut().expect("it is never locked")
}

impl GpuSession {
    pub fn new(
        problem: &Problem,
        builder: KernelBuilder,
        devices: &[Option<String>],
    ) -> Result<Self, Error> {
        let is_cuda = builder.target.profile.language == Language::Cuda;
        let open = |device: &Option<String>| -> Result<Box<dyn Gpu>, Error> {
            Ok(if is_cuda {
                Box::new(cuda::Cuda::open(device.as_deref())?)
            } else {
                Box::new(opencl::OpenCl::open(device.as_deref())?)
            })
        };
        let context = DeviceContext::new(devices.iter().map(open).collect::<Result<_, _>>()?);
        let meter = (is_cuda && problem.options.energy)
            .then(|| Meter::new(cuda::address(devices[0].as_deref())?));
        Ok(Self {
            problem: problem.clone(),
            builder,
            context: Mutex::new(context),
            meter: meter.transpose()?,
            check: None,
            remote: None,
        })
    }

    fn steps(&self) -> u64 {
        self.problem
            .file
            .program()
            .and_then(|program| program.steps)
            .unwrap_or(1)
    }

    fn check_by_plain_kernels(
        &mut self,
        file: &SpaceFile,
        scratch: &Path,
    ) -> Result<(ProgramCheck, Preparation), Error> {
        let headroom = Arrays::require_memory(&file.arguments, 0)?;
        let mut trust = Trust::new(self.problem.options.tolerance);
        // Whole answers can go to the device, and the host then condenses its own.
        if remote_check::is_worthwhile(&file.arguments)
            && headroom > WHOLE_ANSWERS * total_bytes(&file.arguments)
        {
            trust = trust.keeping_all_cells();
        }
        if let Some(small) = file.shrunk() {
            let plain = &mut PlainKernels::new(self, &small, &scratch.join("small"))?;
            trust.confirm(&small, plain)?;
        }
        let (program, mut arrays) = (
            file.program().expect("the plan needed one"),
            Arrays::new(&file.arguments)?,
        );
        let plain = &mut PlainKernels::new(self, file, &scratch.join("plain"))?;
        let (reference, preparation) = trust.learn(program, &mut arrays, plain, None)?;
        Ok((
            ProgramCheck::new(program, arrays, reference, headroom),
            preparation,
        ))
    }

    /// Gets ready for runs of these lengths.
    fn load(&mut self, build_dir: &BuildDir, lengths: &[u64]) -> Result<(), Failure> {
        let launch_plan = launch_plan_of(build_dir);
        let (flags, context) = (self.builder.flags(&launch_plan), reach(&mut self.context));
        context.load(&source(build_dir), launch_plan, &flags)?;
        context.warm_up(lengths)
    }

    fn measure(&mut self, build_dir: &BuildDir, job: &Job, watch: &mut dyn Watch) -> Outcome {
        self.builder.prune(build_dir)?;
        let timeout = Timeout::new(job.deadline, &self.problem.file.arguments);
        timeout.arm(watch, self.builder.deadline);
        let (steps, is_cold) = (self.steps(), self.problem.options.cold);
        let check = self.check.as_ref().expect("`prepare` comes first");
        let lengths = check.reference.answers().map(|answer| answer.steps);
        self.load(build_dir, &Vec::from_iter(lengths.chain([steps])))?;

        let (context, check) = (
            reach(&mut self.context),
            self.check.as_mut().expect("`prepare` comes first"),
        );
        let mut subject = Loaded {
            context,
            is_cold,
            has_given_data: true,
            are_outputs_restored: true,
        };
        let has_passed = match self.remote.as_ref().filter(|_| !job.is_rerun) {
            Some(remote) => subject.passes(remote, check, &mut || {
                timeout.arm(watch, Default::default())
            })?,
            None => false,
        };
        let trial = Trial {
            folder: &build_dir.folder,
            job: &Job {
                is_rerun: job.is_rerun || has_passed,
                ..*job
            },
            timeout,
            is_cold,
            watch,
        };
        let mut measurement = trial.measure(
            check,
            &mut subject,
            Clock::Timed {
                most_repeats: MOST_REPEATS,
            },
        )?;
        if has_passed {
            measurement.pass(Some(check.reference.coverage.clone()));
        }
        subject.hold_given_data(&mut check.arrays);
        measurement.metrics = self.builder.metrics(build_dir);
        if let Some(meter) = &self.meter {
            let repeats = measurement.samples.first().map_or(1, |seconds| {
                ((METERED_SECONDS / seconds) as u32).clamp(1, MOST_REPEATS)
            });
            let joules = meter.joules(&mut || {
                timeout.arm(watch, Default::default());
                subject.context.play(0, steps, repeats).map(drop)
            });
            measurement
                .metrics
                .insert("joules".into(), joules? / f64::from(repeats));
            subject.hold_given_data(&mut check.arrays);
        }
        Ok(measurement)
    }
}

/// Between trials the device holds the data that is tuned on, which spares most uploads.
struct Loaded<'a> {
    context: &'a mut DeviceContext,
    is_cold: bool,
    /// Whether the device's inputs are those.
    has_given_data: bool,
    /// Whether the host's arrays are.
    are_outputs_restored: bool,
}

impl Loaded<'_> {
    fn send(&mut self, arrays: &[Buffer], is_given: bool) {
        match std::mem::replace(&mut self.has_given_data, is_given) && is_given {
            true => self.context.restore(arrays),
            false => self.context.upload(arrays),
        }
    }

    fn hold_given_data(&mut self, arrays: &mut Arrays) {
        if !std::mem::replace(&mut self.are_outputs_restored, true) {
            arrays.restore_outputs();
        }
        self.send(&arrays.working, true);
    }

    /// Makes every checked run, and compares on the device. `arm` precedes each.
    fn passes(
        &mut self,
        remote: &RemoteCheck,
        check: &mut ProgramCheck,
        arm: &mut dyn FnMut(),
    ) -> Result<bool, Failure> {
        for (number, answer) in check.reference.answers().enumerate() {
            arm();
            if answer.data.is_given() {
                self.hold_given_data(&mut check.arrays);
            } else {
                check.arrays.load(&answer.data);
                self.are_outputs_restored = false;
                self.send(&check.arrays.working, false);
            }
            self.play(answer.steps, 1)?;
            if !remote.passes(self.context, number)? {
                // An input may have changed.
                self.has_given_data = false;
                return Ok(false);
            }
        }
        Ok(true)
    }

    fn play(&mut self, steps: u64, repeats: u32) -> Result<f64, Failure> {
        if self.is_cold {
            self.context.empty_caches()?;
        }
        self.context.play(0, steps, repeats)
    }
}

impl Subject for Loaded<'_> {
    fn run(&mut self, arrays: &mut [Buffer], steps: u64, data: &DataSet) -> Result<f64, Failure> {
        self.send(arrays, data.is_given());
        self.are_outputs_restored = false;
        let seconds = self.play(steps, 1)?;
        self.context.download(arrays).map(|()| seconds)
    }

    fn time(&mut self, arrays: &mut Arrays, steps: u64, repeats: u32) -> Result<f64, Failure> {
        self.hold_given_data(arrays);
        self.play(steps, repeats)
    }

    fn dozes(&self) -> bool {
        true
    }
}

/// The plain kernels of a problem or of its small instance, and the perturbed ones once they are wanted.
struct PlainKernels<'a> {
    session: &'a mut GpuSession,
    file: &'a SpaceFile,
    plain: Rc<BuildDir>,
    perturbed: Option<Rc<BuildDir>>,
    /// The folder of those on the device.
    loaded: PathBuf,
}

impl<'a> PlainKernels<'a> {
    fn new(session: &'a mut GpuSession, file: &'a SpaceFile, folder: &Path) -> Result<Self, Error> {
        let program = file.program().expect("the plan needed one");
        let mut kernels = Self {
            plain: session.builder.build_plain(program, folder)?.into(),
            session,
            file,
            perturbed: None,
            loaded: PathBuf::new(),
        };
        reach(&mut kernels.session.context).hold(&file.arguments)?;
        kernels
            .load(&kernels.plain.clone(), file)
            .map_err(|failure| {
                Error::Failed(format!(
                    "the plain kernels failed, so no candidate was tried: {failure}"
                ))
            })?;
        Ok(kernels)
    }

    fn load(
        &mut self,
        build_dir: &BuildDir,
        file: &SpaceFile,
    ) -> Result<&mut DeviceContext, Failure> {
        if self.loaded != build_dir.folder {
            let held = reach(&mut self.session.context).hold(&file.arguments);
            held.map_err(|error| Fault::Infeasible.because(error.to_string()))?;
            self.session.load(build_dir, &[1])?;
            self.loaded.clone_from(&build_dir.folder);
        }
        Ok(reach(&mut self.session.context))
    }
}

impl Plain for PlainKernels<'_> {
    fn run(&mut self, arrays: &mut [Buffer], steps: u64) -> Result<f64, Failure> {
        run_once(self.load(&self.plain.clone(), self.file)?, arrays, 0, steps)
    }

    fn run_perturbed(&mut self, arrays: &mut [Buffer], steps: u64) -> Result<(), Failure> {
        let (file, builder) = (self.file.perturbed(), &self.session.builder);
        let build_dir = match &mut self.perturbed {
            Some(build_dir) => build_dir.clone(),
            unbuilt => {
                let folder = self.plain.folder.with_extension("perturbed");
                let build_dir = builder
                    .place_plain(file.program().expect("the plan needed one"), folder)
                    .map_err(|error| Fault::Build.because(error.to_string()))?;
                builder.build(&build_dir)?;
                unbuilt.insert(build_dir.into()).clone()
            }
        };
        run_once(self.load(&build_dir, &file)?, arrays, 0, steps).map(drop)
    }
}

fn run_once(
    context: &mut DeviceContext,
    arrays: &mut [Buffer],
    first_step: u64,
    steps: u64,
) -> Result<f64, Failure> {
    context.upload(arrays);
    let seconds = context.play(first_step, steps, 1)?;
    context.download(arrays).map(|()| seconds)
}

impl Session for GpuSession {
    fn build(&self, build_dir: &BuildDir) -> Result<(), Failure> {
        self.builder.build(build_dir)
    }

    fn builder(&self) -> Option<Arc<dyn Builder>> {
        Some(Arc::new(self.builder.clone()))
    }

    fn prepare(&mut self, scratch: &Path) -> Result<Preparation, Error> {
        let file = self.problem.file.clone();
        let (mut check, preparation) = match self.problem.program()?.loops {
            Some(_) => ProgramCheck::for_elsewhere(&self.problem, scratch)?,
            None => self.check_by_plain_kernels(&file, scratch)?,
        };
        let context = reach(&mut self.context);
        context.hold(&file.arguments)?;
        context.upload(&check.arrays.working);
        context.remember();
        if remote_check::is_worthwhile(&file.arguments) {
            self.remote =
                RemoteCheck::new(context, &self.builder, &check, &file.arguments, scratch);
            check.reference.condense(&check.arrays);
        }
        self.check = Some(check);
        Ok(preparation)
    }

    fn evaluate(&mut self, jobs: &[(&BuildDir, &Job)], watch: &mut dyn Watch) -> Vec<Outcome> {
        let mut evaluate = |build_dir, job| {
            let outcome = self.measure(build_dir, job, watch);
            if let (Err(_), Some(check)) = (&outcome, &mut self.check) {
                check.arrays.restore_everything();
                reach(&mut self.context).upload(&check.arrays.working);
            }
            outcome
        };
        jobs.iter()
            .map(|(build_dir, job)| evaluate(build_dir, job))
            .collect()
    }

    fn verify(&self) -> Result<(), Error> {
        let context = self.context.lock().expect("no holder panics");
        context.trouble.clone().map_or(Ok(()), Err)
    }

    fn execute(
        &mut self,
        build_dir: &BuildDir,
        arrays: &mut [Buffer],
        first_step: u64,
        watch: &mut dyn Watch,
    ) -> Outcome {
        let timeout = self.problem.options.timeout;
        reach(&mut self.context)
            .hold(&self.problem.file.arguments)
            .map_err(|error| Fault::Infeasible.because(error.to_string()))?;
        watch.expect_progress(timeout.map(|timeout| timeout.saturating_mul(3)));
        let steps = self.steps();
        self.load(build_dir, &[steps])?;
        let seconds = Fault::check_deadline(
            run_once(reach(&mut self.context), arrays, first_step, steps)?,
            timeout,
        )?;
        Ok(Measurement {
            samples: vec![seconds],
            metrics: self.builder.metrics(build_dir),
            ..Default::default()
        })
    }
}
