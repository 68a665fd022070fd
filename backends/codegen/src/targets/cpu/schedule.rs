//! A configuration, read into the decisions that the emitter and the cost model act on.

use std::sync::Arc;

use spaces::program::{Element, Role, Source};
use spaces::{Config, Value};

use super::fusion_plan::FusionPlan;
use super::knobs::LARGEST_BLOCK;
use super::variant::Variant;
use super::{CpuGenerator, Machine, Refusal};
use crate::analysis::TilingGroup;
use crate::analysis::values::narrowest;
use crate::catalogue::{Kind, time_depth};
use crate::expr::Span;
use crate::graph::{Body, Choices, Graph, Nest, Output, Pipeline, Stage};
use crate::integers::round_up;

/// The most operations in the text of a register block. Compilers take minutes over more.
const LARGEST_BLOCK_TEXT: i64 = 3000;
/// The same for all the blocks of a program.
const LARGEST_PROGRAM_TEXT: i64 = 12_000;

/// Which operands of a reduction are copied side by side before use.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Pack {
    None,
    /// Those that vectors load.
    Panels,
    All,
}

/// How one body's loops are cut up.
#[derive(Clone, Debug)]
pub struct Tiling {
    pub tile: Vec<i64>,
    /// Cells, or along the last axis vectors, in a register block.
    pub block: Vec<i64>,
    /// The axes, outermost tile loop first.
    pub order: Vec<usize>,
    /// How many terms of a long reduction are taken at a time.
    pub chunk: i64,
    pub pack: Pack,
    pub along_reduction: bool,
    /// Leaves vectors to the compiler.
    pub scalar: bool,
    /// Whether it writes folded fields, and its block is a whole number of pairs of planes.
    pub is_folded: bool,
}

/// Everything that a configuration decides.
pub struct Schedule<'a> {
    generator: &'a CpuGenerator,
    pub variant: &'a Variant,
    pub fusion_plan: Arc<FusionPlan>,
    /// For each tiling group.
    tilings: Vec<Tiling>,
    pub threads: i64,
    pub time_depth: i64,
    /// Zero leaves vectors to the compiler.
    pub vector_bytes: i64,

    pub shuffle: bool,
    pub prefetch: usize,
    pub fetch_ahead: i64,
    pub stream_stores: bool,
    /// Only a pass of several steps can hide the copying.
    pub is_padded: bool,
    /// Whether the padded fields are folded. See `lower::folding`.
    pub is_folded: bool,
    slide: i64,
    pub reassociate: bool,
    pub is_plain: bool,
}

impl<'a> Schedule<'a> {
    /// Every knob of `config` must have passed `check_value`.
    pub fn read(generator: &'a CpuGenerator, config: &Config) -> Result<Self, Refusal> {
        let flag = |name: &str| config.get(name) == Some(&Value::Bool(true));
        let time_depth = time_depth(config);
        let variant = generator.variant(config)?;
        let analysis = &variant.analysis;
        let parts = |group: &Option<usize>| {
            let splittable = group
                .map(|group| &analysis.groups[group])
                .filter(|group| group.reduction.is_some());
            splittable
                .and_then(|group| config.int(&group.knob(Kind::Parts, "")))
                .unwrap_or(1)
        };
        let choices = Choices {
            fusion: variant.fusions(&generator.pipeline().program, config),
            parts: analysis.membership.iter().map(parts).collect(),
            hoist: flag("hoist"),
            time_blocked: time_depth > 1,
            allows_epilogue: time_depth > 1,
        };
        let vector_bytes = config.int("vector_bits").unwrap_or(0) / 8;
        let mut schedule = Self {
            fusion_plan: variant.fusion_plan(&choices)?,
            tilings: analysis
                .groups
                .iter()
                .map(|group| Tiling::read(group, config, vector_bytes == 0))
                .collect(),
            threads: config.int("threads").unwrap_or(1),

            shuffle: flag("shuffle"),
            prefetch: config.int("prefetch").unwrap_or(0) as usize,
            fetch_ahead: config.int("fetch_ahead").unwrap_or(0),
            stream_stores: flag("stream_stores"),
            is_padded: flag("pad") && time_depth > 1 && !generator.is_spread && variant.can_pad(),
            is_folded: false,
            slide: config.int("slide").unwrap_or(0),
            reassociate: !analysis.pipeline.is_strict,
            is_plain: false,
            variant,
            generator,
            time_depth,
            vector_bytes,
        };
        schedule.is_folded = flag("fold") && schedule.can_fold();
        schedule.check_blocks()?;
        Ok(schedule)
    }

