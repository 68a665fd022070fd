//! What the generator knows of a device.

use serde::{Deserialize, Serialize};

use crate::Refusal;
use crate::targets::gpu::Limits;

/// The threads that run in step on a GPU.
pub const WARP: i64 = 32;
/// The registers of one multiprocessor, and the most that one thread can have.
pub const UNIT_REGISTERS: i64 = 65_536;
pub const MOST_REGISTERS: i64 = 255;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Language {
    Cuda,
    OpenCl,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Profile {
    pub language: Language,
    pub limits: Limits,
    /// How many share the problem.
    pub devices: usize,
    /// A CPU behind OpenCL, which runs a block's threads as a loop.
    pub is_processor: bool,
    pub has_doubles: bool,
    /// Whether OpenCL can be asked to round divisions and square roots correctly.
    pub rounds_divisions: bool,
    pub constant_bytes: usize,
    /// The most threads that one multiprocessor holds.
    pub unit_threads: i64,
    /// These three serve only the cost model.
    pub clock_hertz: f64,
    pub bytes_per_second: f64,
    /// Operations in f64 that a multiprocessor starts in a cycle.
    pub double_lanes: f64,
}

/// Compute capability; KiB of shared memory for a block, and threads for a multiprocessor; and of
/// a well-known card, its multiprocessors, GB/s and f64 lanes.
const ARCHITECTURES: [(u32, usize, i64, usize, f64, f64); 9] = [
    (60, 48, 2048, 56, 730.0, 32.0),
    (70, 96, 2048, 80, 900.0, 32.0),
    (75, 64, 1024, 40, 320.0, 2.0),
    (80, 163, 2048, 108, 1555.0, 32.0),
    (86, 99, 1536, 82, 930.0, 2.0),
    (87, 163, 1536, 16, 200.0, 2.0),
    (89, 99, 1536, 128, 1000.0, 2.0),
    (90, 227, 2048, 132, 3350.0, 64.0),
    (100, 227, 2048, 148, 8000.0, 64.0),
];
/// Cards newer than the table are taken to be like this one, whose limits are the lowest of late.
const MODEST: u32 = 89;

impl Profile {
    /// What two devices that share a problem can both do.
    pub fn beside(self, other: Self) -> Self {
        let least = |a: [usize; 3], b: [usize; 3]| std::array::from_fn(|axis| a[axis].min(b[axis]));
        let limits = Limits {
            block_threads: self.limits.block_threads.min(other.limits.block_threads),
            block: least(self.limits.block, other.limits.block),
            grid: least(self.limits.grid, other.limits.grid),
            shared_bytes: self.limits.shared_bytes.min(other.limits.shared_bytes),
            compute_units: self.limits.compute_units.min(other.limits.compute_units),
        };
        Self {
            limits,
            devices: self.devices + other.devices,
            has_doubles: self.has_doubles && other.has_doubles,
            rounds_divisions: self.rounds_divisions && other.rounds_divisions,
            constant_bytes: self.constant_bytes.min(other.constant_bytes),
            ..self
        }
    }

    /// Whether it has `cp.async`. That came with sm_80, as did so much shared memory.
    pub(super) fn copies_asynchronously(&self) -> bool {
        self.language == Language::Cuda && self.limits.shared_bytes >= 99 << 10
    }

    /// Ours, for the device's compiler. In a program that `is_strict`, every kernel must round alike.
    pub(super) fn flags(&self, is_strict: bool) -> Vec<String> {
        let flags = match self.language {
            Language::Cuda => [("--fmad=false", is_strict)].to_vec(),
            Language::OpenCl => [
                ("-cl-denorms-are-zero", true),
                (
                    "-cl-fp32-correctly-rounded-divide-sqrt",
                    self.rounds_divisions,
                ),
            ]
            .to_vec(),
        };
        let wanted = flags.into_iter().filter(|flag| flag.1);
        wanted.map(|flag| flag.0.to_owned()).collect()
    }

    /// A typical card of an architecture such as `sm_90`.
    pub fn of_architecture(name: &str) -> Result<Self, Refusal> {
        let number = name
            .strip_prefix("sm_")
            .map(|rest| rest.trim_end_matches(['a', 'f']));
        let number = number
            .and_then(|digits| digits.parse::<u32>().ok())
            .filter(|number| (50..1000).contains(number));
        let number = number.ok_or_else(|| {
            refusal!("`{name}` is not a CUDA architecture; write one such as sm_90")
        })?;
        let nearest = if number > 103 { MODEST } else { number };
        let known = ARCHITECTURES.iter().rfind(|row| row.0 <= nearest);
        let &(_, shared, unit_threads, compute_units, gigabytes, double_lanes) =
            known.unwrap_or(&ARCHITECTURES[0]);
        Ok(Self {
            language: Language::Cuda,
            limits: Limits {
                shared_bytes: shared << 10,
                compute_units,
                ..Limits::USUAL
            },
            devices: 1,
            is_processor: false,
            has_doubles: true,
            rounds_divisions: true,
            constant_bytes: 64 << 10,
            unit_threads,
            clock_hertz: 1.7e9,
            bytes_per_second: gigabytes * 1e9,
            double_lanes,
        })
    }
}
