//! The knobs of one program, with default values that follow from its sizes.

use super::GpuGenerator;
use super::profile::{Language, MOST_REGISTERS};
use super::unrolled::{Form, Sharing};
use crate::analysis::TilingGroup;
use crate::catalogue::Kind;
use crate::catalogue::{Catalogue, ladder};
use crate::graph::{Choices, Fusion};

/// The most cells of one thread. More cannot stay in registers.
pub const MOST_CELLS: i64 = 128;
pub const SHARINGS: [(&str, Sharing); 3] = [
    ("centre", Sharing::Centre),
    ("sums", Sharing::Sums),
    ("planes", Sharing::Planes),
];
const SWITCH: &[bool] = &[false, true];

impl GpuGenerator {
    pub(super) fn make_catalogue(&self) -> Catalogue {
        let (analysis, mut catalogue) = (&self.analysis, Catalogue::default());
        let stencils = || {
            analysis
                .groups
                .iter()
                .filter(|group| group.reduction.is_none())
        };
        if let Some(steps) = analysis.pipeline.program.steps {
            let deepest = if stencils().any(|group| group.indices.len() > 2) {
                8
            } else {
                16
            };
            let mut depths = ladder(1, deepest.min(steps as i64), true);
            depths.extend(
                [5, 10]
                    .into_iter()
                    .filter(|depth| *depth <= deepest.min(steps as i64)),
            );
            let time_blocks = self.can_time_block();
            depths.retain(|depth| *depth == 1 || time_blocks);
            catalogue.add_time_depths(depths, 64);
        }
        catalogue.add_fusions(
            analysis,
            &analysis.legal_fusions(|choices| self.has_kernels(choices)),
        );
        for group in &analysis.groups {
            self.add_group(&mut catalogue, group);
        }
        // A processor has no use for the other values, and its compiler takes long over them.
        let is_processor = self.profile.is_processor;
        let offered = |all: usize| if is_processor { 1 } else { all };
        if stencils().any(|group| group.indices.len() > 1) {
            let sharings = SHARINGS.map(|sharing| sharing.0);
            catalogue.choice("stream".to_owned(), SWITCH, SWITCH);
            catalogue.choice(
                "share".to_owned(),
                if is_processor { &["sums"] } else { &sharings },
                &sharings,
            );
            catalogue.numbers(
                "prefetch".to_owned(),
                [0, 1, 2, 3][..offered(4)].into(),
                0,
                8,
            );
        } else if analysis
            .groups
            .iter()
            .flat_map(|group| &group.reduction)
            .any(|reduction| reduction.shares_operands)
        {
            catalogue.numbers("prefetch".to_owned(), [0, 1][..offered(2)].into(), 0, 8);
        }
        if stencils().next().is_some() {
            for knob in ["split_edges", "async_copy", "shared_vectors"] {
                catalogue.choice(knob.to_owned(), &SWITCH[..offered(2)], SWITCH);
            }
        }
        if is_processor {
            catalogue.choice("rows".to_owned(), &[true], SWITCH);
        }
        if analysis.can_hoist() {
            catalogue.choice("hoist".to_owned(), SWITCH, SWITCH);
        }
        if self.profile.language == Language::Cuda {
            catalogue.numbers(
                "registers".to_owned(),
                vec![0, 32, 64, 96, 128, 168],
                0,
                MOST_REGISTERS,
            );
        }
        catalogue.finished()
    }

