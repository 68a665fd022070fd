//! The program in each layout that the `layout` knob offers.

use std::sync::Arc;

use spaces::Config;
use spaces::program::{Array, Program, Role};

use super::fusion_plan::FusionPlan;
use crate::Refusal;
use crate::analysis::{ProgramAnalysis, limit_repeated_work};
use crate::catalogue::read_fusion;
use crate::graph::{Choices, Fusion, Pipeline};
use crate::memo::Memo;
use crate::transform::short_axes::{Home, Origin, Relaid, merge_short_axes, split_into_planes};

pub const LAYOUT: &str = "layout";
/// The values of that knob.
pub const GIVEN: &str = "given";
const MERGED: &str = "merged";
pub const PLANES: &str = "planes";

/// This many operations take no time, however often they are repeated.
const NEGLIGIBLE_WORK: f64 = 2e7;
/// Fusion plans kept for reuse. A long pipeline has more than any memory could hold.
const FUSION_PLANS_KEPT: usize = 2000;

/// The user's program, or a rewrite of it that follows the same knobs.
pub struct Variant {
    pub layout: &'static str,
    pub analysis: ProgramAnalysis,
    pub origins: Vec<Origin>,
    pub homes: Vec<Home>,
    pub least_fused: Arc<FusionPlan>,
    fusion_plans: Memo<Choices, FusionPlan>,
}

impl Variant {
    /// Fails only for a program that can neither store nor inline one of its temporaries.
    pub fn given(program: &Program) -> Result<Self, Refusal> {
        Self::new(GIVEN, Relaid::unchanged(program), None)
    }

    /// The other layouts that the program can take.
    pub fn others(&self) -> Vec<Self> {
        let program = &self.analysis.pipeline.program;
        let rewrites = [
            (MERGED, merge_short_axes(program)),
            (PLANES, split_into_planes(program)),
        ];
        let variant = |(layout, relaid): (_, Option<_>)| {
            Self::new(layout, relaid?, Some(&self.analysis)).ok()
        };
        rewrites.into_iter().filter_map(variant).collect()
    }

    fn new(
        layout: &'static str,
        relaid: Relaid,
        given: Option<&ProgramAnalysis>,
    ) -> Result<Self, Refusal> {
        let Relaid {
            program,
            origins,
            homes,
        } = relaid;
        let mut analysis = ProgramAnalysis::new(Pipeline::new(&program));
        if let Some(given) = given {
            analysis.pipeline.is_strict |= given.pipeline.is_strict;
            name_groups_as_given(&mut analysis, given, &origins);
        }
        Ok(Self {
            least_fused: Arc::new(FusionPlan::new(
                &analysis.pipeline,
                &analysis.unfused,
                &homes,
            )?),
            fusion_plans: Memo::new(FUSION_PLANS_KEPT / origins.len().div_ceil(4).max(1)),
            layout,
            analysis,
            origins,
            homes,
        })
    }

    pub fn fusion_plan(&self, choices: &Choices) -> Result<Arc<FusionPlan>, Refusal> {
        let pipeline = &self.analysis.pipeline;
        self.fusion_plans.get(choices.clone(), || {
            let fusion_plan = FusionPlan::new(pipeline, choices, &self.homes)?;
            // Work at the largest of a range of sizes says nothing.
            if pipeline.measures.is_none() {
                limit_repeated_work(fusion_plan.work(), self.least_fused.work(), NEGLIGIBLE_WORK)?;
            }
            Ok(fusion_plan)
        })
    }

    /// Where a configuration of the `given` program places each statement.
    pub fn fusions(&self, given: &Program, config: &Config) -> Vec<Fusion> {
        let fusion = |(number, origin): (usize, &Origin)| match self.is_later_plane(number) {
            true => Fusion::Cell,
            false => read_fusion(config, &given.statements[origin.statement])
                .unwrap_or(self.analysis.unfused.fusion[number]),
        };
        self.origins.iter().enumerate().map(fusion).collect()
    }

    /// All the planes of an array are computed in the loop body of its first.
    pub fn is_later_plane(&self, statement: usize) -> bool {
        let array = self.analysis.pipeline.program.statements[statement].array;
        array
            .and_then(|array| self.homes[array].plane)
            .is_some_and(|plane| plane.index > 0)
    }

    pub fn can_time_block(&self) -> bool {
        let works = |fusion| {
            let choices = Choices {
                time_blocked: true,
                allows_epilogue: true,
                ..self.analysis.with_temporaries(fusion)
            };
            self.fusion_plan(&choices).is_ok()
        };
        self.analysis.pipeline.program.steps.is_some()
            && [Fusion::Cell, Fusion::Tile, Fusion::Apart]
                .into_iter()
                .any(works)
    }

    pub fn can_pad(&self) -> bool {
        let program = &self.analysis.pipeline.program;
        let has_rows =
            |array: &Array| matches!(array.role, Role::Field { .. }) && array.shape.len() > 1;
        program.dynamic.is_none() && program.arrays.iter().any(has_rows)
    }
}

/// Gives each tiling group the knobs of the user's statement that it is named after, less the lost index.
fn name_groups_as_given(
    analysis: &mut ProgramAnalysis,
    given: &ProgramAnalysis,
    origins: &[Origin],
) {
    let statements = &analysis.pipeline.program.statements;
    for (place, group) in analysis.groups.iter_mut().enumerate() {
        let members =
            (0..statements.len()).filter(|number| analysis.membership[*number] == Some(place));
        let first = members.min_by_key(|number| statements[*number].array.is_none());
        let Origin { statement, dropped } = origins[first.expect("a group has a statement")];
        if let Some(own) = given.membership[statement].map(|own| &given.groups[own]) {
            (group.label, group.indices) = (own.label.clone(), own.indices.clone());
            dropped.map(|index| group.indices.remove(index));
        }
    }
}
