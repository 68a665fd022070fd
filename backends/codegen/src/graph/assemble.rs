//! Turns fusion choices into a graph, or says why they are not legal.

use std::collections::{BTreeMap, BTreeSet};

use spaces::program::{Role, Source};

use super::storage::overwritten_too_early;
use crate::Refusal;
use crate::analysis::SymbolicBounds;
use crate::analysis::dependences::{accesses, skews};
use crate::expr::{Id, Var, cells, hull};
use crate::graph::{
    Body, Choices, Formula, Fusion, Graph, Nest, Output, Pipeline, Stage, Storage, newest,
};
use crate::transform::{hoist_invariants, inline, snapshot, split_reductions};

/// A temporary with more cells than this many times the largest array's is never stored whole.
const LARGEST_STORED: f64 = 64.0;
/// The arrays that the name of a shared loop body lists.
const MOST_NAMED: usize = 4;

impl Pipeline {
    /// Arranges the program. The error says, in the user's terms, which choice is illegal.
    pub fn arrange(&self, choices: &Choices) -> Result<Graph, Refusal> {
        let mut pipeline = self.clone();
        split_reductions(&mut pipeline, &choices.parts);
        inline(&mut pipeline, |number| {
            choices.fusion.get(number) == Some(&Fusion::Cell)
        })?;
        // After inlining, which brings more of a formula into view.
        if choices.hoist {
            hoist_invariants(&mut pipeline);
        }
        let mut assembly = Assembly { pipeline, choices };
        loop {
            assembly.pipeline.find_domains();
            let (prologue, step) = assembly.stages()?;
            match overwritten_too_early(&assembly.pipeline, &stages_of(&step)) {
                Some(array) => snapshot(&mut assembly.pipeline, array),
                None => return assembly.finish(prologue, step),
            }
        }
    }

    /// Whether a temporary is read over a small enough box to be kept in memory.
    pub fn can_store(&self, formula: &Formula) -> bool {
        let largest = self
            .program
            .arrays
            .iter()
            .map(|array| array.shape.iter().product::<usize>())
            .max();
        let limit = (LARGEST_STORED * largest.unwrap_or(1) as f64).max(1e7);
        let tuned = |symbolic: &SymbolicBounds| {
            symbolic.tuned.iter().map(|length| *length as f64).product()
        };
        formula
            .symbolic
            .as_ref()
            .map_or_else(|| cells(&formula.domain), tuned)
            <= limit
            && formula.domain.iter().all(|span| span.magnitude() < 1 << 30)
    }
}

struct Assembly<'a> {
    pipeline: Pipeline,
    choices: &'a Choices,
}

/// A stage of the step.
#[derive(Clone)]
struct StepStage {
    stage: Stage,
    /// Its body before it was fitted to the cells that it computes, which a later array may join.
    unfitted: Body,
    /// Whether it shares its tiles with the last array's stage before it.
    joins: bool,
}

