//! A configuration, read into the decisions that the emitter and the cost model act on.

use std::sync::Arc;

use spaces::program::{Boundary, Role, Source};
use spaces::{Config, Value};

use super::arrangement::Arrangement;
use super::knobs::LARGEST_BLOCK;
use super::{Generator, Machine, Refusal};
use crate::catalogue::read_fusion;
use crate::graph::Family;
use crate::graph::{Body, Choices, Graph, Nest, Output, Skew, Stage};
use crate::ir::cells;

/// The most operations in the text of a register block. Compilers take minutes over more.
const LARGEST_BLOCK_TEXT: i64 = 3000;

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
    generator: &'a Generator,
    pub arrangement: Arc<Arrangement>,
    /// For each family.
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
    pub fn read(generator: &'a Generator, config: &Config) -> Result<Self, Refusal> {
        let flag = |name: &str| config.get(name) == Some(&Value::Bool(true));
        let time_depth = config.int("time_depth").unwrap_or(1);
        let mut choices = Choices {
            hoist: flag("hoist"),
            time_blocked: time_depth > 1,
            ..generator.outline.unfused.clone()
        };
        for (number, statement) in generator
            .outline
            .pipeline
            .program
            .statements
            .iter()
            .enumerate()
        {
            if let Some(fusion) = read_fusion(config, statement) {
                choices.fusion[number] = fusion;
            }
            let family = generator.outline.membership[number]
                .map(|family| &generator.outline.families[family]);
            let splittable = family.filter(|family| family.reduction.is_some());
            choices.parts[number] = splittable
                .and_then(|family| config.int(&family.knob("parts", "")))
                .unwrap_or(1);
        }
        let vector_bytes = config.int("vector_bits").unwrap_or(0) / 8;
        let schedule = Self {
            arrangement: generator.arrangement(&choices)?,
            tilings: generator
                .outline
                .families
                .iter()
                .map(|family| Tiling::read(family, config, vector_bytes == 0))
                .collect(),
            threads: config.int("threads").unwrap_or(1),

            shuffle: flag("shuffle"),
            prefetch: config.int("prefetch").unwrap_or(0) as usize,
            stream_stores: flag("stream_stores"),
            pad: flag("pad"),
            slide: config.int("slide").unwrap_or(0),
            reassociate: !generator.outline.pipeline.is_brittle,
            is_plain: false,
            generator,
            time_depth,
            vector_bytes,
        };
        schedule.check_blocks()?;
        Ok(schedule)
    }

    /// The loops that a person would write: each statement in order, its outermost loop shared among the threads.
    pub fn plain(generator: &'a Generator, arrangement: Arc<Arrangement>) -> Self {
        let threads = generator.machine.threads as i64;
        let tiling = |family: &Family| {
            let mut tiling = Tiling::whole(
                &family
                    .bounds
                    .iter()
                    .map(|span| span.len())
                    .collect::<Vec<_>>(),
                threads,
            );
            // Where terms lie a row apart, adding each to a whole row of cells keeps the reads in order.
            if family.reduction.as_ref().is_some_and(|reduction| {
                reduction.has_constant_limits && !reduction.runs_along_terms
            }) {
                tiling.chunk = 1;
                let rows = family.indices.len() - 1;
                tiling.tile[..rows].fill(1);
            }
            tiling
        };
        Self {
            tilings: generator.outline.families.iter().map(tiling).collect(),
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
            arrangement,
            threads,
        }
    }

    pub fn machine(&self) -> &Machine {
        &self.generator.machine
    }

    pub fn graph(&self) -> &Graph {
        &self.arrangement.graph
    }

    /// Only a pass of several steps can hide the copying.
    pub fn is_padded(&self) -> bool {
        self.pad && self.time_depth > 1 && self.generator.can_pad()
    }

    /// The fields that live in padded memory.
    pub fn padded_fields(&self) -> Vec<usize> {
        let pipeline = &self.generator.outline.pipeline;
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
            self.generator.outline.membership[body.statement].map(|family| &self.tilings[family]);
        let Some(mut tiling) = own
            .filter(|tiling| tiling.tile.len() + usize::from(body.is_partial) == body.rank())
            .cloned()
        else {
            let typical = body.exact.as_ref().map_or(extents, |exact| {
                Vec::from_iter(exact.tuned.iter().map(|length| 1.max(*length)))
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
            let family = self.generator.outline.membership[stage.body.statement]
                .map(|family| &self.generator.outline.families[family]);
            let terms = family.map_or(0, |family| {
                family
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
        let periodic = self.generator.outline.pipeline.program.boundary == Boundary::Periodic;
        let axis = |axis: usize| {
            let (extent, size) = (nest.bounds[axis].len(), tiling.tile[axis]);
            let dynamic = nest
                .exact
                .as_ref()
                .filter(|exact| !exact.is_fixed(&self.graph().dag, axis));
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
                Some(exact) => (
                    1 + i64::from(exact.tuned[axis] > size),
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
        for (body, profile) in self.arrangement.bodies() {
            let copies: i64 = self
                .tiling(body)
                .block
                .iter()
                .fold(1, |copies, along| copies.saturating_mul(*along));
            if copies > LARGEST_BLOCK
                || copies > 1 && copies * profile.operations > LARGEST_BLOCK_TEXT
            {
                let name = &body.name;
                return Err(Refusal(format!(
                    "a register block of {copies} copies of `{name}` is too large; lower an `unroll` knob"
                )));
            }
        }
        Ok(())
    }
}

impl Tiling {
    fn read(family: &Family, config: &Config, scalar: bool) -> Self {
        let along = |kind: &str| {
            family
                .indices
                .iter()
                .map(|index| config.int(&family.knob(kind, index)).unwrap_or(1))
                .collect()
        };
        let order = match config.get(&family.knob("order", "")) {
            Some(Value::List(order)) => order
                .iter()
                .filter_map(|name| {
                    family
                        .indices
                        .iter()
                        .position(|index| Some(index.as_str()) == name.as_text())
                })
                .collect(),
            _ => (0..family.indices.len()).collect(),
        };
        let chunk = family
            .reduction
            .as_ref()
            .and_then(|reduction| config.int(&family.knob("tile", &reduction.variable)));
        let pack = match config.text(&family.knob("pack", "")) {
            Some("panels") => Pack::Panels,
            Some("all") => Pack::All,
            _ => Pack::None,
        };
        let along_reduction = config
            .text(&family.knob("vectorize", ""))
            .map_or(family.indices.is_empty(), |direction| direction == "terms");
        Self {
            tile: along("tile"),
            block: along("unroll"),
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
