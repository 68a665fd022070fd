//! The nests of one choice of fusions and depth.

use std::sync::Arc;

use spaces::program::Source;

use super::memory::Memories;
use super::nest::{Nest, NestContext};
use super::tasks::{Kind, Tasks};
use crate::Refusal;
use crate::graph::{Fusion, Pipeline};

/// More stages in a tile than this could not all keep their code near the core, and build slowly.
const MOST_STAGES: usize = 96;
/// The same for the operations in them.
const MOST_OPERATIONS: usize = 8000;

/// When a nest runs.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Turn {
    /// Once, before the first step.
    Prologue,
    /// For as many steps at a time as the configuration asks, while that many are left.
    Deep,
    /// For each other step, or once in a program without steps.
    Single,
}

pub struct FusionPlan {
    pub tasks: Arc<Tasks>,
    pub memories: Memories,
    pub depth: usize,
    pub nests: Vec<(Turn, Nest)>,
}

impl FusionPlan {
    /// `fusions` has one for each statement.
    pub fn new(
        pipeline: &Pipeline,
        tasks: Arc<Tasks>,
        fusions: &[Fusion],
        depth: usize,
    ) -> Result<Self, Refusal> {
        let is_local = |task: &super::tasks::Task| match (&task.kind, task.body.outputs[0].target) {
            (Kind::Terms { .. }, _) => true,
            (_, Source::Temporary(number)) => {
                fusions.get(number) == Some(&Fusion::Tile) || depth > 1 && !task.is_invariant
            }
            _ => false,
        };
        let is_local: Vec<bool> = tasks.list.iter().map(is_local).collect();
        let memories = Memories::new(pipeline, &tasks, &is_local, depth);
        let setting = NestContext {
            pipeline,
            tasks: &tasks,
            memories: &memories,
            is_local: &is_local,
        };
        let mut nests = Vec::new();
        for roots in groups(&setting, fusions, depth) {
            let is_invariant = tasks.list[roots[0]].is_invariant;
            if depth > 1 && !is_invariant {
                nests.push((Turn::Deep, deep_nest(&setting, &roots, depth)?));
            }
            let turn = if is_invariant {
                Turn::Prologue
            } else {
                Turn::Single
            };
            nests.push((turn, Nest::new(&setting, &roots, 1)?));
        }
        Ok(Self {
            tasks,
            memories,
            depth,
            nests,
        })
    }

    /// How often a nest runs in so many steps.
    pub fn launches(&self, turn: Turn, steps: u64) -> u64 {
        match (turn, self.depth as u64) {
            (Turn::Prologue, _) => 1,
            (Turn::Single, 1) => steps,
            (Turn::Single, depth) => steps % depth,
            (Turn::Deep, depth) => steps / depth,
        }
    }
}

/// The tasks that each nest stores.
fn groups(setting: &NestContext, fusions: &[Fusion], depth: usize) -> Vec<Vec<usize>> {
    let list = &setting.tasks.list;
    let mut groups: Vec<Vec<usize>> = Vec::new();
    for (place, task) in list.iter().enumerate() {
        if setting.is_local[place] || !matches!(task.kind, Kind::Whole { .. }) {
            continue;
        }
        let joins =
            setting.is_array(place) && (depth > 1 || fusions[task.body.statement] == Fusion::Tile);
        let last_array = groups
            .iter()
            .rposition(|group| group.iter().any(|root| setting.is_array(*root)));
        let joined = groups.drain(last_array.filter(|_| joins).unwrap_or(groups.len())..);
        let group = joined.flatten().chain([place]).collect();
        groups.push(group);
    }
    groups
}

fn deep_nest(setting: &NestContext, roots: &[usize], depth: usize) -> Result<Nest, Refusal> {
    let too_long = || {
        Err(refusal!(
            "{depth} steps in one tile make too much code; lower `time_depth`"
        ))
    };
    if depth > MOST_STAGES {
        return too_long();
    }
    let nest = Nest::new(setting, roots, depth)?;
    let operations = nest
        .stages
        .iter()
        .map(|stage| setting.tasks.list[stage.task].operations);
    match nest.stages.len() > MOST_STAGES || operations.sum::<usize>() > MOST_OPERATIONS {
        true => too_long(),
        false => Ok(nest),
    }
}