    /// The loops that a person would write: each statement in order, its outermost loop shared among the threads.
    pub fn plain(generator: &'a CpuGenerator, fusion_plan: Arc<FusionPlan>) -> Self {
        let threads = generator.machine.threads as i64;
        let tiling = |group: &TilingGroup| {
            let mut tiling = Tiling::whole(
                &group
                    .bounds
                    .iter()
                    .map(|span| span.len())
                    .collect::<Vec<_>>(),
                threads,
            );
            // Where terms lie a row apart, adding each to a whole row of cells keeps the reads in order.
            if group.reduction.as_ref().is_some_and(|reduction| {
                reduction.has_constant_limits && !reduction.runs_along_terms
            }) {
                tiling.chunk = 1;
                let rows = group.indices.len() - 1;
                tiling.tile[..rows].fill(1);
            }
            tiling
        };
        Self {
            variant: &generator.given,
            tilings: generator.given.analysis.groups.iter().map(tiling).collect(),
            time_depth: 1,
            vector_bytes: 0,

            shuffle: false,
            prefetch: 0,
            fetch_ahead: 0,
            stream_stores: false,
            is_padded: false,
            is_folded: false,
            slide: 0,
            reassociate: false,
            is_plain: true,
            generator,
            fusion_plan,
            threads,
        }
    }

    pub fn machine(&self) -> &Machine {
        &self.generator.machine
    }

    /// In the schedule's layout.
    pub fn pipeline(&self) -> &'a Pipeline {
        &self.variant.analysis.pipeline
    }

    /// As the caller sees it.
    pub fn given(&self) -> &'a Pipeline {
        self.generator.pipeline()
    }

    pub fn graph(&self) -> &Graph {
        &self.fusion_plan.graph
    }

    /// Folded loops are fast only where all that a step computes is folded, and boxes start at even planes.
    fn can_fold(&self) -> bool {
        let [nest] = &self.graph().nests[..] else {
            return false;
        };
        let is_field = |output: &Output| {
            matches!(
                self.pipeline().role(output.target),
                Some(Role::Field { .. })
            )
        };
        let is_plain_field = |stage: &Stage| {
            let body = &stage.body;
            stage.locals.is_empty()
                && !stage.last_step_only
                && body.outputs.iter().all(is_field)
                && !self.fusion_plan.profile(body).traits.reduces
        };
        self.is_padded
            && self.vector_bytes > 0
            && nest.bounds.len() > 1
            && nest.stages.iter().all(is_plain_field)
            && nest.skews[0]
                .iter()
                .flat_map(|skew| &skew.lags)
                .all(|lag| lag % 2 == 0)
    }

    /// The fields that live in padded memory.
    pub fn padded_fields(&self) -> Vec<usize> {
        let pipeline = &self.variant.analysis.pipeline;
        if !self.is_padded {
            return Vec::new();
        }
        let stages = self.graph().nests.iter().flat_map(|nest| &nest.stages);
        let outputs = stages
            .filter(|stage| !stage.last_step_only)
            .flat_map(|stage| &stage.body.outputs);
        let field = |output: &Output| match (output.target, pipeline.role(output.target)) {
            (Source::Array { array, .. }, Some(Role::Field { .. })) if output.at.len() > 1 => {
                Some(array)
            }
            _ => None,
        };
        outputs.filter_map(field).collect()
    }

    /// The type in which a temporary is kept, and what its integers may be. Only loops that a compiler
    /// vectorises gain by narrow ones.
    pub fn cells_of(&self, temporary: usize) -> (Element, Option<Span>) {
        let values = self
            .fusion_plan
            .values
            .get(&Source::Temporary(temporary))
            .copied();
        let values = values.filter(|_| self.vector_bytes == 0 && !self.is_plain);
        let declared = self.graph().buffers.temporary(temporary).element;
        let narrow = values
            .and_then(narrowest)
            .filter(|narrow| narrow.bytes() < declared.bytes());
        (narrow.unwrap_or(declared), values)
    }

    pub fn tiling(&self, body: &Body) -> Tiling {
        let extents: Vec<i64> = body.domain.iter().map(|span| span.len()).collect();
        let own =
            self.variant.analysis.membership[body.statement].map(|group| &self.tilings[group]);
        let Some(mut tiling) = own
            .filter(|tiling| tiling.tile.len() + usize::from(body.is_partial) == body.rank())
            .cloned()
        else {
            let typical = body.symbolic.as_ref().map_or(extents, |symbolic| {
                Vec::from_iter(symbolic.tuned.iter().map(|length| 1.max(*length)))
            });
            return Tiling::whole(&typical, self.threads);
        };
        if body.is_partial {
            tiling.tile.insert(0, 1);
            tiling.block.insert(0, 1);
            tiling.order = [0]
                .into_iter()
                .chain(tiling.order.iter().map(|axis| axis + 1))
                .collect();
        }
        let is_in_step = |nest: &Nest| {
            nest.stages
                .iter()
                .any(|stage| stage.body.outputs[0].target == body.outputs[0].target)
        };
        tiling.is_folded = self.is_folded
            && body.computed.first().is_some_and(|planes| planes.len() > 1)
            && self.graph().nests.iter().any(is_in_step);
        if tiling.is_folded {
            tiling.block[0] = round_up(tiling.block[0], 2).min(body.computed[0].len() / 2 * 2);
        }
        for (axis, extent) in extents.iter().enumerate() {
            let block = tiling.block[axis].min(body.computed[axis].len());
            let whole_blocks = if axis + 1 < extents.len() {
                (tiling.tile[axis] + block - 1) / block * block
            } else {
                tiling.tile[axis]
            };
            (tiling.block[axis], tiling.tile[axis]) = (block, whole_blocks.min(*extent));
        }
        tiling
    }

    /// How many rows a stage takes at a time, if its temporaries slide through boxes of these lengths.
    pub fn strip(&self, stage: &Stage, lengths: &[i64]) -> Option<i64> {
        let can_slide =
            !stage.locals.is_empty() && stage.locals.iter().all(|local| local.history.is_some());
        if self.slide == 0 || !can_slide {
            return None;
        }
        let block = self.tiling(&stage.body).block[0];
        Some((self.slide + block - 1) / block * block).filter(|rows| *rows < lengths[0])
    }

    fn check_blocks(&self) -> Result<(), Refusal> {
        let (mut total, mut least) = (0, 0);
        for (body, profile) in self.fusion_plan.bodies() {
            let copies: i64 = self
                .tiling(body)
                .block
                .iter()
                .fold(1, |copies, along| copies.saturating_mul(*along));
            if copies > LARGEST_BLOCK
                || copies > 1 && copies * profile.operations > LARGEST_BLOCK_TEXT
            {
                let name = &body.name;
                return Err(refusal!(
                    "a register block of {copies} copies of `{name}` is too large; lower an `unroll` knob"
                ));
            }
            (total, least) = (
                total + copies * profile.operations,
                least + profile.operations,
            );
        }
        if total > LARGEST_PROGRAM_TEXT.max(2 * least) {
            return Err(refusal!(
                "the register blocks of all the statements are too large together; lower an `unroll` knob"
            ));
        }
        Ok(())
    }
}

