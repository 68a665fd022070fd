//! The arrays that candidates work on, and the data that each run starts from.

use rayon::prelude::*;
use spaces::Argument;

use super::cell::{Cell, for_element};
use crate::Error;
use crate::memory::{self, Buffer, CHUNK_BYTES, human_bytes, total_bytes};

/// The most that [`Arrays::nudge`] moves a value, in units of rounding.
const NUDGE_UNITS: f64 = 4.0;

/// A problem's arrays, twice over.
#[derive(Debug)]
pub struct Arrays {
    pub(super) arguments: Vec<Argument>,
    pub(super) initial: Vec<Buffer>,
    /// What a kernel is given.
    pub working: Vec<Buffer>,
}

impl Arrays {
    /// The memory that is left after the initial and working arrays, the right outputs with a
    /// quarter more for their allowances, and `extra_bytes`.
    pub fn require_memory(arguments: &[Argument], extra_bytes: u64) -> Result<u64, Error> {
        let (all, written) = (
            total_bytes(arguments),
            total_bytes(arguments.iter().filter(|argument| argument.written)),
        );
        let held = [all, all, written, written / 4, extra_bytes]
            .into_iter()
            .fold(0, u64::saturating_add);
        memory::require(held, &format!("tuning arrays of {}", human_bytes(all)))
    }

    /// Fills each from its seed or file.
    pub fn new(arguments: &[Argument]) -> Result<Self, Error> {
        let mut initial = Buffer::for_arguments(arguments)?;
        for (argument, buffer) in arguments.iter().zip(&mut initial) {
            argument.fill(buffer)?;
        }
        let working = initial
            .iter()
            .map(Buffer::duplicate)
            .collect::<Result<_, _>>()?;
        Ok(Self {
            arguments: arguments.to_vec(),
            initial,
            working,
        })
    }

    /// Undoes what a correct kernel does.
    pub fn restore_outputs(&mut self) {
        for (place, working) in self.working.iter_mut().enumerate() {
            if self.arguments[place].written {
                working.copy_from(&self.initial[place]);
            }
        }
    }

    /// Gives one array its first contents again.
    pub fn restore(&mut self, place: usize) {
        self.working[place].copy_from(&self.initial[place]);
    }

    /// Undoes what any kernel does.
    pub fn restore_everything(&mut self) {
        for (working, initial) in self.working.iter_mut().zip(&self.initial) {
            working.copy_from(initial);
            working.repair_guards();
        }
    }

    /// Says where a kernel has written that it must not.
    pub fn check_untouched(&self) -> Result<(), String> {
        for ((argument, working), initial) in
            self.arguments.iter().zip(&self.working).zip(&self.initial)
        {
            if !working.guards_are_intact() {
                return Err(format!("it wrote outside `{}`", argument.name));
            }
            if !argument.written && !working.equals(initial) {
                return Err(format!("it changed the input `{}`", argument.name));
            }
        }
        Ok(())
    }

    /// Moves every float by a rounding error or so. Opposite `direction`s make opposite moves.
    pub(super) fn nudge(&mut self, direction: i64) {
        for (place, (argument, working)) in self.arguments.iter().zip(&mut self.working).enumerate()
        {
            let seed = direction.unsigned_abs() << 56 | (place as u64) << 40;
            let units = NUDGE_UNITS * direction.signum() as f64;
            for_element!(argument.element, nudge(working, seed, units));
        }
    }
}

fn nudge<T: Cell>(bytes: &mut [u8], seed: u64, units: f64) {
    bytes
        .par_chunks_mut(CHUNK_BYTES)
        .enumerate()
        .for_each(|(number, chunk)| {
            let mut random = fastrand::Rng::with_seed(seed + number as u64);
            for cell in bytemuck::cast_slice_mut::<u8, T>(chunk) {
                *cell = cell.nudged(units * (2.0 * random.f64() - 1.0));
            }
        });
}
