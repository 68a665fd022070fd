//! The answers of a program's plain kernel, which every candidate has to reproduce.

use spaces::program::{Noise, Program, Role};

use super::Arrays;
use super::data::DataSet;
use super::draft::{Draft, Rule};
use super::expected::Expected;
use super::rounding::{Author, Rounding};
use crate::Coverage;
use crate::host::inputs;
use crate::host::memory::{Buffer, total_bytes};
use crate::{Error, Failure, Fault};

/// The length of a first run. Diffusion has not yet smoothed errors away, and being odd it leaves
/// a remainder for every even depth and ends in the other buffer.
const EARLY_STEPS: u64 = 5;
/// The length of a second run on random data, which takes in a whole block of steps at any usual depth.
const LONG_STEPS: u64 = 66;
/// Values within this factor of the largest float may overflow in another order of operations.
pub const OVERFLOW_MARGIN: f64 = 1e4;
/// Perturbed runs are worth putting off if a plain one takes longer than this.
const SLOW_RUN_SECONDS: f64 = 0.1;
/// An original that takes longer than this runs on random data only if its own shows little.
const SLOW_ORIGINAL_SECONDS: f64 = 0.25;
/// Of larger answers, all but the last are kept as sums over blocks.
const LARGEST_KEPT_BYTES: u64 = 32 << 20;

/// Runs a kernel from `t = 0` for some steps, on arrays that hold some data, and gives the seconds that it took.
pub type Run<'a> = &'a mut dyn FnMut(&mut [Buffer], u64, &DataSet) -> Result<f64, Failure>;

/// A target's plain kernels, for one program.
pub trait Plain {
    /// Runs from `t = 0` for some steps, and gives the seconds that it took.
    fn run(&mut self, arrays: &mut [Buffer], steps: u64) -> Result<f64, Failure>;

    /// Hears of the perturbed runs that follow on this data, and may make them all at once. A plain one took so many `seconds`.
    fn foresee(
        &mut self,
        _arrays: &[Buffer],
        _noises: &[Noise],
        _seconds: f64,
    ) -> Result<(), Error> {
        Ok(())
    }

    /// The same as `run` for [`Program::perturbed`], which is built only if this is called.
    fn run_perturbed(&mut self, arrays: &mut [Buffer], steps: u64) -> Result<(), Failure>;
}

/// How a reference is made.
#[derive(Clone, Copy, Default)]
pub struct Method {
    /// From the user, in place of the allowances that we work out.
    pub tolerance: Option<f64>,
    /// Keeps every answer whole, for [`Reference::answers`].
    pub keeps_all_cells: bool,
    /// Leaves out perturbed runs if a plain one takes this many seconds, which can only make the check stricter.
    pub strict_beyond: Option<f64>,
}

impl Method {
    pub fn strict_if_slow(self) -> Self {
        Self {
            strict_beyond: Some(SLOW_RUN_SECONDS),
            ..self
        }
    }
}

/// What some runs should give.
pub struct Reference {
    /// Short runs, on data that suits them.
    early: Vec<Answer>,
    /// The longest, on the data that is tuned on.
    last: Answer,
    /// The plain kernel's least time for the program's full number of steps.
    pub seconds: f64,
    /// Why the check is weaker than usual, if it is.
    pub note: Option<String>,
    /// Whether perturbed runs were left out. A kernel that passes is right, but so may be one that fails.
    pub is_strict: bool,
    pub coverage: Coverage,
}

/// What one run should give.
pub struct Answer {
    pub data: DataSet,
    pub steps: u64,
    /// With their places among the arrays.
    pub outputs: Vec<(usize, Expected)>,
    /// Whether rounding errors leave the values recognisable.
    calm: bool,
}

