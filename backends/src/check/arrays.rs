//! The arrays that candidates work on, and the data that each run starts from.

use rayon::prelude::*;
use spaces::Argument;
use spaces::program::Noise;

use super::cell::{Cell, for_element};
use super::data::{self, DataSet, Fill};
use super::draft::Draft;
use super::rounding::Rounding;
use crate::Error;
use crate::host::inputs;
use crate::host::memory::{self, Buffer, CHUNK_BYTES, human_bytes, total_bytes};

/// The most that [`Arrays::perturb`] moves a value, in units of rounding.
pub(super) const PERTURBATION_UNITS: f64 = 4.0;

/// A problem's arrays, twice over.
#[derive(Debug)]
pub struct Arrays {
    pub(super) arguments: Vec<Argument>,
    pub(super) initial: Vec<Buffer>,
    /// What a kernel is given.
    pub working: Vec<Buffer>,
    /// The data that they were last given, and its seed.
    loaded: (DataSet, u64),
    /// Whether any starts with an infinity or a NaN of the user's.
    is_given_non_finite: bool,
}

impl Arrays {
    /// The memory that is left after the initial and working arrays, the right outputs with their
    /// allowances, and `extra_bytes`.
    pub fn require_memory(arguments: &[Argument], extra_bytes: u64) -> Result<u64, Error> {
        let written = || arguments.iter().filter(|argument| argument.written);
        let allowances = written().map(|argument| 2 * argument.cells() as u64).sum();
        let all = total_bytes(arguments);
        let held = [all, all, total_bytes(written()), allowances, extra_bytes]
            .into_iter()
            .fold(0, u64::saturating_add);
        memory::require(held, &format!("tuning arrays of {}", human_bytes(all)))
    }

    /// Fills each from its seed or file.
    pub fn new(arguments: &[Argument]) -> Result<Self, Error> {
        Self::holding(arguments, inputs::without_fillers(arguments)?)
    }

    /// Takes arrays that hold the data to tune on.
    pub fn holding(arguments: &[Argument], initial: Vec<Buffer>) -> Result<Self, Error> {
        let working = initial
            .iter()
            .map(Buffer::duplicate)
            .collect::<Result<_, _>>()?;
        let is_non_finite = |(argument, bytes): (&Argument, &Buffer)| {
            data::drawn_range(argument).is_none() && data::has_non_finite(argument, bytes)
        };
        Ok(Self {
            is_given_non_finite: arguments.iter().zip(&initial).any(is_non_finite),
            loaded: Default::default(),
            arguments: arguments.to_vec(),
            initial,
            working,
        })
    }

    pub(super) fn written(&self) -> impl Iterator<Item = &Argument> {
        self.arguments.iter().filter(|argument| argument.written)
    }

    pub(super) fn is_given_non_finite(&self) -> bool {
        self.is_given_non_finite
    }

    /// The least and the greatest finite value that each is given.
    pub(super) fn ranges(&self) -> Vec<(f64, f64)> {
        let each = self.arguments.iter().zip(&self.initial);
        each.map(|(argument, bytes)| data::range(argument, bytes))
            .collect()
    }

    /// Whether a wrong kernel might well give the right answer that the working arrays hold: an input
    /// is constant, or a result is mostly what it was, as where a smoother gets smooth data.
    pub(super) fn are_dull(&self) -> bool {
        let mut each = self
            .arguments
            .iter()
            .zip(self.initial.iter().zip(&self.working));
        each.any(|(argument, (before, after))| match argument.written {
            _ if argument.shape.is_empty() => false,
            true => {
                for_element!(argument.element, moved_cells(before, after)) < argument.cells() / 4
            }
            false => data::changes(argument, before) == 0,
        })
    }

    /// Undoes what a correct kernel does, and brings back the data that is tuned on.
    pub fn restore_outputs(&mut self) {
        self.load(&DataSet::default());
    }

    /// Undoes what a correct kernel does, and gives the arrays some data.
    pub fn load(&mut self, data: &DataSet) {
        self.load_seeded(data, 1);
    }

