//! The cycles that a core spends on one box, if its data is at hand.

use super::CYCLES_PER_BOX;
use super::CostModel;
use crate::analysis::Work;
use crate::expr::cells;
use crate::graph::{Body, Stage};
use crate::targets::cpu::fusion_plan::Profile;
use crate::targets::cpu::schedule::{Pack, Schedule, Tiling, lanes_within};

const CYCLES_PER_ROW: f64 = 24.0;
/// Addresses this far apart compete for one set of the first-level cache, which holds about this many lines.
const L1_WAY_BYTES: i64 = 4096;
const L1_WAYS: f64 = 7.0;
/// How many rows at once the first-level prefetcher keeps up with.
const L1_STREAMS: f64 = 10.0;
const STREAMS_EXPONENT: f64 = 0.25;
/// The registers for weights that are taken in turn, and for the vector that they multiply.
const WEIGHTS_IN_USE: f64 = 6.0;

/// One stage's needs for one box.
#[derive(Default)]
pub(super) struct BoxCost {
    pub cycles: f64,
    pub operations: f64,
    pub useful_operations: f64,
    pub scratch_bytes: f64,
    pub scratch_traffic: f64,
}

impl CostModel<'_> {
    pub(super) fn stage_cost(
        &self,
        schedule: &Schedule,
        stage: &Stage,
        lengths: &[i64],
    ) -> BoxCost {
        let strip = schedule.strip(stage, lengths);
        let mut total = self.body_cost(schedule, &stage.body, lengths);
        let share = lengths.iter().map(|length| *length as f64).product::<f64>()
            / cells(&stage.body.computed);
        for local in &stage.locals {
            let clipped = local
                .reach
                .iter()
                .zip(&local.body.computed)
                .map(|(reach, span)| reach.length(lengths).min(span.len()));
            let own_lengths: Vec<i64> = clipped.collect();
            let own = self.body_cost(schedule, &local.body, &own_lengths);
            let count: f64 = own_lengths.iter().map(|length| *length as f64).product();
            let elements = local
                .temporaries()
                .map(|number| schedule.graph().buffers.temporary(number).element);
            let bytes = count * elements.map(|element| element.bytes() as f64).sum::<f64>();
            let kept = strip.zip(local.history).map_or(1.0, |(rows, history)| {
                (rows + history) as f64 / own_lengths[0] as f64
            });
            total.cycles +=
                own.cycles + strip.map_or(0.0, |rows| (lengths[0] / rows) as f64 * CYCLES_PER_BOX);
            total.operations += own.operations;
            total.useful_operations +=
                own.operations * (share * cells(&local.body.computed) / count).min(1.0);
            total.scratch_bytes += bytes * kept.min(1.0) + own.scratch_bytes;
            total.scratch_traffic += 3.0 * bytes + own.scratch_traffic;
        }
        total
    }

    fn body_cost(&self, schedule: &Schedule, body: &Body, lengths: &[i64]) -> BoxCost {
        let (profile, mut tiling) = (schedule.fusion_plan.profile(body), schedule.tiling(body));
        let is_reduction = profile.terms > 1.0;
        let shuffles = schedule.shuffle && !tiling.scalar && !is_reduction;
        if let Some(last) = tiling
            .block
            .last_mut()
            .filter(|_| shuffles || tiling.scalar && !is_reduction)
        {
            *last = 1;
        }
        let widest = self.machine.vector_bytes as i64;
        let full_lanes = schedule.vector_bytes.min(widest) / profile.value_bytes;
        let whole_row = body.computed.last().map_or(1, |span| span.len());
        if let Some(last) = tiling.block.last_mut().filter(|_| !is_reduction) {
            *last = (*last).min(whole_row / full_lanes.max(1)).max(1);
        }
        let lanes = match (tiling.scalar, is_reduction) {
            (true, true) => 1.0,
            (true, false) if profile.is_light_integer => {
                0.7 * (widest.min(32) as f64
                    / self.buffer_box(schedule, body.outputs[0].target).1.max(2.0))
            }
            (true, false) => 0.7 * (widest.min(32) / profile.value_bytes) as f64,
            (false, true) => full_lanes as f64,
            (false, false) => lanes_within(whole_row, full_lanes) as f64,
        };
        let count: f64 = lengths.iter().map(|length| *length as f64).product();
        let copies: f64 = tiling.block.iter().map(|copies| *copies as f64).product();
        let work = blocked(profile, &tiling.block);
        let group = self.analysis.membership[body.statement]
            .and_then(|group| self.analysis.groups[group].reduction.as_ref());
        let gathered = match group.filter(|_| is_reduction) {
            Some(_) if tiling.pack != Pack::None && !tiling.along_reduction => 0.0,
            Some(reduction) if tiling.along_reduction => {
                if reduction.runs_along_terms {
                    0.0
                } else {
                    0.5
                }
            }
            _ => profile.gathered,
        };
        // A vector as wide as a cache line straddles two whenever it is not aligned.
        let straddling = schedule.vector_bytes as f64 / 64.0;
        let (extra_loads, extra_operations) = match shuffles {
            true => (
                -profile.unaligned,
                profile.unaligned * if widest == 32 { 1.2 } else { 0.6 },
            ),
            false => (profile.unaligned * straddling, 0.0),
        };
        let is_crowded = !tiling.scalar && 2 * profile.weights > self.machine.vector_registers;
        let weight_loads = if is_crowded {
            profile.weights as f64 / copies
        } else {
            0.0
        };
        let loads = work.reads * (1.0 + extra_loads + gathered * 2.0 * lanes)
            + weight_loads
            + body.outputs.len() as f64;
        let arithmetic = 0.5 * work.simple
            + work.reads * extra_operations
            + 8.0 * work.divisions
            + 40.0
                * if tiling.scalar || !schedule.reassociate {
                    lanes
                } else {
                    1.5
                }
                * work.calls;
        let carried = if shuffles { 2.0 } else { 0.0 };
        let live = copies * (body.outputs.len() as f64 + carried)
            + if is_reduction {
                *tiling.block.last().unwrap_or(&1) as f64 + 1.0
            } else if is_crowded {
                WEIGHTS_IN_USE
            } else {
                3.0 + (profile.operations as f64).sqrt()
            };
        let spills = (live / self.machine.vector_registers as f64)
            .max(1.0)
            .powi(if is_reduction { 3 } else { 1 });
        let latency = if is_reduction && !tiling.along_reduction {
            5.0 * profile.terms / copies
        } else {
            0.0
        };
        let per_vector = ((loads.max(arithmetic) + 0.2 * loads.min(arithmetic)) / 2.0).max(latency)
            * spills
            * set_conflicts(body, profile, &tiling.block, work, schedule.is_padded())
            + 0.5 / copies;
        let row = *lengths.last().unwrap_or(&1) as f64;
        let ends = if is_reduction {
            0.0
        } else {
            1.5 + carried / 2.0
        };
        let block_rows = count / row / copies * *tiling.block.last().unwrap_or(&1) as f64;
        let mut cost = BoxCost {
            cycles: count * per_vector * (1.0 / lanes + ends / row) + block_rows * CYCLES_PER_ROW,
            operations: count * profile.work.total(),
            useful_operations: count * profile.work.total(),
            ..BoxCost::default()
        };
        if is_reduction {
            self.add_operand_costs(&mut cost, profile, &tiling, lengths, lanes);
        }
        cost
    }

    /// A reduction's operands come from the cache only if a chunk of them fits, and lie well only if packed.
    fn add_operand_costs(
        &self,
        cost: &mut BoxCost,
        profile: &Profile,
        tiling: &Tiling,
        lengths: &[i64],
        lanes: f64,
    ) {
        let (terms, bytes) = (profile.terms, profile.value_bytes as f64);
        let count: f64 = lengths.iter().map(|length| *length as f64).product();
        let chunk = (tiling.chunk as f64).min(terms);
        let (rows, row) = (
            count / *lengths.last().unwrap_or(&1) as f64,
            *lengths.last().unwrap_or(&1) as f64,
        );
        let chunks = (terms / chunk).ceil();
        cost.cycles += chunks
            * (count / lanes
                * if tiling.along_reduction {
                    8.0 * lanes
                } else {
                    3.0
                }
                + CYCLES_PER_BOX);
        if lengths.len() < 2 {
            // Each term read a row apart starts a stream of its own, and prefetchers follow only a few.
            cost.cycles *= if tiling.along_reduction || chunk <= 8.0 {
                1.0
            } else {
                1.0 + (chunk / 8.0).ln()
            };
            return;
        }
        cost.scratch_bytes += bytes * chunk * row * 1.5;
        cost.scratch_traffic += bytes * terms * count / tiling.block[0] as f64;
        let (panels, others) = (terms * row, terms * rows);
        cost.cycles += match tiling.pack {
            Pack::None => 0.5 * cost.cycles + 0.8 * (panels + others),
            Pack::Panels => 0.03 * cost.cycles + 0.8 * panels + 0.5 * others,
            Pack::All => 0.8 * (panels + others),
        };
    }
}

