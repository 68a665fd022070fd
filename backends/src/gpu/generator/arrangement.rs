//! A stage graph, with what its kernels need to know that no tile size changes.

use std::collections::HashMap;
use std::hash::Hash;
use std::sync::{Arc, Mutex, PoisonError};

use super::chain::{Chain, Form};
use super::sketch::Sketch;
use crate::graph::{Choices, Graph, Nest, Pipeline};
use crate::ir::cells;

/// Results of a costly function, kept for reuse while there are few.
pub struct Memo<K, V>(Mutex<HashMap<K, Result<Arc<V>, String>>>);

impl<K: Eq + Hash, V> Memo<K, V> {
    pub fn new() -> Self {
        Self(Mutex::default())
    }

    pub fn get(
        &self,
        key: K,
        most: usize,
        make: impl FnOnce() -> Result<V, String>,
    ) -> Result<Arc<V>, String> {
        let kept = || self.0.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some(known) = kept().get(&key) {
            return known.clone();
        }
        let (made, mut kept) = (make().map(Arc::new), kept());
        if kept.len() >= most {
            kept.clear();
        }
        kept.insert(key, made.clone());
        made
    }
}

pub struct Arrangement {
    pub graph: Graph,
    /// For each nest, the prologue's first: a sketch of each stage.
    pub sketches: Vec<Vec<Sketch>>,
    chains: Memo<(usize, Form), Chain>,
}

impl Arrangement {
    pub fn new(pipeline: &Pipeline, choices: &Choices) -> Result<Self, String> {
        let mut graph = pipeline.arrange(choices)?;
        let mut dag = graph.dag.clone();
        let sketch = |nest: &Nest| {
            nest.stages
                .iter()
                .map(|stage| Sketch::new(pipeline, &graph, &mut dag, stage))
                .collect()
        };
        let sketches = graph.all_nests().map(sketch).collect();
        graph.dag = dag;
        Ok(Self {
            graph,
            sketches,
            chains: Memo::new(),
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
    ) -> Result<Arc<Chain>, String> {
        self.chains.get((nest, form), 256, || {
            Chain::new(pipeline, &self.graph, self.nest(nest), form)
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
            .sketches
            .iter()
            .flatten()
            .flat_map(|sketch| &sketch.bodies);
        bodies
            .zip(summaries)
            .map(|(body, summary)| cells(&body.computed) * summary.work.total().max(1.0))
            .sum()
    }
}