impl Reference {
    /// Runs the plain kernel, and the perturbed one, which shows where rounding matters. The answers
    /// of a `strict` reference for the same arrays spare it the plain runs.
    pub fn learn(
        method: Method,
        program: &Program,
        arrays: &mut Arrays,
        plain: &mut dyn Plain,
        strict: Option<Self>,
    ) -> Result<Self, Error> {
        let mut learner = Learner::new(method, program, Author::Generator, arrays, plain);
        if let Some(strict) = strict.filter(|_| program.loops.is_some()) {
            learner.seconds = strict.seconds;
            learner.known = strict.early.into_iter().chain([strict.last]).collect();
        }
        let answer = |steps| learner.answer(&DataSet::default(), steps);
        let (last, note) = longest_answer(program, answer, |answer| answer.calm)?;
        let is_large = total_bytes(learner.arrays.written()) > LARGEST_KEPT_BYTES;
        let mut early = Vec::new();
        let mut runs = early_runs(program, learner.arrays, &learner.roundings, last.steps);
        if program.loops.is_some() && learner.seconds > SLOW_ORIGINAL_SECONDS {
            let Coverage {
                cells, open_cells, ..
            } = last.coverage();
            let mut wanted = [learner.is_dull || open_cells > cells - cells / 10, true];
            runs.retain(|(data, _)| std::mem::take(&mut wanted[usize::from(data.is_exact())]));
        }
        for (data, steps) in runs {
            let answer = match learner.answer(&data, steps) {
                // An original need not work on data that is not its own.
                Err(Error::Input(_)) if program.loops.is_some() => None,
                answer => answer?.ok(),
            };
            let answer = answer.filter(|answer| answer.calm);
            early.extend(match is_large && !method.keeps_all_cells {
                true => answer.map(Answer::condense),
                false => answer,
            });
        }
        let reference = Self {
            coverage: Coverage {
                steps: program.steps.map(|full| (last.steps, full)),
                exact_sums: early.iter().any(|answer| answer.data.is_exact()),
                ..last.coverage()
            },
            early,
            last,
            seconds: learner.seconds,
            note,
            is_strict: learner.is_strict,
        };
        arrays.restore_everything();
        Ok(reference)
    }

    /// The number of steps in the last run that [`Self::check`] makes.
    pub fn steps(&self) -> u64 {
        self.last.steps
    }

    /// Each run in a check.
    pub fn answers(&self) -> impl Iterator<Item = &Answer> {
        self.early.iter().chain([&self.last])
    }

    /// Keeps only sums of large answers but the last, as if they had not been wanted whole.
    pub fn condense(&mut self, arrays: &Arrays) {
        if total_bytes(arrays.written()) <= LARGEST_KEPT_BYTES {
            return;
        }
        self.early = self.early.drain(..).map(Answer::condense).collect();
    }

    /// Whether another run precedes that one, and so warms the kernel up.
    pub fn warms_up(&self) -> bool {
        !self.early.is_empty()
    }

    /// Runs a kernel and compares what it gives. Returns the seconds of its last run.
    pub fn check(&self, arrays: &mut Arrays, run: Run) -> Result<f64, Failure> {
        self.check_early(arrays, run)?;
        self.check_last(arrays, run)
    }

    /// The first half of [`Self::check`].
    pub fn check_early(&self, arrays: &mut Arrays, run: Run) -> Result<(), Failure> {
        self.early
            .iter()
            .try_for_each(|early| self.hold_to(early, arrays, run).map(drop))
    }

    /// The second half of [`Self::check`].
    pub fn check_last(&self, arrays: &mut Arrays, run: Run) -> Result<f64, Failure> {
        self.hold_to(&self.last, arrays, run)
    }

    fn hold_to(&self, answer: &Answer, arrays: &mut Arrays, run: Run) -> Result<f64, Failure> {
        arrays.load(&answer.data);
        let seconds = run(&mut arrays.working, answer.steps, &answer.data)?;
        let when = match self.coverage.steps {
            Some(_) => format!("at step {}, ", answer.steps),
            None => String::new(),
        };
        arrays
            .check_untouched()
            .and_then(|()| answer.compare(arrays))
            .map_err(|why| Fault::Wrong.because(format!("{}{when}{why}", answer.data.phrase())))?;
        Ok(seconds)
    }
}

/// The places of a program's written arrays, with the arithmetic behind each.
pub fn roundings(program: &Program, author: Author) -> Vec<(usize, Rounding)> {
    let places = 0..program.arrays.len();
    let written = places.filter(|place| program.arrays[*place].role != Role::Input);
    written
        .map(|place| (place, Rounding::of(program, place, author)))
        .collect()
}

/// The most terms in any sum whose rounding could hide one.
pub fn hiding_terms(roundings: &[(usize, Rounding)]) -> Option<f64> {
    let each = roundings.iter().filter_map(|(_, one)| one.hiding_terms());
    each.reduce(f64::max)
}

fn early_runs(
    program: &Program,
    arrays: &Arrays,
    roundings: &[(usize, Rounding)],
    last_steps: u64,
) -> Vec<(DataSet, u64)> {
    let mut runs = short_runs(program, &arrays.arguments, &arrays.ranges(), roundings);
    runs.retain(|(data, steps)| !data.is_given() || *steps != last_steps);
    runs
}

