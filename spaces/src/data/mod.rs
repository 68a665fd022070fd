//! The data that a kernel is passed: its description, default contents and `.npy` files.

mod computed;
mod host;
mod npy;

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use rand::rngs::Xoshiro256PlusPlus;
use rand::{Rng, SeedableRng};
use rayon::prelude::*;
use serde::{Deserialize, Serialize};

pub(crate) use computed::compile_cell;
pub use host::HostArray;

use crate::error::Result;
use crate::program::Element;

/// Generated data is seeded afresh for each block, so that it does not depend on the thread count.
const BLOCK_BYTES: usize = 1 << 16;
const PIECE_BYTES: usize = 64 * BLOCK_BYTES;

/// An array as the caller passes it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Argument {
    /// Its key in `[arrays]`.
    pub name: String,
    /// The type of each cell.
    pub element: Element,
    /// With a field's axis of levels, if it has one.
    pub shape: Vec<usize>,
    /// Whether the kernel changes it.
    pub written: bool,
    /// What it holds when a tuned run starts.
    pub input: Input,
    /// What NumPy takes its cells for.
    pub meaning: Meaning,
}

/// What an array's cells stand for.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum Meaning {
    /// Themselves.
    #[default]
    Numbers,
    /// Each is a `u8` that is 0 or 1.
    Truths,
    /// The last axis has the two parts of a complex number.
    Complex,
}

/// The data to tune on.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[allow(missing_docs)]
pub enum Input {
    /// Uniform from `min` up to `max`.
    Floats { min: f64, max: f64 },
    /// Uniform, with both ends included.
    Integers { min: i64, max: i64 },
    /// The contents of an `.npy` file.
    File(PathBuf),
    /// A file of nothing but the cells, in this machine's byte order.
    Raw(PathBuf),
    /// A formula of `i`, the cell's position in memory, and the names that it may use.
    Cell(String, BTreeMap<String, crate::Value>),
    /// What one of the user's C functions leaves in it. Only a backend can run that.
    Function(String),
}

impl Input {
    /// The file that it comes from.
    pub fn file(&self) -> Option<&Path> {
        match self {
            Self::File(path) | Self::Raw(path) => Some(path),
            _ => None,
        }
    }

    /// What an array holds if `[inputs]` does not say.
    pub fn usual(element: Element) -> Self {
        if element.is_float() {
            Self::Floats { min: 0.0, max: 1.0 }
        } else {
            Self::Integers { min: 0, max: 100 }
        }
    }
}

impl Argument {
    /// How many cells it has.
    pub fn cells(&self) -> usize {
        self.shape.iter().product()
    }

    /// How much memory it takes.
    pub fn bytes(&self) -> usize {
        self.cells() * self.element.bytes()
    }

    /// Its input, newly allocated.
    pub fn data(&self) -> Result<HostArray> {
        let mut array = HostArray::zeros(self.element, self.shape.clone());
        self.fill(array.bytes_mut())?;
        Ok(array)
    }

    /// Writes its input into a buffer of [`Self::bytes`]. Generated data depends only on the argument.
    pub fn fill(&self, buffer: &mut [u8]) -> Result<()> {
        assert_eq!(buffer.len(), self.bytes(), "the buffer of `{}`", self.name);
        self.fill_from(0, buffer)
    }

    /// Hands the same bytes to `take`, a few megabytes at a time. Only a file in Fortran's order comes whole.
    pub fn stream<E: From<crate::Error>>(
        &self,
        take: &mut dyn FnMut(&[u8]) -> std::result::Result<(), E>,
    ) -> std::result::Result<(), E> {
        let piece = match &self.input {
            Input::File(path) if self.is_transposed(path)? => self.bytes(),
            _ => PIECE_BYTES,
        };
        for start in (0..self.bytes()).step_by(piece) {
            let mut bytes = vec![0; piece.min(self.bytes() - start)];
            self.fill_from(start, &mut bytes)?;
            take(&bytes)?;
        }
        Ok(())
    }

    /// `start` counts bytes, and is a multiple of [`BLOCK_BYTES`].
    fn fill_from(&self, start: usize, buffer: &mut [u8]) -> Result<()> {
        let first_block = start / BLOCK_BYTES;
        match self.input {
            Input::Raw(ref path) => return self.read_raw(path, start, buffer),
            Input::Cell(ref text, ref constants) => {
                return self.compute(text, constants, first_block, buffer);
            }
            Input::File(ref path) => return self.read_npy_from(path, start, buffer),
            Input::Function(ref name) => {
                return Err(crate::Error::new(format!(
                    "`{}` is filled by the C function `{name}`, which has to be compiled and run",
                    self.name
                )));
            }
            Input::Floats { min, max } => {
                // No more bits than the type has, or rounding would reach `max`.
                let draw = |bits: u64, digits: u32| {
                    let fraction =
                        (bits >> (64 - digits)).cast_signed() as f64 / (1_i64 << digits) as f64;
                    if min == max {
                        min
                    } else {
                        min * (1.0 - fraction) + max * fraction
                    }
                };
                match self.element {
                    Element::F32 => self.generate(first_block, buffer, |bits| {
                        (draw(bits, f32::MANTISSA_DIGITS) as f32).to_ne_bytes()
                    }),
                    Element::F16 => self.generate(first_block, buffer, |bits| {
                        half::f16::from_f64(draw(bits, half::f16::MANTISSA_DIGITS)).to_ne_bytes()
                    }),
                    Element::Bf16 => self.generate(first_block, buffer, |bits| {
                        half::bf16::from_f64(draw(bits, half::bf16::MANTISSA_DIGITS)).to_ne_bytes()
                    }),
                    _ => self.generate(first_block, buffer, |bits| {
                        draw(bits, f64::MANTISSA_DIGITS).to_ne_bytes()
                    }),
                }
            }
            Input::Integers { min, max } => {
                let choices = u128::from(max.abs_diff(min)) + 1;
                let draw =
                    |bits: u64| min.wrapping_add(((u128::from(bits) * choices) >> 64) as i64);
                match self.element.bytes() {
                    1 => {
                        self.generate(first_block, buffer, |bits| (draw(bits) as u8).to_ne_bytes())
                    }
                    2 => self.generate(first_block, buffer, |bits| {
                        (draw(bits) as u16).to_ne_bytes()
                    }),
                    4 => self.generate(first_block, buffer, |bits| {
                        (draw(bits) as u32).to_ne_bytes()
                    }),
                    _ => self.generate(first_block, buffer, |bits| draw(bits).to_ne_bytes()),
                }
            }
        }
        Ok(())
    }

    fn generate<const BYTES: usize>(
        &self,
        first_block: usize,
        buffer: &mut [u8],
        cell: impl Fn(u64) -> [u8; BYTES] + Sync,
    ) {
        let stream = |seed: u64| Xoshiro256PlusPlus::seed_from_u64(seed);
        let seed = self
            .name
            .bytes()
            .fold(0, |seed, byte| stream(seed ^ u64::from(byte)).next_u64());
        buffer
            .par_chunks_mut(BLOCK_BYTES)
            .enumerate()
            .for_each(|(number, block)| {
                let mut random = stream(seed.wrapping_add((first_block + number) as u64));
                block
                    .as_chunks_mut()
                    .0
                    .fill_with(|| cell(random.next_u64()));
            });
    }
}
