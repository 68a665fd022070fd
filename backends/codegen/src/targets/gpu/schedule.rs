//! A configuration, read: the kernel that each nest becomes.

use std::sync::Arc;

use itertools::Itertools;
use spaces::{Config, Value};

use super::GpuGenerator;
use super::cells::{CellKernel, Terms};
use super::fusion_plan::FusionPlan;
use super::geometry::{Geometry, Wish};
use super::knobs::{MOST_CELLS, SHARINGS};
use super::memory::covering;
use super::rows::RowKernel;
use super::tiles::{Options, TileKernel};
use super::unrolled::{Form, Sharing, Timing};
use crate::Refusal;
use crate::analysis::TilingGroup;
use crate::catalogue::read_fusion;
use crate::catalogue::{Kind, time_depth};
use crate::graph::{Body, Choices};
use crate::targets::gpu::Launch;

/// The threads of a block that no knob shapes.
const USUAL_THREADS: i64 = 256;
/// The most operations in the text of a tile's loop. Compilers take minutes over more,
const LONGEST_TEXT: f64 = 16_000.0;
/// and over less where they must turn each stretch between barriers into a loop over threads.
const PROCESSOR_SLOWNESS: f64 = 6.0;
/// A scalar's long sum is cut into this many parts by the plain kernels.
const PLAIN_PARTS: i64 = 256;

pub struct Schedule<'a> {
    pub generator: &'a GpuGenerator,
    pub fusion_plan: Arc<FusionPlan>,
    /// `None` for the plain kernels.
    config: Option<&'a Config>,
    pub depth: usize,
}

pub enum Design<'a> {
    Cells(CellKernel<'a>),
    Tiles(TileKernel),
    Rows(RowKernel),
}

impl Design<'_> {
    pub fn geometry(&self) -> &Geometry {
        match self {
            Self::Cells(kernel) => &kernel.geometry,
            Self::Tiles(kernel) => &kernel.geometry,
            Self::Rows(kernel) => &kernel.geometry,
        }
    }

    pub fn shared_bytes(&self) -> i64 {
        match self {
            Self::Cells(kernel) => kernel.shared_bytes,
            Self::Tiles(kernel) => kernel.shared_bytes(),
            Self::Rows(kernel) => kernel.shared_bytes(),
        }
    }
}

impl<'a> Schedule<'a> {
    pub fn read(generator: &'a GpuGenerator, config: &'a Config) -> Result<Self, Refusal> {
        let analysis = &generator.analysis;
        let program = &analysis.pipeline.program;
        let depth = (time_depth(config) as u64)
            .min(program.steps.unwrap_or(1))
            .max(1) as usize;
        let mut choices = Choices {
            hoist: is_on(config, "hoist"),
            time_blocked: depth > 1,
            ..analysis.unfused.clone()
        };
        for (number, statement) in program.statements.iter().enumerate() {
            choices.fusion[number] =
                read_fusion(config, statement).unwrap_or(choices.fusion[number]);
            let group = generator
                .group(number)
                .filter(|group| group.reduction.is_some());
            choices.parts[number] = group
                .and_then(|group| config.int(&group.knob(Kind::Parts, "")))
                .unwrap_or(1);
        }
        Ok(Self {
            generator,
            fusion_plan: generator.fusion_plan(&choices)?,
            config: Some(config),
            depth,
        })
    }

    /// A thread for each cell, and a kernel for each statement that a person would give one.
    pub fn plain(generator: &'a GpuGenerator) -> Self {
        let fusion_plan = generator.fusion_plan(&generator.analysis.plain_choices(PLAIN_PARTS));
        let fusion_plan = fusion_plan.unwrap_or_else(|_| generator.least_fused.clone());
        Self {
            generator,
            fusion_plan,
            config: None,
            depth: 1,
        }
    }

