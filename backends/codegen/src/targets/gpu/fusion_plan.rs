//! A stage graph, with what its kernels need to know that no tile size changes.

use std::sync::Arc;

use super::stage_analysis::StageAnalysis;
use super::unrolled::{Form, UnrolledGraph};
use crate::Refusal;
use crate::expr::cells;
use crate::graph::{Choices, Graph, Nest, Pipeline};
use crate::memo::Memo;

pub struct FusionPlan {
    pub graph: Graph,
    /// For each nest, the prologue's first: an analysis of each stage.
    pub stage_analyses: Vec<Vec<StageAnalysis>>,
    unrolled_graphs: Memo<(usize, Form), UnrolledGraph>,
}

impl FusionPlan {
    pub fn new(pipeline: &Pipeline, choices: &Choices) -> Result<Self, Refusal> {
        let mut graph = pipeline.arrange(choices)?;
        let mut dag = graph.dag.clone();
        let stage_analysis = |nest: &Nest| {
            nest.stages
                .iter()
                .map(|stage| StageAnalysis::new(pipeline, &graph, &mut dag, stage))
                .collect()
        };
        let stage_analyses = graph.all_nests().map(stage_analysis).collect();
        graph.dag = dag;
        Ok(Self {
            graph,
            stage_analyses,
            unrolled_graphs: Memo::new(256),
        })
    }

    /// Nests are numbered with the prologue's first.
    pub fn nest(&self, number: usize) -> &Nest {
        self.graph
            .all_nests()
            .nth(number)
            .expect("each has its sketches")
    }

    pub fn chain(
        &self,
        pipeline: &Pipeline,
        nest: usize,
        form: Form,
    ) -> Result<Arc<UnrolledGraph>, Refusal> {
        self.unrolled_graphs.get((nest, form), || {
            UnrolledGraph::new(pipeline, &self.graph, self.nest(nest), form)
        })
    }

    /// The operations in one step if nothing is computed twice for the sake of tiles.
    pub fn work(&self) -> f64 {
        let bodies = self
            .graph
            .all_nests()
            .flat_map(|nest| &nest.stages)
            .flat_map(|stage| stage.bodies());
        let summaries = self
            .stage_analyses
            .iter()
            .flatten()
            .flat_map(|stage_analysis| &stage_analysis.bodies);
        bodies
            .zip(summaries)
            .map(|(body, summary)| cells(&body.computed) * summary.work.total().max(1.0))
            .sum()
    }
}
