//! Turns a stage's reads into reads of stages, with the boundary rule kept.

use std::collections::HashMap;

use spaces::program::{BinaryOp, Boundary, Role, Source, Type};

use super::build::{Builder, FARTHEST};
use super::{Input, UnrolledStage};
use crate::Refusal;
use crate::analysis::Work;
use crate::analysis::access::Affine;
use crate::expr::{Id, Node, Span, Var};
use crate::graph::{Body, Stage};
use crate::targets::gpu::memory::Global;
use crate::transform::Version;

/// A subscript's distance from the cell, and the rule and extent that it then meets.
type Offset = (i64, Option<(Boundary, i64)>);

/// What becomes of a read.
enum Reading {
    Stage(Id),
    /// It stays a read of memory, of this source as seen from the unrolled graph's first step.
    Memory(Source),
}

impl Builder<'_> {
    /// `value` with every read at constant offsets taken from a stage.
    pub fn reading_stages(
        &mut self,
        body: &Body,
        value: Id,
        role: Option<Role>,
    ) -> Result<Id, Refusal> {
        let mut pairs = HashMap::new();
        for id in self.dag.reachable(&[value]) {
            if let Node::Read { source, at } = self.dag.node(id).clone() {
                pairs.insert(id, self.read(body, self.dag.ty(id), source, &at)?);
            }
        }
        let value = self.dag.rewrite(&[value], |dag, old, new| {
            match (pairs.get(&old), dag.node(new).clone()) {
                (Some(Reading::Stage(read)), _) => *read,
                (Some(Reading::Memory(source)), Node::Read { at, .. }) => {
                    dag.read(dag.ty(new), *source, at)
                }
                _ => new,
            }
        })[0];
        for axis in (0..body.rank()).filter(|axis| self.wraps[*axis]) {
            let repeats = match role {
                Some(Role::Recording { .. }) => true,
                Some(_) => body.domain == self.period(),
                None => !self.dag.depends(value, Var::Index(axis)),
            };
            if !repeats {
                return Err(refusal!(
                    "`{}` does not repeat with the arrays that wrap around it",
                    body.name
                ));
            }
        }
        // Stages were read through corners, so that wrapping the indices leaves them alone.
        let mut moves = Vec::new();
        for axis in 0..body.rank() {
            let [index, corner] =
                [Var::Index(axis), Var::Corner(axis)].map(|var| self.dag.var(var));
            moves.push((corner, index));
            if matches!(role, Some(Role::Field { .. } | Role::Output)) {
                moves.push((index, self.wrapped(body, index)));
            }
        }
        Ok(self.dag.replace_all(&[value], &moves)[0])
    }

    /// An expression of an array's cell, for a cell that may lie past an edge that wraps.
    pub fn wrapped(&mut self, body: &Body, id: Id) -> Id {
        let mut moves = Vec::new();
        for (axis, span) in body
            .domain
            .iter()
            .enumerate()
            .filter(|(axis, _)| self.wraps[*axis])
        {
            let index = self.dag.var(Var::Index(axis));
            moves.push((index, self.dag.edge(Boundary::Periodic, index, span.len())));
        }
        self.dag.replace_all(&[id], &moves)[0]
    }

    /// The shape at which everything in a wrapping unrolled graph repeats.
    fn period(&self) -> &[Span] {
        let is_whole = |stage: &&Stage| {
            matches!(
                self.pipeline.role(stage.body.outputs[0].target),
                Some(Role::Field { .. } | Role::Output)
            )
        };
        self.nest
            .stages
            .iter()
            .find(is_whole)
            .map_or(&[], |stage| &stage.body.domain)
    }

    fn read(
        &mut self,
        body: &Body,
        ty: Type,
        source: Source,
        at: &[Id],
    ) -> Result<Reading, Refusal> {
        let role = self.pipeline.role(source);
        let Version {
            made_by,
            at_start: source,
        } = Version::of(source, role, self.step);
        let producer = made_by.and_then(|key| self.computed.get(&key).copied());
        let subscripts = self.offsets(body, at);
        let far = || {
            refusal!(
                "`{}` reads cells that are not at fixed, short distances",
                body.name
            )
        };
        if let Some(stage) = producer {
            let mut input = Input {
                stage,
                offsets: Vec::new(),
            };
            return self
                .through_rules(body, ty, &mut input, &subscripts.ok_or_else(far)?)
                .ok_or_else(far)
                .map(Reading::Stage);
        }
        if let (Source::Array { array, .. }, Some(Role::Output | Role::Recording { .. })) =
            (source, role)
            && self
                .nest
                .stages
                .iter()
                .any(|stage| stage.body.writes(array))
        {
            return Err(refusal!(
                "`{}` reads old cells that a neighbouring tile overwrites",
                body.name
            ));
        }
        let global = Global::of(self.pipeline, self.graph, source);
        let global = global.filter(|global| {
            !self.wraps.contains(&true) || role.is_some() && global.cells == self.period()
        });
        let Some((global, subscripts)) = global.zip(subscripts) else {
            return Ok(Reading::Memory(source));
        };
        // The stage goes on past its edges by one rule. A read under another has to choose among its cells.
        let rules = self.continuation(source, subscripts.len());
        let left = |(&(offset, rule), done): (&Offset, &Boundary)| {
            (offset, rule.filter(|rule| rule.0 != *done))
        };
        let subscripts = Vec::from_iter(subscripts.iter().zip(&rules).map(left));
        if subscripts
            .iter()
            .any(|(_, rule)| matches!(rule, Some((Boundary::Periodic, _))))
        {
            return Ok(Reading::Memory(source));
        }
        let mut input = Input {
            stage: self.load(source, global, &rules),
            offsets: Vec::new(),
        };
        Ok(self
            .through_rules(body, ty, &mut input, &subscripts)
            .map_or(Reading::Memory(source), Reading::Stage))
    }

    /// For each axis, the rule by which the stage that loads a buffer goes on past its edges.
    fn continuation(&self, source: Source, rank: usize) -> Vec<Boundary> {
        let rule = |axis: usize| match source {
            Source::Array { .. } if self.wraps[axis] => Boundary::Periodic,
            Source::Array { array, .. } => self.pipeline.program.arrays[array].boundary[axis],
            _ => Boundary::Fixed,
        };
        (0..rank).map(rule).collect()
    }

    fn offsets(&mut self, body: &Body, at: &[Id]) -> Option<Vec<Offset>> {
        let subscript = |(axis, subscript): (usize, &Id)| {
            let affine = Affine::of(&self.dag, *subscript);
            let slice = body.domain[axis]
                .single()
                .filter(|_| affine.terms.is_empty());
            let offset = slice
                .map(|slice| affine.constant - slice)
                .or(affine.offset_along(axis))?;
            (offset.abs() <= FARTHEST).then_some((offset, affine.rule))
        };
        (at.len() == body.rank()).then(|| at.iter().enumerate().map(subscript).collect())?
    }

    /// A computed array holds nothing beyond its edges, so a clamped or mirrored read chooses among cells inside.
    fn through_rules(
        &mut self,
        body: &Body,
        ty: Type,
        input: &mut Input,
        subscripts: &[Offset],
    ) -> Option<Id> {
        let axis = input.offsets.len();
        let Some(&(offset, rule)) = subscripts.get(axis) else {
            return Some(input.read(&mut self.dag, ty, Var::Corner));
        };
        let mut at = |builder: &mut Self, offset| {
            input.offsets.push(offset);
            let read = builder.through_rules(body, ty, input, subscripts);
            input.offsets.pop();
            read
        };
        let mut value = at(self, offset)?;
        let Some((rule @ (Boundary::Clamp | Boundary::Mirror), extent)) = rule else {
            return Some(value);
        };
        let Span { lo, hi } = body.domain[axis];
        let outside = [
            Span::new(lo, hi.min(-offset - 1)),
            Span::new(lo.max(extent - offset), hi),
        ];
        if outside.iter().any(|cells| cells.len() > FARTHEST) {
            return None;
        }
        for cell in outside.into_iter().flat_map(|cells| cells.lo..=cells.hi) {
            let wanted = self.dag.int(cell + offset);
            let taken = self.dag.edge(rule, wanted, extent);
            let moved = self
                .dag
                .as_int(taken)
                .map(|taken| taken - cell)
                .filter(|moved| moved.abs() <= FARTHEST)?;
            let (index, instead) = (self.dag.var(Var::Index(axis)), at(self, moved)?);
            let is_there = self.dag.binary_with(BinaryOp::Eq, index, cell);
            value = self.dag.select(is_there, instead, value);
        }
        Some(value)
    }

    /// The stage that holds a buffer, continued past its edges by `rules`.
    fn load(&mut self, source: Source, global: Global, rules: &[Boundary]) -> usize {
        let role = self.pipeline.role(source);
        let key = (
            source,
            if matches!(role, Some(Role::Field { .. })) {
                0
            } else {
                self.step
            },
        );
        if let Some(stage) = self.loaded.get(&key) {
            return *stage;
        }
        let continues = rules.iter().any(|rule| rule.redirects());
        let mut at = self.dag.indices(global.cells.len());
        for (axis, rule) in rules
            .iter()
            .enumerate()
            .filter(|(_, rule)| rule.redirects())
        {
            at[axis] = self.dag.edge(*rule, at[axis], global.cells[axis].len());
        }
        self.loaded.insert(key, self.stages.len());
        self.stages.push(UnrolledStage {
            name: format!("{}_in", global.name),
            element: global.element,
            value: self.dag.read(global.element.promoted(), source, at),
            is_load: true,
            fallback: None,
            inputs: Vec::new(),
            store: None,
            extent: (!continues).then(|| global.cells.clone()),
            interior: global.cells,
            needed: Vec::new(),
            work: Work::default(),
        });
        self.stages.len() - 1
    }
}
