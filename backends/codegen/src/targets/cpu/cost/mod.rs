//! A model of a schedule's time. It picks the first candidates and informs the search; it is never a result.
//!
//! A [`Tally`] counts what a run does, and [`Prices`] turn that into seconds. Keeping the two apart lets
//! `tune-bench fitting` fit the prices to recorded trials.

mod building;
mod computing;
mod loops;
mod mix;
mod nest;
mod prices;
mod profile;
mod threads;
mod traffic;

use super::Machine;
use super::schedule::Schedule;
use super::tiles::Tiles;
use crate::Estimate;
use crate::graph::Nest;
pub(super) use nest::NestTally;
pub use prices::{Price, Prices};
pub use profile::{Profile, Profiler};
use traffic::Sweep;

const CYCLES_PER_SECOND: f64 = 3e9;

/// What a run of one configuration does, and what compiling it does.
pub struct Tally {
    machine: Machine,
    pub(super) nests: Vec<NestTally>,
}

pub fn estimate(schedule: &Schedule) -> Estimate {
    let (tally, prices) = (Tally::of(schedule), &Prices::FITTED);
    let working_set = tally
        .nests
        .iter()
        .map(NestTally::working_set)
        .fold(0.0, f64::max);
    let cycles = |nest: &&NestTally| nest.cycles(&tally.machine, prices) as u64;
    let features = vec![
        tally.memory_bytes().ln_1p(),
        tally.operations().ln_1p(),
        (working_set / tally.machine.l2_bytes as f64).max(1e-3).ln(),
        tally
            .nests
            .iter()
            .max_by_key(cycles)
            .map_or(1.0, |longest| longest.busy_threads),
    ];
    Estimate {
        seconds: tally.seconds(prices),
        build_seconds: Some(tally.build_seconds(prices)),
        features,
    }
}

/// Each nest, with the steps that a tile carries and the steps that it runs for.
pub fn runs_of_nests<'a>(schedule: &'a Schedule) -> impl Iterator<Item = (&'a Nest, i64, f64)> {
    let (graph, steps) = (
        schedule.graph(),
        schedule.pipeline().program.steps.unwrap_or(1).max(1) as f64,
    );
    let once = |nests: &'a [Nest]| nests.iter().map(|nest| (nest, 1, 1.0));
    let repeated = graph
        .nests
        .iter()
        .map(move |nest| (nest, schedule.time_depth, steps));
    once(&graph.prologue)
        .chain(repeated)
        .chain(once(&graph.epilogue))
}

impl Tally {
    pub(super) fn of(schedule: &Schedule) -> Self {
        let footprint = footprint(schedule);
        let tally = |(nest, depth, steps)| {
            let tiles = &Tiles::of(schedule, nest, depth);
            NestTally::of(&Sweep {
                schedule,
                nest,
                tiles,
                steps,
            })
        };
        let mut nests = Vec::from_iter(runs_of_nests(schedule).map(tally));
        if let Some(nest) = nests.get_mut(schedule.graph().prologue.len()) {
            nest.add_copies(schedule);
        }
        for nest in &mut nests {
            nest.traffic.close(footprint / nest.threads);
        }
        Self {
            machine: schedule.machine().clone(),
            nests,
        }
    }

    pub fn seconds(&self, prices: &Prices) -> f64 {
        self.nests
            .iter()
            .map(|nest| nest.cycles(&self.machine, prices))
            .sum::<f64>()
            / CYCLES_PER_SECOND
    }

    pub fn build_seconds(&self, prices: &Prices) -> f64 {
        prices[Price::BuildBase]
            + self
                .nests
                .iter()
                .map(|nest| prices.total(&nest.building))
                .sum::<f64>()
    }

    /// To and from memory, if the caches hold a tile's data and no more.
    pub(super) fn memory_bytes(&self) -> f64 {
        self.nests
            .iter()
            .map(|nest| nest.traffic.compulsory + nest.traffic.streamed)
            .sum()
    }

    pub(super) fn operations(&self) -> f64 {
        self.nests.iter().map(|nest| nest.operations).sum()
    }
}

/// The bytes of all the arrays, with their spare levels, and of the stored temporaries.
fn footprint(schedule: &Schedule) -> f64 {
    let (arrays, storage) = (
        &schedule.pipeline().program.arrays,
        &schedule.graph().storage,
    );
    let bytes = arrays.iter().zip(&storage.slots).map(|(array, slots)| {
        array.shape.iter().product::<usize>() * array.element.bytes() * slots
    });
    bytes
        .map(|bytes| bytes as f64)
        .chain(storage.blocks.iter().map(|bytes| *bytes as f64))
        .sum()
}
