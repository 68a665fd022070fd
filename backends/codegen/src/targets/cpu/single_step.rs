//! Whether a run of one step can update its fields in place, through a few rows of their spare levels.
//!
//! Callers with a time loop of their own make such runs. Writing a whole spare level and copying it back
//! would move twice the bytes that swapping two arrays does.

use spaces::program::{Role, Source};

use super::schedule::Schedule;
use super::tiles::Tiles;
use crate::expr::{Span, cells};
use crate::integers::round_up;

/// The share of the second-level cache for one strip of new rows.
const STRIPS_IN_CACHE: f64 = 8.0;

/// Each thread goes down a band of the first axis, a strip at a time.
pub struct SingleStep {
    /// Those with a spare level.
    pub fields: Vec<usize>,
    /// How many rows away their old cells are read.
    pub reach: i64,
    /// The rows in a strip, and in a band.
    pub strip: i64,
    pub band: i64,
}

impl SingleStep {
    /// `None` unless a step is one nest, in which no cell waits for another.
    pub fn of(schedule: &Schedule) -> Option<Self> {
        let (pipeline, graph) = (schedule.pipeline(), schedule.graph());
        let ([nest], []) = (&graph.nests[..], &graph.epilogue[..]) else {
            return None;
        };
        let rows = *nest
            .bounds
            .first()
            .filter(|_| pipeline.measures.is_none() && !schedule.is_padded && !schedule.is_plain)?;
        let (mut fields, mut written, mut bytes) = (Vec::new(), Vec::new(), 0);
        for body in nest.stages.iter().map(|stage| &stage.body) {
            for output in &body.outputs {
                let (Source::Array { array, .. }, Some(Role::Field { levels: 1 })) =
                    (output.target, pipeline.role(output.target))
                else {
                    return None;
                };
                if body.domain[0] != rows || schedule.variant.homes[array].plane.is_some() {
                    return None;
                }
                written.push(array);
                fields.extend((graph.storage.slots[array] > 1).then_some(array));
                bytes += graph.buffers[output.target].element.bytes();
            }
        }
        let mut reach = 0;
        for access in &nest.accesses {
            let is_own_cell = !access.offsets.is_empty()
                && access.offsets.iter().all(|at| *at == Some(Span::point(0)));
            match access.source {
                Source::Array { array, age } if fields.contains(&array) => {
                    reach = reach.max(
                        access
                            .offsets
                            .first()
                            .copied()
                            .flatten()
                            .filter(|_| age > 0)?
                            .magnitude(),
                    );
                }
                Source::Array { array, .. } if written.contains(&array) && !is_own_cell => {
                    return None;
                }
                _ => {}
            }
        }
        let (machine, block) = (
            schedule.machine(),
            schedule.tiling(&nest.stages[0].body).block[0],
        );
        let fitting =
            machine.l2_bytes as f64 / STRIPS_IN_CACHE / (bytes as f64 * cells(&nest.bounds[1..]));
        let tile = Tiles::of(schedule, nest, schedule.time_depth).axes[0].size;
        let strip = round_up((fitting as i64).max(1), block).min(tile);
        let threads = schedule.threads.max(machine.threads as i64);
        let band = round_up((rows.len() + threads - 1) / threads, strip);
        (!fields.is_empty() && reach < band).then_some(Self {
            fields,
            reach,
            strip,
            band,
        })
    }
}
