//! The check of a `[program]`'s candidates: its arrays, and the answers of its plain loops.

use std::collections::HashSet;
use std::path::{Path, PathBuf};
use std::time::Duration;

use spaces::program::Program;

use super::{Check, Checked, LONG_RUN_SECONDS};
use crate::check::{Arrays, Original, PlainLoops, Reference, Run, Trust};
use crate::host::inputs::DataSource;
use crate::host::memory::total_bytes;
use crate::host::plain::Builder;
use crate::{Error, Failure, Fault, Job, Preparation, Problem};

/// An original with a `while` is taken not to end after this long, unless the user gives it another time.
const WHILE_DEADLINE: Duration = Duration::from_secs(60);
/// The same for a small instance, which is then left out.
const SMALL_DEADLINE: Duration = Duration::from_secs(1);

/// What stays in memory between trials.
pub struct ProgramCheck {
    pub arrays: Arrays,
    pub reference: Reference,
    /// The host's memory that is left for a candidate's own buffers.
    pub headroom: u64,
    steps: u64,
    /// The builds with long runs that have passed the short ones, which a final need not repeat in every round.
    passed_early: HashSet<PathBuf>,
}

impl ProgramCheck {
    pub fn new(program: &Program, arrays: Arrays, reference: Reference, headroom: u64) -> Self {
        Self {
            steps: program.steps.unwrap_or(1),
            passed_early: HashSet::new(),
            arrays,
            reference,
            headroom,
        }
    }

    /// By the plain loops on this processor, for candidates that run somewhere else.
    pub fn for_elsewhere(problem: &Problem, scratch: &Path) -> Result<(Self, Preparation), Error> {
        let builder = Builder::here(&problem.file.backend("cpu"), problem.options.timeout)?;
        let trust = Trust::new(problem.options.tolerance).keeping_all_cells();
        Self::on_host(problem, &builder, scratch, trust)
    }

    /// By the plain loops that `builder` makes, once those of a small instance have agreed with the evaluator.
    pub fn on_host(
        problem: &Problem,
        builder: &Builder,
        scratch: &Path,
        mut trust: Trust,
    ) -> Result<(Self, Preparation), Error> {
        let (file, program) = (&problem.file, problem.program()?);
        if program.loops.is_some() {
            return Self::of_original(problem, builder, scratch, trust);
        }
        let extra_bytes = builder.generate_plain(program)?.extra_bytes;
        let headroom = Arrays::require_memory(&file.arguments, extra_bytes)? + extra_bytes;
        let mut arrays = Arrays::new(&file.arguments)?;

        // A library is never unloaded, so each needs a path of its own.
        let folder = tempfile::tempdir_in(scratch).map_err(|cause| {
            Error::Failed(format!("cannot write to {}: {cause}", scratch.display()))
        })?;
        let shrunk = file.shrunk();
        let small = shrunk.as_ref().and_then(|shrunk| shrunk.program());
        let build = |program, name| builder.build_plain(program, &folder.path().join(name));
        let (built, built_small) = rayon::join(
            || build(program, "plain"),
            || small.map(|small| build(small, "small")),
        );
        let (built, built_small) = (built?, built_small.transpose()?);
        if let Some(((shrunk, small), built)) = shrunk.as_ref().zip(small).zip(built_small.as_ref())
        {
            trust.confirm(shrunk, &mut PlainLoops::load(builder, small, built)?)?;
        }
        let plain = &mut PlainLoops::load(builder, program, &built)?;
        let (reference, preparation) = trust.learn(program, &mut arrays, plain, None)?;
        Ok((Self::new(program, arrays, reference, headroom), preparation))
    }

