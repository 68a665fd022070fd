//! A stage graph with the counts that the cost model needs, made once for each set of fusion choices.

use std::collections::BTreeMap;

use spaces::program::{Element, Source, Type};

use super::cost::{Profile, Profiler};
use crate::Refusal;
use crate::analysis::values::{DataRanges, stored};
use crate::expr::{Span, cells};
use crate::graph::{Body, Choices, Graph, Pipeline, Stage};
use crate::transform::short_axes::Home;

pub struct FusionPlan {
    pub graph: Graph,
    /// What each buffer of integers may hold, as far as that is known.
    pub values: BTreeMap<Source, Span>,
    /// In the order of [`FusionPlan::bodies`].
    profiles: Vec<Profile>,
}

impl FusionPlan {
    pub fn new(pipeline: &Pipeline, choices: &Choices, homes: &[Home]) -> Result<Self, Refusal> {
        let mut graph = pipeline.arrange(choices)?;
        // The planes of an array share its slots.
        let mut slots = graph.storage.slots.as_mut_slice();
        for planes in homes.chunk_by(|a, b| a.array == b.array) {
            let own = slots
                .split_off_mut(..planes.len())
                .expect("each array has its slots");
            own.fill(own.iter().copied().fold(1, usize::max));
        }
        let mut profiler = Profiler {
            dag: graph.dag.clone(),
            ranges: data_ranges(&graph),
            graph: &graph,
            pipeline,
            homes,
        };
        let profiles = all_bodies(&graph)
            .map(|body| profiler.profile(body))
            .collect();
        Ok(Self {
            values: profiler.ranges.cells,
            graph,
            profiles,
        })
    }

    pub fn bodies_count(&self) -> usize {
        self.profiles.len()
    }

    pub fn bodies(&self) -> impl Iterator<Item = (&Body, &Profile)> {
        all_bodies(&self.graph).zip(&self.profiles)
    }

    /// `body` must be one of this graph's own.
    pub fn profile(&self, body: &Body) -> &Profile {
        let found = self.bodies().find(|(own, _)| std::ptr::eq(*own, body));
        found.expect("every body of the graph is profiled").1
    }

    /// The operations in one step if nothing is computed twice for the sake of tiles.
    pub fn work(&self) -> f64 {
        self.bodies()
            .map(|(body, profile)| cells(&body.computed) * profile.work.total().max(1.0))
            .sum()
    }
}

fn all_bodies(graph: &Graph) -> impl Iterator<Item = &Body> {
    graph
        .all_nests()
        .flat_map(|nest| &nest.stages)
        .flat_map(Stage::bodies)
}

/// Goes from the arrays' types through each temporary to the next.
fn data_ranges(graph: &Graph) -> DataRanges {
    let mut ranges = DataRanges::default();
    for body in all_bodies(graph) {
        for (source, _) in body.reads(&graph.dag) {
            let element = graph.buffers[source].element;
            if !element.is_float() {
                ranges.cells.entry(source).or_insert(stored(element));
            }
        }
        for output in &body.outputs {
            if let Source::Temporary(_) = output.target
                && graph.dag.ty(output.value) == Type::I32
            {
                let values = ranges
                    .of(&graph.dag, output.value)
                    .unwrap_or(stored(Element::I32));
                // A temporary has a body for each stage that reads it.
                let known = ranges.cells.entry(output.target).or_insert(values);
                *known = known.hull(values);
            }
        }
    }
    ranges
}
