//! What the user's own kernel has to leave in its arrays.

use spaces::program::{Element, Program};
use spaces::{Access, Argument, Input};

use super::Arrays;
use super::cell::cell_name;
use super::data::{DataSet, Fill};
use super::draft::{Draft, Rule};
use super::expected::Expected;
use super::opaque::{self, Opaque, Trusted};
use super::probes::{Probe, Prober};
use super::reference::{Learner, Method, Overflow, Plain, hiding_terms};
use super::rounding::{Author, Rounding};
use crate::Coverage;
use crate::host::memory::Buffer;
use crate::{Error, Failure, Fault};

/// Fills integer outputs. Floats get a NaN that arithmetic on numbers never gives.
const POISON_BYTE: u8 = 0xa5;
/// A formula's sums are exact on some data if its answer is known to this many units of rounding.
const EXACT_UNITS: f64 = 256.0;

/// Runs a candidate on the arrays, and gives its seconds.
pub type Candidate<'a> = &'a mut dyn FnMut(&mut [Buffer]) -> Result<f64, Failure>;

fn poison(element: Element) -> Vec<u8> {
    match element {
        Element::F32 => 0x7fc0_dead_u32.to_ne_bytes().into(),
        Element::F64 => 0x7ff8_0000_dead_dead_u64.to_ne_bytes().into(),
        Element::F16 | Element::Bf16 => 0x7fad_u16.to_ne_bytes().into(),
        _ => vec![POISON_BYTE; element.bytes()],
    }
}

/// The positions of the cells that surely still hold poison.
fn unwritten(argument: &Argument, cells: &[u8]) -> Vec<usize> {
    fn matches<T: bytemuck::Pod + PartialEq>(cells: &[u8], pattern: &[u8]) -> Vec<usize> {
        let (cells, pattern): (&[T], T) = (
            bytemuck::cast_slice(cells),
            bytemuck::pod_read_unaligned(pattern),
        );
        (0..cells.len())
            .filter(|index| cells[*index] == pattern)
            .collect()
    }
    let pattern = poison(argument.element);
    match pattern.len() {
        8 => matches::<u64>(cells, &pattern),
        4 => matches::<u32>(cells, &pattern),
        // A narrow integer may hold the poison by right.
        _ if argument.element.is_half() => matches::<u16>(cells, &pattern),
        _ => Vec::new(),
    }
}

