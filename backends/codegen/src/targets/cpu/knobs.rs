//! The knobs of one program, with default values that follow from its sizes and the machine.

use spaces::Value;

use super::CpuGenerator;
use super::guess::is_streamed;
use super::variant::{LAYOUT, Variant};
use crate::analysis::TilingGroup;
use crate::catalogue::Kind;
use crate::catalogue::{Allowed, Catalogue, ladder};
use crate::graph::Fusion;

/// With more operations than this in a run, fewer threads than cores cannot win.
const WORK_FOR_ALL_THREADS: f64 = 2e8;
/// The most cells or vectors in a register block. More cannot stay in registers, and builds slowly.
pub const LARGEST_BLOCK: i64 = 32;

pub const PACKS: [&str; 3] = ["none", "panels", "all"];
pub const DIRECTIONS: [&str; 2] = ["cells", "terms"];

impl CpuGenerator {
    pub(super) fn make_catalogue(&self) -> Catalogue {
        let mut catalogue = Catalogue::default();
        let (fusions, given) = (self.legal_fusions(), &self.given.analysis);
        let groups = || self.variants().flat_map(|variant| &variant.analysis.groups);
        let time_blocks = self.variants().any(Variant::can_time_block);
        if let Some(steps) = given.pipeline.program.steps {
            let deepest = if groups().any(|group| group.indices.len() > 2) {
                32
            } else {
                64
            };
            let mut depths = ladder(1, deepest.min(steps as i64), true);
            depths.retain(|depth| *depth == 1 || time_blocks && *depth <= deepest);
            catalogue.add_time_depths(depths, 1024);
        }
        catalogue.add_fusions(given, &fusions);
        let layouts = Vec::from_iter(self.variants().map(|variant| variant.layout));
        if layouts.len() > 1 {
            catalogue.choice(LAYOUT.to_owned(), &layouts, &layouts);
        }
        for group in groups() {
            self.add_group(&mut catalogue, group, time_blocks);
        }
        let is_temporary =
            |number: &usize| given.pipeline.program.statements[*number].array.is_none();
        let slides = (0..fusions.len())
            .filter(is_temporary)
            .any(|number| fusions[number].contains(&Fusion::Tile));
        let stencils = groups().any(|group| group.reduction.is_none());
        if slides && stencils {
            catalogue.numbers("slide".to_owned(), vec![0, 1, 2, 4, 8, 16], 0, 1 << 20);
        }
        if self.variants().any(|variant| variant.analysis.can_hoist()) {
            catalogue.choice("hoist".to_owned(), &[false, true], &[false, true]);
        }
        let widest = 8 * self.machine.vector_bytes as i64;
        let widths: Vec<i64> = [0, widest / 2, widest]
            .into_iter()
            .filter(|bits| *bits == 0 || *bits == widest || *bits >= 256)
            .collect();
        catalogue.choice("vector_bits".to_owned(), &widths, &[0, 128, 256, 512]);
        if stencils {
            catalogue.choice("shuffle".to_owned(), &[false, true], &[false, true]);
            catalogue.numbers("prefetch".to_owned(), vec![0, 1, 2, 4], 0, 8);
            catalogue.numbers("fetch_ahead".to_owned(), vec![0, 512, 1024], 0, 1 << 16);
            catalogue.choice("stream_stores".to_owned(), &[false, true], &[false, true]);
        }
        if time_blocks && !self.is_spread && self.variants().any(Variant::can_pad) {
            for knob in ["pad", "fold"] {
                catalogue.choice(knob.to_owned(), &[false, true], &[false, true]);
            }
        }
        catalogue.numbers("threads".to_owned(), self.thread_counts(), 1, 4096);
        catalogue.finished()
    }

