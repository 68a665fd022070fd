//! A program whose rounding errors can be chosen, to see how far they move its results.

use super::{Array, Element, Program};

/// The errors of one perturbed run, in multiples of each operation's usual worst.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Noise {
    /// The same in every cell.
    pub bias: f32,
    /// The most that falls at random.
    pub scatter: f32,
    /// A further error of sums, which has their own sign.
    pub gain: f32,
    /// A whole number that picks the random errors. Below 0, an original's equal inputs get equal errors.
    pub seed: f32,
}

impl Noise {
    /// How many `f32` hold it.
    pub const CELLS: usize = 4;

    /// As a perturbed program takes it.
    pub fn cells(self) -> [f32; Self::CELLS] {
        [self.bias, self.scatter, self.gain, self.seed]
    }
}

impl Program {
    /// `NAME_perturbed`: the same mathematics with the errors of a [`Noise`], which is its last array.
    /// Generators add them; the evaluator does not.
    pub fn perturbed(&self) -> Self {
        let (mut program, name) = (self.clone(), self.free_array_name("noise"));
        program.name += "_perturbed";
        program.noise = Some(self.arrays.len());
        program
            .arrays
            .push(Array::input(name, Element::F32, vec![Noise::CELLS]));
        program
    }

    /// A name that starts with `stem`, and that no array has.
    pub(super) fn free_array_name(&self, stem: &str) -> String {
        let mut name = stem.to_owned();
        while self.arrays.iter().any(|array| array.name == name) {
            name.push('0');
        }
        name
    }
}
