//! A configuration, read into the decisions that the emitter and the cost model act on.

use std::sync::Arc;

use spaces::program::{Role, Source};
use spaces::{Config, Value};

use super::fusion_plan::FusionPlan;
use super::knobs::LARGEST_BLOCK;
use super::{CpuGenerator, Machine, Refusal};
use crate::analysis::Skew;
use crate::analysis::TilingGroup;
use crate::catalogue::read_fusion;
use crate::catalogue::{Kind, time_depth};
use crate::expr::cells;
use crate::graph::{Body, Choices, Graph, Nest, Output, Stage};

/// The most operations in the text of a register block. Compilers take minutes over more.
const LARGEST_BLOCK_TEXT: i64 = 3000;

/// Narrower vectors than this are no faster than scalar code.
pub const FEWEST_LANES: i64 = 4;

/// A row that is shorter than a vector, such as a pixel's channels, takes the widest one that fits.
pub fn lanes_within(row: i64, lanes: i64) -> i64 {
    lanes.min(1 << row.max(1).ilog2())
}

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
}

/// Everything that a configuration decides.
pub struct Schedule<'a> {
    generator: &'a CpuGenerator,
    pub fusion_plan: Arc<FusionPlan>,
    /// For each tiling group.
    tilings: Vec<Tiling>,
    pub threads: i64,
    pub time_depth: i64,
    /// Zero leaves vectors to the compiler.
    pub vector_bytes: i64,

    pub shuffle: bool,
    pub prefetch: usize,
    pub stream_stores: bool,
    pad: bool,
    slide: i64,
    pub reassociate: bool,
    pub is_plain: bool,
}

/// A nest's tiles.
pub struct Tiles {
    pub depth: i64,
    pub axes: Vec<TileAxis>,
    pub order: Vec<usize>,
}

/// A nest's tiles along one axis.
pub struct TileAxis {
    pub size: i64,
    pub count: i64,
    /// The size of the last tile, which takes in what would be a sliver after it.
    pub last_size: i64,
    pub skew: Skew,
    /// How far the last stage of the last step trails the tile.
    pub trail: i64,
    /// How far past the last cell the tiles go.
    pub overrun: i64,
    /// How many tiles further on the pass before must be.
    pub lead: i64,
}

impl Tiles {
    pub fn is_pipelined(&self) -> bool {
        self.axes.iter().any(|axis| axis.skew.carries)
    }
}