    /// The kernels of all the nests, the prologue's first, at the full depth.
    pub fn designs(&self) -> Result<Vec<Design<'_>>, Refusal> {
        let prologue = self.fusion_plan.graph.prologue.len();
        let design = |nest| self.design(nest, if nest < prologue { 1 } else { self.depth });
        (0..self.fusion_plan.stage_analyses.len())
            .map(design)
            .collect()
    }

    /// Whether the kernels can be made for the steps that full passes leave over.
    pub fn check_shallower_passes(&self) -> Result<(), Refusal> {
        let nests = self.fusion_plan.graph.prologue.len()..self.fusion_plan.stage_analyses.len();
        let shallower = self.depths().into_iter().skip(1);
        nests
            .cartesian_product(shallower)
            .try_for_each(|(nest, depth)| self.design(nest, depth).map(drop))
    }

    /// The depths that get kernels: the full one, what it leaves of the program's steps, and 1.
    pub fn depths(&self) -> Vec<usize> {
        let steps = self.generator.analysis.pipeline.program.steps.unwrap_or(1) as usize;
        let mut depths = vec![self.depth, (steps % self.depth).max(1), 1];
        depths.dedup();
        depths
    }

    pub fn design(&self, number: usize, depth: usize) -> Result<Design<'_>, Refusal> {
        let (fusion_plan, nest) = (&self.fusion_plan, self.fusion_plan.nest(number));
        let is_blocked = self.depth > 1 && number >= fusion_plan.graph.prologue.len();
        let must_overlap = is_blocked || nest.stages.len() > 1;
        let streams = self.is_on("stream") && nest.bounds.len() > 1;
        let stage_analysis = &fusion_plan.stage_analyses[number][0];
        let sharing = self.sharing().filter(|_| streams).unwrap_or(Sharing::Sums);
        let form = Form {
            depth,
            carries_sums: streams && !self.is_on("rows") && sharing == Sharing::Sums,
        };
        let unrolled = (must_overlap || streams && stage_analysis.reduction.is_none())
            .then(|| fusion_plan.chain(&self.generator.analysis.pipeline, number, form));
        let body = self.lead_body(number);
        let admit = |geometry: &Geometry| self.admit(geometry, 0);
        let design = match unrolled {
            Some(Ok(unrolled)) if self.is_on("rows") => {
                Design::Rows(RowKernel::new(unrolled, streams, &self.wishes(body))?)
            }
            Some(Ok(unrolled)) => {
                let timing = Timing::new(
                    &unrolled,
                    streams,
                    sharing,
                    self.int("prefetch").unwrap_or(0),
                    self.is_on("async_copy"),
                )?;
                let profile = &self.generator.profile;
                let options = Options {
                    splits_edges: self.is_on("split_edges"),
                    shares_words: self.is_on("shared_vectors"),
                    longest_text: LONGEST_TEXT
                        / if profile.is_processor {
                            PROCESSOR_SLOWNESS
                        } else {
                            1.0
                        },
                    units: (profile.limits.compute_units * profile.devices).max(1) as i64,
                };
                Design::Tiles(TileKernel::new(
                    unrolled,
                    timing,
                    &self.wishes(body),
                    options,
                    admit,
                )?)
            }
            Some(Err(why)) if must_overlap => return Err(why),
            _ => {
                let mut wishes = self.wishes(body);
                if streams
                    && self
                        .group(body)
                        .is_some_and(|group| group.reduction.is_none())
                {
                    // The first tile size is the length of a stream, which this nest cannot have.
                    let others = wishes[1..]
                        .iter()
                        .map(|wish| covering(wish.tile, wish.cells));
                    let rows = (USUAL_THREADS / super::geometry::product(others)).clamp(1, 64);
                    wishes[0].tile = wishes[0].tile.min(rows * wishes[0].cells);
                }
                let stage = (&fusion_plan.graph, &nest.stages[0], stage_analysis);
                Design::Cells(CellKernel::new(
                    stage,
                    &wishes,
                    self.terms(body),
                    self.is_on("split_edges"),
                    admit,
                )?)
            }
        };
        self.admit(design.geometry(), design.shared_bytes())?;
        Ok(design)
    }

    /// The body that names a nest's indices, and whose knobs it follows.
    pub fn lead_body(&self, nest: usize) -> &Body {
        let stages = &self.fusion_plan.nest(nest).stages;
        let led = stages
            .iter()
            .rfind(|stage| self.group(&stage.body).is_some());
        &led.unwrap_or(&stages[0]).body
    }

    pub fn int(&self, knob: &str) -> Option<i64> {
        self.config?.int(knob)
    }

    pub fn is_on(&self, knob: &str) -> bool {
        self.config.is_some_and(|config| is_on(config, knob))
    }

    fn sharing(&self) -> Option<Sharing> {
        let word = self.config?.text("share")?;
        SHARINGS
            .iter()
            .find(|sharing| sharing.0 == word)
            .map(|sharing| sharing.1)
    }

    /// Transformations add bodies with other axes than their statement's, which no knob shapes.
    fn group(&self, body: &Body) -> Option<&TilingGroup> {
        let fits = |group: &&TilingGroup| {
            group.indices.len() + usize::from(body.is_partial) == body.rank()
        };
        self.generator
            .group(body.statement)
            .filter(|_| self.config.is_some())
            .filter(fits)
    }

    fn wishes(&self, body: &Body) -> Vec<Wish> {
        let Some(group) = self.group(body) else {
            return self.usual_wishes(body);
        };
        let wish = |index: &String| {
            let [tile, cells] = [Kind::Tile, Kind::Cells]
                .map(|kind| self.int(&group.knob(kind, index)).unwrap_or(1));
            Wish {
                tile,
                cells: cells.min(tile),
            }
        };
        let part = body.is_partial.then_some(Wish { tile: 1, cells: 1 });
        part.into_iter()
            .chain(group.indices.iter().map(wish))
            .collect()
    }

    /// Rows of up to a warp, and more of them while the block has room.
    fn usual_wishes(&self, body: &Body) -> Vec<Wish> {
        let limits = &self.generator.profile.limits;
        let mut room = USUAL_THREADS
            .min(limits.block_threads as i64)
            .min(limits.block[0] as i64);
        let mut wishes = vec![Wish { tile: 1, cells: 1 }; body.rank()];
        for (place, (wish, span)) in wishes
            .iter_mut()
            .zip(&body.domain)
            .rev()
            .enumerate()
            .take(2)
        {
            let is_row = place == 0 && body.rank() > 1 && !self.generator.profile.is_processor;
            wish.tile = span.len().min(if is_row {
                room.min(super::profile::WARP)
            } else {
                room
            });
            room /= wish.tile;
        }
        wishes
    }

    fn terms(&self, body: &Body) -> Terms {
        let mut terms = Terms {
            tile: 1,
            threads: 1,
            staged: false,
            prefetched: self.int("prefetch") > Some(0),
            are_contiguous: false,
            by_rows: false,
        };
        if let Some((group, reduction)) = self
            .group(body)
            .and_then(|group| Some((group, group.reduction.as_ref()?)))
        {
            let knob = |kind| {
                self.int(&group.knob(kind, &reduction.variable))
                    .unwrap_or(1)
            };
            (terms.tile, terms.threads) = (knob(Kind::Tile), knob(Kind::Threads));
            terms.staged = self.is_on(&group.knob(Kind::Stage, ""));
            terms.are_contiguous = reduction.runs_along_terms;
            terms.by_rows = self.is_on("rows");
        }
        terms
    }

    fn admit(&self, geometry: &Geometry, shared_bytes: i64) -> Result<(), Refusal> {
        if geometry.cells_per_thread() > MOST_CELLS {
            return Err(refusal!(
                "a thread would have {} cells, and can have {MOST_CELLS}",
                geometry.cells_per_thread()
            ));
        }
        let grid = [geometry.blocks() as usize, 1, 1];
        let launch = Launch {
            axes: 3,
            grid,
            block: Some(geometry.block()),
            shared_bytes: shared_bytes as usize,
        };
        self.generator.profile.limits.admit(&launch)?;
        match geometry.axes.iter().any(|axis| {
            axis.origins().magnitude() + 2 * axis.tile().max(axis.step) >= i32::MAX.into()
        }) {
            true => Err(refusal!("a tile's subscripts would not fit in 32 bits")),
            false => Ok(()),
        }
    }
}

fn is_on(config: &Config, knob: &str) -> bool {
    config.get(knob) == Some(&Value::Bool(true))
}
