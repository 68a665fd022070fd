//! Further data for the user's kernel, chosen by what its reference makes of it. The kernel may rely
//! on the order, the range or the zeros of its own data, so as little as possible is changed.

use spaces::{Argument, HostArray};

use super::Arrays;
use super::allowance::Allowance;
use super::data::{self, DataSet, Fill};
use super::expected::Expected;
use super::opaque::Trusted;
use crate::Coverage;

/// An array is flat if no more than one cell in this many differs from the one before.
const CELLS_PER_CHANGE: usize = 10;
/// A reduction of this many terms has a tail that its result may not show.
const LEAST_TERMS: usize = 64;
/// A last cell shows in a result if it makes up this share of it,
const TELLING: f64 = 0.25;
/// and a candidate may then be off by this share of its effect.
const SLACK: f64 = 0.25;

/// Data, and what some results then are, with their places among the arrays.
pub type Probe = (DataSet, Vec<(usize, Expected)>);

/// From an array's range, the value of most of its cells and that of its last.
type Way = fn((f64, f64)) -> (f64, f64);

/// Asks a reference about other data.
pub struct Prober<'a, 'r> {
    pub arrays: &'a mut Arrays,
    pub run: Trusted<'r>,
    /// The places of the outputs and in-outs.
    pub results: &'a [usize],
}

impl Prober<'_, '_> {
    fn answers(&mut self, data: &DataSet) -> Option<Vec<HostArray>> {
        self.arrays.load(data);
        let outcome = (self.run)(&mut self.arrays.working);
        let answers = Vec::from_iter(self.results.iter().map(|place| self.array(*place)));
        self.arrays.restore_everything();
        outcome.ok().map(|()| answers)
    }

    fn array(&self, place: usize) -> HostArray {
        let argument = &self.arrays.arguments[place];
        HostArray::from_bytes(
            argument.element,
            [argument.cells()],
            &self.arrays.working[place],
        )
    }

    /// Random data in place of constant inputs and of a flat state, on which a cell from the wrong place
    /// is as good as the right one. If `is_blind`, the given data shows so little that all its floats give way.
    pub fn varied(&mut self, states: &[usize], is_blind: bool) -> Option<DataSet> {
        let ranges = self.arrays.ranges();
        let fill = |(place, argument): (usize, &Argument)| {
            let ((least, most), is_float) = (ranges[place], argument.element.is_float());
            let is_state = states.contains(&place);
            let is_random = least < most && data::drawn_range(argument).is_some();
            let changes = || data::changes(argument, &self.arrays.initial[place]);
            match (least, most) {
                _ if is_random
                    || argument.shape.is_empty()
                    || !is_state && (argument.written || !is_float) =>
                {
                    Fill::Given
                }
                // It may be a mask, so it keeps to two values.
                (0.0, 0.0) if !is_state => Fill::Either(0.0, 1.0),
                _ if least == most && !is_state => Fill::Either(least / 2.0, least),
                _ if is_blind && is_float
                    || is_state && changes() <= argument.cells() / CELLS_PER_CHANGE =>
                {
                    Fill::spanning(least, most)
                }
                _ => Fill::Given,
            }
        };
        let mut data = DataSet(self.arrays.arguments.iter().enumerate().map(fill).collect());
        for &state in states {
            if data.0[state] != Fill::Given && !self.is_read(state, &data) {
                data.0[state] = Fill::Given;
            }
        }
        (!data.is_given()).then_some(data)
    }

    /// Whether the reference computes anything from an in-out. If not, a kernel may count on its zeros, and add to them.
    fn is_read(&mut self, place: usize, data: &DataSet) -> bool {
        let mut other = data.clone();
        other.0[place] = Fill::Given;
        self.arrays.load(data);
        let before = self.array(place);
        let Some((varied, given)) = self.answers(data).zip(self.answers(&other)) else {
            return false;
        };
        self.results
            .iter()
            .zip(varied.iter().zip(&given))
            .any(|(result, (varied, given))| {
                let is_computed =
                    |cell: &usize| *result != place || varied.get(*cell) != before.get(*cell);
                let differs = |cell| varied.get(cell).to_bits() != given.get(cell).to_bits();
                (0..varied.len()).filter(is_computed).any(differs)
            })
    }

    /// Data on which the last cell of each long array decides a result, as it seldom does a maximum or a norm.
    pub fn last_cells(&mut self) -> Vec<Probe> {
        let arguments = self.arrays.arguments.clone();
        let fewest = self
            .results
            .iter()
            .map(|place| arguments[*place].cells())
            .min()
            .unwrap_or(1);
        let most = arguments.iter().map(Argument::cells).max().unwrap_or(1);
        if most / fewest < LEAST_TERMS {
            return Vec::new();
        }
        let range = |argument: &Argument| {
            let is_long = !argument.written
                && argument.element.is_float()
                && argument.cells() >= most / fewest;
            data::drawn_range(argument).filter(|(least, most)| is_long && least < most)
        };
        let ways: [Way; 2] = [
            |(least, most)| (0.0_f64.clamp(least, most), most),
            |(least, most)| (most, least),
        ];
        let probe = |way: Way| {
            let values = Vec::from_iter(arguments.iter().map(|argument| range(argument).map(way)));
            let data = |has_last: bool| {
                let fill = |(rest, last)| Fill::Last {
                    rest,
                    last: if has_last { last } else { rest },
                };
                DataSet(
                    values
                        .iter()
                        .map(|values| values.map_or(Fill::Given, fill))
                        .collect(),
                )
            };
            let (without, data) = (data(false), data(true));
            let (without, with) = (
                self.answers(&without).filter(|_| !data.is_given())?,
                self.answers(&data)?,
            );
            // Among cells that are not zero, a sum is no surer than its rounding. A choice of one of them is.
            let is_sure = |before: f64, after: f64| {
                let is_near = |a: f64, b: f64| a as f32 == b as f32;
                let mut values = values.iter().flatten();
                values.clone().all(|(rest, _)| *rest == 0.0)
                    && (after - before).abs() > TELLING * after.abs().max(before.abs())
                    || values.any(|(rest, last)| is_near(before, *rest) && is_near(after, *last))
            };
            let expect = |(place, (without, with)): (&usize, (HostArray, HostArray))| {
                let allowance = |cell| match (without.get(cell), with.get(cell)) {
                    (before, after) if is_sure(before, after) => {
                        Allowance::at_least(SLACK * (after - before))
                    }
                    _ => Allowance::ANY,
                };
                let allowances = Vec::from_iter((0..with.len()).map(allowance));
                let is_reduced = with.len() * LEAST_TERMS <= most && with.element().is_float();
                allowances
                    .iter()
                    .find(|allowance| is_reduced && **allowance != Allowance::ANY)?;
                let cells = crate::host::memory::Buffer::of(with.bytes()).ok()?;
                Some((
                    *place,
                    Expected::new(
                        arguments[*place].clone(),
                        cells,
                        allowances,
                        Coverage::default(),
                    ),
                ))
            };
            let answers = Vec::from_iter(
                self.results
                    .iter()
                    .zip(without.into_iter().zip(with))
                    .filter_map(expect),
            );
            (!answers.is_empty()).then_some((data, answers))
        };
        ways.into_iter().filter_map(probe).collect()
    }
}
