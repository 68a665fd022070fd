//! Unrolls a nest's steps into stages, or says why its stages cannot share an overlapping tile.

use std::collections::HashMap;

use spaces::program::{Role, Source};

use super::{Form, Input, Store, UnrolledGraph, UnrolledStage, inputs, sums};
use crate::Refusal;
use crate::analysis::Work;
use crate::expr::{Dag, Id, Region, Regrouping, Span, Var, hull, regroup};
use crate::graph::{Body, Graph, Nest, Output, Pipeline, Stage};
use crate::targets::gpu::memory::Global;
use crate::targets::gpu::subscripts::interior;
use crate::transform::{Joining, stored_steps, unroll_reductions};

/// No tile could hold a neighbour further away than this.
pub const FARTHEST: i64 = 32;
/// Reductions are written out if that makes no more reads than a box of radius 4 in three axes.
const MOST_UNROLLED_READS: usize = 729;
/// The most operations in all the stages of an unrolled graph.
const LARGEST: usize = 12_000;

pub struct Builder<'a> {
    pub pipeline: &'a Pipeline,
    pub graph: &'a Graph,
    pub nest: &'a Nest,
    form: Form,
    pub dag: Dag,
    pub stages: Vec<UnrolledStage>,
    pub wraps: Vec<bool>,
    pub step: usize,
    /// By what a stage assigns, and the step.
    pub computed: HashMap<(Source, usize), usize>,
    /// By what is read. Constant data is loaded anew for each step, which spares registers.
    pub loaded: HashMap<(Source, usize), usize>,
}

impl UnrolledGraph {
    pub fn new(
        pipeline: &Pipeline,
        graph: &Graph,
        nest: &Nest,
        form: Form,
    ) -> Result<Self, Refusal> {
        let writes_array =
            |stage: &Stage| matches!(stage.body.outputs[0].target, Source::Array { .. });
        let feeds_on_arrays = form.depth > 1 || nest.stages.iter().rev().skip(1).any(writes_array);
        let mut builder = Builder {
            pipeline,
            graph,
            nest,
            form,
            dag: graph.dag.clone(),
            stages: Vec::new(),
            wraps: Vec::from_iter(
                (0..nest.bounds.len())
                    .map(|axis| feeds_on_arrays && pipeline.wraps(nest.bounds.len(), axis)),
            ),
            step: 0,
            computed: HashMap::new(),
            loaded: HashMap::new(),
        };
        let bodies: Vec<&Body> = nest.stages.iter().flat_map(Stage::bodies).collect();
        if let Some(odd) = bodies
            .iter()
            .find(|body| body.rank() != nest.bounds.len() || body.rank() == 0)
        {
            return Err(refusal!(
                "`{}` does not have the axes of its tile",
                odd.name
            ));
        }
        let interiors: Vec<_> = bodies
            .iter()
            .map(|body| interior(&mut builder.dag, body, pipeline.steps))
            .collect();
        let mut size = 0;
        for step in 0..form.depth {
            builder.step = step;
            for (body, interior) in bodies.iter().zip(&interiors) {
                for output in &body.outputs {
                    size += builder.add(body, output, interior)?;
                    if size > LARGEST {
                        return Err(refusal!(
                            "the code for {} steps in one tile would be too long",
                            form.depth
                        ));
                    }
                }
            }
        }
        Ok(builder.finish())
    }
}