impl Assembly<'_> {
    fn fusion(&self, target: Source) -> Fusion {
        let statements = &self.pipeline.program.statements;
        let statement = match target {
            Source::Array { array, .. } => statements
                .iter()
                .position(|statement| statement.array == Some(array)),
            Source::Temporary(number) => Some(number),
            Source::Table(_) => None,
        };
        // Temporaries that a transformation added lie beyond the statements, and are stored.
        statement
            .and_then(|number| self.choices.fusion.get(number))
            .copied()
            .unwrap_or(Fusion::Apart)
    }

    /// The stages that run before the first step, and those of a step.
    fn stages(&mut self) -> Result<(Vec<Stage>, Vec<StepStage>), Refusal> {
        let varying = self.pipeline.varying();
        let stepped = self.pipeline.program.steps.is_some();
        let (mut prologue, mut step) = (Vec::new(), Vec::<StepStage>::new());
        let mut per_tile: BTreeMap<usize, Formula> = BTreeMap::new();
        for formula in self.pipeline.formulas.clone() {
            let fusion = self.fusion(formula.target);
            if let Source::Temporary(number) = formula.target {
                if formula.computed.is_none() {
                    continue;
                }
                if !self.pipeline.can_store(&formula) {
                    return Err(refusal!(
                        "`{}` is read over too large a box to be kept in memory",
                        formula.name
                    ));
                }
                if fusion == Fusion::Tile {
                    per_tile.insert(number, formula);
                    continue;
                }
            }
            let mut body = self.pipeline.body(&formula);
            let is_array = matches!(formula.target, Source::Array { .. });
            let mut joins = is_array && fusion == Fusion::Tile;
            if is_array && fusion == Fusion::Cell {
                (body, joins) = self.share_a_body(&mut step, body)?;
            }
            let stage = self.pipeline.stage(body.clone(), &per_tile)?;
            if stepped && !is_array && !varying.contains(&formula.target) {
                prologue.push(stage);
            } else {
                step.push(StepStage {
                    stage,
                    unfitted: body,
                    joins,
                });
            }
        }
        Ok((prologue, step))
    }

    /// Takes the last array's stage out of `step`, and joins its body with `later`.
    fn share_a_body(
        &mut self,
        step: &mut Vec<StepStage>,
        later: Body,
    ) -> Result<(Body, bool), Refusal> {
        let refuse = |reason: &str| {
            Err(refusal!(
                "`{}` cannot share a loop body with the array before it: {reason}",
                later.name
            ))
        };
        let Some(place) = step
            .iter()
            .rposition(|step_stage| is_array_stage(&step_stage.stage))
        else {
            return refuse("there is none");
        };
        let StepStage {
            unfitted: mut body,
            joins,
            ..
        } = step.remove(place);
        let corners = |body: &Body| body.symbolic.clone().map(|symbolic| symbolic.domain);
        if body.domain != later.domain
            || corners(&body) != corners(&later)
            || body
                .outputs
                .iter()
                .chain(&later.outputs)
                .any(|output| self.is_recording(output.target))
        {
            return refuse("their shapes differ");
        }
        let between = step[place..]
            .iter()
            .flat_map(|step_stage| step_stage.stage.bodies());
        let is_new = |source: Source| body.outputs.iter().any(|output| output.target == source);
        if between
            .flat_map(|body| body.reads(&self.pipeline.dag))
            .any(|read| is_new(read.0))
        {
            return refuse("a stored temporary needs all of that array first");
        }
        for output in later.outputs.clone() {
            let value = self.forward(&body, output.value);
            body.outputs.push(Output { value, ..output });
        }
        Ok((
            Body {
                name: joined_name(&body, &later),
                computed: hull(&body.computed, &later.computed),
                symbolic: SymbolicBounds::hull(
                    &mut self.pipeline.dag,
                    body.symbolic.as_ref(),
                    later.symbolic.as_ref(),
                ),
                ..body
            },
            joins,
        ))
    }

    /// Takes what `body` has just computed for this cell from registers.
    fn forward(&mut self, body: &Body, value: Id) -> Id {
        let dag = &mut self.pipeline.dag;
        let results = body.results(dag);
        dag.replace_reads(&[value], |_, _, source, at| {
            let found = body
                .outputs
                .iter()
                .position(|output| output.target == source && output.at == at);
            found.map(|output| results[output])
        })[0]
    }

    fn finish(mut self, prologue: Vec<Stage>, step: Vec<StepStage>) -> Result<Graph, Refusal> {
        let retry = self.choices.allows_epilogue.then(|| step.clone());
        let (mut storage, nests, epilogue) = self.nests(step, Vec::new()).or_else(|refusal| {
            let (repeated, last) = retry
                .and_then(|step| self.part_off_the_last_step(step))
                .ok_or(refusal)?;
            self.nests(repeated, last)
        })?;
        let prologue = prologue
            .into_iter()
            .map(|stage| self.nest(&storage, vec![stage], false))
            .collect::<Result<Vec<_>, _>>()?;
        let Pipeline {
            buffers,
            dag,
            formulas,
            counters,
            ..
        } = self.pipeline;
        let buffers = buffers.with_temporaries(&dag, &formulas);
        storage.place_temporaries(&buffers, &prologue, nests.iter().chain(&epilogue));
        Ok(Graph {
            dag,
            counters,
            prologue,
            nests,
            epilogue,
            storage,
            buffers,
        })
    }

    /// The stages that every step needs, and those whose results matter only after the last.
    fn part_off_the_last_step(&self, step: Vec<StepStage>) -> Option<(Vec<StepStage>, Vec<Stage>)> {
        let read = self.read_by(&stages_of(&step));
        let (mut repeated, mut last) = (Vec::<StepStage>::new(), Vec::new());
        for step_stage in step.into_iter().rev() {
            let stage = &step_stage.stage;
            let is_last = match is_array_stage(stage) {
                true => self.is_never_read(stage, &read),
                false => !self
                    .reads_of(repeated.iter().map(|later| &later.stage))
                    .any(|source| source == stage.body.outputs[0].target),
            };
            match is_last {
                true => last.insert(0, step_stage.stage),
                false => repeated.insert(0, step_stage),
            }
        }
        let reordered = [stages_of(&repeated), last.clone()].concat();
        let is_possible =
            !repeated.is_empty() && overwritten_too_early(&self.pipeline, &reordered).is_none();
        is_possible.then_some((repeated, last))
    }

    /// The nests of a step and those of the epilogue, with the copies of fields that they need.
    fn nests(
        &mut self,
        step: Vec<StepStage>,
        last: Vec<Stage>,
    ) -> Result<(Storage, Vec<Nest>, Vec<Nest>), Refusal> {
        let stages = [stages_of(&step), last.clone()].concat();
        let storage = Storage::for_fields(&self.pipeline, &stages);
        let (repeats, read) = (self.choices.time_blocked, self.read_by(&stages));
        let mut groups: Vec<Vec<Stage>> = Vec::new();
        for StepStage {
            mut stage, joins, ..
        } in step
        {
            stage.last_step_only = self.is_never_read(&stage, &read);
            let previous_array = groups
                .iter()
                .rposition(|group| group.iter().any(is_array_stage));
            let first = if repeats {
                Some(0)
            } else {
                previous_array.filter(|_| joins)
            };
            let mut group: Vec<Stage> = groups
                .drain(first.unwrap_or(groups.len())..)
                .flatten()
                .collect();
            group.push(stage);
            groups.push(group);
        }
        let nests = groups
            .into_iter()
            .map(|group| self.nest(&storage, group, repeats))
            .collect::<Result<_, _>>()?;
        let epilogue = last
            .into_iter()
            .map(|stage| self.nest(&storage, vec![stage], false))
            .collect::<Result<_, _>>()?;
        Ok((storage, nests, epilogue))
    }

    fn nest(
        &mut self,
        storage: &Storage,
        stages: Vec<Stage>,
        repeats: bool,
    ) -> Result<Nest, Refusal> {
        let (first, rest) = stages.split_first().expect("a nest starts with a stage");
        let names = || {
            stages
                .iter()
                .map(|stage| format!("`{}`", stage.body.name))
                .collect::<Vec<_>>()
                .join(", ")
        };
        let alike =
            |stage: &Stage| stage.body.rank() == first.body.rank() && !stage.body.is_partial;
        if (repeats || !rest.is_empty()) && (first.body.rank() == 0 || !stages.iter().all(alike)) {
            return Err(refusal!(
                "{} cannot share tiles: they do not have the same axes",
                names()
            ));
        }
        let bounds = rest
            .iter()
            .fold(first.body.domain.clone(), |bounds, stage| {
                hull(&bounds, &stage.body.domain)
            });
        let symbolic = rest
            .iter()
            .fold(first.body.symbolic.clone(), |symbolic, stage| {
                SymbolicBounds::hull(
                    &mut self.pipeline.dag,
                    symbolic.as_ref(),
                    stage.body.symbolic.as_ref(),
                )
            });
        let accesses = accesses(&mut self.pipeline, &stages);
        let skews = skews(
            &self.pipeline,
            storage,
            &stages,
            &accesses,
            (&bounds, symbolic.as_ref()),
            repeats,
        );
        if (repeats || !rest.is_empty()) && skews.iter().all(Option::is_none) {
            return Err(refusal!(
                "{} cannot share tiles: a cell depends on others far away along every axis",
                names()
            ));
        }
        Ok(Nest {
            stages,
            bounds,
            symbolic,
            skews,
            accesses,
        })
    }

    fn reads_of<'s>(
        &self,
        stages: impl IntoIterator<Item = &'s Stage>,
    ) -> impl Iterator<Item = Source> {
        let bodies = stages.into_iter().flat_map(Stage::bodies);
        bodies
            .flat_map(|body| body.reads(&self.pipeline.dag))
            .map(|read| read.0)
    }

    /// Each buffer as its newest level.
    fn read_by(&self, stages: &[Stage]) -> BTreeSet<Source> {
        self.reads_of(stages).map(newest).collect()
    }

    fn is_never_read(&self, stage: &Stage, read: &BTreeSet<Source>) -> bool {
        let dag = &self.pipeline.dag;
        stage.body.outputs.iter().all(|output| {
            match (output.target, self.pipeline.role(output.target)) {
                (Source::Array { .. }, Some(Role::Field { levels: 1 })) => {
                    !read.contains(&output.target) && !dag.depends(output.valid, Var::Step)
                }
                _ => false,
            }
        })
    }

    fn is_recording(&self, target: Source) -> bool {
        matches!(self.pipeline.role(target), Some(Role::Recording { .. }))
    }
}

fn is_array_stage(stage: &Stage) -> bool {
    matches!(stage.body.outputs[0].target, Source::Array { .. })
}

fn stages_of(step: &[StepStage]) -> Vec<Stage> {
    Vec::from_iter(step.iter().map(|step_stage| step_stage.stage.clone()))
}

/// Names all that share a body, while they are few.
fn joined_name(body: &Body, later: &Body) -> String {
    match body.outputs.len() {
        ..=MOST_NAMED => format!("{}_{}", body.name, later.name),
        count if count == MOST_NAMED + 1 => format!("{}_etc", body.name),
        _ => body.name.clone(),
    }
}
