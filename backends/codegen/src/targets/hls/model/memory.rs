//! What on-chip memories and the ports to device memory cost.

use crate::targets::hls::{Resources, Target};

/// Up to this depth, a memory is cheapest in LUTs.
const DEEPEST_IN_LUTS: f64 = 128.0;
/// From this depth on, one fills enough of an UltraRAM, which has 4096 words of 72 bits.
const SHALLOWEST_IN_URAM: f64 = 2048.0;

/// What a memory is built from.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Storage {
    Registers,
    Luts,
    Bram,
    Uram,
}

/// Like banks, each with a port to read and one to write.
#[derive(Clone, Copy, Debug)]
pub struct Memory {
    pub banks: f64,
    /// Of each bank, counting every copy of a multiple buffer.
    pub depth: f64,
    pub bits: f64,
}

impl Memory {
    pub fn storage(self, target: &Target) -> Storage {
        match self.depth {
            ..=2.0 => Storage::Registers,
            ..=DEEPEST_IN_LUTS => Storage::Luts,
            SHALLOWEST_IN_URAM.. if target.die.uram > 0.0 => Storage::Uram,
            _ => Storage::Bram,
        }
    }

    pub fn cost(self, target: &Target) -> Resources {
        let blocks =
            |words: f64, bits: f64| (self.depth / words).ceil() * (self.bits / bits).ceil();
        // Each bank also has its share of the multiplexers around it.
        let mut bank = Resources {
            lut: self.bits.min(64.0),
            ff: self.bits,
            ..Resources::default()
        };
        match self.storage(target) {
            Storage::Registers => bank.ff *= self.depth,
            Storage::Luts => bank.lut += blocks(64.0, 1.0),
            Storage::Bram => {
                bank.bram = blocks(512.0, 36.0)
                    .min(blocks(1024.0, 18.0))
                    .min(blocks(2048.0, 9.0))
            }
            Storage::Uram => bank.uram = blocks(4096.0, 72.0),
        }
        bank * self.banks
    }
}

/// An AXI master of some width, with its buffers.
pub fn port(bits: f64) -> Resources {
    Resources::new([
        1200.0 + 3.0 * bits,
        1200.0 + 6.0 * bits,
        0.0,
        2.0 * (bits / 36.0).ceil(),
        0.0,
    ])
}