/// The work for each cell of a register block.
fn blocked(profile: &Profile, block: &[i64]) -> Work {
    let share = |part: fn(Work) -> f64| {
        let whole = part(profile.work);
        let along = profile.added.iter().zip(block);
        along.fold(whole, |left, (added, copies)| {
            left * (1.0 + (copies - 1) as f64 * part(*added) / whole.max(1e-9)) / *copies as f64
        })
    };
    Work {
        reads: share(|work| work.reads),
        simple: share(|work| work.simple),
        divisions: share(|work| work.divisions),
        calls: share(|work| work.calls),
    }
}

/// The slowdown from a register block reading more rows than the first-level cache can hold or follow.
fn set_conflicts(
    body: &Body,
    profile: &Profile,
    block: &[i64],
    work: Work,
    is_padded: bool,
) -> f64 {
    let Some((row, outer)) = body.domain.split_last().filter(|_| profile.terms <= 1.0) else {
        return 1.0;
    };
    let pitch = row.len() * profile.value_bytes;
    let sets = (L1_WAY_BYTES >> pitch.trailing_zeros().min(L1_WAY_BYTES.ilog2())) as f64;
    let rows = (work.reads - profile.work.reads * profile.unaligned).max(0.0)
        * block[..outer.len()].iter().product::<i64>() as f64;
    let streams = (rows / L1_STREAMS).max(1.0).powf(STREAMS_EXPONENT);
    if is_padded {
        return streams;
    }
    // Where planes are whole ways apart, a cell's neighbours across them all want one set.
    let plane = outer.iter().skip(1).map(|span| span.len()).product::<i64>() * pitch;
    let planes = profile.planes + profile.buffers * (block[0] as usize - 1);
    let in_one_set = if plane % L1_WAY_BYTES == 0 {
        planes as f64
    } else {
        0.0
    };
    (rows / sets / L1_WAYS)
        .clamp(1.0, 1.6)
        .max(in_one_set / L1_WAYS)
        * streams
}
