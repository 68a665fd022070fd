//! What the user's own kernel has to leave in its arrays.

use bytemuck::cast_slice;
use spaces::program::{Element, Program, Role};
use spaces::{Access, Argument, Input};

use super::expected::{Draft, Expected, cell_name};
use super::{Arrays, Rounding};
use crate::Error;
use crate::memory::Buffer;

/// Fills integer outputs. Floats get a NaN that arithmetic on numbers never gives.
const POISON_BYTE: u8 = 0xa5;
/// A narrower cell may hold the poison by right.
const TELLING_BYTES: usize = 4;

fn poison(element: Element) -> Vec<u8> {
    match element {
        Element::F32 => 0x7fc0_dead_u32.to_ne_bytes().into(),
        Element::F64 => 0x7ff8_0000_dead_dead_u64.to_ne_bytes().into(),
        _ => vec![POISON_BYTE; element.bytes()],
    }
}

/// The positions of the cells that surely still hold poison.
fn unwritten<'a>(argument: &Argument, cells: &'a [u8]) -> impl Iterator<Item = usize> + 'a {
    let pattern = poison(argument.element);
    let telling = if pattern.len() >= TELLING_BYTES {
        cells
    } else {
        &[]
    };
    let words: &[u32] = bytemuck::try_cast_slice(telling).unwrap_or_default();
    let pattern: Vec<u32> = pattern
        .chunks_exact(4)
        .map(bytemuck::pod_read_unaligned)
        .collect();
    words
        .chunks_exact(pattern.len().max(1))
        .enumerate()
        .filter_map(move |(index, cell)| cell.iter().eq(&pattern).then_some(index))
}

/// Runs a trusted kernel on the arrays.
pub type Trusted<'a> = &'a mut dyn FnMut(&mut [Buffer]) -> Result<(), Error>;

/// The arrays, and what is known of the right outcome.
pub struct Answer {
    /// Outputs start out poisoned.
    pub arrays: Arrays,
    access: Vec<Access>,
    /// For each array, its contents and how many cells the reference leaves unwritten.
    expected: Vec<Option<(Expected, usize)>>,
    /// Relative and absolute.
    tolerances: (Option<f64>, Option<f64>),
}

impl Answer {
    /// Knows nothing yet but which arrays must be written, and which must not.
    pub fn new(
        arguments: &[Argument],
        access: &[Access],
        tolerances: (Option<f64>, Option<f64>),
    ) -> Result<Self, Error> {
        let mut arrays = Arrays::new(arguments)?;
        for (place, argument) in arguments
            .iter()
            .enumerate()
            .filter(|(place, _)| access[*place] == Access::Output)
        {
            let pattern = poison(argument.element);
            arrays.initial[place]
                .chunks_exact_mut(pattern.len())
                .for_each(|cell| cell.copy_from_slice(&pattern));
        }
        arrays.restore_everything();
        Ok(Self {
            arrays,
            access: access.into(),
            expected: arguments.iter().map(|_| None).collect(),
            tolerances,
        })
    }

    /// The places of the outputs and in-outs.
    fn results(&self) -> impl Iterator<Item = usize> {
        (0..self.access.len())
            .filter(|&place| matches!(self.access[place], Access::Output | Access::InOut))
    }

    /// Whether any array is compared with a reference.
    pub fn is_known(&self) -> bool {
        self.expected.iter().any(Option::is_some)
    }

    /// The names of the results that are not.
    pub fn unknown(&self) -> Vec<&str> {
        let unknown = self
            .results()
            .filter(|&place| self.expected[place].is_none());
        unknown
            .map(|place| self.arrays.arguments[place].name.as_str())
            .collect()
    }

    /// Takes one array's right contents as given.
    pub fn take(&mut self, place: usize, input: &Input) -> Result<(), Error> {
        let argument = Argument {
            input: input.clone(),
            ..self.arrays.arguments[place].clone()
        };
        let mut cells = self.arrays.initial[place].duplicate()?;
        argument.fill(&mut cells)?;
        let rounding = Rounding::opaque(&self.arrays.arguments, place);
        let draft = Draft::new(
            &argument,
            &rounding,
            argument.cells(),
            cells,
            &self.arrays.initial[place],
        );
        self.expected[place] = Some(self.settle(place, draft, 1)?);
        Ok(())
    }

