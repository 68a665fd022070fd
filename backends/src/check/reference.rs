//! The answers of a trusted kernel, which every candidate has to reproduce.

use spaces::program::{Element, Program};

use super::expected::{Draft, Expected, Wanted};
use super::{Arrays, Rounding};
use crate::memory::Buffer;
use crate::{Error, Failure, Fault};

/// The length of a first run. Diffusion has not yet smoothed errors away, and being odd it leaves
/// a remainder for every even depth and ends in the other buffer.
const EARLY_STEPS: u64 = 5;
/// Values within this factor of the largest float may overflow in another order of operations.
const OVERFLOW_MARGIN: f64 = 1e4;
/// A run is too sensitive to check if nudged inputs make one cell in this many jump.
const CELLS_PER_JUMP: usize = 1000;

/// Nudged runs that take longer than this are worth putting off.
const SLOW_RUN_SECONDS: f64 = 0.25;

/// Runs a kernel from `t = 0` for some steps, and gives the seconds that it took.
pub type Run<'a> = &'a mut dyn FnMut(&mut [Buffer], u64) -> Result<f64, Failure>;

/// The same, given also which way to round: up if positive, down if negative, else to nearest.
pub type LeaningRun<'a> = &'a mut dyn FnMut(&mut [Buffer], u64, i32) -> Result<f64, Failure>;

/// How a reference is made.
#[derive(Clone, Copy, Default)]
pub struct Method {
    /// From the user, in place of the allowances that we work out.
    pub tolerance: Option<f64>,
    /// Keeps even the first run's answer whole, for [`Reference::answers`].
    pub keeps_all_cells: bool,
    /// Leaves out nudged runs that would be slow, which can only make the check stricter.
    pub may_be_strict: bool,
}

/// What runs of one or two lengths should give.
pub struct Reference {
    early: Option<Answer>,
    last: Answer,
    /// The trusted kernel's least time for the program's full number of steps.
    pub seconds: f64,
    /// Why the check is weaker than usual, if it is.
    pub note: Option<String>,
    /// Whether nudged runs were left out. A kernel that passes is right, but so may be one that fails.
    pub is_strict: bool,
}

struct Answer {
    steps: u64,
    /// With their places among the arrays.
    outputs: Vec<(usize, Expected)>,
    /// Whether rounding errors leave the values recognisable.
    calm: bool,
}

impl Reference {
    /// Runs the trusted kernel, on the inputs and on nudged ones, which shows where rounding matters.
    /// A kernel may also round one way in those runs, which shows the errors of floats that come
    /// from integers or indices.
    pub fn learn(
        method: Method,
        program: &Program,
        arrays: &mut Arrays,
        run: LeaningRun,
    ) -> Result<Self, Error> {
        let full = program.steps.unwrap_or(1);
        let mut student = Student {
            program,
            arrays,
            method,
            run,
            seconds: f64::INFINITY,
            is_strict: false,
        };
        // The largest odd number below a short program's steps.
        let early_steps = EARLY_STEPS.min(full.saturating_sub(2) | 1);
        let early = if early_steps < full {
            student.answer(early_steps)?.ok()
        } else {
            None
        };
        let early = early.filter(|answer| answer.calm);
        let early = if method.keeps_all_cells {
            early
        } else {
            early.map(Answer::condense)
        };
        let (last, note) = student.longest_answer(full)?;
        let Student {
            seconds, is_strict, ..
        } = student;
        arrays.restore_everything();
        Ok(Self {
            early: early.filter(|early| early.steps != last.steps),
            last,
            seconds,
            note,
            is_strict,
        })
    }

    /// The number of steps in the last run that [`Self::check`] makes.
    pub fn steps(&self) -> u64 {
        self.last.steps
    }

    /// The steps of each run in a check, and the outputs that were kept whole with their places.
    pub fn answers(&self) -> impl Iterator<Item = (u64, Vec<(usize, Wanted<'_>)>)> {
        self.early.iter().chain([&self.last]).map(|answer| {
            let outputs = answer
                .outputs
                .iter()
                .filter_map(|(place, expected)| Some((*place, expected.wanted()?)));
            (answer.steps, outputs.collect())
        })
    }

    /// Whether another run precedes that one, and so warms the kernel up.
    pub fn warms_up(&self) -> bool {
        self.early.is_some()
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
        arrays.restore_outputs();
        let seconds = run(&mut arrays.working, answer.steps)?;
        let when = if self.warms_up() {
            format!("at step {}, ", answer.steps)
        } else {
            String::new()
        };
        answer
            .compare(arrays)
            .map_err(|why| Fault::Wrong.because(when + &why))?;
        Ok(seconds)
    }
}

impl Answer {
    fn condense(self) -> Self {
        let outputs = self
            .outputs
            .into_iter()
            .map(|(place, expected)| (place, expected.condense()))
            .collect();
        Self { outputs, ..self }
    }

