//! From a formula to a stage: its loop body, and the temporaries that it keeps for each tile.

use std::collections::{BTreeMap, HashMap};

use spaces::program::{BinaryOp, Boundary, Source, Type};

use crate::Refusal;
use crate::analysis::footprint::{Need, Needs};
use crate::expr::{Dag, Id};
use crate::graph::{Body, Formula, Local, Output, Pipeline, Stage};

/// More per-tile temporaries than this in one loop would not leave it enough registers.
const MOST_SIBLINGS: usize = 4;

impl Pipeline {
    /// A formula's body, with the boundary rules that its whole domain settles taken out.
    pub(crate) fn body(&mut self, formula: &Formula) -> Body {
        let corners = formula.symbolic.as_ref().map(|symbolic| &symbolic.domain);
        let mut region = self.region(&formula.domain).within(corners);
        let dag = &mut self.dag;
        let at = region.specialise(dag, &formula.at);
        let (mut value, mut valid) = (formula.value, formula.valid);
        let mut kept = value;
        match formula.target {
            Source::Array { array, .. } => {
                kept = dag.read(dag.ty(value), Source::Array { array, age: 1 }, at.clone())
            }
            // Cells of a temporary that are not valid are never used, so any value will do.
            _ => valid = dag.int(1),
        }
        if formula.computed.is_none() {
            value = kept;
        }
        let [value, valid] = [value, valid].map(|id| region.specialise(dag, &[id])[0]);
        Body {
            name: formula.name.clone(),
            indices: formula.indices.clone(),
            statement: formula.statement,
            is_partial: formula.is_partial,
            domain: formula.domain.clone(),
            symbolic: formula.symbolic.clone(),
            computed: formula
                .computed
                .clone()
                .unwrap_or_else(|| formula.domain.clone()),
            outputs: vec![Output {
                target: formula.target,
                at,
                value,
                valid,
                kept,
            }],
        }
    }

    /// Fits a body to the cells that it computes, and gathers the temporaries that it keeps per tile.
    pub(crate) fn stage(
        &mut self,
        body: Body,
        per_tile: &BTreeMap<usize, Formula>,
    ) -> Result<Stage, Refusal> {
        let body = self.fitted(body, per_tile);
        let mut wanted = Needs::new();
        Need::of_cell(body.rank()).pass_on(self, &body, per_tile, &mut wanted);
        let mut locals: Vec<Local> = Vec::new();
        while let Some((temporary, need)) = wanted.pop_last() {
            let local = self.body(&per_tile[&temporary]);
            let local = self.fitted(local, per_tile);
            need.pass_on(self, &local, per_tile, &mut wanted);
            let local = Local {
                body: local,
                history: need.history(),
                reach: need.reach,
            };
            match locals
                .first_mut()
                .filter(|next| self.are_siblings(&local, next))
            {
                Some(next) => {
                    next.body.name = format!("{}_{}", local.body.name, next.body.name);
                    next.body.outputs.splice(..0, local.body.outputs);
                }
                None => locals.insert(0, local),
            }
        }
        let stage = Stage {
            body,
            locals,
            last_step_only: false,
        };
        let reads = stage.bodies().flat_map(|body| body.reads(&self.dag));
        if reads.into_iter().any(|read| {
            stage
                .body
                .outputs
                .iter()
                .any(|output| output.target == read.0)
        }) {
            return Err(refusal!(
                "`{}` cannot share one loop body: a later array needs an earlier one at other cells",
                stage.body.name
            ));
        }
        Ok(stage)
    }

    /// Whether two locals are needed at the same cells and read the same memory, so that one loop should do both.
    fn are_siblings(&self, earlier: &Local, later: &Local) -> bool {
        let dag = &self.dag;
        let [own, next] = [earlier, later].map(|local| local.body.reads(dag));
        let place = |local: &Local| {
            (
                local.reach.clone(),
                local.history,
                local.body.domain.clone(),
                local.body.symbolic.clone(),
            )
        };
        let values: Vec<Id> = [earlier, later]
            .iter()
            .flat_map(|local| &local.body.outputs)
            .map(|output| output.value)
            .collect();
        place(earlier) == place(later)
            && later.body.outputs.len() < MOST_SIBLINGS
            && own.iter().any(|read| next.contains(read))
            && !next
                .iter()
                .any(|read| read.0 == earlier.body.outputs[0].target)
            && dag.reductions(&values).is_empty()
    }

    fn fitted(&mut self, mut body: Body, per_tile: &BTreeMap<usize, Formula>) -> Body {
        let stored: HashMap<Source, &Formula> = self.formulas.iter()
            .filter(|formula| matches!(formula.target, Source::Temporary(number) if !per_tile.contains_key(&number)))
            .map(|formula| (formula.target, formula))
            .collect();
        let mut region = body.region(self.steps);
        let dag = &mut self.dag;
        let shared = body.outputs.len() > 1;
        for output in &mut body.outputs {
            let mut value = region.specialise(dag, &[output.value]);
            if shared {
                // Where only another output is valid, this one may stray beyond what was stored for it.
                value = dag.replace_reads(&value, |dag, read, source, at| {
                    Some(guarded(dag, read, at, stored.get(&source)?))
                });
            }
            output.value = region.specialise(dag, &value)[0];
            output.valid = region.specialise(dag, &[output.valid])[0];
        }
        body
    }
}

/// `read` with its subscripts clamped to the cells of `stored`.
fn guarded(dag: &mut Dag, read: Id, at: &[Id], stored: &Formula) -> Id {
    // No cell that is valid reads it, so it is kept nowhere.
    if stored.computed.is_none() {
        return dag.typed_int(dag.ty(read), 0);
    }
    let cells = match &stored.symbolic {
        Some(symbolic) => symbolic.domain.clone(),
        None => Vec::from_iter(
            stored
                .domain
                .iter()
                .map(|span| (dag.int(span.lo), dag.int(span.hi))),
        ),
    };
    let clamp = |(subscript, (first, last)): (&Id, (Id, Id))| {
        let from_start = dag.binary(BinaryOp::Sub, *subscript, first);
        let length = dag.linear(Type::I32, &[(last, 1), (first, -1)], 1);
        let clamped = dag.edge_within(Boundary::Fixed, from_start, length);
        dag.binary(BinaryOp::Add, clamped, first)
    };
    let at: Vec<Id> = at.iter().zip(cells).map(clamp).collect();
    dag.with_operands(read, &at)
}