    /// Learns from a trusted kernel, and from its answers to nudged inputs, where rounding matters.
    /// A `program` says what it computes.
    pub fn learn(&mut self, program: Option<&Program>, run: Trusted) -> Result<(), Error> {
        let arguments = self.arrays.arguments.clone();
        let rounding = |place: usize| match program {
            Some(program) if program.arrays[place].role == Role::Input => None,
            Some(program) => Some((place, Rounding::of(program, place).loosened())),
            None => Some((place, Rounding::opaque(&arguments, place))),
        };
        let roundings: Vec<_> = self.results().filter_map(rounding).collect();
        run(&mut self.arrays.working)?;
        self.arrays
            .check_untouched()
            .map_err(|why| Error::Input(format!("the reference is at fault: {why}")))?;
        let mut drafts = Vec::new();
        for (place, rounding) in &roundings {
            let (argument, cells) = (&arguments[*place], self.arrays.working[*place].duplicate()?);
            let level = program.map_or(argument.cells(), |program| {
                program.arrays[*place].shape.iter().product()
            });
            drafts.push((
                *place,
                Draft::new(
                    argument,
                    rounding,
                    level,
                    cells,
                    &self.arrays.initial[*place],
                ),
            ));
        }
        let is_settled = self.tolerances.0.is_some()
            || roundings.iter().all(|(_, rounding)| rounding.is_exact());
        for direction in [1, -1].into_iter().filter(|_| !is_settled) {
            self.arrays.restore_everything();
            self.arrays.nudge(direction);
            run(&mut self.arrays.working)?;
            for (place, draft) in &mut drafts {
                draft.observe(&self.arrays.working[*place], &self.arrays.initial[*place]);
            }
        }
        self.arrays.restore_everything();
        for (place, draft) in drafts {
            self.expected[place] = Some(self.settle(
                place,
                draft,
                program.and_then(|program| program.steps).unwrap_or(1),
            )?);
        }
        Ok(())
    }

    /// Refuses an answer that nothing, or anything, would match.
    fn settle(&self, place: usize, draft: Draft, steps: u64) -> Result<(Expected, usize), Error> {
        let (argument, is_output) = (draft.argument, self.access[place] == Access::Output);
        let name = &argument.name;
        let left = if is_output {
            unwritten(argument, &draft.cells).count()
        } else {
            0
        };
        if left == argument.cells() {
            return Err(Error::Input(format!(
                "the reference does not write `{name}`, or reads it first; an array that is read and written belongs under `inouts`"
            )));
        }
        let nans = match argument.element {
            Element::F32 => cast_slice::<u8, f32>(&draft.cells)
                .iter()
                .filter(|x| x.is_nan())
                .count(),
            Element::F64 => cast_slice::<u8, f64>(&draft.cells)
                .iter()
                .filter(|x| x.is_nan())
                .count(),
            _ => 0,
        };
        if nans > left {
            return Err(Error::Input(format!(
                "the reference has NaN in `{name}`, so no candidate can be checked; give suitable data under [inputs], \
                 and list arrays that are read and written under `inouts`"
            )));
        }
        let (relative, absolute) = self.tolerances;
        Ok((
            draft
                .finish(steps, relative)
                .allowing(absolute.unwrap_or(0.0)),
            left,
        ))
    }

    /// Says what is wrong with the working arrays after a run.
    pub fn judge(&self) -> Result<(), String> {
        self.arrays.check_untouched()?;
        self.results().try_for_each(|place| {
            let (argument, got) = (&self.arrays.arguments[place], &self.arrays.working[place]);
            let (verdict, allowed) = match &self.expected[place] {
                Some((expected, left)) => (expected.compare(got), *left),
                None => (Ok(()), 0),
            };
            if self.access[place] != Access::Output || verdict.is_ok() && self.expected[place].is_some() {
                return verdict;
            }
            let (name, left) = (&argument.name, unwritten(argument, got).count());
            match unwritten(argument, got).last() {
                Some(last) if left > allowed => Err(format!(
                    "{left} of {} cells of the output `{name}` were not written, or were read first; the last is {}",
                    argument.cells(),
                    cell_name(argument, last)
                )),
                _ if left < allowed => Err(format!("it wrote cells of `{name}` that the reference leaves alone")),
                _ => verdict,
            }
        })
    }
}
