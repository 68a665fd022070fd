//! Finding first guesses: where to start, and how to follow a cost model from there.

use spaces::program::Statement;
use spaces::{Config, Knob, Value};

use super::{Catalogue, Kind, fuse_knob, spell_fusion};
use crate::analysis::ProgramAnalysis;
use crate::graph::{Choices, Fusion};

const DESCENT_ROUNDS: usize = 3;

/// A valid configuration, after a model's time for it.
pub type Rated = (f64, Config);

impl Catalogue {
    /// The usual ways of placing the temporaries, each with the ways of joining arrays that are offered.
    pub(crate) fn fusion_presets(&self, analysis: &ProgramAnalysis) -> Vec<Choices> {
        self.fusion_presets_of(analysis, |number| {
            &analysis.pipeline.program.statements[number]
        })
    }

    /// The same for a rewritten program, whose statements follow the knobs of the `user`'s.
    pub(crate) fn fusion_presets_of<'a>(
        &self,
        analysis: &ProgramAnalysis,
        user: impl Fn(usize) -> &'a Statement,
    ) -> Vec<Choices> {
        let mut presets = Vec::new();
        let temporaries = [
            analysis.with_temporaries(Fusion::Cell),
            analysis.by_reuse(Fusion::Tile),
            analysis.by_reuse(Fusion::Apart),
            analysis.unfused.clone(),
        ];
        for temporaries in temporaries {
            for arrays in [Fusion::Cell, Fusion::Tile, Fusion::Apart] {
                let mut choices = temporaries.clone();
                for (number, statement) in
                    (0..choices.fusion.len()).map(|number| (number, user(number)))
                {
                    let (name, value) =
                        (fuse_knob(statement), spell_fusion(statement, arrays).into());
                    let is_offered =
                        |knob: &Knob| knob.name == name && knob.values.contains(&value);
                    if statement.array.is_some() && self.knobs.iter().any(is_offered) {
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

    /// Each knob at its `value`, but for those fusions of `choices` that are offered.
    pub(crate) fn fused_as(
        &self,
        analysis: &ProgramAnalysis,
        choices: &Choices,
        value: impl Fn(&Knob) -> Value,
    ) -> Config {
        let statements = analysis.pipeline.program.statements.iter();
        let fusions: Config = statements
            .zip(&choices.fusion)
            .map(|(statement, fusion)| {
                (
                    fuse_knob(statement),
                    spell_fusion(statement, *fusion).into(),
                )
            })
            .collect();
        let setting = |knob: &Knob| {
            let fusion = fusions
                .get(&knob.name)
                .filter(|word| knob.values.contains(word));
            (
                knob.name.clone(),
                fusion.cloned().unwrap_or_else(|| value(knob)),
            )
        };
        self.knobs.iter().map(setting).collect()
    }

    /// Each knob at the default value nearest to its wish, or else at its first.
    pub(crate) fn nearest(&self, wishes: &[(String, Value)]) -> Config {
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
        self.knobs
            .iter()
            .map(|knob| (knob.name.clone(), value(knob)))
            .collect()
    }

    /// Moves one knob at a time, or one and the next if they `are_paired`, to what `rate` likes best.
    pub(crate) fn descend(
        &self,
        mut best: Rated,
        movable: impl Fn(&str, Kind) -> bool,
        are_paired: impl Fn(Kind, Kind) -> bool,
        rate: impl Fn(Config) -> Option<Rated>,
    ) -> Rated {
        let each = |config: &Config, knob: &Knob| -> Vec<Config> {
            knob.values
                .iter()
                .map(|value| config.with(&knob.name, value.clone()))
                .collect()
        };
        for _ in 0..DESCENT_ROUNDS {
            let before = best.0;
            for (place, knob) in self
                .knobs
                .iter()
                .enumerate()
                .filter(|(_, knob)| movable(&knob.name, self.kind(&knob.name)))
            {
                let mut moves = each(&best.1, knob);
                if let Some(next) = self
                    .knobs
                    .get(place + 1)
                    .filter(|next| are_paired(self.kind(&knob.name), self.kind(&next.name)))
                {
                    moves = moves
                        .iter()
                        .flat_map(|changed| each(changed, next))
                        .collect();
                }
                for changed in moves {
                    best = rate(changed)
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
}
