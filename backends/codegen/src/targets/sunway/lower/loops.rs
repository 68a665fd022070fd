//! A stage's loops over a box of cells in local memory.

use std::collections::HashMap;

use spaces::program::{BinaryOp, Boundary, Source, Type};

use super::boxes::BOX;
use super::nest::{NestBuilder, TILE};
use crate::expr::{Area, Dag, Id, Node, Regrouping, Span, Var, regroup};
use crate::graph::{Body, Output, Piece, PieceKind, pieces};
use crate::ir::{
    Argument, Block, Call, Cells, Cover, Function, Loop, LoopKind, Parameter, Stmt, Store, Vectors,
};
use crate::lower::{self, blocks};
use crate::targets::sunway::layout::Life;
use crate::targets::sunway::nest::{Link, Stage};
use crate::targets::sunway::tasks::{Kind, Task, has_vectors};

const LANES: i64 = 4;
/// Rows that share a reduction's loop, and so its loads. Their sums also fill the adder's pipeline.
const ROWS_TOGETHER: i64 = 4;

impl<'a> NestBuilder<'a> {
    fn task(&self, stage: &Stage) -> &'a Task {
        &self.schedule.fusion_plan.tasks.list[stage.task]
    }

    /// The body of a function that computes what `tile` adds to a stage's buffer.
    pub(super) fn stage(&mut self, stage: &Stage) -> Block {
        let (own, steps) = (
            &self.nest.buffers[stage.buffer],
            self.schedule.analysis.pipeline.steps,
        );
        let body = self.body(stage);
        let mut code = self.fresh_box(stage.buffer);
        if own.cells != self.task(stage).body.computed {
            let kept = self.loops(stage, "kept", body.outputs[0].kept, false);
            code.extend(self.peel(kept, &body.computed));
        }
        let result = body.results(&mut self.dag)[0];
        let found = pieces(
            &mut self.dag,
            &Body {
                domain: body.computed.clone(),
                ..body.clone()
            },
            steps,
        );
        let interiors = found
            .iter()
            .filter(|piece| matches!(piece.kind, PieceKind::Interior(_)));
        let largest = interiors
            .max_by(|a, b| crate::expr::cells(&a.bounds).total_cmp(&crate::expr::cells(&b.bounds)));
        let interior = largest.map_or(&body.computed, |Piece { bounds, .. }| bounds);
        if *interior != body.computed {
            let edge = self.loops(stage, "edge", result, false);
            code.extend(self.peel(edge, interior));
        }
        let value = self
            .schedule
            .analysis
            .pipeline
            .region(interior)
            .specialise(&mut self.dag, &[result])[0];
        let inner = self.loops(stage, "inner", value, self.schedule.simd);
        code.push(inner.whole());
        code
    }

    /// Cuts the box down to `inner`, once `outside` has done the cells that are cut off.
    fn peel(&mut self, outside: Call, inner: &[Span]) -> [Stmt; 2] {
        let inner = Cells::of(&mut self.dag, inner);
        [
            Stmt::Call(outside, Cover::Between(BOX, inner.clone())),
            Stmt::Clip(inner),
        ]
    }

    /// The body of a function that empties a reduction's total.
    pub(super) fn clear(&mut self, stage: &Stage) -> Block {
        let reduction = self.task(stage).body.outputs[0].value;
        let Node::Reduce { reducer, .. } = *self.dag.node(reduction) else {
            unreachable!("only a reduction has terms");
        };
        let identity = self.dag.identity(reducer, self.dag.ty(reduction));
        let function = self.loops(stage, "empty", identity, self.schedule.simd);
        let mut code = self.fresh_box(stage.buffer);
        code.push(function.whole());
        code
    }

    /// A task's body as it reads this nest's buffers, which stand as temporaries of their own
    /// numbers. Subscripts are still those of the whole arrays.
    fn body(&mut self, stage: &Stage) -> Body {
        let (task, own) = (self.task(stage), &self.nest.buffers[stage.buffer]);
        let mut body = task.body.clone();
        let mut links: HashMap<Id, (Link, &[Id])> = HashMap::new();
        for (reads, link) in task.reads.iter().zip(&stage.links) {
            links.extend(reads.members.iter().map(|(id, at)| (*id, (*link, &at[..]))));
        }
        let Output {
            value, valid, kept, ..
        } = body.outputs[0];
        let far = |link: &Link| {
            if let Link::Cached(home) = link {
                Some((*home, self.far(*home)))
            } else {
                None
            }
        };
        let (cached, extents) = (
            std::collections::BTreeMap::from_iter(stage.links.iter().filter_map(far)),
            &task.body.domain,
        );
        let is_array = matches!(body.outputs[0].target, Source::Array { .. });
        let goes_round = |dag: &Dag, id| {
            let mut axes = own.wraps.iter().enumerate();
            axes.any(|(axis, wraps)| *wraps && dag.depends(id, Var::Index(axis)))
        };
        let linked = self.dag.rewrite(&[value, valid, kept], |dag, old, new| {
            match (links.get(&old), dag.node(old).clone()) {
                (Some((Link::Local(buffer), bare)), Node::Read { at, .. }) => {
                    // A counter's limits may themselves have reads, which are linked by now.
                    let keeps_rule = |((bare, old), new): ((&Id, &Id), Id)| match dag.node(new) {
                        _ if goes_round(dag, *bare) => *bare,
                        Node::Edge { index, .. } if bare != old => *index,
                        _ => new,
                    };
                    let at = bare
                        .iter()
                        .zip(&at)
                        .zip(dag.node(new).operands())
                        .map(keeps_rule)
                        .collect();
                    dag.read(dag.ty(old), Source::Temporary(*buffer), at)
                }
                (Some((Link::Cached(home), _)), _) => {
                    let (cells, at) = (
                        &self.schedule.fusion_plan.memories.get(*home).cells,
                        dag.node(new).operands(),
                    );
                    let subscript = |(axis, span): (usize, &Span)| match at.get(axis) {
                        Some(subscript) => dag.offset(*subscript, -span.lo),
                        None => dag.int(0),
                    };
                    let at = cells.iter().enumerate().map(subscript).collect();
                    dag.read(dag.ty(old), cached[home], at)
                }
                // Past the edge of a torus, a cell is the one on the other side.
                (_, Node::Var(Var::Index(axis))) if own.wraps[axis] && is_array => {
                    dag.edge(Boundary::Periodic, old, extents[axis].len())
                }
                _ => new,
            }
        });
        let output = &mut body.outputs[0];
        [output.value, output.valid, output.kept] = [linked[0], linked[1], linked[2]];
        if let Kind::Terms { is_rebased } = task.kind {
            output.value = self.add_chunk(stage, output.value, is_rebased);
        }
        for axis in (0..body.rank()).filter(|axis| own.wraps[*axis]) {
            body.computed[axis] = body.domain[axis].hull(own.maps[axis].range(&self.nest.bounds));
        }
        body
    }

    /// A total with the tile's terms added.
    fn add_chunk(&mut self, stage: &Stage, reduction: Id, is_rebased: bool) -> Id {
        let Node::Reduce {
            reducer, counter, ..
        } = *self.dag.node(reduction)
        else {
            unreachable!("only a reduction has terms");
        };
        let (dag, axis) = (&mut self.dag, self.nest.rank());
        let (_, start, end) = dag.counter_parts(counter);
        let base = if is_rebased { start } else { dag.int(0) };
        let [from, to] =
            [(0, BinaryOp::Max, start), (1, BinaryOp::Min, end)].map(|(side, op, limit)| {
                let corner = Area::Tile.limits(dag, axis)[side];
                let term = dag.binary(BinaryOp::Add, base, corner);
                if dag.as_int(limit).is_some() && !is_rebased {
                    term
                } else {
                    dag.binary(op, term, limit)
                }
            });
        let (terms, at) = (dag.reduce_between(reduction, from, to), dag.indices(axis));
        let total = dag.read(dag.ty(reduction), Source::Temporary(stage.buffer), at);
        dag.combine(reducer, total, terms)
    }

    /// The place in a buffer of the cell with these subscripts.
    fn localise(&mut self, buffer: usize, at: &[Id]) -> Vec<Id> {
        let (maps, place) = (&self.nest.buffers[buffer].maps, &self.layout.places[buffer]);
        let local = |(axis, subscript): (usize, &Id)| match place.life {
            Life::Ring(ring) if ring == axis && place.lengths[axis] > 1 => {
                self.dag
                    .binary_with(BinaryOp::Mod, *subscript, place.lengths[axis])
            }
            Life::Ring(ring) if ring == axis => self.dag.int(0),
            _ => {
                let origin = self.origin(&maps[axis]);
                self.dag
                    .linear(Type::I32, &[(*subscript, 1), (origin, -1)], 0)
            }
        };
        let mut at: Vec<Id> = at.iter().enumerate().map(local).collect();
        // A scalar has one axis of one cell.
        at.resize(maps.len(), self.dag.int(0));
        at
    }

    /// `value` as it reads local memory, and the cell that it goes to.
    fn cell(&mut self, stage: &Stage, value: Id) -> Store {
        let mut done: HashMap<Id, Id> = HashMap::new();
        for old in self.dag.reachable(&[value]) {
            let operands: Vec<Id> = self
                .dag
                .node(old)
                .operands()
                .iter()
                .map(|x| done[x])
                .collect();
            let new = match *self.dag.node(old) {
                Node::Read {
                    source: source @ Source::Temporary(buffer),
                    ..
                } if buffer < self.nest.buffers.len() => {
                    let at = self.localise(buffer, &operands);
                    self.dag.read(self.dag.ty(old), source, at)
                }
                _ => self.dag.with_operands(old, &operands),
            };
            done.insert(old, new);
        }
        let indices = self.dag.indices(self.task(stage).body.rank());
        Store::new(
            Source::Temporary(stage.buffer),
            self.localise(stage.buffer, &indices),
            done[&value],
        )
    }

    /// Defines a function that gives every cell of a box this value, and gives its call.
    fn loops(&mut self, stage: &Stage, purpose: &str, value: Id, may_use_vectors: bool) -> Call {
        let (body, nest) = (&self.task(stage).body, self.nest);
        let rules = Regrouping {
            rank: body.rank(),
            reassociate: !self.schedule.analysis.pipeline.is_strict,
            shuffle_reach: 0,
        };
        let value = regroup(&mut self.dag, &[value], rules)[0];
        let holds = |source, ty: Type| matches!(source, Source::Temporary(buffer) if nest.buffers.get(buffer).is_some_and(|buffer| buffer.element == ty.element()));
        let target = Source::Temporary(stage.buffer);
        let uses_vectors = may_use_vectors
            && holds(target, self.dag.ty(value))
            && has_vectors(&self.dag, value, body.rank() - 1, &holds);
        let (stores, mut names) = (vec![self.cell(stage, value)], self.names.clone());
        let (indices, dag) = (
            Vec::from_iter(body.indices.iter().map(|index| names.claim(index))),
            &mut self.dag,
        );
        let (limits, rows) = (
            lower::given_box(dag, body.rank()),
            if dag.reductions(&[value]).is_empty() {
                1
            } else {
                ROWS_TOGETHER
            },
        );
        let function = Function {
            parameters: vec![
                Parameter::Cells(Area::Tile),
                Parameter::Integer("twin".into()),
                Parameter::Cells(Area::Box),
            ],
            vectors: Vectors {
                registers: 32,
                ..Vectors::default()
            },
            body: if uses_vectors {
                in_vectors(dag, &indices, &limits, 0, stores, rows)
            } else {
                lower::plain(&indices, &limits, stores)
            },
            ..Function::default()
        };
        let name = self.define(
            &format!("{purpose}_{}", nest.buffers[stage.buffer].name),
            function,
            stage.level,
            &indices,
        );
        Call::new(
            &name,
            [
                Argument::Cells(TILE),
                Argument::Integer(self.dag.named("twin")),
                Argument::Cells(BOX),
            ],
        )
    }
}