    /// By a loop program's original, once our translation of a small instance has agreed with it.
    fn of_original(
        problem: &Problem,
        builder: &Builder,
        scratch: &Path,
        mut trust: Trust,
    ) -> Result<(Self, Preparation), Error> {
        let (file, program) = (&problem.file, problem.program()?);
        // The process that runs it has its results, and hands them over in a copy.
        let copies = 2 * total_bytes(file.arguments.iter().filter(|it| it.written));
        let headroom = Arrays::require_memory(&file.arguments, copies)? + copies;
        let load = |file, deadline, to_fill| {
            let source = DataSource {
                file,
                builder,
                scratch,
                deadline,
            };
            let arrays = source.arrays(to_fill)?;
            source.hold_subscripts(&arrays)?;
            let original = Original::new(file, builder, scratch, deadline)?;
            Ok((Arrays::holding(&file.arguments, arrays)?, original))
        };
        let (shrunk, brief) = (file.shrunk(), Some(SMALL_DEADLINE));
        let confirm = || match shrunk
            .as_ref()
            .map(|small| (small, load(small, brief, brief)))
        {
            // The user's data and functions need not suit other sizes.
            None | Some((_, Err(Error::Input(_)))) => Ok(()),
            Some((_, Err(error))) => Err(error),
            Some((small, Ok((mut arrays, mut original)))) => {
                trust.confirm_on(small, &mut arrays, &mut original)
            }
        };
        let (loaded, confirmed) = rayon::join(|| load(file, deadline(problem), None), confirm);
        let (mut arrays, mut original) = loaded?;
        confirmed?;
        let (reference, preparation) = trust.learn(program, &mut arrays, &mut original, None)?;
        Ok((Self::new(program, arrays, reference, headroom), preparation))
    }

    /// A strict one again, with every perturbed run. A loop program's keeps its data and the original's answers.
    pub fn loosened(
        self,
        problem: &Problem,
        builder: &Builder,
        scratch: &Path,
    ) -> Result<(Self, Preparation), Error> {
        let (program, trust) = (problem.program()?, Trust::new(problem.options.tolerance));
        if program.loops.is_none() {
            drop(self);
            return Self::on_host(problem, builder, scratch, trust);
        }
        let (mut arrays, strict) = (self.arrays, Some(self.reference));
        arrays.restore_everything();
        let mut original = Original::new(&problem.file, builder, scratch, deadline(problem))?;
        let (reference, preparation) = trust.learn(program, &mut arrays, &mut original, strict)?;
        Ok((
            Self::new(program, arrays, reference, self.headroom),
            preparation,
        ))
    }

    /// Whether the last checked run takes all the steps.
    pub fn is_whole(&self) -> bool {
        self.reference.steps() == self.steps
    }
}

/// For a run of a loop program's original.
fn deadline(problem: &Problem) -> Option<Duration> {
    let may_not_end = problem.file.program().is_some_and(Program::may_not_end);
    may_not_end.then(|| problem.options.timeout.unwrap_or(WHILE_DEADLINE))
}

impl Check for ProgramCheck {
    fn arrays(&mut self) -> &mut Arrays {
        &mut self.arrays
    }

    fn steps(&self) -> u64 {
        self.steps
    }

    /// Where runs are long the whole one goes first, and may spare a clear loser the others.
    fn check(&mut self, folder: &Path, job: Option<&Job>, run: Run) -> Result<Checked, Failure> {
        let is_sample = self.is_whole();
        let Self {
            arrays,
            reference,
            passed_early,
            ..
        } = self;
        let mut coverage = reference.coverage.clone();
        let is_long =
            |job: &&Job| is_sample && job.cutoff.is_some_and(|cutoff| cutoff >= LONG_RUN_SECONDS);
        let seconds;
        if let Some(job) = job.filter(is_long) {
            seconds = reference.check_last(arrays, run)?;
            match job.is_hopeless(&[seconds]) {
                true => coverage.exact_sums = false,
                false => reference.check_early(arrays, run)?,
            }
        } else {
            if !passed_early.contains(folder) {
                reference.check_early(arrays, run)?;
            }
            seconds = reference.check_last(arrays, run)?;
            if seconds >= LONG_RUN_SECONDS {
                passed_early.insert(folder.to_owned());
            }
        }
        Ok(Checked {
            coverage: Some(coverage),
            seconds: seconds * (self.steps as f64 / reference.steps().max(1) as f64),
            is_warm: reference.warms_up(),
            is_sample,
        })
    }

    fn check_again(&self) -> Result<(), Failure> {
        self.arrays
            .check_untouched()
            .map_err(|why| Fault::Wrong.because(why))
    }
}
