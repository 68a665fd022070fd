//! One way of fusing a program: its stages, and the passes over device memory that they fall into.

use std::ops::Range;

use spaces::program::{Role, Source};

use super::stage::{Context, Form, Stage};
use super::tiled::{Subscript, Tiled};
use super::window::{Rules, Window};
use crate::Refusal;
use crate::graph::{Choices, Fusion, Pipeline};
use crate::targets::hls::Target;

/// What decides a fusion plan.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Fusing {
    /// For each statement. [`Fusion::Tile`] is a stream to or from another task.
    pub fusion: Vec<Fusion>,
    /// Whether several steps follow one another on chip.
    pub is_chained: bool,
    /// Whether every stage is to be plain loops.
    pub is_plain: bool,
}

#[derive(Clone, Debug)]
pub struct FusionPlan {
    pub context: Context,
    /// In the order they run.
    pub stages: Vec<Stage>,
    pub passes: Vec<Group>,
}

/// Stages that run at once, joined by streams.
#[derive(Clone, Debug)]
pub struct Group {
    pub stages: Range<usize>,
    /// Whether it runs only before the first step.
    pub is_once: bool,
}

impl FusionPlan {
    pub fn new(pipeline: &Pipeline, target: &Target, fusing: &Fusing) -> Result<Self, Refusal> {
        let tasks = |fusion: &Fusion| {
            if *fusion == Fusion::Cell {
                Fusion::Cell
            } else {
                Fusion::Apart
            }
        };
        let graph = pipeline.arrange(&Choices {
            fusion: fusing.fusion.iter().map(tasks).collect(),
            parts: vec![1; fusing.fusion.len()],
            hoist: false,
            time_blocked: false,
            allows_epilogue: false,
        })?;
        let invariants = graph.prologue.len();
        let bodies: Vec<_> = graph
            .all_nests()
            .flat_map(|nest| &nest.stages)
            .map(|stage| stage.body.clone())
            .collect();
        let mut context = Context {
            program: pipeline.program.clone(),
            graph,
            steps: pipeline.steps,
        };
        let rules = Rules {
            target,
            reassociate: !pipeline.is_strict,
            is_chained: fusing.is_chained,
        };
        let mut stages = Vec::new();
        for (number, body) in bodies.iter().enumerate() {
            let mut stage = context.stage(body, number < invariants, target.megahertz);
            if !fusing.is_plain {
                let form = Window::of(&mut context, &stage, rules).map(Form::Window);
                let form =
                    form.or_else(|| Tiled::of(&mut context, &stage, target).map(Form::Tiled));
                stage.form = form.unwrap_or(stage.form);
            }
            stages.push(stage);
        }
        let mut fusion_plan = Self {
            context,
            stages,
            passes: Vec::new(),
        };
        let once = fusion_plan.put_once_first(fusing);
        fusion_plan.group(0..once, fusing, true)?;
        fusion_plan.group(once..fusion_plan.stages.len(), fusing, false)?;
        Ok(fusion_plan)
    }

    /// Copies that a transformation added are no statement's, and are stored.
    fn fusion(&self, stage: usize, fusing: &Fusing) -> Fusion {
        let stage = &self.stages[stage];
        match stage.outputs[0].target {
            Source::Temporary(number) => {
                fusing.fusion.get(number).copied().unwrap_or(Fusion::Apart)
            }
            _ if fusing.is_chained => Fusion::Tile,
            _ => fusing.fusion[stage.statement],
        }
    }

    fn is_temporary(&self, stage: usize) -> bool {
        matches!(self.stages[stage].outputs[0].target, Source::Temporary(_))
    }

    /// Moves the stored temporaries that no step changes, and all that they need, to the front. Counts them.
    fn put_once_first(&mut self, fusing: &Fusing) -> usize {
        let mut is_once = vec![false; self.stages.len()];
        for (number, stage) in self.stages.iter().enumerate().rev() {
            let mut readers = self.stages.iter().zip(&is_once);
            let is_needed = readers
                .any(|(reader, once)| *once && reader.sources.contains(&stage.outputs[0].target));
            is_once[number] =
                stage.is_invariant && (is_needed || self.fusion(number, fusing) == Fusion::Apart);
        }
        let mut marked: Vec<_> = is_once
            .iter()
            .zip(std::mem::take(&mut self.stages))
            .collect();
        marked.sort_by_key(|(once, _)| !**once);
        self.stages = marked.into_iter().map(|(_, stage)| stage).collect();
        is_once.iter().filter(|once| **once).count()
    }

