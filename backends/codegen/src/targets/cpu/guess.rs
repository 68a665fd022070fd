//! The first candidates: several kinds of schedule, each at the cost model's best settings.

use itertools::Itertools;
use spaces::program::Statement;
use spaces::{Config, Value};

use super::CpuGenerator;
use super::cost::{Prices, Tally};
use super::schedule::Schedule;
use super::variant::{LAYOUT, PLANES, Variant};
use crate::Generator;
use crate::analysis::TilingGroup;
use crate::catalogue::{Kind, Rated, TIME_DEPTH, fuse_knob, spell_fusion, time_depth};
use crate::graph::{Choices, Fusion};

/// Changing one statement's fusion means arranging the program again, so long pipelines keep to the presets.
const MOST_FUSION_KNOBS_TRIED: usize = 16;
/// How many of the starts are refined, and how many for such a pipeline.
const STARTS: usize = 16;
const LONG_PIPELINE_STARTS: usize = 3;

/// A guess that the model rates this many times slower than the best is not worth a trial.
const HOPELESS: f64 = 2.0;
/// A guess that takes longer than this to compile has to be as many times faster.
const QUICK_BUILD_SECONDS: f64 = 2.5;

/// How many other shapes of the leader's register block are among the guesses.
const RESHAPED_BLOCKS: usize = 4;

/// A product is streamed if it has so few rows and an operand of so many cells. A tile then has at most so many totals.
const FEW_ROWS: i64 = 16;
const STREAMED_CELLS: i64 = 1 << 22;
const STREAMED_TOTALS: i64 = 1 << 14;

/// How many guesses come before the plain loops, at most.
const PLAIN_GUESS: usize = 4;

impl CpuGenerator {
    pub(super) fn find_guesses(&self) -> Vec<Config> {
        let catalogue = self.catalogue();
        let fusion_knobs = catalogue
            .knobs
            .iter()
            .filter(|knob| catalogue.kind(&knob.name) == Kind::Fusion);
        let few = fusion_knobs.count() <= MOST_FUSION_KNOBS_TRIED;
        let starts = self.variants().flat_map(|variant| self.starts(variant));
        let starts = sorted(starts.filter_map(|start| self.rate(start)));
        // Fewer threads would hide a lack of tiles, which is better mended by cutting more.
        let refine = |start| {
            // Time blocking pays only once the tiles suit it, and padding only with both.
            let fitted = self.descend(start, |_, kind| kind == Kind::Tile);
            self.descend(fitted, |knob, kind| {
                !is_arranging(knob, kind) && knob != "threads"
            })
        };
        let mut rated = sorted(
            starts
                .into_iter()
                .take(if few { STARTS } else { LONG_PIPELINE_STARTS })
                .map(refine),
        );
        let Some(leader) = rated.first().cloned() else {
            return vec![self.start(&self.given, &self.given.analysis.unfused, 1)];
        };

        let leader = self.descend(leader, |knob, kind| {
            knob != LAYOUT && (few || !is_arranging(knob, kind))
        });
        // The model is least sure of these, so the other setting is tried early, with the rest adjusted to it.
        let adjust =
            |start| self.descend(start, |_, kind| matches!(kind, Kind::Unroll | Kind::Tile));
        let flipped = self.doubtful_settings(&leader.1).into_iter();
        rated.extend(flipped.filter_map(|config| self.rate(config)).map(adjust));
        rated.insert(0, leader);
        let mut rated = sorted(rated);
        let best = rated[0].clone();
        rated.splice(1..1, self.for_a_fast_outer_cache(&best.1));
        let (mut ratings, mut guesses) = (Vec::new(), Vec::new());
        for (seconds, config) in rated {
            // Guesses that are rated exactly alike differ in a knob that changes nothing.
            if seconds <= HOPELESS * best.0 && !ratings.contains(&seconds) {
                ratings.push(seconds);
                guesses.push(config);
            }
        }
        for block in self.reshaped_blocks(&best.1) {
            if !guesses.contains(&block) {
                guesses.push(block);
            }
        }
        if let Some(streamed) = self.streamed(&best.1) {
            guesses.retain(|guess| *guess != streamed);
            guesses.insert(0, streamed);
        }
        guesses.retain(|guess| guess != self.plain_config());
        guesses.insert(guesses.len().min(PLAIN_GUESS), self.plain_config().clone());
        guesses
    }

