//! Turns fusion choices into a graph, or says why they are not legal.

use std::collections::{BTreeMap, HashMap};

use spaces::program::{Role, Source};

use super::skew::{accesses, skews};
use super::storage::overwritten_too_early;
use super::{
    Body, Choices, Exact, Formula, Fusion, Graph, Nest, Output, Pipeline, Stage, Storage, Temporary,
};
use crate::ir::{Id, Node, Var, cells, hull};

/// Inlining may grow a formula to this many operations, or to twice the program's size.
const LARGEST_INLINED: usize = 1500;
/// Inlining may not nest operations deeper than this, since passes recurse on them.
const DEEPEST_INLINED: usize = 400;
/// A temporary with more cells than this many times the largest array's is never stored whole.
const LARGEST_STORED: f64 = 64.0;

impl Pipeline {
    /// Arranges the program. The error says, in the user's terms, which choice is illegal.
    pub fn arrange(&self, choices: &Choices) -> Result<Graph, String> {
        let mut assembly = Assembly {
            pipeline: self.clone(),
            choices,
        };
        assembly.pipeline.split_reductions(&choices.parts);
        assembly.inline()?;
        if choices.hoist {
            assembly.pipeline.hoist_invariants();
        }
        loop {
            assembly.pipeline.find_domains();
            let (prologue, step) = assembly.stages()?;
            let stages: Vec<Stage> = step.iter().map(|placed| placed.stage.clone()).collect();
            match overwritten_too_early(&assembly.pipeline, &stages) {
                Some(array) => assembly.pipeline.snapshot(array),
                None => return assembly.finish(prologue, step, &stages),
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
        let tuned = |exact: &Exact| exact.tuned.iter().map(|length| *length as f64).product();
        formula
            .exact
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
struct Placed {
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

    fn inline(&mut self) -> Result<(), String> {
        let limit = LARGEST_INLINED.max(2 * self.pipeline.dag.len());
        let mut inlined: HashMap<Source, Id> = HashMap::new();
        for mut formula in std::mem::take(&mut self.pipeline.formulas) {
            let dag = &mut self.pipeline.dag;
            let start = dag.len();
            let mut too_large = false;
            formula.value = dag.replace_reads(&[formula.value], |dag, _, source, at| {
                too_large |= dag.len() - start > 8 * limit;
                inlined
                    .get(&source)
                    .filter(|_| !too_large)
                    .map(|value| dag.at(*value, at))
            })[0];
            if too_large
                || dag.depth(formula.value) > DEEPEST_INLINED
                || dag.reachable(&[formula.value]).len() > limit
            {
                return Err(format!(
                    "inlining makes the formula of `{}` too large; keep one of its temporaries in memory",
                    formula.name
                ));
            }
            if matches!(formula.target, Source::Temporary(_))
                && self.fusion(formula.target) == Fusion::Cell
            {
                inlined.insert(formula.target, formula.value);
            }
            self.pipeline.formulas.push(formula);
        }
        Ok(())
    }

    /// The stages that run before the first step, and those of a step.
    fn stages(&mut self) -> Result<(Vec<Stage>, Vec<Placed>), String> {
        let varying = self.pipeline.varying();
        let stepped = self.pipeline.program.steps.is_some();
        let (mut prologue, mut step) = (Vec::new(), Vec::<Placed>::new());
        let mut per_tile: BTreeMap<usize, Formula> = BTreeMap::new();
        for formula in self.pipeline.formulas.clone() {
            let fusion = self.fusion(formula.target);
            if let Source::Temporary(number) = formula.target {
                if formula.computed.is_none() {
                    continue;
                }
                if !self.pipeline.can_store(&formula) {
                    return Err(format!(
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
                step.push(Placed {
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
        step: &mut Vec<Placed>,
        later: Body,
    ) -> Result<(Body, bool), String> {
        let refuse = |reason: &str| {
            Err(format!(
                "`{}` cannot share a loop body with the array before it: {reason}",
                later.name
            ))
        };
        let Some(place) = step
            .iter()
            .rposition(|placed| is_array_stage(&placed.stage))
        else {
            return refuse("there is none");
        };
        let Placed {
            unfitted: mut body,
            joins,
            ..
        } = step.remove(place);
        let corners = |body: &Body| body.exact.clone().map(|exact| exact.domain);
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
            .flat_map(|placed| placed.stage.bodies());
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
                name: format!("{}_{}", body.name, later.name),
                computed: hull(&body.computed, &later.computed),
                exact: Exact::hull(
                    &mut self.pipeline.dag,
                    body.exact.as_ref(),
                    later.exact.as_ref(),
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

    fn finish(
        mut self,
        prologue: Vec<Stage>,
        step: Vec<Placed>,
        stages: &[Stage],
    ) -> Result<Graph, String> {
        let mut storage = Storage::for_fields(&self.pipeline, stages);
        let mut groups: Vec<Vec<Stage>> = Vec::new();
        for Placed {
            mut stage, joins, ..
        } in step
        {
            stage.last_step_only = self.is_never_read(&stage, stages);
            let previous_array = groups
                .iter()
                .rposition(|group| group.iter().any(is_array_stage));
            let first = if self.choices.time_blocked {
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
        let prologue = prologue
            .into_iter()
            .map(|stage| self.nest(&storage, vec![stage], false))
            .collect::<Result<Vec<_>, _>>()?;
        let repeats = self.choices.time_blocked;
        let nests = groups
            .into_iter()
            .map(|group| self.nest(&storage, group, repeats))
            .collect::<Result<Vec<_>, _>>()?;
        let temporaries = self.temporaries();
        storage.place_temporaries(&temporaries, &prologue, &nests);
        Ok(Graph {
            dag: self.pipeline.dag,
            counters: self.pipeline.counters,
            prologue,
            nests,
            storage,
            temporaries,
        })
    }

    fn nest(
        &mut self,
        storage: &Storage,
        stages: Vec<Stage>,
        repeats: bool,
    ) -> Result<Nest, String> {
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
            return Err(format!(
                "{} cannot share tiles: they do not have the same axes",
                names()
            ));
        }
        let bounds = rest
            .iter()
            .fold(first.body.domain.clone(), |bounds, stage| {
                hull(&bounds, &stage.body.domain)
            });
        let exact = rest.iter().fold(first.body.exact.clone(), |exact, stage| {
            Exact::hull(
                &mut self.pipeline.dag,
                exact.as_ref(),
                stage.body.exact.as_ref(),
            )
        });
        let accesses = accesses(&mut self.pipeline, &stages);
        let skews = skews(
            &self.pipeline,
            storage,
            &stages,
            &accesses,
            (&bounds, exact.as_ref()),
            repeats,
        );
        if (repeats || !rest.is_empty()) && skews.iter().all(Option::is_none) {
            return Err(format!(
                "{} cannot share tiles: a cell depends on others far away along every axis",
                names()
            ));
        }
        Ok(Nest {
            stages,
            bounds,
            exact,
            skews,
            accesses,
        })
    }

    fn is_never_read(&self, stage: &Stage, stages: &[Stage]) -> bool {
        let dag = &self.pipeline.dag;
        let is_read = |array| {
            let mut reads = stages
                .iter()
                .flat_map(Stage::bodies)
                .flat_map(|body| body.reads(dag));
            reads.any(|read| matches!(read.0, Source::Array { array: other, .. } if other == array))
        };
        stage.body.outputs.iter().all(|output| {
            match (output.target, self.pipeline.role(output.target)) {
                (Source::Array { array, .. }, Some(Role::Field { levels: 1 })) => {
                    !is_read(array) && !dag.depends(output.valid, Var::Step)
                }
                _ => false,
            }
        })
    }

    fn temporaries(&self) -> BTreeMap<usize, Temporary> {
        let describe = |formula: &Formula| {
            let (Source::Temporary(number), Some(cells)) =
                (formula.target, formula.computed.clone())
            else {
                return None;
            };
            // A plain copy of an array needs no wider cells than the array has.
            let element = match *self.pipeline.dag.node(formula.value) {
                Node::Read {
                    source: Source::Array { array, .. },
                    ..
                } => self.pipeline.program.arrays[array].element,
                _ => self.pipeline.dag.ty(formula.value).element(),
            };
            Some((
                number,
                Temporary {
                    name: formula.name.clone(),
                    element,
                    cells,
                    exact: formula.exact.clone(),
                },
            ))
        };
        self.pipeline.formulas.iter().filter_map(describe).collect()
    }

    fn is_recording(&self, target: Source) -> bool {
        matches!(self.pipeline.role(target), Some(Role::Recording { .. }))
    }
}

fn is_array_stage(stage: &Stage) -> bool {
    matches!(stage.body.outputs[0].target, Source::Array { .. })
}