impl Builder<'_> {
    /// Gives the size of what it added.
    fn add(&mut self, body: &Body, output: &Output, interior: &[Span]) -> Result<usize, Refusal> {
        if self.computed.contains_key(&(output.target, self.step)) {
            return Ok(0);
        }
        let role = self.pipeline.role(output.target);
        let indices = self.dag.indices(body.rank());
        let is_computed = self.dag.within(&indices, &body.computed);
        let valid = self.dag.all(&[is_computed, output.valid]);
        let valid = self
            .pipeline
            .region(&body.domain)
            .specialise(&mut self.dag, &[valid])[0];
        let (value, valid) = match role {
            Some(Role::Field { .. }) => (
                self.dag.select(valid, output.value, output.kept),
                self.dag.int(1),
            ),
            Some(_) => (output.value, valid),
            None => (output.value, self.dag.int(1)),
        };
        let value = self.unrolled(value, &body.name)?;
        let value = self.in_this_step(value);
        let value = self.reading_stages(body, value, role)?;
        let valid = self.in_this_step(valid);
        let (name, element) = (
            &self.graph.buffers[output.target].name,
            self.graph.buffers[output.target].element,
        );
        let keeps = role == Some(Role::Output) && self.dag.as_int(valid) != Some(1);
        let mut stage = UnrolledStage {
            name: if self.form.depth > 1 {
                format!("{name}_{}", self.step + 1)
            } else {
                format!("{name}_new")
            },
            element,
            value,
            is_load: false,
            fallback: keeps.then(|| [valid, output.kept].map(|id| self.wrapped(body, id)).into()),
            inputs: Vec::new(),
            store: self.store(body, output, valid),
            extent: Some(body.domain.clone()),
            interior: interior.to_vec(),
            needed: Vec::new(),
            work: Work::default(),
        };
        if self.form.carries_sums {
            stage.value = sums::carry(
                &mut self.dag,
                &mut self.stages,
                &stage,
                !self.pipeline.is_strict,
            );
        }
        self.computed
            .insert((output.target, self.step), self.stages.len());
        self.stages.push(stage);
        Ok(self.dag.reachable(&[value]).len())
    }

    fn store(&mut self, body: &Body, output: &Output, valid: Id) -> Option<Store> {
        let mut global = Global::of(self.pipeline, self.graph, output.target)?;
        match self.pipeline.role(output.target) {
            role @ Some(Role::Field { .. }) => {
                global.place.level +=
                    stored_steps(role, self.form.depth).position(|step| step == self.step)?
            }
            Some(_) => {}
            None => {
                let others = self
                    .graph
                    .all_nests()
                    .filter(|nest| !std::ptr::eq(*nest, self.nest));
                others
                    .flat_map(|nest| &nest.accesses)
                    .find(|access| access.source == output.target)?;
            }
        }
        let at = output.at.iter().map(|x| self.in_this_step(*x)).collect();
        Some(Store {
            global,
            at,
            domain: body.domain.clone(),
            valid,
        })
    }

    fn in_this_step(&mut self, id: Id) -> Id {
        self.dag.moved(&[id], Var::Step, self.step as i64)[0]
    }

    /// Registers cannot be subscripted at run time, so loops over neighbours are written out.
    fn unrolled(&mut self, value: Id, name: &str) -> Result<Id, Refusal> {
        let fits = |dag: &Dag, terms: i64, term| {
            terms <= 2 * FARTHEST
                && terms.max(0) as usize * dag.reads(&[term]).len().max(1) <= MOST_UNROLLED_READS
        };
        let value = unroll_reductions(&mut self.dag, &[value], Joining::Chain, fits)[0];
        match self
            .dag
            .reductions(&[value])
            .into_iter()
            .any(|id| self.dag.depends(id, Var::Data))
        {
            true => Err(refusal!(
                "`{name}` has a long reduction, which cannot run in an overlapping tile"
            )),
            false => Ok(value),
        }
    }

    /// Works back from the stores, and drops the stages that lead to none.
    fn finish(self) -> UnrolledGraph {
        let Self {
            mut dag,
            mut stages,
            pipeline,
            nest,
            wraps,
            ..
        } = self;
        let rank = nest.bounds.len();
        let rules = Regrouping {
            rank,
            reassociate: !pipeline.is_strict,
            shuffle_reach: 0,
        };
        let own_cell = vec![Span::point(0); rank];
        let mut needs: Vec<_> = stages
            .iter()
            .map(|stage| stage.store.as_ref().map(|_| own_cell.clone()))
            .collect();
        let mut is_read = vec![false; stages.len()];
        for (number, stage) in stages.iter_mut().enumerate().rev() {
            let Some(needed) = needs[number].clone() else {
                continue;
            };
            stage.value = regroup(&mut dag, &[stage.value], rules)[0];
            stage.fallback = stage.fallback.filter(|_| is_read[number]);
            for input in inputs(&dag, stage.value) {
                let there: Vec<Span> = needed
                    .iter()
                    .zip(&input.offsets)
                    .map(|(span, by)| span.plus(Span::point(*by)))
                    .collect();
                let known = needs[input.stage].get_or_insert_with(|| there.clone());
                *known = hull(known, &there);
                is_read[input.stage] = true;
            }
            stage.needed = needed;
        }
        let numbers: Vec<usize> = (0..stages.len())
            .map(|number| needs[..number].iter().flatten().count())
            .collect();
        stages.retain(|stage| !stage.needed.is_empty());
        for stage in &mut stages {
            stage.value = dag.replace_reads(&[stage.value], |dag, read, source, at| {
                let input = Input::of(dag, source, at)?;
                Some(
                    Input {
                        stage: numbers[input.stage],
                        ..input
                    }
                    .read(dag, dag.ty(read), Var::Index),
                )
            })[0];
            stage.inputs = inputs(&dag, stage.value);
            let mut region = Region::new(&stage.interior, pipeline.steps);
            let inner = region.specialise(&mut dag, &[stage.value]);
            stage.work = Work::of(&mut dag, &mut region, &inner);
        }
        let stored = stages
            .iter()
            .filter_map(|stage| Some(stage.store.as_ref()?.domain.clone()));
        let bounds = stored
            .reduce(|a, b| hull(&a, &b))
            .unwrap_or_else(|| nest.bounds.clone());
        UnrolledGraph {
            dag,
            stages,
            bounds,
            wraps,
        }
    }
}