    fn compare(&self, arrays: &Arrays) -> Result<(), String> {
        arrays.check_untouched()?;
        self.outputs
            .iter()
            .try_for_each(|(place, expected)| expected.compare(&arrays.working[*place]))
    }
}

/// Learns answers from the trusted kernel.
struct Student<'a, 'r> {
    program: &'a Program,
    arrays: &'a mut Arrays,
    method: Method,
    run: LeaningRun<'r>,
    seconds: f64,
    is_strict: bool,
}

/// A cell of the reference that nothing could be compared with.
struct Overflow(String);

impl Student<'_, '_> {
    /// Halves the steps until the answer is finite and, if it can be, calm.
    fn longest_answer(&mut self, full: u64) -> Result<(Answer, Option<String>), Error> {
        let (mut trouble, mut longest_finite) = (None, None);
        for steps in std::iter::successors(Some(full), |&steps| (steps > 1).then_some(steps / 2)) {
            match self.answer(steps)? {
                Ok(answer) if answer.calm => {
                    let note = trouble.map(|why| {
                        format!("{why}, so candidates are checked on {steps} of the {full} steps")
                    });
                    return Ok((answer, note));
                }
                Ok(_) => {
                    longest_finite.get_or_insert(steps);
                    trouble.get_or_insert("the program magnifies rounding errors".to_owned());
                }
                Err(Overflow(cell)) => {
                    trouble = Some(format!("the reference overflows or gives NaN at {cell}"))
                }
            }
        }
        match longest_finite.map(|steps| self.answer(steps)).transpose()? {
            Some(Ok(answer)) => {
                let note = format!(
                    "rounding alone changes many results by over 1%, so the check (after {} steps) is loose there",
                    answer.steps
                );
                Ok((answer, Some(note)))
            }
            _ => Err(Error::Input(format!(
                "{}, so no candidate can be checked; give the arrays suitable data under [inputs]",
                trouble.unwrap_or_default()
            ))),
        }
    }

    fn answer(&mut self, steps: u64) -> Result<Result<Answer, Overflow>, Error> {
        let arguments = self.arrays.arguments.clone();
        let written = (0..arguments.len()).filter(|&place| arguments[place].written);
        let roundings: Vec<_> = written
            .map(|place| (place, Rounding::of(self.program, place)))
            .collect();
        let seconds = self.run_reference(steps, 0)?;
        self.arrays
            .check_untouched()
            .map_err(|why| Error::Failed(format!("the reference is broken: {why}")))?;
        let mut drafts = Vec::new();
        for (place, rounding) in &roundings {
            let (cells, initial) = (
                self.arrays.working[*place].duplicate()?,
                &self.arrays.initial[*place],
            );
            let level = self.program.arrays[*place].shape.iter().product();
            let draft = Draft::new(&arguments[*place], rounding, level, cells, initial);
            if let Some(cell) = overflow(&draft, steps) {
                return Ok(Err(Overflow(cell)));
            }
            drafts.push((*place, draft));
        }
        let nudges = self.nudges(&roundings);
        let is_slow =
            seconds * self.program.steps.unwrap_or(1) as f64 > SLOW_RUN_SECONDS * steps as f64;
        self.is_strict |= self.method.may_be_strict && is_slow && !nudges.is_empty();
        for &direction in if self.is_strict { &[] } else { nudges } {
            self.run_reference(steps, direction)?;
            for (place, draft) in &mut drafts {
                draft.observe(&self.arrays.working[*place], &self.arrays.initial[*place]);
            }
        }
        let calm = drafts
            .iter()
            .all(|(_, draft)| draft.jumped <= 1 + draft.argument.cells() / CELLS_PER_JUMP);
        let outputs = drafts
            .into_iter()
            .map(|(place, draft)| (place, draft.finish(steps, self.method.tolerance)))
            .collect();
        Ok(Ok(Answer {
            steps,
            outputs,
            calm,
        }))
    }

    /// A value next to a threshold crosses it in one of two opposite directions.
    fn nudges(&self, roundings: &[(usize, Rounding)]) -> &'static [i64] {
        if self.method.tolerance.is_some()
            || roundings.iter().all(|(_, rounding)| rounding.is_exact())
        {
            &[]
        } else if roundings.iter().any(|(_, rounding)| rounding.is_rough()) {
            &[1, -1, 2]
        } else {
            &[1, 2]
        }
    }

    fn run_reference(&mut self, steps: u64, direction: i64) -> Result<f64, Error> {
        self.arrays.restore_everything();
        if direction != 0 {
            self.arrays.nudge(direction);
        }
        let lean = match direction {
            0 => 0,
            1 => 1,
            _ => -1,
        };
        let seconds = (self.run)(&mut self.arrays.working, steps, lean)
            .map_err(|failure| Error::Failed(format!("the reference failed: {failure}")))?;
        if steps == self.program.steps.unwrap_or(1) {
            self.seconds = self.seconds.min(seconds);
        }
        Ok(seconds)
    }
}

/// Where fewer steps cannot help, infinities are accepted, and have to match exactly.
fn overflow(draft: &Draft, steps: u64) -> Option<String> {
    let largest = match draft.argument.element {
        Element::F32 => f32::MAX.into(),
        Element::F64 => f64::MAX,
        _ => return None,
    };
    let limit = largest / OVERFLOW_MARGIN;
    let grows = steps > 1;
    // Only computed cells count as near the limit: a huge input may just mean "far away".
    let near_limit = grows && draft.peak() > limit;
    draft.find(|value| {
        value.is_nan() || grows && value.is_infinite() || near_limit && value.abs() > limit
    })
}
