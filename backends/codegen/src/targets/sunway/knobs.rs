//! The knobs of one program, and the model's first guesses.

use spaces::{Config, Knob, Value};

use super::nest::{SHORTEST_CHUNK, SHORTEST_ROW};
use super::{CORES, SunwayGenerator};
use crate::Generator;
use crate::analysis::TilingGroup;
use crate::catalogue::{Allowed, Catalogue, ladder};
use crate::catalogue::{Kind, TIME_DEPTH};
use crate::expr::cells;
use crate::graph::{Choices, Fusion};

const DEEPEST_OFFERED: i64 = 8;
const LONGEST_ROW: i64 = 2048;
const THICKEST: i64 = 64;
const LOADS: [&str; 2] = ["tile", "column"];
/// How many starting points are worth a full descent.
const MOST_GUESSES: usize = 4;

impl SunwayGenerator {
    pub(super) fn make_catalogue(&self) -> Catalogue {
        let mut catalogue = Catalogue::default();
        if let Some(steps) = self.analysis.pipeline.program.steps {
            let mut depths = ladder(1, DEEPEST_OFFERED.min(steps as i64), true);
            let presets = self.presets();
            depths.retain(|depth| {
                *depth == 1
                    || presets
                        .iter()
                        .any(|choices| self.fusion_plan(choices, *depth as usize).is_ok())
            });
            catalogue.add_time_depths(depths, 1024);
        }
        let legal = self
            .analysis
            .legal_fusions(|choices| self.fusion_plan(choices, 1).is_ok());
        catalogue.add_fusions(&self.analysis, &legal);
        for group in &self.analysis.groups {
            add_group(&mut catalogue, group);
        }
        catalogue.choice("load_at".to_owned(), &LOADS, &LOADS);
        for switch in ["double_buffer", "simd"] {
            catalogue.choice(switch.to_owned(), &[false, true], &[false, true]);
        }
        catalogue.finished()
    }

    /// What a person would write first: a nest for each statement, one step at a time, and each tile
    /// loaded, computed in scalars and stored in turn. Only the tiles' sizes are the model's.
    pub(super) fn plain_config(&self) -> Config {
        let smallest = self.smallest(&self.analysis.plain_choices(1));
        let smallest = match self.seconds(&smallest) {
            Some(_) => smallest,
            None => self.smallest(&self.analysis.unfused),
        };
        self.size_tiles(smallest)
    }

    pub(super) fn find_guesses(&self) -> Vec<Config> {
        let knobs = &self.catalogue().knobs;
        let depths = knobs.iter().find(|knob| knob.name == TIME_DEPTH);
        let depths: Vec<Option<&Value>> =
            depths.map_or(vec![None], |knob| knob.values.iter().map(Some).collect());
        let mut starts = Vec::new();
        for choices in self.presets() {
            for depth in &depths {
                let mut start = self.smallest(&choices);
                start
                    .0
                    .extend(depth.map(|depth| (TIME_DEPTH.to_owned(), depth.clone())));
                start.0.extend(
                    [
                        ("load_at", "column".into()),
                        ("double_buffer", true.into()),
                        ("simd", true.into()),
                    ]
                    .map(|(knob, value)| (knob.to_owned(), value)),
                );
                if !starts.contains(&start) {
                    starts.push(start);
                }
            }
        }
        starts.retain(|start| self.seconds(start).is_some());
        let mut guesses: Vec<Config> = starts
            .into_iter()
            .map(|start| self.size_tiles(start))
            .collect();
        guesses.push(self.plain_config());
        self.rank(&mut guesses);
        guesses.truncate(MOST_GUESSES);
        let others: Vec<&Knob> = knobs
            .iter()
            .filter(|knob| {
                !matches!(
                    self.catalogue().kind(&knob.name),
                    Kind::TimeDepth | Kind::Fusion
                )
            })
            .collect();
        for guess in &mut guesses {
            for _ in 0..2 {
                let descended = others
                    .iter()
                    .fold(guess.clone(), |config, knob| self.best_of(config, &[knob]));
                *guess = self.size_tiles(descended);
            }
        }
        self.rank(&mut guesses);
        guesses.dedup();
        guesses
    }

