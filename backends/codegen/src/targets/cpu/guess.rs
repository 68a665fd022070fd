//! The first candidates: several kinds of schedule, each at the cost model's best settings.

use spaces::{Config, Value};

use super::CpuGenerator;
use super::schedule::Schedule;
use crate::Generator;
use crate::catalogue::Rated;
use crate::catalogue::{Kind, TIME_DEPTH};
use crate::graph::{Choices, Fusion};

/// Changing one statement's fusion means arranging the program again, so long pipelines keep to the presets.
const MOST_FUSION_KNOBS_TRIED: usize = 8;
/// How many of the presets are refined for such a pipeline.
const LONG_PIPELINE_STARTS: usize = 3;

/// A guess that the model rates this many times slower than the best is not worth a trial.
const HOPELESS: f64 = 2.5;

/// How many guesses come before the plain loops, at most.
const PLAIN_GUESS: usize = 4;

impl CpuGenerator {
    pub(super) fn find_guesses(&self) -> Vec<Config> {
        let mut rated: Vec<Rated> = Vec::new();
        let depths: &[i64] = if self.analysis.pipeline.program.steps.is_some() {
            &[8, 32, 1]
        } else {
            &[1]
        };
        let few = self
            .catalogue()
            .knobs
            .iter()
            .filter(|knob| self.catalogue().kind(&knob.name) == Kind::Fusion)
            .count()
            <= MOST_FUSION_KNOBS_TRIED;
        for choices in self.catalogue().fusion_presets(&self.analysis) {
            rated.extend(
                depths
                    .iter()
                    .filter_map(|depth| self.rate(self.start(&choices, *depth))),
            );
        }
        rated.sort_by(|a, b| a.0.total_cmp(&b.0));
        let refined = rated.into_iter().take(if few {
            usize::MAX
        } else {
            LONG_PIPELINE_STARTS
        });
        // Fewer threads would hide a lack of tiles, which is better mended by cutting more.
        let mut rated: Vec<Rated> = refined
            .map(|start| {
                self.descend(start, |knob, kind| {
                    !is_arranging(knob, kind) && knob != "threads"
                })
            })
            .collect();
        rated.sort_by(|a, b| a.0.total_cmp(&b.0));
        let Some(leader) = rated.first().cloned() else {
            return vec![self.start(&self.analysis.unfused, 1)];
        };

        let best = self.descend(leader, |knob, kind| few || !is_arranging(knob, kind));
        // The model is least sure of these, so the other setting is tried early, with the rest adjusted to it.
        for flipped in self.doubtful_settings(&best.1) {
            let adjust =
                |start| self.descend(start, |_, kind| matches!(kind, Kind::Unroll | Kind::Tile));
            rated.extend(self.rate(flipped).map(adjust));
        }
        rated.sort_by(|a, b| a.0.total_cmp(&b.0));
        rated.splice(..0, self.for_a_fast_outer_cache(&best.1));
        let (mut ratings, mut guesses) = (vec![best.0], vec![best.1]);
        for (seconds, config) in rated {
            // Guesses that are rated exactly alike differ in a knob that changes nothing.
            if seconds <= HOPELESS * best.0 && !ratings.contains(&seconds) {
                ratings.push(seconds);
                guesses.push(config);
            }
        }
        guesses.retain(|guess| guess != self.plain_config());
        guesses.insert(guesses.len().min(PLAIN_GUESS), self.plain_config().clone());
        guesses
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
        let arrays = &self.analysis.pipeline.program.arrays;
        if arrays.iter().any(|array| array.element.bytes() <= 2) {
            let widths = [0, 8 * self.machine.vector_bytes as i64];
            others.extend(widths.map(|bits| config.with("vector_bits", bits.into())));
        }
        others
    }

    /// Where the last cache is quicker than the model thinks, deeper tiles pay. The limit is then the way
    /// from one cache to the next, which a block across planes spares most.
    fn for_a_fast_outer_cache(&self, config: &Config) -> Vec<Rated> {
        let Some(depth @ 2..) = config.int(TIME_DEPTH) else {
            return Vec::new();
        };
        let fitted = |config: Config| {
            let rated = self.rate(self.catalogue().nearest(&Vec::from_iter(config.0)))?;
            Some(self.descend(rated, |_, kind| kind == Kind::Tile))
        };
        let deeper = config.with(TIME_DEPTH, (2 * depth).into());
        let mut across_planes = deeper.clone();
        for group in self
            .analysis
            .groups
            .iter()
            .filter(|group| group.indices.len() > 2)
        {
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
            let mut wishes = self.placing(&self.plain_choices());
            wishes.push(("threads".into(), (self.machine.threads as i64).into()));
            for group in &self.analysis.groups {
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

    fn placing(&self, choices: &Choices) -> Vec<(String, Value)> {
        let wish = |(number, fusion): (usize, &Fusion)| {
            (
                self.fuse_knobs[number].clone(),
                self.spelling(number, *fusion).into(),
            )
        };
        choices.fusion.iter().enumerate().map(wish).collect()
    }

    /// A schedule that suits most programs, from which the model can only improve.
    fn start(&self, choices: &Choices, depth: i64) -> Config {
        let mut wishes: Vec<(String, Value)> = vec![
            (TIME_DEPTH.into(), depth.into()),
            (
                "vector_bits".into(),
                (8 * self.machine.vector_bytes as i64).into(),
            ),
            ("threads".into(), (self.machine.threads as i64).into()),
            ("prefetch".into(), 1.into()),
            ("slide".into(), 4.into()),
        ];
        wishes.extend(self.placing(choices));
        for group in &self.analysis.groups {
            let rank = group.indices.len();
            for (axis, index) in group.indices.iter().enumerate() {
                let size = match (&group.reduction, axis + 1 == rank) {
                    (Some(_), _) => 192,
                    (None, true) => {
                        if rank == 1 {
                            8192
                        } else {
                            1024
                        }
                    }
                    (None, false) => {
                        if axis == 0 && depth > 1 {
                            4
                        } else {
                            32
                        }
                    }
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
                wishes.push((
                    group.knob(Kind::Tile, &reduction.variable),
                    if by_terms { reduction.terms } else { 256 }.into(),
                ));
                wishes.push((group.knob(Kind::Pack, ""), "panels".into()));
                wishes.push((
                    group.knob(Kind::Vectorize, ""),
                    if by_terms { "terms" } else { "cells" }.into(),
                ));
            }
        }
        self.catalogue().nearest(&wishes)
    }

    fn descend(&self, start: Rated, movable: impl Fn(&str, Kind) -> bool) -> Rated {
        // The sides of a register block trade against each other, so they move in pairs.
        let are_paired = |kind, next| kind == Kind::Unroll && next == Kind::Unroll;
        self.catalogue()
            .descend(start, movable, are_paired, |config| self.rate(config))
    }

    fn rate(&self, config: Config) -> Option<Rated> {
        let seconds = self
            .model()
            .cost(&Schedule::read(self, &config).ok()?)
            .seconds;
        Some((seconds, config))
    }
}

fn is_arranging(knob: &str, kind: Kind) -> bool {
    kind == Kind::Fusion || knob == "hoist"
}