impl<'a> Schedule<'a> {
    /// Every knob of `config` must have passed `check_value`.
    pub fn read(generator: &'a CpuGenerator, config: &Config) -> Result<Self, Refusal> {
        let flag = |name: &str| config.get(name) == Some(&Value::Bool(true));
        let time_depth = time_depth(config);
        let mut choices = Choices {
            hoist: flag("hoist"),
            time_blocked: time_depth > 1,
            allows_epilogue: time_depth > 1,
            ..generator.analysis.unfused.clone()
        };
        for (number, statement) in generator
            .analysis
            .pipeline
            .program
            .statements
            .iter()
            .enumerate()
        {
            if let Some(fusion) = read_fusion(config, statement) {
                choices.fusion[number] = fusion;
            }
            let group = generator.analysis.membership[number]
                .map(|group| &generator.analysis.groups[group]);
            let splittable = group.filter(|group| group.reduction.is_some());
            choices.parts[number] = splittable
                .and_then(|group| config.int(&group.knob(Kind::Parts, "")))
                .unwrap_or(1);
        }
        let vector_bytes = config.int("vector_bits").unwrap_or(0) / 8;
        let schedule = Self {
            fusion_plan: generator.fusion_plan(&choices)?,
            tilings: generator
                .analysis
                .groups
                .iter()
                .map(|group| Tiling::read(group, config, vector_bytes == 0))
                .collect(),
            threads: config.int("threads").unwrap_or(1),

            shuffle: flag("shuffle"),
            prefetch: config.int("prefetch").unwrap_or(0) as usize,
            stream_stores: flag("stream_stores"),
            pad: flag("pad"),
            slide: config.int("slide").unwrap_or(0),
            reassociate: !generator.analysis.pipeline.is_strict,
            is_plain: false,
            generator,
            time_depth,
            vector_bytes,
        };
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
            tilings: generator.analysis.groups.iter().map(tiling).collect(),
            time_depth: 1,
            vector_bytes: 0,

            shuffle: false,
            prefetch: 0,
            stream_stores: false,
            pad: false,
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

    pub fn graph(&self) -> &Graph {
        &self.fusion_plan.graph
    }

    /// Only a pass of several steps can hide the copying.
    pub fn is_padded(&self) -> bool {
        self.pad && self.time_depth > 1 && self.generator.can_pad()
    }

    /// The fields that live in padded memory.
    pub fn padded_fields(&self) -> Vec<usize> {
        let pipeline = &self.generator.analysis.pipeline;
        if !self.is_padded() {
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

    pub fn tiling(&self, body: &Body) -> Tiling {
        let extents: Vec<i64> = body.domain.iter().map(|span| span.len()).collect();
        let own =
            self.generator.analysis.membership[body.statement].map(|group| &self.tilings[group]);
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

    /// The tiles of a nest, which follow the knobs of its busiest stage.
    pub fn tiles(&self, nest: &Nest, depth: i64) -> Tiles {
        let weight = |stage: &&Stage| {
            let group = self.generator.analysis.membership[stage.body.statement]
                .map(|group| &self.generator.analysis.groups[group]);
            let terms = group.map_or(0, |group| {
                group
                    .reduction
                    .as_ref()
                    .map_or(1, |reduction| reduction.terms)
            });
            (
                terms,
                matches!(stage.body.outputs[0].target, Source::Array { .. }),
                cells(&stage.body.domain) as i64,
            )
        };
        let busiest = &nest
            .stages
            .iter()
            .max_by_key(weight)
            .expect("a nest has a stage")
            .body;
        let tiling = self.tiling(busiest);
        let axis = |axis: usize| {
            let periodic = self
                .generator
                .analysis
                .pipeline
                .wraps(nest.bounds.len(), axis);
            let (extent, size) = (nest.bounds[axis].len(), tiling.tile[axis]);
            let dynamic = nest
                .symbolic
                .as_ref()
                .filter(|symbolic| !symbolic.is_fixed(&self.graph().dag, axis));
            let Some(skew) = nest.skews[axis]
                .clone()
                .filter(|_| dynamic.is_some() || size < busiest.domain[axis].len())
            else {
                let skew = Skew {
                    per_step: 0,
                    lags: vec![0; nest.stages.len()],
                    carries: false,
                };
                return TileAxis {
                    size: extent,
                    count: 1,
                    last_size: extent,
                    skew,
                    trail: 0,
                    overrun: 0,
                    lead: 0,
                };
            };
            let trail = (depth - 1) * skew.per_step + skew.lags.iter().max().unwrap_or(&0);
            let overrun = trail * (1 + i64::from(periodic));
            let span = extent + overrun;
            // A thread with a sliver of a column would spend its time waiting for the column before.
            let sliver = Some(span % size)
                .filter(|rest| *rest <= size / 4 && span > 2 * size)
                .unwrap_or(0);
            let most = (span - sliver + size - 1) / size;
            let (count, last_size) = match dynamic {
                // The kernel counts its own tiles. The tuned size only decides the order of their loops.
                Some(symbolic) => (
                    1 + i64::from(symbolic.tuned[axis] > size),
                    size + size / 4 + overrun,
                ),
                None => (most, size + sliver),
            };
            // On a torus the first tile needs what the last one of the pass before wrote.
            let lead = if periodic && skew.carries {
                most
            } else {
                (depth * skew.per_step + size - 1) / size
            };
            TileAxis {
                size,
                count,
                last_size,
                skew,
                trail,
                overrun,
                lead,
            }
        };
        let axes: Vec<TileAxis> = (0..nest.bounds.len()).map(axis).collect();
        let mut order = tiling.order;
        order.sort_by_key(|axis| {
            if axes[*axis].count > 1 {
                usize::MAX
            } else {
                *axis
            }
        });
        Tiles { depth, axes, order }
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
        }
    }
}