/// The arrays, and what is known of the right outcome.
pub struct Answer {
    /// Outputs start out poisoned.
    pub arrays: Arrays,
    access: Vec<Access>,
    /// For each array, its contents and how many cells the reference leaves unwritten.
    expected: Vec<Option<(Expected, usize)>>,
    /// Other data, for faults that the given data would hide.
    probes: Vec<Probe>,
    /// Relative and absolute.
    tolerances: (Option<f64>, Option<f64>),
    /// Whether perturbed runs were left out. A kernel that passes is right, but so may be one that fails.
    pub is_strict: bool,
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
            probes: Vec::new(),
            tolerances,
            is_strict: false,
        })
    }

    /// The places of the outputs and in-outs.
    fn results(&self) -> impl Iterator<Item = usize> {
        (0..self.access.len())
            .filter(|&place| matches!(self.access[place], Access::Output | Access::InOut))
    }

    /// `None` if no array is compared with a reference.
    pub fn coverage(&self) -> Option<Coverage> {
        let known = self.expected.iter().flatten();
        let known = known.map(|(expected, _)| expected.coverage.clone());
        let unknown = self
            .results()
            .filter(|&place| self.expected[place].is_none());
        Some(Coverage {
            unchecked: Vec::from_iter(
                unknown.map(|place| self.arrays.arguments[place].name.clone()),
            ),
            exact_sums: self.probes.iter().any(|(data, _)| data.is_exact()),
            ..known.reduce(|all, one| all.add(&one))?
        })
    }

    /// Takes one array's right contents as given.
    pub fn take(&mut self, place: usize, input: &Input) -> Result<(), Error> {
        let argument = Argument {
            meaning: spaces::Meaning::Numbers,
            input: input.clone(),
            ..self.arrays.arguments[place].clone()
        };
        argument.fill(&mut self.arrays.working[place])?;
        let rounding = Rounding::opaque(&self.arrays.arguments, place);
        let draft = self.arrays.draft(place, rounding, argument.cells())?;
        let rule = opaque::rule(&draft, None);
        self.settle(place, draft, rule)
    }

    /// Learns from the user's own reference.
    pub fn learn(&mut self, run: Trusted) -> Result<(), Error> {
        let rounding = |place| (place, Rounding::opaque(&self.arrays.arguments, place));
        let roundings = Vec::from_iter(self.results().map(rounding));
        let mut reference = Opaque {
            roundings: roundings.clone(),
            arrays: &mut self.arrays,
            run,
        };
        let is_derived = self.tolerances.0.is_none();
        let mut drafts = reference.drafts(&DataSet::default(), is_derived)?;
        let exact = is_derived.then(|| reference.exact_answers()).flatten();
        let sparse = reference.sparse_data();
        reference.arrays.restore_everything();
        if let Some(exact) = &exact {
            reference.observe_stalls(exact, &mut drafts)?;
        }
        self.probes = Vec::from_iter(exact);
        let stray = drafts
            .iter()
            .find_map(|(_, draft)| draft.first_non_finite(false));
        if let Some(cell) = stray.filter(|_| !self.arrays.is_given_non_finite()) {
            return Err(not_finite(&cell));
        }
        self.settle_all(opaque::with_rules(drafts))?;
        for data in self.probe(run).into_iter().chain(sparse) {
            let drafts = Opaque {
                roundings: roundings.clone(),
                arrays: &mut self.arrays,
                run,
            }
            .drafts(&data, is_derived);
            self.add_probe(data, opaque::with_rules(drafts.unwrap_or_default()));
        }
        Ok(())
    }

    /// Learns from a formula. Unless `is_thorough`, slow perturbed runs are left out.
    pub fn learn_from_program(
        &mut self,
        program: &Program,
        plain: &mut dyn Plain,
        is_thorough: bool,
    ) -> Result<(), Error> {
        let (steps, tolerance) = (program.steps.unwrap_or(1), self.tolerances.0);
        let method = Method {
            tolerance,
            ..Method::default()
        };
        let method = if is_thorough {
            method
        } else {
            method.strict_if_slow()
        };
        let with_rules =
            |drafts: Vec<(usize, Draft)>| {
                Vec::from_iter(drafts.into_iter().map(|(place, draft)| {
                    (place, Rule::derived(&draft.rounding, steps, false), draft)
                }))
            };
        let mut learner = Learner::new(method, program, Author::User, &mut self.arrays, plain);
        let drafts = learner.drafts(&DataSet::default(), steps)?;
        let drafts = drafts.map_err(|Overflow(cell)| not_finite(&cell))?;
        self.probes = Vec::from_iter(if tolerance.is_none() {
            exact_answers(&mut learner, steps)?
        } else {
            None
        });
        self.is_strict = learner.is_strict;
        self.arrays.restore_everything();
        self.settle_all(with_rules(drafts))?;
        let failed = |failure: Failure| Error::Failed(failure.log);
        if let Some(data) =
            self.probe(&mut |arrays| plain.run(arrays, steps).map(drop).map_err(failed))
        {
            let mut learner = Learner::new(method, program, Author::User, &mut self.arrays, plain);
            let drafts = learner.drafts(&data, steps)?.unwrap_or_default();
            self.is_strict |= learner.is_strict;
            self.add_probe(data, with_rules(drafts));
        }
        Ok(())
    }

    /// Takes the probes that need no allowances, and gives the random data for one more if that is called for.
    fn probe(&mut self, run: Trusted) -> Option<DataSet> {
        let known = Vec::from_iter(
            self.results()
                .filter(|place| self.expected[*place].is_some()),
        );
        let states = Vec::from_iter(
            known
                .iter()
                .copied()
                .filter(|place| self.access[*place] == Access::InOut),
        );
        let is_blind = self
            .expected
            .iter()
            .flatten()
            .any(|(expected, _)| !expected.coverage.is_full());
        let mut prober = Prober {
            arrays: &mut self.arrays,
            run,
            results: &known,
        };
        self.probes.extend(prober.last_cells());
        prober.varied(&states, is_blind)
    }

    /// Random data in place of constant inputs, if there are any.
    pub fn varied_inputs(&mut self) -> Option<DataSet> {
        let mut prober = Prober {
            arrays: &mut self.arrays,
            run: &mut |_| Ok(()),
            results: &[],
        };
        prober.varied(&[], false)
    }

    /// Unless the reference makes nothing of that data.
    fn add_probe(&mut self, data: DataSet, drafts: Vec<(usize, Rule, Draft)>) {
        self.arrays.restore_everything();
        if drafts
            .iter()
            .all(|(_, _, draft)| draft.first_non_finite(true).is_none())
        {
            let finish = |(place, rule, draft): (usize, Rule, Draft)| {
                (place, draft.finish(self.tolerated(rule)))
            };
            let mut answers = Vec::from_iter(drafts.into_iter().map(finish));
            answers.retain(|(_, expected)| expected.coverage.is_full());
            self.probes
                .extend((!answers.is_empty()).then_some((data, answers)));
        }
    }

    /// A rule, as the user's tolerances leave it.
    fn tolerated(&self, derived: Rule) -> Rule {
        let (relative, absolute) = self.tolerances;
        let rule = relative.map_or(derived, Rule::tolerance);
        Rule {
            absolute: rule.absolute.max(absolute.unwrap_or(0.0)),
            ..rule
        }
    }

    fn settle_all(&mut self, drafts: Vec<(usize, Rule, Draft)>) -> Result<(), Error> {
        drafts
            .into_iter()
            .try_for_each(|(place, rule, draft)| self.settle(place, draft, rule))
    }

    /// Refuses an answer that nothing, or anything, would match.
    fn settle(&mut self, place: usize, draft: Draft, derived: Rule) -> Result<(), Error> {
        let argument = &draft.argument;
        let left = match self.access[place] {
            Access::Output => unwritten(argument, &draft.cells).len(),
            _ => 0,
        };
        if left == argument.cells() {
            return Err(Error::Input(format!(
                "the reference does not write `{}`, or reads it first; an array that is read and written belongs under `inouts`",
                argument.name
            )));
        }
        self.expected[place] = Some((draft.finish(self.tolerated(derived)), left));
        Ok(())
    }

    /// Runs a candidate, on the given data last, and judges it. Gives the seconds of that run.
    pub fn check(&mut self, run: Candidate) -> Result<f64, Failure> {
        let wrong = |why: String| Fault::Wrong.because(why);
        self.arrays.restore_everything();
        for (data, answers) in &self.probes {
            self.arrays.load(data);
            run(&mut self.arrays.working)?;
            for (place, expected) in answers {
                let verdict = expected.compare(&self.arrays.working[*place]);
                verdict.map_err(|why| wrong(format!("{}{why}", data.phrase())))?;
            }
            self.arrays.restore_everything();
        }
        let seconds = run(&mut self.arrays.working)?;
        self.judge().map_err(wrong)?;
        let Arrays {
            working, initial, ..
        } = &self.arrays;
        let results = Vec::from_iter(self.results());
        if results.is_empty()
            || results
                .iter()
                .any(|place| !working[*place].equals(&initial[*place]))
        {
            return Ok(seconds);
        }
        // Adding zeros changes nothing either, so only other data can tell.
        self.arrays.load(&self.livelier());
        let contents = |arrays: &Arrays| {
            Vec::from_iter(
                results
                    .iter()
                    .map(|place| blake3::hash(&arrays.working[*place])),
            )
        };
        let before = contents(&self.arrays);
        run(&mut self.arrays.working)?;
        if contents(&self.arrays) == before {
            return Err(wrong(
                "it writes nothing, on this data or on random data".into(),
            ));
        }
        self.arrays.restore_everything();
        run(&mut self.arrays.working)
    }

    /// Random data in place of flat data. Integers that are only read may be sizes or subscripts, and stay.
    fn livelier(&self) -> DataSet {
        let mut data = DataSet::varied(&self.arrays.arguments, &self.arrays.ranges());
        for (place, fill) in data.0.iter_mut().enumerate() {
            let is_float = self.arrays.arguments[place].element.is_float();
            match self.access[place] {
                Access::InOut => {}
                Access::Input if is_float => {}
                _ => *fill = Fill::Given,
            }
        }
        data
    }

    /// Says what is wrong with the working arrays after a run on the given data.
    pub fn judge(&self) -> Result<(), String> {
        self.arrays.check_untouched()?;
        self.results().try_for_each(|place| {
            let (argument, got) = (&self.arrays.arguments[place], &self.arrays.working[place]);
            let (verdict, allowed) = match &self.expected[place] {
                Some((expected, left)) => (expected.compare(got), *left),
                None => (Ok(()), 0),
            };
            if self.access[place] != Access::Output {
                return verdict;
            }
            let (name, left) = (&argument.name, unwritten(argument, got));
            let (left, last) = (left.len(), left.last().copied());
            match last.filter(|_| left > allowed) {
                Some(last) => Err(format!(
                    "{left} of {} cells of the output `{name}` were not written, or were read first; the last is {}",
                    argument.cells(),
                    cell_name(argument, last)
                )),
                _ if left < allowed && verdict.is_err() => Err(format!("it wrote cells of `{name}` that the reference leaves alone")),
                _ => verdict,
            }
        })
    }
}

