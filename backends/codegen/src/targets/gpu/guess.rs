//! The first candidates: several kinds of schedule, each at the cost model's best settings.

use spaces::{Config, Value};

use super::GpuGenerator;
use super::schedule::Schedule;
use crate::Generator;
use crate::analysis::TilingGroup;
use crate::catalogue::{Kind, TIME_DEPTH};
use crate::catalogue::{Rated, fuse_knob, spell_fusion};
use crate::graph::Choices;

/// Only the best starts are refined, since a long pipeline is slow to rate.
const STARTS_REFINED: usize = 6;
/// A guess that the model rates this many times slower than the best is not worth a trial.
const HOPELESS: f64 = 2.0;

/// A kind of schedule to start from.
#[derive(Clone, Copy)]
struct Start {
    depth: i64,
    streams: bool,
    /// Small enough for any device.
    is_modest: bool,
}

impl GpuGenerator {
    pub(super) fn find_guesses(&self) -> Vec<Config> {
        let starts = [
            (4, true, false),
            (2, true, false),
            (1, true, false),
            (2, false, false),
            (1, false, false),
            (1, false, true),
        ];
        let mut configs = Vec::new();
        for choices in self.catalogue().fusion_presets(&self.analysis) {
            configs.extend(starts.map(|(depth, streams, is_modest)| {
                self.start(
                    &choices,
                    Start {
                        depth,
                        streams,
                        is_modest,
                    },
                )
            }));
        }
        configs.sort();
        configs.dedup();
        let mut rated: Vec<Rated> = configs
            .into_iter()
            .filter_map(|config| self.rate(config))
            .collect();
        rated.sort_by(|a, b| a.0.total_cmp(&b.0));
        rated.truncate(STARTS_REFINED);
        let mut rated: Vec<Rated> = rated
            .into_iter()
            .map(|start| {
                self.descend(start, |knob, kind| {
                    kind != Kind::Fusion && !["hoist", "stream"].contains(&knob)
                })
            })
            .collect();
        rated.sort_by(|a, b| a.0.total_cmp(&b.0));
        let Some(best) = rated
            .first()
            .map(|leader| self.descend(leader.clone(), |_, kind| kind != Kind::Fusion))
        else {
            return Vec::new();
        };
        // The model is least sure of these, so other settings are tried early, with the tiles adjusted to them.
        for knob in self.catalogue().knobs.iter().filter(|knob| {
            [TIME_DEPTH, "split_edges", "async_copy", "hoist"].contains(&knob.name.as_str())
        }) {
            let place = knob
                .values
                .iter()
                .position(|value| best.1.get(&knob.name) == Some(value))
                .unwrap_or(0);
            for value in [place.wrapping_sub(1), place + 1]
                .into_iter()
                .filter_map(|place| knob.values.get(place))
            {
                let start = self.rate(best.1.with(&knob.name, value.clone()));
                rated.extend(start.map(|start| self.descend(start, |_, kind| kind == Kind::Tile)));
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

    fn start(&self, choices: &Choices, start: Start) -> Config {
        let mut wishes: Vec<(String, Value)> = vec![
            (TIME_DEPTH.into(), start.depth.into()),
            ("stream".into(), start.streams.into()),
            ("share".into(), "sums".into()),
            ("prefetch".into(), 1.into()),
            ("split_edges".into(), true.into()),
            (
                "async_copy".into(),
                (start.streams && self.profile.copies_asynchronously()).into(),
            ),
            ("shared_vectors".into(), true.into()),
        ];
        for (statement, fusion) in self
            .analysis
            .pipeline
            .program
            .statements
            .iter()
            .zip(&choices.fusion)
        {
            wishes.push((
                fuse_knob(statement),
                spell_fusion(statement, *fusion).into(),
            ));
        }
        for group in &self.analysis.groups {
            self.wish_for(group, start, &mut wishes);
        }
        self.catalogue().nearest(&wishes)
    }

    fn wish_for(&self, group: &TilingGroup, start: Start, wishes: &mut Vec<(String, Value)>) {
        let (rank, reduction) = (group.indices.len(), group.reduction.as_ref());
        let is_product = reduction.is_some_and(|reduction| reduction.shares_operands && rank > 1)
            && !start.is_modest;
        let by_terms = reduction.is_some_and(|reduction| reduction.runs_along_terms) && !is_product;
        for (axis, index) in group.indices.iter().enumerate() {
            let (tile, cells) = match (rank - 1 - axis, start.streams) {
                (0 | 1, true) if is_product => (128, 8),
                (0 | 1, false) if is_product => (64, 4),
                _ if by_terms => (1, 1),
                (0, _) if start.is_modest || reduction.is_some() => (32, 1),
                _ if start.is_modest || reduction.is_some() => (1, 1),
                (0, true) if rank == 2 => (512, 16 / group.value_bytes),
                (0, _) => (64, 16 / group.value_bytes),
                (_, true) if axis == 0 => (128, 1),
                (1, true) => (64, 4),
                (1, false) => (16, 2),
                _ => (
                    if start.depth > 1 { 16 } else { 1 },
                    if start.depth > 1 { 4 } else { 1 },
                ),
            };
            wishes.extend([
                (group.knob(Kind::Tile, index), tile.into()),
                (group.knob(Kind::Cells, index), cells.into()),
            ]);
        }
        if let Some(reduction) = reduction {
            let (tile, threads) = match () {
                () if is_product => (16, 1),
                () if start.is_modest => (4, 1),
                () if by_terms => (512, 128),
                () => (64, 8),
            };
            wishes.push((group.knob(Kind::Tile, &reduction.variable), tile.into()));
            wishes.push((
                group.knob(Kind::Threads, &reduction.variable),
                threads.into(),
            ));
            wishes.push((group.knob(Kind::Stage, ""), is_product.into()));
        }
    }

    fn descend(&self, start: Rated, movable: impl Fn(&str, Kind) -> bool) -> Rated {
        // A tile and its cells a thread together decide the threads, so they move in pairs.
        let are_paired = |kind, next| kind == Kind::Tile && next != Kind::Tile;
        self.catalogue()
            .descend(start, movable, are_paired, |config| self.rate(config))
    }

    fn rate(&self, config: Config) -> Option<Rated> {
        let schedule = Schedule::read(self, &config).ok()?;
        let seconds = schedule.estimate().ok()?.0;
        schedule.check_shallower_passes().ok()?;
        Some((seconds, config))
    }
}