/// The loops from one axis inward. They take a vector of cells of so many `rows` at a time, and then what is left.
fn in_vectors(
    dag: &mut Dag,
    indices: &[String],
    limits: &[[Id; 2]],
    axis: usize,
    stores: Vec<Store>,
    rows: i64,
) -> Block {
    let (index, header) = (&indices[axis], Loop::new(&indices[axis], limits[axis]));
    let inner = |dag: &mut Dag, stores| in_vectors(dag, indices, limits, axis + 1, stores, rows);
    match indices.len() - axis {
        1 => {
            let lanes = [(dag.var(Var::Index(axis)), dag.var(Var::Lanes))];
            let vectors = header
                .whole_steps(LANES)
                .of_kind(LoopKind::Vector(LANES, None))
                .around(vec![Stmt::Store(blocks::replace(dag, &stores, &lanes))]);
            [
                vec![vectors],
                lower::plain(
                    &indices[axis..],
                    &[lower::left_over(dag, limits[axis], LANES)],
                    stores,
                ),
            ]
            .concat()
        }
        2 if rows > 1 => {
            let (together, rest) = (
                blocks::copied(dag, &stores, axis, rows, 1),
                lower::left_over(dag, limits[axis], rows),
            );
            vec![
                header.whole_steps(rows).around(inner(dag, together)),
                Loop::new(index, rest).around(inner(dag, stores)),
            ]
        }
        _ => vec![header.around(inner(dag, stores))],
    }
}