    /// A stage joins the pass before it if its knobs ask for that and streams can carry what it reads.
    fn group(
        &mut self,
        stages: Range<usize>,
        fusing: &Fusing,
        is_once: bool,
    ) -> Result<(), Refusal> {
        let is_streamed =
            |stage| self.is_temporary(stage) && self.fusion(stage, fusing) == Fusion::Tile;
        let is_chain = fusing.is_chained && !is_once;
        let mut groups = Vec::<Group>::new();
        for number in stages.clone() {
            // Streamed temporaries go with the stage that follows them.
            let last = (number..stages.end)
                .find(|stage| !is_streamed(*stage))
                .unwrap_or(number);
            let joins = |group: &&mut Group| {
                let wishes = is_chain
                    || is_streamed(number - 1)
                    || !self.is_temporary(last) && self.fusion(last, fusing) == Fusion::Tile;
                wishes && self.can_join(group.stages.clone(), number, fusing)
            };
            match groups.last_mut().filter(joins) {
                Some(group) => group.stages.end += 1,
                None => groups.push(Group {
                    stages: number..number + 1,
                    is_once,
                }),
            }
        }
        if is_chain {
            let odd = groups.get(1).map(|group| group.stages.start);
            let odd = stages
                .clone()
                .find(|stage| !self.can_repeat(*stage))
                .or(odd);
            if let Some(odd) = odd {
                return Err(refusal!(
                    "`time_depth` above 1 needs the whole step in one pass of sliding windows, and `{}` cannot join it: \
                     it reads far from its cell, or reads a temporary that is stored at every step",
                    self.stages[odd].name
                ));
            }
        }
        self.passes.extend(groups);
        Ok(())
    }

    /// Whether the step before can feed it through streams.
    fn can_repeat(&self, stage: usize) -> bool {
        let stage = &self.stages[stage];
        let Form::Window(window) = &stage.form else {
            return false;
        };
        let is_field = |source| matches!(self.context.role(source), Some(Role::Field { .. }));
        window
            .inputs
            .iter()
            .all(|input| !is_field(input.source) || input.is_in_order(stage.rank()))
    }

    fn can_join(&self, earlier: Range<usize>, stage: usize, fusing: &Fusing) -> bool {
        let (first, own) = (&self.stages[earlier.start], &self.stages[stage]);
        let can_stream = |source: Source, is_in_order: bool| {
            self.producer(earlier.clone(), source)
                .is_none_or(|producer| {
                    is_in_order
                        && !(self.is_temporary(producer)
                            && self.fusion(producer, fusing) == Fusion::Apart)
                })
        };
        match (&first.form, &own.form) {
            (Form::Window(_), Form::Window(window)) => {
                first.rank() == own.rank()
                    && window
                        .inputs
                        .iter()
                        .all(|input| can_stream(input.source, input.is_in_order(own.rank())))
            }
            (Form::Tiled(_), Form::Tiled(tiled)) => tiled.operands.iter().all(|operand| {
                let is_fixed = operand
                    .subscripts
                    .iter()
                    .any(|subscript| matches!(subscript, Subscript::Fixed(_)));
                can_stream(
                    operand.source,
                    !operand.rules.iter().any(Option::is_some) && !is_fixed,
                )
            }),
            _ => false,
        }
    }

    /// Which of some stages writes `source`.
    pub fn producer(&self, mut stages: Range<usize>, source: Source) -> Option<usize> {
        stages.find(|stage| self.stages[*stage].output(source).is_some())
    }

    /// Whether a result of a pass has to reach device memory.
    pub fn outlives(&self, pass: &Group, target: Source) -> bool {
        let mut later = self.stages[pass.stages.end..].iter();
        self.context.role(target).is_some() || later.any(|stage| stage.sources.contains(&target))
    }
}
