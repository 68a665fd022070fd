//! A model of a kernel's time, from its instructions, its traffic and how many of its blocks fit at once.
//!
//! It orders candidates and gives the figures of an emulated search. It has not been fitted to any card.

mod effort;
mod processor;
mod tiles;

use crate::Refusal;
use crate::integers::round_up;
use spaces::program::Role;

use super::memory::covering;
use super::profile::{MOST_REGISTERS, Profile, UNIT_REGISTERS, WARP};
use super::schedule::{Design, Schedule};
use effort::{Effort, of_cells};
use tiles::of_tiles;

const LAUNCH_SECONDS: f64 = 4e-6;
/// From asking device memory for a value to having it.
const LATENCY_SECONDS: f64 = 6e-7;
/// The share of the peak bandwidth that a copy reaches, and how much faster the last cache is.
const COPY_SHARE: f64 = 0.85;
const CACHE_FACTOR: f64 = 2.0;
/// Warps for which a multiprocessor starts an instruction in each cycle.
const SCHEDULERS: f64 = 4.0;

impl Schedule<'_> {
    /// Seconds, and features in a fixed order.
    pub fn estimate(&self) -> Result<(f64, Vec<f64>), Refusal> {
        let (profile, program) = (
            &self.generator.profile,
            &self.generator.analysis.pipeline.program,
        );
        let passes = covering(program.steps.unwrap_or(1) as i64, self.depth as i64);
        let (mut total, mut features) = (0.0, vec![0.0; 6]);
        for (nest, design) in self.designs()?.iter().enumerate() {
            let repeats = if nest < self.fusion_plan.graph.prologue.len() {
                1.0
            } else {
                passes as f64
            };
            let rating = Rating::new(profile, design, self.int("registers").unwrap_or(0));
            let seconds = repeats * rating.seconds;
            total += seconds;
            let parts = [
                rating.computing,
                rating.moving,
                rating.seconds * rating.warps,
                rating.seconds * rating.effort.registers,
                rating.seconds * rating.spilled,
                1.0,
            ];
            features
                .iter_mut()
                .zip(parts)
                .for_each(|(feature, part)| *feature += repeats * part);
        }
        features[2..5]
            .iter_mut()
            .for_each(|mean| *mean = 1.0 + *mean / total);
        // After an odd number of passes, fields are copied back to the caller's arrays.
        let fields = program
            .arrays
            .iter()
            .filter(|array| matches!(array.role, Role::Field { .. }));
        let bytes: usize = fields
            .map(|array| array.shape.iter().product::<usize>() * array.element.bytes())
            .sum();
        total += (passes % 2) as f64 * 2.0 * bytes as f64 / (COPY_SHARE * profile.bytes_per_second);
        Ok((total, features))
    }
}

pub struct Rating {
    pub effort: Effort,
    pub seconds: f64,
    computing: f64,
    moving: f64,
    /// On one multiprocessor at once.
    warps: f64,
    spilled: f64,
}

impl Rating {
    pub fn new(profile: &Profile, design: &Design, register_cap: i64) -> Self {
        let effort = match design {
            Design::Cells(kernel) if kernel.geometry.is_serial => processor::of_totals(kernel),
            Design::Cells(kernel) => of_cells(kernel),
            Design::Tiles(kernel) => of_tiles(kernel, profile),
            Design::Rows(kernel) => processor::of_rows(kernel),
        };
        let threads = round_up(
            design.geometry().block().iter().product::<usize>() as i64,
            WARP,
        );
        let allowed = MOST_REGISTERS
            .min(UNIT_REGISTERS / threads)
            .min(if register_cap > 0 {
                register_cap
            } else {
                i64::MAX
            });
        let registers = (effort.registers as i64).min(allowed).max(1);
        let spilled = if profile.is_processor {
            0.0
        } else {
            (effort.registers / registers as f64 - 1.0).max(0.0)
        };
        let by_shared =
            (profile.limits.shared_bytes as i64 + 1024) / (design.shared_bytes() + 1024);
        let room = (UNIT_REGISTERS / (registers * threads))
            .min(profile.unit_threads / threads)
            .min(by_shared)
            .clamp(1, 32);

        let units = (profile.limits.compute_units * profile.devices).max(1) as i64;
        let blocks = design.geometry().blocks();
        let (each, warps_in_block) = (covering(blocks, units), (threads / WARP) as f64);
        let resident = each.min(room) as f64;
        let warps = resident * warps_in_block;
        let instructions = effort.instructions * (1.0 + 2.0 * spilled);
        let accesses = effort.accesses + 4.0 * spilled * effort.instructions;
        // Few warps cannot hide each other's latency, so that a scheduler often has no instruction to start.
        let cycles = blend(&[
            instructions * (1.0 / SCHEDULERS + effort.waiting / warps),
            effort.doubles * WARP as f64 / profile.double_lanes,
            accesses,
        ]);
        // A lone block leaves its unit idle at every barrier.
        let stalls = 1.0 + 30.0 * effort.barriers / (warps * cycles).max(1.0);
        let mut computing = each as f64 * (warps_in_block * cycles * stalls + 200.0 / resident)
            / profile.clock_hertz;
        let peak = COPY_SHARE * profile.bytes_per_second * profile.devices as f64;
        let in_flight = effort.bytes_in_flight
            * design.geometry().threads() as f64
            * blocks.min(room * units) as f64;
        let mut rate = 1.0 / blend(&[1.0 / peak, LATENCY_SECONDS / in_flight.max(1.0)]);
        if profile.is_processor {
            computing = each as f64 * processor::cycles(design, &effort) / profile.clock_hertz;
            rate = peak;
        }
        // The last wave of long blocks may leave most of the device idle.
        let filled = blocks as f64 / round_up(blocks, each.min(room) * units) as f64;
        let tail = if profile.is_processor {
            (each * units) as f64 / blocks as f64
        } else {
            1.0 / filled.sqrt()
        };
        let moving = tail * effort.memory_bytes.max(effort.cache_bytes / CACHE_FACTOR) / rate;
        // A core has no other threads to get on with while it waits for memory.
        let busy = if profile.is_processor {
            computing + moving
        } else {
            blend(&[computing, moving])
        };
        Self {
            effort,
            seconds: LAUNCH_SECONDS + busy,
            computing,
            moving,
            warps,
            spilled,
        }
    }
}

/// The greatest, and more where others come close, since things never overlap fully.
fn blend(parts: &[f64]) -> f64 {
    parts.iter().map(|part| part.powi(3)).sum::<f64>().cbrt()
}
