//! The error allowed in one cell, kept in two bytes.

use bytemuck::{Pod, Zeroable};

/// The top bits of an `f64` after its sign, so that their order is the numbers' order.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Pod, Zeroable)]
#[repr(transparent)]
pub struct Allowance(u16);

impl Allowance {
    /// As in `tune-check.h`.
    const DROPPED_BITS: u32 = 47;
    /// Lets the cell hold anything.
    pub const ANY: Self = Self((f64::INFINITY.to_bits() >> Self::DROPPED_BITS) as u16);

    /// Up to 3% more than `error`. NaN gives [`Self::ANY`].
    pub fn at_least(error: f64) -> Self {
        let bits = error.abs().to_bits().min(f64::INFINITY.to_bits());
        Self(bits.div_ceil(1 << Self::DROPPED_BITS) as u16)
    }

    pub fn error(self) -> f64 {
        f64::from_bits(u64::from(self.0) << Self::DROPPED_BITS)
    }

    /// Whether it covers a distance, which is NaN if just one of two cells is.
    pub fn admits(self, distance: f64) -> bool {
        (distance <= self.error()) | (self == Self::ANY)
    }
}
