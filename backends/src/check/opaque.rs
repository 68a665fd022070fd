//! Learning from a reference that is the user's own code, of which only the answers can be seen.

use half::{bf16, f16};
use spaces::program::Element;
use spaces::{Argument, HostArray};

use super::Arrays;
use super::cell::{Cell, for_element};
use super::data::{DataSet, Fill};
use super::draft::{Draft, Rule};
use super::probes::Probe;
use super::reference::hiding_terms;
use super::rounding::Rounding;
use crate::Error;
use crate::host::memory::Buffer;

/// Runs the reference on the arrays.
pub type Trusted<'a> = &'a mut dyn FnMut(&mut [Buffer]) -> Result<(), Error>;

/// A result counts as exact if it is a whole number of at most this many bits less than its type has.
const SPARE_BITS: i32 = 6;
/// On exact data, a result may be off by this share of its least term. It may be scaled term by term.
const SHARE_OF_A_TERM: f64 = 0.25;
/// Two halves of a sum lose less than the whole does, though not by much.
const STALL_MARGIN: f64 = 4.0;

/// A float of two bytes may be off by this many of its own units, besides those of `f32` arithmetic.
const HALF_UNITS: f64 = 2.0;

/// A sum in two bytes shows each of this many terms.
const HALF_TERMS: f64 = 32.0;

/// The user's reference, and the arrays that it gives.
pub struct Opaque<'a, 'r> {
    pub arrays: &'a mut Arrays,
    pub run: Trusted<'r>,
    pub roundings: Vec<(usize, Rounding)>,
}

impl Opaque<'_, '_> {
    /// Its answers to some data, and with `perturbs` how far slightly other inputs move them.
    pub fn drafts(&mut self, data: &DataSet, perturbs: bool) -> Result<Vec<(usize, Draft)>, Error> {
        self.arrays.load(data);
        let mut drafts = self.answers()?;
        let is_inexact = self.roundings.iter().any(|(_, one)| !one.is_exact());
        for direction in [1, -1, 2].into_iter().filter(|_| perturbs && is_inexact) {
            self.arrays.load(data);
            self.arrays.perturb(direction);
            (self.run)(&mut self.arrays.working)?;
            for (place, draft) in &mut drafts {
                draft.observe(&self.arrays.working[*place], true);
            }
            self.arrays.restore_everything();
        }
        Ok(drafts)
    }

    fn answers(&mut self) -> Result<Vec<(usize, Draft)>, Error> {
        (self.run)(&mut self.arrays.working)?;
        self.arrays
            .check_untouched()
            .map_err(|why| Error::Input(format!("the reference is at fault: {why}")))?;
        let draft = |(place, rounding): &(usize, Rounding)| {
            let cells = self.arrays.arguments[*place].cells();
            Ok((*place, self.arrays.draft(*place, rounding.clone(), cells)?))
        };
        self.roundings.iter().map(draft).collect()
    }

    /// If it may have long sums: data on which some are seen to be exact, and their answers.
    pub fn exact_answers(&mut self) -> Option<Probe> {
        let terms = hiding_terms(&self.roundings)?;
        let data =
            DataSet::exact_within(&self.arrays.arguments, &self.arrays.ranges(), terms, false);
        let unit = |fill: &Fill| match fill {
            Fill::Small { unit, .. } => Some(unit.min(1.0)),
            _ => None,
        };
        let unit = data.0.iter().filter_map(unit).reduce(f64::min)?.powi(2);
        let least_term = |draft: &Draft| {
            let terms = draft
                .rounding
                .hiding_terms()
                .filter(|_| draft.peak > 0.0 && draft.argument.element.is_float())?;
            // A mean is whole once it is multiplied by its terms.
            [unit, unit / terms]
                .into_iter()
                .find(|unit| for_element!(draft.argument.element, is_whole(draft, *unit)))
        };
        let is_exact = |(_, draft): &(usize, Draft)| least_term(draft).is_some();
        // One result may look whole by chance.
        self.arrays.load_seeded(&data, 2);
        let other = self.answers().ok()?;
        let places = Vec::from_iter(other.iter().filter(|one| is_exact(one)).map(|one| one.0));
        self.arrays.load(&data);
        let mut drafts = self.answers().ok()?;
        drafts.retain(|one| places.contains(&one.0) && is_exact(one));
        let finish = |(place, draft): (usize, Draft)| {
            let rule = Rule {
                absolute: SHARE_OF_A_TERM * least_term(&draft).unwrap_or(0.0),
                ..Rule::tolerance(0.0)
            };
            (place, draft.finish(rule))
        };
        (!drafts.is_empty()).then(|| (data, drafts.into_iter().map(finish).collect()))
    }

    /// If a result of two bytes may be a long sum: data on which only a few of its terms are not zero.
    pub fn sparse_data(&self) -> Option<DataSet> {
        let arguments = &self.arrays.arguments;
        let results = self.roundings.iter().map(|(place, _)| &arguments[*place]);
        let halves = results.filter(|result| result.element.is_half());
        let most = arguments.iter().map(Argument::cells).max()?;
        let terms = (most / halves.map(Argument::cells).min()?) as f64;
        let data = DataSet::exact_within(arguments, &self.arrays.ranges(), terms, false);
        (terms > HALF_TERMS && data.is_exact()).then(|| data.thinned(HALF_TERMS / terms))
    }