/// For a formula with long sums: data on which they are exact, and their answers.
fn exact_answers(learner: &mut Learner, steps: u64) -> Result<Option<Probe>, Error> {
    let arrays = &learner.arrays;
    let data = hiding_terms(&learner.roundings)
        .map(|terms| DataSet::exact_within(&arrays.arguments, &arrays.ranges(), terms, true));
    let Some(data) = data.filter(DataSet::is_exact) else {
        return Ok(None);
    };
    let if_exact = |(place, draft): (usize, Draft)| {
        let limit = EXACT_UNITS * draft.rounding.epsilon();
        let rule = Rule::derived(&draft.rounding, steps, true);
        let expected = draft.rounding.hiding_terms().map(|_| draft.finish(rule))?;
        let is_tight = expected.coverage.allowance <= limit && expected.coverage.is_full();
        is_tight.then_some((place, expected))
    };
    let drafts = learner.drafts(&data, steps)?.unwrap_or_default();
    let answers = Vec::from_iter(drafts.into_iter().filter_map(if_exact));
    Ok((!answers.is_empty()).then_some((data, answers)))
}

fn not_finite(cell: &str) -> Error {
    Error::Input(format!(
        "the reference has NaN at {cell}, so no candidate can be checked; give suitable data under [inputs], \
         and list arrays that are read and written under `inouts`"
    ))
}