    fn add_group(&self, catalogue: &mut Catalogue, group: &TilingGroup, time_blocks: bool) {
        let rank = group.indices.len();
        let lanes = self.machine.vector_bytes as i64 / group.value_bytes;
        for (axis, (index, span)) in group.indices.iter().zip(&group.bounds).enumerate() {
            let extent = span.len();
            let (shortest, longest) = match (axis + 1 == rank, rank) {
                (true, 1) if group.reduction.is_some() => (8, 1 << 16),
                // A tile of a single row must still be many vectors long, and at most fill the cache.
                (true, 1) => (128, self.machine.l2_bytes as i64 / group.value_bytes),
                (true, _) => (
                    if extent >= 512 { 128 } else { 2 * lanes.max(8) },
                    self.machine.l1_bytes as i64 / group.value_bytes,
                ),
                (false, _) if group.reduction.is_some() => (8, 768),
                (false, _) => (
                    if axis == 0 { 1 } else { 4 },
                    if rank == 2 { 512 } else { 128 },
                ),
            };
            let mut sizes = ladder(
                shortest,
                longest.min(extent),
                axis + 1 < rank && (axis > 0 || group.reduction.is_some()),
            );
            sizes.push(extent);
            let name = catalogue.name(Kind::Tile, &group.label, index);
            catalogue.numbers(name, sizes, 1, i32::MAX.into());
        }
        if let Some(reduction) = &group.reduction {
            let name = catalogue.name(Kind::Tile, &group.label, &reduction.variable);
            let mut chunks = ladder(
                if reduction.shares_operands && !is_streamed(group) {
                    32
                } else {
                    4
                },
                reduction.terms.min(4096),
                false,
            );
            chunks.push(reduction.terms);
            catalogue.numbers(name, chunks, 1, i32::MAX.into());
        }
        for (axis, (index, span)) in group.indices.iter().zip(&group.bounds).enumerate() {
            let copies: &[i64] = match (group.has_inner_loops, axis + 1 == rank) {
                (true, true) if rank == 1 => &[1, 2, 3, 4, 6, 8, 12],
                (true, true) => &[1, 2, 3, 4],
                (true, false) => &[1, 2, 4, 6, 8],
                (false, true) => {
                    if rank == 1 {
                        &[1, 2, 4]
                    } else {
                        &[1, 2]
                    }
                }
                (false, false) => {
                    if axis + 2 == rank {
                        &[1, 2, 3, 4, 6, 8]
                    } else {
                        &[1, 2, 4]
                    }
                }
            };
            let name = catalogue.name(Kind::Unroll, &group.label, index);
            catalogue.numbers(
                name,
                copies
                    .iter()
                    .copied()
                    .filter(|copies| *copies <= span.len())
                    .collect(),
                1,
                LARGEST_BLOCK,
            );
        }
        if rank > 1 {
            // Each axis takes a turn as the innermost tile loop. Without skew, the last one does best.
            let innermost = (0..rank).filter(|axis| *axis == 0 || *axis + 1 == rank || time_blocks);
            let order = |inner| {
                (0..rank)
                    .filter(|axis| *axis != inner)
                    .chain([inner])
                    .map(|axis| group.indices[axis].as_str().into())
                    .collect()
            };
            let name = catalogue.name(Kind::Order, &group.label, "");
            catalogue.add(
                name,
                innermost.map(|inner| Value::List(order(inner))).collect(),
                Allowed::Order(group.indices.clone()),
            );
        }
        let Some(reduction) = &group.reduction else {
            return;
        };
        if reduction.shares_operands {
            let name = catalogue.name(Kind::Pack, &group.label, "");
            catalogue.choice(name, &PACKS, &PACKS);
        }
        if rank > 0 {
            let name = catalogue.name(Kind::Vectorize, &group.label, "");
            catalogue.choice(name, &DIRECTIONS, &DIRECTIONS);
        }
        let threads = self.machine.threads as i64;
        if reduction.has_constant_limits && !reduction.shares_operands && rank < 3 {
            let name = catalogue.name(Kind::Parts, &group.label, "");
            catalogue.numbers(name, vec![1, threads.max(2), 4 * threads], 1, 4096);
        }
    }

    /// For each of the user's statements, the places that some layout offers it.
    fn legal_fusions(&self) -> Vec<Vec<Fusion>> {
        let mut all = vec![Vec::new(); self.given.origins.len()];
        for variant in self.variants() {
            let legal = variant
                .analysis
                .legal_fusions(|choices| variant.fusion_plan(choices).is_ok());
            for (number, (fusions, origin)) in legal.into_iter().zip(&variant.origins).enumerate() {
                if !variant.is_later_plane(number) {
                    all[origin.statement].extend(fusions);
                }
            }
        }
        all
    }

    fn thread_counts(&self) -> Vec<i64> {
        let all = self.machine.threads as i64;
        let mut counts = vec![all];
        let steps = self.pipeline().program.steps.unwrap_or(1);
        if self.given.least_fused.work() * (steps as f64) < WORK_FOR_ALL_THREADS {
            counts.extend(ladder(1, all, false));
        } else if all >= 8 {
            // Two threads of one core, or too many for the memory, can be slower than half as many.
            counts.push(all / 2);
        }
        counts
    }
}
