//! The first candidates: several kinds of schedule, each at the cost model's best settings.

use spaces::{Config, Knob, Value};

use super::Generator;
use super::schedule::Schedule;
use crate::graph::{Choices, Fusion};

/// Changing one statement's fusion means arranging the program again, so long pipelines keep to the presets.
const MOST_FUSION_KNOBS_TRIED: usize = 8;
/// How many of the presets are refined for such a pipeline.
const LONG_PIPELINE_STARTS: usize = 3;
const DESCENT_ROUNDS: usize = 3;
/// A guess that the model rates this many times slower than the best is not worth a trial.
const HOPELESS: f64 = 2.5;

/// A valid configuration, and the model's time for it.
type Rated = (f64, Config);

impl Generator {
    pub(super) fn find_guesses(&self) -> Vec<Config> {
        let mut rated: Vec<Rated> = Vec::new();
        let depths: &[i64] = if self.outline.pipeline.program.steps.is_some() {
            &[8, 1]
        } else {
            &[1]
        };
        let few = self
            .catalogue()
            .knobs
            .iter()
            .filter(|knob| knob.name.starts_with("fuse_"))
            .count()
            <= MOST_FUSION_KNOBS_TRIED;
        for choices in self.fusion_presets() {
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
        let mut rated: Vec<Rated> = refined
            .map(|start| self.descend(start, |knob| !is_arranging(knob)))
            .collect();
        rated.sort_by(|a, b| a.0.total_cmp(&b.0));
        let Some(leader) = rated.first().cloned() else {
            return vec![self.start(&self.outline.unfused, 1)];
        };

        let best = self.descend(leader, |knob| few || !is_arranging(knob));
        // The model is least sure of these, so the other setting is tried early, with the rest adjusted to it.
        for doubtful in ["shuffle", "hoist", "stream_stores"] {
            if let Some(Value::Bool(setting)) = best.1.get(doubtful) {
                let flipped = self.rate(with(&best.1, doubtful, (!setting).into()));
                rated.extend(
                    flipped.map(|start| self.descend(start, |knob| knob.starts_with("unroll"))),
                );
            }
        }
        rated.sort_by(|a, b| a.0.total_cmp(&b.0));
        let mut guesses = vec![best.1];
        for (seconds, config) in rated {
            if seconds <= HOPELESS * best.0 && !guesses.contains(&config) {
                guesses.push(config);
            }
        }
        guesses
    }

    fn fusion_presets(&self) -> Vec<Choices> {
        let mut presets = Vec::new();
        let temporaries = [
            self.outline.with_temporaries(Fusion::Cell),
            self.outline.by_reuse(Fusion::Tile),
            self.outline.by_reuse(Fusion::Apart),
            self.outline.unfused.clone(),
        ];
        for temporaries in temporaries {
            for arrays in [Fusion::Cell, Fusion::Tile, Fusion::Apart] {
                let mut choices = temporaries.clone();
                for (number, statement) in
                    self.outline.pipeline.program.statements.iter().enumerate()
                {
                    if statement.array.is_some() && self.offers(number, arrays) {
                        choices.fusion[number] = arrays;
                    }
                }
                if !presets.contains(&choices) {
                    presets.push(choices);
                }
            }
        }
        presets
    }

    /// A schedule that suits most programs, from which the model can only improve.
    fn start(&self, choices: &Choices, depth: i64) -> Config {
        let mut wishes: Vec<(String, Value)> = vec![
            ("time_depth".into(), depth.into()),
            (
                "vector_bits".into(),
                (8 * self.machine.vector_bytes as i64).into(),
            ),
            ("threads".into(), (self.machine.threads as i64).into()),
            ("prefetch".into(), 1.into()),
            ("slide".into(), 4.into()),
        ];
        for (number, fusion) in choices.fusion.iter().enumerate() {
            wishes.push((
                self.fuse_knobs[number].clone(),
                self.spelling(number, *fusion).into(),
            ));
        }
        for family in &self.outline.families {
            let rank = family.indices.len();
            for (axis, index) in family.indices.iter().enumerate() {
                let size = match (&family.reduction, axis + 1 == rank) {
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
                wishes.push((family.knob("tile", index), size.into()));
            }
            if let Some(reduction) = &family.reduction {
                let by_terms = reduction.runs_along_terms && !reduction.shares_operands;
                wishes.push((
                    family.knob("tile", &reduction.variable),
                    if by_terms { reduction.terms } else { 256 }.into(),
                ));
                wishes.push((family.knob("pack", ""), "panels".into()));
                wishes.push((
                    family.knob("vectorize", ""),
                    if by_terms { "terms" } else { "cells" }.into(),
                ));
            }
        }
        let value = |knob: &Knob| {
            let wish = wishes
                .iter()
                .find(|wish| wish.0 == knob.name)
                .map(|wish| &wish.1);
            let distance = |value: &&Value| match (value.as_int(), wish.and_then(Value::as_int)) {
                (Some(value), Some(wish)) => value.abs_diff(wish),
                _ => u64::from(Some(*value) != wish),
            };
            knob.values
                .iter()
                .min_by_key(distance)
                .expect("a knob has a value")
                .clone()
        };
        self.catalogue()
            .knobs
            .iter()
            .map(|knob| (knob.name.clone(), value(knob)))
            .collect()
    }

    /// Moves one knob at a time to the value that the model likes best.
    fn descend(&self, mut best: Rated, movable: impl Fn(&str) -> bool) -> Rated {
        for _ in 0..DESCENT_ROUNDS {
            let before = best.0;
            for knob in self
                .catalogue()
                .knobs
                .iter()
                .filter(|knob| movable(&knob.name))
            {
                for changed in self.moves(&best.1, knob) {
                    best = self
                        .rate(changed)
                        .filter(|other| other.0 < 0.998 * best.0)
                        .unwrap_or(best);
                }
            }
            if best.0 == before {
                break;
            }
        }
        best
    }

    /// Each value of a knob. The sides of a register block trade against each other, so they move in pairs.
    fn moves(&self, config: &Config, knob: &Knob) -> Vec<Config> {
        let each = |config: &Config, knob: &Knob| -> Vec<Config> {
            knob.values
                .iter()
                .map(|value| with(config, &knob.name, value.clone()))
                .collect()
        };
        let next = self
            .catalogue()
            .knobs
            .iter()
            .skip_while(|other| other.name != knob.name)
            .nth(1);
        match next.filter(|next| {
            [knob, next]
                .iter()
                .all(|knob| knob.name.starts_with("unroll"))
        }) {
            Some(next) => each(config, knob)
                .iter()
                .flat_map(|changed| each(changed, next))
                .collect(),
            None => each(config, knob),
        }
    }

    fn rate(&self, config: Config) -> Option<Rated> {
        let seconds = self.estimate(&Schedule::read(self, &config).ok()?).seconds;
        Some((seconds, config))
    }

    fn offers(&self, statement: usize, fusion: Fusion) -> bool {
        let knob = self
            .catalogue()
            .knobs
            .iter()
            .find(|knob| knob.name == self.fuse_knobs[statement]);
        knob.is_some_and(|knob| {
            knob.values
                .contains(&self.spelling(statement, fusion).into())
        })
    }
}

fn is_arranging(knob: &str) -> bool {
    knob.starts_with("fuse_") || knob == "hoist"
}

fn with(config: &Config, knob: &str, value: Value) -> Config {
    let mut changed = config.clone();
    changed.0.insert(knob.to_owned(), value);
    changed
}