    fn starts(&self, variant: &Variant) -> Vec<Config> {
        let depths: &[i64] = if self.pipeline().program.steps.is_some() {
            &[8, 32, 1]
        } else {
            &[1]
        };
        let mut presets = self
            .catalogue()
            .fusion_presets_of(&variant.analysis, |number| {
                self.fusion_setting(variant, number)
            });
        // Sums along a row stay in cache for the statement that uses them, as in a normalisation.
        let statements = &variant.analysis.pipeline.program.statements;
        let mut in_tiles = variant.analysis.by_reuse(Fusion::Tile);
        for (fusion, statement) in in_tiles.fusion.iter_mut().zip(statements) {
            if *fusion == Fusion::Apart && statement.array.is_none() {
                *fusion = Fusion::Tile;
            }
        }
        if !presets.contains(&in_tiles) {
            presets.push(in_tiles);
        }
        let starts = presets.iter().flat_map(|choices| {
            depths
                .iter()
                .map(|depth| self.start(variant, choices, *depth))
        });
        let mut starts = Vec::from_iter(starts);
        if variant.layout == PLANES {
            let blocked = starts
                .iter()
                .filter(|start| time_depth(start) > 1 && start.get("pad").is_some());
            starts.extend(
                blocked
                    .map(|start| start.with("pad", true.into()))
                    .collect_vec(),
            );
        }
        // Only compilers' vectors have narrow lanes.
        if self.has_narrow_arrays() {
            starts.extend(
                starts
                    .clone()
                    .iter()
                    .map(|start| start.with("vector_bits", 0.into())),
            );
        }
        starts
    }

    fn has_narrow_arrays(&self) -> bool {
        self.pipeline()
            .program
            .arrays
            .iter()
            .any(|array| array.element.bytes() <= 2)
    }

    /// The configuration with one setting changed, for each that the model rates poorly.
    fn doubtful_settings(&self, config: &Config) -> Vec<Config> {
        let flip = |knob: &str| match config.get(knob)? {
            Value::Bool(setting) => Some(config.with(knob, (!setting).into())),
            _ => None,
        };
        let mut others = Vec::from_iter(
            ["shuffle", "hoist", "stream_stores", "pad"]
                .into_iter()
                .filter_map(flip),
        );
        // Padding needs time blocking, and with both a stencil's rows are near enough to be fetched ahead.
        if config.get("pad").is_some() {
            let wishes = [
                (TIME_DEPTH, time_depth(config).max(16).into()),
                ("pad", true.into()),
                ("stream_stores", true.into()),
                ("fetch_ahead", 512.into()),
                ("prefetch", 0.into()),
            ];
            let wishes = wishes
                .into_iter()
                .map(|(knob, value): (&str, Value)| (knob.to_owned(), value))
                .chain(config.0.clone());
            let padded = self.catalogue().nearest(&Vec::from_iter(wishes));
            others.extend([padded.with("fold", true.into()), padded]);
        }
        others.extend(
            config
                .int("fetch_ahead")
                .map(|bytes| config.with("fetch_ahead", if bytes > 0 { 0 } else { 512 }.into())),
        );
        if self.has_narrow_arrays() {
            let widths = [0, 8 * self.machine.vector_bytes as i64];
            others.extend(widths.map(|bits| config.with("vector_bits", bits.into())));
        }
        others
    }