/// The data and the steps of the runs that precede a generated kernel's whole one.
pub fn short_runs(
    program: &Program,
    arguments: &[spaces::Argument],
    ranges: &[(f64, f64)],
    roundings: &[(usize, Rounding)],
) -> Vec<(DataSet, u64)> {
    if program.is_steered() {
        return Vec::new();
    }
    // The largest odd number below a short program's steps.
    let steps = EARLY_STEPS.min(program.steps.unwrap_or(1).saturating_sub(2) | 1);
    let exact = hiding_terms(roundings).map(|terms| DataSet::exact(arguments, terms));
    let exact = exact.into_iter().flatten().map(|data| (data, 1));
    let varied = DataSet::varied(arguments, ranges);
    // Flat data shows no fault of a deep block of steps, nor one that comes with every other step.
    let full = program.steps.unwrap_or(1);
    let long =
        Some(full.min(LONG_STEPS + full % 2)).filter(|long| *long > steps && !varied.is_given());
    let long = long.map(|steps| (varied.clone(), steps));
    let random = varied.widened(arguments).into_iter().chain([varied]);
    random
        .map(|data| (data, steps))
        .chain(long)
        .chain(exact)
        .collect()
}

impl Answer {
    fn condense(self) -> Self {
        let outputs = self.outputs.into_iter();
        Self {
            outputs: outputs
                .map(|(place, one)| (place, one.condense()))
                .collect(),
            ..self
        }
    }

    fn coverage(&self) -> Coverage {
        let each = self.outputs.iter().map(|(_, expected)| &expected.coverage);
        each.fold(Coverage::default(), Coverage::add)
    }

    fn compare(&self, arrays: &Arrays) -> Result<(), String> {
        self.outputs
            .iter()
            .try_for_each(|(place, expected)| expected.compare(&arrays.working[*place]))
    }
}

/// Learns answers from the plain kernels.
pub struct Learner<'a> {
    program: &'a Program,
    pub roundings: Vec<(usize, Rounding)>,
    pub arrays: &'a mut Arrays,
    method: Method,
    plain: &'a mut dyn Plain,
    /// Whether the user has put infinities or NaNs into the data or the text, so that results may have them.
    expects_non_finite: bool,
    seconds: f64,
    pub is_strict: bool,
    author: Author,
    /// Answers that need not be computed again.
    known: Vec<Answer>,
    /// Whether a loop program's answer to the given data shows little.
    is_dull: bool,
}

/// A cell of the reference that nothing could be compared with.
pub struct Overflow(pub String);

impl<'a> Learner<'a> {
    pub fn new(
        method: Method,
        program: &'a Program,
        author: Author,
        arrays: &'a mut Arrays,
        plain: &'a mut dyn Plain,
    ) -> Self {
        let roundings = roundings(program, author);
        let is_named = roundings.iter().any(|(_, one)| one.names_non_finite);
        Self {
            expects_non_finite: is_named || arrays.is_given_non_finite(),
            program,
            roundings,
            arrays,
            method,
            plain,
            seconds: f64::INFINITY,
            is_strict: false,
            author,
            known: Vec::new(),
            is_dull: false,
        }
    }

    fn answer(&mut self, data: &DataSet, steps: u64) -> Result<Result<Answer, Overflow>, Error> {
        Ok(self.drafts(data, steps)?.map(|drafts| {
            let floats = drafts
                .iter()
                .filter(|(_, draft)| draft.argument.element.is_float());
            let largest = floats.map(|(_, draft)| draft.peak).fold(0.0, f64::max);
            let calm = drafts
                .iter()
                .all(|(_, draft)| draft.is_calm(steps, largest));
            let finish = |(place, draft): (usize, Draft)| {
                let derived = Rule {
                    chaos: draft.rounding.chaos().filter(|_| !calm),
                    ..Rule::derived(&draft.rounding, steps, data.is_exact())
                };
                let rule = self.method.tolerance.map_or(derived, Rule::tolerance);
                (place, draft.finish(rule))
            };
            Answer {
                data: data.clone(),
                steps,
                outputs: drafts.into_iter().map(finish).collect(),
                calm,
            }
        }))
    }

