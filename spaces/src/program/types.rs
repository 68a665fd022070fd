//! The types that arrays store, and the fewer types that arithmetic uses.

use std::fmt;
use std::ops::RangeInclusive;

use serde::{Deserialize, Serialize};

/// The type of an array's cells.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
#[allow(missing_docs)]
pub enum Element {
    F32,
    F64,
    I8,
    I16,
    I32,
    I64,
    U8,
    U16,
    U32,
    U64,
    F16,
    Bf16,
}

/// The type of a value in an expression.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[allow(missing_docs)]
pub enum Type {
    I32,
    I64,
    F32,
    F64,
}

impl fmt::Display for Element {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.name())
    }
}

impl Element {
    /// The floats of two bytes, which only the arrays of a `[kernel]` may have.
    pub const HALVES: [Self; 2] = [Self::F16, Self::Bf16];

    /// Every element type of a program.
    pub const ALL: [Self; 10] = [
        Self::F32,
        Self::F64,
        Self::I8,
        Self::I16,
        Self::I32,
        Self::I64,
        Self::U8,
        Self::U16,
        Self::U32,
        Self::U64,
    ];

    /// How a space file spells it.
    pub fn name(self) -> &'static str {
        match self {
            Self::F32 => "f32",
            Self::F64 => "f64",
            Self::I8 => "i8",
            Self::I16 => "i16",
            Self::I32 => "i32",
            Self::I64 => "i64",
            Self::U8 => "u8",
            Self::U16 => "u16",
            Self::U32 => "u32",
            Self::U64 => "u64",
            Self::F16 => "f16",
            Self::Bf16 => "bf16",
        }
    }

    /// The element type that is spelt so.
    pub fn named(name: &str) -> Option<Self> {
        Self::ALL.into_iter().find(|element| element.name() == name)
    }

    /// Whether it is one of [`Self::HALVES`].
    pub fn is_half(self) -> bool {
        Self::HALVES.contains(&self)
    }

    /// Whether it holds floats.
    pub fn is_float(self) -> bool {
        self.promoted().is_float()
    }

    /// The integers that it stores and that arithmetic can hold, which for `U64` is the lower half.
    pub fn integer_range(self) -> RangeInclusive<i64> {
        let unused_bits = 64 - 8 * self.bytes();
        match self {
            Self::U8 | Self::U16 | Self::U32 => 0..=(u64::MAX >> unused_bits) as i64,
            Self::U64 => 0..=i64::MAX,
            _ => i64::MIN >> unused_bits..=i64::MAX >> unused_bits,
        }
    }

    /// An integer after it has been stored in this integer type and read again.
    pub fn wrap(self, n: i64) -> i64 {
        match self {
            Self::I8 => (n as i8).into(),
            Self::I16 => (n as i16).into(),
            Self::I32 => (n as i32).into(),
            Self::U8 => (n as u8).into(),
            Self::U16 => (n as u16).into(),
            Self::U32 => (n as u32).into(),
            Self::I64 | Self::U64 | Self::F32 | Self::F64 | Self::F16 | Self::Bf16 => n,
        }
    }

    /// The size of one cell.
    pub fn bytes(self) -> usize {
        match self {
            Self::I8 | Self::U8 => 1,
            Self::I16 | Self::U16 | Self::F16 | Self::Bf16 => 2,
            Self::F32 | Self::I32 | Self::U32 => 4,
            Self::F64 | Self::I64 | Self::U64 => 8,
        }
    }

    /// The type that a cell has once it is read.
    pub fn promoted(self) -> Type {
        match self {
            Self::F32 | Self::F16 | Self::Bf16 => Type::F32,
            Self::F64 => Type::F64,
            Self::U32 | Self::I64 | Self::U64 => Type::I64,
            Self::I8 | Self::I16 | Self::I32 | Self::U8 | Self::U16 => Type::I32,
        }
    }
}

impl Type {
    /// Whether it is `F32` or `F64`.
    pub fn is_float(self) -> bool {
        matches!(self, Self::F32 | Self::F64)
    }

    /// Of a float: the gap between 1 and the next.
    pub fn epsilon(self) -> f64 {
        self.either(f32::EPSILON, f64::EPSILON)
    }

    /// Of a float: the least that is normal.
    pub fn smallest(self) -> f64 {
        self.either(f32::MIN_POSITIVE, f64::MIN_POSITIVE)
    }

    /// Of a float: the greatest that is finite.
    pub fn largest(self) -> f64 {
        self.either(f32::MAX, f64::MAX)
    }

    fn either(self, single: f32, double: f64) -> f64 {
        if self == Self::F32 {
            single.into()
        } else {
            double
        }
    }

    /// The element type that stores it exactly.
    pub fn element(self) -> Element {
        match self {
            Self::I32 => Element::I32,
            Self::I64 => Element::I64,
            Self::F32 => Element::F32,
            Self::F64 => Element::F64,
        }
    }
}