    /// Register blocks of the same size with other sides. Which of them spills is up to the compiler, so
    /// the model has no say. A search that moves one knob at a time would have to pass through a poor block to reach them.
    fn reshaped_blocks(&self, config: &Config) -> Vec<Config> {
        let groups = self
            .variant(config)
            .map_or(&[][..], |variant| &variant.analysis.groups);
        let mut blocks = Vec::new();
        for group in groups {
            let knobs = group.indices.iter();
            let knobs = knobs.map(|index| group.knob(Kind::Unroll, index));
            let sides = knobs.filter_map(|knob| Some((config.int(&knob)?, knob)));
            // Inner axes come first, since their copies share the most.
            let sides = sides.rev().collect_vec();
            for ((short, to), (long, from)) in sides.iter().cartesian_product(&sides) {
                for factor in [2, 4] {
                    if from != to && long % factor == 0 && long * short >= 4 {
                        let block = config
                            .with(from, (long / factor).into())
                            .with(to, (short * factor).into());
                        let offered = self.catalogue().nearest(&Vec::from_iter(block.0.clone()));
                        blocks.extend((offered == block).then_some(block));
                    }
                }
            }
        }
        let valid = blocks.into_iter().filter_map(|block| self.rate(block));
        valid.map(|rated| rated.1).take(RESHAPED_BLOCKS).collect()
    }

    /// A product of few rows uses each cell of its large operand too seldom to pay for packing it. Memory then sets its
    /// speed, and gives most to a few long rows at a time. The model does not see the prefetcher's limit on streams.
    fn streamed(&self, config: &Config) -> Option<Config> {
        let mut wishes: Vec<(String, Value)> = Vec::new();
        for group in &self.variant(config).ok()?.analysis.groups {
            let ([row, column], [rows, columns], Some(reduction)) =
                (&group.indices[..], &group.bounds[..], &group.reduction)
            else {
                continue;
            };
            if is_streamed(group) && config.text(&group.knob(Kind::Vectorize, "")) == Some("cells")
            {
                let length =
                    (columns.len() / self.machine.threads as i64).min(STREAMED_TOTALS / rows.len());
                wishes.extend([
                    (group.knob(Kind::Pack, ""), "none".into()),
                    (group.knob(Kind::Tile, &reduction.variable), 8.into()),
                    (group.knob(Kind::Tile, row), rows.len().into()),
                    (group.knob(Kind::Tile, column), length.into()),
                    (group.knob(Kind::Unroll, row), 4.into()),
                    (group.knob(Kind::Unroll, column), 3.into()),
                ]);
            }
        }
        let is_changed = !wishes.is_empty();
        wishes.extend(config.0.clone());
        is_changed
            .then(|| self.rate(self.catalogue().nearest(&wishes)))?
            .map(|rated| rated.1)
    }

    /// Where the last cache is quicker than the model thinks, deeper tiles pay. The limit is then the way
    /// from one cache to the next, which a block across planes spares most.
    fn for_a_fast_outer_cache(&self, config: &Config) -> Vec<Rated> {
        let Some(depth @ 2..) = config.int(TIME_DEPTH) else {
            return Vec::new();
        };
        let groups = self
            .variant(config)
            .map_or(&[][..], |variant| &variant.analysis.groups);
        let fitted = |config: Config| {
            let rated = self.rate(self.catalogue().nearest(&Vec::from_iter(config.0)))?;
            Some(self.descend(rated, |_, kind| kind == Kind::Tile))
        };
        let deeper = config.with(TIME_DEPTH, (2 * depth).into());
        let mut across_planes = deeper.clone();
        for group in groups.iter().filter(|group| group.indices.len() > 2) {
            for (axis, index) in group.indices.iter().enumerate() {
                let copies = if axis == 0 { 4 } else { 1 };
                across_planes = across_planes.with(&group.knob(Kind::Unroll, index), copies.into());
            }
        }
        [deeper, across_planes]
            .into_iter()
            .filter_map(fitted)
            .collect()
    }

    /// The point of the space that stands for the plain loops, so that a search can end no slower than they are.
    pub(super) fn plain_config(&self) -> &Config {
        self.plain_config.get_or_init(|| {
            let mut wishes = self.placing(&self.given, &self.plain_choices());
            wishes.push(("threads".into(), (self.machine.threads as i64).into()));
            for group in &self.given.analysis.groups {
                for (axis, (index, span)) in group.indices.iter().zip(&group.bounds).enumerate() {
                    let shares = if axis == 0 {
                        self.machine.threads as i64
                    } else {
                        1
                    };
                    wishes.push((group.knob(Kind::Tile, index), (span.len() / shares).into()));
                }
            }
            self.catalogue().nearest(&wishes)
        })
    }