    /// A reference that adds a long array to one running total may itself be far off. That shows
    /// where it differs from its own sum of two halves, and a candidate may then differ as much.
    pub fn observe_stalls(
        &mut self,
        exact: &Probe,
        drafts: &mut [(usize, Draft)],
    ) -> Result<(), Error> {
        let (data, answers) = exact;
        let summed = (0..data.0.len()).filter(|place| data.0[*place] != Fill::Given);
        let Some(summed) = summed.max_by_key(|place| self.arrays.arguments[*place].cells()) else {
            return Ok(());
        };
        let places = Vec::from_iter(answers.iter().map(|answer| answer.0));
        let of_exact = self.by_halves(data, summed, &places)?;
        let of_given = self.by_halves(&DataSet::default(), summed, &places)?;
        for (((place, expected), of_exact), of_given) in answers.iter().zip(of_exact).zip(of_given)
        {
            let draft = drafts.iter_mut().find(|draft| draft.0 == *place);
            let Some((_, draft)) = draft.filter(|_| expected.compare(of_exact.bytes()).is_ok())
            else {
                continue;
            };
            let mut far = host_array(&draft.argument, &draft.cells);
            let share = STALL_MARGIN / draft.rounding.perturbation_margin();
            for cell in 0..far.len() {
                far.set(
                    cell,
                    far.get(cell) + share * (of_given.get(cell) - far.get(cell)),
                );
            }
            draft.observe(far.bytes(), true);
        }
        Ok(())
    }

    /// What some results would be if they were sums over one array, added up half by half.
    fn by_halves(
        &mut self,
        data: &DataSet,
        summed: usize,
        places: &[usize],
    ) -> Result<Vec<HostArray>, Error> {
        let arguments = self.arrays.arguments.clone();
        let bytes = arguments[summed].bytes();
        let middle = arguments[summed].cells() / 2 * arguments[summed].element.bytes();
        let zeros = |place: &usize| vec![0.0; arguments[*place].cells()];
        let mut totals = Vec::from_iter(places.iter().map(zeros));
        for (left_out, sign) in [(0..middle, 1.0), (middle..bytes, 1.0), (0..bytes, -1.0)] {
            self.arrays.load(data);
            self.arrays.working[summed][left_out].fill(0);
            (self.run)(&mut self.arrays.working)?;
            for (place, totals) in places.iter().zip(&mut totals) {
                let part = host_array(&arguments[*place], &self.arrays.working[*place]);
                for (cell, total) in totals.iter_mut().enumerate() {
                    *total += sign * part.get(cell);
                }
            }
            self.arrays.restore_everything();
        }
        let stored = |(place, totals): (&usize, Vec<f64>)| {
            let mut array = HostArray::zeros(arguments[*place].element, [totals.len()]);
            (0..totals.len()).for_each(|cell| array.set(cell, totals[cell]));
            array
        };
        Ok(places.iter().zip(totals).map(stored).collect())
    }
}

/// Each result's place and rule, before its draft.
pub fn with_rules(drafts: Vec<(usize, Draft)>) -> Vec<(usize, Rule, Draft)> {
    let has_moved = drafts.iter().any(|(_, draft)| draft.has_moved());
    let floats = drafts
        .iter()
        .filter(|(_, draft)| draft.argument.element.is_float());
    let largest = floats
        .map(|(_, draft)| draft.peak)
        .reduce(f64::max)
        .filter(|_| !has_moved);
    Vec::from_iter(
        drafts
            .into_iter()
            .map(|(place, draft)| (place, rule(&draft, largest), draft)),
    )
}

/// `largest` is the largest value in any result. Where perturbations have moved nothing, as in a simulation
/// from rest, that is all that is known of what was added.
pub fn rule(draft: &Draft, largest: Option<f64>) -> Rule {
    let rounding = &draft.rounding;
    if !draft.argument.element.is_float() {
        return Rule::tolerance(0.0);
    }
    let (epsilon, least): (f64, f64) = match draft.argument.element {
        Element::F16 => (f16::EPSILON.into(), f16::MIN_POSITIVE_SUBNORMAL.into()),
        Element::Bf16 => (bf16::EPSILON.into(), 0.0),
        _ => (0.0, 0.0),
    };
    Rule {
        relative: 0.0,
        nearby: rounding.relative(1, false),
        coarse: HALF_UNITS * epsilon,
        absolute: rounding.absolute(1)
            + HALF_UNITS * least
            + largest.unwrap_or(0.0) * rounding.relative(1, false),
        margin: rounding.perturbation_margin(),
        chaos: None,
    }
}

fn host_array(argument: &Argument, bytes: &[u8]) -> HostArray {
    HostArray::from_bytes(argument.element, [argument.cells()], bytes)
}

fn is_whole<T: Cell>(draft: &Draft, unit: f64) -> bool {
    let epsilon = draft.argument.element.promoted().epsilon();
    let most = 2.0_f64.powi(-SPARE_BITS) / draft.rounding.epsilon();
    bytemuck::cast_slice::<u8, T>(&draft.cells)
        .iter()
        .all(|cell| {
            let units = cell.value() / unit;
            units.abs() < most && (units - units.round()).abs() <= epsilon * units.abs()
        })
}
