//! A stage's loops over a box of cells in local memory.

use std::collections::HashMap;

use spaces::program::{BinaryOp, Boundary, Source, Type};

use super::nest::NestWriter;
use crate::expr::{Dag, Id, Node, Regrouping, Var, regroup};
use crate::graph::{Body, Output, Piece, PieceKind, pieces};
use crate::print::{Block, Buffer, Lanes, Loop, Printer, Symbols, c_type};
use crate::targets::sunway::layout::Life;
use crate::targets::sunway::nest::{Link, Stage};
use crate::targets::sunway::tasks::{Kind, Task, has_vectors};

const LANES: i64 = 4;
/// Rows that share a reduction's loop, and so its loads. Their sums also fill the adder's pipeline.
const ROWS_TOGETHER: i64 = 4;

impl<'a> NestWriter<'a> {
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
            code.line(format!(
                "if (!tune_peel(&tile, &box, {}, {kept})) return;",
                self.range(&body.computed)
            ));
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
            code.line(format!(
                "if (!tune_peel(&tile, &box, {}, {edge})) return;",
                self.range(interior)
            ));
        }
        let value = self
            .schedule
            .analysis
            .pipeline
            .region(interior)
            .specialise(&mut self.dag, &[result])[0];
        let inner = self.loops(stage, "inner", value, self.schedule.simd);
        code.line(format!("{inner}(tile, box);"));
        code
    }

    /// The same for one that empties a reduction's total.
    pub(super) fn clear(&mut self, stage: &Stage) -> Block {
        let reduction = self.task(stage).body.outputs[0].value;
        let Node::Reduce { reducer, .. } = *self.dag.node(reduction) else {
            unreachable!("only a reduction has terms");
        };
        let identity = self.dag.identity(reducer, self.dag.ty(reduction));
        let function = self.loops(stage, "empty", identity, self.schedule.simd);
        let mut code = self.fresh_box(stage.buffer);
        code.line(format!("{function}(tile, box);"));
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
        let homes: Vec<_> = self.fetchers.keys().copied().collect();
        let (extents, buffers) = (&task.body.domain, self.nest.buffers.len());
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
                    let place = homes
                        .iter()
                        .position(|known| known == home)
                        .expect("it has a fetcher");
                    let mut at = dag.node(new).operands();
                    at.resize(at.len().max(1), dag.int(0));
                    dag.read(dag.ty(old), Source::Temporary(buffers + place), at)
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
            [("lo", BinaryOp::Max, start), ("hi", BinaryOp::Min, end)].map(|(side, op, limit)| {
                let corner = dag.parameter(&format!("tile.{side}[{axis}]"));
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
        at.iter().enumerate().map(local).collect()
    }

    /// `value` as it reads local memory, and the cell that it goes to.
    fn cell(&mut self, stage: &Stage, value: Id) -> Cell {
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
        Cell {
            at: self.localise(stage.buffer, &indices),
            value: done[&value],
        }
    }

    /// Defines a function that gives every cell of a box this value.
    fn loops(&mut self, stage: &Stage, purpose: &str, value: Id, may_use_vectors: bool) -> String {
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
        let cell = self.cell(stage, value);
        let (symbols, mut code) = self.symbols(stage, cell.value);
        let lanes = Lanes {
            count: LANES,
            along_reductions: false,
            registers: 32,
        };
        let mut writer = LoopWriter {
            rows: if self.dag.reductions(&[value]).is_empty() || !uses_vectors {
                1
            } else {
                ROWS_TOGETHER
            },
            printer: Printer::new(&mut self.dag, symbols, lanes),
            rank: body.rank(),
            target,
            uses_vectors,
        };
        for (number, fetcher) in (nest.buffers.len()..).zip(self.fetchers.values()) {
            writer
                .printer
                .read_by_calling(Source::Temporary(number), fetcher);
        }
        writer.axis(0, &[cell]);
        code.append(writer.printer.finish().0);
        let name = format!("{purpose}_{}", nest.buffers[stage.buffer].name);
        self.define(&name, "static void", "tune_tile tile, tune_range box", code)
    }

    /// The names in a function that computes `value`, and the declarations that it starts with.
    fn symbols(&mut self, stage: &Stage, value: Id) -> (Symbols, Block) {
        let (tasks, mut names) = (&self.schedule.fusion_plan.tasks, self.slave.names.clone());
        let indices = self
            .task(stage)
            .body
            .indices
            .iter()
            .map(|index| names.claim(index))
            .collect();
        let (mut buffers, mut code) = (HashMap::new(), Block::of("(void)tile;"));
        if self.dag.depends(value, Var::Step) {
            code.line(format!("const long t = {};", self.step(stage)));
        }
        let sources = self.dag.reads(&[value]).into_iter().map(|read| read.0);
        for source in sources.chain([Source::Temporary(stage.buffer)]) {
            let Source::Temporary(number) = source else {
                unreachable!("every read has been linked");
            };
            let describe = || match self.nest.buffers.get(number) {
                Some(buffer) => {
                    let (name, lengths) = (
                        names.claim(&buffer.name),
                        self.layout.places[number].lengths.clone(),
                    );
                    let rows: String = lengths[1..]
                        .iter()
                        .map(|length| format!("[{length}]"))
                        .collect();
                    code.line(format!(
                        "{} (*const {name}){rows} = (void *)({});",
                        c_type(buffer.element),
                        self.near(number)
                    ));
                    Buffer {
                        name,
                        element: buffer.element,
                        lengths,
                        block_offset: None,
                    }
                }
                None => {
                    let (home, name) = self
                        .fetchers
                        .iter()
                        .nth(number - self.nest.buffers.len())
                        .expect("it has a fetcher");
                    let element = self.schedule.fusion_plan.memories.get(*home).element;
                    Buffer {
                        name: name.clone(),
                        element,
                        lengths: Vec::new(),
                        block_offset: None,
                    }
                }
            };
            buffers.entry(source).or_insert_with(describe);
        }
        let counters = tasks.counters.clone();
        (
            Symbols {
                names,
                indices,
                counters,
                buffers,
            },
            code,
        )
    }
}

#[derive(Clone)]
struct Cell {
    at: Vec<Id>,
    value: Id,
}

struct LoopWriter<'a> {
    printer: Printer<'a>,
    rank: usize,
    target: Source,
    uses_vectors: bool,
    rows: i64,
}

