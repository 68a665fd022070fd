//! Code that is written once for all element types.

use bytemuck::Pod;

/// The Rust type of an array's cells.
pub(super) trait Cell: Pod + PartialEq + Send + Sync + std::fmt::Display {
    /// Its value, rounded if it is an integer beyond 2^53.
    fn value(self) -> f64;

    /// How far it is from another. Zero only if they are equal or identical, else NaN if either is.
    fn distance(self, other: Self) -> f64;

    /// Itself, off by this many units of rounding. Integers stay as they are.
    fn nudged(self, _units: f64) -> Self {
        self
    }
}

macro_rules! integer_cells {
    ($($type:ty),*) => {$(
        impl Cell for $type {
            fn value(self) -> f64 {
                self as f64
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

            fn distance(self, other: Self) -> f64 {
                // Equal infinities would give NaN, and so would poison that is rightly left alone.
                let same = (self == other) | (self.to_bits() == other.to_bits());
                if same { 0.0 } else { (self - other).abs().into() }
            }

            fn nudged(self, units: f64) -> Self {
                // A round value such as 1 is likely a label, which the program tests with `==`.
                if self.to_bits() & 0xfff == 0 {
                    return self;
                }
                self + self * (units as Self * Self::EPSILON)
            }
        }
    )*};
}

integer_cells!(i8, i16, i32, i64, u8, u16, u32, u64);
float_cells!(f32, f64);

/// Calls a generic function with the [`Cell`] type of an element.
macro_rules! for_element {
    ($element:expr, $($function:ident)::+($($argument:expr),*)) => {{
        use spaces::program::Element;
        match $element {
            Element::F32 => $($function)::+::<f32>($($argument),*),
            Element::F64 => $($function)::+::<f64>($($argument),*),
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