    fn add_group(&self, catalogue: &mut Catalogue, group: &TilingGroup) {
        let (rank, reduction) = (group.indices.len(), group.reduction.as_ref());
        let is_product = reduction.is_some_and(|reduction| reduction.shares_operands);
        let is_processor = self.profile.is_processor;
        let by_rows = is_processor
            && reduction.is_none_or(|reduction| {
                rank > 0 && reduction.has_constant_limits && !reduction.runs_along_terms
            });
        for (axis, (index, span)) in group.indices.iter().zip(&group.bounds).enumerate() {
            let (is_last, extent) = (axis + 1 == rank, span.len());
            let (shortest, longest) = match (is_last, rank) {
                (true, _) if by_rows => (128, 4096),
                _ if is_product => (if is_last { 16 } else { 1 }, 256),
                _ if reduction.is_some() => (1, if is_last { 512 } else { 16 }),
                (true, 1 | 2) => (32, 2048),
                (true, _) => (16, 256),
                _ => (1, if axis == 0 { 1024 } else { 64 }),
            };
            // One size beyond the extent lets a single tile hold it, halo and all.
            let longest = longest.min(2 * extent);
            let sizes = ladder(
                shortest.min(longest),
                longest,
                if by_rows {
                    !is_last && axis + 2 == rank
                } else {
                    reduction.is_none() && axis > 0
                },
            );
            let name = catalogue.name(Kind::Tile, &group.label, index);
            catalogue.numbers(
                name,
                if sizes.is_empty() {
                    vec![extent]
                } else {
                    sizes
                },
                1,
                1 << 24,
            );
            let mut counts = match () {
                () if by_rows && (is_last || reduction.is_none()) => vec![1],
                () if by_rows => vec![1, 2, 3, 4],
                () if is_last || group.has_inner_loops => vec![1, 2, 4, 8],
                () => vec![1, 2, 4],
            };
            counts.retain(|count| *count <= extent.max(1));
            let name = catalogue.name(Kind::Cells, &group.label, index);
            catalogue.numbers(name, counts, 1, MOST_CELLS);
        }
        let Some(reduction) = reduction else {
            return;
        };
        let (chunks, threads) = match is_product {
            _ if is_processor => (ladder(16, 256, false), vec![1]),
            true => (ladder(4, 64, false), vec![1, 8, 32]),
            false => (
                ladder(4, 4096.min(2 * reduction.terms), false),
                ladder(1, 1024.min(reduction.terms), false),
            ),
        };
        let name = catalogue.name(Kind::Tile, &group.label, &reduction.variable);
        catalogue.numbers(name, chunks, 1, 1 << 16);
        let name = catalogue.name(Kind::Threads, &group.label, &reduction.variable);
        catalogue.numbers(name, threads, 1, 1 << 16);
        if rank > 0 {
            let name = catalogue.name(Kind::Stage, &group.label, "");
            catalogue.choice(name, if by_rows { &[false] } else { SWITCH }, SWITCH);
        }
        if reduction.has_constant_limits && !is_product && rank < 3 {
            let parts = [1, 4, 16, 64, 256, 1024]
                .into_iter()
                .filter(|parts| *parts == 1 || 16 * parts <= reduction.terms);
            let name = catalogue.name(Kind::Parts, &group.label, "");
            catalogue.numbers(name, parts.collect(), 1, 4096);
        }
    }

    /// Whether every nest of several stages, or of several steps, can be an overlapping tile.
    fn has_kernels(&self, choices: &Choices) -> bool {
        self.fusion_plan(choices).is_ok_and(|fusion_plan| {
            let form = Form {
                depth: 1 + usize::from(choices.time_blocked),
                carries_sums: false,
            };
            let nests = fusion_plan.graph.prologue.len()..fusion_plan.stage_analyses.len();
            let mut joint = nests
                .filter(|nest| choices.time_blocked || fusion_plan.nest(*nest).stages.len() > 1);
            joint.all(|nest| {
                fusion_plan
                    .chain(&self.analysis.pipeline, nest, form)
                    .is_ok()
            })
        })
    }

    fn can_time_block(&self) -> bool {
        [Fusion::Cell, Fusion::Tile].into_iter().any(|fusion| {
            self.has_kernels(&Choices {
                time_blocked: true,
                ..self.analysis.with_temporaries(fusion)
            })
        })
    }
}