impl LoopWriter<'_> {
    /// The loops from one axis inward.
    fn axis(&mut self, axis: usize, cells: &[Cell]) {
        if axis == self.rank {
            return self.assign(cells, false);
        }
        let (index, var) = (self.printer.index_name(axis), Var::Index(axis));
        let (start, end) = (format!("box.lo[{axis}]"), format!("box.hi[{axis}]"));
        let mut header = Loop::new(&index, &start, &end);
        let at_once = match self.rank - axis {
            1 if self.uses_vectors => LANES,
            2 => self.rows,
            _ => 1,
        };
        if at_once > 1 {
            let many = Loop::new(&index, &start, &end).whole_steps(at_once);
            self.many(axis, cells, many);
            header.start = Some(format!("{end} - ({end} - {start}) % {at_once}"));
        }
        self.printer.open(var, &index);
        self.axis(axis + 1, cells);
        let body = self.printer.close();
        self.printer.code().repeat(header, body);
    }

    /// A loop that takes a vector of cells at a time, or several rows.
    fn many(&mut self, axis: usize, cells: &[Cell], header: Loop) {
        let dag = &mut *self.printer.dag;
        let (index, lanes) = (dag.var(Var::Index(axis)), dag.var(Var::Lanes));
        let is_row = axis + 1 == self.rank;
        let places: Vec<Id> = if is_row {
            vec![lanes]
        } else {
            (0..self.rows).map(|row| dag.offset(index, row)).collect()
        };
        let mut moved = Vec::new();
        for (place, cell) in places
            .iter()
            .flat_map(|place| cells.iter().map(move |cell| (*place, cell)))
        {
            moved.push(Cell {
                at: dag.replace_all(&cell.at, &[(index, place)]),
                value: dag.replace(cell.value, index, place),
            });
        }
        self.printer.open(
            if is_row { Var::Lanes } else { Var::Index(axis) },
            &header.variable,
        );
        if is_row {
            self.assign(&moved, true)
        } else {
            self.axis(axis + 1, &moved)
        }
        let body = self.printer.close();
        self.printer.code().repeat(header, body);
    }

    fn assign(&mut self, cells: &[Cell], as_vectors: bool) {
        let roots: Vec<Id> = cells.iter().map(|cell| cell.value).collect();
        for (cell, value) in cells.iter().zip(self.printer.values(&roots, as_vectors)) {
            let line = match as_vectors {
                true => {
                    let vector = self.printer.vector_of(self.printer.element(self.target));
                    format!(
                        "tune_store_{vector}({}, {value});",
                        self.printer.address(self.target, &cell.at)
                    )
                }
                false => format!("{} = {value};", self.printer.cell(self.target, &cell.at)),
            };
            self.printer.code().line(line);
        }
    }
}