    pub(super) fn load_seeded(&mut self, data: &DataSet, seed: u64) {
        let before = std::mem::replace(&mut self.loaded, (data.clone(), seed));
        for (place, argument) in self.arguments.iter().enumerate() {
            let (old, new) = (before.0.fill(place), data.fill(place));
            if !argument.written && old == new && (*new == Fill::Given || before.1 == seed) {
                continue;
            }
            match new {
                Fill::Given => self.working[place].copy_from(&self.initial[place]),
                fill => fill.write(argument, place, seed, &mut self.working[place]),
            }
        }
    }

    /// What a written array holds now, as the answer to the data that was loaded.
    pub(super) fn draft(
        &self,
        place: usize,
        rounding: Rounding,
        level: usize,
    ) -> Result<Draft, Error> {
        let (argument, cells) = (&self.arguments[place], self.working[place].duplicate()?);
        let (data, seed) = &self.loaded;
        let mut other = None;
        if *data.fill(place) != Fill::Given {
            let other = other.insert(cells.duplicate()?);
            data.fill(place).write(argument, place, *seed, other);
        }
        let initial = other.as_ref().unwrap_or(&self.initial[place]);
        Ok(Draft::new(argument, rounding, level, cells, initial))
    }

    /// Calls `run` with the further array that a perturbed program takes.
    pub(super) fn with_noise<T>(
        &mut self,
        noise: Noise,
        run: impl FnOnce(&mut [Buffer]) -> T,
    ) -> Result<T, Error> {
        self.working
            .push(Buffer::of(bytemuck::cast_slice(&noise.cells()))?);
        let outcome = run(&mut self.working);
        self.working.pop();
        Ok(outcome)
    }

    /// Gives one array its first contents again.
    pub fn restore(&mut self, place: usize) {
        self.working[place].copy_from(&self.initial[place]);
    }

    /// Undoes what any kernel does.
    pub fn restore_everything(&mut self) {
        self.loaded = Default::default();
        for (working, initial) in self.working.iter_mut().zip(&self.initial) {
            working.copy_from(initial);
            working.repair_guards();
        }
    }

    /// Says where a kernel has written that it must not.
    pub fn check_untouched(&self) -> Result<(), String> {
        for (place, argument) in self.arguments.iter().enumerate() {
            let (working, initial) = (&self.working[place], &self.initial[place]);
            let is_kept = !argument.written && *self.loaded.0.fill(place) == Fill::Given;
            if !working.guards_are_intact() {
                return Err(format!("it wrote outside `{}`", argument.name));
            }
            if is_kept && !working.equals(initial) {
                return Err(format!("it changed the input `{}`", argument.name));
            }
        }
        Ok(())
    }

    /// Moves every float by a rounding error or so. Opposite `direction`s make opposite moves.
    pub(super) fn perturb(&mut self, direction: i64) {
        for (place, (argument, working)) in self.arguments.iter().zip(&mut self.working).enumerate()
        {
            let seed = direction.unsigned_abs() << 56 | (place as u64) << 40;
            let units = PERTURBATION_UNITS * direction.signum() as f64;
            for_element!(argument.element, perturb(working, seed, units));
        }
    }
}

fn perturb<T: Cell>(bytes: &mut [u8], seed: u64, units: f64) {
    bytes
        .par_chunks_mut(CHUNK_BYTES)
        .enumerate()
        .for_each(|(number, chunk)| {
            let mut random = data::stream(seed + number as u64);
            for cell in bytemuck::cast_slice_mut::<u8, T>(chunk) {
                *cell = cell.perturbed(units * [-1.0, -0.5, 0.5, 1.0][random.usize(..4)]);
            }
        });
}

/// Those that differ by more than a thousandth.
fn moved_cells<T: Cell>(before: &[u8], after: &[u8]) -> usize {
    let [before, after] = [before, after].map(bytemuck::cast_slice::<u8, T>);
    let has_moved = |(old, new): &(&T, &T)| old.distance(**new) > 1e-3 * old.value().abs();
    before.par_iter().zip(after).filter(has_moved).count()
}
