//! When the tasks of a pass start and end, given that they wait for one another's streams.

use serde::{Deserialize, Serialize};

use super::tiling::Pace;
use super::{Mover, Pass, Task, Unit};
use crate::targets::hls::Target;
use crate::targets::hls::fusion_plan::FusionPlan;
use crate::targets::hls::model::{Activity, MEMORY_LATENCY};
use crate::targets::hls::stage::Form;

/// The tasks of one pass, producers first.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Timeline(Vec<Timed>);

/// A task's cycles, as the model has them when no stream holds it up.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
struct Timed {
    die: usize,
    /// What it loads before it needs another task.
    preload: f64,
    working: f64,
    /// What is left to do when its last operand has come.
    tail: f64,
    waits: Vec<Wait>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
struct Wait {
    task: usize,
    /// For so many cycles of that task's work, or else for all of it.
    lead: Option<f64>,
}

impl Timeline {
    /// Of a single task.
    pub fn lone(cycles: f64) -> Self {
        Self(vec![Timed {
            working: cycles,
            ..Timed::default()
        }])
    }

    /// When the last task ends, if those on each die take `factor` times as long as the model says.
    pub fn stretched(&self, factor: impl Fn(usize) -> f64) -> f64 {
        let mut times: Vec<(f64, f64)> = Vec::new();
        for task in &self.0 {
            let own = factor(task.die);
            let (mut start, mut end) = (own * task.preload, 0.0f64);
            for wait in task.waits.iter().filter(|_| own > 0.0) {
                let (started, ended) = times[wait.task];
                let pace = factor(self.0[wait.task].die);
                start = start.max(wait.lead.map_or(ended, |lead| started + pace * lead));
                end = end.max(ended + own * task.tail);
            }
            times.push((start, end.max(start + own * task.working)));
        }
        times.into_iter().map(|times| times.1).fold(0.0, f64::max)
    }

    /// One die's cycles as its synthesis sees them, with the other dies taking no time.
    pub fn alone(&self, die: usize) -> f64 {
        self.stretched(|own| f64::from(own == die))
    }
}

impl Pass {
    /// `pace` gives the cycles that device memory takes for each of a mover's words.
    pub fn timeline(
        &self,
        fusion_plan: &FusionPlan,
        target: &Target,
        pace: impl Fn(&Mover) -> f64,
    ) -> Timeline {
        let mut tasks = Vec::<Timed>::new();
        for (number, unit) in self.units.iter().enumerate() {
            let givers = unit.inputs.iter().map(|fifo| self.fifos[*fifo].from);
            let givers = givers.enumerate().filter(|(_, giver)| *giver != number);
            let timed = match (&unit.task, &fusion_plan.stages[unit.stage].form) {
                (Task::Tiled(task), Form::Tiled(tiled)) => {
                    let tiling = &task.tiling;
                    let stages = tiling.stages(0, tiled, target, &unit.pace(&pace));
                    let working: f64 = stages[1..].iter().map(Activity::cycles).sum();
                    let first = tiling.loops.first();
                    let panels = first.map_or(1, |first| tiling.cuts[*first].trips);
                    let wait = |(operand, task): (usize, usize)| Wait {
                        task,
                        lead: (tiling.buffers[operand].level > 0).then(|| tasks[task].tail),
                    };
                    Timed {
                        preload: stages[0].cycles(),
                        working,
                        tail: working / panels as f64,
                        waits: givers.map(wait).collect(),
                        ..Timed::default()
                    }
                }
                (Task::Window(own), _) => {
                    let wait = |(_, task): (usize, usize)| Wait {
                        task,
                        lead: match &self.units[task].task {
                            Task::Window(giver) => Some((own.start - giver.start) as f64),
                            _ => unreachable!("a pass has stages of one form"),
                        },
                    };
                    Timed {
                        working: ((own.lead + own.grid.words()) * own.interval) as f64,
                        waits: givers.map(wait).collect(),
                        ..Timed::default()
                    }
                }
                _ => Timed {
                    working: self.cycles - 2.0 * MEMORY_LATENCY,
                    ..Timed::default()
                },
            };
            tasks.push(Timed {
                die: unit.die,
                ..timed
            });
        }
        Timeline(tasks)
    }
}

impl Unit {
    fn pace(&self, pace: impl Fn(&Mover) -> f64) -> Pace {
        let load = |fifo: &usize| {
            let load = self.loads.iter().find(|load| load.fifo == *fifo);
            load.map_or(1.0, &pace)
        };
        Pace {
            loads: self.inputs.iter().map(load).collect(),
            stores: self.stores.iter().map(&pace).fold(1.0, f64::max),
        }
    }
}