    /// The user's statement whose fusion knob places one of the variant's.
    fn fusion_setting(&self, variant: &Variant, number: usize) -> &Statement {
        &self.pipeline().program.statements[variant.origins[number].statement]
    }

    fn placing(&self, variant: &Variant, choices: &Choices) -> Vec<(String, Value)> {
        let wish = |(number, fusion): (usize, &Fusion)| {
            let statement = self.fusion_setting(variant, number);
            (
                fuse_knob(statement),
                spell_fusion(statement, *fusion).into(),
            )
        };
        choices.fusion.iter().enumerate().map(wish).collect()
    }

    /// A schedule that suits most programs, from which the model can only improve.
    fn start(&self, variant: &Variant, choices: &Choices, depth: i64) -> Config {
        let mut wishes: Vec<(String, Value)> = vec![
            (TIME_DEPTH.into(), depth.into()),
            (LAYOUT.into(), variant.layout.into()),
            (
                "vector_bits".into(),
                (8 * self.machine.vector_bytes as i64).into(),
            ),
            ("threads".into(), (self.machine.threads as i64).into()),
            ("prefetch".into(), 1.into()),
            ("slide".into(), 4.into()),
        ];
        wishes.extend(self.placing(variant, choices));
        for group in &variant.analysis.groups {
            wishes.extend(self.usual_tiles(group, depth));
        }
        self.catalogue().nearest(&wishes)
    }

    fn usual_tiles(&self, group: &TilingGroup, depth: i64) -> Vec<(String, Value)> {
        let (rank, mut wishes) = (group.indices.len(), Vec::new());
        for (axis, index) in group.indices.iter().enumerate() {
            let size = match axis {
                _ if group.reduction.is_some() => 192,
                0 if rank == 1 => 8192,
                _ if axis + 1 == rank => 1024,
                0 if depth > 1 => 8,
                _ => 32,
            };
            // Threads take whole columns of a time-blocked nest, so each needs one.
            let share = group.bounds[axis].len() / self.machine.threads as i64;
            let size = if depth > 1 && axis == 1 {
                share.min(size)
            } else {
                size
            };
            wishes.push((group.knob(Kind::Tile, index), size.into()));
        }
        if let Some(reduction) = &group.reduction {
            let by_terms = reduction.runs_along_terms && !reduction.shares_operands;
            wishes.extend([
                (
                    group.knob(Kind::Tile, &reduction.variable),
                    if by_terms { reduction.terms } else { 256 }.into(),
                ),
                (group.knob(Kind::Pack, ""), "panels".into()),
                (
                    group.knob(Kind::Vectorize, ""),
                    if by_terms { "terms" } else { "cells" }.into(),
                ),
            ]);
        }
        wishes
    }

    fn descend(&self, start: Rated, movable: impl Fn(&str, Kind) -> bool) -> Rated {
        // The sides of a register block trade against each other, so they move in pairs.
        let are_paired = |kind, next| kind == Kind::Unroll && next == Kind::Unroll;
        self.catalogue()
            .descend(start, movable, are_paired, |config| self.rate(config))
    }

    fn rate(&self, config: Config) -> Option<Rated> {
        let tally = Tally::of(&Schedule::read(self, &config).ok()?);
        let slowness = (tally.build_seconds(&Prices::FITTED) / QUICK_BUILD_SECONDS).max(1.0);
        Some((tally.seconds(&Prices::FITTED) * slowness, config))
    }
}

/// Whether it is a product of few rows, with an operand that no cache holds.
pub(super) fn is_streamed(group: &TilingGroup) -> bool {
    match (&group.bounds[..], &group.reduction) {
        ([rows, columns], Some(reduction)) => {
            !reduction.runs_along_terms
                && rows.len() <= FEW_ROWS
                && reduction.terms.saturating_mul(columns.len()) >= STREAMED_CELLS
        }
        _ => false,
    }
}

fn sorted(rated: impl IntoIterator<Item = Rated>) -> Vec<Rated> {
    rated
        .into_iter()
        .sorted_by(|a, b| a.0.total_cmp(&b.0))
        .collect()
}

fn is_arranging(knob: &str, kind: Kind) -> bool {
    kind == Kind::Fusion || knob == "hoist" || knob == LAYOUT
}
