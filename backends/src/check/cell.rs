//! Code that is written once for all element types.

use bytemuck::Pod;
use rayon::prelude::*;
use spaces::Argument;

/// Cells are surveyed, and share their allowances, in blocks of this many.
pub const BLOCK_CELLS: usize = 32;
pub const BLOCKS_PER_TASK: usize = 4096;

/// The Rust type of an array's cells.
pub(super) trait Cell: Pod + PartialEq + Send + Sync + std::fmt::Display {
    /// Its value, rounded if it is an integer beyond 2^53.
    fn value(self) -> f64;

    /// The nearest to a value.
    fn of(value: f64) -> Self;

    /// How far it is from another. Zero only if they are equal or both NaN, and NaN if just one is.
    fn distance(self, other: Self) -> f64;

    /// Itself, off by this many units of rounding. Integers stay as they are.
    fn perturbed(self, _units: f64) -> Self {
        self
    }
}

macro_rules! integer_cells {
    ($($type:ty),*) => {$(
        impl Cell for $type {
            fn value(self) -> f64 {
                self as f64
            }

            fn of(value: f64) -> Self {
                value as Self
            }

            fn distance(self, other: Self) -> f64 {
                self.abs_diff(other) as f64
            }
        }
    )*};
}

macro_rules! float_cells {
    ($($type:ty),*) => {$(
        impl Cell for $type {
            fn value(self) -> f64 {
                self.into()
            }

            fn of(value: f64) -> Self {
                value as Self
            }

            fn distance(self, other: Self) -> f64 {
                let same = (self == other) | (self.is_nan() & other.is_nan());
                if same { 0.0 } else { (self - other).abs().into() }
            }

            fn perturbed(self, units: f64) -> Self {
                // A round value such as 1 is likely a label, which the program tests with `==`.
                if self.to_bits() & 0xfff == 0 || !self.is_finite() {
                    return self;
                }
                self + self * (units as Self * Self::EPSILON)
            }
        }
    )*};
}

/// Their allowance does not go by perturbed runs.
macro_rules! half_cells {
    ($($type:ty),*) => {$(
        impl Cell for $type {
            fn value(self) -> f64 {
                self.into()
            }

            fn of(value: f64) -> Self {
                Self::from_f64(value)
            }

            fn distance(self, other: Self) -> f64 {
                self.to_f32().distance(other.to_f32())
            }
        }
    )*};
}

half_cells!(half::f16, half::bf16);
integer_cells!(i8, i16, i32, i64, u8, u16, u32, u64);
float_cells!(f32, f64);

/// Calls a generic function with the [`Cell`] type of an element.
macro_rules! for_element {
    ($element:expr, $($function:ident)::+($($argument:expr),*)) => {{
        use spaces::program::Element;
        match $element {
            Element::F32 => $($function)::+::<f32>($($argument),*),
            Element::F64 => $($function)::+::<f64>($($argument),*),
            Element::F16 => $($function)::+::<half::f16>($($argument),*),
            Element::Bf16 => $($function)::+::<half::bf16>($($argument),*),
            Element::I8 => $($function)::+::<i8>($($argument),*),
            Element::I16 => $($function)::+::<i16>($($argument),*),
            Element::I32 => $($function)::+::<i32>($($argument),*),
            Element::I64 => $($function)::+::<i64>($($argument),*),
            Element::U8 => $($function)::+::<u8>($($argument),*),
            Element::U16 => $($function)::+::<u16>($($argument),*),
            Element::U32 => $($function)::+::<u32>($($argument),*),
            Element::U64 => $($function)::+::<u64>($($argument),*),
        }
    }};
}
pub(super) use for_element;

pub(super) fn blocks<T: Cell>(bytes: &[u8]) -> impl IndexedParallelIterator<Item = &[T]> {
    bytemuck::cast_slice(bytes)
        .par_chunks(BLOCK_CELLS)
        .with_min_len(BLOCKS_PER_TASK)
}

/// The greater of two sizes, without the care for NaN that makes `max` slow.
pub fn greater(most: f64, size: f64) -> f64 {
    if size > most { size } else { most }
}

/// Such as `u[3, 0, 7]`.
pub fn cell_name(argument: &Argument, mut index: usize) -> String {
    let mut subscripts = vec![0; argument.shape.len()];
    for (subscript, extent) in subscripts.iter_mut().zip(&argument.shape).rev() {
        (*subscript, index) = (index % extent, index / extent);
    }
    format!("{}{subscripts:?}", argument.name)
}