impl Tiling {
    fn read(group: &TilingGroup, config: &Config, scalar: bool) -> Self {
        let along = |kind: Kind| {
            group
                .indices
                .iter()
                .map(|index| config.int(&group.knob(kind, index)).unwrap_or(1))
                .collect()
        };
        let order = match config.get(&group.knob(Kind::Order, "")) {
            Some(Value::List(order)) => order
                .iter()
                .filter_map(|name| {
                    group
                        .indices
                        .iter()
                        .position(|index| Some(index.as_str()) == name.as_text())
                })
                .collect(),
            _ => (0..group.indices.len()).collect(),
        };
        let chunk = group
            .reduction
            .as_ref()
            .and_then(|reduction| config.int(&group.knob(Kind::Tile, &reduction.variable)));
        let pack = match config.text(&group.knob(Kind::Pack, "")) {
            Some("panels") => Pack::Panels,
            Some("all") => Pack::All,
            _ => Pack::None,
        };
        let along_reduction = config
            .text(&group.knob(Kind::Vectorize, ""))
            .map_or(group.indices.is_empty(), |direction| direction == "terms");
        Self {
            tile: along(Kind::Tile),
            block: along(Kind::Unroll),
            order,
            chunk: chunk.unwrap_or(i64::MAX),
            pack,
            along_reduction,
            scalar,
            is_folded: false,
        }
    }

    /// No tiling but a share of the first axis that has one for each thread, or else of the longest.
    fn whole(extents: &[i64], threads: i64) -> Self {
        let mut tile = extents.to_vec();
        let longest = (0..extents.len()).max_by_key(|axis| extents[*axis]);
        if let Some(axis) = extents
            .iter()
            .position(|extent| *extent >= 4 * threads)
            .or(longest)
        {
            tile[axis] = (extents[axis] + threads - 1) / threads;
        }
        let order = (0..extents.len()).collect();
        Self {
            tile,
            block: vec![1; extents.len()],
            order,
            chunk: i64::MAX,
            pack: Pack::None,
            along_reduction: false,
            scalar: true,
            is_folded: false,
        }
    }
}
