//! What each arithmetic operator costs on UltraScale+.
//!
//! The DSPs of the float adders and multipliers, and the delays of all but the `f64` adder, are
//! those of Vitis's reports. The rest are typical figures, which reports correct in a search.

use crate::targets::hls::Resources;

/// A kind of arithmetic unit.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
#[allow(missing_docs)]
pub enum Operator {
    AddF32,
    MultiplyF32,
    DivideF32,
    RootF32,
    /// `exp`, `sin` and the like.
    FunctionF32,
    AddF64,
    MultiplyF64,
    DivideF64,
    RootF64,
    FunctionF64,
    /// Between floats and integers, or floats of two widths.
    Convert,
    /// Of floats, with the choice that follows.
    Compare,
    /// Integer sums, tests, shifts and choices.
    Logic,
    MultiplyI32,
    MultiplyI64,
    DivideInteger,
}

impl Operator {
    /// DSPs, LUTs, flip-flops and nanoseconds.
    fn figures(self) -> [f64; 4] {
        match self {
            Self::AddF32 => [2.0, 220.0, 320.0, 18.0],
            Self::MultiplyF32 => [3.0, 80.0, 140.0, 9.9],
            Self::DivideF32 => [0.0, 800.0, 750.0, 40.0],
            Self::RootF32 => [0.0, 450.0, 420.0, 40.0],
            Self::FunctionF32 => [14.0, 2500.0, 2000.0, 90.0],
            Self::AddF64 => [3.0, 700.0, 690.0, 22.0],
            Self::MultiplyF64 => [8.0, 200.0, 390.0, 23.0],
            Self::DivideF64 => [0.0, 3200.0, 3100.0, 100.0],
            Self::RootF64 => [0.0, 1800.0, 1700.0, 100.0],
            Self::FunctionF64 => [50.0, 6000.0, 6000.0, 200.0],
            Self::Convert => [0.0, 250.0, 300.0, 13.0],
            Self::Compare => [0.0, 100.0, 70.0, 6.0],
            Self::Logic => [0.0, 32.0, 24.0, 1.0],
            Self::MultiplyI32 => [3.0, 50.0, 165.0, 6.0],
            Self::MultiplyI64 => [10.0, 200.0, 440.0, 16.0],
            Self::DivideInteger => [0.0, 1750.0, 2300.0, 120.0],
        }
    }

    /// Of one unit.
    pub fn cost(self) -> Resources {
        let [dsp, lut, ff, _] = self.figures();
        Resources {
            lut,
            ff,
            dsp,
            ..Resources::default()
        }
    }

    /// Cycles from its operands to its result. Plain logic chains within a cycle.
    pub fn latency(self, megahertz: f64) -> f64 {
        let cycles = self.figures()[3] * megahertz / 1e3;
        if self == Self::Logic {
            cycles
        } else {
            cycles.ceil()
        }
    }

    /// The least interval of a loop that accumulates in a register, where the last stage of one
    /// iteration is the first of the next.
    pub fn recurrence(self, megahertz: f64) -> f64 {
        (self.latency(megahertz) - 1.0).max(1.0)
    }

    /// Cycles through a balanced tree over some terms.
    pub fn tree(self, terms: f64, megahertz: f64) -> f64 {
        terms.log2().ceil() * self.latency(megahertz)
    }
}
