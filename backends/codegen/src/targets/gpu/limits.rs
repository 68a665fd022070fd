//! The shape of a launch, and what a device allows of it.

use serde::{Deserialize, Serialize};

use crate::Refusal;

/// What a device allows.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Limits {
    pub block_threads: usize,
    pub block: [usize; 3],
    pub grid: [usize; 3],
    /// For one block.
    pub shared_bytes: usize,
    pub compute_units: usize,
}

impl Limits {
    /// What every NVIDIA GPU of the last decade allows, and a small number of multiprocessors.
    pub const USUAL: Self = Self {
        block_threads: 1024,
        block: [1024, 1024, 64],
        grid: [i32::MAX as usize, 65535, 65535],
        shared_bytes: 48 << 10,
        compute_units: 1,
    };

    /// As constraints name them.
    pub fn named(&self) -> Vec<(String, i64)> {
        let limits = [
            ("max_threads", self.block_threads),
            ("max_shared_bytes", self.shared_bytes),
            ("compute_units", self.compute_units),
        ];
        limits
            .map(|(name, limit)| (name.to_owned(), limit as i64))
            .into()
    }

    /// Says why the device cannot make a launch.
    pub fn admit(&self, launch: &Launch) -> Result<(), Refusal> {
        let block = launch.block.unwrap_or([1; 3]);
        let threads = block
            .iter()
            .fold(1_usize, |threads, extent| threads.saturating_mul(*extent));
        let passes = |extents: [usize; 3], most: [usize; 3]| {
            extents
                .iter()
                .zip(most)
                .any(|(extent, most)| *extent > most)
        };
        if threads > self.block_threads {
            Err(refusal!(
                "a block has {threads} threads, and the device allows {}",
                self.block_threads
            ))
        } else if passes(block, self.block) {
            Err(refusal!(
                "the block is {block:?}, and the device allows {:?}",
                self.block
            ))
        } else if passes(launch.grid, self.grid) {
            Err(refusal!(
                "the grid is {:?}, and the device allows {:?}",
                launch.grid,
                self.grid
            ))
        } else if launch.shared_bytes > self.shared_bytes {
            Err(refusal!(
                "it needs {} bytes of shared memory, and the device has {}",
                launch.shared_bytes,
                self.shared_bytes
            ))
        } else {
            Ok(())
        }
    }
}

/// The shape of one launch.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Launch {
    /// How many axes the kernel sees. The others have an extent of 1.
    pub axes: usize,
    /// Blocks, or threads if there is no `block`.
    pub grid: [usize; 3],
    /// `None` leaves it to an OpenCL driver.
    pub block: Option<[usize; 3]>,
    /// Dynamic shared memory. OpenCL takes it through [`Argument::Local`].
    pub shared_bytes: usize,
}
