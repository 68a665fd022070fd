//! The latency and resource model. Every figure from here is an estimate.
//!
//! Hardware is described as an [`Activity`]: pipelined loops, and the ways in which they follow
//! one another. Nothing here knows a program or a knob, so other tools' designs can be rated too.

mod correction;
mod datapath;
mod memory;
mod operators;

pub(crate) use correction::Correction;
pub(crate) use datapath::Datapath;
pub(crate) use memory::{Memory, Storage, port};
pub use operators::Operator;

use super::Resources;

/// Cycles from a request to device memory until its first word.
pub const MEMORY_LATENCY: f64 = 70.0;
/// The most words in a burst. Those of 512 bits then fill the 4 KiB that AXI allows.
pub(crate) const LONGEST_BURST: f64 = 64.0;
/// The cycles that a bank loses where a port's address jumps. Bursts of 8 and 16 words, which AMD
/// advises, then reach 80% and 89% of its bandwidth. No report has confirmed it.
pub(crate) const BURST_GAP: f64 = 2.0;
/// The fewest words that AMD advises for a burst.
pub(crate) const ADVISED_BURST: f64 = 8.0;
/// A port has 16 requests under way, so each takes this long at least.
pub(crate) const SHORTEST_REQUEST: f64 = MEMORY_LATENCY / 16.0;
/// The stages in which a pipeline reads its memories and writes its results.
const ACCESS_STAGES: f64 = 3.0;
/// Cycles to start a function and to see it end.
const HANDSHAKE: f64 = 2.0;
/// A loop's counters and state machine.
const CONTROL: Resources = Resources::new([150.0, 120.0, 0.0, 0.0, 0.0]);

/// A pipelined loop, or a perfect nest of them.
#[derive(Clone, Debug, Default)]
pub struct Pipeline {
    /// Iterations in all.
    pub trips: f64,
    /// Cycles from one iteration's start to the next's.
    pub interval: f64,
    /// Cycles through the longest chain of operators.
    pub depth: f64,
    /// The operations of one iteration, after unrolling.
    pub operations: Vec<(Operator, f64)>,
}

impl Pipeline {
    /// Cycles from the first iteration's start to its end.
    pub fn latency(&self) -> f64 {
        self.depth + ACCESS_STAGES
    }
}

/// Something that hardware does.
#[derive(Clone, Debug)]
pub enum Activity {
    /// One loop.
    Pipeline(Pipeline),
    /// Each after the one before.
    Sequence(Vec<Activity>),
    /// All at once.
    Together(Vec<Activity>),
    /// A loop over tiles, each of which goes through some stages in order.
    Tiles {
        /// How many tiles.
        trips: f64,
        /// What happens to each.
        stages: Vec<Activity>,
        /// How many tiles the buffers between the stages allow to be under way at once.
        in_flight: usize,
    },
}

impl Activity {
    /// Moves words, one a cycle.
    pub fn transfer(words: f64) -> Self {
        Self::Pipeline(Pipeline {
            trips: words,
            interval: 1.0,
            ..Pipeline::default()
        })
    }

    /// From its start to its end.
    pub fn cycles(&self) -> f64 {
        match self {
            Self::Pipeline(pipeline) => {
                (pipeline.trips - 1.0) * pipeline.interval + pipeline.latency() + HANDSHAKE
            }
            Self::Sequence(parts) => parts.iter().map(Self::cycles).sum(),
            Self::Together(parts) => parts.iter().map(Self::cycles).fold(0.0, f64::max),
            Self::Tiles {
                trips,
                stages,
                in_flight,
            } => {
                let each = stages.iter().map(Self::cycles);
                let (whole, slowest) =
                    each.fold((0.0, 0.0), |(sum, most), own| (sum + own, own.max(most)));
                whole + (trips - 1.0) * (slowest.max(whole / *in_flight as f64) + HANDSHAKE)
            }
        }
    }

    /// Its operators and control, without its memories. Operations share an operator only within one loop.
    pub fn logic(&self) -> Resources {
        match self {
            Self::Pipeline(pipeline) => {
                let operators = |&(operator, count): &(Operator, f64)| {
                    operator.cost() * (count / pipeline.interval).ceil()
                };
                pipeline.operations.iter().map(operators).sum::<Resources>() + CONTROL
            }
            Self::Sequence(parts) | Self::Together(parts) => parts.iter().map(Self::logic).sum(),
            Self::Tiles { stages, .. } => {
                stages.iter().map(Self::logic).sum::<Resources>() + CONTROL
            }
        }
    }
}