    /// Each written array's answer, with how far the perturbed runs move it.
    pub fn drafts(
        &mut self,
        data: &DataSet,
        steps: u64,
    ) -> Result<Result<Vec<(usize, Draft)>, Overflow>, Error> {
        let (program, is_original) = (self.program, self.program.loops.is_some());
        let failed = |failure| match is_original {
            true => inputs::unsuitable(program, &failure),
            false => Error::Failed(format!("the reference failed: {failure}")),
        };
        self.arrays.load(data);
        let seconds = match self.recall(data) {
            true => self.seconds,
            false => self
                .plain
                .run(&mut self.arrays.working, steps)
                .map_err(failed)?,
        };
        self.arrays
            .check_untouched()
            .map_err(|why| Error::Failed(format!("the reference is broken: {why}")))?;
        let full = self.program.steps.unwrap_or(1);
        if steps == full && data.is_given() {
            self.seconds = self.seconds.min(seconds);
            self.is_dull = is_original && self.arrays.are_dull();
        }
        let mut drafts = Vec::new();
        for (place, rounding) in &self.roundings {
            let level = self.program.arrays[*place].shape.iter().product();
            let draft = self.arrays.draft(*place, rounding.clone(), level)?;
            let is_expected = self.expects_non_finite && !data.is_exact();
            // The user's kernel takes all its steps at once.
            let may_halve = steps > 1 && self.author == Author::Generator;
            if let Some(cell) = overflow(&draft, may_halve, is_expected) {
                return Ok(Err(Overflow(cell)));
            }
            drafts.push((*place, draft));
        }
        let noises = self.noises(seconds * full as f64 / steps as f64);
        if !noises.is_empty() {
            self.arrays.load(data);
            self.plain.foresee(&self.arrays.working, &noises, seconds)?;
        }
        for noise in noises {
            self.arrays.load(data);
            let run = |arrays: &mut [Buffer]| self.plain.run_perturbed(arrays, steps);
            match self.arrays.with_noise(noise, run)? {
                // Errors may lead an original astray. Without that run, the check is only stricter.
                Err(failure)
                    if is_original && matches!(failure.fault, Fault::Run | Fault::Timeout) =>
                {
                    continue;
                }
                outcome => outcome.map_err(failed)?,
            }
            for (place, draft) in &mut drafts {
                draft.observe(&self.arrays.working[*place], false);
            }
        }
        Ok(Ok(drafts))
    }

    /// Puts a known answer into the working arrays, if there is one with all its cells.
    fn recall(&mut self, data: &DataSet) -> bool {
        let place = self.known.iter().position(|answer| answer.data == *data);
        place.is_some_and(|place| {
            let outputs = self.known.swap_remove(place).outputs;
            let cells = outputs
                .iter()
                .map(|(place, one)| Some((*place, one.bytes()?[0])));
            let Some(cells) = cells.collect::<Option<Vec<_>>>() else {
                return false;
            };
            for (place, cells) in cells {
                self.arrays.working[place].copy_from_slice(cells);
            }
            true
        })
    }

    /// `seconds` is what a whole plain run takes.
    fn noises(&mut self, seconds: f64) -> Vec<Noise> {
        let mut noises = Rounding::noises(self.roundings.iter().map(|(_, rounding)| rounding));
        noises.retain(|_| self.method.tolerance.is_none());
        let is_slow = self
            .method
            .strict_beyond
            .is_some_and(|limit| seconds >= limit);
        self.is_strict |= is_slow && !noises.is_empty();
        if self.is_strict { Vec::new() } else { noises }
    }
}

/// Halves the steps until the answer is finite and, if it can be, calm.
pub fn longest_answer<A>(
    program: &Program,
    mut answer: impl FnMut(u64) -> Result<Result<A, Overflow>, Error>,
    is_calm: impl Fn(&A) -> bool,
) -> Result<(A, Option<String>), Error> {
    let (mut trouble, mut longest_finite, full) = (None, None, program.steps.unwrap_or(1));
    for steps in std::iter::successors(Some(full), |&steps| (steps > 1).then_some(steps / 2)) {
        match answer(steps)? {
            Ok(answer) if is_calm(&answer) || full == 1 => {
                let note = trouble.map(|why| {
                    format!("{why}, so candidates are checked on {steps} of the {full} steps")
                });
                return Ok((answer, note));
            }
            Ok(_) => {
                longest_finite.get_or_insert(steps);
                trouble.get_or_insert("the program magnifies rounding errors".to_owned());
            }
            Err(Overflow(cell)) if program.loops.is_some() => {
                let name = &program.function().original.entry.name;
                return Err(Error::Input(format!(
                    "`{name}` gives NaN at {cell} on this data, so no candidate can be checked. If it \
                         needs special data, such as a positive definite matrix, {}",
                    inputs::ADVICE
                )));
            }
            Err(Overflow(cell)) => {
                trouble = Some(format!("the reference overflows or gives NaN at {cell}"))
            }
        }
    }
    match longest_finite.map(answer).transpose()? {
        Some(Ok(answer)) => Ok((answer, None)),
        _ => Err(Error::Input(format!(
            "{}, so no candidate can be checked; give the arrays suitable data under [inputs]",
            trouble.unwrap_or_default()
        ))),
    }
}

/// Where fewer steps cannot help, infinities are accepted, and have to match exactly.
pub fn overflow(draft: &Draft, may_halve: bool, expects_non_finite: bool) -> Option<String> {
    let ty = draft.argument.element.promoted();
    let grows = may_halve && ty.is_float();
    let non_finite = draft
        .first_non_finite(grows)
        .filter(|_| !expects_non_finite);
    // Only computed cells count as near the limit: a huge input may just mean "far away".
    non_finite.or_else(|| grows.then(|| draft.first_above(ty.largest() / OVERFLOW_MARGIN))?)
}