    /// Ways of fusing that are worth starting from.
    fn presets(&self) -> Vec<Choices> {
        let analysis = &self.analysis;
        let apart = [
            analysis.by_reuse(Fusion::Tile),
            analysis.with_temporaries(Fusion::Cell),
            analysis.plain_choices(1),
        ];
        let mut presets = Vec::new();
        for choices in apart {
            let mut together = choices.clone();
            let statements = together
                .fusion
                .iter_mut()
                .zip(&analysis.pipeline.program.statements);
            statements
                .filter(|(_, statement)| statement.array.is_some())
                .for_each(|(fusion, _)| *fusion = Fusion::Tile);
            presets.extend([together, choices]);
        }
        presets.dedup();
        presets
    }

    /// Every knob at its first value, but for the fusions.
    fn smallest(&self, choices: &Choices) -> Config {
        self.catalogue()
            .fused_as(&self.analysis, choices, |knob| knob.values[0].clone())
    }

    /// Sizes compete for local memory, so they are chosen two at a time.
    fn size_tiles(&self, mut config: Config) -> Config {
        let knobs = &self.catalogue().knobs;
        for group in &self.analysis.groups {
            let variables = group
                .indices
                .iter()
                .chain(group.reduction.iter().map(|reduction| &reduction.variable));
            let names: Vec<String> = variables
                .map(|variable| group.knob(Kind::Tile, variable))
                .collect();
            let own: Vec<&Knob> = knobs
                .iter()
                .filter(|knob| names.contains(&knob.name))
                .collect();
            let pairs = own.windows(own.len().clamp(1, 2));
            config = match group.reduction {
                Some(_) => pairs
                    .clone()
                    .chain(pairs)
                    .fold(config, |config, pair| self.best_of(config, pair)),
                None => pairs
                    .rev()
                    .take(1)
                    .fold(config, |config, pair| self.best_of(config, pair)),
            };
        }
        config
    }

    /// The best of all the values of some knobs together.
    fn best_of(&self, config: Config, knobs: &[&Knob]) -> Config {
        let mut best = (
            self.seconds(&config).unwrap_or(f64::INFINITY),
            config.clone(),
        );
        let mut trial = config;
        for number in 0..knobs.iter().map(|knob| knob.values.len()).product() {
            knobs.iter().fold(number, |rest: usize, knob| {
                let value = trial
                    .0
                    .get_mut(&knob.name)
                    .expect("the configuration is complete");
                *value = knob.values[rest % knob.values.len()].clone();
                rest / knob.values.len()
            });
            if let Some(seconds) = self.seconds(&trial).filter(|seconds| *seconds < best.0) {
                best = (seconds, trial.clone());
            }
        }
        best.1
    }

    fn rank(&self, configs: &mut [Config]) {
        // The bits of positive floats are in their order.
        configs
            .sort_by_cached_key(|config| self.seconds(config).unwrap_or(f64::INFINITY).to_bits());
    }

    fn seconds(&self, config: &Config) -> Option<f64> {
        Some(self.read(config, false).ok()?.cost().seconds)
    }
}

fn add_group(catalogue: &mut Catalogue, group: &TilingGroup) {
    let rank = group.indices.len();
    let mut add_sizes = |variable: &str, shortest: i64, longest: i64, extent: i64| {
        let mut sizes = ladder(shortest, longest.min(extent), true);
        sizes.retain(|size| *size <= extent);
        sizes.extend((extent <= longest).then_some(extent));
        let name = catalogue.name(Kind::Tile, &group.label, variable);
        catalogue.numbers(name, sizes, 1, i32::MAX.into());
    };
    for (axis, (index, span)) in group.indices.iter().zip(&group.bounds).enumerate() {
        match axis + 1 == rank {
            true => add_sizes(index, SHORTEST_ROW, LONGEST_ROW, span.len()),
            false => add_sizes(index, 1, THICKEST, span.len()),
        }
    }
    if let Some(reduction) = &group.reduction {
        add_sizes(
            &reduction.variable,
            SHORTEST_CHUNK,
            LONGEST_ROW,
            reduction.terms,
        );
        // With fewer cells than cores, the terms are what can be shared out.
        if reduction.has_constant_limits && cells(&group.bounds) < CORES as f64 {
            let name = catalogue.name(Kind::Parts, &group.label, "");
            catalogue.numbers(name, vec![CORES], 1, 4096);
        }
    }
    if rank > 1 {
        let order = |inner| {
            let axes = (0..rank).filter(|axis| *axis != inner).chain([inner]);
            Value::List(
                axes.map(|axis| group.indices[axis].as_str().into())
                    .collect(),
            )
        };
        let name = catalogue.name(Kind::Order, &group.label, "");
        catalogue.add(
            name,
            (0..rank).map(order).collect(),
            Allowed::Order(group.indices.clone()),
        );
    }
}
